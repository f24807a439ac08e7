#include "psm/fill.h"

#include "psm/endpoint.h"

enum {
    /* Timing a copy costs as much as a few more kilobytes. */
    COPIES_PER_SAMPLE = 16,
    LONGER_FRAME = 8 * KIB,
    /* Little of such a message would stay in the cache for the application to read. */
    HUGE_MESSAGE = 8 * MIB,
    FRAME_SURCHARGE = 35,
};

struct turn {
    struct contest *contest;
    enum copy_way way;
    nsec_t started; /* 0 unless this copy is timed. */
};

/* The fences keep earlier stores out of the time, and the copy's last ones in it. */
static struct turn begin_turn(struct contest *contest)
{
    struct turn turn = { contest, contest_choose(contest, COPY_WAYS, CONTEST_SAMPLES), 0 };
    if (turn.way != contest->leader || contest->since_trial % COPIES_PER_SAMPLE == 1) {
        atomic_thread_fence(memory_order_seq_cst);
        turn.started = clock_now();
    }
    return turn;
}

/* Bytes that pass the cache cost their reader more too, which the surcharge stands for. */
static void end_turn(const struct turn *turn, size_t size, uint32_t surcharge_percent)
{
    if (!turn->started || !size)
        return;
    atomic_thread_fence(memory_order_seq_cst);
    uint32_t cost = copy_cost(turn->started, size);
    if (turn->way == COPY_PAST_CACHE)
        cost += (uint32_t)((uint64_t)cost * surcharge_percent / 100);
    contest_record(turn->contest, turn->way, cost);
}

static size_t fill_by(enum copy_way way, skua_ep *ep, void *frame, const struct user_data *from,
                      size_t offset, size_t size)
{
    if (way == COPY_WHOLE || (from->pack && size > sizeof ep->stage))
        return copy_from_user(frame, from, offset, size);
    if (from->pack)
        size = copy_from_user(ep->stage, from, offset, size);
    copy_by(way, frame, from->pack ? ep->stage : (const char *)from->data + offset, size);
    return size;
}

OUTLINE size_t fill_long(skua_epaddr *peer, void *frame, const struct user_data *from,
                         size_t offset, size_t size)
{
    if (!peer->link->ops->shares_frames || !route_prepare(&peer->route))
        return copy_from_user(frame, from, offset, size);
    struct fills *fills = &peer->route->fills;
    struct turn turn = begin_turn(from->pack            ? &fills->packed
                                  : size < LONGER_FRAME ? &fills->shorter
                                                        : &fills->longer);
    size = fill_by(turn.way, peer->ep, frame, from, offset, size);
    end_turn(&turn, size, FRAME_SURCHARGE);
    return size;
}

OUTLINE void fill_with_many_bytes(skua_epaddr *peer, void *frame, const void *from, size_t size)
{
    if (size > COPY_PIECE)
        fill_long(peer, frame, &(struct user_data){ .data = from }, 0, size);
    else
        memcpy(frame, from, size);
}

void drain_frame(skua_epaddr *peer, const struct user_buffer *to, size_t offset, const void *frame,
                 size_t size, size_t length)
{
    if (length < HUGE_MESSAGE || to->unpack || size < LONGER_FRAME ||
        !route_prepare(&peer->route)) {
        copy_to_user(to, offset, frame, size);
        return;
    }
    struct turn turn = begin_turn(&peer->route->fills.huge_receives);
    copy_by(turn.way, (char *)to->buffer + offset, frame, size);
    end_turn(&turn, size, 0);
}
