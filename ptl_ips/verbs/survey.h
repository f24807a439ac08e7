/* Every RDMA port of this host, in the order in which an endpoint would take them. */
#ifndef PTL_IPS_VERBS_SURVEY_H
#define PTL_IPS_VERBS_SURVEY_H

#include "ptl_ips/verbs/port.h"

struct survey {
    struct ibv_device **devices;
    struct candidate *at;
    size_t count;
};

/* Either way, survey_fini follows. */
skua_err survey_take(struct survey *survey, const struct ips_settings *settings);
void survey_fini(struct survey *survey);

/* Gives the present explanation as the reason for not using it. */
void candidate_reject(struct candidate *candidate);

#endif
