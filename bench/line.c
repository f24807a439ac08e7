/* Usage: line CORE CORE
 * Prints the nanoseconds that a cache line takes from one core to the other. It stands in for the
 * measurements that a foreign benchmark does not make itself. */
#include <err.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "utils/bench/measure.h"

static void move_to(const char *name)
{
    size_t core;
    cpu_set_t cores;
    if (!parse_number(name, CPU_SETSIZE - 1, &core))
        errx(EXIT_FAILURE, "'%s' is not a core", name);
    CPU_ZERO(&cores);
    CPU_SET(core, &cores);
    if (sched_setaffinity(0, sizeof cores, &cores))
        err(EXIT_FAILURE, "cannot run on core %zu", core);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(EXIT_FAILURE, "needs two cores");
    /* Whatever can fail comes before there is a child to leave spinning. */
    struct floor floor;
    floor_create(&floor);
    move_to(argv[1]);
    move_to(argv[2]);

    pid_t child = fork();
    if (child < 0)
        err(EXIT_FAILURE, "cannot fork");
    if (child == 0) {
        floor.side = 1;
        floor_line(&floor);
        return EXIT_SUCCESS;
    }
    move_to(argv[1]);
    printf("%.1f\n", floor_line(&floor));
    waitpid(child, nullptr, 0);
    return EXIT_SUCCESS;
}
