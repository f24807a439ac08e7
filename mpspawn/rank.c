#include "mpspawn/rank.h"

#include "base/error.h"
#include "mpspawn/files.h"
#include <argz.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>

/* What a child that could not exec sends back. */
struct start_failure {
    int status;
    char reason[400];
};

/* We hold a socket for each rank, and two pipes if its output is relayed. */
static bool raise_file_limit(struct cradle *cradle)
{
    const struct order *order = cradle->order;
    getrlimit(RLIMIT_NOFILE, &cradle->file_limit);
    return files_allow(order->count, "ranks", order->flags & ORDER_RELAY_OUTPUT ? 3 : 1);
}

static char **split(const struct queue *strings)
{
    char **list = must(calloc(argz_count(strings->head, strings->length) + 1, sizeof *list));
    argz_extract(strings->head, strings->length, list);
    return list;
}

bool cradle_prepare(struct cradle *cradle, struct order *order)
{
    cradle->order = order;
    cradle->command = split(&order->command);
    char *entry = nullptr;
    while ((entry = argz_next(order->variables.head, order->variables.length, entry)))
        putenv(entry);
    umask(order->umask);
    if (order->directory) {
        if (chdir(order->directory) != 0)
            return fail(false, "cannot enter %s: %m; choose a directory with --wdir",
                        order->directory);
        setenv("PWD", order->directory, 1);
    }
    cradle->spare_fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (cradle->spare_fd < 0)
        return fail(false, "cannot open /dev/null: %m");
    return raise_file_limit(cradle) && binding_prepare(&order->binding, order->count);
}

static void set_number(const char *name, int value)
{
    char text[16];
    snprintf(text, sizeof text, "%d", value);
    setenv(name, text, 1);
}

static void set_environment(const struct order *order, int index, int pmi_fd)
{
    /* Left by a launcher that we run under. */
    static const char *const stale[] = { "PMI_PORT", "PMI_ID", "PMI_SPAWNED", "PMIX_NAMESPACE",
                                         "PMIX_RANK" };
    for (size_t i = 0; i < COUNT_OF(stale); i++)
        unsetenv(stale[i]);
    set_number("PMI_FD", pmi_fd);
    set_number("PMI_RANK", order->ranks[index]);
    set_number("PMI_SIZE", order->size);
    set_number("MPI_LOCALRANKID", index);
    set_number("MPI_LOCALNRANKS", order->count);
}

/* Returns only on failure. */
static int become_rank(const struct cradle *cradle, int index, const int fds[RANK_FDS])
{
    const struct order *order = cradle->order;
    if (!binding_apply(&order->binding, index))
        return EXIT_LAUNCHER;
    if (order->ranks[index] > 0)
        dup2(cradle->spare_fd, STDIN_FILENO);
    for (int fd = 0; fd < RANK_PMI; fd++)
        if (fds[fd] >= 0)
            dup2(fds[fd], fd);
    /* In a large job the socket itself lies beyond the rank's file limit. */
    dup2(fds[RANK_PMI], cradle->spare_fd);
    set_environment(order, index, cradle->spare_fd);
    setrlimit(RLIMIT_NOFILE, &cradle->file_limit);
    sigprocmask(SIG_SETMASK, &cradle->signal_mask, nullptr);
    execvp(cradle->command[0], cradle->command);
    return fail(errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN, "cannot be run: %m");
}

static int await_exec(int report_fd)
{
    struct start_failure failure;
    if (read(report_fd, &failure, sizeof failure) != sizeof failure)
        return 0;
    return fail(failure.status, "%s", failure.reason);
}

int rank_start(const struct cradle *cradle, int index, const int fds[RANK_FDS], pid_t *pid)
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
        struct start_failure failure = { .status = become_rank(cradle, index, fds) };
        snprintf(failure.reason, sizeof failure.reason, "%s", explanation());
        _exit(write(report[1], &failure, sizeof failure) < 0 ? EXIT_LAUNCHER : failure.status);
    }
    close(report[1]);
    int status = *pid < 0 ? fail(EXIT_LAUNCHER, "cannot be started: %m") : await_exec(report[0]);
    close(report[0]);
    return status;
}
