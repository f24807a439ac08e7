/* The UDP link. udp.c moves datagrams; udp_open.c finds the addresses of both ends. */
#ifndef PTL_IPS_UDP_H
#define PTL_IPS_UDP_H

#include "ptl_ips/datalink.h"
#include "ptl_ips/interfaces.h"
#include <sys/socket.h>

enum {
    UDP_BATCH = 8,
    UDP_SLOT = 64 * KIB, /* Holds any datagram, or all that receive offload joins. */
    UDP_SLOTS_SIZE = (UDP_BATCH + 1) * UDP_SLOT,
    UDP_MAX_PAYLOAD = 65507,
    UDP_QUOTE = 64,
};

/* The inside of a path. */
struct udp_path {
    struct in6_addr address;
    uint16_t port; /* In network order. */
};
static_assert(sizeof(struct udp_path) <= sizeof(struct path), "a path holds an address");

union udp_name {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct udp {
    struct datalink link;
    int socket, family;
    bool segments, coalesces; /* The kernel's offloads. */
    /* Datagrams that one call brought, from `next` on. */
    unsigned next, count;
    unsigned run;   /* Small ones in a row, since the socket was last empty. */
    uint8_t *slots; /* One for each of a batch, and then one to send from. */
    struct mmsghdr batch[UDP_BATCH];
    struct iovec batch_parts[UDP_BATCH];
    union udp_name senders[UDP_BATCH];
    /* The error queue. */
    bool has_errors;
    unsigned put_off;  /* Datagrams received since it was due a look. */
    size_t quote_size; /* Of a bounce that waits for the socket to empty, or 0. */
    uint64_t quote[UDP_QUOTE / sizeof(uint64_t)];
    struct interfaces interfaces;
    struct port_range ports;
    uint16_t port; /* In network order. */
    size_t buffer; /* As the kernel counts it. */
};

static inline struct udp *udp_of(struct datalink *link)
{
    return container_of(link, struct udp, link);
}

static inline const struct udp_path *udp_path_of(const struct path *path)
{
    return (const struct udp_path *)path;
}

struct path udp_make_path(struct in6_addr address, uint16_t port);
/* Returns the size of the name. */
socklen_t udp_name_of(const struct udp *udp, const struct path *path, union udp_name *name);

void udp_prepare_batch(struct udp *udp);
enum departure udp_send(struct datalink *link, const struct path *to, const struct train *train);
bool udp_receive(struct datalink *link, struct arrival *arrival);
void udp_watch(struct datalink *link, bool watched);
void udp_wait(struct datalink *link, nsec_t until);

#endif
