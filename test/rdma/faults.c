/* Rails that are cut, packets that are lost, and peers that go away in mid-transfer. */
#include "test/rdma/lab.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static bool both_rails_carry(const struct pair *pair, void *from, void *into)
{
    uint64_t first = counter_sum(pair->b, "rdma_rail0"),
             second = counter_sum(pair->b, "rdma_rail1");
    ship(pair, from, into, LARGE);
    return counter_sum(pair->b, "rdma_rail0") > first &&
           counter_sum(pair->b, "rdma_rail1") > second;
}

TEST(a_message_stripes_over_both_rails, ANY)
{
    /* The ends list their ports in different orders, as ranks on different sockets do. */
    struct node *a = node_open_on("rxea1,rxea2");
    struct pair pair = pair_of(a, node_open_on("rxeb2,rxeb1"));
    void *from = map_at(nullptr, LARGE), *into = map_at(nullptr, LARGE);
    while (!both_rails_carry(&pair, from, into))
        continue;
    register_memory(pair.a, from, LARGE);
    register_memory(pair.b, into, LARGE);
    assert_true(both_rails_carry(&pair, from, into));
    assert_counter(pair.b, "rdma_failures", 0);
    assert_counter(pair.b, "rdma_lanes_broken", 0);
}

static void survive(const char *cut)
{
    struct pair pair = pair_on_rails(2);
    void *from = map_at(nullptr, HUGE), *into = map_at(nullptr, HUGE);
    while (!both_rails_carry(&pair, from, into))
        continue;
    uint64_t read = counter_sum(pair.b, "rdma_read_bytes");
    uint64_t doorbells = counter_sum(pair.b, "rdma_doorbells");
    /* The first piece sets off, and nobody answers for the later ones until the rail is cut. */
    skua_ep_lock(pair.a->ep);
    struct shipment shipment;
    shipment_start(&shipment, &pair, from, into, HUGE);
    while (counter_sum(pair.b, "rdma_doorbells") == doorbells)
        skua_poll(pair.b->ep);
    shell(cut);
    skua_ep_unlock(pair.a->ep);
    shipment_finish(&shipment);
    ship(&pair, from, into, LARGE);
    assert_counter(pair.b, "rdma_read_bytes", read + HUGE + LARGE);
    assert_true(counter_sum(pair.b, "rdma_lanes_broken"));

    mend_links();
    while (!both_rails_carry(&pair, from, into))
        nap();
}

TEST(when_the_first_rail_falls_silent_the_other_goes_on, ANY)
{
    survive("for link in a1 b1; do tc qdisc replace dev $link root netem loss 100%; done");
}

TEST(when_a_port_goes_down_the_other_goes_on, ANY)
{
    survive("ip link set a2 down");
}

TEST(when_2_percent_are_lost_messages_still_go_by_rdma, ANY)
{
    enum { COUNT = 4, SIZE = MIB + 100 };
    struct pair pair = pair_on_rails(1), back = reversed(pair);
    shell("for link in a1 b1; do tc qdisc replace dev $link root netem loss 2%; done");
    for (size_t i = 0; i < COUNT; i++)
        pass_letter(i % 2 ? &pair : &back, numbered(i, SIZE));
    mend_links();
    assert_true(counter_sum(pair.a, "rdma_read_bytes") + counter_sum(pair.b, "rdma_read_bytes") >=
                COUNT / 2 * SIZE);
}

TEST(nothing_lands_in_a_buffer_after_a_disconnect, ANY)
{
    struct pair pair = pair_on_rails(1);
    size_t pinned = pinned_bytes();
    char *into = map_at(nullptr, HUGE);
    struct shipment shipment;
    shipment_start(&shipment, &pair, map_at(nullptr, HUGE), into, HUGE);
    POLL_UNTIL(counter_sum(pair.b, "rdma_doorbells") > 1);
    skua_disconnect(pair.to_a, 0);
    POLL_UNTIL(skua_mq_test(&shipment.recv));
    assert_err(shipment.recv.status.error, SKUA_ERR_CLOSED);
    pattern_fill(into, HUGE, 0);
    POLL_UNTIL(skua_mq_test(&shipment.send));
    assert_err(shipment.send.status.error, SKUA_ERR_CLOSED);
    assert_int_equal(pattern_span(into, HUGE, 0), HUGE);
    assert_int_equal(pinned_bytes(), pinned);
}

/* Each end sends and receives more than there is time for. Untouched pages cost nothing. */
static void start_endless_exchange(skua_epaddr *peer, skua_req *send, skua_req *recv)
{
    enum { SIZE = 512 * MIB };
    assert_ok(skua_mq_irecv(skua_epaddr_ep(peer),
                            &(skua_recv){ any_tag(peer), map_at(nullptr, SIZE), .capacity = SIZE },
                            recv));
    assert_ok(skua_mq_isend(&(skua_send){ peer, tag_of(0), map_at(nullptr, SIZE), .length = SIZE },
                            send));
}

static skua_epaddr *meet(struct node *me, int channel)
{
    struct node other;
    assert_int_equal(write(channel, &me->addr, sizeof me->addr), sizeof me->addr);
    assert_int_equal(read(channel, &other.addr, sizeof other.addr), sizeof other.addr);
    close(channel);
    skua_epaddr *peer = dial(me, &other);
    settle(me, peer);
    return peer;
}

TEST(a_peer_that_is_killed_in_mid_transfer_fails_only_its_own_messages, ANY)
{
    setenv("SKUA_NET_TIMEOUT", "3", true);
    int channel[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, channel), 0);
    pid_t victim = fork();
    close(channel[!victim]);
    struct node *me = node_open_on(victim ? "rxea1" : "rxeb1");
    size_t pinned = pinned_bytes();
    skua_epaddr *peer = meet(me, channel[!!victim]);
    skua_req send, recv;
    start_endless_exchange(peer, &send, &recv);
    if (!victim) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        for (;;)
            poll_all();
    }
    POLL_UNTIL(counter_sum(me, "rdma_read_bytes"));
    kill(victim, SIGKILL);
    assert_int_equal(waitpid(victim, nullptr, 0), victim);
    assert_err(skua_mq_wait(me->ep, &recv, SKUA_FOREVER), SKUA_ERR_PEER_DIED);
    assert_err(skua_mq_wait(me->ep, &send, SKUA_FOREVER), SKUA_ERR_PEER_DIED);
    assert_int_equal(pinned_bytes(), pinned);
    assert_counter(me, "rdma_pairs_destroyed", counter_sum(me, "rdma_pairs_made"));

    uint64_t read = counter_sum(me, "rdma_read_bytes");
    struct pair next = pair_of(node_open_on("rxeb1"), me);
    pass_letter(&next, numbered(1, LARGE));
    assert_counter(me, "rdma_read_bytes", read + LARGE);
}
