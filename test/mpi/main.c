/* Usage: mpi-suite NAME..., each that of a group or a test. If the first is "threads", all of them
 * run under MPI_THREAD_MULTIPLE. */
#include "test/mpi/suite.h"

#include <stdio.h>

enum { MAX_TESTS = 128 };

int rank, ranks, next, previous;
MPI_Comm comm;
const char *program;

static struct CMUnitTest tests[MAX_TESTS];
static const char *groups[MAX_TESTS];
static size_t test_count;

static int copy_world(void **state UNUSED)
{
    return MPI_Comm_dup(MPI_COMM_WORLD, &comm);
}

static int check_nothing_is_left(void **state UNUSED)
{
    int found;
    MPI_Barrier(comm);
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &found, MPI_STATUS_IGNORE);
    assert_false(found);
    return MPI_Comm_free(&comm);
}

void suite_add(const char *group, const char *name, CMUnitTestFunction run)
{
    assert_true(test_count < MAX_TESTS);
    groups[test_count] = group;
    tests[test_count++] =
        (struct CMUnitTest){ name, run, copy_world, check_nothing_is_left, nullptr };
}

void *blank(size_t size)
{
    void *bytes = calloc(1, size + 1);
    if (!bytes)
        abort();
    return bytes;
}

void *stamped(size_t size, int stamp)
{
    void *bytes = blank(size);
    pattern_fill(bytes, size, (uint64_t)stamp);
    return bytes;
}

void consume(void *bytes, size_t size, int stamp)
{
    assert_int_equal(pattern_span(bytes, size, (uint64_t)stamp), size);
    assert_int_equal(((char *)bytes)[size], 0);
    free(bytes);
}

void assert_envelope(const MPI_Status *status, int source, int tag, int bytes)
{
    int count;
    MPI_Get_count(status, MPI_BYTE, &count);
    assert_int_equal(status->MPI_SOURCE, source);
    assert_int_equal(status->MPI_TAG, tag);
    assert_int_equal(count, bytes);
}

void assert_status(const MPI_Status *status, int source, int tag, int bytes)
{
    int cancelled;
    assert_envelope(status, source, tag, bytes);
    MPI_Test_cancelled(status, &cancelled);
    assert_false(cancelled);
}

void assert_class(int code, int class)
{
    int found;
    MPI_Error_class(code, &found);
    assert_int_equal(found, class);
}

void exchange_all_sizes(MPI_Comm with, int to, int from)
{
    int me;
    MPI_Comm_rank(with, &me);
    for (int i = 0; i < (int)COUNT_OF(sizes); i++) {
        size_t size = (size_t)sizes[i];
        void *out = stamped(size, me + i), *in = blank(size);
        MPI_Status status;
        MPI_Sendrecv(out, sizes[i], MPI_BYTE, to, i, in, sizes[i], MPI_BYTE,
                     i % 2 ? from : MPI_ANY_SOURCE, i, with, &status);
        assert_status(&status, from, i, sizes[i]);
        consume(in, size, from + i);
        free(out);
    }
}

static bool run_group(const char *group)
{
    struct CMUnitTest chosen[MAX_TESTS];
    size_t count = 0;
    for (size_t i = 0; i < test_count; i++)
        if (strcmp(groups[i], group) == 0 || strcmp(tests[i].name, group) == 0)
            chosen[count++] = tests[i];
    return count && _cmocka_run_group_tests(group, chosen, count, nullptr, nullptr) == 0;
}

int main(int argc, char **argv)
{
    setenv("CMOCKA_TEST_ABORT", "1", true);
    program = argv[0];
    bool threads = argc > 1 && strcmp(argv[1], "threads") == 0;
    int level = threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, provided;
    MPI_Init_thread(&argc, &argv, level, &provided);
    assert_true(provided >= level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    next = (rank + 1) % ranks;
    previous = (rank + ranks - 1) % ranks;
    if (rank > 0)
        assert_non_null(freopen("/dev/null", "w", stdout));

    MPI_Comm parent;
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL)
        serve_parent(parent);
    bool passed = true;
    for (int i = 1; i < argc; i++)
        passed &= run_group(argv[i]);
    MPI_Finalize();
    return !passed;
}
