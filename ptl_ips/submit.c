/* Takes frames from the engine. A lone frame leaves at once, and so do the first few of a burst;
 * the rest share trains, and the last of those leaves at the next poll. */
#include "ptl_ips/conn.h"

enum {
    MOST_UNSENT = 256 * KIB,
    LEAST_PROMPT = 2,
    MOST_PROMPT = 64,
};

/* A frame that comes this long after the one before it is alone. */
constexpr nsec_t BURST_GAP = 5 * USEC;
constexpr nsec_t LONGEST_HOLD = 100 * USEC;

void burst_init(struct burst *burst)
{
    *burst = (struct burst){ .number = 1, .prompt = LEAST_PROMPT, .held_since = NEVER };
}

/* An application that goes off to compute after a burst leaves its tail to the helper thread, which
 * is slow to come. So it gets more prompt frames, until it polls after its bursts again. */
OUTLINE void burst_end(struct ips *ips)
{
    struct burst *burst = &ips->burst;
    bool was_away = ips->now - burst->last_frame > LONGEST_HOLD;
    if (was_away && burst->held_since != NEVER)
        burst->prompt = (unsigned)min_size(2UL * burst->prompt, MOST_PROMPT);
    else if (!was_away && burst->was_long)
        burst->prompt -= burst->prompt > LEAST_PROMPT;
    burst->was_long = false;
    burst->number++;
    output_all(ips);
}

/* Returns whether the frame is one of those that leave at once. */
static bool join_burst(struct ips *ips, struct flow *flow)
{
    struct burst *burst = &ips->burst;
    /* Time spent copying a large frame is no pause, so allow for it at 1 GB/s. */
    nsec_t copying = earlier(flow->sendq.end - flow->sender.sent, WIRE_MAX_RECORD);
    bool paused = ips_read_clock(ips) - burst->last_frame > BURST_GAP + copying;
    if (paused && burst->frames && !ips->upcalls)
        burst_end(ips);
    burst->frames++;
    if (flow->burst_number != burst->number) {
        flow->burst_number = burst->number;
        flow->burst_frames = 0;
    }
    if (flow->conn->link.unhurried)
        return false;
    burst->was_long |= ++flow->burst_frames >= burst->prompt;
    return flow->burst_frames <= burst->prompt;
}

static void hold(struct ips *ips, struct flow *flow)
{
    struct burst *burst = &ips->burst;
    enlist(&ips->sending, &flow->sending_link);
    burst->held_since = earlier(burst->held_since, ips->now);
    if (ips->now - burst->held_since > LONGEST_HOLD)
        output_all(ips);
    else if (flow->sendq.end - flow->sender.sent >= ips->link->max_train / 2)
        output_flow(ips, flow, true);
}

static void end_frame(struct ips *ips)
{
    ips->burst.last_frame = ips->cadence.last_traffic = ips->now;
    ips->cadence.stride = 0;
    ptl_need_tending(&ips->ptl);
}

/* The flow, if it takes another frame now. */
static struct flow *flow_with_room(struct ips *ips, struct conn *conn)
{
    struct flow *flow = flow_wake(ips, conn);
    return flow && flow->sendq.end - flow->sender.sent < MOST_UNSENT ? flow : nullptr;
}

FLATTEN void *ips_reserve(struct ptl_link *link, size_t *size)
{
    struct ips *ips = ips_of(link->ptl);
    struct flow *flow = flow_with_room(ips, conn_of(link));
    *size = min_size(*size, WIRE_MAX_FRAME);
    return flow ? sendq_reserve(&flow->sendq, &ips->blocks, *size) : nullptr;
}

FLATTEN void ips_commit(struct ptl_link *link, size_t size)
{
    struct ips *ips = ips_of(link->ptl);
    struct flow *flow = conn_of(link)->flow;
    const void *record = sendq_commit(&flow->sendq, size);
    if (!join_burst(ips, flow))
        hold(ips, flow);
    else if (!output_alone(ips, flow, record, wire_record_size(size)))
        output_flow(ips, flow, false);
    else if (ips->burst.frames > 1)
        ips_read_clock(ips); /* Sending is no pause either. Most first frames have no second. */
    end_frame(ips);
}

size_t ips_lend(struct ptl_link *link, const void *head, size_t head_size, const void *data,
                size_t size, struct ptl_op *op)
{
    struct ips *ips = ips_of(link->ptl);
    struct flow *flow = flow_with_room(ips, conn_of(link));
    void *room = flow ? sendq_reserve(&flow->sendq, &ips->blocks, head_size) : nullptr;
    if (!room)
        return 0;
    memcpy(room, head, head_size);
    size_t taken = min_size(size, output_train_size(ips, flow) - wire_record_size(head_size));
    sendq_commit_loan(&flow->sendq, head_size, data, taken, op);
    /* The lender waits for the acknowledgement of its last bytes. */
    if (taken == size)
        flow->urge_at = flow->sendq.end;
    join_burst(ips, flow);
    output_flow(ips, flow, false);
    end_frame(ips);
    return taken;
}

bool ips_flushed(struct ptl_link *link)
{
    const struct flow *flow = conn_of(link)->flow;
    return !flow || flow->sender.acked == flow->sendq.end;
}
