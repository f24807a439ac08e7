/* The transports that reach other hosts. */
#ifndef PTL_IPS_PTL_IPS_H
#define PTL_IPS_PTL_IPS_H

#include "psm/ptl.h"

extern const struct ptl_ops ptl_verbs_ops, ptl_udp_ops;

#endif
