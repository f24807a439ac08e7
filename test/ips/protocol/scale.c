/* The cost of many peers. */
#include "test/ips/protocol/suite.h"

#include <malloc.h>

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
