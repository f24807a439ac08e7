/* Throughput, in simulated GB/s into a wire of 1.25. */
#include "test/ips/protocol/suite.h"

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
