#include "mpspawn/supervisor.h"

#include "base/error.h"
#include "base/memfd.h"
#include "mpspawn/descendants.h"
#include "mpspawn/lifeline.h"
#include "mpspawn/relay.h"
#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

enum { BEATS_PER_TIMEOUT = 6 };

/* With this much still to send, the ranks wait. */
enum { BACKLOG = 256 * KIB };

struct supervisor {
    struct channel channel;
    struct order order;
    struct cradle cradle;
    struct relay relay;
    int child_fd;
    int started;
    bool stopped; /* No more ranks are to start. */
    bool held;
    bool unhurried;  /* The grace does not run while output must wait. */
    nsec_t deadline; /* When all that is left is killed. NEVER until the job is over. */
    struct lifeline lifeline;
    nsec_t next_heartbeat;
    pid_t pids[MAX_RANKS]; /* As in order.ranks; 0 once reaped. */
};

[[noreturn]] static void abandon(void)
{
    descendants_kill();
    _exit(EXIT_LAUNCHER);
}

static void report_fault(struct supervisor *job, struct message fault)
{
    channel_send_text(&job->channel, fault, explanation());
    job->stopped = true;
}

static void prepare(struct supervisor *job)
{
    job->next_heartbeat = 0;
    if (!cradle_prepare(&job->cradle, &job->order) ||
        !relay_open(&job->relay, &job->channel, job->order.flags))
        report_fault(job, (struct message){ .kind = MESSAGE_HOST_FAULT, .value = EXIT_LAUNCHER });
}

static bool has_ranks_to_start(const struct supervisor *job)
{
    return job->order.size && job->started < job->order.count && !job->stopped;
}

static void report_binding(struct supervisor *job, int index)
{
    char *text = binding_describe(&job->order.binding, index);
    struct message message = { .kind = MESSAGE_BOUND, .rank = job->order.ranks[index] };
    channel_send_text(&job->channel, message, text);
    free(text);
}

static void start_next_rank(struct supervisor *job)
{
    int index = job->started++, rank = job->order.ranks[index];
    if (job->order.flags & ORDER_REPORT_BINDINGS)
        report_binding(job, index);
    int fds[RANK_FDS], status = EXIT_LAUNCHER;
    if (relay_connect(&job->relay, rank, fds))
        status = rank_start(&job->cradle, index, fds, &job->pids[index]);
    for (int i = 0; i < RANK_FDS; i++)
        close_fd(&fds[i]);
    if (status)
        report_fault(job,
                     (struct message){ .kind = MESSAGE_RANK_FAULT, .rank = rank, .value = status });
    /* The ranks stay in the user's process group, for the terminal's sake. We leave it, so as to
     * survive a SIGKILL to the group. */
    if (job->started == job->order.count)
        setpgid(0, 0);
}

static void rank_ended(struct supervisor *job, int index, int status)
{
    job->pids[index] = 0;
    relay_requests(&job->relay); /* Its last words come first. */
    channel_send(&job->channel, (struct message){ .kind = MESSAGE_EXITED,
                                                  .rank = job->order.ranks[index],
                                                  .value = status });
}

/* Returns whether any child is left. */
static bool reap(struct supervisor *job)
{
    struct signalfd_siginfo info;
    while (read(job->child_fd, &info, sizeof info) > 0)
        continue;
    pid_t pid;
    int status;
    while ((pid = waitpid(-1, &status, WNOHANG)) > 0)
        for (int index = 0; index < job->started; index++)
            if (job->pids[index] == pid)
                rank_ended(job, index, status);
    return pid == 0;
}

static void signal_ranks(const struct supervisor *job, int number)
{
    for (int index = 0; index < job->started; index++)
        if (job->pids[index] > 0)
            kill(job->pids[index], number);
}

static bool has_started(const struct supervisor *job, int rank)
{
    return job->started && rank >= 0 && rank <= job->order.ranks[job->started - 1];
}

static bool obey(struct supervisor *job, const struct message *message)
{
    switch (message->kind) {
    case MESSAGE_ANSWER:
        if (has_started(job, message->rank))
            relay_answer(&job->relay, message->rank, message->data);
        return true;
    case MESSAGE_INPUT:
        relay_add_input(&job->relay, message->data, message->length);
        return true;
    case MESSAGE_ALIVE:
        return true;
    case MESSAGE_HOLD:
        job->held = message->value;
        return true;
    case MESSAGE_SIGNAL:
        signal_ranks(job, message->value);
        return true;
    case MESSAGE_SWEEP:
        if (!descendants_signal(message->value))
            signal_ranks(job, message->value);
        return true;
    case MESSAGE_STOP:
        job->stopped = true;
        job->unhurried = message->value;
        job->deadline = earlier(job->deadline, clock_now() + GRACE);
        return true;
    default:
        if (job->order.size)
            return fail(false, "message %d came out of turn", message->kind);
        if (!order_take(&job->order, message))
            return false;
        if (job->order.size)
            prepare(job);
        return true;
    }
}

static void hear_front(struct supervisor *job)
{
    if (channel_fill(&job->channel) == SKUA_ERR_CLOSED)
        abandon();
    job->lifeline.heard = true;
    struct message message;
    skua_err err;
    while (!(err = channel_take(&job->channel, &message)) && obey(job, &message))
        continue;
    if (err != SKUA_AGAIN) {
        warnx("%s", explanation());
        abandon();
    }
}

static void beat(struct supervisor *job)
{
    if (clock_now() < job->next_heartbeat)
        return;
    nsec_t patience = (nsec_t)job->order.silence_timeout * SEC;
    if (lifeline_is_cut(&job->lifeline, patience))
        abandon();
    channel_send(&job->channel, (struct message){ .kind = MESSAGE_ALIVE });
    job->next_heartbeat = clock_now() + patience / BEATS_PER_TIMEOUT;
}

static struct pollfd poll_if(bool wanted, int fd, short events)
{
    return (struct pollfd){ .fd = wanted ? fd : -1, .events = events };
}

static bool takes_output(const struct supervisor *job)
{
    return job->channel.output.length < BACKLOG && !job->held;
}

static void await_events(struct supervisor *job)
{
    beat(job);
    channel_flush(&job->channel);
    size_t unsent = job->channel.output.length;
    enum { FRONT, REQUESTS, OUTPUT, INPUT };
    struct pollfd fds[] = {
        [FRONT] = poll_if(true, job->channel.in_fd, POLLIN),
        [REQUESTS] = poll_if(unsent < BACKLOG, job->relay.pmi_fd, POLLIN),
        [OUTPUT] = poll_if(takes_output(job), job->relay.output_fd, POLLIN),
        [INPUT] = poll_if(job->relay.input.length, job->relay.input_fd, POLLOUT),
        poll_if(unsent, job->channel.out_fd, POLLOUT),
        poll_if(true, job->child_fd, POLLIN),
    };
    nsec_t wake = has_ranks_to_start(job) ? 0 : earlier(job->deadline, job->next_heartbeat);
    struct timespec timeout = time_until(wake);
    nsec_t before = clock_now();
    ppoll(fds, COUNT_OF(fds), &timeout, nullptr);
    if (job->unhurried && !takes_output(job))
        job->deadline += clock_now() - before;
    if (fds[FRONT].revents)
        hear_front(job);
    if (fds[REQUESTS].revents)
        relay_requests(&job->relay);
    if (fds[OUTPUT].revents)
        relay_output(&job->relay);
    if (fds[INPUT].revents)
        relay_input(&job->relay);
}

/* Starts one rank in each round, so that a signal or a failure is heeded during a long start. */
static void run(struct supervisor *job)
{
    while (!job->order.size && !job->stopped)
        await_events(job);
    while (clock_now() < job->deadline) {
        if (has_ranks_to_start(job))
            start_next_rank(job);
        if (!reap(job) && !has_ranks_to_start(job))
            return;
        await_events(job);
    }
}

/* The front always reads, unless it is stopped or gone. */
static void send_all(struct supervisor *job)
{
    struct channel *channel = &job->channel;
    for (channel_flush(channel); channel->output.length; channel_flush(channel))
        poll(&(struct pollfd){ .fd = channel->out_fd, .events = POLLOUT }, 1, -1);
}

[[noreturn]] static void supervise(int in_fd, int out_fd, const struct signals *signals,
                                   struct lifeline lifeline)
{
    static struct supervisor job = {
        .order.silence_timeout = DEFAULT_SILENCE_TIMEOUT,
        .relay = { .pmi_fd = -1, .output_fd = -1, .input_fd = -1 },
        .deadline = NEVER,
    };
    job.channel = (struct channel){ .in_fd = in_fd, .out_fd = out_fd };
    job.lifeline = lifeline;
    job.cradle.signal_mask = signals->before;
    /* A name of our own, so that killing every "mpspawn" leaves us to clean up. */
    prctl(PR_SET_NAME, "skua-supervisor");
    descendants_adopt();
    sigset_t child_ended;
    sigemptyset(&child_ended);
    sigaddset(&child_ended, SIGCHLD);
    job.child_fd = signalfd(-1, &child_ended, SFD_NONBLOCK | SFD_CLOEXEC);
    if (job.child_fd < 0 || fcntl(in_fd, F_SETFL, O_NONBLOCK) || fcntl(out_fd, F_SETFL, O_NONBLOCK))
        err(EXIT_LAUNCHER, "cannot set up the supervisor");

    channel_greet(&job.channel);
    run(&job);
    if (!descendants_kill())
        signal_ranks(&job, SIGKILL);
    while (relay_output(&job.relay))
        send_all(&job);
    channel_send(&job.channel, (struct message){ .kind = MESSAGE_DONE });
    send_all(&job);
    _exit(EXIT_SUCCESS);
}

void supervise_locally(int fd, const struct signals *signals)
{
    supervise(fd, fd, signals, (struct lifeline){});
}

/* The ranks get pipes of their own, and so inherit nothing of the connection. */
void supervise_remotely(void)
{
    struct signals signals;
    signals_block(&signals);
    struct lifeline lifeline;
    lifeline_open(&lifeline);
    supervise(STDIN_FILENO, STDOUT_FILENO, &signals, lifeline);
}
