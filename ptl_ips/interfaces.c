#include "ptl_ips/interfaces.h"

#include "base/memfd.h"
#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

/* The kernel's IFF_LOWER_UP, which is set up to a second before IFF_RUNNING. */
enum { HAS_CARRIER = 1 << 16 };

/* Merit, from the weightiest bit down. Speed, in Mb/s, lies between these and the last. */
constexpr uint64_t LEAVES_HOST = UINT64_C(1) << 36;
constexpr uint64_t NOT_FOR_GUESTS = UINT64_C(1) << 35;
constexpr uint64_t IS_IPV4 = UINT64_C(1) << 34;
constexpr uint64_t HAS_DEFAULT_ROUTE = 1;

struct in6_addr ip_from_v4(const void *four_bytes)
{
    struct in6_addr address = { .s6_addr = { [10] = 0xff, 0xff } };
    memcpy(&address.s6_addr[12], four_bytes, 4);
    return address;
}

bool ip_in_subnet(const struct in6_addr *address, const struct in6_addr *subnet, unsigned bits)
{
    size_t whole = bits / 8;
    return memcmp(address, subnet, whole) == 0 &&
           (bits % 8 == 0 ||
            (address->s6_addr[whole] ^ subnet->s6_addr[whole]) >> (8 - bits % 8) == 0);
}

bool interface_is_loopback(const struct interface *interface)
{
    const struct in6_addr *address = &interface->address;
    return IN6_IS_ADDR_LOOPBACK(address) ||
           (IN6_IS_ADDR_V4MAPPED(address) && address->s6_addr[12] == IN_LOOPBACKNET);
}

static struct in6_addr ip_of(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET)
        return ip_from_v4(&((const struct sockaddr_in *)address)->sin_addr);
    return ((const struct sockaddr_in6 *)address)->sin6_addr;
}

/* Link-local IPv6 addresses mean nothing to a peer without a scope. */
static bool read_entry(const struct ifaddrs *entry, struct interface *interface)
{
    int family = entry->ifa_addr && entry->ifa_netmask ? entry->ifa_addr->sa_family : AF_UNSPEC;
    if ((family != AF_INET && family != AF_INET6) || !(entry->ifa_flags & IFF_UP))
        return false;
    *interface = (struct interface){ .address = ip_of(entry->ifa_addr),
                                     .prefix = family == AF_INET ? 80 : 0 };
    snprintf(interface->name, sizeof interface->name, "%s", entry->ifa_name);
    struct in6_addr mask = ip_of(entry->ifa_netmask);
    for (size_t i = 0; i < sizeof mask; i++)
        interface->prefix += (unsigned)__builtin_popcount(mask.s6_addr[i]);
    return !IN6_IS_ADDR_LINKLOCAL(&interface->address);
}

bool interface_is_chosen(const struct net_choice *choice, const struct interface *interface)
{
    struct in6_addr subnet;
    memcpy(&subnet, choice->subnet, sizeof subnet);
    if (choice->is_subnet)
        return ip_in_subnet(&interface->address, &subnet, choice->prefix);
    return !choice->text[0] || strcmp(choice->text, interface->name) == 0;
}

/* ---- Ranking ---- */

static bool has_default_route(const char *name)
{
    FILE *routes = fopen("/proc/thread-self/net/route", "re");
    if (!routes)
        return false;
    bool found = false;
    for (char line[256], device[IF_NAMESIZE + 1], mask[9];
         !found && fgets(line, sizeof line, routes);)
        found = sscanf(line, "%16s %*s %*s %*s %*s %*s %*s %8s", device, mask) == 2 &&
                strcmp(device, name) == 0 && strcmp(mask, "00000000") == 0;
    fclose(routes);
    return found;
}

static bool ask_device(int fd, const char *name, void *question)
{
    struct ifreq request = { .ifr_data = question };
    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", name);
    return ioctl(fd, SIOCETHTOOL, &request) == 0;
}

/* Bridges for containers and virtual machines often have the same address on every host. */
static bool is_for_guests(int fd, const char *name)
{
    static const char *const prefixes[] = { "docker", "virbr", "podman", "cni", "lxcbr", "lxdbr" };
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    struct ethtool_drvinfo info = { .cmd = ETHTOOL_GDRVINFO };
    return ask_device(fd, name, &info) && strcmp(info.driver, "bridge") == 0;
}

static uint64_t speed_of(int fd, const char *name)
{
    struct ethtool_cmd settings = { .cmd = ETHTOOL_GSET };
    if (!ask_device(fd, name, &settings))
        return 0;
    /* ethtool_cmd_speed overflows an int when the speed is unknown. */
    uint32_t speed = (uint32_t)settings.speed_hi << 16 | settings.speed;
    return speed == (uint32_t)SPEED_UNKNOWN ? 0 : speed;
}

static uint64_t merit_of(int fd, const struct interface *interface)
{
    uint64_t merit = IN6_IS_ADDR_V4MAPPED(&interface->address) ? IS_IPV4 : 0;
    if (interface_is_loopback(interface))
        return merit;
    merit |= LEAVES_HOST | speed_of(fd, interface->name) << 1;
    if (has_default_route(interface->name))
        return merit | NOT_FOR_GUESTS | HAS_DEFAULT_ROUTE;
    return merit | (is_for_guests(fd, interface->name) ? 0 : NOT_FOR_GUESTS);
}

/* Equals go by address, so that hosts which are set up alike choose alike. */
static int compare(const void *first, const void *second)
{
    const struct interface *a = first, *b = second;
    if (a->merit != b->merit)
        return a->merit > b->merit ? -1 : 1;
    return memcmp(&a->address, &b->address, sizeof a->address);
}

static void rank(struct interfaces *found)
{
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    for (size_t i = 0; i < found->count; i++)
        found->at[i].merit = merit_of(fd, &found->at[i]);
    close_fd(&fd);
    qsort(found->at, found->count, sizeof *found->at, compare);
}

skua_err interfaces_find(const struct net_choice *choice, struct interfaces *found)
{
    struct ifaddrs *entries;
    if (getifaddrs(&entries) < 0)
        return fail(SKUA_ERR_SYSTEM, "cannot list the network interfaces: %m");
    size_t most = 1;
    for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next)
        most++;
    *found = (struct interfaces){ .at = calloc(most, sizeof *found->at) };
    for (const struct ifaddrs *entry = entries; found->at && entry; entry = entry->ifa_next) {
        struct interface *interface = &found->at[found->count];
        /* An interface with no carrier is used only if it is asked for. */
        found->count += read_entry(entry, interface) && interface_is_chosen(choice, interface) &&
                        (choice->text[0] || entry->ifa_flags & (IFF_RUNNING | HAS_CARRIER));
    }
    freeifaddrs(entries);
    if (!found->at)
        return fail(SKUA_ERR_MEMORY, "out of memory");
    if (!found->count && choice->text[0])
        return fail(SKUA_ERR_ARGUMENT, "SKUA_NET=%s: no interface that is up has such a %s",
                    choice->text, choice->is_subnet ? "subnet" : "name and an IP address");
    if (!found->count)
        return fail(SKUA_ERR_SYSTEM, "no network interface is up");
    rank(found);
    if (choice->text[0])
        found->count = 1;
    return SKUA_OK;
}
