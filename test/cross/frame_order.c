/* Tells ThreadSanitizer that sending a frame comes before its delivery. It cannot see that for
 * itself, as each end maps a lane at its own address and packets pass through the kernel. */
#include "psm/endpoint.h"
#include <sanitizer/tsan_interface.h>

#pragma GCC diagnostic ignored "-Wmissing-prototypes"

void __real_shm_commit(struct ptl_link *link, size_t size);
void __real_ips_commit(struct ptl_link *link, size_t size);
bool __real_ptl_deliver(struct ptl_link *link, const void *frame, size_t size);

/* Stands for one direction between two endpoints. */
static void *way(uint64_t from, uint64_t to)
{
    static uint64_t ways[4093];
    return &ways[(from + 2 * to) % COUNT_OF(ways)];
}

static void *way_out(const struct ptl_link *link)
{
    return way(link->peer->ep->addr.epid, link->peer->epid);
}

void __wrap_shm_commit(struct ptl_link *link, size_t size)
{
    __tsan_release(way_out(link));
    __real_shm_commit(link, size);
}

void __wrap_ips_commit(struct ptl_link *link, size_t size)
{
    __tsan_release(way_out(link));
    __real_ips_commit(link, size);
}

bool __wrap_ptl_deliver(struct ptl_link *link, const void *frame, size_t size)
{
    __tsan_acquire(way(link->peer->epid, link->peer->ep->addr.epid));
    return __real_ptl_deliver(link, frame, size);
}
