#include "ptl_ips/timers.h"

#include <stdlib.h>

static void put(struct timers *timers, struct timer *timer, size_t place)
{
    timers->heap[place] = timer;
    timer->place = (uint32_t)place;
}

void timers_set(struct timers *timers, struct timer *timer, nsec_t at)
{
    struct timer **heap = timers->heap;
    size_t place = timer->place;
    for (; place && at < heap[(place - 1) / 2]->at; place = (place - 1) / 2)
        put(timers, heap[(place - 1) / 2], place);
    for (size_t child; (child = 2 * place + 1) < timers->count; place = child) {
        child += child + 1 < timers->count && heap[child + 1]->at < heap[child]->at;
        if (at <= heap[child]->at)
            break;
        put(timers, heap[child], place);
    }
    timer->at = at;
    put(timers, timer, place);
}

bool timers_reserve(struct timers *timers)
{
    if (timers->count == timers->capacity) {
        size_t capacity = 2 * timers->capacity + 16;
        struct timer **heap = reallocarray(timers->heap, capacity, sizeof(struct timer *));
        if (!heap)
            return false;
        timers->heap = heap;
        timers->capacity = capacity;
    }
    return true;
}

bool timers_add(struct timers *timers, struct timer *timer)
{
    if (!timers_reserve(timers))
        return false;
    timer->at = NEVER;
    put(timers, timer, timers->count++);
    return true;
}

void timers_remove(struct timers *timers, struct timer *timer)
{
    struct timer *last = timers->heap[--timers->count];
    if (last == timer)
        return;
    last->place = timer->place;
    timers_set(timers, last, last->at);
}

void timers_fini(struct timers *timers)
{
    free(timers->heap);
}
