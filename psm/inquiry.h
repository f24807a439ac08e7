/* Answers skua-info --pending. One thread sleeps on a socket while the process has an endpoint, so
 * the answer comes whatever the application is doing. base/inquiry.h has the format. */
#ifndef PSM_INQUIRY_H
#define PSM_INQUIRY_H

#include "base/list.h"
#include <skua.h>
#include <stdio.h>

struct inquiry {
    struct list link; /* Among the process's endpoints. */
    unsigned polls;   /* The endpoint's count when the question came. */
};

/* Both without the lock, and with cancellation off. */
void inquiry_add(skua_ep *ep);
void inquiry_remove(skua_ep *ep);

/* pending.c: writes one endpoint's part of the answer. It takes the lock itself. */
void pending_write(skua_ep *ep, bool has_polled, FILE *out);

#endif
