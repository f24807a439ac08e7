/* Domains, and shared transmit contexts. */
#include "adapters/ofi/op.h"

#include <stdlib.h>

struct domain *ofi_domain_use(struct fid_domain *fid)
{
    struct domain *domain = container_of(fid, struct domain, fid);
    domain_enter(domain);
    domain->users++;
    domain_leave(domain);
    return domain;
}

/* ---- A shared context holds nothing: endpoints that only transmit share a skua_ep anyway ---- */

/* It does not keep its domain open, because MPICH closes the domain first. */
static int stx_close(struct fid *fid)
{
    struct stx *stx = container_of(fid, struct stx, fid.fid);
    if (stx->users)
        return -FI_EBUSY;
    free(stx);
    return 0;
}

static int stx_open(struct fid_domain *domain, UNUSED struct fi_tx_attr *attr,
                    struct fid_stx **opened, void *context)
{
    static struct fi_ops fid_ops = FID_OPS(stx_close, NO_SUCH_CALL, NO_SUCH_CALL);
    struct stx *stx = malloc(sizeof *stx);
    if (!stx)
        return -FI_ENOMEM;
    *stx = (struct stx){ .fid.fid = { FI_CLASS_STX_CTX, context, &fid_ops },
                         .domain = container_of(domain, struct domain, fid) };
    *opened = &stx->fid;
    return 0;
}

/* ---- Domains ---- */

static int domain_close(struct fid *fid)
{
    struct domain *domain = container_of(fid, struct domain, fid.fid);
    domain_enter(domain);
    bool used = domain->users;
    domain_leave(domain);
    if (used)
        return -FI_EBUSY;
    ofi_stop_thread(domain);
    ofi_fabric_release(domain->fabric);
    pool_fini(&domain->ops);
    lock_fini(&domain->lock);
    free(domain);
    return 0;
}

/* Every control call ends before it returns, so an event queue has nothing to hear. */
static int domain_bind(UNUSED struct fid *fid, struct fid *other, uint64_t flags)
{
    return other->fclass != FI_CLASS_EQ ? -FI_EINVAL : flags ? -FI_ENOSYS : 0;
}

static struct fi_ops domain_fid_ops = FID_OPS(domain_close, domain_bind, NO_SUCH_CALL);

static struct fi_ops_domain domain_ops = {
    .size = sizeof domain_ops,
    .av_open = ofi_av_open,
    .cq_open = ofi_cq_open,
    .endpoint = ofi_endpoint_open,
    .scalable_ep = NO_SUCH_CALL,
    .cntr_open = ofi_cntr_open,
    .poll_open = NO_SUCH_CALL,
    .stx_ctx = stx_open,
    .srx_ctx = NO_SUCH_CALL,
    .query_atomic = ofi_query_atomic,
    .query_collective = NO_SUCH_CALL,
};

bool ofi_is_our_domain(const struct fid_domain *domain)
{
    return domain->ops == &domain_ops;
}

int ofi_domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **opened,
                    void *context)
{
    const struct fi_domain_attr *attr = info ? info->domain_attr : nullptr;
    if (!attr || (attr->name && strcmp(attr->name, PROVIDER_NAME) != 0))
        return -FI_EINVAL;
    struct domain *domain = malloc(sizeof *domain);
    if (!domain)
        return -FI_ENOMEM;
    *domain = (struct domain){
        .fid = { { FI_CLASS_DOMAIN, context, &domain_fid_ops }, &domain_ops, &ofi_mr_ops },
        .ops.size = sizeof(struct op),
        .fabric = container_of(fabric, struct fabric, fid),
        .counts_accesses = info->caps & FI_RMA_EVENT,
        .automatic = attr->data_progress == FI_PROGRESS_AUTO,
    };
    lock_init(&domain->lock);
    list_init(&domain->owners);
    list_init(&domain->sleepers);
    list_init(&domain->endpoints);
    list_init(&domain->regions);
    domain->fabric->users++;
    *opened = &domain->fid;
    return 0;
}
