/* Peers that compute, stop, die and return. */
#include "test/ips/protocol/suite.h"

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
