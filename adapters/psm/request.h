/* A send or receive, from its start until the application has seen it complete. */
#ifndef ADAPTERS_PSM_REQUEST_H
#define ADAPTERS_PSM_REQUEST_H

#include "adapters/psm/shim.h"
#include <assert.h>

enum request_state {
    REQUEST_PENDING,
    REQUEST_CLAIMED,  /* Holds a message for psm2_mq_imrecv. */
    REQUEST_COMPLETE, /* In the queue of complete requests. */
    REQUEST_DEQUEUED,
};

struct psm2_mq_req {
    struct psm2_mq_req_user user; /* First, because libfabric casts the handle. */
    psm2_mq_t mq;
    enum request_state state;
    unsigned is_send;
    union {
        struct list complete;
        skua_message *claimed;
    };
    skua_req engine;
};

/* The rate of small messages is bound by the number of stores, so neighbouring fields are written
 * together. These take them in the order of their addresses. */
static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ && sizeof(void *) == 8, "as PSM's layouts");

INLINE uint64_t pair(uint32_t first, uint32_t second)
{
    return first | (uint64_t)second << 32;
}

INLINE void store_both(void *place, uint64_t first, uint64_t second)
{
    typedef uint64_t both __attribute__((vector_size(16), aligned(4)));
    *(both *)place = (both){ first, second };
}

/* The functions on requests need the endpoint locked. */

INLINE psm2_mq_req_t request_new(psm2_mq_t mq, enum request_state state, bool is_send)
{
    psm2_mq_req_t req = pool_get(&mq->requests);
    if (likely(req))
        store_both(&req->mq, (uintptr_t)mq, pair(state, is_send));
    return req;
}

/* Gives the application a request that has started, or takes back one that has not, and unlocks the
 * endpoint. In that order, as another thread may then find the request complete. */
INLINE psm2_error_t request_hand_out(psm2_mq_t mq, psm2_mq_req_t req, psm2_epaddr_t peer,
                                     skua_err err, psm2_mq_req_t *handle)
{
    *handle = likely(!err) ? req : PSM2_MQ_REQINVALID;
    if (unlikely(err) && req)
        pool_put(&mq->requests, req);
    skua_ep_unlock(mq->engine);
    return likely(!err) ? PSM2_OK : shim_raise_engine(ep_of_mq(mq), peer, err);
}

/* list_append, in one store fewer. */
INLINE void request_enqueue(psm2_mq_t mq, psm2_mq_req_t req)
{
    struct list *last = mq->complete.prev;
    store_both(&req->complete, (uintptr_t)&mq->complete, (uintptr_t)last);
    last->next = mq->complete.prev = &req->complete;
}

INLINE void request_finish(psm2_mq_t mq, psm2_mq_req_t req, skua_err err)
{
    if (unlikely(err))
        req->user.error_code = shim_error_code(err);
    req->state = REQUEST_COMPLETE;
    request_enqueue(mq, req);
}

/* Callers store a tag a word at a time. Loading two words at once would have to wait until those
 * stores, and all before them to a peer's cache lines, had left the store buffer. */
INLINE skua_tag tag_from_words(const volatile psm2_mq_tag_t *words)
{
    return (skua_tag){ .low = pair(words->tag0, words->tag1), .high = words->tag2 };
}

INLINE void tag_to_words(skua_tag tag, psm2_mq_tag_t *words)
{
    store_both(words, tag.low, tag.high);
}

/* The application's two kinds of status. At most one is not nullptr. */
struct status_out {
    psm2_mq_status_t *narrow;
    psm2_mq_status2_t *wide;
};

#define NARROW(status) ((struct status_out){ .narrow = (status) })
#define WIDE(status) ((struct status_out){ .wide = (status) })

INLINE void report_status(const struct psm2_mq_req_user *user, struct status_out out)
{
    uint64_t low = *(const uint64_t *)&user->tag,
             lengths = pair(user->send_msglen, user->recv_msglen);
    if (out.narrow) {
        store_both(&out.narrow->msg_tag, low, lengths);
        store_both(&out.narrow->error_code, user->error_code, (uintptr_t)user->context);
    } else if (out.wide) {
        out.wide->msg_peer = user->peer;
        store_both(&out.wide->msg_tag, low, user->tag.tag2);
        store_both(&out.wide->msg_length, lengths, user->error_code);
        out.wide->context = user->context;
    }
}

static inline skua_err fail_for_request(void)
{
    return fail(SKUA_ERR_MEMORY, "no memory for a request");
}

#endif
