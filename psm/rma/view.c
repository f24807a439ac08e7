/* What this endpoint knows of a peer's region. The owner says when that no longer holds. */
#include "base/cancel.h"
#include "base/memfd.h"
#include "psm/rma/heap.h"
#include "psm/rma/rma.h"
#include <stdlib.h>
#include <sys/mman.h>

/* After this, memory that cannot be passed is reached in frames. */
constexpr nsec_t MOST_ASKING = 5 * SEC;

static const _Atomic uint32_t always_open = true, never_open = false;

static void ask(skua_epaddr *peer, uint64_t key)
{
    outbox_post(peer, &(struct frame_transfer){ { .opcode = OP_LOOKUP }, key },
                sizeof(struct frame_transfer));
}

static COLD struct view *view_new(struct rma_peer *rma, uint64_t key)
{
    skua_epaddr *peer = rma->peer;
    const skua_mem *own = peer_is_self(peer) ? keys_find(&peer->ep->rma.regions, key) : nullptr;
    struct view *view = own || !peer_is_self(peer) ? malloc(sizeof *view) : nullptr;
    if (!view)
        return nullptr;
    *view = (struct view){ .key = key, .open = &never_open };
    if (!keys_add(&rma->views, &view->key)) {
        free(view);
        return nullptr;
    }
    list_init(&view->waiting);
    list_append(&rma->all_views, &view->link);
    if (own && region_is_watched(own)) {
        view->state = VIEW_FRAMES;
    } else if (own) {
        view->bounds = own->bounds;
        view->open = &always_open;
        view->state = VIEW_MAPPED;
    } else {
        ask(peer, key);
    }
    return view;
}

struct view *view_get(struct rma_peer *rma, uint64_t key)
{
    /* A link that has moved to a transport without views may still have operations waiting. */
    struct view *view = rma->views.tree ? keys_find(&rma->views, key) : nullptr;
    return view || !peer_gives_views(rma->peer) ? view : view_new(rma, key);
}

static void view_free(struct view *view)
{
    if (view->mapping_size)
        munmap((void *)view->bounds.base, view->mapping_size);
    list_remove(&view->link);
    free(view);
}

static void map(struct view *view, struct ptl_link *link, size_t fd_offset)
{
    int cancel = cancel_off();
    int fd = link->ops->map(link, &view->granted);
    size_t size = heap_word_offset(view->bounds.size), whole = heap_extent(view->bounds.size);
    char *base = fd >= 0 && view->bounds.size <= PTRDIFF_MAX ? memfd_map_part(fd, fd_offset, whole)
                                                             : nullptr;
    close_fd(&fd);
    cancel_restore(cancel);
    if (!base)
        return;
    view->bounds.base = (uintptr_t)base;
    view->mapping_size = whole;
    view->open = (const _Atomic uint32_t *)(base + size);
    view->state = VIEW_MAPPED;
}

static bool is_worth_asking_again(struct view *view)
{
    nsec_t now = clock_now();
    if (!view->give_up)
        view->give_up = now + MOST_ASKING;
    return now < view->give_up;
}

void view_on_answer(skua_epaddr *peer, const struct frame_view *frame)
{
    const struct frame_view answer = *frame;
    struct view *view = peer->rma ? keys_find(&peer->rma->views, answer.key) : nullptr;
    if (!view || view->state != VIEW_ASKED) {
        peer_sent_garbage(peer, "a view that was not asked for");
        return;
    }
    if (answer.head.flags & VIEW_ASK_AGAIN && is_worth_asking_again(view)) {
        ask(peer, answer.key);
        return;
    }
    if (answer.head.flags & VIEW_UNKNOWN) {
        /* An operation that started after our question may yet find the key. */
        keys_remove(&peer->rma->views, &view->key);
        operations_resume(&view->waiting, true);
        view_free(view);
        return;
    }
    const struct ptl_ops *ops = peer->link->ops;
    view->bounds =
        (struct bounds){ answer.fd_offset % sizeof(uint64_t), answer.size, answer.head.value };
    view->granted = answer.granted;
    view->state = VIEW_FRAMES;
    if (answer.head.flags & VIEW_HAS_KEY && ops->map)
        map(view, peer->link, answer.fd_offset);
    else if (answer.head.flags & VIEW_HAS_KEY && ops->read && ops->write)
        view->state = VIEW_GRANTED;
    operations_resume(&view->waiting, false);
}

void view_on_revoke(skua_epaddr *peer, uint64_t key)
{
    struct view *view = peer->rma ? keys_find(&peer->rma->views, key) : nullptr;
    if (view && view->state != VIEW_ASKED) {
        keys_remove(&peer->rma->views, &view->key);
        view_free(view);
    }
}

static void keep(UNUSED void *view)
{
}

void views_close(struct rma_peer *rma)
{
    tdestroy(rma->views.tree, keep);
    rma->views = (struct keys){};
    list_each (link, &rma->all_views) {
        struct view *view = container_of(link, struct view, link);
        if (!view->mapping_size)
            view_free(view);
    }
}

void views_free(struct rma_peer *rma)
{
    list_each (link, &rma->all_views)
        view_free(container_of(link, struct view, link));
}

/* Returns false if only the owner can tell whether there is one. */
static bool find_pointer(const skua_remote *at, void **pointer)
{
    skua_epaddr *peer = at->peer;
    if (peer->error)
        return false;
    const struct view *view = peer->rma ? keys_find(&peer->rma->views, at->key) : nullptr;
    if (view && view_is_open(view) && at->offset <= view->bounds.size) {
        *pointer = (void *)(view->bounds.base + at->offset);
        return true;
    }
    return (view && view->state == VIEW_FRAMES) || !(peer->link->ops->map || peer_is_self(peer));
}

skua_err skua_mem_pointer(const skua_remote *at, void **pointer)
{
    /* The first may only bring word that the view was of earlier memory with this key. */
    enum { MOST_GETS = 2 };
    skua_epaddr *peer = at->peer;
    skua_ep *ep = peer->ep;
    skua_err err = SKUA_OK;
    *pointer = nullptr;
    ep_enter(ep);
    peer->references++;
    for (int gets = 0; !err && !find_pointer(at, pointer) && gets < MOST_GETS; gets++) {
        ep_leave(ep);
        /* A get of nothing waits for the view, and has the key and the offset judged. */
        err = skua_get(&(skua_rma){ .at = *at });
        ep_enter(ep);
    }
    peer_unref(peer);
    ep_leave(ep);
    return err;
}
