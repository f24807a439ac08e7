/* Notices that the port or its subnet manager has changed. It looks only when the cache is about
 * to be used or the SA has failed to answer, so an idle handle sends nothing. */
#ifndef SUBNET_WATCH_H
#define SUBNET_WATCH_H

#include "subnet/lookup.h"

constexpr nsec_t WATCH_PERIOD = 1 * SEC;
constexpr nsec_t WATCH_TIMEOUT = 400 * MSEC;

struct watch {
    bool checking;
    nsec_t trusted_until;
    struct transaction port_info;
    struct lookup sm_info;
};

/* Points the exchange at the SA that the port now names. */
void watch_aim(skua_subnet *subnet);

/* Whether the cache may be used now. If not, a check is under way. */
bool watch_trusts(skua_subnet *subnet, nsec_t now);

void watch_run(skua_subnet *subnet, nsec_t now);

#endif
