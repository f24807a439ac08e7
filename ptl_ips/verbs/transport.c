/* The transport "verbs": the protocol over this link, and RDMA beside it. */
#include "ptl_ips/verbs/verbs.h"

#include "base/memfd.h"
#include "base/rdma_devices.h"
#include "ptl_ips/ips.h"
#include "ptl_ips/ptl_ips.h"
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/random.h>

enum { MOST_TRAIN = 64 * KIB, MOST_ROUTES = 64 * KIB, LEAST_ROUTES = 2 * MAX_PATHS };

/* Longer than a neighbour takes to be found, and than the callee's SA takes to answer. */
constexpr nsec_t ROCE_PATIENCE = 4 * SEC;
constexpr nsec_t INFINIBAND_PATIENCE = 12 * SEC;

static struct verbs *verbs_from(struct ptl *ptl)
{
    return verbs_of(ips_datalink(ptl));
}

/* ---- For RDMA ---- */

struct rdma *verbs_rdma(struct ptl *ptl)
{
    return verbs_from(ptl)->rdma;
}

void verbs_send_note(struct ptl_link *link, const void *note, size_t size)
{
    static_assert((size_t)MAX_NOTE <= WIRE_MAX_NOTE, "a note is one packet");
    ips_send_note(link, note, size);
}

/* ---- The link ---- */

static nsec_t read_clock(UNUSED struct datalink *link)
{
    return clock_now();
}

static void take_note(struct datalink *link, struct ptl_link *from, const void *note, size_t size)
{
    rdma_on_note(verbs_of(link)->rdma, from, note, size);
}

static void give_up(struct datalink *link, struct ptl_link *call)
{
    rdma_forget(verbs_of(link)->rdma, call);
}

static void close_link(struct datalink *link)
{
    struct verbs *verbs = verbs_of(link);
    if (verbs->rdma)
        rdma_close(verbs->rdma);
    rails_close(verbs);
    close_fd(&link->fd);
    free(verbs);
}

static void describe(struct datalink *link, skua_fact_visitor *visit, void *context)
{
    const struct verbs *verbs = verbs_of(link);
    for (size_t i = 0; i < verbs->fact_count; i++)
        visit(context, "port", verbs->facts[i].text, verbs->facts[i].is_used);
    rdma_describe(verbs->rdma, visit, context);
}

static const struct datalink_ops link_ops = {
    .now = read_clock,
    .paths = paths_find,
    .packet_size = datagrams_size,
    .name = paths_name,
    .send = datagrams_send,
    .receive = datagrams_receive,
    .watch = events_watch,
    .wait = events_wait,
    .close = close_link,
    .describe = describe,
    .detour = paths_detour,
    .follow = paths_follow,
    .obstacle = datagrams_obstacle,
    .take_note = take_note,
    .give_up = give_up,
};

/* ---- Opening ---- */

/* The protocol reckons a small packet at WIRE_MIN_PACKET bytes, and each takes a receive. Half of a
 * device's address handles are kept for those that are still being given up. */
static void measure_link(struct verbs *verbs)
{
    struct datalink *link = &verbs->link;
    link->max_train = MOST_TRAIN;
    link->max_packets = TRAIN_MAX_PACKETS;
    link->capacity = (size_t)verbs->stations[0].queue.receive_depth * WIRE_MIN_PACKET;
    verbs->most_routes = MOST_ROUTES;
    for (size_t i = 0; i < verbs->rail_count; i++) {
        const struct queue *queue = &verbs->stations[i].queue;
        link->max_train = min_size(link->max_train, queue_train_packets(queue) * queue->mtu);
        link->max_packets = min_size(link->max_packets, queue_train_packets(queue));
        verbs->most_routes =
            min_size(verbs->most_routes, (size_t)verbs->rails[i].limits.max_ah / 2);
    }
    verbs->most_routes = max_size(verbs->most_routes, LEAST_ROUTES);
    link->patience = verbs->kind == HOST_LID ? INFINIBAND_PATIENCE : ROCE_PATIENCE;
}

/* Since Linux 5.12 a child gets its own copy of pinned pages. Before, libibverbs has to keep them
 * from the child, which it can start to do only while nothing is registered. */
static bool prepare_for_fork(void)
{
    return ibv.is_fork_initialized() != IBV_FORK_DISABLED || ibv.fork_init() == 0;
}

static skua_err open_link(const struct ips_settings *settings, struct verbs **opened)
{
    struct verbs *verbs = calloc(1, sizeof *verbs);
    if (!verbs)
        return fail(SKUA_ERR_MEMORY, "out of memory");
    verbs->link = (struct datalink){ .ops = &link_ops, .fd = epoll_create1(EPOLL_CLOEXEC) };
    list_init(&verbs->routes);
    list_init(&verbs->retired);
    list_init(&verbs->bounces);
    skua_err err = SKUA_OK;
    if (verbs->link.fd < 0 || !lookup_init(&verbs->route_table))
        err = fail(SKUA_ERR_SYSTEM, "cannot set up the link: %m");
    if (!err)
        err = rails_open(verbs, settings);
    if (err) {
        close_link(&verbs->link);
        return err;
    }
    measure_link(verbs);
    *opened = verbs;
    return SKUA_OK;
}

static skua_err open_verbs(const struct ptl_params *params, struct ptl **ptl)
{
    if (!rdma_any_device_exists())
        return SKUA_ERR_SYSTEM;
    if (!ibv_load())
        return fail(SKUA_ERR_SYSTEM, "%s; install libibverbs1 and ibverbs-providers",
                    explanation());
    uint8_t seed[SKUA_KEY_SIZE];
    if (getentropy(seed, sizeof seed) < 0)
        return fail(SKUA_ERR_SYSTEM, "cannot get random bytes: %m");
    bool may_pin = prepare_for_fork();
    struct verbs *verbs;
    skua_err err = open_link(ips_settings_of(params), &verbs);
    if (!err)
        err = ips_open(&ptl_verbs_ops, params, &verbs->link, seed, ptl);
    if (err)
        return err;
    verbs->ptl = *ptl;
    verbs->rdma = rdma_open(&(struct rdma_params){ verbs, *ptl, params->settings, verbs->rails,
                                                   verbs->rail_count, may_pin,
                                                   ips_settings_of(params)->rdma_pairs });
    if (!verbs->rdma) {
        ips_free(*ptl);
        return fail(SKUA_ERR_MEMORY, "out of memory");
    }
    paths_advertise(verbs, params->addr);
    return SKUA_OK;
}

/* ---- The other ops ---- */

static void disconnect(struct ptl_link *link)
{
    rdma_forget(verbs_rdma(link->ptl), link);
    ips_disconnect(link);
}

/* A look at a completion queue is cheap, so the one that is in use gets it at every poll. */
static int poll_verbs(struct ptl *ptl, bool thorough)
{
    struct verbs *verbs = verbs_from(ptl);
    if (unlikely(thorough || verbs->has_chores))
        events_attend(verbs);
    bool has_packet = verbs->link.backlog || (verbs->busiest && queue_peek(verbs->busiest));
    int events = ips_poll(ptl, thorough || has_packet);
    return events + rdma_poll(verbs->rdma, thorough);
}

static nsec_t arm(struct ptl *ptl)
{
    struct verbs *verbs = verbs_from(ptl);
    nsec_t next = ips_arm(ptl);
    next = earlier(next, rdma_arm(verbs->rdma));
    return earlier(next, events_deadline(verbs));
}

static nsec_t tend(struct ptl *ptl)
{
    struct verbs *verbs = verbs_from(ptl);
    nsec_t next = ips_tend(ptl);
    next = earlier(next, rdma_tend(verbs->rdma));
    return earlier(next, events_deadline(verbs));
}

static void counters(struct ptl *ptl, skua_counter_visitor *visit, void *context)
{
    static const char *const names[QUEUE_COUNTERS] = {
        [DOORBELLS] = "doorbells",
        [INLINE_SENDS] = "inline_sends",
        [SEND_COMPLETIONS] = "send_completions",
        [QUEUE_RESTARTS] = "queue_restarts",
    };
    const struct verbs *verbs = verbs_from(ptl);
    uint64_t sums[QUEUE_COUNTERS] = {}, queries = 0;
    for (const struct station *at = verbs->stations; at < verbs->stations + verbs->rail_count;
         at++) {
        for (size_t i = 0; i < QUEUE_COUNTERS; i++)
            sums[i] += at->queue.counters[i];
        queries += sa_queries(at);
    }
    ips_counters(ptl, visit, context);
    for (size_t i = 0; i < QUEUE_COUNTERS; i++)
        visit(context, ptl->ops->name, names[i], sums[i]);
    visit(context, ptl->ops->name, "port_events", verbs->port_events);
    visit(context, ptl->ops->name, "path_queries", queries);
    rdma_counters(verbs->rdma, visit, context);
}

const struct ptl_ops ptl_verbs_ops = { .name = "verbs",
                                       .open = open_verbs,
                                       .disconnect = disconnect,
                                       .poll = poll_verbs,
                                       .arm = arm,
                                       .tend = tend,
                                       .counters = counters,
                                       IPS_FRAME_OPS,
                                       RDMA_OPS };
