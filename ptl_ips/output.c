/* Turns what the sender plans into trains of packets. */
#include "ptl_ips/conn.h"

enum { MOST_PIECES = 48 };

constexpr nsec_t BUSY_RETRY = 50 * USEC;

struct draft {
    struct train train;
    size_t packet_count;
    struct wire_header headers[TRAIN_MAX_PACKETS];
    struct iovec parts[2 * TRAIN_MAX_PACKETS + MOST_PIECES];
};

void output_packet(struct ips *ips, const struct path *to, const void *bytes, size_t size)
{
    struct iovec part = { (void *)bytes, size };
    ips->link->ops->send(ips->link, to, &(struct train){ &part, 1, size, size });
    ips->counters[PACKETS_SENT]++;
}

void output_header(struct ips *ips, const struct path *to, struct wire_header header)
{
    header.prefix.version = WIRE_VERSION;
    header.prefix.length = sizeof header;
    header = wire_swap_header(header);
    output_packet(ips, to, &header, sizeof header);
}

void ips_send_note(struct ptl_link *link, const void *note, size_t size)
{
    const struct conn *conn = conn_of(link);
    assert(size <= WIRE_MAX_NOTE);
    if (conn->state != CONN_OPEN)
        return;
    size_t length = sizeof(struct wire_header) + round_up(size, WIRE_ALIGN);
    struct {
        struct wire_header header;
        uint8_t bytes[WIRE_MAX_NOTE];
    } packet = { .header = { .prefix = { WIRE_VERSION, WIRE_NOTE, (uint16_t)length },
                             .id = conn->id.key ^ 1,
                             .seq = size } };
    packet.header = wire_swap_header(packet.header);
    memcpy(packet.bytes, note, size);
    output_packet(ips_of(link->ptl), &conn->path, &packet, length);
}

static void send_ack(struct ips *ips, struct flow *flow)
{
    struct {
        struct wire_header header;
        struct wire_range ranges[WIRE_MAX_RANGES];
    } packet;
    const struct ranges *early = &flow->recvq.early;
    struct wire_header header = flow_header(ips, flow, WIRE_ACK);
    for (size_t i = 0; i < early->count; i++)
        packet.ranges[i] =
            (struct wire_range){ htole32((uint32_t)(early->at[i].start - header.ack)),
                                 htole32((uint32_t)(early->at[i].end - header.ack)) };
    header.prefix.length = (uint16_t)(sizeof header + early->count * sizeof *packet.ranges);
    packet.header = wire_swap_header(header);
    output_packet(ips, &flow->conn->path, &packet, header.prefix.length);
    ips->counters[ACKS_SENT]++;
    flow->ack_at = NEVER;
    flow->saw_late = false;
}

static size_t packet_size_of(const struct ips *ips, const struct flow *flow)
{
    size_t most = min_size(flow->conn->packet_size, ips->link->max_train);
    return sender_packet_size(&flow->sender, wire_align_down(most), ips->now);
}

size_t output_train_size(const struct ips *ips, const struct flow *flow)
{
    size_t packet_size = packet_size_of(ips, flow);
    size_t packets = min_size(ips->link->max_train / packet_size, ips->link->max_packets);
    return packets * (packet_size - sizeof(struct wire_header));
}

/* For the packet that carries size of the plan's bytes, after the first `done`. Only the last can
 * be urgent. */
static struct wire_header number(struct wire_header header, const struct plan *plan, size_t done,
                                 size_t size)
{
    header.seq = plan->start + done;
    header.mark = plan->mark + (uint32_t)(done + size);
    header.prefix.length = (uint16_t)(sizeof header + size);
    if (done + size == plan->size && plan->urgent)
        header.prefix.type |= WIRE_URGENT;
    return wire_swap_header(header);
}

/* Cuts the pieces into packets, and puts a header before each. */
static void compose(struct draft *draft, struct wire_header header, const struct plan *plan,
                    struct iovec *piece)
{
    struct iovec *part = draft->parts;
    size_t done = 0, count = 0;
    do {
        size_t size = min_size(plan->size - done, plan->packet_size - sizeof header);
        draft->headers[count] = number(header, plan, done, size);
        done += size;
        *part++ = (struct iovec){ &draft->headers[count++], sizeof header };
        while (size) {
            size_t taken = min_size(size, piece->iov_len);
            *part++ = (struct iovec){ piece->iov_base, taken };
            *piece = (struct iovec){ (char *)piece->iov_base + taken, piece->iov_len - taken };
            piece += !piece->iov_len;
            size -= taken;
        }
    } while (done < plan->size);
    draft->packet_count = count;
    draft->train = (struct train){ draft->parts, (size_t)(part - draft->parts),
                                   plan->size + count * sizeof header, plan->packet_size };
}

/* Returns whether the train has to be built anew. */
static bool follow_path(struct ips *ips, struct flow *flow, size_t refused_size)
{
    size_t size = path_packet_size(ips, &flow->conn->path, refused_size);
    if (size < refused_size)
        sender_narrow(&flow->sender, size, ips->now);
    return size < refused_size;
}

static void note_sent(struct ips *ips, struct flow *flow, struct flight *flight,
                      const struct plan *plan, size_t packets)
{
    ips->counters[TRAINS_SENT]++;
    ips->counters[PACKETS_SENT] += packets;
    sender_sent(&flow->sender, flight, plan, ips->now);
    /* With holes, only an ACK tells the peer enough. */
    if (!flow->recvq.early.count)
        flow->ack_at = NEVER;
    flow->saw_late = false;
}

bool output_alone(struct ips *ips, struct flow *flow, const void *record, size_t size)
{
    struct plan plan;
    struct flight *flight;
    size_t packet_size = sizeof(struct wire_header) + size;
    if (flow->conn->state != CONN_OPEN || flow->sender.sent + size != flow->sendq.end ||
        flow->recvq.bytes ||
        (packet_size > WIRE_MIN_PACKET && packet_size > packet_size_of(ips, flow)) ||
        !sender_plan_whole(&flow->sender, size, &plan) || !(flight = sender_prepare(&ips->blocks)))
        return false;
    plan.packet_size = packet_size;
    struct wire_header header = number(flow_header(ips, flow, WIRE_DATA), &plan, 0, size);
    const struct iovec parts[] = { { &header, sizeof header }, { (void *)record, size } };
    if (ips->link->ops->send(ips->link, &flow->conn->path,
                             &(struct train){ parts, 2, packet_size, packet_size }) != DEPARTED) {
        sender_unsent(&ips->blocks, flight);
        return false;
    }
    ips->events++;
    note_sent(ips, flow, flight, &plan, 1);
    flow_schedule(ips, flow);
    return true;
}

/* Returns false if nothing more can go for now. */
static bool send_train(struct ips *ips, struct flow *flow, struct plan *plan)
{
    struct sender *sender = &flow->sender;
    struct iovec pieces[MOST_PIECES];
    sendq_gather(&flow->sendq, plan->start, &plan->size, pieces, MOST_PIECES);
    uint64_t end = plan->start + plan->size;
    plan->packet_size = packet_size_of(ips, flow);
    plan->urgent |= flow->urge_at - plan->start - 1 < plan->size;

    struct wire_header header = flow_header(ips, flow, WIRE_DATA);
    if (seq_max(end, sender->sent) != flow->sendq.end)
        header.prefix.type |= WIRE_BACKLOG;
    struct draft draft;
    compose(&draft, header, plan, pieces);
    struct flight *flight = sender_prepare(&ips->blocks);
    enum departure departure =
        flight ? ips->link->ops->send(ips->link, &flow->conn->path, &draft.train) : LINK_BUSY;
    if (departure == LINK_BUSY ||
        (departure == LINK_NARROW && follow_path(ips, flow, plan->packet_size))) {
        if (flight)
            sender_unsent(&ips->blocks, flight);
        if (departure == LINK_BUSY)
            flow->retry_at = ips->now + BUSY_RETRY;
        return departure != LINK_BUSY;
    }

    ips->counters[BYTES_RESENT] += seq_min(end, sender->sent) - plan->start;
    ips->events += seq_before(sender->sent, end);
    note_sent(ips, flow, flight, plan, draft.packet_count);
    ips_read_clock(ips);
    return true;
}

OUTLINE void output_flow(struct ips *ips, struct flow *flow, bool full_only)
{
    struct sender *sender = &flow->sender;
    if (!full_only)
        list_detach(&flow->sending_link);
    if (flow->conn->state != CONN_OPEN)
        return;
    flow->retry_at = NEVER;
    while (sender->acked != flow->sendq.end) {
        size_t most = output_train_size(ips, flow);
        struct plan plan;
        if ((full_only && flow->sendq.end - sender->sent < most) ||
            !sender_plan(sender, &ips->blocks, flow->sendq.end, most, &plan) ||
            !send_train(ips, flow, &plan))
            break;
    }
    if (flow->ack_at <= ips->now)
        send_ack(ips, flow);
    flow_schedule(ips, flow);
}

void output_probe(struct ips *ips, struct flow *flow)
{
    struct plan plan;
    sender_plan_probe(&flow->sender, &plan);
    send_train(ips, flow, &plan);
    ips->counters[PROBES_SENT]++;
}

void output_all(struct ips *ips)
{
    while (!list_empty(&ips->sending))
        output_flow(ips, container_of(ips->sending.next, struct flow, sending_link), false);
    ips->burst.held_since = NEVER;
}
