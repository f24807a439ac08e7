/* Where libpsm2 differs from libpsm_infinipath, or only wraps what the two share. */
#include "adapters/psm/shim.h"

const struct shim_api shim_api = {
    .name = "PSM2",
    .major = PSM2_VERNO_MAJOR,
    .minor = PSM2_VERNO_MINOR,
    .network_threshold_variable = "MQ_RNDV_HFI_THRESH",
    .default_pkey = 0x8001,
    .am = { SKUA_AM_HANDLERS, .max_nargs = 10, .max_request_short = 8128, .max_reply_short = 8128 },
};

uint64_t psm2_get_capability_mask(uint64_t wanted)
{
    return wanted & (PSM2_MULTI_EP_CAP | PSM2_LIB_REFCOUNT_CAP);
}

static void store_epinfo(void *infos, int index, const psm2_epinfo_t *info)
{
    ((psm2_epinfo_t *)infos)[index] = *info;
}

psm2_error_t psm2_ep_query(int *count, psm2_epinfo_t *infos)
{
    return shim_query_eps(count, infos, store_epinfo);
}

INLINE void run_either(bool with_context, skua_token *token, const uint64_t *args, unsigned nargs,
                       const void *payload, size_t length, const struct shim_handler *handler)
{
    int before = shim_before_handler(handler, token);
    if (with_context)
        ((psm2_am_handler_2_fn_t)handler->function)(token, (psm2_amarg_t *)args, (int)nargs,
                                                    (void *)payload, (uint32_t)length,
                                                    handler->context);
    else
        ((psm2_am_handler_fn_t)handler->function)(token, (psm2_amarg_t *)args, (int)nargs,
                                                  (void *)payload, (uint32_t)length);
    shim_after_callback(before);
}

static void run_handler(skua_token *token, const uint64_t *args, unsigned nargs,
                        const void *payload, size_t length, void *handler)
{
    run_either(false, token, args, nargs, payload, length, handler);
}

static void run_handler_2(skua_token *token, const uint64_t *args, unsigned nargs,
                          const void *payload, size_t length, void *handler)
{
    run_either(true, token, args, nargs, payload, length, handler);
}

psm2_error_t psm2_am_register_handlers(psm2_ep_t ep, const psm2_am_handler_fn_t *handlers,
                                       int count, int *indices)
{
    return shim_register(ep, run_handler, (shim_function *const *)handlers, nullptr, count,
                         indices);
}

psm2_error_t psm2_am_register_handlers_2(psm2_ep_t ep, const psm2_am_handler_2_fn_t *handlers,
                                         int count, void **contexts, int *indices)
{
    return shim_register(ep, run_handler_2, (shim_function *const *)handlers, contexts, count,
                         indices);
}

psm2_error_t psm2_mq_fp_msg(psm2_ep_t ep, psm2_mq_t mq, psm2_epaddr_t peer, psm2_mq_tag_t *tag,
                            psm2_mq_tag_t *selector, uint32_t flags, void *buffer, uint32_t length,
                            void *context, enum psm2_mq_fp_op op, psm2_mq_req_t *req)
{
    switch (op) {
    case PSM2_MQ_ISEND_FP:
        return psm2_mq_isend2(mq, peer, flags, tag, buffer, length, context, req);
    case PSM2_MQ_IRECV_FP:
        return psm2_mq_irecv2(mq, peer, tag, selector, flags, buffer, length, context, req);
    }
    return shim_fail(ep, PSM2_PARAM_ERR, "mq_fp_msg has no operation %d", (int)op);
}
