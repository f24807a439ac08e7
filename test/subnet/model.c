#include "test/subnet/model.h"

#include <stdio.h>
#include <string.h>

constexpr nsec_t LATENCY = 50 * USEC;

static void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    if (!memory)
        abort();
    return memory;
}

static skua_subnet_node *model_node(uint16_t lid)
{
    skua_subnet_node *node = allocate(1, sizeof *node + 2 * sizeof *node->ports);
    *node = (skua_subnet_node){ .guid = lid, .last_port = 1, .ports = (void *)(node + 1) };
    snprintf(node->description, sizeof node->description, "node %u", lid);
    mad_set_field(node->info, 0, IB_NODE_TYPE_F, IB_NODE_CA);
    mad_set_field64(node->info, 0, IB_NODE_GUID_F, lid);
    node->ports[0].node = node;
    skua_subnet_port *port = &node->ports[1];
    *port = (skua_subnet_port){
        .node = node,
        .number = 1,
        .known = true,
        .guid = MODEL_GUID_BASE + lid,
        .lid = lid,
        .guids = allocate(2 * (size_t)GUIDS_PER_BLOCK, sizeof *port->guids),
        .guid_count = 2 * (size_t)GUIDS_PER_BLOCK,
        .pkeys = allocate(1, sizeof *port->pkeys),
        .pkey_count = 1,
    };
    port->pkeys[0] = PKEY_FULL_MEMBER | PKEY_PARTITION;
    return node;
}

skua_subnet_fabric *model_fabric(size_t count)
{
    skua_subnet_fabric *fabric = allocate(1, sizeof *fabric);
    fabric->nodes = allocate(count, sizeof(skua_subnet_node *));
    for (; fabric->node_count < count; fabric->node_count++)
        fabric->nodes[fabric->node_count] = model_node((uint16_t)(fabric->node_count + 1));
    return fabric;
}

bool model_is_whole(const skua_subnet_table *table, size_t count)
{
    for (unsigned lid = 1; lid <= table->count; lid++) {
        uint8_t wanted[SKUA_SUBNET_RECORD_MAX] = {};
        mad_set_field(wanted, 0, IB_SA_NR_LID_F, lid);
        mad_set_field(wanted, 0, IB_SA_NR_TYPE_F, IB_NODE_CA);
        mad_set_field64(wanted, 0, IB_SA_NR_GUID_F, lid);
        mad_set_field64(wanted, 0, IB_SA_NR_PORT_GUID_F, MODEL_GUID_BASE + lid);
        mad_set_field(wanted, 0, IB_SA_NR_LOCAL_PORT_F, 1);
        char description[SKUA_SUBNET_SMP_SIZE] = "";
        snprintf(description, sizeof description, "node %u", lid);
        mad_set_array(wanted, 0, IB_SA_NR_NODEDESC_F, description);
        if (memcmp(table->records + (lid - 1) * table->stride, wanted, sizeof wanted) != 0)
            return false;
    }
    return table->count == count;
}

struct transit {
    struct list link;
    nsec_t arrival;
    uint16_t from;
    union mad mad;
};

static struct transit *transit_at(struct list *link)
{
    return container_of(link, struct transit, link);
}

static void dispatch(struct model *model, const union mad *mad, uint16_t from)
{
    struct transit *transit = allocate(1, sizeof *transit);
    transit->arrival = model->now + LATENCY + rng_below(&model->rng, model->jitter);
    transit->from = from;
    transit->mad = *mad;
    struct list *before = model->in_transit.prev;
    while (before != &model->in_transit && transit_at(before)->arrival > transit->arrival)
        before = before->prev;
    list_append(before->next, &transit->link);
}

void model_inject(struct model *model, const union mad *mad)
{
    dispatch(model, mad, MODEL_SA_LID);
}

static int model_send(struct wire *wire, const struct packet *packet)
{
    struct model_end *end = container_of(wire, struct model_end, wire);
    struct model *model = end->model;
    union mad mad;
    if (packet->size != MAD_SIZE || !packet_head(packet, &mad))
        abort();
    model->sent++;
    if ((model->meddle && !model->meddle(model, &mad, packet)) ||
        rng_below(&model->rng, 100) < model->loss_percent)
        model->lost++;
    else
        dispatch(model, &mad, end->lid);
    return 0;
}

void model_init(struct model *model, size_t nodes, unsigned seed)
{
    static const uint16_t pkeys[] = { 0xffff, 0x0010, 0x8010 };
    struct wire wire = { model_send, pkeys, COUNT_OF(pkeys) };
    *model = (struct model){
        .client = { wire, model, MODEL_CLIENT_LID },
        .server = { wire, model, MODEL_SA_LID },
        .fabric = model_fabric(nodes),
        .now = SEC,
        .rng = rng_make(seed),
    };
    list_init(&model->in_transit);
    exchange_init(&model->exchange, &model->client.wire, seed);
    model->exchange.sa.lid = htobe16(MODEL_SA_LID);
    model->responder = responder_new(&model->server.wire, model->fabric, true);
}

void model_fini(struct model *model)
{
    exchange_abandon(&model->exchange);
    responder_free(model->responder);
    skua_subnet_fabric_free(model->fabric);
    list_each (link, &model->in_transit)
        free(transit_at(link));
}

static void deliver(struct model *model, struct transit *transit)
{
    struct packet packet = { &transit->mad, MAD_SIZE, { .lid = htobe16(transit->from) }, 0 };
    if (transit->from == MODEL_SA_LID)
        exchange_input(&model->exchange, &packet, model->now);
    else
        responder_input(model->responder, &packet, model->now);
    free(transit);
}

void model_run(struct model *model)
{
    for (;;) {
        struct list *first = model->in_transit.next;
        nsec_t arrival = list_empty(&model->in_transit) ? NEVER : transit_at(first)->arrival;
        nsec_t due =
            earlier(exchange_deadline(&model->exchange), responder_deadline(model->responder));
        if (earlier(arrival, due) == NEVER)
            return;
        model->now = max_size(model->now, earlier(arrival, due));
        if (arrival <= due) {
            model->in_transit.next = first->next;
            first->next->prev = &model->in_transit;
            deliver(model, transit_at(first));
        } else {
            exchange_run(&model->exchange, model->now);
            responder_run(model->responder, model->now);
        }
    }
}
