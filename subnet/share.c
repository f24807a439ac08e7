#include "subnet/share.h"

#include "base/memfd.h"
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

enum { SIGNPOSTS = 32, LABEL_SIZE = 48, PATH_SIZE = 96, LISTEN_WAIT_MS = 2000 };

/* bind or connect. Returns the socket, or -1. */
static int at_signpost(const char *label, int index, bool binding)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    int length = snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "%s.%d", label, index);
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
    const struct sockaddr *name = (const struct sockaddr *)&address;
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0 &&
        (binding ? bind(fd, name, size) || listen(fd, SOMAXCONN) : connect(fd, name, size)))
        close_fd(&fd);
    return fd;
}

/* The process that listens there, if it is this user's; 0 if another's; -1 with errno if none. */
static pid_t holder_of(const char *label, int index)
{
    int fd = at_signpost(label, index, false);
    if (fd < 0)
        return -1;
    struct ucred holder;
    socklen_t size = sizeof holder;
    bool ours = !getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &holder, &size) && holder.uid == geteuid();
    close_fd(&fd);
    return ours ? holder.pid : 0;
}

static bool is_labelled(int directory, const char *entry, const char *label)
{
    char wanted[PATH_SIZE], target[PATH_SIZE] = "";
    snprintf(wanted, sizeof wanted, "/memfd:%s (deleted)", label);
    return readlinkat(directory, entry, target, sizeof target - 1) > 0 && !strcmp(target, wanted);
}

/* Checks again what was opened, since the holder may have reused its descriptor meanwhile. */
static int open_ours(int directory, const char *entry, const char *label)
{
    char path[PATH_SIZE];
    struct stat file;
    int fd = openat(directory, entry, O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return -1;
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    if (fstat(fd, &file) || file.st_uid != geteuid() || !is_labelled(AT_FDCWD, path, label))
        close_fd(&fd);
    return fd;
}

static int borrow(pid_t holder, const char *label, int except)
{
    char path[PATH_SIZE];
    snprintf(path, sizeof path, "/proc/%d/fd", holder);
    DIR *fds = opendir(path);
    if (!fds)
        return -1;
    int fd = -1, directory = dirfd(fds);
    for (struct dirent *entry; directory >= 0 && fd < 0 && (entry = readdir(fds));)
        if (is_labelled(directory, entry->d_name, label) &&
            (holder != getpid() || strtol(entry->d_name, nullptr, 10) != except))
            fd = open_ours(directory, entry->d_name, label);
    closedir(fds);
    return fd;
}

/* Takes over fd, in place of any memory that the share had. */
static bool map(struct share *share, int fd)
{
    void *memory = fd < 0 ? nullptr : memfd_map(fd, share->size);
    if (!memory) {
        close_fd(&fd);
        return false;
    }
    share_close(share);
    share->memory = memory;
    share->fd = fd;
    return true;
}

static bool join(struct share *share, pid_t holder, const char *label)
{
    return holder > 0 && map(share, borrow(holder, label, share->fd));
}

/* The name is taken, but its holder may be between bind and listen. */
static pid_t await_holder(const char *label, int index, int *patience_ms)
{
    pid_t holder = holder_of(label, index);
    for (; *patience_ms && holder < 0 && errno == ECONNREFUSED; --*patience_ms) {
        usleep(1000);
        holder = holder_of(label, index);
    }
    return holder;
}

bool share_open(struct share *share, uint64_t name, size_t size, void (*init)(void *memory))
{
    char label[LABEL_SIZE];
    snprintf(label, sizeof label, "skua-subnet.%u.%016" PRIx64, geteuid(), name);
    *share = (struct share){ .size = size, .fd = -1, .signpost = -1 };
    int signposts = name ? SIGNPOSTS : 0;

    bool joined = false;
    for (int i = 0; i < signposts && !joined; i++)
        joined = join(share, holder_of(label, i), label);
    if (!joined) {
        if (!map(share, memfd_make(label, size)))
            return false;
        init(share->memory);
    }
    /* Of several who start at once, all but the first to put up a signpost give up their own. */
    int patience_ms = LISTEN_WAIT_MS;
    for (int i = 0; i < signposts && share->signpost < 0; i++) {
        share->signpost = at_signpost(label, i, true);
        if (share->signpost < 0 && errno == EADDRINUSE && !joined)
            joined = join(share, await_holder(label, i, &patience_ms), label);
    }
    return true;
}

void share_close(struct share *share)
{
    if (!share->memory)
        return;
    close_fd(&share->signpost);
    close_fd(&share->fd);
    munmap(share->memory, share->size);
    share->memory = nullptr;
}

void share_tidy(const struct share *share)
{
    for (int i = 0; i < SOMAXCONN && share->signpost >= 0; i++) {
        int fd = accept4(share->signpost, nullptr, nullptr, SOCK_CLOEXEC);
        if (fd < 0)
            return;
        close_fd(&fd);
    }
}
