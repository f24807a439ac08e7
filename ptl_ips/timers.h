/* A heap of deadlines. */
#ifndef PTL_IPS_TIMERS_H
#define PTL_IPS_TIMERS_H

#include "base/clock.h"

/* Packed, as every idle peer has one. */
struct __attribute__((packed, aligned(4))) timer {
    nsec_t at;
    uint32_t place;
};

struct timers {
    struct timer **heap; /* The first is due soonest. */
    size_t count, capacity;
};

/* Makes sure that the next timers_add succeeds. False if out of memory. */
bool timers_reserve(struct timers *timers);
/* Adds a timer that is set to NEVER. False if out of memory. */
bool timers_add(struct timers *timers, struct timer *timer);
void timers_remove(struct timers *timers, struct timer *timer);
void timers_set(struct timers *timers, struct timer *timer, nsec_t at);
void timers_fini(struct timers *timers);

static inline nsec_t timers_next(const struct timers *timers)
{
    return timers->count ? timers->heap[0]->at : NEVER;
}

#endif
