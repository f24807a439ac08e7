#include "subnet/rdmacm.h"

#include "base/symbols.h"
#include "subnet/outcome.h"
#include <errno.h>
#include <fcntl.h>
#include <infiniband/ib.h>
#include <rdma/rdma_cma.h>
#include <string.h>

enum { WINDOW = 32, FIRST_PATIENCE_MS = 500 };

struct rdmacm {
    const struct port *port;
    struct outcome opened;
    struct rdma_event_channel *channel;
    struct list queued, flying;
    unsigned count, seed;
    nsec_t heard_at;
};

static struct {
    typeof(rdma_create_event_channel) *create_event_channel;
    typeof(rdma_destroy_event_channel) *destroy_event_channel;
    typeof(rdma_create_id) *create_id;
    typeof(rdma_destroy_id) *destroy_id;
    typeof(rdma_resolve_addr) *resolve_addr;
    typeof(rdma_resolve_route) *resolve_route;
    typeof(rdma_get_cm_event) *get_cm_event;
    typeof(rdma_ack_cm_event) *ack_cm_event;
} rdma;

static skua_subnet_err load(struct rdmacm *cm)
{
#define X(name)                   \
    {                             \
        "rdma_" #name, &rdma.name \
    }
    static const struct symbol symbols[] = {
        X(create_event_channel), X(destroy_event_channel), X(create_id),
        X(destroy_id),           X(resolve_addr),          X(resolve_route),
        X(get_cm_event),         X(ack_cm_event),          {},
    };
#undef X
    static struct library library = { .file = "librdmacm.so.1", .symbols = symbols };
    if (!library_load(&library))
        return fail(SKUA_SUBNET_ERR_PERMISSION, "%s", explanation());
    cm->channel = rdma.create_event_channel();
    if (!cm->channel || fcntl(cm->channel->fd, F_SETFL, O_NONBLOCK))
        return fail(SKUA_SUBNET_ERR_PERMISSION, "%m");
    return SKUA_SUBNET_OK;
}

skua_subnet_err rdmacm_open(const struct port *port, struct rdmacm **rdmacm)
{
    struct rdmacm *cm = *rdmacm = calloc(1, sizeof *cm);
    if (!cm)
        return out_of_memory();
    cm->port = port;
    cm->seed = (unsigned)(clock_now() ^ port->guid);
    list_init(&cm->queued);
    list_init(&cm->flying);
    outcome_keep(&cm->opened, load(cm));
    return SKUA_SUBNET_OK;
}

skua_subnet_err rdmacm_check(const struct rdmacm *cm)
{
    if (!cm || !cm->opened.err)
        return SKUA_SUBNET_OK;
    port_require(cm->port, AGENT_QUERIES);
    return fail(cm->opened.err, "%s; nor rdma_cm: %s", explanation(), cm->opened.why);
}

void rdmacm_close(struct rdmacm *cm)
{
    if (cm && cm->channel)
        rdma.destroy_event_channel(cm->channel);
    free(cm);
}

int rdmacm_fd(const struct rdmacm *cm)
{
    return cm->channel ? cm->channel->fd : -1;
}

static struct rdmacm_request *request_at(struct list *link)
{
    return container_of(link, struct rdmacm_request, link);
}

void rdmacm_submit(struct rdmacm *cm, struct rdmacm_request *request)
{
    list_append(&cm->queued, &request->link);
}

static struct rdmacm_request *launch(struct rdmacm *cm)
{
    struct rdmacm_request *request = request_at(cm->queued.next);
    list_remove(&request->link);
    list_append(&cm->flying, &request->link);
    cm->count++;
    return request;
}

static void drop_id(struct rdmacm_request *request)
{
    if (request->id)
        rdma.destroy_id(request->id);
    request->id = nullptr;
}

static void finish(struct rdmacm *cm, struct rdmacm_request *request, skua_subnet_err err)
{
    drop_id(request);
    list_remove(&request->link);
    cm->count--;
    request->done(request, err);
}

void rdmacm_abandon(struct rdmacm *cm)
{
    if (!cm)
        return;
    while (!list_empty(&cm->queued))
        launch(cm);
    list_each (link, &cm->flying)
        finish(cm, request_at(link), handle_closed());
}

static bool suits_wish(const struct rdmacm_request *request, uint16_t pkey)
{
    uint16_t wish = be16toh(request->path.pkey);
    return !wish || !((pkey ^ wish) & PKEY_PARTITION);
}

/* The kernel must be given a P_Key, so without a wish we go through the port's. 0 at the end. */
static uint16_t next_pkey(const struct rdmacm *cm, struct rdmacm_request *request)
{
    const struct wire *wire = &cm->port->wire;
    while (request->next_pkey < wire->pkey_count) {
        uint16_t pkey = wire->pkeys[request->next_pkey++];
        /* A limited member has no path to itself. */
        bool usable =
            request->stage == RDMACM_PROBING ? pkey & PKEY_FULL_MEMBER : suits_wish(request, pkey);
        if (pkey & PKEY_PARTITION && usable)
            return pkey;
    }
    return 0;
}

static struct sockaddr_ib address_of(const union ibv_gid *gid, uint16_t pkey)
{
    struct sockaddr_ib address = {
        .sib_family = AF_IB,
        .sib_pkey = htobe16(pkey),
        .sib_sid = htobe64(RDMA_IB_PS_IB),
        .sib_sid_mask = htobe64(RDMA_IB_IP_PS_MASK),
    };
    memcpy(&address.sib_addr, gid, sizeof *gid);
    return address;
}

static skua_subnet_err try_pkey(struct rdmacm *cm, struct rdmacm_request *request, uint16_t pkey)
{
    if (!pkey)
        return fail(SKUA_SUBNET_ERR_NO_RECORDS, "the SA has no such path that this port may use");
    struct sockaddr_ib source = address_of(&request->path.sgid, pkey);
    struct sockaddr_ib destination =
        request->stage == RDMACM_PROBING ? source : address_of(&request->path.dgid, pkey);
    drop_id(request);
    if (rdma.create_id(cm->channel, &request->id, request, RDMA_PS_IB) ||
        rdma.resolve_addr(request->id, (struct sockaddr *)&source, (struct sockaddr *)&destination,
                          FIRST_PATIENCE_MS))
        return fail(SKUA_SUBNET_ERR_SYSTEM, "rdma_cm cannot take the address: %m");
    return SKUA_SUBNET_OK;
}

static skua_subnet_err enter(struct rdmacm *cm, struct rdmacm_request *request,
                             enum rdmacm_stage stage)
{
    request->stage = stage;
    request->next_pkey = 0;
    request->resume_at = 0;
    return try_pkey(cm, request, next_pkey(cm, request));
}

static int patience_ms(struct rdmacm *cm, const struct rdmacm_request *request)
{
    int least = FIRST_PATIENCE_MS << min_size(request->setbacks, 2);
    return least + rand_r(&cm->seed) % (least / 2);
}

static skua_subnet_err back_off(struct rdmacm *cm, struct rdmacm_request *request, nsec_t now)
{
    request->resume_at = now + (nsec_t)patience_ms(cm, request) * MSEC;
    request->setbacks++;
    return SKUA_SUBNET_OK;
}

static skua_subnet_err ask_for_route(struct rdmacm *cm, struct rdmacm_request *request, nsec_t now)
{
    if (!rdma.resolve_route(request->id, patience_ms(cm, request)))
        return SKUA_SUBNET_OK;
    if (errno == EAGAIN) /* The kernel has yet to learn where a new SM is. */
        return back_off(cm, request, now);
    return fail(SKUA_SUBNET_ERR_SYSTEM, "rdma_cm cannot ask for a path: %m");
}

static skua_subnet_err take_refusal(struct rdmacm *cm, struct rdmacm_request *request, nsec_t now)
{
    uint16_t pkey = next_pkey(cm, request);
    if (pkey || request->stage == RDMACM_CONFIRMING)
        return try_pkey(cm, request, pkey);
    return request->stage == RDMACM_ASKING ? enter(cm, request, RDMACM_PROBING)
                                           : back_off(cm, request, now);
}

static skua_subnet_err take_route(struct rdmacm_request *request)
{
    struct ibv_path_record *path = &request->path;
    const struct ibv_sa_path_rec *found = request->id->route.path_rec;
    if (request->id->route.num_paths < 1)
        return fail(SKUA_SUBNET_ERR_PROTOCOL, "rdma_cm resolved a route without a path");
    if ((path->dlid && path->dlid != found->dlid) || (path->slid && path->slid != found->slid))
        return fail(SKUA_SUBNET_ERR_NO_RECORDS,
                    "rdma_cm gives only the path from LID %u to LID %u; another takes umad",
                    be16toh(found->slid), be16toh(found->dlid));
    if (!suits_wish(request, be16toh(found->pkey))) /* librdmacm tells ibacm only the GIDs. */
        return fail(SKUA_SUBNET_ERR_NO_RECORDS,
                    "rdma_cm gives only the path with P_Key 0x%04x; another takes umad",
                    be16toh(found->pkey));
    *path = (struct ibv_path_record){
        .dgid = found->dgid,
        .sgid = found->sgid,
        .dlid = found->dlid,
        .slid = found->slid,
        .flowlabel_hoplimit = htobe32(be32toh(found->flow_label) << 8 | found->hop_limit),
        .tclass = found->traffic_class,
        .reversible_numpath = found->reversible ? IBV_PATH_RECORD_REVERSIBLE : 0,
        .pkey = found->pkey,
        .qosclass_sl = htobe16(found->sl),
        .mtu = umad_sa_set_rate_mtu_or_life(found->mtu_selector, found->mtu),
        .rate = umad_sa_set_rate_mtu_or_life(found->rate_selector, found->rate),
        .packetlifetime =
            umad_sa_set_rate_mtu_or_life(found->packet_life_time_selector, found->packet_life_time),
    };
    return SKUA_SUBNET_OK;
}

static void handle(struct rdmacm *cm, struct rdmacm_request *request, enum rdma_cm_event_type type,
                   int status, nsec_t now)
{
    skua_subnet_err err;
    if (type == RDMA_CM_EVENT_ADDR_RESOLVED) {
        err = ask_for_route(cm, request, now);
    } else if (type == RDMA_CM_EVENT_ROUTE_ERROR && status == -ETIMEDOUT) {
        request->setbacks++;
        err = ask_for_route(cm, request, now);
    } else if (type == RDMA_CM_EVENT_ROUTE_ERROR && status == -EINVAL) {
        err = take_refusal(cm, request, now);
    } else if (type == RDMA_CM_EVENT_ROUTE_RESOLVED && request->stage == RDMACM_PROBING) {
        cm->heard_at = now;
        err = enter(cm, request, RDMACM_CONFIRMING);
    } else if (type == RDMA_CM_EVENT_ROUTE_RESOLVED) {
        cm->heard_at = now;
        finish(cm, request, take_route(request));
        return;
    } else {
        err = fail(SKUA_SUBNET_ERR_SYSTEM, "rdma_cm ended the query with event %d: %s", type,
                   strerror(abs(status)));
    }
    if (err)
        finish(cm, request, err);
    else if (!request->setbacks) /* Time for which our caller was away does not count. */
        request->deadline = deadline_after(now, request->timeout);
}

static void time_out(struct rdmacm *cm, struct rdmacm_request *request)
{
    /* A dead SA costs the whole queue one timeout. */
    while (request->id && cm->heard_at <= request->started && !list_empty(&cm->queued))
        launch(cm)->deadline = 0;
    finish(cm, request,
           fail(SKUA_SUBNET_ERR_TIMEOUT, "the SA at LID %u did not answer through rdma_cm (%g s)",
                cm->port->vantage.sm_lid, (double)request->timeout / SEC));
}

static void tend(struct rdmacm *cm, struct rdmacm_request *request, nsec_t now)
{
    if (request->resume_at && request->resume_at <= earlier(now, request->deadline - 1)) {
        request->deadline = deadline_after(request->deadline, now - request->resume_at);
        skua_subnet_err err = enter(cm, request, request->stage);
        if (err)
            finish(cm, request, err);
    } else if (request->deadline <= now) {
        time_out(cm, request);
    }
}

void rdmacm_run(struct rdmacm *cm, nsec_t now)
{
    for (struct rdma_cm_event *event; cm->count && !rdma.get_cm_event(cm->channel, &event);) {
        /* An id cannot be destroyed while one of its events is unacknowledged. */
        struct rdma_cm_event copy = *event;
        rdma.ack_cm_event(event);
        handle(cm, copy.id->context, copy.event, copy.status, now);
    }
    list_each (link, &cm->flying)
        tend(cm, request_at(link), now);
    while (cm->count < WINDOW && !list_empty(&cm->queued)) {
        struct rdmacm_request *request = launch(cm);
        request->started = now;
        request->deadline = deadline_after(now, request->timeout);
        skua_subnet_err err = port_check_active(cm->port);
        if (err || (err = enter(cm, request, RDMACM_ASKING)))
            finish(cm, request, err);
    }
}

nsec_t rdmacm_deadline(const struct rdmacm *cm)
{
    nsec_t deadline = cm->count < WINDOW && !list_empty(&cm->queued) ? 0 : NEVER;
    list_each (link, &cm->flying) {
        const struct rdmacm_request *request = request_at(link);
        deadline = earlier(deadline, request->deadline);
        if (request->resume_at)
            deadline = earlier(deadline, request->resume_at);
    }
    return deadline;
}
