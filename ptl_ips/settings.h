/* The settings that the network transports share. */
#ifndef PTL_IPS_SETTINGS_H
#define PTL_IPS_SETTINGS_H

#include "base/clock.h"
#include "base/setting.h"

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

struct ips_settings {
    struct net_choice net;
    nsec_t net_timeout;
    struct port_range udp_ports;
    uint64_t udp_buffer;
    bool udp_offload;
    uint16_t pkey; /* 0 if the choice is ours. */
    uint64_t rdma_pairs;
};

extern const struct setting ips_setting_table[];

#endif
