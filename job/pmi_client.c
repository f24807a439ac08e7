#include "job/pmi_client.h"

#include "base/error.h"
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ADDRESS_KEY "skua-address-%d"

static const char hex_digits[] = "0123456789abcdef";

static void sleep_until_readable(const struct pmi_client *pmi)
{
    poll(&(struct pollfd){ .fd = pmi->stream.fd, .events = POLLIN }, 1, -1);
}

/* The end of a barrier may overtake the answer to a later request, so it is noted in passing. */
static skua_err receive(struct pmi_client *pmi, const char *expected, struct pmi_line *line)
{
    skua_err err = pmi_receive(&pmi->stream, line);
    if (err)
        return err;
    const char *command = pmi_field(line, "cmd");
    if (pmi->in_barrier && strcmp(command, "barrier_out") == 0) {
        pmi->in_barrier = false;
        return SKUA_AGAIN;
    }
    if (strcmp(command, expected) != 0)
        return fail(SKUA_ERR_PROTOCOL, "the launcher sent '%s' instead of '%s'", command, expected);
    return SKUA_OK;
}

static bool has_whole_line(const struct pmi_client *pmi)
{
    return memchr(pmi->stream.input, '\n', pmi->stream.held);
}

/* SKUA_ERR_UNREACHABLE: the launcher refused the request. */
static skua_err await(struct pmi_client *pmi, const char *expected, struct pmi_line *answer)
{
    skua_err err;
    while ((err = receive(pmi, expected, answer)) == SKUA_AGAIN)
        if (!has_whole_line(pmi))
            sleep_until_readable(pmi);
    if (err)
        return err;
    const char *code = pmi_field(answer, "rc");
    if (*code && strcmp(code, "0") != 0)
        return fail(SKUA_ERR_UNREACHABLE, "the launcher answered %s with rc=%s %s", expected, code,
                    pmi_field(answer, "msg"));
    return SKUA_OK;
}

static skua_err ask(struct pmi_client *pmi, const char *request, const char *expected,
                    struct pmi_line *answer)
{
    skua_err err = pmi_send(&pmi->stream, "cmd=%s", request);
    return err ? err : await(pmi, expected, answer);
}

static skua_err get(struct pmi_client *pmi, const char *key, struct pmi_line *answer)
{
    skua_err err = pmi_send(&pmi->stream, "cmd=get kvsname=%s key=%s", pmi->store, key);
    return err ? err : await(pmi, "get_result", answer);
}

bool pmi_offered(void)
{
    return getenv("PMI_FD");
}

static skua_err read_variable(const char *name, int least, int most, int *number)
{
    const char *text = getenv(name);
    if (pmi_number(text, least, most, number))
        return SKUA_OK;
    return fail(SKUA_ERR_ARGUMENT, "%s is '%s', but must be a number from %d to %d", name,
                text ? text : "", least, most);
}

static skua_err read_environment(struct pmi_client *pmi)
{
    skua_err err = read_variable("PMI_FD", 0, INT_MAX, &pmi->stream.fd);
    if (!err)
        err = read_variable("PMI_SIZE", 1, INT_MAX, &pmi->size);
    if (!err)
        err = read_variable("PMI_RANK", 0, pmi->size - 1, &pmi->rank);
    return err;
}

skua_err pmi_init(struct pmi_client *pmi)
{
    *pmi = (struct pmi_client){ 0 };
    struct pmi_line answer;
    skua_err err = read_environment(pmi);
    if (!err)
        err = ask(pmi, "init pmi_version=1 pmi_subversion=1", "response_to_init", &answer);
    if (!err)
        err = ask(pmi, "get_my_kvsname", "my_kvsname", &answer);
    if (err)
        return err;
    snprintf(pmi->store, sizeof pmi->store, "%s", pmi_field(&answer, "kvsname"));
    /* A program that this rank runs must not speak in its name. */
    fcntl(pmi->stream.fd, F_SETFD, FD_CLOEXEC);

    err = get(pmi, "PMI_process_mapping", &answer);
    pmi->one_host = pmi->size == 1 || (!err && pmi_maps_one_host(pmi_field(&answer, "value")));
    return err == SKUA_ERR_UNREACHABLE ? SKUA_OK : err; /* The mapping is optional. */
}

/* The descriptor stays open: the environment still names it, so its number must not be reused. */
skua_err pmi_finalize(struct pmi_client *pmi)
{
    struct pmi_line answer;
    return ask(pmi, "finalize", "finalize_ack", &answer);
}

skua_err pmi_put_address(struct pmi_client *pmi, const skua_addr *addr)
{
    char text[2 * sizeof addr->bytes + 1] = "";
    for (size_t i = 0; i < sizeof addr->bytes; i++) {
        text[2 * i] = hex_digits[addr->bytes[i] / 16];
        text[2 * i + 1] = hex_digits[addr->bytes[i] % 16];
    }
    struct pmi_line answer;
    skua_err err = pmi_send(&pmi->stream, "cmd=put kvsname=%s key=" ADDRESS_KEY " value=%s",
                            pmi->store, pmi->rank, text);
    return err ? err : await(pmi, "put_result", &answer);
}

skua_err pmi_get_address(struct pmi_client *pmi, int rank, skua_addr *addr)
{
    char key[PMI_KEY_SIZE];
    snprintf(key, sizeof key, ADDRESS_KEY, rank);
    struct pmi_line answer;
    skua_err err = get(pmi, key, &answer);
    if (err)
        return fail(err, "cannot get the address of rank %d: %s", rank, explanation());

    const char *text = pmi_field(&answer, "value");
    if (strspn(text, hex_digits) != 2 * sizeof addr->bytes)
        return fail(SKUA_ERR_PROTOCOL, "the launcher has a malformed address for rank %d", rank);
    for (size_t i = 0; i < sizeof addr->bytes; i++, text += 2)
        addr->bytes[i] = (unsigned char)strtoul((char[]){ text[0], text[1], '\0' }, NULL, 16);
    return SKUA_OK;
}

skua_err pmi_enter_barrier(struct pmi_client *pmi)
{
    skua_err err = pmi_send(&pmi->stream, "cmd=barrier_in");
    pmi->in_barrier = !err;
    return err;
}

skua_err pmi_test_barrier(struct pmi_client *pmi)
{
    struct pmi_line line;
    skua_err err = pmi->in_barrier ? receive(pmi, "barrier_out", &line) : SKUA_OK;
    return pmi->in_barrier ? err : SKUA_OK;
}

skua_err pmi_barrier(struct pmi_client *pmi)
{
    struct pmi_line answer;
    return ask(pmi, "barrier_in", "barrier_out", &answer);
}
