/* Which host each rank runs on. */
#ifndef MPSPAWN_PLACEMENT_H
#define MPSPAWN_PLACEMENT_H

#include "mpspawn/hosts.h"

struct placement {
    int size;
    int host_count; /* Of those that have ranks. */
    const struct host *hosts[MAX_HOSTS];
    int host_of[MAX_RANKS];
};

struct placement_rules {
    int size;     /* 0: a rank for each slot. */
    int per_host; /* Replaces every host's slots, unless it is 0. */
    bool by_host; /* Deal ranks out one at a time, instead of filling a host first. */
};

/* On failure it has called explain. The placement points into hosts. */
bool place_ranks(struct placement *placement, const struct hosts *hosts,
                 const struct placement_rules *rules);

/* Writes PMI_process_mapping. False if it does not fit. */
bool placement_describe(const struct placement *placement, char *text, size_t size);

#endif
