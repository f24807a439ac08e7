/* What only libpsm_infinipath has. module.mk makes its other calls aliases of PSM2's. */
#include "adapters/psm/shim.h"

#include <psm_am.h>
#include <string.h>

const struct shim_api shim_api = {
    .name = "PSM",
    .major = PSM_VERNO_MAJOR,
    .minor = PSM_VERNO_MINOR,
    .network_threshold_variable = "MQ_RNDV_IPATH_THRESH",
    .default_pkey = 0xffff,
    .am = { SKUA_AM_HANDLERS, .max_nargs = 8, .max_request_short = 2048, .max_reply_short = 2048 },
};

static void store_epinfo(void *infos, int index, const psm2_epinfo_t *info)
{
    psm_epinfo_t *out = (psm_epinfo_t *)infos + index;
    *out = (psm_epinfo_t){ .ep = (psm_ep_t)info->ep, .epid = info->epid };
    memcpy(out->uuid, info->uuid, sizeof out->uuid);
    memcpy(out->uuid_str, info->uuid_str, sizeof out->uuid_str);
}

psm_error_t psm_ep_query(int *count, psm_epinfo_t *infos)
{
    return (psm_error_t)shim_query_eps(count, infos, store_epinfo);
}

static void run_handler(skua_token *token, const uint64_t *args, unsigned nargs,
                        const void *payload, size_t length, void *context)
{
    const struct shim_handler *handler = context;
    int before = shim_before_handler(handler, token);
    psm_epaddr_t from = (psm_epaddr_t)shim_sender(token);
    ((psm_am_handler_fn_t)handler->function)(token, from, (psm_amarg_t *)args, (int)nargs,
                                             (void *)payload, (uint32_t)length);
    shim_after_callback(before);
}

psm_error_t psm_am_register_handlers(psm_ep_t ep, const psm_am_handler_fn_t *handlers, int count,
                                     int *indices)
{
    return (psm_error_t)shim_register((psm2_ep_t)ep, run_handler, (shim_function *const *)handlers,
                                      nullptr, count, indices);
}
