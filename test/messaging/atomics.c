/* Atomics, against C's own arithmetic and against each other. */
#include "test/messaging/arena.h"

#define ORDERED_RESULT(op, a, b)                     \
    ((op) == SKUA_OP_SWAP  ? (b)                     \
     : (op) == SKUA_OP_MIN ? ((b) < (a) ? (b) : (a)) \
     : (op) == SKUA_OP_MAX ? ((b) > (a) ? (b) : (a)) \
                           : (a))

static uint64_t wrapping_result(skua_op op, uint64_t a, uint64_t b)
{
    const uint64_t results[] = {
        [SKUA_OP_ADD] = a + b,         [SKUA_OP_MULTIPLY] = a * b,
        [SKUA_OP_AND] = a & b,         [SKUA_OP_OR] = a | b,
        [SKUA_OP_XOR] = a ^ b,         [SKUA_OP_LOGICAL_AND] = a && b,
        [SKUA_OP_LOGICAL_OR] = a || b, [SKUA_OP_LOGICAL_XOR] = !a != !b,
    };
    return results[op];
}

static bool is_arithmetic(skua_op op)
{
    return op == SKUA_OP_ADD || op == SKUA_OP_MULTIPLY ||
           (op > SKUA_OP_MAX && op != SKUA_OP_MASK_SWAP);
}

/* Each fills element i of the target, the operands and the result with a seeded example. */
#define EXAMPLE(name, T, random, arithmetic)                                                      \
    static void name(struct rng *rng, skua_op op, size_t i, void *old, void *operands, void *new) \
    {                                                                                             \
        T a = rng_one_in(rng, 5) ? 0 : (T)(random), b = rng_one_in(rng, 5) ? 0 : (T)(random);     \
        ((T *)old)[i] = a;                                                                        \
        ((T *)operands)[i] = b;                                                                   \
        ((T *)new)[i] = (T)(is_arithmetic(op) ? (T)(arithmetic) : ORDERED_RESULT(op, a, b));      \
    }
#define INTEGER(T) \
    EXAMPLE(T##_example, T, rng_bits(rng), wrapping_result(op, (uint64_t)a, (uint64_t)b))
#define REAL(T) \
    EXAMPLE(T##_example, T, (int32_t)rng_bits(rng) / 7.0, op == SKUA_OP_ADD ? a + b : a * b)

/* NOLINTBEGIN(bugprone-macro-parentheses,bugprone-signed-char-misuse) */
INTEGER(int8_t)
INTEGER(uint8_t)
INTEGER(int16_t)
INTEGER(uint16_t)
INTEGER(int32_t)
INTEGER(uint32_t)
INTEGER(int64_t)
INTEGER(uint64_t)
REAL(float)
REAL(double)
/* NOLINTEND(bugprone-macro-parentheses,bugprone-signed-char-misuse) */

static const struct {
    size_t size;
    void (*example)(struct rng *rng, skua_op op, size_t i, void *old, void *operands, void *new);
} types[] = {
    [SKUA_INT8] = { 1, int8_t_example },   [SKUA_UINT8] = { 1, uint8_t_example },
    [SKUA_INT16] = { 2, int16_t_example }, [SKUA_UINT16] = { 2, uint16_t_example },
    [SKUA_INT32] = { 4, int32_t_example }, [SKUA_UINT32] = { 4, uint32_t_example },
    [SKUA_INT64] = { 8, int64_t_example }, [SKUA_UINT64] = { 8, uint64_t_example },
    [SKUA_FLOAT] = { 4, float_example },   [SKUA_DOUBLE] = { 8, double_example },
};

enum { MOST_ELEMENTS = 6000 };

static void check_example(struct pair pair, const struct arena *arena, struct rng *rng,
                          skua_atomic_op atomic)
{
    static uint64_t old[MOST_ELEMENTS], operands[MOST_ELEMENTS], new[MOST_ELEMENTS],
        fetched[MOST_ELEMENTS];
    size_t size = types[atomic.type].size, length = atomic.count * size;
    for (size_t i = 0; i < atomic.count; i++)
        types[atomic.type].example(rng, atomic.op, i, old, operands, new);
    memset(arena->bytes, 0xee, length + 2 * size);
    memcpy(arena->bytes + size, old, length);
    atomic.at = arena_at(arena, size);
    atomic.operand = atomic.op == SKUA_OP_READ ? nullptr : operands;
    atomic.fetched = rng_one_in(rng, 3) ? nullptr : fetched;
    if (atomic.op == SKUA_OP_COMPARE_SWAP) {
        atomic.compare = rng_one_in(rng, 2) ? old : operands;
        memcpy(new, atomic.compare == old ? operands : old, size);
    }
    const uint64_t mask = rng_bits(rng);
    if (atomic.op == SKUA_OP_MASK_SWAP) {
        atomic.compare = &mask;
        new[0] = (operands[0] & mask) | (old[0] & ~mask);
    }
    assert_ok(skua_atomic(&atomic));
    assert_ok(flush_pair(pair));
    assert_true(memcmp(arena->bytes + size, new, length) == 0);
    assert_true(!atomic.fetched || memcmp(fetched, old, length) == 0);
    assert_true(arena->bytes[size - 1] == 0xee && arena->bytes[size + length] == 0xee);
}

TEST(every_atomic_agrees_with_c, ANY)
{
    struct pair pair = pair_open();
    struct rng rng = rng_make(0);
    for (unsigned way = 0; way < 3; way++) {
        const skua_mem_opts opts = { sizeof opts,
                                     .flags = way == 2 ? SKUA_MEM_NO_OWNER_ATOMICS : 0 };
        struct arena arena = arena_open(pair, way ? REGISTERED : ALLOCATED,
                                        (MOST_ELEMENTS + 2) * sizeof(uint64_t), &opts);
        for (skua_type type = SKUA_INT8; type <= SKUA_DOUBLE; type++) {
            skua_op last = type < SKUA_FLOAT ? SKUA_OP_MASK_SWAP : SKUA_OP_MAX;
            for (skua_op op = SKUA_OP_READ; op <= last; op++) {
                skua_atomic_op atomic = { .type = type, .op = op, .count = 1 };
                check_example(pair, &arena, &rng, atomic);
                if (op != SKUA_OP_COMPARE_SWAP && op != SKUA_OP_MASK_SWAP)
                    atomic.count = rng_one_in(&rng, 8) ? MOST_ELEMENTS : 37;
                check_example(pair, &arena, &rng, atomic);
            }
        }
        arena_close(&arena);
    }
}

/* The first of them start before it is known which way they can go. */
TEST(atomics_on_one_element_keep_their_order, ANY)
{
    enum { SWAPS = 2000 };
    static uint64_t fetched[SWAPS];
    struct pair pair = pair_open();
    EACH_KIND (kind) {
        struct arena arena = arena_open(pair, kind, 8, nullptr);
        for (uint64_t i = 0; i < SWAPS; i++) {
            assert_ok(
                skua_iatomic(&(skua_atomic_op){ arena.start, SKUA_UINT64, SKUA_OP_SWAP, 1,
                                                &(uint64_t){ i + 1 }, .fetched = &fetched[i] },
                             nullptr));
            if (i % 8 == 7)
                poll_all();
        }
        assert_ok(flush_pair(pair));
        for (uint64_t i = 0; i < SWAPS; i++)
            assert_int_equal(fetched[i], i);
        arena_close(&arena);
    }
}

enum { RACERS = 3, LAPS = 3000 };

static void *race(void *arg)
{
    const skua_remote *at = arg;
    for (unsigned i = 0; i < LAPS; i++)
        assert_ok(skua_atomic(
            &(skua_atomic_op){ *at, SKUA_UINT64, SKUA_OP_ADD, 1, .operand = &(uint64_t){ 1 } }));
    assert_ok(skua_rma_flush(skua_epaddr_ep(at->peer), at->peer, SKUA_FOREVER));
    return nullptr;
}

TEST(threads_and_the_owner_race_on_one_word, ANY)
{
    struct pair pair = pair_open();
    EACH_KIND (kind) {
        struct arena arena = arena_open(pair, kind, 8, nullptr);
        pthread_t threads[RACERS];
        for (size_t i = 0; i < RACERS; i++)
            threads[i] = thread_start(race, &arena.start);
        for (unsigned i = 0; i < 100 * LAPS; i++)
            atomic_fetch_add((_Atomic uint64_t *)arena.bytes, 1);
        for (size_t i = 0; i < RACERS; i++)
            thread_join(threads[i]);
        assert_int_equal(fetch_op(arena.start, SKUA_OP_READ, 0), (RACERS + 100) * LAPS);
        arena_close(&arena);
    }
}
