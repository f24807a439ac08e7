/* The ops of the paths where nanoseconds show. They name the quickest transports, so that link-time
 * optimisation can inline them. */
#ifndef PSM_TRANSPORTS_H
#define PSM_TRANSPORTS_H

#include "psm/self.h"
#include "ptl_am/ptl_am.h"

INLINE void *link_reserve(struct ptl_link *link, size_t *size)
{
    if (likely(link->ops == &ptl_am_ops))
        return shm_reserve(link, size);
    /* A copy, so that the caller's need not live in memory. */
    size_t granted = *size;
    void *frame = link->ops->reserve(link, &granted);
    *size = granted;
    return frame;
}

INLINE void link_commit(struct ptl_link *link, size_t size)
{
    if (likely(link->ops == &ptl_am_ops))
        shm_commit(link, size);
    else
        link->ops->commit(link, size);
}

INLINE int transport_poll(struct ptl *ptl, bool thorough)
{
    if (ptl->ops == &ptl_am_ops)
        return shm_poll(ptl, thorough);
    return ptl->ops == &ptl_self_ops ? self_poll(ptl, thorough) : ptl->ops->poll(ptl, thorough);
}

#endif
