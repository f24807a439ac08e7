/* Applications that have timers and children of their own. */
#include "test/faults/duet.h"

#include <errno.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static _Atomic unsigned ticks;

static void tick(int signal UNUSED)
{
    ticks++;
}

/* As a profiler's, but far more often, and without SA_RESTART. */
static void start_timer(void)
{
    timer_t timer;
    const struct timespec period = to_timespec(60 * USEC);
    struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGPROF };
    sigaction(SIGPROF, &(struct sigaction){ .sa_handler = tick }, nullptr);
    assert_int_equal(timer_create(CLOCK_MONOTONIC, &event, &timer), 0);
    timer_settime(timer, 0, &(struct itimerspec){ period, period }, nullptr);
}

static void play_under_a_timer(void)
{
    start_timer();
    join_job();
    duets_begin(rank);
    barrier();
    for (unsigned round = 0; round < 5; round++)
        duets_play_all();
    leave_job();
    assert_true(ticks > 0);
}

TEST(timers_may_interrupt_every_call, PROCESSES)
{
    setenv("SKUA_SPIN_USEC", "0", true);
    for (unsigned round = 0; round < 5; round++)
        run_ranks(2, play_under_a_timer);
}

/* The child overwrites its copy of the heap, and opens an endpoint of its own. */
static void fork_a_busy_child(struct op *recv)
{
    pid_t child = fork();
    if (!child) {
        memset(recv->bytes, 0, recv->size);
        _exit(node_close(node_open(), SKUA_FOREVER) != SKUA_OK);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static void fork_in_mid_transfer(void)
{
    join_job();
    duets_begin(rank);
    barrier();
    skua_epaddr *peer = peer_at(!rank);
    for (unsigned round = 0; round < 12; round++) {
        struct letter letter = numbered(round, LARGE);
        struct op *recv = post_recv_of(me, peer, letter), *send = post_send(peer, letter);
        duet_start(peer, round % DUET_KINDS, DUET_MOST);
        for (unsigned i = 0; i < round; i++)
            skua_poll(me->ep);
        if ((round + rank) % 2)
            fork_a_busy_child(recv);
        else
            assert_int_equal(system("exit 0"), 0);
        expect_letter(await(recv), peer, letter);
        assert_ok(finish(await(send)));
    }
    duets_play_all();
    leave_job();
}

TEST(fork_and_system_may_come_in_mid_transfer, PROCESSES)
{
    run_ranks(2, fork_in_mid_transfer);
}
