/* Fuzzes the shared-memory handshake. The script plays a few peers on bare sockets, which dial the
 * endpoint and answer it, with any bytes and any descriptors, in any order. */
#include "base/memfd.h"
#include "ptl_am/shm.h"
#include "test/fuzz/fuzz.h"
#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { PEERS = 2, SOCKETS = 4, MOST_PASSED = 4 };

static skua_ep *ep;
static struct ptl_addr target;
static int listeners[PEERS], sockets[SOCKETS];
static bool secret_was_given[PEERS], dialled[PEERS];

/* One either side of the target's, as their order settles crossed calls. */
static uint64_t epid_of(unsigned peer)
{
    return target.epid - 1 + 2UL * peer;
}

static int socket_at(uint64_t epid, bool listening)
{
    struct sockaddr_un name = { .sun_family = AF_UNIX };
    int length = snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "skua/%016" PRIx64, epid);
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
    const struct sockaddr *at = (const struct sockaddr *)&name;
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0);
    /* With no backlog, a second call finds the queue full. */
    require(listening ? bind(fd, at, size) == 0 && listen(fd, 0) == 0 : connect(fd, at, size) == 0);
    return fd;
}

static int sealed_memory(size_t size, int seals)
{
    int fd = memfd_create("fuzz", MFD_ALLOW_SEALING);
    require(fd >= 0 && ftruncate(fd, (off_t)size) == 0 && fcntl(fd, F_ADD_SEALS, seals) == 0);
    return fd;
}

static int some_descriptor(size_t size)
{
    enum { SHORT = 1, SHRINKABLE, READ_ONLY, NO_MEMORY, KINDS = 16 };
    switch (take_below(KINDS)) {
    case SHORT:
        return sealed_memory(size - 1 - take_size() % size, F_SEAL_SHRINK);
    case SHRINKABLE:
        return sealed_memory(size, 0);
    case READ_ONLY:
        return sealed_memory(size, F_SEAL_SHRINK | F_SEAL_WRITE);
    case NO_MEMORY:
        return eventfd(0, 0);
    default:
        return sealed_memory(size, F_SEAL_SHRINK);
    }
}

static void send_with(int socket, const void *bytes, size_t size, size_t count)
{
    int fds[MOST_PASSED];
    for (size_t i = 0; i < count; i++)
        fds[i] = some_descriptor(i ? sizeof(struct hub) : sizeof(struct lane));
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fds)] = {};
    struct cmsghdr *header = (struct cmsghdr *)control;
    *header = (struct cmsghdr){ CMSG_LEN(count * sizeof *fds), SOL_SOCKET, SCM_RIGHTS };
    memcpy(CMSG_DATA(header), fds, count * sizeof *fds);
    const struct msghdr message = { .msg_iov = &(struct iovec){ (void *)bytes, size },
                                    .msg_iovlen = 1,
                                    .msg_control = control,
                                    .msg_controllen = count ? header->cmsg_len : 0 };
    sendmsg(socket, &message, MSG_NOSIGNAL);
    /* Whoever has mapped what could shrink now faults. */
    for (size_t i = 0; i < count; i++) {
        if (fcntl(fds[i], F_GET_SEALS) == 0)
            require(ftruncate(fds[i], 0) == 0);
        close(fds[i]);
    }
}

/* A true hello, unless the script changes it. */
static void greet(int socket, unsigned peer)
{
    union {
        struct hello hello;
        uint8_t bytes[2 * sizeof(struct hello)];
    } message = { .bytes = {} };
    struct hello *hello = &message.hello;
    unsigned how = take_byte();
    *hello = (struct hello){ .version = PTL_ADDR_VERSION, .epid = epid_of(peer) };
    memcpy(hello->secret, target.secret, sizeof hello->secret);
    for (unsigned changes = how % 4; changes--;)
        message.bytes[take_below(sizeof *hello)] ^= (uint8_t)take_byte();
    for (unsigned i = 0; i < PEERS; i++)
        secret_was_given[i] |= hello->epid == epid_of(i) &&
                               memcmp(hello->secret, target.secret, sizeof hello->secret) == 0;
    size_t size = how & 4 ? take_below(sizeof message) : sizeof *hello;
    send_with(socket, &message, size, how & 8 ? take_below(MOST_PASSED + 1) : 2);
}

static void use_peer(unsigned peer)
{
    enum { DIAL, SEND, SEND_BLOCK, DISCONNECT, WAYS };
    static const char payload[KIB];
    unsigned way = take_below(WAYS);
    skua_epaddr *epaddr = skua_epaddr_find(ep, epid_of(peer));
    require(!epaddr || dialled[peer] || secret_was_given[peer]);
    if (way == DIAL) {
        const struct ptl_addr addr = { .version = PTL_ADDR_VERSION, .epid = epid_of(peer) };
        skua_connect(ep, (const skua_addr *)&addr, &epaddr);
        dialled[peer] = true;
    } else if (epaddr && way == DISCONNECT) {
        skua_disconnect(epaddr, 0);
    } else if (epaddr) {
        skua_mq_try_send(epaddr, (skua_tag){}, payload, way == SEND ? 0 : sizeof payload);
    }
}

static void step(void)
{
    enum { POLL, DIAL, ANSWER, GREET, POKE, GIVE, SHUT, CLOSE, USE, DOZE, WAYS };
    unsigned who = take_byte(), peer = who % PEERS;
    int *socket = &sockets[who / PEERS % SOCKETS];
    unsigned way = take_below(WAYS);
    if (way == DIAL || way == ANSWER || way == CLOSE)
        close_fd(socket);
    if (way == POLL) {
        let_time_pass(5 * MSEC);
        poll_thoroughly(ep);
    } else if (way == DIAL) {
        *socket = socket_at(target.epid, false);
    } else if (way == ANSWER) {
        *socket = accept4(listeners[peer], nullptr, nullptr, SOCK_NONBLOCK);
    } else if (way == GREET) {
        greet(*socket, peer);
    } else if (way == POKE) {
        send(*socket, "", 1, MSG_NOSIGNAL);
    } else if (way == GIVE) {
        send_with(*socket, &(uint64_t){ take_byte() }, sizeof(uint64_t), 1);
    } else if (way == SHUT) {
        shutdown(*socket, take_byte() % 2 ? SHUT_RD : SHUT_WR);
    } else if (way == USE) {
        use_peer(peer);
    } else if (way == DOZE) {
        skua_ep_arm(ep);
    }
}

static size_t count_descriptors(void)
{
    DIR *directory = opendir("/proc/self/fd");
    require(directory);
    size_t count = 0;
    while (readdir(directory))
        count++;
    closedir(directory);
    return count;
}

void fuzz_prepare(void)
{
}

void fuzz_run(void)
{
    size_t held = count_descriptors();
    ep = open_endpoint("shm", nullptr);
    skua_ep_address(ep, (skua_addr *)&target);
    for (unsigned i = 0; i < PEERS; i++) {
        listeners[i] = socket_at(epid_of(i), true);
        secret_was_given[i] = dialled[i] = false;
    }
    memset(sockets, -1, sizeof sockets);
    while (script_left())
        step();
    /* With nothing more said, the endpoint must come to rest. */
    for (unsigned polls = 0; poll_thoroughly(ep); polls++)
        require(polls < 16);
    skua_ep_close(ep, 0);
    for (unsigned i = 0; i < SOCKETS; i++)
        close_fd(&sockets[i]);
    for (unsigned i = 0; i < PEERS; i++)
        close_fd(&listeners[i]);
    require(count_descriptors() == held);
}
