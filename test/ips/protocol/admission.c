/* Who is admitted, and what a stranger can cause. */
#include "test/ips/protocol/suite.h"

static struct {
    size_t size;
    uint8_t bytes[1472];
} recorded[16];
static size_t recorded_count;

static void record_packets_to_b(const struct path *to, const void *packet, size_t size)
{
    assert_null(memmem(packet, size, b->addr.secret, SKUA_KEY_SIZE / 2));
    if (to->words[0] == 1 && recorded_count < COUNT_OF(recorded)) {
        recorded[recorded_count].size = size;
        memcpy(recorded[recorded_count++].bytes, packet, size);
    }
}

static struct peer *begin_recorded(void)
{
    begin(3, 0);
    recorded_count = 0;
    sim.weather.tap = record_packets_to_b;
    struct peer *to_b = node_connect(a, &b->addr);
    to_b->frame_size = 100;
    peer_send(to_b, 1);
    assert_all_arrives(a, b);
    sim.weather.tap = nullptr;
    assert_int_equal(recorded_count, 3); /* HELLO, CONFIRM, DATA */
    return to_b;
}

static void assert_dropped(const void *bytes, size_t size, const char *counter)
{
    uint64_t before = node_counter(b, counter);
    sim_inject(b, &sim.nodes[2], bytes, size, false);
    sim_run(20 * USEC);
    assert_true(node_counter(b, counter) > before);
}

TEST(a_caller_with_the_wrong_secret_is_refused_at_once)
{
    begin(2, 0);
    struct ptl_addr addr = b->addr;
    addr.secret[SKUA_KEY_SIZE - 1] ^= 1;
    struct peer *to_b = node_connect(a, &addr);
    sim_run(MSEC);
    assert_int_equal(to_b->error, SKUA_ERR_UNREACHABLE);
    assert_int_equal(node_counter(b, "dropped_unproven"), 1);
    assert_true(list_empty(&b->peers));
    sim_end();
}

TEST(cut_or_altered_packets_are_counted_and_allocate_nothing)
{
    struct peer *to_b = begin_recorded();
    sim_run(200 * MSEC);
    size_t before = bytes_allocated();
    for (size_t i = 0; i < recorded_count; i++) {
        for (size_t size = 0; size < recorded[i].size; size++)
            assert_dropped(recorded[i].bytes, size, "dropped_truncated");
        /* A greeting is proven as a whole, and other packets by their id. */
        bool is_data = i == 2;
        size_t first = is_data ? offsetof(struct wire_header, id) : 0;
        size_t last = is_data ? offsetof(struct wire_header, seq) : recorded[i].size;
        for (size_t bit = 8 * first; bit < 8 * last; bit++) {
            recorded[i].bytes[bit / 8] ^= (uint8_t)(1 << bit % 8);
            assert_dropped(recorded[i].bytes, recorded[i].size, "dropped");
            recorded[i].bytes[bit / 8] ^= (uint8_t)(1 << bit % 8);
        }
    }
    /* The slack is for the simulator's own packets in malloc's caches. */
    assert_true(bytes_allocated() < before + 2UL * KIB);
    peer_send(to_b, 5);
    assert_all_arrives(a, b);
    sim_end();
}

TEST(a_replayed_connection_is_not_admitted)
{
    peer_hang_up(begin_recorded());
    sim_run(MSEC);
    const struct peer *old = node_peer(b, a);
    for (int newer = 0; newer < 2; newer++) {
        sim_inject(b, &sim.nodes[2], recorded[0].bytes, recorded[0].size, false);
        assert_dropped(recorded[1].bytes, recorded[1].size, "dropped_stale");
        assert_dropped(recorded[2].bytes, recorded[2].size, "dropped_stale");
        assert_true(newer || node_peer(b, a) == old);
        peer_send(node_connect(a, &b->addr), 5);
        assert_all_arrives(a, b);
    }
    sim_end();
}

TEST(a_bounce_that_does_not_quote_the_id_is_ignored)
{
    struct peer *to_b = begin_recorded();
    recorded[2].bytes[offsetof(struct wire_header, id) + 3] ^= 1;
    sim_inject(a, b, recorded[2].bytes, recorded[2].size, true);
    peer_send(to_b, 5);
    assert_all_arrives(a, b);
    sim_end();
}
