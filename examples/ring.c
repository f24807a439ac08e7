/* Tagged messages: every rank greets the next one in a ring.
 *
 *     mpspawn -n 4 build/examples/ring
 */
#include <err.h>
#include <skua_job.h>
#include <stdio.h>
#include <string.h>

static const skua_tag greeting = { .low = 1 };
static const skua_tag every_bit = { UINT64_MAX, UINT32_MAX };

static void check(skua_err err)
{
    if (err)
        errx(1, "%s", skua_last_error());
}

int main(void)
{
    skua_job *job;
    check(skua_job_join(NULL, &job));
    skua_ep *ep = skua_job_ep(job);
    int rank = skua_job_rank(job), size = skua_job_size(job);

    skua_epaddr *previous, *next;
    check(skua_job_peer(job, (rank + size - 1) % size, &previous));
    check(skua_job_peer(job, (rank + 1) % size, &next));

    /* The receive starts first, because a long send waits for one and the ring would lock up. */
    char in[64];
    skua_match match = { .source = previous, .tag = greeting, .mask = every_bit };
    skua_recv recv = { .match = match, .buffer = in, .capacity = sizeof in };
    skua_req req;
    check(skua_mq_irecv(ep, &recv, &req));

    char out[64];
    snprintf(out, sizeof out, "hello from rank %d", rank);
    skua_send send = { .to = next, .tag = greeting, .data = out, .length = strlen(out) };
    check(skua_mq_send(&send));

    check(skua_mq_wait(ep, &req, SKUA_FOREVER));
    printf("rank %d got \"%.*s\" over %s\n", rank, (int)req.status.received, in,
           skua_epaddr_transport(req.status.peer));

    check(skua_job_leave(job));
}
