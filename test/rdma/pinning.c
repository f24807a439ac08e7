/* What only a kernel's own pinning can show. */
#include "test/rdma/lab.h"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* The limit does not bind root, and a device takes no change of user once it is open. */
static void become_nobody(void)
{
    enum { NOBODY = 65534 };
    assert_int_equal(seteuid(NOBODY), 0);
}

static void limit_locked_memory(rlim_t size)
{
    assert_int_equal(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ size, RLIM_INFINITY }), 0);
}

TEST(messages_are_copied_where_locked_memory_runs_out, ANY)
{
    /* Room for a few pieces, for the sender's first, and for none. */
    static const size_t room[] = { 7 * MIB / 2, 3 * MIB / 2, 0 };
    become_nobody();
    struct pair pair = pair_on_rails(1);
    pass_letter(&pair, numbered(0, MIB));
    size_t pinned = pinned_bytes();
    for (size_t i = 0; i < COUNT_OF(room); i++) {
        limit_locked_memory(pinned + room[i]);
        uint64_t refused = counter_sum(pair.a, "_refused") + counter_sum(pair.b, "_refused");
        pass_letter(&pair, numbered(i, LARGE));
        assert_true(counter_sum(pair.a, "_refused") + counter_sum(pair.b, "_refused") > refused);
        assert_int_equal(pinned_bytes(), pinned);
    }
}

TEST(a_few_pieces_are_pinned_at_a_time_and_fit_the_usual_limit, ANY)
{
    /* As root, since the two ends share a process. Each may pin a quarter of its limit. */
    limit_locked_memory(8 * MIB);
    struct pair pair = pair_on_rails(1);
    size_t pinned = pinned_bytes();
    struct shipment shipment;
    shipment_start(&shipment, &pair, map_at(nullptr, HUGE), map_at(nullptr, HUGE), HUGE);
    while (!skua_mq_test(&shipment.recv))
        if (poll_all())
            assert_in_range(pinned_bytes() - pinned, 0, 4 * MIB);
    shipment_finish(&shipment);
    assert_counter(pair.b, "rdma_read_bytes", HUGE);
}

/* Were the pages shared with the child, the parent's writes would move it to new ones. */
TEST(a_fork_leaves_the_parent_its_registered_pages, ANY)
{
    struct pair pair = pair_on_rails(1);
    void *from = map_at(nullptr, MIB), *into = map_at(nullptr, MIB);
    register_memory(pair.a, from, MIB);
    register_memory(pair.b, into, MIB);
    ship(&pair, from, into, MIB);
    int gate[2];
    assert_int_equal(pipe(gate), 0);
    pid_t child = fork();
    if (child == 0) {
        close(gate[1]);
        _exit((int)read(gate[0], from, 1));
    }
    memset(into, 0, MIB);
    ship(&pair, from, into, MIB);
    assert_counter(pair.b, "rdma_read_bytes", 2 * MIB);
    close(gate[0]);
    close(gate[1]);
    assert_int_equal(waitpid(child, nullptr, 0), child);
    ship(&pair, from, into, MIB);
}
