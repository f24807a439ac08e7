#include "ptl_ips/sender.h"

enum {
    /* Marks that each train takes beyond its bytes: small ones fill queues too, and an empty one
     * must still move the echo. */
    TRAIN_COST = 512,
    PROBE_SIZE = WIRE_MIN_PACKET - sizeof(struct wire_header),
    /* Each answer releases a burst, which the queues on a long path must be able to take. */
    ANSWERS_PER_WINDOW = 4,
    SAFE_BURST = 128 * KIB,
    /* What Ethernet carries over either IP, and what any tunnel should. */
    COMMON_PACKET = 1448,
    MODEST_PACKET = 1000,
    STRIKES_TO_NARROW = 6,
};

constexpr nsec_t NARROW_TIME = 2 * SEC;

/* One train, or what is left of it. */
struct flight {
    struct list link;
    uint64_t start;
    nsec_t sent_at;
    uint32_t size;
    uint32_t mark; /* At start. */
    uint32_t echo_then;
    uint32_t packet_size; /* Of its largest packet. */
};

static struct flight *first_of(const struct list *flights)
{
    return list_empty(flights) ? nullptr : container_of(flights->next, struct flight, link);
}

struct flight *sender_prepare(struct block_cache *blocks)
{
    size_t size = sizeof(struct flight);
    return block_get(blocks, &size);
}

void sender_unsent(struct block_cache *blocks, struct flight *flight)
{
    block_put(blocks, flight, sizeof *flight);
}

static void drop(struct block_cache *blocks, struct flight *flight)
{
    list_remove(&flight->link);
    sender_unsent(blocks, flight);
}

static void advance(struct flight *flight, size_t size)
{
    flight->start += size;
    flight->mark += (uint32_t)size;
    flight->size -= (uint32_t)size;
}

void sender_init(struct sender *sender, uint64_t seq, uint32_t mark, size_t window,
                 uint32_t round_trip)
{
    *sender = (struct sender){
        .acked = seq,
        .sent = seq,
        .limit = seq + window,
        .mark = mark,
        .echo = mark,
        .urged = mark,
        .share = WIRE_FIRST_WINDOW,
        .judge_at = NEVER,
        .rtt = rtt_guess(round_trip),
    };
    congestion_init(&sender->congestion);
    list_init(&sender->flights);
    list_init(&sender->lost);
}

void sender_fini(struct sender *sender, struct block_cache *blocks)
{
    list_each (link, &sender->flights)
        drop(blocks, container_of(link, struct flight, link));
    list_each (link, &sender->lost)
        drop(blocks, container_of(link, struct flight, link));
}

/* ---- Paths that drop large packets ---- */

static size_t narrower(size_t packet_size)
{
    if (packet_size > COMMON_PACKET)
        return COMMON_PACKET;
    return packet_size > MODEST_PACKET ? MODEST_PACKET : WIRE_MIN_PACKET;
}

void sender_narrow(struct sender *sender, size_t packet_size, nsec_t now)
{
    sender->narrowing = (struct narrowing){ .limit = (uint16_t)packet_size,
                                            .last_strike = now,
                                            .until = now + NARROW_TIME };
}

/* arrived counts the bytes of the flight that got through. */
static void note_fate(struct sender *sender, const struct flight *flight, size_t arrived, bool lost,
                      nsec_t now)
{
    struct narrowing *narrowing = &sender->narrowing;
    /* A short last packet may get through where the full ones do not. */
    if (arrived + sizeof(struct wire_header) >= flight->packet_size) {
        if (flight->packet_size > narrowing->doubt)
            narrowing->strikes = 0;
    } else if (lost && flight->packet_size > WIRE_MIN_PACKET &&
               flight->sent_at >= narrowing->last_strike) {
        narrowing->last_strike = now;
        narrowing->doubt = (uint16_t)narrower(flight->packet_size);
        if (++narrowing->strikes < STRIKES_TO_NARROW)
            return;
        sender_narrow(sender, narrowing->doubt, now);
        congestion_init(&sender->congestion);
    }
}

size_t sender_packet_size(const struct sender *sender, size_t most, nsec_t now)
{
    return now < sender->narrowing.until ? min_size(most, sender->narrowing.limit) : most;
}

/* ---- Acknowledgements ---- */

static bool first_hole(const struct sender *sender, struct range *within)
{
    within->start = seq_max(within->start, sender->acked);
    return ranges_first_hole(&sender->early, within);
}

static size_t count_missing(const struct sender *sender, uint64_t start, uint64_t end)
{
    size_t missing = 0;
    for (struct range hole = { start, end }; first_hole(sender, &hole);) {
        missing += hole.end - hole.start;
        hole = (struct range){ hole.end, end };
    }
    return missing;
}

/* Settles each byte that was sent before the echo: it has arrived, or it is lost. */
static OUTLINE void judge(struct sender *sender, struct block_cache *blocks, nsec_t now)
{
    sender->judge_at = NEVER;
    list_each (link, &sender->flights) {
        struct flight *flight = container_of(link, struct flight, link);
        if (mark_before(sender->echo, flight->mark))
            return;
        size_t size = min_size(flight->size, sender->echo - flight->mark);
        size_t missing = count_missing(sender, flight->start, flight->start + size);
        nsec_t overdue = flight->sent_at + sender->rtt.smooth + sender->reordering;
        if (missing && sender->reordering && now < overdue) {
            sender->judge_at = overdue;
            return;
        }
        note_fate(sender, flight, size - missing, missing, now);
        if (missing) {
            struct flight *copy = sender_prepare(blocks);
            if (!copy)
                return;
            *copy = (struct flight){ .start = flight->start, .size = (uint32_t)size };
            list_append(&sender->lost, &copy->link);
            congestion_shrink(&sender->congestion, missing, flight->mark, sender->mark);
            sender->reordering -= sender->reordering / 16;
        }
        advance(flight, size);
        if (flight->size)
            return;
        drop(blocks, flight);
    }
}

/* The answer is as good as one that was asked for. */
static void settle_all(struct sender *sender, struct block_cache *blocks)
{
    sender->urged = sender->mark;
    sender->judge_at = NEVER;
    list_each (link, &sender->flights)
        sender_unsent(blocks, container_of(link, struct flight, link));
    list_init(&sender->flights);
}

/* Learns from the flight that the new echo names. */
static void measure(struct sender *sender, uint32_t echo, nsec_t now)
{
    list_each (link, &sender->flights) {
        const struct flight *flight = container_of(link, struct flight, link);
        if (mark_before(flight->mark + flight->size, echo))
            continue;
        nsec_t took = now - flight->sent_at + 1;
        size_t in_flight = echo - flight->echo_then;
        rtt_sample(&sender->rtt, took);
        sender->pipe = (uint32_t)(in_flight * earlier(sender->rtt.least, took) / took);
        if (2 * max_size(in_flight, sender->mark - sender->echo) >= sender->congestion.window)
            congestion_grow(&sender->congestion, echo - sender->echo);
        return;
    }
}

void sender_hear(struct sender *sender, struct block_cache *blocks,
                 const struct wire_header *header, const struct ranges *early, nsec_t now)
{
    if (seq_before(header->ack, sender->acked) || mark_before(header->echo, sender->echo))
        return;
    sender->acked = header->ack;
    sender->limit = header->ack + (uint64_t)header->window * KIB;
    sender->share = (uint32_t)header->share * KIB;
    if (header->prefix.type & WIRE_LATE)
        sender->reordering = earlier(2 * sender->reordering + sender->rtt.smooth / 4 + 1,
                                     2 * (nsec_t)sender->rtt.smooth);
    if (header->prefix.type & WIRE_HOLES)
        return;
    if (early)
        sender->early = *early;
    else
        sender->early.count = 0;
    if (header->echo != sender->echo) {
        measure(sender, header->echo, now);
        sender->echo = header->echo;
        /* Probes of a closed window go on growing rarer. */
        if (header->window)
            sender->tries = 0;
    }
    if (sender->acked == sender->sent && sender->echo == sender->mark && !sender->narrowing.strikes)
        settle_all(sender, blocks);
    else
        judge(sender, blocks, now);
}

/* ---- Sending ---- */

/* The oldest bytes that are lost and still missing, or else the new ones. */
static struct range next_bytes(struct sender *sender, struct block_cache *blocks, uint64_t end)
{
    list_each (link, &sender->lost) {
        struct flight *flight = container_of(link, struct flight, link);
        struct range hole = { flight->start, flight->start + flight->size };
        if (first_hole(sender, &hole))
            return hole;
        drop(blocks, flight);
    }
    return (struct range){ sender->sent, seq_max(sender->sent, seq_min(end, sender->limit)) };
}

static size_t window_of(const struct sender *sender)
{
    return min_size(sender->congestion.window, (size_t)sender->share + sender->pipe);
}

static struct plan make_plan(const struct sender *sender, uint64_t start, size_t size)
{
    uint32_t mark = sender->mark + TRAIN_COST;
    size_t between_answers =
        min_size(window_of(sender),
                 max_size(sender->share, ANSWERS_PER_WINDOW * (size_t)SAFE_BURST)) /
        ANSWERS_PER_WINDOW;
    return (struct plan){
        .start = start,
        .size = size,
        .mark = mark,
        .urgent = start != sender->sent || start + size == sender->limit ||
                  (uint32_t)(mark + size - sender->urged) >= between_answers,
    };
}

bool sender_plan(struct sender *sender, struct block_cache *blocks, uint64_t end, size_t most,
                 struct plan *plan)
{
    struct range bytes = next_bytes(sender, blocks, end);
    size_t size = min_size(bytes.end - bytes.start, most);
    size_t window = window_of(sender), in_flight = sender->mark - sender->echo;
    size_t room = wire_align_down(window - min_size(in_flight, window));
    /* A train costs much the same whatever its size, so wait for room for a good one. */
    if (!size || !room || room < min_size(size, window / 2))
        return false;
    *plan = make_plan(sender, bytes.start, min_size(size, room));
    return true;
}

bool sender_plan_whole(const struct sender *sender, size_t size, struct plan *plan)
{
    if (!list_empty(&sender->lost) || seq_before(sender->limit, sender->sent + size) ||
        sender->mark - sender->echo + size > window_of(sender))
        return false;
    *plan = make_plan(sender, sender->sent, size);
    return true;
}

void sender_plan_probe(const struct sender *sender, struct plan *plan)
{
    /* If little is missing, the probe itself mends the loss. */
    size_t size = sender->sent - sender->acked;
    *plan = (struct plan){ .start = sender->acked,
                           .size = size <= PROBE_SIZE ? size : 0,
                           .mark = sender->mark + TRAIN_COST,
                           .urgent = true };
}

void sender_sent(struct sender *sender, struct flight *flight, const struct plan *plan, nsec_t now)
{
    *flight = (struct flight){
        .start = plan->start,
        .sent_at = now,
        .size = (uint32_t)plan->size,
        .mark = plan->mark,
        .echo_then = sender->echo,
        .packet_size =
            (uint32_t)min_size(plan->packet_size, plan->size + sizeof(struct wire_header)),
    };
    list_append(&sender->flights, &flight->link);
    uint64_t end = plan->start + plan->size;
    sender->sent = seq_max(sender->sent, end);
    sender->mark = plan->mark + flight->size;
    sender->last_sent = now;
    if (plan->urgent)
        sender->urged = sender->mark;

    struct flight *lost = first_of(&sender->lost);
    if (lost && plan->start - lost->start < lost->size)
        advance(lost, min_size(end - lost->start, lost->size));
}

/* ---- Time ---- */

static nsec_t probe_time(const struct sender *sender, uint64_t end)
{
    if (list_empty(&sender->flights) && sender->acked == end)
        return NEVER;
    return sender->last_sent + rtt_timeout(&sender->rtt, sender->tries);
}

nsec_t sender_deadline(const struct sender *sender, uint64_t end)
{
    return earlier(sender->judge_at, probe_time(sender, end));
}

/* Whether the last flight is empty, or only repeats the one before it. */
static bool adds_nothing(const struct sender *sender, const struct flight *last)
{
    if (!last->size || last == first_of(&sender->flights))
        return !last->size;
    const struct flight *before = container_of(last->link.prev, struct flight, link);
    return before->start == last->start && before->size == last->size;
}

bool sender_expire(struct sender *sender, struct block_cache *blocks, uint64_t end, nsec_t now)
{
    if (now >= sender->judge_at)
        judge(sender, blocks, now);
    if (now < probe_time(sender, end))
        return false;
    /* A long silence must not pile up lost probes. */
    struct flight *last = container_of(sender->flights.prev, struct flight, link);
    if (sender->tries > 1 && !list_empty(&sender->flights) && adds_nothing(sender, last) &&
        now - last->sent_at >= LONGEST_RETRY)
        drop(blocks, last);
    sender->tries += sender->tries < UINT8_MAX;
    sender->last_sent = now;
    return true;
}
