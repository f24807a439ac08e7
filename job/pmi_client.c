/* A rank's end of PMI-1. */
#include "base/error.h"
#include "base/words.h"
#include "job/launcher.h"
#include "job/pmi_wire.h"
#include <fcntl.h>
#include <limits.h>
#include <linux/sockios.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

#define ADDRESS_KEY "skua-address-%d"

static const char hex_digits[] = "0123456789abcdef";

static struct pmi_client {
    struct pmi_stream stream;
    int rank;
    bool in_barrier;
    char store[PMI_NAME_SIZE]; /* The launcher's name for the job's keys and values. */
} pmi;

static bool readable_within(int msec)
{
    return poll(&(struct pollfd){ .fd = pmi.stream.fd, .events = POLLIN }, 1, msec) > 0;
}

/* The end of a barrier may overtake the answer to a later request, so it is noted in passing. */
static skua_err receive(const char *expected, struct pmi_line *line)
{
    skua_err err = pmi_receive(&pmi.stream, line);
    if (err)
        return err;
    const char *command = pmi_field(line, "cmd");
    if (pmi.in_barrier && strcmp(command, "barrier_out") == 0) {
        pmi.in_barrier = false;
        return SKUA_AGAIN;
    }
    if (strcmp(command, expected) != 0)
        return fail(SKUA_ERR_PROTOCOL, "the launcher sent '%s' instead of '%s'", command, expected);
    return SKUA_OK;
}

/* SKUA_ERR_UNREACHABLE: the launcher refused the request. */
static skua_err await(const char *expected, struct pmi_line *answer)
{
    skua_err err;
    while ((err = receive(expected, answer)) == SKUA_AGAIN)
        if (!pmi_holds_line(&pmi.stream))
            readable_within(-1);
    if (err)
        return err;
    const char *code = pmi_field(answer, "rc");
    if (*code && strcmp(code, "0") != 0)
        return fail(SKUA_ERR_UNREACHABLE, "the launcher answered %s with rc=%s %s", expected, code,
                    pmi_field(answer, "msg"));
    return SKUA_OK;
}

static skua_err ask(const char *request, const char *expected, struct pmi_line *answer)
{
    skua_err err = pmi_send(&pmi.stream, "cmd=%s", request);
    return err ? err : await(expected, answer);
}

/* Slurm takes what one read returns for one request, so none may queue behind barrier_in. */
static void let_barrier_be_read(void)
{
    int unread;
    while (pmi.in_barrier && ioctl(pmi.stream.fd, SIOCOUTQ, &unread) == 0 && unread > 0 &&
           !readable_within(1))
        continue;
}

static skua_err get(const char *key, struct pmi_line *answer)
{
    let_barrier_be_read();
    skua_err err = pmi_send(&pmi.stream, "cmd=get kvsname=%s key=%s", pmi.store, key);
    return err ? err : await("get_result", answer);
}

static skua_err read_variable(const char *name, int least, int most, int *number)
{
    const char *text = getenv(name);
    if (read_int(text, least, most, number))
        return SKUA_OK;
    return fail(SKUA_ERR_ARGUMENT, "%s is '%s', but must be a number from %d to %d", name,
                text ? text : "", least, most);
}

static skua_err read_environment(struct membership *membership)
{
    skua_err err = read_variable("PMI_FD", 0, INT_MAX, &membership->fd);
    if (!err)
        err = read_variable("PMI_SIZE", 1, INT_MAX, &membership->size);
    if (!err)
        err = read_variable("PMI_RANK", 0, membership->size - 1, &membership->rank);
    return err;
}

static skua_err join(struct membership *membership)
{
    struct pmi_line answer;
    skua_err err = read_environment(membership);
    pmi = (struct pmi_client){ .stream.fd = membership->fd, .rank = membership->rank };
    if (!err)
        err = ask("init pmi_version=1 pmi_subversion=1", "response_to_init", &answer);
    if (!err)
        err = ask("get_my_kvsname", "my_kvsname", &answer);
    if (err)
        return err;
    snprintf(pmi.store, sizeof pmi.store, "%s", pmi_field(&answer, "kvsname"));
    /* A program that this rank runs must not speak in its name. */
    fcntl(pmi.stream.fd, F_SETFD, FD_CLOEXEC);

    err = get("PMI_process_mapping", &answer);
    membership->one_host =
        membership->size == 1 || (!err && pmi_maps_one_host(pmi_field(&answer, "value")));
    return err == SKUA_ERR_UNREACHABLE ? SKUA_OK : err; /* The mapping is optional. */
}

/* The descriptor stays open: the environment still names it, so its number must not be reused. */
static skua_err leave(void)
{
    struct pmi_line answer;
    return ask("finalize", "finalize_ack", &answer);
}

static skua_err put_address(const skua_addr *addr)
{
    char text[2 * sizeof addr->bytes + 1] = "";
    for (size_t i = 0; i < sizeof addr->bytes; i++) {
        text[2 * i] = hex_digits[addr->bytes[i] / 16];
        text[2 * i + 1] = hex_digits[addr->bytes[i] % 16];
    }
    struct pmi_line answer;
    skua_err err = pmi_send(&pmi.stream, "cmd=put kvsname=%s key=" ADDRESS_KEY " value=%s",
                            pmi.store, pmi.rank, text);
    return err ? err : await("put_result", &answer);
}

static skua_err get_address(int rank, skua_addr *addr)
{
    char key[PMI_KEY_SIZE];
    snprintf(key, sizeof key, ADDRESS_KEY, rank);
    struct pmi_line answer;
    skua_err err = get(key, &answer);
    if (err)
        return err;

    const char *text = pmi_field(&answer, "value");
    if (strspn(text, hex_digits) != 2 * sizeof addr->bytes)
        return fail(SKUA_ERR_PROTOCOL, "the launcher has a malformed address");
    for (size_t i = 0; i < sizeof addr->bytes; i++, text += 2)
        addr->bytes[i] = (unsigned char)strtoul((char[]){ text[0], text[1], '\0' }, nullptr, 16);
    return SKUA_OK;
}

static skua_err enter_barrier(void)
{
    skua_err err = pmi_send(&pmi.stream, "cmd=barrier_in");
    pmi.in_barrier = !err;
    return err;
}

static skua_err test_barrier(void)
{
    struct pmi_line line;
    skua_err err = pmi.in_barrier ? receive("barrier_out", &line) : SKUA_OK;
    return pmi.in_barrier ? err : SKUA_OK;
}

const struct launcher pmi_launcher = {
    .join = join,
    .leave = leave,
    .put_address = put_address,
    .get_address = get_address,
    .enter_barrier = enter_barrier,
    .test_barrier = test_barrier,
};
