/* Usage: mpirun -n 2 mpi-bench [-m] [-t MILLISECONDS] TEST:SIZE...
 * Plain MPI, for comparing implementations. Prints the sample lines that bench/run describes. */
#include <err.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/compiler.h"
#include "bench/mpi_tests.h"
#include "bench/mpi_windows.h"
#include "utils/bench/measure.h"

enum { SHORT_WINDOW = 4 };

static nsec_t init_took, finalize_took;

static double time_of_init(void)
{
    return (double)init_took;
}

static double time_of_finalize(void)
{
    return (double)finalize_took;
}

/* Where two names share a loop, they differ in their floor or in how bench/run shows them.
 * One with no loop happens once in a job, and is reported at the end. */
static const struct test tests[] = {
    { "latency", ping_pong, FLOW_BOTH_WAYS, 1, .floor = FLOOR_LINE },
    { "pingpong", ping_pong, FLOW_BOTH_WAYS, 1, .floor = FLOOR_RING },
    { "fresh", fresh_ping_pong, FLOW_BOTH_WAYS, 1, .floor = FLOOR_NONE },
    { "rate", stream, FLOW_ONE_WAY, WINDOW, .floor = FLOOR_RING },
    { "bandwidth", stream, FLOW_ONE_WAY, WINDOW, .floor = FLOOR_RING },
    { "exchange", exchange, FLOW_BOTH_WAYS, WINDOW, .floor = FLOOR_NONE },
    { "match", match_out_of_order, FLOW_ONE_WAY, DEEP_QUEUE, .apart = true },
    { "backlog", search_backlog, FLOW_ONE_WAY, DEEP_QUEUE, .apart = true },
    { "unexpected", stream_unexpected, FLOW_ONE_WAY, WINDOW, .floor = FLOOR_RING },
    { "any-source", stream_from_any, FLOW_ONE_WAY, WINDOW, .floor = FLOOR_RING },
    { "small-blocks", stream_small_blocks, FLOW_ONE_WAY, SHORT_WINDOW, .floor = FLOOR_NONE },
    { "large-blocks", stream_large_blocks, FLOW_ONE_WAY, SHORT_WINDOW, .floor = FLOOR_NONE },
    { "busy-sender", overlap_sending, FLOW_ONE_WAY, 1, .floor = FLOOR_NONE },
    { "busy-receiver", overlap_receiving, FLOW_ONE_WAY, 1, .floor = FLOOR_NONE },
    { "tail", timed_ping_pong, FLOW_BOTH_WAYS, 1, .time = latency_99th_percentile },
    { "threads", stream_in_threads, FLOW_ONE_WAY, WINDOW, .apart = true },
    { "crowded", ping_pong_in_crowd, FLOW_BOTH_WAYS, 1, .floor = FLOOR_LINE },
    { "server", serve_any_source, FLOW_ALL_TO_ONE, EACH_RANK, .apart = true },
    { "barrier", barrier, FLOW_ALL_XOR, 1, .floor = FLOOR_NONE },
    { "broadcast", broadcast, FLOW_EACH_TO_ALL, EACH_RANK, .apart = true },
    { "allgather", allgather, FLOW_ALL_GATHER, EACH_RANK, .apart = true },
    { "allreduce", allreduce, FLOW_ALL_XOR, 1, .floor = FLOOR_NONE },
    { "alltoall", alltoall, FLOW_ALL_TO_ALL, EACH_RANK, .apart = true },
    { "init", nullptr, FLOW_ALL_XOR, 1, .time = time_of_init },
    { "finalize", nullptr, FLOW_ALL_XOR, 1, .time = time_of_finalize },
    { "put", put_and_flush, FLOW_ONE_WAY, 1, .in = &window_memory },
    { "puts", put_and_flush, FLOW_ONE_WAY, WINDOW, .in = &window_memory },
    { "get", get_and_flush, FLOW_ONE_WAY, 1, .out = &window_memory },
    { "gets", get_and_flush, FLOW_ONE_WAY, WINDOW, .out = &window_memory },
    { "accumulate", accumulate_and_flush, FLOW_ONE_WAY, 1, .in = &window_memory },
    { "fetchadd", fetch_and_add, FLOW_ONE_WAY, 1, .in = &window_memory, .one_word = true },
    { "lock", put_under_lock, FLOW_ONE_WAY, 1, .in = &window_memory },
    { "fence", put_between_fences, FLOW_BOTH_WAYS, 1, .in = &window_memory },
    { "post", put_after_post, FLOW_BOTH_WAYS, 1, .in = &window_memory },
};

static uint64_t agree(uint64_t value)
{
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    uint64_t mine = rank == 0 ? value : 0;
    MPI_Allreduce(&mine, &value, 1, MPI_UINT64_T, MPI_MAX, MPI_COMM_WORLD);
    return value;
}

static void progress(void)
{
    int found;
    MPI_Iprobe(MPI_ANY_SOURCE, TAG_SIGNAL, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
}

[[noreturn]] static void usage(void)
{
    fputs("Usage: mpirun -n 2 mpi-bench [-m] [-t MILLISECONDS] TEST:SIZE...\nTests:", stderr);
    for (size_t i = 0; i < COUNT_OF(tests); i++)
        fprintf(stderr, " %s", tests[i].name);
    fputs("\nThose from put on use MPI_Win_allocate, or as created-put and so on, MPI_Win_create."
          "\n-m asks for MPI_THREAD_MULTIPLE.\nSizes: 0 to 1Gi, as in 700, 20k or 4Mi\n",
          stderr);
    exit(USAGE_ERROR);
}

static const struct test *parse_row(const char *row, size_t *size)
{
    static const char created[] = "created-";
    windows_are_created = !strncmp(row, created, strlen(created));
    const char *name = windows_are_created ? row + strlen(created) : row;
    for (const struct test *test = tests; test < tests + COUNT_OF(tests); test++) {
        size_t length = strlen(test->name);
        if (!strncmp(name, test->name, length) && name[length] == ':' &&
            parse_number(name + length + 1, MAX_MESSAGE, size) &&
            (!windows_are_created || test->in || test->out) &&
            (*size == 0 || (test->run && test->run != barrier)) &&
            (!test->one_word || *size == sizeof(uint64_t)))
            return test;
    }
    warnx("'%s' is not a test and a size", row);
    usage();
}

static void print_sample(const char *row, struct sample sample)
{
    printf("%s %.3f %.3f %.1f %.1f\n", row, sample.time, sample.floor, sample.line_before,
           sample.line_after);
    fflush(stdout);
}

static void run_row(struct team *team, const char *row)
{
    size_t size;
    const struct test *test = parse_row(row, &size);
    bool pairwise = test->flow == FLOW_ONE_WAY || test->flow == FLOW_BOTH_WAYS;
    if (pairwise && test->run != ping_pong_in_crowd && team->ranks != 2)
        errx(USAGE_ERROR, "%s needs 2 ranks, not %d", test->name, team->ranks);
    if (!test->run)
        return;
    struct sample sample = measure(team, test, size);
    if (team->rank == 0)
        print_sample(row, sample);
}

/* Not by MPI_COMM_TYPE_SHARED: to use its netmod here, MPICH takes each rank for a host. */
static bool all_are_on_one_host(void)
{
    char mine[MPI_MAX_PROCESSOR_NAME] = "", first[MPI_MAX_PROCESSOR_NAME];
    int length;
    MPI_Get_processor_name(mine, &length);
    memcpy(first, mine, sizeof first);
    MPI_Bcast(first, sizeof first, MPI_CHAR, 0, MPI_COMM_WORLD);
    int same = strcmp(mine, first) == 0;
    MPI_Allreduce(MPI_IN_PLACE, &same, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
    return same;
}

static void init(int level)
{
    int granted;
    nsec_t start = clock_now();
    MPI_Init_thread(nullptr, nullptr, level, &granted);
    init_took = clock_now() - start;
    if (granted < level)
        errx(EXIT_FAILURE, "this MPI does not grant MPI_THREAD_MULTIPLE");
}

static void finalize(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
    nsec_t start = clock_now();
    MPI_Finalize();
    finalize_took = clock_now() - start;
}

int main(int argc, char **argv)
{
    size_t milliseconds = DEFAULT_MILLISECONDS, size;
    int level = MPI_THREAD_SINGLE;
    for (int option; (option = getopt(argc, argv, "mt:")) != -1;) {
        if (option == 'm')
            level = MPI_THREAD_MULTIPLE;
        else if (option != 't' || !parse_number(optarg, MAX_MILLISECONDS, &milliseconds))
            usage();
    }
    int first_row = optind;
    if (first_row == argc)
        usage();
    for (int i = first_row; i < argc; i++)
        parse_row(argv[i], &size);

    struct team team = { .agree = agree, .progress = progress, .duration = milliseconds * MSEC };
    init(level);
    MPI_Comm_rank(MPI_COMM_WORLD, &team.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &team.ranks);
    if (team.ranks < 2 || !all_are_on_one_host())
        errx(USAGE_ERROR, "needs at least 2 ranks, all on one host");
    team_start(&team);
    if (team.rank == 0)
        puts("# row, then in ns: each operation, its floor, a line before, a line after");
    for (int i = first_row; i < argc; i++)
        run_row(&team, argv[i]);
    double line = team_line(&team);
    finalize();
    for (int i = first_row; i < argc && team.rank == 0; i++) {
        const struct test *test = parse_row(argv[i], &size);
        if (!test->run)
            print_sample(argv[i], (struct sample){ test->time(), 0, line, line });
    }
    return EXIT_SUCCESS;
}
