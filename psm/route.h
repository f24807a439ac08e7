/* Chooses how a peer's large messages travel, by timing them.
 *
 * Two cores that share a cache stream fastest through it. Two that do not may do better to copy
 * half each, directly. Neither the topology nor the answer need stay the same, so the way that is
 * behind gets a short trial now and then. */
#ifndef PSM_ROUTE_H
#define PSM_ROUTE_H

#include "base/clock.h"
#include "psm/settings.h"

enum { ROUTE_SIZES = 5, ROUTE_SAMPLES = 3 };

struct way_record {
    float cost[ROUTE_SAMPLES]; /* Of the latest transfers, in nanoseconds a byte. */
    uint8_t next;
};

/* For one range of sizes. */
struct contest {
    struct way_record leader, rival;
    bool direct_leads;
    uint8_t trial_samples;
    uint16_t since_trial, patience;
};

struct route {
    struct contest contests[ROUTE_SIZES];
    nsec_t last_ended;
    /* Whether the peer is doing its share. */
    bool heard, sender_away;
    nsec_t heard_at;
};

/* Allocates *route if need be. Returns false if out of memory. */
bool route_prepare(struct route **route);
enum bulk_way route_choose(struct route *route, size_t size);
/* A transfer has just ended. started is NEVER if its time says nothing about its way. */
void route_record(struct route *route, size_t size, enum bulk_way way, nsec_t started);

#endif
