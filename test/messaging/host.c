/* What shared memory needs of its host: one user, descriptors, and NUMA nodes. */
#include "ptl_am/placement.h"
#include "test/messaging/letter.h"

#include <numaif.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

static void become(uid_t user)
{
    if (seteuid(user) < 0)
        skip_because("only root can act as another user");
    prctl(PR_SET_DUMPABLE, 1);
}

/* A socket remembers who listened or connected, so one process can play both users. */
TEST(another_user_is_neither_dialled_nor_admitted, LANES)
{
    uid_t me = geteuid();
    struct node *a = node_open(), *b = node_open(), *c = node_open();
    skua_epaddr *peer, *to_b = dial(a, b);
    assert_ok(skua_mq_try_send(to_b, tag_of(1), nullptr, 0));
    become(me + 1);
    assert_err(skua_connect(c->ep, &b->addr, &peer), SKUA_ERR_UNREACHABLE);
    assert_contains(skua_last_error(), "belongs to user");
    expect_loss(a, to_b, SKUA_ERR_UNREACHABLE);
    become(me);
    assert_true(counter_sum(b, "turned_away") > 0);
    assert_null(skua_epaddr_find(b->ep, a->epid));
    assert_err(skua_mq_probe(b->ep, &(skua_match){}, nullptr), SKUA_AGAIN);
}

/* Allows one more descriptor each time, so that each step of admitting a peer fails once. */
TEST(peer_is_told_when_there_is_no_descriptor_for_it, LANES)
{
    struct rlimit usual;
    getrlimit(RLIMIT_NOFILE, &usual);
    struct node *a = node_open(), *b = node_open();
    unsigned spare = 0;
    capture_stderr();
    for (skua_err err = SKUA_ERR_UNREACHABLE; err; spare++) {
        assert_err(err, SKUA_ERR_UNREACHABLE);
        struct op *send = post_send(dial(a, b), (struct letter){ .flags = SKUA_MQ_SYNC });
        int lowest_free = dup(STDERR_FILENO);
        close(lowest_free);
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ (rlim_t)lowest_free + spare, usual.rlim_max });
        for (uint64_t before = counter_sum(b, "turned_away");
             counter_sum(b, "turned_away") == before && !skua_epaddr_find(b->ep, a->epid);)
            skua_poll(b->ep);
        setrlimit(RLIMIT_NOFILE, &usual);
        if (skua_epaddr_find(b->ep, a->epid))
            assert_ok(finish(post_recv(b, any_tag(nullptr), 0)));
        err = finish(send);
    }
    const char *said = captured_stderr();
    assert_contains(said, "ulimit -n");
    assert_true(spare > 2);
}

TEST(placement_prefers_the_node_that_it_is_given, LANES)
{
    enum { SIZE = 64 * KIB, NODES = 1024, WORD_BITS = 8 * sizeof(long) };
    void *memory = mmap(nullptr, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(memory, MAP_FAILED);
    int policy;
    unsigned long nodes[NODES / WORD_BITS];
    if (syscall(SYS_get_mempolicy, &policy, nodes, NODES, memory, MPOL_F_ADDR) < 0)
        skip_because("this kernel has no memory policies, or a filter hides them");
    assert_int_equal(policy, MPOL_DEFAULT);
    assert_false(placement_prefer(memory, SIZE, 0));

    uint8_t here = placement_here();
    assert_true(placement_prefer(memory, SIZE, here));
    assert_int_equal(syscall(SYS_get_mempolicy, &policy, nodes, NODES, memory, MPOL_F_ADDR), 0);
    assert_int_equal(policy, MPOL_PREFERRED);
    assert_int_equal(nodes[(here - 1) / WORD_BITS], 1UL << (here - 1) % WORD_BITS);
    munmap(memory, SIZE);
}
