/* Polling, waiting, the descriptor, and calls made from handlers and callbacks. */
#include "test/messaging/letter.h"

#include <poll.h>
#include <sys/epoll.h>
#include <unistd.h>

static bool never(void *arg UNUSED)
{
    return false;
}

static bool is_set(void *flag)
{
    return *(atomic_bool *)flag;
}

TEST(poll_says_whether_anything_happened, ANY)
{
    struct pair pair = pair_open();
    /* An acknowledgement is something too. */
    POLL_UNTIL(!skua_ep_flush(pair.a->ep, 0) && !skua_ep_flush(pair.b->ep, 0) && !poll_all());
    struct op *recv = post_recv(pair.b, any_tag(nullptr), 8);
    for (int i = 0; i < 10; i++)
        assert_int_equal(poll_all(), 0);
    struct op *send = post_send(pair.to_b, numbered(1, 8));
    while (!recv->done) {
        int events = poll_all();
        assert_true(events > 0 || !recv->done);
    }
    assert_ok(finish(send));
    assert_ok(finish(recv));
}

TEST(wait_ends_no_sooner_than_its_timeout, ANY)
{
    struct pair pair = pair_open();
    atomic_bool ready = true;
    assert_ok(skua_wait(pair.a->ep, is_set, &ready, 0));
    for (nsec_t timeout = 0; timeout <= 30 * MSEC; timeout = 5 * timeout + 40 * USEC) {
        nsec_t start = clock_now();
        assert_err(skua_wait(pair.a->ep, never, nullptr, timeout), SKUA_ERR_TIMEOUT);
        assert_true(clock_now() - start >= timeout);
    }
}

static bool count_looks(void *arg)
{
    ++*(unsigned long *)arg;
    return false;
}

/* Load can only lower the share of the processor that a waiter takes. */
TEST(wait_sleeps_rather_than_spins, ANY)
{
    struct pair pair = pair_open();
    unsigned long looks = 0;
    nsec_t start = clock_read(CLOCK_PROCESS_CPUTIME_ID);
    assert_err(skua_wait(pair.a->ep, count_looks, &looks, 200 * MSEC), SKUA_ERR_TIMEOUT);
    assert_true(looks > 0);
    assert_true(clock_read(CLOCK_PROCESS_CPUTIME_ID) - start < 100 * MSEC);
}

TEST(sleepers_wake_for_each_step_of_a_transfer, ANY)
{
    setenv("SKUA_SPIN_USEC", "0", true);
    struct pair pair = pair_open();
    serve(pair.b);
    EACH_TYPICAL_SIZE (size) {
        struct letter letter = numbered(size, size);
        letter.flags = SKUA_MQ_SYNC;
        struct op *recv = post_recv_of(pair.b, nullptr, letter);
        nap();
        assert_ok(finish(await(post_send(pair.to_b, letter))));
        expect_letter(await(recv), pair.to_a, letter);
    }
}

static bool readable(int fd, int timeout_ms)
{
    return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, timeout_ms) == 1;
}

static int arm(struct node *node)
{
    int fd;
    assert_ok(skua_ep_fd(node->ep, &fd));
    for (skua_err err; (err = skua_ep_arm(node->ep)); skua_poll(node->ep))
        assert_err(err, SKUA_AGAIN);
    return fd;
}

static int arm_until_quiet(struct node *node)
{
    while (readable(arm(node), 0))
        skua_poll(node->ep);
    return arm(node);
}

TEST(descriptor_turns_readable_for_each_kind_of_event, PEERS)
{
    struct node *a = node_open(), *b = node_open();
    int fd = arm_until_quiet(b);
    assert_false(readable(fd, 5));
    skua_epaddr *to_b = dial(a, b);
    serve(a);
    assert_true(readable(fd, -1));
    POLL_UNTIL(skua_epaddr_find(b->ep, a->epid));

    for (unsigned i = 0; i < 5; i++) {
        struct op *recv = post_recv(b, any_tag(nullptr), 8);
        assert_int_equal(arm_until_quiet(b), fd);
        assert_ok(finish(await(post_send(to_b, numbered(i, 8)))));
        assert_true(readable(fd, -1));
        assert_ok(finish(recv));
    }
    arm_until_quiet(b);
    assert_ok(node_close(a, SKUA_FOREVER));
    assert_true(readable(fd, -1));
}

/* The loop that an event-driven program would write: it polls only when told to. */
TEST(epoll_alone_drives_transfers, ANY)
{
    struct pair pair = pair_open();
    struct node *nodes[] = { pair.a, pair.b };
    size_t count = pair.a == pair.b ? 1 : 2;
    int epoll = epoll_create1(EPOLL_CLOEXEC);
    for (size_t i = 0; i < count; i++) {
        struct epoll_event event = { .events = EPOLLIN, .data.ptr = nodes[i]->ep };
        assert_int_equal(epoll_ctl(epoll, EPOLL_CTL_ADD, arm(nodes[i]), &event), 0);
    }
    EACH_TYPICAL_SIZE (size) {
        struct letter letter = numbered(size, size);
        struct op *recv = post_recv_of(pair.b, nullptr, letter),
                  *send = post_send(pair.to_b, letter);
        for (;;) {
            for (size_t i = 0; i < count; i++)
                arm(nodes[i]);
            if (send->done && recv->done)
                break;
            struct epoll_event event;
            assert_int_equal(epoll_wait(epoll, &event, 1, -1), 1);
            skua_poll(event.data.ptr);
        }
        assert_ok(finish(send));
        expect_letter(recv, pair.to_a, letter);
    }
    close(epoll);
}

static void assert_waiting_is_refused(skua_epaddr *peer)
{
    skua_ep *ep = skua_epaddr_ep(peer);
    skua_req req;
    assert_err(skua_wait(ep, never, nullptr, SKUA_FOREVER), SKUA_ERR_CONTEXT);
    assert_err(skua_mq_send(&(skua_send){ .to = peer, .flags = SKUA_MQ_SYNC }), SKUA_ERR_CONTEXT);
    assert_err(skua_mq_recv(ep, &(skua_recv){}, nullptr), SKUA_ERR_CONTEXT);
    assert_ok(skua_mq_irecv(ep, &(skua_recv){ .match = exactly(nullptr, tag_of(77)) }, &req));
    assert_err(skua_mq_wait(ep, &req, SKUA_FOREVER), SKUA_ERR_CONTEXT);
    assert_true(skua_mq_cancel(ep, &req));
    assert_err(skua_ep_flush(ep, SKUA_FOREVER), SKUA_ERR_CONTEXT);
    assert_err(skua_disconnect(peer, SKUA_FOREVER), SKUA_ERR_CONTEXT);
    assert_err(skua_ep_close(ep, SKUA_FOREVER), SKUA_ERR_CONTEXT);
}

static HANDLER(on_try_to_wait)
{
    skua_epaddr *source = skua_token_source(token);
    assert_waiting_is_refused(source);
    assert_int_equal(skua_poll(skua_epaddr_ep(source)), 0);
    ++*(unsigned *)context;
}

static void try_to_wait(skua_req *req)
{
    assert_waiting_is_refused(req->status.peer);
    req->status.peer = nullptr;
}

TEST(handlers_callbacks_and_lock_holders_cannot_wait, ANY)
{
    struct pair pair = pair_open();
    unsigned count = 0;
    skua_am_register(pair.b->ep, 1, on_try_to_wait, &count);
    for (int i = 0; i < 3; i++)
        assert_ok(skua_am_request(pair.to_b, &(skua_am){ .handler = 1 }));
    POLL_UNTIL(count == 3);

    skua_req req = { .status.peer = pair.to_b };
    assert_ok(skua_mq_isend(&(skua_send){ .to = pair.to_b, .done = try_to_wait }, &req));
    POLL_UNTIL(!req.status.peer);

    skua_ep_lock(pair.a->ep);
    skua_ep_lock(pair.a->ep);
    skua_ep_unlock(pair.a->ep);
    assert_waiting_is_refused(pair.to_b);
    skua_ep_unlock(pair.a->ep);

    /* The refused calls sent nothing, and took nothing. */
    settle(pair.a, pair.to_b);
    assert_ok(skua_mq_recv(pair.b->ep, &(skua_recv){}, nullptr));
    assert_err(skua_mq_probe(pair.b->ep, &(skua_match){}, nullptr), SKUA_AGAIN);
}

/* One request, started again by its own callback. */
struct chain {
    skua_req req;
    skua_epaddr *peer;
    uint64_t count, total;
    uint64_t words[5000];
};

static size_t chain_length(const struct chain *chain)
{
    return chain->count % 1000 == 999 ? sizeof chain->words : sizeof chain->words[0];
}

static void send_next(skua_req *req)
{
    struct chain *chain = container_of(req, struct chain, req);
    assert_ok(req->status.error);
    chain->words[0] = ++chain->count;
    skua_send send = { chain->peer, .data = chain->words, chain_length(chain), .done = send_next };
    if (chain->count <= chain->total)
        assert_ok(skua_mq_isend(&send, req));
}

static void receive_next(skua_req *req)
{
    struct chain *chain = container_of(req, struct chain, req);
    assert_ok(req->status.error);
    assert_int_equal(chain->words[0], chain->count);
    skua_recv recv = { .buffer = chain->words, sizeof chain->words, .done = receive_next };
    if (++chain->count <= chain->total)
        assert_ok(skua_mq_irecv(skua_epaddr_ep(chain->peer), &recv, req));
}

TEST(callbacks_may_reuse_their_request, ANY)
{
    static struct chain sender, receiver;
    struct pair pair = pair_open();
    sender = (struct chain){ .peer = pair.to_b, .total = 20000 };
    receiver = (struct chain){ .peer = pair.to_a, .total = sender.total };
    send_next(&sender.req);
    settle(pair.a, pair.to_b);
    receive_next(&receiver.req);
    POLL_UNTIL(sender.count > sender.total && receiver.count > receiver.total);
}

struct errand {
    struct pair pair;
    struct node *third;
    struct op *recv, *send;
};

static HANDLER(on_errand)
{
    struct errand *errand = context;
    struct node *node = errand->pair.b;
    struct slot slot = { .capacity = LARGE };
    assert_ok(skua_mq_claim(node->ep, &slot.match, nullptr, &slot.claimed));
    errand->recv = post_slot(node, slot);
    errand->send = post_send(dial(node, errand->third), numbered(2, LARGE));
    skua_am_register(node->ep, 1, nullptr, nullptr);
}

TEST(handlers_may_connect_send_and_receive, ANY)
{
    struct errand errand = { .pair = pair_open() };
    struct pair pair = errand.pair;
    errand.third = row->offers & PEERS ? node_open() : pair.a;
    struct op *send = post_send(pair.to_b, numbered(1, LARGE));
    settle(pair.a, pair.to_b);
    skua_am_register(pair.b->ep, 1, on_errand, &errand);
    assert_ok(skua_am_request(pair.to_b, &(skua_am){ .handler = 1 }));
    POLL_UNTIL(errand.send);
    expect_letter(errand.recv, pair.to_a, numbered(1, LARGE));
    struct op *recv = post_recv(errand.third, any_tag(nullptr), LARGE);
    assert_ok(finish(send));
    assert_ok(finish(errand.send));
    expect_letter(recv, dial(errand.third, pair.b), numbered(2, LARGE));
}

static HANDLER(on_hang_up)
{
    skua_disconnect(skua_token_source(token), 0);
    ++*(unsigned *)context;
}

TEST(handler_may_disconnect_its_sender, ANY)
{
    struct pair pair = pair_open();
    unsigned count = 0;
    skua_am_register(pair.b->ep, 1, on_hang_up, &count);
    struct op *send = post_send(pair.to_b, (struct letter){ .flags = SKUA_MQ_SYNC });
    for (int i = 0; i < 10; i++)
        assert_ok(skua_am_request(pair.to_b, &(skua_am){ .handler = 1, .flags = SKUA_AM_NO_COPY }));
    assert_err(finish(send), SKUA_ERR_CLOSED);
    assert_int_equal(count, 1);
    assert_null(skua_epaddr_find(pair.b->ep, pair.a->epid));
}

static void hang_up(skua_req *req)
{
    assert_ok(req->status.error);
    skua_disconnect(req->status.peer, 0);
}

TEST(callback_may_disconnect_its_peer, PEERS)
{
    void *bytes = allocate(LARGE);
    EACH_TYPICAL_SIZE (size) {
        for (int sender_leaves = 0; sender_leaves < 2; sender_leaves++) {
            struct pair pair = pair_open();
            skua_req reqs[2];
            skua_send send = { pair.to_b, .data = bytes, size, .flags = SKUA_MQ_SYNC };
            skua_recv recv = { .buffer = bytes, .capacity = size };
            *(sender_leaves ? &send.done : &recv.done) = hang_up;
            assert_ok(skua_mq_irecv(pair.b->ep, &recv, &reqs[0]));
            assert_ok(skua_mq_isend(&send, &reqs[1]));
            POLL_UNTIL(pair.a->errors || pair.b->errors);
            assert_err((sender_leaves ? pair.b : pair.a)->last_error, SKUA_ERR_CLOSED);
            close_all_nodes();
        }
    }
    free(bytes);
}

static void forget_peer(void *context, skua_epaddr *peer, skua_err err)
{
    assert_err(skua_epaddr_error(peer), err);
    assert_ok(skua_disconnect(peer, 0));
    *(atomic_bool *)context = true;
}

TEST(on_error_may_disconnect_the_lost_peer, PEERS)
{
    atomic_bool told = false;
    skua_ep_opts opts = { sizeof opts, row->transport, .on_error = forget_peer, .context = &told };
    skua_ep *ep;
    skua_epaddr *peer;
    struct node *other = node_open();
    assert_ok(skua_ep_open(&opts, &ep));
    assert_ok(skua_connect(ep, &other->addr, &peer));
    while (!skua_epaddr_find(other->ep, skua_ep_epid(ep)))
        skua_poll(ep), poll_all();
    assert_ok(node_close(other, SKUA_FOREVER));
    assert_ok(skua_wait(ep, is_set, &told, SKUA_FOREVER));
    assert_null(skua_epaddr_find(ep, other->epid));
    assert_ok(skua_ep_close(ep, SKUA_FOREVER));
}
