/* Socket calls go through syscall, because libc's wrappers are cancellation points. */
#include "ptl_ips/udp.h"

#include <errno.h>
#include <linux/errqueue.h>
#include <netinet/udp.h>
#include <poll.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    SMALL_DATAGRAM = 2 * KIB,
    /* More datagrams than a socket holds. */
    LONGEST_PUT_OFF = 32 * KIB,
    ERRORS_PER_CALL = 64,
};

struct path udp_make_path(struct in6_addr address, uint16_t port)
{
    struct path path = {};
    struct udp_path *inside = (struct udp_path *)&path;
    inside->address = address;
    inside->port = port;
    return path;
}

socklen_t udp_name_of(const struct udp *udp, const struct path *path, union udp_name *name)
{
    const struct udp_path *to = udp_path_of(path);
    if (udp->family == AF_INET6) {
        name->v6 = (struct sockaddr_in6){ AF_INET6, to->port, .sin6_addr = to->address };
        return sizeof name->v6;
    }
    name->v4 = (struct sockaddr_in){ AF_INET, to->port, { to->address.s6_addr32[3] }, {} };
    return sizeof name->v4;
}

static struct path path_from(const union udp_name *name)
{
    if (name->any.sa_family == AF_INET6)
        return udp_make_path(name->v6.sin6_addr, name->v6.sin6_port);
    return udp_make_path(ip_from_v4(&name->v4.sin_addr), name->v4.sin_port);
}

/* ---- Sending ---- */

/* The kernel takes one part sooner than many short ones, by more than this copy costs. */
static struct iovec joined(struct udp *udp, const struct msghdr *message)
{
    uint8_t *bytes = udp->slots + UDP_BATCH * UDP_SLOT;
    size_t size = 0;
    for (size_t i = 0; i < message->msg_iovlen; size += message->msg_iov[i++].iov_len)
        memcpy(bytes + size, message->msg_iov[i].iov_base, message->msg_iov[i].iov_len);
    return (struct iovec){ bytes, size };
}

static long send_segmented(int fd, struct msghdr message, size_t packet_size)
{
    uint16_t size = (uint16_t)packet_size;
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof size)];
    } control = { .bytes = {} };
    control.header.cmsg_len = CMSG_LEN(sizeof size);
    control.header.cmsg_level = SOL_UDP;
    control.header.cmsg_type = UDP_SEGMENT;
    memcpy(control.bytes + CMSG_LEN(0), &size, sizeof size);
    message.msg_control = &control;
    message.msg_controllen = sizeof control;
    return syscall(SYS_sendmsg, fd, &message, 0);
}

/* If only some go, the rest count as lost. */
static long send_each(struct udp *udp, const struct msghdr *whole, size_t packet_size)
{
    struct mmsghdr packets[TRAIN_MAX_PACKETS];
    size_t count = 0;
    for (struct iovec *part = whole->msg_iov, *end = part + whole->msg_iovlen; part < end;) {
        struct msghdr *packet = &packets[count++].msg_hdr;
        *packet = *whole;
        packet->msg_iov = part;
        for (size_t size = 0; part < end && size < packet_size;)
            size += part++->iov_len;
        packet->msg_iovlen = (size_t)(part - packet->msg_iov);
    }
    long sent = syscall(SYS_sendmmsg, udp->socket, packets, count, 0);
    /* The call then keeps the error to itself, and no later one points to the error queue. */
    if (sent > 0 && (size_t)sent < count)
        udp->has_errors = udp->link.backlog = true;
    return sent;
}

static long send_once(struct udp *udp, struct msghdr message, const struct train *train)
{
    int fd = udp->socket;
    bool several = train->size > train->packet_size;
    if (several && !udp->segments)
        return send_each(udp, &message, train->packet_size);
    if (min_size(train->size, train->packet_size) > SMALL_DATAGRAM)
        return several ? send_segmented(fd, message, train->packet_size)
                       : syscall(SYS_sendmsg, fd, &message, 0);
    struct iovec whole = joined(udp, &message);
    message.msg_iov = &whole;
    message.msg_iovlen = 1;
    return several ? send_segmented(fd, message, train->packet_size)
                   : syscall(SYS_sendto, fd, whole.iov_base, whole.iov_len, 0, message.msg_name,
                             message.msg_namelen);
}

enum departure udp_send(struct datalink *link, const struct path *to, const struct train *train)
{
    struct udp *udp = udp_of(link);
    union udp_name name;
    struct msghdr message = { .msg_name = &name,
                              .msg_namelen = udp_name_of(udp, to, &name),
                              .msg_iov = (struct iovec *)train->parts,
                              .msg_iovlen = train->part_count };
    /* An ICMP error about any peer fails the next call, so only a second failure is our own. */
    for (int tries = 0; tries < 2; tries++) {
        /* ENOBUFS says that a queue or a device dropped it, and may do so for ever. */
        if (likely(send_once(udp, message, train) >= 0) || errno == ENOBUFS)
            return DEPARTED;
        if (errno == EAGAIN || errno == ENOMEM)
            return LINK_BUSY;
        /* The device cannot compute checksums, which segmentation needs. */
        udp->segments &= errno != EIO;
        udp->has_errors = link->backlog = true;
    }
    /* Segments that are too large are EINVAL to older kernels. */
    return errno == EMSGSIZE || errno == EINVAL ? LINK_NARROW : DEPARTED;
}

/* ---- Receiving ---- */

void udp_prepare_batch(struct udp *udp)
{
    for (size_t i = 0; i < UDP_BATCH; i++) {
        udp->batch_parts[i] = (struct iovec){ udp->slots + i * UDP_SLOT, UDP_SLOT };
        udp->batch[i].msg_hdr = (struct msghdr){ .msg_name = &udp->senders[i],
                                                 .msg_namelen = sizeof udp->senders[i],
                                                 .msg_iov = &udp->batch_parts[i],
                                                 .msg_iovlen = 1 };
    }
}

/* A batch costs a lone datagram time, and large ones their place in the cache. Packets state
 * their own length, so there is no need to ask where the kernel joined them. */
static long read_datagrams(struct udp *udp)
{
    if (udp->run >= 2)
        return syscall(SYS_recvmmsg, udp->socket, udp->batch, UDP_BATCH, 0, nullptr);
    socklen_t name_size = sizeof udp->senders[0];
    long size = syscall(SYS_recvfrom, udp->socket, udp->slots, (size_t)UDP_SLOT, 0,
                        &udp->senders[0], &name_size);
    udp->batch[0].msg_len = (unsigned)size;
    return size < 0 ? size : 1;
}

static bool take_datagram(struct udp *udp, struct arrival *arrival)
{
    for (int tries = 0; udp->next == udp->count; tries++) {
        long count = read_datagrams(udp);
        if (count <= 0) {
            udp->run = 0;
            udp->has_errors |= errno != EAGAIN;
            if (errno == EAGAIN || tries == ERRORS_PER_CALL)
                return false;
        }
        udp->next = 0;
        udp->count = count > 0 ? (unsigned)count : 0;
    }
    unsigned i = udp->next++;
    *arrival = (struct arrival){ path_from(&udp->senders[i]), udp->batch_parts[i].iov_base,
                                 udp->batch[i].msg_len, false };
    udp->run = arrival->size <= SMALL_DATAGRAM ? udp->run + 1 : 0;
    return true;
}

static bool is_refusal(struct msghdr *message)
{
    for (struct cmsghdr *at = CMSG_FIRSTHDR(message); at; at = CMSG_NXTHDR(message, at)) {
        if ((at->cmsg_level == SOL_IP && at->cmsg_type == IP_RECVERR) ||
            (at->cmsg_level == SOL_IPV6 && at->cmsg_type == IPV6_RECVERR)) {
            struct sock_extended_err error;
            memcpy(&error, CMSG_DATA(at), sizeof error);
            return error.ee_errno == ECONNREFUSED;
        }
    }
    return false;
}

/* Reads errors up to the next "port unreachable". The others may pass, as an outage does, or are
 * for the kernel, as a smaller MTU is. */
static void find_bounce(struct udp *udp)
{
    for (int i = 0; i < ERRORS_PER_CALL && udp->has_errors && !udp->quote_size; i++) {
        uint64_t control[32];
        struct iovec part = { udp->quote, sizeof udp->quote };
        struct msghdr message = { .msg_iov = &part,
                                  .msg_iovlen = 1,
                                  .msg_control = control,
                                  .msg_controllen = sizeof control };
        long size = syscall(SYS_recvmsg, udp->socket, &message, MSG_ERRQUEUE);
        udp->has_errors = size >= 0;
        if (size > 0 && is_refusal(&message))
            udp->quote_size = (size_t)size;
    }
}

/* A bounce is handed over once the datagrams that came before it have been. */
bool udp_receive(struct datalink *link, struct arrival *arrival)
{
    struct udp *udp = udp_of(link);
    find_bounce(udp);
    bool received = udp->put_off < LONGEST_PUT_OFF && take_datagram(udp, arrival);
    if (unlikely(udp->quote_size)) {
        udp->put_off = received ? udp->put_off + 1 : 0;
        if (!received) {
            *arrival = (struct arrival){ .bytes = (const uint8_t *)udp->quote,
                                         .size = udp->quote_size,
                                         .bounced = received = true };
            udp->quote_size = 0;
        }
    }
    link->backlog = udp->next < udp->count || udp->has_errors || udp->quote_size;
    return received;
}

/* The link's fd is an epoll set that holds the socket or nothing. The kernel tells every set that
 * holds a socket of each datagram, also when nobody waits on the set. */
void udp_watch(struct datalink *link, bool watched)
{
    struct epoll_event event = { .events = EPOLLIN };
    if (watched != link->watched && epoll_ctl(link->fd, watched ? EPOLL_CTL_ADD : EPOLL_CTL_DEL,
                                              udp_of(link)->socket, &event) == 0)
        link->watched = watched;
}

void udp_wait(struct datalink *link, nsec_t until)
{
    nsec_t now = clock_now();
    struct timespec timeout = to_timespec(until - earlier(now, until));
    if (!link->backlog)
        syscall(SYS_ppoll, &(struct pollfd){ .fd = udp_of(link)->socket, .events = POLLIN }, 1,
                &timeout, nullptr, 0);
}
