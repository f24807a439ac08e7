/* Registrations of ordinary memory, which last only while an operation is using it.
 *
 * Operations on one buffer share a registration, as when it is sent to several peers. Each of them
 * obliges the user to keep all of it mapped. That would not hold of a part of a buffer, so only the
 * very same bytes match. */
#include "ptl_ips/verbs/rdma/state.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

struct pin *pin_take(struct rdma *rdma, const struct track *track, void *base, size_t size,
                     int access)
{
    const uint64_t identity[] = { (uintptr_t)base, size, (uint64_t)access, (uintptr_t)track };
    uint64_t key = XXH3_64bits(identity, sizeof identity);
    struct lookup_node *node = lookup_find(&rdma->pin_table, key);
    struct pin *pin = node ? container_of(node, struct pin, node) : nullptr;
    if (pin && pin->mr->addr == base && pin->mr->length == size && pin->mr->pd == track->rail->pd &&
        pin->access == access) {
        pin->users++;
        return pin;
    }
    pin = pool_get(&rdma->pin_pool);
    if (!pin)
        return nullptr;
    *pin = (struct pin){ .node.key = key,
                         .mr = track_register(rdma, track, base, size, (uintptr_t)base, access),
                         .access = access,
                         .users = 1 };
    if (!pin->mr) {
        pool_put(&rdma->pin_pool, pin);
        return nullptr;
    }
    lookup_add(&rdma->pin_table, &pin->node);
    return pin;
}

void pin_drop(struct rdma *rdma, struct pin **held)
{
    struct pin *pin = *held;
    *held = nullptr;
    if (!pin || --pin->users)
        return;
    track_deregister(&pin->mr);
    lookup_remove(&rdma->pin_table, &pin->node);
    pool_put(&rdma->pin_pool, pin);
}
