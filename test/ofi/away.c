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

/* A new endpoint of a's, which b does not know, and of which b now holds a message. */
static struct fid_ep *call_as_a_client(void)
{
    struct fid_ep *client = endpoint_open(a, a->info, 0);
    assert_ok(fi_enable(client));
    assert_ok(fi_tsendmsg(client, &(struct fi_msg_tagged){ .addr = PEER, .context = client },
                          FI_DELIVERY_COMPLETE | FI_COMPLETION));
    expect_entry(a, client, FI_TAGGED | FI_SEND);
    return client;
}

static void leave(struct fid_ep *client)
{
    assert_ok(fi_close(&client->fid));
    for (int naps = 0; naps < 10; naps++) {
        expect_silence(b);
        usleep(1000);
    }
}

static void receive_call(uint64_t flags, struct fi_context *context)
{
    const struct fi_msg_tagged call = { .addr = FI_ADDR_UNSPEC, .context = context };
    assert_ok(fi_trecvmsg(b->ep, &call, flags | FI_COMPLETION));
    expect_entry(b, context, FI_TAGGED | FI_RECV);
}

TEST(a_claimed_message_outlives_a_client)
{
    struct fi_context claim;
    open_pair((struct wishes){});
    mallopt(M_PERTURB, 0x5a);
    struct fid_ep *client = call_as_a_client();
    receive_call(FI_PEEK | FI_CLAIM, &claim);
    leave(client);
    leave(call_as_a_client());
    receive_call(FI_CLAIM, &claim);
    receive_call(0, &claim);
    mallopt(M_PERTURB, 0);
}

TEST(a_server_keeps_nothing_of_clients_that_left_before_they_were_heard)
{
    enum { WARM_UP = 16, CLIENTS = 64, SLACK = 150 };
    open_pair((struct wishes){});
    size_t before = 0;
    for (int i = 0; i < WARM_UP + CLIENTS; i++) {
        if (i == WARM_UP)
            before = mallinfo2().uordblks;
        leave(call_as_a_client());
        receive_call(0, &(struct fi_context){});
    }
    assert_in_range(mallinfo2().uordblks, 0, before + CLIENTS * SLACK);
}
