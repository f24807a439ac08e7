#include "base/memfd.h"

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(MEMFD_MAX_PASSED * sizeof(int))];
};

void close_fd(int *fd)
{
    int saved_errno = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved_errno;
}

size_t memfd_size_limit(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) < 0 ? SIZE_MAX : limit.rlim_cur;
}

int memfd_make(const char *label, size_t size)
{
    /* The kernel would refuse with a fatal signal. */
    if (size > memfd_size_limit()) {
        errno = EFBIG;
        return -1;
    }
    int fd = memfd_create(label, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd >= 0 && (ftruncate(fd, (off_t)size) < 0 ||
                    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0))
        close_fd(&fd);
    return fd;
}

void *memfd_map(int fd, size_t size)
{
    return memfd_map_part(fd, 0, size);
}

void *memfd_map_part(int fd, size_t offset, size_t size)
{
    struct stat file;
    int seals = fcntl(fd, F_GET_SEALS);
    if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(fd, &file) < 0 ||
        (size_t)file.st_size < offset || (size_t)file.st_size - offset < size) {
        errno = EPROTO;
        return nullptr;
    }
    void *memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, (off_t)offset);
    return memory == MAP_FAILED ? nullptr : memory;
}

ssize_t memfd_send(int socket, const void *data, size_t size, const int *fds, size_t count)
{
    struct iovec part = { (void *)data, size };
    struct msghdr message = { .msg_iov = &part, .msg_iovlen = 1 };
    union control control = { .bytes = {} };
    if (count) {
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(count * sizeof *fds);
        control.header.cmsg_len = CMSG_LEN(count * sizeof *fds);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(control.bytes + CMSG_LEN(0), fds, count * sizeof *fds);
    }
    return sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

ssize_t memfd_receive(int socket, void *data, size_t size, int fds[MEMFD_MAX_PASSED])
{
    struct iovec part = { data, size };
    union control control;
    struct msghdr message = {
        .msg_iov = &part,
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = sizeof control,
    };
    for (size_t i = 0; i < MEMFD_MAX_PASSED; i++)
        fds[i] = -1;
    ssize_t received = recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (received < 0)
        return -1;

    const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS)
        memcpy(fds, control.bytes + CMSG_LEN(0), header->cmsg_len - CMSG_LEN(0));
    if (message.msg_flags & MSG_CTRUNC) {
        for (size_t i = 0; i < MEMFD_MAX_PASSED; i++)
            close_fd(&fds[i]);
        errno = EMFILE;
        return -1;
    }
    return received;
}
