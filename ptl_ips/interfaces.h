/* This host's IP addresses, and which of them peers should try first. */
#ifndef PTL_IPS_INTERFACES_H
#define PTL_IPS_INTERFACES_H

#include "psm/ptl.h"
#include "ptl_ips/settings.h"
#include <net/if.h>
#include <netinet/in.h>

/* IPv4 addresses are kept in their IPv6 form, ::ffff:a.b.c.d. */
struct interface {
    char name[IF_NAMESIZE];
    struct in6_addr address;
    unsigned prefix; /* In bits. */
    uint64_t merit;
};

struct interfaces {
    struct interface *at; /* The best first; the caller frees it. */
    size_t count;
};

/* Lists the addresses that are up. With a choice, only the best of those that it names. */
skua_err interfaces_find(const struct net_choice *choice, struct interfaces *found);

bool interface_is_chosen(const struct net_choice *choice, const struct interface *interface);
bool interface_is_loopback(const struct interface *interface);
/* Whether the two agree in their first bits. */
bool ip_in_subnet(const struct in6_addr *address, const struct in6_addr *subnet, unsigned bits);
struct in6_addr ip_from_v4(const void *four_bytes);

#endif
