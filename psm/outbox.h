/* Sends a peer's messages in order, in as many frames as the link needs, and queues what it
 * refuses. */
#ifndef PSM_OUTBOX_H
#define PSM_OUTBOX_H

#include "psm/copy.h"
#include "psm/endpoint.h"

/* Frames that borrow a body. op's done must count each off. */
struct loans {
    struct ptl_op op;
    size_t count;
};

struct outgoing {
    struct list link;
    const void *head; /* Goes before the first bytes; nullptr once it has. */
    uint32_t head_size;
    uint32_t frame_size; /* The most that one frame should hold. */
    struct user_data body;
    size_t offset, length;
    struct loans *loans; /* Optional, for a contiguous body that a link with lend may borrow. */
    /* Runs inside the engine, when the last frame has gone or the peer is lost. */
    void (*sent)(skua_epaddr *peer, struct outgoing *out, skua_err err);
};

/* A call of skua_am's done, from the endpoint's completion_pool. */
struct completion {
    struct task task;
    skua_ep *ep;
    void (*done)(void *context, skua_err err);
    void *context;
    skua_err err;
};

/* Does nothing for nullptr. */
void completion_queue(struct completion *completion, skua_err err);

/* Sends as much as the link takes, unless others are queued. Returns whether that was all. If not,
 * outbox_queue or outbox_queue_copy must follow. */
bool outbox_try(skua_epaddr *peer, struct outgoing *out);
void outbox_queue(skua_epaddr *peer, struct outgoing *out);

/* Queues a copy of the head and, unless it may be borrowed, of the body, which is contiguous. The
 * copy leaves even if the application stays away. completion may be nullptr. */
skua_err outbox_queue_copy(skua_epaddr *peer, const struct outgoing *out, bool borrow_body,
                           struct completion *completion);

/* Sends one small frame of the engine's own. Without memory, the peer is lost. */
void outbox_post(skua_epaddr *peer, const void *frame, size_t size);

/* Returns whether any frame went. */
bool outbox_flush(skua_epaddr *peer);
void outbox_fail(skua_epaddr *peer, skua_err err);

/* Sends head and up to *size bytes of body as one frame, and sets *size to what it took. Returns
 * false if the link refuses. */
bool send_frame(skua_epaddr *peer, const void *head, size_t head_size, const struct user_data *body,
                size_t offset, size_t *size);

/* Room for a whole frame on a clear link, or nullptr. */
INLINE void *reserve_whole(struct ptl_link *link, size_t size)
{
    size_t granted = size;
    void *frame = link_reserve(link, &granted);
    return likely(granted == size) ? frame : nullptr;
}

#endif
