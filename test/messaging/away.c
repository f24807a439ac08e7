/* Messages and losses that come while a one-sided endpoint's application makes no call. */
#include "psm/endpoint.h"
#include "test/messaging/arena.h"
#include <poll.h>
#include <sys/resource.h>

static pthread_t application;
static uint64_t heard;

static HANDLER(hear_in_order)
{
    assert_true(pthread_equal(pthread_self(), application));
    assert_int_equal(args[0], heard++);
}

static void hear_letter(skua_req *req)
{
    assert_true(pthread_equal(pthread_self(), application));
    assert_int_equal(req->status.tag.low, heard++);
}

TEST(handlers_and_callbacks_wait_for_the_application_in_order, PEERS)
{
    enum { MESSAGES = 300 };
    static const char payload[5000];
    static skua_req reqs[MESSAGES];
    struct pair pair = pair_open();
    struct arena arena = arena_open(pair, REGISTERED, 8, nullptr);
    application = pthread_self();
    skua_am_register(pair.b->ep, 1, hear_in_order, nullptr);
    for (size_t i = 2; i < MESSAGES; i += 3)
        assert_ok(skua_mq_irecv(pair.b->ep, &(skua_recv){ .done = hear_letter }, &reqs[i]));
    for (uint64_t i = 0; i < MESSAGES; i++) {
        if (i % 3 == 2)
            assert_ok(skua_mq_send(&(skua_send){ pair.to_b, .tag = { .low = i } }));
        else
            assert_ok(skua_am_request(
                pair.to_b, &(skua_am){ 1, 0, &i, 1, payload, .length = i % 3 * sizeof payload }));
        if (i == MESSAGES / 2)
            assert_int_equal(fetch_op(arena.start, SKUA_OP_ADD, 1), 0);
    }
    assert_int_equal(heard, 0);
    POLL_UNTIL(heard == MESSAGES);
    arena_close(&arena);
}

static HANDLER(count_call)
{
    heard++;
}

TEST(absent_target_takes_in_only_so_much, PEERS | ATTACH)
{
    enum { MESSAGES = 96 * MIB / SKUA_AM_MAX_PAYLOAD };
    static const char payload[SKUA_AM_MAX_PAYLOAD];
    struct pair pair = pair_open();
    struct arena arena = arena_open(pair, REGISTERED, 8, nullptr);
    skua_am_register(pair.b->ep, 1, count_call, nullptr);
    for (unsigned i = 0; i < MESSAGES; i++)
        assert_ok(skua_am_request(pair.to_b, &(skua_am){ 1, SKUA_AM_NO_REPLY | SKUA_AM_NO_COPY,
                                                         .payload = payload, sizeof payload }));
    assert_err(skua_ep_flush(pair.a->ep, 10 * NAP), SKUA_ERR_TIMEOUT);
    POLL_UNTIL(heard == MESSAGES);
    assert_int_equal(fetch_op(arena.start, SKUA_OP_ADD, 1), 0);
    arena_close(&arena);
}

/* Returns once the helper of pair.b has taken in all that was sent to it. */
static void let_helper_catch_up(const struct arena *arena)
{
    fetch_op(arena->start, SKUA_OP_ADD, 0);
}

static void send_call(struct pair pair)
{
    assert_ok(skua_am_request(pair.to_b, &(skua_am){ .handler = 1 }));
}

TEST(receive_does_not_complete_before_an_earlier_handler_has_run, PEERS)
{
    struct pair pair = pair_open();
    struct arena arena = arena_open(pair, REGISTERED, 8, nullptr);
    skua_am_register(pair.b->ep, 1, count_call, nullptr);
    skua_req req;
    assert_ok(skua_mq_irecv(pair.b->ep, &(skua_recv){}, &req));
    send_call(pair);
    assert_ok(skua_mq_send(&(skua_send){ .to = pair.to_b }));
    let_helper_catch_up(&arena);
    assert_ok(skua_mq_wait(pair.b->ep, &req, SKUA_FOREVER));
    assert_int_equal(heard, 1);
    arena_close(&arena);
}

TEST(no_handler_is_left_to_run_amid_what_the_lock_guards, PEERS)
{
    struct pair pair = pair_open();
    struct arena arena = arena_open(pair, REGISTERED, 8, nullptr);
    skua_am_register(pair.b->ep, 1, count_call, nullptr);
    send_call(pair);
    let_helper_catch_up(&arena);
    skua_ep_lock(pair.b->ep);
    uint64_t before = heard;
    skua_mq_set_label(pair.to_a, 1);
    assert_int_equal(heard, before);
    skua_ep_unlock(pair.b->ep);
    POLL_UNTIL(heard);
    arena_close(&arena);
}

static void disconnect_lost(void *context UNUSED, skua_epaddr *peer, skua_err err UNUSED)
{
    heard++;
    assert_ok(skua_disconnect(peer, 0));
}

TEST(epaddr_that_a_call_gives_is_not_one_that_on_error_has_just_freed, PEERS)
{
    const skua_ep_opts opts = { sizeof opts, row->transport, .on_error = disconnect_lost };
    skua_ep *ep;
    skua_mem *mem;
    assert_ok(skua_ep_open(&opts, &ep));
    assert_ok(skua_mem_alloc(ep, 8, nullptr, &mem));
    for (unsigned connects = 0; connects <= 1; connects++) {
        struct node *client = node_open();
        skua_epaddr *peer, *server;
        assert_ok(skua_connect(ep, &client->addr, &peer));
        assert_ok(skua_am_request(peer, &(skua_am){ PING_HANDLER, .flags = SKUA_AM_NO_REPLY }));
        POLL_UNTIL((server = skua_epaddr_find(client->ep, skua_ep_epid(ep))));
        assert_ok(skua_disconnect(server, SKUA_FOREVER));
        POLL_UNTIL(skua_epaddr_error(peer));
        if (connects)
            assert_ok(skua_connect(ep, &client->addr, &peer));
        else
            peer = skua_epaddr_find(ep, client->epid);
        assert_int_equal(heard, connects + 1);
        assert_ptr_equal(peer, skua_epaddr_find(ep, client->epid));
    }
    skua_ep_close(ep, 0);
}

TEST(arming_tells_of_a_message_that_came_since_the_last_look, PEERS)
{
    struct pair pair = pair_open();
    struct arena arena = arena_open(pair, REGISTERED, 8, nullptr);
    assert_err(skua_mq_probe(pair.b->ep, &(skua_match){}, nullptr), SKUA_AGAIN);
    assert_ok(skua_mq_send(&(skua_send){ .to = pair.to_b }));
    let_helper_catch_up(&arena);
    nap();
    assert_err(skua_ep_arm(pair.b->ep), SKUA_AGAIN);
    fall_asleep(pair.b);
    arena_close(&arena);
}

TEST(memory_is_not_opened_until_there_is_a_helper_to_serve_it, LANES)
{
    struct pair pair = pair_open();
    struct rlimit files;
    skua_mem *mem;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &files), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, files.rlim_max }), 0);
    assert_err(skua_mem_register(pair.b->ep, &files, sizeof files, nullptr, &mem), SKUA_ERR_SYSTEM);
    assert_err(skua_get(&(skua_rma){ .at.peer = pair.to_b }), SKUA_ERR_SYSTEM);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &files), 0);
    struct arena arena = arena_open(pair, REGISTERED, 8, nullptr);
    let_helper_catch_up(&arena);
    arena_close(&arena);
}

static atomic_bool flooded;

static int poll_flood(struct ptl *ptl UNUSED, bool thorough UNUSED)
{
    return flooded;
}

/* A peer may spin on a word that only the sleeper's handler will change. */
TEST(sleeper_is_woken_though_the_helper_never_runs_out_of_work, ONCE)
{
    static struct ptl_ops ops;
    struct node *node = node_open();
    struct ptl *ptl = node->ep->ports[0].ptl;
    ops = *ptl->ops;
    ops.poll = poll_flood;
    ptl->ops = &ops;
    skua_mem *mem;
    assert_ok(skua_mem_alloc(node->ep, 8, nullptr, &mem));
    struct pollfd asleep = { .fd = fall_asleep(node), .events = POLLIN };
    skua_ep_lock(node->ep);
    flooded = true;
    ptl_need_tending(ptl);
    skua_ep_unlock(node->ep);
    assert_int_equal(poll(&asleep, 1, -1), 1);
    flooded = false;
}
