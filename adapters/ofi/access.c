#include "adapters/ofi/access.h"

#include <stdlib.h>

enum { NOTICE_KIND, NOTICE_LENGTH, NOTICE_DATA, NOTICE_ARGS };

void ofi_on_notice(skua_token *token, const uint64_t *args, unsigned nargs,
                   UNUSED const void *payload, UNUSED size_t length, void *context)
{
    struct endpoint *ep = context;
    if (nargs != NOTICE_ARGS || !ep->rx.cq)
        return;
    uint64_t kind = (args[NOTICE_KIND] & ONE_SIDED_CAPS) | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA;
    struct op *op = op_new(ep, kind, nullptr, true);
    if (!op) {
        ep->rx.cq->overrun = true;
        return;
    }
    op->entry.len = args[NOTICE_LENGTH];
    op->entry.data = args[NOTICE_DATA];
    op->source = skua_epaddr_epid(skua_token_source(token));
    op_finish(op, ep->rx.cq, nullptr);
}

/* The bytes are in place, so the target may now have their completion data. */
static skua_err send_notice(struct op *op)
{
    const uint64_t args[NOTICE_ARGS] = { [NOTICE_KIND] = op->entry.flags,
                                         [NOTICE_LENGTH] = op->entry.len,
                                         [NOTICE_DATA] = op->entry.data };
    op->entry.flags &= ~FI_REMOTE_CQ_DATA;
    return skua_am_request(op->to, &(skua_am){ NOTICE_HANDLER, SKUA_AM_NO_REPLY, args, NOTICE_ARGS,
                                               .payload = nullptr });
}

/* ---- The engine takes flat bytes. An op's copy has those that come in, then those that go ---- */

static bool must_copy_out(const struct access *access)
{
    return access->out.count > 1 ||
           (access->out.count && access->flags & FI_INJECT && access->length > SKUA_RMA_COPIED);
}

static bool flatten(struct op *op, const struct access *access, void **out, void **in)
{
    size_t in_size = access->in.count > 1 ? access->length : 0;
    size_t out_size = must_copy_out(access) ? access->length : 0;
    *out = access->out.count ? access->out.iov->iov_base : nullptr;
    *in = access->in.count ? access->in.iov->iov_base : nullptr;
    op->pieces.count = 0;
    op->copy = nullptr;
    if (likely(!in_size && !out_size))
        return true;
    op->copy = malloc(in_size + out_size);
    if (!op->copy)
        return false;
    if (out_size) {
        *out = (char *)op->copy + in_size;
        ofi_pieces_set(&op->pieces, access->out.iov, access->out.count);
        ofi_gather(&op->pieces, 0, *out, out_size);
    }
    ofi_pieces_set(&op->pieces, access->in.iov, in_size ? access->in.count : 0);
    if (in_size)
        *in = op->copy;
    return true;
}

static void retire(struct op *op)
{
    list_remove(&op->link);
    op->ep->one_sided--;
    if (op->copy)
        free(op->copy);
}

static void on_done(skua_req *req)
{
    struct op *op = op_of(req);
    struct endpoint *ep = op->ep;
    skua_err err = req->status.error;
    if (!err && op->pieces.count)
        ofi_scatter(&op->pieces, 0, op->copy, op->entry.len);
    if (!err && op->entry.flags & FI_REMOTE_CQ_DATA)
        err = send_notice(op);
    if (err)
        op_fail(op, err);
    retire(op);
    op_finish(op, ep->tx.cq, ep->cntrs[op->entry.flags & FI_READ ? READS : WRITES]);
}

static skua_err start(struct op *op, const struct access *access)
{
    void *out, *in;
    if (!flatten(op, access, &out, &in))
        return SKUA_ERR_MEMORY;
    const skua_remote at = { op->to, access->key, access->offset };
    if (access->kind & FI_ATOMIC) {
        const skua_atomic_op atomic = { at,  access->type,    access->op, access->count,
                                        out, access->compare, in,         on_done };
        return skua_iatomic(&atomic, &op->req);
    }
    bool reads = access->kind & FI_READ;
    const skua_rma rma = { at, reads ? in : out, access->length, .done = on_done };
    return reads ? skua_iget(&rma, &op->req) : skua_iput(&rma, &op->req);
}

static int access_peer(struct endpoint *ep, const struct access *access)
{
    if (ep->one_sided >= ep->depth)
        domain_poll(ep->domain);
    skua_epaddr *peer = nullptr;
    uint64_t notice = access->flags & FI_REMOTE_CQ_DATA;
    int ret = transmit_prepare(ep, access->kind, access->addr, access->flags, &peer);
    if (!ret && notice)
        ret = ofi_need_thread(ep->domain);
    if (ret || ep->one_sided >= ep->depth)
        return ret ? ret : -FI_EAGAIN;
    struct op *op =
        op_new(ep, access->kind | notice, access->context, access->flags & FI_COMPLETION);
    if (!op)
        return -FI_ENOMEM;
    op->to = peer;
    op->entry.len = access->length;
    op->entry.data = access->data;
    list_append(&ep->transmits, &op->link);
    ep->one_sided++;
    skua_err err = start(op, access);
    if (likely(!err))
        return 0;
    retire(op);
    op_free(op);
    return -ofi_errno(err);
}

ssize_t ofi_access(struct endpoint *ep, const struct access *access)
{
    uint64_t notice = access->kind & FI_WRITE ? FI_REMOTE_CQ_DATA : 0;
    if (access->flags & ~(TX_OP_FLAGS | FI_FENCE | FI_MORE | notice))
        return -FI_EBADFLAGS;
    bool injects = access->flags & FI_INJECT && access->out.count;
    if (access->length > (injects ? INJECT_SIZE : MAX_MESSAGE))
        return -FI_EMSGSIZE;
    domain_enter(ep->domain);
    int ret = access_peer(ep, access);
    domain_leave(ep->domain);
    return ret;
}
