#include "mpspawn/supervisor.h"

#include "base/error.h"
#include "mpspawn/descendants.h"
#include "mpspawn/pmi_server.h"
#include "mpspawn/rank.h"
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

/* How long processes have to end by themselves, once the job is over. */
#define GRACE (3 * SEC)

struct supervisor {
    const struct plan *plan;
    struct pmi_server server;
    struct verdict verdict;
    int front_fd, child_fd, spare_fd;
    int started, running;
    int departed;          /* The first rank that has exited, or -1. */
    int stop_signal;       /* What the ranks were told to stop with, or 0. */
    nsec_t deadline;       /* When all that is left is killed. NEVER until the job is over. */
    pid_t pids[MAX_RANKS]; /* 0 once reaped. */
};

static bool is_over(const struct supervisor *job)
{
    return job->deadline != NEVER;
}

static void start_grace(struct supervisor *job)
{
    job->deadline = earlier(job->deadline, clock_now() + GRACE);
}

static void stop_ranks(struct supervisor *job)
{
    if (is_over(job))
        return;
    start_grace(job);
    job->stop_signal = SIGTERM;
    descendants_signal(SIGTERM);
}

static void start_next_rank(struct supervisor *job)
{
    int rank = job->started++;
    int status = EXIT_LAUNCHER;
    int pmi_fd = pmi_server_connect(&job->server, rank);
    if (pmi_fd >= 0) {
        status = rank_start(job->plan, rank, pmi_fd, job->spare_fd, &job->pids[rank]);
        close(pmi_fd);
    }
    job->running += job->pids[rank] > 0;
    if (status) {
        blame(&job->verdict, clock_now(), rank, status, "%s", explanation());
        stop_ranks(job);
    }
    /* The ranks stay in the user's process group, for the terminal's sake. We leave it, so as to
     * survive a SIGKILL to the group. */
    if (job->started == job->plan->size)
        setpgid(0, 0);
}

/* Returns whether the rank failed. Its peers can notice its death, fail too and be reaped before
 * it is, so a failure dates from when the rank's socket closed. */
static bool judge_exit(struct supervisor *job, const struct client *client, int status)
{
    struct verdict *verdict = &job->verdict;
    nsec_t when = earlier(client->vanished, clock_now());
    if (WIFSIGNALED(status)) {
        int number = WTERMSIG(status);
        if (number != job->stop_signal)
            blame(verdict, when, client->rank, EXIT_SIGNAL_BASE + number,
                  "was killed by signal %d (%s)", number, strsignal(number));
    } else if (WEXITSTATUS(status)) {
        blame(verdict, when, client->rank, WEXITSTATUS(status), "exited with status %d",
              WEXITSTATUS(status));
    } else if (client_in_job(client)) {
        blame(verdict, when, client->rank, EXIT_FAILURE, "exited without finalizing");
    } else {
        return false;
    }
    return true;
}

static void rank_ended(struct supervisor *job, int rank, int status)
{
    job->pids[rank] = 0;
    job->running--;
    if (job->departed < 0)
        job->departed = rank;
    pmi_server_serve(&job->server); /* Its last words come first. */
    const struct client *client = &job->server.clients[rank];
    /* Nobody depends on a rank that has finalized, and the others may have results to write. */
    if (judge_exit(job, client, status) && client->stage != STAGE_FINALIZED)
        stop_ranks(job);
}

/* Returns whether any child is left. */
static bool reap(struct supervisor *job)
{
    struct signalfd_siginfo info;
    while (read(job->child_fd, &info, sizeof info) > 0)
        continue;
    pid_t pid;
    int status;
    while ((pid = waitpid(-1, &status, WNOHANG)) > 0)
        for (int rank = 0; rank < job->started; rank++)
            if (job->pids[rank] == pid)
                rank_ended(job, rank, status);
    return pid == 0;
}

static void stop_if_stuck(struct supervisor *job)
{
    if (job->departed < 0 || job->server.in_barrier == 0)
        return;
    bool silent = job->server.clients[job->departed].stage == STAGE_SILENT;
    blame(&job->verdict, clock_now(), job->departed, EXIT_FAILURE,
          "exited %s, but others wait for it", silent ? "before start-up" : "after finalizing");
    stop_ranks(job);
}

static void pass_signal_on(struct supervisor *job, const struct relayed_signal *relayed)
{
    int number = relayed->number;
    if (number == SIGUSR1 || number == SIGUSR2) {
        for (int rank = 0; rank < job->started; rank++)
            if (job->pids[rank] > 0)
                kill(job->pids[rank], number);
        return;
    }
    blame(&job->verdict, clock_now(), -1, EXIT_SIGNAL_BASE + number,
          "the job was ended by signal %d (%s)", number, strsignal(number));
    start_grace(job);
    job->stop_signal = number;
    if (!relayed->ranks_have_it)
        descendants_signal(number);
}

static void hear_front(struct supervisor *job)
{
    struct relayed_signal relayed;
    if (read(job->front_fd, &relayed, sizeof relayed) == sizeof relayed)
        pass_signal_on(job, &relayed);
    else
        job->deadline = 0;
}

static bool has_ranks_to_start(const struct supervisor *job)
{
    return job->started < job->plan->size && !is_over(job);
}

static void await_events(struct supervisor *job)
{
    struct pollfd fds[] = {
        { .fd = job->front_fd, .events = POLLIN },
        { .fd = job->server.fd, .events = POLLIN },
        { .fd = job->child_fd, .events = POLLIN },
    };
    nsec_t left = job->deadline - earlier(job->deadline, clock_now());
    struct timespec timeout = to_timespec(has_ranks_to_start(job) ? 0 : left);
    ppoll(fds, COUNT_OF(fds), &timeout, NULL);
    if (fds[0].revents)
        hear_front(job);
}

/* Starts one rank in each round, so that a signal or a failure is heeded during a long start. */
static void run(struct supervisor *job)
{
    while (clock_now() < job->deadline) {
        if (has_ranks_to_start(job))
            start_next_rank(job);
        pmi_server_serve(&job->server);
        if (!reap(job) && !has_ranks_to_start(job))
            return;
        if (job->server.aborted)
            stop_ranks(job);
        stop_if_stuck(job);
        if (job->running == 0 && !has_ranks_to_start(job))
            start_grace(job); /* For what they left behind, such as a filter on their output. */
        await_events(job);
    }
}

static bool prepare(struct supervisor *job)
{
    /* A name of our own, so that killing every "mpspawn" leaves us to clean up. */
    prctl(PR_SET_NAME, "skua-supervisor");
    descendants_adopt();
    sigset_t child_ended;
    sigemptyset(&child_ended);
    sigaddset(&child_ended, SIGCHLD);
    job->spare_fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
    job->child_fd = signalfd(-1, &child_ended, SFD_NONBLOCK | SFD_CLOEXEC);
    if (job->spare_fd < 0 || job->child_fd < 0)
        return fail(false, "cannot set up the supervisor: %m");
    return true;
}

int supervise(const struct plan *plan, int front_fd)
{
    struct supervisor job = {
        .plan = plan,
        .verdict.when = NEVER,
        .front_fd = front_fd,
        .departed = -1,
        .deadline = NEVER,
    };
    if (pmi_server_open(&job.server, plan->size, &job.verdict) && prepare(&job))
        run(&job);
    else
        blame(&job.verdict, clock_now(), -1, EXIT_LAUNCHER, "%s", explanation());
    descendants_kill();
    pmi_server_close(&job.server);
    return verdict_report(&job.verdict, plan->command[0]);
}
