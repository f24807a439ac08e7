/* The matched queue: moving the bytes. */
#include "test/messaging/letter.h"

#include <sys/mman.h>

enum timing { EXPECTED, UNEXPECTED, TIMINGS };

static void transfer(const struct pair *pair, struct letter letter, struct slot slot,
                     enum timing timing)
{
    struct op *recv = timing == EXPECTED ? post_slot(pair->b, slot) : nullptr;
    struct op *send = post_send(pair->to_b, letter);
    if (!recv) {
        settle(pair->a, pair->to_b);
        recv = post_slot(pair->b, slot);
    }
    /* Sender first, so that the receiver finds the bytes overwritten if it reads them late. */
    POLL_UNTIL(send->done);
    assert_describes(&send->status, pair->to_b, letter);
    assert_ok(finish(send));
    expect_letter(recv, pair->to_a, letter);
}

static void transfer_both_ways(const struct pair *pair, struct letter letter, struct slot slot)
{
    for (enum timing timing = 0; timing < TIMINGS; timing++, letter.stamp++)
        transfer(pair, letter, slot, timing);
}

static void transfer_size(const struct pair *pair, size_t size)
{
    struct letter letter = numbered(size, size);
    letter.tag.high = size % 2 ? ~(uint32_t)size : 0;
    transfer_both_ways(pair, letter, (struct slot){ .capacity = size + size % 3 * 40 });
}

TEST(mq_carries_every_small_size, ANY)
{
    struct pair pair = pair_open();
    for (size_t size = 0; size <= 1100; size++)
        transfer_size(&pair, size);
    for (size_t size = 2900; size <= 3100; size++)
        transfer_size(&pair, size);
}

/* Limits are as a rule a power of two, or half as much again, less some header. */
TEST(mq_carries_sizes_around_thresholds, ANY)
{
    struct pair pair = pair_open();
    for (size_t power = 2 * KIB; power <= MIB; power *= 2) {
        size_t step = power <= 64 * KIB ? 8 : 64;
        for (size_t header = 0; header <= (power <= 64 * KIB ? 72 : 0); header += step) {
            transfer_size(&pair, power - header);
            transfer_size(&pair, power - header + 1);
        }
        transfer_size(&pair, power - 1);
        transfer_size(&pair, power + power / 2);
        transfer_size(&pair, power + power / 2 + 1);
    }
    transfer_size(&pair, 9 * MIB + 1);
}

TEST(mq_truncates_and_goes_on, ANY)
{
    struct pair pair = pair_open();
    EACH_TYPICAL_SIZE (size) {
        const size_t capacities[] = { 0, 1, size / 2 + 1, size - 1 };
        for (size_t i = 0; size && i < COUNT_OF(capacities); i++) {
            struct slot slot = { .capacity = capacities[i] };
            transfer_both_ways(&pair, numbered(i, size), slot);
            slot.unpack = true;
            transfer_both_ways(&pair, numbered(i, size), slot);
        }
    }
    pass_letter(&pair, numbered(1, 100));
}

TEST(mq_packs_and_unpacks, ANY)
{
    struct pair pair = pair_open();
    EACH_TYPICAL_SIZE (size) {
        const size_t steps[] = { 0, SIZE_MAX, size / 3 + 1, size < 30000 ? 1 : 1001 };
        for (size_t i = 0; i < 2 * COUNT_OF(steps); i++) {
            struct letter letter = numbered(i, size);
            letter.pack_step = steps[i / 2];
            transfer_both_ways(&pair, letter, (struct slot){ .capacity = size, .unpack = i % 2 });
        }
    }
}

TEST(mq_truncates_packed_data, ANY)
{
    struct pair pair = pair_open();
    EACH_TYPICAL_SIZE (size) {
        struct letter letter = numbered(size, size);
        letter.pack_step = 777;
        transfer_both_ways(&pair, letter, (struct slot){ .capacity = size / 2 });
    }
}

TEST(mq_sync_send_completes_only_once_matched, ANY)
{
    struct pair pair = pair_open();
    EACH_TYPICAL_SIZE (size) {
        struct letter letter = numbered(size, size);
        letter.flags = SKUA_MQ_SYNC;
        struct op *send = post_send(pair.to_b, letter);
        skua_match match = any_tag(nullptr);
        POLL_UNTIL(skua_mq_probe(pair.b->ep, &match, nullptr) == SKUA_OK);
        settle(pair.a, pair.to_b);
        assert_false(send->done);
        expect_letter(post_recv(pair.b, match, size), pair.to_a, letter);
        assert_ok(finish(send));

        transfer(&pair, letter, (struct slot){ .capacity = size }, EXPECTED);
        transfer_both_ways(&pair, letter, (struct slot){ .capacity = 0 });
    }
}

TEST(mq_small_send_completes_without_a_receive, ANY)
{
    struct pair pair = pair_open();
    struct letter letter = numbered(1, 200);
    assert_ok(finish(post_send(pair.to_b, letter)));
    expect_letter(post_recv_of(pair.b, nullptr, letter), pair.to_a, letter);
}

TEST(mq_eager_flag_needs_no_receive_at_any_size, ANY)
{
    struct pair pair = pair_open();
    EACH_TYPICAL_SIZE (size) {
        struct letter letter = numbered(size, size);
        letter.flags = SKUA_MQ_EAGER;
        assert_ok(finish(post_send(pair.to_b, letter)));
        expect_letter(post_recv_of(pair.b, nullptr, letter), pair.to_a, letter);
        letter.flags |= SKUA_MQ_SYNC;
        transfer_both_ways(&pair, letter, (struct slot){ .capacity = size / 2 });
    }
}

TEST(mq_refuses_what_makes_no_sense, PEERS)
{
    struct pair pair = pair_open();
    skua_req req;
    assert_err(skua_mq_isend(&(skua_send){ pair.to_b, .flags = 1U << 31 }, &req),
               SKUA_ERR_ARGUMENT);
    assert_err(skua_mq_irecv(pair.a->ep, &(skua_recv){ .match = any_tag(pair.to_a) }, &req),
               SKUA_ERR_ARGUMENT);
    settle(pair.a, pair.to_b);
    assert_err(skua_mq_probe(pair.b->ep, &(skua_match){}, nullptr), SKUA_AGAIN);
}

/* A packer that gives little at a time spreads even an eager message over many frames. */
TEST(mq_receives_a_message_that_has_partly_arrived, ANY)
{
    struct pair pair = pair_open();
    struct rng rng = rng_make(0);
    for (unsigned i = 0; i < 300; i++) {
        struct letter letter = numbered(i, 300 + rng_size(&rng, 16));
        letter.pack_step = rng_one_in(&rng, 2) ? 0 : 1 + rng_size(&rng, 8);
        struct slot slot = { .capacity = letter.length, .unpack = rng_one_in(&rng, 3) };
        if (rng_one_in(&rng, 4))
            slot.capacity = rng_below(&rng, letter.length);
        struct op *send = post_send(pair.to_b, letter);
        POLL_UNTIL(skua_mq_probe(pair.b->ep, &slot.match, nullptr) == SKUA_OK);
        if (rng_one_in(&rng, 2))
            assert_ok(skua_mq_claim(pair.b->ep, &slot.match, nullptr, &slot.claimed));
        for (size_t polls = rng_below(&rng, 3); polls > 0; polls--)
            poll_all();
        expect_letter(post_slot(pair.b, slot), pair.to_a, letter);
        assert_ok(finish(send));
    }
}

TEST(mq_requests_can_be_tested_and_waited_for, ANY)
{
    struct pair pair = pair_open();
    char text[8] = "";
    skua_req send, recv;
    memset(&send, 0xff, sizeof send);
    memset(&recv, 0xff, sizeof recv);
    assert_ok(skua_mq_irecv(pair.b->ep, &(skua_recv){ .buffer = text, .capacity = 4 }, &recv));
    assert_false(skua_mq_test(&recv));
    assert_err(skua_mq_wait(pair.b->ep, &recv, 0), SKUA_ERR_TIMEOUT);
    assert_err(skua_mq_wait(pair.b->ep, &recv, MSEC), SKUA_ERR_TIMEOUT);

    assert_ok(skua_mq_isend(&(skua_send){ .to = pair.to_b, .data = "petrel", .length = 6 }, &send));
    assert_ok(skua_mq_wait(pair.a->ep, &send, SKUA_FOREVER));
    assert_true(skua_mq_test(&send));
    assert_err(skua_mq_wait(pair.b->ep, &recv, SKUA_FOREVER), SKUA_ERR_TRUNCATED);
    assert_err(skua_mq_wait(pair.b->ep, &recv, 0), SKUA_ERR_TRUNCATED);
    assert_true(skua_mq_test(&recv));
    assert_string_equal(text, "petr");
}

static void *echo_typical_sizes(void *arg)
{
    const struct pair *pair = arg;
    void *bytes = allocate(LARGE);
    EACH_TYPICAL_SIZE (size) {
        skua_status status;
        skua_recv recv = { exactly(nullptr, tag_of(1)), .buffer = bytes, .capacity = LARGE };
        assert_ok(skua_mq_recv(pair->b->ep, &recv, &status));
        assert_describes(&status, pair->to_a, numbered(1, size));
        assert_ok(skua_mq_send(&(skua_send){ status.peer, tag_of(2), bytes, .length = size }));
    }
    free(bytes);
    return nullptr;
}

TEST(mq_blocking_calls_play_ping_pong, ANY)
{
    struct pair pair = pair_open();
    pthread_t echo = thread_start(echo_typical_sizes, &pair);
    void *bytes = allocate(LARGE);
    EACH_TYPICAL_SIZE (size) {
        pattern_fill(bytes, size, size);
        unsigned flags = size_at % 2 ? SKUA_MQ_SYNC : 0;
        assert_ok(skua_mq_send(&(skua_send){ pair.to_b, tag_of(1), bytes, size, .flags = flags }));
        memset(bytes, 0, size);
        skua_recv recv = { exactly(pair.to_b, tag_of(2)), .buffer = bytes, .capacity = size };
        assert_ok(skua_mq_recv(pair.a->ep, &recv, nullptr));
        assert_int_equal(pattern_span(bytes, size, size), size);
    }
    serve(pair.a);
    thread_join(echo);
    free(bytes);
}

TEST(mq_try_send_keeps_order_with_isend, ANY)
{
    enum { COUNT = 4000 };
    static struct op *sends[COUNT];
    struct pair pair = pair_open();
    unsigned char bytes[300];
    size_t at_once = 0;
    for (size_t i = 0; i < COUNT; i++) {
        struct letter letter = numbered(i, i % sizeof bytes);
        pattern_fill(bytes, letter.length, letter.stamp);
        skua_err err = skua_mq_try_send(pair.to_b, letter.tag, bytes, letter.length);
        if (err) {
            assert_err(err, SKUA_AGAIN);
            sends[i] = post_send(pair.to_b, letter);
        }
        at_once += !err;
        if (i < 20 || i % 1000 == 0)
            settle(pair.a, pair.to_b);
    }
    assert_true(at_once > 0);
    for (size_t i = 0; i < COUNT; i++) {
        struct op *recv = post_recv(pair.b, any_tag(nullptr), sizeof bytes);
        expect_letter(recv, pair.to_a, numbered(i, i % sizeof bytes));
        if (sends[i])
            assert_ok(finish(sends[i]));
    }
}

TEST(mq_try_send_declines_a_large_message, ANY)
{
    struct pair pair = pair_open();
    void *bytes = allocate(LARGE);
    assert_err(skua_mq_try_send(pair.to_b, tag_of(1), bytes, LARGE), SKUA_AGAIN);
    settle(pair.a, pair.to_b);
    assert_err(skua_mq_probe(pair.b->ep, &(skua_match){}, nullptr), SKUA_AGAIN);
    free(bytes);
}

/* Only the start is received, so the untouched pages cost nothing. */
TEST(mq_lengths_have_64_bits, ANY)
{
    struct pair pair = pair_open();
    struct letter letter = numbered(7, ((size_t)5 << 30) + 3);
    void *bytes = mmap(nullptr, letter.length, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    assert_ptr_not_equal(bytes, MAP_FAILED);
    pattern_fill(bytes, LARGE, letter.stamp);
    skua_req req;
    assert_ok(
        skua_mq_isend(&(skua_send){ pair.to_b, letter.tag, bytes, .length = letter.length }, &req));
    skua_status status;
    POLL_UNTIL(skua_mq_probe(pair.b->ep, &(skua_match){}, &status) == SKUA_OK);
    assert_describes(&status, pair.to_a, letter);
    expect_letter(post_recv(pair.b, any_tag(nullptr), LARGE), pair.to_a, letter);
    POLL_UNTIL(skua_mq_test(&req));
    assert_ok(req.status.error);
    munmap(bytes, letter.length);
}

/* Letters in both directions, with each end's posts and polls shuffled. */
struct lane {
    struct pair pair;
    size_t sent, posted, checked;
    struct {
        struct letter letter;
        struct op *send, *recv;
    } window[32];
};

static void lane_step(struct lane *lane, struct rng *rng, size_t total)
{
    size_t *next = rng_one_in(rng, 2) ? &lane->sent : &lane->posted;
    size_t number = *next, limit = min_size(total, lane->checked + COUNT_OF(lane->window));
    if (number < limit) {
        auto entry = &lane->window[number % COUNT_OF(lane->window)];
        if (number == max_size(lane->sent, lane->posted)) {
            entry->letter = numbered(number, rng_size(rng, rng_one_in(rng, 8) ? 21 : 15));
            entry->letter.flags = rng_one_in(rng, 5) ? SKUA_MQ_SYNC : 0;
            entry->letter.pack_step = rng_one_in(rng, 5) ? 50 + rng_size(rng, 17) : 0;
        }
        struct slot slot = { .capacity = entry->letter.length, .unpack = rng_one_in(rng, 5) };
        if (rng_one_in(rng, 6))
            slot.capacity = rng_below(rng, 2 * slot.capacity + 1);
        if (next == &lane->sent)
            entry->send = post_send(lane->pair.to_b, entry->letter);
        else
            entry->recv = post_slot(lane->pair.b, slot);
        ++*next;
    }
    if (rng_one_in(rng, 3))
        skua_poll(lane->pair.a->ep);

    auto oldest = &lane->window[lane->checked % COUNT_OF(lane->window)];
    if (lane->checked < min_size(lane->sent, lane->posted) && oldest->send->done &&
        oldest->recv->done) {
        assert_ok(finish(oldest->send));
        expect_letter(oldest->recv, lane->pair.to_a, oldest->letter);
        lane->checked++;
    }
}

static struct pair run_mixed_traffic(size_t total)
{
    struct pair pair = pair_open();
    struct lane there = { .pair = pair }, back = { .pair = reversed(pair) };
    struct rng rng = rng_make(0);
    size_t total_back = row->offers & PEERS ? total : 0;
    while (there.checked < total || back.checked < total_back) {
        lane_step(&there, &rng, total);
        lane_step(&back, &rng, total_back);
    }
    return pair;
}

TEST(mq_survives_random_traffic, ANY)
{
    run_mixed_traffic(3000);
}

TEST(rough_transport_takes_all_its_liberties, WHIMS)
{
    static const char *const liberties[] = { "refused", "lent", "read", "written", "failed" };
    struct pair pair = run_mixed_traffic(2000);
    for (size_t i = 0; i < COUNT_OF(liberties); i++) {
        char name[32] = "rough_";
        strncat(name, liberties[i], 16);
        if (!counter_sum(pair.a, name))
            fail_msg("%s is 0", name);
    }
}
