/* Puts and gets. The target's application makes no call. */
#include "test/rdma/lab.h"

static skua_rma access_to(const struct pair *pair, const skua_mem *mem, size_t offset, void *local,
                          size_t size)
{
    return (skua_rma){ { pair->to_b, skua_mem_key(mem), offset }, local, .length = size };
}

static skua_err flush(const struct pair *pair)
{
    return skua_rma_flush(pair->a->ep, pair->to_b, SKUA_FOREVER);
}

static skua_mem *target_memory(const struct pair *pair, size_t size)
{
    return register_memory(pair->b, map_at(nullptr, size), size);
}

static void put_and_get_every_size(unsigned rails)
{
    static const size_t sizes[] = { 1, 8, 65, 1025, 16 * KIB + 1, 200000, 256 * KIB, LARGE };
    struct pair pair = pair_on_rails(rails);
    skua_mem *mem = target_memory(&pair, LARGE + 2);
    char *there = skua_mem_base(mem), *here = map_at(nullptr, LARGE + 1);
    size_t total = 0;
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        size_t size = sizes[i];
        skua_rma rma = access_to(&pair, mem, 1, here + 1, size);
        pattern_fill(here + 1, size, i);
        assert_ok(skua_put(&rma));
        assert_ok(flush(&pair));
        assert_int_equal(pattern_span(there + 1, size, i), size);
        assert_int_equal(there[0] | there[size + 1], 0);
        pattern_fill(there + 1, size, ~i);
        assert_ok(skua_get(&rma));
        assert_int_equal(pattern_span(here + 1, size, ~i), size);
        total += size;
    }
    assert_counter(pair.a, "rdma_write_bytes", total);
    assert_counter(pair.a, "rdma_read_bytes", total);
    assert_counter(pair.b, "rdma_registrations", rails);
}

TEST(puts_and_gets_of_every_size_are_rdma, ANY)
{
    put_and_get_every_size(1);
}

TEST(puts_and_gets_of_every_size_are_rdma_on_two_rails, ANY)
{
    put_and_get_every_size(2);
}

TEST(more_operations_are_in_flight_than_a_queue_holds, ANY)
{
    enum { COUNT = 600, STEP = 200, SIZE = COUNT * STEP };
    struct pair pair = pair_on_rails(1);
    skua_mem *mem = target_memory(&pair, SIZE);
    char *out = map_at(nullptr, SIZE), *in = map_at(nullptr, SIZE);
    pattern_fill(out, SIZE, 1);
    for (size_t at = 0; at < SIZE; at += STEP) {
        size_t first = 1 + at / STEP % (STEP - 1);
        skua_rma head = access_to(&pair, mem, at, out + at, first);
        skua_rma tail = access_to(&pair, mem, at + first, out + at + first, STEP - first);
        assert_ok(skua_iput(&head, nullptr));
        assert_ok(skua_iput(&tail, nullptr));
    }
    assert_ok(flush(&pair));
    for (size_t at = 0; at < SIZE; at += STEP) {
        skua_rma get = access_to(&pair, mem, at, in + at, STEP);
        assert_ok(skua_iget(&get, nullptr));
    }
    assert_ok(flush(&pair));
    assert_int_equal(pattern_span(in, SIZE, 1), SIZE);
    assert_counter(pair.a, "rdma_write_bytes", SIZE);
    assert_counter(pair.a, "rdma_read_bytes", SIZE);
    assert_counter(pair.a, "rdma_registrations", 1);
}

TEST(a_revoked_key_touches_nothing_and_leaves_the_link_usable, ANY)
{
    struct pair pair = pair_on_rails(1);
    uint64_t *there = map_at(nullptr, KIB), word = 1;
    skua_mem *mem = register_memory(pair.b, there, KIB);
    skua_rma put = access_to(&pair, mem, 0, &word, sizeof word);
    assert_ok(skua_put(&put));
    assert_ok(flush(&pair));

    /* The lock keeps the news from the initiator. */
    skua_ep_lock(pair.a->ep);
    skua_mem_free(mem);
    mem = register_memory(pair.b, there, KIB);
    word = 2;
    for (size_t i = 0; i < 10; i++)
        assert_ok(skua_iput(&put, nullptr));
    skua_ep_unlock(pair.a->ep);
    assert_err(flush(&pair), SKUA_ERR_ACCESS);
    assert_int_equal(*there, 1);
    assert_counter(pair.a, "rdma_failures", 10);

    put.at.key = skua_mem_key(mem);
    assert_ok(skua_put(&put));
    assert_ok(flush(&pair));
    assert_int_equal(*there, 2);
    assert_counter(pair.a, "rdma_write_bytes", 2 * sizeof word);
}

TEST(a_put_goes_on_when_the_only_queue_pair_is_refused, ANY)
{
    struct node *a = node_open_on("rxea1"), *other = node_open_on("rxea1");
    setenv("SKUA_RDMA_PAIRS", "1", true);
    struct node *b = node_open_on("rxeb1");
    struct pair pairs[] = { pair_of(a, b), pair_of(other, b) };
    skua_mem *mem = target_memory(&pairs[0], KIB);
    for (uint64_t i = 0; i < COUNT_OF(pairs); i++) {
        uint64_t word = i + 1;
        skua_rma put = access_to(&pairs[i], mem, 0, &word, sizeof word);
        assert_ok(skua_put(&put));
        assert_ok(flush(&pairs[i]));
        assert_int_equal(*(uint64_t *)skua_mem_base(mem), word);
    }
    assert_counter(other, "rdma_failures", 1);
}
