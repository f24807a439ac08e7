/* A made-up fabric, and a wire with a simulated clock between an exchange and a responder. */
#ifndef TEST_SUBNET_MODEL_H
#define TEST_SUBNET_MODEL_H

#include "subnet/exchange.h"
#include "subnet/responder.h"
#include "test/support/random.h"

enum { MODEL_SA_LID = 1, MODEL_CLIENT_LID = 2, MODEL_GUID_BASE = 0x5000 };

/* Adapters with one port. LID n, from 1, has port GUID MODEL_GUID_BASE + n and is named "node n".
 */
skua_subnet_fabric *model_fabric(size_t count);

/* Whether table holds that fabric's node records, all of them and in order. */
bool model_is_whole(const skua_subnet_table *table, size_t count);

struct model_end {
    struct wire wire;
    struct model *model;
    uint16_t lid;
};

struct model {
    struct model_end client, server;
    struct exchange exchange;
    struct responder *responder;
    skua_subnet_fabric *fabric;
    nsec_t now;
    struct list in_transit;

    struct rng rng;
    unsigned loss_percent;
    nsec_t jitter; /* Reorders packets. */
    /* Sees each packet as it is sent, and may change it. Returns false to lose it. */
    bool (*meddle)(struct model *model, union mad *mad, const struct packet *packet);
    size_t sent, lost;
};

void model_init(struct model *model, size_t nodes, unsigned seed);
void model_fini(struct model *model);

/* Puts a packet on its way to the exchange. */
void model_inject(struct model *model, const union mad *mad);

/* Leaps from event to event until there are none. */
void model_run(struct model *model);

#endif
