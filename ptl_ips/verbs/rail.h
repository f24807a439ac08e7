/* The ports that an endpoint uses, and the routes from them to the ports of peers. */
#ifndef PTL_IPS_VERBS_RAIL_H
#define PTL_IPS_VERBS_RAIL_H

#include "ptl_ips/verbs/library.h"

enum { MAX_RAILS = 4 };

/* What others need to know of a port. It travels as it is. */
struct port_address {
    union ibv_gid gid;
    uint16_t lid; /* 0 on RoCE. */
    uint8_t lmc;
    uint8_t mtu; /* The active one, as an enum ibv_mtu. */
    uint8_t unused[4];
};

/* One port. Each has a context of its own, also where two share a device. An endpoint's rails are
 * all InfiniBand, or all RoCE with one kind of GID. */
struct rail {
    char name[IBV_SYSFS_NAME_MAX + 4]; /* Such as mlx5_0:1. */
    struct ibv_context *context;
    struct ibv_pd *pd;
    /* Any completion queue may use it. Its events wake sleepers, and are taken and acknowledged. */
    struct ibv_comp_channel *channel;
    struct ibv_device_attr limits;
    uint32_t max_message;
    uint8_t port;
    bool is_roce;
    bool is_up; /* Follows the port's events. */
    bool needs_grh;
    bool is_routable; /* RoCE v2. */
    uint8_t prefix;   /* How many bits of the GID all ports on its subnet share. */
    uint8_t gid_index;
    uint16_t pkey, pkey_index;
    struct port_address address;
};

/* Asks for an event on the channel at the next completion. The queue's context points to a flag,
 * which whoever takes the event clears: until then, a ConnectX would ignore another request. */
static inline bool cq_arm(struct ibv_cq *cq)
{
    bool *is_armed = cq->cq_context;
    *is_armed = *is_armed || ibv_req_notify_cq(cq, 0) == 0;
    return *is_armed;
}

/* All that a queue pair needs to reach one port from one rail. */
struct way {
    struct ibv_ah_attr ah;
    enum ibv_mtu mtu;
    uint16_t pkey_index;
    uint8_t packet_lifetime; /* 4.096 us << packet_lifetime, one way. */
};

enum way_state { WAY_READY, WAY_PENDING, WAY_NONE };

#endif
