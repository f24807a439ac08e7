#include "base/pool.h"

#include <stdlib.h>
#include <string.h>

enum { SLAB_OBJECTS = 128 };

struct pool_item *pool_grow(struct pool *pool)
{
    size_t size = CACHE_LINE + SLAB_OBJECTS * pool->size;
    struct pool_item *slab = aligned_alloc(CACHE_LINE, size);
    if (!slab)
        return nullptr;
    memset(slab, 0, size);
    slab->next = pool->slabs;
    pool->slabs = slab;
    for (size_t i = SLAB_OBJECTS; i-- > 0;)
        pool_put(pool, (char *)slab + CACHE_LINE + i * pool->size);
    return pool->free;
}

void pool_fini(struct pool *pool)
{
    while (pool->slabs) {
        struct pool_item *slab = pool->slabs;
        pool->slabs = slab->next;
        free(slab);
    }
    pool->free = nullptr;
}
