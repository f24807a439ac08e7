/* The stand-in for the engine. A frame is its number, then bytes that follow from the number. */
#include "test/ips/sim.h"

#include "ptl_ips/wire.h"
#include <string.h>

enum { NUMBER_SIZE = sizeof(uint64_t), OFFSETS = 4093 };

static const uint8_t *body_of(uint64_t number)
{
    static uint8_t bytes[WIRE_MAX_FRAME + OFFSETS];
    static bool filled;
    for (struct rng rng = rng_make(0); !filled; filled = true)
        for (size_t i = 0; i < sizeof bytes; i++)
            bytes[i] = (uint8_t)rng_bits(&rng);
    return bytes + number * 37 % OFFSETS;
}

/* The number tells the size too, in its high half. */
static uint64_t label(size_t number, size_t body_size)
{
    return (uint64_t)body_size << 32 | number;
}

static struct peer *peer_of(const struct ptl_link *link)
{
    return (struct peer *)link->peer;
}

static struct node *node_of(const struct ptl *ptl)
{
    return (struct node *)ptl->port;
}

static void end_loan(struct ptl_op *op, bool succeeded)
{
    struct peer *peer = container_of(op, struct peer, op);
    sim_check(succeeded && peer->loans-- && !peer->node->away, "a loan ended wrongly");
}

static struct peer *add_peer(struct node *node, struct ptl_link *link, uint64_t epid)
{
    struct peer *peer = malloc(sizeof *peer);
    sim_check(peer, "out of memory");
    *peer = (struct peer){ .node = node, .link = link, .epid = epid, .op.done = end_loan };
    list_append(node->peers.next, &peer->in_node);
    link->peer = (skua_epaddr *)peer;
    return peer;
}

struct peer *node_connect(struct node *node, const struct ptl_addr *addr)
{
    struct ptl_link *link;
    sim_check(!ips_connect(node->ptl, addr, &link), "cannot connect");
    node_wake(node);
    return link->peer ? peer_of(link) : add_peer(node, link, addr->epid);
}

struct peer *node_peer(const struct node *node, const struct node *other)
{
    list_each (link, &node->peers)
        if (container_of(link, struct peer, in_node)->epid == other->addr.epid)
            return container_of(link, struct peer, in_node);
    return nullptr;
}

void peer_hang_up(struct peer *peer)
{
    ips_disconnect(peer->link);
    peer->link = nullptr;
    node_wake(peer->node);
}

void engine_forget_peers(struct node *node)
{
    list_each (link, &node->peers) {
        struct peer *peer = container_of(link, struct peer, in_node);
        if (peer->link)
            peer_hang_up(peer);
        free(peer);
    }
    list_init(&node->peers);
}

/* ---- Sending ---- */

static bool send_frame(struct peer *peer)
{
    size_t size = peer->frame_size ? peer->frame_size - NUMBER_SIZE : rng_size(&sim.rng, 16);
    const uint8_t *body = body_of(peer->sent);
    if (!peer->frame_size && size && rng_one_in(&sim.rng, 4)) {
        /* The transport may take fewer bytes, so these frames do not state their size. */
        uint64_t head = label(peer->sent, UINT32_MAX);
        bool taken = ips_lend(peer->link, &head, sizeof head, body, size, &peer->op);
        peer->loans += taken;
        return taken;
    }
    size_t room = NUMBER_SIZE + size;
    uint64_t *frame = ips_reserve(peer->link, &room);
    if (!frame)
        return false;
    frame[0] = label(peer->sent, size);
    memcpy(frame + 1, body, size);
    ips_commit(peer->link, room);
    return true;
}

static void feed(struct peer *peer)
{
    while (peer->link && peer->sent < peer->to_send && send_frame(peer))
        peer->sent++;
}

void peer_send(struct peer *peer, size_t frames)
{
    peer->to_send += frames;
    peer->node->has_frames = true;
    feed(peer);
    node_wake(peer->node);
}

void engine_feed(struct node *node)
{
    if (!node->has_frames)
        return;
    node->has_frames = false;
    list_each (link, &node->peers) {
        struct peer *peer = container_of(link, struct peer, in_node);
        feed(peer);
        node->has_frames |= peer->link && peer->sent < peer->to_send;
    }
}

bool engine_is_settled(const struct node *node)
{
    list_each (link, &node->peers) {
        const struct peer *peer = container_of(link, struct peer, in_node);
        if (peer->link && (peer->sent < peer->to_send || peer->loans || !ips_flushed(peer->link)))
            return false;
    }
    return true;
}

/* ---- Upcalls ---- */

void ptl_need_tending(UNUSED struct ptl *ptl)
{
}

void ptl_wake(UNUSED struct ptl *ptl)
{
}

struct ptl *ptl_at(const struct ptl *any, size_t index)
{
    return index ? nullptr : node_of(any)->ptl;
}

void ptl_moved(UNUSED struct ptl_link *link)
{
    sim_check(false, "a link moved, where there is only one transport");
}

bool ptl_accepted(struct ptl_link *link, uint64_t epid)
{
    struct node *node = node_of(link->ptl);
    sim_check(!node->away, "an upcall came from tend");
    return !node->hostile && add_peer(node, link, epid);
}

bool ptl_deliver(struct ptl_link *link, const void *frame, size_t size)
{
    struct peer *peer = peer_of(link);
    sim_check(!peer->node->away && (uintptr_t)frame % WIRE_ALIGN == 0, "a frame came up wrongly");
    if (peer->node->trusting) {
        static uint8_t copy[WIRE_MAX_FRAME];
        sim_check(size && size <= sizeof copy, "a frame has an impossible size");
        memcpy(copy, frame, size);
        return copy[0] % 2;
    }
    uint64_t head = *(const uint64_t *)frame;
    size_t body_size = size - NUMBER_SIZE;
    sim_check(head == label(peer->received, body_size) || head == label(peer->received, UINT32_MAX),
              "a frame is out of order, or has the wrong size");
    sim_check(!memcmp((const char *)frame + NUMBER_SIZE, body_of(peer->received), body_size),
              "a frame has the wrong bytes");
    peer->received++;
    peer->bytes_received += size;
    return !rng_one_in(&sim.rng, 8);
}

void ptl_lost(struct ptl_link *link, skua_err err)
{
    struct peer *peer = peer_of(link);
    peer->error = err;
    peer_hang_up(peer);
}
