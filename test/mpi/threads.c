/* MPI_THREAD_MULTIPLE. */
#include "test/mpi/suite.h"

#include <pthread.h>
#include <stdatomic.h>

enum { THREADS = 4, ROUNDS = 60 };

static void run_threads(void *(*run)(void *))
{
    pthread_t threads[THREADS];
    int numbers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        numbers[i] = i;
        assert_int_equal(pthread_create(&threads[i], nullptr, run, &numbers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_join(threads[i], nullptr), 0);
}

/* Even threads send with blocking calls, and each odd one receives from the one below it. */
static void *send_or_receive(void *arg)
{
    int number = *(int *)arg, tag = number / 2;
    struct rng rng = rng_make((unsigned)tag);
    for (int i = 0; i < ROUNDS; i++) {
        size_t size = rng_size(&rng, 19);
        void *bytes = number % 2 ? blank(size) : stamped(size, i + tag);
        MPI_Status status;
        if (number % 2) {
            MPI_Recv(bytes, (int)size, MPI_BYTE, MPI_ANY_SOURCE, tag, comm, &status);
            assert_status(&status, previous, tag, (int)size);
        } else {
            (i % 3 ? MPI_Send : MPI_Ssend)(bytes, (int)size, MPI_BYTE, next, tag, comm);
        }
        consume(bytes, size, i + tag);
    }
    return nullptr;
}

TEST(threads, blocking_calls_overlap)
{
    run_threads(send_or_receive);
}

static atomic_int arrivals[THREADS * ROUNDS];

static void *claim_any(void *arg)
{
    for (int i = 0; i < ROUNDS; i++) {
        int tag = *(int *)arg * ROUNDS + i, size = 300 * tag;
        void *out = stamped((size_t)size, tag);
        MPI_Request send;
        MPI_Message message;
        MPI_Status status;
        MPI_Isend(out, size, MPI_BYTE, next, tag, comm, &send);
        MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &message, &status);
        MPI_Get_count(&status, MPI_BYTE, &size);
        void *in = blank((size_t)size);
        MPI_Mrecv(in, size, MPI_BYTE, &message, MPI_STATUS_IGNORE);
        consume(in, (size_t)size, status.MPI_TAG);
        arrivals[status.MPI_TAG]++;
        MPI_Wait(&send, MPI_STATUS_IGNORE);
        free(out);
    }
    return nullptr;
}

TEST(threads, matched_probes_share_out_messages)
{
    run_threads(claim_any);
    for (size_t i = 0; i < COUNT_OF(arrivals); i++)
        assert_int_equal(arrivals[i], 1);
}

static MPI_Comm own_comms[THREADS];

static void *use_own_communicator(void *arg)
{
    for (int i = 0; i < 3; i++) {
        MPI_Comm copy;
        MPI_Request request;
        int sum, mine = *(int *)arg + i;
        MPI_Comm_dup(own_comms[*(int *)arg], &copy);
        MPI_Iallreduce(&mine, &sum, 1, MPI_INT, MPI_SUM, copy, &request);
        exchange_all_sizes(copy, next, previous);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        assert_int_equal(sum, ranks * mine);
        MPI_Comm_free(&copy);
    }
    return nullptr;
}

TEST(threads, collectives_overlap_on_separate_communicators)
{
    for (int i = 0; i < THREADS; i++)
        MPI_Comm_dup(comm, &own_comms[i]);
    run_threads(use_own_communicator);
    for (int i = 0; i < THREADS; i++)
        MPI_Comm_free(&own_comms[i]);
}
