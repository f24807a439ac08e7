/* Receiving and probing for tagged messages. */
#include "adapters/psm/request.h"

INLINE skua_match narrow_match(uint64_t tag, uint64_t selector)
{
    return (skua_match){ .tag = { tag, 0 }, .mask = { selector, 0 } };
}

INLINE skua_match wide_match(psm2_epaddr_t from, const psm2_mq_tag_t *tag,
                             const psm2_mq_tag_t *selector)
{
    return (skua_match){
        .source = from ? from->engine : nullptr,
        .tag = tag_from_words(tag),
        .mask = tag_from_words(selector),
    };
}

/* With the endpoint locked. Returns false if there is no memory for a new sender's epaddr. */
INLINE bool describe_message(psm2_mq_t mq, const skua_status *status, struct psm2_mq_req_user *user)
{
    user->peer = shim_epaddr(ep_of_mq(mq), status->peer);
    tag_to_words(status->tag, &user->tag);
    user->recv_msglen = (uint32_t)status->received;
    user->send_msglen = (uint32_t)status->length;
    return user->peer;
}

static FLATTEN void receive_done(skua_req *done)
{
    psm2_mq_req_t req = container_of(done, struct psm2_mq_req, engine);
    psm2_mq_t mq = req->mq;
    skua_err err = done->status.error;
    if (unlikely(err && err != SKUA_ERR_TRUNCATED)) {
        /* It keeps the sender and tag that it was posted with. */
        req->user.send_msglen = 0;
        req->user.recv_msglen = err == SKUA_ERR_CANCELLED ? req->user.buf_len : 0;
    } else if (unlikely(!describe_message(mq, &done->status, &req->user))) {
        err = SKUA_ERR_MEMORY;
    }
    request_finish(mq, req, err);
}

INLINE skua_recv prepare(psm2_mq_req_t req, skua_match match, void *buffer, uint32_t length,
                         void *context)
{
    store_both(&req->user.buf, (uintptr_t)buffer, pair(length, PSM2_OK));
    req->user.context = context;
    return (
        skua_recv){ .match = match, .buffer = buffer, .capacity = length, .done = receive_done };
}

INLINE skua_err start_receive(psm2_mq_t mq, psm2_mq_req_t req, psm2_epaddr_t from, skua_match match,
                              void *buffer, uint32_t length, void *context)
{
    req->user.peer = from;
    tag_to_words(match.tag, &req->user.tag);
    tag_to_words(match.mask, &req->user.tagsel);
    skua_recv recv = prepare(req, match, buffer, length, context);
    return skua_mq_irecv(mq->engine, &recv, &req->engine);
}

INLINE psm2_error_t irecv(psm2_mq_t mq, psm2_epaddr_t from, skua_match match, void *buffer,
                          uint32_t length, void *context, psm2_mq_req_t *handle)
{
    skua_ep_lock(mq->engine);
    psm2_mq_req_t req = request_new(mq, REQUEST_PENDING, false);
    skua_err err = likely(req) ? start_receive(mq, req, from, match, buffer, length, context)
                               : fail_for_request();
    return request_hand_out(mq, req, from, err, handle);
}

FLATTEN psm2_error_t psm2_mq_irecv(psm2_mq_t mq, uint64_t tag, uint64_t selector,
                                   uint32_t flags UNUSED, void *buffer, uint32_t length,
                                   void *context, psm2_mq_req_t *req)
{
    return irecv(mq, nullptr, narrow_match(tag, selector), buffer, length, context, req);
}

FLATTEN psm2_error_t psm2_mq_irecv2(psm2_mq_t mq, psm2_epaddr_t from, psm2_mq_tag_t *tag,
                                    psm2_mq_tag_t *selector, uint32_t flags UNUSED, void *buffer,
                                    uint32_t length, void *context, psm2_mq_req_t *req)
{
    return irecv(mq, from, wide_match(from, tag, selector), buffer, length, context, req);
}

/* With the endpoint locked. Also takes the message out of matching, unless claimer is nullptr. */
static skua_err look(psm2_mq_t mq, const skua_match *match, psm2_mq_req_t *claimer,
                     struct status_out out)
{
    skua_status status = {};
    skua_err err = skua_mq_probe(mq->engine, match, &status);
    if (err)
        return err;
    status.received = status.length;
    struct psm2_mq_req_user found = {};
    if (!describe_message(mq, &status, &found))
        return fail(SKUA_ERR_MEMORY, "no memory for an epaddr");
    report_status(&found, out);
    if (!claimer)
        return SKUA_OK;
    psm2_mq_req_t req = request_new(mq, REQUEST_CLAIMED, false);
    if (!req)
        return fail_for_request();
    req->user = found;
    *claimer = req;
    mq->claimed++;
    /* The message is still there, as the lock has been held. */
    return skua_mq_claim(mq->engine, match, nullptr, &req->claimed);
}

static psm2_error_t probe(psm2_mq_t mq, psm2_epaddr_t from, skua_match match,
                          psm2_mq_req_t *claimer, struct status_out out)
{
    if (claimer)
        *claimer = PSM2_MQ_REQINVALID;
    for (bool polled = false;; polled = true) {
        skua_ep_lock(mq->engine);
        skua_err err = look(mq, &match, claimer, out);
        skua_ep_unlock(mq->engine);
        if (err != SKUA_AGAIN)
            return err ? shim_raise_engine(ep_of_mq(mq), from, err) : PSM2_OK;
        if (polled || !skua_poll(mq->engine))
            return PSM2_MQ_INCOMPLETE;
    }
}

psm2_error_t psm2_mq_iprobe(psm2_mq_t mq, uint64_t tag, uint64_t selector, psm2_mq_status_t *status)
{
    return probe(mq, nullptr, narrow_match(tag, selector), nullptr, NARROW(status));
}

psm2_error_t psm2_mq_iprobe2(psm2_mq_t mq, psm2_epaddr_t from, psm2_mq_tag_t *tag,
                             psm2_mq_tag_t *selector, psm2_mq_status2_t *status)
{
    return probe(mq, from, wide_match(from, tag, selector), nullptr, WIDE(status));
}

psm2_error_t psm2_mq_improbe(psm2_mq_t mq, uint64_t tag, uint64_t selector, psm2_mq_req_t *req,
                             psm2_mq_status_t *status)
{
    return probe(mq, nullptr, narrow_match(tag, selector), req, NARROW(status));
}

psm2_error_t psm2_mq_improbe2(psm2_mq_t mq, psm2_epaddr_t from, psm2_mq_tag_t *tag,
                              psm2_mq_tag_t *selector, psm2_mq_req_t *req,
                              psm2_mq_status2_t *status)
{
    return probe(mq, from, wide_match(from, tag, selector), req, WIDE(status));
}

/* With the endpoint locked. */
static skua_err receive_claimed(psm2_mq_t mq, psm2_mq_req_t req, void *buffer, uint32_t length,
                                void *context)
{
    if (!req || req->state != REQUEST_CLAIMED)
        return fail(SKUA_ERR_ARGUMENT, "mq_imrecv needs a request from mq_improbe");
    skua_recv recv = prepare(req, (skua_match){}, buffer, length, context);
    req->state = REQUEST_PENDING;
    skua_err err = skua_mq_irecv_claimed(mq->engine, req->claimed, &recv, &req->engine);
    if (err)
        req->state = REQUEST_CLAIMED;
    else
        mq->claimed--;
    return err;
}

psm2_error_t psm2_mq_imrecv(psm2_mq_t mq, uint32_t flags UNUSED, void *buffer, uint32_t length,
                            void *context, psm2_mq_req_t *req)
{
    skua_ep_lock(mq->engine);
    skua_err err = receive_claimed(mq, *req, buffer, length, context);
    skua_ep_unlock(mq->engine);
    return err ? shim_raise_engine(ep_of_mq(mq), nullptr, err) : PSM2_OK;
}

psm2_error_t psm2_mq_cancel(psm2_mq_req_t *req)
{
    psm2_mq_req_t request = *req;
    if (!request)
        return PSM2_MQ_INCOMPLETE;
    psm2_mq_t mq = request->mq;
    if (request->is_send)
        return shim_fail(ep_of_mq(mq), PSM2_PARAM_ERR, "a send cannot be cancelled");
    skua_ep_lock(mq->engine);
    bool cancelled =
        request->state == REQUEST_PENDING && skua_mq_cancel(mq->engine, &request->engine);
    skua_ep_unlock(mq->engine);
    return cancelled ? PSM2_OK : PSM2_MQ_INCOMPLETE;
}
