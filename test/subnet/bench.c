/* Usage: with-subnet bench SKUA-SUBNET
 * Times the paths to every host, one query at a time and all at once, and discovery beside
 * ibnetdiscover. Fails if a ratio misses its target. */
#include "base/clock.h"
#include <err.h>
#include <fcntl.h>
#include <skua_subnet.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ROUNDS = 15, MAX_HOSTS = 4096, PATH_TARGET = 10, DISCOVERY_TARGET = 2 };

static struct {
    skua_subnet_path_query query;
    skua_subnet_path path;
} hosts[MAX_HOSTS];
static size_t host_count, outstanding;

static void check(skua_subnet_err error)
{
    if (error)
        errx(EXIT_FAILURE, "%s", skua_subnet_last_error());
}

static void arrived([[maybe_unused]] void *context, skua_subnet_err error)
{
    check(error);
    outstanding--;
}

static void find_hosts(skua_subnet *subnet)
{
    skua_subnet_fabric *fabric;
    check(skua_subnet_discover(subnet, false, &fabric, nullptr, nullptr));
    for (size_t i = 0; i < fabric->node_count && host_count < MAX_HOSTS; i++)
        if (!fabric->nodes[i]->is_switch)
            hosts[host_count++].query.dgid.guid = fabric->nodes[i]->ports[1].guid;
    skua_subnet_fabric_free(fabric);
}

/* The cache starts empty, so both ways send the same queries. */
static nsec_t time_paths(skua_subnet *subnet, skua_subnet_done done)
{
    skua_subnet_forget(subnet);
    nsec_t start = clock_now();
    outstanding = done ? host_count : 0;
    for (size_t i = 0; i < host_count; i++)
        check(skua_subnet_resolve_path(subnet, &hosts[i].query, &hosts[i].path, done, nullptr));
    while (outstanding)
        skua_subnet_wait(subnet, SKUA_SUBNET_NEVER);
    nsec_t time = clock_now() - start;

    for (size_t i = 0; i < host_count; i++) {
        if (hosts[i].path.dgid.guid != hosts[i].query.dgid.guid)
            errx(EXIT_FAILURE, "path %zu leads to the wrong host", i);
        hosts[i].path.dgid.guid = 0;
    }
    return time;
}

static nsec_t time_program(const char *program, const char *argument)
{
    posix_spawn_file_actions_t silence;
    posix_spawn_file_actions_init(&silence);
    posix_spawn_file_actions_addopen(&silence, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    char *argv[] = { (char *)program, (char *)argument, nullptr };
    pid_t pid;
    int status;
    nsec_t start = clock_now();
    if (posix_spawnp(&pid, program, &silence, nullptr, argv, environ) ||
        waitpid(pid, &status, 0) < 0 || status)
        errx(EXIT_FAILURE, "%s failed", program);
    posix_spawn_file_actions_destroy(&silence);
    return clock_now() - start;
}

static int ascending(const void *a, const void *b)
{
    nsec_t left = *(const nsec_t *)a, right = *(const nsec_t *)b;
    return (left > right) - (left < right);
}

static double median_ms(nsec_t times[ROUNDS])
{
    qsort(times, ROUNDS, sizeof *times, ascending);
    nsec_t median = times[ROUNDS / 2];
    return (double)median / MSEC;
}

static bool compare(const char *ours, nsec_t *our_times, const char *theirs, nsec_t *their_times,
                    int target)
{
    double fast = median_ms(our_times), slow = median_ms(their_times);
    bool met = slow >= target * fast;
    printf("%-22s %7.1f ms   %-14s %7.1f ms   %5.1fx (target %dx%s)\n", ours, fast, theirs, slow,
           slow / fast, target, met ? "" : ", missed");
    return met;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(EXIT_FAILURE, "usage: with-subnet bench SKUA-SUBNET");
    skua_subnet *subnet;
    check(skua_subnet_open(&(skua_subnet_opts){ .size = sizeof(skua_subnet_opts),
                                                .cache_group = getenv("SUBNET_DIR") },
                           &subnet));
    find_hosts(subnet);

    nsec_t together[ROUNDS], singly[ROUNDS], ours[ROUNDS], theirs[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        singly[round] = time_paths(subnet, nullptr);
        together[round] = time_paths(subnet, arrived);
        theirs[round] = time_program("ibnetdiscover", nullptr);
        ours[round] = time_program(argv[1], "discover");
    }
    skua_subnet_close(subnet);
    printf("%zu hosts, medians of %d rounds\n", host_count, ROUNDS);
    bool met = compare("paths, all at once", together, "one at a time", singly, PATH_TARGET);
    met &= compare("skua-subnet discover", ours, "ibnetdiscover", theirs, DISCOVERY_TARGET);
    return met ? EXIT_SUCCESS : EXIT_FAILURE;
}
