/* Blocking, threads and automatic progress. */
#include "test/ofi/suite.h"

#include <stdatomic.h>

static void send_from_a(void)
{
    START(fi_tinject(a->ep, nullptr, 0, PEER, 1));
}

static void signal_b(void)
{
    assert_ok(fi_cq_signal(b->cq));
}

static void cancel_at_b(void)
{
    assert_ok(fi_cancel(&b->ep->fid, b));
}

static void add_at_b(void)
{
    assert_ok(fi_cntr_add(b->cntr, 5));
}

static void add_error_at_b(void)
{
    assert_ok(fi_cntr_adderr(b->cntr, 1));
}

static ssize_t read_while(void (*event)(void))
{
    pthread_t thread = soon(event);
    ssize_t ret = fi_cq_sread(b->cq, &(struct fi_cq_tagged_entry){}, 1, nullptr, -1);
    pthread_join(thread, nullptr);
    return ret;
}

static void post_at(struct fid_ep *ep)
{
    assert_ok(fi_trecv(ep, nullptr, 0, nullptr, FI_ADDR_UNSPEC, 1, 0, b));
}

TEST(blocking_read_ends_for_a_message_a_signal_an_error_or_the_time)
{
    open_pair((struct wishes){});
    post_at(b->ep);
    assert_fails(fi_cq_sread(b->cq, blank(64), 1, nullptr, 0), FI_EAGAIN);
    assert_fails(fi_cq_sread(b->cq, blank(64), 1, nullptr, 10), FI_EAGAIN);
    assert_int_equal(read_while(send_from_a), 1);
    assert_fails(read_while(signal_b), FI_EAGAIN);
    post_at(b->ep);
    assert_fails(read_while(cancel_at_b), FI_EAVAIL);
}

TEST(blocking_read_hears_every_endpoint_of_its_queue)
{
    open_pair((struct wishes){});
    struct fid_ep *second = endpoint_open(b, b->info, 0);
    assert_ok(fi_enable(second));
    assert_ok(fi_getname(&second->fid, b->name, &(size_t){ ADDRESS_SIZE }));
    assert_ok(fi_av_remove(a->av, &(fi_addr_t){ PEER }, 1, 0));
    introduce(a, b->name);
    post_at(second);
    assert_int_equal(read_while(send_from_a), 1);
    assert_ok(fi_close(&second->fid));
}

TEST(descriptor_turns_readable_after_trywait)
{
    open_pair((struct wishes){});
    struct pollfd fd = { .events = POLLIN };
    assert_ok(fi_control(&b->cq->fid, FI_GETWAIT, &fd.fd));
    for (int i = 0; i < 2; i++) {
        post_at(b->ep);
        pthread_t thread = soon(i ? cancel_at_b : send_from_a);
        while (fi_cq_read(b->cq, blank(64), 1) == -FI_EAGAIN)
            if (fi_trywait(b->fabric, &(struct fid *){ &b->cq->fid }, 1) == 0)
                assert_int_equal(poll(&fd, 1, -1), 1);
        pthread_join(thread, nullptr);
    }
    assert_fails(fi_trywait(b->fabric, &(struct fid *){ &b->cq->fid }, 1), FI_EAGAIN);
}

TEST(counter_wait_ends_at_its_threshold_an_error_or_the_time)
{
    open_pair((struct wishes){});
    assert_ok(fi_cntr_set(b->cntr, 10));
    assert_ok(fi_cntr_wait(b->cntr, 10, 0));
    assert_fails(fi_cntr_wait(b->cntr, 11, 5), FI_ETIMEDOUT);
    pthread_t thread = soon(add_at_b);
    assert_ok(fi_cntr_wait(b->cntr, 15, -1));
    pthread_join(thread, nullptr);
    thread = soon(add_error_at_b);
    assert_fails(fi_cntr_wait(b->cntr, 16, -1), FI_EAVAIL);
    pthread_join(thread, nullptr);
    assert_int_equal(fi_cntr_readerr(b->cntr), 1);
    assert_fails(fi_cntr_wait(b->cntr, 16, 0), FI_ETIMEDOUT);
}

TEST(automatic_progress_needs_no_call_from_the_receiver)
{
    open_pair((struct wishes){ .progress = FI_PROGRESS_AUTO });
    char *in = blank(LARGE), *out = stamped(LARGE, 1);
    assert_ok(fi_recv(b->ep, in, LARGE, nullptr, PEER, in));
    assert_ok(fi_send(a->ep, out, LARGE, nullptr, PEER, out));
    assert_ok(fi_cntr_wait(a->cntr, 1, -1));
    expect_entry(b, in, FI_MSG | FI_RECV);
    assert_stamped(in, LARGE, 1);
}

/* ---- Threads that share both endpoints, and take each other's entries ---- */

enum { THREADS = 3, ROUNDS = 300, MOST = 40000 };

static void take_entries(struct node *node)
{
    struct fi_cq_tagged_entry entries[2];
    ssize_t count = fi_cq_read(node->cq, entries, 2);
    assert_true(count > 0 || count == -FI_EAGAIN);
    for (ssize_t i = 0; i < count; i++) {
        if (entries[i].flags & FI_RECV)
            assert_int_equal(entries[i].data, ~entries[i].tag << 32);
        ++*(atomic_int *)entries[i].op_context;
    }
}

static void *exchange(void *number)
{
    static char outs[THREADS][MOST], ins[THREADS][MOST];
    uint64_t me = (uintptr_t)number;
    for (size_t round = 0; round < ROUNDS; round++) {
        size_t size = round % 10 ? round : MOST;
        atomic_int ended = 0;
        pattern_fill(outs[me], size, round + me);
        assert_ok(fi_trecv(b->ep, ins[me], MOST, nullptr, PEER, me, 0, &ended));
        assert_ok(fi_tsenddata(a->ep, outs[me], size, nullptr, ~me << 32, PEER, me, &ended));
        while (ended < 2) {
            take_entries(a);
            take_entries(b);
        }
        assert_int_equal(pattern_span(ins[me], size, round + me), size);
    }
    return nullptr;
}

TEST(threads_share_endpoints_and_queues)
{
    open_pair((struct wishes){});
    pthread_t threads[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++)
        assert_ok(pthread_create(&threads[i], nullptr, exchange, (void *)i));
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], nullptr);
    expect_count(a->cntr, THREADS * ROUNDS);
}
