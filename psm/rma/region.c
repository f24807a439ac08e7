/* Memory that this endpoint has opened to peers, and who has a view of it. */
#include "base/cancel.h"
#include "base/options.h"
#include "psm/rma/heap.h"
#include "psm/rma/rma.h"
#include <inttypes.h>
#include <stdlib.h>
#include <sys/random.h>

struct viewer {
    skua_epaddr *peer;
    struct list in_region, in_peer;
};

/* ---- Views ---- */

static bool add_viewer(skua_mem *mem, struct rma_peer *rma)
{
    struct viewer *viewer = malloc(sizeof *viewer);
    if (!viewer)
        return false;
    viewer->peer = rma->peer;
    list_append(&mem->viewers, &viewer->in_region);
    list_append(&rma->viewed, &viewer->in_peer);
    return true;
}

static void drop_viewer(struct viewer *viewer)
{
    list_remove(&viewer->in_region);
    list_remove(&viewer->in_peer);
    free(viewer);
}

void regions_forget_viewer(struct rma_peer *rma)
{
    list_each (link, &rma->viewed)
        drop_viewer(container_of(link, struct viewer, in_peer));
}

static uint16_t grant(skua_mem *mem, struct ptl_link *link, struct ptl_key *key)
{
    if (!link->ops->grant || region_is_watched(mem))
        return 0;
    int cancel = cancel_off();
    bool granted = link->ops->grant(link, &mem->ptl, key);
    cancel_restore(cancel);
    /* The system passes only so many descriptors at a time. */
    return granted ? VIEW_HAS_KEY : link->ops->map && mem->ptl.fd >= 0 ? VIEW_ASK_AGAIN : 0;
}

void region_on_lookup(skua_epaddr *peer, uint64_t key)
{
    struct rma_peer *rma = rma_peer_for_frame(peer);
    skua_mem *mem = keys_find(&peer->ep->rma.regions, key);
    struct frame_view view = { .head = { OP_VIEW, VIEW_UNKNOWN }, .key = key };
    if (rma && mem && add_viewer(mem, rma)) {
        view.head.flags = grant(mem, peer->link, &view.granted);
        view.head.value = region_is_watched(mem) ? 0 : mem->bounds.rights;
        view.size = mem->bounds.size;
        /* Without a memfd, this still shows which offsets are aligned. */
        view.fd_offset = mem->ptl.fd_offset + mem->bounds.base % sizeof(uint64_t);
        if (view.head.flags & VIEW_ASK_AGAIN)
            drop_viewer(container_of(rma->viewed.prev, struct viewer, in_peer));
    }
    outbox_post(peer, &view, sizeof view);
}

static void revoke_views(skua_mem *mem)
{
    const struct frame_transfer revoke = { { .opcode = OP_REVOKE }, mem->key };
    list_each (link, &mem->viewers) {
        struct viewer *viewer = container_of(link, struct viewer, in_region);
        outbox_post(viewer->peer, &revoke, sizeof revoke);
        drop_viewer(viewer);
    }
    skua_epaddr *self = peer_find(mem->ep, mem->ep->addr.epid);
    if (self)
        view_on_revoke(self, mem->key);
}

/* ---- Opening ---- */

static skua_err choose_key(skua_ep *ep, const skua_mem_opts *opts, uint64_t *key)
{
    struct keys *regions = &ep->rma.regions;
    *key = opts->key;
    if (opts->flags & SKUA_MEM_USE_KEY)
        return keys_find(regions, *key)
                   ? fail(SKUA_ERR_ARGUMENT, "key %#" PRIx64 " is already in use", *key)
                   : SKUA_OK;
    do {
        if (getentropy(key, sizeof *key) < 0)
            return fail(SKUA_ERR_SYSTEM, "cannot get random bytes: %m");
        *key = *key / KEYS_AT_HAND * KEYS_AT_HAND + ep->rma.regions_made % KEYS_AT_HAND;
    } while (keys_find(regions, *key));
    return SKUA_OK;
}

static void release(skua_mem *mem)
{
    if (mem->heap)
        heap_free(&mem->ep->rma.heap, &mem->ptl, mem->heap);
    free(mem);
}

static skua_err publish(skua_mem *mem)
{
    const skua_mem_opts *opts = &mem->opts;
    skua_ep *ep = mem->ep;
    if (ep->ended)
        return fail(SKUA_ERR_CLOSED, "the endpoint is closing");
    skua_err err = helper_serve_peers(ep);
    if (!err)
        err = choose_key(ep, opts, &mem->key);
    if (err)
        return err;
    if (!keys_add(&ep->rma.regions, &mem->key))
        return fail(SKUA_ERR_MEMORY, "out of memory");

    struct ptl_region *region = &mem->ptl;
    region->readable = !(opts->flags & SKUA_MEM_NO_READ);
    region->writable = !(opts->flags & SKUA_MEM_NO_WRITE);
    mem->bounds =
        (struct bounds){ (uintptr_t)region->base, region->size,
                         (region->readable ? MAY_READ : 0U) | (region->writable ? MAY_WRITE : 0U) };
    mem->serial = ++ep->rma.regions_made;
    list_init(&mem->viewers);
    list_append(&ep->rma.all_regions, &mem->link);
    for (size_t i = 0; i < ep->port_count; i++)
        if (ep->ports[i].ptl->ops->add_region)
            ep->ports[i].ptl->ops->add_region(ep->ports[i].ptl, region);
    return SKUA_OK;
}

static skua_err open_region(skua_ep *ep, struct ptl_region region, bool is_new,
                            const skua_mem_opts *given, skua_mem **opened)
{
    *opened = nullptr;
    skua_mem_opts opts = {};
    if (!read_options(&opts, sizeof opts, given, "skua_mem_opts"))
        return SKUA_ERR_ARGUMENT;
    if (opts.flags >= 2 * SKUA_MEM_NO_OWNER_ATOMICS)
        return fail(SKUA_ERR_ARGUMENT, "unknown memory flags %#x", opts.flags);
    if (is_new && opts.flags & SKUA_MEM_NO_OWNER_ATOMICS)
        return fail(SKUA_ERR_ARGUMENT, "SKUA_MEM_NO_OWNER_ATOMICS is for registered memory");
    if (region.size > UINTPTR_MAX - (uintptr_t)region.base)
        return fail(SKUA_ERR_ARGUMENT, "the memory runs past the end of the address space");
    skua_mem *mem = malloc(sizeof *mem);
    if (!mem)
        return fail(SKUA_ERR_MEMORY, "out of memory");
    *mem = (skua_mem){ .ptl = region, .opts = opts, .ep = ep };

    int cancel = cancel_off();
    ep_enter(ep);
    skua_err err =
        is_new ? heap_allocate(&ep->rma.heap, &mem->ptl, opts.address, &mem->heap) : SKUA_OK;
    if (!err)
        err = publish(mem);
    if (err)
        release(mem);
    else
        *opened = mem;
    cancel_restore(cancel);
    ep_leave(ep);
    return err;
}

skua_err skua_mem_register(skua_ep *ep, void *base, size_t length, const skua_mem_opts *opts,
                           skua_mem **mem)
{
    return open_region(ep, (struct ptl_region){ base, length, .fd = -1 }, false, opts, mem);
}

skua_err skua_mem_alloc(skua_ep *ep, size_t length, const skua_mem_opts *opts, skua_mem **mem)
{
    return open_region(ep, (struct ptl_region){ nullptr, length, .fd = -1 }, true, opts, mem);
}

/* ---- Closing ---- */

static void close_region(skua_mem *mem)
{
    skua_ep *ep = mem->ep;
    keys_remove(&ep->rma.regions, &mem->key);
    list_remove(&mem->link);
    int cancel = cancel_off();
    for (size_t i = 0; i < ep->port_count; i++)
        if (ep->ports[i].ptl->ops->remove_region)
            ep->ports[i].ptl->ops->remove_region(ep->ports[i].ptl, &mem->ptl);
    revoke_views(mem);
    release(mem);
    cancel_restore(cancel);
}

void skua_mem_free(skua_mem *mem)
{
    if (!mem)
        return;
    skua_ep *ep = mem->ep;
    ep_enter(ep);
    close_region(mem);
    ep_leave(ep);
}

void regions_free(skua_ep *ep)
{
    list_each (link, &ep->rma.all_regions)
        close_region(container_of(link, skua_mem, link));
}

void *skua_mem_base(const skua_mem *mem)
{
    return mem->ptl.base;
}

uint64_t skua_mem_key(const skua_mem *mem)
{
    return mem->key;
}

void skua_mem_counts(const skua_mem *mem, uint64_t *writes, uint64_t *reads)
{
    *writes = mem->writes;
    *reads = mem->reads;
}
