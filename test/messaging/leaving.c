/* Disconnecting, reconnecting and closing. */
#include "test/messaging/letter.h"

#include <inttypes.h>
#include <malloc.h>
#include <poll.h>
#include <stdio.h>

TEST(disconnect_delivers_what_was_sent, PEERS)
{
    enum { COUNT = 2000 };
    static struct op *sends[COUNT];
    struct pair pair = pair_open();
    for (size_t i = 0; i < COUNT; i++)
        sends[i] = post_send(pair.to_b, numbered(i, i % 256));
    serve(pair.b);
    assert_ok(skua_disconnect(pair.to_b, SKUA_FOREVER));
    stop_serving(pair.b);
    assert_null(skua_epaddr_find(pair.a->ep, pair.b->epid));

    expect_loss(pair.b, pair.to_a, SKUA_ERR_CLOSED);
    assert_ok(skua_mq_probe(pair.b->ep, &(skua_match){ .source = pair.to_a }, nullptr));
    for (size_t i = 0; i < COUNT; i++) {
        assert_true(sends[i]->done);
        assert_ok(finish(sends[i]));
        expect_letter(post_recv(pair.b, any_tag(pair.to_a), 256), pair.to_a, numbered(i, i % 256));
    }
    assert_err(skua_mq_probe(pair.b->ep, &(skua_match){ .source = pair.to_a }, nullptr),
               SKUA_ERR_CLOSED);
    assert_err(skua_mq_probe(pair.b->ep, &(skua_match){}, nullptr), SKUA_AGAIN);
    assert_int_equal(pair.b->errors, 1);
}

TEST(connect_to_a_peer_that_came_and_went_gives_its_messages, PEERS | MAILBOX)
{
    struct node *a = node_open(), *b = node_open();
    assert_ok(finish(await(post_send(dial(a, b), numbered(1, 100)))));
    assert_ok(node_close(a, SKUA_FOREVER));
    skua_epaddr *peer;
    /* Across a network, the loss is reported after connect has returned. */
    skua_err err = skua_connect(b->ep, &a->addr, &peer);
    assert_true(err == SKUA_OK || err == SKUA_ERR_UNREACHABLE);
    assert_non_null(peer);
    expect_letter(post_recv(b, any_tag(peer), 100), peer, numbered(1, 100));
}

TEST(a_later_transport_does_not_hide_what_a_closed_peer_left, LANES)
{
    setenv("SKUA_DEVICES", "shm,udp", true);
    struct node *a = node_open(), *b = node_open(), *bystander = node_open();
    assert_ok(finish(await(post_send(dial(a, b), numbered(1, 100)))));
    assert_ok(finish(await(post_send(dial(bystander, b), numbered(2, 100)))));
    assert_ok(node_close(a, SKUA_FOREVER));
    skua_epaddr *peer;
    skua_connect(b->ep, &a->addr, &peer);
    assert_non_null(peer);
    expect_letter(post_recv(b, any_tag(peer), 100), peer, numbered(1, 100));
    expect_letter(post_recv(b, any_tag(nullptr), 100), dial(b, bystander), numbered(2, 100));
}

TEST(connections_keep_their_order_when_another_connect_looks_at_them, LANES)
{
    setenv("SKUA_DEVICES", "udp", true);
    struct node *far = node_open();
    setenv("SKUA_DEVICES", "shm,udp", true);
    struct node *a = node_open(), *b = node_open();
    skua_epaddr *to_b = dial(a, b);
    assert_ok(finish(await(post_send(to_b, numbered(1, 8)))));
    assert_ok(skua_disconnect(to_b, SKUA_FOREVER));
    dial(b, far);
    to_b = dial(a, b);
    assert_ok(finish(await(post_send(to_b, numbered(2, 8)))));
    for (unsigned i = 1; i <= 2; i++) {
        struct op *recv = await(post_recv(b, any_tag(nullptr), 8));
        expect_letter(recv, recv->status.peer, numbered(i, 8));
    }
    settle(a, to_b);
}

static void *close_node(void *node)
{
    assert_ok(node_close(node, SKUA_FOREVER));
    return nullptr;
}

TEST(endpoints_that_leave_at_once_do_not_wait_for_each_other, PEERS)
{
    struct pair pair = pair_open();
    struct op *sends[] = { post_send(pair.to_b, numbered(1, LARGE)),
                           post_send(pair.to_a, numbered(2, LARGE)) };
    pthread_t other = thread_start(close_node, pair.a);
    close_node(pair.b);
    thread_join(other);
    assert_err(finish(sends[0]), SKUA_ERR_CLOSED);
    assert_err(finish(sends[1]), SKUA_ERR_CLOSED);
}

TEST(claimed_message_outlives_its_sender, PEERS)
{
    struct pair pair = pair_open();
    struct slot small = { .capacity = 8 }, large = { .capacity = LARGE };
    struct op *sends[] = { post_send(pair.to_b, numbered(1, 8)),
                           post_send(pair.to_b, numbered(2, LARGE)) };
    settle(pair.a, pair.to_b);
    assert_ok(skua_mq_claim(pair.b->ep, &small.match, nullptr, &small.claimed));
    assert_ok(skua_mq_claim(pair.b->ep, &large.match, nullptr, &large.claimed));
    assert_err(node_close(pair.a, 0), SKUA_ERR_TIMEOUT);
    assert_ok(finish(sends[0]));
    assert_err(finish(sends[1]), SKUA_ERR_CLOSED);
    expect_loss(pair.b, pair.to_a, SKUA_ERR_CLOSED);
    expect_letter(post_slot(pair.b, small), pair.to_a, numbered(1, 8));
    assert_err(finish(post_slot(pair.b, large)), SKUA_ERR_CLOSED);
}

static void must_not_run(void *context UNUSED, skua_err err UNUSED)
{
    fail_msg("a call that failed ran its callback");
}

TEST(loss_ends_that_peers_operations_only, PEERS)
{
    struct pair pair = pair_open();
    struct op *named = post_recv(pair.a, any_tag(pair.to_b), 8);
    struct op *wild = post_recv(pair.a, any_tag(nullptr), 8);
    struct op *large = post_send(pair.to_b, numbered(1, LARGE));
    struct op *sync = post_send(pair.to_b, (struct letter){ .flags = SKUA_MQ_SYNC });
    settle(pair.a, pair.to_b);
    assert_ok(node_close(pair.b, SKUA_FOREVER));

    expect_loss(pair.a, pair.to_b, SKUA_ERR_CLOSED);
    assert_err(finish(named), SKUA_ERR_CLOSED);
    assert_err(finish(large), SKUA_ERR_CLOSED);
    assert_err(finish(sync), SKUA_ERR_CLOSED);
    assert_err(skua_mq_send(&(skua_send){ .to = pair.to_b }), SKUA_ERR_CLOSED);
    assert_err(skua_mq_try_send(pair.to_b, tag_of(0), nullptr, 0), SKUA_ERR_CLOSED);
    assert_err(skua_mq_recv(pair.a->ep, &(skua_recv){ .match = any_tag(pair.to_b) }, nullptr),
               SKUA_ERR_CLOSED);
    assert_err(skua_am_request(pair.to_b, &(skua_am){ .done = must_not_run }), SKUA_ERR_CLOSED);
    assert_ok(skua_ep_flush(pair.a->ep, SKUA_FOREVER));

    struct node *c = node_open();
    assert_ok(finish(post_send(dial(c, pair.a), numbered(2, 8))));
    expect_letter(wild, dial(pair.a, c), numbered(2, 8));
    assert_int_equal(skua_epaddr_epid(pair.to_b), pair.b->epid);
    assert_ok(skua_disconnect(pair.to_b, SKUA_FOREVER));
}

/* A long search first, so that the engine may have put the receives in an index. */
TEST(loss_finds_its_receives_in_a_deep_queue, PEERS)
{
    enum { COUNT = 300 };
    struct pair pair = pair_open();
    struct node *c = node_open();
    skua_epaddr *sources[] = { pair.to_b, dial(pair.a, c), nullptr };
    struct op *recvs[COUNT];
    for (unsigned i = 0; i < COUNT; i++)
        recvs[i] = post_recv_of(pair.a, sources[i % 3], numbered(i / 9, 8));
    assert_ok(finish(post_send(pair.to_a, numbered(COUNT, 8))));
    assert_ok(node_close(pair.b, SKUA_FOREVER));
    expect_loss(pair.a, pair.to_b, SKUA_ERR_CLOSED);
    for (unsigned i = 0; i < COUNT; i++) {
        assert_int_equal(recvs[i]->done, i % 3 == 0);
        if (recvs[i]->done) {
            assert_err(finish(recvs[i]), SKUA_ERR_CLOSED);
            continue;
        }
        assert_ok(finish(post_send(dial(c, pair.a), numbered(i / 9, 8))));
        expect_letter(recvs[i], sources[1], numbered(i / 9, 8));
    }
}

TEST(disconnect_ends_operations_and_drops_messages, ANY)
{
    struct pair pair = pair_open();
    assert_ok(finish(post_send(pair.to_a, numbered(1, 8))));
    settle(pair.b, pair.to_a);
    struct op *recv = post_recv(pair.a, exactly(pair.to_b, tag_of(2)), 8);
    struct op *send = post_send(pair.to_b, (struct letter){ .length = 8, .flags = SKUA_MQ_SYNC });
    /* An endpoint that leaves itself refuses its own message, and so has nothing to wait for. */
    assert_err(skua_disconnect(pair.to_b, MSEC), row->offers & PEERS ? SKUA_ERR_TIMEOUT : SKUA_OK);
    assert_true(recv->done && send->done);
    assert_err(finish(recv), SKUA_ERR_CLOSED);
    assert_err(finish(send), SKUA_ERR_CLOSED);
    assert_err(skua_mq_probe(pair.a->ep, &(skua_match){}, nullptr), SKUA_AGAIN);

    pair.to_b = dial(pair.a, pair.b);
    assert_null(skua_epaddr_context(pair.to_b));
    settle(pair.a, pair.to_b);
}

TEST(either_side_may_reconnect, PEERS)
{
    struct pair pair = pair_open();
    for (unsigned round = 0; round < 12; round++) {
        skua_epaddr_set_context(pair.to_a, pair.b);
        assert_ok(skua_disconnect(pair.to_b, SKUA_FOREVER));
        if (round % 3 > 0)
            expect_loss(pair.b, pair.to_a, SKUA_ERR_CLOSED);
        if (round % 3 > 1) {
            assert_ptr_equal(dial(pair.b, pair.a), pair.to_a);
            settle(pair.b, pair.to_a);
        }
        pair.to_b = dial(pair.a, pair.b);
        settle(pair.a, pair.to_b);
        assert_ok(skua_epaddr_error(pair.to_a));
        assert_ptr_equal(skua_epaddr_find(pair.b->ep, pair.a->epid), pair.to_a);
        assert_ptr_equal(skua_epaddr_context(pair.to_a), pair.b);
        pass_letter(&pair, numbered(round, 100000));
        pair = reversed(pair);
        pass_letter(&pair, numbered(round, 100));
    }
}

TEST(messages_keep_order_across_reconnections, PEERS)
{
    enum { COUNT = 30 };
    struct node *a = node_open(), *b = node_open();
    serve(b);
    for (unsigned i = 0; i < COUNT; i++) {
        skua_epaddr *peer = dial(a, b);
        struct op *send = post_send(peer, numbered(i, 50));
        assert_ok(skua_disconnect(peer, SKUA_FOREVER));
        assert_ok(finish(send));
    }
    stop_serving(b);
    for (unsigned i = 0; i < COUNT; i++) {
        struct op *recv = await(post_recv(b, any_tag(nullptr), 50));
        expect_letter(recv, skua_epaddr_find(b->ep, a->epid), numbered(i, 50));
    }
}

static void count_outcome(void *context, skua_err err)
{
    unsigned *outcomes = context;
    if (err)
        assert_err(err, SKUA_ERR_CLOSED);
    outcomes[err != SKUA_OK]++;
}

TEST(close_that_times_out_ends_everything, PEERS)
{
    enum { COUNT = 1000 };
    static const char payload[SKUA_AM_MAX_PAYLOAD];
    struct pair pair = pair_open();
    unsigned outcomes[2] = {};
    skua_am am = {
        1, SKUA_AM_NO_COPY, nullptr, 0, payload, sizeof payload, count_outcome, outcomes
    };
    struct op *ops[] = { post_recv(pair.a, any_tag(nullptr), 8),
                         post_send(pair.to_b, numbered(1, LARGE)) };
    for (unsigned i = 0; i < COUNT; i++)
        assert_ok(skua_am_request(pair.to_b, &am));
    assert_err(skua_ep_flush(pair.a->ep, 0), SKUA_ERR_TIMEOUT);
    assert_err(skua_ep_flush(pair.a->ep, MSEC), SKUA_ERR_TIMEOUT);
    assert_err(node_close(pair.a, MSEC), SKUA_ERR_TIMEOUT);
    assert_int_equal(outcomes[0] + outcomes[1], COUNT);
    assert_true(outcomes[1] > 0);
    for (size_t i = 0; i < COUNT_OF(ops); i++) {
        assert_true(ops[i]->done);
        assert_err(finish(ops[i]), SKUA_ERR_CLOSED);
    }
    /* The sender's buffer is freed by now, and must not be read. */
    skua_req req;
    void *bytes = allocate(LARGE);
    assert_ok(skua_mq_irecv(pair.b->ep,
                            &(skua_recv){ any_tag(pair.to_a), bytes, .capacity = LARGE }, &req));
    assert_err(skua_mq_wait(pair.b->ep, &req, SKUA_FOREVER), SKUA_ERR_CLOSED);
    free(bytes);
}

static struct {
    skua_ep *ep;
    skua_req req;
    unsigned calls;
    skua_err err;
} reposting;

static void post_again(skua_req *req)
{
    if (reposting.calls++ < 100)
        reposting.err = skua_mq_irecv(reposting.ep, &(skua_recv){ .done = post_again }, req);
}

TEST(close_refuses_a_receive_that_its_callback_posts_again, ANY)
{
    struct node *node = node_open();
    reposting.ep = node->ep;
    post_again(&reposting.req);
    assert_ok(reposting.err);
    assert_ok(node_close(node, SKUA_FOREVER));
    assert_int_equal(reposting.calls, 2);
    assert_err(reposting.err, SKUA_ERR_CLOSED);
}

TEST(close_waits_until_large_sends_are_received, PEERS)
{
    struct pair pair = pair_open();
    struct op *sends[COUNT_OF(typical_sizes)], *recvs[COUNT_OF(typical_sizes)];
    EACH_TYPICAL_SIZE (size) {
        sends[size_at] = post_send(pair.to_b, numbered(size, size));
        recvs[size_at] = post_recv(pair.b, any_tag(nullptr), size);
    }
    serve(pair.b);
    assert_ok(node_close(pair.a, SKUA_FOREVER));
    stop_serving(pair.b);
    EACH_TYPICAL_SIZE (size) {
        assert_ok(finish(sends[size_at]));
        expect_letter(recvs[size_at], pair.to_a, numbered(size, size));
    }
}

static void expect_letter_or_closed(struct op *recv, skua_epaddr *source, struct letter letter)
{
    POLL_UNTIL(recv->done);
    if (recv->status.error)
        assert_err(finish(recv), SKUA_ERR_CLOSED);
    else
        expect_letter(recv, source, letter);
}

/* One side leaves at a random moment. Whatever is reported as received must be right. */
TEST(disconnect_in_mid_transfer_is_safe, PEERS)
{
    enum { COUNT = 4 };
    struct rng rng = rng_make(0);
    struct pair pair = pair_open();
    for (unsigned round = 0; round < 60; round++) {
        struct letter letters[COUNT];
        struct op *sends[COUNT], *recvs[COUNT];
        for (unsigned i = 0; i < COUNT; i++) {
            letters[i] = numbered(round * COUNT + i, 2000 + rng_size(&rng, 21));
            letters[i].pack_step = rng_one_in(&rng, 4) ? 500 : 0;
            recvs[i] = post_recv_of(pair.b, pair.to_a, letters[i]);
            sends[i] = post_send(pair.to_b, letters[i]);
        }
        for (size_t polls = rng_size(&rng, 7); polls > 0; polls--)
            skua_poll((rng_one_in(&rng, 2) ? pair.a : pair.b)->ep);
        bool sender_leaves = rng_one_in(&rng, 2);
        skua_disconnect(sender_leaves ? pair.to_b : pair.to_a, 0);
        for (unsigned i = 0; i < COUNT; i++) {
            expect_letter_or_closed(recvs[i], pair.to_a, letters[i]);
            skua_err err = finish(sends[i]);
            assert_true(err == SKUA_OK || err == SKUA_ERR_CLOSED);
        }
        skua_epaddr *left = sender_leaves ? pair.to_a : pair.to_b;
        POLL_UNTIL(skua_epaddr_error(left));
        assert_ok(skua_disconnect(left, 0));
        pair.to_b = dial(pair.a, pair.b);
        pair.to_a = dial(pair.b, pair.a);
        settle(pair.a, pair.to_b);
    }
}

TEST(sender_that_was_disconnected_does_not_use_up_a_wake_up, PEERS | MAILBOX)
{
    struct pair pair = pair_open();
    struct node *c = node_open();
    skua_epaddr *c_to_b = dial(c, pair.b);
    settle(c, c_to_b);
    assert_ok(skua_disconnect(pair.to_a, 0));
    struct pollfd sleeper = { .fd = fall_asleep(pair.b), .events = POLLIN };
    assert_ok(skua_mq_try_send(pair.to_b, tag_of(1), nullptr, 0));
    assert_ok(skua_mq_try_send(c_to_b, tag_of(2), nullptr, 0));
    assert_int_equal(poll(&sleeper, 1, -1), 1);
}

/* In both directions, since the order of the epids decides which connection stays. */
TEST(disconnect_is_noticed_in_a_crossed_connect, PEERS | MAILBOX | INSTANT)
{
    for (unsigned lower_leaves = 0; lower_leaves < 2; lower_leaves++) {
        struct node *nodes[] = { node_open(), node_open() };
        bool second = (nodes[1]->epid < nodes[0]->epid) == lower_leaves;
        struct node *leaver = nodes[second], *other = nodes[!second];
        skua_epaddr *to_other = dial(leaver, other);
        assert_ok(finish(post_send(to_other, numbered(1, 100))));
        assert_ok(skua_disconnect(to_other, 0));

        skua_epaddr *to_leaver = dial(other, leaver);
        expect_loss(other, to_leaver, SKUA_ERR_CLOSED);
        expect_letter(post_recv(other, any_tag(to_leaver), 100), to_leaver, numbered(1, 100));
        settle(other, dial(other, leaver));
    }
}

static void disconnect_lost_peer(void *context UNUSED, skua_epaddr *peer, skua_err err UNUSED)
{
    skua_disconnect(peer, 0);
}

static void *close_soon(void *node)
{
    nap();
    return close_node(node);
}

/* Small requests wait for credit, and large ones for room. */
TEST(on_error_may_disconnect_the_peer_that_a_request_waits_for, PEERS | MAILBOX)
{
    static const char payload[SKUA_AM_MAX_PAYLOAD];
    /* Freed memory is spoilt, so that reading it shows. */
    mallopt(M_PERTURB, 0xff);
    for (size_t length = 0; length <= sizeof payload; length += sizeof payload) {
        struct node *b = node_open();
        skua_ep_opts opts = { sizeof opts, row->transport, .on_error = disconnect_lost_peer };
        skua_ep *ep;
        skua_epaddr *peer;
        assert_ok(skua_ep_open(&opts, &ep));
        assert_ok(skua_connect(ep, &b->addr, &peer));
        char epid[17];
        snprintf(epid, sizeof epid, "%016" PRIx64, b->epid);
        pthread_t closer = thread_start(close_soon, b);
        for (unsigned i = 0; !length && i < 2000; i++)
            assert_ok(skua_am_request(peer, &(skua_am){ .flags = SKUA_AM_NO_COPY }));
        while (skua_am_request(peer, &(skua_am){ .payload = payload, .length = length }) == SKUA_OK)
            continue;
        assert_contains(skua_last_error(), epid);
        thread_join(closer);
        assert_ok(skua_ep_close(ep, 0));
    }
}
