#include "ptl_ips/blocks.h"

#include <stdlib.h>

enum { MOST_KEPT = 16 * MIB };

static unsigned order_of(size_t size)
{
    return 64U - (unsigned)__builtin_clzll(max_size(size, CACHE_LINE) - 1);
}

void *block_get(struct block_cache *blocks, size_t *size)
{
    unsigned order = order_of(*size);
    *size = (size_t)1 << order;
    struct pool_item *block = blocks->free[order];
    if (!block)
        return malloc(*size);
    blocks->free[order] = block->next;
    blocks->kept -= *size;
    return block;
}

void block_put(struct block_cache *blocks, void *block, size_t size)
{
    unsigned order = order_of(size);
    size = (size_t)1 << order;
    if (blocks->kept + size > MOST_KEPT) {
        free(block);
        return;
    }
    struct pool_item *item = block;
    item->next = blocks->free[order];
    blocks->free[order] = item;
    blocks->kept += size;
}

void blocks_trim(struct block_cache *blocks)
{
    for (size_t order = 0; order < COUNT_OF(blocks->free); order++) {
        for (struct pool_item *block; (block = blocks->free[order]);) {
            blocks->free[order] = block->next;
            free(block);
        }
    }
    blocks->kept = 0;
}
