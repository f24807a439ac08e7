#include "mpspawn/referee.h"

#include "base/error.h"
#include "mpspawn/order.h"
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *host_name(const struct referee *job, int host)
{
    return job->plan->placement.hosts[host]->name;
}

static const char *host_of(const struct referee *job, int rank)
{
    return host_name(job, job->plan->placement.host_of[rank]);
}

/* ---- Ending the job ---- */

static void tell_host(struct referee *job, int host, enum message_kind kind, int value)
{
    if (job->presence[host] == HOST_PRESENT)
        channel_send(&job->channels[host], (struct message){ .kind = kind, .value = value });
}

void referee_tell(struct referee *job, enum message_kind kind, int value)
{
    for (int host = 0; host < job->plan->placement.host_count; host++)
        tell_host(job, host, kind, value);
}

void referee_sweep(struct referee *job, int number, bool from_keyboard)
{
    for (int host = 0; host < job->plan->placement.host_count; host++)
        if (!from_keyboard || !job->plan->placement.hosts[host]->local)
            tell_host(job, host, MESSAGE_SWEEP, number);
}

static void start_grace(struct referee *job)
{
    if (!job->over)
        job->over_since = clock_now();
    job->over = true;
    referee_tell(job, MESSAGE_STOP, !job->stop_signal);
}

static void stop_ranks(struct referee *job)
{
    if (job->over)
        return;
    job->stop_signal = SIGTERM;
    start_grace(job);
    referee_sweep(job, SIGTERM, false);
}

void referee_stop(struct referee *job, int status, const char *reason)
{
    blame(&job->verdict, clock_now(), -1, status, "%s", reason);
    stop_ranks(job);
}

void referee_interrupt(struct referee *job, int number, bool from_keyboard)
{
    blame(&job->verdict, clock_now(), -1, EXIT_SIGNAL_BASE + number,
          "the job was ended by signal %d (%s)", number, strsignal(number));
    job->stop_signal = number;
    start_grace(job);
    referee_sweep(job, number, from_keyboard);
}

/* ---- What happens to ranks ---- */

/* Returns whether the rank failed. Its peers can notice its death, fail too and be reaped before
 * it is, so a failure dates from when the rank's socket closed. */
static bool judge_exit(struct referee *job, const struct client *client, int status)
{
    struct verdict *verdict = &job->verdict;
    nsec_t when = earlier(client->vanished, clock_now());
    if (WIFSIGNALED(status)) {
        int number = WTERMSIG(status);
        if (number != job->stop_signal)
            blame(verdict, when, client->rank, EXIT_SIGNAL_BASE + number,
                  "was killed by signal %d (%s)", number, strsignal(number));
    } else if (WEXITSTATUS(status)) {
        blame(verdict, when, client->rank, WEXITSTATUS(status), "exited with status %d",
              WEXITSTATUS(status));
    } else if (client_in_job(client)) {
        blame(verdict, when, client->rank, EXIT_FAILURE, "exited without finalizing");
    } else {
        return false;
    }
    return true;
}

static void rank_ended(struct referee *job, const struct client *client, int status)
{
    if (job->departed < 0)
        job->departed = client->rank;
    /* Nobody depends on a rank that has finalized, and the others may have results to write. */
    if (judge_exit(job, client, status) && client->stage != STAGE_FINALIZED)
        stop_ranks(job);
    if (--job->running == 0)
        start_grace(job); /* For what they left behind, such as a filter on their output. */
}

static void stop_if_stuck(struct referee *job)
{
    if (job->departed < 0 || job->server.in_barrier == 0)
        return;
    bool silent = job->server.clients[job->departed].stage == STAGE_SILENT;
    blame(&job->verdict, clock_now(), job->departed, EXIT_FAILURE,
          "exited %s, but others wait for it", silent ? "before start-up" : "after finalizing");
    stop_ranks(job);
}

static bool take_output(struct referee *job, const struct message *message)
{
    if (message->value != STDOUT_FILENO && message->value != STDERR_FILENO)
        return false;
    struct stream *stream = &job->streams[message->rank][message->value == STDERR_FILENO];
    if (message->length)
        stream_add(stream, message->data, message->length);
    else
        stream_flush(stream);
    return true;
}

static bool hear_of_rank(struct referee *job, const struct message *message)
{
    int rank = message->rank;
    struct client *client = &job->server.clients[rank];
    switch (message->kind) {
    case MESSAGE_REQUEST:
        pmi_server_serve(&job->server, rank, message->data, message->length);
        if (job->server.aborted)
            stop_ranks(job);
        return true;
    case MESSAGE_HUNG_UP:
        if (client_in_job(client))
            client->vanished = clock_now();
        return true;
    case MESSAGE_OUTPUT:
        return take_output(job, message);
    case MESSAGE_BOUND:
        output_note(&job->output, "rank %d on %s %s", rank, host_of(job, rank), message->data);
        return true;
    case MESSAGE_EXITED:
        rank_ended(job, client, message->value);
        return true;
    case MESSAGE_RANK_FAULT:
        blame(&job->verdict, clock_now(), rank, message->value, "%s", message->data);
        stop_ranks(job);
        return true;
    case MESSAGE_INPUT_WANTED:
        job->input_wanted = true;
        return true;
    default:
        return false;
    }
}

/* ---- What happens to hosts ---- */

static bool hear(struct referee *job, int host, const struct message *message)
{
    const struct placement *placement = &job->plan->placement;
    int rank = message->rank;
    switch (message->kind) {
    case MESSAGE_ALIVE:
        tell_host(job, host, MESSAGE_ALIVE, 0);
        return true;
    case MESSAGE_DONE:
        job->presence[host] = HOST_DONE;
        return true;
    case MESSAGE_HOST_FAULT:
        explain("on %s: %s", host_name(job, host), message->data);
        referee_stop(job, message->value, job->plan->hosts_named ? explanation() : message->data);
        return true;
    default:
        return rank >= 0 && rank < placement->size && placement->host_of[rank] == host &&
               hear_of_rank(job, message);
    }
}

/* No rank starts before every host has answered. */
static void welcome(struct referee *job, int host)
{
    job->presence[host] = HOST_PRESENT;
    if (job->over)
        tell_host(job, host, MESSAGE_STOP, 0);
    else if (--job->hosts_awaited == 0)
        for (int each = 0; each < job->plan->placement.host_count; each++)
            order_send(&job->channels[each], job->plan, each);
}

bool referee_hear(struct referee *job, int host)
{
    struct channel *channel = &job->channels[host];
    skua_err err = SKUA_OK;
    if (job->presence[host] == HOST_AWAITED && !(err = channel_take_greeting(channel)))
        welcome(job, host);
    struct message message;
    while (!err && job->presence[host] == HOST_PRESENT &&
           !(err = channel_take(channel, &message))) {
        if (!hear(job, host, &message))
            err = fail(SKUA_ERR_PROTOCOL, "it sent a bad message %d", message.kind);
        stop_if_stuck(job);
    }
    if (err != SKUA_ERR_PROTOCOL)
        return true;
    explain("cannot use host %s: %s", host_name(job, host), explanation());
    referee_stop(job, EXIT_LAUNCHER, explanation());
    return false;
}

/* ---- Before and after ---- */

static void open_streams(struct referee *job, int rank)
{
    struct stream *streams = job->streams[rank];
    streams[0] = (struct stream){ .sink = job->output.out };
    streams[1] = (struct stream){ .sink = job->output.err, .rank = rank };
    streams[1].stats = job->plan->stats ? &job->stats : nullptr;
    for (int i = 0; job->plan->label && i < 2; i++)
        streams[i].label = format_text("[%d] ", rank);
}

void referee_open(struct referee *job, const struct plan *plan)
{
    job->plan = plan;
    job->hosts_awaited = plan->placement.host_count;
    job->verdict.when = NEVER;
    job->running = plan->placement.size;
    job->departed = -1;
    pmi_server_open(&job->server, &plan->placement, job->channels, &job->verdict);
    output_open(&job->output);
    job->streams = must(calloc((size_t)job->running, sizeof *job->streams));
    for (int rank = 0; rank < job->running; rank++)
        open_streams(job, rank);
}

static void note_counters(struct referee *job)
{
    struct stats *stats = &job->stats;
    stats_sort(stats);
    output_note(&job->output, "counters from %d of %d ranks", stats->ranks, job->server.size);
    for (int i = 0; i < stats->count; i++)
        output_note(&job->output, "%s %" PRIu64, stats->counters[i].name, stats->counters[i].sum);
}

void referee_sum_up(struct referee *job)
{
    for (int rank = 0; rank < job->server.size; rank++)
        for (int i = 0; i < 2; i++)
            stream_close(&job->streams[rank][i]);
    if (job->plan->stats)
        note_counters(job);
    const struct verdict *verdict = &job->verdict;
    const char *program = job->plan->command[0];
    if (verdict->when == NEVER)
        return;
    if (verdict->rank < 0)
        output_note(&job->output, "%s", verdict->reason);
    else if (job->plan->hosts_named)
        output_note(&job->output, "rank %d (%s) on %s %s", verdict->rank, program,
                    host_of(job, verdict->rank), verdict->reason);
    else
        output_note(&job->output, "rank %d (%s) %s", verdict->rank, program, verdict->reason);
}

void referee_close(struct referee *job)
{
    for (int host = 0; host < job->plan->placement.host_count; host++)
        channel_free(&job->channels[host]);
    free(job->streams);
    output_close(&job->output);
    pmi_server_close(&job->server);
}
