/* RDMA as a whole: opening, progress, events and counters. */
#include "ptl_ips/verbs/rdma/state.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

static bool any_rail_has_rdma(const struct rdma_params *params)
{
    for (size_t i = 0; i < params->rail_count; i++)
        if (rail_has_rdma(&params->rails[i]))
            return true;
    return false;
}

/* Other processes share the device. */
static size_t most_pairs(const struct rdma_params *params)
{
    size_t most = params->may_pin && any_rail_has_rdma(params) ? params->most_pairs : 0;
    for (size_t i = 0; i < params->rail_count; i++)
        most = min_size(most, (size_t)params->rails[i].limits.max_qp / 4);
    return most;
}

/* The link's rings may have half of the limit. */
static size_t largest_piece(const struct rdma_params *params)
{
    struct rlimit limit = {};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    size_t fitting = min_size(limit.rlim_cur / 2 / PIECE_WINDOW, LARGEST_PIECE);
    for (size_t i = 0; i < params->rail_count; i++)
        fitting = min_size(fitting, params->rails[i].limits.max_mr_size);
    return max_size(fitting / WORTH_PINNING, 1) * WORTH_PINNING;
}

struct rdma *rdma_open(const struct rdma_params *params)
{
    struct rdma *rdma = malloc(sizeof *rdma);
    if (!rdma)
        return nullptr;
    *rdma = (struct rdma){
        .params = *params,
        .most_pairs = most_pairs(params),
        .largest_piece = largest_piece(params),
        .repeat_at = NEVER,
        .sweep_at = NEVER,
        .job_pool.size = sizeof(struct rdma_job),
        .chunk_pool.size = sizeof(struct chunk),
        .pin_pool.size = sizeof(struct pin),
    };
    for (size_t i = 0; i < params->rail_count; i++)
        rdma->tracks[i].rail = &params->rails[i];
    list_init(&rdma->partners);
    list_init(&rdma->stalled);
    list_init(&rdma->questions);
    list_init(&rdma->ended_jobs);
    list_init(&rdma->overlapping_regions);
    if (lookup_init(&rdma->partner_table) && lookup_init(&rdma->question_table) &&
        lookup_init(&rdma->lane_table) && lookup_init(&rdma->exposure_table) &&
        lookup_init(&rdma->region_table) && lookup_init(&rdma->pin_table))
        return rdma;
    rdma_close(rdma);
    return nullptr;
}

void rdma_close(struct rdma *rdma)
{
    for (size_t i = 0; i < rdma->params.rail_count; i++)
        track_close(&rdma->tracks[i]);
    lookup_fini(&rdma->partner_table);
    lookup_fini(&rdma->question_table);
    lookup_fini(&rdma->lane_table);
    lookup_fini(&rdma->exposure_table);
    lookup_fini(&rdma->region_table);
    lookup_fini(&rdma->pin_table);
    pool_fini(&rdma->job_pool);
    pool_fini(&rdma->chunk_pool);
    pool_fini(&rdma->pin_pool);
    free(rdma);
}

/* ---- Progress ---- */

static nsec_t next_timer(const struct rdma *rdma)
{
    return earlier(rdma->repeat_at, rdma->sweep_at);
}

/* Does all but tell the engine. Returns how many completions there were. */
static int work(struct rdma *rdma, bool with_timers)
{
    int cancel = cancel_off(), completions = 0;
    for (size_t i = 0; i < rdma->params.rail_count; i++)
        completions += track_reap(rdma, &rdma->tracks[i]);
    nsec_t now = with_timers ? clock_now() : 0;
    if (now >= rdma->repeat_at)
        questions_repeat(rdma, now);
    if (now >= rdma->sweep_at)
        partners_sweep(rdma, now);
    jobs_resume(rdma);
    cancel_restore(cancel);
    return completions;
}

static bool is_busy(const struct rdma *rdma)
{
    for (size_t i = 0; i < rdma->params.rail_count; i++)
        if (rdma->tracks[i].load && !rdma->tracks[i].broken)
            return true;
    return !list_empty(&rdma->stalled) || !list_empty(&rdma->ended_jobs);
}

int rdma_poll(struct rdma *rdma, bool thorough)
{
    if (likely(list_empty(&rdma->partners)) || !(thorough || is_busy(rdma)))
        return 0;
    nsec_t due = next_timer(rdma);
    int events = work(rdma, thorough || rdma->repeat_at != NEVER);
    if (next_timer(rdma) < due)
        ptl_need_tending(rdma->params.ptl);
    return events + jobs_report(rdma);
}

/* A completion from before the queue was armed raises no event, so the work comes after. */
nsec_t rdma_tend(struct rdma *rdma)
{
    if (list_empty(&rdma->partners))
        return NEVER;
    int cancel = cancel_off();
    bool armed = true;
    for (size_t i = 0; i < rdma->params.rail_count; i++)
        armed &= track_arm(&rdma->tracks[i]);
    cancel_restore(cancel);
    if (work(rdma, true))
        return 0;
    return earlier(next_timer(rdma), armed ? NEVER : clock_now() + MSEC);
}

nsec_t rdma_arm(struct rdma *rdma)
{
    nsec_t next = rdma_tend(rdma);
    return list_empty(&rdma->ended_jobs) ? next : 0;
}

/* A dock that fails is left to its caller, whose lane fails too. */
void rdma_on_event(struct rdma *rdma, size_t rail, const struct ibv_async_event *event)
{
    struct track *track = &rdma->tracks[rail];
    enum ibv_event_type type = event->event_type;
    track->broken |= type == IBV_EVENT_DEVICE_FATAL ||
                     (type == IBV_EVENT_CQ_ERR && event->element.cq == track->cq);
    int cancel = cancel_off();
    if (!track_is_usable(track))
        lanes_break(rdma, track, nullptr);
    else if (type == IBV_EVENT_QP_FATAL)
        lanes_break(rdma, track, event->element.qp);
    cancel_restore(cancel);
}

/* ---- Looking inside ---- */

void rdma_counters(struct rdma *rdma, skua_counter_visitor *visit, void *context)
{
    static_assert(MAX_RAILS == 4, "each rail has a name here");
    static const char *const names[RDMA_COUNTERS] = {
        [RDMA_READ_BYTES] = "rdma_read_bytes",
        [RDMA_WRITE_BYTES] = "rdma_write_bytes",
        [RDMA_BOUNCED_BYTES] = "rdma_bounced_bytes",
        [RDMA_RAIL_BYTES] = "rdma_rail0_bytes",
        [RDMA_RAIL_BYTES + 1] = "rdma_rail1_bytes",
        [RDMA_RAIL_BYTES + 2] = "rdma_rail2_bytes",
        [RDMA_RAIL_BYTES + 3] = "rdma_rail3_bytes",
        [RDMA_DOORBELLS] = "rdma_doorbells",
        [RDMA_COMPLETIONS] = "rdma_completions",
        [RDMA_REGISTRATIONS] = "rdma_registrations",
        [RDMA_REGISTRATIONS_REFUSED] = "rdma_registrations_refused",
        [RDMA_PAIRS_MADE] = "rdma_pairs_made",
        [RDMA_PAIRS_DESTROYED] = "rdma_pairs_destroyed",
        [RDMA_LANES_BROKEN] = "rdma_lanes_broken",
        [RDMA_FAILURES] = "rdma_failures",
    };
    for (size_t i = 0; i < RDMA_COUNTERS; i++)
        visit(context, rdma->params.ptl->ops->name, names[i], rdma->counters[i]);
}

void rdma_describe(struct rdma *rdma, skua_fact_visitor *visit, void *context)
{
    char text[128];
    snprintf(text, sizeof text, "up to %zu queue pairs each way, in pieces of up to %zu KiB",
             rdma->most_pairs, rdma->largest_piece / KIB);
    if (!rdma->params.may_pin)
        visit(context, "RDMA", "off, since a fork could corrupt it on this kernel", false);
    else if (!any_rail_has_rdma(&rdma->params))
        visit(context, "RDMA", "off, since the device's limits are too low", false);
    else
        visit(context, "RDMA", rdma->most_pairs ? text : "off, by SKUA_RDMA_PAIRS", true);
}
