#include "mpspawn/front.h"

#include "base/compiler.h"
#include "mpspawn/supervisor.h"
#include <err.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* A signal that we were told to ignore, as by nohup, stays ignored here and in the ranks. */
static void block_signals(sigset_t *watched, sigset_t *before)
{
    static const int relayed[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2 };
    sigemptyset(watched);
    for (size_t i = 0; i < COUNT_OF(relayed); i++) {
        struct sigaction action;
        if (sigaction(relayed[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(watched, relayed[i]);
    }
    signal(SIGCHLD, SIG_DFL);
    sigaddset(watched, SIGCHLD);

    sigset_t blocked = *watched;
    sigaddset(&blocked, SIGPIPE);
    sigaddset(&blocked, SIGTTOU);
    sigprocmask(SIG_BLOCK, &blocked, before);
}

/* Returns the supervisor's wait status, and notes which signals came. */
static int relay_signals(pid_t supervisor, int pipe_fd, const sigset_t *watched, sigset_t *came)
{
    int status;
    while (waitpid(supervisor, &status, WNOHANG) != supervisor) {
        siginfo_t info;
        int number = sigwaitinfo(watched, &info);
        if (number < 0 || number == SIGCHLD)
            continue;
        sigaddset(came, number);
        struct relayed_signal message = {
            .number = number,
            .ranks_have_it = info.si_code == SI_KERNEL && (number == SIGINT || number == SIGQUIT),
        };
        if (write(pipe_fd, &message, sizeof message) < 0)
            continue; /* The supervisor has just ended. */
    }
    return status;
}

/* A shell stops its script on Ctrl-C only if the command died of it. */
static void die_of(int number)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
}

int front_run(struct plan *plan)
{
    sigset_t watched, came;
    sigemptyset(&came);
    block_signals(&watched, &plan->signal_mask);
    int relay[2];
    pid_t supervisor = pipe2(relay, O_CLOEXEC) == 0 ? fork() : -1;
    if (supervisor < 0)
        err(EXIT_LAUNCHER, "cannot start the supervisor");
    if (supervisor == 0) {
        close(relay[1]);
        return supervise(plan, relay[0]);
    }
    close(relay[0]);

    int status = relay_signals(supervisor, relay[1], &watched, &came);
    if (WIFSIGNALED(status))
        errx(EXIT_LAUNCHER, "the supervisor was killed by signal %d (%s)", WTERMSIG(status),
             strsignal(WTERMSIG(status)));
    if (WEXITSTATUS(status) == EXIT_SIGNAL_BASE + SIGINT && sigismember(&came, SIGINT))
        die_of(SIGINT);
    return WEXITSTATUS(status);
}
