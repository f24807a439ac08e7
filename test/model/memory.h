/* What hooks.c makes of the compiler's calls. */
#ifndef TEST_MODEL_MEMORY_H
#define TEST_MODEL_MEMORY_H

#include "test/model/model.h"

struct operation {
    enum access access;
    void *address;
    size_t size;
    memory_order order;
    enum { SET, ADD, OR } change;
    uint64_t operand;
    const uint64_t *expected; /* For a compare-and-swap, with the order below. */
    memory_order failure_order;
    const void *code;
};

/* Returns the old value. */
uint64_t atomic_access(const struct operation *operation);
/* A variable is known by its first byte. */
void plain_access(const void *address, bool writes);
void thread_fence(memory_order order, const void *code);
void light_fence(const void *code);

#endif
