/* Ranks in namespaces, and under limits. Each case plays every kind of traffic. */
#include "test/faults/duet.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static void (*set_up)(void);
static int variant;

static void set_up_and_play(void)
{
    set_up();
    join_job();
    duets_begin(rank);
    barrier();
    duets_play_all();
    leave_job();
}

static void play_after(void (*how)(void), int which)
{
    set_up = how;
    variant = which;
    run_ranks(2, set_up_and_play);
}

static void require_namespaces(int flags)
{
    pid_t child = fork();
    if (!child)
        _exit(unshare(flags) != 0);
    int status;
    waitpid(child, &status, 0);
    if (status)
        skip_because("this user may not make namespaces");
}

enum { TINY, FULL, READ_ONLY, ABSENT };

static void spoil_dev_shm(void)
{
    assert_int_equal(unshare(CLONE_NEWNS), 0);
    assert_int_equal(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), 0);
    assert_int_equal(mount("none", variant == ABSENT ? "/dev" : "/dev/shm", "tmpfs",
                           variant == READ_ONLY ? MS_RDONLY : 0, "size=4k"),
                     0);
    if (variant != FULL)
        return;
    int filler = open("/dev/shm/filler", O_CREAT | O_WRONLY | O_CLOEXEC, 0600);
    assert_int_equal(posix_fallocate(filler, 0, 4L * KIB), 0);
    close(filler);
}

TEST(dev_shm_may_be_tiny_full_read_only_or_absent, PROCESSES)
{
    require_namespaces(CLONE_NEWNS);
    for (int state = TINY; state <= ABSENT; state++)
        play_after(spoil_dev_shm, state);
}

static void enter_namespaces(void)
{
    assert_int_equal(unshare(variant), 0);
    if (!(variant & CLONE_NEWPID))
        return;
    pid_t child = fork();
    if (!child) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        assert_int_equal(getpid(), 1);
        return;
    }
    int status;
    waitpid(child, &status, 0);
    _exit(status != 0);
}

/* With equal PIDs and equal addresses, a rank that trusted a PID would read its own memory. */
TEST(ranks_may_be_in_separate_namespaces, PROCESSES)
{
    static const int cases[] = { CLONE_NEWPID, CLONE_NEWUSER, CLONE_NEWIPC,
                                 CLONE_NEWPID | CLONE_NEWUSER | CLONE_NEWIPC | CLONE_NEWNS };
    require_namespaces(cases[3]);
    setenv("SKUA_BULK", "direct", true);
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        play_after(enter_namespaces, cases[i]);
}

static void call_from_an_island(void)
{
    assert_int_equal(unshare(CLONE_NEWNET), 0);
    /* NOLINTNEXTLINE(cert-env33-c) */
    assert_int_equal(system("PATH=$PATH:/usr/sbin ip link set lo up"), 0);
    join_job();
    skua_epaddr *peer;
    skua_err err = skua_connect(me->ep, &job->addrs[!rank], &peer);
    assert_err(err ? err : skua_mq_send(&(skua_send){ peer, .flags = SKUA_MQ_SYNC }),
               SKUA_ERR_UNREACHABLE);
    barrier();
}

TEST(ranks_with_no_way_between_their_networks_are_told_at_once, PROCESSES)
{
    require_namespaces(CLONE_NEWNET);
    setenv("SKUA_NET_TIMEOUT", "never", true);
    run_ranks(2, call_from_an_island);
}

static void lose_attach_midway(void)
{
    join_job();
    duets_begin(rank);
    barrier();
    duets_play_all();
    struct op *send = post_send(peer_at(!rank), numbered(9, LARGE));
    if (variant >> rank & 1) {
        deny(SYS_process_vm_readv);
        deny(SYS_process_vm_writev);
    }
    receive_letter(peer_at(!rank), numbered(9, LARGE));
    assert_ok(finish(await(send)));
    duets_play_all();
    assert_true(!(variant >> rank & 1) || counter_sum(me, "attach_failures") > 0);
    leave_job();
}

TEST(attach_may_be_denied_after_it_has_worked, ATTACH)
{
    setenv("SKUA_BULK", "direct", true);
    for (variant = 1; variant <= 3; variant += 2)
        run_ranks(2, lose_attach_midway);
}

static void limit(int resource, rlim_t most)
{
    assert_int_equal(setrlimit((__rlimit_resource_t)resource, &(struct rlimit){ most, most }), 0);
}

static void become_poor(void)
{
    enum { NOBODY = 65534 };
    if (setuid(NOBODY) == 0)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    limit(RLIMIT_NOFILE, 32);
    limit(RLIMIT_MEMLOCK, 0);
    limit(RLIMIT_FSIZE, (rlim_t)4 * MIB);
    limit(RLIMIT_AS, (rlim_t)200 * MIB);
}

TEST(ordinary_user_may_have_low_limits, PROCESSES)
{
    play_after(become_poor, 0);
}

/* Ranks 0 and 2 are one job, and 1 and 3 another. Both use the same tags. */
static void share_a_key(void)
{
    static const char key[SKUA_KEY_SIZE] = "both jobs' key";
    me = node_open_keyed(key);
    memcpy(&job->addrs[rank], &me->epid, sizeof me->epid);
    barrier();
    uint64_t epid;
    memcpy(&epid, &job->addrs[rank ^ 2], sizeof epid);
    skua_epaddr *peer;
    assert_ok(skua_connect_epid(me->ep, epid, &peer));
    EACH_TYPICAL_SIZE(size)
    {
        struct letter letter = { .length = size, .stamp = rank % 2 };
        struct op *send = post_send(peer, letter);
        expect_letter(await(post_recv(me, any_tag(nullptr), size)), peer, letter);
        assert_ok(finish(await(send)));
    }
    assert_int_equal(counter_sum(me, "peers_connected"), 1);
    leave_job();
}

TEST(two_jobs_with_one_key_do_not_mix, PROCESSES)
{
    run_ranks(4, share_a_key);
}
