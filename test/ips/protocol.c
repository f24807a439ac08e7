/* Usage: protocol [TESTS], a shell pattern. */
#include "test/ips/sim.h"

#include "psm/endpoint.h"
#include "ptl_ips/wire.h"
#include "test/support/unit.h"
#include <malloc.h>

#define TEST(name) static void name(UNUSED void **state)

static struct node *a, *b;

static void begin(size_t nodes, unsigned seed)
{
    sim_begin(nodes, seed);
    a = &sim.nodes[0];
    b = &sim.nodes[1];
}

static struct peer *begin_connected(void)
{
    begin(2, 0);
    struct peer *to_b = node_connect(a, &b->addr);
    peer_send(to_b, 1);
    assert_true(sim_settle(SEC));
    return to_b;
}

static void assert_all_arrives(const struct node *from, const struct node *to)
{
    assert_true(sim_settle(300 * SEC));
    sim_run(MSEC);
    const struct peer *sender = node_peer(from, to), *receiver = node_peer(to, from);
    assert_int_equal(sender->error, SKUA_OK);
    assert_non_null(receiver);
    assert_int_equal(receiver->received, sender->to_send);
}

static size_t bytes_allocated(void)
{
#ifdef __SANITIZE_ADDRESS__
    size_t __sanitizer_get_current_allocated_bytes(void);
    return __sanitizer_get_current_allocated_bytes();
#else
    struct mallinfo2 info = mallinfo2();
    return info.uordblks + info.hblkhd;
#endif
}

/* ---- Reliability ---- */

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

/* ---- Throughput, in simulated GB/s into a wire of 1.25 ---- */

static double throughput(size_t senders, nsec_t delay, size_t queue, unsigned loss)
{
    begin(senders + 1, 0);
    sim.weather =
        (struct weather){ .delay = delay, .loss = loss, .mtu = 1472, .rate = 1.25, .queue = queue };
    for (size_t i = 1; i <= senders; i++) {
        struct peer *peer = node_connect(&sim.nodes[i], &a->addr);
        peer->frame_size = 20000;
        peer_send(peer, 6400 / senders);
    }
    nsec_t start = sim.now;
    assert_true(sim_settle(10 * SEC));
    double rate = 6400.0 * 20000 / (double)(sim.now - start);
    print_message(
        "%zu to 1, %u us each way, %zu KiB of queue, %u%% loss: %.2f GB/s, %u overflows\n", senders,
        (unsigned)(delay / USEC), queue / KIB, loss, rate, (unsigned)sim.overflows);
    sim_end();
    return rate;
}

TEST(incast_keeps_the_throughput_of_one_sender)
{
    double one = throughput(1, 5 * USEC, 208UL * KIB, 0);
    assert_true(one > 1.1);
    assert_true(throughput(32, 5 * USEC, 208UL * KIB, 0) > 0.85 * one);
    assert_true(throughput(32, 5 * USEC, 64UL * KIB, 0) > 0.7 * one);
    assert_true(throughput(256, 5 * USEC, 208UL * KIB, 0) > 0.7 * one);
}

TEST(throughput_holds_under_delay_and_stray_loss)
{
    assert_true(throughput(1, 500 * USEC, MIB, 0) > 1);
    assert_true(throughput(1, MSEC, MIB, 0) > 0.8);
    assert_true(throughput(1, 5 * USEC, MIB, 1) > 1);
}

/* ---- Peers that compute, stop, die and return ---- */

TEST(a_peer_that_computes_for_minutes_is_alive_and_holds_a_bounded_amount)
{
    begin(2, 0);
    b->away = true;
    struct peer *to_b = node_connect(a, &b->addr);
    to_b->frame_size = 10000;
    peer_send(to_b, 5000);
    sim_run(600 * SEC);
    assert_int_equal(to_b->error, SKUA_OK);
    assert_in_range(to_b->sent * to_b->frame_size, MIB, WIRE_MAX_HELD + MIB);
    assert_in_range(node_counter(a, "probes_sent"), 1, 5 * 600);
    b->away = false;
    node_wake(b);
    assert_true(sim_settle(20 * MSEC));
    assert_all_arrives(a, b);
    sim_end();
}

TEST(what_a_peer_sent_before_it_left_outlasts_our_absence)
{
    begin(2, 0);
    b->away = true;
    struct peer *to_b = node_connect(a, &b->addr);
    to_b->frame_size = 100;
    peer_send(to_b, 20);
    assert_true(sim_settle(SEC));
    node_close(a);
    sim_run(100 * SEC);
    b->away = false;
    struct peer *to_a = node_connect(b, &a->addr);
    sim_run(MSEC);
    assert_int_equal(to_a->received, 20);
    assert_int_equal(to_a->error, SKUA_ERR_CLOSED);
    sim_end();
}

TEST(a_killed_peer_is_reported_within_a_second)
{
    for (nsec_t idle = 0; idle < 2 * SEC; idle += 130 * MSEC) {
        struct peer *to_b = begin_connected();
        sim_run(idle);
        node_crash(b);
        sim_run(SEC);
        assert_int_equal(to_b->error, SKUA_ERR_PEER_DIED);
        sim_end();
    }
}

TEST(silence_is_reported_after_the_timeout_and_a_shorter_outage_heals)
{
    struct peer *to_b = begin_connected();
    sim.weather.cut = true;
    peer_send(to_b, 100);
    sim_run(59 * SEC);
    sim.weather.cut = false;
    assert_all_arrives(a, b);
    sim.weather.cut = true;
    sim_run(59 * SEC);
    assert_int_equal(to_b->error, SKUA_OK);
    sim_run(2 * SEC);
    assert_int_equal(to_b->error, SKUA_ERR_PEER_DIED);
    assert_contains(explanation(), "SKUA_NET_TIMEOUT");
    sim_end();
}

static void stay_in_a_debugger(size_t frames, size_t frame_size)
{
    begin(2, 0);
    sim.patience = NEVER;
    node_crash(a);
    node_start(a);
    struct peer *to_b = node_connect(a, &b->addr);
    sim_run(SEC);
    b->stopped = sim.weather.cut = true;
    to_b->frame_size = frame_size;
    peer_send(to_b, frames);
    sim_run(SEC);
    size_t before = bytes_allocated();
    sim_run(3600 * SEC);
    assert_true(bytes_allocated() < before + 64UL * KIB);
    b->stopped = sim.weather.cut = false;
    node_wake(b);
    assert_all_arrives(a, b);
    sim_end();
}

TEST(with_no_timeout_a_peer_may_stay_in_a_debugger)
{
    stay_in_a_debugger(100, 0);
    stay_in_a_debugger(1, 64); /* Which every probe repeats. */
}

TEST(a_job_that_is_stopped_as_a_whole_goes_on)
{
    struct peer *to_b = begin_connected();
    b->stopped = sim.weather.cut = true;
    peer_send(to_b, 100);
    sim_run(SEC);
    a->stopped = true;
    sim_run(3600 * SEC);
    a->stopped = false;
    node_wake(a);
    sim_run(SEC);
    b->stopped = sim.weather.cut = false;
    assert_all_arrives(a, b);
    sim_end();
}

static void stop_for_an_hour(UNUSED const struct path *to, UNUSED const void *packet,
                             UNUSED size_t size)
{
    sim.now += 3600 * SEC;
    sim.weather.tap = nullptr;
}

/* A signal takes effect as a system call returns, so this is where a busy process stops. */
TEST(a_job_that_is_stopped_in_the_middle_of_a_poll_goes_on)
{
    struct peer *to_b = begin_connected();
    b->stopped = sim.weather.cut = true;
    peer_send(to_b, 100);
    sim_run(SEC);
    sim.weather.tap = stop_for_an_hour;
    sim_run(SEC);
    assert_null(sim.weather.tap);
    sim_run(SEC);
    b->stopped = sim.weather.cut = false;
    assert_all_arrives(a, b);
    sim_end();
}

TEST(a_new_endpoint_on_the_same_port_ends_the_old_connection)
{
    struct peer *to_old = begin_connected();
    struct ptl_addr old = b->addr;
    node_crash(b);
    node_start(b);
    peer_send(to_old, 1);
    peer_send(node_connect(b, &a->addr), 5);
    assert_all_arrives(b, a);
    assert_int_equal(to_old->error, SKUA_ERR_PEER_DIED);
    to_old = node_connect(a, &old);
    sim_run(MSEC);
    assert_int_equal(to_old->error, SKUA_ERR_UNREACHABLE);
    sim_end();
}

TEST(a_peer_that_restarts_with_the_same_epid_starts_afresh)
{
    struct peer *to_old = begin_connected();
    uint64_t epid = b->addr.epid;
    node_crash(b);
    node_start(b);
    b->addr.epid = epid;
    peer_send(node_connect(b, &a->addr), 5);
    assert_all_arrives(b, a);
    assert_int_not_equal(to_old->error, SKUA_OK);
    assert_int_equal(to_old->received, 0);
    sim_end();
}

TEST(reconnecting_never_mixes_two_connections)
{
    for (unsigned seed = 0; seed < 200; seed++) {
        begin(2, seed);
        sim.weather =
            (struct weather){ .jitter = 3 * MSEC, .loss = 20, .repeats = 20, .mtu = 1472 };
        for (size_t turn = 0; turn < 10; turn++) {
            bool from_a = rng_one_in(&sim.rng, 2);
            struct peer *peer = node_connect(from_a ? a : b, from_a ? &b->addr : &a->addr);
            peer_send(peer, 5);
            sim_run(rng_size(&sim.rng, 26));
            if (peer->link)
                peer_hang_up(peer);
        }
        sim_run(5 * SEC);
        peer_send(node_connect(a, &b->addr), 5);
        assert_all_arrives(a, b);
        sim_end();
    }
}

TEST(closing_is_told_from_dying_despite_loss)
{
    for (unsigned lost = 0; lost < 1 << 6; lost++) {
        begin_connected();
        sim.weather.drop_mask = lost;
        struct peer *to_a = node_peer(b, a);
        node_close(a);
        sim_run(2 * SEC);
        assert_int_equal(to_a->error, SKUA_ERR_CLOSED);
        sim_end();
    }
}

TEST(a_caller_that_the_engine_turns_away_is_told)
{
    begin(2, 0);
    b->hostile = true;
    struct peer *to_b = node_connect(a, &b->addr);
    sim_run(MSEC);
    assert_int_equal(to_b->error, SKUA_ERR_CLOSED);
    sim_end();
}

TEST(a_caller_finds_the_one_address_that_works)
{
    begin(5, 0);
    const uint32_t stranger_silent_dead_right[] = { 3, 4, 5, 2 };
    sim.nodes[3].stopped = true;
    node_crash(&sim.nodes[4]);
    struct ptl_addr addr = b->addr;
    memcpy(addr.network, stranger_silent_dead_right, sizeof stranger_silent_dead_right);
    peer_send(node_connect(a, &addr), 5);
    assert_true(sim_settle(50 * MSEC));
    assert_all_arrives(a, b);
    assert_true(list_empty(&sim.nodes[2].peers));
    sim_end();
}

/* ---- Admission ---- */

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

/* ---- Scale ---- */

TEST(an_idle_peer_takes_under_512_bytes)
{
    enum { PEERS = 100000, ENGINE_OVERHEAD = 32 };
    begin(PEERS + 1, 0);
    for (size_t i = 1; i <= PEERS; i++) {
        struct peer *peer = node_connect(a, &sim.nodes[i].addr);
        peer->frame_size = 100;
        peer_send(peer, 1);
    }
    a->has_frames = false;
    assert_true(sim_settle(10 * SEC));
    sim_run(200 * MSEC);
    for (size_t i = 1; i <= PEERS; i++) {
        assert_int_equal(node_peer(&sim.nodes[i], a)->received, 1);
        node_crash(&sim.nodes[i]);
    }
    size_t with = bytes_allocated();
    list_each (link, &a->peers)
        with -= malloc_usable_size(container_of(link, struct peer, in_node));
    node_crash(a);
    size_t transport = (with - bytes_allocated()) / PEERS;
    size_t engine = sizeof(skua_epaddr) + ENGINE_OVERHEAD;
    print_message("%zu bytes in the transport and %zu in the engine\n", transport, engine);
    assert_in_range(transport + engine, engine + 1, 511);
    sim_end();
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_frame_arrives_once_in_any_weather),
        cmocka_unit_test(crossed_calls_survive_every_loss_of_the_first_packets),
        cmocka_unit_test(a_hole_is_mended_without_a_timeout_and_nothing_else_is_resent),
        cmocka_unit_test(a_lost_tail_is_probed_for_within_a_millisecond),
        cmocka_unit_test(answers_carry_the_acknowledgements),
        cmocka_unit_test(a_lone_frame_leaves_at_once_and_a_burst_shares_packets),
        cmocka_unit_test(a_path_that_silently_drops_large_packets_still_works),
        cmocka_unit_test(packets_follow_the_mtu_down_and_up_again),
        cmocka_unit_test(incast_keeps_the_throughput_of_one_sender),
        cmocka_unit_test(throughput_holds_under_delay_and_stray_loss),
        cmocka_unit_test(a_peer_that_computes_for_minutes_is_alive_and_holds_a_bounded_amount),
        cmocka_unit_test(what_a_peer_sent_before_it_left_outlasts_our_absence),
        cmocka_unit_test(a_killed_peer_is_reported_within_a_second),
        cmocka_unit_test(silence_is_reported_after_the_timeout_and_a_shorter_outage_heals),
        cmocka_unit_test(with_no_timeout_a_peer_may_stay_in_a_debugger),
        cmocka_unit_test(a_job_that_is_stopped_as_a_whole_goes_on),
        cmocka_unit_test(a_job_that_is_stopped_in_the_middle_of_a_poll_goes_on),
        cmocka_unit_test(a_new_endpoint_on_the_same_port_ends_the_old_connection),
        cmocka_unit_test(a_peer_that_restarts_with_the_same_epid_starts_afresh),
        cmocka_unit_test(reconnecting_never_mixes_two_connections),
        cmocka_unit_test(closing_is_told_from_dying_despite_loss),
        cmocka_unit_test(a_caller_that_the_engine_turns_away_is_told),
        cmocka_unit_test(a_caller_finds_the_one_address_that_works),
        cmocka_unit_test(a_caller_with_the_wrong_secret_is_refused_at_once),
        cmocka_unit_test(cut_or_altered_packets_are_counted_and_allocate_nothing),
        cmocka_unit_test(a_replayed_connection_is_not_admitted),
        cmocka_unit_test(a_bounce_that_does_not_quote_the_id_is_ignored),
        cmocka_unit_test(an_idle_peer_takes_under_512_bytes),
    };
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
