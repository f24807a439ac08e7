/* Packets between the protocol and the queue pairs. */
#include "ptl_ips/verbs/verbs.h"

#include "base/cancel.h"
#include <stdlib.h>
#include <string.h>

enum { MOST_HELD = 4096, IPV4_SIZE = 4 };

/* A greeting is kept for a route that is being sought, so that a call need not wait for a retry. */
struct held {
    struct list link;
    uint32_t qpn;
    struct wire_greeting greeting;
};

/* WHO and HERE. */
struct introduction {
    struct wire_prefix prefix;
    uint32_t unused;
    union ibv_gid gid; /* The sender's. */
};

static struct held *held_at(struct list *link)
{
    return container_of(link, struct held, link);
}

static void drop_held(struct verbs *verbs, struct held *held)
{
    list_remove(&held->link);
    free(held);
    verbs->held_count--;
}

void datagrams_discard(struct verbs *verbs, struct list *greetings)
{
    list_each (link, greetings)
        drop_held(verbs, held_at(link));
}

/* ---- Sending ---- */

static enum departure send_on(struct route *route, uint32_t qpn, const struct train *train)
{
    struct queue *queue = &route->verbs->stations[route->rail].queue;
    if (unlikely(min_size(train->size, train->packet_size) > mtu_bytes(route->way.mtu)))
        return LINK_NARROW;
    enum departure departure = queue_send(queue, route->ah, qpn, train);
    route->posted = queue->posted;
    return departure;
}

static void send_packet(struct route *route, uint32_t qpn, void *bytes, size_t size)
{
    send_on(route, qpn, &(struct train){ &(struct iovec){ bytes, size }, 1, size, size });
}

/* On RoCE the kernel looks for the neighbour meanwhile. */
static bool make_handle(struct route *route)
{
    const struct rail *rail = &route->verbs->rails[route->rail];
    int cancel = cancel_off();
    route->ah = ibv.create_ah(rail->pd, &route->way.ah);
    if (!route->ah) {
        explain("%s cannot address it: %m", rail->name);
        route_settle(route, false);
    }
    cancel_restore(cancel);
    return route->ah;
}

void datagrams_release(struct route *route)
{
    struct verbs *verbs = route->verbs;
    if (route->state == ROUTE_READY && !list_empty(&route->held) && !make_handle(route))
        return;
    list_each (link, &route->held) {
        struct held *held = held_at(link);
        if (route->ah) {
            send_packet(route, held->qpn, &held->greeting, sizeof held->greeting);
            drop_held(verbs, held);
        } else {
            list_remove(link);
            list_append(&verbs->bounces, link);
            verbs->link.backlog = true;
        }
    }
}

static void hold(struct route *route, uint32_t qpn, const struct train *train)
{
    const struct wire_greeting *greeting = train->parts[0].iov_base;
    enum wire_type type = wire_type_of(&greeting->prefix);
    if (type < WIRE_HELLO || type > WIRE_REFUSE)
        return;
    list_each (link, &route->held)
        if (held_at(link)->qpn == qpn && held_at(link)->greeting.prefix.type == type)
            drop_held(route->verbs, held_at(link));
    struct held *held = route->verbs->held_count < MOST_HELD ? malloc(sizeof *held) : nullptr;
    if (!held)
        return;
    *held = (struct held){ .qpn = qpn, .greeting = *greeting };
    list_append(&route->held, &held->link);
    route->verbs->held_count++;
}

static COLD enum departure send_slowly(struct route *route, uint32_t qpn, const struct train *train)
{
    route_resolve(route, qpn);
    if (route->ah || (route->state == ROUTE_READY && make_handle(route)))
        return send_on(route, qpn, train);
    hold(route, qpn, train);
    if (route->state == ROUTE_FAILED)
        datagrams_release(route);
    return DEPARTED;
}

FLATTEN enum departure datagrams_send(struct datalink *link, const struct path *to,
                                      const struct train *train)
{
    struct verbs *verbs = verbs_of(link);
    const struct verbs_path *path = inside(to);
    /* What a dead port is given may never leave its queue. */
    struct route *route = likely(verbs->rails[path->rail].is_up) ? route_of(verbs, path) : nullptr;
    if (unlikely(!route))
        return DEPARTED;
    if (likely(route->state == ROUTE_READY && route->ah))
        return send_on(route, path->qpn, train);
    return send_slowly(route, path->qpn, train);
}

size_t datagrams_size(struct datalink *link, const struct path *path)
{
    struct verbs *verbs = verbs_of(link);
    const struct route *route = route_of(verbs, inside(path));
    size_t size = verbs->stations[0].queue.mtu;
    return route && route->way.mtu ? min_size(size, mtu_bytes(route->way.mtu)) : size;
}

const char *datagrams_obstacle(struct datalink *link, const struct path *path)
{
    struct verbs *verbs = verbs_of(link);
    if (!verbs->rails[inside(path)->rail].is_up)
        return "our own port is down";
    const struct route *route = route_of(verbs, inside(path));
    return route && !route->ah ? route->failure : nullptr;
}

/* ---- Learning a GID ---- */

/* Nothing is known of the path yet, so these alone go by SL 0. They have a route of their own,
 * under path bits that no port has. */
void datagrams_introduce(struct verbs *verbs, size_t rail, uint16_t lid, uint32_t qpn,
                         enum wire_type type)
{
    const struct rail *port = &verbs->rails[rail];
    if (port->needs_grh)
        return;
    struct route *route = route_to(verbs, rail, &(struct port_address){ .lid = lid }, UINT8_MAX);
    if (!route)
        return;
    route->way = (struct way){ .ah = { .dlid = lid, .port_num = port->port }, .mtu = IBV_MTU_256 };
    struct introduction packet = {
        .prefix = { WIRE_VERSION, (uint8_t)type, htole16(sizeof packet) }, .gid = port->address.gid
    };
    if (route->ah || make_handle(route))
        send_packet(route, qpn, &packet, sizeof packet);
}

static COLD void on_introduction(struct verbs *verbs, size_t rail, const struct ibv_wc *done,
                                 const struct introduction *packet)
{
    struct port_address port = { .gid = packet->gid, .lid = done->slid };
    if (packet->prefix.type == WIRE_WHO)
        datagrams_introduce(verbs, rail, port.lid, done->src_qp, WIRE_HERE);
    else if (packet->prefix.type == WIRE_HERE)
        routes_learn(verbs, rail, &port);
}

/* ---- Receiving ---- */

/* Under RoCE v2, an IPv4 header fills the second half of the GRH's place. Either way the GID that a
 * packet was sent to ends there. False unless that is the rail's: it has others. */
static bool read_roce_source(const struct rail *rail, const struct ibv_grh *grh,
                             struct verbs_path *from)
{
    const uint8_t *ours = rail->address.gid.raw;
    if (from->kind == HOST_IPV6) {
        memcpy(from->gid, &grh->sgid, sizeof from->gid);
        return memcmp(&grh->dgid, ours, sizeof grh->dgid) == 0;
    }
    const size_t tail = sizeof grh->dgid - IPV4_SIZE;
    uint32_t source;
    memcpy(&source, rail->is_routable ? &grh->dgid.raw[tail - IPV4_SIZE] : &grh->sgid.raw[tail],
           sizeof source);
    from->host = be32toh(source);
    return memcmp(&grh->dgid.raw[tail], &ours[tail], IPV4_SIZE) == 0;
}

/* On InfiniBand a GRH is rare, but a port that requires one has no other way to learn the GID. */
static OUTLINE uint32_t read_global_source(struct verbs *verbs, size_t rail,
                                           const struct ibv_grh *grh, uint16_t lid)
{
    struct port_address port = { .gid = grh->sgid, .lid = lid };
    route_to(verbs, rail, &port, 0);
    return host_of(HOST_LID, &port);
}

/* False if the packet is not for the protocol. */
static bool take(struct verbs *verbs, size_t rail, struct arrival *arrival)
{
    struct queue *queue = verbs->busiest = &verbs->stations[rail].queue;
    const struct ibv_wc *done = queue_take(queue, &arrival->bytes);
    struct verbs_path *from = inside(&arrival->from);
    *from = (struct verbs_path){ .qpn = done->src_qp & 0xffffff,
                                 .rail = rail % MAX_RAILS,
                                 .kind = verbs->kind };
    arrival->size = done->byte_len - min_size(done->byte_len, GRH_SIZE);
    arrival->bounced = false;
    const struct ibv_grh *grh = (const struct ibv_grh *)arrival->bytes - 1;
    if (verbs->kind != HOST_LID)
        return read_roce_source(&verbs->rails[rail], grh, from);
    from->host = unlikely(done->wc_flags & IBV_WC_GRH)
                     ? read_global_source(verbs, rail, grh, done->slid)
                     : done->slid;
    if (likely(arrival->size != sizeof(struct introduction)))
        return true;
    on_introduction(verbs, rail, done, (const struct introduction *)arrival->bytes);
    return false;
}

static COLD void take_bounce(struct verbs *verbs, struct arrival *arrival)
{
    struct held *held = held_at(verbs->bounces.next);
    verbs->bounce = held->greeting;
    *arrival = (struct arrival){ .bytes = (const uint8_t *)&verbs->bounce,
                                 .size = sizeof verbs->bounce,
                                 .bounced = true };
    drop_held(verbs, held);
}

/* Rails take turns, a batch at a time. */
FLATTEN bool datagrams_receive(struct datalink *link, struct arrival *arrival)
{
    struct verbs *verbs = verbs_of(link);
    if (unlikely(!list_empty(&verbs->bounces))) {
        take_bounce(verbs, arrival);
        return true;
    }
    for (size_t tries = 0; tries < verbs->rail_count; tries++) {
        size_t rail = verbs->turn;
        struct queue *queue = &verbs->stations[rail].queue;
        bool found = false;
        if (queue_peek(queue))
            while (!(found = take(verbs, rail, arrival)) && queue->next < queue->count)
                continue;
        link->backlog = queue->next < queue->count;
        if (!link->backlog)
            verbs->turn = rail + 1 < verbs->rail_count ? rail + 1 : 0;
        if (found)
            return true;
    }
    return false;
}
