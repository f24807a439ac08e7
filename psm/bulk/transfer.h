/* Messages that wait for their receive: the source at the sender, the sink at the receiver.
 *
 * The source offers a message, with a key to read it if it can. Once matched, the sink asks for a
 * share of the bytes, which the source sends from the front, in frames or by direct writes. The
 * sink reads the rest from the back, and goes on into the share if the source stalls. So the
 * message is whole when the two meet, and the receiver can finish while the sender computes.
 * Where an adapter does the copying, the sink just reads it all. */
#ifndef PSM_TRANSFER_H
#define PSM_TRANSFER_H

#include "psm/request.h"

struct transfer {
    struct list link; /* In the peer's sources, sinks or passive. */
    skua_epaddr *peer;
    struct request *request;
    uint64_t id;
    void (*end)(struct transfer *transfer, skua_err err);
    bool exposed;
    struct ptl_key own_key;
};

/* Takes a source or a sink from its pool, and names it. nullptr if out of memory. */
static inline void *transfer_allocate(struct pool *pool, struct ids *ids, uint64_t *id)
{
    void *object = pool_get(pool);
    *id = object ? ids_add(ids, object) : 0;
    if (*id)
        return object;
    if (object)
        pool_put(pool, object);
    return nullptr;
}

/* Exposes the buffer to the peer, if the link can. */
static inline bool transfer_expose(struct transfer *transfer, const void *base, size_t size,
                                   enum ptl_access access)
{
    struct ptl_link *link = transfer->peer->link;
    transfer->exposed = (access == PTL_READABLE ? link->ops->read : link->ops->write) &&
                        link->ops->expose(link, (void *)base, size, access, &transfer->own_key);
    return transfer->exposed;
}

/* How soon to try again after a refusal. */
constexpr nsec_t CONCEAL_RETRY = 50 * USEC;

/* Returns whether the buffer is out of the peer's reach. */
static inline bool transfer_conceal(struct transfer *transfer)
{
    struct ptl_link *link = transfer->peer->link;
    /* The link may have moved to a transport that exposes nothing. */
    if (transfer->exposed && link->ops->conceal && !link->ops->conceal(link, &transfer->own_key)) {
        skua_ep *ep = transfer->peer->ep;
        ep->due = earlier(ep->due, clock_now() + CONCEAL_RETRY);
        return false;
    }
    transfer->exposed = false;
    return true;
}

static inline void transfer_move(struct transfer *transfer, struct list *before)
{
    list_remove(&transfer->link);
    list_append(before, &transfer->link);
}

/* source.c */
extern const size_t source_size;
/* nullptr if out of memory. One of the next two calls follows. */
struct source *source_new(const skua_send *send, struct request *request);
void source_offer(struct source *source);
/* For a synchronous eager send. Returns the id, and holds the data until source_on_eager_sent. */
uint64_t source_lend_eagerly(struct source *source);
void source_on_eager_sent(skua_epaddr *peer, uint64_t id);
void source_on_ask(skua_epaddr *peer, const struct frame_ask *frame);
void source_on_done(skua_epaddr *peer, const struct frame_transfer *frame);
/* Returns whether anything moved. */
bool sources_advance(skua_epaddr *peer);

/* sink.c */
extern const size_t sink_size;
/* The request's status says whose message it is, and how much is wanted. key may be nullptr. */
void sink_start(struct request *request, uint64_t send_id, const struct ptl_key *key);
void sink_on_data(skua_epaddr *peer, const struct frame_transfer *frame, size_t size);
void sink_on_wrote(skua_epaddr *peer, const struct frame_transfer *frame);
void sink_say_done(skua_epaddr *peer, uint64_t send_id, uint16_t flags);
bool sinks_advance(skua_epaddr *peer);

#endif
