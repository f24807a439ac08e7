/* Accumulates: their results, their atomicity and their order. */
#include "test/mpi/arena.h"

#include <complex.h>

enum { COUNT = 70, WIDEST = 32, BYTES = COUNT * WIDEST };

static const MPI_Op integer_ops[] = { MPI_SUM,  MPI_PROD, MPI_MIN, MPI_MAX,  MPI_BAND,   MPI_BOR,
                                      MPI_BXOR, MPI_LAND, MPI_LOR, MPI_LXOR, MPI_OP_NULL };
static const MPI_Op real_ops[] = { MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX, MPI_OP_NULL };
static const MPI_Op complex_ops[] = { MPI_SUM, MPI_PROD, MPI_OP_NULL };
static const MPI_Op logical_ops[] = { MPI_LAND, MPI_LOR, MPI_LXOR, MPI_OP_NULL };
static const MPI_Op pair_ops[] = { MPI_MINLOC, MPI_MAXLOC, MPI_OP_NULL };

/* Small values of both signs, and zeros. In a byte their sums wrap around. */
#define FILLER(name, type, ...)                \
    static void name(void *array, int seed)    \
    {                                          \
        for (int i = 0; i < COUNT; i++) {      \
            int n = (i * seed) % 7 * 40 - 120; \
            ((type *)array)[i] = __VA_ARGS__;  \
        }                                      \
    }
#define PAIR(type)  \
    struct {        \
        type value; \
        int index;  \
    }
typedef PAIR(short) short_int;
typedef PAIR(int) int_int;
typedef PAIR(double) double_int;

FILLER(fill_8, int8_t, (int8_t)n)
FILLER(fill_16, int16_t, (int16_t)(n * 250))
FILLER(fill_32, int32_t, n)
FILLER(fill_64, int64_t, n)
FILLER(fill_bool, bool, n > 0)
FILLER(fill_float, float, (float)n / 4)
FILLER(fill_double, double, n / 4.0)
FILLER(fill_complex, double complex, n + i * (double complex)I)
FILLER(fill_short_int, short_int, (short_int){ (short)n, seed })
FILLER(fill_int_int, int_int, (int_int){ n, seed })
FILLER(fill_double_int, double_int, (double_int){ n, seed })

static const struct element {
    MPI_Datatype type;
    void (*fill)(void *array, int seed);
    const MPI_Op *ops;
} elements[] = {
    { MPI_INT8_T, fill_8, integer_ops },
    { MPI_UNSIGNED_CHAR, fill_8, integer_ops },
    { MPI_SHORT, fill_16, integer_ops },
    { MPI_UINT16_T, fill_16, integer_ops },
    { MPI_INT, fill_32, integer_ops },
    { MPI_UNSIGNED, fill_32, integer_ops },
    { MPI_LONG, fill_64, integer_ops },
    { MPI_UINT64_T, fill_64, integer_ops },
    { MPI_C_BOOL, fill_bool, logical_ops },
    { MPI_FLOAT, fill_float, real_ops },
    { MPI_DOUBLE, fill_double, real_ops },
    { MPI_C_DOUBLE_COMPLEX, fill_complex, complex_ops },
    { MPI_SHORT_INT, fill_short_int, pair_ops },
    { MPI_2INT, fill_int_int, pair_ops },
    { MPI_DOUBLE_INT, fill_double_int, pair_ops },
};

/* But for padding. */
static void assert_same_elements(const void *a, const void *b, MPI_Datatype type)
{
    char packed[2][BYTES] = { {} };
    MPI_Pack(a, COUNT, type, packed[0], BYTES, &(int){}, comm);
    MPI_Pack(b, COUNT, type, packed[1], BYTES, &(int){}, comm);
    assert_memory_equal(packed[0], packed[1], BYTES);
}

static void check_op(struct arena *arena, const struct element *element, MPI_Op op, size_t offset)
{
    alignas(WIDEST) char before[BYTES], operands[BYTES], expected[BYTES], old[BYTES], now[BYTES];
    MPI_Datatype type = element->type;
    MPI_Aint there = at(arena, next, offset), lower, extent;
    MPI_Request requests[2];
    element->fill(before, 2);
    element->fill(operands, 3);
    element->fill(expected, 2);
    MPI_Type_get_extent(type, &lower, &extent);
    for (MPI_Aint i = 0; i < COUNT * extent; i += extent)
        MPI_Reduce_local(operands + i, expected + i, 1, type, op);

    /* Only the order of accumulates separates these. */
    MPI_Accumulate(before, COUNT, type, next, there, COUNT, type, MPI_REPLACE, arena->win);
    MPI_Rget_accumulate(operands, COUNT, type, old, COUNT, type, next, there, COUNT, type, op,
                        arena->win, &requests[0]);
    MPI_Rget_accumulate(nullptr, 0, MPI_DATATYPE_NULL, now, COUNT, type, next, there, COUNT, type,
                        MPI_NO_OP, arena->win, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Win_flush(next, arena->win);
    assert_same_elements(old, before, type);
    assert_same_elements(now, expected, type);
}

WINDOW_TEST(accumulates, every_operation_agrees_with_a_local_reduction, BYTES + WIDEST)
{
    MPI_Win_lock_all(0, arena->win);
    for (const struct element *element = elements; element < elements + COUNT_OF(elements);
         element++) {
        for (const MPI_Op *op = element->ops; *op != MPI_OP_NULL; op++)
            check_op(arena, element, *op, 0);
        check_op(arena, element, element->ops[0], 1);
    }
    MPI_Win_unlock_all(arena->win);
}

enum { ROUNDS = 40, ARRAY = 3000 };

struct totals {
    int64_t tickets, swapped;
    long double wide;
    double complex pair;
    char askew[1 + sizeof(int) + 11];
    double array[ARRAY];
};

static void add_by_swapping(struct arena *arena)
{
    MPI_Aint there = at(arena, 0, offsetof(struct totals, swapped));
    for (int64_t guess = -1, found = 0; found != guess;) {
        guess = found;
        int64_t wanted = guess + 1;
        MPI_Compare_and_swap(&wanted, &guess, &found, MPI_INT64_T, 0, there, arena->win);
        MPI_Win_flush(0, arena->win);
    }
}

static void add(const void *operands, int count, MPI_Datatype type, struct arena *arena,
                size_t offset)
{
    MPI_Accumulate(operands, count, type, 0, at(arena, 0, offset), count, type, MPI_SUM,
                   arena->win);
}

WINDOW_TEST(accumulates, racing_ranks_reach_exact_totals, sizeof(struct totals))
{
    static const long double wide = 1;
    static const double complex pair = 1 + 2 * I;
    static const int one = 1;
    static double ones[ARRAY];
    for (int i = 0; i < ARRAY; i++)
        ones[i] = 1;
    int64_t drawn = 0, all = (int64_t)ranks * ROUNDS;
    MPI_Win_lock_all(0, arena->win);
    for (int i = 0; i < ROUNDS; i++) {
        add(&wide, 1, MPI_LONG_DOUBLE, arena, offsetof(struct totals, wide));
        add(&pair, 1, MPI_C_DOUBLE_COMPLEX, arena, offsetof(struct totals, pair));
        add(&one, 1, MPI_INT, arena, offsetof(struct totals, askew) + 1);
        add(ones, ARRAY, MPI_DOUBLE, arena, offsetof(struct totals, array));
        add(ones, 1, MPI_DOUBLE, arena, offsetof(struct totals, array));
        drawn += fetch_and(MPI_SUM, 1, arena, 0, offsetof(struct totals, tickets));
        add_by_swapping(arena);
    }
    arena_settle(arena);
    MPI_Win_unlock_all(arena->win);
    MPI_Allreduce(MPI_IN_PLACE, &drawn, 1, MPI_INT64_T, MPI_SUM, comm);
    assert_int_equal(drawn, all * (all - 1) / 2);
    if (rank > 0)
        return;
    const struct totals *totals = (const void *)arena->mine;
    int askew;
    memcpy(&askew, totals->askew + 1, sizeof askew);
    assert_int_equal(totals->swapped, all);
    assert_int_equal(askew, all);
    assert_true(totals->wide == all && totals->pair == (double)all * pair);
    for (int i = 0; i < ARRAY; i++)
        assert_true(totals->array[i] == (double)(i ? all : 2 * all));
}

enum { LONG_ARRAY = 100000 };

WINDOW_TEST(accumulates, a_short_one_does_not_pass_a_long_one, LONG_ARRAY * sizeof(int64_t))
{
    int64_t *values = stamped(arena->size, rank), last = values[LONG_ARRAY - 1];
    MPI_Request request;
    MPI_Win_lock(MPI_LOCK_SHARED, next, 0, arena->win);
    MPI_Raccumulate(values, LONG_ARRAY, MPI_INT64_T, next, at(arena, next, 0), LONG_ARRAY,
                    MPI_INT64_T, MPI_REPLACE, arena->win, &request);
    assert_int_equal(fetch_and(MPI_REPLACE, 5, arena, next, arena->size - sizeof last), last);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    assert_int_equal(fetch_and(MPI_NO_OP, 0, arena, next, arena->size - sizeof last), 5);
    MPI_Win_unlock(next, arena->win);
    free(values);
}

WINDOW_TEST(accumulates, compare_and_swap_takes_any_width_and_place, 4 * sizeof(int64_t))
{
    static const MPI_Datatype types[] = { MPI_BYTE, MPI_SHORT, MPI_INT, MPI_LONG };
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, arena->win);
    for (size_t i = 0; i < 2 * COUNT_OF(types); i++) {
        static const int64_t steps[][3] = { { 7, 1, 0 }, { 7, 0, 0 }, { 9, 0, 7 }, { 0, 7, 7 } };
        for (size_t step = 0; step < COUNT_OF(steps); step++) {
            int64_t found = 0;
            MPI_Compare_and_swap(&steps[step][0], &steps[step][1], &found, types[i / 2], next,
                                 at(arena, next, 8 + i % 2), arena->win);
            MPI_Win_flush(next, arena->win);
            assert_int_equal(found, steps[step][2]);
        }
    }
    MPI_Win_unlock(next, arena->win);
}

WINDOW_TEST(accumulates, compare_and_swap_may_fetch_into_what_it_compares, 4 * sizeof(int64_t))
{
    const int64_t wanted = 7;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, arena->win);
    for (size_t offset = 0; offset <= 9; offset += 9) {
        int64_t guess = 5;
        for (int try = 0; try < 2; try++) {
            MPI_Compare_and_swap(&wanted, &guess, &guess, MPI_INT64_T, next,
                                 at(arena, next, offset), arena->win);
            MPI_Win_flush(next, arena->win);
            assert_int_equal(guess, 0);
        }
        assert_int_equal(get_word(arena, next, offset), wanted);
    }
    MPI_Win_unlock(next, arena->win);
}

WINDOW_TEST(accumulates, a_maximum_knows_which_types_have_a_sign, sizeof(int64_t))
{
    static const struct {
        MPI_Datatype type;
        int64_t greater;
    } cases[] = {
        { MPI_LONG, 1 },  { MPI_OFFSET, 1 },         { MPI_AINT, 1 },
        { MPI_COUNT, 1 }, { MPI_UNSIGNED_LONG, -1 }, { MPI_UNSIGNED_LONG_LONG, -1 },
    };
    static const int64_t operand = -1;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, arena->win);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        put_word(1, arena, next, 0);
        MPI_Accumulate(&operand, 1, cases[i].type, next, at(arena, next, 0), 1, cases[i].type,
                       MPI_MAX, arena->win);
        MPI_Win_flush(next, arena->win);
        assert_int_equal(get_word(arena, next, 0), cases[i].greater);
    }
    MPI_Win_unlock(next, arena->win);
}
