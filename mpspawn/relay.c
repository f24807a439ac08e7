#include "mpspawn/relay.h"

#include "base/error.h"
#include "base/memfd.h"
#include "mpspawn/pmi_server.h"
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>

/* Bounds on one call, so that no rank keeps the supervisor from its other work. */
enum { REQUESTS_AT_ONCE = 64, OUTPUTS_AT_ONCE = 16, READ_SIZE = 64 * KIB };

/* What epoll keeps for us about a descriptor. */
union source {
    struct {
        int fd;
        uint16_t rank, stream;
    };
    uint64_t bits;
};

bool relay_open(struct relay *relay, struct channel *channel, int flags)
{
    *relay = (struct relay){
        .channel = channel,
        .flags = flags,
        .pmi_fd = epoll_create1(EPOLL_CLOEXEC),
        .output_fd = epoll_create1(EPOLL_CLOEXEC),
        .input_fd = -1,
        .streams = must(calloc(MAX_RANKS, sizeof *relay->streams)),
    };
    return (relay->pmi_fd >= 0 && relay->output_fd >= 0) || fail(false, "cannot use epoll: %m");
}

static bool watch(int epoll_fd, int fd, int rank, int stream)
{
    union source source = { .fd = fd, .rank = (uint16_t)rank, .stream = (uint16_t)stream };
    struct epoll_event event = { .events = EPOLLIN, .data.u64 = source.bits };
    return epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event) == 0;
}

static bool connect_pmi(struct relay *relay, int rank, int fds[RANK_FDS])
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    relay->streams[rank].fd = ends[0];
    fds[RANK_PMI] = ends[1];
    return watch(relay->pmi_fd, ends[0], rank, RANK_PMI);
}

static bool connect_output(struct relay *relay, int rank, int stream, int fds[RANK_FDS])
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return false;
    fds[stream] = ends[1];
    return fcntl(ends[0], F_SETFL, O_NONBLOCK) == 0 &&
           watch(relay->output_fd, ends[0], rank, stream);
}

static void ask_for_input(struct relay *relay)
{
    channel_send(relay->channel, (struct message){ .kind = MESSAGE_INPUT_WANTED });
}

static bool connect_input(struct relay *relay, int fds[RANK_FDS])
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return false;
    fds[STDIN_FILENO] = ends[0];
    relay->input_fd = ends[1];
    ask_for_input(relay);
    return fcntl(ends[1], F_SETFL, O_NONBLOCK) == 0;
}

bool relay_connect(struct relay *relay, int rank, int fds[RANK_FDS])
{
    for (int i = 0; i < RANK_FDS; i++)
        fds[i] = -1;
    bool connected = connect_pmi(relay, rank, fds);
    if (connected && (relay->flags & ORDER_RELAY_OUTPUT))
        connected = connect_output(relay, rank, STDOUT_FILENO, fds) &&
                    connect_output(relay, rank, STDERR_FILENO, fds);
    if (connected && (relay->flags & ORDER_RELAY_INPUT) && rank == 0)
        connected = connect_input(relay, fds);
    return connected || fail(false, "cannot be given its socket and pipes: %m");
}

/* The socket stays open, so that a rank at fault is named for that and not for a SIGPIPE. */
static void stop_listening(struct relay *relay, int rank, skua_err err)
{
    if (epoll_ctl(relay->pmi_fd, EPOLL_CTL_DEL, relay->streams[rank].fd, nullptr) != 0)
        return;
    if (err == SKUA_ERR_CLOSED) {
        channel_send(relay->channel, (struct message){ .kind = MESSAGE_HUNG_UP, .rank = rank });
        return;
    }
    explain(PMI_COMPLAINT, explanation());
    struct message fault = { .kind = MESSAGE_RANK_FAULT, .rank = rank, .value = EXIT_FAILURE };
    channel_send_text(relay->channel, fault, explanation());
}

static void relay_requests_of(struct relay *relay, int rank)
{
    struct pmi_stream *stream = &relay->streams[rank];
    for (int count = 0; count < REQUESTS_AT_ONCE || pmi_holds_line(stream); count++) {
        struct pmi_line line;
        skua_err err = pmi_receive(stream, &line);
        if (err && err != SKUA_AGAIN)
            stop_listening(relay, rank, err);
        if (err)
            return;
        channel_send(relay->channel,
                     (struct message){ MESSAGE_REQUEST, rank, 0, line.words, line.size });
    }
}

void relay_requests(struct relay *relay)
{
    static struct epoll_event events[MAX_RANKS];
    int count = epoll_wait(relay->pmi_fd, events, MAX_RANKS, 0);
    for (int i = 0; i < count; i++)
        relay_requests_of(relay, (union source){ .bits = events[i].data.u64 }.rank);
}

/* A rank that has hung up may have left requests to be read. */
void relay_answer(struct relay *relay, int rank, const char *line)
{
    skua_err err = pmi_send(&relay->streams[rank], "%s", line);
    if (err && err != SKUA_ERR_CLOSED)
        stop_listening(relay, rank, err);
}

static void relay_output_of(struct relay *relay, union source source)
{
    char bytes[READ_SIZE];
    ssize_t got = read(source.fd, bytes, sizeof bytes);
    if (got < 0)
        return;
    channel_send(relay->channel, (struct message){ MESSAGE_OUTPUT, source.rank, source.stream,
                                                   bytes, (size_t)got });
    if (got == 0) {
        epoll_ctl(relay->output_fd, EPOLL_CTL_DEL, source.fd, nullptr);
        close(source.fd);
    }
}

bool relay_output(struct relay *relay)
{
    struct epoll_event events[OUTPUTS_AT_ONCE];
    int count = epoll_wait(relay->output_fd, events, OUTPUTS_AT_ONCE, 0);
    for (int i = 0; i < count; i++)
        relay_output_of(relay, (union source){ .bits = events[i].data.u64 });
    return count > 0;
}

/* The front sends nothing, not even the end, before the last piece has been written. */
void relay_add_input(struct relay *relay, const char *data, size_t length)
{
    if (!length)
        close_fd(&relay->input_fd);
    queue_add(&relay->input, data, length);
}

void relay_input(struct relay *relay)
{
    ssize_t written = write(relay->input_fd, relay->input.head, relay->input.length);
    if (written < 0 && errno != EAGAIN)
        close_fd(&relay->input_fd);
    if (written <= 0)
        return;
    queue_drop(&relay->input, (size_t)written);
    if (!relay->input.length)
        ask_for_input(relay);
}
