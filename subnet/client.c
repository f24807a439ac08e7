#include "subnet/client.h"

#include "base/options.h"
#include "subnet/outcome.h"
#include "subnet/rdmacm.h"
#include "subnet/responder.h"
#include <poll.h>
#include <string.h>

constexpr nsec_t DEFAULT_TIMEOUT = 10 * SEC;

/* More than both windows hold, so that no answer lies unread when timers run; but a flood of
 * requests cannot keep them from running. */
enum { RECEIVE_BATCH = 1024, LONGEST_SLEEP_MS = 60 * 1000 };

const char *skua_subnet_last_error(void)
{
    return explanation();
}

static skua_subnet_err set_up(skua_subnet *subnet)
{
    skua_subnet_opts *opts = &subnet->opts;
    struct port *port = &subnet->port;
    list_init(&subnet->operations);
    lookups_init(&subnet->lookups);
    skua_subnet_err err = port_open(port, opts->device, opts->port);
    exchange_init(&subnet->exchange, &port->wire, (unsigned)(clock_now() ^ port->guid));
    if (!err)
        err = cache_open(&subnet->cache, opts, port->guid);
    if (!err && port->fd < 0)
        err = rdmacm_open(port, &subnet->rdmacm);
    opts->device = opts->cache_group = nullptr;
    watch_aim(subnet);
    return err;
}

skua_subnet_err skua_subnet_open(const skua_subnet_opts *opts, skua_subnet **subnet)
{
    *subnet = nullptr;
    skua_subnet_opts whole = {};
    if (!read_options(&whole, sizeof whole, opts, "skua_subnet_opts"))
        return SKUA_SUBNET_ERR_ARGUMENT;
    skua_subnet *made = calloc(1, sizeof *made);
    if (!made)
        return out_of_memory();
    made->opts = whole;
    if (!made->opts.timeout)
        made->opts.timeout = DEFAULT_TIMEOUT;

    skua_subnet_err err = set_up(made);
    if (err)
        skua_subnet_close(made);
    else
        *subnet = made;
    return err;
}

void skua_subnet_close(skua_subnet *subnet)
{
    if (!subnet)
        return;
    subnet->closing = subnet->in_progress = true;
    /* One step's failure may queue the next, in another of these. */
    do {
        lookups_abandon(&subnet->lookups);
        rdmacm_abandon(subnet->rdmacm);
        exchange_abandon(&subnet->exchange);
    } while (lookups_pending(&subnet->lookups));
    responder_free(subnet->responder);
    free(subnet->served.nodes);
    rdmacm_close(subnet->rdmacm);
    cache_close(&subnet->cache);
    port_close(&subnet->port);
    free(subnet);
}

void skua_subnet_get_info(const skua_subnet *subnet, skua_subnet_info *info)
{
    const struct port *port = &subnet->port;
    *info = (skua_subnet_info){
        .port = (unsigned)port->number,
        .gid = { port->vantage.prefix, port->guid },
        .lid = port->vantage.lid,
        .sm_lid = port->vantage.sm_lid,
        .lmc = port->vantage.lmc,
        .has_umad = port->fd >= 0,
        .path_queries = subnet->lookups.path_queries,
        .cache_hits = subnet->lookups.hits,
        .resends = subnet->exchange.resends,
    };
    memcpy(info->device, port->device, sizeof info->device);
}

/* ---- Progress ---- */

static void receive(skua_subnet *subnet)
{
    struct packet packet;
    for (int i = 0; i < RECEIVE_BATCH && port_receive(&subnet->port, &packet); i++) {
        nsec_t now = clock_now();
        exchange_input(&subnet->exchange, &packet, now);
        if (subnet->responder)
            responder_input(subnet->responder, &packet, now);
    }
}

void skua_subnet_progress(skua_subnet *subnet)
{
    if (subnet->in_progress)
        return;
    subnet->in_progress = true;
    if (subnet->port.fd >= 0)
        receive(subnet);
    exchange_run(&subnet->exchange, clock_now());
    watch_run(subnet, clock_now());
    lookups_run(subnet, clock_now());
    exchange_run(&subnet->exchange, clock_now()); /* Sends what those two queued. */
    if (subnet->rdmacm)
        rdmacm_run(subnet->rdmacm, clock_now());
    if (subnet->responder)
        responder_run(subnet->responder, clock_now());
    subnet->in_progress = false;
}

int skua_subnet_fd(const skua_subnet *subnet)
{
    return subnet->rdmacm ? rdmacm_fd(subnet->rdmacm) : umad_get_fd(subnet->port.fd);
}

uint64_t skua_subnet_deadline(const skua_subnet *subnet)
{
    nsec_t deadline = earlier(exchange_deadline(&subnet->exchange), lookups_deadline(subnet));
    if (subnet->rdmacm)
        deadline = earlier(deadline, rdmacm_deadline(subnet->rdmacm));
    if (subnet->responder)
        deadline = earlier(deadline, responder_deadline(subnet->responder));
    return deadline;
}

void skua_subnet_wait(skua_subnet *subnet, uint64_t timeout)
{
    nsec_t now = clock_now();
    nsec_t until = earlier(skua_subnet_deadline(subnet), deadline_after(now, timeout));
    if (until > now && !subnet->in_progress) {
        struct pollfd readable = { .fd = skua_subnet_fd(subnet), .events = POLLIN };
        int milliseconds = (int)earlier((until - now) / MSEC + 1, LONGEST_SLEEP_MS);
        if (poll(&readable, 1, milliseconds) > 0 && !(readable.revents & POLLIN))
            poll(nullptr, 0, milliseconds); /* The device has gone, which is no reason to spin. */
    }
    skua_subnet_progress(subnet);
}

/* ---- Operations ---- */

void *operation_new(const struct call *call, size_t size, skua_subnet_err *err)
{
    struct operation *operation = nullptr;
    if (call->subnet->closing) {
        *err = handle_closed();
    } else if (!call->done && call->subnet->in_progress) {
        *err = fail(SKUA_SUBNET_ERR_CONTEXT, "a callback cannot wait for another operation");
    } else if (!(operation = calloc(1, size))) {
        *err = out_of_memory();
    } else {
        operation->call = *call;
        list_append(&call->subnet->operations, &operation->link);
    }
    return operation;
}

static void keep_outcome(void *context, skua_subnet_err err)
{
    outcome_keep(context, err);
}

skua_subnet_err operation_await(struct operation *operation)
{
    if (operation->call.done)
        return SKUA_SUBNET_OK;
    skua_subnet *subnet = operation->call.subnet;
    /* A callback cannot wait, so a handle has one waiter at most. */
    struct outcome *outcome = &subnet->awaited;
    *outcome = (struct outcome){ .known = false };
    operation->call.done = keep_outcome;
    operation->call.context = outcome;
    while (!outcome->known)
        skua_subnet_wait(subnet, NEVER);
    return outcome_recall(outcome);
}

skua_subnet_err operation_refuse(struct operation *operation, skua_subnet_err err)
{
    list_remove(&operation->link);
    free(operation);
    return err;
}

void operation_finish(struct operation *operation, skua_subnet_err err, const void *result,
                      size_t size)
{
    list_remove(&operation->link);
    if (!err && operation->call.result)
        memcpy(operation->call.result, result, size);
    if (operation->call.done)
        operation->call.done(operation->call.context, err);
    free(operation);
}

struct errand {
    struct operation operation;
    struct transaction transaction, *original;
};

static void errand_done(struct transaction *transaction, skua_subnet_err err,
                        const struct packet *response)
{
    struct errand *errand = container_of(transaction, struct errand, transaction);
    union mad head;
    if (!err)
        packet_head(response, &head);
    errand->original->setback = transaction->setback;
    operation_finish(&errand->operation, err, &head, sizeof head);
}

skua_subnet_err transact(skua_subnet *subnet, struct transaction *transaction, union mad *response)
{
    skua_subnet_err err;
    struct errand *errand =
        operation_new(&(struct call){ subnet, response, nullptr, nullptr }, sizeof *errand, &err);
    if (!errand)
        return err;
    errand->original = transaction;
    errand->transaction = *transaction;
    errand->transaction.urgent = true;
    errand->transaction.done = errand_done;
    exchange_submit(&subnet->exchange, &errand->transaction);
    return operation_await(&errand->operation);
}

void skua_subnet_cancel(skua_subnet *subnet, void *context)
{
    list_each (link, &subnet->operations) {
        struct operation *operation = container_of(link, struct operation, link);
        if (operation->call.context == context) {
            operation->call.result = nullptr;
            operation->call.done = nullptr;
        }
    }
}
