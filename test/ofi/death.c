/* A peer that is killed. */
#include "test/ofi/suite.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

[[noreturn]] static void answer_until_killed(int channel)
{
    struct node *node = node_open((struct wishes){});
    assert_int_equal(write(channel, node->name, ADDRESS_SIZE), ADDRESS_SIZE);
    fi_cq_sread(node->cq, blank(64), 1, nullptr, 60000);
    _exit(1);
}

/* A child must leave its parent's endpoints alone, so it starts before there are any. */
static pid_t start_victim(char *name)
{
    int channel[2];
    assert_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, channel));
    pid_t child = fork();
    if (child == 0)
        answer_until_killed(channel[1]);
    close(channel[1]);
    assert_int_equal(read(channel[0], name, ADDRESS_SIZE), ADDRESS_SIZE);
    close(channel[0]);
    return child;
}

TEST(killed_peer_fails_its_own_operations_and_no_others)
{
    char name[ADDRESS_SIZE];
    pid_t child = start_victim(name);
    open_pair((struct wishes){ .tx_flags = FI_DELIVERY_COMPLETE });
    fi_addr_t victim = introduce(b, name);
    assert_ok(fi_send(b->ep, nullptr, 0, nullptr, victim, b));
    expect_entry(b, b, FI_MSG | FI_SEND);
    assert_ok(kill(child, SIGSTOP));
    assert_int_equal(waitpid(child, nullptr, WUNTRACED), child);

    char *bytes = blank(LARGE), *bystander = blank(8), ended[5] = "";
    assert_ok(fi_recv(b->ep, bystander, 8, nullptr, PEER, bystander));
    assert_ok(fi_recv(b->ep, blank(8), 8, nullptr, victim, ended));
    assert_ok(fi_send(b->ep, bytes, 8, nullptr, victim, ended + 1));
    assert_ok(fi_send(b->ep, bytes, LARGE, nullptr, victim, ended + 2));
    assert_ok(fi_write(b->ep, bytes, 8, nullptr, victim, 0, 1, ended + 3));
    assert_ok(fi_read(b->ep, blank(8), 8, nullptr, victim, 0, 1, ended + 4));
    capture_stderr();
    assert_ok(kill(child, SIGKILL));
    assert_int_equal(waitpid(child, nullptr, 0), child);
    for (size_t i = 0; i < sizeof ended; i++) {
        struct fi_cq_err_entry entry = {};
        assert_fails(fi_cq_sread(b->cq, blank(64), 1, nullptr, -1), FI_EAVAIL);
        assert_int_equal(fi_cq_readerr(b->cq, &entry, 0), 1);
        assert_int_equal(entry.err, FI_ECONNRESET);
        ++*(char *)entry.op_context;
    }
    assert_contains(captured_stderr(), "lost peer");
    assert_memory_equal(ended, "\1\1\1\1\1", sizeof ended);
    assert_int_equal(fi_cntr_readerr(b->cntr), 4);
    assert_fails(fi_inject(b->ep, nullptr, 0, victim), FI_ECONNRESET);

    START(fi_inject(a->ep, stamped(8, 1), 8, PEER));
    expect_entry(b, bystander, FI_MSG | FI_RECV);
    assert_stamped(bystander, 8, 1);
}
