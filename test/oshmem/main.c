/* Usage: oshmem-suite [PATTERN]
 * Runs the tests whose names match. PES_PER_HOST says how many PEs share memory; 1 by default. */
#include "test/oshmem/suite.h"
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

struct symmetric *data, *other;
int me, pes, next, previous;

static int clear(void **state UNUSED)
{
    shmem_barrier_all();
    memset(data, 0, sizeof *data);
    memset(other, 0, sizeof *other);
    shmem_barrier_all();
    return 0;
}

long total(long value)
{
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    return value;
}

static int run_tests_on(const char *name, struct symmetric *first, struct symmetric *second)
{
    data = first;
    other = second;
    return cases_run(name, clear, nullptr);
}

int main(int argc, char **argv)
{
    setenv("CMOCKA_TEST_ABORT", "1", true);
    cmocka_set_test_filter(argc > 1 ? argv[1] : "*");
    int provided;
    shmem_init_thread(SHMEM_THREAD_MULTIPLE, &provided);
    assert_int_equal(provided, SHMEM_THREAD_MULTIPLE);
    me = shmem_my_pe();
    pes = shmem_n_pes();
    assert_true(pes <= MAX_PES);
    next = (me + 1) % pes;
    previous = (me + pes - 1) % pes;
    if (me > 0)
        assert_non_null(freopen("/dev/null", "w", stdout));

    static struct symmetric fixed;
    struct symmetric *heap = shmem_malloc(sizeof *heap);
    assert_non_null(heap);
    int failures = run_tests_on("heap", heap, &fixed) + run_tests_on("static", &fixed, heap);
    shmem_free(heap);
    shmem_finalize();
    return failures != 0;
}
