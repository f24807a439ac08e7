/* Where frames come up from the transports. Sizes are checked here, once. Shared memory can change
 * under us, so each handler reads a field only once. */
#include "psm/am.h"
#include "psm/bulk/transfer.h"
#include "psm/mq/backlog.h"
#include "psm/mq/label.h"
#include "psm/mq/mq.h"
#include "psm/rma/rma.h"

void inbound_finish(skua_epaddr *peer, skua_err err)
{
    const struct inbound_ops *ops = peer->inbound.ops;
    peer->inbound.ops = nullptr;
    if (ops && ops->finish)
        ops->finish(peer, &peer->inbound, err);
}

static void inbound_take(skua_epaddr *peer, const void *bytes, size_t size)
{
    struct inbound *inbound = &peer->inbound;
    if (!inbound->ops || size > inbound->length - inbound->offset) {
        peer_sent_garbage(peer, "more bytes than it announced");
        return;
    }
    if (inbound->ops->store)
        inbound->ops->store(inbound, bytes, size);
    inbound->offset += size;
    if (inbound->offset == inbound->length)
        inbound_finish(peer, SKUA_OK);
}

void inbound_start(skua_epaddr *peer, const struct inbound *inbound, const void *bytes, size_t size)
{
    peer->inbound = *inbound;
    inbound_take(peer, bytes, size);
}

static const uint8_t least_size[] = {
    [OP_TAGGED] = sizeof(struct frame_tagged),
    [OP_TAGGED_FIRST] = sizeof(struct frame_first),
    [OP_AM] = sizeof(struct frame_am),
    [OP_MORE] = sizeof(struct frame_head),
    [OP_AM_CREDIT] = sizeof(struct frame_head),
    [OP_AM_REJECTED] = sizeof(struct frame_head),
    [OP_OFFER] = sizeof(struct frame_offer),
    [OP_ASK] = sizeof(struct frame_ask),
    [OP_DATA] = sizeof(struct frame_transfer),
    [OP_WROTE] = sizeof(struct frame_transfer),
    [OP_DONE] = sizeof(struct frame_transfer),
    [OP_RESTRAINT] = sizeof(struct frame_head),
    [OP_LABEL] = sizeof(struct frame_transfer),
    [OP_PUT] = SHORT_ACCESS,
    [OP_GET] = SHORT_ACCESS,
    [OP_ATOMIC] = SHORT_ACCESS,
    [OP_SYNC] = SHORT_ACCESS,
    [OP_ANSWER] = sizeof(struct frame_head),
    [OP_LONG_ANSWER] = sizeof(struct frame_head),
    [OP_REFUSAL] = sizeof(struct frame_transfer),
    [OP_LOOKUP] = sizeof(struct frame_transfer),
    [OP_VIEW] = sizeof(struct frame_view),
    [OP_REVOKE] = sizeof(struct frame_transfer),
};

static OUTLINE bool deliver_rarer(skua_epaddr *peer, enum opcode opcode, const void *frame,
                                  size_t size)
{
    bool starts_message = opcode == OP_TAGGED_FIRST || opcode == OP_AM || opcode >= OP_PUT;
    if (!opcode || opcode >= COUNT_OF(least_size) || size < least_size[opcode] ||
        (starts_message && peer->inbound.ops)) {
        peer_sent_garbage(peer, "a malformed frame");
        return true;
    }

    const struct frame_head *head = frame;
    switch (opcode) {
    case OP_TAGGED:
        return mq_on_tagged_while_away(peer, frame, size);
    case OP_TAGGED_FIRST:
        return mq_on_first(peer, frame, size);
    case OP_AM:
        am_on_first(peer, frame, size);
        break;
    case OP_MORE:
        inbound_take(peer, head + 1, size - sizeof *head);
        return mq_wants_more(peer);
    case OP_AM_CREDIT:
        am_on_credit(peer, head->value);
        break;
    case OP_AM_REJECTED:
        am_on_rejected(peer, head->value);
        break;
    case OP_OFFER:
        mq_on_offer(peer, frame);
        break;
    case OP_ASK:
        source_on_ask(peer, frame);
        break;
    case OP_DATA:
        sink_on_data(peer, frame, size);
        break;
    case OP_WROTE:
        sink_on_wrote(peer, frame);
        break;
    case OP_DONE:
        source_on_done(peer, frame);
        break;
    case OP_RESTRAINT:
        backlog_on_restraint(peer, head->value);
        break;
    case OP_LABEL:
        label_on_frame(peer, frame);
        break;
    case OP_PUT:
    case OP_GET:
    case OP_ATOMIC:
    case OP_SYNC:
        target_on_access(peer, opcode, frame, size);
        break;
    case OP_ANSWER:
        operation_on_answer(peer, frame, size);
        break;
    case OP_LONG_ANSWER:
        operation_on_long_answer(peer, frame, size);
        break;
    case OP_REFUSAL:
        operation_on_refusal(peer, frame);
        break;
    case OP_LOOKUP:
        region_on_lookup(peer, ((const struct frame_transfer *)frame)->id);
        break;
    case OP_VIEW:
        view_on_answer(peer, frame);
        break;
    case OP_REVOKE:
        view_on_revoke(peer, ((const struct frame_transfer *)frame)->id);
        break;
    }
    return true;
}

void ptl_foresee(struct ptl_link *link, const void *frame, size_t size)
{
    const struct frame_tagged *tagged = frame;
    if (size >= sizeof *tagged && tagged->head.opcode == OP_TAGGED)
        posted_prefetch(&link->peer->ep->posted, link->peer, frame_tag(tagged));
}

static enum opcode opcode_of(const void *frame, size_t size)
{
    return size >= sizeof(struct frame_head) ? *(const uint16_t *)frame : 0;
}

/* The fast paths call the application, so the helper takes the general ones. */
static OUTLINE bool deliver_unless_lost(skua_epaddr *peer, const void *frame, size_t size)
{
    if (!peer->error)
        deliver_rarer(peer, opcode_of(frame, size), frame, size);
    return true;
}

bool ptl_deliver(struct ptl_link *link, const void *frame, size_t size)
{
    skua_epaddr *peer = link->peer;
    if (unlikely(peer->error | peer->ep->away))
        return deliver_unless_lost(peer, frame, size);
    enum opcode opcode = opcode_of(frame, size);
    if (opcode == OP_TAGGED && likely(size >= sizeof(struct frame_tagged)))
        return mq_on_tagged(peer, frame, size);
    if (opcode == OP_AM && likely(am_on_whole(peer, frame, size)))
        return true;
    return deliver_rarer(peer, opcode, frame, size);
}
