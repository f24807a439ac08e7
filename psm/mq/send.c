/* Tagged sends: one frame if it fits, several up to the eager limit, and past that a transfer. */
#include "psm/bulk/transfer.h"
#include "psm/mq/backlog.h"
#include "psm/mq/mq.h"

enum {
    MOST_COPIES_QUEUED = MIB,
    /* Past this, one copy by the kernel beats two, unless they run side by side. */
    CROWDED_EAGER_LIMIT = 16 * KIB,
};

INLINE bool send_in_one_frame(skua_epaddr *to, skua_tag tag, const void *data, size_t length)
{
    struct ptl_link *link = to->clear;
    if (unlikely(!link || length > to->one_frame_limit))
        return false;
    struct frame_tagged *frame = reserve_whole(link, sizeof *frame + length);
    if (unlikely(!frame))
        return false;
    *frame = frame_tagged(OP_TAGGED, tag);
    fill_with_bytes(to, frame + 1, data, length);
    link_commit(link, sizeof *frame + length);
    count_message(to, EAGER_SENT, length);
    return true;
}

INLINE bool send_plain_in_one_frame(const skua_send *send)
{
    return likely(!(send->flags & ~(unsigned)(SKUA_MQ_EAGER | SKUA_MQ_PATIENT)) && !send->pack) &&
           send_in_one_frame(send->to, send->tag, send->data, send->length);
}

static void eager_sent(skua_epaddr *peer, struct outgoing *out, skua_err err)
{
    struct request *request = container_of(out, struct request, out);
    /* A send that waits to hear belongs to its transfer, which ends when the receiver says so. */
    if (request->head.send_id)
        source_on_eager_sent(peer, request->head.send_id);
    else
        request_complete(peer->ep, request, err);
}

COLD struct request *mq_queued_send(struct outgoing *out)
{
    struct request *request =
        out->sent == eager_sent ? container_of(out, struct request, out) : nullptr;
    return request && !request->head.send_id ? request : nullptr;
}

/* Equal pieces, so that the receiver can start on the first as early as may be. */
static uint32_t piece_size(size_t length, uint32_t most)
{
    size_t pieces = length / (most - sizeof(struct frame_first)) + 1;
    return (uint32_t)min_size(most, max_size(length / pieces + CACHE_LINE, PTL_MIN_FRAME));
}

/* head must last as long as out. */
static void frame_eagerly(const skua_send *send, uint64_t send_id, struct frame_first *head,
                          struct outgoing *out)
{
    bool whole =
        !send_id && !send->pack && send->length <= PTL_MIN_FRAME - sizeof(struct frame_tagged);
    *head = (struct frame_first){ frame_tagged(whole ? OP_TAGGED : OP_TAGGED_FIRST, send->tag),
                                  send->length, send_id };
    if (send_id && !(send->flags & SKUA_MQ_SYNC))
        head->tagged.head.flags = FRAME_ON_ARRIVAL;
    *out = (struct outgoing){
        .head = head,
        .head_size = whole ? sizeof head->tagged : sizeof *head,
        .frame_size = piece_size(send->length, send->to->link->stream_frame),
        .body = { send->data, send->pack },
        .length = send->length,
        .sent = eager_sent,
    };
    count_message(send->to, EAGER_SENT, send->length);
}

static void count_queued(skua_epaddr *to, size_t size)
{
    to->eager_queued = (uint32_t)min_size(to->eager_queued + size, UINT32_MAX);
}

static void send_eagerly(const skua_send *send, struct request *request, uint64_t send_id)
{
    skua_epaddr *to = send->to;
    frame_eagerly(send, send_id, &request->head, &request->out);
    if (!backlog_forces_poll(to) && outbox_try(to, &request->out)) {
        eager_sent(to, &request->out, SKUA_OK);
        return;
    }
    count_queued(to, send->length);
    outbox_queue(to, &request->out);
}

static size_t eager_limit(const skua_send *send)
{
    const skua_epaddr *to = send->to;
    if (send->flags & SKUA_MQ_EAGER)
        return MAX_EAGER;
    /* What is queued as eager stays so, whatever the peer says later. */
    if (to->eager_queued > BACKLOG_STEP)
        return PTL_MIN_FRAME;
    if (send->flags & SKUA_MQ_PATIENT && !send->pack && to->link->ops->shares_frames &&
        ep_is_crowded(to->ep))
        return min_size(to->eager_limit, CROWDED_EAGER_LIMIT);
    return to->eager_limit;
}

static OUTLINE skua_err start_send(const skua_send *send, struct request *request)
{
    skua_epaddr *to = send->to;
    if (send->flags &
        ~(unsigned)(SKUA_MQ_SYNC | SKUA_MQ_EAGER | SKUA_MQ_DELIVERED | SKUA_MQ_PATIENT))
        return fail(SKUA_ERR_ARGUMENT, "unknown send flags %#x", send->flags);
    if (to->error)
        return peer_failure(to, to->error);

    bool eager = send->length <= eager_limit(send);
    if (eager && !(send->flags & (SKUA_MQ_SYNC | SKUA_MQ_DELIVERED))) {
        send_eagerly(send, request, 0);
        return SKUA_OK;
    }
    struct source *source = source_new(send, request);
    if (!source)
        return fail(SKUA_ERR_MEMORY, "no memory to start a send");
    if (eager)
        send_eagerly(send, request, source_lend_eagerly(source));
    else
        source_offer(source);
    return SKUA_OK;
}

FLATTEN skua_err skua_mq_try_send(skua_epaddr *to, skua_tag tag, const void *data, size_t length)
{
    skua_ep *ep = to->ep;
    ep_enter(ep);
    skua_err err = SKUA_OK;
    if (unlikely(!send_in_one_frame(to, tag, data, length)))
        err = to->error ? peer_failure(to, to->error) : SKUA_AGAIN;
    lock_release(&ep->lock);
    return err;
}

static OUTLINE skua_err send_or_queue_copy(const skua_send *send)
{
    skua_epaddr *to = send->to;
    if (send->length > SKUA_MQ_MAX_COPY)
        return fail(SKUA_ERR_ARGUMENT, "%zu bytes are too many to copy", send->length);
    if (to->error)
        return peer_failure(to, to->error);
    if (backlog_forces_poll(to) || to->eager_queued > MOST_COPIES_QUEUED)
        return SKUA_AGAIN;
    struct frame_first head;
    struct outgoing out;
    frame_eagerly(send, 0, &head, &out);
    if (outbox_try(to, &out))
        return SKUA_OK;
    count_queued(to, sizeof out + sizeof head + send->length);
    return outbox_queue_copy(to, &out, false, nullptr);
}

FLATTEN skua_err skua_mq_send_copy(skua_epaddr *to, skua_tag tag, const void *data, size_t length)
{
    skua_ep *ep = to->ep;
    ep_enter(ep);
    if (likely(length <= SKUA_MQ_MAX_COPY && send_in_one_frame(to, tag, data, length))) {
        lock_release(&ep->lock);
        return SKUA_OK;
    }
    skua_err err =
        send_or_queue_copy(&(skua_send){ .to = to, .tag = tag, .data = data, .length = length });
    ep_leave(ep);
    return err;
}

FLATTEN skua_err skua_mq_isend(const skua_send *send, skua_req *req)
{
    skua_ep *ep = send->to->ep;
    struct request *request = request_start(req, REQUEST_MOVING, send->done);
    status_set(&request->status, send->to, send->tag, send->length, send->length);
    skua_err err = SKUA_OK;
    ep_enter(ep);
    if (send_plain_in_one_frame(send))
        request_complete(ep, request, SKUA_OK);
    else
        err = start_send(send, request);
    ep_leave(ep);
    return err;
}

FLATTEN skua_err skua_mq_send(const skua_send *send)
{
    skua_ep *ep = send->to->ep;
    if (unlikely(send->done))
        return fail(SKUA_ERR_ARGUMENT, "a blocking send takes no callback");
    bool held = ep_enter(ep);
    bool sent = !held && send_plain_in_one_frame(send);
    lock_release(&ep->lock);
    if (likely(sent))
        return SKUA_OK;

    skua_req req;
    skua_err err = held ? cannot_wait() : skua_mq_isend(send, &req);
    return err ? err : skua_mq_wait(ep, &req, SKUA_FOREVER);
}
