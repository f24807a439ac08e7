/* What a sender has learnt of the path: its round trip, and how much it carries. */
#ifndef PTL_IPS_CONGESTION_H
#define PTL_IPS_CONGESTION_H

#include "base/clock.h"
#include "ptl_ips/wire.h"

/* A receiver may wait this long for a packet that its acknowledgement can ride on. */
constexpr nsec_t ACK_DELAY = 100 * USEC;
constexpr nsec_t LONGEST_RETRY = 250 * MSEC;

/* In nanoseconds; smooth is 0 before the first sample. */
struct rtt {
    uint32_t smooth, spread, least;
};

/* All that one figure tells. */
static inline struct rtt rtt_guess(uint32_t time)
{
    return (struct rtt){ .smooth = time, .spread = time / 2, .least = time };
}

void rtt_sample(struct rtt *rtt, nsec_t sample);
/* How long to wait for an answer, after so many tries that had none. */
nsec_t rtt_timeout(const struct rtt *rtt, unsigned tries);

struct congestion {
    uint32_t window;    /* Bytes that may be in flight. */
    uint32_t floor;     /* Losses of one round trip take the window no lower. */
    uint32_t round_end; /* The mark that ends that round trip. */
    bool has_lost;
};

void congestion_init(struct congestion *congestion);
/* For bytes that arrived while the window was what held the sender back. */
void congestion_grow(struct congestion *congestion, size_t bytes);
/* The lost bytes were sent at mark; next_mark is where the sender is now. */
void congestion_shrink(struct congestion *congestion, size_t bytes, uint32_t mark,
                       uint32_t next_mark);

#endif
