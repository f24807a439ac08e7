/* Active messages. */
#include "test/messaging/suite.h"
#include "test/support/pattern.h"

enum { REQUEST = 1, REPLY, UNREGISTERED };

/* Expects the numbered messages of shape_of, in order. */
struct stream {
    skua_epaddr *source;
    bool replies;
    size_t max_length;
    atomic_size_t count;
};

struct shaped {
    skua_am am;
    uint64_t args[SKUA_AM_MAX_ARGS];
    unsigned char *payload;
};

/* Every short length with every count of arguments, then lengths of all orders. */
static size_t length_of(size_t number, size_t max_length)
{
    struct rng rng = rng_make((unsigned)number);
    rng_bits(&rng);
    size_t length = number < 1100 ? number / 3 : rng_size(&rng, 17);
    return min_size(number % 97 == 0 ? SKUA_AM_MAX_PAYLOAD - number % 3 : length, max_length);
}

static unsigned nargs_of(size_t number)
{
    return (unsigned)(number % (SKUA_AM_MAX_ARGS + 1));
}

static struct shaped *shape_of(size_t number, size_t max_length, unsigned handler)
{
    struct shaped *shaped = allocate(sizeof *shaped);
    size_t length = length_of(number, max_length), misalignment = number % 5;
    shaped->payload = allocate(misalignment + length);
    pattern_fill(shaped->args, sizeof shaped->args, ~number);
    pattern_fill(shaped->payload + misalignment, length, number);
    shaped->am = (skua_am){
        .handler = handler,
        .args = shaped->args,
        .nargs = nargs_of(number),
        .payload = shaped->payload + misalignment,
        .length = length,
        .context = shaped,
    };
    return shaped;
}

static void shaped_free(void *context, skua_err err)
{
    struct shaped *shaped = context;
    assert_ok(err);
    explicit_bzero((void *)shaped->am.payload, shaped->am.length);
    free(shaped->payload);
    free(shaped);
}

static void lend_shaped(skua_epaddr *to, struct shaped *shaped, unsigned flags)
{
    skua_am am = shaped->am;
    uint64_t args[SKUA_AM_MAX_ARGS];
    am.args = memcpy(args, shaped->args, sizeof args);
    am.flags = SKUA_AM_NO_COPY | flags;
    am.done = shaped_free;
    assert_ok(skua_am_request(to, &am));
    explicit_bzero(args, sizeof args);
}

static void copy_shaped(skua_epaddr *to, struct shaped *shaped)
{
    shaped_free(shaped, skua_am_request(to, &shaped->am));
}

static HANDLER(on_shaped)
{
    struct stream *stream = context;
    size_t number = stream->count;
    assert_ptr_equal(skua_token_source(token), stream->source);
    assert_int_equal(nargs, nargs_of(number));
    assert_int_equal(length, length_of(number, stream->max_length));
    assert_int_equal(((uintptr_t)args | (uintptr_t)payload) % 8, 0);
    if (stream->replies) {
        skua_am echo = { REPLY, 0, args, nargs, payload, length, nullptr, nullptr };
        assert_ok(skua_am_reply(token, &echo));
    }
    assert_int_equal(pattern_span(args, nargs * sizeof *args, ~number), nargs * sizeof *args);
    assert_int_equal(pattern_span(payload, length, number), length);
    stream->count++;
}

/* Requests from one node to another, and the replies that echo them. */
struct exchange {
    struct node *from;
    skua_epaddr *to;
    size_t total;
    struct stream requests, replies;
};

static void exchange_init(struct exchange *exchange, struct pair pair, size_t total,
                          size_t max_length)
{
    *exchange = (struct exchange){
        .from = pair.a,
        .to = pair.to_b,
        .total = total,
        .requests = { .source = pair.to_a, .replies = true, .max_length = max_length },
        .replies = { .source = pair.to_b, .max_length = max_length },
    };
    skua_am_register(pair.b->ep, REQUEST, on_shaped, &exchange->requests);
    skua_am_register(pair.a->ep, REPLY, on_shaped, &exchange->replies);
}

static struct shaped *exchange_request(const struct exchange *exchange, size_t number)
{
    return shape_of(number, exchange->requests.max_length, REQUEST);
}

static bool exchange_over(void *arg)
{
    const struct exchange *exchange = arg;
    return exchange->replies.count == exchange->total;
}

static void *flood(void *arg)
{
    struct exchange *exchange = arg;
    for (size_t i = 0; i < exchange->total; i++)
        copy_shaped(exchange->to, exchange_request(exchange, i));
    assert_ok(skua_wait(exchange->from->ep, exchange_over, exchange, SKUA_FOREVER));
    return nullptr;
}

TEST(am_of_every_shape_makes_a_round_trip, ANY)
{
    struct exchange exchange;
    exchange_init(&exchange, pair_open(), 1500, SKUA_AM_MAX_PAYLOAD);
    for (size_t i = 0; i < exchange.total; i++) {
        lend_shaped(exchange.to, exchange_request(&exchange, i), 0);
        POLL_UNTIL(exchange.replies.count > i);
    }
    settle(exchange.from, exchange.to);
}

TEST(am_no_copy_never_waits_and_keeps_order, ANY)
{
    struct exchange exchange;
    exchange_init(&exchange, pair_open(), 2500, SKUA_AM_MAX_PAYLOAD);
    for (size_t i = 0; i < exchange.total; i++)
        lend_shaped(exchange.to, exchange_request(&exchange, i), 0);
    POLL_UNTIL(exchange_over(&exchange));
    settle(exchange.from, exchange.to);
}

TEST(am_keeps_order_across_flags, ANY)
{
    struct pair pair = pair_open();
    struct exchange exchange;
    exchange_init(&exchange, pair, 2500, SKUA_AM_MAX_PAYLOAD);
    exchange.requests.replies = false;
    struct rng rng = rng_make(0);
    serve(pair.b);
    for (size_t i = 0; i < exchange.total; i++) {
        struct shaped *shaped = exchange_request(&exchange, i);
        shaped->am.flags = rng_one_in(&rng, 2) ? SKUA_AM_NO_REPLY : 0;
        if (rng_one_in(&rng, 3))
            copy_shaped(exchange.to, shaped);
        else
            lend_shaped(exchange.to, shaped, shaped->am.flags);
    }
    assert_ok(skua_ep_flush(pair.a->ep, SKUA_FOREVER));
    stop_serving(pair.b);
    POLL_UNTIL(exchange.requests.count == exchange.total);
    settle(exchange.from, exchange.to);
}

TEST(am_request_waits_for_a_peer_that_is_behind, ANY)
{
    struct pair pair = pair_open();
    struct exchange exchange;
    exchange_init(&exchange, pair, 2500, SKUA_AM_MAX_PAYLOAD);
    pthread_t sender = thread_start(flood, &exchange);
    nap();
    serve(pair.b);
    thread_join(sender);
    stop_serving(pair.b);
}

static void *flood_and_serve(void *arg)
{
    struct exchange *exchange = arg;
    flood(exchange);
    serve(exchange->from);
    return nullptr;
}

static void flood_each_other(size_t total, size_t max_length)
{
    struct pair pair = pair_open();
    struct exchange there, back;
    exchange_init(&there, pair, total, max_length);
    exchange_init(&back, reversed(pair), total, max_length);
    pthread_t other = thread_start(flood_and_serve, &back);
    flood_and_serve(&there);
    thread_join(other);
    close_all_nodes();
}

TEST(am_mutual_flood_of_small_requests, PEERS)
{
    flood_each_other(30000, 24);
}

TEST(am_mutual_flood_of_large_requests, PEERS)
{
    flood_each_other(2500, SKUA_AM_MAX_PAYLOAD);
}

static HANDLER(on_start_flood)
{
    struct exchange *exchange = context;
    for (size_t i = 0; i < exchange->total; i++)
        copy_shaped(exchange->to, exchange_request(exchange, i));
}

TEST(am_request_in_a_handler_queues_a_copy, ANY)
{
    struct pair pair = pair_open();
    struct exchange exchange;
    exchange_init(&exchange, pair, 2000, SKUA_AM_MAX_PAYLOAD);
    skua_am_register(pair.a->ep, 9, on_start_flood, &exchange);
    assert_ok(skua_am_request(pair.to_a, &(skua_am){ .handler = 9 }));
    POLL_UNTIL(exchange_over(&exchange));
}

static HANDLER(on_count)
{
    ++*(unsigned *)context;
}

TEST(am_handler_index_is_masked, ANY)
{
    struct pair pair = pair_open();
    unsigned counts[SKUA_AM_HANDLERS] = {};
    for (unsigned i = 0; i < SKUA_AM_HANDLERS; i++)
        skua_am_register(pair.b->ep, i + 5 * i * SKUA_AM_HANDLERS, on_count, &counts[i]);
    for (unsigned i = 0; i < SKUA_AM_HANDLERS; i++) {
        assert_ok(skua_am_request(pair.to_b, &(skua_am){ .handler = i | ~i << 8 }));
        POLL_UNTIL(counts[i]);
    }
    for (unsigned i = 0; i < SKUA_AM_HANDLERS; i++)
        assert_int_equal(counts[i], 1);
}

static HANDLER(on_unanswerable)
{
    assert_false(skua_token_can_reply(token));
    assert_err(skua_am_reply(token, &(skua_am){ .handler = REPLY }), SKUA_ERR_NO_REPLY);
    ++*(unsigned *)context;
}

static HANDLER(on_reply_twice)
{
    skua_am bad = { .handler = REPLY, .nargs = SKUA_AM_MAX_ARGS + 1, .args = args };
    assert_err(skua_am_reply(token, &bad), SKUA_ERR_ARGUMENT);
    assert_true(skua_token_can_reply(token));
    assert_ok(skua_am_reply(token, &(skua_am){ .handler = REPLY }));
    on_unanswerable(token, args, nargs, payload, length, context);
}

TEST(am_allows_one_reply_and_none_to_a_reply, ANY)
{
    struct pair pair = pair_open();
    unsigned requests = 0, replies = 0;
    skua_am_register(pair.b->ep, REQUEST, on_reply_twice, &requests);
    skua_am_register(pair.a->ep, REPLY, on_unanswerable, &replies);
    assert_ok(skua_am_request(pair.to_b, &(skua_am){ .handler = REQUEST }));
    settle(pair.a, pair.to_b);
    assert_int_equal(requests, 1);
    assert_int_equal(replies, 1);
}

TEST(am_no_reply_flag_forbids_a_reply, ANY)
{
    static const char payload[SKUA_AM_MAX_PAYLOAD];
    struct pair pair = pair_open();
    unsigned requests = 0;
    skua_am_register(pair.b->ep, REQUEST, on_unanswerable, &requests);
    skua_am am = { .handler = REQUEST, .flags = SKUA_AM_NO_REPLY, .payload = payload };
    assert_ok(skua_am_request(pair.to_b, &am));
    am.flags |= SKUA_AM_NO_COPY;
    am.length = sizeof payload;
    assert_ok(skua_am_request(pair.to_b, &am));
    settle(pair.a, pair.to_b);
    assert_int_equal(requests, 2);
    assert_int_equal(pair.a->errors, 0);
}

TEST(am_requests_need_not_be_answered, ANY)
{
    struct pair pair = pair_open();
    unsigned count = 0;
    skua_am_register(pair.b->ep, REQUEST, on_count, &count);
    serve(pair.b);
    for (unsigned i = 0; i < 20000; i++)
        assert_ok(skua_am_request(pair.to_b, &(skua_am){ .handler = REQUEST }));
    assert_ok(skua_ep_flush(pair.a->ep, SKUA_FOREVER));
    stop_serving(pair.b);
    POLL_UNTIL(count == 20000);
}

TEST(am_without_a_handler_is_an_error_on_both_sides, PEERS)
{
    static const char payload[SKUA_AM_MAX_PAYLOAD];
    struct pair pair = pair_open();
    unsigned count = 0;
    skua_am_register(pair.b->ep, UNREGISTERED, on_count, &count);
    skua_am_register(pair.b->ep, UNREGISTERED, nullptr, nullptr);
    for (unsigned i = 0; i < 2; i++) {
        skua_am am = { UNREGISTERED, SKUA_AM_NO_COPY, .payload = payload, i * sizeof payload };
        assert_ok(skua_am_request(pair.to_b, &am));
        POLL_UNTIL(pair.a->errors > i && pair.b->errors > i);
        assert_err(pair.a->last_error, SKUA_ERR_NO_HANDLER);
        assert_err(pair.b->last_error, SKUA_ERR_NO_HANDLER);
        assert_ptr_equal(pair.a->last_error_peer, pair.to_b);
        assert_ptr_equal(pair.b->last_error_peer, pair.to_a);
    }
    settle(pair.a, pair.to_b);
    assert_ok(skua_epaddr_error(pair.to_b));
    assert_int_equal(pair.a->errors + pair.b->errors, 4);
    assert_int_equal(count, 0);
}

TEST(am_reply_without_a_handler_is_an_error, ANY)
{
    struct pair pair = pair_open();
    unsigned requests = 0;
    skua_am_register(pair.b->ep, REQUEST, on_reply_twice, &requests);
    assert_ok(skua_am_request(pair.to_b, &(skua_am){ .handler = REQUEST }));
    POLL_UNTIL(pair.a->errors);
    assert_err(pair.a->last_error, SKUA_ERR_NO_HANDLER);
    settle(pair.a, pair.to_b);
}

static void count_done(void *context, skua_err err)
{
    assert_ok(err);
    ++*(unsigned *)context;
}

static HANDLER(on_reply_with_callback)
{
    static const char answer[SKUA_AM_MAX_PAYLOAD];
    skua_am am = { REPLY, (unsigned)args[0], nullptr, 0, answer, length, count_done, context };
    assert_ok(skua_am_reply(token, &am));
}

TEST(am_done_runs_once_for_each_request_and_reply, ANY)
{
    static const char payload[SKUA_AM_MAX_PAYLOAD];
    struct pair pair = pair_open();
    unsigned sent = 0, requests_done = 0, replies_done = 0, replies = 0;
    skua_am_register(pair.b->ep, REQUEST, on_reply_with_callback, &replies_done);
    skua_am_register(pair.a->ep, REPLY, on_count, &replies);
    for (size_t length = 0; length <= sizeof payload; length = length ? 4 * length : 1) {
        for (uint64_t flags = 0; flags <= SKUA_AM_NO_COPY; flags += SKUA_AM_NO_COPY, sent++) {
            skua_am am = { REQUEST, (unsigned)flags, &flags,     1,
                           payload, length,          count_done, &requests_done };
            assert_ok(skua_am_request(pair.to_b, &am));
            settle(pair.a, pair.to_b);
        }
    }
    POLL_UNTIL(replies == sent);
    assert_int_equal(requests_done, sent);
    assert_int_equal(replies_done, sent);
}

TEST(am_refuses_what_is_past_its_limits, ANY)
{
    static const uint64_t words[SKUA_AM_MAX_PAYLOAD / 8 + 1];
    struct pair pair = pair_open();
    unsigned count = 0;
    skua_am_register(pair.b->ep, REQUEST, on_count, &count);
    const skua_am bad[] = {
        { REQUEST, 0, words, SKUA_AM_MAX_ARGS + 1, nullptr, 0, count_done, &count },
        { REQUEST, 0, nullptr, 0, words, SKUA_AM_MAX_PAYLOAD + 1, count_done, &count },
        { REQUEST, 0, words, 1, words, SIZE_MAX, count_done, &count },
    };
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_err(skua_am_request(pair.to_b, &bad[i]), SKUA_ERR_ARGUMENT);
    settle(pair.a, pair.to_b);
    assert_int_equal(count, 0);
}
