/* Many threads on one endpoint. */
#include "test/messaging/letter.h"

enum { THREADS = 4 };

struct worker {
    struct pair pair;
    unsigned number;
    void *shared;
};

static void run_workers(struct pair pair, void *(*first)(void *), void *(*second)(void *),
                        void *shared)
{
    struct worker workers[THREADS];
    pthread_t threads[2 * THREADS];
    for (unsigned i = 0; i < THREADS; i++) {
        workers[i] = (struct worker){ pair, i, shared };
        threads[2 * i] = thread_start(first, &workers[i]);
        threads[2 * i + 1] = thread_start(second, &workers[i]);
    }
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        thread_join(threads[i]);
}

enum { ROUNDS = 200 };

static struct letter next_letter(const struct worker *worker, struct rng *rng)
{
    struct letter letter = numbered(worker->number, rng_size(rng, 18));
    letter.stamp = rng_bits(rng);
    letter.flags = rng_one_in(rng, 2) ? SKUA_MQ_SYNC : 0;
    letter.pack_step = rng_one_in(rng, 5) ? 3000 : 0;
    return letter;
}

static void *send_letters(void *arg)
{
    const struct worker *worker = arg;
    struct rng rng = rng_make(worker->number);
    for (unsigned i = 0; i < ROUNDS; i++) {
        assert_ok(finish(await(post_send(worker->pair.to_b, next_letter(worker, &rng)))));
        if (i == 40 * worker->number)
            nap();
    }
    return nullptr;
}

static void *receive_letters(void *arg)
{
    const struct worker *worker = arg;
    struct rng rng = rng_make(worker->number);
    for (unsigned i = 0; i < ROUNDS; i++) {
        struct letter letter = next_letter(worker, &rng);
        expect_letter(await(post_recv_of(worker->pair.b, nullptr, letter)), worker->pair.to_a,
                      letter);
    }
    /* A synchronous sender may still need this endpoint to acknowledge. */
    assert_ok(skua_ep_flush(worker->pair.b->ep, SKUA_FOREVER));
    return nullptr;
}

TEST(threads_share_endpoints, ANY)
{
    run_workers(pair_open(), send_letters, receive_letters, nullptr);
}

TEST(threads_that_sleep_at_once_share_endpoints, ANY)
{
    setenv("SKUA_SPIN_USEC", "0", true);
    run_workers(pair_open(), send_letters, receive_letters, nullptr);
}

enum { REQUESTS = 4000 };

/* Plain variables, which only the endpoint's lock guards. */
struct ledger {
    uint64_t next[THREADS];
    volatile uint64_t total;
};

static HANDLER(on_entry)
{
    struct ledger *ledger = context;
    assert_int_equal(args[1], ledger->next[args[0]]++);
    ledger->total++;
}

static void *make_entries(void *arg)
{
    const struct worker *worker = arg;
    for (uint64_t i = 0; i < REQUESTS; i++) {
        uint64_t args[] = { worker->number, i };
        assert_ok(skua_am_request(worker->pair.to_b, &(skua_am){ 1, .args = args, .nargs = 2 }));
    }
    assert_ok(skua_ep_flush(worker->pair.a->ep, SKUA_FOREVER));
    return nullptr;
}

static bool ledger_full(void *arg)
{
    const struct ledger *ledger = arg;
    return ledger->total == UINT64_C(2) * THREADS * REQUESTS;
}

static void *add_under_lock(void *arg)
{
    const struct worker *worker = arg;
    struct ledger *ledger = worker->shared;
    skua_ep *ep = worker->pair.b->ep;
    for (unsigned i = 0; i < REQUESTS; i++) {
        skua_ep_lock(ep);
        uint64_t total = ledger->total;
        for (unsigned spins = i % 8; spins > 0; spins--)
            cpu_relax();
        ledger->total = total + 1;
        skua_ep_unlock(ep);
        if (i % 64 == 0)
            skua_poll(ep);
    }
    skua_ep_wake(ep);
    assert_ok(skua_wait(ep, ledger_full, ledger, SKUA_FOREVER));
    return nullptr;
}

TEST(lock_excludes_handlers_and_other_threads, ANY)
{
    struct pair pair = pair_open();
    struct ledger ledger = {};
    skua_am_register(pair.b->ep, 1, on_entry, &ledger);
    run_workers(pair, make_entries, add_under_lock, &ledger);
}

static void *await_op(void *op)
{
    return await(op);
}

TEST(sleepers_wake_when_another_thread_ends_their_wait, ANY)
{
    struct pair pair = pair_open();
    struct op *recvs[THREADS];
    pthread_t sleepers[THREADS];
    for (unsigned i = 0; i < THREADS; i++) {
        recvs[i] = post_recv_of(pair.b, nullptr, numbered(i, 8));
        sleepers[i] = thread_start(await_op, recvs[i]);
    }
    /* The first to sleep leaves first, and so must hand on whatever it watched for the others. */
    for (unsigned i = 0; i < THREADS; i++) {
        nap();
        if (i % 2)
            assert_true(skua_mq_cancel(pair.b->ep, recvs[i]->req));
        else
            assert_ok(finish(await(post_send(pair.to_b, numbered(i, 8)))));
        thread_join(sleepers[i]);
        assert_err(finish(recvs[i]), i % 2 ? SKUA_ERR_CANCELLED : SKUA_OK);
    }
}

TEST(sleeper_carries_on_what_another_thread_started, ANY)
{
    struct pair pair = pair_open();
    serve(pair.a);
    if (pair.b != pair.a)
        serve(pair.b);
    nap();
    struct letter letter = numbered(1, LARGE);
    letter.pack_step = 10000;
    struct op *send = post_send(pair.to_b, letter);
    nap();
    struct op *recv = post_recv_of(pair.b, nullptr, letter);
    while (!send->done || !recv->done)
        nap();
    assert_ok(finish(send));
    expect_letter(recv, pair.to_a, letter);
}

static void *work_while_cancelled(void *arg)
{
    bool *finished = arg;
    pthread_cancel(pthread_self());
    struct pair pair = pair_open();
    pass_letter(&pair, numbered(1, LARGE));
    skua_req req;
    assert_ok(skua_mq_irecv(pair.b->ep, &(skua_recv){}, &req));
    assert_err(skua_mq_wait(pair.b->ep, &req, NAP), SKUA_ERR_TIMEOUT);
    assert_ok(skua_disconnect(pair.to_b, SKUA_FOREVER));
    close_all_nodes();
    *finished = true;
    pthread_testcancel();
    return nullptr;
}

TEST(no_call_is_a_cancellation_point, ANY)
{
    bool finished = false;
    void *result;
    assert_int_equal(pthread_join(thread_start(work_while_cancelled, &finished), &result), 0);
    assert_ptr_equal(result, PTHREAD_CANCELED);
    assert_true(finished);
}

static void *fail_differently(void *ep)
{
    skua_epaddr *peer;
    assert_string_equal(skua_last_error(), "");
    assert_err(skua_connect(ep, &(skua_addr){ {} }, &peer), SKUA_ERR_ARGUMENT);
    return nullptr;
}

TEST(last_error_belongs_to_the_thread, ONCE)
{
    skua_ep *ep;
    struct node *node = node_open();
    assert_err(skua_ep_open(&(skua_ep_opts){ sizeof(skua_ep_opts), .devices = "pigeon" }, &ep),
               SKUA_ERR_ARGUMENT);
    thread_join(thread_start(fail_differently, node->ep));
    assert_contains(skua_last_error(), "pigeon");
}
