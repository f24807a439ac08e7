/* Shared memory with no name to leak: a sealed memfd, passed over a Unix socket.
 * On failure these return -1 or nullptr, with errno set. */
#ifndef BASE_MEMFD_H
#define BASE_MEMFD_H

#include <stddef.h>
#include <sys/types.h>

enum { MEMFD_MAX_PASSED = 2 };

/* The largest that ulimit -f allows. */
size_t memfd_size_limit(void);

/* Zero-filled memory whose size can never change. The label shows in /proc/PID/maps. */
int memfd_make(const char *label, size_t size);

/* Refuses, with EPROTO, a descriptor that is too short or could shrink under the mapping. */
void *memfd_map(int fd, size_t size);
void *memfd_map_part(int fd, size_t offset, size_t size);

/* Sends one message with up to MEMFD_MAX_PASSED descriptors, without blocking. */
ssize_t memfd_send(int socket, const void *data, size_t size, const int *fds, size_t count);

/* Receives one message without blocking; fds that did not come are -1. With no free descriptor it
 * fails with EMFILE, and the message is lost. */
ssize_t memfd_receive(int socket, void *data, size_t size, int fds[MEMFD_MAX_PASSED]);

/* Closes *fd unless it is -1, and makes it so. Keeps errno. */
void close_fd(int *fd);

#endif
