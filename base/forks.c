#include "base/forks.h"

#include "base/memfd.h"
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static bool *marked; /* By descriptor. nullptr when none is, since the library may be unloaded. */
static size_t room, count;

static void lock(void)
{
    pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
    pthread_mutex_unlock(&mutex);
}

static void unmark(size_t fd)
{
    marked[fd] = false;
    if (--count)
        return;
    free(marked);
    marked = nullptr;
    room = 0;
}

static void close_marked(void)
{
    for (size_t fd = 0; fd < room; fd++) {
        if (marked[fd]) {
            close((int)fd);
            unmark(fd);
        }
    }
    unlock();
}

static void watch_forks(void)
{
    pthread_atfork(lock, unlock, close_marked);
}

int close_in_children(int fd)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (fd < 0)
        return fd;
    int saved_errno = errno;
    pthread_once(&once, watch_forks);
    lock();
    size_t needed = 2 * (size_t)fd + 1;
    bool *grown = (size_t)fd < room ? nullptr : realloc(marked, needed * sizeof *marked);
    if (grown) {
        memset(grown + room, 0, (needed - room) * sizeof *grown);
        marked = grown;
        room = needed;
    }
    if ((size_t)fd < room) {
        count += !marked[fd];
        marked[fd] = true;
    }
    unlock();
    errno = saved_errno;
    return fd;
}

void close_everywhere(int *fd)
{
    lock();
    if ((size_t)*fd < room && marked[*fd])
        unmark((size_t)*fd);
    close_fd(fd);
    unlock();
}
