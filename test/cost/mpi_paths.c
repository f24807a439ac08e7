/* Streams short messages between two MPI ranks, for callgrind to count. */
#include "test/cost/count.h"

#include <mpi.h>
#include <sched.h>
#include <stdatomic.h>

int main(void)
{
    static double words[BURST];
    MPI_Request requests[BURST];
    MPI_Win window;
    int rank;
    atomic_int *sent; /* The receiver waits on this, since polls that find nothing would count. */
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Win_allocate_shared(sizeof *sent, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &sent, &window);
    MPI_Win_shared_query(window, 0, &(MPI_Aint){}, &(int){}, &sent);
    *sent = 0;
    CALLGRIND_START_INSTRUMENTATION;
    for (int round = 1; round <= ROUNDS; round++) {
        if (rank == 1)
            COUNT_EACH("MPI_Irecv",
                       MPI_Irecv(&words[i], 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, &requests[i]));
        if (rank == 0) {
            MPI_Recv(nullptr, 0, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            COUNT_EACH("MPI_Send", MPI_Send(&words[i], 1, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD));
            *sent = round;
            continue;
        }
        MPI_Send(nullptr, 0, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD);
        while (*sent < round)
            sched_yield();
        COUNT("MPI_Waitall", MPI_Waitall(BURST, requests, MPI_STATUSES_IGNORE));
    }
    CALLGRIND_STOP_INSTRUMENTATION;
    MPI_Win_free(&window);
    return MPI_Finalize();
}
