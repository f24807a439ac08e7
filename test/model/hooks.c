/* The calls that -fsanitize=thread puts in place of accesses. One that is missing fails to link. */
#include "test/model/memory.h"

#pragma GCC diagnostic ignored "-Wmissing-prototypes"

#define CALLER __builtin_return_address(0)
#define OPERATION(kind, ...) \
    atomic_access(           \
        &(struct operation){ kind, address, sizeof *address, order, __VA_ARGS__, .code = CALLER })

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define UPDATE_HOOK(bits, type, name, change, value)                                   \
    type __tsan_atomic##bits##_##name(type *address, type operand, memory_order order) \
    {                                                                                  \
        return (type)OPERATION(UPDATE, change, value);                                 \
    }

#define ATOMIC_HOOKS(bits, type)                                                                  \
    type __tsan_atomic##bits##_load(type *address, memory_order order)                            \
    {                                                                                             \
        return (type)OPERATION(LOAD, SET);                                                        \
    }                                                                                             \
    void __tsan_atomic##bits##_store(type *address, type value, memory_order order)               \
    {                                                                                             \
        OPERATION(STORE, SET, value);                                                             \
    }                                                                                             \
    bool __tsan_atomic##bits##_compare_exchange_strong(type *address, type *expected, type value, \
                                                       memory_order order, memory_order failure)  \
    {                                                                                             \
        const uint64_t wanted = *expected;                                                        \
        *expected = (type)OPERATION(UPDATE, SET, value, &wanted, failure);                        \
        return *expected == wanted;                                                               \
    }                                                                                             \
    UPDATE_HOOK(bits, type, exchange, SET, operand)                                               \
    UPDATE_HOOK(bits, type, fetch_add, ADD, operand)                                              \
    UPDATE_HOOK(bits, type, fetch_sub, ADD, -(uint64_t)operand)                                   \
    UPDATE_HOOK(bits, type, fetch_or, OR, operand)
/* NOLINTEND(bugprone-macro-parentheses) */

ATOMIC_HOOKS(8, uint8_t)
ATOMIC_HOOKS(32, uint32_t)
ATOMIC_HOOKS(64, uint64_t)

#define PLAIN_HOOKS(size)                        \
    void __tsan_read##size(const void *address)  \
    {                                            \
        plain_access(address, false);            \
    }                                            \
    void __tsan_write##size(const void *address) \
    {                                            \
        plain_access(address, true);             \
    }

PLAIN_HOOKS(1)
PLAIN_HOOKS(2)
PLAIN_HOOKS(4)
PLAIN_HOOKS(8)
PLAIN_HOOKS(16)
PLAIN_HOOKS(_range)

void __tsan_atomic_thread_fence(memory_order order)
{
    thread_fence(order, CALLER);
}

void __tsan_atomic_signal_fence(memory_order order)
{
    if (order == memory_order_seq_cst)
        light_fence(CALLER);
}

void __tsan_init(void)
{
}
