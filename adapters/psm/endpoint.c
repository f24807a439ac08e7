/* Opening, finding and closing endpoints. */
#include "adapters/psm/shim.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The originals never wait long to close, so programs close with sends that nobody will receive. */
constexpr nsec_t DEFAULT_CLOSE_TIMEOUT = 10 * SEC;
constexpr nsec_t FINALIZE_TIMEOUT = 2 * SEC;

/* Handlers come here with their endpoint locked, so no visit is made under this lock. */
static pthread_mutex_t open_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t visit_ended = PTHREAD_COND_INITIALIZER;
static struct list open_eps = { &open_eps, &open_eps };

bool shim_find_ep(bool (*visit)(psm2_ep_t ep, void *arg), void *arg)
{
    bool found = false;
    pthread_mutex_lock(&open_lock);
    for (struct list *item = open_eps.next; !found && item != &open_eps; item = item->next) {
        psm2_ep_t ep = container_of(item, struct psm2_ep, open);
        ep->visitors++;
        pthread_mutex_unlock(&open_lock);
        found = visit(ep, arg);
        pthread_mutex_lock(&open_lock);
        if (--ep->visitors == 0)
            pthread_cond_broadcast(&visit_ended);
    }
    pthread_mutex_unlock(&open_lock);
    return found;
}

static void unlist(psm2_ep_t ep)
{
    int cancel = cancel_off();
    pthread_mutex_lock(&open_lock);
    while (ep->visitors)
        pthread_cond_wait(&visit_ended, &open_lock);
    list_remove(&ep->open);
    pthread_mutex_unlock(&open_lock);
    cancel_restore(cancel);
}

psm2_error_t psm2_ep_num_devunits(uint32_t *count)
{
    *count = 1;
    return shim_check_started();
}

psm2_error_t psm2_ep_open_opts_get_defaults(struct psm2_ep_open_opts *opts)
{
    if (!opts)
        return shim_fail(nullptr, PSM2_PARAM_ERR, "there are no options to fill in");
    *opts = (struct psm2_ep_open_opts){
        .timeout = 30 * SEC,
        .unit = -1,
        .affinity = PSM2_EP_OPEN_AFFINITY_SET,
        .sendbufs_num = 1024,
        .network_pkey = shim_api.default_pkey,
        .service_id = 0x1000117500000000,
        .senddesc_num = 4096,
        .imm_size = 128,
    };
    return shim_check_started();
}

/* The operations that a lost peer ends carry only a code, so the cause is told here. */
static void report_peer_error(void *context UNUSED, skua_epaddr *peer, skua_err err)
{
    if (err != SKUA_ERR_CLOSED)
        log_line("%s: %s: %s", shim_api.name,
                 shim_name_of(skua_epaddr_epid(peer), skua_epaddr_context(peer)).text,
                 skua_last_error());
}

static psm2_error_t open_ep(psm2_ep_t ep, const psm2_uuid_t job_key)
{
    struct shim_environment environment;
    psm2_error_t error = shim_read_environment(&environment);
    if (error)
        return error;
    shim_mq_open(&ep->mq, &environment);
    ep->error_handler = shim_global_error_handler();
    ep->epaddrs.size = sizeof(struct psm2_epaddr);
    list_init(&ep->labelled);
    memcpy(ep->job_key, job_key, sizeof ep->job_key);
    ep->close_timeout = environment.close_seconds * SEC;

    const char *settings[3] = { nullptr }, **setting = settings;
    if (environment.no_direct_copy)
        *setting++ = "SKUA_BULK=stream";
    /* It would be the only other thread, and so slow each handler; see shim_before_callback. */
    if (environment.no_network)
        *setting++ = "SKUA_INQUIRY=0";
    skua_ep_opts opts = {
        .size = sizeof opts,
        .devices = *environment.devices ? environment.devices : nullptr,
        .settings = settings,
        .job_key = job_key,
        .on_error = report_peer_error,
    };
    return shim_error_code(skua_ep_open(&opts, &ep->mq.engine));
}

psm2_error_t psm2_ep_open(const psm2_uuid_t job_key, const struct psm2_ep_open_opts *opts UNUSED,
                          psm2_ep_t *ep, psm2_epid_t *epid)
{
    psm2_error_t error = shim_check_started();
    if (error)
        return error;
    if (!job_key || !ep || !epid)
        return shim_fail(nullptr, PSM2_PARAM_ERR,
                         "ep_open needs a job key, and room for its results");
    psm2_ep_t opened = calloc(1, sizeof *opened);
    if (!opened)
        return shim_fail(nullptr, PSM2_NO_MEMORY, "no memory for an endpoint");
    error = open_ep(opened, job_key);
    if (error) {
        free(opened);
        /* The cause is likely a setting, and the caller could show no more than the code. */
        if (shim_global_error_handler() == PSM2_ERRHANDLER_NO_HANDLER)
            log_line("%s: %s", shim_api.name, explanation());
        return shim_raise(nullptr, error);
    }
    pthread_mutex_lock(&open_lock);
    list_append(&open_eps, &opened->open);
    pthread_mutex_unlock(&open_lock);
    *ep = opened;
    *epid = skua_ep_epid(opened->mq.engine);
    shim_trace("%s: opened %#" PRIx64, shim_api.name, *epid);
    return PSM2_OK;
}

/* Fails only if the endpoint stays open. */
static skua_err close_ep(psm2_ep_t ep, nsec_t timeout, bool force)
{
    skua_err err = skua_ep_flush(ep->mq.engine, timeout);
    if (err == SKUA_ERR_CONTEXT || (err == SKUA_ERR_TIMEOUT && !force))
        return err;
    unlist(ep);
    skua_ep_close(ep->mq.engine, 0);
    shim_free_labels(ep);
    pool_fini(&ep->epaddrs);
    pool_fini(&ep->mq.requests);
    free(ep);
    return SKUA_OK;
}

static bool is_same(psm2_ep_t ep, void *other)
{
    return ep == other;
}

psm2_error_t psm2_ep_close(psm2_ep_t ep, int mode, int64_t timeout)
{
    psm2_error_t error = shim_check_started();
    if (error)
        return error;
    if (!shim_find_ep(is_same, ep))
        return shim_fail(nullptr, PSM2_EP_WAS_CLOSED, "the endpoint to close is not open");
    bool force = mode == PSM2_EP_CLOSE_FORCE || timeout < 0;
    nsec_t patience = ep->close_timeout ? ep->close_timeout : (nsec_t)timeout;
    skua_err err = close_ep(ep, force ? 0 : patience ? patience : DEFAULT_CLOSE_TIMEOUT, force);
    /* Callers answer this one by forcing the close, so it must not reach a handler that exits. */
    if (err == SKUA_ERR_TIMEOUT)
        return PSM2_EP_CLOSE_TIMEOUT;
    return err ? shim_raise_engine(ep, nullptr, err) : PSM2_OK;
}

static bool take_first(psm2_ep_t ep, void *first)
{
    *(psm2_ep_t *)first = ep;
    return true;
}

void shim_close_all(void)
{
    psm2_ep_t ep;
    while (shim_find_ep(take_first, &ep))
        if (close_ep(ep, ep->close_timeout ? ep->close_timeout : FINALIZE_TIMEOUT, true))
            return; /* Inside a handler, as when the process is exiting from one. */
}

/* For a run of active messages. With cancellation already off, their handlers need not each turn it
 * off and on again. */
static OUTLINE int poll_for_handlers(psm2_ep_t ep)
{
    int before = cancel_off();
    int events = skua_poll(ep->mq.engine);
    cancel_restore(before);
    return events;
}

FLATTEN psm2_error_t psm2_poll(psm2_ep_t ep)
{
    unsigned callbacks = atomic_load_explicit(&ep->callbacks, memory_order_relaxed);
    if (callbacks)
        atomic_store_explicit(&ep->callbacks, 0, memory_order_relaxed);
    int events = callbacks > 1 ? poll_for_handlers(ep) : skua_poll(ep->mq.engine);
    return events ? PSM2_OK : PSM2_OK_NO_PROGRESS;
}

struct ep_query {
    void *infos;
    void (*store)(void *infos, int index, const psm2_epinfo_t *info);
    int count, room;
};

static bool describe_ep(psm2_ep_t ep, void *arg)
{
    struct ep_query *query = arg;
    psm2_epinfo_t info = { .ep = ep, .epid = skua_ep_epid(ep->mq.engine) };
    memcpy(info.uuid, ep->job_key, sizeof info.uuid);
    char *text = info.uuid_str;
    for (size_t i = 0; i < sizeof info.uuid; i++)
        text += sprintf(text, "%s%02x", i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "", info.uuid[i]);
    query->store(query->infos, query->count++, &info);
    return query->count == query->room;
}

psm2_error_t shim_query_eps(int *count, void *infos,
                            void (*store)(void *infos, int index, const psm2_epinfo_t *info))
{
    psm2_error_t error = shim_check_started();
    if (error)
        return error;
    if (!count || *count < 1 || !infos)
        return shim_fail(nullptr, PSM2_PARAM_ERR, "ep_query needs room for at least one answer");
    struct ep_query query = { .infos = infos, .store = store, .room = *count };
    shim_find_ep(describe_ep, &query);
    if (!query.count)
        return shim_fail(nullptr, PSM2_EP_WAS_CLOSED, "no endpoint is open");
    *count = query.count;
    return PSM2_OK;
}
