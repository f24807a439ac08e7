/* Peers that are stopped, that never close, or whose children outlive them. */
#include "test/messaging/ranks.h"

#include <malloc.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CLIENTS = 10000, CLIENTS_PER_PROCESS = 50 };

static void dismiss(skua_epaddr *peer, skua_err err UNUSED)
{
    skua_disconnect(peer, 0);
}

static bool has_lost(void *count)
{
    return me->errors >= *(unsigned *)count;
}

struct footprint {
    size_t heap, descriptors, mappings;
};

static struct footprint footprint_after(unsigned losses)
{
    assert_ok(skua_wait(me->ep, has_lost, &losses, SKUA_FOREVER));
    struct mallinfo2 heap = mallinfo2();
    return (struct footprint){ heap.uordblks + heap.hblkhd, count_descriptors(),
                               count_shared_mappings() };
}

/* Each leaves a message that is never received, and maps the server's memory. */
static void be_clients(void)
{
    for (unsigned i = 0; i < CLIENTS_PER_PROCESS; i++) {
        me = node_open();
        skua_epaddr *server = peer_at(0);
        uint64_t old;
        send_letter(server, numbered(1, 1000));
        assert_ok(skua_atomic(&(skua_atomic_op){
            { server, 0, 0 }, SKUA_UINT64, SKUA_OP_ADD, 1, &(uint64_t){ 1 }, .fetched = &old }));
        if (i % 2)
            leave_job();
    }
    _exit(0);
}

static void send_clients(unsigned count)
{
    for (unsigned i = 0; i < count; i += CLIENTS_PER_PROCESS) {
        pid_t child = fork();
        if (!child)
            be_clients();
        int status;
        assert_int_equal(waitpid(child, &status, 0), child);
        assert_int_equal(status, 0);
    }
}

static void serve_or_send_clients(void)
{
    if (rank) {
        barrier();
        barrier();
        send_clients(CLIENTS / 5);
        barrier();
        send_clients(CLIENTS - CLIENTS / 5);
        return;
    }
    join_job();
    me->on_error = dismiss;
    skua_mem *mem;
    assert_ok(skua_mem_alloc(
        me->ep, 8, &(skua_mem_opts){ sizeof(skua_mem_opts), .flags = SKUA_MEM_USE_KEY }, &mem));
    barrier();
    struct footprint early = footprint_after(CLIENTS / 5);
    barrier();
    struct footprint late = footprint_after(CLIENTS);
    assert_int_equal(*(uint64_t *)skua_mem_base(mem), CLIENTS);
    assert_int_equal(late.descriptors, early.descriptors);
    assert_int_equal(late.mappings, early.mappings);
    /* Pools keep the size of their busiest moment. A leak of 100 bytes a client would show. */
    assert_in_range(late.heap, 0, early.heap + (size_t)700 * KIB);
}

TEST(server_outlives_its_clients_with_a_flat_footprint, PROCESSES)
{
    setenv("SKUA_SPIN_USEC", "30", true);
    expect_a_silence();
    run_ranks(2, serve_or_send_clients);
}

static void outwait_a_stopped_peer(void)
{
    static pid_t stopped;
    join_job();
    skua_epaddr *peer = peer_at(!rank);
    if (rank) {
        stopped = getpid();
        assert_ok(skua_mq_send(&(skua_send){ peer, .data = &stopped, sizeof stopped }));
        raise(SIGSTOP);
        receive_letter(peer, numbered(1, LARGE));
    } else {
        assert_ok(
            skua_mq_recv(me->ep, &(skua_recv){ .buffer = &stopped, sizeof stopped }, nullptr));
        struct op *send = post_send(peer, numbered(1, LARGE));
        assert_err(skua_ep_flush(me->ep, 3 * SEC / 2), SKUA_ERR_TIMEOUT);
        assert_ok(skua_epaddr_error(peer));
        kill(stopped, SIGCONT);
        assert_ok(finish(await(send)));
    }
    leave_job();
}

TEST(stopped_process_is_not_taken_for_dead, LANES)
{
    setenv("SKUA_DEVICES", "all", true);
    setenv("SKUA_NET_TIMEOUT", "1", true);
    run_ranks(2, outwait_a_stopped_peer);
}

static void die_before_a_child(void)
{
    join_job();
    skua_epaddr *peer = peer_at(!rank);
    swap_letters(peer, 8);
    if (rank) {
        if (fork())
            raise(SIGKILL);
        barrier();
        _exit(0);
    }
    assert_err(skua_mq_recv(me->ep, &(skua_recv){ .match.source = peer }, nullptr),
               SKUA_ERR_PEER_DIED);
    barrier();
}

TEST(forked_child_does_not_hide_its_parents_death, PROCESSES)
{
    setenv("SKUA_NET_TIMEOUT", "never", true);
    expect_a_silence();
    run_ranks(2, die_before_a_child);
}
