/* Connections that cross, end and start again, in every order. */
#include "test/messaging/letter.h"

enum { STEPS = 1500, SIZE = 3000 };

/* Too long for a slot, and stamped with its receiver. */
static void send_stamped(skua_epaddr *to)
{
    uint64_t stamp = skua_epaddr_epid(to);
    unsigned char bytes[SIZE];
    pattern_fill(bytes, sizeof bytes, stamp);
    skua_mq_try_send(to, tag_of(stamp), bytes, sizeof bytes);
}

static void take_arrivals(struct node *node)
{
    fall_asleep(node);
    for (skua_status status; !skua_mq_probe(node->ep, &(skua_match){}, &status);)
        expect_letter(await(post_recv(node, exactly(status.peer, status.tag), SIZE)), status.peer,
                      numbered(node->epid, SIZE));
}

/* Messages may go with their connection, but none may arrive in place of another. */
TEST(reconnecting_at_cross_purposes_spoils_no_message, LANES)
{
    struct rng rng = rng_make(0);
    struct node *nodes[] = { node_open(), node_open() }, *third = node_open();
    for (unsigned step = 0; step < STEPS; step++) {
        size_t who = rng_below(&rng, 2), what = rng_below(&rng, 5);
        skua_epaddr *peer = skua_epaddr_find(nodes[who]->ep, nodes[!who]->epid);
        if (what == 0)
            take_arrivals(nodes[who]);
        else if (what <= 2 && peer)
            skua_disconnect(peer, 0);
        else
            send_stamped(dial(nodes[who], nodes[!who]));
        /* This takes any block that has just been given back. */
        skua_epaddr *bystander = dial(nodes[who], third);
        send_stamped(bystander);
        take_arrivals(third);
        skua_disconnect(bystander, 0);
        take_arrivals(third);
    }
}
