/* The transport as a whole: opening, closing and progress. */
#include "ptl_ips/conn.h"

#include "ptl_ips/proof.h"
#include <stdlib.h>

enum {
    ARRIVALS_PER_POLL = 32,
    TIMERS_PER_POLL = 64,
    LONGEST_STRIDE = 1 << 16,
    FRUITFUL_TO_UNWATCH = 32
};

/* A look at the link costs a system call. After traffic every poll looks; then looks grow rarer,
 * down to one in this time, or in that if there is no peer. */
constexpr nsec_t LOOK_GAP = 20 * USEC;
constexpr nsec_t LOOK_GAP_WITHOUT_PEERS = 100 * USEC;
constexpr nsec_t ATTENTIVE = 100 * USEC;

void ips_free(struct ptl *ptl)
{
    struct ips *ips = ips_of(ptl);
    ips->link->ops->close(ips->link);
    lookup_fini(&ips->by_id);
    lookup_fini(&ips->by_epid);
    timers_fini(&ips->timers);
    blocks_trim(&ips->blocks);
    free(ips);
}

skua_err ips_open(const struct ptl_ops *ops, const struct ptl_params *params, struct datalink *link,
                  const uint8_t seed[SKUA_KEY_SIZE], struct ptl **ptl)
{
    struct ips *ips = malloc(sizeof *ips);
    if (!ips) {
        link->ops->close(link);
        return fail(SKUA_ERR_MEMORY, "out of memory");
    }
    *ips = (struct ips){
        /* A peer may call at any time, and must not find us silent. */
        .ptl = { .ops = ops, .fd = link->fd, .tend_from_start = true },
        .link = link,
        .patience = ips_settings_of(params)->net_timeout,
        .addr = params->addr,
    };
    memcpy(ips->seed, seed, sizeof ips->seed);
    burst_init(&ips->burst);
    list_init(&ips->sending);
    list_init(&ips->ready);
    list_init(&ips->doomed);
    if (!lookup_init(&ips->by_id) || !lookup_init(&ips->by_epid)) {
        ips_free(&ips->ptl);
        return fail(SKUA_ERR_MEMORY, "out of memory");
    }
    *ptl = &ips->ptl;
    return SKUA_OK;
}

/* ---- Progress ---- */

static void report(struct ips *ips)
{
    while (ips->upcalls && !list_empty(&ips->ready))
        conn_report(ips, container_of(ips->ready.next, struct conn, ready_link));
}

static void settle(struct ips *ips)
{
    report(ips);
    output_all(ips);
}

static struct conn *soonest(const struct ips *ips)
{
    return container_of(ips->timers.heap[0], struct conn, timer);
}

/* Returns whether there may be more to do. */
static bool work(struct ips *ips)
{
    ips->satisfied = false;
    if (ips->burst.frames > 1)
        burst_end(ips);
    settle(ips);
    bool drained = false;
    for (size_t i = 0; i < ARRIVALS_PER_POLL && !ips->satisfied; i++) {
        struct arrival arrival;
        drained = !ips->link->ops->receive(ips->link, &arrival);
        if (drained)
            break;
        if (i)
            ips_read_clock(ips);
        input_arrival(ips, &arrival);
        report(ips);
        /* One acknowledgement serves a whole batch. */
        if (!ips->link->backlog)
            output_all(ips);
    }
    for (size_t i = 0; i < TIMERS_PER_POLL && timers_next(&ips->timers) <= ips->now; i++)
        conn_expire(ips, soonest(ips));
    settle(ips);
    /* What the application queues next starts a burst of its own. */
    ips->burst.number++;
    ips->burst.frames = 0;
    return !drained;
}

/* Polls differ in cost a thousandfold, so the stride follows the time that the last one took. */
static void choose_stride(struct ips *ips, bool busy)
{
    struct cadence *cadence = &ips->cadence;
    nsec_t quiet = ips->now - cadence->last_traffic;
    nsec_t gap = ips->timers.count ? earlier(quiet / 32, LOOK_GAP) : LOOK_GAP_WITHOUT_PEERS;
    size_t fitting = gap * cadence->skipped / (ips->now - cadence->last_look + 1);
    size_t most = min_size(2UL * cadence->skipped, LONGEST_STRIDE);
    cadence->stride = busy || quiet < ATTENTIVE ? 0 : (unsigned)min_size(fitting, most);
    cadence->skipped = 0;
    cadence->last_look = ips->now;
}

static OUTLINE FLATTEN int look(struct ips *ips)
{
    nsec_t due = timers_next(&ips->timers);
    ips_read_clock(ips);
    ips->events = ips->unreported;
    ips->unreported = false;
    ips->upcalls = true;
    while (!list_empty(&ips->doomed))
        conn_report_end(ips, container_of(ips->doomed.next, struct conn, ready_link));
    bool more = work(ips);
    ips->upcalls = false;
    choose_stride(ips, more || ips->events);
    bool unwatch =
        ips->events && ips->link->watched && ++ips->cadence.fruitful > FRUITFUL_TO_UNWATCH;
    if (unwatch)
        ips->link->ops->watch(ips->link, false);
    if (unwatch || more || timers_next(&ips->timers) < due)
        ptl_need_tending(&ips->ptl);
    /* Pings do not count, or they would keep a waiting application from its sleep. */
    return ips->events;
}

int ips_poll(struct ptl *ptl, bool thorough)
{
    struct ips *ips = ips_of(ptl);
    if (likely(++ips->cadence.skipped <= ips->cadence.stride && !thorough))
        return 0;
    return look(ips);
}

/* For whoever is about to sleep on the link's fd: when to wake up regardless. */
static nsec_t prepare_sleep(struct ips *ips)
{
    struct datalink *link = ips->link;
    ips->cadence.stride = ips->cadence.fruitful = 0;
    link->ops->watch(link, true);
    return earlier(timers_next(&ips->timers), link->watched ? NEVER : ips->now + MSEC);
}

nsec_t ips_arm(struct ptl *ptl)
{
    struct ips *ips = ips_of(ptl);
    nsec_t next = prepare_sleep(ips);
    bool has_work = ips->link->backlog || ips->unreported || !list_empty(&ips->doomed) ||
                    !list_empty(&ips->ready) || !list_empty(&ips->sending);
    return has_work ? 0 : next;
}

nsec_t ips_tend(struct ptl *ptl)
{
    struct ips *ips = ips_of(ptl);
    ips_read_clock(ips);
    ips->events = 0;
    bool more = work(ips);
    ips->unreported |= ips->events > 0;
    nsec_t next = prepare_sleep(ips);
    return more || ips->link->backlog ? ips->now : next;
}

/* Stays until each BYE has been answered or given up, or peers would take us for dead. Whoever
 * calls meanwhile is turned away. */
void ips_close(struct ptl *ptl)
{
    struct ips *ips = ips_of(ptl);
    ips->closing = true;
    for (;;) {
        nsec_t next = ips_tend(ptl);
        while (!list_empty(&ips->ready))
            ips_disconnect(&container_of(ips->ready.next, struct conn, ready_link)->link);
        if (!ips->timers.count)
            break;
        ips->link->ops->wait(ips->link, earlier(next, timers_next(&ips->timers)));
    }
    ips_free(ptl);
}

/* ---- Looking inside ---- */

struct datalink *ips_datalink(struct ptl *ptl)
{
    return ips_of(ptl)->link;
}

void ips_counters(struct ptl *ptl, skua_counter_visitor *visit, void *context)
{
    static const char *const names[IPS_COUNTERS] = {
        [PACKETS_SENT] = "packets_sent",
        [PACKETS_RECEIVED] = "packets_received",
        [TRAINS_SENT] = "trains_sent",
        [ACKS_SENT] = "acks_sent",
        [PROBES_SENT] = "probes_sent",
        [BYTES_RESENT] = "bytes_resent",
        [CALLS_HANDED_OVER] = "calls_handed_over",
        [DROPPED_TRUNCATED] = "dropped_truncated",
        [DROPPED_MALFORMED] = "dropped_malformed",
        [DROPPED_STALE] = "dropped_stale",
        [DROPPED_UNPROVEN] = "dropped_unproven",
    };
    for (size_t i = 0; i < IPS_COUNTERS; i++)
        visit(context, ptl->ops->name, names[i], ips_of(ptl)->counters[i]);
}

void ips_describe(struct ptl *ptl, skua_fact_visitor *visit, void *context)
{
    struct datalink *link = ips_of(ptl)->link;
    link->ops->describe(link, visit, context);
    bool loaded = proof_load();
    visit(context, "key proofs", loaded ? "libsodium" : explanation(), loaded);
}
