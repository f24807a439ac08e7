/* Sums the counters that SKUA_STATS makes each endpoint write as it closes. */
#ifndef MPSPAWN_STATS_H
#define MPSPAWN_STATS_H

#include "mpspawn/hosts.h"
#include <stdint.h>

enum { MAX_COUNTERS = 512, COUNTER_NAME_SIZE = 96 };

/* It starts as all zero. */
struct stats {
    int count;
    struct counter {
        char name[COUNTER_NAME_SIZE]; /* With its transport. */
        uint64_t sum;
    } counters[MAX_COUNTERS];
    int ranks; /* How many have been heard. */
    bool heard[MAX_RANKS];
};

/* If a counter ends this line of a rank's, adds it. Returns the length of what else is there. */
size_t stats_take(struct stats *stats, int rank, const char *line, size_t length);

void stats_sort(struct stats *stats);

#endif
