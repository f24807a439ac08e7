/* Sending tagged messages. */
#include "adapters/psm/request.h"

INLINE bool is_eager(psm2_mq_t mq, psm2_epaddr_t to, uint32_t flags, uint32_t length)
{
    return !(flags & PSM2_MQ_FLAG_SENDSYNC) && length <= mq->threshold[to->route];
}

/* With the endpoint locked. SKUA_AGAIN: the message needs a request. */
INLINE skua_err send_at_once(psm2_mq_t mq, psm2_epaddr_t to, uint32_t flags, skua_tag tag,
                             const void *buffer, uint32_t length)
{
    return likely(is_eager(mq, to, flags, length))
               ? skua_mq_try_send(to->engine, tag, buffer, length)
               : SKUA_AGAIN;
}

/* With the endpoint locked. */
static skua_send prepare(psm2_mq_t mq, psm2_epaddr_t to, uint32_t flags, skua_tag tag,
                         const void *buffer, uint32_t length)
{
    return (skua_send){
        .to = to->engine,
        .tag = tag,
        .data = buffer,
        .length = length,
        .flags = is_eager(mq, to, flags, length) ? SKUA_MQ_EAGER : SKUA_MQ_SYNC,
    };
}

static COLD psm2_error_t refuse_no_peer(psm2_mq_t mq)
{
    return shim_fail(ep_of_mq(mq), PSM2_PARAM_ERR, "a send needs an epaddr");
}

static OUTLINE skua_err send_and_wait(psm2_mq_t mq, psm2_epaddr_t to, uint32_t flags, skua_tag tag,
                                      const void *buffer, uint32_t length)
{
    skua_ep_lock(mq->engine);
    skua_send send = prepare(mq, to, flags, tag, buffer, length);
    skua_ep_unlock(mq->engine);
    return skua_mq_send(&send);
}

INLINE psm2_error_t send_blocking(psm2_mq_t mq, psm2_epaddr_t to, uint32_t flags, skua_tag tag,
                                  const void *buffer, uint32_t length)
{
    if (unlikely(!to))
        return refuse_no_peer(mq);
    skua_ep *engine = mq->engine;
    skua_ep_lock(engine);
    skua_err err = send_at_once(mq, to, flags, tag, buffer, length);
    skua_ep_unlock(engine);
    if (unlikely(err == SKUA_AGAIN))
        err = send_and_wait(mq, to, flags, tag, buffer, length);
    return likely(!err) ? PSM2_OK : shim_raise_engine(ep_of_mq(mq), to, err);
}

static void send_done(skua_req *done)
{
    psm2_mq_req_t req = container_of(done, struct psm2_mq_req, engine);
    request_finish(req->mq, req, done->status.error);
}

/* Unlocks the endpoint. err is what came of sending at once. */
static OUTLINE psm2_error_t send_later(psm2_mq_req_t req, skua_err err, uint32_t flags,
                                       psm2_mq_req_t *handle)
{
    psm2_mq_t mq = req->mq;
    const struct psm2_mq_req_user *user = &req->user;
    psm2_epaddr_t to = user->peer;
    if (err == SKUA_AGAIN) {
        skua_send send =
            prepare(mq, to, flags, tag_from_words(&user->tag), user->buf, user->buf_len);
        send.done = send_done;
        req->state = REQUEST_PENDING;
        err = skua_mq_isend(&send, &req->engine);
    }
    return request_hand_out(mq, req, to, err, handle);
}

/* The request is filled in first, so that little need be saved across the transport's calls. */
INLINE psm2_error_t isend(psm2_mq_t mq, psm2_epaddr_t to, uint32_t flags, skua_tag tag,
                          const void *buffer, uint32_t length, void *context, psm2_mq_req_t *handle)
{
    if (unlikely(!to))
        return refuse_no_peer(mq);
    skua_ep_lock(mq->engine);
    psm2_mq_req_t req = request_new(mq, REQUEST_COMPLETE, true);
    if (unlikely(!req))
        return request_hand_out(mq, nullptr, to, fail_for_request(), handle);
    req->user.peer = to;
    tag_to_words(tag, &req->user.tag);
    store_both(&req->user.buf, (uintptr_t)buffer, pair(length, PSM2_OK));
    store_both(&req->user.recv_msglen, pair(length, length), (uintptr_t)context);
    skua_err err = send_at_once(mq, to, flags, tag, buffer, length);
    if (unlikely(err))
        return send_later(req, err, flags, handle);
    request_enqueue(req->mq, req);
    return request_hand_out(req->mq, req, nullptr, SKUA_OK, handle);
}

FLATTEN psm2_error_t psm2_mq_send(psm2_mq_t mq, psm2_epaddr_t to, uint32_t flags, uint64_t tag,
                                  const void *buffer, uint32_t length)
{
    return send_blocking(mq, to, flags, (skua_tag){ .low = tag }, buffer, length);
}

FLATTEN psm2_error_t psm2_mq_send2(psm2_mq_t mq, psm2_epaddr_t to, uint32_t flags,
                                   psm2_mq_tag_t *tag, const void *buffer, uint32_t length)
{
    return send_blocking(mq, to, flags, tag_from_words(tag), buffer, length);
}

FLATTEN psm2_error_t psm2_mq_isend(psm2_mq_t mq, psm2_epaddr_t to, uint32_t flags, uint64_t tag,
                                   const void *buffer, uint32_t length, void *context,
                                   psm2_mq_req_t *req)
{
    return isend(mq, to, flags, (skua_tag){ .low = tag }, buffer, length, context, req);
}

FLATTEN psm2_error_t psm2_mq_isend2(psm2_mq_t mq, psm2_epaddr_t to, uint32_t flags,
                                    psm2_mq_tag_t *tag, const void *buffer, uint32_t length,
                                    void *context, psm2_mq_req_t *req)
{
    return isend(mq, to, flags, tag_from_words(tag), buffer, length, context, req);
}
