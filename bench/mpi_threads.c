/* Several threads in each of two ranks. Each has a tag, and a share of every window. */
#include "bench/mpi_tests.h"

#include <err.h>
#include <mpi.h>
#include <pthread.h>
#include <stdlib.h>

enum { THREADS = 4 };

struct worker {
    pthread_t thread;
    const struct load *load;
    uint64_t count;
    int tag;
};

static void *stream_share(void *argument)
{
    const struct worker *worker = argument;
    const struct load *load = worker->load;
    int size = (int)load->size, tag = worker->tag;
    MPI_Request requests[WINDOW];
    for (uint64_t count = worker->count; count; count--) {
        MPI_Request *next = requests;
        for (size_t i = (size_t)tag; i < load->window; i += THREADS) {
            size_t at = i * load->stride;
            if (load->rank == 0)
                MPI_Isend(load->out + at, size, MPI_BYTE, 1, tag, MPI_COMM_WORLD, next++);
            else
                MPI_Irecv(load->in + at, size, MPI_BYTE, 0, tag, MPI_COMM_WORLD, next++);
        }
        MPI_Waitall((int)(next - requests), requests, MPI_STATUSES_IGNORE);
        if (load->rank == 0)
            MPI_Recv(nullptr, 0, MPI_BYTE, 1, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        else
            MPI_Send(nullptr, 0, MPI_BYTE, 0, tag, MPI_COMM_WORLD);
    }
    return nullptr;
}

void stream_in_threads(const struct load *load, uint64_t count)
{
    int level;
    MPI_Query_thread(&level);
    if (level != MPI_THREAD_MULTIPLE)
        errx(USAGE_ERROR, "%s needs -m", load->test->name);
    struct worker workers[THREADS];
    for (int tag = 0; tag < THREADS; tag++) {
        workers[tag] = (struct worker){ .load = load, .count = count, .tag = tag };
        if (pthread_create(&workers[tag].thread, nullptr, stream_share, &workers[tag]))
            errx(EXIT_FAILURE, "cannot start a thread");
    }
    for (int tag = 0; tag < THREADS; tag++)
        pthread_join(workers[tag].thread, nullptr);
}
