/* The table of routes. They are shared by all peers on a port, and the least used are dropped. */
#include "ptl_ips/verbs/verbs.h"

#include "base/cancel.h"
#include <stdlib.h>
#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
    ROCE_HOP_LIMIT = 64,
    /* RoCE has no SA to ask. Half a second, as a read that is repeated too soon can break its lane.
     */
    ROCE_PACKET_LIFETIME = 17,
};

constexpr nsec_t FAILURE_LASTS = 2 * SEC;

static struct route *route_at(struct list *link)
{
    return container_of(link, struct route, link);
}

/* ---- Address handles ---- */

static void free_route(struct route *route)
{
    list_remove(&route->link);
    if (route->ah)
        ibv.destroy_ah(route->ah);
    datagrams_discard(route->verbs, &route->held);
    free(route->failure);
    free(route);
}

/* The device may still read the handle, so what is left of the route waits for that to end. */
static void retire_handle(struct route *route)
{
    struct route *husk = route->ah ? calloc(1, sizeof *husk) : nullptr;
    if (husk) {
        *husk = (struct route){
            .ah = route->ah, .posted = route->posted, .verbs = route->verbs, .rail = route->rail
        };
        list_init(&husk->held);
        list_append(&route->verbs->retired, &husk->link);
        queue_want_report(&route->verbs->stations[route->rail].queue);
    }
    route->ah = nullptr;
}

void routes_tidy(struct verbs *verbs)
{
    list_each (link, &verbs->retired) {
        struct route *route = route_at(link);
        struct queue *queue = &verbs->stations[route->rail].queue;
        queue_reap(queue);
        if (route->posted <= queue->finished)
            free_route(route);
    }
}

void routes_fini(struct verbs *verbs)
{
    list_each (link, &verbs->routes) {
        sa_cancel(route_at(link));
        free_route(route_at(link));
    }
    list_each (link, &verbs->retired)
        free_route(route_at(link));
    datagrams_discard(verbs, &verbs->bounces);
    lookup_fini(&verbs->route_table);
}

/* ---- The table ---- */

static COLD void drop_oldest(struct verbs *verbs)
{
    struct route *route = route_at(verbs->routes.next);
    int cancel = cancel_off();
    sa_cancel(route);
    lookup_remove(&verbs->route_table, &route->node);
    retire_handle(route);
    free_route(route);
    routes_tidy(verbs);
    cancel_restore(cancel);
}

static OUTLINE uint64_t key_of_gid(size_t rail, const void *gid)
{
    return XXH3_64bits_withSeed(gid, sizeof(union ibv_gid), rail);
}

static uint64_t key_of(const struct verbs *verbs, size_t rail, uint32_t host, const void *gid,
                       uint8_t path_bits)
{
    if (verbs->kind == HOST_IPV6)
        return key_of_gid(rail, gid);
    return (uint64_t)rail << 40 | (uint64_t)path_bits << 32 | host;
}

static OUTLINE struct route *look_up(struct verbs *verbs, uint64_t key)
{
    struct lookup_node *node = lookup_find(&verbs->route_table, key);
    if (!node)
        return nullptr;
    struct route *route = container_of(node, struct route, node);
    list_remove(&route->link);
    list_append(&verbs->routes, &route->link);
    return verbs->last_route = route;
}

static struct route *find(struct verbs *verbs, uint64_t key)
{
    bool is_last = verbs->last_route && verbs->last_route->node.key == key;
    return likely(is_last) ? verbs->last_route : look_up(verbs, key);
}

static OUTLINE struct route *add(struct verbs *verbs, uint64_t key, const struct route *wanted)
{
    struct route *route = malloc(sizeof *route);
    if (!route)
        return nullptr;
    if (verbs->route_table.count >= verbs->most_routes)
        drop_oldest(verbs);
    *route = *wanted;
    route->verbs = verbs;
    route->node.key = key;
    list_init(&route->held);
    lookup_add(&verbs->route_table, &route->node);
    list_append(&verbs->routes, &route->link);
    return verbs->last_route = route;
}

struct route *route_to(struct verbs *verbs, size_t rail, const struct port_address *port,
                       uint8_t path_bits)
{
    struct route wanted = { .rail = (uint8_t)rail,
                            .path_bits = path_bits,
                            .host = host_of(verbs->kind, port) };
    uint64_t key = key_of(verbs, rail, wanted.host, &port->gid, path_bits);
    struct route *route = find(verbs, key);
    if (!route)
        route = add(verbs, key, &wanted);
    if (route)
        route->gid = port->gid;
    return route;
}

static COLD struct route *add_for_path(struct verbs *verbs, uint64_t key,
                                       const struct verbs_path *path)
{
    return add(verbs, key,
               &(struct route){ .rail = path->rail, .host = path->host, .gid = port_of(path).gid });
}

struct route *route_of(struct verbs *verbs, const struct verbs_path *path)
{
    uint64_t key = key_of(verbs, path->rail, path->host, path->gid, 0);
    struct route *route = find(verbs, key);
    if (likely(route))
        return route;
    return add_for_path(verbs, key, path);
}

/* ---- Finding the way ---- */

static void find_roce_way(struct route *route)
{
    const struct rail *rail = &route->verbs->rails[route->rail];
    route->way = (struct way){
        .ah = { .grh = { .dgid = route->gid,
                         .sgid_index = rail->gid_index,
                         .hop_limit = ROCE_HOP_LIMIT },
                .is_global = true,
                .port_num = rail->port },
        .mtu = rail->address.mtu,
        .packet_lifetime = ROCE_PACKET_LIFETIME,
    };
    route_settle(route, true);
}

void route_resolve(struct route *route, uint32_t qpn)
{
    struct verbs *verbs = route->verbs;
    if (route->state == ROUTE_READY || route->state == ROUTE_ASKING ||
        (route->state == ROUTE_FAILED && clock_now() < route->retry_at))
        return;
    int cancel = cancel_off();
    if (verbs->kind != HOST_LID) {
        find_roce_way(route);
    } else if (route->gid.global.interface_id || verbs->stations[route->rail].has_umad) {
        sa_ask(route);
    } else if (verbs->rails[route->rail].needs_grh) {
        explain("%s must be given a GID, and only the LID is known",
                verbs->rails[route->rail].name);
        route_settle(route, false);
    } else {
        route->state = ROUTE_LEARNING;
        datagrams_introduce(verbs, route->rail, (uint16_t)route->host, qpn, WIRE_WHO);
    }
    cancel_restore(cancel);
}

void route_settle(struct route *route, bool found)
{
    free(route->failure);
    route->failure = found ? nullptr : strdup(explanation());
    route->state = found ? ROUTE_READY : ROUTE_FAILED;
    route->retry_at = clock_now() + FAILURE_LASTS;
    if (found)
        retire_handle(route);
    datagrams_release(route);
}

void routes_learn(struct verbs *verbs, size_t rail, const struct port_address *port)
{
    const uint32_t hosts[] = { host_of(HOST_LID, port), port->lid };
    for (size_t i = 0; i < COUNT_OF(hosts); i++) {
        struct route *route = find(verbs, key_of(verbs, rail, hosts[i], &port->gid, 0));
        if (route && route->state == ROUTE_LEARNING && port->gid.global.interface_id) {
            route->gid = port->gid;
            route_resolve(route, 0);
        }
    }
}

void routes_doubt(struct verbs *verbs, size_t rail)
{
    list_each (link, &verbs->routes) {
        struct route *route = route_at(link);
        if (route->rail != rail)
            continue;
        sa_cancel(route);
        route->state = ROUTE_UNKNOWN;
    }
}

/* ---- For RDMA ---- */

enum way_state verbs_find_way(struct verbs *verbs, size_t rail, const struct port_address *to,
                              unsigned choice, struct way *way)
{
    if (!verbs->rails[rail].is_up)
        return fail(WAY_NONE, "%s is down", verbs->rails[rail].name);
    if (choice && !verbs->stations[rail].has_umad)
        return fail(WAY_NONE, "only the umad device gives more than one path");
    enum { MOST_LMC = 7 };
    struct port_address port = *to;
    port.lid = (uint16_t)(port.lid + choice % (1U << min_size(to->lmc, MOST_LMC)));
    uint8_t path_bits = (uint8_t)(choice % (1U << verbs->rails[rail].address.lmc));
    struct route *route = route_to(verbs, rail, &port, path_bits);
    if (!route)
        return fail(WAY_NONE, "out of memory");
    route_resolve(route, 0);
    if (route->state == ROUTE_FAILED)
        return fail(WAY_NONE, "%s", route->failure ? route->failure : "out of memory");
    if (route->state != ROUTE_READY)
        return WAY_PENDING;
    *way = route->way;
    way->mtu = (enum ibv_mtu)min_size(way->mtu, to->mtu);
    return WAY_READY;
}
