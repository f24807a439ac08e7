/* The matched queue as a whole: setting it up, and its statistics. */
#include "adapters/psm/request.h"

#include <inttypes.h>
#include <string.h>

void shim_mq_open(psm2_mq_t mq, const struct shim_environment *environment)
{
    mq->requests.size = round_up(sizeof(struct psm2_mq_req), CACHE_LINE);
    list_init(&mq->complete);
    /* Programs count on a blocking send to oneself returning, whatever its length. */
    mq->threshold[ROUTE_SELF] = UINT32_MAX;
    mq->threshold[ROUTE_SHM] = environment->shm_threshold;
    mq->threshold[ROUTE_NETWORK] = environment->network_threshold;
    mq->print_stats = environment->print_stats;
}

psm2_error_t psm2_mq_init(psm2_ep_t ep, uint64_t order_mask UNUSED,
                          const struct psm2_optkey *options, int count, psm2_mq_t *mq)
{
    if (!ep || !mq || (count > 0 && !options))
        return shim_fail(ep, PSM2_PARAM_ERR, "mq_init needs an endpoint, and room for its result");
    for (int i = 0; i < count; i++) {
        psm2_error_t error = psm2_mq_setopt(&ep->mq, (int)options[i].key, options[i].value);
        if (error)
            return error;
    }
    *mq = &ep->mq;
    return PSM2_OK;
}

psm2_error_t psm2_mq_finalize(psm2_mq_t mq)
{
    psm2_error_t error = shim_check_started();
    if (error || !mq || !mq->print_stats)
        return error;
    psm2_mq_stats_t stats;
    psm2_mq_get_stats(mq, &stats);
    log_line("%s: %#" PRIx64 " sent %" PRIu64 " eager messages (%" PRIu64 " B) and %" PRIu64
             " by rendezvous (%" PRIu64 " B), and received %" PRIu64 " expected (%" PRIu64
             " B) and %" PRIu64 " unexpected (%" PRIu64 " B)",
             shim_api.name, skua_ep_epid(mq->engine), stats.tx_eager_num, stats.tx_eager_bytes,
             stats.tx_rndv_num, stats.tx_rndv_bytes, stats.rx_user_num, stats.rx_user_bytes,
             stats.rx_sys_num, stats.rx_sys_bytes);
    return PSM2_OK;
}

/* Each of the engine's counters that goes into a statistic. */
#define FIELD(name) offsetof(psm2_mq_stats_t, name)
static const struct {
    const char *counter;
    size_t field;
    bool shm_only;
} sources[] = {
    { "eager_sent", FIELD(tx_eager_num), false },
    { "eager_bytes_sent", FIELD(tx_eager_bytes), false },
    { "large_sent", FIELD(tx_rndv_num), false },
    { "large_bytes_sent", FIELD(tx_rndv_bytes), false },
    { "eager_sent", FIELD(tx_shm_num), true },
    { "large_sent", FIELD(tx_shm_num), true },
    { "eager_received", FIELD(rx_user_num), false },
    { "eager_bytes_received", FIELD(rx_user_bytes), false },
    { "large_received", FIELD(rx_user_num), false },
    { "large_bytes_received", FIELD(rx_user_bytes), false },
    { "eager_received", FIELD(rx_shm_num), true },
    { "large_received", FIELD(rx_shm_num), true },
    { "unexpected", FIELD(rx_sys_num), false },
    { "unexpected_bytes", FIELD(rx_sys_bytes), false },
};

static void add_counter(void *stats, const char *transport, const char *counter, uint64_t value)
{
    for (size_t i = 0; i < COUNT_OF(sources); i++)
        if (strcmp(counter, sources[i].counter) == 0 &&
            (!sources[i].shm_only || shim_route_of(transport) == ROUTE_SHM))
            *(uint64_t *)((char *)stats + sources[i].field) += value;
}

void psm2_mq_get_stats(psm2_mq_t mq, psm2_mq_stats_t *stats)
{
    *stats = (psm2_mq_stats_t){};
    skua_ep_counters(mq->engine, add_counter, stats);
    stats->tx_num = stats->tx_eager_num + stats->tx_rndv_num;
    stats->rx_user_num -= stats->rx_sys_num;
    stats->rx_user_bytes -= stats->rx_sys_bytes;
    stats->rx_sysbuf_num = stats->rx_sys_num;
    stats->rx_sysbuf_bytes = stats->rx_sys_bytes;
}
