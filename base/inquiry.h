/* How a process that uses Skua is asked what it waits for.
 *
 * It listens on an abstract Unix socket whose name starts with INQUIRY_NAME, filled in with its
 * user id. To connect is to ask. The answer is lines of five fields, separated by tabs:
 *
 *     KIND  EPID  COUNT  WHAT  STATE
 *
 * | KIND                      | EPID                | COUNT    | WHAT      |
 * | endpoint                  | its own             | 0        |           |
 * | peer                      | the peer's          | 0        | transport |
 * | send, receive, unexpected | the peer's, or none | bytes    | tag       |
 * | more                      |                     | unlisted | a KIND    |
 *
 * Each line belongs to the last endpoint before it. */
#ifndef BASE_INQUIRY_H
#define BASE_INQUIRY_H

#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define INQUIRY_NAME "skua-inquiry/%u/"

/* The STATE of a peer about which there is nothing to say. */
#define INQUIRY_PEER_IS_WELL "connected"

/* Returns the length of the address. */
static inline socklen_t inquiry_address(struct sockaddr_un *address, const char *name)
{
    *address = (struct sockaddr_un){ .sun_family = AF_UNIX };
    char *end = stpncpy(address->sun_path + 1, name, sizeof address->sun_path - 1);
    return (socklen_t)(end - (char *)address);
}

/* The process at the other end, or -1 if it is another user's. */
static inline pid_t inquiry_partner(int socket)
{
    struct ucred partner;
    socklen_t size = sizeof partner;
    bool known = getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &partner, &size) == 0;
    return known && partner.uid == geteuid() ? partner.pid : -1;
}

#endif
