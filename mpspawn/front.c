#include "mpspawn/front.h"

#include "base/error.h"
#include "mpspawn/files.h"
#include "mpspawn/session.h"
#include <err.h>
#include <errno.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

/* How often a terminal is looked after. */
constexpr nsec_t TICK = 250 * MSEC;
/* How long a reader may stall, once the job has been cut short. */
constexpr nsec_t PATIENCE = SEC;

/* With this much output unwritten, the ranks wait. */
enum { BACKLOG = MIB, INPUT_SIZE = 64 * KIB };

enum { FD_SIGNALS, FD_INPUT, FD_SINKS, FD_SESSIONS = FD_SINKS + 2 };

struct front {
    struct referee job;
    struct signals signals;
    int signal_fd;
    int host_count;
    struct session sessions[MAX_HOSTS];
    struct pollfd fds[FD_SESSIONS + MAX_HOSTS * SESSION_FDS];
    nsec_t timeout, next_tick; /* Or NEVER. */
    bool holding, cut_short, interrupted;
};

/* ---- Signals ---- */

static void suspend(struct front *front, bool from_keyboard)
{
    referee_sweep(&front->job, SIGSTOP, from_keyboard);
    for (int host = 0; host < front->host_count; host++)
        channel_flush(&front->job.channels[host]);
    signals_suffer(SIGTSTP);
    referee_sweep(&front->job, SIGCONT, false);
}

static void take_signal(struct front *front, const struct signalfd_siginfo *info)
{
    int number = (int)info->ssi_signo;
    bool from_keyboard = info->ssi_code == SI_KERNEL && number != SIGHUP;
    if (number == SIGCHLD) {
        for (int host = 0; host < front->host_count; host++)
            session_reap(&front->sessions[host]);
    } else if (number == SIGUSR1 || number == SIGUSR2) {
        referee_tell(&front->job, MESSAGE_SIGNAL, number);
    } else if (number == SIGTSTP) {
        suspend(front, from_keyboard);
    } else {
        referee_interrupt(&front->job, number, from_keyboard);
        front->cut_short = true;
        front->interrupted |= number == SIGINT;
    }
}

static void take_signals(struct front *front)
{
    struct signalfd_siginfo info;
    while (read(front->signal_fd, &info, sizeof info) == sizeof info)
        take_signal(front, &info);
}

static void time_out(struct front *front)
{
    front->timeout = NEVER;
    if (front->job.over)
        return;
    explain("the job timed out after %d s, with %d of %d ranks running", front->job.plan->timeout,
            front->job.running, front->job.server.size);
    referee_stop(&front->job, EXIT_TIMEOUT, explanation());
    front->cut_short = true;
}

/* ---- Input and output ---- */

/* To read a terminal from the background would stop us, though rank 0 may never want input. */
static bool may_read_input(void)
{
    pid_t foreground = tcgetpgrp(STDIN_FILENO);
    return foreground < 0 || foreground == getpgrp();
}

static void pass_input_on(struct front *front)
{
    char bytes[INPUT_SIZE];
    ssize_t got = read(STDIN_FILENO, bytes, sizeof bytes);
    if (got < 0 && errno == EAGAIN)
        return;
    struct message input = { MESSAGE_INPUT, .data = bytes, .length = got < 0 ? 0 : (size_t)got };
    channel_send(front->job.server.clients[0].channel, input);
    front->job.input_wanted = false;
}

static void write_output(struct front *front)
{
    struct output *output = &front->job.output;
    sink_write(output->out);
    sink_write(output->err);
    int error = output->out->error ? output->out->error : output->err->error;
    if (error) {
        explain("cannot write the job's output: %s", strerror(error));
        referee_stop(&front->job, error == EPIPE ? EXIT_SIGNAL_BASE + SIGPIPE : EXIT_LAUNCHER,
                     explanation());
    }
    bool hold = output_backlog(output) > (front->holding ? BACKLOG / 2 : BACKLOG);
    if (hold != front->holding)
        referee_tell(&front->job, MESSAGE_HOLD, hold);
    front->holding = hold;
}

static void show_prompts(struct front *front)
{
    for (int rank = 0; rank < front->job.server.size; rank++)
        for (int i = 0; i < 2; i++)
            stream_show_prompt(&front->job.streams[rank][i]);
    front->next_tick = clock_now() + TICK;
}

/* ---- The loop ---- */

/* Returns when to wake up regardless. */
static nsec_t watch(struct front *front)
{
    struct pollfd *fds = front->fds;
    bool reading = front->job.input_wanted && !front->job.over && may_read_input();
    fds[FD_SIGNALS] = (struct pollfd){ .fd = front->signal_fd, .events = POLLIN };
    fds[FD_INPUT] = (struct pollfd){ .fd = reading ? STDIN_FILENO : -1, .events = POLLIN };
    for (int i = 0; i < 2; i++) {
        const struct sink *sink = &front->job.output.sinks[i];
        fds[FD_SINKS + i] = (struct pollfd){ sink->queue.length ? sink->fd : -1, POLLOUT, 0 };
    }
    nsec_t wake = earlier(front->timeout, front->next_tick);
    for (int host = 0; host < front->host_count; host++)
        wake = earlier(
            wake, session_watch(&front->sessions[host], &fds[FD_SESSIONS + host * SESSION_FDS]));
    return wake;
}

/* Returns whether any descriptor was ready before the deadline. */
static bool await_events(struct front *front, nsec_t deadline)
{
    struct pollfd *fds = front->fds;
    struct timespec timeout = time_until(earlier(watch(front), deadline));
    int ready =
        ppoll(fds, FD_SESSIONS + (nfds_t)front->host_count * SESSION_FDS, &timeout, nullptr);
    if (ready < 0)
        err(EXIT_LAUNCHER, "cannot poll");
    /* First, so that a rank's death by Ctrl-C is not taken for its own fault. */
    take_signals(front);
    if (fds[FD_INPUT].revents && may_read_input())
        pass_input_on(front);
    for (int host = 0; host < front->host_count; host++)
        session_serve(&front->sessions[host], &fds[FD_SESSIONS + host * SESSION_FDS]);
    if (clock_now() >= front->timeout)
        time_out(front);
    if (clock_now() >= front->next_tick)
        show_prompts(front);
    write_output(front);
    return ready;
}

static bool has_open_session(const struct front *front)
{
    for (int host = 0; host < front->host_count; host++)
        if (front->sessions[host].open)
            return true;
    return false;
}

/* The local supervisor must not inherit the higher file limit, which it hands to the ranks. */
static void open_sessions(struct front *front)
{
    struct referee *job = &front->job;
    const struct host *const *hosts = job->plan->placement.hosts;
    for (int host = 0; host < front->host_count; host++)
        if (hosts[host]->local)
            session_open(&front->sessions[host], job, host, &front->signals);
    if (job->plan->hosts_named && !files_allow(front->host_count, "hosts", SESSION_FDS))
        errx(EXIT_LAUNCHER, "%s", explanation());
    for (int host = 0; host < front->host_count && !job->over; host++)
        if (!hosts[host]->local)
            session_open(&front->sessions[host], job, host, &front->signals);
}

static void finish_output(struct front *front)
{
    front->timeout = front->next_tick = NEVER;
    referee_sum_up(&front->job);
    while (output_backlog(&front->job.output))
        if (!await_events(front, front->cut_short ? clock_now() + PATIENCE : NEVER))
            return;
}

int front_run(const struct plan *plan)
{
    static struct front front;
    front.host_count = plan->placement.host_count;
    front.timeout = plan->timeout ? clock_now() + (nsec_t)plan->timeout * SEC : NEVER;
    bool terminal = isatty(STDIN_FILENO) || isatty(STDOUT_FILENO) || isatty(STDERR_FILENO);
    front.next_tick = terminal && plan_relays_output(plan) ? 0 : NEVER;
    signals_block(&front.signals);
    referee_open(&front.job, plan);
    open_sessions(&front);
    front.signal_fd = signalfd(-1, &front.signals.watched, SFD_NONBLOCK | SFD_CLOEXEC);
    if (front.signal_fd < 0)
        err(EXIT_LAUNCHER, "cannot watch for signals");

    while (has_open_session(&front))
        await_events(&front, NEVER);
    finish_output(&front);
    referee_close(&front.job);
    int status = front.job.verdict.status;
    /* A shell stops its script on Ctrl-C only if the command died of it. */
    if (front.interrupted && status == EXIT_SIGNAL_BASE + SIGINT)
        signals_suffer(SIGINT);
    return status;
}
