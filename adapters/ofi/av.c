/* Address vectors. A map is a table too: an fi_addr_t is an index. Inserting connects to nobody. */
#include "adapters/ofi/provider.h"

#include "base/tree.h"
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { FIRST_CAPACITY = 16 };

static struct av *av_of(struct fid_av *fid)
{
    return container_of(fid, struct av, fid);
}

const struct av_entry *ofi_av_entry(const struct av *av, fi_addr_t index)
{
    return index < av->capacity ? av->entries[index] : nullptr;
}

fi_addr_t ofi_av_find(const struct av *av, uint64_t epid)
{
    struct av_entry *const *node = tfind(&epid, &av->by_epid, by_key64);
    return node ? (*node)->index : FI_ADDR_NOTAVAIL;
}

/* Moves first_free to the lowest free index. Returns false if out of memory. */
static bool make_room(struct av *av)
{
    while (ofi_av_entry(av, av->first_free))
        av->first_free++;
    if (av->first_free < av->capacity)
        return true;
    size_t capacity = max_size(2 * av->capacity, FIRST_CAPACITY);
    struct av_entry **entries = reallocarray(av->entries, capacity, sizeof(struct av_entry *));
    if (!entries)
        return false;
    memset(entries + av->capacity, 0, (capacity - av->capacity) * sizeof(struct av_entry *));
    av->entries = entries;
    av->capacity = capacity;
    return true;
}

/* Returns 0 or a positive code. */
static int insert_one(struct av *av, const skua_addr *addr, fi_addr_t *index)
{
    uint64_t epid = skua_addr_epid(addr);
    if (!epid)
        return FI_EINVAL;
    struct av_entry *entry = make_room(av) ? malloc(sizeof *entry) : nullptr;
    if (entry)
        *entry = (struct av_entry){ epid, av->first_free, *addr };
    if (!entry || !tsearch(entry, &av->by_epid, by_key64)) {
        free(entry);
        return FI_ENOMEM;
    }
    av->entries[entry->index] = entry;
    *index = entry->index;
    return 0;
}

static int av_insert(struct fid_av *fid, const void *addrs, size_t count, fi_addr_t *indexes,
                     uint64_t flags, void *context)
{
    struct av *av = av_of(fid);
    if (flags & ~(FI_MORE | FI_SYNC_ERR))
        return -FI_EBADFLAGS;
    if (count > INT_MAX || (count && !addrs) || (flags & FI_SYNC_ERR && !context))
        return -FI_EINVAL;
    int inserted = 0;
    domain_enter(av->domain);
    for (size_t i = 0; i < count; i++) {
        fi_addr_t index = FI_ADDR_NOTAVAIL;
        int error = insert_one(av, (const skua_addr *)addrs + i, &index);
        inserted += !error;
        if (indexes)
            indexes[i] = index;
        if (flags & FI_SYNC_ERR)
            ((int *)context)[i] = error;
    }
    domain_leave(av->domain);
    return inserted;
}

static void remove_one(struct av *av, fi_addr_t index)
{
    list_each (link, &av->domain->endpoints) {
        struct endpoint *ep = container_of(link, struct endpoint, link);
        if (ep->av == av)
            ofi_forget_peer(ep, index);
    }
    struct av_entry *entry = av->entries[index];
    /* Of an address that was inserted twice, the tree has the first. */
    if (ofi_av_find(av, entry->epid) == index)
        tdelete(entry, &av->by_epid, by_key64);
    free(entry);
    av->entries[index] = nullptr;
    av->first_free = min_size(av->first_free, index);
}

static int av_remove(struct fid_av *fid, fi_addr_t *indexes, size_t count, uint64_t flags)
{
    struct av *av = av_of(fid);
    if (flags)
        return -FI_EBADFLAGS;
    int ret = 0;
    domain_enter(av->domain);
    for (size_t i = 0; i < count; i++) {
        if (ofi_av_entry(av, indexes[i]))
            remove_one(av, indexes[i]);
        else
            ret = -FI_EINVAL;
    }
    domain_leave(av->domain);
    return ret;
}

static int av_lookup(struct fid_av *fid, fi_addr_t index, void *addr, size_t *size)
{
    struct av *av = av_of(fid);
    domain_enter(av->domain);
    const struct av_entry *entry = ofi_av_entry(av, index);
    if (entry && *size)
        memcpy(addr, &entry->addr, min_size(*size, sizeof entry->addr));
    domain_leave(av->domain);
    if (!entry)
        return -FI_EINVAL;
    *size = sizeof(skua_addr);
    return 0;
}

/* This goes into logs, so it leaves out the secret. */
static const char *av_straddr(UNUSED struct fid_av *fid, const void *addr, char *text, size_t *size)
{
    *size = (size_t)snprintf(text, *size, "skua://%016" PRIx64, skua_addr_epid(addr)) + 1;
    return text;
}

static int av_close(struct fid *fid)
{
    struct av *av = container_of(fid, struct av, fid.fid);
    domain_enter(av->domain);
    bool bound = av->users;
    for (size_t i = 0; !bound && i < av->capacity; i++)
        if (av->entries[i])
            remove_one(av, i);
    av->domain->users -= !bound;
    domain_leave(av->domain);
    if (bound)
        return -FI_EBUSY;
    free(av->entries);
    free(av);
    return 0;
}

static struct fi_ops av_fid_ops = FID_OPS(av_close, NO_SUCH_CALL, NO_SUCH_CALL);

static struct fi_ops_av av_ops = {
    .size = sizeof av_ops,
    .insert = av_insert,
    .insertsvc = NO_SUCH_CALL,
    .insertsym = NO_SUCH_CALL,
    .remove = av_remove,
    .lookup = av_lookup,
    .straddr = av_straddr,
};

int ofi_av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **opened,
                void *context)
{
    if (!attr || attr->type > FI_AV_TABLE)
        return -FI_EINVAL;
    if (attr->name || attr->flags & ~FI_SYMMETRIC)
        return -FI_ENOSYS;
    struct av *av = malloc(sizeof *av);
    if (!av)
        return -FI_ENOMEM;
    *av = (struct av){ .fid = { { FI_CLASS_AV, context, &av_fid_ops }, &av_ops },
                       .domain = ofi_domain_use(domain) };
    if (attr->type == FI_AV_UNSPEC)
        attr->type = FI_AV_TABLE;
    *opened = &av->fid;
    return 0;
}
