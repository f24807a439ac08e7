/* Usage: cost start | unexpected | wait | mpspawn -n N cost ranks [poll]
 * What Skua costs, apart from speed. Each line of output is a name and a figure. */
#include "base/clock.h"
#include "base/compiler.h"
#include <dirent.h>
#include <err.h>
#include <inttypes.h>
#include <malloc.h>
#include <skua_job.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void check(skua_err err)
{
    if (err)
        errx(1, "%s", skua_last_error());
}

static void tell(const char *name, double figure)
{
    printf("%s %.3f\n", name, figure);
    fflush(stdout);
}

static nsec_t cpu_time(void)
{
    return clock_read(CLOCK_PROCESS_CPUTIME_ID);
}

/* ---- Two endpoints of one process ---- */

struct pair {
    skua_ep *from, *to;
    skua_epaddr *peer;
    nsec_t slept;
};

static struct pair pair_that_has_talked(void)
{
    struct pair pair;
    skua_addr addr;
    skua_req sent, received;
    check(skua_ep_open(nullptr, &pair.from));
    check(skua_ep_open(nullptr, &pair.to));
    /* A launcher would pass the address on now, and the helper thread finds us away. */
    nsec_t before = clock_now();
    usleep(3000);
    pair.slept = clock_now() - before;
    skua_ep_address(pair.to, &addr);
    check(skua_connect(pair.from, &addr, &pair.peer));
    check(skua_mq_irecv(pair.to, &(skua_recv){}, &received));
    check(skua_mq_isend(&(skua_send){ .to = pair.peer }, &sent));
    while (!skua_mq_test(&sent) || !skua_mq_test(&received)) {
        skua_poll(pair.to);
        skua_poll(pair.from);
    }
    return pair;
}

/* The time includes exec, and so the loading of every library. */
static void start(const char *began)
{
    if (!began) {
        char now[32];
        snprintf(now, sizeof now, "%" PRIu64, clock_now());
        execl("/proc/self/exe", "cost", "start", now, nullptr);
        err(1, "cannot run again");
    }
    nsec_t slept = pair_that_has_talked().slept;
    tell("start_ms", (double)(clock_now() - slept - strtoull(began, nullptr, 10)) / MSEC);
}

static double heap_in_use(void)
{
    struct mallinfo2 info = mallinfo2();
    return (double)(info.uordblks + info.hblkhd);
}

static void unexpected(void)
{
    enum { MESSAGES = 300000 };
    struct pair pair = pair_that_has_talked();
    double before = heap_in_use();
    for (uint64_t i = 0; i < MESSAGES; skua_poll(pair.to))
        i += skua_mq_try_send(pair.peer, (skua_tag){ .low = i }, &i, sizeof i) == SKUA_OK;
    while (skua_poll(pair.to))
        continue;
    tell("unexpected_bytes", (heap_in_use() - before) / MESSAGES);
    /* A search for the last of them builds an index. */
    check(skua_mq_probe(pair.to, &(skua_match){ nullptr, { MESSAGES - 1, 0 }, { UINT64_MAX, 0 } },
                        nullptr));
    tell("indexed_bytes", (heap_in_use() - before) / MESSAGES);
}

static bool never(UNUSED void *arg)
{
    return false;
}

/* The figure covers every thread of both endpoints. */
static void wait_a_second(void)
{
    struct pair pair = pair_that_has_talked();
    nsec_t before = cpu_time();
    skua_wait(pair.to, never, nullptr, SEC);
    tell("wait_percent", 100.0 * (double)(cpu_time() - before) / SEC);
    skua_mem *mem;
    check(skua_mem_alloc(pair.to, 1, nullptr, &mem));
    before = cpu_time();
    skua_mem_wait(pair.to, never, nullptr, SEC);
    tell("mem_wait_percent", 100.0 * (double)(cpu_time() - before) / SEC);
}

/* ---- Many ranks ---- */

static double kilobytes_of(const char *path, const char *field)
{
    FILE *file = fopen(path, "re");
    for (char line[256]; file && fgets(line, sizeof line, file);) {
        if (strncmp(line, field, strlen(field)) == 0) {
            fclose(file);
            return strtod(line + strlen(field), nullptr);
        }
    }
    errx(1, "cannot read %s from %s", field, path);
}

static double open_descriptors(void)
{
    DIR *directory = opendir("/proc/self/fd");
    if (!directory)
        err(1, "cannot list the descriptors");
    double count = -3; /* The two dots, and this one. */
    while (readdir(directory))
        count++;
    closedir(directory);
    return count;
}

static char mark(int rank)
{
    return (char)(1 + rank % 127);
}

static skua_epaddr *peer_at(skua_job *job, int distance)
{
    skua_epaddr *peer;
    check(skua_job_peer(job, (skua_job_rank(job) + distance) % skua_job_size(job), &peer));
    return peer;
}

/* Everything is posted at once. The buffers go back to the system afterwards. */
static void all_to_all(skua_job *job, size_t length, const char *name)
{
    int size = skua_job_size(job), rank = skua_job_rank(job);
    skua_req *reqs = calloc(2 * (size_t)size, sizeof *reqs);
    char *buffers = calloc((size_t)size, length);
    if (!reqs || !buffers)
        err(1, "cannot allocate buffers");
    /* Fresh pages would be timed as they are touched. */
    explicit_bzero(buffers, (size_t)size * length);
    memset(buffers, mark(rank), length);
    check(skua_job_barrier(job));
    nsec_t before = cpu_time();
    for (int i = 1; i < size; i++) {
        const skua_recv recv = { { nullptr, { (uint64_t)i, 0 }, { UINT64_MAX, 0 } },
                                 buffers + (size_t)i * length,
                                 .capacity = length };
        check(skua_mq_irecv(skua_job_ep(job), &recv, &reqs[size + i]));
    }
    for (int i = 1; i < size; i++) {
        const skua_send send = { peer_at(job, i), { (uint64_t)i, 0 }, buffers, .length = length };
        check(skua_mq_isend(&send, &reqs[i]));
    }
    for (int i = 1; i < size; i++) {
        check(skua_mq_wait(skua_job_ep(job), &reqs[i], SKUA_FOREVER));
        check(skua_mq_wait(skua_job_ep(job), &reqs[size + i], SKUA_FOREVER));
        const char *got = buffers + (size_t)i * length;
        if (*got != mark((rank + size - i) % size) || memcmp(got, got + 1, length - 1) != 0)
            errx(1, "rank %d got wrong data", rank);
    }
    tell(name, (double)(cpu_time() - before) / USEC / (size - 1));
    free(buffers);
    free(reqs);
    malloc_trim(0);
}

/* The best of several runs, as other ranks may still be settling. */
static void poll_idly(skua_ep *ep)
{
    enum { RUNS = 20, POLLS = 500000 };
    nsec_t best = NEVER;
    for (int run = 0; run < RUNS; run++) {
        nsec_t before = cpu_time();
        for (int i = 0; i < POLLS; i++)
            skua_poll(ep);
        best = earlier(best, cpu_time() - before);
    }
    tell("idle_poll_ns", (double)best / POLLS);
}

static void ranks(bool polls)
{
    skua_job *job;
    check(skua_job_join(nullptr, &job));
    check(skua_job_barrier(job));
    tell("pss_before_kib", kilobytes_of("/proc/self/smaps_rollup", "Pss:"));
    all_to_all(job, 8, "first_us");
    all_to_all(job, 8, "small_us");
    check(skua_job_barrier(job));
    tell("pss_small_kib", kilobytes_of("/proc/self/smaps_rollup", "Pss:"));
    all_to_all(job, 3000, "medium_us");
    all_to_all(job, 20000, "large_us");
    check(skua_job_barrier(job));
    tell("pss_kib", kilobytes_of("/proc/self/smaps_rollup", "Pss:"));
    tell("page_tables_kib", kilobytes_of("/proc/self/status", "VmPTE:"));
    tell("descriptors", open_descriptors());
    check(skua_job_barrier(job));
    if (polls && skua_job_rank(job) == 0)
        poll_idly(skua_job_ep(job));
    check(skua_job_leave(job));
}

int main(int argc, char **argv)
{
    const char *what = argc > 1 ? argv[1] : "";
    if (strcmp(what, "start") == 0)
        start(argv[2]);
    else if (strcmp(what, "unexpected") == 0)
        unexpected();
    else if (strcmp(what, "wait") == 0)
        wait_a_second();
    else if (strcmp(what, "ranks") == 0)
        ranks(argv[2]);
    else
        errx(2, "expected start, unexpected, wait or ranks");
    return 0;
}
