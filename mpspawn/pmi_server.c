#include "mpspawn/pmi_server.h"

#include "base/error.h"
#include "base/words.h"
#include "job/pmi_wire.h"
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct request {
    struct pmi_server *server;
    struct client *client;
    struct pmi_line line;
};

static void tell(const struct client *client, const char *line)
{
    struct message message = { .kind = MESSAGE_ANSWER, .rank = client->rank };
    channel_send_text(client->channel, message, line);
}

static PRINTF(2, 3) skua_err answer(struct request *request, const char *format, ...)
{
    char line[PMI_LINE_SIZE];
    va_list args;
    va_start(args, format);
    vsnprintf(line, sizeof line, format, args);
    va_end(args);
    tell(request->client, line);
    return SKUA_OK;
}

static skua_err refuse(struct request *request, const char *command, const char *reason)
{
    return answer(request, "cmd=%s rc=1 msg=%s", command, reason);
}

static skua_err on_init(struct request *request)
{
    if (strcmp(pmi_field(&request->line, "pmi_version"), "1") != 0)
        return fail(SKUA_ERR_PROTOCOL, "only version 1 is served");
    if (request->client->stage != STAGE_IN_BARRIER)
        request->client->stage = STAGE_JOINED;
    return answer(request, "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0");
}

static skua_err on_get_maxes(struct request *request)
{
    return answer(request, "cmd=maxes kvsname_max=%d keylen_max=%d vallen_max=%d rc=0",
                  PMI_NAME_SIZE, PMI_KEY_SIZE, PMI_VALUE_SIZE);
}

static skua_err on_get_appnum(struct request *request)
{
    return answer(request, "cmd=appnum appnum=0 rc=0");
}

static skua_err on_get_universe_size(struct request *request)
{
    return answer(request, "cmd=universe_size size=%d rc=0", request->server->size);
}

/* MPICH derives the identity of the job from this. */
static skua_err on_get_my_kvsname(struct request *request)
{
    return answer(request, "cmd=my_kvsname kvsname=%s rc=0", request->server->name);
}

static skua_err keep(struct request *request, const char *command, struct store *store,
                     const char *key, const char *value)
{
    if (!*key || !*value)
        return refuse(request, command, "missing_field");
    if (strlen(value) >= PMI_VALUE_SIZE)
        return refuse(request, command, "value_too_long");
    store_put(store, key, value);
    return answer(request, "cmd=%s rc=0", command);
}

static skua_err look_up(struct request *request, const char *command, const struct store *store,
                        const char *key, const char *field)
{
    const char *value = store_get(store, key);
    if (!value)
        return refuse(request, command, "not_found");
    return answer(request, "cmd=%s rc=0 %s=%s", command, field, value);
}

static skua_err on_put(struct request *request)
{
    return keep(request, "put_result", &request->server->keys, pmi_field(&request->line, "key"),
                pmi_field(&request->line, "value"));
}

static skua_err on_get(struct request *request)
{
    return look_up(request, "get_result", &request->server->keys, pmi_field(&request->line, "key"),
                   "value");
}

static skua_err on_publish_name(struct request *request)
{
    struct store *services = &request->server->services;
    const char *service = pmi_field(&request->line, "service");
    if (store_get(services, service))
        return refuse(request, "publish_result", "already_published");
    return keep(request, "publish_result", services, service, pmi_field(&request->line, "port"));
}

static skua_err on_lookup_name(struct request *request)
{
    return look_up(request, "lookup_result", &request->server->services,
                   pmi_field(&request->line, "service"), "port");
}

static skua_err on_unpublish_name(struct request *request)
{
    if (!store_remove(&request->server->services, pmi_field(&request->line, "service")))
        return refuse(request, "unpublish_result", "not_found");
    return answer(request, "cmd=unpublish_result rc=0");
}

static skua_err expect_joined(const struct request *request)
{
    if (request->client->stage == STAGE_JOINED)
        return SKUA_OK;
    return fail(SKUA_ERR_PROTOCOL, "'%s' came out of turn", request->line.words);
}

static skua_err on_barrier_in(struct request *request)
{
    struct pmi_server *server = request->server;
    skua_err err = expect_joined(request);
    if (err)
        return err;
    request->client->stage = STAGE_IN_BARRIER;
    if (++server->in_barrier < server->size)
        return SKUA_OK;
    server->in_barrier = 0;
    for (int rank = 0; rank < server->size; rank++) {
        server->clients[rank].stage = STAGE_JOINED;
        tell(&server->clients[rank], "cmd=barrier_out");
    }
    return SKUA_OK;
}

static skua_err on_finalize(struct request *request)
{
    skua_err err = expect_joined(request);
    if (err)
        return err;
    request->client->stage = STAGE_FINALIZED;
    return answer(request, "cmd=finalize_ack");
}

static skua_err on_abort(struct request *request)
{
    int code = EXIT_FAILURE;
    read_int(pmi_field(&request->line, "exitcode"), INT_MIN, INT_MAX, &code);
    /* A status has 8 bits, and a code such as 256 must not turn into success. */
    int status = (uint8_t)code ? (uint8_t)code : code != 0;
    blame(request->server->verdict, clock_now(), request->client->rank, status,
          "aborted the job with code %d", code);
    request->server->aborted = true;
    return SKUA_OK;
}

static const struct {
    const char *name;
    skua_err (*serve)(struct request *request);
} commands[] = {
    { "init", on_init },
    { "get_maxes", on_get_maxes },
    { "get_appnum", on_get_appnum },
    { "get_universe_size", on_get_universe_size },
    { "get_my_kvsname", on_get_my_kvsname },
    { "put", on_put },
    { "get", on_get },
    { "publish_name", on_publish_name },
    { "lookup_name", on_lookup_name },
    { "unpublish_name", on_unpublish_name },
    { "barrier_in", on_barrier_in },
    { "finalize", on_finalize },
    { "abort", on_abort },
};

static skua_err dispatch(struct request *request)
{
    const char *name = pmi_field(&request->line, "cmd");
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (strcmp(commands[i].name, name) == 0)
            return commands[i].serve(request);
    return fail(SKUA_ERR_PROTOCOL, "'%.80s' is not supported", request->line.words);
}

void pmi_server_serve(struct pmi_server *server, int rank, const char *words, size_t size)
{
    struct request request = { .server = server, .client = &server->clients[rank] };
    request.line.size = min_size(size, sizeof request.line.words - 1);
    memcpy(request.line.words, words, request.line.size);
    if (dispatch(&request) == SKUA_OK)
        return;
    blame(server->verdict, clock_now(), rank, EXIT_FAILURE, PMI_COMPLAINT, explanation());
    server->aborted = true;
}

void pmi_server_open(struct pmi_server *server, const struct placement *placement,
                     struct channel *channels, struct verdict *verdict)
{
    *server = (struct pmi_server){ .size = placement->size, .verdict = verdict };
    snprintf(server->name, sizeof server->name, "mpspawn_%d_%ju", getpid(), (uintmax_t)clock_now());
    /* Without a mapping, MPICH has its ranks compare host names. */
    char mapping[PMI_VALUE_SIZE];
    if (placement_describe(placement, mapping, sizeof mapping))
        store_put(&server->keys, "PMI_process_mapping", mapping);
    server->clients = must(calloc((size_t)server->size, sizeof *server->clients));
    for (int rank = 0; rank < server->size; rank++)
        server->clients[rank] = (struct client){
            .channel = &channels[placement->host_of[rank]],
            .rank = rank,
            .vanished = NEVER,
        };
}

void pmi_server_close(struct pmi_server *server)
{
    store_clear(&server->keys);
    store_clear(&server->services);
    free(server->clients);
}
