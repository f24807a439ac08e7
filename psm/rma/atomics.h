/* Atomics on memory of this process. All use the processor's own instructions, so they are atomic
 * with each other whichever way they came. Values travel as bits, in the low end of 64. */
#ifndef PSM_ATOMICS_H
#define PSM_ATOMICS_H

#include "psm/copy.h"

INLINE size_t type_size(skua_type type)
{
    return type == SKUA_FLOAT    ? sizeof(float)
           : type == SKUA_DOUBLE ? sizeof(double)
                                 : 1U << type / 2;
}

INLINE bool atomic_is_defined(skua_type type, skua_op op)
{
    return (unsigned)type <= SKUA_DOUBLE &&
           (unsigned)op <= (type < SKUA_FLOAT ? SKUA_OP_MASK_SWAP : SKUA_OP_MAX);
}

INLINE bool atomic_compares(skua_op op)
{
    return op == SKUA_OP_COMPARE_SWAP || op == SKUA_OP_MASK_SWAP;
}

/* The operations that have no single instruction. */
uint64_t atomic_combine(void *element, skua_type type, skua_op op, uint64_t operand,
                        uint64_t compare);

#define BY_SIZE(size, expression)                   \
    ((size) == 8   ? (uint64_t)expression(uint64_t) \
     : (size) == 4 ? (uint64_t)expression(uint32_t) \
     : (size) == 2 ? (uint64_t)expression(uint16_t) \
                   : (uint64_t)expression(uint8_t))
#define LOAD(T) __atomic_load_n((T *)element, __ATOMIC_SEQ_CST)
#define SWAP(T) __atomic_exchange_n((T *)element, (T)operand, __ATOMIC_SEQ_CST)
#define ADD(T) __atomic_fetch_add((T *)element, (T)operand, __ATOMIC_SEQ_CST)
#define COMPARE_SWAP(T) __sync_val_compare_and_swap((T *)element, (T)compare, (T)operand)

/* Returns the old value. */
INLINE uint64_t atomic_apply(void *element, skua_type type, skua_op op, uint64_t operand,
                             uint64_t compare)
{
    size_t size = type_size(type);
    if (op == SKUA_OP_ADD && type < SKUA_FLOAT)
        return BY_SIZE(size, ADD);
    if (op == SKUA_OP_COMPARE_SWAP)
        return BY_SIZE(size, COMPARE_SWAP);
    if (op == SKUA_OP_SWAP)
        return BY_SIZE(size, SWAP);
    return op == SKUA_OP_READ ? BY_SIZE(size, LOAD)
                              : atomic_combine(element, type, op, operand, compare);
}

#undef BY_SIZE
#undef LOAD
#undef SWAP
#undef ADD
#undef COMPARE_SWAP

/* The same for one element whose values are in memory, at any alignment. fetched may be nullptr, or
 * the operand itself. */
INLINE void atomic_apply_one(void *element, skua_type type, skua_op op, const void *operand,
                             const void *compare, void *fetched)
{
    size_t size = type_size(type);
    uint64_t old =
        atomic_apply(element, type, op, op == SKUA_OP_READ ? 0 : word_load(operand, size),
                     atomic_compares(op) ? word_load(compare, size) : 0);
    if (fetched)
        word_store(fetched, old, size);
}

/* And for length bytes of elements. A compare value lies behind its operand. */
void atomic_apply_all(char *elements, skua_type type, skua_op op, size_t length,
                      const char *operands, char *fetched);

/* The same without atomic instructions, where a lock keeps others out. It fetches nothing. */
void atomic_apply_alone(char *elements, skua_type type, skua_op op, size_t length,
                        const char *operands);

#endif
