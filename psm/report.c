/* What the engine says about itself: errors, counters and transports. */
#include "base/cancel.h"
#include "psm/endpoint.h"
#include <inttypes.h>
#include <stdio.h>

const char *skua_strerror(skua_err err)
{
    static const char *const phrases[] = {
        [SKUA_OK] = "success",
        [SKUA_AGAIN] = "not yet",
        [SKUA_ERR_ARGUMENT] = "invalid argument",
        [SKUA_ERR_CONTEXT] = "not allowed in a handler or callback",
        [SKUA_ERR_MEMORY] = "out of memory",
        [SKUA_ERR_SYSTEM] = "the system refused a resource",
        [SKUA_ERR_TIMEOUT] = "timed out",
        [SKUA_ERR_UNREACHABLE] = "the peer cannot be reached",
        [SKUA_ERR_CLOSED] = "the connection was closed",
        [SKUA_ERR_PEER_DIED] = "the peer died",
        [SKUA_ERR_PROTOCOL] = "the peer broke the protocol",
        [SKUA_ERR_TRUNCATED] = "the message was truncated",
        [SKUA_ERR_CANCELLED] = "the receive was cancelled",
        [SKUA_ERR_NO_HANDLER] = "no such handler",
        [SKUA_ERR_NO_REPLY] = "no reply is allowed",
        [SKUA_ERR_ACCESS] = "the memory cannot be accessed",
    };
    return (size_t)err < COUNT_OF(phrases) ? phrases[err] : "unknown error";
}

const char *skua_last_error(void)
{
    return explanation();
}

void skua_ep_counters(skua_ep *ep, skua_counter_visitor *visit, void *context)
{
    static const char *const names[COUNTERS] = {
        [EAGER_SENT] = "eager_sent",
        [EAGER_BYTES_SENT] = "eager_bytes_sent",
        [EAGER_RECEIVED] = "eager_received",
        [EAGER_BYTES_RECEIVED] = "eager_bytes_received",
        [LARGE_SENT] = "large_sent",
        [LARGE_BYTES_SENT] = "large_bytes_sent",
        [LARGE_RECEIVED] = "large_received",
        [LARGE_BYTES_RECEIVED] = "large_bytes_received",
        [UNEXPECTED] = "unexpected",
        [UNEXPECTED_BYTES] = "unexpected_bytes",
        [AM_SENT] = "am_sent",
        [AM_BYTES_SENT] = "am_bytes_sent",
        [AM_RECEIVED] = "am_received",
        [AM_BYTES_RECEIVED] = "am_bytes_received",
        [AM_REJECTED] = "am_rejected",
        [PUTS] = "puts",
        [PUT_BYTES] = "put_bytes",
        [GETS] = "gets",
        [GET_BYTES] = "get_bytes",
        [ATOMICS] = "atomics",
        [ONE_SIDED_SERVED] = "one_sided_served",
        [BYTES_READ] = "bytes_read",
        [BYTES_WRITTEN] = "bytes_written",
        [PEERS_CONNECTED] = "peers_connected",
        [PEERS_LOST] = "peers_lost",
    };
    int cancel = cancel_off();
    ep_enter(ep);
    for (const struct port *port = ep->ports; port < ep->ports + ep->port_count; port++) {
        const struct ptl_ops *ops = port->ptl->ops;
        for (size_t i = 0; i < COUNTERS; i++)
            visit(context, ops->name, names[i], port->counters[i]);
        if (ops->counters)
            ops->counters(port->ptl, visit, context);
    }
    ep_leave(ep);
    cancel_restore(cancel);
}

static void log_counter(UNUSED void *context, const char *transport, const char *name,
                        uint64_t value)
{
    if (value)
        log_line("%s %s %" PRIu64, transport, name, value);
}

void report_counters(skua_ep *ep)
{
    skua_ep_counters(ep, log_counter, nullptr);
}

const char *skua_transport_at(size_t index)
{
    for (size_t i = 0; ptl_transports[i]; i++)
        if (i == index)
            return ptl_transports[i]->name;
    return nullptr;
}

skua_err skua_transport_describe(const char *name, skua_fact_visitor *visit, void *context)
{
    const struct ptl_ops *ops = settings_find_transport(name);
    if (!ops)
        return SKUA_ERR_ARGUMENT;
    skua_ep *ep;
    skua_err err = ep_open_alone(ops, &ep);
    if (err)
        return err;
    int cancel = cancel_off();
    ep_enter(ep);
    if (ops->describe)
        ops->describe(ep->ports[0].ptl, visit, context);
    ep_leave(ep);
    cancel_restore(cancel);
    return skua_ep_close(ep, 0);
}
