/* Every frame arrives once, whatever the link does. */
#include "test/ips/protocol/suite.h"

static void change_weather(unsigned most_loss)
{
    static const size_t mtus[] = { 512, 1024, 1472, 8972, 65507 };
    struct weather *weather = &sim.weather;
    weather->loss = rng_one_in(&sim.rng, 2) ? most_loss : (unsigned)rng_below(&sim.rng, most_loss);
    weather->repeats = (unsigned)rng_size(&sim.rng, 5);
    weather->busy = (unsigned)rng_size(&sim.rng, 4);
    weather->jitter = rng_size(&sim.rng, 20);
    weather->cut = rng_one_in(&sim.rng, 6);
    if (rng_one_in(&sim.rng, 8))
        weather->mtu = mtus[rng_below(&sim.rng, COUNT_OF(mtus))];
}

TEST(every_frame_arrives_once_in_any_weather)
{
    enum { NODES = 3 };
    for (unsigned seed = 0; seed < 300; seed++) {
        begin(NODES, seed);
        sim.weather.mtu = seed % 2 ? 65507 : 1472;
        sim.weather.delay = rng_size(&sim.rng, 21);
        for (size_t turn = 0; turn < 40; turn++) {
            change_weather(seed % 31);
            size_t from = rng_below(&sim.rng, NODES);
            struct node *to = &sim.nodes[(from + 1 + rng_below(&sim.rng, NODES - 1)) % NODES];
            sim.nodes[from].away = false;
            peer_send(node_connect(&sim.nodes[from], &to->addr), 1 + rng_size(&sim.rng, 7));
            sim.nodes[from].away = rng_one_in(&sim.rng, 4);
            sim_run(rng_size(&sim.rng, 31));
        }
        sim.weather.cut = false;
        for (size_t i = 0; i < NODES; i++) {
            sim.nodes[i].away = false;
            node_wake(&sim.nodes[i]);
        }
        for (size_t i = 0; i < (size_t)NODES * NODES; i++) {
            const struct peer *peer = node_peer(&sim.nodes[i / NODES], &sim.nodes[i % NODES]);
            if (peer && peer->to_send)
                assert_all_arrives(&sim.nodes[i / NODES], &sim.nodes[i % NODES]);
        }
        /* A connection that broke would be hidden by the one that took its place. */
        for (size_t i = 0; i < NODES; i++)
            list_each (link, &sim.nodes[i].peers)
                assert_int_equal(container_of(link, struct peer, in_node)->error, SKUA_OK);
        sim_end();
    }
}

TEST(crossed_calls_survive_every_loss_of_the_first_packets)
{
    for (unsigned lost = 0; lost < 1 << 12; lost++) {
        begin(2, lost);
        sim.weather.drop_mask = lost;
        peer_send(node_connect(a, &b->addr), 3);
        sim_run(rng_below(&sim.rng, 4) * sim.weather.delay);
        peer_send(node_connect(b, &a->addr), 3);
        assert_all_arrives(a, b);
        assert_all_arrives(b, a);
        sim_end();
    }
}

TEST(a_hole_is_mended_without_a_timeout_and_nothing_else_is_resent)
{
    struct peer *to_b = begin_connected();
    uint64_t probes = node_counter(a, "probes_sent");
    sim.weather.drop_mask = 1 << 3;
    to_b->frame_size = 30000;
    peer_send(to_b, 1);
    sim_run(5 * sim.weather.delay);
    assert_int_equal(node_peer(b, a)->received, 2);
    assert_int_equal(node_counter(a, "bytes_resent"), 1472 - sizeof(struct wire_header));
    assert_int_equal(node_counter(a, "probes_sent"), probes);
    sim_end();
}

TEST(a_lost_tail_is_probed_for_within_a_millisecond)
{
    struct peer *to_b = begin_connected();
    sim.weather.drop_mask = 1;
    to_b->frame_size = 1000;
    peer_send(to_b, 1);
    sim_run(MSEC);
    assert_int_equal(node_peer(b, a)->received, 2);
    sim_end();
}

TEST(answers_carry_the_acknowledgements)
{
    struct peer *to_b = begin_connected(), *to_a = node_peer(b, a);
    to_a->frame_size = to_b->frame_size = 64;
    uint64_t acks = node_counter(b, "acks_sent");
    for (size_t i = 0; i < 1000; i++) {
        peer_send(i % 2 ? to_a : to_b, 1);
        sim_run(2 * sim.weather.delay);
    }
    assert_int_equal(to_b->received, 500);
    assert_in_range(node_counter(b, "acks_sent") - acks, 0, 25);
    sim_end();
}

TEST(a_lone_frame_leaves_at_once_and_a_burst_shares_packets)
{
    struct peer *to_b = begin_connected();
    to_b->frame_size = 16;
    a->stopped = true;
    for (size_t i = 0; i < 10; i++) {
        peer_send(to_b, 1);
        sim_run(2 * sim.weather.delay);
        assert_int_equal(node_peer(b, a)->received, to_b->sent);
    }
    uint64_t packets = node_counter(a, "packets_sent");
    peer_send(to_b, 50);
    a->stopped = false;
    a->away = true;
    assert_all_arrives(a, b);
    assert_in_range(node_counter(a, "packets_sent") - packets, 1, 4);
    sim_end();
}

TEST(a_path_that_silently_drops_large_packets_still_works)
{
    static const size_t hidden[] = { 1472, 1300, 600 };
    for (size_t i = 0; i < COUNT_OF(hidden); i++) {
        begin(2, 0);
        sim.weather.mtu = 8972;
        sim.weather.hidden_mtu = hidden[i];
        peer_send(node_connect(a, &b->addr), 2000);
        assert_true(sim_settle(SEC));
        assert_all_arrives(a, b);
        sim_end();
    }
}

static size_t largest_packet;

static void measure_packet(UNUSED const struct path *to, UNUSED const void *packet, size_t size)
{
    largest_packet = max_size(largest_packet, size);
}

TEST(packets_follow_the_mtu_down_and_up_again)
{
    static const size_t mtus[] = { 8972, 1272, 600, 4000, 8972 };
    begin(2, 0);
    sim.weather.mtu = mtus[0];
    sim.weather.tap = measure_packet;
    struct peer *to_b = node_connect(a, &b->addr);
    to_b->frame_size = 20000;
    for (size_t i = 0; i < COUNT_OF(mtus); i++) {
        sim.weather.mtu = mtus[i];
        largest_packet = 0;
        /* Too often for the flow to rest. */
        for (size_t turn = 0; turn < 300; turn++) {
            peer_send(to_b, 1);
            sim_run(10 * MSEC);
        }
        assert_int_equal(largest_packet, wire_align_down(mtus[i]));
        assert_all_arrives(a, b);
    }
    assert_int_equal(node_counter(a, "bytes_resent"), 0);
    sim_end();
}
