/* Jobs of two ranks that never end, for pending.sh. Each rank makes a file ready.RANK when stuck.
 */
#include "base/compiler.h"
#include "base/inquiry.h"
#include <err.h>
#include <skua_job.h>
#include <stdio.h>
#include <stdlib.h>

enum { MANY = 1000, LARGE = 1 << 20, NOBODY = 65534 };

static const skua_tag every_bit = { UINT64_MAX, UINT32_MAX };
static char buffer[LARGE];
static skua_req requests[MANY];
static skua_ep *ep;
static skua_epaddr *other;
static int rank;

static void check(skua_err err)
{
    if (err)
        errx(1, "%s", skua_last_error());
}

static void announce(void)
{
    FILE *file = fopen(rank ? "ready.1" : "ready.0", "w");
    if (!file || fclose(file))
        err(1, "cannot say that we are ready");
}

static void post_receive(skua_epaddr *from, uint64_t tag, skua_req *req)
{
    skua_recv recv = { { from, { .low = tag }, every_bit }, .buffer = buffer, .capacity = 10 };
    check(skua_mq_irecv(ep, &recv, req));
}

static void start_send(uint64_t tag, size_t length, skua_req *req)
{
    check(skua_mq_isend(&(skua_send){ other, { .low = tag }, .data = buffer, .length = length },
                        req));
}

static bool has_message(UNUSED void *arg)
{
    return skua_mq_probe(ep, &(skua_match){ 0 }, NULL) == SKUA_OK;
}

static void compute(void)
{
    announce();
    for (;;)
        pause();
}

/* Rank 0 waits for its send, which rank 1 expects under another tag while it computes. */
static void wrong_tag(void)
{
    if (rank == 0) {
        start_send(7, LARGE, &requests[0]);
        announce();
        check(skua_mq_wait(ep, &requests[0], SKUA_FOREVER));
    }
    post_receive(other, 8, &requests[0]);
    check(skua_wait(ep, has_message, NULL, SKUA_FOREVER));
    compute();
}

/* The one receive that matches is the last, so that the search puts the others into an index. */
static void many_receives(void)
{
    if (rank == 0)
        check(skua_mq_send(&(skua_send){ other, .tag.low = MANY }));
    for (size_t i = 0; rank == 1 && i < MANY; i++)
        post_receive(NULL, i == MANY - 1 ? MANY : i % 10, &requests[i]);
    if (rank == 1)
        check(skua_mq_wait(ep, &requests[MANY - 1], SKUA_FOREVER));
    compute();
}

static void flood(void)
{
    for (size_t i = 0; rank == 0 && i < MANY; i++)
        start_send(1, 1000, &requests[i]);
    compute();
}

/* Rank 1 has no memory to serve, and so does not even refuse while it computes. */
static void unanswered_get(void)
{
    if (rank == 0)
        check(skua_iget(&(skua_rma){ .at = { other, 1, 0 }, .local = buffer, .length = 8 }, NULL));
    compute();
}

static void hold_lock(void)
{
    skua_ep_lock(ep);
    announce();
    while (access("go", F_OK) != 0)
        usleep(1000);
    skua_ep_unlock(ep);
    post_receive(other, 9, &requests[0]);
    check(skua_mq_wait(ep, &requests[0], SKUA_FOREVER));
}

/* Prints how many bytes a socket gives to this user, or to another. */
static int listen_in(const char *name, bool as_nobody)
{
    struct sockaddr_un address;
    socklen_t length = inquiry_address(&address, name);
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    if ((as_nobody && setuid(NOBODY)) || connect(fd, (struct sockaddr *)&address, length))
        err(1, "cannot ask");
    return printf("%zd\n", read(fd, buffer, sizeof buffer)) < 0;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } ways[] = { { "wrong-tag", wrong_tag },
                 { "many-receives", many_receives },
                 { "flood", flood },
                 { "unanswered-get", unanswered_get },
                 { "hold-lock", hold_lock } };
    if (argc == 3)
        return listen_in(argv[2], strcmp(argv[1], "nobody") == 0);
    skua_job *job;
    check(skua_job_join(NULL, &job));
    ep = skua_job_ep(job);
    rank = skua_job_rank(job);
    check(skua_job_peer(job, !rank, &other));
    for (size_t i = 0; argc == 2 && i < COUNT_OF(ways); i++)
        if (strcmp(argv[1], ways[i].name) == 0)
            ways[i].run();
    errx(1, "not stuck");
}
