/* Tagged receives and probes, as the application calls them. */
#include "psm/mq/mq.h"

INLINE struct request *start_receive(const skua_recv *recv, skua_req *req)
{
    struct request *request = request_start(req, REQUEST_POSTED, recv->done);
    request->into.buffer = recv->buffer;
    request->into.unpack = recv->unpack;
    request->into.capacity = recv->capacity;
    return request;
}

skua_err mq_check_source(const skua_ep *ep, const skua_epaddr *source)
{
    if (unlikely(ep->ended))
        return fail(SKUA_ERR_CLOSED, "the endpoint is closing");
    if (source && unlikely(source->ep != ep))
        return fail(SKUA_ERR_ARGUMENT, "the source belongs to another endpoint");
    return source && unlikely(source->error) ? peer_failure(source, source->error) : SKUA_OK;
}

INLINE skua_err post_receive(skua_ep *ep, const skua_recv *recv, skua_req *req)
{
    struct request *request = start_receive(recv, req);
    skua_message *message = unexpected_find(&ep->unexpected, &recv->match);
    if (message) {
        unexpected_remove(&ep->unexpected, message);
        mq_receive_message(ep, message, request);
        return SKUA_OK;
    }
    skua_err err = mq_check_source(ep, recv->match.source);
    if (likely(!err))
        posted_add(&ep->posted, &request->posted, &recv->match);
    return err;
}

static OUTLINE FLATTEN skua_err irecv_in_general(skua_ep *ep, const skua_recv *recv, skua_req *req)
{
    ep_enter(ep);
    skua_err err = post_receive(ep, recv, req);
    ep_leave(ep);
    return err;
}

FLATTEN skua_err skua_mq_irecv(skua_ep *ep, const skua_recv *recv, skua_req *req)
{
    unsigned depth = lock_acquire_quickly(&ep->lock);
    if (likely(depth)) {
        const skua_epaddr *source = recv->match.source;
        if (likely(list_empty(&ep->unexpected.line) &&
                   (source ? source->ep == ep && !source->error : !ep->ended))) {
            posted_add(&ep->posted, &start_receive(recv, req)->posted, &recv->match);
            lock_release_quickly(&ep->lock, depth);
            return SKUA_OK;
        }
        lock_release_quickly(&ep->lock, depth);
    }
    /* A copy, field by field, so that an inlined caller's need not live in memory. */
    const skua_match *match = &recv->match;
    const skua_recv copy = { { match->source,
                               { match->tag.low, match->tag.high },
                               { match->mask.low, match->mask.high } },
                             recv->buffer,
                             recv->capacity,
                             recv->unpack,
                             recv->done };
    return irecv_in_general(ep, &copy, req);
}

skua_err skua_mq_recv(skua_ep *ep, const skua_recv *recv, skua_status *status)
{
    if (unlikely(recv->done))
        return fail(SKUA_ERR_ARGUMENT, "a blocking receive takes no callback");
    skua_req req;
    bool held = ep_enter(ep);
    lock_release(&ep->lock);
    skua_err err = held ? cannot_wait() : skua_mq_irecv(ep, recv, &req);
    if (unlikely(err)) {
        if (status)
            *status = (skua_status){ .peer = recv->match.source, .error = err };
        return err;
    }
    err = skua_mq_wait(ep, &req, SKUA_FOREVER);
    if (status) {
        status_set(status, req.status.peer, req.status.tag, req.status.length, req.status.received);
        status->error = err;
    }
    return err;
}

skua_err skua_mq_peek(skua_ep *ep, const skua_match *match, skua_status *status, uint64_t *label,
                      skua_message **claimed)
{
    ep_enter(ep);
    skua_message *message = unexpected_find(&ep->unexpected, match);
    skua_err err = message ? SKUA_OK : mq_check_source(ep, match->source);
    if (message && status)
        status_set(status, message->key.source, message->key.tag, message->length, message->length);
    if (message && label)
        *label = message_label(message);
    if (message && claimed) {
        unexpected_remove(&ep->unexpected, message);
        list_append(&ep->claimed, &message->link);
        message->key.source->references++;
        *claimed = message;
    }
    ep_leave(ep);
    return message || err ? err : SKUA_AGAIN;
}

skua_err skua_mq_claim(skua_ep *ep, const skua_match *match, skua_status *status,
                       skua_message **claimed)
{
    return skua_mq_peek(ep, match, status, nullptr, claimed);
}

skua_err skua_mq_probe(skua_ep *ep, const skua_match *match, skua_status *status)
{
    return skua_mq_peek(ep, match, status, nullptr, nullptr);
}

skua_err skua_mq_irecv_claimed(skua_ep *ep, skua_message *message, const skua_recv *recv,
                               skua_req *req)
{
    ep_enter(ep);
    skua_epaddr *peer = message->key.source;
    list_remove(&message->link);
    mq_receive_message(ep, message, start_receive(recv, req));
    peer_unref(peer);
    ep_leave(ep);
    return SKUA_OK;
}

/* ---- Endings ---- */

static void fail_unmatched(skua_ep *ep, struct request *request, skua_err err)
{
    status_set(&request->status, request->posted.key.source, request->posted.key.tag, 0, 0);
    request->label = 0;
    request_complete(ep, request, err);
}

bool skua_mq_cancel(skua_ep *ep, skua_req *req)
{
    struct request *request = (struct request *)req;
    ep_enter(ep);
    bool unmatched = atomic_load_explicit(&request->state, memory_order_relaxed) == REQUEST_POSTED;
    if (unmatched) {
        posted_remove(&ep->posted, &request->posted);
        fail_unmatched(ep, request, SKUA_ERR_CANCELLED);
    }
    bool cancelled = unmatched || multi_cancel(ep, request);
    if (cancelled)
        ep_wake(ep);
    ep_leave(ep);
    return cancelled;
}

void mq_fail_receives(skua_ep *ep, const skua_epaddr *peer, skua_err err)
{
    struct list failed;
    list_init(&failed);
    posted_extract(&ep->posted, peer, &failed);
    list_each (link, &failed)
        fail_unmatched(ep, request_of(posted_of(link)), err);
    multi_fail(ep, peer, err);
}
