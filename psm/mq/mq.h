/* The matched queue, as the rest of the engine sees it. */
#ifndef PSM_MQ_H
#define PSM_MQ_H

#include "psm/request.h"

constexpr uint32_t MAX_EAGER = UINT32_MAX;

static inline struct request *request_of(struct posted *posted)
{
    return container_of(posted, struct request, posted);
}

/* Frames. These two return false when no receive is left waiting. */
bool mq_on_tagged(skua_epaddr *peer, const struct frame_tagged *frame, size_t size);
bool mq_on_first(skua_epaddr *peer, const struct frame_first *frame, size_t size);
/* The same as mq_on_tagged, but any callback is left as a task. */
bool mq_on_tagged_while_away(skua_epaddr *peer, const struct frame_tagged *frame, size_t size);
void mq_on_offer(skua_epaddr *peer, const struct frame_offer *frame);
bool mq_wants_more(const skua_epaddr *peer);

/* The send that an entry of an outbox is, or nullptr if it is something else or has a transfer. */
struct request *mq_queued_send(struct outgoing *out);

/* Explains and returns why no receive may wait for this source, which may be nullptr. */
skua_err mq_check_source(const skua_ep *ep, const skua_epaddr *source);
/* Gives a receive a message that has left the queue. */
void mq_receive_message(skua_ep *ep, skua_message *message, struct request *request);

/* multi.c. A receive into the first buffer that takes the message, or nullptr. */
struct request *multi_match(skua_epaddr *peer, skua_tag tag, size_t length);
bool multi_cancel(skua_ep *ep, const struct request *request);
void multi_fail(skua_ep *ep, const skua_epaddr *peer, skua_err err);

/* Fails the posted receives that name peer, or all of them if it is nullptr. */
void mq_fail_receives(skua_ep *ep, const skua_epaddr *peer, skua_err err);
/* Drops the unmatched messages of peer, or of all peers. Senders that wait to hear are told. */
void mq_drop_messages(skua_ep *ep, const skua_epaddr *peer);
void mq_drop_claimed(skua_ep *ep);
/* Marks what a lost peer left unfinished, which no later link can complete, and forgets labels. */
void mq_orphan_messages(skua_ep *ep, skua_epaddr *peer);

#endif
