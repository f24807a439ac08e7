#include "utils/bench/measure.h"

#include <ctype.h>
#include <err.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/compiler.h"

/* What is timed: the test, or its floor in its place. */
typedef void workload(struct team *team, const struct load *load, uint64_t count);

static void run_test(UNUSED struct team *team, const struct load *load, uint64_t count)
{
    load->test->run(load, count);
}

static void run_ring(struct team *team, const struct load *load, uint64_t count)
{
    floor_stream(&team->floor, team->rank == 0 ? load->out : load->in, load->size,
                 count * load_operations(load));
}

static void run_copies(struct team *team, const struct load *load, uint64_t count)
{
    const struct load own = *load;
    for (count *= load_operations(load); count && team->rank == 0; count--) {
        memcpy(own.in, own.out, own.size);
        atomic_signal_fence(memory_order_seq_cst);
    }
}

static void run_atomics(struct team *team, const struct load *load, uint64_t count)
{
    static _Atomic uint64_t word;
    for (count *= load_operations(load); count && team->rank == 0; count--)
        atomic_fetch_add(&word, 1);
}

static void share_floor(struct team *team)
{
    if (team->rank == 0)
        floor_create(&team->floor);
    int id = (int)team->agree((uint64_t)team->floor.id);
    if (team->rank == 1)
        floor_join(&team->floor, id);
}

void team_start(struct team *team)
{
    if (!team->floor.memory)
        share_floor(team);
    team->floor.idle = team->progress;
}

double team_line(struct team *team)
{
    team->agree(0);
    if (team->rank < 2)
        return floor_line(&team->floor);
    usleep(3000); /* They may be sharing the two cores. */
    return 0;
}

/* Nanoseconds for each window. */
static double time_windows(struct team *team, workload *run, const struct load *load,
                           uint64_t count)
{
    team->agree(0);
    nsec_t start = clock_now();
    run(team, load, count);
    return (double)(clock_now() - start) / (double)count;
}

/* Warms up, and returns the number of windows that fill the duration. */
static uint64_t calibrate(struct team *team, workload *run, const struct load *load,
                          nsec_t duration)
{
    for (uint64_t count = 1;; count *= 3) {
        uint64_t fitting = (uint64_t)((double)duration / time_windows(team, run, load, count)) + 1;
        fitting = team->agree(fitting);
        if (fitting <= 8 * count)
            return fitting;
    }
}

static void refill(struct team *team, struct load *load)
{
    load->serial = ++team->serial;
    load_fill(load);
    load_clear(load);
}

static void check(const struct load *load)
{
    if (!load_check(load))
        errx(EXIT_FAILURE, "%s, %zu bytes: rank %d received wrong data", load->test->name,
             load->size, load->rank);
}

/* Timed messages overwrite each other, so first see a window arrive whole and in order. */
static void rehearse(struct team *team, struct load load)
{
    load_open(&load, true);
    refill(team, &load);
    time_windows(team, run_test, &load, 1);
    check(&load);
    load_close(&load);
}

static double time_floor(struct team *team, const struct load *load)
{
    enum floor_kind kind = load->test->floor;
    workload *run = kind == FLOOR_RING ? run_ring : kind == FLOOR_COPY ? run_copies : run_atomics;
    uint64_t count = calibrate(team, run, load, team->duration / 4);
    return time_windows(team, run, load, count) / (double)load_operations(load);
}

struct sample measure(struct team *team, const struct test *test, size_t size)
{
    struct load load = { .test = test, .rank = team->rank, .ranks = team->ranks, .size = size };
    if (test->window > 1 && !test->apart && 2 * size <= CHECKED_WINDOW_BYTES)
        rehearse(team, load);

    load_open(&load, false);
    /* The first windows may have to connect, and to touch the library's own buffers. */
    time_windows(team, run_test, &load, 1);
    time_windows(team, run_test, &load, calibrate(team, run_test, &load, team->duration / 2));
    uint64_t count = calibrate(team, run_test, &load, team->duration);
    refill(team, &load);

    struct sample sample = { .line_before = team_line(team) };
    sample.time = time_windows(team, run_test, &load, count) / (double)load_operations(&load);
    sample.line_after = team_line(team);
    check(&load);
    if (test->time)
        sample.time = test->time();

    if (test->floor == FLOOR_LINE)
        sample.floor = (sample.line_before + sample.line_after) / 2;
    else if (test->floor != FLOOR_NONE)
        sample.floor = time_floor(team, &load);
    load_close(&load);
    return sample;
}

bool parse_number(const char *text, size_t max, size_t *number)
{
    static const struct {
        const char *suffix;
        size_t factor;
    } units[] = { { "", 1 },     { "k", 1000 }, { "M", 1000000 },   { "G", 1000000000 },
                  { "Ki", KIB }, { "Mi", MIB }, { "Gi", KIB * MIB } };
    char *end;
    size_t count = strtoul(text, &end, 10);
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (strcmp(end, units[i].suffix) == 0) {
            *number = count * units[i].factor;
            return isdigit((unsigned char)*text) && count <= max / units[i].factor;
        }
    }
    return false;
}
