#include "utils/info/trial.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/memfd.h"
#include <dlfcn.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LARGEST = 4 * MIB + 1, PATIENCE_SECONDS = 5, HANG_SECONDS = 30, PROBLEM_SIZE = 512 };

static bool succeeded(skua_err err)
{
    return !err || fail(false, "%s", skua_last_error());
}

/* After a failure the requests stay pending, so nothing here is on the stack. */
static bool exchange(skua_epaddr *to, skua_epaddr *from, size_t size)
{
    static unsigned char out[LARGEST], in[LARGEST];
    static skua_req sending, receiving;
    for (size_t i = 0; i < size; i++)
        out[i] = (unsigned char)((i + size) % 251);
    skua_ep *ep = skua_epaddr_ep(to);
    skua_recv recv = { .match.source = from, .buffer = in, .capacity = size };
    skua_err err = skua_mq_irecv(ep, &recv, &receiving);
    if (!err)
        err = skua_mq_isend(&(skua_send){ .to = to, .data = out, .length = size }, &sending);
    if (!err)
        err = skua_mq_wait(ep, &receiving, PATIENCE_SECONDS * SEC);
    if (!err)
        err = skua_mq_wait(ep, &sending, PATIENCE_SECONDS * SEC);
    if (err == SKUA_ERR_TIMEOUT)
        return fail(false, "a message of %zu bytes did not arrive in %d s", size, PATIENCE_SECONDS);
    return succeeded(err) && (memcmp(in, out, size) == 0 ||
                              fail(false, "a message of %zu bytes arrived damaged", size));
}

bool trial_exchange(skua_epaddr *to, skua_epaddr *from)
{
    return exchange(to, from, 8) && exchange(to, from, 20000) && exchange(to, from, LARGEST);
}

/* channel leads to the other process, or is -1 if there is none. */
typedef bool trial(const char *subject, int channel);

static void ignore_error(UNUSED void *context, UNUSED skua_epaddr *peer, UNUSED skua_err err)
{
}

static bool try_transport(const char *name, int channel)
{
    skua_ep *ep;
    skua_addr addr;
    skua_epaddr *peer;
    setenv("SKUA_DEVICES", name, true);
    if (!succeeded(
            skua_ep_open(&(skua_ep_opts){ sizeof(skua_ep_opts), .on_error = ignore_error }, &ep)))
        return false;
    skua_ep_address(ep, &addr);
    if (channel >= 0 && (send(channel, &addr, sizeof addr, MSG_NOSIGNAL) != sizeof addr ||
                         recv(channel, &addr, sizeof addr, MSG_WAITALL) != sizeof addr))
        return fail(false, "the other process has gone");
    if (!succeeded(skua_connect(ep, &addr, &peer)) || !trial_exchange(peer, peer))
        return false;
    skua_ep_close(ep, PATIENCE_SECONDS * SEC);
    return true;
}

static bool try_library(const char *path, UNUSED int channel)
{
    return dlopen(path, RTLD_LAZY) || fail(false, "%s", dlerror());
}

/* What the processes of one trial share. The first failure is the cause of any other. */
struct verdict {
    _Atomic bool failed;
    char problem[PROBLEM_SIZE];
};

static void condemn(struct verdict *verdict)
{
    if (!atomic_exchange(&verdict->failed, true))
        snprintf(verdict->problem, sizeof verdict->problem, "%s", explanation());
}

/* Only this child, since a shell may have left us others, such as the reader of our output. */
static void await(pid_t child, struct verdict *verdict)
{
    int status = 0;
    if (child <= 0 || waitpid(child, &status, 0) < 0 || status == 0)
        return;
    if (WIFEXITED(status))
        explain("it exited with status %d", WEXITSTATUS(status));
    else if (WTERMSIG(status) == SIGALRM)
        explain("it hung for %d s", HANG_SECONDS);
    else
        explain("it crashed: %s", strsignal(WTERMSIG(status)));
    condemn(verdict);
}

static pid_t start(trial *run, const char *subject, int ours, int theirs, struct verdict *verdict)
{
    pid_t child = fork();
    if (child < 0) {
        explain("cannot start a process (see ulimit -u): %m");
        condemn(verdict);
    }
    if (child)
        return child;
    alarm(HANG_SECONDS);
    close_fd(&theirs);
    if (!run(subject, ours))
        condemn(verdict);
    _exit(0);
}

static bool run_apart(trial *run, const char *subject, bool in_pair)
{
    int ends[2] = { -1, -1 };
    pid_t children[2] = {};
    signal(SIGCHLD, SIG_DFL); /* If it is ignored, their statuses are lost. */
    struct verdict *verdict =
        mmap(nullptr, sizeof *verdict, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (verdict == MAP_FAILED)
        return fail(false, "cannot map memory: %m");
    if (in_pair && socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0) {
        explain("cannot make a socket: %m");
        condemn(verdict);
    }
    for (int i = 0; i <= in_pair && !verdict->failed; i++)
        children[i] = start(run, subject, ends[i], ends[!i], verdict);
    close_fd(&ends[0]);
    close_fd(&ends[1]);
    await(children[0], verdict);
    await(children[1], verdict);
    bool passed = !verdict->failed || fail(false, "%s", verdict->problem);
    munmap(verdict, sizeof *verdict);
    return passed;
}

bool trial_transport(const char *name)
{
    return run_apart(try_transport, name, strcmp(name, "self") != 0);
}

bool trial_library(const char *path)
{
    return run_apart(try_library, path, false);
}
