#include "psm/backlog.h"

#include "psm/frame.h"
#include "psm/outbox.h"

enum { MOST_STEPS = 4 };

static void restrain(skua_epaddr *peer, uint32_t steps)
{
    peer->restraint = steps;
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

void backlog_on_restraint(skua_epaddr *peer, uint32_t steps)
{
    const struct ptl_link *link = peer->link;
    size_t limit = steps < MOST_STEPS ? link->eager_limit >> 2 * steps : 0;
    peer->eager_limit = (uint32_t)max_size(limit, PTL_MIN_FRAME);
    peer->one_frame_limit =
        (uint32_t)min_size(peer->eager_limit, link->stream_frame - sizeof(struct frame_tagged));
}
