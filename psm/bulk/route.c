#include "psm/bulk/route.h"

#include <stdlib.h>

enum {
    SMALLEST_RANGE = 512 * KIB, /* Each further range ends four times as high. */
    /* Messages between trials: few at first, so that a short job gains too. */
    LEAST_PATIENCE = 24,
    MOST_PATIENCE = 768,
};

bool route_prepare(struct route **route)
{
    if (!*route)
        *route = calloc(1, sizeof **route);
    return *route;
}

static struct contest *contest_for(struct route *route, size_t length)
{
    size_t range = 0;
    for (size_t end = SMALLEST_RANGE; length > end && range < ROUTE_SIZES - 1; end *= 4)
        range++;
    return &route->contests[range];
}

/* The least, because interrupts and cold caches only ever add. 0 if there is no sample. */
static uint32_t cost_of(const struct costs *costs)
{
    uint32_t least = costs->samples[0];
    for (size_t i = 1; i < ROUTE_SAMPLES; i++)
        if (costs->samples[i] && costs->samples[i] < least)
            least = costs->samples[i];
    return least;
}

enum bulk_way route_choose(struct route *route, size_t length)
{
    struct contest *contest = contest_for(route, length);
    if (++contest->since_trial <= LEAST_PATIENCE + contest->patience) {
        uint32_t direct = cost_of(&contest->direct);
        contest->direct_leads = direct && direct < cost_of(&contest->stream);
        return contest->direct_leads ? BULK_DIRECT : BULK_STREAM;
    }
    if (contest->since_trial == LEAST_PATIENCE + contest->patience + ROUTE_SAMPLES) {
        contest->since_trial = 0;
        contest->patience =
            (unsigned)min_size(2 * (contest->patience + LEAST_PATIENCE), MOST_PATIENCE);
    }
    return contest->direct_leads ? BULK_STREAM : BULK_DIRECT;
}

void route_record(struct route *route, size_t length, enum bulk_way way, uint32_t cost)
{
    struct contest *contest = contest_for(route, length);
    struct costs *costs = way == BULK_DIRECT ? &contest->direct : &contest->stream;
    costs->samples[costs->next] = cost;
    costs->next = (costs->next + 1) % ROUTE_SAMPLES;
}
