/* The job API under a launcher, by default mpspawn. Every rank runs every test, in one job, so
 * their order matters. */
#include "test/tools/unit.h"
#include <err.h>
#include <limits.h>
#include <skua_job.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { RANKS = 5, BURST = 2000 };
enum { COUNT, FORWARD, MISBEHAVE, HANDLERS };

static skua_job *job;
static int rank;
static int calls[HANDLERS];

static void send_to(int target, unsigned handler)
{
    skua_epaddr *peer;
    assert_ok(skua_job_peer(job, target, &peer));
    assert_ok(skua_am_request(peer, &(skua_am){ .handler = handler }));
}

static void on_message(skua_token *token UNUSED, const uint64_t *args UNUSED, unsigned nargs UNUSED,
                       const void *payload UNUSED, size_t length UNUSED, void *counter)
{
    ++*(int *)counter;
    if (counter == &calls[FORWARD] && rank > 0)
        send_to((rank + 1) % RANKS, FORWARD);
    if (counter == &calls[MISBEHAVE]) {
        assert_int_equal(skua_job_barrier(job), SKUA_ERR_CONTEXT);
        assert_int_equal(skua_job_leave(job), SKUA_ERR_CONTEXT);
    }
}

static bool was_called(void *counter)
{
    return *(int *)counter > 0;
}

static void await(unsigned handler)
{
    assert_ok(skua_wait(skua_job_ep(job), was_called, &calls[handler], SKUA_FOREVER));
}

static void a_process_joins_once(void **state UNUSED)
{
    assert_ok(skua_job_join(nullptr, &job));
    rank = skua_job_rank(job);
    assert_int_equal(skua_job_size(job), RANKS);
    for (unsigned handler = 0; handler < HANDLERS; handler++)
        skua_am_register(skua_job_ep(job), handler, on_message, &calls[handler]);
    skua_job *second;
    assert_refused(skua_job_join(nullptr, &second), SKUA_ERR_CONTEXT, "joined");
}

/* Rank 0 enters only after the others, from inside the barrier, have passed a message round. */
static void handlers_run_and_find_new_peers_in_a_barrier(void **state UNUSED)
{
    if (rank == 0) {
        send_to(1, FORWARD);
        await(FORWARD);
    }
    assert_ok(skua_job_barrier(job));
    assert_int_equal(calls[FORWARD], 1);
}

static void a_handler_may_not_wait_for_the_job(void **state UNUSED)
{
    send_to((rank + 1) % RANKS, MISBEHAVE);
    await(MISBEHAVE);
    assert_ok(skua_job_barrier(job));
}

static void each_peer_is_the_rank_it_stands_for(void **state UNUSED)
{
    skua_epaddr *peer;
    for (int other = 0; other < RANKS; other++) {
        assert_ok(skua_job_peer(job, other, &peer));
        assert_ok(skua_mq_send(&(skua_send){ .to = peer, .data = &rank, .length = sizeof rank }));
    }
    for (int i = 0; i < RANKS; i++) {
        int sender;
        skua_status status;
        skua_recv recv = { .buffer = &sender, .capacity = sizeof sender };
        assert_ok(skua_mq_recv(skua_job_ep(job), &recv, &status));
        assert_ok(skua_job_peer(job, sender, &peer));
        assert_ptr_equal(peer, status.peer);
    }
}

static void a_large_message_crosses_whatever_parts_the_ranks(void **state UNUSED)
{
    static char out[MIB], in[MIB];
    skua_epaddr *next;
    skua_req req;
    memset(out, rank, sizeof out);
    assert_ok(skua_job_barrier(job));
    assert_ok(skua_job_peer(job, (rank + 1) % RANKS, &next));
    skua_recv recv = { .buffer = in, .capacity = sizeof in };
    assert_ok(skua_mq_irecv(skua_job_ep(job), &recv, &req));
    assert_ok(skua_mq_send(&(skua_send){ .to = next, .data = out, .length = sizeof out }));
    assert_ok(skua_mq_wait(skua_job_ep(job), &req, SKUA_FOREVER));
    memset(out, (rank + RANKS - 1) % RANKS, sizeof out);
    assert_memory_equal(in, out, sizeof in);
}

static void leaving_loses_no_message(void **state UNUSED)
{
    for (int i = 0; i < BURST * RANKS; i++)
        send_to(i % RANKS, COUNT);
    assert_ok(skua_job_leave(job));
    assert_int_equal(calls[COUNT], BURST * RANKS);
}

static void restart_under_mpspawn(const char *self)
{
    char mpspawn[PATH_MAX], ranks[16];
    const char *build = getenv("BUILD");
    snprintf(mpspawn, sizeof mpspawn, "%s/bin/mpspawn", build ? build : "build");
    snprintf(ranks, sizeof ranks, "%d", RANKS);
    execl(mpspawn, mpspawn, "-n", ranks, self, nullptr);
    err(1, "%s", mpspawn);
}

int main(int argc UNUSED, char **argv)
{
    setenv("CMOCKA_TEST_ABORT", "1", 1); /* Or the other ranks would wait for one that failed. */
    if (!getenv("PMI_FD") && !getenv("PMIX_RANK"))
        restart_under_mpspawn(argv[0]);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_process_joins_once),
        cmocka_unit_test(handlers_run_and_find_new_peers_in_a_barrier),
        cmocka_unit_test(a_handler_may_not_wait_for_the_job),
        cmocka_unit_test(each_peer_is_the_rank_it_stands_for),
        cmocka_unit_test(a_large_message_crosses_whatever_parts_the_ranks),
        cmocka_unit_test(leaving_loses_no_message),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
