/* The shared-memory transport, and those of its ops that are worth inlining. */
#ifndef PTL_AM_PTL_AM_H
#define PTL_AM_PTL_AM_H

#include "psm/ptl.h"

extern const struct ptl_ops ptl_am_ops;

void *shm_reserve(struct ptl_link *base, size_t *size);
void shm_commit(struct ptl_link *base, size_t size);
int shm_poll(struct ptl *ptl, bool thorough);

#endif
