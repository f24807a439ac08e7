/* One piece of memory for all of a user's processes that ask for it by the same name.
 *
 * It is a memfd, so it goes when the last of them does. Each listens on one of a few abstract
 * sockets, whose credentials tell a newcomer in which process's /proc/PID/fd to look. The holder
 * takes no part in this, and may be computing or stopped. */
#ifndef SUBNET_SHARE_H
#define SUBNET_SHARE_H

#include <stddef.h>
#include <stdint.h>

struct share {
    void *memory;
    size_t size;
    int fd, signpost;
};

/* Joins the memory of this name, or makes it, and runs init before others can see it. With name 0,
 * or where joining is not allowed, it is this caller's alone. False, with errno, on failure. */
bool share_open(struct share *share, uint64_t name, size_t size, void (*init)(void *memory));

/* Safe on a share that is zeroed or failed to open. */
void share_close(struct share *share);

/* Clears away the connections that newcomers left. */
void share_tidy(const struct share *share);

#endif
