/* Error codes, and the handlers that hear of them. */
#include "adapters/psm/shim.h"

#include <stdio.h>
#include <stdlib.h>

struct psm2_error_token {
    char cause[PSM2_ERRSTRING_MAXLEN];
};

static _Atomic(psm2_ep_errhandler_t) global_handler = PSM2_ERRHANDLER_NO_HANDLER;
atomic_uint shim_debug_mask = 0x1;

static const char *const phrases[PSM2_ERROR_LAST] = {
    [PSM2_OK] = "no error",
    [PSM2_OK_NO_PROGRESS] = "there was nothing to do",
    [PSM2_PARAM_ERR] = "an argument or setting is not valid",
    [PSM2_NO_MEMORY] = "out of memory",
    [PSM2_INIT_NOT_INIT] = "the library is not initialised",
    [PSM2_INIT_BAD_API_VERSION] = "the library does not have that version of the interface",
    [PSM2_NO_AFFINITY] = "cannot bind to a processor",
    [PSM2_INTERNAL_ERR] = "a fault in the library or in a callback",
    [PSM2_SHMEM_SEGMENT_ERR] = "cannot set up shared memory",
    [PSM2_OPT_READONLY] = "the option cannot be set",
    [PSM2_TIMEOUT] = "the time ran out",
    [PSM2_TOO_MANY_ENDPOINTS] = "too many endpoints are open",
    [PSM2_IS_FINALIZED] = "the library has been finalised",
    [PSM2_EP_WAS_CLOSED] = "the endpoint is closed",
    [PSM2_EP_NO_DEVICE] = "there is no device to use",
    [PSM2_EP_UNIT_NOT_FOUND] = "there is no such unit",
    [PSM2_EP_DEVICE_FAILURE] = "the device failed",
    [PSM2_EP_CLOSE_TIMEOUT] = "messages were still undelivered when the time to close ran out",
    [PSM2_EP_NO_PORTS_AVAIL] = "no port is free",
    [PSM2_EP_NO_NETWORK] = "the network is down",
    [PSM2_EP_INVALID_UUID_KEY] = "the job key is not valid",
    [PSM2_EP_NO_RESOURCES] = "the endpoint or the system is out of a resource",
    [PSM2_EPID_UNKNOWN] = "no such peer is connected",
    [PSM2_EPID_UNREACHABLE] = "no device leads to the peer, or it has another job key",
    [PSM2_EPID_INVALID_NODE] = "the peer is on a different kind of machine",
    [PSM2_EPID_INVALID_MTU] = "the peer has a different packet size",
    [PSM2_EPID_INVALID_UUID_KEY] = "the peer has another job key",
    [PSM2_EPID_INVALID_VERSION] = "the peer has a different version",
    [PSM2_EPID_INVALID_CONNECT] = "the peer sent something malformed",
    [PSM2_EPID_ALREADY_CONNECTED] = "the peer is already connected",
    [PSM2_EPID_NETWORK_ERROR] = "the peer vanished",
    [PSM2_EPID_INVALID_PKEY] = "the peer is in another partition",
    [PSM2_EPID_PATH_RESOLUTION] = "no path to the peer was found",
    [PSM2_MQ_NO_COMPLETIONS] = "nothing is complete yet",
    [PSM2_MQ_TRUNCATION] = "the message was longer than the receive buffer",
    [PSM2_AM_INVALID_REPLY] = "the message allows no reply, or no second one",
    [PSM2_IQ_INVALID_QUERY] = "there is no such query",
};

const char *psm2_error_get_string(psm2_error_t error)
{
    return (size_t)error < COUNT_OF(phrases) && phrases[error] ? phrases[error] : "unknown error";
}

psm2_error_t shim_error_code(skua_err err)
{
    switch (err) {
    case SKUA_OK:
    case SKUA_ERR_CANCELLED:
        return PSM2_OK;
    case SKUA_AGAIN:
        return PSM2_MQ_INCOMPLETE;
    case SKUA_ERR_ARGUMENT:
    case SKUA_ERR_CONTEXT:
    case SKUA_ERR_NO_HANDLER:
        return PSM2_PARAM_ERR;
    case SKUA_ERR_MEMORY:
        return PSM2_NO_MEMORY;
    case SKUA_ERR_SYSTEM:
        return PSM2_EP_NO_RESOURCES;
    case SKUA_ERR_TIMEOUT:
        return PSM2_TIMEOUT;
    case SKUA_ERR_UNREACHABLE:
        return PSM2_EPID_UNREACHABLE;
    case SKUA_ERR_CLOSED:
        return PSM2_EP_WAS_CLOSED;
    case SKUA_ERR_PEER_DIED:
        return PSM2_EPID_NETWORK_ERROR;
    case SKUA_ERR_PROTOCOL:
        return PSM2_EPID_INVALID_CONNECT;
    case SKUA_ERR_TRUNCATED:
        return PSM2_MQ_TRUNCATION;
    case SKUA_ERR_NO_REPLY:
    case SKUA_ERR_ACCESS:
        return PSM2_AM_INVALID_REPLY;
    }
    return PSM2_INTERNAL_ERR;
}

psm2_error_t psm2_error_register_handler(psm2_ep_t ep, psm2_ep_errhandler_t handler)
{
    atomic_store(ep ? &ep->error_handler : &global_handler,
                 handler ? handler : PSM2_ERRHANDLER_NO_HANDLER);
    return PSM2_OK;
}

psm2_ep_errhandler_t shim_global_error_handler(void)
{
    return global_handler;
}

psm2_error_t psm2_error_defer(psm2_error_token_t token)
{
    log_line("%s: %s", shim_api.name, token->cause);
    exit(255);
}

psm2_error_t shim_raise(psm2_ep_t ep, psm2_error_t error)
{
    struct psm2_error_token token;
    snprintf(token.cause, sizeof token.cause, "%s", explanation());
    psm2_ep_errhandler_t handler = ep ? ep->error_handler : global_handler;
    if (handler == PSM2_ERRHANDLER_PSM_HANDLER)
        return psm2_error_defer(&token);
    shim_trace("%s: %s", shim_api.name, token.cause);
    return handler == PSM2_ERRHANDLER_NO_HANDLER ? error : handler(ep, error, token.cause, &token);
}

psm2_error_t shim_raise_about(psm2_ep_t ep, psm2_epaddr_t peer, psm2_error_t error)
{
    if (peer)
        explain("%s: %s", shim_name_of(peer->epid, peer).text, explanation());
    return shim_raise(ep, error);
}
