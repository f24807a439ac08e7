/* Active messages. How a handler is called is in psm1.c and psm2.c. */
#include "adapters/psm/shim.h"

#include <string.h>

/* With the endpoint locked. */
static bool add_handlers(psm2_ep_t ep, skua_handler *run, shim_function *const *functions,
                         void *const *contexts, int count, int *indices)
{
    int found = 0;
    for (int index = 0; index < SKUA_AM_HANDLERS && found < count; index++)
        if (!ep->handlers[index].function)
            indices[found++] = index;
    for (int i = 0; found == count && i < count; i++) {
        struct shim_handler *handler = &ep->handlers[indices[i]];
        *handler = (struct shim_handler){ functions[i], contexts ? contexts[i] : nullptr, ep };
        skua_am_register(ep->mq.engine, (unsigned)indices[i], run, handler);
    }
    return found == count;
}

psm2_error_t shim_register(psm2_ep_t ep, skua_handler *run, shim_function *const *functions,
                           void *const *contexts, int count, int *indices)
{
    if (!ep || count < 0 || (count && (!functions || !indices)))
        return shim_fail(ep, PSM2_PARAM_ERR, "registering needs handlers, and room for indices");
    for (int i = 0; i < count; i++)
        if (!functions[i])
            return shim_fail(ep, PSM2_PARAM_ERR, "handler %d of %d is NULL", i, count);
    skua_ep_lock(ep->mq.engine);
    bool added = add_handlers(ep, run, functions, contexts, count, indices);
    skua_ep_unlock(ep->mq.engine);
    if (!added)
        return shim_fail(ep, PSM2_EP_NO_RESOURCES, "%d more handlers do not fit in a table of %d",
                         count, SKUA_AM_HANDLERS);
    return PSM2_OK;
}

void psm2_am_unregister_handlers(psm2_ep_t ep)
{
    skua_ep_lock(ep->mq.engine);
    for (unsigned index = 0; index < SKUA_AM_HANDLERS; index++) {
        ep->handlers[index].function = nullptr;
        skua_am_register(ep->mq.engine, index, nullptr, nullptr);
    }
    skua_ep_unlock(ep->mq.engine);
}

/* The payload is always copied, which also keeps the promise of PSM2_AM_FLAG_ASYNC. */
INLINE skua_am describe(psm2_handler_t handler, const psm2_amarg_t *args, int nargs,
                        const void *payload, size_t length, int flags)
{
    return (skua_am){
        .handler = handler,
        .flags = flags & PSM2_AM_FLAG_NOREPLY ? SKUA_AM_NO_REPLY : 0,
        .args = (const uint64_t *)args,
        .nargs = (unsigned)nargs,
        .payload = payload,
        .length = length,
    };
}

/* Locked, so that it never overlaps a handler. */
static OUTLINE void run_completion(psm2_ep_t ep, psm2_am_completion_fn_t completion, void *context)
{
    int before = shim_before_callback(ep);
    skua_ep_lock(ep->mq.engine);
    completion(context);
    skua_ep_unlock(ep->mq.engine);
    shim_after_callback(before);
}

FLATTEN psm2_error_t psm2_am_request_short(psm2_epaddr_t to, psm2_handler_t handler,
                                           psm2_amarg_t *args, int nargs, void *payload,
                                           size_t length, int flags,
                                           psm2_am_completion_fn_t completion, void *context)
{
    if (unlikely(!to))
        return shim_fail(nullptr, PSM2_PARAM_ERR, "an active message needs an epaddr");
    skua_am am = describe(handler, args, nargs, payload, length, flags);
    skua_err err = skua_am_request(to->engine, &am);
    if (unlikely(err))
        return shim_raise_engine(to->ep, to, err);
    if (completion)
        run_completion(to->ep, completion, context);
    return PSM2_OK;
}

static COLD psm2_error_t raise_reply_error(const skua_token *token, skua_err err)
{
    psm2_epaddr_t sender = shim_sender(token);
    return shim_raise_engine(sender ? sender->ep : nullptr, sender, err);
}

FLATTEN psm2_error_t psm2_am_reply_short(psm2_am_token_t token, psm2_handler_t handler,
                                         psm2_amarg_t *args, int nargs, void *payload,
                                         size_t length, int flags UNUSED,
                                         psm2_am_completion_fn_t completion, void *context)
{
    if (unlikely(!token))
        return shim_fail(nullptr, PSM2_PARAM_ERR, "a reply needs a token");
    skua_am am = describe(handler, args, nargs, payload, length, 0);
    skua_err err = skua_am_reply(token, &am);
    if (unlikely(err))
        return raise_reply_error(token, err);
    if (completion)
        completion(context);
    return PSM2_OK;
}

psm2_error_t psm2_am_get_source(psm2_am_token_t token, psm2_epaddr_t *from)
{
    if (!token || !from)
        return shim_fail(nullptr, PSM2_PARAM_ERR, "am_get_source needs a token and a result");
    *from = shim_sender(token);
    return *from ? PSM2_OK : shim_fail(nullptr, PSM2_NO_MEMORY, "no memory for an epaddr");
}

psm2_error_t psm2_am_get_parameters(psm2_ep_t ep UNUSED, struct psm2_am_parameters *parameters,
                                    size_t size, size_t *filled)
{
    if (!parameters || !filled)
        return shim_fail(nullptr, PSM2_PARAM_ERR, "am_get_parameters needs room for its results");
    *filled = min_size(size, sizeof *parameters);
    memset(parameters, 0, size);
    memcpy(parameters, &shim_api.am, *filled);
    return PSM2_OK;
}
