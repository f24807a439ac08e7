/* An endpoint's skua_ep, and its epaddrs. The context of an epaddr counts the places in endpoints'
 * tables that hold it. */
#include "adapters/ofi/op.h"

#include "base/error.h"
#include <stdlib.h>

static bool is_owner(const struct endpoint *ep)
{
    return !list_empty(&ep->owners_link);
}

static void add_holders(skua_epaddr *peer, intptr_t change)
{
    skua_epaddr_set_context(peer, (void *)((intptr_t)skua_epaddr_context(peer) + change));
}

void ofi_release_if_finished(struct domain *domain, skua_epaddr *peer)
{
    if (!skua_epaddr_error(peer) || skua_epaddr_context(peer))
        return;
    if (skua_mq_probe(skua_epaddr_ep(peer), &(skua_match){ .source = peer }, nullptr) == SKUA_OK)
        domain->has_kept_lost_peers = true;
    else
        skua_disconnect(peer, 0);
}

static void on_error(void *context, skua_epaddr *peer, skua_err err)
{
    const struct endpoint *ep = context;
    if (ep->closing)
        return;
    if (err != SKUA_ERR_CLOSED)
        log_line("%s", skua_last_error());
    ofi_release_if_finished(ep->domain, peer);
}

static bool grow_table(struct endpoint *ep)
{
    size_t count = ep->av->capacity;
    skua_epaddr **peers = reallocarray(ep->peers, count, sizeof(skua_epaddr *));
    if (!peers)
        return false;
    memset(peers + ep->peer_count, 0, (count - ep->peer_count) * sizeof(skua_epaddr *));
    ep->peers = peers;
    ep->peer_count = count;
    return true;
}

int ofi_connect(struct endpoint *ep, fi_addr_t index, skua_epaddr **peer)
{
    const struct av_entry *entry = ofi_av_entry(ep->av, index);
    if (!entry)
        return -FI_EINVAL;
    if (index >= ep->peer_count && !grow_table(ep))
        return -FI_ENOMEM;
    /* It may poll, and so learn of a loss that releases the very epaddr that it returns. */
    skua_err err = skua_connect(ep->skua, &entry->addr, peer);
    *peer = skua_epaddr_find(ep->skua, entry->epid);
    if (!*peer)
        return err ? -ofi_errno(err) : -FI_EHOSTUNREACH;
    add_holders(*peer, 1);
    ep->peers[index] = *peer;
    return 0;
}

void ofi_forget_peer(struct endpoint *ep, fi_addr_t index)
{
    skua_epaddr *peer = index < ep->peer_count ? ep->peers[index] : nullptr;
    if (!peer)
        return;
    ep->peers[index] = nullptr;
    /* A report of its loss that is due would release it too, so that must run first. */
    skua_ep_lock(ep->skua);
    add_holders(peer, -1);
    ofi_release_if_finished(ep->domain, peer);
    skua_ep_unlock(ep->skua);
}

static void forget_all_peers(struct endpoint *ep)
{
    for (fi_addr_t index = 0; index < ep->peer_count; index++)
        ofi_forget_peer(ep, index);
    free(ep->peers);
    ep->peers = nullptr;
    ep->peer_count = 0;
}

/* ---- The skua_ep ---- */

static bool only_initiates(const struct endpoint *ep)
{
    return !(ep->caps & (MESSAGE_CAPS | TARGET_CAPS));
}

int ofi_attach(struct endpoint *ep)
{
    struct domain *domain = ep->domain;
    list_each (link, &domain->owners) {
        const struct endpoint *owner = container_of(link, struct endpoint, owners_link);
        if (only_initiates(ep) && (owner->caps & FI_REMOTE_COMM || !(ep->caps & FI_REMOTE_COMM))) {
            ep->skua = owner->skua;
            return 0;
        }
    }
    skua_ep_opts opts = { .size = sizeof opts,
                          .one_host = !(ep->caps & FI_REMOTE_COMM),
                          .on_error = on_error,
                          .context = ep };
    skua_err err = skua_ep_open(&opts, &ep->skua);
    if (err) {
        /* libfabric has no way to pass the cause on. */
        log_line("%s", skua_last_error());
        return -ofi_errno(err);
    }
    skua_am_register(ep->skua, NOTICE_HANDLER, ofi_on_notice, ep);
    list_append(&domain->owners, &ep->owners_link);
    /* They have one more descriptor to watch. */
    domain_wake(domain);
    return 0;
}

void ofi_detach(struct endpoint *ep)
{
    forget_all_peers(ep);
    if (!is_owner(ep))
        return;
    list_detach(&ep->owners_link);
    struct list borrowers;
    list_init(&borrowers);
    list_each (link, &ep->domain->endpoints) {
        struct endpoint *other = container_of(link, struct endpoint, link);
        if (other != ep && other->skua == ep->skua) {
            forget_all_peers(other);
            list_append(&borrowers, &other->owners_link);
        }
    }
    skua_ep_close(ep->skua, 0);
    list_each (link, &borrowers) {
        struct endpoint *borrower = container_of(link, struct endpoint, owners_link);
        list_detach(link);
        if (ofi_attach(borrower) != 0)
            borrower->allowed = 0;
    }
}
