/* Usage: mpirun -n 2 work NAME DIRECTORY
 * Counts the work behind each message, in a guest whose time stamp counter counts instructions. The
 * ranks share one processor and pass a baton through two fifos in DIRECTORY, so neither spins: in
 * its turn a rank starts what it can, and tests once. */
#include "base/compiler.h"
#include "test/support/pattern.h"
#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <limits.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <x86intrin.h>

enum { MOST_WINDOW = 64, WINDOW_MEMORY = 8 * MIB };
enum { LIBRARY, DOORBELLS, COMPLETIONS, MEASURES };

static uint64_t counts[MEASURES];
static thread_local uint64_t in_device;
static int rank, baton_in, baton_out;
static char *window_memory;

/* ---- Between the library and the provider ---- */

static struct ibv_context_ops provider;

/* Soft-RoCE does all the adapter's work inside this call. */
static int post_send(struct ibv_qp *qp, struct ibv_send_wr *request, struct ibv_send_wr **refused)
{
    uint64_t start = __rdtsc();
    int error = provider.post_send(qp, request, refused);
    in_device += __rdtsc() - start;
    counts[DOORBELLS]++;
    return error;
}

static int poll_cq(struct ibv_cq *cq, int most, struct ibv_wc *done)
{
    int count = provider.poll_cq(cq, most, done);
    counts[COMPLETIONS] += count > 0 ? (unsigned)count : 0;
    return count;
}

/* A provider calls this function of libibverbs for each context, and finds ours first. */
void verbs_set_ops(struct verbs_context *context, const void *ops);
void verbs_set_ops(struct verbs_context *context, const void *ops)
{
    void (*real)(struct verbs_context *, const void *);
    *(void **)&real = dlsym(dlopen("libibverbs.so.1", RTLD_NOW), "verbs_set_ops");
    real(context, ops);
    struct ibv_context_ops *table = &context->context.ops;
    if (table->post_send == post_send)
        return;
    provider = *table;
    table->post_send = post_send;
    table->poll_cq = poll_cq;
}

/* ---- Turns ---- */

/* The baton tells how many phases its sender has finished. */
static uint8_t phases, their_phases;

static void give_baton(void)
{
    if (write(baton_out, &phases, 1) != 1)
        err(1, "cannot pass the baton");
}

static void take_baton(void)
{
    if (read(baton_in, &their_phases, 1) != 1)
        err(1, "cannot take the baton");
}

static void end_turn(void)
{
    counts[LIBRARY] += __rdtsc() - in_device;
    give_baton();
    take_baton();
    counts[LIBRARY] -= __rdtsc() - in_device;
}

static void end_phase(void)
{
    for (phases++; their_phases < phases; end_turn())
        MPI_Iprobe(!rank, 1, MPI_COMM_WORLD, &(int){}, MPI_STATUS_IGNORE);
}

/* Open MPI's MPI_Testall makes progress only after it has looked, so each turn has two calls. */
static void await(int count, MPI_Request *requests)
{
    for (int done = false; !done;) {
        end_turn();
        for (int i = 0; i < 2 && !done; i++)
            MPI_Testall(count, requests, &done, MPI_STATUSES_IGNORE);
    }
}

/* ---- Tests ---- */

/* In each round rank 0 sends a window of messages. Rank 1 answers a lone message in kind, and
 * several with an empty one. */
struct test {
    const char *name;
    int size, window, rounds;
    enum { REUSED, FIRST_USE, IN_MPI_WINDOW } memory;
};

static void play(const struct test *test, char *out, char *in, int rounds)
{
    const int windows[] = { test->window, 1 },
              sizes[] = { test->size, test->window > 1 ? 0 : test->size };
    for (int round = -rank; round < rounds; round++) {
        MPI_Request requests[MOST_WINDOW + 1];
        int count = 0;
        for (int i = 0; round < rounds - rank && i < windows[!rank]; i++)
            MPI_Irecv(in + (size_t)i * (size_t)test->size, sizes[!rank], MPI_BYTE, !rank, 0,
                      MPI_COMM_WORLD, &requests[count++]);
        for (int i = 0; round >= 0 && i < windows[rank]; i++)
            MPI_Isend(out, sizes[rank], MPI_BYTE, !rank, 0, MPI_COMM_WORLD, &requests[count++]);
        await(count, requests);
    }
    end_phase();
}

static void measure(const char *contender, const struct test *test)
{
    size_t size = (size_t)test->size, total = size * (size_t)test->window;
    /* A message to send and room to receive, and the same again for a first use. */
    char *heap = malloc(2 * (size + total));
    if (!heap)
        err(1, "malloc");
    char *out = test->memory == IN_MPI_WINDOW ? window_memory : heap;
    play(test, out, out + size, test->rounds);
    out += test->memory == FIRST_USE ? size + total : 0;
    char *in = out + size;
    pattern_fill(out, size, 1);
    memset(in, 0, total);
    end_phase();

    memset(counts, 0, sizeof counts);
    uint64_t start = __rdtsc();
    counts[LIBRARY] -= start - in_device;
    play(test, out, in, test->rounds);
    uint64_t end = __rdtsc();
    counts[LIBRARY] += end - in_device;

    double messages = test->rounds * (test->window > 1 ? test->window : 2);
    printf("work\t%s\t%s\t%f\t%f\t%f\t%f\n", test->name, contender,
           (double)counts[LIBRARY] / messages, rank ? 0 : (double)(end - start) / messages,
           (double)counts[DOORBELLS] / messages, (double)counts[COMPLETIONS] / messages);
    end_phase();
    for (size_t at = 0; (rank || test->window == 1) && at < total; at += size)
        if (pattern_span(in + at, size, 1) != size)
            errx(1, "%s: a message is wrong", test->name);
    free(heap);
}

static int open_fifo(const char *directory, int number)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%d", directory, number);
    int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        err(1, "%s", path);
    return fd;
}

int main(int argc, char **argv)
{
    static const struct test tests[] = {
        { "Ping-pong, 8 B", 8, 1, 1000, REUSED },
        { "Ping-pong, 700 B", 700, 1, 1000, REUSED },
        { "Stream, 8 B", 8, MOST_WINDOW, 50, REUSED },
        { "Stream, 200 B", 200, MOST_WINDOW, 50, REUSED },
        { "Stream, 20 kB", 20000, 16, 20, REUSED },
        { "Stream, 900 kB", 900000, 4, 4, REUSED },
        { "Stream, 900 kB, in an MPI window", 900000, 4, 4, IN_MPI_WINDOW },
        { "Ping-pong, 900 kB, first use of a buffer", 900000, 1, 1, FIRST_USE },
    };
    if (argc != 3)
        errx(2, "usage: work NAME DIRECTORY");
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    baton_in = open_fifo(argv[2], rank);
    baton_out = open_fifo(argv[2], !rank);
    MPI_Win window;
    MPI_Win_allocate(WINDOW_MEMORY, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window_memory, &window);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank)
        take_baton();
    for (size_t i = 0; i < COUNT_OF(tests); i++)
        measure(argv[1], &tests[i]);
    give_baton();
    MPI_Win_free(&window);
    return MPI_Finalize();
}
