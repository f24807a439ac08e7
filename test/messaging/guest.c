/* Being a good guest in somebody else's process. */
#include "test/messaging/letter.h"

#include <sched.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

struct habits {
    void (*handlers[SIGSYS + 1])(int);
    bool blocked[SIGSYS + 1];
    cpu_set_t cores;
};

static void note_habits(struct habits *habits)
{
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
    for (int signal = 1; signal <= SIGSYS; signal++) {
        struct sigaction action;
        assert_int_equal(sigaction(signal, nullptr, &action), 0);
        habits->handlers[signal] = action.sa_handler;
        habits->blocked[signal] = sigismember(&blocked, signal);
    }
    assert_int_equal(sched_getaffinity(0, sizeof habits->cores, &habits->cores), 0);
}

TEST(signals_and_affinity_are_left_alone, ANY)
{
    static struct habits before, after;
    note_habits(&before);
    struct pair pair = pair_open();
    /* So many that some are queued, which starts the helper thread. */
    for (unsigned i = 0; i < 20000; i++)
        assert_ok(skua_am_request(pair.to_b, &(skua_am){ PING_HANDLER, .flags = SKUA_AM_NO_COPY }));
    pass_letter(&pair, numbered(1, LARGE));
    note_habits(&after);
    assert_memory_equal(&before, &after, sizeof before);
}

static void ignore(int signal UNUSED)
{
}

static void *interrupt(void *waiter)
{
    for (int i = 0; i < 3; i++) {
        nap();
        pthread_kill(*(pthread_t *)waiter, SIGUSR1);
    }
    return nullptr;
}

TEST(signals_do_not_end_a_wait, ANY)
{
    struct node *node = node_open();
    sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = ignore }, nullptr);
    skua_req req;
    assert_ok(skua_mq_irecv(node->ep, &(skua_recv){}, &req));
    pthread_t me = pthread_self(), other = thread_start(interrupt, &me);
    nsec_t start = clock_now();
    assert_err(skua_mq_wait(node->ep, &req, 4 * NAP), SKUA_ERR_TIMEOUT);
    assert_true(clock_now() - start >= 4 * NAP);
    thread_join(other);
    assert_true(skua_mq_cancel(node->ep, &req));
}

/* Allows one more descriptor each time, so that each step of opening and connecting fails once. */
TEST(running_out_of_descriptors_is_an_error, ANY)
{
    struct node *other = row->offers & PEERS ? node_open() : nullptr;
    struct rlimit usual;
    getrlimit(RLIMIT_NOFILE, &usual);
    int lowest_free = dup(STDERR_FILENO);
    close(lowest_free);
    skua_err err = SKUA_ERR_SYSTEM;
    unsigned spare = 0;
    for (; err; spare++) {
        assert_err(err, SKUA_ERR_SYSTEM);
        skua_ep *ep = nullptr;
        skua_epaddr *peer;
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ (rlim_t)lowest_free + spare, usual.rlim_max });
        err = skua_ep_open(&(skua_ep_opts){ sizeof(skua_ep_opts), .devices = row->transport }, &ep);
        if (!err && other)
            err = skua_connect(ep, &other->addr, &peer);
        setrlimit(RLIMIT_NOFILE, &usual);
        if (err)
            assert_contains(skua_last_error(), "Too many open files");
        if (ep)
            skua_ep_close(ep, 0);
    }
    assert_true(spare > 1);
}
