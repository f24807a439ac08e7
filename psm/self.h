#ifndef PSM_SELF_H
#define PSM_SELF_H

#include "psm/ptl.h"

extern const struct ptl_ops ptl_self_ops;

int self_poll(struct ptl *ptl, bool thorough);

#endif
