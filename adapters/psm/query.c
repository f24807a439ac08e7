/* psm2_info_query. All of Skua's transports together count as one unit with one port. */
#include "adapters/psm/shim.h"

#include <stdio.h>

/* Skua has no limit. libfabric takes this as one on the endpoints that it may ever open. */
enum { CONTEXTS = 1024 };

static const struct {
    size_t nargs;
    bool about_peer; /* The second argument is an epaddr. */
} queries[PSM2_INFO_QUERY_LAST] = {
    [PSM2_INFO_QUERY_UNIT_STATUS] = { 1, false },
    [PSM2_INFO_QUERY_UNIT_PORT_STATUS] = { 2, false },
    [PSM2_INFO_QUERY_NUM_FREE_CONTEXTS] = { 1, false },
    [PSM2_INFO_QUERY_NUM_CONTEXTS] = { 1, false },
    [PSM2_INFO_QUERY_CONFIG] = { 2, true },
    [PSM2_INFO_QUERY_THRESH] = { 3, true },
    [PSM2_INFO_QUERY_DEVICE_NAME] = { 3, true },
    [PSM2_INFO_QUERY_MTU] = { 2, true },
    [PSM2_INFO_QUERY_LINK_SPEED] = { 2, true },
    [PSM2_INFO_QUERY_NETWORK_TYPE] = { 1, false },
};

static psm2_error_t give_number(void *answer, uint32_t number)
{
    *(uint32_t *)answer = number;
    return PSM2_OK;
}

static psm2_error_t give_text(void *answer, size_t size, const char *text)
{
    return (size_t)snprintf(answer, size, "%s", text) < size ? PSM2_OK : PSM2_PARAM_ERR;
}

static uint32_t threshold_of(psm2_epaddr_t epaddr)
{
    psm2_mq_t mq = &epaddr->ep->mq;
    skua_ep_lock(mq->engine);
    uint32_t threshold = mq->threshold[epaddr->route];
    skua_ep_unlock(mq->engine);
    return threshold;
}

psm2_error_t psm2_info_query(psm2_info_query_t query, void *answer, size_t nargs,
                             psm2_info_query_arg_t args[])
{
    static const uint32_t configs[ROUTES] = {
        [ROUTE_SELF] = PSM2_INFO_QUERY_CONFIG_SELF,
        [ROUTE_SHM] = PSM2_INFO_QUERY_CONFIG_AMSH,
        [ROUTE_NETWORK] = PSM2_INFO_QUERY_CONFIG_IPS,
    };
    if ((size_t)query >= COUNT_OF(queries))
        return PSM2_IQ_INVALID_QUERY;
    if (!answer || nargs != queries[query].nargs || (nargs && !args) ||
        (queries[query].about_peer && !args[1].epaddr))
        return PSM2_PARAM_ERR;

    switch (query) {
    case PSM2_INFO_QUERY_NUM_UNITS:
    case PSM2_INFO_QUERY_NUM_PORTS:
        return give_number(answer, 1);
    case PSM2_INFO_QUERY_UNIT_STATUS:
        return give_number(answer, args[0].unit == 0);
    case PSM2_INFO_QUERY_UNIT_PORT_STATUS:
        return give_number(answer, args[0].unit == 0 && args[1].port == 1);
    case PSM2_INFO_QUERY_NUM_FREE_CONTEXTS:
    case PSM2_INFO_QUERY_NUM_CONTEXTS:
        return give_number(answer, args[0].unit == 0 ? CONTEXTS : 0);
    case PSM2_INFO_QUERY_CONFIG:
        return give_number(answer, configs[args[1].epaddr->route]);
    case PSM2_INFO_QUERY_THRESH:
        return give_number(answer, threshold_of(args[1].epaddr));
    case PSM2_INFO_QUERY_DEVICE_NAME:
        return give_text(answer, args[2].length, skua_epaddr_transport(args[1].epaddr->engine));
    case PSM2_INFO_QUERY_MTU:
        return give_number(answer, shim_api.am.max_request_short);
    case PSM2_INFO_QUERY_LINK_SPEED:
    case PSM2_INFO_QUERY_FEATURE_MASK:
        return give_number(answer, 0);
    case PSM2_INFO_QUERY_NETWORK_TYPE:
        return give_text(answer, args[0].length, "Skua");
    case PSM2_INFO_QUERY_LAST:
        break;
    }
    return PSM2_IQ_INVALID_QUERY;
}
