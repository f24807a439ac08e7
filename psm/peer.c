/* The life of an epaddr: connected or accepted, lost, perhaps revived, disconnected. */
#include "base/cancel.h"
#include "base/tree.h"
#include "psm/am.h"
#include "psm/bulk/transfer.h"
#include "psm/mq/backlog.h"
#include "psm/mq/mq.h"
#include "psm/rma/rma.h"
#include <inttypes.h>
#include <stdlib.h>

skua_epaddr *peer_find(const skua_ep *ep, uint64_t epid)
{
    skua_epaddr *const *node = tfind(&epid, &ep->peer_tree, by_key64);
    return node ? *node : nullptr;
}

static skua_epaddr *create(skua_ep *ep, uint64_t epid)
{
    skua_epaddr *peer = malloc(sizeof *peer);
    if (!peer)
        return nullptr;
    *peer = (skua_epaddr){ .epid = epid, .ep = ep, .references = 1 };
    if (!tsearch(peer, &ep->peer_tree, by_key64)) {
        free(peer);
        return nullptr;
    }
    list_init(&peer->outbox);
    list_init(&peer->sources);
    list_init(&peer->sinks);
    list_init(&peer->passive);
    list_init(&peer->busy_link);
    list_append(&ep->peers, &peer->peers_link);
    return peer;
}

/* Gives a new or lost peer its link. nullptr if out of memory. */
static skua_epaddr *attach(skua_epaddr *peer, struct ptl_link *link, uint64_t epid)
{
    struct port *port = link->ptl->port;
    if (!peer)
        peer = create(port->ep, epid);
    if (!peer)
        return nullptr;
    link->peer = peer;
    peer->link = peer->clear = link;
    peer->links_had++;
    peer->port = port;
    peer->error = SKUA_OK;
    peer->restraint = 0;
    backlog_on_restraint(peer, 0);
    peer->am_credit = AM_WINDOW;
    peer->am_handled = 0;
    port->counters[PEERS_CONNECTED]++;
    return peer;
}

bool ptl_accepted(struct ptl_link *link, uint64_t epid)
{
    skua_epaddr *peer = peer_find(link->ptl->port->ep, epid);
    return !(peer && (peer->link || peer->condemned)) && attach(peer, link, epid);
}

/* ---- Connecting ---- */

static skua_err try_transports(skua_ep *ep, const struct ptl_addr *addr, skua_epaddr **peer)
{
    skua_err err = SKUA_ERR_UNREACHABLE;
    struct ptl_link *link = nullptr;
    int cancel = cancel_off();
    for (size_t i = 0; err == SKUA_ERR_UNREACHABLE && i < ep->port_count; i++)
        err = ep->ports[i].ptl->ops->connect(ep->ports[i].ptl, addr, &link);
    if (!err) {
        skua_epaddr *attached = attach(*peer, link, addr->epid);
        if (attached) {
            *peer = attached;
        } else {
            link->ops->disconnect(link);
            err = fail(SKUA_ERR_MEMORY, "out of memory");
        }
    }
    cancel_restore(cancel);
    ep_wake(ep);
    if (err == SKUA_ERR_CLOSED)
        err = SKUA_ERR_UNREACHABLE;
    return err ? fail(err, "cannot connect to %016" PRIx64 ": %s", addr->epid, explanation()) : err;
}

static skua_err connect_to(skua_ep *ep, const struct ptl_addr *addr, skua_epaddr **peer)
{
    ep_enter_caught_up(ep);
    *peer = peer_find(ep, addr->epid);
    skua_err err = SKUA_OK;
    if (ep->ended) {
        err = fail(SKUA_ERR_CLOSED, "the endpoint is closing");
        *peer = nullptr;
    } else if (*peer && (*peer)->condemned) {
        err = fail(SKUA_ERR_CONTEXT, "the last connection to this peer is still being ended");
        *peer = nullptr;
    } else if (!*peer || !(*peer)->link) {
        err = try_transports(ep, addr, peer);
    }
    if (err == SKUA_ERR_UNREACHABLE && !*peer && !ep->dispatching) {
        /* It may have connected, sent and closed before we ever polled. */
        char *cause = strdup(explanation());
        ep->thorough = true;
        progress(ep);
        *peer = peer_find(ep, addr->epid);
        err = *peer && (*peer)->link ? SKUA_OK : fail(err, "%s", cause ? cause : "unreachable");
        free(cause);
    }
    ep_leave(ep);
    return err;
}

skua_err skua_connect(skua_ep *ep, const skua_addr *addr, skua_epaddr **peer)
{
    struct ptl_addr inside;
    memcpy(&inside, addr, sizeof inside);
    *peer = nullptr;
    if (inside.version != PTL_ADDR_VERSION)
        return fail(SKUA_ERR_ARGUMENT, "not an address of this version of Skua (format %u, not %u)",
                    inside.version, PTL_ADDR_VERSION);
    return connect_to(ep, &inside, peer);
}

skua_err skua_connect_epid(skua_ep *ep, uint64_t epid, skua_epaddr **peer)
{
    *peer = nullptr;
    if (!ep->keyed)
        return fail(SKUA_ERR_ARGUMENT, "connecting by epid needs an endpoint with a job key");
    struct ptl_addr addr = { .version = PTL_ADDR_VERSION, .epid = epid };
    memcpy(addr.secret, ep->addr.secret, sizeof addr.secret);
    return connect_to(ep, &addr, peer);
}

skua_epaddr *skua_epaddr_find(skua_ep *ep, uint64_t epid)
{
    ep_enter_caught_up(ep);
    skua_epaddr *peer = peer_find(ep, epid);
    if (peer && peer->disconnected)
        peer = nullptr;
    ep_leave(ep);
    return peer;
}

/* ---- Telling the application ---- */

struct report {
    struct task task;
    skua_epaddr *peer;
    skua_err err;
    char cause[];
};

static void run_report(struct task *task)
{
    struct report *report = container_of(task, struct report, task);
    const skua_ep_opts *opts = &report->peer->ep->opts;
    explain("%s", report->cause);
    if (!report->peer->disconnected)
        opts->on_error(opts->context, report->peer, report->err);
    peer_unref(report->peer);
    free(report);
}

void peer_report(skua_epaddr *peer, skua_err err)
{
    size_t size = strlen(explanation()) + 1;
    struct report *report = peer->ep->opts.on_error ? malloc(sizeof *report + size) : nullptr;
    if (!report) {
        if (err != SKUA_ERR_CLOSED)
            log_line("%s", explanation());
        return;
    }
    *report = (struct report){ .peer = peer, .err = err };
    memcpy(report->cause, explanation(), size);
    peer->references++;
    ep_defer(peer->ep, &report->task, run_report);
}

skua_err peer_failure(const skua_epaddr *peer, skua_err err)
{
    return fail(err, "peer %016" PRIx64 " is lost: %s", peer->epid, skua_strerror(err));
}

/* ---- Ending ---- */

static void end_transfers(struct list *transfers, skua_err err)
{
    list_each (link, transfers) {
        struct transfer *transfer = container_of(link, struct transfer, link);
        transfer->end(transfer, err);
    }
}

/* Frees the link, and then fails all that depended on it. */
static void tear_down(skua_epaddr *peer)
{
    int cancel = cancel_off();
    peer->link->ops->disconnect(peer->link);
    cancel_restore(cancel);
    peer->link = nullptr;

    outbox_fail(peer, peer->error);
    end_transfers(&peer->sources, peer->error);
    end_transfers(&peer->sinks, peer->error);
    end_transfers(&peer->passive, peer->error);
    inbound_finish(peer, peer->error);
    rma_peer_fail(peer);
    list_detach(&peer->busy_link);
    free(peer->route);
    peer->route = nullptr;
    mq_fail_receives(peer->ep, peer, peer->error);
    mq_orphan_messages(peer->ep, peer);
}

static void set_error(skua_epaddr *peer, skua_err err)
{
    peer->error = err;
    peer->clear = nullptr;
}

static void report_loss(skua_epaddr *peer)
{
    peer->port->counters[PEERS_LOST] += peer->error != SKUA_ERR_CLOSED;
    explain("lost peer %016" PRIx64 " on %s: %s", peer->epid, peer->link->ops->name, explanation());
    peer_report(peer, peer->error);
}

void ptl_lost(struct ptl_link *link, skua_err err)
{
    skua_epaddr *peer = link->peer;
    if (!peer->error) {
        set_error(peer, err);
        report_loss(peer);
    }
    tear_down(peer);
}

static void run_release(struct task *task)
{
    skua_epaddr *peer = container_of(task, skua_epaddr, ending);
    rma_peer_free(peer);
    free(peer);
}

/* The epaddr outlives the callbacks that are queued, which may name it. */
void peer_unref(skua_epaddr *peer)
{
    if (--peer->references == 0)
        ep_defer(peer->ep, &peer->ending, run_release);
}

static void run_ending(struct task *task)
{
    skua_epaddr *peer = container_of(task, skua_epaddr, ending);
    skua_ep *ep = peer->ep;
    peer->condemned = false;
    if (peer->link)
        tear_down(peer);
    if (!peer->disconnected)
        return;
    mq_drop_messages(ep, peer);
    tdelete(peer, &ep->peer_tree, by_key64);
    list_remove(&peer->peers_link);
    peer_unref(peer);
}

static void schedule_ending(skua_epaddr *peer)
{
    if (!peer->condemned)
        ep_defer(peer->ep, &peer->ending, run_ending);
    peer->condemned = true;
}

void peer_condemn(skua_epaddr *peer, skua_err err)
{
    if (peer->error)
        return;
    set_error(peer, err);
    schedule_ending(peer);
    report_loss(peer);
}

void peer_sent_garbage(skua_epaddr *peer, const char *what)
{
    explain("it sent %s", what);
    peer_condemn(peer, SKUA_ERR_PROTOCOL);
}

void peer_disconnect(skua_epaddr *peer)
{
    if (!peer->error)
        set_error(peer, SKUA_ERR_CLOSED);
    peer->disconnected = true;
    schedule_ending(peer);
}

bool peer_is_flushed(skua_epaddr *peer)
{
    struct ptl_link *link = peer->link;
    return peer->error || (list_empty(&peer->outbox) && !peer->open_sources &&
                           (!peer->rma || list_empty(&peer->rma->live)) &&
                           (!link->ops->flushed || link->ops->flushed(link)));
}

static bool is_flushed(void *peer)
{
    return peer_is_flushed(peer);
}

skua_err skua_disconnect(skua_epaddr *peer, uint64_t timeout)
{
    skua_ep *ep = peer->ep;
    bool held = ep_enter(ep);
    if (held && timeout) {
        ep_leave(ep);
        return cannot_wait();
    }
    /* A callback that was queued before may still name it. */
    if (peer->disconnected) {
        ep_leave(ep);
        return SKUA_OK;
    }
    /* Two peers that disconnect at once must not each wait for the other to receive. */
    peer->leaving = true;
    mq_drop_messages(ep, peer);
    skua_err err = peer_is_flushed(peer) ? SKUA_OK : SKUA_ERR_TIMEOUT;
    peer->references++;
    if (err && timeout) {
        ep_leave(ep);
        err = skua_wait(ep, is_flushed, peer, timeout);
        ep_enter(ep);
    }
    if (!peer->disconnected)
        peer_disconnect(peer);
    peer_unref(peer);
    ep_leave(ep);
    return err ? fail(err, "disconnected with sends that the peer had not taken") : err;
}

/* ---- Plain facts ---- */

skua_err skua_epaddr_error(const skua_epaddr *peer)
{
    ep_enter(peer->ep);
    skua_err err = peer->error;
    lock_release(&peer->ep->lock);
    return err;
}

skua_ep *skua_epaddr_ep(const skua_epaddr *peer)
{
    return peer->ep;
}

uint64_t skua_epaddr_epid(const skua_epaddr *peer)
{
    return peer->epid;
}

const char *skua_epaddr_transport(const skua_epaddr *peer)
{
    return peer->port->ptl->ops->name;
}

void *skua_epaddr_context(const skua_epaddr *peer)
{
    return peer->context;
}

void skua_epaddr_set_context(skua_epaddr *peer, void *context)
{
    peer->context = context;
}
