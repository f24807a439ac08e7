/* The Unix sockets between endpoints. Their names are abstract, so no file is left behind. */
#include "base/forks.h"
#include "base/memfd.h"
#include "ptl_am/shm.h"
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

static socklen_t name_of(uint64_t epid, struct sockaddr_un *name)
{
    *name = (struct sockaddr_un){ .sun_family = AF_UNIX };
    int length = snprintf(name->sun_path + 1, sizeof name->sun_path - 1, "skua/%016" PRIx64, epid);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

static int new_socket(void)
{
    return close_in_children(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

static bool watch(const struct shm *shm, int fd, struct channel *channel)
{
    struct epoll_event event = { .events = EPOLLIN, .data.ptr = channel };
    return epoll_ctl(shm->ptl.fd, EPOLL_CTL_ADD, fd, &event) == 0;
}

skua_err channel_listen(struct shm *shm)
{
    struct sockaddr_un name;
    socklen_t length = name_of(shm->addr->epid, &name);
    shm->listener = new_socket();
    if (shm->listener < 0 || bind(shm->listener, (struct sockaddr *)&name, length) < 0 ||
        listen(shm->listener, SOMAXCONN) < 0 || !watch(shm, shm->listener, nullptr))
        return fail(SKUA_ERR_SYSTEM, "cannot listen on a Unix socket: %m");
    return SKUA_OK;
}

/* Takes over fd, or closes it. Only our own user is trusted with secrets and memory. */
static skua_err adopt(struct shm *shm, int fd, struct channel **adopted)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    struct channel *channel = malloc(sizeof *channel);
    skua_err err = SKUA_OK;
    if (!channel || getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
        err = fail(SKUA_ERR_SYSTEM, "cannot set up a connection: %m");
    else if (peer.uid != geteuid())
        err = fail(SKUA_ERR_UNREACHABLE, "the endpoint belongs to user %u", peer.uid);
    else if (!watch(shm, fd, channel))
        err = fail(SKUA_ERR_SYSTEM, "cannot watch a connection: %m");
    if (err) {
        free(channel);
        close_everywhere(&fd);
        return err;
    }
    *channel = (struct channel){ .fd = fd, .pid = peer.pid };
    list_init(&channel->strangers_link);
    *adopted = channel;
    return SKUA_OK;
}

skua_err channel_dial(struct link *link)
{
    struct sockaddr_un name;
    socklen_t length = name_of(link->addr.epid, &name);
    int fd = new_socket();
    if (fd < 0)
        return fail(SKUA_ERR_SYSTEM, "cannot open a socket (see ulimit -n): %m");
    if (connect(fd, (struct sockaddr *)&name, length) < 0) {
        close_everywhere(&fd);
        if (errno == EAGAIN)
            return SKUA_AGAIN;
        return fail(SKUA_ERR_UNREACHABLE, "no such endpoint is open on this host (%m)");
    }
    skua_err err = adopt(link->shm, fd, &link->channel);
    if (!err)
        link->channel->link = link;
    return err;
}

/* A peer left in the queue would wait for ever, and keep the listener readable. */
static bool turn_away_unseen(struct shm *shm)
{
    int cause = errno;
    close_fd(&shm->last_resort_fd);
    int fd = accept4(shm->listener, nullptr, nullptr, SOCK_CLOEXEC);
    bool was_waiting = fd >= 0;
    close_fd(&fd);
    shm->last_resort_fd = fcntl(shm->hub_fd, F_DUPFD_CLOEXEC, 0);
    errno = cause;
    if (was_waiting && !shm->turned_away++)
        log_line("turned a peer away (see ulimit -n): %m");
    return was_waiting;
}

bool channel_accept(struct shm *shm, bool may_turn_away)
{
    int fd =
        close_in_children(accept4(shm->listener, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (fd < 0)
        return may_turn_away && (errno == EMFILE || errno == ENFILE) && turn_away_unseen(shm);
    struct channel *stranger;
    if (adopt(shm, fd, &stranger))
        shm->turned_away++;
    else
        list_append(&shm->strangers, &stranger->strangers_link);
    return true;
}

void channel_close(struct shm *shm, struct channel **channel)
{
    if (!*channel)
        return;
    /* A child of vfork or clone may share the socket, and close alone would then do neither of
     * these. */
    epoll_ctl(shm->ptl.fd, EPOLL_CTL_DEL, (*channel)->fd, nullptr);
    shutdown((*channel)->fd, SHUT_RDWR);
    close_everywhere(&(*channel)->fd);
    list_remove(&(*channel)->strangers_link);
    free(*channel);
    *channel = nullptr;
}

bool channel_poke(struct link *link)
{
    if (link->state != LINK_OPEN || !link->channel)
        return false;
    link->shm->wakeups++;
    long sent;
    /* Nothing else would wake the peer, and the kernel is not short of one byte for long. */
    do
        sent =
            syscall(SYS_sendto, link->channel->fd, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL, nullptr, 0);
    while (sent < 0 && (errno == ENOMEM || errno == ENOBUFS) && sched_yield() == 0);
    return sent > 0 || errno == EAGAIN;
}
