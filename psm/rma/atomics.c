#include "psm/rma/atomics.h"

#include <assert.h>

static_assert(SKUA_INT8 == 0 && SKUA_UINT16 == 3 && SKUA_INT64 == 6 && SKUA_FLOAT == 8,
              "type_size and is_less read a type's number");

static bool is_less(skua_type type, uint64_t a, uint64_t b)
{
    uint64_t sign = type % 2 ? 0 : UINT64_C(1) << (8 * type_size(type) - 1);
    return (a ^ sign) < (b ^ sign);
}

static uint64_t combine_integers(skua_type type, skua_op op, uint64_t a, uint64_t b)
{
    switch (op) {
    case SKUA_OP_ADD:
        return a + b;
    case SKUA_OP_MULTIPLY:
        return a * b;
    case SKUA_OP_MIN:
        return is_less(type, b, a) ? b : a;
    case SKUA_OP_MAX:
        return is_less(type, a, b) ? b : a;
    case SKUA_OP_AND:
        return a & b;
    case SKUA_OP_OR:
        return a | b;
    case SKUA_OP_XOR:
        return a ^ b;
    case SKUA_OP_LOGICAL_AND:
        return a && b;
    case SKUA_OP_LOGICAL_OR:
        return a || b;
    case SKUA_OP_LOGICAL_XOR:
        return !a != !b;
    case SKUA_OP_READ:
    case SKUA_OP_SWAP:
    case SKUA_OP_COMPARE_SWAP:
    case SKUA_OP_MASK_SWAP:
        break;
    }
    unreachable();
}

union real {
    uint64_t bits;
    float narrow;
    double wide;
};

static double real_of(skua_type type, uint64_t bits)
{
    const union real real = { bits };
    return type == SKUA_FLOAT ? real.narrow : real.wide;
}

/* A double has so many more digits that a float's sum or product rounds the same by way of it. */
static uint64_t combine_reals(skua_type type, skua_op op, uint64_t a_bits, uint64_t b_bits)
{
    double a = real_of(type, a_bits), b = real_of(type, b_bits);
    if (op == SKUA_OP_MIN || op == SKUA_OP_MAX)
        return (op == SKUA_OP_MIN ? b < a : b > a) ? b_bits : a_bits;
    double result = op == SKUA_OP_ADD ? a + b : a * b;
    union real real = {};
    if (type == SKUA_FLOAT)
        real.narrow = (float)result;
    else
        real.wide = result;
    return real.bits;
}

static uint64_t combine(skua_type type, skua_op op, uint64_t a, uint64_t b)
{
    return type < SKUA_FLOAT ? combine_integers(type, op, a, b) : combine_reals(type, op, a, b);
}

OUTLINE uint64_t atomic_combine(void *element, skua_type type, skua_op op, uint64_t operand,
                                uint64_t compare)
{
    uint64_t old = atomic_apply(element, type, SKUA_OP_READ, 0, 0), expected;
    do {
        expected = old;
        uint64_t result = op == SKUA_OP_MASK_SWAP ? (operand & compare) | (old & ~compare)
                                                  : combine(type, op, old, operand);
        old = atomic_apply(element, type, SKUA_OP_COMPARE_SWAP, result, expected);
    } while (old != expected);
    return old;
}

void atomic_apply_all(char *elements, skua_type type, skua_op op, size_t length,
                      const char *operands, char *fetched)
{
    size_t size = type_size(type);
    for (size_t at = 0; at < length; at += size) {
        const char *operand = op == SKUA_OP_READ ? elements : operands + at;
        atomic_apply_one(elements + at, type, op, operand, operand + size,
                         fetched ? fetched + at : nullptr);
    }
}

enum { VECTOR = 32 };

#define ADD_VECTORS(T)                                                     \
    for (size_t at = 0; at < length; at += VECTOR) {                       \
        typedef T vector __attribute__((vector_size(VECTOR), aligned(1))); \
        *(vector *)(elements + at) += *(const vector *)(operands + at);    \
    }

/* length is a multiple of VECTOR. */
static void add_vectors(char *elements, skua_type type, size_t length, const char *operands)
{
    if (type == SKUA_DOUBLE)
        ADD_VECTORS(double)
    else if (type == SKUA_FLOAT)
        ADD_VECTORS(float)
    else if (type_size(type) == 8)
        ADD_VECTORS(uint64_t)
    else if (type_size(type) == 4)
        ADD_VECTORS(uint32_t)
    else if (type_size(type) == 2)
        ADD_VECTORS(uint16_t)
    else
        ADD_VECTORS(uint8_t)
}

void atomic_apply_alone(char *elements, skua_type type, skua_op op, size_t length,
                        const char *operands)
{
    if (length < VECTOR || op == SKUA_OP_READ) {
        atomic_apply_all(elements, type, op, length, operands, nullptr);
        return;
    }
    if (op == SKUA_OP_SWAP) {
        copy_bytes(elements, operands, length);
        return;
    }
    size_t size = type_size(type), at = op == SKUA_OP_ADD ? length / VECTOR * VECTOR : 0;
    add_vectors(elements, type, at, operands);
    for (; at < length; at += size)
        word_store(
            elements + at,
            combine(type, op, word_load(elements + at, size), word_load(operands + at, size)),
            size);
}
