/* Opens the socket, tells peers where it is, and finds the ways to theirs. */
#include "ptl_ips/udp.h"

#include "base/forks.h"
#include "base/memfd.h"
#include "ptl_ips/address.h"
#include "ptl_ips/ips.h"
#include "ptl_ips/ptl_ips.h"
#include <arpa/inet.h>
#include <errno.h>
#include <netinet/udp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    V4_SIZE = 4,
    V6_SIZE = 16,
    PORT_SIZE = 2,
    PORT_SHIFT = 8, /* In an epid's place. */
    V4_HEADERS = 28,
    V6_HEADERS = 48,
    SAFE_MTU = 1280,
};

static bool is_v4(const struct in6_addr *address)
{
    return IN6_IS_ADDR_V4MAPPED(address);
}

static bool set_option(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof value) == 0;
}

/* ---- Paths ---- */

/* Asks the routing table, and sends nothing. Returns the MTU, or 0 if there is no route. */
static size_t route_mtu(const struct udp *udp, const struct path *path)
{
    if (udp->family == AF_INET && !is_v4(&udp_path_of(path)->address))
        return 0;
    int fd = socket(udp->family, SOCK_DGRAM | SOCK_CLOEXEC, 0), mtu = 0;
    if (fd < 0)
        return SAFE_MTU;
    union udp_name name;
    socklen_t size = sizeof mtu;
    if (udp->family == AF_INET6)
        set_option(fd, SOL_IPV6, IPV6_V6ONLY, false);
    if (syscall(SYS_connect, fd, &name, udp_name_of(udp, path, &name)) == 0 &&
        getsockopt(fd, SOL_IP, IP_MTU, &mtu, &size) < 0)
        mtu = SAFE_MTU;
    syscall(SYS_close, fd);
    return (size_t)mtu;
}

static size_t packet_size(struct datalink *link, const struct path *path)
{
    size_t mtu = route_mtu(udp_of(link), path);
    size_t headers = is_v4(&udp_path_of(path)->address) ? V4_HEADERS : V6_HEADERS;
    return min_size((mtu > headers ? mtu : SAFE_MTU) - headers, UDP_MAX_PAYLOAD);
}

static void name_path(const struct path *path, char name[PATH_NAME_SIZE])
{
    const struct udp_path *at = udp_path_of(path);
    bool v4 = is_v4(&at->address);
    char host[INET6_ADDRSTRLEN];
    inet_ntop(v4 ? AF_INET : AF_INET6, &at->address.s6_addr[v4 ? 12 : 0], host, sizeof host);
    snprintf(name, PATH_NAME_SIZE, v4 ? "%s:%u" : "[%s]:%u", host, ntohs(at->port));
}

/* A locator is a port, then addresses of one size. */
static size_t read_locator(const struct ptl_addr *addr, enum locator_kind kind, size_t each,
                           struct path *paths, size_t count)
{
    const uint8_t *bytes;
    size_t size = locator_find(addr, kind, &bytes);
    for (size_t at = PORT_SIZE; at + each <= size && count < MAX_PATHS; at += each) {
        uint16_t port;
        struct in6_addr address = ip_from_v4(bytes + at);
        memcpy(&port, bytes, sizeof port);
        memcpy(&address.s6_addr[V6_SIZE - each], bytes + at, each);
        paths[count++] = udp_make_path(address, port);
    }
    return count;
}

static size_t read_address(const struct udp *udp, const struct ptl_addr *addr,
                           struct path paths[MAX_PATHS])
{
    size_t count = read_locator(addr, LOCATOR_UDP4, V4_SIZE, paths, 0);
    count = read_locator(addr, LOCATOR_UDP6, V6_SIZE, paths, count);
    uint32_t host, place;
    bool is_roce = !addr->network[0] && epid_read(addr, EPID_ROCE, &host, &place);
    if (!count && (is_roce || epid_read(addr, EPID_UDP, &host, &place))) {
        uint16_t port =
            is_roce ? epid_implied_port(addr, udp->ports) : (uint16_t)(place >> PORT_SHIFT);
        host = htonl(host);
        paths[count++] = udp_make_path(ip_from_v4(&host), htons(port));
    }
    return count;
}

/* An address that this host has too comes last: it is right only if the peer is here. */
enum nearness { ON_OUR_SUBNET, ROUTED, OUR_OWN, NO_ROUTE };

static enum nearness nearness_of(const struct udp *udp, const struct path *path)
{
    const struct in6_addr *address = &udp_path_of(path)->address;
    if (!route_mtu(udp, path))
        return NO_ROUTE;
    enum nearness nearness = ROUTED;
    for (size_t i = 0; i < udp->interfaces.count; i++) {
        const struct interface *own = &udp->interfaces.at[i];
        if (IN6_ARE_ADDR_EQUAL(address, &own->address))
            return OUR_OWN;
        if (ip_in_subnet(address, &own->address, own->prefix))
            nearness = ON_OUR_SUBNET;
    }
    return nearness;
}

static size_t find_paths(struct datalink *link, const struct ptl_addr *addr,
                         struct path paths[MAX_PATHS])
{
    struct path offered[MAX_PATHS];
    enum nearness nearness[MAX_PATHS];
    size_t offers = read_address(udp_of(link), addr, offered), count = 0;
    if (!offers)
        return fail(0, "it is not on this host, and its address names no UDP port");
    for (size_t i = 0; i < offers; i++)
        nearness[i] = nearness_of(udp_of(link), &offered[i]);
    for (enum nearness wanted = ON_OUR_SUBNET; wanted < NO_ROUTE; wanted++)
        for (size_t i = 0; i < offers; i++)
            if (nearness[i] == wanted)
                paths[count++] = offered[i];
    if (!count) {
        char name[PATH_NAME_SIZE];
        name_path(&offered[0], name);
        explain("there is no route to %s, nor to any other address of the peer", name);
    }
    return count;
}

/* ---- Our own address ---- */

/* Loopback addresses are offered only by a host that has no other. */
static bool is_offered(const struct udp *udp, const struct interface *interface, bool v4)
{
    return is_v4(&interface->address) == v4 &&
           (interface == udp->interfaces.at || !interface_is_loopback(interface));
}

static bool offers_v6(const struct udp *udp)
{
    for (size_t i = 0; i < udp->interfaces.count; i++)
        if (is_offered(udp, &udp->interfaces.at[i], false))
            return true;
    return false;
}

static void write_locator(const struct udp *udp, struct ptl_addr *addr, bool v4, size_t room)
{
    uint8_t bytes[sizeof addr->network];
    size_t size = PORT_SIZE, each = v4 ? V4_SIZE : V6_SIZE;
    memcpy(bytes, &udp->port, PORT_SIZE);
    for (size_t i = 0; i < udp->interfaces.count && size + each <= room; i++) {
        const struct interface *interface = &udp->interfaces.at[i];
        if (is_offered(udp, interface, v4)) {
            memcpy(bytes + size, &interface->address.s6_addr[V6_SIZE - each], each);
            size += each;
        }
    }
    if (size > PORT_SIZE)
        locator_add(addr, v4 ? LOCATOR_UDP4 : LOCATOR_UDP6, bytes, size);
}

static void advertise(const struct udp *udp, struct ptl_addr *addr)
{
    /* IPv6 gets one address if that leaves room for IPv4's best, or if it has the best of all. */
    size_t both = 2 * PORT_SIZE + V6_SIZE + 1 + V4_SIZE;
    if (locator_room(addr) >= both || !is_v4(&udp->interfaces.at[0].address))
        write_locator(udp, addr, false, min_size(locator_room(addr), PORT_SIZE + V6_SIZE));
    write_locator(udp, addr, true, locator_room(addr));
    /* A lesser IPv4 address may be on every host, and epids would then collide. */
    const struct interface *best = &udp->interfaces.at[0];
    if (is_v4(&best->address))
        epid_claim(addr, EPID_UDP, ntohl(best->address.s6_addr32[3]),
                   (uint32_t)ntohs(udp->port) << PORT_SHIFT, UINT16_MAX << PORT_SHIFT);
}

/* ---- The socket ---- */

static bool configure(struct udp *udp, int buffer)
{
    int fd = udp->socket;
    /* The kernel refuses what exceeds the path's MTU, and passes on ICMP errors. */
    bool done = set_option(fd, SOL_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO) &&
                set_option(fd, SOL_IP, IP_RECVERR, true) &&
                set_option(fd, SOL_SOCKET, SO_RCVBUF, buffer) &&
                set_option(fd, SOL_SOCKET, SO_SNDBUF, buffer);
    if (udp->family == AF_INET6)
        done = done && set_option(fd, SOL_IPV6, IPV6_V6ONLY, false) &&
               set_option(fd, SOL_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_DO) &&
               set_option(fd, SOL_IPV6, IPV6_RECVERR, true);
    socklen_t size = sizeof buffer;
    done = done && getsockopt(fd, SOL_SOCKET, SO_RCVBUF, &buffer, &size) == 0;
    udp->buffer = (size_t)buffer;
    /* The kernel charges a packet of 1500 bytes about 2300. */
    udp->link.capacity = udp->buffer * 5 / 8;
    return done;
}

static bool try_port(struct udp *udp, const struct ips_settings *settings, uint16_t port)
{
    struct in6_addr address = settings->net.text[0] ? udp->interfaces.at[0].address : in6addr_any;
    struct path path = udp_make_path(address, htons(port));
    union udp_name name;
    socklen_t size = udp_name_of(udp, &path, &name);
    if (bind(udp->socket, &name.any, size) < 0 || getsockname(udp->socket, &name.any, &size) < 0)
        return false;
    udp->port = udp->family == AF_INET ? name.v4.sin_port : name.v6.sin6_port;
    return true;
}

/* Lets peers that know only a RoCE epid reach us without RoCE. */
static bool bind_implied_port(struct udp *udp, const struct ptl_params *params)
{
    uint32_t host, place;
    if (!params->keyed || !epid_read(params->addr, EPID_ROCE, &host, &place))
        return false;
    for (size_t i = 0; i < EPID_CHOICES; i++, epid_next_choice(params->addr))
        if (try_port(udp, ips_settings_of(params), epid_implied_port(params->addr, udp->ports)))
            return true;
    return false;
}

/* Ranks that start together would all try the same ports, so each begins somewhere else. */
static skua_err bind_port(struct udp *udp, const struct ips_settings *settings, unsigned first_try)
{
    const struct port_range *range = &udp->ports;
    unsigned count = range->last - range->first + 1U;
    for (unsigned i = 0; i < count; i++) {
        if (try_port(udp, settings, (uint16_t)(range->first + (first_try + i) % count)))
            return SKUA_OK;
        if (errno != EADDRINUSE && errno != EACCES)
            break;
    }
    if (range->first)
        return fail(SKUA_ERR_ARGUMENT, "SKUA_UDP_PORTS=%u-%u: none of them can be used: %m",
                    range->first, range->last);
    return fail(SKUA_ERR_SYSTEM, "cannot bind a UDP port: %m");
}

static skua_err open_socket(struct udp *udp, const struct ptl_params *params, unsigned first_try)
{
    const struct ips_settings *settings = ips_settings_of(params);
    udp->ports = settings->udp_ports;
    udp->family = offers_v6(udp) ? AF_INET6 : AF_INET;
    int fd = udp->socket =
        close_in_children(socket(udp->family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    udp->link.fd = epoll_create1(EPOLL_CLOEXEC);
    if (fd < 0 || udp->link.fd < 0 || !configure(udp, (int)settings->udp_buffer))
        return fail(SKUA_ERR_SYSTEM, "cannot open a UDP socket: %m");
    udp->segments = settings->udp_offload && set_option(fd, SOL_UDP, UDP_SEGMENT, 0);
    udp->coalesces = settings->udp_offload && set_option(fd, SOL_UDP, UDP_GRO, true);
    return bind_implied_port(udp, params) ? SKUA_OK : bind_port(udp, settings, first_try);
}

static void close_link(struct datalink *link)
{
    struct udp *udp = udp_of(link);
    close_fd(&link->fd);
    close_everywhere(&udp->socket);
    free(udp->interfaces.at);
    free(udp->slots);
    free(udp);
}

static void describe(struct datalink *link, skua_fact_visitor *visit, void *context)
{
    const struct udp *udp = udp_of(link);
    char text[160], name[PATH_NAME_SIZE];
    for (size_t i = 0; i < udp->interfaces.count; i++) {
        const struct interface *interface = &udp->interfaces.at[i];
        struct path path = udp_make_path(interface->address, udp->port);
        name_path(&path, name);
        snprintf(text, sizeof text, "%s on %s", name, interface->name);
        if (is_offered(udp, interface, is_v4(&interface->address)))
            visit(context, "address", text, true);
    }
    snprintf(text, sizeof text, "%zu KiB (the lesser of SKUA_UDP_BUFFER and net.core.rmem_max)",
             udp->buffer / 2 / KIB);
    visit(context, "socket buffer", text, true);
    visit(context, "segmentation offload",
          udp->segments ? "yes" : "needs Linux 4.18 and SKUA_UDP_OFFLOAD=1", udp->segments);
    visit(context, "receive offload",
          udp->coalesces ? "yes" : "needs Linux 5.0 and SKUA_UDP_OFFLOAD=1", udp->coalesces);
}

static nsec_t read_clock(UNUSED struct datalink *link)
{
    return clock_now();
}

static const struct datalink_ops udp_link_ops = {
    .now = read_clock,
    .paths = find_paths,
    .packet_size = packet_size,
    .name = name_path,
    .send = udp_send,
    .receive = udp_receive,
    .watch = udp_watch,
    .wait = udp_wait,
    .close = close_link,
    .describe = describe,
};

static skua_err open_udp(const struct ptl_params *params, struct ptl **ptl)
{
    struct {
        uint8_t seed[SKUA_KEY_SIZE];
        uint16_t first_try;
    } chance;
    if (getrandom(&chance, sizeof chance, 0) != sizeof chance)
        return fail(SKUA_ERR_SYSTEM, "cannot get random bytes: %m");
    struct udp *udp = calloc(1, sizeof *udp);
    if (!udp)
        return fail(SKUA_ERR_MEMORY, "out of memory");
    udp->link = (struct datalink){ .ops = &udp_link_ops,
                                   .fd = -1,
                                   .max_train = UDP_MAX_PAYLOAD,
                                   .max_packets = TRAIN_MAX_PACKETS };
    udp->socket = -1;
    udp->slots = aligned_alloc(CACHE_LINE, UDP_SLOTS_SIZE);
    skua_err err = interfaces_find(&ips_settings_of(params)->net, &udp->interfaces);
    if (!err && !udp->slots)
        err = fail(SKUA_ERR_MEMORY, "out of memory");
    if (!err)
        err = open_socket(udp, params, chance.first_try);
    if (err) {
        close_link(&udp->link);
        return err;
    }
    udp_prepare_batch(udp);
    struct ptl_addr addr = *params->addr;
    advertise(udp, &addr);
    err = ips_open(&ptl_udp_ops, params, &udp->link, chance.seed, ptl);
    if (!err)
        *params->addr = addr;
    return err;
}

const struct ptl_ops ptl_udp_ops = { .name = "udp", .open = open_udp, IPS_OPS };
