/* Endpoints: opening, binding, options and closing. */
#include "adapters/ofi/op.h"

#include <stdlib.h>

enum {
    DEFAULT_MIN_MULTI_RECV = 64,
    /* Closing discards unfinished sends, but those that were reported before them should arrive. */
    ABANDONED_SENDS_MILLISECONDS = 1000,
};

static struct endpoint *endpoint_of_fid(struct fid *fid)
{
    return container_of(fid, struct endpoint, fid.fid);
}

/* ---- Binding ---- */

static void bind_side(struct side *side, struct cq *cq, uint64_t flags)
{
    side->cq = cq;
    side->implied = flags & FI_SELECTIVE_COMPLETION ? 0 : FI_COMPLETION;
    cq->reporter.users++;
}

static int bind_cq(struct endpoint *ep, struct cq *cq, uint64_t flags)
{
    if (flags & ~(FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION))
        return -FI_EBADFLAGS;
    if (cq->reporter.domain != ep->domain)
        return -FI_EDOMAIN;
    if ((flags & FI_TRANSMIT && ep->tx.cq) || (flags & FI_RECV && ep->rx.cq))
        return -FI_EINVAL;
    if (flags & FI_TRANSMIT)
        bind_side(&ep->tx, cq, flags);
    if (flags & FI_RECV)
        bind_side(&ep->rx, cq, flags);
    return 0;
}

static int bind_cntr(struct endpoint *ep, struct cntr *cntr, uint64_t flags)
{
    static const uint64_t flag_of[COUNTED_KINDS] = {
        [SENDS] = FI_SEND,
        [RECEIVES] = FI_RECV,
        [WRITES] = FI_WRITE,
        [READS] = FI_READ,
        [REMOTE_WRITES] = FI_REMOTE_WRITE,
        [REMOTE_READS] = FI_REMOTE_READ,
    };
    if (flags & ~(FI_SEND | FI_RECV | FI_WRITE | FI_READ | TARGET_CAPS))
        return -FI_EBADFLAGS;
    if (cntr->reporter.domain != ep->domain)
        return -FI_EDOMAIN;
    if (flags & TARGET_CAPS && !ep->domain->counts_accesses)
        return -FI_EINVAL;
    for (size_t i = 0; i < COUNTED_KINDS; i++)
        if (flags & flag_of[i] && ep->cntrs[i])
            return -FI_EINVAL;
    for (size_t i = 0; i < COUNTED_KINDS; i++) {
        if (flags & flag_of[i]) {
            ep->cntrs[i] = cntr;
            cntr->reporter.users++;
        }
    }
    cntr->remote |= (flags & TARGET_CAPS) != 0;
    return 0;
}

static int bind_av(struct endpoint *ep, struct av *av)
{
    if (av->domain != ep->domain || ep->av)
        return ep->av ? -FI_EINVAL : -FI_EDOMAIN;
    ep->av = av;
    av->users++;
    return 0;
}

static int bind_stx(struct endpoint *ep, struct stx *stx)
{
    if (stx->domain != ep->domain || ep->stx)
        return ep->stx ? -FI_EINVAL : -FI_EDOMAIN;
    ep->stx = stx;
    stx->users++;
    return 0;
}

static int bind_any(struct endpoint *ep, struct fid *other, uint64_t flags)
{
    switch (other->fclass) {
    case FI_CLASS_CQ:
        return bind_cq(ep, container_of(other, struct cq, fid.fid), flags);
    case FI_CLASS_CNTR:
        return bind_cntr(ep, container_of(other, struct cntr, fid.fid), flags);
    case FI_CLASS_AV:
        return bind_av(ep, container_of(other, struct av, fid.fid));
    case FI_CLASS_STX_CTX:
        return bind_stx(ep, container_of(other, struct stx, fid.fid));
    case FI_CLASS_EQ:
        return 0;
    default:
        return -FI_EINVAL;
    }
}

static int endpoint_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
    struct endpoint *ep = endpoint_of_fid(fid);
    domain_enter(ep->domain);
    int ret = ep->allowed ? -FI_EOPBADSTATE : bind_any(ep, other, flags);
    domain_leave(ep->domain);
    return ret;
}

/* ---- Control and options ---- */

static int enable(struct endpoint *ep)
{
    if (ep->allowed)
        return 0;
    if (!ep->av || !ep->skua)
        return ep->av ? -FI_EOPBADSTATE : -FI_ENOAV;
    int ret = ep->caps & MESSAGE_CAPS ? ofi_need_thread(ep->domain) : 0;
    if (!ret)
        ret = ofi_expose_regions(ep);
    if (!ret)
        ep->allowed = ONE_SIDED_CAPS | (ep->caps & (MESSAGE_CAPS | TARGET_CAPS) ? MESSAGE_CAPS : 0);
    return ret;
}

static int control_op_flags(struct endpoint *ep, bool set, uint64_t *flags)
{
    uint64_t direction = *flags & (FI_TRANSMIT | FI_RECV), wanted = *flags & ~direction;
    if (direction != FI_TRANSMIT && direction != FI_RECV)
        return -FI_EINVAL;
    struct side *side = direction == FI_RECV ? &ep->rx : &ep->tx;
    if (!set)
        *flags = side->op_flags;
    else if (wanted & ~(direction == FI_RECV ? RX_OP_FLAGS : TX_OP_FLAGS))
        return -FI_EBADFLAGS;
    else
        side->op_flags = wanted;
    return 0;
}

static int endpoint_control(struct fid *fid, int command, void *arg)
{
    struct endpoint *ep = endpoint_of_fid(fid);
    int ret = -FI_ENOSYS;
    domain_enter(ep->domain);
    if (command == FI_ENABLE)
        ret = enable(ep);
    else if (command == FI_GETOPSFLAG || command == FI_SETOPSFLAG)
        ret = control_op_flags(ep, command == FI_SETOPSFLAG, arg);
    domain_leave(ep->domain);
    return ret;
}

static int endpoint_getopt(fid_t fid, int level, int name, void *value, size_t *size)
{
    if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV)
        return -FI_ENOPROTOOPT;
    bool fits = *size >= sizeof(size_t);
    *size = sizeof(size_t);
    if (fits)
        *(size_t *)value = endpoint_of_fid(fid)->min_multi_recv;
    return fits ? 0 : -FI_ETOOSMALL;
}

static int endpoint_setopt(fid_t fid, int level, int name, const void *value, size_t size)
{
    if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV)
        return -FI_ENOPROTOOPT;
    if (size != sizeof(size_t))
        return -FI_EINVAL;
    endpoint_of_fid(fid)->min_multi_recv = *(const size_t *)value;
    return 0;
}

static int endpoint_getname(fid_t fid, void *name, size_t *size)
{
    struct endpoint *ep = endpoint_of_fid(fid);
    skua_addr addr = { {} };
    domain_enter(ep->domain);
    if (ep->skua)
        skua_ep_address(ep->skua, &addr);
    domain_leave(ep->domain);
    size_t room = *size;
    *size = sizeof addr;
    if (room)
        memcpy(name, &addr, min_size(room, sizeof addr));
    return room < sizeof addr ? -FI_ETOOSMALL : 0;
}

/* ---- Closing ---- */

static bool one_sided_has_ended(void *arg)
{
    const struct endpoint *ep = arg;
    return !ep->one_sided;
}

static bool is_flushed(void *arg)
{
    struct endpoint *ep = arg;
    return list_empty(&ep->owners_link) || skua_ep_flush(ep->skua, 0) == SKUA_OK;
}

/* Polls the whole domain meanwhile, since the peer may be a sibling. */
static void deliver_what_was_sent(struct endpoint *ep)
{
    ofi_wait(ep->domain, one_sided_has_ended, ep, -1);
    domain_enter(ep->domain);
    bool abandons = !list_empty(&ep->transmits);
    domain_leave(ep->domain);
    ofi_wait(ep->domain, is_flushed, ep, abandons ? ABANDONED_SENDS_MILLISECONDS : -1);
}

static void unbind_side(struct endpoint *ep, struct side *side)
{
    if (!side->cq)
        return;
    list_each (link, &side->cq->entries) {
        struct op *op = container_of(link, struct op, link);
        if (op->ep == ep)
            op->source = 0;
    }
    side->cq->reporter.users--;
    side->cq = nullptr;
}

/* With no queue or counter left, whatever ends from here on ends silently. */
static void unbind_all(struct endpoint *ep)
{
    unbind_side(ep, &ep->tx);
    unbind_side(ep, &ep->rx);
    for (size_t i = 0; i < COUNTED_KINDS; i++) {
        if (ep->cntrs[i])
            ep->cntrs[i]->reporter.users--;
        ep->cntrs[i] = nullptr;
    }
    if (ep->av)
        ep->av->users--;
    if (ep->stx)
        ep->stx->users--;
}

static int endpoint_close(struct fid *fid)
{
    struct endpoint *ep = endpoint_of_fid(fid);
    struct domain *domain = ep->domain;
    deliver_what_was_sent(ep);
    domain_enter(domain);
    ep->closing = true;
    ofi_conceal_regions(ep);
    unbind_all(ep);
    ofi_detach(ep);
    list_each (link, &ep->receives)
        op_free(container_of(link, struct op, link));
    list_remove(&ep->link);
    domain->users--;
    domain_leave(domain);
    free(ep);
    return 0;
}

/* ---- Opening ---- */

static struct fi_ops endpoint_fid_ops = FID_OPS(endpoint_close, endpoint_bind, endpoint_control);

static struct fi_ops_ep endpoint_ops = {
    .size = sizeof endpoint_ops,
    .cancel = ofi_cancel,
    .getopt = endpoint_getopt,
    .setopt = endpoint_setopt,
    .tx_ctx = NO_SUCH_CALL,
    .rx_ctx = NO_SUCH_CALL,
    .rx_size_left = NO_SUCH_CALL,
    .tx_size_left = NO_SUCH_CALL,
};

static struct fi_ops_cm cm_ops = {
    .size = sizeof cm_ops,
    .setname = NO_SUCH_CALL,
    .getname = endpoint_getname,
    .getpeer = NO_SUCH_CALL,
    .connect = NO_SUCH_CALL,
    .listen = NO_SUCH_CALL,
    .accept = NO_SUCH_CALL,
    .reject = NO_SUCH_CALL,
    .shutdown = NO_SUCH_CALL,
    .join = NO_SUCH_CALL,
};

int ofi_endpoint_open(struct fid_domain *fid, struct fi_info *info, struct fid_ep **opened,
                      void *context)
{
    if (!info || !ofi_endpoint_fits(info))
        return -FI_EINVAL;
    struct endpoint *ep = malloc(sizeof *ep);
    if (!ep)
        return -FI_ENOMEM;
    struct domain *domain = container_of(fid, struct domain, fid);
    *ep = (struct endpoint){
        .fid = { .fid = { FI_CLASS_EP, context, &endpoint_fid_ops },
                 .ops = &endpoint_ops,
                 .cm = &cm_ops,
                 .msg = &ofi_msg_ops,
                 .rma = &ofi_rma_ops,
                 .tagged = &ofi_tagged_ops,
                 .atomic = &ofi_atomic_ops },
        .domain = domain,
        .tx.op_flags = info->tx_attr ? info->tx_attr->op_flags : 0,
        .rx.op_flags = info->rx_attr ? info->rx_attr->op_flags : 0,
        .depth = max_size(info->tx_attr ? info->tx_attr->size : 0, QUEUE_DEPTH),
        .min_multi_recv = DEFAULT_MIN_MULTI_RECV,
        .caps = ofi_full_caps(info->caps),
    };
    list_init(&ep->transmits);
    list_init(&ep->receives);
    list_init(&ep->owners_link);
    domain_enter(domain);
    int ret = ofi_attach(ep);
    if (!ret) {
        list_append(&domain->endpoints, &ep->link);
        domain->users++;
        *opened = &ep->fid;
    }
    domain_leave(domain);
    if (ret)
        free(ep);
    return ret;
}
