/* Calls that meet what the helper thread has left, and what a server keeps of its clients. */
#include "test/ofi/suite.h"

#include <malloc.h>
#include <unistd.h>

enum { KEY = 42, ABSENCE_MICROSECONDS = 100000 };

/* Memory that peers can reach makes the helper poll for b. */
static struct fid_mr *open_pair_with_helper(void)
{
    open_pair((struct wishes){});
    struct fid_mr *mr;
    assert_ok(fi_mr_reg(b->domain, blank(8), 8, FI_REMOTE_WRITE, 0, KEY, 0, &mr, nullptr));
    settle();
    return mr;
}

TEST(cancel_of_a_receive_that_ended_in_our_absence_does_nothing)
{
    struct fid_mr *mr = open_pair_with_helper();
    char *in[] = { blank(8), blank(8) };
    for (size_t i = 0; i < COUNT_OF(in); i++)
        assert_ok(fi_recv(b->ep, in[i], 8, nullptr, FI_ADDR_UNSPEC, in[i]));
    for (size_t i = 0; i < COUNT_OF(in); i++)
        assert_ok(fi_inject(a->ep, stamped(8, i + 1), 8, PEER));
    while (pattern_span(in[1], 8, 2) < 8)
        usleep(1000);
    assert_ok(fi_cancel(&b->ep->fid, in[0]));
    for (size_t i = 0; i < COUNT_OF(in); i++)
        expect_entry(b, in[i], FI_MSG | FI_RECV);
    assert_ok(fi_close(&mr->fid));
}

TEST(a_peer_that_left_in_our_absence_can_be_removed)
{
    struct fid_mr *mr = open_pair_with_helper();
    mallopt(M_PERTURB, 0x5a);
    node_close(a);
    usleep(ABSENCE_MICROSECONDS);
    assert_ok(fi_av_remove(b->av, &(fi_addr_t){ PEER }, 1, 0));
    expect_silence(b);
    mallopt(M_PERTURB, 0);
    assert_ok(fi_close(&mr->fid));
}

static void serve_a_client_that_has_left(void)
{
    struct fid_ep *client = endpoint_open(a, a->info, 0);
    assert_ok(fi_enable(client));
    char byte = 0;
    assert_ok(fi_sendmsg(client, &(struct fi_msg){ .addr = PEER, .context = &byte },
                         FI_DELIVERY_COMPLETE | FI_COMPLETION));
    expect_entry(a, &byte, FI_MSG | FI_SEND);
    assert_ok(fi_close(&client->fid));
    for (int naps = 0; naps < 10; naps++) {
        expect_silence(b);
        usleep(1000);
    }
    assert_ok(fi_recv(b->ep, &byte, 1, nullptr, FI_ADDR_UNSPEC, &byte));
    expect_entry(b, &byte, FI_MSG | FI_RECV);
}

TEST(a_server_keeps_nothing_of_clients_that_left_before_they_were_heard)
{
    enum { WARM_UP = 16, CLIENTS = 64, SLACK = 150 };
    open_pair((struct wishes){});
    size_t before = 0;
    for (int i = 0; i < WARM_UP + CLIENTS; i++) {
        if (i == WARM_UP)
            before = mallinfo2().uordblks;
        serve_a_client_that_has_left();
    }
    assert_in_range(mallinfo2().uordblks, 0, before + CLIENTS * SLACK);
}
