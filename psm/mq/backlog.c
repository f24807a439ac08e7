#include "psm/mq/backlog.h"

#include "psm/frame.h"
#include "psm/outbox.h"

enum { MOST_STEPS = 4 };

static void restrain(skua_epaddr *peer, uint32_t steps)
{
    peer->restraint = (uint16_t)steps;
    outbox_post(peer, &(struct frame_head){ .opcode = OP_RESTRAINT, .value = steps },
                sizeof(struct frame_head));
}

void backlog_grow(skua_epaddr *peer, size_t size)
{
    peer->backlog += size;
    uint32_t steps = (uint32_t)min_size(peer->backlog / BACKLOG_STEP, MOST_STEPS);
    if (steps > peer->restraint)
        restrain(peer, steps);
}

void backlog_shrink(skua_epaddr *peer, size_t size)
{
    peer->backlog -= size;
    if (peer->restraint && peer->backlog < BACKLOG_STEP / 2)
        restrain(peer, 0);
}

static void allow_one_frame(skua_epaddr *peer)
{
    size_t most = peer->link->stream_frame - sizeof(struct frame_tagged);
    peer->one_frame_limit = (uint32_t)min_size(peer->eager_limit, most);
}

void backlog_on_restraint(skua_epaddr *peer, uint32_t steps)
{
    size_t limit = steps < MOST_STEPS ? peer->link->eager_limit >> 2 * steps : 0;
    peer->eager_limit = (uint32_t)max_size(limit, PTL_MIN_FRAME);
    allow_one_frame(peer);
}

/* A sender that never polls would never hear that it is restrained. A limit of 0 takes its next
 * send off the fast path. */
void ptl_sent_much(struct ptl_link *link)
{
    skua_epaddr *peer = link->peer;
    if (peer->polls_seen == peer->ep->polls)
        peer->one_frame_limit = 0;
    peer->polls_seen = peer->ep->polls;
}

bool backlog_forces_poll(skua_epaddr *peer)
{
    if (likely(peer->one_frame_limit))
        return false;
    allow_one_frame(peer);
    peer->ep->thorough = true;
    return peer->polls_seen == peer->ep->polls;
}
