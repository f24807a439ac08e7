#include "psm/transports.h"

#include "ptl_ips/ptl_ips.h"

const struct ptl_ops *const ptl_transports[] = { &ptl_self_ops, &ptl_am_ops, &ptl_verbs_ops,
                                                 &ptl_udp_ops, nullptr };
static_assert(COUNT_OF(ptl_transports) <= MAX_TRANSPORTS, "raise MAX_TRANSPORTS");
