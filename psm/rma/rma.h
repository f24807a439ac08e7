/* One-sided operations, as the rest of the engine sees them.
 *
 * A region is memory that this endpoint has opened to peers (region.c). Where a link can do better
 * than frames, a peer asks once for a view of it (view.c). An operation (operation.c) then goes by
 * loads and stores, by the transport's reads and writes, or in frames to the target (target.c).
 *
 * Only the target refuses. What a view does not allow goes in frames, as the view may be stale. */
#ifndef PSM_RMA_H
#define PSM_RMA_H

#include "psm/request.h"
#include "psm/rma/access.h"

/* The first field of a region or a view is its key. */
struct skua_mem {
    uint64_t key;
    struct bounds bounds;
    struct ptl_region ptl;
    skua_mem_opts opts;
    uint64_t serial;   /* Tells it from an earlier region with the same key. */
    struct heap *heap; /* nullptr if it was registered. */
    _Atomic uint64_t writes, reads;
    skua_ep *ep;
    struct list link;
    struct list viewers;
};

enum view_state {
    VIEW_ASKED,
    VIEW_FRAMES,  /* It is no help. */
    VIEW_GRANTED, /* The transport reads and writes the memory. */
    VIEW_MAPPED,  /* bounds.base is an address of ours. */
};

struct view {
    uint64_t key;
    struct bounds bounds;
    const _Atomic uint32_t *open; /* Reads 0 unless loads and stores may reach the memory. */
    enum view_state state;
    struct ptl_key granted;
    size_t mapping_size;
    struct list link;
    struct list waiting; /* Operations, until the answer comes. */
    nsec_t give_up;
};

/* An access that takes several frames, between which its memory may be freed. */
struct lasting_access {
    struct frame_access access;
    uint64_t newest_region; /* When it began. */
    enum verdict verdict;   /* A refusal is for good. */
};

/* What a peer needs once either side goes one-sided. */
struct rma_peer {
    struct keys views;
    struct list all_views; /* Also those of links that are lost, as their pointers stay valid. */
    skua_epaddr *peer;
    struct list live;        /* Operations, the oldest first. */
    struct list answers_due; /* Those in frames, in the order sent. */
    size_t live_count;
    bool unconfirmed;    /* Frames have gone that ask for no answer, and none since that does. */
    skua_status failure; /* For the next flush. */
    struct list awaiting[SETTLEMENTS]; /* In the endpoint's lists. FENCE implies FLUSH. */
    /* As a target. */
    struct list viewed;
    struct lasting_access arriving;
    char split_operand[sizeof(uint64_t)];
};

/* peer.c */
COLD skua_err rma_peer_make(skua_epaddr *peer);
/* The link is gone. */
void rma_peer_fail(skua_epaddr *peer);
void rma_peer_free(skua_epaddr *peer);

static inline skua_err rma_peer_need(skua_epaddr *peer)
{
    return likely(peer->rma) ? SKUA_OK : rma_peer_make(peer);
}

/* For a frame that needs the state: on failure the peer is lost. */
static inline struct rma_peer *rma_peer_for_frame(skua_epaddr *peer)
{
    skua_err err = rma_peer_need(peer);
    if (unlikely(err))
        peer_condemn(peer, err);
    return peer->rma;
}

/* flush.c */
/* For an operation without a request. */
void flush_note_failure(struct rma_peer *rma, skua_err err, skua_tag cause);
void flush_forget_peer(struct rma_peer *rma);

/* The next fence and the next flush must look at this peer. */
static inline void flush_note_peer(struct rma_peer *rma)
{
    for (int kind = FENCE; kind < SETTLEMENTS && list_empty(&rma->awaiting[kind]); kind++)
        list_append(&rma->peer->ep->rma.awaiting[kind], &rma->awaiting[kind]);
}

/* region.c */
void region_on_lookup(skua_epaddr *peer, uint64_t key);
void regions_forget_viewer(struct rma_peer *rma);
void regions_free(skua_ep *ep);

/* Whether every access must come in frames. */
static inline bool region_is_watched(const skua_mem *mem)
{
    return mem->opts.covers || mem->opts.flags & SKUA_MEM_COUNTED;
}

/* view.c */
/* Asks for it if need be. nullptr if frames are the only way. */
struct view *view_get(struct rma_peer *rma, uint64_t key);
void view_on_answer(skua_epaddr *peer, const struct frame_view *frame);
void view_on_revoke(skua_epaddr *peer, uint64_t key);
/* No operation waits on them. */
void views_close(struct rma_peer *rma);
void views_free(struct rma_peer *rma);

static inline bool peer_is_self(const skua_epaddr *peer)
{
    return peer->epid == peer->ep->addr.epid;
}

/* Whether an operation might find a better way than frames. The peer must have its link. */
static inline bool peer_gives_views(const skua_epaddr *peer)
{
    return peer->link->ops->grant || peer_is_self(peer);
}

INLINE bool view_is_open(const struct view *view)
{
    /* A racing access touches only pages that the owner has given up. */
    return atomic_load_explicit(view->open, memory_order_relaxed);
}

/* target.c */
void target_on_access(skua_epaddr *peer, enum opcode opcode, const void *frame, size_t size);

/* operation.c */
/* An access, and the memory at our end of it. */
struct job {
    struct frame_access access;
    struct blocks source, result;
    bool unhurried;
};

/* When a request completes. */
enum ending { WHEN_COMPLETE, WHEN_SOURCE_IS_FREE };

extern const size_t operation_size;
/* req may be nullptr. */
skua_err operation_start(skua_epaddr *peer, const struct job *job, skua_req *req, skua_done *done,
                         enum ending ending);
/* Moves the operations that waited for a view. With none, they go in frames. */
void operations_resume(struct list *waiting, bool in_frames);
/* Whether those up to this serial number are complete. */
bool operations_are_past(const struct rma_peer *rma, uint64_t serial);
void operations_fail(struct rma_peer *rma, skua_err err);
void operation_on_answer(skua_epaddr *peer, const struct frame_head *frame, size_t size);
void operation_on_long_answer(skua_epaddr *peer, const struct frame_head *frame, size_t size);
void operation_on_refusal(skua_epaddr *peer, const struct frame_transfer *frame);

#endif
