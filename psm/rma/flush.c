/* Fence and flush: waiting for one-sided operations, and telling of those that failed. */
#include "psm/rma/rma.h"

struct settling {
    skua_ep *ep;
    skua_epaddr *peer; /* nullptr for all. */
    enum settlement kind;
    uint64_t serial; /* Of the last operation to wait for. */
};

static struct rma_peer *peer_at(struct list *link, enum settlement kind)
{
    return container_of(link - kind, struct rma_peer, awaiting);
}

void flush_note_failure(struct rma_peer *rma, skua_err err, skua_tag cause)
{
    if (!rma->failure.error)
        rma->failure = (skua_status){ .tag = cause, .error = err };
    flush_note_peer(rma);
}

void flush_forget_peer(struct rma_peer *rma)
{
    struct rma_ep *all = &rma->peer->ep->rma;
    all->orphaned = all->orphaned ? all->orphaned : rma->failure.error;
    list_remove(&rma->awaiting[FENCE]);
    list_remove(&rma->awaiting[FLUSH]);
}

/* ---- Waiting ---- */

/* Frames keep their own order, so long as nothing else is a way to the peer. */
static bool needs_confirming(const struct rma_peer *rma, enum settlement kind)
{
    return rma->unconfirmed && (kind == FLUSH || peer_gives_views(rma->peer));
}

static skua_err confirm(struct rma_peer *rma, enum settlement kind)
{
    static const struct job sync = { .access = { .opcode = OP_SYNC, .blocks = 1 } };
    return needs_confirming(rma, kind) && !rma->peer->error
               ? operation_start(rma->peer, &sync, nullptr, nullptr, WHEN_COMPLETE)
               : SKUA_OK;
}

static bool is_past(void *arg)
{
    const struct settling *settling = arg;
    if (settling->peer)
        return operations_are_past(settling->peer->rma, settling->serial);
    struct list *peers = &settling->ep->rma.awaiting[settling->kind];
    list_each (link, peers) {
        if (operations_are_past(peer_at(link, settling->kind), settling->serial))
            continue;
        /* The next look starts with this one. */
        list_remove(peers);
        list_append(link, peers);
        return false;
    }
    return true;
}

/* ---- Afterwards ---- */

/* A peer that is being ended has its failures yet to come. */
static skua_err explain_failure(const struct rma_peer *rma)
{
    if (rma->failure.error == SKUA_ERR_ACCESS)
        return explain_refusal(&rma->failure);
    skua_err err = rma->failure.error ? rma->failure.error
                   : rma->unconfirmed ? rma->peer->error
                                      : SKUA_OK;
    return err ? peer_failure(rma->peer, err) : err;
}

/* Takes the peer off the lists, unless operations have started meanwhile. */
static skua_err conclude(struct rma_peer *rma, enum settlement kind, skua_err first)
{
    if (kind == FLUSH) {
        first = first ? first : explain_failure(rma);
        rma->failure.error = SKUA_OK;
    }
    if (!needs_confirming(rma, kind) && list_empty(&rma->live)) {
        list_detach(&rma->awaiting[FENCE]);
        list_detach(&rma->awaiting[kind]);
    }
    return first;
}

static skua_err take_orphaned(skua_ep *ep)
{
    skua_err err = ep->rma.orphaned;
    ep->rma.orphaned = SKUA_OK;
    return err ? fail(err, "an operation failed on a peer that has since been disconnected: %s",
                      skua_strerror(err))
               : err;
}

/* ---- The calls. These run with the lock held once, and release it meanwhile. ---- */

static skua_err await_operations(struct settling settling, uint64_t timeout)
{
    skua_ep *ep = settling.ep;
    settling.serial = ep->rma.serial;
    if (is_past(&settling))
        return SKUA_OK;
    ep_leave(ep);
    skua_err err = skua_wait(ep, is_past, &settling, timeout);
    ep_enter(ep);
    return err ? fail(err, "one-sided operations are still under way") : err;
}

static OUTLINE skua_err settle_one(skua_epaddr *peer, enum settlement kind, uint64_t timeout)
{
    /* During the wait, a handler or on_error may disconnect it. */
    peer->references++;
    skua_err err = confirm(peer->rma, kind);
    if (!err)
        err = await_operations((struct settling){ peer->ep, peer, .kind = kind }, timeout);
    if (!err)
        err = conclude(peer->rma, kind, SKUA_OK);
    peer_unref(peer);
    return err;
}

static OUTLINE skua_err settle_all(skua_ep *ep, enum settlement kind, uint64_t timeout)
{
    skua_err err = SKUA_OK;
    list_each (link, &ep->rma.awaiting[kind])
        err = err ? err : confirm(peer_at(link, kind), kind);
    if (!err)
        err = await_operations((struct settling){ ep, .kind = kind }, timeout);
    if (err)
        return err;
    if (kind == FLUSH)
        err = take_orphaned(ep);
    list_each (link, &ep->rma.awaiting[kind])
        err = conclude(peer_at(link, kind), kind, err);
    return err;
}

INLINE skua_err settle(skua_ep *ep, skua_epaddr *peer, enum settlement kind, uint64_t timeout)
{
    skua_err err = SKUA_OK;
    if (unlikely(ep_enter(ep)))
        err = cannot_wait();
    else if (peer && peer->rma && !list_empty(&peer->rma->awaiting[kind]))
        err = settle_one(peer, kind, timeout);
    else if (!peer && (!list_empty(&ep->rma.awaiting[kind]) || (kind == FLUSH && ep->rma.orphaned)))
        err = settle_all(ep, kind, timeout);
    ep_leave(ep);
    return err;
}

FLATTEN skua_err skua_rma_fence(skua_ep *ep, skua_epaddr *peer)
{
    atomic_thread_fence(memory_order_acq_rel);
    return settle(ep, peer, FENCE, SKUA_FOREVER);
}

FLATTEN skua_err skua_rma_flush(skua_ep *ep, skua_epaddr *peer, uint64_t timeout)
{
    /* A direct store is complete only when no later load can pass it. */
    atomic_thread_fence(memory_order_seq_cst);
    return settle(ep, peer, FLUSH, timeout);
}
