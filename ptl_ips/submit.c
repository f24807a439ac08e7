/* Takes frames from the engine. A lone frame leaves at once, and so do the first few of a burst;
 * the rest share trains, and the last of those leaves at the next poll. */
#include "ptl_ips/conn.h"

enum {
    MOST_UNSENT = 256 * KIB,
    LEAST_PROMPT = 2,
    MOST_PROMPT = 64,
};

/* A frame that comes this long after the one before it is alone. */
#define BURST_GAP (5 * USEC)
#define LONGEST_HOLD (100 * USEC)

void burst_init(struct burst *burst)
{
    *burst = (struct burst){ .number = 1, .prompt = LEAST_PROMPT, .held_since = NEVER };
}

/* An application that goes off to compute after a burst leaves its tail to the helper thread, which
 * is slow to come. So it gets more prompt frames, until it polls after its bursts again. */
void burst_end(struct ips *ips)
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

static void submit(struct ips *ips, struct flow *flow, bool may_wait)
{
    struct burst *burst = &ips->burst;
    /* Time spent copying a large frame is no pause, so allow for it at 1 GB/s. */
    nsec_t copying = earlier(flow->sendq.end - flow->sender.sent, WIRE_MAX_RECORD);
    if (ips_read_clock(ips) - burst->last_frame > BURST_GAP + copying && !ips->upcalls)
        burst_end(ips);
    if (flow->burst_number != burst->number) {
        flow->burst_number = burst->number;
        flow->burst_frames = 0;
    }
    burst->was_long |= ++flow->burst_frames >= burst->prompt;
    if (!may_wait || flow->burst_frames <= burst->prompt) {
        output_flow(ips, flow, false);
    } else {
        enlist(&ips->sending, &flow->sending_link);
        burst->held_since = earlier(burst->held_since, ips->now);
        if (ips->now - burst->held_since > LONGEST_HOLD)
            output_all(ips);
        else if (flow->sendq.end - flow->sender.sent >= ips->link->max_train / 2)
            output_flow(ips, flow, true);
    }
    burst->last_frame = ips->cadence.last_traffic = ips->now;
    ips->cadence.stride = 0;
    ptl_need_tending(&ips->ptl);
}

/* The flow, if it takes another frame now. */
static struct flow *flow_with_room(struct ips *ips, struct conn *conn)
{
    struct flow *flow = flow_wake(ips, conn);
    return flow && flow->sendq.end - flow->sender.sent < MOST_UNSENT ? flow : NULL;
}

void *ips_reserve(struct ptl_link *link, size_t *size)
{
    struct ips *ips = ips_of(link->ptl);
    struct flow *flow = flow_with_room(ips, conn_of(link));
    *size = min_size(*size, WIRE_MAX_FRAME);
    return flow ? sendq_reserve(&flow->sendq, &ips->blocks, *size) : NULL;
}

void ips_commit(struct ptl_link *link, size_t size)
{
    struct flow *flow = conn_of(link)->flow;
    sendq_commit(&flow->sendq, size);
    submit(ips_of(link->ptl), flow, true);
}

size_t ips_lend(struct ptl_link *link, const void *head, size_t head_size, const void *data,
                size_t size, struct ptl_op *op)
{
    struct ips *ips = ips_of(link->ptl);
    struct flow *flow = flow_with_room(ips, conn_of(link));
    void *room = flow ? sendq_reserve(&flow->sendq, &ips->blocks, head_size) : NULL;
    if (!room)
        return 0;
    memcpy(room, head, head_size);
    size_t taken = min_size(size, output_train_size(ips, flow) - wire_record_size(head_size));
    sendq_commit_loan(&flow->sendq, head_size, data, taken, op);
    /* The lender waits for the acknowledgement of its last bytes. */
    if (taken == size)
        flow->urge_at = flow->sendq.end;
    submit(ips, flow, false);
    return taken;
}

bool ips_flushed(struct ptl_link *link)
{
    const struct flow *flow = conn_of(link)->flow;
    return !flow || flow->sender.acked == flow->sendq.end;
}
