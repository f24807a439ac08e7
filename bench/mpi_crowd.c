/* Collectives, and messages among many ranks. */
#include "bench/mpi_tests.h"

#include <mpi.h>
#include <string.h>
#include <unistd.h>

#include "base/compiler.h"

enum { NAP_MICROSECONDS = 4000 };

void barrier(UNUSED const struct load *load, uint64_t count)
{
    for (; count; count--)
        MPI_Barrier(MPI_COMM_WORLD);
}

/* The root moves on each time, so that it cannot run ahead of the rest. */
void broadcast(const struct load *load, uint64_t count)
{
    memcpy(load->in + (size_t)load->rank * load->stride, load->out, load->size);
    for (; count; count--)
        for (int root = 0; root < load->ranks; root++)
            MPI_Bcast(load->in + (size_t)root * load->stride, (int)load->size, MPI_BYTE, root,
                      MPI_COMM_WORLD);
}

void allgather(const struct load *load, uint64_t count)
{
    for (int size = (int)load->size; count; count--)
        MPI_Allgather(load->out, size, MPI_BYTE, load->in, size, MPI_BYTE, MPI_COMM_WORLD);
}

void allreduce(const struct load *load, uint64_t count)
{
    for (; count; count--)
        MPI_Allreduce(load->out, load->in, (int)load->size, MPI_BYTE, MPI_BXOR, MPI_COMM_WORLD);
}

void alltoall(const struct load *load, uint64_t count)
{
    for (int size = (int)load->size; count; count--)
        MPI_Alltoall(load->out, size, MPI_BYTE, load->in, size, MPI_BYTE, MPI_COMM_WORLD);
}

/* Rank 0 serves whoever comes first, and each waits for its answer. */
void serve_any_source(const struct load *load, uint64_t count)
{
    int size = (int)load->size;
    if (load->rank > 0) {
        for (; count; count--)
            MPI_Sendrecv(load->out, size, MPI_BYTE, 0, TAG_DATA, nullptr, 0, MPI_BYTE, 0,
                         TAG_SIGNAL, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        return;
    }
    for (count *= load_operations(load); count; count--) {
        MPI_Status status;
        MPI_Recv(load->in, size, MPI_BYTE, MPI_ANY_SOURCE, TAG_DATA, MPI_COMM_WORLD, &status);
        memcpy(load->in + (size_t)status.MPI_SOURCE * load->stride, load->in, load->size);
        MPI_Send(nullptr, 0, MPI_BYTE, status.MPI_SOURCE, TAG_SIGNAL, MPI_COMM_WORLD);
    }
    memset(load->in, 0, load->size);
}

static void sleep_until_signalled(void)
{
    MPI_Request request;
    MPI_Irecv(nullptr, 0, MPI_BYTE, 0, TAG_SIGNAL, MPI_COMM_WORLD, &request);
    for (int done = 0; !done; MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE))
        usleep(NAP_MICROSECONDS);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* Ranks 0 and 1 have heard from all the others, who now sleep. */
void ping_pong_in_crowd(const struct load *load, uint64_t count)
{
    if (load->rank > 1) {
        for (int rank = 0; rank < 2; rank++)
            MPI_Send(nullptr, 0, MPI_BYTE, rank, TAG_SIGNAL, MPI_COMM_WORLD);
        sleep_until_signalled();
        return;
    }
    for (int rank = 2; rank < load->ranks; rank++)
        MPI_Recv(nullptr, 0, MPI_BYTE, rank, TAG_SIGNAL, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    ping_pong(load, count);
    for (int rank = 2; load->rank == 0 && rank < load->ranks; rank++)
        MPI_Send(nullptr, 0, MPI_BYTE, rank, TAG_SIGNAL, MPI_COMM_WORLD);
}
