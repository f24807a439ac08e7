/* A flow's memory, and its receiving half: credits, acknowledgements and delivery. */
#include "ptl_ips/conn.h"

enum {
    /* Shared out among the claimants as windows, */
    MEMORY_BUDGET = 16 * MIB,
    LEAST_WINDOW = 64 * KIB,
    MOST_WINDOW = WIRE_MAX_HELD - 2 * WIRE_MAX_RECORD,
    /* and likewise the link's capacity, as shares. A longer queue only pushes data out of cache. */
    LEAST_SHARE = 32 * KIB,
    MOST_SHARE = 2 * MIB,
};

static OUTLINE struct flow *make_flow(struct ips *ips, struct conn *conn)
{
    size_t size = sizeof *conn->flow;
    struct flow *flow = block_get(&ips->blocks, &size);
    if (!flow)
        return nullptr;
    const struct flow_rest *rest = &conn->rest;
    *flow = (struct flow){
        .conn = conn,
        .sendq.end = rest->sent,
        .urge_at = rest->sent,
        .retry_at = NEVER,
        .ack_at = NEVER,
        .seen = rest->seen,
        .recvq = { .consumed = rest->arrived, .arrived = rest->arrived },
    };
    list_init(&flow->sending_link);
    sender_init(&flow->sender, rest->sent, rest->mark, conn->throttled ? 0 : WIRE_FIRST_WINDOW,
                rest->round_trip);
    ips->flows++;
    return conn->flow = flow;
}

struct flow *flow_wake(struct ips *ips, struct conn *conn)
{
    return likely(conn->flow) ? conn->flow : make_flow(ips, conn);
}

bool flow_is_idle(const struct flow *flow)
{
    return list_empty(&flow->conn->ready_link) && !flow->recvq.bytes && flow->ack_at == NEVER &&
           sender_deadline(&flow->sender, flow->sendq.end) == NEVER;
}

void flow_rest(struct ips *ips, struct flow *flow)
{
    struct sender *sender = &flow->sender;
    flow->conn->rest = (struct flow_rest){
        .sent = sender->sent,
        .arrived = flow->recvq.arrived,
        .mark = sender->mark,
        .seen = flow->seen,
        .round_trip = sender->rtt.smooth,
    };
    flow->conn->throttled = sender->limit - sender->acked < LEAST_WINDOW / 2;
    flow->conn->flow = nullptr;
    ips->claimants -= flow->is_claimant;
    list_remove(&flow->sending_link);
    sender_fini(sender, &ips->blocks);
    sendq_fini(&flow->sendq, &ips->blocks);
    recvq_fini(&flow->recvq, &ips->blocks);
    block_put(&ips->blocks, flow, sizeof *flow);
    if (--ips->flows == 0)
        blocks_trim(&ips->blocks);
}

/* ---- Credits ---- */

void flow_review_claim(struct ips *ips, struct flow *flow)
{
    bool claims = flow->has_backlog || recvq_size(&flow->recvq) > WIRE_MAX_RECORD;
    ips->claimants = ips->claimants - flow->is_claimant + claims;
    flow->is_claimant = claims;
}

static size_t portion(const struct ips *ips, const struct flow *flow, size_t whole, size_t least,
                      size_t most)
{
    if (unlikely(ips->claimants))
        whole /= ips->claimants - flow->is_claimant + 1;
    return min_size(max_size(whole, least), most);
}

struct wire_header flow_header(struct ips *ips, struct flow *flow, enum wire_type type)
{
    /* One record does not count, so that a frame can always be completed. */
    size_t held = max_size(recvq_size(&flow->recvq), WIRE_MAX_RECORD) - WIRE_MAX_RECORD;
    size_t allowed = portion(ips, flow, MEMORY_BUDGET, LEAST_WINDOW, MOST_WINDOW);
    size_t share = portion(ips, flow, ips->link->capacity, LEAST_SHARE, MOST_SHARE);
    bool unlisted = type != WIRE_ACK && flow->recvq.early.count;
    flow->is_starved = held > allowed / 2;
    return (struct wire_header){
        .prefix = { WIRE_VERSION, (uint8_t)(type | (unlisted ? WIRE_HOLES : 0U) |
                                            (flow->saw_late ? WIRE_LATE : 0U)) },
        .window = (uint16_t)((allowed - min_size(held, allowed)) / KIB),
        .share = (uint16_t)(share / KIB),
        .id = flow->conn->id.key ^ 1,
        .ack = flow->recvq.arrived,
        .echo = flow->seen,
    };
}

/* ---- Delivery ---- */

/* How many of these bytes make whole, valid records. */
static size_t whole_records(const uint8_t *bytes, size_t size)
{
    size_t at = 0;
    for (size_t frame; at < size && (frame = record_frame_size(bytes + at)) &&
                       wire_record_size(frame) <= size - at;)
        at += wire_record_size(frame);
    return at;
}

static void deliver(struct ips *ips, struct conn *conn, const uint8_t *records, size_t size)
{
    for (size_t at = 0, frame; at < size; at += wire_record_size(frame)) {
        frame = record_frame_size(records + at);
        ips->satisfied |= !ptl_deliver(&conn->link, records + at + WIRE_ALIGN, frame);
    }
    ips->events++;
}

static void deliver_held(struct ips *ips, struct flow *flow)
{
    struct recvq *queue = &flow->recvq;
    if (!recvq_has_record(queue))
        return;
    size_t size = whole_records(recvq_front(queue), recvq_size(queue));
    deliver(ips, flow->conn, recvq_front(queue), size);
    recvq_consume(queue, &ips->blocks, size);
    if (recvq_has_record(queue))
        conn_end(ips, flow->conn, ENDED_GARBLED);
}

void flow_report(struct ips *ips, struct flow *flow)
{
    while (sendq_release(&flow->sendq, &ips->blocks, flow->sender.acked)) {
        struct ptl_op *op = sendq_end_loan(&flow->sendq, &ips->blocks);
        op->done(op, true);
    }
    deliver_held(ips, flow);
    flow_review_claim(ips, flow);
    if (flow->is_starved)
        flow->ack_at = ips->now;
    enlist(&ips->sending, &flow->sending_link);
}

/* Frames that come whole and in order go up straight from the packet. */
static void take_bytes(struct ips *ips, struct flow *flow, uint64_t seq, const uint8_t *bytes,
                       size_t size)
{
    struct conn *conn = flow->conn;
    struct recvq *queue = &flow->recvq;
    bool may_deliver = ips->upcalls && conn->announced;
    if (may_deliver && recvq_size(queue) && seq == queue->arrived && !recvq_has_record(queue)) {
        size_t lacking =
            wire_record_size(record_frame_size(recvq_front(queue))) - recvq_size(queue);
        if (lacking < size) {
            recvq_store(queue, &ips->blocks, seq, bytes, lacking);
            deliver_held(ips, flow);
            seq += lacking, bytes += lacking, size -= lacking;
        }
    }
    if (may_deliver && !queue->bytes && seq == queue->arrived) {
        size_t whole = whole_records(bytes, size);
        queue->consumed = queue->arrived += whole;
        deliver(ips, conn, bytes, whole);
        seq += whole, bytes += whole, size -= whole;
    }
    recvq_store(queue, &ips->blocks, seq, bytes, size);
    if (may_deliver)
        deliver_held(ips, flow);
    else if (recvq_has_record(queue))
        enlist(&ips->ready, &conn->ready_link);
}

static void owe_ack(struct ips *ips, struct flow *flow, uint32_t mark, bool at_once)
{
    flow->seen = mark;
    flow->ack_at = earlier(flow->ack_at, ips->now + (at_once ? 0 : ACK_DELAY));
}

bool flow_can_deliver(const struct ips *ips, const struct flow *flow,
                      const struct wire_header *header, const uint8_t *bytes, size_t size)
{
    return size && header->seq == flow->recvq.arrived && !flow->recvq.bytes &&
           mark_before(flow->seen, header->mark) && ips->upcalls && flow->conn->announced &&
           whole_records(bytes, size) == size;
}

/* A reply to these frames acknowledges them. */
void flow_deliver(struct ips *ips, struct flow *flow, const struct wire_header *header,
                  const uint8_t *bytes, size_t size)
{
    owe_ack(ips, flow, header->mark, header->prefix.type & WIRE_URGENT);
    flow->recvq.consumed = flow->recvq.arrived += size;
    ips->cadence.last_traffic = ips->now;
    deliver(ips, flow->conn, bytes, size);
}

void flow_receive(struct ips *ips, struct flow *flow, const struct wire_header *header,
                  const uint8_t *bytes, size_t size)
{
    const struct recvq *queue = &flow->recvq;
    bool is_newest = mark_before(flow->seen, header->mark);
    size_t holes = queue->early.count;
    if (flow_can_deliver(ips, flow, header, bytes, size)) {
        flow_deliver(ips, flow, header, bytes, size);
    } else {
        if (size && seq_before(queue->arrived, header->seq + size)) {
            flow->saw_late |= mark_before(header->mark, flow->seen);
            take_bytes(ips, flow, header->seq, bytes, size);
            ips->cadence.last_traffic = ips->now;
            ips->events++;
        }
        /* The echo has waited for the bytes, or the sender would take them for lost. */
        owe_ack(ips, flow, is_newest ? header->mark : flow->seen,
                header->prefix.type & WIRE_URGENT || queue->early.count != holes);
    }
    enlist(&ips->sending, &flow->sending_link);
    if (is_newest)
        flow->has_backlog = header->prefix.type & WIRE_BACKLOG;
    flow_review_claim(ips, flow);
}
