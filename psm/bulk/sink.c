/* The receiver's side of a transfer. */
#include "psm/bulk/transfer.h"

enum {
    READ_CHUNK = 1 * MIB,
    /* Smaller within the sender's share, since it may come back at any moment. */
    RESCUE_CHUNK = 256 * KIB,
    /* Two transfers of a peer are under way, or more if they fit in this many bytes. The rest wait,
     * so that their way is chosen on fresh evidence. */
    ACTIVE_BYTES = 512 * KIB,
    /* Enough to keep several adapters busy. */
    ACTIVE_OFFLOADED = 8,
};

/* A sender that is silent for so long has gone away. It gets longer while it has a message of ours
 * to take. */
constexpr nsec_t STALL = 5 * USEC;
constexpr nsec_t STALL_IN_EXCHANGE = 50 * USEC;

struct sink {
    struct transfer transfer;
    uint64_t send_id;
    size_t front, back; /* The bytes between these are missing. */
    size_t share;       /* Up to here the sender was asked. */
    bool keyed, may_read;
    bool active;
    bool both_ways; /* When it became active. */
    bool timed;     /* One of its copies has gone into the route's evidence. */
    struct ptl_key their_key;
    size_t reading;
    struct ptl_op read_op;
};

const size_t sink_size = sizeof(struct sink);

void sink_say_done(skua_epaddr *peer, uint64_t send_id, uint16_t flags)
{
    struct frame_transfer done = { { .opcode = OP_DONE, .flags = flags }, send_id };
    outbox_post(peer, &done, sizeof done);
}

static void sinks_activate(skua_epaddr *peer);

static bool is_whole(const struct sink *sink)
{
    return sink->front >= sink->back;
}

/* The sender serves sinks in turn. */
static bool is_first(const struct sink *sink)
{
    return sink->transfer.peer->sinks.next == &sink->transfer.link;
}

static void end(struct transfer *transfer, skua_err err)
{
    struct sink *sink = container_of(transfer, struct sink, transfer);
    skua_ep *ep = transfer->peer->ep;
    list_remove(&transfer->link);
    ids_remove(&ep->sink_ids, transfer->id);
    request_complete(ep, transfer->request, is_whole(sink) && !sink->reading ? SKUA_OK : err);
    pool_put(&ep->sink_pool, sink);
}

static void ask(struct sink *sink, size_t share)
{
    struct frame_ask frame = {
        .transfer = { { .opcode = OP_ASK }, sink->send_id },
        .receive_id = sink->transfer.id,
        .share = share,
    };
    if (sink->transfer.exposed) {
        frame.transfer.head.flags = FRAME_HAS_KEY;
        frame.key = sink->transfer.own_key;
    }
    sink->share = share;
    outbox_post(sink->transfer.peer, &frame, sizeof frame);
}

/* A failed read may have spoilt bytes that the sender delivered meanwhile. So the sink takes a new
 * id, which voids whatever is on its way, and asks for all the rest in frames. */
static void ask_again(struct sink *sink)
{
    struct transfer *transfer = &sink->transfer;
    struct ids *ids = &transfer->peer->ep->sink_ids;
    ids_remove(ids, transfer->id);
    transfer->id = ids_add(ids, sink); /* Cannot fail: it reuses the entry. */
    sink->may_read = false;
    sink->front = min_size(sink->front, sink->back - sink->reading);
    sink->share = sink->back;
    struct frame_ask frame = {
        .transfer = { { .opcode = OP_ASK, .flags = FRAME_RESUME }, sink->send_id },
        .receive_id = transfer->id,
        .share = sink->share,
        .resume_at = sink->front,
    };
    outbox_post(transfer->peer, &frame, sizeof frame);
}

static void on_read(struct ptl_op *op, bool succeeded)
{
    struct sink *sink = container_of(op, struct sink, read_op);
    if (succeeded) {
        sink->back -= sink->reading;
        sink->transfer.peer->port->counters[BYTES_READ] += sink->reading;
    } else {
        ask_again(sink);
    }
    sink->reading = 0;
}

void sink_start(struct request *request, uint64_t send_id, const struct ptl_key *key)
{
    skua_epaddr *peer = request->status.peer;
    skua_ep *ep = peer->ep;
    request_set_state(request, REQUEST_MOVING);
    if (!request->status.received) {
        sink_say_done(peer, send_id, 0);
        request_complete(ep, request, SKUA_OK);
        return;
    }

    uint64_t id;
    struct sink *sink = transfer_allocate(&ep->sink_pool, &ep->sink_ids, &id);
    if (!sink) {
        sink_say_done(peer, send_id, FRAME_REFUSED);
        request_complete(ep, request, SKUA_ERR_MEMORY);
        return;
    }
    *sink = (struct sink){
        .transfer = { .peer = peer, .request = request, .id = id, .end = end },
        .send_id = send_id,
        .back = request->status.received,
        .keyed = key,
        .read_op.done = on_read,
    };
    if (key && !request->into.unpack && peer->link->ops->read && ep->settings.bulk != BULK_STREAM &&
        (peer->link->ops->offloads || route_prepare(&peer->route))) {
        sink->may_read = true;
        sink->their_key = *key;
        list_append(&peer->sinks, &sink->transfer.link);
        peer_mark_busy(peer);
        sinks_activate(peer);
    } else {
        list_append(&peer->passive, &sink->transfer.link);
        ask(sink, sink->back);
    }
}

static size_t wanted(const struct sink *sink)
{
    return sink->transfer.request->status.received;
}

static struct traffic traffic_of(const struct sink *sink)
{
    return (struct traffic){ wanted(sink), sink->both_ways };
}

static void read_chunk(struct sink *sink, size_t down_to, size_t chunk)
{
    struct ptl_link *link = sink->transfer.peer->link;
    sink->reading = min_size(sink->back - down_to, chunk);
    size_t offset = sink->back - sink->reading;
    struct ptl_span span = { (char *)sink->transfer.request->into.buffer + offset, sink->reading,
                             &sink->their_key, offset };
    link->ops->read(link, &span, &sink->read_op);
}

/* An adapter needs no help from the sender, and leaves nothing to choose or to time. */
static void offload(struct sink *sink)
{
    sink->active = sink->timed = true;
    read_chunk(sink, 0, wanted(sink));
}

static void activate(struct sink *sink)
{
    skua_epaddr *peer = sink->transfer.peer;
    enum bulk_way way = peer->ep->settings.bulk;
    /* A peer that has a message of ours to take is busy enough without writing half of this one.
     * Where ranks share cores, it is probably not even running. */
    sink->both_ways = peer->open_sources;
    bool alone = way == BULK_AUTO && (sink->both_ways || ep_is_crowded(peer->ep));
    if (way == BULK_AUTO)
        way = ep_is_crowded(peer->ep) ? BULK_DIRECT : route_choose(peer->route, traffic_of(sink));
    sink->active = true;
    if (is_first(sink))
        peer->route->heard_at = clock_now();

    size_t half = wanted(sink) / 2 / CACHE_LINE * CACHE_LINE;
    if (way == BULK_STREAM)
        ask(sink, wanted(sink));
    else if (!alone && transfer_expose(&sink->transfer, sink->transfer.request->into.buffer, half,
                                       PTL_WRITABLE))
        ask(sink, half);
}

static void sinks_activate(skua_epaddr *peer)
{
    bool offloads = peer->link->ops->offloads;
    size_t count = 0, bytes = 0;
    list_each (link, &peer->sinks) {
        struct sink *sink = container_of(link, struct sink, transfer.link);
        bytes += wanted(sink);
        if (++count > (offloads ? ACTIVE_OFFLOADED : 2) && bytes > ACTIVE_BYTES)
            break;
        if (!sink->active)
            (offloads ? offload : activate)(sink);
    }
}

static bool try_to_end(struct sink *sink)
{
    if (!is_whole(sink) || sink->reading || !transfer_conceal(&sink->transfer))
        return false;
    skua_epaddr *peer = sink->transfer.peer;
    if (sink->keyed)
        sink_say_done(peer, sink->send_id, 0);
    bool was_active = sink->active;
    end(&sink->transfer, SKUA_OK);
    if (was_active)
        sinks_activate(peer);
    return true;
}

/* nullptr for a sink that has finished without these bytes. */
static struct sink *hear_from(skua_epaddr *peer, uint64_t id)
{
    if (peer->route)
        peer->route->heard = true;
    struct sink *sink = ids_find(&peer->ep->sink_ids, id);
    return sink && sink->transfer.peer == peer ? sink : nullptr;
}

void sink_on_data(skua_epaddr *peer, const struct frame_transfer *frame, size_t size)
{
    struct sink *sink = hear_from(peer, frame->id);
    if (!sink || is_whole(sink))
        return;
    size -= sizeof *frame;
    size_t missing = min_size(size, sink->back - sink->front);
    /* In mid-message, where the caches are as they will be for most of it. */
    bool timing = sink->active && !sink->timed && sink->front + size >= wanted(sink) / 2;
    nsec_t started = timing ? clock_now() : 0;
    drain_frame(peer, &sink->transfer.request->into, sink->front, frame + 1, missing, wanted(sink));
    if (timing && missing) {
        uint32_t ours = copy_cost(started, missing), theirs = frame->head.value;
        route_record(peer->route, traffic_of(sink), BULK_STREAM, ours + (theirs ? theirs : ours));
    }
    sink->timed |= timing;
    sink->front += size;
    try_to_end(sink);
}

void sink_on_wrote(skua_epaddr *peer, const struct frame_transfer *frame)
{
    struct sink *sink = hear_from(peer, frame->id);
    if (sink) {
        sink->front += frame->head.value;
        try_to_end(sink);
    }
}

static bool sender_has_stalled(skua_epaddr *peer)
{
    struct route *route = peer->route;
    nsec_t now = clock_now(), stall = peer->open_sources ? STALL_IN_EXCHANGE : STALL;
    if (route->heard) {
        route->heard = route->sender_away = false;
        route->heard_at = now;
    }
    route->sender_away |= now - route->heard_at > stall;
    if (!route->sender_away)
        peer->ep->due = earlier(peer->ep->due, route->heard_at + stall);
    return route->sender_away;
}

static void read_own_part(struct sink *sink)
{
    size_t back = sink->back;
    nsec_t started = clock_now();
    read_chunk(sink, sink->share, READ_CHUNK);
    if (sink->may_read && !sink->timed)
        route_record(sink->transfer.peer->route, traffic_of(sink), BULK_DIRECT,
                     copy_cost(started, back - sink->back + sink->reading));
    sink->timed = true;
}

/* Returns whether it started a read. */
static bool read_more(struct sink *sink)
{
    skua_epaddr *peer = sink->transfer.peer;
    if (!sink->may_read || sink->reading || is_whole(sink))
        return false;
    if (sink->back > sink->share) {
        read_own_part(sink);
        return true;
    }
    if (!is_first(sink) || !sender_has_stalled(peer))
        return false;
    /* Or a sender that came back would write its whole share, and we would have to wait for that.
     * One that is writing now is only silent. */
    if (!transfer_conceal(&sink->transfer)) {
        peer->route->heard = true;
        return false;
    }
    read_chunk(sink, sink->front, RESCUE_CHUNK);
    return true;
}

bool sinks_advance(skua_epaddr *peer)
{
    bool moved = false;
    list_each (link, &peer->sinks) {
        struct sink *sink = container_of(link, struct sink, transfer.link);
        if (!sink->active)
            break;
        bool read = read_more(sink);
        bool still_reading = sink->reading;
        moved |= try_to_end(sink) || read;
        /* A read that is over already took our time; look at the frames again first. */
        if (read && !still_reading)
            break;
    }
    return moved;
}
