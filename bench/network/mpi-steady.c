/* Usage: mpi-steady -t MILLISECONDS latency:SIZE | bandwidth:SIZE
 * Counts the messages that two ranks pass in a fixed time, and prints nanoseconds for each. Under
 * loss, a number of messages chosen by a trial run is often too small to meet any stall. */
#include "base/clock.h"
#include "test/support/pattern.h"
#include <err.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { WINDOW = 64, MORE = 0, LAST = 1 };

/* Rank 0 sends a window, and rank 1 answers. Returns the tag, which rank 0 chooses. */
static int exchange(int rank, char *buffer, int size, int window, int tag)
{
    MPI_Request requests[WINDOW];
    MPI_Status statuses[WINDOW];
    for (int i = 0; i < window; i++) {
        if (rank == 0)
            MPI_Isend(buffer, size, MPI_BYTE, 1, tag, MPI_COMM_WORLD, &requests[i]);
        else
            MPI_Irecv(buffer, size, MPI_BYTE, 0, MPI_ANY_TAG, MPI_COMM_WORLD, &requests[i]);
    }
    MPI_Waitall(window, requests, statuses);
    int answer = window == 1 ? size : 0;
    if (rank == 0) {
        MPI_Recv(buffer, answer, MPI_BYTE, 1, MORE, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        return tag;
    }
    MPI_Send(buffer, answer, MPI_BYTE, 0, MORE, MPI_COMM_WORLD);
    return statuses[0].MPI_TAG;
}

static void run(int rank, const char *test, nsec_t duration)
{
    const char *colon = strchr(test, ':');
    size_t size = colon ? strtoul(colon + 1, nullptr, 10) : 0;
    char *buffer = size && size <= INT32_MAX ? calloc(1, size) : nullptr;
    if (!buffer)
        errx(2, "cannot run '%s'", test);
    int window = strncmp(test, "latency", strlen("latency")) == 0 ? 1 : WINDOW;
    if (rank == 0)
        pattern_fill(buffer, size, size);
    exchange(rank, buffer, (int)size, window, MORE);

    nsec_t start = clock_now();
    double messages = 0;
    for (int tag = MORE; tag == MORE; messages += window == 1 ? 2 : window)
        tag =
            exchange(rank, buffer, (int)size, window, clock_now() - start < duration ? MORE : LAST);
    if (rank == 0)
        printf("%s %.1f\n", test, (double)(clock_now() - start) / messages);
    if (pattern_span(buffer, size, size) != size)
        errx(1, "%s: rank %d received wrong data", test, rank);
    free(buffer);
}

int main(int argc, char **argv)
{
    if (getopt(argc, argv, "t:") != 't')
        errx(2, "usage: mpi-steady -t MILLISECONDS latency:SIZE | bandwidth:SIZE");
    nsec_t duration = strtoul(optarg, nullptr, 10) * MSEC;
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    run(rank, argv[argc - 1], duration);
    MPI_Finalize();
    return 0;
}
