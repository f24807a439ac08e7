/* Chooses how a peer's large messages travel, from what copying has cost lately.
 *
 * A stream copies each byte twice, once on each core, through the cache. Direct access copies it
 * once, in the kernel. The stream wins where the cores share a cache, and either may where they do
 * not. That can change in mid-run, so the way that is behind gets a short trial now and then. */
#ifndef PSM_ROUTE_H
#define PSM_ROUTE_H

#include "base/clock.h"
#include "base/compiler.h"
#include "psm/settings.h"

enum { ROUTE_SIZES = 4, ROUTE_SAMPLES = 3 };

/* The latest costs of one way. */
struct costs {
    uint32_t samples[ROUTE_SAMPLES];
    unsigned next;
};

/* For one range of message sizes. */
struct contest {
    struct costs stream, direct;
    unsigned since_trial, patience;
    bool direct_leads;
};

struct route {
    struct contest contests[ROUTE_SIZES];
    /* Whether the peer is doing its share. */
    bool heard, sender_away;
    nsec_t heard_at;
};

/* Allocates *route if need be. Returns false if out of memory. */
bool route_prepare(struct route **route);
enum bulk_way route_choose(struct route *route, size_t length);

/* Picoseconds for each byte of a copy that began at started and has just ended. Never 0. */
static inline uint32_t copy_cost(nsec_t started, size_t size)
{
    return (uint32_t)min_size(1000 * (clock_now() - started) / size + 1, UINT32_MAX / 2);
}

/* What all the copies of a byte have cost, in a message of this length. */
void route_record(struct route *route, size_t length, enum bulk_way way, uint32_t cost);

#endif
