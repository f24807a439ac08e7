/* Memory regions. The application chooses the key, and peers address a region from offset 0. A
 * region belongs to the domain, so it is registered with each endpoint that is a target. */
#include "adapters/ofi/provider.h"

#include "base/tree.h"
#include <stdlib.h>

struct region {
    struct fid_mr fid;
    struct domain *domain;
    struct list link; /* In the domain's, if peers may reach it. */
    struct list exposures;
    void *base;
    size_t length;
    uint64_t access;
    struct cntr *cntr;
};

/* A region, as one endpoint's peers see it. */
struct exposure {
    struct list link;
    struct endpoint *ep;
    skua_mem *mem;
    uint64_t writes, reads; /* Those already counted. */
};

static struct region *region_of(struct list *link)
{
    return container_of(link, struct region, link);
}

static struct exposure *exposure_of(struct list *link)
{
    return container_of(link, struct exposure, link);
}

static void count_into(struct cntr *cntr, uint64_t accesses)
{
    if (cntr && accesses) {
        cntr->value += accesses;
        domain_wake(cntr->reporter.domain);
    }
}

static void count_accesses(struct region *region, struct exposure *exposure)
{
    uint64_t writes, reads;
    skua_mem_counts(exposure->mem, &writes, &reads);
    count_into(region->cntr, writes - exposure->writes);
    count_into(exposure->ep->cntrs[REMOTE_WRITES], writes - exposure->writes);
    count_into(exposure->ep->cntrs[REMOTE_READS], reads - exposure->reads);
    exposure->writes = writes;
    exposure->reads = reads;
}

void ofi_count_accesses(struct domain *domain)
{
    list_each (link, &domain->regions)
        list_each (item, &region_of(link)->exposures)
            count_accesses(region_of(link), exposure_of(item));
}

static int expose(struct region *region, struct endpoint *ep)
{
    uint64_t access = region->access & ep->caps;
    if (!(access & TARGET_CAPS))
        return 0;
    struct exposure *exposure = calloc(1, sizeof *exposure);
    if (!exposure)
        return -FI_ENOMEM;
    skua_mem_opts opts = { .size = sizeof opts, .flags = SKUA_MEM_USE_KEY, .key = region->fid.key };
    opts.flags |= access & FI_REMOTE_READ ? 0 : SKUA_MEM_NO_READ;
    opts.flags |= access & FI_REMOTE_WRITE ? 0 : SKUA_MEM_NO_WRITE;
    opts.flags |= region->domain->counts_accesses ? SKUA_MEM_COUNTED : 0;
    skua_err err = skua_mem_register(ep->skua, region->base, region->length, &opts, &exposure->mem);
    if (err) {
        free(exposure);
        return -ofi_errno(err);
    }
    exposure->ep = ep;
    list_append(&region->exposures, &exposure->link);
    return 0;
}

/* From the peers of ep, or of all endpoints if it is nullptr. */
static void conceal(struct region *region, const struct endpoint *ep)
{
    list_each (link, &region->exposures) {
        struct exposure *exposure = exposure_of(link);
        if (ep && exposure->ep != ep)
            continue;
        if (region->domain->counts_accesses)
            count_accesses(region, exposure);
        skua_mem_free(exposure->mem);
        list_remove(link);
        free(exposure);
    }
}

void ofi_conceal_regions(struct endpoint *ep)
{
    list_each (link, &ep->domain->regions)
        conceal(region_of(link), ep);
}

int ofi_expose_regions(struct endpoint *ep)
{
    list_each (link, &ep->domain->regions) {
        int ret = expose(region_of(link), ep);
        if (ret) {
            ofi_conceal_regions(ep);
            return ret;
        }
    }
    return 0;
}

static void withdraw(struct region *region)
{
    conceal(region, nullptr);
    if (!list_empty(&region->link))
        tdelete(&region->fid.key, &region->domain->keys, by_key64);
    list_detach(&region->link);
}

static int publish(struct region *region)
{
    struct domain *domain = region->domain;
    uint64_t *const *key = tsearch(&region->fid.key, &domain->keys, by_key64);
    if (!key || *key != &region->fid.key)
        return key ? -FI_ENOKEY : -FI_ENOMEM;
    list_append(&domain->regions, &region->link);
    list_each (link, &domain->endpoints) {
        struct endpoint *ep = container_of(link, struct endpoint, link);
        int ret = ep->allowed ? expose(region, ep) : 0;
        if (ret) {
            withdraw(region);
            return ret;
        }
    }
    return 0;
}

static int region_close(struct fid *fid)
{
    struct region *region = container_of(fid, struct region, fid.fid);
    domain_enter(region->domain);
    withdraw(region);
    if (region->cntr)
        region->cntr->reporter.users--;
    region->domain->users--;
    domain_leave(region->domain);
    free(region);
    return 0;
}

static int bind_cntr(struct region *region, struct cntr *cntr, uint64_t flags)
{
    if (flags != FI_REMOTE_WRITE)
        return -FI_EBADFLAGS;
    if (cntr->reporter.domain != region->domain)
        return -FI_EDOMAIN;
    if (region->cntr || !region->domain->counts_accesses)
        return -FI_EINVAL;
    ofi_count_accesses(region->domain);
    region->cntr = cntr;
    cntr->remote = true;
    cntr->reporter.users++;
    return 0;
}

static int region_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
    struct region *region = container_of(fid, struct region, fid.fid);
    if (other->fclass != FI_CLASS_CNTR)
        return -FI_EINVAL;
    domain_enter(region->domain);
    int ret = bind_cntr(region, container_of(other, struct cntr, fid.fid), flags);
    domain_leave(region->domain);
    return ret;
}

/* A region is enabled from the start. */
static int region_control(UNUSED struct fid *fid, int command, UNUSED void *arg)
{
    return command == FI_ENABLE ? 0 : -FI_ENOSYS;
}

static int mr_reg(struct fid *fid, const void *base, size_t length, uint64_t access,
                  uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **opened,
                  void *context)
{
    static struct fi_ops fid_ops = FID_OPS(region_close, region_bind, region_control);
    if (flags & ~FI_RMA_EVENT)
        return -FI_EBADFLAGS;
    if (offset)
        return -FI_EINVAL;
    if (access & TARGET_CAPS && key == FI_KEY_NOTAVAIL)
        return -FI_EKEYREJECTED;
    struct region *region = malloc(sizeof *region);
    if (!region)
        return -FI_ENOMEM;
    struct domain *domain = container_of(fid, struct domain, fid.fid);
    *region = (struct region){
        .fid = { .fid = { FI_CLASS_MR, context, &fid_ops }, .key = key },
        .domain = domain,
        .base = (void *)base,
        .length = length,
        .access = access,
    };
    list_init(&region->link);
    list_init(&region->exposures);
    domain_enter(domain);
    int ret = access & TARGET_CAPS ? publish(region) : 0;
    domain->users += !ret;
    domain_leave(domain);
    if (ret)
        free(region);
    else
        *opened = &region->fid;
    return ret;
}

static int mr_regv(struct fid *fid, const struct iovec *iov, size_t count, uint64_t access,
                   uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **opened,
                   void *context)
{
    if (count != 1)
        return -FI_EINVAL;
    return mr_reg(fid, iov->iov_base, iov->iov_len, access, offset, key, flags, opened, context);
}

/* attr->iface counts only with FI_HMEM, which is not offered. */
static int mr_regattr(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags,
                      struct fid_mr **opened)
{
    const struct fabric *fabric = container_of(fid, struct domain, fid.fid)->fabric;
    if (fabric->fid.api_version >= FI_VERSION(1, 5) && attr->auth_key_size)
        return -FI_EINVAL;
    if (flags & ~FI_RMA_EVENT)
        return -FI_EBADFLAGS;
    return mr_regv(fid, attr->mr_iov, attr->iov_count, attr->access, attr->offset,
                   attr->requested_key, flags, opened, attr->context);
}

struct fi_ops_mr ofi_mr_ops = {
    .size = sizeof ofi_mr_ops,
    .reg = mr_reg,
    .regv = mr_regv,
    .regattr = mr_regattr,
};
