/* A sender that runs ahead of its receives. */
#include "test/messaging/letter.h"

/* No transport's eager limit is below the first, and shared memory's is the second. */
enum { TINY = 256, BIG = 64 * KIB, FLOOD = 3000, BOUND = 160 * MIB };

static const char bytes[BIG];

static void receive_flood(const struct pair *pair, skua_req *sends, size_t count)
{
    static char buffer[BIG];
    for (size_t i = 0; i < count; i++) {
        skua_req req;
        skua_recv recv = { any_tag(nullptr), buffer, .capacity = sizeof buffer };
        assert_ok(skua_mq_irecv(pair->b->ep, &recv, &req));
        POLL_UNTIL(skua_mq_test(&req) && skua_mq_test(&sends[i]));
        assert_ok(req.status.error);
        assert_ok(sends[i].status.error);
        assert_int_equal(req.status.tag.low, i);
    }
}

static void send_big(const struct pair *pair, size_t number, skua_req *req)
{
    assert_ok(skua_mq_isend(&(skua_send){ pair->to_b, tag_of(number), bytes, .length = BIG }, req));
}

TEST(sender_is_held_back_until_its_backlog_is_received, LANES)
{
    static skua_req sends[FLOOD];
    struct pair pair = pair_open();
    size_t count = 0;
    do {
        assert_true(count * BIG < BOUND);
        send_big(&pair, count, &sends[count]);
        settle(pair.a, pair.to_b);
    } while (skua_mq_test(&sends[count++]));
    assert_true(count > 1);

    struct letter tiny = numbered(FLOOD, TINY), exempt = numbered(FLOOD + 1, BIG);
    exempt.flags = SKUA_MQ_EAGER;
    assert_ok(finish(post_send(pair.to_b, tiny)));
    assert_ok(finish(post_send(pair.to_b, exempt)));
    receive_flood(&pair, sends, count);
    expect_letter(post_recv_of(pair.b, nullptr, tiny), pair.to_a, tiny);
    expect_letter(post_recv_of(pair.b, nullptr, exempt), pair.to_a, exempt);
    settle(pair.a, pair.to_b);
    assert_ok(finish(post_send(pair.to_b, numbered(1, BIG))));
}

TEST(sends_that_were_queued_at_once_do_not_all_become_a_backlog, LANES)
{
    static skua_req sends[FLOOD];
    struct pair pair = pair_open();
    for (size_t i = 0; i < FLOOD; i++)
        send_big(&pair, i, &sends[i]);
    settle(pair.a, pair.to_b);
    assert_true(counter_sum(pair.b, "eager_bytes_received") < BOUND);
    receive_flood(&pair, sends, FLOOD);
}

static HANDLER(ignore)
{
}

TEST(a_backlog_that_has_gone_does_not_hold_back_later_sends, LANES)
{
    static skua_req sends[FLOOD];
    struct pair pair = pair_open();
    for (size_t i = 0; i < FLOOD; i++)
        send_big(&pair, i, &sends[i]);
    receive_flood(&pair, sends, FLOOD);
    settle(pair.a, pair.to_b);
    skua_am_register(pair.b->ep, 0, ignore, nullptr);
    for (int i = 0; i < 64; i++)
        assert_ok(skua_am_request(
            pair.to_b, &(skua_am){ .flags = SKUA_AM_NO_COPY, .payload = bytes, .length = BIG }));
    assert_ok(finish(post_send(pair.to_b, numbered(1, BIG))));
}

/* The receiver keeps up, so no send is ever refused for lack of room. */
TEST(sender_that_polls_only_when_it_must_is_held_back_too, LANES)
{
    enum { LENGTH = 12000 };
    struct node *a = node_open(), *b = node_open();
    skua_send send = { dial(a, b), .data = bytes, .length = LENGTH };
    static skua_req req;
    for (size_t sent = 0; !counter_sum(a, "large_sent"); sent += LENGTH) {
        assert_true(sent < BOUND);
        assert_ok(skua_mq_isend(&send, &req));
        while (!skua_mq_test(&req) && !counter_sum(a, "large_sent"))
            poll_all();
        while (skua_poll(b->ep) || !skua_epaddr_find(b->ep, a->epid))
            continue;
    }
}
