#include "psm/route.h"

#include "base/compiler.h"
#include <stdlib.h>

enum {
    SMALLEST_RANGE = 128 * KIB, /* Each further range ends four times as high. */
    /* Transfers between trials: few while the contest is close, more each time the rival loses. */
    LEAST_PATIENCE = 16,
    MOST_PATIENCE = 512,
};

/* The rival takes over only if it is clearly better. */
static const float MARGIN = 0.92F;

bool route_prepare(struct route **route)
{
    if (!*route)
        *route = calloc(1, sizeof **route);
    return *route;
}

static struct contest *contest_for(struct route *route, size_t size)
{
    size_t range = 0;
    for (size_t end = SMALLEST_RANGE; size > end && range < ROUTE_SIZES - 1; end *= 4)
        range++;
    return &route->contests[range];
}

static float median(const struct way_record *record)
{
    float a = record->cost[0], b = record->cost[1], c = record->cost[2];
    float low = a < b ? a : b, high = a < b ? b : a;
    return c < low ? low : c > high ? high : c;
}

enum bulk_way route_choose(struct route *route, size_t size)
{
    struct contest *contest = contest_for(route, size);
    /* A leader that has fallen behind the rival's old times loses the benefit of patience. */
    bool slipping = median(&contest->rival) < MARGIN * median(&contest->leader);
    unsigned wait = LEAST_PATIENCE + (slipping ? 0U : contest->patience);
    bool trial = contest->since_trial >= wait;
    contest->since_trial += !trial;
    return contest->direct_leads != trial ? BULK_DIRECT : BULK_STREAM;
}

static void end_trial(struct contest *contest)
{
    contest->trial_samples = 0;
    contest->since_trial = 0;
    if (median(&contest->rival) >= MARGIN * median(&contest->leader)) {
        contest->patience = (uint16_t)min_size(4U * contest->patience + 64, MOST_PATIENCE);
        return;
    }
    struct way_record winner = contest->rival;
    contest->rival = contest->leader;
    contest->leader = winner;
    contest->direct_leads = !contest->direct_leads;
    contest->patience = 0;
}

void route_record(struct route *route, size_t size, enum bulk_way way, nsec_t started)
{
    /* Transfers overlap, so each is charged only the time since the one before it. */
    nsec_t now = clock_now();
    nsec_t since = started > route->last_ended ? started : route->last_ended;
    route->last_ended = now;
    if (started == NEVER)
        return;

    struct contest *contest = contest_for(route, size);
    bool is_rival = (way == BULK_DIRECT) != contest->direct_leads;
    struct way_record *record = is_rival ? &contest->rival : &contest->leader;
    record->cost[record->next] = (float)(now - since) / (float)size;
    record->next = (uint8_t)((record->next + 1) % ROUTE_SAMPLES);
    if (is_rival && contest->since_trial >= LEAST_PATIENCE &&
        ++contest->trial_samples == ROUTE_SAMPLES)
        end_trial(contest);
}
