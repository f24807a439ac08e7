/* Every byte from the network is checked here or in the handshake, before it changes anything. */
#include "ptl_ips/conn.h"

static void drop(struct ips *ips, enum ips_counter why)
{
    ips->counters[why]++;
}

static void reset(struct ips *ips, const struct wire_header *header, const struct path *from)
{
    output_header(ips, from,
                  (struct wire_header){ .prefix.type = WIRE_RESET, .id = header->id ^ 1 });
}

/* False unless they rise, and name only what has been sent. */
static bool read_ranges(const struct sender *sender, uint64_t ack, const uint8_t *bytes,
                        size_t size, struct ranges *ranges)
{
    ranges->count = size / sizeof(struct wire_range);
    if (ranges->count > WIRE_MAX_RANGES)
        return false;
    uint32_t before = 0;
    for (size_t i = 0; i < ranges->count; i++) {
        struct wire_range range;
        memcpy(&range, bytes + i * sizeof range, sizeof range);
        uint32_t start = le32toh(range.start), end = le32toh(range.end);
        if (start <= before || end <= start || (start | end) % WIRE_ALIGN ||
            end > sender->sent - ack)
            return false;
        ranges->at[i] = (struct range){ ack + start, ack + end };
        before = end;
    }
    return true;
}

static void hear(struct ips *ips, struct flow *flow, const struct wire_header *header,
                 const struct ranges *early)
{
    conn_hear(ips, flow->conn);
    uint64_t acked = flow->sender.acked;
    sender_hear(&flow->sender, &ips->blocks, header, early, ips->now);
    if (flow->sender.acked == acked)
        return;
    if (sendq_release(&flow->sendq, &ips->blocks, flow->sender.acked))
        enlist(&ips->ready, &flow->conn->ready_link);
    ips->cadence.last_traffic = ips->now;
    ips->events++;
}

static bool is_in_reach(const struct flow *flow, const struct wire_header *header)
{
    uint64_t seq = wire_type_of(&header->prefix) == WIRE_DATA ? header->seq : flow->recvq.arrived;
    return seq - flow->recvq.arrived + WIRE_MAX_HELD <= 2 * (uint64_t)WIRE_MAX_HELD &&
           flow->sender.acked - header->ack + WIRE_MAX_HELD <= 2 * (uint64_t)WIRE_MAX_HELD;
}

static void on_traffic(struct ips *ips, struct conn *conn, const struct wire_header *header,
                       const uint8_t *body, size_t size)
{
    struct flow *flow = flow_wake(ips, conn);
    if (!flow)
        return;
    enlist(&ips->sending, &flow->sending_link);
    struct sender *sender = &flow->sender;
    bool is_data = wire_type_of(&header->prefix) == WIRE_DATA;
    struct ranges early;
    if (!is_in_reach(flow, header)) {
        drop(ips, DROPPED_STALE);
        return;
    }
    if ((header->seq | header->ack) % WIRE_ALIGN || !sender_believes(sender, header) ||
        (!is_data && !read_ranges(sender, header->ack, body, size, &early))) {
        drop(ips, DROPPED_MALFORMED);
        return;
    }
    hear(ips, flow, header, !is_data && size ? &early : nullptr);
    if (is_data)
        flow_receive(ips, flow, header, body, size);
}

static void on_bye(struct ips *ips, struct conn *conn, const struct wire_header *header)
{
    struct flow *flow = conn->flow;
    if (flow && header->ack - flow->sender.acked <= flow->sender.sent - flow->sender.acked)
        flow->sender.acked = header->ack;
    conn_end(ips, conn, ENDED_BYE);
}

static void on_header(struct ips *ips, const uint8_t *packet, size_t size, const struct path *from)
{
    struct wire_header header = wire_swap_header(*(const struct wire_header *)packet);
    enum wire_type type = wire_type_of(&header.prefix);
    struct conn *conn = conn_by_id(ips, header.id);
    if (type == WIRE_BYE || (!conn && type != WIRE_RESET))
        reset(ips, &header, from);
    if (!conn || conn->state == CONN_CALLING || conn->state == CONN_ENDED) {
        drop(ips, DROPPED_STALE);
    } else if (conn->state == CONN_LEAVING) {
        if (type == WIRE_BYE || type == WIRE_RESET)
            conn_free(ips, conn);
    } else if (type == WIRE_RESET) {
        conn_end(ips, conn, ENDED_RESET);
    } else if (type == WIRE_BYE) {
        on_bye(ips, conn, &header);
    } else {
        if (conn->state == CONN_CONFIRMING)
            conn_open(ips, conn);
        if (header.prefix.type & WIRE_URGENT && ips->link->ops->follow)
            ips->link->ops->follow(&conn->path, from);
        on_traffic(ips, conn, &header, packet + sizeof header, size - sizeof header);
    }
}

static void on_note(struct ips *ips, const struct wire_header *header, size_t size)
{
    struct conn *conn = conn_by_id(ips, le64toh(header->id));
    uint64_t note_size = le64toh(header->seq);
    if (!ips->link->ops->take_note || note_size > size - sizeof *header) {
        drop(ips, DROPPED_MALFORMED);
    } else if (!conn || conn->state != CONN_OPEN || !conn->announced) {
        drop(ips, DROPPED_STALE);
    } else {
        ips->cadence.last_traffic = ips->now;
        ips->link->ops->take_note(ips->link, &conn->link, header + 1, note_size);
    }
}

/* If we were stopped, that is why. */
static void on_unheard(struct ips *ips, const struct wire_header *header)
{
    struct conn *conn = conn_by_id(ips, le64toh(header->id));
    if (conn && conn->state == CONN_OPEN && ips->link->ops->detour &&
        ips->now - ips->resumed >= DETOUR_AFTER)
        ips->link->ops->detour(ips->link, &conn->path);
}

/* HELLO and REFUSE are the same in every version, so that a mismatch can be reported. */
static void on_packet(struct ips *ips, const uint8_t *packet, size_t size, const struct path *from)
{
    const struct wire_prefix *prefix = (const struct wire_prefix *)packet;
    enum wire_type type = wire_type_of(prefix);
    bool legible = prefix->version == WIRE_VERSION || type == WIRE_HELLO || type == WIRE_REFUSE;
    if (legible && type >= WIRE_DATA && type <= WIRE_RESET)
        on_header(ips, packet, size, from);
    else if (legible && prefix->type >= WIRE_HELLO && prefix->type <= WIRE_REFUSE &&
             size == sizeof(struct wire_greeting))
        handshake_input(ips, (const struct wire_greeting *)packet, from);
    else if (legible && type == WIRE_UNHEARD)
        on_unheard(ips, (const struct wire_header *)packet);
    else if (legible && type == WIRE_NOTE)
        on_note(ips, (const struct wire_header *)packet, size);
    else
        drop(ips, DROPPED_MALFORMED);
}

/* A bounce counts only if it quotes a number that nobody could have guessed. */
static void on_bounce(struct ips *ips, const uint8_t *packet, size_t size)
{
    const struct wire_header *header = (const struct wire_header *)packet;
    if (size < sizeof *header) {
        drop(ips, DROPPED_TRUNCATED);
    } else if (wire_type_of(&header->prefix) < WIRE_RESET) {
        struct conn *conn = conn_by_id(ips, le64toh(header->id) ^ 1);
        if (conn && conn->state == CONN_LEAVING)
            conn_free(ips, conn);
        else if (conn && conn->state == CONN_OPEN)
            conn_end(ips, conn, ENDED_BOUNCED);
    } else if (size >= sizeof(struct wire_greeting)) {
        handshake_bounced(ips, (const struct wire_greeting *)packet);
    }
}

/* The usual packet: alone, with no flags, and with the next frames. It acknowledges all that we
 * have queued, which leaves nothing to check or to send. */
static bool take_if_usual(struct ips *ips, const uint8_t *packet, size_t size)
{
    const struct wire_prefix usual = { WIRE_VERSION, WIRE_DATA, htole16((uint16_t)size) };
    if (size - sizeof(struct wire_header) > WIRE_MAX_PACKET - sizeof(struct wire_header) ||
        memcmp(packet, &usual, sizeof usual) != 0)
        return false;
    struct wire_header header = wire_swap_header(*(const struct wire_header *)packet);
    struct conn *conn = conn_by_id(ips, header.id);
    struct flow *flow = conn && conn->state == CONN_OPEN ? conn->flow : nullptr;
    packet += sizeof header, size -= sizeof header;
    if (!flow || size % WIRE_ALIGN || flow->is_claimant || header.ack != flow->sendq.end ||
        header.ack != flow->sender.sent || header.echo != flow->sender.mark ||
        !flow_can_deliver(ips, flow, &header, packet, size))
        return false;
    ips->counters[PACKETS_RECEIVED]++;
    hear(ips, flow, &header, nullptr);
    flow_deliver(ips, flow, &header, packet, size);
    flow_schedule(ips, flow);
    return true;
}

static OUTLINE void take_packets(struct ips *ips, const struct arrival *arrival)
{
    const uint8_t *packet = arrival->bytes;
    size_t left = arrival->size;
    if (unlikely(arrival->bounced)) {
        on_bounce(ips, packet, left);
        return;
    }
    do {
        bool has_header = left >= sizeof(struct wire_header);
        size_t size = has_header ? le16toh(((const struct wire_prefix *)packet)->length) : SIZE_MAX;
        ips->counters[PACKETS_RECEIVED]++;
        if (size > left || size < sizeof(struct wire_header) || size % WIRE_ALIGN) {
            drop(ips, size > left ? DROPPED_TRUNCATED : DROPPED_MALFORMED);
            return;
        }
        on_packet(ips, packet, size, &arrival->from);
        packet += size;
        left -= size;
    } while (left);
}

void input_arrival(struct ips *ips, const struct arrival *arrival)
{
    if (arrival->bounced || !take_if_usual(ips, arrival->bytes, arrival->size))
        take_packets(ips, arrival);
}
