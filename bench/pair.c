#include "bench/pair.h"

#include "base/compiler.h"
#include <err.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { FIRST_CPU = 2, FIRST_ROW = 4 };

static struct {
    char bytes[2][PAIR_MOST_BYTES];
    uint64_t values[2];
    _Atomic unsigned arrivals;
} *meeting;

static struct team team;
static char **rows;

uint64_t pair_agree(uint64_t value)
{
    static unsigned round;
    round++;
    if (team.rank == 0)
        meeting->values[round % 2] = value;
    for (meeting->arrivals++; meeting->arrivals < 2 * round;)
        cpu_relax();
    return meeting->values[round % 2];
}

void pair_swap(void *bytes, size_t size)
{
    memcpy(meeting->bytes[team.rank], bytes, size);
    pair_agree(0);
    memcpy(bytes, meeting->bytes[!team.rank], size);
    pair_agree(0);
}

/* A poll might run the next test's first handler. */
static void progress(void)
{
}

static size_t number(const char *text, size_t max)
{
    size_t value;
    if (!parse_number(text, max, &value))
        errx(EXIT_FAILURE, "'%s' is not a number up to %zu", text, max);
    return value;
}

int pair_start(int argc, char **argv)
{
    if (argc <= FIRST_ROW)
        errx(EXIT_FAILURE, "usage: %s MILLISECONDS CPU CPU TEST:SIZE...", argv[0]);
    nsec_t duration = number(argv[1], MAX_MILLISECONDS) * MSEC;
    rows = argv + FIRST_ROW;
    meeting =
        mmap(nullptr, sizeof *meeting, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t child = meeting == MAP_FAILED ? -1 : fork();
    if (child < 0)
        err(EXIT_FAILURE, "cannot start the second rank");
    team = (struct team){ child == 0, 2, pair_agree, progress, duration, .serial = 0 };
    if (team.rank == 1)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    const char *chosen = argv[FIRST_CPU + team.rank];
    cpu_set_t cpu;
    CPU_ZERO(&cpu);
    CPU_SET(number(chosen, CPU_SETSIZE - 1), &cpu);
    if (sched_setaffinity(0, sizeof cpu, &cpu) != 0)
        err(EXIT_FAILURE, "cannot bind to CPU %s", chosen);
    return team.rank;
}

static void run_row(const struct test *tests, size_t count, const char *row)
{
    size_t length = strcspn(row, ":");
    const struct test *test = tests;
    while (!row[length] || strlen(test->name) != length || strncmp(row, test->name, length) != 0)
        if (++test == tests + count)
            errx(EXIT_FAILURE, "'%s' is not a test and a size", row);
    struct sample got = measure(&team, test, number(row + length + 1, MAX_MESSAGE));
    if (team.rank == 0)
        printf("%s %.3f %.3f %.1f %.1f\n", row, got.time, got.floor, got.line_before,
               got.line_after);
}

void pair_measure(const struct test *tests, size_t count)
{
    team_start(&team);
    for (char **row = rows; *row; row++)
        run_row(tests, count, *row);
    pair_agree(0);
}

int pair_end(void)
{
    int status = 0;
    return team.rank == 0 && (wait(&status) < 0 || status) ? EXIT_FAILURE : EXIT_SUCCESS;
}
