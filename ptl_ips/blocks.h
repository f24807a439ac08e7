/* Memory in sizes that are powers of two. Freed blocks are kept for a while, because malloc would
 * hand large ones back to the kernel and fault them in again at every message. */
#ifndef PTL_IPS_BLOCKS_H
#define PTL_IPS_BLOCKS_H

#include "base/pool.h"

struct block_cache {
    struct pool_item *free[32]; /* By the logarithm of their size. */
    size_t kept;
};

/* Raises *size to that of the block. nullptr if out of memory. */
void *block_get(struct block_cache *blocks, size_t *size);
/* size is what block_get was asked for, or what it gave. */
void block_put(struct block_cache *blocks, void *block, size_t size);
/* Frees all that is kept. */
void blocks_trim(struct block_cache *blocks);

#endif
