/* Opening and closing an endpoint. */
#include "base/cancel.h"
#include "base/options.h"
#include "psm/bulk/transfer.h"
#include "psm/mq/mq.h"
#include "psm/rma/rma.h"
#include <stdlib.h>
#include <sys/random.h>

static skua_err make_address(skua_ep *ep)
{
    struct ptl_addr *addr = &ep->addr;
    addr->version = PTL_ADDR_VERSION;
    if (getentropy(addr->secret, sizeof addr->secret) < 0 ||
        getentropy(&addr->epid, sizeof addr->epid) < 0)
        return fail(SKUA_ERR_SYSTEM, "cannot get random bytes: %m");
    addr->epid = (addr->epid >> 4) | PTL_EPID_LOCAL;
    ep->keyed = ep->opts.job_key;
    if (ep->keyed)
        memcpy(addr->secret, ep->opts.job_key, sizeof addr->secret);
    return SKUA_OK;
}

/* The user's list outranks what the caller believes about its peers. */
static bool needs_network(const skua_ep *ep)
{
    const struct device_list *devices = &ep->settings.devices;
    for (size_t i = 0; ep->opts.one_host && !devices->named && i < devices->count; i++)
        if (!devices->ops[i]->network && devices->ops[i] != &ptl_self_ops)
            return false;
    return true;
}

static skua_err open_one(skua_ep *ep, const struct ptl_ops *ops, struct ptl **opened)
{
    struct setting_values own = {};
    skua_err err = settings_read_table(ops->settings, &ep->opts, &own);
    return err ? err
               : ops->open(&(struct ptl_params){ &ep->settings, &own, ep->keyed, &ep->addr },
                           opened);
}

/* A network transport that nobody named is left out if it fails, unless a setting is to blame. */
static skua_err open_some(skua_ep *ep, bool network, struct ptl **opened)
{
    const struct device_list *devices = &ep->settings.devices;
    for (size_t i = 0; i < devices->count; i++) {
        const struct ptl_ops *ops = devices->ops[i];
        if (ops->network != network || (network && !needs_network(ep)))
            continue;
        skua_err err = open_one(ep, ops, &opened[i]);
        if (err)
            opened[i] = nullptr;
        if (err && (devices->named || !network || err == SKUA_ERR_ARGUMENT))
            return fail(err, "cannot open transport %s: %s", ops->name, explanation());
    }
    return SKUA_OK;
}

static skua_err open_transports(skua_ep *ep)
{
    struct ptl *opened[MAX_TRANSPORTS] = {};
    skua_err err = open_some(ep, true, opened);
    if (!err)
        err = open_some(ep, false, opened);
    for (size_t i = 0; i < MAX_TRANSPORTS; i++) {
        if (!opened[i])
            continue;
        opened[i]->port = &ep->ports[ep->port_count++];
        *opened[i]->port = (struct port){ .ptl = opened[i], .ep = ep };
    }
    if (!err && !ep->port_count)
        return fail(SKUA_ERR_SYSTEM, "no transport can be opened: %s", explanation());
    return err;
}

static void destroy(skua_ep *ep)
{
    alarm_fini(&ep->own_alarm);
    alarm_fini(&ep->user_alarm);
    for (size_t i = 0; i < ep->port_count; i++)
        ep->ports[i].ptl->ops->close(ep->ports[i].ptl);
    posted_fini(&ep->posted);
    unexpected_fini(&ep->unexpected);
    ids_fini(&ep->source_ids);
    ids_fini(&ep->sink_ids);
    pool_fini(&ep->source_pool);
    pool_fini(&ep->sink_pool);
    pool_fini(&ep->completion_pool);
    pool_fini(&ep->rma.operation_pool);
    lock_fini(&ep->lock);
    free(ep);
}

/* From here on destroy is safe. */
static skua_ep *create(void)
{
    skua_ep *ep = aligned_alloc(CACHE_LINE, round_up(sizeof *ep, CACHE_LINE));
    if (!ep)
        return nullptr;
    *ep = (skua_ep){
        .tasks_end = &ep->tasks,
        .thorough = true,
        .spin_limit = 1,
        .due = NEVER,
        .source_pool.size = source_size,
        .sink_pool.size = sink_size,
        .completion_pool.size = sizeof(struct completion),
        .rma.operation_pool.size = operation_size,
        .own_alarm = ALARM_NONE,
        .user_alarm = ALARM_NONE,
    };
    lock_init(&ep->lock);
    list_init(&ep->busy);
    list_init(&ep->rma.awaiting[FENCE]);
    list_init(&ep->rma.awaiting[FLUSH]);
    list_init(&ep->rma.all_regions);
    list_init(&ep->claimed);
    list_init(&ep->peers);
    posted_init(&ep->posted);
    unexpected_init(&ep->unexpected);
    return ep;
}

static skua_err set_up(skua_ep *ep, const skua_ep_opts *opts, const struct ptl_ops *alone)
{
    if (!read_options(&ep->opts, sizeof ep->opts, opts, "skua_ep_opts"))
        return SKUA_ERR_ARGUMENT;
    skua_err err = settings_read(&ep->settings, &ep->opts);
    if (alone)
        ep->settings.devices = (struct device_list){ .ops = { alone }, .count = 1, .named = true };
    if (!err)
        err = make_address(ep);
    if (!err)
        err = open_transports(ep);
    return err ? err : ep_make_alarm(ep, &ep->own_alarm);
}

static skua_err open_endpoint(const skua_ep_opts *opts, const struct ptl_ops *alone,
                              skua_ep **opened)
{
    *opened = nullptr;
    skua_ep *ep = create();
    if (!ep)
        return fail(SKUA_ERR_MEMORY, "no memory for an endpoint");
    int cancel = cancel_off();
    skua_err err = set_up(ep, opts, alone);
    if (err)
        destroy(ep);
    else
        inquiry_add(ep);
    cancel_restore(cancel);
    if (err)
        return err;

    ep_enter(ep);
    for (size_t i = 0; i < ep->port_count; i++)
        if (ep->ports[i].ptl->tend_from_start)
            helper_summon(ep);
    ep_leave(ep);
    *opened = ep;
    return SKUA_OK;
}

skua_err skua_ep_open(const skua_ep_opts *opts, skua_ep **ep)
{
    return open_endpoint(opts, nullptr, ep);
}

skua_err ep_open_alone(const struct ptl_ops *transport, skua_ep **ep)
{
    return open_endpoint(nullptr, transport, ep);
}

static bool is_flushed(void *arg)
{
    skua_ep *ep = arg;
    list_each (link, &ep->peers) {
        if (peer_is_flushed(container_of(link, skua_epaddr, peers_link)))
            continue;
        /* The next look starts with this one. */
        list_remove(&ep->peers);
        list_append(link, &ep->peers);
        return false;
    }
    return true;
}

skua_err skua_ep_flush(skua_ep *ep, uint64_t timeout)
{
    skua_err err = skua_wait(ep, is_flushed, ep, timeout);
    return err == SKUA_ERR_TIMEOUT ? fail(err, "a peer has not taken all that was sent") : err;
}

/* Callbacks run meanwhile, and what they try to start is refused. */
static void end_everything(skua_ep *ep)
{
    ep->ended = true;
    for (bool again = true; again;) {
        list_each (link, &ep->peers)
            peer_disconnect(container_of(link, skua_epaddr, peers_link));
        mq_fail_receives(ep, nullptr, SKUA_ERR_CLOSED);
        mq_drop_claimed(ep);
        again = ep->tasks;
        run_tasks(ep);
    }
    regions_free(ep);
}

skua_err skua_ep_close(skua_ep *ep, uint64_t timeout)
{
    if (ep_enter(ep)) {
        ep_leave(ep);
        return cannot_wait();
    }
    /* Two endpoints that close at once must not each wait for the other to receive. */
    ep->closing = true;
    mq_drop_messages(ep, nullptr);
    ep_leave(ep);
    skua_err err = skua_ep_flush(ep, timeout);

    int cancel = cancel_off();
    inquiry_remove(ep);
    helper_stop(ep);
    ep_enter(ep);
    end_everything(ep);
    ep_leave(ep);
    if (ep->settings.stats)
        report_counters(ep);
    destroy(ep);
    cancel_restore(cancel);
    return err;
}

void skua_ep_lock(skua_ep *ep)
{
    ep_enter_caught_up(ep);
}

void skua_ep_unlock(skua_ep *ep)
{
    lock_release(&ep->lock);
}

void skua_ep_address(const skua_ep *ep, skua_addr *addr)
{
    memcpy(addr, &ep->addr, sizeof *addr);
}

uint64_t skua_addr_epid(const skua_addr *addr)
{
    struct ptl_addr inside;
    memcpy(&inside, addr, sizeof inside);
    return inside.version == PTL_ADDR_VERSION ? inside.epid : 0;
}

uint64_t skua_ep_epid(const skua_ep *ep)
{
    return ep->addr.epid;
}
