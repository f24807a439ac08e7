/* Puts, gets and atomics: what the application calls. On mapped memory they end here. */
#include "psm/rma/rma.h"

enum call { STARTS, WAITS };

/* ---- On memory that is mapped here ---- */

/* With the lock held: where loads and stores would make this access, or nullptr. */
INLINE char *mapped_place(const skua_remote *at, size_t length, size_t alignment, unsigned rights)
{
    const struct rma_peer *rma = at->peer->rma;
    const struct view *view = likely(rma) ? keys_peek(&rma->views, at->key) : nullptr;
    if (unlikely(!view || !view_is_open(view) ||
                 judge_elements(&view->bounds, at->offset, length, alignment, rights)))
        return nullptr;
    return (char *)(view->bounds.base + at->offset);
}

/* Takes the lock if that is quick, and the call is allowed. Returns 0 if not. */
INLINE unsigned enter_quickly(skua_ep *ep, enum call call)
{
    unsigned depth = lock_acquire_quickly(&ep->lock);
    if (likely(depth <= 1 || call == STARTS))
        return depth;
    lock_release_quickly(&ep->lock, depth);
    return 0;
}

INLINE bool copy_at_once(const skua_rma *rma, enum opcode opcode, enum call call)
{
    skua_epaddr *peer = rma->at.peer;
    skua_ep *ep = peer->ep;
    unsigned depth = likely(rma->blocks <= 1 && !rma->signal) ? enter_quickly(ep, call) : 0;
    if (unlikely(!depth))
        return false;
    bool is_put = opcode == OP_PUT;
    char *place = mapped_place(&rma->at, rma->length, 1, is_put ? MAY_WRITE : MAY_READ);
    if (likely(place)) {
        count_message(peer, is_put ? PUTS : GETS, rma->length);
        copy_shared(is_put ? place : rma->local, is_put ? rma->local : place, rma->length);
    }
    lock_release_quickly(&ep->lock, depth);
    return place;
}

INLINE bool apply_at_once(const skua_atomic_op *atomic, enum call call)
{
    skua_epaddr *peer = atomic->at.peer;
    skua_ep *ep = peer->ep;
    unsigned depth = likely(atomic->count == 1 && atomic_is_defined(atomic->type, atomic->op))
                         ? enter_quickly(ep, call)
                         : 0;
    if (unlikely(!depth))
        return false;
    size_t size = type_size(atomic->type);
    char *place = mapped_place(&atomic->at, size, size, atomic_rights(atomic->op, atomic->fetched));
    if (likely(place)) {
        peer->port->counters[ATOMICS]++;
        atomic_apply_one(place, atomic->type, atomic->op, atomic->operand, atomic->compare,
                         atomic->fetched);
    }
    lock_release_quickly(&ep->lock, depth);
    return place;
}

/* ---- In general ---- */

static void count(skua_epaddr *peer, const struct frame_access *access)
{
    if (access->opcode == OP_ATOMIC)
        peer->port->counters[ATOMICS]++;
    else
        count_message(peer, access->opcode == OP_PUT ? PUTS : GETS,
                      access->length * access->blocks);
}

static skua_err run(skua_epaddr *peer, const struct job *job, enum call call, skua_req *req,
                    skua_done *done)
{
    if (unlikely(done && !req))
        return fail(SKUA_ERR_ARGUMENT, "a callback needs a request");
    skua_ep *ep = peer->ep;
    skua_req awaited;
    enum ending ending = call == WAITS && !(job->access.flags & ACCESS_FETCHES)
                             ? WHEN_SOURCE_IS_FREE
                             : WHEN_COMPLETE;
    skua_err err = ep_enter(ep) && call == WAITS
                       ? cannot_wait()
                       : operation_start(peer, job, call == WAITS ? &awaited : req, done, ending);
    if (likely(!err))
        count(peer, &job->access);
    ep_leave(ep);
    return err || call == STARTS ? err : skua_mq_wait(ep, &awaited, SKUA_FOREVER);
}

static OUTLINE skua_err run_copy(const skua_rma *rma, enum opcode opcode, enum call call,
                                 skua_req *req)
{
    bool strided = rma->blocks > 1;
    struct job job = { .unhurried = rma->unhurried,
                       .access = {
                           .opcode = (uint16_t)opcode,
                           .flags = (opcode == OP_GET ? ACCESS_FETCHES : 0) |
                                    (strided ? ACCESS_LONG : 0),
                           .key = rma->at.key,
                           .offset = rma->at.offset,
                           .length = rma->length,
                           .blocks = strided ? rma->blocks : 1,
                           .stride = strided ? rma->remote_stride : 0,
                       } };
    *(opcode == OP_PUT ? &job.source : &job.result) =
        (struct blocks){ rma->local, rma->length, strided ? rma->local_stride : 0 };
    const skua_signal *signal = rma->signal;
    if (signal) {
        if (opcode != OP_PUT || (signal->op != SKUA_OP_SWAP && signal->op != SKUA_OP_ADD))
            return fail(SKUA_ERR_ARGUMENT, "a signal goes with a put, and swaps or adds");
        job.access.flags |= ACCESS_LONG | ACCESS_SIGNALS;
        job.access.op = (uint8_t)signal->op;
        job.access.signal_key = signal->key;
        job.access.signal_offset = signal->offset;
        job.access.signal_value = signal->value;
    }
    if (unlikely(!access_is_sound(&job.access)))
        return fail(SKUA_ERR_ARGUMENT, "%zu blocks of %zu bytes are more than any memory holds",
                    (size_t)job.access.blocks, rma->length);
    return run(rma->at.peer, &job, call, req, rma->done);
}

static OUTLINE skua_err run_atomic(const skua_atomic_op *atomic, enum call call, skua_req *req)
{
    if (unlikely(!atomic_is_defined(atomic->type, atomic->op)))
        return fail(SKUA_ERR_ARGUMENT, "there is no atomic operation %d on type %d", atomic->op,
                    atomic->type);
    size_t size = type_size(atomic->type), length = atomic->count * size;
    bool compares = atomic_compares(atomic->op);
    if (unlikely(compares ? atomic->count != 1 : atomic->count > PTRDIFF_MAX / sizeof(uint64_t)))
        return fail(SKUA_ERR_ARGUMENT, "this atomic cannot have %zu elements", atomic->count);
    struct job job = {
        .access = { .opcode = OP_ATOMIC,
                    .flags = atomic->fetched ? ACCESS_FETCHES : 0,
                    .type = (uint8_t)atomic->type,
                    .op = (uint8_t)atomic->op,
                    .key = atomic->at.key,
                    .offset = atomic->at.offset,
                    .length = length,
                    .blocks = 1 },
        .source = { (char *)atomic->operand, length, 0 },
        .result = { atomic->fetched, length, 0 },
        .unhurried = atomic->unhurried,
    };
    char pair[2 * sizeof(uint64_t)];
    if (compares) {
        word_store(pair, word_load(atomic->operand, size), size);
        word_store(pair + size, word_load(atomic->compare, size), size);
        job.source = (struct blocks){ pair, 2 * size, 0 };
    }
    return run(atomic->at.peer, &job, call, req, atomic->done);
}

/* ---- The calls ---- */

INLINE skua_err copy(const skua_rma *rma, enum opcode opcode, enum call call, skua_req *req)
{
    if (likely(!req && !rma->done && copy_at_once(rma, opcode, call)))
        return SKUA_OK;
    /* A copy, field by field, so that an inlined caller's need not live in memory. */
    const skua_rma spilt = { { rma->at.peer, rma->at.key, rma->at.offset },
                             rma->local,
                             rma->length,
                             rma->blocks,
                             rma->local_stride,
                             rma->remote_stride,
                             rma->signal,
                             rma->done,
                             rma->unhurried };
    return run_copy(&spilt, opcode, call, req);
}

INLINE skua_err apply(const skua_atomic_op *atomic, enum call call, skua_req *req)
{
    if (likely(!req && !atomic->done && apply_at_once(atomic, call)))
        return SKUA_OK;
    const skua_atomic_op spilt = { { atomic->at.peer, atomic->at.key, atomic->at.offset },
                                   atomic->type,
                                   atomic->op,
                                   atomic->count,
                                   atomic->operand,
                                   atomic->compare,
                                   atomic->fetched,
                                   atomic->done,
                                   atomic->unhurried };
    return run_atomic(&spilt, call, req);
}

skua_err skua_iput(const skua_rma *put, skua_req *req)
{
    return copy(put, OP_PUT, STARTS, req);
}

skua_err skua_iget(const skua_rma *get, skua_req *req)
{
    return copy(get, OP_GET, STARTS, req);
}

skua_err skua_iatomic(const skua_atomic_op *atomic, skua_req *req)
{
    return apply(atomic, STARTS, req);
}

skua_err skua_put(const skua_rma *put)
{
    return copy(put, OP_PUT, WAITS, nullptr);
}

skua_err skua_get(const skua_rma *get)
{
    return copy(get, OP_GET, WAITS, nullptr);
}

skua_err skua_atomic(const skua_atomic_op *atomic)
{
    return apply(atomic, WAITS, nullptr);
}
