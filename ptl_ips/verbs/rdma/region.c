/* Memory that the user has promised to keep mapped: the only kind whose registration is kept.
 *
 * Registering pins every page, so it waits until the region is used. It is done once for messages
 * and local buffers, and once more for the key that peers put and get with. */
#include "ptl_ips/verbs/rdma/state.h"

#include <search.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

enum { MOST_OVERLAPS_SEARCHED = 16 };

/* Devices reuse keys. Peers know a region by its address plus a random offset, so that a revoked
 * key does not fit new memory in the same place. The low bits stay, for the sake of huge pages. */
constexpr uint64_t DISGUISE_MASK = 0x1fffffffc0000000;

struct extent {
    uintptr_t start, end;
};

struct registration {
    struct ibv_mr *mr;
    bool refused;
};

struct region {
    struct extent extent;     /* First, as the key in region_tree. */
    struct lookup_node node;  /* By the engine's ptl_region. */
    struct list overlap_link; /* In overlapping_regions, if another has its place in the tree. */
    uint64_t disguise;
    struct registration own[MAX_RAILS], granted[MAX_RAILS];
};

/* Extents that overlap are equal. */
static int by_place(const void *left, const void *right)
{
    const struct extent *a = left, *b = right;
    return (a->start >= b->end) - (b->start >= a->end);
}

/* What is larger must be mostly holes, or pages that were never meant to be touched. */
static bool could_be_pinned(const struct ptl_region *region)
{
    size_t memory = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    return region->size && region->size <= memory / 2;
}

void rdma_add_region(struct ptl *ptl, const struct ptl_region *theirs)
{
    struct rdma *rdma = verbs_rdma(ptl);
    struct region *region = could_be_pinned(theirs) ? calloc(1, sizeof *region) : nullptr;
    if (!region)
        return;
    uintptr_t start = (uintptr_t)theirs->base;
    region->extent = (struct extent){ start, start + theirs->size };
    region->node.key = (uintptr_t)theirs;
    lookup_add(&rdma->region_table, &region->node);
    list_init(&region->overlap_link);
    struct region **found = tsearch(region, &rdma->region_tree, by_place);
    if (!found || *found != region)
        list_append(rdma->overlapping_regions.next, &region->overlap_link);
}

static struct region *region_of(const struct rdma *rdma, const struct ptl_region *theirs)
{
    struct lookup_node *node = lookup_find(&rdma->region_table, (uintptr_t)theirs);
    return node ? container_of(node, struct region, node) : nullptr;
}

/* A transfer that still uses the region fails, and the engine repeats it in frames. */
void rdma_remove_region(struct ptl *ptl, const struct ptl_region *theirs)
{
    struct rdma *rdma = verbs_rdma(ptl);
    struct region *region = region_of(rdma, theirs);
    if (!region)
        return;
    int cancel = cancel_off();
    for (size_t i = 0; i < MAX_RAILS; i++) {
        track_deregister(&region->own[i].mr);
        track_deregister(&region->granted[i].mr);
    }
    cancel_restore(cancel);
    if (list_empty(&region->overlap_link))
        tdelete(region, &rdma->region_tree, by_place);
    list_remove(&region->overlap_link);
    lookup_remove(&rdma->region_table, &region->node);
    free(region);
}

static bool contains(const struct region *region, struct extent part)
{
    return region->extent.start <= part.start && part.end <= region->extent.end;
}

static struct region *region_around(const struct rdma *rdma, const void *base, size_t size)
{
    struct extent part = { (uintptr_t)base, (uintptr_t)base + size };
    struct region **found = tfind(&part, &rdma->region_tree, by_place);
    if (found && contains(*found, part))
        return *found;
    size_t searched = 0;
    list_each (link, &rdma->overlapping_regions) {
        struct region *region = container_of(link, struct region, overlap_link);
        if (contains(region, part))
            return region;
        if (++searched == MOST_OVERLAPS_SEARCHED)
            break;
    }
    return nullptr;
}

static const struct ibv_mr *register_once(struct rdma *rdma, const struct track *track,
                                          struct registration *registration, struct extent extent,
                                          uint64_t disguise, int access)
{
    if (!registration->mr && !registration->refused && track_is_usable(track)) {
        registration->mr =
            track_register(rdma, track, (void *)extent.start, extent.end - extent.start,
                           extent.start + disguise, access);
        registration->refused = !registration->mr;
    }
    return registration->mr;
}

const struct ibv_mr *region_cover(struct rdma *rdma, const struct track *track, const void *base,
                                  size_t size)
{
    struct region *region = region_around(rdma, base, size);
    /* Undisguised, since hfi1 and qib look up local buffers by their true address. */
    return region
               ? register_once(rdma, track, &region->own[rail_number(rdma, track)], region->extent,
                               0, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ)
               : nullptr;
}

bool region_holds(const struct rdma *rdma, const void *base, size_t size)
{
    const struct region *region = region_around(rdma, base, size);
    for (size_t i = 0; region && i < rdma->params.rail_count; i++)
        if (region->own[i].refused)
            return false;
    return region;
}

static bool grant(struct rdma *rdma, struct region *region, int access, struct ptl_key *packed)
{
    if (!region->disguise && getrandom(&region->disguise, sizeof region->disguise, 0) < 0)
        return false;
    uint64_t disguise = region->disguise & DISGUISE_MASK;
    struct key key = { .address = region->extent.start + disguise };
    bool granted = false;
    for (size_t i = 0; i < rdma->params.rail_count; i++) {
        const struct ibv_mr *mr = register_once(rdma, &rdma->tracks[i], &region->granted[i],
                                                region->extent, disguise, access);
        key.rkeys[i] = mr ? mr->rkey : 0;
        granted |= key.rkeys[i] != 0;
    }
    key_pack(key, packed);
    return granted;
}

bool rdma_grant(struct ptl_link *link, const struct ptl_region *theirs, struct ptl_key *key)
{
    struct rdma *rdma = verbs_rdma(link->ptl);
    struct region *region = region_of(rdma, theirs);
    /* With several rails, a write needs a read behind it. */
    bool is_of_use = theirs->readable || (theirs->writable && rdma->params.rail_count == 1);
    if (!region || !is_of_use || !rdma->most_pairs)
        return false;
    int access = (theirs->readable ? IBV_ACCESS_REMOTE_READ : 0) |
                 (theirs->writable ? IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_LOCAL_WRITE : 0);
    int cancel = cancel_off();
    bool granted = grant(rdma, region, access, key);
    cancel_restore(cancel);
    return granted;
}
