#ifndef BASE_THREAD_H
#define BASE_THREAD_H

#include <errno.h>
#include <pthread.h>
#include <signal.h>

/* Starts a thread that takes none of the application's signals. Sets errno if it cannot. */
static inline bool thread_spawn(pthread_t *thread, const char *name, void *(*run)(void *),
                                void *arg)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    errno = pthread_create(thread, nullptr, run, arg);
    bool started = !errno;
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    if (started)
        pthread_setname_np(*thread, name);
    return started;
}

#endif
