/* The life of a tagged message at its receiver: it meets a receive, or waits for one. */
#include "psm/bulk/transfer.h"
#include "psm/mq/backlog.h"
#include "psm/mq/label.h"
#include "psm/mq/mq.h"

/* ---- A message arrives ---- */

/* The receive that takes this message, with its status filled in, or nullptr. */
static struct request *match_arrival(skua_epaddr *peer, skua_tag tag, size_t length)
{
    /* So many receives no longer fit in the nearer caches. */
    enum { COLD_RECEIVES = 256 };
    struct posted_queue *queue = &peer->ep->posted;
    if (unlikely(queue->indexed))
        peer->link->wants_foresight = queue->indexed > COLD_RECEIVES;
    struct posted *posted = posted_take(queue, peer, tag);
    if (!posted && list_empty(&queue->multis))
        return nullptr;
    struct request *request = posted ? request_of(posted) : multi_match(peer, tag, length);
    if (!request)
        return nullptr;
    status_set(&request->status, peer, tag, length, request->into.capacity);
    request->label = label_heard(peer);
    return request;
}

static skua_message *keep_unexpected(skua_epaddr *peer, skua_tag tag, size_t length, size_t size)
{
    skua_message *message =
        unexpected_add(&peer->ep->unexpected, peer, tag, label_heard(peer), size);
    if (unlikely(!message)) {
        explain("no memory for a message that has no receive yet");
        peer_condemn(peer, SKUA_ERR_MEMORY);
        return nullptr;
    }
    message->length = length;
    count_message(peer, UNEXPECTED, length);
    helper_count_held(&peer->ep->helper, size);
    if (unlikely(!message_is_small(message)))
        backlog_grow(peer, length);
    return message;
}

static void free_message(skua_ep *ep, skua_message *message)
{
    if (unlikely(!message_is_small(message)))
        backlog_shrink(message->key.source, message->length);
    unexpected_free(&ep->unexpected, message);
}

static void keep_whole(skua_epaddr *peer, skua_tag tag, const void *bytes, size_t length)
{
    skua_message *message = keep_unexpected(peer, tag, length, length);
    if (likely(message)) {
        copy_bytes(message_bytes(message), bytes, length);
        message->arrived = (uint32_t)length;
    }
}

static OUTLINE FLATTEN bool on_tagged_in_general(skua_epaddr *peer,
                                                 const struct frame_tagged *frame, size_t length)
{
    skua_tag tag = frame_tag(frame);
    struct request *request = match_arrival(peer, tag, length);
    if (!request) {
        keep_whole(peer, tag, frame + 1, length);
        return true;
    }
    copy_to_user(&request->into, 0, frame + 1, length);
    if (unlikely(peer->ep->away))
        request_complete(peer->ep, request, SKUA_OK);
    else
        request_complete_now(request);
    return !posted_is_empty(&peer->ep->posted);
}

bool mq_on_tagged_while_away(skua_epaddr *peer, const struct frame_tagged *frame, size_t size)
{
    count_message(peer, EAGER_RECEIVED, size - sizeof *frame);
    return on_tagged_in_general(peer, frame, size - sizeof *frame);
}

bool mq_on_tagged(skua_epaddr *peer, const struct frame_tagged *frame, size_t size)
{
    struct posted_queue *queue = &peer->ep->posted;
    skua_tag tag = frame_tag(frame);
    size_t length = size - sizeof *frame;
    count_message(peer, EAGER_RECEIVED, length);
    struct posted *first = posted_first(queue, peer, tag);
    struct request *request = first ? request_of(first) : nullptr;
    if (unlikely(!request || length > request->into.capacity || request->into.unpack))
        return on_tagged_in_general(peer, frame, length);

    list_remove(&first->node.equals);
    status_set(&request->status, peer, tag, length, length);
    request->label = label_heard(peer);
    copy_bytes(request->into.buffer, frame + 1, length);
    request_complete_now(request);
    return !list_empty(&queue->line);
}

static void store_in_request(const struct inbound *inbound, const void *bytes, size_t size)
{
    const struct request *request = inbound->target;
    copy_to_user(&request->into, inbound->offset, bytes, size);
}

static void finish_request(skua_epaddr *peer, const struct inbound *inbound, skua_err err)
{
    if (inbound->send_id)
        sink_say_done(peer, inbound->send_id, 0);
    request_complete(peer->ep, inbound->target, err);
}

static void store_in_message(const struct inbound *inbound, const void *bytes, size_t size)
{
    skua_message *message = inbound->target;
    copy_bytes(message_bytes(message) + inbound->offset, bytes, size);
    message->arrived += (uint32_t)size;
}

static void confirm_delivery(skua_epaddr *peer, const struct inbound *inbound, UNUSED skua_err err)
{
    skua_message *message = inbound->target;
    message->send_id = 0;
    sink_say_done(peer, inbound->send_id, 0);
}

static const struct inbound_ops into_request = { store_in_request, finish_request };
static const struct inbound_ops into_message = { .store = store_in_message };
static const struct inbound_ops into_confirmed_message = { store_in_message, confirm_delivery };
static const struct inbound_ops into_nothing = {};

/* While we close or disconnect, only what a receive already waits for is taken. */
static bool turn_away(skua_epaddr *peer, uint64_t send_id)
{
    bool unwanted = peer->ep->closing || peer->leaving;
    if (unwanted && send_id)
        sink_say_done(peer, send_id, FRAME_REFUSED);
    return unwanted;
}

bool mq_on_first(skua_epaddr *peer, const struct frame_first *frame, size_t size)
{
    const struct frame_first first = *frame;
    if (first.length > MAX_EAGER) {
        peer_sent_garbage(peer, "an eager message past the limit");
        return true;
    }
    skua_tag tag = frame_tag(&first.tagged);
    struct inbound inbound = { .length = first.length, .send_id = first.send_id };
    count_message(peer, EAGER_RECEIVED, first.length);

    struct request *request = match_arrival(peer, tag, first.length);
    if (request) {
        request_set_state(request, REQUEST_MOVING);
        inbound.ops = &into_request;
        inbound.target = request;
    } else if (turn_away(peer, first.send_id)) {
        inbound.ops = &into_nothing;
    } else {
        skua_message *message = keep_unexpected(peer, tag, first.length, first.length);
        if (!message)
            return true;
        message->send_id = first.send_id;
        bool confirm = first.send_id && first.tagged.head.flags & FRAME_ON_ARRIVAL;
        inbound.ops = confirm ? &into_confirmed_message : &into_message;
        inbound.target = message;
    }
    inbound_start(peer, &inbound, frame + 1, size - sizeof *frame);
    return !request || mq_wants_more(peer);
}

bool mq_wants_more(const skua_epaddr *peer)
{
    return peer->inbound.ops || !posted_is_empty(&peer->ep->posted);
}

void mq_on_offer(skua_epaddr *peer, const struct frame_offer *frame)
{
    const struct frame_offer offer = *frame;
    skua_tag tag = frame_tag(&offer.first.tagged);
    bool keyed = offer.first.tagged.head.flags & FRAME_HAS_KEY;
    count_message(peer, LARGE_RECEIVED, offer.first.length);

    struct request *request = match_arrival(peer, tag, offer.first.length);
    if (request) {
        sink_start(request, offer.first.send_id, keyed ? &offer.key : nullptr);
    } else if (!turn_away(peer, offer.first.send_id)) {
        skua_message *message = keep_unexpected(peer, tag, offer.first.length, sizeof offer.key);
        if (!message)
            return;
        message->send_id = offer.first.send_id;
        message->kind = keyed ? MESSAGE_KEYED_OFFER : MESSAGE_OFFER;
        memcpy(message_bytes(message), &offer.key, sizeof offer.key);
    }
}

/* ---- A receive meets a message that came first ---- */

static bool is_arriving(const skua_message *message)
{
    const struct inbound *inbound = &message->key.source->inbound;
    return inbound->ops && inbound->ops->store == store_in_message && inbound->target == message;
}

static void receive_eager(skua_message *message, struct request *request)
{
    skua_epaddr *peer = message->key.source;
    copy_to_user(&request->into, 0, message_bytes(message), message->arrived);
    if (is_arriving(message)) {
        peer->inbound.ops = &into_request;
        peer->inbound.target = request;
    } else {
        finish_request(peer, &(struct inbound){ .target = request, .send_id = message->send_id },
                       SKUA_OK);
    }
}

OUTLINE FLATTEN void mq_receive_message(skua_ep *ep, skua_message *message, struct request *request)
{
    status_set(&request->status, message->key.source, message->key.tag, message->length,
               request->into.capacity);
    request->label = message_label(message);
    request_set_state(request, REQUEST_MOVING);
    const struct ptl_key *key = (const struct ptl_key *)message_bytes(message);
    switch ((enum message_kind)message->kind) {
    case MESSAGE_EAGER:
        receive_eager(message, request);
        break;
    case MESSAGE_OFFER:
        sink_start(request, message->send_id, nullptr);
        break;
    case MESSAGE_KEYED_OFFER:
        sink_start(request, message->send_id, key);
        break;
    case MESSAGE_ORPHAN:
        request_complete(ep, request, message->error);
        break;
    }
    free_message(ep, message);
}

/* ---- Messages that no receive will take ---- */

static void orphan_in(struct list *messages, const skua_epaddr *peer)
{
    list_each (link, messages) {
        skua_message *message = message_of(link);
        if (message->key.source != peer || message->kind == MESSAGE_ORPHAN)
            continue;
        message->send_id = 0;
        if (message->kind != MESSAGE_EAGER || message->arrived < message->length) {
            message->kind = MESSAGE_ORPHAN;
            message->error = (uint8_t)peer->error;
        }
    }
}

void mq_orphan_messages(skua_ep *ep, skua_epaddr *peer)
{
    labels_forget(peer);
    orphan_in(&ep->unexpected.line, peer);
    orphan_in(&ep->claimed, peer);
}

static void drop_message(skua_ep *ep, skua_message *message)
{
    if (is_arriving(message))
        message->key.source->inbound.ops = &into_nothing;
    if (message->send_id)
        sink_say_done(message->key.source, message->send_id, FRAME_REFUSED);
    free_message(ep, message);
}

void mq_drop_messages(skua_ep *ep, const skua_epaddr *peer)
{
    list_each (link, &ep->unexpected.line) {
        if (!peer || message_of(link)->key.source == peer) {
            unexpected_remove(&ep->unexpected, message_of(link));
            drop_message(ep, message_of(link));
        }
    }
}

void mq_drop_claimed(skua_ep *ep)
{
    list_each (link, &ep->claimed) {
        skua_epaddr *peer = message_of(link)->key.source;
        list_remove(link);
        drop_message(ep, message_of(link));
        peer_unref(peer);
    }
}
