#include "mpspawn/session.h"

#include "base/error.h"
#include "base/memfd.h"
#include "mpspawn/ssh.h"
#include "mpspawn/supervisor.h"
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* How long the last words of a session may take. */
constexpr nsec_t LINGER = 2 * SEC;

static const struct host *host_of(const struct session *session)
{
    return session->job->plan->placement.hosts[session->host];
}

static struct channel *channel_of(const struct session *session)
{
    return &session->job->channels[session->host];
}

static enum presence presence_of(const struct session *session)
{
    return session->job->presence[session->host];
}

static pid_t fork_supervisor(const int ends[2], const struct signals *signals)
{
    pid_t pid = fork();
    if (pid == 0) {
        close(ends[0]);
        supervise_locally(ends[1], signals);
    }
    return pid > 0 ? pid : fail(0, "cannot start the supervisor: %m");
}

static pid_t call(struct session *session, int channel_fd, const struct signals *signals)
{
    int errors[2];
    if (pipe2(errors, O_CLOEXEC) != 0)
        return fail(0, "cannot make a pipe: %m");
    session->error_fd = errors[0];
    fcntl(errors[0], F_SETFL, O_NONBLOCK);
    pid_t pid =
        ssh_start(session->job->plan, host_of(session), channel_fd, errors[1], &signals->before);
    close(errors[1]);
    return pid;
}

static pid_t start(struct session *session, const struct signals *signals)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return fail(0, "cannot make a socket: %m");
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    channel_of(session)->in_fd = channel_of(session)->out_fd = ends[0];
    pid_t pid =
        host_of(session)->local ? fork_supervisor(ends, signals) : call(session, ends[1], signals);
    close(ends[1]);
    return pid;
}

void session_open(struct session *session, struct referee *job, int host,
                  const struct signals *signals)
{
    *session = (struct session){ .job = job, .host = host, .error_fd = -1 };
    session->began = session->heard = clock_now();
    session->pid = start(session, signals);
    if (!session->pid) {
        referee_stop(job, EXIT_LAUNCHER, explanation());
        return;
    }
    session->open = true;
    session->errors.sink = job->output.err;
    session->errors.label = format_text("[%s] ", host_of(session)->name);
}

/* A supervisor that is still there takes this as the word to kill its ranks. */
static void hang_up(struct session *session)
{
    close_fd(&channel_of(session)->in_fd);
    channel_of(session)->out_fd = -1;
}

/* Returns whether there were any. */
static bool read_errors(struct session *session)
{
    char bytes[4 * KIB];
    ssize_t got = read(session->error_fd, bytes, sizeof bytes);
    if (got > 0)
        stream_add(&session->errors, bytes, (size_t)got);
    else if (got == 0)
        close_fd(&session->error_fd);
    return got > 0;
}

static void read_channel(struct session *session)
{
    skua_err err = channel_fill(channel_of(session));
    session->heard = clock_now();
    if (err == SKUA_ERR_CLOSED || !referee_hear(session->job, session->host) ||
        presence_of(session) == HOST_DONE)
        hang_up(session);
}

static void explain_exit(const struct session *session, const char *program)
{
    int status = session->status;
    if (session->pid)
        explain("%s stopped answering", program);
    else if (WIFSIGNALED(status))
        explain("%s was killed by signal %d (%s)", program, WTERMSIG(status),
                strsignal(WTERMSIG(status)));
    else
        explain("%s exited with status %d", program, WEXITSTATUS(status));
}

static void explain_loss(const struct session *session)
{
    const struct plan *plan = session->job->plan;
    const char *name = host_of(session)->name;
    explain_exit(session, host_of(session)->local ? "the supervisor" : plan->ssh[0]);
    if (host_of(session)->local)
        return;
    int code = WEXITSTATUS(session->status);
    if (presence_of(session) == HOST_PRESENT)
        explain("lost host %s: %s", name, explanation());
    else if (session->pid)
        explain("host %s did not answer in %d s; see --connect-timeout", name,
                plan->connect_timeout);
    else if (code == EXIT_CANNOT_RUN || code == EXIT_NOT_FOUND)
        explain("host %s cannot run %s; install Skua there, or see --remote-mpspawn", name,
                plan->remote_mpspawn);
    else
        explain("cannot reach host %s: %s", name, explanation());
}

static void session_close(struct session *session)
{
    struct referee *job = session->job;
    if (presence_of(session) != HOST_DONE) {
        explain_loss(session);
        if (job->verdict.when != NEVER && presence_of(session) == HOST_PRESENT)
            output_note(&job->output, "%s", explanation());
        job->presence[session->host] = HOST_DONE;
        referee_stop(job, EXIT_LAUNCHER, explanation());
    }
    hang_up(session);
    if (session->pid) {
        kill(-session->pid, SIGKILL);
        waitpid(session->pid, nullptr, 0);
    }
    while (read_errors(session))
        continue;
    close_fd(&session->error_fd);
    stream_close(&session->errors);
    session->open = false;
}

/* When we give up on it. A job that ends well waits for all of its output, however slow. */
static nsec_t deadline(const struct session *session)
{
    const struct referee *job = session->job;
    bool connected = channel_of(session)->in_fd >= 0;
    if (!connected && !session->pid)
        return 0;
    if (host_of(session)->local)
        return NEVER;
    if (!connected || !session->pid)
        return session->heard + LINGER;
    if (presence_of(session) == HOST_AWAITED)
        return job->over ? 0 : session->began + (nsec_t)job->plan->connect_timeout * SEC;
    return job->stop_signal ? later(session->heard, job->over_since) + GRACE + LINGER : NEVER;
}

nsec_t session_watch(struct session *session, struct pollfd fds[SESSION_FDS])
{
    fds[0] = fds[1] = (struct pollfd){ .fd = -1 };
    if (!session->open)
        return NEVER;
    struct channel *channel = channel_of(session);
    channel_flush(channel);
    fds[0].fd = channel->in_fd;
    fds[0].events = channel->output.length ? POLLIN | POLLOUT : POLLIN;
    fds[1] = (struct pollfd){ .fd = session->error_fd, .events = POLLIN };
    return deadline(session);
}

void session_serve(struct session *session, const struct pollfd fds[SESSION_FDS])
{
    if (!session->open)
        return;
    if (fds[1].revents)
        read_errors(session);
    if (fds[0].revents & ~POLLOUT)
        read_channel(session);
    if (clock_now() >= deadline(session))
        session_close(session);
}

void session_reap(struct session *session)
{
    if (!session->open || !session->pid || waitpid(session->pid, &session->status, WNOHANG) <= 0)
        return;
    session->pid = 0;
    session->heard = clock_now();
}
