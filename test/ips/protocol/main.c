/* Usage: protocol [TESTS], a shell pattern. */
#include "test/ips/protocol/suite.h"

#include <malloc.h>

struct node *a, *b;

void begin(size_t nodes, unsigned seed)
{
    sim_begin(nodes, seed);
    a = &sim.nodes[0];
    b = &sim.nodes[1];
}

struct peer *begin_connected(void)
{
    begin(2, 0);
    struct peer *to_b = node_connect(a, &b->addr);
    peer_send(to_b, 1);
    assert_true(sim_settle(SEC));
    return to_b;
}

void assert_all_arrives(const struct node *from, const struct node *to)
{
    assert_true(sim_settle(300 * SEC));
    sim_run(MSEC);
    const struct peer *sender = node_peer(from, to), *receiver = node_peer(to, from);
    assert_int_equal(sender->error, SKUA_OK);
    assert_non_null(receiver);
    assert_int_equal(receiver->received, sender->to_send);
}

size_t bytes_allocated(void)
{
#ifdef __SANITIZE_ADDRESS__
    size_t __sanitizer_get_current_allocated_bytes(void);
    return __sanitizer_get_current_allocated_bytes();
#else
    struct mallinfo2 info = mallinfo2();
    return info.uordblks + info.hblkhd;
#endif
}

int main(int argc, char **argv)
{
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cases_run("protocol", nullptr, nullptr) != 0;
}
