#include "mpspawn/signals.h"

#include "base/compiler.h"

/* A signal that we were told to ignore, as by nohup, stays ignored here and in local ranks. */
void signals_block(struct signals *signals)
{
    static const int relayed[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGTSTP };
    sigemptyset(&signals->watched);
    for (size_t i = 0; i < COUNT_OF(relayed); i++) {
        struct sigaction action;
        if (sigaction(relayed[i], nullptr, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&signals->watched, relayed[i]);
    }
    signal(SIGCHLD, SIG_DFL);
    sigaddset(&signals->watched, SIGCHLD);

    sigset_t blocked = signals->watched;
    sigaddset(&blocked, SIGPIPE);
    sigaddset(&blocked, SIGTTOU);
    sigprocmask(SIG_BLOCK, &blocked, &signals->before);
}

void signals_suffer(int number)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &set, nullptr);
    sigprocmask(SIG_BLOCK, &set, nullptr);
}
