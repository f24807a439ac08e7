/* Reading and setting options. */
#include "adapters/psm/shim.h"

#include <string.h>

enum { MAX_SERVICE_LEVEL = 31 };

/* Where an option's value is kept. */
struct option {
    void *value;
    size_t size;
    psm2_ep_t ep; /* Whose lock guards it, if anyone's. */
    bool read_only;
};

#define OPTION(field, owner) ((struct option){ &(field), sizeof(field), (owner), false })

static struct option mq_option(psm2_mq_t mq, int name)
{
    switch (name) {
    case PSM2_MQ_OPT_RNDV_IB_SZ:
        return OPTION(mq->threshold[ROUTE_NETWORK], ep_of_mq(mq));
    case PSM2_MQ_OPT_RNDV_SHM_SZ:
        return OPTION(mq->threshold[ROUTE_SHM], ep_of_mq(mq));
    case PSM2_MQ_OPT_SYSBUF_MYBYTES:
        return OPTION(mq->sysbuf_mbytes, ep_of_mq(mq));
    default:
        return (struct option){};
    }
}

static struct option am_option(int name)
{
    const uint32_t *limit = name == PSM2_AM_OPT_FRAG_SZ    ? &shim_api.am.max_request_short
                            : name == PSM2_AM_OPT_NARGS    ? &shim_api.am.max_nargs
                            : name == PSM2_AM_OPT_HANDLERS ? &shim_api.am.max_handlers
                                                           : nullptr;
    return (struct option){ .value = (void *)limit, .size = sizeof *limit, .read_only = true };
}

static struct option find_option(psm2_component_t component, void *object, int name)
{
    psm2_ep_t ep = object;
    psm2_epaddr_t epaddr = object;
    if (component == PSM2_COMPONENT_CORE && name == PSM2_CORE_OPT_DEBUG)
        return OPTION(shim_debug_mask, nullptr);
    if (component == PSM2_COMPONENT_AM)
        return am_option(name);
    if (!object)
        return (struct option){};
    if (component == PSM2_COMPONENT_CORE && name == PSM2_CORE_OPT_EP_CTXT)
        return OPTION(epaddr->context, epaddr->ep);
    if (component == PSM2_COMPONENT_IB && name == PSM2_IB_OPT_DF_SL)
        return OPTION(ep->service_level, ep);
    if (component == PSM2_COMPONENT_IB && name == PSM2_IB_OPT_EP_SL)
        return OPTION(epaddr->service_level, epaddr->ep);
    return component == PSM2_COMPONENT_MQ ? mq_option(object, name) : (struct option){};
}

/* Explains its errors. A queue's options have never needed a size. */
static psm2_error_t check(const struct option *option, psm2_component_t component, int name,
                          const void *value, uint64_t *size)
{
    if (!option->value)
        return fail(PSM2_PARAM_ERR, "component %d has no option %#x, or its object is missing",
                    (int)component, name);
    if (!value)
        return fail(PSM2_PARAM_ERR, "option %#x needs a value", name);
    if (component == PSM2_COMPONENT_MQ || (size && *size >= option->size))
        return PSM2_OK;
    if (size)
        *size = option->size;
    return fail(PSM2_PARAM_ERR, "option %#x takes %zu bytes", name, option->size);
}

static void copy_value(const struct option *option, void *to, const void *from)
{
    if (option->ep)
        skua_ep_lock(option->ep->mq.engine);
    memcpy(to, from, option->size);
    if (option->ep)
        skua_ep_unlock(option->ep->mq.engine);
}

psm2_error_t psm2_getopt(psm2_component_t component, const void *object, int option, void *value,
                         uint64_t *size)
{
    struct option found = find_option(component, (void *)object, option);
    psm2_error_t error = check(&found, component, option, value, size);
    if (error)
        return shim_raise(nullptr, error);
    copy_value(&found, value, found.value);
    return PSM2_OK;
}

psm2_error_t psm2_setopt(psm2_component_t component, const void *object, int option,
                         const void *value, uint64_t size)
{
    struct option found = find_option(component, (void *)object, option);
    const void *bytes = option == PSM2_CORE_OPT_EP_CTXT ? (const void *)&value : value;
    psm2_error_t error = check(&found, component, option, bytes, &size);
    if (error)
        return shim_raise(nullptr, error);
    if (found.read_only)
        return shim_fail(nullptr, PSM2_OPT_READONLY, "option %#x cannot be set", option);
    if (component == PSM2_COMPONENT_IB && *(const uint8_t *)bytes > MAX_SERVICE_LEVEL)
        return shim_fail(nullptr, PSM2_PARAM_ERR, "service levels end at %d", MAX_SERVICE_LEVEL);
    copy_value(&found, found.value, bytes);
    return PSM2_OK;
}

psm2_error_t psm2_mq_getopt(psm2_mq_t mq, int option, void *value)
{
    return psm2_getopt(PSM2_COMPONENT_MQ, mq, option, value, nullptr);
}

psm2_error_t psm2_mq_setopt(psm2_mq_t mq, int option, const void *value)
{
    return psm2_setopt(PSM2_COMPONENT_MQ, mq, option, value, 0);
}
