/* The matched queue: labels, copied and confirmed sends, and buffers for many messages. */
#include "test/messaging/letter.h"

/* ---- Labels ---- */

static void expect_label(struct node *node, size_t size, uint64_t label)
{
    skua_req req;
    void *buffer = allocate(size);
    assert_ok(skua_mq_irecv(node->ep, &(skua_recv){ .buffer = buffer, .capacity = size }, &req));
    POLL_UNTIL(skua_mq_test(&req));
    assert_ok(req.status.error);
    assert_int_equal(skua_mq_label(&req), label);
    free(buffer);
}

TEST(mq_labels_follow_their_messages, ANY)
{
    static const uint64_t labels[] = { UINT64_MAX, 1, 1, 0 };
    struct pair pair = pair_open();
    EACH_TYPICAL_SIZE (size) {
        struct op *sends[COUNT_OF(labels)];
        for (int unexpected = 0; unexpected < 2; unexpected++) {
            for (size_t i = 0; i < COUNT_OF(labels); i++) {
                skua_mq_set_label(pair.to_b, labels[i]);
                sends[i] = post_send(pair.to_b, numbered(i, size));
                if (!unexpected)
                    expect_label(pair.b, size, labels[i]);
            }
            settle(pair.a, pair.to_b);
            for (size_t i = 0; unexpected && i < COUNT_OF(labels); i++) {
                uint64_t label = 7;
                assert_ok(skua_mq_peek(pair.b->ep, &(skua_match){}, nullptr, &label, nullptr));
                assert_int_equal(label, labels[i]);
                expect_label(pair.b, size, labels[i]);
            }
            for (size_t i = 0; i < COUNT_OF(labels); i++)
                assert_ok(finish(sends[i]));
        }
    }
}

TEST(mq_label_is_zero_on_a_new_connection, PEERS)
{
    struct pair pair = pair_open();
    skua_mq_set_label(pair.to_b, 5);
    pass_letter(&pair, numbered(1, 8));
    settle(pair.a, pair.to_b);
    skua_disconnect(pair.to_b, 0);
    expect_loss(pair.b, pair.to_a, SKUA_ERR_CLOSED);
    struct op *send = post_send(dial(pair.a, pair.b), numbered(2, 8));
    expect_label(pair.b, 8, 0);
    assert_ok(finish(send));
}

TEST(address_shows_its_epid, ONCE)
{
    struct node *node = node_open();
    assert_int_equal(skua_addr_epid(&node->addr), node->epid);
    assert_int_equal(skua_addr_epid(&(skua_addr){ {} }), 0);
}

/* ---- Sends ---- */

static struct letter copied_letter(uint64_t number)
{
    return numbered(number, SKUA_MQ_MAX_COPY - number * 61 % (SKUA_MQ_MAX_COPY + 1));
}

static skua_err send_copy(skua_epaddr *to, struct letter letter)
{
    char bytes[SKUA_MQ_MAX_COPY];
    pattern_fill(bytes, letter.length, letter.stamp);
    return skua_mq_send_copy(to, letter.tag, bytes, letter.length);
}

TEST(mq_copied_sends_are_bounded_and_keep_their_order, ANY)
{
    struct pair pair = pair_open();
    uint64_t sent = 0;
    skua_err err;
    while ((err = send_copy(pair.to_b, copied_letter(sent))) == SKUA_OK)
        assert_true(++sent < 100000);
    assert_err(err, SKUA_AGAIN);
    POLL_UNTIL(send_copy(pair.to_b, copied_letter(sent)) == SKUA_OK);
    for (uint64_t i = 0; i <= sent; i++)
        expect_letter(post_recv(pair.b, any_tag(nullptr), SKUA_MQ_MAX_COPY), pair.to_a,
                      copied_letter(i));
    assert_err(skua_mq_send_copy(pair.to_b, tag_of(0), "", SKUA_MQ_MAX_COPY + 1),
               SKUA_ERR_ARGUMENT);
}

TEST(mq_copied_sends_leave_while_the_sender_is_away, PROCESSES)
{
    enum { COUNT = 1200 };
    struct pair pair = pair_open();
    settle(pair.a, pair.to_b);
    for (uint64_t i = 0; i < COUNT; i++)
        assert_ok(send_copy(pair.to_b, copied_letter(i)));
    for (uint64_t i = 0; i < COUNT; i++) {
        struct op *recv = await(post_recv(pair.b, any_tag(nullptr), SKUA_MQ_MAX_COPY));
        expect_letter(recv, pair.to_a, copied_letter(i));
    }
}

TEST(mq_delivered_send_needs_the_peer_but_no_receive, PEERS)
{
    struct pair pair = pair_open();
    EACH_TYPICAL_SIZE (size) {
        struct letter letter = numbered(size, size);
        letter.flags = SKUA_MQ_DELIVERED | SKUA_MQ_EAGER;
        struct op *send = post_send(pair.to_b, letter);
        for (int i = 0; i < 100; i++)
            skua_poll(pair.a->ep);
        assert_false(send->done);
        assert_ok(finish(send));
        expect_letter(post_recv_of(pair.b, nullptr, letter), pair.to_a, letter);

        /* The receive comes first, or for the larger sizes, in mid-message. */
        for (int polls = 0; polls < 2; polls++) {
            letter.flags = SKUA_MQ_DELIVERED | (polls ? SKUA_MQ_EAGER : 0);
            send = post_send(pair.to_b, letter);
            if (polls)
                poll_all();
            expect_letter(post_recv_of(pair.b, nullptr, letter), pair.to_a, letter);
            assert_ok(finish(send));
        }
    }
}

/* ---- Buffers for many messages ---- */

struct tray {
    skua_req req;
    char *bytes;
    size_t count, offsets[8];
    skua_status statuses[8];
    bool done;
};

static void on_arrival(skua_req *buffer, const skua_req *message, size_t offset)
{
    struct tray *tray = container_of(buffer, struct tray, req);
    assert_false(tray->done);
    assert_true(tray->count < COUNT_OF(tray->offsets));
    size_t size = message->status.received;
    assert_int_equal(pattern_span(tray->bytes + offset, size, message->status.tag.low), size);
    tray->offsets[tray->count] = offset;
    tray->statuses[tray->count++] = message->status;
}

static void on_tray_done(skua_req *req)
{
    container_of(req, struct tray, req)->done = true;
}

static struct tray *post_tray(struct node *node, skua_match match, size_t capacity, size_t min_free)
{
    struct tray *tray = allocate(sizeof *tray);
    tray->bytes = allocate(capacity + 1);
    skua_recv recv = { match, tray->bytes, capacity, .done = on_tray_done };
    assert_ok(skua_mq_irecv_multi(node->ep, &recv, min_free, on_arrival, &tray->req));
    return tray;
}

static void expect_tray(struct tray *tray, size_t count, skua_err err)
{
    POLL_UNTIL(tray->done);
    assert_int_equal(tray->count, count);
    assert_err(tray->req.status.error, err);
    free(tray->bytes);
    free(tray);
}

TEST(mq_buffer_takes_messages_until_it_is_full, ANY)
{
    struct pair pair = pair_open();
    EACH_TYPICAL_SIZE (size) {
        size_t length = size + 1, stride = round_up(length, 8);
        for (size_t early = 0; early <= 4; early += 2) {
            struct op *sends[4];
            for (size_t i = 0; i < early; i++)
                sends[i] = post_send(pair.to_b, numbered(i, length));
            settle(pair.a, pair.to_b);
            struct tray *tray = post_tray(pair.b, any_tag(nullptr), 4 * stride - 1, stride);
            for (size_t i = early; i < 4; i++)
                sends[i] = post_send(pair.to_b, numbered(i, length));
            POLL_UNTIL(tray->done);
            for (size_t i = 0; i < tray->count; i++)
                assert_int_equal(tray->offsets[i], tray->statuses[i].tag.low * stride);
            assert_int_equal(tray->req.status.received, 3 * stride);
            expect_tray(tray, 3, SKUA_OK);
            expect_letter(post_recv(pair.b, any_tag(nullptr), length), pair.to_a,
                          numbered(3, length));
            for (size_t i = 0; i < 4; i++)
                assert_ok(finish(sends[i]));
        }
    }
}

TEST(mq_message_that_does_not_fit_goes_to_the_next_buffer, ANY)
{
    struct pair pair = pair_open();
    struct tray *first = post_tray(pair.b, any_tag(nullptr), 100, 0);
    struct tray *second = post_tray(pair.b, any_tag(nullptr), 100, 0);
    assert_ok(finish(post_send(pair.to_b, numbered(1, 60))));
    assert_ok(finish(post_send(pair.to_b, numbered(2, 120))));
    expect_tray(first, 1, SKUA_OK);
    POLL_UNTIL(second->done);
    assert_err(second->statuses[0].error, SKUA_ERR_TRUNCATED);
    assert_int_equal(second->bytes[100], 0);
    expect_tray(second, 1, SKUA_OK);
}

TEST(mq_buffer_gets_only_what_matches_and_no_receive_wants, ANY)
{
    struct pair pair = pair_open();
    struct tray *tray = post_tray(pair.b, exactly(pair.to_a, tag_of(1)), 100, 0);
    pass_letter(&pair, numbered(1, 8));
    assert_ok(finish(post_send(pair.to_b, numbered(2, 8))));
    assert_ok(finish(post_send(pair.to_b, numbered(1, 8))));
    POLL_UNTIL(tray->count);
    assert_ptr_equal(tray->statuses[0].peer, pair.to_a);
    assert_true(skua_mq_cancel(pair.b->ep, &tray->req));
    assert_false(skua_mq_cancel(pair.b->ep, &tray->req));
    expect_tray(tray, 1, SKUA_ERR_CANCELLED);
    expect_letter(post_recv(pair.b, any_tag(nullptr), 8), pair.to_a, numbered(2, 8));
}

TEST(mq_buffer_ends_with_its_source_or_its_endpoint, PEERS)
{
    struct pair pair = pair_open();
    settle(pair.a, pair.to_b);
    struct tray *directed = post_tray(pair.b, any_tag(pair.to_a), 100, 0);
    struct tray *open = post_tray(pair.b, any_tag(nullptr), 100, 0);
    node_close(pair.a, 0);
    expect_tray(directed, 0, SKUA_ERR_CLOSED);
    skua_req req;
    assert_err(skua_mq_irecv_multi(pair.b->ep, &(skua_recv){ .match = any_tag(pair.to_a) }, 0,
                                   on_arrival, &req),
               SKUA_ERR_CLOSED);
    assert_false(open->done);
    node_close(pair.b, 0);
    expect_tray(open, 0, SKUA_ERR_CLOSED);
}
