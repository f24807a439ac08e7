/* Sends. */
#include "adapters/ofi/message.h"

#include <stdlib.h>

constexpr uint64_t CONFIRMED = FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE;

/* Labels the peer's next message, and returns its tag. */
INLINE skua_tag address(skua_epaddr *peer, const struct message *message)
{
    skua_tag tag = { message->tag, message->kind == FI_TAGGED ? HAS_TAG : 0 };
    if (message->flags & FI_REMOTE_CQ_DATA) {
        tag.high |= HAS_DATA | (uint32_t)(message->data & DATA_MASK);
        skua_mq_set_label(peer, message->data >> DATA_BITS);
    }
    return tag;
}

INLINE void count_send(struct endpoint *ep)
{
    if (ep->cntrs[SENDS]) {
        ep->cntrs[SENDS]->value++;
        domain_wake(ep->domain);
    }
}

ssize_t ofi_inject(struct endpoint *ep, const struct message *message)
{
    if (unlikely(message->length > INJECT_SIZE))
        return -FI_EMSGSIZE;
    skua_epaddr *peer = nullptr;
    domain_enter(ep->domain);
    ep->domain->has_sent = true;
    int ret = transmit_prepare(ep, message->kind, message->addr, 0, &peer);
    if (likely(!ret)) {
        skua_err err =
            skua_mq_send_copy(peer, address(peer, message), message->buffer, message->length);
        if (likely(!err))
            count_send(ep);
        else
            ret = -ofi_errno(err);
    }
    domain_leave(ep->domain);
    return ret;
}

static void on_sent(skua_req *req)
{
    struct op *op = op_of(req);
    list_remove(&op->link);
    if (unlikely(op->copy))
        free(op->copy);
    if (unlikely(req->status.error))
        op_fail(op, req->status.error);
    op_finish(op, op->ep->tx.cq, op->ep->cntrs[SENDS]);
}

/* A peer need not confirm what nobody here would hear of. */
INLINE unsigned level_of(const struct op *op, uint64_t flags)
{
    if (likely(!(flags & CONFIRMED)) || (!op->wanted && !op->ep->cntrs[SENDS]))
        return 0;
    return flags & FI_MATCH_COMPLETE ? SKUA_MQ_SYNC : SKUA_MQ_DELIVERED;
}

static OUTLINE int start(struct op *op, skua_send *send, const struct iovec *iov, size_t pieces,
                         bool must_copy)
{
    op->to = send->to;
    op->copy = nullptr;
    if (must_copy) {
        const struct iovec whole = { (void *)send->data, send->length };
        send->data = op->copy =
            ofi_iov_copy(pieces ? iov : &whole, pieces ? pieces : 1, send->length);
        if (!op->copy)
            return -FI_ENOMEM;
    } else if (pieces) {
        ofi_pieces_set(&op->pieces, iov, pieces);
        send->data = &op->pieces;
        send->pack = ofi_gather;
    }
    list_append(&op->ep->transmits, &op->link);
    skua_err err = skua_mq_isend(send, &op->req);
    if (likely(!err))
        return 0;
    list_remove(&op->link);
    free(op->copy);
    return -ofi_errno(err);
}

INLINE int send_to(struct endpoint *ep, skua_epaddr *peer, const struct message *message)
{
    uint64_t flags = message->flags;
    struct op *op = op_new(ep, message->kind | FI_SEND, message->context, flags & FI_COMPLETION);
    if (unlikely(!op))
        return -FI_ENOMEM;
    skua_tag tag = address(peer, message);
    unsigned level = level_of(op, flags);
    if (likely(!level && !message->pieces) &&
        likely(skua_mq_try_send(peer, tag, message->buffer, message->length) == SKUA_OK)) {
        op_finish(op, ep->tx.cq, ep->cntrs[SENDS]);
        return 0;
    }
    skua_send send = { peer, tag, message->buffer, message->length, level, .done = on_sent };
    int ret = start(op, &send, message->iov, message->pieces, flags & FI_INJECT);
    if (unlikely(ret))
        op_free(op);
    return ret;
}

ssize_t ofi_send(struct endpoint *ep, const struct message *message)
{
    if (unlikely(message->length > (message->flags & FI_INJECT ? INJECT_SIZE : MAX_MESSAGE)))
        return -FI_EMSGSIZE;
    skua_epaddr *peer = nullptr;
    domain_enter(ep->domain);
    ep->domain->has_sent = true;
    int ret = transmit_prepare(ep, message->kind, message->addr, message->flags, &peer);
    if (likely(!ret))
        ret = send_to(ep, peer, message);
    domain_leave(ep->domain);
    return ret;
}
