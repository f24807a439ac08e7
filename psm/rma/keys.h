/* Finds things by a 64-bit key, which is their first member. */
#ifndef PSM_KEYS_H
#define PSM_KEYS_H

#include "base/compiler.h"
#include "base/tree.h"

/* Keys that differ in their low bits stay at hand together. */
enum { KEYS_AT_HAND = 8 };

/* All zero is an empty table. */
struct keys {
    uint64_t *at_hand[KEYS_AT_HAND];
    void *tree;
};

/* May miss what keys_find would find. */
INLINE void *keys_peek(const struct keys *keys, uint64_t key)
{
    uint64_t *item = keys->at_hand[key % KEYS_AT_HAND];
    return likely(item && *item == key) ? item : nullptr;
}

static inline void *keys_find(struct keys *keys, uint64_t key)
{
    void *item = keys_peek(keys, key);
    if (likely(item))
        return item;
    uint64_t *const *node = tfind(&(uint64_t){ key }, &keys->tree, by_key64);
    return node ? keys->at_hand[key % KEYS_AT_HAND] = *node : nullptr;
}

/* The key must be new. Returns false if out of memory. */
static inline bool keys_add(struct keys *keys, uint64_t *item)
{
    return tsearch(item, &keys->tree, by_key64);
}

static inline void keys_remove(struct keys *keys, const uint64_t *item)
{
    keys->at_hand[*item % KEYS_AT_HAND] = nullptr;
    tdelete(item, &keys->tree, by_key64);
}

#endif
