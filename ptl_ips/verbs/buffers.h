/* Registered memory of the link's own, which a device may read and write. */
#ifndef PTL_IPS_VERBS_BUFFERS_H
#define PTL_IPS_VERBS_BUFFERS_H

#include "ptl_ips/verbs/rail.h"

/* The memory is at the result's addr. nullptr on failure, with errno set. */
struct ibv_mr *buffers_new(const struct rail *rail, size_t size);
/* Does nothing with nullptr. */
void buffers_free(struct ibv_mr *buffers);

#endif
