/* How two endpoints exchange their memory, and learn that the other is gone.
 *
 * Each side sends one hello. The side that dials sends it at once, and may then fill its lane. If
 * both dial, each hello travels on its own socket, and the one that the lower epid dialled stays.
 *
 * A hello can outlive its link, and must not then join one that has another partner. So a lane
 * names the one link that may read it, and either side sets that name before it takes the other's
 * hello.
 */
#include "base/cancel.h"
#include "base/memfd.h"
#include "ptl_am/placement.h"
#include "ptl_am/shm.h"
#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>

enum { EVENTS_PER_SERVING = 256 };
constexpr nsec_t RETRY_INTERVAL = MSEC;
constexpr nsec_t LONGEST_PAUSE = 128 * MSEC;

/* ---- Our hello ---- */

static bool send_hello(const struct link *link, int lane_fd)
{
    const struct shm *shm = link->shm;
    struct hello hello = {
        .version = PTL_ADDR_VERSION,
        .numa_node = shm->addr->numa_node,
        .enrolled = shm->enrolled,
        .epid = shm->addr->epid,
        .token = link->token,
        .token_address = (uintptr_t)&link->token,
    };
    memcpy(hello.secret, link->addr.secret, sizeof hello.secret);
    const int fds[] = { lane_fd, shm->hub_fd };
    return memfd_send(link->channel->fd, &hello, sizeof hello, fds, COUNT_OF(fds)) >= 0;
}

/* Descriptors in flight count against the user's file limit until their receivers poll. Hundreds of
 * processes that kept trying on every link would leave those no time to. */
static void pause_greetings(struct shm *shm)
{
    shm->pause = earlier(2 * shm->pause + RETRY_INTERVAL, LONGEST_PAUSE);
    shm->paused_until = clock_now() + shm->pause;
}

static skua_err greet(struct link *link)
{
    if (clock_now() < link->shm->paused_until)
        return SKUA_AGAIN;
    int fd = memfd_make("skua-lane", sizeof(struct lane));
    struct lane *lane = fd < 0 ? nullptr : memfd_map(fd, sizeof *lane);
    if (!lane) {
        close_fd(&fd);
        return fail(SKUA_ERR_SYSTEM, "cannot make a lane (see ulimit -n and -v): %m");
    }
    if (link->addr.numa_node && link->addr.numa_node != placement_here())
        placement_prefer(lane, sizeof *lane, link->addr.numa_node);
    lane->bell = BELL_UNKNOWN;

    bool sent = send_hello(link, fd);
    close_fd(&fd);
    if (sent) {
        sending_start(link, lane);
        link->state = LINK_OPEN;
        link->shm->pause = 0;
        return SKUA_OK;
    }
    int cause = errno;
    munmap(lane, sizeof *lane);
    if (cause == ETOOMANYREFS)
        pause_greetings(link->shm);
    /* A peer that has gone shows as the end of the socket, after what it sent. */
    if (cause == ETOOMANYREFS || cause == EAGAIN || cause == EPIPE || cause == ECONNRESET)
        return SKUA_AGAIN;
    errno = cause;
    return fail(SKUA_ERR_SYSTEM, "cannot pass a lane: %m");
}

/* Gets as far as it can, and leaves the rest for a retry. */
static skua_err advance(struct link *link)
{
    skua_err err = link->state == LINK_DIALLING ? channel_dial(link) : SKUA_OK;
    if (!err) {
        link->state = LINK_GREETING;
        err = greet(link);
    }
    list_detach(&link->retry_link);
    link->next_try = later(clock_now() + RETRY_INTERVAL, link->shm->paused_until);
    if (err)
        list_append(&link->shm->retries, &link->retry_link);
    return err == SKUA_AGAIN ? SKUA_OK : err;
}

/* Whether a hello from this endpoint waits to be heard. */
static bool has_called(struct shm *shm, uint64_t epid)
{
    while (channel_accept(shm, false))
        continue;
    list_each (item, &shm->strangers) {
        struct channel *stranger = container_of(item, struct channel, strangers_link);
        struct hello hello;
        ssize_t size = 0;
        /* As in hear, an error may come first. */
        for (int tries = 0; !stranger->claimed_epid && size <= 0 && tries < 2; tries++)
            size = recv(stranger->fd, &hello, sizeof hello, MSG_PEEK | MSG_DONTWAIT);
        if (size == sizeof hello)
            stranger->claimed_epid = hello.epid;
        if (stranger->claimed_epid == epid)
            return true;
    }
    return false;
}

skua_err shm_connect(struct ptl *ptl, const struct ptl_addr *addr, struct ptl_link **base)
{
    struct shm *shm = shm_of(ptl);
    if (addr->epid == shm->addr->epid)
        return fail(SKUA_ERR_UNREACHABLE, "an endpoint needs the self transport to reach itself");
    struct link *link = link_new(shm, addr);
    if (!link)
        return fail(SKUA_ERR_MEMORY, "out of memory");
    skua_err err = advance(link);
    if (!err) {
        *base = &link->base;
        return SKUA_OK;
    }
    link_free(link);
    if (err == SKUA_ERR_UNREACHABLE && has_called(shm, addr->epid))
        return fail(SKUA_ERR_CLOSED, "it has closed");
    return err;
}

/* A failure here comes again in a poll, which can report it. */
void handshake_retry(struct link *link)
{
    if (clock_coarse() < link->next_try)
        return;
    int cancel = cancel_off();
    advance(link);
    cancel_restore(cancel);
}

/* ---- The peer's hello ---- */

struct arrival {
    struct hello hello;
    struct lane *lane;
    struct hub *hub;
};

static void discard(const struct arrival *arrival)
{
    if (arrival->lane)
        munmap(arrival->lane, sizeof *arrival->lane);
    if (arrival->hub)
        munmap(arrival->hub, sizeof *arrival->hub);
}

enum heard { HEARD_NOTHING, HEARD_POKE, HEARD_HELLO, HEARD_END, HEARD_FAULT };

/* Sets errno for HEARD_FAULT. */
static enum heard hear(const struct channel *channel, struct arrival *arrival)
{
    int fds[MEMFD_MAX_PASSED];
    *arrival = (struct arrival){};
    ssize_t size;
    /* If the peer closed with bytes unread, that error comes before the messages that it sent. */
    do
        size = memfd_receive(channel->fd, &arrival->hello, sizeof arrival->hello, fds);
    while (size < 0 && errno == ECONNRESET);
    /* Allocated memory that finds no descriptor is reached in frames. */
    bool greeted = channel->link && channel->link->in.lane;
    if (size < 0)
        return errno == EAGAIN              ? HEARD_NOTHING
               : errno == EMFILE && greeted ? HEARD_POKE
                                            : HEARD_FAULT;
    if (size == sizeof(uint64_t) && channel->link && fds[0] >= 0 && fds[1] < 0) {
        uint64_t serial;
        memcpy(&serial, &arrival->hello, sizeof serial);
        gifts_keep(channel->link, serial, fds[0]);
        return HEARD_POKE;
    }

    errno = EPROTO;
    if (size == sizeof arrival->hello && arrival->hello.version == PTL_ADDR_VERSION) {
        arrival->lane = memfd_map(fds[0], sizeof *arrival->lane);
        arrival->hub = arrival->lane ? memfd_map(fds[1], sizeof *arrival->hub) : nullptr;
    }
    close_fd(&fds[0]);
    close_fd(&fds[1]);
    if (arrival->hub)
        return HEARD_HELLO;
    discard(arrival);
    return size == 0 ? HEARD_END : size == 1 ? HEARD_POKE : HEARD_FAULT;
}

static void take_hello(struct link *link, const struct arrival *arrival, pid_t pid)
{
    link->addr.numa_node = arrival->hello.numa_node;
    link->pid = pid;
    link->peer_token = arrival->hello.token;
    link->peer_token_address = arrival->hello.token_address;
    receiving_start(link, arrival->lane, arrival->hub,
                    arrival->hello.enrolled && link->shm->enrolled);
}

/* Ends the link. If it still has its socket, a new connection has taken its place. */
static void lose(struct link *link)
{
    bool closed =
        (link->in.lane && link->in.lane->closed) || (link->out.lane && link->out.lane->closed);
    if (link->in.lane)
        receiving_drain(link);
    if (closed || link->channel)
        ptl_lost(&link->base, fail(SKUA_ERR_CLOSED, "it closed the connection"));
    else if (link->in.lane)
        ptl_lost(&link->base, fail(SKUA_ERR_PEER_DIED, "its process ended without closing"));
    else
        ptl_lost(&link->base,
                 fail(SKUA_ERR_UNREACHABLE, "it ended before it answered, or did not admit us, "
                                            "as when its SKUA_DEVICES has another order"));
}

/* Takes the same time wherever the first difference is. */
static bool knows_secret(const struct shm *shm, const struct hello *hello)
{
    unsigned difference = 0;
    for (size_t i = 0; i < sizeof hello->secret; i++)
        difference |= hello->secret[i] ^ shm->addr->secret[i];
    return !difference;
}

/* False if the lane already has another reader. */
static bool reserve_for(struct lane *lane, uint64_t token)
{
    uint64_t reader = 0;
    return atomic_compare_exchange_strong(&lane->reader, &reader, token) || reader == token;
}

/* The link for a stranger that has proved itself, or nullptr. */
static struct link *link_for(struct shm *shm, const struct arrival *arrival)
{
    uint64_t epid = arrival->hello.epid, reader = arrival->lane->reader;
    struct link *link = link_find(shm, epid);
    /* It was joined to a link of ours that has ended. */
    if (reader && (!link || reader != link->token))
        return nullptr;
    /* It has disconnected, and was back before we noticed. */
    if (link &&
        (link->in.lane || (link->out.lane && !reserve_for(link->out.lane, arrival->hello.token)))) {
        lose(link);
        link = link_find(shm, epid);
    }
    if (link)
        return reserve_for(arrival->lane, link->token) ? link : nullptr;
    link = link_new(shm, &(struct ptl_addr){ .epid = epid });
    if (link && !(reserve_for(arrival->lane, link->token) && ptl_accepted(&link->base, epid))) {
        link_free(link);
        return nullptr;
    }
    return link;
}

static void admit(struct shm *shm, struct channel *stranger, const struct arrival *arrival)
{
    struct link *link = knows_secret(shm, &arrival->hello) ? link_for(shm, arrival) : nullptr;
    if (!link) {
        shm->turned_away++;
        discard(arrival);
        channel_close(shm, &stranger);
        return;
    }
    list_detach(&stranger->strangers_link);
    stranger->link = link;
    take_hello(link, arrival, stranger->pid);
    if (link->state == LINK_OPEN && shm->addr->epid < link->addr.epid) {
        link->crossing = stranger;
        return;
    }
    channel_close(shm, &link->channel);
    link->channel = stranger;
    if (link->state != LINK_OPEN) {
        link->state = LINK_GREETING;
        advance(link);
    }
}

static int hear_stranger(struct shm *shm, struct channel *stranger)
{
    struct arrival arrival;
    enum heard heard = hear(stranger, &arrival);
    if (heard == HEARD_FAULT && !shm->turned_away++)
        log_line("turned a peer away, being unable to take its memory (see ulimit -n): %m");
    if (heard == HEARD_HELLO)
        admit(shm, stranger, &arrival);
    else if (heard != HEARD_NOTHING)
        channel_close(shm, &stranger);
    return heard != HEARD_NOTHING;
}

/* One at a time, so that strangers never hold more descriptors than links would. */
static int accept_strangers(struct shm *shm)
{
    int events = 0;
    for (struct list *last = shm->strangers.prev; channel_accept(shm, true);
         last = shm->strangers.prev) {
        events++;
        if (last != shm->strangers.prev)
            hear_stranger(shm, container_of(shm->strangers.prev, struct channel, strangers_link));
    }
    return events;
}

static int hear_all_strangers(struct shm *shm)
{
    int events = 0;
    list_each (item, &shm->strangers)
        events += hear_stranger(shm, container_of(item, struct channel, strangers_link));
    return events + accept_strangers(shm);
}

/* ---- Events ---- */

/* Returns false if that may have freed the link, or given it another channel. */
static bool settle_crossing(struct link *link)
{
    return link->in.lane || !hear_all_strangers(link->shm);
}

static void hear_end(struct link *link, const struct channel *channel)
{
    if (link->state == LINK_LINGERING) {
        link_free(link);
    } else if (channel == link->crossing && !link->in.lane->closed) {
        channel_close(link->shm, &link->crossing);
    } else if (settle_crossing(link)) {
        /* Without a socket it cannot linger, and nobody is left to read. */
        channel_close(link->shm, &link->channel);
        lose(link);
    }
}

static void hear_link(struct channel *channel)
{
    struct link *link = channel->link;
    struct arrival arrival;
    enum heard heard = hear(channel, &arrival);
    if (heard == HEARD_HELLO && (link->in.lane || link->state == LINK_LINGERING)) {
        discard(&arrival);
        heard = HEARD_POKE;
    }
    switch (heard) {
    case HEARD_NOTHING:
        break;
    case HEARD_POKE:
        receiving_notice(link);
        break;
    case HEARD_HELLO:
        take_hello(link, &arrival, channel->pid);
        break;
    case HEARD_FAULT:
        if (link->state != LINK_LINGERING)
            ptl_lost(&link->base,
                     fail(SKUA_ERR_SYSTEM, "cannot take its memory (see ulimit -n): %m"));
        break;
    case HEARD_END:
        hear_end(link, channel);
        break;
    }
}

bool handshake_hear_ahead(struct link *link)
{
    struct arrival arrival;
    enum heard heard = link->channel ? hear(link->channel, &arrival) : HEARD_END;
    if (heard == HEARD_HELLO)
        discard(&arrival);
    receiving_notice(link);
    return heard == HEARD_POKE;
}

static int retry_all(struct shm *shm)
{
    int events = 0;
    nsec_t now = clock_now();
    while (!list_empty(&shm->retries)) {
        struct link *link = container_of(shm->retries.next, struct link, retry_link);
        if (link->next_try > now)
            break;
        skua_err err = advance(link);
        events += err || link->state == LINK_OPEN;
        if (err && link->in.lane)
            receiving_drain(link);
        if (err)
            ptl_lost(&link->base, err);
    }
    return events;
}

int handshake_serve(struct shm *shm)
{
    int cancel = cancel_off();
    int events = 0;
    /* One at a time, because dealing with one may free the channel of another. */
    for (struct epoll_event event;
         events < EVENTS_PER_SERVING && epoll_wait(shm->ptl.fd, &event, 1, 0) == 1; events++) {
        struct channel *channel = event.data.ptr;
        if (!channel)
            hear_all_strangers(shm); /* Those accepted before come first. */
        else if (channel->link)
            hear_link(channel);
        else
            hear_stranger(shm, channel);
    }
    if (!list_empty(&shm->retries))
        events += retry_all(shm);
    cancel_restore(cancel);
    return events;
}
