/* Chooses how a peer's large messages travel, from what copying has cost lately.
 *
 * A stream copies each byte twice, once on each core, through the cache. Direct access copies it
 * once, in the kernel. The stream wins where the cores share a cache, and either may where they do
 * not. */
#ifndef PSM_ROUTE_H
#define PSM_ROUTE_H

#include "psm/fill.h"
#include "psm/settings.h"

enum { ROUTE_SIZES = 4 };

/* What has a contest to itself. */
struct traffic {
    size_t length;
    bool both_ways; /* The peer has a message of ours to take meanwhile. */
};

struct route {
    struct contest contests[2][ROUTE_SIZES];
    struct fills fills;
    /* Whether the peer is doing its share. */
    bool heard, sender_away;
    nsec_t heard_at;
};

/* Allocates *route if need be. Returns false if out of memory. */
bool route_prepare(struct route **route);
enum bulk_way route_choose(struct route *route, struct traffic traffic);

/* What all the copies of a byte have cost. */
void route_record(struct route *route, struct traffic traffic, enum bulk_way way, uint32_t cost);

#endif
