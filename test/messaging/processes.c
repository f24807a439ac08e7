/* Peers in other processes, which may sleep, compute, die or lack a system call. */
#include "test/messaging/ranks.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

static void converse(void)
{
    join_job();
    skua_epaddr *peer = peer_at(!rank);
    for (unsigned round = 0; round < 3; round++) {
        EACH_TYPICAL_SIZE (size) {
            (rank ? receive_letter : send_letter)(peer, numbered(round, size));
            (rank ? send_letter : receive_letter)(peer, numbered(round, size));
            swap_letters(peer, size);
        }
    }
    leave_job();
}

TEST(processes_exchange_every_kind_of_message, PROCESSES)
{
    run_ranks(2, converse);
}

static void send_and_close_unseen(void)
{
    join_job();
    if (rank == 0) {
        for (unsigned i = 0; i < 20; i++)
            send_letter(peer_at(1), numbered(i, 10 * i));
        leave_job();
    }
    barrier();
    for (unsigned i = 0; rank == 1 && i < 20; i++) {
        struct op *recv = await(post_recv(me, any_tag(nullptr), 200));
        expect_letter(recv, recv->status.peer, numbered(i, 10 * i));
    }
}

TEST(close_delivers_to_a_peer_that_never_polled, PROCESSES | MAILBOX)
{
    run_ranks(2, send_and_close_unseen);
}

static void outlive_a_peer(void)
{
    join_job();
    for (unsigned other = 0; other < ranks; other++)
        if (other != rank)
            swap_letters(peer_at(other), 100);
    if (rank == 2) {
        for (unsigned other = 0; other < 2; other++) {
            send_letter(peer_at(other), numbered(1, 50));
            post_send(peer_at(other), numbered(2, LARGE));
        }
        swap_letters(peer_at(0), 7);
        swap_letters(peer_at(1), 7);
        barrier();
        nap();
        raise(SIGKILL);
    }
    skua_epaddr *victim = peer_at(2);
    swap_letters(victim, 7);
    struct op *recv = post_recv_of(me, victim, numbered(3, 8));
    struct op *send = post_send(victim, numbered(4, LARGE));
    barrier();
    assert_err(finish(await(recv)), SKUA_ERR_PEER_DIED);
    assert_err(finish(await(send)), SKUA_ERR_PEER_DIED);
    assert_err(skua_epaddr_error(victim), SKUA_ERR_PEER_DIED);
    assert_err(me->last_error, SKUA_ERR_PEER_DIED);
    assert_ptr_equal(me->last_error_peer, victim);
    receive_letter(victim, numbered(1, 50));
    assert_err(skua_mq_send(&(skua_send){ .to = victim }), SKUA_ERR_PEER_DIED);
    char byte;
    skua_recv unfinished = { any_tag(victim), &byte, .capacity = 1 };
    assert_err(skua_mq_recv(me->ep, &unfinished, nullptr), SKUA_ERR_PEER_DIED);
    swap_letters(peer_at(!rank), LARGE);
    leave_job();
}

TEST(killed_peer_fails_its_operations_while_others_go_on, PROCESSES)
{
    expect_a_silence();
    run_ranks(3, outlive_a_peer);
}

static void *die_soon(void *arg)
{
    nap();
    raise(SIGKILL);
    return arg;
}

/* Rank 1 dies in mid-traffic. Rank 0 never sleeps, so polling alone must find that out. */
static void trade_until_killed(void)
{
    join_job();
    skua_epaddr *peer = peer_at(!rank);
    swap_letters(peer, 0);
    if (rank == 1)
        thread_start(die_soon, nullptr);
    for (uint64_t i = 0; !skua_epaddr_error(peer); i++) {
        struct letter letter = numbered(i, typical_sizes[i % COUNT_OF(typical_sizes)]);
        struct op *recv = post_recv_of(me, peer, letter), *send = post_send(peer, letter);
        POLL_UNTIL(recv->done && send->done);
        finish(send);
        if (recv->status.error)
            assert_err(finish(recv), SKUA_ERR_PEER_DIED);
        else
            expect_letter(recv, peer, letter);
    }
    assert_err(skua_epaddr_error(peer), SKUA_ERR_PEER_DIED);
}

TEST(peer_killed_in_mid_transfer_is_noticed_by_polling, PROCESSES)
{
    expect_a_silence();
    for (int i = 0; i < (row->offers & MUTE ? 1 : 4); i++)
        run_ranks(2, trade_until_killed);
}

static void receive_from_a_busy_sender(void)
{
    struct letter letter = numbered(1, 5 * LARGE);
    join_job();
    skua_epaddr *peer = peer_at(!rank);
    swap_letters(peer, 8);
    for (int round = 0; round < 4; round++) {
        struct op *send = rank == 0 ? post_send(peer, letter) : nullptr;
        if (rank == 1)
            receive_letter(peer, letter);
        barrier();
        if (send)
            assert_ok(finish(await(send)));
    }
    leave_job();
}

static void require_attach(void)
{
    static char byte;
    pid_t parent = getpid(), child = fork();
    struct iovec part = { &byte, 1 };
    if (child == 0)
        _exit(process_vm_readv(parent, &part, 1, &part, 1, 0) != 1);
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    if (status)
        skip_because("this kernel does not let one process read another's memory");
}

TEST(receiver_finishes_while_the_sender_makes_no_call, ATTACH)
{
    require_attach();
    run_ranks(2, receive_from_a_busy_sender);
}

/* Bit 0: rank 0 may not read; 1: rank 1 may not read; 2 and 3: the same for writing. */
static unsigned denials;

static void converse_without_attach(void)
{
    if (denials >> rank & 1)
        deny(SYS_process_vm_readv);
    if (denials >> rank & 4)
        deny(SYS_process_vm_writev);
    converse();
}

TEST(messages_arrive_where_attach_is_denied, ATTACH)
{
    static const unsigned cases[] = { 0xf, 0x5, 0xc, 0x3 };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        denials = cases[i];
        run_ranks(2, converse_without_attach);
    }
}

/* Pauses of every length, so that some messages come just as the peer falls asleep. */
static void *doze_and_answer(void *arg)
{
    uint64_t tag = (uintptr_t)arg;
    skua_epaddr *peer = peer_at(!rank);
    struct rng rng = rng_make(rank);
    for (unsigned i = 0; i < 400; i++) {
        if (i % 2 != rank) {
            receive_letter(peer, numbered(tag, i));
            continue;
        }
        for (nsec_t until = clock_now() + rng_size(&rng, 17); clock_now() < until;)
            cpu_relax();
        if (i % 150 < 2)
            nap();
        send_letter(peer, numbered(tag, i));
    }
    return nullptr;
}

static void doze(void)
{
    if (denials >> rank & 1)
        deny(SYS_membarrier);
    setenv("SKUA_SPIN_USEC", "0", true);
    join_job();
    doze_and_answer(nullptr);
    pthread_t second = thread_start(doze_and_answer, (void *)1);
    doze_and_answer(nullptr);
    thread_join(second);
    leave_job();
}

TEST(processes_wake_each_other, PROCESSES)
{
    run_ranks(2, doze);
}

TEST(processes_wake_each_other_where_membarrier_is_denied, PROCESSES)
{
    for (denials = 1; denials <= 3; denials += 2)
        run_ranks(2, doze);
}

static void all_to_all(void)
{
    static const size_t sizes[] = { 8, 3000, 70000 };
    join_job();
    skua_epaddr *peers[MAX_RANKS] = {};
    struct op *sends[MAX_RANKS] = {};
    for (size_t round = 0; round < COUNT_OF(sizes); round++) {
        for (unsigned i = 1; i < ranks; i++) {
            unsigned to = (rank + i) % ranks;
            if (round == 0)
                peers[to] = peer_at(to);
            sends[i] = post_send(peers[to], numbered(rank * ranks + to, sizes[round]));
        }
        for (unsigned i = 1; i < ranks; i++) {
            unsigned from = (rank + ranks - i) % ranks;
            receive_letter(peers[from], numbered(from * ranks + rank, sizes[round]));
        }
        for (unsigned i = 1; i < ranks; i++)
            assert_ok(finish(await(sends[i])));
    }
    leave_job();
}

TEST(many_processes_talk_all_to_all, PROCESSES)
{
    run_ranks(row->offers & EMULATED ? 5 : 48, all_to_all);
}

static void greet_everyone(void)
{
    /* Root may have any number of descriptors in flight, and others only as many as may be open. */
    enum { NOBODY = 65534 };
    if (setuid(NOBODY) == 0) {
        prctl(PR_SET_DUMPABLE, 1);
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    }
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 1024, 1024 }), 0);
    join_job();
    struct op *sends[MAX_RANKS] = {};
    for (unsigned i = 1; i < ranks; i++)
        sends[i] = post_send(peer_at((rank + i) % ranks), numbered(rank, 8));
    for (unsigned i = 1; i < ranks; i++) {
        struct op *recv = await(post_recv(me, exactly(nullptr, tag_of((rank + i) % ranks)), 8));
        expect_letter(recv, recv->status.peer, numbered((rank + i) % ranks, 8));
    }
    for (unsigned i = 1; i < ranks; i++)
        assert_ok(finish(await(sends[i])));
    leave_job();
}

TEST(hundreds_of_processes_connect_under_the_usual_file_limit, LANES)
{
    if (getenv("TEST_EMULATED"))
        skip_because("hundreds of emulators take too long");
    run_ranks(MAX_RANKS, greet_everyone);
}
