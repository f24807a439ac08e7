/* The sender's side of a transfer. */
#include "psm/bulk/transfer.h"

enum {
    /* What one poll sends to one peer, so that the other direction gets its turn. */
    STREAM_BURST = 128 * KIB,
    WRITE_CHUNK = 512 * KIB,
};

struct source {
    struct transfer transfer;
    struct user_data body;
    size_t length;
    size_t front; /* What has been sent. */
    size_t share; /* What has been asked for. */
    uint64_t receive_id;
    uint32_t cost; /* Of copying into a frame, for the receiver's route; 0 until timed. */
    bool may_write;
    bool released; /* The receiver needs us no more. */
    skua_err verdict;
    struct ptl_key their_key;
    size_t writing;
    unsigned loans; /* Frames that still borrow the data. */
    struct ptl_op write_op, loan_op;
};

const size_t source_size = sizeof(struct source);

static void end(struct transfer *transfer, skua_err err)
{
    struct source *source = container_of(transfer, struct source, transfer);
    skua_ep *ep = transfer->peer->ep;
    transfer->peer->open_sources--;
    list_remove(&transfer->link);
    ids_remove(&ep->source_ids, transfer->id);
    request_complete(ep, transfer->request, source->released ? source->verdict : err);
    pool_put(&ep->source_pool, source);
}

static void on_written(struct ptl_op *op, bool succeeded)
{
    struct source *source = container_of(op, struct source, write_op);
    skua_epaddr *peer = source->transfer.peer;
    /* A receiver that has asked for frames meanwhile no longer counts on this write. */
    if (succeeded && source->may_write) {
        struct frame_transfer wrote = { { .opcode = OP_WROTE, .value = (uint32_t)source->writing },
                                        source->receive_id };
        outbox_post(peer, &wrote, sizeof wrote);
        source->front += source->writing;
        peer->port->counters[BYTES_WRITTEN] += source->writing;
    }
    source->may_write &= succeeded;
    source->writing = 0;
}

static void on_loan_returned(struct ptl_op *op, UNUSED bool succeeded)
{
    container_of(op, struct source, loan_op)->loans--;
}

struct source *source_new(const skua_send *send, struct request *request)
{
    skua_epaddr *peer = send->to;
    uint64_t id;
    struct source *source = transfer_allocate(&peer->ep->source_pool, &peer->ep->source_ids, &id);
    if (!source)
        return nullptr;
    *source = (struct source){
        .transfer = { .peer = peer, .request = request, .id = id, .end = end },
        .body = { send->data, send->pack },
        .length = send->length,
        .write_op.done = on_written,
        .loan_op.done = on_loan_returned,
    };
    list_append(&peer->passive, &source->transfer.link);
    peer->open_sources++;
    return source;
}

void source_offer(struct source *source)
{
    struct transfer *transfer = &source->transfer;
    struct frame_offer offer = {
        .first = { frame_tagged(OP_OFFER, transfer->request->status.tag), source->length,
                   transfer->id },
    };
    if (!source->body.pack && transfer->peer->ep->settings.bulk != BULK_STREAM &&
        transfer_expose(transfer, source->body.data, source->length, PTL_READABLE)) {
        offer.first.tagged.head.flags = FRAME_HAS_KEY;
        offer.key = transfer->own_key;
    }
    count_message(transfer->peer, LARGE_SENT, source->length);
    outbox_post(transfer->peer, &offer, sizeof offer);
}

static struct source *find(const skua_epaddr *peer, uint64_t id)
{
    struct source *source = ids_find(&peer->ep->source_ids, id);
    return source && source->transfer.peer == peer ? source : nullptr;
}

uint64_t source_lend_eagerly(struct source *source)
{
    source->loans++;
    return source->transfer.id;
}

void source_on_eager_sent(skua_epaddr *peer, uint64_t id)
{
    find(peer, id)->loans--;
}

static bool try_to_end(struct source *source)
{
    if (source->writing || source->loans || !transfer_conceal(&source->transfer))
        return false;
    end(&source->transfer, SKUA_OK);
    return true;
}

void source_on_ask(skua_epaddr *peer, const struct frame_ask *frame)
{
    const struct frame_ask ask = *frame;
    struct source *source = find(peer, ask.transfer.id);
    bool resumes = ask.transfer.head.flags & FRAME_RESUME;
    if (!source || source->released || ask.share > source->length ||
        (resumes && (!source->transfer.exposed || ask.resume_at > ask.share))) {
        peer_sent_garbage(peer, "a request for bytes that were not offered");
        return;
    }
    if (resumes)
        source->front = ask.resume_at;
    source->receive_id = ask.receive_id;
    source->share = ask.share;
    source->may_write =
        (ask.transfer.head.flags & FRAME_HAS_KEY) && !source->body.pack && peer->link->ops->write;
    source->their_key = ask.key;
    transfer_move(&source->transfer, &peer->sources);
    peer_mark_busy(peer);
}

void source_on_done(skua_epaddr *peer, const struct frame_transfer *frame)
{
    struct source *source = find(peer, frame->id);
    if (!source)
        return;
    source->released = true;
    source->verdict = frame->head.flags & FRAME_REFUSED ? SKUA_ERR_CLOSED : SKUA_OK;
    if (try_to_end(source))
        return;
    /* To the head, where it need not wait behind a stream. */
    list_remove(&source->transfer.link);
    list_append(peer->sources.next, &source->transfer.link);
    peer_mark_busy(peer);
}

static void write_chunk(struct source *source)
{
    struct ptl_link *link = source->transfer.peer->link;
    source->writing = min_size(source->share - source->front, WRITE_CHUNK);
    struct ptl_span span = { (char *)source->body.data + source->front, source->writing,
                             &source->their_key, source->front };
    link->ops->write(link, &span, &source->write_op);
}

/* Returns how many bytes went. */
static size_t stream_frame(struct source *source)
{
    skua_epaddr *peer = source->transfer.peer;
    struct ptl_link *link = peer->clear;
    if (!link)
        return 0;
    const struct frame_transfer head = { { .opcode = OP_DATA, .value = source->cost },
                                         source->receive_id };
    /* A pack function may be unable to stop in mid-element, so it may run past a short share. */
    size_t stop = source->body.pack ? source->length : source->share;
    size_t size = min_size(stop - source->front, link->stream_frame - sizeof head);
    if (link->ops->lend && !source->body.pack) {
        source->loans++;
        size = link->ops->lend(link, &head, sizeof head,
                               (const char *)source->body.data + source->front,
                               stop - source->front, &source->loan_op);
        source->loans -= !size;
    } else {
        /* Before the middle, where the receiver times its own copy. */
        bool timing = !source->cost && source->front >= source->length / 4;
        nsec_t started = timing ? clock_now() : 0;
        if (!send_frame(peer, &head, sizeof head, &source->body, source->front, &size))
            size = 0;
        else if (timing)
            source->cost = copy_cost(started, size);
    }
    source->front += size;
    return size;
}

static bool owes_bytes(const struct source *source)
{
    return !source->released && source->front < source->share;
}

bool sources_advance(skua_epaddr *peer)
{
    size_t moved = 0;
    list_each (link, &peer->sources) {
        struct source *source = container_of(link, struct source, transfer.link);
        while (owes_bytes(source) && !source->writing) {
            if (moved >= STREAM_BURST)
                return true;
            size_t size = WRITE_CHUNK;
            if (source->may_write)
                write_chunk(source);
            else
                size = stream_frame(source);
            if (!size)
                return moved;
            moved += size;
        }
        if (owes_bytes(source))
            continue;
        /* A receiver that has a key may be reading until it says otherwise. */
        if (source->transfer.exposed && !source->released)
            transfer_move(&source->transfer, &peer->passive);
        else
            moved += try_to_end(source);
    }
    return moved;
}
