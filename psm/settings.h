/* The SKUA_* variables. */
#ifndef PSM_SETTINGS_H
#define PSM_SETTINGS_H

#include "base/clock.h"
#include <skua.h>

enum { MAX_TRANSPORTS = 8 };

struct device_list {
    const struct ptl_ops *ops[MAX_TRANSPORTS];
    size_t count;
    bool named; /* By SKUA_DEVICES, so each of them must open. */
};

enum bulk_way { BULK_AUTO, BULK_STREAM, BULK_DIRECT };

/* An interface by name, or a subnet; text is empty if the choice is ours. */
struct net_choice {
    char text[64];
    char ports[256]; /* Of RDMA devices, each with a comma behind it. */
    bool is_subnet;
    uint8_t subnet[16]; /* IPv4 as ::ffff:a.b.c.d. */
    unsigned prefix;
};

/* Both are 0 for any port. */
struct port_range {
    uint16_t first, last;
};

struct settings {
    struct device_list devices;
    unsigned bulk; /* enum bulk_way */
    uint64_t rdma_pairs;
    uint64_t spin_usec;
    unsigned stats, inquiry;
    struct net_choice net;
    nsec_t net_timeout;
    struct port_range udp_ports;
    uint64_t udp_buffer;
    unsigned udp_offload;
    uint16_t pkey; /* 0 if the choice is ours. */
};

/* Takes each value from the environment, or else from opts, a settings file or its row. */
skua_err settings_read(struct settings *settings, const skua_ep_opts *opts);

/* Finds a transport by name, or explains which is nearest and returns NULL. */
const struct ptl_ops *settings_find_transport(const char *name);

#endif
