/* Usage: oshmem-ending HOW
 * The last PE ends the job in one way or another, while the rest wait in a barrier. */
#include <mpi.h>
#include <shmem.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

static const char *how;
static long fixed[2];

static bool is(const char *name)
{
    return strcmp(how, name) == 0;
}

static void misbehave(long *heap)
{
    const size_t too_many = (size_t)1 << 40;
    if (is("past-heap"))
        shmem_putmem(heap, fixed, too_many, 0);
    else if (is("past-static"))
        shmem_getmem(heap, fixed, too_many, 0);
    else if (is("misaligned"))
        shmem_long_atomic_fetch_inc((long *)((char *)heap + 1), 0);
    else if (is("comparison"))
        shmem_long_wait_until(heap, 99, 0);
    else if (is("killed"))
        raise(SIGKILL);
    else if (is("exit-0"))
        shmem_global_exit(0);
    else if (is("exit-7"))
        shmem_global_exit(7);
}

int main(int argc, char **argv)
{
    how = argv[argc - 1];
    if (is("mpi-first"))
        MPI_Init(nullptr, nullptr);
    shmem_init();
    long *heap = shmem_calloc(2, sizeof *heap);
    shmem_barrier_all();
    if (shmem_my_pe() == shmem_n_pes() - 1 && shmem_long_g(heap, 0) == 0)
        misbehave(heap);
    shmem_barrier_all();
    if (!is("no-finalize"))
        shmem_finalize();
    return EXIT_SUCCESS;
}
