/* The inside of a skua_req, and how one completes. */
#ifndef PSM_REQUEST_H
#define PSM_REQUEST_H

#include "psm/frame.h"
#include "psm/outbox.h"

enum request_state { REQUEST_COMPLETE, REQUEST_POSTED, REQUEST_MOVING };

struct request {
    skua_status status;
    _Atomic enum request_state state;
    skua_done *done;
    union {
        struct {
            struct user_buffer into;
            union {
                struct posted posted;
                uint64_t label; /* Once it has matched. */
            };
        };
        struct {
            struct outgoing out;
            struct frame_first head;
        };
        struct task callback;
    };
};
static_assert(sizeof(struct request) <= sizeof(skua_req), "callers provide the memory");

INLINE void request_set_state(struct request *request, enum request_state state)
{
    /* Release, paired with the acquire in skua_mq_test: a complete request has its status and data.
     */
    atomic_store_explicit(&request->state, state, memory_order_release);
}

INLINE struct request *request_start(skua_req *req, enum request_state state, skua_done *done)
{
    struct request *request = (struct request *)req;
    request->done = done;
    request_set_state(request, state);
    return request;
}

INLINE void status_set(skua_status *status, skua_epaddr *peer, skua_tag tag, size_t length,
                       size_t capacity)
{
    status->peer = peer;
    status->tag.low = tag.low;
    status->tag.high = tag.high;
    status->length = length;
    status->received = min_size(length, capacity);
    status->error = length > capacity ? SKUA_ERR_TRUNCATED : SKUA_OK;
}

/* Only where the application may be called: as the last step in handling a frame, or in a task. */
INLINE void request_complete_now(struct request *request)
{
    skua_done *done = request->done;
    request_set_state(request, REQUEST_COMPLETE);
    if (done)
        done((skua_req *)request);
}

void request_run_callback(struct task *task);

/* Anywhere. A failure replaces what the status said. */
INLINE void request_complete(skua_ep *ep, struct request *request, skua_err err)
{
    if (unlikely(err)) {
        request->status.error = err;
        request->status.received = 0;
    }
    /* It must not be seen to end before the handlers of earlier messages have run. */
    if (request->done || unlikely(ep->away && ep->tasks)) {
        request_set_state(request, REQUEST_MOVING);
        ep_defer(ep, &request->callback, request_run_callback);
    } else {
        request_set_state(request, REQUEST_COMPLETE);
    }
}

#endif
