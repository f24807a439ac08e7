/* A libFuzzer target for packet input. The input is a script of packets for one end of a live
 * connection, with time and traffic in between. As nobody could guess an id or a proof, the script
 * can have the right ones filled in, and so reaches what lies behind admission. */
#include "test/ips/sim.h"

#include "ptl_ips/conn.h"
#include "ptl_ips/proof.h"

enum { BOUNCED = 1, RIGHT_ID = 2, RIGHT_PROOF = 4, AWAY = 8, SEND = 16, WAIT_SHIFT = 5 };

int LLVMFuzzerTestOneInput(const uint8_t *script, size_t size);

/* Positions become small distances from the present ones. */
static void fit_header(struct wire_header *header, const struct conn *conn, size_t size)
{
    const struct flow *flow = conn->flow;
    header->prefix.version = WIRE_VERSION;
    header->prefix.length = (uint16_t)size;
    header->id = conn->id.key;
    header->seq =
        (flow ? flow->recvq.arrived : conn->rest.arrived) + (uint64_t)(int32_t)header->seq;
    header->ack = (flow ? flow->sender.acked : conn->rest.sent) + (uint64_t)(int16_t)header->ack;
    header->mark += flow ? flow->seen : conn->rest.seen;
    header->echo += flow ? flow->sender.echo : conn->rest.mark;
}

static void fit_greeting(struct wire_greeting *greeting, const struct node *callee)
{
    greeting->prefix.length = sizeof *greeting;
    greeting->callee = callee->addr.epid;
    proof_make(callee->addr.secret, greeting, offsetof(struct wire_greeting, proof),
               greeting->proof);
}

int LLVMFuzzerTestOneInput(const uint8_t *script, size_t size)
{
    sim_begin(2, 0);
    struct node *target = &sim.nodes[0], *other = &sim.nodes[1];
    target->trusting = other->trusting = true;
    struct peer *peer = node_connect(target, &other->addr);
    sim_run(size % 8 * sim.weather.delay);
    other->stopped = size % 16 < 8;

    for (const uint8_t *end = script + size; end - script >= 2;) {
        union {
            struct wire_header header;
            struct wire_greeting greeting;
            uint8_t bytes[512];
        } packet = { .bytes = {} };
        unsigned what = *script++;
        size_t length = 2UL * *script++;
        length = min_size(length, (size_t)(end - script));
        memcpy(packet.bytes, script, length);
        script += length;
        if (what & RIGHT_ID && peer->link)
            fit_header(&packet.header, conn_of(peer->link), length);
        else if (what & RIGHT_PROOF)
            fit_greeting(&packet.greeting, target);
        if (what & SEND)
            peer_send(peer, 2);
        target->away = what & AWAY;
        sim_inject(target, other, &packet, length, what & BOUNCED);
        sim_run(USEC << 3 * (what >> WAIT_SHIFT));
    }
    sim_end();
    return 0;
}
