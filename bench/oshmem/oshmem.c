/* Usage: oshrun -n 2 oshmem-bench MILLISECONDS TEST:SIZE...
 * Plain OpenSHMEM, for comparing implementations. Prints the sample lines that bench/run describes.
 */
#include <err.h>
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/compiler.h"
#include "utils/bench/measure.h"

enum { ROOM = 256000000, PAGE = 4 * KIB, LINES = 64, USAGE_ERROR = 2 };

/* Processors fetch lines in pairs. */
struct word {
    alignas(2 * CACHE_LINE) long value;
};

static struct heap {
    alignas(PAGE) unsigned char room[ROOM + PAGE];
    struct word counter, agreed, balls[LINES];
} *heap;

static struct word static_counter;

/* Lines differ in how far they travel, so this takes many in turn, as the floor does. */
static void ping_pong(const struct load *load, uint64_t count)
{
    static long serial;
    for (; count; count--) {
        long *ball = &heap->balls[++serial % LINES].value;
        if (load->rank == 0)
            shmem_long_p(ball, serial, 1);
        shmem_long_wait_until(ball, SHMEM_CMP_EQ, serial);
        if (load->rank == 1)
            shmem_long_p(ball, serial, 0);
    }
}

/* What has arrived goes to where the harness looks for it, once. */
static void stream(const struct load *load, uint64_t count)
{
    unsigned char *target = heap->room + (uintptr_t)load->in % PAGE;
    size_t size = load->size, stride = load->stride;
    for (; load->rank == 0 && count; count--) {
        for (size_t i = 0; i < load->window; i++)
            shmem_putmem(target + i * stride, load->out + i * stride, size, 1);
        shmem_quiet();
    }
    shmem_barrier_all();
    if (load->rank == 1)
        memcpy(load->in, target, size + (load->window - 1) * stride);
}

static void count_up(const struct load *load, uint64_t count, long *counter)
{
    for (long expected = 0; load->rank == 0 && count; count--)
        if (shmem_long_atomic_fetch_add(counter, 1, 1) != expected++)
            errx(EXIT_FAILURE, "%s fetched a wrong value", load->test->name);
    shmem_barrier_all();
    *counter = 0;
}

static void add_on_heap(const struct load *load, uint64_t count)
{
    count_up(load, count, &heap->counter.value);
}

static void add_on_static(const struct load *load, uint64_t count)
{
    count_up(load, count, &static_counter.value);
}

static void barrier(UNUSED const struct load *load, uint64_t count)
{
    for (; count; count--)
        shmem_barrier_all();
}

/* Only streams have a size; the others work on one word, which they check themselves. */
static const struct test tests[] = {
    { "latency", ping_pong, FLOW_BOTH_WAYS, 1, .floor = FLOOR_LINE },
    { "rate", stream, FLOW_ONE_WAY, WINDOW, .floor = FLOOR_NONE },
    { "bandwidth", stream, FLOW_ONE_WAY, WINDOW, .floor = FLOOR_NONE },
    { "add-heap", add_on_heap, FLOW_ONE_WAY, 1, .floor = FLOOR_NONE },
    { "add-static", add_on_static, FLOW_ONE_WAY, 1, .floor = FLOOR_NONE },
    { "barrier", barrier, FLOW_ONE_WAY, 1, .floor = FLOOR_LINE },
};

static uint64_t agree(uint64_t value)
{
    heap->agreed.value = (long)value;
    shmem_barrier_all();
    value = (uint64_t)shmem_long_g(&heap->agreed.value, 0);
    shmem_barrier_all();
    return value;
}

static void progress(void)
{
    shmem_long_test(&heap->counter.value, SHMEM_CMP_LT, 0);
}

static void run_row(struct team *team, char *row)
{
    const char *name = strsep(&row, ":");
    const struct test *test = tests, *end = tests + COUNT_OF(tests);
    while (test < end && strcmp(test->name, name) != 0)
        test++;
    size_t size;
    if (test == end || !row || !parse_number(row, ROOM, &size))
        errx(USAGE_ERROR, "'%s' is not a test with a size of at most 256M", name);
    struct sample sample = measure(team, test, test->run == stream ? size : 0);
    if (team->rank == 0)
        printf("%s:%s %.3f %.3f %.1f %.1f\n", name, row, sample.time, sample.floor,
               sample.line_before, sample.line_after);
}

int main(int argc, char **argv)
{
    size_t milliseconds;
    if (argc < 3 || !parse_number(argv[1], MAX_MILLISECONDS, &milliseconds))
        errx(USAGE_ERROR, "Usage: oshrun -n 2 oshmem-bench MILLISECONDS TEST:SIZE...");
    shmem_init();
    heap = shmem_align(alignof(struct heap), sizeof *heap);
    if (!heap || shmem_n_pes() != 2)
        errx(USAGE_ERROR, "needs 2 PEs, with SMA_SYMMETRIC_SIZE=512M");
    memset(&heap->counter, 0, sizeof *heap - offsetof(struct heap, counter));
    struct team team = { shmem_my_pe(), 2, agree, progress, .duration = milliseconds * MSEC };
    team_start(&team);
    for (int i = 2; i < argc; i++)
        run_row(&team, argv[i]);
    fflush(stdout);
    shmem_finalize();
    return EXIT_SUCCESS;
}
