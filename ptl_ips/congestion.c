/* The window shrinks in proportion to what is lost. A stray loss then costs little, while a queue
 * that overflows still halves the window in one round trip. */
#include "ptl_ips/congestion.h"

enum {
    FIRST_WINDOW = 128 * KIB,
    LEAST_WINDOW = 2 * KIB,
    /* Each round trip adds a step, which evens out rivals, and a fraction, which fills long pipes.
     */
    STEP = KIB,
    FRACTION = 32,
    LOSS_WEIGHT = 2,
};

constexpr nsec_t UNMEASURED_TIMEOUT = 2 * MSEC;
constexpr nsec_t LEAST_SLACK = 100 * USEC;

void rtt_sample(struct rtt *rtt, nsec_t sample)
{
    uint32_t time = (uint32_t)earlier(sample, SEC) | 1;
    if (!rtt->smooth) {
        *rtt = rtt_guess(time);
        return;
    }
    uint32_t error = time > rtt->smooth ? time - rtt->smooth : rtt->smooth - time;
    rtt->spread = rtt->spread - rtt->spread / 4 + error / 4;
    rtt->smooth = rtt->smooth - rtt->smooth / 8 + time / 8;
    /* The least creeps upwards, in case the path has become longer. */
    rtt->least = (uint32_t)earlier(time, rtt->least + rtt->least / 1024 + 1);
}

nsec_t rtt_timeout(const struct rtt *rtt, unsigned tries)
{
    nsec_t slack = max_size(4 * (nsec_t)rtt->spread, LEAST_SLACK);
    nsec_t first = rtt->smooth ? rtt->smooth + slack + ACK_DELAY : UNMEASURED_TIMEOUT;
    return earlier(first << min_size(tries, 16), LONGEST_RETRY);
}

void congestion_init(struct congestion *congestion)
{
    *congestion = (struct congestion){ .window = FIRST_WINDOW };
}

void congestion_grow(struct congestion *congestion, size_t bytes)
{
    size_t window = congestion->window;
    size_t gain = congestion->has_lost ? bytes * (STEP + window / FRACTION) / window : bytes;
    congestion->window = (uint32_t)min_size(window + gain, WIRE_MAX_HELD);
}

void congestion_shrink(struct congestion *congestion, size_t bytes, uint32_t mark,
                       uint32_t next_mark)
{
    /* Marks wrap, so an end that seems to lie ahead of the sender is long past. */
    if (!congestion->has_lost || !mark_before(mark, congestion->round_end) ||
        mark_before(next_mark, congestion->round_end)) {
        congestion->floor = (uint32_t)max_size(congestion->window / 2, LEAST_WINDOW);
        congestion->round_end = next_mark;
        congestion->has_lost = true;
    }
    congestion->window -=
        (uint32_t)min_size(LOSS_WEIGHT * bytes, congestion->window - congestion->floor);
}
