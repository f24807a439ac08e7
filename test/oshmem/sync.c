/* Waits, collectives, and MPI in the same program. */
#include "test/oshmem/suite.h"
#include <mpi.h>

TEST(waits_end_when_their_comparison_holds)
{
    static const struct {
        int comparison;
        long against, arriving;
    } cases[] = {
        { SHMEM_CMP_EQ, 5, 5 }, { SHMEM_CMP_NE, 0, -1 },  { SHMEM_CMP_GT, 0, 1 },
        { SHMEM_CMP_GE, 2, 2 }, { SHMEM_CMP_LT, 0, -40 }, { SHMEM_CMP_LE, -3, -3 },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_false(shmem_long_test(&data->longs[i], cases[i].comparison, cases[i].against));
        shmem_barrier_all();
        shmem_long_p(&data->longs[i], cases[i].arriving, next);
        shmem_long_wait_until(&data->longs[i], cases[i].comparison, cases[i].against);
        assert_int_equal(data->longs[i], cases[i].arriving);
        assert_true(shmem_long_test(&data->longs[i], cases[i].comparison, cases[i].against));
    }
}

TEST(nobody_leaves_a_barrier_early)
{
    for (long turn = 1; turn <= 40; turn++) {
        for (int pe = 0; pe < pes; pe++)
            shmem_long_atomic_inc(&data->counter, pe);
        shmem_barrier_all();
        assert_in_range(data->counter, turn * pes, turn * pes + pes - 1);
    }
}

/* A work array, ready on every PE. */
static long *new_sync(void)
{
    shmem_barrier_all();
    long *sync = (long *)other->bytes;
    for (int i = 0; i < SHMEM_SYNC_SIZE; i++)
        sync[i] = SHMEM_SYNC_VALUE;
    shmem_barrier_all();
    return sync;
}

TEST(a_barrier_of_some_leaves_out_the_rest)
{
    long *sync = new_sync();
    int evens = (pes + 1) / 2;
    if (me % 2 == 0) {
        shmem_long_p(&data->flag, 1, (me + 2) % (2 * evens));
        shmem_barrier(0, 1, evens, sync);
        assert_int_equal(data->flag, 1);
    }
}

TEST(collectives_move_their_data)
{
    static long work[SHMEM_REDUCE_MIN_WRKDATA_SIZE + 1];
    data->counter = me + 1;
    shmem_long_sum_to_all(&data->flag, &data->counter, 1, 0, 0, pes, work, new_sync());
    assert_int_equal(data->flag, pes * (pes + 1) / 2);
    shmem_broadcast64(&data->flag, &data->counter, 1, pes - 1, 0, 0, pes, new_sync());
    if (me < pes - 1)
        assert_int_equal(data->flag, pes);
    shmem_fcollect64(other->longs, &data->counter, 1, 0, 0, pes, new_sync());
    shmem_alltoall64(data->longs, other->longs, 1, 0, 0, pes, new_sync());
    for (int pe = 0; pe < pes; pe++) {
        assert_int_equal(other->longs[pe], pe + 1);
        assert_int_equal(data->longs[pe], me + 1);
    }
}

/* PE 0 must keep its part of the broadcast moving while it waits in OpenSHMEM. */
TEST(mpi_moves_during_a_wait)
{
    MPI_Request request;
    if (me == pes - 1)
        pattern_fill(other->bytes, LARGE, 3);
    MPI_Ibcast(other->bytes, LARGE, MPI_BYTE, pes - 1, MPI_COMM_WORLD, &request);
    if (me == 0)
        shmem_long_wait_until(&data->counter, SHMEM_CMP_EQ, pes - 1);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    assert_pattern(other->bytes, LARGE, 3);
    if (me > 0)
        shmem_long_atomic_inc(&data->counter, 0);
}

TEST(a_pe_inside_mpi_is_reached)
{
    for (int turn = 0; me > 0 && turn < 20; turn++)
        assert_int_equal(shmem_long_atomic_fetch_inc(&data->longs[me], 0), turn);
    assert_int_equal(total(1), pes);
}
