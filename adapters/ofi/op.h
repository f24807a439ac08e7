/* An operation. When it ends it becomes its own entry in a completion queue, which thus needs no
 * memory and cannot fill up. */
#ifndef ADAPTERS_OFI_OP_H
#define ADAPTERS_OFI_OP_H

#include "adapters/ofi/provider.h"

/* Scattered memory of the caller's. */
struct pieces {
    size_t count;
    struct iovec iov[IOV_LIMIT];
};

struct op {
    alignas(CACHE_LINE) struct list link; /* In its endpoint's lists, and then in a queue. */
    struct fi_cq_tagged_entry entry;
    struct endpoint *ep; /* In a queue, valid only while source is not 0. */
    uint64_t source;     /* The sender's epid. */
    bool wanted;         /* Its success is to be reported. */
    bool parked;         /* A receive that the engine does not have, as its source is gone. */
    skua_err cause;
    int error;       /* Positive, or 0. */
    size_t overflow; /* After FI_ETRUNC. */
    skua_epaddr *to; /* Of a transmit. */
    void *copy;      /* Of its data, or nullptr. */
    skua_req req;
    struct pieces pieces;
};

INLINE struct op *op_of(skua_req *req)
{
    return container_of(req, struct op, req);
}

/* kind is the flags of its completion. nullptr if out of memory. */
INLINE struct op *op_new(struct endpoint *ep, uint64_t kind, void *context, bool wanted)
{
    struct op *op = pool_get(&ep->domain->ops);
    if (unlikely(!op))
        return nullptr;
    op->entry = (struct fi_cq_tagged_entry){ .op_context = context, .flags = kind };
    op->ep = ep;
    op->source = 0;
    op->wanted = wanted;
    op->parked = false;
    op->error = 0;
    return op;
}

INLINE void op_free(struct op *op)
{
    pool_put(&op->ep->domain->ops, op);
}

INLINE void op_fail(struct op *op, skua_err err)
{
    op->cause = err;
    op->error = ofi_errno(err);
    op->overflow = 0;
}

/* For an op that is in no list. cq and cntr may be nullptr. */
INLINE void op_finish(struct op *op, struct cq *cq, struct cntr *cntr)
{
    struct domain *domain = op->ep->domain;
    if (cntr)
        ++*(unlikely(op->error) ? &cntr->errors : &cntr->value);
    if ((op->wanted || unlikely(op->error)) && likely(cq))
        list_append(&cq->entries, &op->link);
    else
        op_free(op);
    domain_wake(domain);
}

/* Why an endpoint may not start an operation. */
COLD int ofi_refusal(const struct endpoint *ep);

/* Whether an operation with FI_FENCE may start: all earlier ones to its peer have ended. */
COLD bool ofi_fence_is_clear(struct endpoint *ep, const skua_epaddr *peer);

/* Checks that the endpoint may transmit now, and finds the peer. */
INLINE int transmit_prepare(struct endpoint *ep, uint64_t kind, fi_addr_t to, uint64_t flags,
                            skua_epaddr **peer)
{
    if (unlikely(!(ep->allowed & kind)))
        return ofi_refusal(ep);
    int ret = endpoint_peer(ep, to, peer);
    if (unlikely(flags & FI_FENCE) && !ret && !ofi_fence_is_clear(ep, *peer))
        return -FI_EAGAIN;
    return ret;
}

/* Returns the bytes in all, or -FI_EINVAL past a limit. */
ssize_t ofi_iov_length(const struct iovec *iov, size_t count);
void ofi_pieces_set(struct pieces *pieces, const struct iovec *iov, size_t count);
/* Their first argument is a struct pieces. */
skua_pack ofi_gather;
skua_unpack ofi_scatter;
/* The bytes in one new block, or nullptr if out of memory. */
void *ofi_iov_copy(const struct iovec *iov, size_t count, size_t length);

#endif
