#include "psm/bulk/route.h"

#include <stdlib.h>

enum { SMALLEST_RANGE = 512 * KIB }; /* Each further range ends four times as high. */
enum { STREAM, DIRECT, WAYS };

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

enum bulk_way route_choose(struct route *route, size_t length)
{
    return contest_choose(contest_for(route, length), WAYS) == DIRECT ? BULK_DIRECT : BULK_STREAM;
}

void route_record(struct route *route, size_t length, enum bulk_way way, uint32_t cost)
{
    contest_record(contest_for(route, length), way == BULK_DIRECT ? DIRECT : STREAM, cost);
}
