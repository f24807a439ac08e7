/* The order of a tsearch tree whose items point at 64-bit keys. */
#ifndef BASE_TREE_H
#define BASE_TREE_H

#include <search.h>
#include <stdint.h>

static inline int by_key64(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

#endif
