/* Objects of one size, recycled without the locked instructions of malloc. Not thread-safe. */
#ifndef BASE_POOL_H
#define BASE_POOL_H

#include "base/compiler.h"
#include <stdint.h>

struct pool_item {
    struct pool_item *next;
};

/* Set size, a multiple of 8, and zero the rest. Objects start out zeroed; a recycled one keeps all
 * but its first word. */
struct pool {
    size_t size;
    struct pool_item *free;
    struct pool_item *slabs;
};

/* Frees every object, returned or not. */
void pool_fini(struct pool *pool);
COLD struct pool_item *pool_grow(struct pool *pool);

static inline void *pool_get(struct pool *pool)
{
    struct pool_item *item = likely(pool->free) ? pool->free : pool_grow(pool);
    if (likely(item))
        pool->free = item->next;
    return item;
}

/* For objects that come back in any order, which the processor cannot foresee. */
static inline void *pool_get_scattered(struct pool *pool)
{
    void *object = pool_get(pool);
    prefetch_to_write(pool->free);
    prefetch_to_write((const void *)((uintptr_t)pool->free + pool->size - 1));
    return object;
}

static inline void pool_put(struct pool *pool, void *object)
{
    struct pool_item *item = object;
    item->next = pool->free;
    pool->free = item;
}

#endif
