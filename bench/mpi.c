/* Usage: mpirun -n 2 mpi-bench [-t MILLISECONDS] TEST:SIZE...
 * Plain MPI, for comparing implementations. Prints the sample lines that bench/run describes. */
#include <err.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/compiler.h"
#include "bench/mpi_windows.h"
#include "utils/bench/measure.h"

enum {
    DEEP_QUEUE = 8000,
    SHUFFLE = 4943, /* A prime near DEEP_QUEUE over the golden ratio: its multiples scatter. */
    TAG_DATA = DEEP_QUEUE,
    TAG_SIGNAL,
    USAGE_ERROR = 2,
};

static MPI_Request requests[DEEP_QUEUE];

static void send_one(const struct load *load, size_t index, int tag)
{
    MPI_Send(load->out + index * load->stride, (int)load->size, MPI_BYTE, !load->rank, tag,
             MPI_COMM_WORLD);
}

static void receive_one(const struct load *load)
{
    MPI_Recv(load->in, (int)load->size, MPI_BYTE, !load->rank, TAG_DATA, MPI_COMM_WORLD,
             MPI_STATUS_IGNORE);
}

static void start_sends(const struct load *load, MPI_Request *started)
{
    for (size_t i = 0; i < load->window; i++)
        MPI_Isend(load->out + i * load->stride, (int)load->size, MPI_BYTE, !load->rank, TAG_DATA,
                  MPI_COMM_WORLD, &started[i]);
}

static void start_receives(const struct load *load, bool numbered)
{
    for (size_t i = 0; i < load->window; i++)
        MPI_Irecv(load->in + i * load->stride, (int)load->size, MPI_BYTE, !load->rank,
                  numbered ? (int)i : TAG_DATA, MPI_COMM_WORLD, &requests[i]);
}

static void finish(size_t count)
{
    MPI_Waitall((int)count, requests, MPI_STATUSES_IGNORE);
}

static void signal_rank_0(const struct load *load)
{
    if (load->rank == 0)
        MPI_Recv(NULL, 0, MPI_BYTE, 1, TAG_SIGNAL, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    else
        MPI_Send(NULL, 0, MPI_BYTE, 0, TAG_SIGNAL, MPI_COMM_WORLD);
}

static void ping_pong(const struct load *load, uint64_t count)
{
    for (; count; count--) {
        if (load->rank == 1)
            receive_one(load);
        send_one(load, 0, TAG_DATA);
        if (load->rank == 0)
            receive_one(load);
    }
}

/* Writing is part of the time. The last message is the one that is checked in full. */
static void send_fresh(const struct load *load, uint64_t left)
{
    if (left)
        memset(load->out, (unsigned char)left, load->size);
    else
        load_fill(load);
    send_one(load, 0, TAG_DATA);
}

static void receive_fresh(const struct load *load, uint64_t left)
{
    receive_one(load);
    if (left && load->size && load->in[load->size - 1] != (unsigned char)left)
        errx(EXIT_FAILURE, "fresh, %zu bytes: rank %d received wrong data", load->size, load->rank);
}

static void fresh_ping_pong(const struct load *load, uint64_t count)
{
    while (count--) {
        if (load->rank == 1)
            receive_fresh(load, count);
        send_fresh(load, count);
        if (load->rank == 0)
            receive_fresh(load, count);
    }
}

static void stream(const struct load *load, uint64_t count)
{
    for (; count; count--) {
        if (load->rank == 0)
            start_sends(load, requests);
        else
            start_receives(load, false);
        finish(load->window);
        signal_rank_0(load);
    }
}

static void exchange(const struct load *load, uint64_t count)
{
    for (; count; count--) {
        start_receives(load, false);
        start_sends(load, requests + load->window);
        finish(2 * load->window);
    }
}

static void match_out_of_order(const struct load *load, uint64_t count)
{
    size_t step = max_size(SHUFFLE % load->window, 1);
    for (; count; count--) {
        if (load->rank == 1)
            start_receives(load, true);
        signal_rank_0(load);
        if (load->rank == 1) {
            finish(load->window);
            continue;
        }
        for (size_t sent = 0, tag = 0; sent < load->window; sent++) {
            tag = tag + step < load->window ? tag + step : tag + step - load->window;
            send_one(load, tag, (int)tag);
        }
    }
    signal_rank_0(load);
}

static void allreduce(const struct load *load, uint64_t count)
{
    for (; count; count--)
        MPI_Allreduce(load->out, load->in, (int)load->size, MPI_BYTE, MPI_BXOR, MPI_COMM_WORLD);
}

static void alltoall(const struct load *load, uint64_t count)
{
    for (int size = (int)load->size; count; count--)
        MPI_Alltoall(load->out, size, MPI_BYTE, load->in, size, MPI_BYTE, MPI_COMM_WORLD);
}

/* Where two names share a loop, they differ in their floor or in how bench/run shows them. */
static const struct test tests[] = {
    { "latency", ping_pong, FLOW_BOTH_WAYS, 1, .floor = FLOOR_LINE },
    { "pingpong", ping_pong, FLOW_BOTH_WAYS, 1, .floor = FLOOR_RING },
    { "fresh", fresh_ping_pong, FLOW_BOTH_WAYS, 1, .floor = FLOOR_NONE },
    { "rate", stream, FLOW_ONE_WAY, WINDOW, .floor = FLOOR_RING },
    { "bandwidth", stream, FLOW_ONE_WAY, WINDOW, .floor = FLOOR_RING },
    { "exchange", exchange, FLOW_BOTH_WAYS, WINDOW, .floor = FLOOR_NONE },
    { "match", match_out_of_order, FLOW_ONE_WAY, DEEP_QUEUE, .apart = true },
    { "allreduce", allreduce, FLOW_ALL_XOR, 1, .floor = FLOOR_NONE },
    { "alltoall", alltoall, FLOW_ALL_TO_ALL, 1, .apart = true },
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

static _Noreturn void usage(void)
{
    fputs("Usage: mpirun -n 2 mpi-bench [-t MILLISECONDS] TEST:SIZE...\nTests:", stderr);
    for (size_t i = 0; i < COUNT_OF(tests); i++)
        fprintf(stderr, " %s", tests[i].name);
    fputs("\nThose from put on use MPI_Win_allocate, or as created-put and so on, MPI_Win_create."
          "\nSizes: 0 to 1Gi, as in 700, 20k or 4Mi\n",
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
            (!test->one_word || *size == sizeof(uint64_t)))
            return test;
    }
    warnx("'%s' is not a test and a size", row);
    usage();
}

static void run_row(struct team *team, const char *row)
{
    size_t size;
    const struct test *test = parse_row(row, &size);
    bool pairwise = test->flow == FLOW_ONE_WAY || test->flow == FLOW_BOTH_WAYS;
    if (pairwise && team->ranks != 2)
        errx(USAGE_ERROR, "%s needs 2 ranks, not %d", test->name, team->ranks);

    struct sample sample = measure(team, test, size);
    if (team->rank == 0)
        printf("%s %.3f %.3f %.1f %.1f\n", row, sample.time, sample.floor, sample.line_before,
               sample.line_after);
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

int main(int argc, char **argv)
{
    size_t milliseconds = DEFAULT_MILLISECONDS, size;
    for (int option; (option = getopt(argc, argv, "t:")) != -1;)
        if (option != 't' || !parse_number(optarg, MAX_MILLISECONDS, &milliseconds))
            usage();
    int first_row = optind;
    if (first_row == argc)
        usage();
    for (int i = first_row; i < argc; i++)
        parse_row(argv[i], &size);

    struct team team = { .agree = agree, .progress = progress, .duration = milliseconds * MSEC };
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &team.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &team.ranks);
    if (team.ranks < 2 || !all_are_on_one_host())
        errx(USAGE_ERROR, "needs at least 2 ranks, all on one host");
    team_start(&team);
    if (team.rank == 0)
        puts("# row, then in ns: each operation, its floor, a line before, a line after");
    for (int i = first_row; i < argc; i++)
        run_row(&team, argv[i]);
    MPI_Finalize();
    return EXIT_SUCCESS;
}
