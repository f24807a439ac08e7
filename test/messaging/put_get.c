/* Puts, gets and their order. The target makes no call in any of these, unless the test says so. */
#include "test/messaging/arena.h"

static void scramble(struct rng *rng, unsigned char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        bytes[i] = (unsigned char)rng_bits(rng);
}

enum style { BLOCKING, REQUESTED, FLUSHED, STYLES };

static void complete(struct pair pair, const skua_rma *rma, bool is_put, enum style style)
{
    skua_req req;
    if (style == BLOCKING)
        assert_ok((is_put ? skua_put : skua_get)(rma));
    else
        assert_ok((is_put ? skua_iput : skua_iget)(rma, style == REQUESTED ? &req : nullptr));
    if (style == REQUESTED)
        assert_ok(skua_mq_wait(pair.a->ep, &req, SKUA_FOREVER));
    else if (is_put || style == FLUSHED)
        assert_ok(flush_pair(pair));
}

/* Where blocks with this stride may start, so that all lie within size. */
static size_t random_start(struct rng *rng, const skua_rma *rma, ptrdiff_t stride, size_t size)
{
    size_t reach = (size_t)labs(stride) * (rma->blocks - 1);
    return rng_bits(rng) % (size - reach - rma->length + 1) + (stride < 0 ? reach : 0);
}

static ptrdiff_t random_stride(struct rng *rng, size_t length)
{
    ptrdiff_t stride = (ptrdiff_t)(length + rng_bits(rng) % 40);
    return rng_one_in(rng, 3) ? -stride : stride;
}

TEST(puts_and_gets_of_any_shape_move_exactly_their_bytes, ANY)
{
    enum { SIZE = 400 * KIB };
    struct pair pair = pair_open();
    struct rng rng = rng_make(0);
    unsigned char *local = allocate(SIZE), *local_model = allocate(SIZE);
    EACH_KIND (kind) {
        struct arena arena = arena_open(pair, kind, SIZE, nullptr);
        unsigned char *model = allocate(SIZE);
        scramble(&rng, local, SIZE);
        memcpy(local_model, local, SIZE);
        for (unsigned i = 0; i < 150; i++) {
            skua_rma rma = { .blocks = rng_one_in(&rng, 2) ? 1 : 2 + rng_bits(&rng) % 30 };
            rma.length = rng_size(&rng, 18) / rma.blocks;
            rma.local_stride = random_stride(&rng, rma.length);
            rma.remote_stride = random_stride(&rng, rma.length);
            size_t here = random_start(&rng, &rma, rma.local_stride, SIZE);
            rma.at = arena_at(&arena, random_start(&rng, &rma, rma.remote_stride, SIZE));
            rma.local = local + here;
            bool is_put = rng_one_in(&rng, 2);
            complete(pair, &rma, is_put, (enum style)(i % STYLES));
            for (ptrdiff_t block = 0; block < (ptrdiff_t)rma.blocks; block++) {
                unsigned char *near = local_model + here + block * rma.local_stride;
                unsigned char *far = model + rma.at.offset + block * rma.remote_stride;
                memcpy(is_put ? far : near, is_put ? near : far, rma.length);
            }
            assert_true(memcmp(is_put ? arena.bytes : local, is_put ? model : local_model, SIZE) ==
                        0);
        }
        free(model);
        arena_close(&arena);
    }
    free(local);
    free(local_model);
}

TEST(source_is_free_when_the_call_says_so, ANY)
{
    enum { PUTS = 600, LONG = 3000 };
    struct pair pair = pair_open();
    EACH_KIND (kind) {
        struct arena arena = arena_open(pair, kind, (size_t)PUTS * LONG, nullptr);
        unsigned char source[LONG];
        for (size_t i = 0; i < PUTS; i++) {
            memset(source, (int)(i % 255 + 1), sizeof source);
            skua_rma put = { arena_at(&arena, i * LONG), source,
                             .length = i % 7 ? SKUA_RMA_COPIED : LONG };
            assert_ok(i % 7 && i % 2 ? skua_iput(&put, nullptr) : skua_put(&put));
        }
        assert_ok(skua_rma_flush(pair.a->ep, nullptr, SKUA_FOREVER));
        for (size_t i = 0; i < PUTS; i++)
            assert_int_equal(arena.bytes[i * LONG + (i % 7 ? SKUA_RMA_COPIED : LONG) - 1],
                             i % 255 + 1);
        arena_close(&arena);
    }
}

static unsigned callbacks;

static void count_callback(skua_req *req)
{
    assert_ok(req->status.error);
    assert_int_equal(req->status.length, 8);
    callbacks++;
    free(req);
}

TEST(each_callback_runs_once, ANY)
{
    enum { WORDS = 500 };
    struct pair pair = pair_open();
    EACH_KIND (kind) {
        struct arena arena = arena_open(pair, kind, 8, nullptr);
        uint64_t words[WORDS] = {};
        callbacks = 0;
        for (size_t i = 0; i < WORDS; i++)
            assert_ok((i % 2 ? skua_iput : skua_iget)(
                &(skua_rma){ arena.start, &words[i], 8, .done = count_callback },
                allocate(sizeof(skua_req))));
        assert_ok(flush_pair(pair));
        assert_int_equal(callbacks, WORDS);
        arena_close(&arena);
    }
}

/* ---- Order ---- */

struct watch {
    const struct arena *data;
    const _Atomic uint64_t *flag;
    uint64_t round;
    size_t length;
};

static bool flag_is_up(void *arg)
{
    const struct watch *watch = arg;
    return *watch->flag == watch->round;
}

static void expect_data(const struct watch *watch)
{
    assert_int_equal(watch->data->bytes[0], watch->round);
    assert_int_equal(watch->data->bytes[watch->length - 1], watch->round);
}

static void put_then_flag(bool by_signal)
{
    static const size_t lengths[] = { 8, 5000, 300000 };
    static unsigned char source[300000];
    struct pair pair = pair_open();
    EACH_KIND (data_kind) {
        EACH_KIND (flag_kind) {
            struct arena data = arena_open(pair, data_kind, sizeof source, nullptr);
            struct arena flag = arena_open(pair, flag_kind, 8, nullptr);
            for (uint64_t round = 1; round <= 12; round++) {
                struct watch watch = { &data, (void *)flag.bytes, round, lengths[round % 3] };
                memset(source, (int)round, watch.length);
                skua_signal signal = { flag.start.key, 0, round % 2 ? SKUA_OP_ADD : SKUA_OP_SWAP,
                                       round % 2 ? 1 : round };
                assert_ok(skua_iput(&(skua_rma){ data.start, source, watch.length,
                                                 .signal = by_signal ? &signal : nullptr },
                                    nullptr));
                if (!by_signal) {
                    assert_ok(skua_rma_fence(pair.a->ep, round % 2 ? pair.to_b : nullptr));
                    assert_ok(skua_put(&(skua_rma){ flag.start, &round, .length = 8 }));
                }
                assert_ok(skua_mem_wait(pair.b->ep, flag_is_up, &watch, SKUA_FOREVER));
                expect_data(&watch);
                assert_ok(flush_pair(pair));
            }
            arena_close(&data);
            arena_close(&flag);
        }
    }
}

TEST(signal_follows_its_data, ANY)
{
    put_then_flag(true);
}

TEST(fence_orders_puts_whichever_way_they_go, ANY)
{
    put_then_flag(false);
}

static HANDLER(check_data)
{
    struct watch *watch = context;
    expect_data(watch);
    watch->round++;
}

TEST(fence_orders_a_put_before_a_message_and_a_get_before_a_put, ANY)
{
    enum { SIZE = 500000 };
    static unsigned char source[SIZE], fetched[SIZE];
    struct pair pair = pair_open();
    struct arena arena = arena_open(pair, REGISTERED, SIZE, nullptr);
    struct watch watch = { .data = &arena, .round = 1, .length = SIZE };
    skua_am_register(pair.b->ep, 1, check_data, &watch);
    for (unsigned round = 1; round <= 6; round++) {
        memset(source, (int)round, SIZE);
        assert_ok(skua_iget(&(skua_rma){ arena.start, fetched, .length = SIZE }, nullptr));
        assert_ok(skua_rma_fence(pair.a->ep, pair.to_b));
        assert_ok(skua_iput(&(skua_rma){ arena.start, source, .length = SIZE }, nullptr));
        assert_ok(skua_rma_fence(pair.a->ep, pair.to_b));
        assert_ok(skua_am_request(pair.to_b, &(skua_am){ .handler = 1 }));
        POLL_UNTIL(watch.round > round);
        assert_ok(flush_pair(pair));
        assert_int_equal(fetched[SIZE - 1], round - 1);
    }
    arena_close(&arena);
}

static void *store_later(void *word)
{
    nap();
    *(_Atomic uint64_t *)word = 1;
    return nullptr;
}

TEST(wait_on_memory_sees_a_plain_store, ONCE)
{
    struct node *node = node_open();
    _Atomic uint64_t word = 0;
    struct watch watch = { .flag = &word, .round = 1 };
    assert_err(skua_mem_wait(node->ep, flag_is_up, &watch, MSEC), SKUA_ERR_TIMEOUT);
    pthread_t thread = thread_start(store_later, (void *)&word);
    assert_ok(skua_mem_wait(node->ep, flag_is_up, &watch, SKUA_FOREVER));
    thread_join(thread);
}
