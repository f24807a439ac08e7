#include "psm/bulk/route.h"

#include <stdlib.h>

enum { SMALLEST_RANGE = 512 * KIB }; /* Each further range ends four times as high. */
enum { TRIAL_LENGTH = 8 }; /* Either way takes several messages to get its data into the caches. */
enum { STREAM, DIRECT, WAYS };

bool route_prepare(struct route **route)
{
    if (!*route)
        *route = calloc(1, sizeof **route);
    return *route;
}

static struct contest *contest_for(struct route *route, struct traffic traffic)
{
    size_t range = 0;
    for (size_t end = SMALLEST_RANGE; traffic.length > end && range < ROUTE_SIZES - 1; end *= 4)
        range++;
    return &route->contests[traffic.both_ways][range];
}

enum bulk_way route_choose(struct route *route, struct traffic traffic)
{
    unsigned way = contest_choose(contest_for(route, traffic), WAYS, TRIAL_LENGTH);
    return way == DIRECT ? BULK_DIRECT : BULK_STREAM;
}

void route_record(struct route *route, struct traffic traffic, enum bulk_way way, uint32_t cost)
{
    /* Two streams through the cache go on getting quicker for longer than a trial lasts. */
    if (way == BULK_DIRECT && traffic.both_ways && route->fills.longer.leader != COPY_PAST_CACHE)
        cost += cost / 3;
    contest_record(contest_for(route, traffic), way == BULK_DIRECT ? DIRECT : STREAM, cost);
}
