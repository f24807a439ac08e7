/* Atomics and locks. */
#include "test/oshmem/suite.h"
#include <pthread.h>

enum { RACE = 300, THREADS = 3 };

TEST(each_wide_atomic_does_its_arithmetic)
{
    const unsigned long high = 1UL << 40;
    unsigned long *word = (unsigned long *)&data->counter;
    shmem_ulong_atomic_set(word, high | 12, next);
    assert_int_equal(shmem_ulong_atomic_fetch_add(word, 1, next), high | 12);
    assert_int_equal(shmem_ulong_atomic_fetch_and(word, high | 7, next), high | 13);
    assert_int_equal(shmem_ulong_atomic_fetch_or(word, 3, next), high | 5);
    assert_int_equal(shmem_ulong_atomic_fetch_xor(word, 9, next), high | 7);
    assert_int_equal(shmem_ulong_atomic_compare_swap(word, 14, 1, next), high | 14);
    assert_int_equal(shmem_ulong_atomic_compare_swap(word, high | 14, 20, next), high | 14);
    assert_int_equal(shmem_ulong_atomic_swap(word, high, next), 20);
    shmem_ulong_atomic_add(word, 13, next);
    shmem_fence();
    shmem_ulong_atomic_and(word, high | 7, next);
    shmem_fence();
    shmem_ulong_atomic_or(word, 3, next);
    shmem_fence();
    shmem_ulong_atomic_xor(word, 9, next);
    shmem_quiet();
    assert_int_equal(shmem_ulong_atomic_fetch(word, next), high | 14);
}

TEST(narrow_atomics_leave_their_neighbours_alone)
{
    unsigned *word = &data->ints[1];
    assert_int_equal(shmem_int_atomic_fetch_add((int *)word, -1, next), 0);
    assert_int_equal(shmem_uint_atomic_fetch_add(word, 13, next), UINT32_MAX);
    assert_int_equal(shmem_uint_atomic_fetch_and(word, 7, next), 12);
    assert_int_equal(shmem_uint_atomic_fetch_or(word, 5, next), 4);
    assert_int_equal(shmem_uint_atomic_fetch_xor(word, 9, next), 5);
    assert_int_equal(shmem_int_atomic_compare_swap((int *)word, 11, 1, next), 12);
    assert_int_equal(shmem_int_atomic_compare_swap((int *)word, 12, -2, next), 12);
    assert_int_equal(shmem_int_atomic_compare_swap((int *)word, -2, 6, next), -2);
    shmem_float_atomic_set(&data->real, -1.5F, next);
    assert_true(shmem_float_atomic_swap(&data->real, 2.5F, next) == -1.5F);
    assert_true(shmem_float_atomic_fetch(&data->real, next) == 2.5F);
    shmem_barrier_all();
    assert_memory_equal(data->ints, ((unsigned[]){ 0, 6, 0 }), sizeof data->ints);
}

static void assert_tickets_were_distinct(long my_sum, long count)
{
    shmem_barrier_all();
    assert_int_equal(shmem_long_atomic_fetch(&data->counter, 0), count);
    assert_int_equal(total(my_sum), count * (count - 1) / 2);
}

static long take_ticket_by_compare_swap(void)
{
    long ticket = 0;
    for (long seen;
         (seen = shmem_long_atomic_compare_swap(&data->counter, ticket, ticket + 1, 0)) != ticket;)
        ticket = seen;
    return ticket;
}

/* PEs with a quick way to the counter keep going until the slowest has had its turns. */
TEST(a_race_on_one_counter_gives_the_exact_total)
{
    long sum = 0, turns = 0;
    for (; turns <= RACE || shmem_long_atomic_fetch(&data->flag, 0) < pes; turns++) {
        sum += turns % 100 ? shmem_long_atomic_fetch_inc(&data->counter, 0)
                           : take_ticket_by_compare_swap();
        shmem_uint_atomic_inc(&data->ints[0], 0);
        if (turns == RACE)
            shmem_long_atomic_inc(&data->flag, 0);
        /* A test of what will not hold lets the others have the core. */
        shmem_long_test(&data->lock, SHMEM_CMP_NE, 0);
    }
    long count = total(turns);
    assert_tickets_were_distinct(sum, count);
    assert_int_equal(shmem_uint_atomic_fetch(&data->ints[0], 0), (unsigned)count);
}

static void *take_tickets(void *sum)
{
    shmem_ctx_t context;
    assert_int_equal(shmem_ctx_create(SHMEM_CTX_PRIVATE, &context), 0);
    for (int turn = 0; turn < RACE / THREADS; turn++) {
        *(long *)sum += shmem_ctx_long_atomic_fetch_inc(context, &data->counter, 0);
        shmem_ctx_long_atomic_inc(context, &other->counter, next);
    }
    shmem_ctx_destroy(context);
    return nullptr;
}

TEST(threads_race_in_contexts_of_their_own)
{
    pthread_t threads[THREADS];
    long sums[THREADS] = {}, sum = 0;
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], nullptr, take_tickets, &sums[i]), 0);
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], nullptr);
        sum += sums[i];
    }
    assert_tickets_were_distinct(sum, (long)RACE * pes);
    assert_int_equal(other->counter, RACE);
}

/* The long put holds up the count behind it, which only shmem_clear_lock completes. */
TEST(clearing_a_lock_completes_what_it_guarded)
{
    enum { TURNS = 10, BALLAST = 300000 };
    int keeper = pes - 1;
    for (int turn = 0; turn < TURNS; turn++) {
        shmem_set_lock(&other->lock);
        long count = shmem_long_g(&data->counter, keeper);
        shmem_putmem_nbi(data->bytes, other->bytes, BALLAST, keeper);
        shmem_long_p(&data->counter, count + 1, keeper);
        shmem_clear_lock(&other->lock);
    }
    shmem_barrier_all();
    assert_int_equal(shmem_long_g(&data->counter, keeper), TURNS * pes);
}

TEST(one_pe_wins_a_tested_lock)
{
    bool won = !shmem_test_lock(&data->lock);
    assert_int_equal(total(won), 1);
    if (won)
        shmem_clear_lock(&data->lock);
}
