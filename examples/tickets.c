/* Active messages: rank 0 keeps a counter, and every rank draws a ticket from it.
 *
 *     mpspawn -n 4 build/examples/tickets
 */
#include <err.h>
#include <inttypes.h>
#include <skua_job.h>
#include <stdio.h>

enum { DRAW, TICKET }; /* Handler indices. */

static void check(skua_err err)
{
    if (err)
        errx(1, "%s", skua_last_error());
}

/* Handlers run one at a time, so the counter needs no lock. */
static void on_draw(skua_token *token, const uint64_t *args, unsigned nargs, const void *payload,
                    size_t length, void *context)
{
    (void)args, (void)nargs, (void)payload, (void)length;
    uint64_t *counter = context;
    ++*counter;
    check(skua_am_reply(token, &(skua_am){ .handler = TICKET, .args = counter, .nargs = 1 }));
}

static void on_ticket(skua_token *token, const uint64_t *args, unsigned nargs, const void *payload,
                      size_t length, void *context)
{
    (void)token, (void)nargs, (void)payload, (void)length;
    uint64_t *ticket = context;
    *ticket = args[0];
}

static bool is_drawn(void *ticket)
{
    return *(uint64_t *)ticket != 0;
}

int main(void)
{
    skua_job *job;
    check(skua_job_join(NULL, &job));
    skua_ep *ep = skua_job_ep(job);

    uint64_t counter = 0, ticket = 0;
    skua_am_register(ep, DRAW, on_draw, &counter);
    skua_am_register(ep, TICKET, on_ticket, &ticket);

    skua_epaddr *keeper;
    check(skua_job_peer(job, 0, &keeper));
    check(skua_am_request(keeper, &(skua_am){ .handler = DRAW }));
    check(skua_wait(ep, is_drawn, &ticket, SKUA_FOREVER));
    printf("rank %d drew ticket %" PRIu64 "\n", skua_job_rank(job), ticket);

    /* Rank 0 goes on answering in here, until every rank has left. */
    check(skua_job_leave(job));
}
