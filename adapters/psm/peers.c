/* Connecting, finding and disconnecting peers. */
#include "adapters/psm/shim.h"

psm2_epaddr_t shim_meet(psm2_ep_t ep, skua_epaddr *peer)
{
    psm2_epaddr_t epaddr = pool_get(&ep->epaddrs);
    if (!epaddr)
        return nullptr;
    *epaddr = (struct psm2_epaddr){
        .engine = peer,
        .ep = ep,
        .epid = skua_epaddr_epid(peer),
        .route = shim_route_of(skua_epaddr_transport(peer)),
        .service_level = ep->service_level,
    };
    skua_epaddr_set_context(peer, epaddr);
    return epaddr;
}

/* With the endpoint locked. */
static skua_err reach(psm2_ep_t ep, psm2_epid_t epid, psm2_epaddr_t *epaddr)
{
    skua_epaddr *peer;
    *epaddr = nullptr;
    skua_err err = skua_connect_epid(ep->mq.engine, epid, &peer);
    if (err)
        return fail(err, "cannot connect to %s: %s", shim_name_of(epid, nullptr).text,
                    explanation());
    *epaddr = shim_epaddr(ep, peer);
    return *epaddr ? SKUA_OK : fail(SKUA_ERR_MEMORY, "no memory for an epaddr");
}

static psm2_error_t connect_one(psm2_ep_t ep, psm2_epid_t epid, psm2_epaddr_t *epaddr)
{
    skua_ep_lock(ep->mq.engine);
    skua_err err = reach(ep, epid, epaddr);
    if (!err) {
        (*epaddr)->disconnected = false;
        shim_trace("%s: connected to %s by %s", shim_api.name, shim_name_of(epid, *epaddr).text,
                   skua_epaddr_transport((*epaddr)->engine));
    }
    skua_ep_unlock(ep->mq.engine);
    return shim_error_code(err);
}

psm2_error_t psm2_ep_connect(psm2_ep_t ep, int count, const psm2_epid_t *epids, const int *mask,
                             psm2_error_t *errors, psm2_epaddr_t *epaddrs, int64_t timeout UNUSED)
{
    if (!ep || count < 1 || !epids || !errors || !epaddrs)
        return shim_fail(ep, PSM2_PARAM_ERR, "ep_connect needs epids, and room for its results");
    psm2_error_t last = PSM2_OK;
    for (int i = 0; i < count; i++) {
        if (mask && !mask[i])
            continue;
        errors[i] = connect_one(ep, epids[i], &epaddrs[i]);
        if (errors[i])
            last = errors[i];
    }
    return last ? shim_raise(ep, last) : PSM2_OK;
}

/* Whether the application can have nothing more from this peer. */
static bool is_finished(psm2_epaddr_t epaddr)
{
    psm2_mq_t mq = &epaddr->ep->mq;
    return skua_epaddr_error(epaddr->engine) &&
           skua_mq_probe(mq->engine, &(skua_match){ .source = epaddr->engine }, nullptr) !=
               SKUA_OK &&
           list_empty(&mq->complete) && !mq->claimed;
}

/* In PSM each direction is connected on its own, and the engine's disconnect ends both. So a peer
 * that may still send is only forgotten. */
static void disconnect_one(psm2_ep_t ep, psm2_epaddr_t epaddr)
{
    if (epaddr->disconnected)
        return;
    epaddr->disconnected = true;
    epaddr->context = nullptr;
    psm2_epaddr_setlabel(epaddr, nullptr);
    if (is_finished(epaddr)) {
        skua_disconnect(epaddr->engine, 0);
        pool_put(&ep->epaddrs, epaddr);
    }
}

psm2_error_t psm2_ep_disconnect(psm2_ep_t ep, int count, psm2_epaddr_t *epaddrs, const int *mask,
                                psm2_error_t *errors, int64_t timeout UNUSED)
{
    if (!ep || count < 1 || !epaddrs || !errors)
        return shim_fail(ep, PSM2_PARAM_ERR, "ep_disconnect needs epaddrs, and room for errors");
    psm2_error_t last = PSM2_OK;
    skua_ep_lock(ep->mq.engine);
    for (int i = 0; i < count; i++) {
        if (mask && !mask[i])
            continue;
        if (epaddrs[i] && epaddrs[i]->ep == ep) {
            disconnect_one(ep, epaddrs[i]);
            epaddrs[i] = nullptr;
            errors[i] = PSM2_OK;
        } else {
            last = errors[i] = PSM2_EPID_UNKNOWN;
        }
    }
    skua_ep_unlock(ep->mq.engine);
    return last ? shim_fail(ep, last, "an epaddr to disconnect is not this endpoint's") : PSM2_OK;
}

psm2_error_t psm2_ep_disconnect2(psm2_ep_t ep, int count, psm2_epaddr_t *epaddrs, const int *mask,
                                 psm2_error_t *errors, int mode UNUSED, int64_t timeout)
{
    return psm2_ep_disconnect(ep, count, epaddrs, mask, errors, timeout);
}

/* Only trying tells, so a likely peer that is not yet known is connected and forgotten. */
psm2_error_t psm2_ep_epid_share_memory(psm2_ep_t ep, psm2_epid_t epid, int *result)
{
    if (!ep || !result)
        return shim_fail(ep, PSM2_PARAM_ERR, "epid_share_memory needs an endpoint and a result");
    uint64_t our_host = psm2_epid_nid(skua_ep_epid(ep->mq.engine)),
             their_host = psm2_epid_nid(epid);
    *result = 0;
    if (our_host && their_host && our_host != their_host)
        return PSM2_OK;
    psm2_epaddr_t epaddr;
    skua_ep_lock(ep->mq.engine);
    bool known = skua_epaddr_find(ep->mq.engine, epid);
    skua_err err = reach(ep, epid, &epaddr);
    if (!err && !known)
        epaddr->disconnected = true;
    *result = !err && epaddr->route != ROUTE_NETWORK;
    skua_ep_unlock(ep->mq.engine);
    return err && err != SKUA_ERR_UNREACHABLE ? shim_raise_engine(ep, nullptr, err) : PSM2_OK;
}

struct lookup {
    psm2_epid_t epid;
    psm2_epconn_t *conn;
    bool any_ep;
};

static bool look_in(psm2_ep_t ep, void *arg)
{
    struct lookup *lookup = arg;
    lookup->any_ep = true;
    skua_ep_lock(ep->mq.engine);
    skua_epaddr *peer = skua_epaddr_find(ep->mq.engine, lookup->epid);
    psm2_epaddr_t epaddr = peer ? shim_epaddr(ep, peer) : nullptr;
    bool found = epaddr && !epaddr->disconnected;
    if (found)
        *lookup->conn = (psm2_epconn_t){ .addr = epaddr, .ep = ep, .mq = &ep->mq };
    skua_ep_unlock(ep->mq.engine);
    return found;
}

/* Looks in every endpoint if ep is nullptr. */
static psm2_error_t look_up(psm2_ep_t ep, psm2_epid_t epid, psm2_epconn_t *conn)
{
    psm2_error_t error = shim_check_started();
    if (error)
        return error;
    if (!conn)
        return shim_fail(ep, PSM2_PARAM_ERR, "epid_lookup needs room for its result");
    struct lookup lookup = { .epid = epid, .conn = conn };
    if (ep ? look_in(ep, &lookup) : shim_find_ep(look_in, &lookup))
        return PSM2_OK;
    if (!lookup.any_ep)
        return shim_fail(nullptr, PSM2_EP_WAS_CLOSED, "no endpoint is open");
    return shim_fail(ep, PSM2_EPID_UNKNOWN, "%s is not connected",
                     shim_name_of(epid, nullptr).text);
}

psm2_error_t psm2_ep_epid_lookup(psm2_epid_t epid, psm2_epconn_t *conn)
{
    return look_up(nullptr, epid, conn);
}

psm2_error_t psm2_ep_epid_lookup2(psm2_ep_t ep, psm2_epid_t epid, psm2_epconn_t *conn)
{
    return ep ? look_up(ep, epid, conn)
              : shim_fail(nullptr, PSM2_EP_WAS_CLOSED, "epid_lookup2 needs an endpoint");
}

psm2_error_t psm2_epaddr_to_epid(psm2_epaddr_t epaddr, psm2_epid_t *epid)
{
    if (!epaddr || !epid)
        return shim_fail(nullptr, PSM2_PARAM_ERR, "epaddr_to_epid needs an epaddr and a result");
    *epid = epaddr->epid;
    return PSM2_OK;
}

void psm2_epaddr_setctxt(psm2_epaddr_t epaddr, void *context)
{
    if (epaddr)
        atomic_store_explicit(&epaddr->context, context, memory_order_release);
}

/* Acquire, paired with the release above: whoever sees the pointer also sees what it points to. */
void *psm2_epaddr_getctxt(psm2_epaddr_t epaddr)
{
    return epaddr ? atomic_load_explicit(&epaddr->context, memory_order_acquire) : nullptr;
}
