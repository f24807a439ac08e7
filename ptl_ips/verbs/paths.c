/* Our place in an address and an epid, and the paths to a peer's. docs/wire.md has the layouts. */
#include "ptl_ips/verbs/verbs.h"

#include "ptl_ips/address.h"
#include "ptl_ips/interfaces.h"
#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

enum { QPN_SIZE = 3, QPN_MASK = 0xffffff, MOST_OFFERED = 2, TAG_SHIFT = 16 };

/* A locator lists ports, each as a QPN, a LID if it has one, and the end of its GID. */
static const struct layout {
    enum locator_kind locator;
    size_t lid_size, gid_size, most;
} layouts[] = {
    [HOST_LID] = { LOCATOR_INFINIBAND, 2, 8, MOST_OFFERED },
    [HOST_IPV4] = { LOCATOR_ROCE4, 0, 4, MOST_OFFERED },
    [HOST_IPV6] = { LOCATOR_ROCE6, 0, 16, 1 },
};

uint32_t host_of(enum host_kind kind, const struct port_address *port)
{
    uint64_t low = be64toh(port->gid.global.interface_id);
    if (kind != HOST_LID)
        return (uint32_t)low;
    uint32_t tag = low ? (uint32_t)(low % UINT16_MAX) + 1 : 0;
    return tag << TAG_SHIFT | port->lid;
}

struct port_address port_of(const struct verbs_path *path)
{
    struct port_address port = { .lid = path->kind == HOST_LID ? (uint16_t)path->host : 0 };
    uint32_t v4 = htonl(path->host);
    struct in6_addr address = ip_from_v4(&v4);
    if (path->kind != HOST_LID)
        memcpy(&port.gid, path->kind == HOST_IPV4 ? address.s6_addr : path->gid, sizeof port.gid);
    return port;
}

void paths_name(const struct path *path, char name[PATH_NAME_SIZE])
{
    const struct verbs_path *at = inside(path);
    struct port_address port = port_of(at);
    char host[INET6_ADDRSTRLEN];
    if (at->kind == HOST_LID)
        snprintf(host, sizeof host, "LID %u", port.lid);
    else if (at->kind == HOST_IPV4)
        inet_ntop(AF_INET, &port.gid.raw[12], host, sizeof host);
    else
        inet_ntop(AF_INET6, &port.gid, host, sizeof host);
    snprintf(name, PATH_NAME_SIZE, "%s QP %u", host, (unsigned)at->qpn);
}

/* ---- Our own address ---- */

void paths_advertise(const struct verbs *verbs, struct ptl_addr *addr)
{
    const struct layout *layout = &layouts[verbs->kind];
    size_t each = QPN_SIZE + layout->lid_size + layout->gid_size;
    size_t count = min_size(min_size(verbs->rail_count, layout->most), locator_room(addr) / each);
    uint8_t bytes[sizeof addr->network];
    for (size_t i = 0; i < count; i++) {
        const struct port_address *port = &verbs->rails[i].address;
        uint64_t numbers = htole64((uint64_t)port->lid << 24 | verbs->stations[i].queue.qp->qp_num);
        memcpy(bytes + i * each, &numbers, each - layout->gid_size);
        memcpy(bytes + (i + 1) * each - layout->gid_size,
               port->gid.raw + sizeof port->gid - layout->gid_size, layout->gid_size);
    }
    if (count)
        locator_add(addr, layout->locator, bytes, count * each);
    if (verbs->kind != HOST_IPV6)
        epid_claim(addr, verbs->kind == HOST_LID ? EPID_INFINIBAND : EPID_ROCE,
                   host_of(verbs->kind, &verbs->rails[0].address),
                   verbs->stations[0].queue.qp->qp_num, QPN_MASK);
}

/* ---- A peer's ---- */

/* A path has no room for a GUID, so the routes to the port are told it. */
static void tell_routes(struct verbs *verbs, struct port_address *port)
{
    for (size_t rail = 0; rail < verbs->rail_count; rail++) {
        port->gid.global.subnet_prefix = verbs->rails[rail].address.gid.global.subnet_prefix;
        route_to(verbs, rail, port, 0);
    }
}

/* The path from our first rail to the peer's first port. False if it has none of our kind. */
static bool read_address(struct verbs *verbs, const struct ptl_addr *addr, struct verbs_path *path)
{
    const struct layout *layout = &layouts[verbs->kind];
    const uint8_t *bytes = nullptr;
    size_t each = QPN_SIZE + layout->lid_size + layout->gid_size;
    size_t count = min_size(locator_find(addr, layout->locator, &bytes) / each, layout->most);
    *path = (struct verbs_path){ .kind = verbs->kind, .is_callers = true };
    for (size_t i = count; i--;) {
        uint64_t numbers = 0;
        memcpy(&numbers, bytes + i * each, each - layout->gid_size);
        struct port_address port = { .lid = (uint16_t)(le64toh(numbers) >> 24) };
        memcpy(port.gid.raw + sizeof port.gid - layout->gid_size,
               bytes + (i + 1) * each - layout->gid_size, layout->gid_size);
        path->other_host = path->host;
        path->other_qpn = path->qpn;
        path->host = host_of(verbs->kind, &port);
        path->qpn = le64toh(numbers) & QPN_MASK;
        if (verbs->kind == HOST_IPV6)
            memcpy(path->gid, &port.gid, sizeof path->gid);
        if (verbs->kind == HOST_LID)
            tell_routes(verbs, &port);
    }
    uint32_t qpn;
    if (!count && verbs->kind != HOST_IPV6 &&
        epid_read(addr, verbs->kind == HOST_LID ? EPID_INFINIBAND : EPID_ROCE, &path->host, &qpn))
        path->qpn = qpn & QPN_MASK;
    return path->qpn;
}

static bool swap_ports(struct verbs_path *path)
{
    struct verbs_path was = *path;
    if (was.kind == HOST_IPV6 || !was.other_qpn)
        return false;
    path->host = was.other_host;
    path->qpn = was.other_qpn & QPN_MASK;
    path->other_host = was.host;
    path->other_qpn = was.qpn;
    path->is_swapped = !was.is_swapped;
    return true;
}

/* Pairs each rail that is up with each of the peer's ports. */
static size_t pair_up(const struct verbs *verbs, struct verbs_path path, bool only_facing,
                      struct path paths[MAX_PATHS])
{
    static_assert(MAX_RAILS * MOST_OFFERED <= MAX_PATHS, "every pair is a path");
    size_t count = 0;
    for (unsigned rail = 0; rail < verbs->rail_count; rail++) {
        path.rail = rail % MAX_RAILS;
        do {
            struct port_address port = port_of(&path);
            if (verbs->rails[rail].is_up &&
                (!only_facing || verbs_rail_faces(&verbs->rails[rail], &port)))
                *inside(&paths[count++]) = path;
        } while (swap_ports(&path) && path.is_swapped);
    }
    return count;
}

/* On RoCE a router is the last resort. On InfiniBand only the SA knows which ports are joined. */
static size_t list_paths(const struct verbs *verbs, struct verbs_path path,
                         struct path paths[MAX_PATHS])
{
    if (path.is_swapped)
        swap_ports(&path);
    size_t count = verbs->kind == HOST_LID ? 0 : pair_up(verbs, path, true, paths);
    return count ? count : pair_up(verbs, path, false, paths);
}

size_t paths_find(struct datalink *link, const struct ptl_addr *addr, struct path paths[MAX_PATHS])
{
    struct verbs *verbs = verbs_of(link);
    struct verbs_path path;
    if (!read_address(verbs, addr, &path))
        return fail(0, "it is not on this host, and its address names no port that %s can reach",
                    verbs->rails[0].name);
    size_t count = list_paths(verbs, path, paths);
    return count ? count : fail(0U, "%s is down", verbs->rails[0].name);
}

void paths_detour(struct datalink *link, struct path *path)
{
    struct path paths[MAX_PATHS];
    size_t count = inside(path)->is_callers ? list_paths(verbs_of(link), *inside(path), paths) : 0;
    size_t next = 0;
    for (size_t i = 0; i + 1 < count; i++)
        if (inside(&paths[i])->rail == inside(path)->rail &&
            inside(&paths[i])->is_swapped == inside(path)->is_swapped)
            next = i + 1;
    if (count)
        *path = paths[next];
}

void paths_follow(struct path *path, const struct path *from)
{
    if (!inside(path)->is_callers)
        *path = *from;
}
