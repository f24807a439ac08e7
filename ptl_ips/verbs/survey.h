/* Every RDMA port of this host, in the order in which an endpoint would take them. */
#ifndef PTL_IPS_VERBS_SURVEY_H
#define PTL_IPS_VERBS_SURVEY_H

#include "psm/ptl.h"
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

struct survey {
    struct ibv_device **devices;
    struct candidate *at;
    size_t count;
};

/* Either way, survey_fini follows. */
skua_err survey_take(struct survey *survey, const struct settings *settings);
void survey_fini(struct survey *survey);

/* Gives the present explanation as the reason for not using it. */
void candidate_reject(struct candidate *candidate);

/* Brings an open rail up to date after an event. Its GID and partition stay the same. */
void rail_refresh(struct rail *rail);

#endif
