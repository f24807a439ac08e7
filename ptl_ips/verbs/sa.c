/* Ways on InfiniBand, from the subnet administrator. */
#include "ptl_ips/verbs/verbs.h"

#include "base/symbols.h"
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>

#define SUBNET_FUNCTIONS(X) \
    X(open)                 \
    X(close)                \
    X(progress)             \
    X(fd)                   \
    X(deadline)             \
    X(cancel)               \
    X(forget)               \
    X(get_info)             \
    X(resolve_path)         \
    X(last_error)

static struct {
#define X(name) typeof(skua_subnet_##name) *(name);
    SUBNET_FUNCTIONS(X)
#undef X
} client;

static bool load_client(void)
{
#define X(name) { "skua_subnet_" #name, &client.name },
    static const struct symbol symbols[] = { SUBNET_FUNCTIONS(X){} };
#undef X
    static struct library library = { .file = "libskua-subnet.so.0", .symbols = symbols };
    return library_load(&library);
}

static bool no_paths(const char *why)
{
    return fail(false, "it cannot get paths: %s", why);
}

bool sa_open(struct verbs *verbs, size_t rail, nsec_t timeout)
{
    struct station *station = &verbs->stations[rail];
    const struct rail *port = &verbs->rails[rail];
    skua_subnet_opts opts = { .size = sizeof opts,
                              .device = port->context->device->name,
                              .port = port->port,
                              .timeout = timeout };
    if (!load_client())
        return no_paths(explanation());
    if (client.open(&opts, &station->subnet))
        return no_paths(client.last_error());
    int fd = client.fd(station->subnet);
    if (fd < 0)
        return no_paths("neither its umad device nor rdma_cm can be opened");
    skua_subnet_info info;
    client.get_info(station->subnet, &info);
    station->has_umad = info.has_umad;
    station->is_unwatched = !events_add(verbs, fd, rail, SOURCE_SUBNET);
    return true;
}

void sa_close(struct station *station)
{
    if (station->subnet)
        client.close(station->subnet);
}

void sa_abandon(struct verbs *verbs, size_t rail)
{
    if (verbs->stations[rail].subnet)
        epoll_ctl(verbs->link.fd, EPOLL_CTL_DEL, client.fd(verbs->stations[rail].subnet), nullptr);
}

/* ---- Questions ---- */

static struct station *station_of(const struct route *route)
{
    return &route->verbs->stations[route->rail];
}

static union ibv_gid gid_from(skua_subnet_gid gid)
{
    return (union ibv_gid){ .global = { htobe64(gid.prefix), htobe64(gid.guid) } };
}

static bool accept_answer(struct route *route)
{
    const struct rail *rail = &route->verbs->rails[route->rail];
    const skua_subnet_path *path = &route->answer;
    struct port_address port = { .gid = gid_from(path->dgid), .lid = (uint16_t)route->host };
    if (path->dlid != port.lid ||
        (route->host != port.lid && route->host != host_of(HOST_LID, &port)))
        return fail(false, "on the subnet of %s, LID %u is another port", rail->name, port.lid);
    if (mtu_bytes(path->mtu) < WIRE_MIN_PACKET)
        return fail(false, "the path's MTU is only %zu bytes", mtu_bytes(path->mtu));
    route->way = (struct way){
        .ah = { .grh = { .dgid = port.gid,
                         .flow_label = path->flow_label,
                         .sgid_index = rail->gid_index,
                         .hop_limit = path->hop_limit,
                         .traffic_class = path->traffic_class },
                .dlid = path->dlid,
                .sl = path->sl,
                .src_path_bits = route->path_bits,
                .static_rate = path->rate,
                .is_global = rail->needs_grh || path->hop_limit > 1,
                .port_num = rail->port },
        .mtu = (enum ibv_mtu)min_size(path->mtu, rail->address.mtu),
        .pkey_index = rail->pkey_index,
        .packet_lifetime = path->packet_lifetime,
    };
    return true;
}

static void give_up(struct route *route)
{
    const struct rail *rail = &route->verbs->rails[route->rail];
    explain("%s has no path in partition %#x: %s", rail->name, rail->pkey, client.last_error());
    route_settle(route, false);
}

static void ask(struct route *route, bool by_gid);

static void on_answer(void *context, skua_subnet_err err)
{
    struct route *route = context;
    struct verbs *verbs = route->verbs;
    station_of(route)->asking--;
    uint64_t guid = be64toh(route->gid.global.interface_id);
    if (err)
        give_up(route);
    else if (guid && guid != route->answer.dgid.guid && !route->asks_by_gid)
        ask(route, true); /* The cache may be out of date. */
    else
        route_settle(route, accept_answer(route));
    if (route->state != ROUTE_ASKING)
        rdma_on_ways(verbs->rdma);
}

static void ask(struct route *route, bool by_gid)
{
    struct station *station = station_of(route);
    const struct rail *rail = &route->verbs->rails[route->rail];
    skua_subnet_path_query query = {
        .dlid = (uint16_t)route->host,
        .slid = route->path_bits ? rail->address.lid | route->path_bits : 0,
        .pkey = rail->pkey,
    };
    if (by_gid)
        query.dgid.guid = be64toh(route->gid.global.interface_id);
    route->asks_by_gid = by_gid;
    if (client.resolve_path(station->subnet, &query, &route->answer, on_answer, route)) {
        give_up(route);
        return;
    }
    route->state = ROUTE_ASKING;
    station->asking++;
    route->verbs->has_chores = true;
    ptl_need_tending(route->verbs->ptl);
}

/* Not all who want a path know the GID. Asking by LID alone lets them share one answer. */
void sa_ask(struct route *route)
{
    ask(route, !station_of(route)->has_umad);
}

void sa_cancel(struct route *route)
{
    if (route->state != ROUTE_ASKING)
        return;
    client.cancel(station_of(route)->subnet, route);
    station_of(route)->asking--;
    route->state = ROUTE_UNKNOWN;
}

/* ---- Progress ---- */

void sa_progress(struct station *station)
{
    client.progress(station->subnet);
}

nsec_t sa_deadline(const struct station *station)
{
    nsec_t deadline = station->subnet ? client.deadline(station->subnet) : NEVER;
    return station->is_unwatched && station->asking ? earlier(deadline, clock_now() + MSEC)
                                                    : deadline;
}

void sa_forget(struct station *station)
{
    if (station->subnet)
        client.forget(station->subnet);
}

uint64_t sa_queries(const struct station *station)
{
    skua_subnet_info info = { .path_queries = 0 };
    if (station->subnet)
        client.get_info(station->subnet, &info);
    return info.path_queries;
}
