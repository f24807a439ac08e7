/* One RDMA port: whether it can serve, and with which GID and partition. */
#ifndef PTL_IPS_VERBS_PORT_H
#define PTL_IPS_VERBS_PORT_H

#include "psm/ptl.h"
#include "ptl_ips/interfaces.h"
#include "ptl_ips/verbs/rail.h"

/* The best first. */
enum fabric { INFINIBAND, ROCE_IPV4, ROCE_IPV6, ROCE_LINK_LOCAL };

struct candidate {
    struct ibv_device *device;
    struct rail rail; /* With no context. */
    enum fabric fabric;
    unsigned speed;    /* In Mb/s. */
    unsigned distance; /* From the cores. */
    size_t place;      /* In SKUA_NET's list of ports, if it has one. */
    char flaw[200];    /* Why it is not used; empty if it may be. */
};

/* What a port is judged from. */
struct port_query {
    const struct ips_settings *settings;
    struct interfaces interfaces;
    struct ibv_context *context;
    struct ibv_port_attr port;
};

/* Fills in the candidate's rail, fabric and speed, or explains why it cannot serve. */
bool port_judge(struct port_query *query, struct candidate *candidate);

/* Brings an open rail up to date after an event. Its GID and partition stay the same. */
void rail_refresh(struct rail *rail);

#endif
