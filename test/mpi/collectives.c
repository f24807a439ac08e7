/* Collectives, which Open MPI builds on the PML, and windows, which it does not. */
#include "test/mpi/suite.h"

static const int counts[] = { 1, 100, 3001, 100003 };

/* Element i of the block that goes from one rank to another. */
static int element(int from, int to, int i)
{
    return 1000 * from + 7 * to + i;
}

static int *blocks_from(int from, int count)
{
    int *numbers = blank(sizeof(int) * (size_t)(ranks * count));
    for (int i = 0; i < ranks * count; i++)
        numbers[i] = element(from, i / count, i % count);
    return numbers;
}

static void assert_block(const int *block, int count, int from, int to)
{
    for (int i = 0; i < count; i++)
        if (block[i] != element(from, to, i))
            fail_msg("element %d from rank %d is %d", i, from, block[i]);
}

static void assert_gathered(const int *blocks, int count, int to)
{
    for (int from = 0; from < ranks; from++, blocks += count)
        assert_block(blocks, count, from, to);
}

/* The sum over the first so many ranks. */
static void assert_summed(const int *block, int count, int first, int to)
{
    for (int i = 0; i < count; i++)
        if (block[i] != 500 * first * (first - 1) + first * element(0, to, i))
            fail_msg("sum %d is %d", i, block[i]);
}

TEST(collectives, blocking_ones_give_right_results)
{
    for (int i = 0; i < (int)COUNT_OF(counts); i++) {
        int count = counts[i], root = i % ranks;
        int *out = blocks_from(rank, count), *in = blocks_from(rank == root ? root : -1, count);
        MPI_Bcast(in, count, MPI_INT, root, comm);
        assert_block(in, count, root, 0);
        MPI_Allreduce(out, in, count, MPI_INT, MPI_SUM, comm);
        assert_summed(in, count, ranks, 0);
        MPI_Scatter(out, count, MPI_INT, in, count, MPI_INT, root, comm);
        assert_block(in, count, root, rank);
        MPI_Reduce(out, in, count, MPI_INT, MPI_SUM, root, comm);
        if (rank == root)
            assert_summed(in, count, ranks, 0);
        MPI_Gather(out, count, MPI_INT, in, count, MPI_INT, root, comm);
        if (rank == root)
            assert_gathered(in, count, 0);
        MPI_Alltoall(out, count, MPI_INT, in, count, MPI_INT, comm);
        assert_gathered(in, count, rank);
        MPI_Scan(out, in, count, MPI_INT, MPI_SUM, comm);
        assert_summed(in, count, rank + 1, 0);
        MPI_Allgather(out, count, MPI_INT, in, count, MPI_INT, comm);
        assert_gathered(in, count, 0);
        MPI_Reduce_scatter_block(out, in, count, MPI_INT, MPI_SUM, comm);
        assert_summed(in, count, ranks, rank);
        MPI_Alltoall(MPI_IN_PLACE, 0, MPI_INT, out, count, MPI_INT, comm);
        assert_gathered(out, count, rank);
        free(out);
        free(in);
    }
}

TEST(collectives, nonblocking_ones_overlap_each_other_and_messages)
{
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        int count = counts[i], *out = blocks_from(rank, count), *in[4];
        for (size_t j = 0; j < COUNT_OF(in); j++)
            in[j] = blocks_from(rank, count);
        MPI_Request requests[6];
        MPI_Comm copy;
        MPI_Ibcast(in[0], count, MPI_INT, ranks - 1, comm, &requests[0]);
        MPI_Iallreduce(out, in[1], count, MPI_INT, MPI_SUM, comm, &requests[1]);
        MPI_Ialltoall(out, count, MPI_INT, in[2], count, MPI_INT, comm, &requests[2]);
        MPI_Iallgather(out, count, MPI_INT, in[3], count, MPI_INT, comm, &requests[3]);
        MPI_Ibarrier(comm, &requests[4]);
        MPI_Comm_idup(comm, &copy, &requests[5]);
        exchange_all_sizes(comm, next, previous);
        MPI_Waitall(COUNT_OF(requests), requests, MPI_STATUSES_IGNORE);
        MPI_Barrier(copy);
        MPI_Comm_free(&copy);
        assert_block(in[0], count, ranks - 1, 0);
        assert_summed(in[1], count, ranks, 0);
        assert_gathered(in[2], count, rank);
        assert_gathered(in[3], count, 0);
        for (size_t j = 0; j < COUNT_OF(in); j++)
            free(in[j]);
        free(out);
    }
}

/* Rank 0 can leave its receive only if waiting there also moves the barrier on. */
TEST(collectives, nonblocking_ones_move_during_a_blocking_receive)
{
    MPI_Request barrier;
    MPI_Status status;
    MPI_Ibarrier(comm, &barrier);
    if (rank == 0 && ranks > 1) {
        MPI_Recv(nullptr, 0, MPI_BYTE, MPI_ANY_SOURCE, 5, comm, &status);
        assert_status(&status, ranks - 1, 5, 0);
    }
    MPI_Wait(&barrier, MPI_STATUS_IGNORE);
    if (rank == ranks - 1 && ranks > 1)
        MPI_Send(nullptr, 0, MPI_BYTE, 0, 5, comm);
}

TEST(collectives, communicators_renumber_ranks_and_are_reused)
{
    enum { COUNT = 40 };
    MPI_Comm comms[COUNT];
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < COUNT; i++) {
            int me, size, got;
            MPI_Status status;
            MPI_Comm_split(comm, rank % (1 + i % 3), (i + round) % 2 ? -rank : rank, &comms[i]);
            MPI_Comm_rank(comms[i], &me);
            MPI_Comm_size(comms[i], &size);
            MPI_Sendrecv(&me, 1, MPI_INT, (me + 1) % size, i, &got, 1, MPI_INT, MPI_ANY_SOURCE,
                         MPI_ANY_TAG, comms[i], &status);
            assert_int_equal(got, (me + size - 1) % size);
            assert_status(&status, got, i, sizeof got);
        }
        for (int i = 0; i < COUNT; i++)
            MPI_Comm_free(&comms[i]);
    }
}

/* test/mpi/semantics counts the messages. */
TEST(rounds, a_thousand_barriers_and_sums)
{
    for (int i = 0, sum; i < 1000; i++) {
        MPI_Barrier(comm);
        MPI_Allreduce(&i, &sum, 1, MPI_INT, MPI_SUM, comm);
        assert_int_equal(sum, i * ranks);
    }
}
