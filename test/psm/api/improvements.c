/* Where the originals fail their users. */
#include "test/psm/api/suite.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

TEST(init_works_after_the_last_finalize)
{
    for (int round = 0; round < 3; round++) {
        transfer(LARGE);
        ok(psm2_finalize());
        gives(PSM2_INIT_NOT_INIT, psm2_finalize());
        gives(PSM2_INIT_NOT_INIT, psm2_ep_open(job_key, nullptr, &a.ep, &a.epid));
        start_library();
        gives(PSM2_EP_WAS_CLOSED, psm2_ep_query(&(int){ 1 }, &(psm2_epinfo_t){}));
        a = open_side();
        b = open_side();
        a_to_b = connect_to(a, b.epid);
    }
}

static void hang(void)
{
    pause();
}

static void die_soon(void)
{
    while (psm2_mq_iprobe(b.mq, 1, UINT64_MAX, nullptr))
        continue;
    raise(SIGKILL);
}

TEST(operations_with_a_killed_peer_fail_and_others_go_on)
{
    psm2_epaddr_t peer;
    psm2_mq_req_t receive, waited, req;
    psm2_mq_tag_t any = {};
    psm2_mq_status_t status;
    pid_t child = spawn_peer(die_soon, &peer);
    psm2_epaddr_setlabel(peer, "the victim");
    psm2_error_register_handler(a.ep, note_error);
    ok(psm2_mq_irecv2(a.mq, peer, &any, &any, 0, in, 8, nullptr, &receive));
    ok(psm2_mq_isend(a.mq, peer, PSM2_MQ_FLAG_SENDSYNC, 2, out, 8, nullptr, &waited));
    psm2_mq_req_t tested = start_send(a, peer, 3, LARGE);

    capture_stderr();
    psm2_error_t error = psm2_mq_send(a.mq, peer, 0, 1, out, LARGE);
    const char *log = captured_stderr();
    gives(PSM2_EPID_NETWORK_ERROR, error);
    assert_contains(log, "the victim");
    assert_contains(noted.cause, "the victim");
    assert_int_equal(exit_status_of(child), 128 + SIGKILL);

    gives(PSM2_EPID_NETWORK_ERROR, complete(receive).error_code);
    gives(PSM2_EPID_NETWORK_ERROR, psm2_mq_wait(&waited, &status));
    assert_true(!waited && status.error_code == PSM2_EPID_NETWORK_ERROR);
    gives(PSM2_EPID_NETWORK_ERROR, psm2_mq_test(&tested, nullptr));
    gives(PSM2_EPID_NETWORK_ERROR, psm2_mq_isend(a.mq, peer, 0, 1, out, 8, nullptr, &req));
    assert_null(req);
    gives(PSM2_EPID_NETWORK_ERROR,
          psm2_am_request_short(peer, 0, nullptr, 0, nullptr, 0, 0, nullptr, nullptr));
    transfer(LARGE);
}

TEST(small_sends_to_a_killed_peer_do_not_wait_for_ever)
{
    psm2_epaddr_t peer;
    pid_t child = spawn_peer(hang, &peer);
    ok(kill(child, SIGKILL));
    exit_status_of(child);
    psm2_error_t error;
    capture_stderr();
    while (!(error = psm2_mq_send(a.mq, peer, 0, 1, out, 8)))
        continue;
    captured_stderr();
    gives(PSM2_EPID_NETWORK_ERROR, error);
}

static void forbid_attach(unsigned verdict)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_writev, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, verdict),
    };
    ok(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    ok(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ COUNT_OF(steps), steps }));
}

enum { TRANSFERS = 8 };

static unsigned forbid_at, verdict;

static void receive_large_messages(void)
{
    for (unsigned i = 0; i < TRANSFERS; i++) {
        if (i == forbid_at)
            forbid_attach(verdict);
        ok(complete(start_receive(b, i, LARGE)).error_code);
        assert_memory_equal(in, out, LARGE);
    }
}

/* The sender stays away at first, which tempts the receiver to fetch the message by itself. */
static void send_large_messages(void)
{
    if (prctl(PR_GET_SECCOMP) < 0) {
        print_message("[  SKIPPED ] there is no seccomp here\n");
        exit(SKIPPED);
    }
    psm2_epaddr_t peer;
    a = open_side();
    pid_t child = spawn_peer(receive_large_messages, &peer);
    for (unsigned i = 0; i < TRANSFERS; i++) {
        if (i == forbid_at)
            forbid_attach(verdict);
        psm2_mq_req_t send = start_send(a, peer, i, LARGE);
        usleep(10000);
        ok(psm2_mq_wait(&send, nullptr));
    }
    ok(exit_status_of(child));
}

TEST(messages_arrive_after_attach_is_lost)
{
    setenv("SKUA_BULK", "direct", 1);
    forbid_at = TRANSFERS / 2;
    verdict = SECCOMP_RET_ERRNO | EPERM;
    send_large_messages();
}

TEST(kassist_mode_none_never_tries_attach)
{
    setenv("PSM2_KASSIST_MODE", "none", 1);
    verdict = SECCOMP_RET_KILL_PROCESS;
    send_large_messages();
}

TEST(more_than_a_mebi_of_messages_may_be_unexpected)
{
    enum { MANY = (1 << 20) + 1000 };
    for (uint64_t i = 0; i < MANY; i++) {
        psm2_mq_req_t req;
        ok(psm2_mq_isend(a.mq, a_to_b, 0, i, &i, sizeof i, nullptr, &req));
        complete(req);
    }
    while (psm2_mq_iprobe(b.mq, MANY - 1, UINT64_MAX, nullptr))
        poll_both();
    for (uint64_t i = 0, value; i < MANY; i++) {
        psm2_mq_req_t req;
        ok(psm2_mq_irecv(b.mq, 0, 0, 0, &value, sizeof value, nullptr, &req));
        ok(psm2_mq_test(&req, nullptr));
        assert_int_equal(value, i);
    }
}

TEST(a_truncated_large_message_reports_its_sent_length)
{
    for (int posted_first = 0; posted_first < 2; posted_first++) {
        psm2_mq_req_t receive = posted_first ? start_receive(b, 1, MIB) : nullptr;
        psm2_mq_req_t send = start_send(a, a_to_b, 1, LARGE);
        while (!receive && psm2_mq_iprobe(b.mq, 1, UINT64_MAX, nullptr))
            poll_both();
        psm2_mq_status2_t status = complete(receive ? receive : start_receive(b, 1, MIB));
        gives(PSM2_MQ_TRUNCATION, status.error_code);
        assert_true(status.msg_length == LARGE && status.nbytes == MIB);
        assert_true(memcmp(in, out, MIB) == 0 && in[MIB] == 0);
        status = complete(send);
        assert_true(status.error_code == PSM2_OK && status.msg_length == LARGE);
    }
}

/* Other programs may be using /dev/shm, so look at what the process has mapped. What has no name
 * cannot be left behind. */
TEST(a_rank_has_no_files_to_leave_behind)
{
    psm2_epaddr_t peer;
    pid_t child = spawn_peer(hang, &peer);
    char line[4096];
    snprintf(line, sizeof line, "/proc/%d/maps", child);
    FILE *maps = fopen(line, "r");
    int shared = 0;
    while (fgets(line, sizeof line, maps)) {
        if (strchr(line, ' ')[4] != 's')
            continue;
        assert_contains(line, "/memfd:");
        shared++;
    }
    fclose(maps);
    assert_true(shared > 0);
    ok(kill(child, SIGKILL));
    exit_status_of(child);
    ok(psm2_ep_close(a.ep, PSM2_EP_CLOSE_FORCE, 0));
}
