#include "test/messaging/ranks.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

struct job *job;
unsigned rank, ranks;
struct node *me;

void *share(size_t size)
{
    void *memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(memory, MAP_FAILED);
    return memory;
}

void barrier(void)
{
    pthread_barrier_wait(&job->barrier);
}

void join_job(void)
{
    me = node_open();
    job->addrs[rank] = me->addr;
    barrier();
}

skua_epaddr *peer_at(unsigned other)
{
    skua_epaddr *peer;
    assert_ok(skua_connect(me->ep, &job->addrs[other], &peer));
    return peer;
}

void run_ranks(unsigned count, void (*body)(void))
{
    job = share(sizeof *job);
    pthread_barrierattr_t shared;
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&job->barrier, &shared, count);
    ranks = count;
    unsigned seconds_left = alarm(0);
    for (rank = 0; rank < count; rank++) {
        pid_t child = fork();
        assert_true(child >= 0);
        if (child == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            alarm(seconds_left);
            run_checking_for_leaks(body);
            exit(0);
        }
    }
    for (int status; wait(&status) > 0;) {
        if (WIFEXITED(status) && WEXITSTATUS(status) == SKIPPED)
            _exit(SKIPPED);
        if (status && !(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL))
            fail_msg("a rank ended with wait status %#x", (unsigned)status);
    }
    munmap(job, sizeof *job);
}

void send_letter(skua_epaddr *to, struct letter letter)
{
    assert_ok(finish(await(post_send(to, letter))));
}

void receive_letter(skua_epaddr *from, struct letter letter)
{
    expect_letter(await(post_recv_of(me, from, letter)), from, letter);
}

void swap_letters(skua_epaddr *peer, size_t size)
{
    struct op *send = post_send(peer, numbered(size, size));
    receive_letter(peer, numbered(size, size));
    assert_ok(finish(await(send)));
}

void leave_job(void)
{
    assert_ok(node_close(me, SKUA_FOREVER));
}

void deny(unsigned system_call)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, system_call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = { COUNT_OF(steps), steps };
    if (prctl(PR_GET_SECCOMP) < 0)
        skip_because("there is no seccomp here");
    assert_int_equal(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    assert_int_equal(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter), 0);
}
