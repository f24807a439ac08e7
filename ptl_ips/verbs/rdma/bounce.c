/* Registered slots, for buffers that are not worth registering. */
#include "ptl_ips/verbs/rdma/state.h"

#include "ptl_ips/verbs/buffers.h"

enum { SLOTS_SIZE = BOUNCE_SLOTS * BOUNCE_SIZE, MAPPED_SIZE = SLOTS_SIZE + CACHE_LINE };

static_assert(BOUNCE_SLOTS == 64, "each slot has a bit");

bool bounce_open(struct rdma *rdma, struct track *track)
{
    struct bounce *bounce = &track->bounce;
    if (likely(bounce->mr))
        return true;
    nsec_t now = clock_now();
    if (now < bounce->retry_at)
        return false;
    bounce->retry_at = now + SEC;
    bounce->mr = buffers_new(track->rail, MAPPED_SIZE);
    bounce->free = UINT64_MAX;
    rdma->counters[bounce->mr ? RDMA_REGISTRATIONS : RDMA_REGISTRATIONS_REFUSED]++;
    return bounce->mr;
}

void bounce_close(struct bounce *bounce)
{
    buffers_free(bounce->mr);
}

char *bounce_take(struct bounce *bounce)
{
    int slot = __builtin_ctzll(bounce->free);
    bounce->free &= bounce->free - 1;
    return (char *)bounce->mr->addr + slot * BOUNCE_SIZE;
}

void bounce_return(struct bounce *bounce, const char *slot)
{
    bounce->free |= UINT64_C(1) << (slot - (char *)bounce->mr->addr) / BOUNCE_SIZE;
}

char *bounce_bin(const struct bounce *bounce)
{
    return (char *)bounce->mr->addr + SLOTS_SIZE;
}
