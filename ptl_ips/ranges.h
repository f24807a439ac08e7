/* The parts of a stream that arrived beyond a hole. */
#ifndef PTL_IPS_RANGES_H
#define PTL_IPS_RANGES_H

#include "ptl_ips/wire.h"

struct range {
    uint64_t start, end;
};

/* In rising order, and never touching. */
struct ranges {
    size_t count;
    struct range at[WIRE_MAX_RANGES];
};

/* Returns false, and changes nothing, if there is no room. */
bool ranges_add(struct ranges *ranges, struct range range);

/* Removes the ranges that follow on from position with no hole, and returns where they end. */
uint64_t ranges_absorb(struct ranges *ranges, uint64_t position);

/* Narrows *within to its first hole, or returns false if it has none. */
bool ranges_first_hole(const struct ranges *ranges, struct range *within);

#endif
