/* What needs the stand-in's devices. */
#include "test/rdma/lab.h"

TEST(an_offered_message_follows_its_call_to_udp, ANY)
{
    setenv("SKUA_DEVICES", "verbs,udp", true);
    setenv("SKUA_NET_TIMEOUT", "2", true);
    struct node *a = node_open_on("rxea1,lo"), *b = node_open_on("deaf,lo");
    skua_epaddr *to_b = dial(a, b);
    assert_string_equal(skua_epaddr_transport(to_b), "verbs");
    struct op *send = post_send(to_b, numbered(0, MIB));
    struct op *recv = post_recv(b, any_tag(NULL), MIB);
    assert_ok(finish(send));
    expect_letter(recv, skua_epaddr_find(b->ep, a->epid), numbered(0, MIB));
    assert_string_equal(skua_epaddr_transport(to_b), "udp");
}
