/* Puts and gets, their order, and direct pointers. */
#include "test/oshmem/suite.h"
#include <shmemx.h>
#include <stdlib.h>

static const size_t sizes[] = { 0, 1, 2, 4, 8, 9, 128, 129, 5000, 70001, LARGE };
static char local[LARGE + 1];

TEST(puts_change_exactly_their_bytes)
{
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        pattern_fill(local, sizes[i], i + (size_t)me);
        shmem_putmem(data->bytes + 1, local, sizes[i], next);
        memset(local, 0, sizes[i]);
        shmem_barrier_all();
        assert_pattern(data->bytes + 1, sizes[i], (int)i + previous);
        assert_int_equal(data->bytes[0] | data->bytes[1 + sizes[i]], 0);
        shmem_barrier_all();
    }
}

TEST(gets_fetch_exactly_their_bytes)
{
    pattern_fill(data->bytes + 1, LARGE, (size_t)me);
    shmem_barrier_all();
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        memset(local, 0, sizes[i] + 1);
        shmem_getmem(local, data->bytes + 1, sizes[i], next);
        assert_pattern(local, sizes[i], next);
        assert_int_equal(local[sizes[i]], 0);
    }
}

TEST(quiet_completes_what_did_not_block)
{
    static char back[LARGE];
    memset(back, 0, LARGE);
    pattern_fill(local, LARGE, (size_t)me);
    for (size_t at = 0, size = 1; at < LARGE; at += size, size = min_size(size + 3, LARGE - at))
        shmem_putmem_nbi(data->bytes + at, local + at, size, next);
    shmem_quiet();
    memset(local, 0, LARGE);
    for (size_t at = 0, size = 1; at < LARGE; at += size, size = min_size(size + 3, LARGE - at))
        shmem_getmem_nbi(back + at, data->bytes + at, size, next);
    shmem_quiet();
    assert_pattern(back, LARGE, me);
}

TEST(strides_skip_what_lies_between)
{
    const long source[] = { 1, 2, 3, 4, 5 };
    long back[3];
    shmem_long_iput(data->longs, source, 3, 2, 3, next);
    shmem_barrier_all();
    assert_memory_equal(data->longs, ((long[]){ 1, 0, 0, 3, 0, 0, 5, 0 }), 8 * sizeof(long));
    shmem_long_iget(back, data->longs, 1, 3, 3, previous);
    assert_memory_equal(back, ((long[]){ 1, 3, 5 }), sizeof back);
}

/* The flag is in the other kind of memory every second time, and so may travel another way. */
TEST(a_fence_puts_data_before_its_flag)
{
    for (int turn = 1; turn <= 24; turn++) {
        size_t size = turn % 3 ? 24 : 200000;
        long *flag = turn % 2 ? &data->flag : &other->flag;
        pattern_fill(local, size, (size_t)turn);
        shmem_putmem_nbi(data->bytes, local, size, next);
        shmem_fence();
        shmem_long_p(flag, turn, next);
        shmem_long_wait_until(flag, SHMEM_CMP_EQ, turn);
        assert_pattern(data->bytes, size, turn);
        shmem_barrier_all();
    }
}

/* PE 0 is the target, and is in no library call from before the others begin until all are done. */
TEST(operations_complete_while_the_target_computes)
{
    enum { SIZE = 100000 };
    if (me == 0) {
        pattern_fill(data->bytes, SIZE, 7);
        for (int pe = 1; pe < pes; pe++)
            shmem_long_p(&data->flag, 1, pe);
        shmem_quiet();
        while (__atomic_load_n(&data->counter, __ATOMIC_ACQUIRE) < pes - 1)
            cpu_relax();
        for (int pe = 1; pe < pes; pe++)
            assert_int_equal(data->longs[pe], pe);
        return;
    }
    shmem_long_wait_until(&data->flag, SHMEM_CMP_EQ, 1);
    shmem_getmem(local, data->bytes, SIZE, 0);
    assert_pattern(local, SIZE, 7);
    shmem_long_p(&data->longs[me], me, 0);
    shmem_quiet();
    assert_int_equal(shmem_long_g(&data->longs[me], 0), me);
    assert_in_range(shmem_long_atomic_fetch_inc(&data->counter, 0), 0, pes - 2);
}

TEST(a_put_arrives_while_its_sender_computes)
{
    shmem_long_p(&data->flag, 1, next);
    while (!__atomic_load_n(&data->flag, __ATOMIC_ACQUIRE))
        cpu_relax();
}

TEST(pointers_reach_the_heaps_of_this_host)
{
    const char *text = getenv("PES_PER_HOST");
    long expected = text ? strtol(text, nullptr, 10) : 1, reached = 0;
    long *heap = shmem_calloc(MAX_PES, sizeof *heap);
    shmem_barrier_all();
    for (int pe = 0; pe < pes; pe++) {
        long *theirs = shmem_ptr(&heap[me], pe);
        assert_true(shmem_addr_accessible(data, pe));
        if (theirs)
            *theirs = 1;
    }
    shmem_barrier_all();
    for (int pe = 0; pe < pes; pe++)
        reached += heap[pe];
    assert_int_equal(reached, expected);
    assert_ptr_equal(shmem_ptr(data, me), data);
    assert_false(shmem_addr_accessible(&reached, next));
    shmem_free(heap);
}

TEST(destroying_a_context_completes_it)
{
    shmem_ctx_t first, second;
    assert_int_equal(shmem_ctx_create(SHMEM_CTX_PRIVATE, &first), 0);
    assert_int_equal(shmem_ctx_create(0, &second), 0);
    assert_true(first != second && first != SHMEM_CTX_DEFAULT);
    pattern_fill(local, LARGE, (size_t)me);
    shmem_ctx_putmem_nbi(first, data->bytes, local, LARGE, next);
    shmem_ctx_destroy(first);
    total(0); /* Unlike OpenSHMEM's barrier, this completes nothing. */
    assert_pattern(data->bytes, LARGE, previous);
    shmem_ctx_destroy(second);
}

TEST(the_global_all_to_all_counts_its_arrivals)
{
    for (int pe = 0; pe < pes; pe++)
        other->longs[pe] = me * MAX_PES + pe;
    shmemx_alltoall_global_nb(data->longs, other->longs, sizeof(long), &other->counter);
    shmem_long_wait_until(&other->counter, SHMEM_CMP_EQ, pes);
    for (int pe = 0; pe < pes; pe++)
        assert_int_equal(data->longs[pe], pe * MAX_PES + me);
}
