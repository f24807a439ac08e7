/* Finds this user's processes that use Skua, and asks each what it waits for. */
#include "utils/info/report.h"

#include "base/clock.h"
#include "base/inquiry.h"
#include "utils/info/process.h"
#include <err.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>

constexpr nsec_t PATIENCE = 4 * SEC;

enum { KIND, EPID, COUNT, WHAT, STATE, FIELDS };

struct question {
    int socket;
    pid_t pid;
    long parent, rank; /* -1 if unknown. */
};

/* Returns false if the process has gone, or is another user's. */
static bool ask(const char *name, struct question *question)
{
    struct sockaddr_un address;
    socklen_t length = inquiry_address(&address, name);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        err(EXIT_TROUBLE, "cannot make a socket");
    pid_t pid = connect(fd, (struct sockaddr *)&address, length) == 0 ? inquiry_partner(fd) : -1;
    if (pid < 0) {
        close(fd);
        return false;
    }
    *question = (struct question){ fd, pid, process_parent(pid), process_rank(pid) };
    return true;
}

/* The name of a listening socket of ours in a line of /proc/net/unix, or nullptr. */
static char *listener_in(char *line)
{
    char prefix[64];
    snprintf(prefix, sizeof prefix, " @" INQUIRY_NAME, geteuid());
    char *name = strstr(line, prefix), listens;
    if (!name || sscanf(line, "%*s %*s %*s 0001%c", &listens) != 1)
        return nullptr;
    return name + strlen(" @");
}

/* All are asked before any is heard, so that they answer about one moment. */
static size_t ask_all(struct question **questions)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
    /* Read at one go, because asking adds to the list. */
    char *sockets = process_entry(getpid(), "net/unix", '\0', "");
    if (!sockets)
        err(EXIT_TROUBLE, "cannot read /proc/net/unix");
    size_t count = 0;
    for (char *rest = sockets, *line; (line = strsep(&rest, "\n"));) {
        const char *name = listener_in(line);
        if (!name)
            continue;
        *questions = reallocarray(*questions, count + 1, sizeof **questions);
        if (!*questions)
            errx(EXIT_TROUBLE, "out of memory");
        count += ask(name, &(*questions)[count]);
    }
    free(sockets);
    return count;
}

static void take_line(json_t *endpoints, char *line)
{
    char *field[FIELDS];
    for (size_t i = 0; i < FIELDS; i++)
        field[i] = strsep(&line, "\t\n");
    if (!line)
        return;
    json_t *endpoint = json_array_get(endpoints, json_array_size(endpoints) - 1);
    json_t *entry = json_pack("{s:o?, s:o}", "epid", *field[EPID] ? text(field[EPID]) : nullptr,
                              "state", text(field[STATE]));
    json_int_t count = strtoll(field[COUNT], nullptr, 10);
    if (strcmp(field[KIND], "endpoint") == 0) {
        json_object_update_new(entry,
                               json_pack("{s:[], s:[], s:{}}", "messages", "peers", "unlisted"));
        json_array_append(endpoints, entry);
    } else if (strcmp(field[KIND], "more") == 0) {
        json_object_set_new(json_object_get(endpoint, "unlisted"), field[WHAT],
                            json_integer(count));
    } else if (strcmp(field[KIND], "peer") == 0) {
        json_object_set_new(entry, "transport", text(field[WHAT]));
        json_array_append(json_object_get(endpoint, "peers"), entry);
    } else {
        json_object_update_new(entry, json_pack("{s:o, s:I, s:o}", "kind", text(field[KIND]),
                                                "bytes", count, "tag", text(field[WHAT])));
        json_array_append(json_object_get(endpoint, "messages"), entry);
    }
    json_decref(entry);
}

/* Returns whether the whole answer came in time. */
static bool hear(int socket, nsec_t deadline, json_t *endpoints)
{
    nsec_t now = clock_now(), left = later(deadline, now + MSEC) - now;
    const struct timeval patience = { (time_t)(left / SEC), (suseconds_t)(left % SEC / USEC) };
    FILE *answer = fdopen(socket, "r");
    if (!answer || fcntl(socket, F_SETFL, 0) < 0 ||
        setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) < 0)
        err(EXIT_TROUBLE, "cannot read an answer");
    char *line = nullptr;
    for (size_t size = 0; getline(&line, &size, answer) > 0;)
        take_line(endpoints, line);
    bool whole = !ferror(answer);
    free(line);
    fclose(answer);
    return whole;
}

static json_t *describe_process(const struct question *question, nsec_t deadline)
{
    char *program = process_entry(question->pid, "cmdline", '\0', "");
    json_t *endpoints = json_array();
    bool answered = hear(question->socket, deadline, endpoints);
    json_t *process =
        json_pack("{s:i, s:o?, s:o, s:b, s:o}", "pid", question->pid, "rank",
                  question->rank < 0 ? nullptr : json_integer(question->rank), "program",
                  text(program ? program : "?"), "answered", answered, "endpoints", endpoints);
    free(program);
    return process;
}

/* Tells each entry which process its peer is, if that has answered too. */
static void identify(json_t *entries, json_t *owners)
{
    for (size_t i = 0; i < json_array_size(entries); i++) {
        json_t *entry = json_array_get(entries, i);
        json_t *owner = json_object_get(owners, string_at(entry, "epid"));
        json_object_set(entry, "pid", json_object_get(owner, "pid"));
        json_object_set(entry, "rank", json_object_get(owner, "rank"));
    }
}

static void identify_peers(json_t *processes)
{
    json_t *owners = json_object(), *all = json_array();
    for (size_t i = 0; i < json_array_size(processes); i++) {
        json_t *process = json_array_get(processes, i);
        json_t *endpoints = json_object_get(process, "endpoints");
        for (size_t j = 0; j < json_array_size(endpoints); j++)
            json_object_set(owners, string_at(json_array_get(endpoints, j), "epid"), process);
        json_array_extend(all, endpoints);
    }
    for (size_t i = 0; i < json_array_size(all); i++) {
        identify(json_object_get(json_array_get(all, i), "messages"), owners);
        identify(json_object_get(json_array_get(all, i), "peers"), owners);
    }
    json_decref(all);
    json_decref(owners);
}

/* The ranks of one job share a parent. */
static int by_job_and_rank(const void *left, const void *right)
{
    const struct question *a = left, *b = right;
    long difference = a->parent != b->parent ? a->parent - b->parent
                      : a->rank != b->rank   ? a->rank - b->rank
                                             : a->pid - b->pid;
    return (difference > 0) - (difference < 0);
}

static bool is_wanted(json_t *process, json_t *pids)
{
    for (size_t i = 0; i < json_array_size(pids); i++)
        if (json_equal(json_array_get(pids, i), json_object_get(process, "pid")))
            return true;
    return !json_array_size(pids);
}

json_t *pending_gather(json_t *pids)
{
    struct question *questions = nullptr;
    size_t count = ask_all(&questions);
    if (count)
        qsort(questions, count, sizeof *questions, by_job_and_rank);
    nsec_t deadline = clock_now() + PATIENCE;
    json_t *processes = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(processes, describe_process(&questions[i], deadline));
    free(questions);
    identify_peers(processes);
    for (size_t i = json_array_size(processes); i--;)
        if (!is_wanted(json_array_get(processes, i), pids))
            json_array_remove(processes, i);
    return json_pack("{s:o, s:o}", "host", host_name(), "processes", processes);
}
