/* Connecting, and who is admitted. */
#include "test/messaging/letter.h"

static void pass_both_ways(struct pair pair)
{
    struct pair back = reversed(pair);
    EACH_TYPICAL_SIZE (size) {
        pass_letter(&pair, numbered(1, size));
        pass_letter(&back, numbered(2, size));
    }
}

TEST(epaddr_describes_its_peer, ANY)
{
    struct pair pair = pair_open();
    assert_ptr_equal(skua_epaddr_ep(pair.to_b), pair.a->ep);
    assert_int_equal(skua_epaddr_epid(pair.to_b), pair.b->epid);
    assert_int_equal(skua_epaddr_epid(pair.to_a), pair.a->epid);
    assert_string_equal(skua_epaddr_transport(pair.to_b), row->transport);
    assert_string_equal(skua_epaddr_transport(pair.to_a), row->transport);
    assert_ok(skua_epaddr_error(pair.to_b));
    assert_null(skua_epaddr_context(pair.to_b));
    skua_epaddr_set_context(pair.to_b, &pair);
    assert_ptr_equal(skua_epaddr_context(pair.to_b), &pair);
    assert_ptr_equal(dial(pair.a, pair.b), pair.to_b);
    assert_ptr_equal(dial(pair.b, pair.a), pair.to_a);
    assert_null(skua_epaddr_find(pair.a->ep, ~pair.b->epid));
}

TEST(connect_is_one_sided_and_sending_may_begin, PEERS)
{
    struct node *a = node_open(), *b = node_open();
    assert_null(skua_epaddr_find(a->ep, b->epid));
    struct letter letter = numbered(1, LARGE);
    struct op *send = post_send(dial(a, b), letter);
    struct op *recv = post_recv_of(b, nullptr, letter);
    assert_ok(finish(send));
    expect_letter(recv, skua_epaddr_find(b->ep, a->epid), letter);
}

/* Each side connects and sends, with every interleaving of a few polls between the two. */
TEST(crossed_connects_join, PEERS)
{
    for (unsigned polls = 0; polls < 32; polls++) {
        struct node *nodes[] = { node_open(), node_open() };
        skua_epaddr *peers[2];
        struct op *sends[2];
        for (unsigned i = 0; i < 2; i++) {
            peers[i] = dial(nodes[i], nodes[!i]);
            sends[i] = post_send(peers[i], numbered(i, 100));
            for (unsigned bits = polls; bits > 1; bits >>= 1)
                skua_poll(nodes[bits & 1]->ep);
        }
        for (unsigned i = 0; i < 2; i++) {
            expect_letter(post_recv(nodes[i], any_tag(peers[i]), 100), peers[i], numbered(!i, 100));
            assert_ok(finish(sends[!i]));
        }
        struct pair pair = { nodes[0], nodes[1], peers[0], peers[1] };
        pass_letter(&pair, numbered(3, 300001));
        assert_int_equal(pair.a->errors + pair.b->errors, 0);
        close_all_nodes();
    }
}

TEST(connect_refuses_what_is_no_address, ANY)
{
    struct node *node = node_open();
    skua_epaddr *peer;
    skua_addr addr = { {} };
    assert_err(skua_connect(node->ep, &addr, &peer), SKUA_ERR_ARGUMENT);
    memset(&addr, 0xff, sizeof addr);
    assert_err(skua_connect(node->ep, &addr, &peer), SKUA_ERR_ARGUMENT);
}

/* A refusal may come at once or later. Either way nothing gets through. */
static void expect_refusal(struct node *from, skua_err err, skua_epaddr *const *peer)
{
    if (!err) {
        struct letter letter = { .length = 8, .flags = SKUA_MQ_SYNC };
        struct op *recv = post_recv(from, any_tag(*peer), 8);
        assert_err(finish(post_send(*peer, letter)), SKUA_ERR_UNREACHABLE);
        expect_loss(from, *peer, SKUA_ERR_UNREACHABLE);
        err = finish(recv);
    }
    assert_err(err, SKUA_ERR_UNREACHABLE);
}

static void assert_undisturbed(struct node *node, const struct node *stranger)
{
    assert_null(skua_epaddr_find(node->ep, stranger->epid));
    assert_err(skua_mq_probe(node->ep, &(skua_match){}, nullptr), SKUA_AGAIN);
    assert_int_equal(node->errors, 0);
}

TEST(connect_to_a_closed_endpoint_fails, ANY)
{
    expect_a_silence();
    struct node *a = node_open(), *b = node_open();
    assert_ok(node_close(b, 0));
    skua_epaddr *peer;
    expect_refusal(a, skua_connect(a->ep, &b->addr, &peer), &peer);
}

TEST(wrong_secret_is_not_admitted, PEERS)
{
    static const char key[SKUA_KEY_SIZE] = "0123456789abcde";
    struct node *b = node_open_keyed(key);
    for (size_t at = 0; at < SKUA_KEY_SIZE; at += SKUA_KEY_SIZE - 1) {
        struct node *a = node_open();
        skua_addr wrong = b->addr;
        unsigned char *secret = memmem(&wrong, sizeof wrong, key, sizeof key);
        assert_non_null(secret);
        secret[at] ^= 1;
        skua_epaddr *peer;
        expect_refusal(a, skua_connect(a->ep, &wrong, &peer), &peer);
        assert_undisturbed(b, a);
        settle(a, dial(a, b));
    }
}

TEST(job_key_lets_an_epid_stand_for_an_address, PEERS)
{
    static const char key[SKUA_KEY_SIZE] = "one job", other_key[SKUA_KEY_SIZE] = "another job";
    struct pair pair = { .a = node_open_keyed(key), .b = node_open_keyed(key) };
    assert_ok(skua_connect_epid(pair.a->ep, pair.b->epid, &pair.to_b));
    assert_ok(skua_connect_epid(pair.b->ep, pair.a->epid, &pair.to_a));
    assert_ptr_equal(dial(pair.a, pair.b), pair.to_b);
    pass_both_ways(pair);

    skua_epaddr *peer;
    struct node *stranger = node_open_keyed(other_key), *keyless = node_open();
    expect_refusal(stranger, skua_connect_epid(stranger->ep, pair.b->epid, &peer), &peer);
    assert_undisturbed(pair.b, stranger);
    assert_err(skua_connect_epid(keyless->ep, pair.b->epid, &peer), SKUA_ERR_ARGUMENT);
}

TEST(many_endpoints_share_a_process, PEERS)
{
    enum { COUNT = 24 };
    size_t count = row->offers & EMULATED ? 5 : COUNT;
    struct node *nodes[COUNT];
    struct op *sends[COUNT][COUNT];
    for (size_t i = 0; i < count; i++) {
        nodes[i] = node_open();
        assert_true(nodes[i]->epid != 0 && nodes[i]->epid != 0xffff);
        for (size_t j = 0; j < i; j++) {
            sends[i][j] = post_send(dial(nodes[i], nodes[j]), numbered(i, 1000 * j));
            sends[j][i] = post_send(dial(nodes[j], nodes[i]), numbered(j, 1000 * i));
        }
    }
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < count; j++) {
            if (i == j)
                continue;
            skua_epaddr *source = skua_epaddr_find(nodes[j]->ep, nodes[i]->epid);
            expect_letter(post_recv(nodes[j], any_tag(source), 1000 * j), source,
                          numbered(i, 1000 * j));
            assert_ok(finish(sends[i][j]));
        }
    }
}
