#include "mpspawn/rank.h"

#include "base/error.h"
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

/* What a child that could not exec sends back. */
struct start_failure {
    int status;
    char reason[400];
};

static void set_number(const char *name, int value)
{
    char text[16];
    snprintf(text, sizeof text, "%d", value);
    setenv(name, text, 1);
}

static void set_environment(const struct plan *plan, int rank, int pmi_fd)
{
    /* Left by a launcher that we run under. */
    static const char *const stale[] = { "PMI_PORT", "PMI_ID", "PMI_SPAWNED", "PMIX_NAMESPACE",
                                         "PMIX_RANK" };
    for (size_t i = 0; i < COUNT_OF(stale); i++)
        unsetenv(stale[i]);
    set_number("PMI_FD", pmi_fd);
    set_number("PMI_RANK", rank);
    set_number("PMI_SIZE", plan->size);
    set_number("MPI_LOCALRANKID", rank);
    set_number("MPI_LOCALNRANKS", plan->size);
}

/* Returns only on failure. */
static int become_rank(const struct plan *plan, int rank, int pmi_fd, int spare_fd)
{
    if (!binding_apply(&plan->binding, rank))
        return EXIT_LAUNCHER;
    if (rank > 0)
        dup2(spare_fd, STDIN_FILENO);
    /* In a large job pmi_fd itself lies beyond the rank's file limit. */
    dup2(pmi_fd, spare_fd);
    set_environment(plan, rank, spare_fd);
    setrlimit(RLIMIT_NOFILE, &plan->file_limit);
    sigprocmask(SIG_SETMASK, &plan->signal_mask, NULL);
    execvp(plan->command[0], plan->command);
    return fail(errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN, "cannot be run: %m");
}

static int await_exec(int report_fd)
{
    struct start_failure failure;
    if (read(report_fd, &failure, sizeof failure) != sizeof failure)
        return 0;
    return fail(failure.status, "%s", failure.reason);
}

int rank_start(const struct plan *plan, int rank, int pmi_fd, int spare_fd, pid_t *pid)
{
    int report[2];
    if (pipe2(report, O_CLOEXEC) != 0)
        return fail(EXIT_LAUNCHER, "cannot be started: %m");
    pid_t parent = getpid();
    *pid = fork();
    if (*pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (getppid() != parent)
            _exit(EXIT_LAUNCHER);
        struct start_failure failure = { .status = become_rank(plan, rank, pmi_fd, spare_fd) };
        snprintf(failure.reason, sizeof failure.reason, "%s", explanation());
        _exit(write(report[1], &failure, sizeof failure) < 0 ? EXIT_LAUNCHER : failure.status);
    }
    close(report[1]);
    int status = *pid < 0 ? fail(EXIT_LAUNCHER, "cannot be started: %m") : await_exec(report[0]);
    close(report[0]);
    return status;
}
