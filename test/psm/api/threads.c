/* Calls from many threads, and threads that are cancelled. */
#include "test/psm/api/suite.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

enum { THREADS = 4, ROUNDS = 3000 };

static pthread_t start_thread(void *(*run)(void *), uintptr_t arg)
{
    pthread_t thread;
    ok(pthread_create(&thread, nullptr, run, (void *)arg));
    return thread;
}

static void cancel_and_join(pthread_t thread)
{
    void *result;
    ok(pthread_cancel(thread));
    ok(pthread_join(thread, &result));
    assert_ptr_equal(result, PTHREAD_CANCELED);
}

/* With no pause, unlike libfabric's. */
static void *poll_for_ever(void *unused)
{
    for (;; pthread_testcancel())
        poll_both();
    return unused;
}

static void *send_and_wait(void *tag)
{
    static thread_local unsigned char received[100000];
    for (uint32_t i = 0; i < ROUNDS; i++) {
        psm2_mq_req_t req;
        psm2_mq_status_t status;
        uint32_t length = i % 100 ? i : sizeof received;
        ok(psm2_mq_irecv(b.mq, (uintptr_t)tag, UINT64_MAX, 0, received, length, tag, &req));
        ok(psm2_mq_send(a.mq, a_to_b, 0, (uintptr_t)tag, out, length));
        ok(psm2_mq_wait(&req, &status));
        assert_true(status.context == tag && status.msg_length == length && !status.error_code);
        assert_memory_equal(received, out, length);
    }
    return nullptr;
}

TEST(senders_get_through_beside_a_polling_thread)
{
    pthread_t poller = start_thread(poll_for_ever, 0), senders[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++)
        senders[i] = start_thread(send_and_wait, i);
    for (int i = 0; i < THREADS; i++)
        ok(pthread_join(senders[i], nullptr));
    cancel_and_join(poller);
}

static atomic_int collected;

/* As in Open MPI: anyone posts, and only the peek and test are under the caller's lock. */
static void *post_and_collect(void *unused)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    for (int i = 0; collected < 2 * THREADS * ROUNDS; i++) {
        psm2_mq_req_t req;
        psm2_mq_status2_t status;
        if (i < ROUNDS) {
            ok(psm2_mq_irecv(b.mq, 0, 0, 0, nullptr, 0, &b, &req));
            ok(psm2_mq_isend(a.mq, a_to_b, 0, 0, nullptr, 0, &a, &req));
        }
        struct side *side = i % 2 ? &a : &b;
        pthread_mutex_lock(&lock);
        while (psm2_mq_ipeek2(side->mq, &req, nullptr) == PSM2_OK) {
            ok(psm2_mq_test2(&req, &status));
            assert_ptr_equal(status.context, side);
            collected++;
        }
        pthread_mutex_unlock(&lock);
    }
    return unused;
}

TEST(every_completion_is_collected_once)
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        threads[i] = start_thread(post_and_collect, 0);
    for (int i = 0; i < THREADS; i++)
        ok(pthread_join(threads[i], nullptr));
    assert_int_equal(collected, 2 * THREADS * ROUNDS);
}

static atomic_bool in_callback, cancel_sent, callback_finished;

static void sleep_until_cancelled(void *unused UNUSED)
{
    in_callback = true;
    while (!cancel_sent)
        usleep(100);
    usleep(100);
    callback_finished = true;
}

static int sleepy_handler(psm2_am_token_t token UNUSED, psm2_amarg_t *args UNUSED, int nargs UNUSED,
                          void *payload UNUSED, uint32_t length UNUSED)
{
    sleep_until_cancelled(nullptr);
    return 0;
}

static void *request_and_poll(void *handler)
{
    ok(psm2_am_request_short(a_to_b, 0, nullptr, 0, nullptr, 0, 0,
                             handler ? nullptr : sleep_until_cancelled, nullptr));
    return poll_for_ever(nullptr);
}

TEST(a_thread_is_not_cancelled_inside_a_callback)
{
    ok(psm2_am_register_handlers(b.ep, &(psm2_am_handler_fn_t){ sleepy_handler }, 1, &(int){}));
    transfer(8);
    for (uintptr_t in_handler = 0; in_handler < 2; in_handler++) {
        in_callback = cancel_sent = callback_finished = false;
        pthread_t thread = start_thread(request_and_poll, in_handler);
        while (!in_callback)
            usleep(100);
        ok(pthread_cancel(thread));
        cancel_sent = true;
        ok(pthread_join(thread, nullptr));
        assert_true(callback_finished);
        transfer(8);
    }
}

static OUTLINE void use_everything(void)
{
    psm2_mq_stats_t stats;
    psm2_uuid_t key;
    start_library();
    psm2_uuid_generate(key);
    struct side c = open_side();
    psm2_epaddr_setlabel(connect_to(c, a.epid), "a");
    psm2_mq_get_stats(a.mq, &stats);
    poll_both();
    ok(psm2_ep_close(c.ep, PSM2_EP_CLOSE_FORCE, 0));
    ok(psm2_finalize());
}

/* It has no variables, whose guards AddressSanitizer would leave on a cancelled thread's stack. */
static void *use_for_ever(void *unused)
{
    for (;; pthread_testcancel())
        use_everything();
    return unused;
}

TEST(cancelling_at_any_moment_leaves_no_lock_held)
{
    for (unsigned i = 0; i < 40; i++) {
        pthread_t thread = start_thread(i % 2 ? poll_for_ever : use_for_ever, 0);
        usleep(i * 20);
        cancel_and_join(thread);
        transfer(100000);
    }
    psm2_epinfo_t infos[3];
    int count = COUNT_OF(infos);
    ok(psm2_ep_query(&count, infos));
    assert_int_equal(count, 2);
}

static atomic_bool in_handler;

static void *look_up_a_stranger(void *unused)
{
    while (!in_handler)
        usleep(1000);
    psm2_epconn_t conn;
    gives(PSM2_EPID_UNKNOWN, psm2_ep_epid_lookup(1, &conn));
    return unused;
}

static int open_and_close(psm2_am_token_t token UNUSED, psm2_amarg_t *args UNUSED, int nargs UNUSED,
                          void *payload UNUSED, uint32_t length UNUSED)
{
    in_handler = true;
    usleep(50000); /* The lookup now waits for this endpoint. */
    ok(psm2_ep_close(open_side().ep, PSM2_EP_CLOSE_FORCE, 0));
    return 0;
}

TEST(a_handler_opens_an_endpoint_while_a_lookup_waits_for_its_own)
{
    int index;
    ok(psm2_am_register_handlers(b.ep, &(psm2_am_handler_fn_t){ open_and_close }, 1, &index));
    pthread_t seeker = start_thread(look_up_a_stranger, 0);
    ok(psm2_am_request_short(a_to_b, (psm2_handler_t)index, nullptr, 0, nullptr, 0, 0, nullptr,
                             nullptr));
    while (!in_handler)
        poll_both();
    ok(pthread_join(seeker, nullptr));
}
