#include "base/inquiry.h"
#include "base/memfd.h"
#include "base/thread.h"
#include "psm/endpoint.h"
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>

enum { WATCH_MILLISECONDS = 100, SEND_SECONDS = 2 };

struct listener {
    int socket;
    pthread_t thread;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct list endpoints = { &endpoints, &endpoints };
static struct listener *listener;

static void lock_list(void)
{
    pthread_mutex_lock(&mutex);
}

static void unlock_list(void)
{
    pthread_mutex_unlock(&mutex);
}

static skua_ep *ep_of(struct list *link)
{
    return container_of(link, skua_ep, inquiry.link);
}

/* Watches the endpoints for a moment first, to tell a process that waits from one that computes. */
static void write_answer(FILE *out)
{
    lock_list();
    list_each (link, &endpoints)
        ep_of(link)->inquiry.polls = ep_of(link)->polls;
    unlock_list();
    poll(nullptr, 0, WATCH_MILLISECONDS);
    lock_list();
    list_each (link, &endpoints)
        pending_write(ep_of(link), ep_of(link)->inquiry.polls != ep_of(link)->polls, out);
    unlock_list();
}

/* The answer is made in memory, so that a slow reader holds up no endpoint. */
static void answer(int socket)
{
    char *text = nullptr;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return;
    write_answer(out);
    const struct timeval patience = { .tv_sec = SEND_SECONDS };
    if (fclose(out) == 0 &&
        setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) == 0)
        send(socket, text, size, MSG_NOSIGNAL);
    free(text);
}

/* It sleeps in poll, because a sleeping accept would hold the lowest free descriptor. */
static void *serve(void *arg)
{
    struct pollfd door = { .fd = ((struct listener *)arg)->socket, .events = POLLIN };
    while (poll(&door, 1, -1) > 0 ? door.revents == POLLIN : errno == EINTR) {
        int socket = accept4(door.fd, nullptr, nullptr, SOCK_CLOEXEC);
        if (socket < 0)
            poll(nullptr, 0, WATCH_MILLISECONDS);
        else if (inquiry_partner(socket) >= 0)
            answer(socket);
        close_fd(&socket);
    }
    return nullptr;
}

static bool open_door(int *door)
{
    struct sockaddr_un address;
    char name[sizeof address.sun_path];
    snprintf(name, sizeof name, INQUIRY_NAME "%d.%" PRIx64, geteuid(), getpid(), clock_now());
    socklen_t length = inquiry_address(&address, name);
    *door = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return *door >= 0 && bind(*door, (struct sockaddr *)&address, length) == 0 &&
           listen(*door, SOMAXCONN) == 0;
}

static void listener_free(struct listener *old)
{
    if (old)
        close_fd(&old->socket);
    free(old);
}

static struct listener *listener_start(void)
{
    struct listener *new = malloc(sizeof *new);
    if (new && open_door(&new->socket) && thread_spawn(&new->thread, "skua-inquiry", serve, new))
        return new;
    log_line("skua-info --pending will not find this process: %m");
    listener_free(new);
    return nullptr;
}

/* A child of fork has neither the thread nor a right to the endpoints. */
static void forget_parent(void)
{
    list_each (link, &endpoints)
        list_detach(link);
    listener_free(listener);
    listener = nullptr;
    unlock_list();
}

static void watch_forks(void)
{
    pthread_atfork(lock_list, unlock_list, forget_parent);
}

void inquiry_add(skua_ep *ep)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    list_init(&ep->inquiry.link);
    if (!ep->settings.inquiry)
        return;
    pthread_once(&once, watch_forks);
    lock_list();
    if (list_empty(&endpoints))
        listener = listener_start();
    list_append(&endpoints, &ep->inquiry.link);
    unlock_list();
}

/* The thread ends with the last endpoint, since the library may be unloaded next. */
void inquiry_remove(skua_ep *ep)
{
    lock_list();
    list_remove(&ep->inquiry.link);
    struct listener *last = list_empty(&endpoints) ? listener : nullptr;
    if (last)
        listener = nullptr;
    unlock_list();
    if (!last)
        return;
    shutdown(last->socket, SHUT_RDWR);
    pthread_join(last->thread, nullptr);
    listener_free(last);
}
