/* A peer's one-sided state, and the calls that wait for its operations. */
#include "psm/rma.h"

#include <stdlib.h>

struct rma_peer *rma_peer_new(skua_epaddr *peer)
{
    if (helper_serve_peers(peer->ep))
        return NULL;
    struct rma_peer *rma = malloc(sizeof *rma);
    if (!rma)
        return fail(NULL, "no memory for one-sided operations");
    *rma = (struct rma_peer){ .peer = peer };
    list_init(&rma->all_views);
    list_init(&rma->live);
    list_init(&rma->answers_due);
    list_init(&rma->unflushed_link);
    list_init(&rma->viewed);
    return peer->rma = rma;
}

void rma_peer_fail(skua_epaddr *peer)
{
    struct rma_peer *rma = peer->rma;
    if (!rma)
        return;
    operations_fail(rma, peer->error);
    views_close(rma);
    regions_forget_viewer(rma);
}

void rma_peer_free(skua_epaddr *peer)
{
    struct rma_peer *rma = peer->rma;
    if (!rma)
        return;
    views_free(rma);
    list_remove(&rma->unflushed_link);
    free(rma);
}

/* ---- Fence and flush ---- */

struct flush {
    skua_ep *ep;
    skua_epaddr *peer; /* NULL for all. */
    uint64_t serial;
};

static struct rma_peer *unflushed_at(struct list *link)
{
    return container_of(link, struct rma_peer, unflushed_link);
}

static bool is_past(void *arg)
{
    const struct flush *flush = arg;
    if (flush->peer)
        return operations_are_past(flush->peer->rma, flush->serial);
    struct list *unflushed = &flush->ep->rma.unflushed;
    list_each (link, unflushed) {
        if (operations_are_past(unflushed_at(link), flush->serial))
            continue;
        /* The next look starts with this one. */
        list_remove(unflushed);
        list_append(link, unflushed);
        return false;
    }
    return true;
}

/* Frames keep their own order, so long as nothing else is a way to the peer. */
static skua_err confirm(struct rma_peer *rma, bool only_to_order)
{
    static const struct job sync = { .access = { .opcode = OP_SYNC, .blocks = 1 } };
    skua_epaddr *peer = rma->peer;
    if (!rma->unconfirmed || peer->error || (only_to_order && !peer->link->ops->grant))
        return SKUA_OK;
    return operation_start(peer, &sync, NULL, NULL, WHEN_COMPLETE);
}

/* Runs with the lock held once, and releases it meanwhile. */
static skua_err wait_for_operations(struct flush *flush, bool only_to_order, uint64_t timeout)
{
    skua_ep *ep = flush->ep;
    skua_err err = flush->peer ? confirm(flush->peer->rma, only_to_order) : SKUA_OK;
    if (!flush->peer)
        list_each (link, &ep->rma.unflushed)
            err = err ? err : confirm(unflushed_at(link), only_to_order);
    flush->serial = ep->rma.serial;
    if (err || is_past(flush))
        return err;
    ep_leave(ep);
    err = skua_wait(ep, is_past, flush, timeout);
    ep_enter(ep);
    return err ? fail(err, "one-sided operations are still under way") : err;
}

/* A peer that is being ended has its failures yet to come. */
static skua_err take_failure(struct rma_peer *rma)
{
    skua_status failure = rma->failure;
    skua_epaddr *peer = rma->peer;
    rma->failure.error = SKUA_OK;
    if (!rma->unconfirmed && list_empty(&rma->live))
        list_detach(&rma->unflushed_link);
    if (failure.error == SKUA_ERR_ACCESS)
        return explain_refusal(&failure);
    skua_err err = failure.error ? failure.error : rma->unconfirmed ? peer->error : SKUA_OK;
    return err ? peer_failure(peer, err) : err;
}

static skua_err take_failures(const struct flush *flush)
{
    if (flush->peer)
        return take_failure(flush->peer->rma);
    skua_err first = SKUA_OK;
    list_each (link, &flush->ep->rma.unflushed) {
        struct rma_peer *rma = unflushed_at(link);
        if (first)
            rma->failure.error = SKUA_OK;
        else
            first = take_failure(rma);
    }
    return first;
}

static OUTLINE skua_err settle(skua_ep *ep, skua_epaddr *peer, bool only_to_order, uint64_t timeout)
{
    struct flush flush = { ep, peer, 0 };
    /* During the wait, a handler or on_error may disconnect it. */
    if (peer)
        peer->references++;
    skua_err err = wait_for_operations(&flush, only_to_order, timeout);
    if (!err && !only_to_order)
        err = take_failures(&flush);
    if (peer)
        peer_unref(peer);
    return err;
}

INLINE skua_err settle_if_needed(skua_ep *ep, skua_epaddr *peer, bool only_to_order,
                                 uint64_t timeout)
{
    skua_err err = SKUA_OK;
    if (unlikely(ep_enter(ep)))
        err = cannot_wait();
    else if (peer ? peer->rma && !list_empty(&peer->rma->unflushed_link)
                  : !list_empty(&ep->rma.unflushed))
        err = settle(ep, peer, only_to_order, timeout);
    ep_leave(ep);
    return err;
}

FLATTEN skua_err skua_rma_fence(skua_ep *ep, skua_epaddr *peer)
{
    atomic_thread_fence(memory_order_acq_rel);
    return settle_if_needed(ep, peer, true, SKUA_FOREVER);
}

FLATTEN skua_err skua_rma_flush(skua_ep *ep, skua_epaddr *peer, uint64_t timeout)
{
    /* A direct store is complete only when no later load can pass it. */
    atomic_thread_fence(memory_order_seq_cst);
    return settle_if_needed(ep, peer, false, timeout);
}
