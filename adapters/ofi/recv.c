/* Receives: plain ones, buffers for many messages, peeks, claims, and cancelling. */
#include "adapters/ofi/message.h"

/* ---- Endings ---- */

/* A receive does not fail because its source has left; it waits to be cancelled. */
static bool has_left(skua_err err)
{
    return err == SKUA_ERR_CLOSED || err == SKUA_ERR_UNREACHABLE;
}

INLINE void describe(struct op *op, const skua_status *status, uint64_t label)
{
    op->entry.len = status->received;
    op->entry.tag = status->tag.low;
    if (status->tag.high & HAS_DATA) {
        op->entry.flags |= FI_REMOTE_CQ_DATA;
        op->entry.data = label << DATA_BITS | (status->tag.high & DATA_MASK);
    }
    op->source = likely(status->peer) ? skua_epaddr_epid(status->peer) : 0;
    if (unlikely(status->error)) {
        op_fail(op, status->error);
        op->overflow = status->error == SKUA_ERR_TRUNCATED ? status->length - status->received : 0;
    }
}

INLINE void finish(struct op *op)
{
    op_finish(op, op->ep->rx.cq, op->ep->cntrs[RECEIVES]);
}

/* That may have been the last message that a lost peer left. */
INLINE void let_go_of_source(const struct endpoint *ep, skua_epaddr *source)
{
    if (unlikely(ep->domain->has_kept_lost_peers) && source && !ep->closing)
        ofi_release_if_finished(ep->domain, source);
}

/* A message that was cut off has a length. */
static bool met_no_message(const skua_status *status)
{
    return has_left(status->error) && !status->length;
}

static FLATTEN void on_received(skua_req *req)
{
    struct op *op = op_of(req);
    if (unlikely(req->status.error) && met_no_message(&req->status)) {
        op->parked = true;
        return;
    }
    list_remove(&op->link);
    describe(op, &req->status, skua_mq_label(req));
    let_go_of_source(op->ep, req->status.peer);
    finish(op);
}

static void on_discarded(skua_req *req)
{
    struct op *op = op_of(req);
    list_remove(&op->link);
    req->status.received = req->status.length;
    req->status.error = SKUA_OK;
    describe(op, &req->status, skua_mq_label(req));
    let_go_of_source(op->ep, req->status.peer);
    op_finish(op, op->ep->rx.cq, nullptr);
}

/* ---- Buffers for many messages ---- */

static bool is_multi(const struct op *op)
{
    return op->entry.flags & FI_MULTI_RECV;
}

static void on_arrival(skua_req *buffer, const skua_req *message, size_t offset)
{
    struct op *op = op_of(buffer);
    struct endpoint *ep = op->ep;
    struct op *part = op;
    if (is_multi(op))
        part = op_new(ep, FI_MSG | FI_RECV, op->entry.op_context, op->wanted);
    if (part)
        describe(part, &message->status, skua_mq_label(message));
    else if (ep->rx.cq)
        ep->rx.cq->overrun = true;
    let_go_of_source(ep, message->status.peer);
    if (part && part != op) {
        part->entry.buf = (char *)op->entry.buf + offset;
        finish(part);
    }
}

static void on_buffer_done(skua_req *req)
{
    struct op *op = op_of(req);
    op->ep->multis--;
    op->parked = has_left(req->status.error);
    if (op->parked)
        return;
    list_remove(&op->link);
    if (req->status.error)
        op_fail(op, req->status.error);
    if (is_multi(op)) {
        op->wanted = true;
        op_finish(op, op->ep->rx.cq, nullptr);
    } else {
        finish(op);
    }
}

/* The engine serves such buffers after all plain receives. To keep its turn, a plain receive that
 * is posted behind one goes as a buffer for one message. */
static OUTLINE skua_err post_buffer(struct op *op, skua_recv recv, bool multi)
{
    struct endpoint *ep = op->ep;
    if (multi) {
        op->entry.flags = FI_MULTI_RECV;
        op->entry.buf = recv.buffer;
    }
    recv.done = on_buffer_done;
    ep->multis++;
    skua_err err = skua_mq_irecv_multi(ep->skua, &recv, multi ? ep->min_multi_recv : SIZE_MAX,
                                       on_arrival, &op->req);
    ep->multis -= err != SKUA_OK;
    return err;
}

/* ---- Starting ---- */

/* Returns -FI_EHOSTUNREACH if the source is gone and has left nothing. */
INLINE int fill_match(struct endpoint *ep, const struct message *message, skua_match *match)
{
    bool tagged = message->kind == FI_TAGGED;
    *match = (skua_match){ .tag = { message->tag, tagged ? HAS_TAG : 0 },
                           .mask = { tagged ? ~message->ignore : 0, HAS_TAG } };
    if (message->addr == FI_ADDR_UNSPEC || !(ep->caps & FI_DIRECTED_RECV))
        return 0;
    return endpoint_peer(ep, message->addr, &match->source);
}

INLINE void fill_buffer(struct op *op, const struct message *message, skua_recv *recv)
{
    recv->buffer = message->buffer;
    recv->capacity = message->length;
    recv->unpack = nullptr;
    recv->done = on_received;
    if (unlikely(message->pieces)) {
        ofi_pieces_set(&op->pieces, message->iov, message->pieces);
        recv->buffer = &op->pieces;
        recv->unpack = ofi_scatter;
    }
}

static COLD int refuse_or_park(struct op *op, int ret)
{
    op->parked = ret == -FI_EHOSTUNREACH || ret == -FI_ENOTCONN;
    if (op->parked)
        return 0;
    list_remove(&op->link);
    op_free(op);
    return ret;
}

INLINE int post(struct op *op, const struct message *message)
{
    struct endpoint *ep = op->ep;
    skua_recv recv;
    list_append(&ep->receives, &op->link);
    int ret = fill_match(ep, message, &recv.match);
    if (unlikely(ret))
        return refuse_or_park(op, ret);
    fill_buffer(op, message, &recv);
    bool multi = message->flags & FI_MULTI_RECV;
    skua_err err = message->kind == FI_MSG && (multi || ep->multis)
                       ? post_buffer(op, recv, multi)
                       : skua_mq_irecv(ep->skua, &recv, &op->req);
    return likely(!err) ? 0 : refuse_or_park(op, -ofi_errno(err));
}

static void take_claimed(struct op *op, skua_message *claimed, const struct message *message)
{
    skua_recv recv = { .done = on_discarded };
    if (!(message->flags & FI_DISCARD))
        fill_buffer(op, message, &recv);
    list_append(&op->ep->receives, &op->link);
    skua_mq_irecv_claimed(op->ep->skua, claimed, &recv, &op->req);
}

static skua_message **claim_in(void *context)
{
    return (skua_message **)&((struct fi_context *)context)->internal[0];
}

static int peek(struct op *op, const struct message *message)
{
    struct endpoint *ep = op->ep;
    skua_match match;
    int ret = fill_match(ep, message, &match);
    if (ret && ret != -FI_EHOSTUNREACH) {
        op_free(op);
        return ret;
    }
    skua_status status;
    uint64_t label;
    skua_message *claimed = nullptr,
                 **claim = message->flags & (FI_CLAIM | FI_DISCARD) ? &claimed : nullptr;
    skua_err err =
        ret ? SKUA_ERR_UNREACHABLE : skua_mq_peek(ep->skua, &match, &status, &label, claim);
    /* Reading this peek's own entry will not poll. */
    if (err == SKUA_AGAIN && domain_poll(ep->domain))
        err = skua_mq_peek(ep->skua, &match, &status, &label, claim);
    op->wanted = true;
    if (err) {
        op_fail(op, err);
        if (err == SKUA_AGAIN || has_left(err))
            op->error = FI_ENOMSG;
    } else {
        describe(op, &status, label);
    }
    if (claimed && message->flags & FI_DISCARD) {
        take_claimed(op, claimed, message);
        return 0;
    }
    if (claimed)
        *claim_in(message->context) = claimed;
    op_finish(op, ep->rx.cq, nullptr);
    return 0;
}

static OUTLINE int peek_or_claim(struct op *op, struct message message)
{
    if (message.flags & FI_PEEK)
        return peek(op, &message);
    take_claimed(op, *claim_in(message.context), &message);
    return 0;
}

ssize_t ofi_receive(struct endpoint *ep, const struct message *message)
{
    domain_enter(ep->domain);
    int ret = likely(ep->allowed & message->kind) ? 0 : ofi_refusal(ep);
    struct op *op = unlikely(ret) ? nullptr
                                  : op_new(ep, message->kind | FI_RECV, message->context,
                                           message->flags & FI_COMPLETION);
    if (unlikely(!op))
        ret = ret ? ret : -FI_ENOMEM;
    else if (message->flags & (FI_PEEK | FI_CLAIM))
        ret = peek_or_claim(op, *message);
    else
        ret = post(op, message);
    domain_leave(ep->domain);
    return ret;
}

/* ---- Cancelling. Transmits always run to their end ---- */

static bool cancel(struct op *op)
{
    if (!op->parked)
        return skua_mq_cancel(op->ep->skua, &op->req);
    list_remove(&op->link);
    op_fail(op, SKUA_ERR_CANCELLED);
    finish(op);
    return true;
}

ssize_t ofi_cancel(fid_t fid, void *context)
{
    struct endpoint *ep = container_of(fid, struct endpoint, fid.fid);
    domain_enter(ep->domain);
    if (ep->skua) {
        /* Callbacks that are due take receives off the list, so they must run first. */
        skua_ep_lock(ep->skua);
        list_each (link, &ep->receives) {
            struct op *op = container_of(link, struct op, link);
            if (context && op->entry.op_context == context && cancel(op))
                break;
        }
        skua_ep_unlock(ep->skua);
    }
    domain_leave(ep->domain);
    return 0;
}
