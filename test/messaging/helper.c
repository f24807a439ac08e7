/* What goes on while the application makes no call. */
#include "psm/endpoint.h"
#include "test/messaging/letter.h"

enum { REPLIES = 50 };

static HANDLER(reply_at_length)
{
    static const char reply[SKUA_AM_MAX_PAYLOAD];
    ++*(unsigned *)context;
    assert_ok(skua_am_reply(token, &(skua_am){ 2, .payload = reply, .length = sizeof reply }));
}

static HANDLER(count_reply)
{
    assert_int_equal(length, SKUA_AM_MAX_PAYLOAD);
    ++*(unsigned *)context;
}

/* Twice, so that the helper is once started and once woken. */
TEST(queued_replies_leave_while_the_application_is_away, PEERS | MAILBOX)
{
    struct pair pair = pair_open();
    unsigned requests, replies;
    skua_am_register(pair.b->ep, 1, reply_at_length, &requests);
    skua_am_register(pair.a->ep, 2, count_reply, &replies);
    for (int round = 0; round < 2; round++) {
        requests = replies = 0;
        for (unsigned i = 0; i < REPLIES; i++)
            assert_ok(skua_am_request(pair.to_b, &(skua_am){ .handler = 1 }));
        while (requests < REPLIES)
            skua_poll(pair.b->ep);
        while (replies < REPLIES)
            skua_poll(pair.a->ep);
        nap();
    }
}

static atomic_uint tendings;

static nsec_t tend_thrice(struct ptl *ptl UNUSED)
{
    return ++tendings % 3 ? clock_now() + MSEC : NEVER;
}

TEST(transport_is_tended_for_as_long_as_it_asks, ONCE)
{
    static struct ptl_ops ops;
    skua_ep *ep = node_open()->ep;
    struct ptl *ptl = ep->ports[0].ptl;
    ops = *ptl->ops;
    ops.tend = tend_thrice;
    ptl->ops = &ops;
    for (unsigned round = 1; round <= 2; round++) {
        skua_ep_lock(ep);
        ptl_need_tending(ptl);
        skua_ep_unlock(ep);
        while (tendings < 3 * round)
            nap();
        nap();
        assert_int_equal(tendings, 3 * round);
    }
}
