/* Discovery. Each answer queues the SMPs that it makes possible, so the sweep goes breadth first
 * with a full window, and crosses most links in one direction only. */
#include "subnet/client.h"
#include "subnet/outcome.h"
#include "subnet/smp.h"
#include <inttypes.h>
#include <search.h>
#include <string.h>

enum { PKEYS_PER_BLOCK = 32, LINK_UP = 5 };

struct sweep {
    struct operation operation;
    bool with_tables;
    skua_subnet_fabric *fabric;
    size_t capacity, outstanding;
    void *by_guid; /* A tsearch tree of nodes. */
    struct outcome outcome;
};

struct probe {
    struct transaction transaction;
    struct sweep *sweep;
    skua_subnet_smp smp;
    /* What it is about. For NodeInfo, the port that it leaves by, or nullptr at the start. */
    skua_subnet_port *port;
};

static void note_fault(const struct probe *probe)
{
    skua_subnet_fabric *fabric = probe->sweep->fabric;
    smp_blame(&probe->transaction);
    if (!fabric->faults++)
        snprintf(fabric->first_fault, sizeof fabric->first_fault, "%s", explanation());
}

static void got_answer(struct transaction *transaction, skua_subnet_err err,
                       const struct packet *response);

static void send_probe(struct sweep *sweep, skua_subnet_port *port, const skua_subnet_route *route,
                       uint16_t attribute, uint32_t modifier)
{
    skua_subnet *subnet = sweep->operation.call.subnet;
    struct probe *probe = malloc(sizeof *probe);
    if (!probe) {
        outcome_keep(&sweep->outcome, out_of_memory());
        return;
    }
    probe->sweep = sweep;
    probe->port = port;
    probe->smp = (skua_subnet_smp){ .route = *route, .attribute = attribute, .modifier = modifier };
    smp_prepare(&probe->transaction, subnet, &probe->smp);
    probe->transaction.done = got_answer;
    sweep->outstanding++;
    exchange_submit(&subnet->exchange, &probe->transaction);
}

/* Asks the node that answered probe for more. */
static void follow_up(const struct probe *probe, skua_subnet_port *port, uint16_t attribute,
                      uint32_t modifier)
{
    send_probe(probe->sweep, port, &probe->smp.route, attribute, modifier);
}

/* ---- Nodes ---- */

static int by_guid(const void *a, const void *b)
{
    const skua_subnet_node *left = a, *right = b;
    return (left->guid > right->guid) - (left->guid < right->guid);
}

static skua_subnet_node *add_node(struct sweep *sweep, const skua_subnet_node *model)
{
    skua_subnet_fabric *fabric = sweep->fabric;
    if (fabric->node_count == sweep->capacity) {
        size_t capacity = 2 * sweep->capacity + 64;
        skua_subnet_node **nodes =
            reallocarray(fabric->nodes, capacity, sizeof(skua_subnet_node *));
        if (!nodes)
            return nullptr;
        fabric->nodes = nodes;
        sweep->capacity = capacity;
    }
    skua_subnet_node *node = malloc(sizeof *node + (model->last_port + 1U) * sizeof *node->ports);
    if (!node)
        return nullptr;
    *node = *model;
    node->ports = (skua_subnet_port *)(node + 1);
    for (unsigned i = 0; i <= node->last_port; i++)
        node->ports[i] = (skua_subnet_port){ .node = node, .number = (uint8_t)i };
    fabric->nodes[fabric->node_count++] = node;
    return tsearch(node, &sweep->by_guid, by_guid) ? node : nullptr;
}

static skua_subnet_node *meet_node(const struct probe *probe, const uint8_t *info)
{
    skua_subnet_node model = {
        .guid = field64(info, IB_NODE_GUID_F),
        .is_switch = field32(info, IB_NODE_TYPE_F) == IB_NODE_SWITCH,
        .last_port = (uint8_t)field32(info, IB_NODE_NPORTS_F),
        .route = probe->smp.route,
    };
    skua_subnet_node **known = tfind(&model, &probe->sweep->by_guid, by_guid);
    if (known)
        return *known;

    memcpy(model.info, info, sizeof model.info);
    skua_subnet_node *node = add_node(probe->sweep, &model);
    if (!node)
        return nullptr;
    follow_up(probe, node->ports, UMAD_SM_ATTR_NODE_DESC, 0);
    for (unsigned i = 0; node->is_switch && i <= node->last_port; i++) {
        node->ports[i].guid = field64(info, IB_NODE_PORT_GUID_F);
        follow_up(probe, &node->ports[i], UMAD_SM_ATTR_PORT_INFO, i);
    }
    return node;
}

static skua_subnet_err take_node_info(const struct probe *probe, const uint8_t *info)
{
    skua_subnet_node *node = meet_node(probe, info);
    if (!node)
        return out_of_memory();
    unsigned number = field32(info, IB_NODE_LOCAL_PORT_F);
    skua_subnet_port *from = probe->port;
    if (number > node->last_port || (!number && (from || !node->is_switch)))
        return fail(SKUA_SUBNET_ERR_PROTOCOL, "node 0x%016" PRIx64 " has no port %u", node->guid,
                    number);
    skua_subnet_port *port = &node->ports[number];
    if (from && ((port->peer && port->peer != from) || (from->peer && from->peer != port)))
        return fail(SKUA_SUBNET_ERR_PROTOCOL,
                    "two nodes have GUID 0x%016" PRIx64 ", or a cable has moved", node->guid);
    if (from) {
        from->peer = port;
        port->peer = from;
    }
    /* An adapter forwards nothing, so each of its ports is asked by the way that leads to it. */
    if (!node->is_switch && !port->guid) {
        port->guid = field64(info, IB_NODE_PORT_GUID_F);
        follow_up(probe, port, UMAD_SM_ATTR_PORT_INFO, number);
    }
    return SKUA_SUBNET_OK;
}

/* ---- Ports ---- */

static skua_subnet_err ask_for_pkeys(const struct probe *probe, skua_subnet_port *port,
                                     size_t count)
{
    if (count && !(port->pkeys = calloc(count, sizeof *port->pkeys)))
        return out_of_memory();
    port->pkey_count = count;
    uint32_t which_port = port->node->is_switch ? (uint32_t)port->number << 16 : 0;
    for (uint32_t block = 0; block * PKEYS_PER_BLOCK < count; block++)
        follow_up(probe, port, UMAD_SM_ATTR_PKEY_TABLE, which_port | block);
    return SKUA_SUBNET_OK;
}

/* For an adapter's port or a switch's port 0. */
static skua_subnet_err ask_for_tables(const struct probe *probe, skua_subnet_port *port)
{
    size_t count = round_up(field32(port->info, IB_PORT_GUID_CAP_F), GUIDS_PER_BLOCK);
    if (count && !(port->guids = calloc(count, sizeof *port->guids)))
        return out_of_memory();
    port->guid_count = count;
    for (uint32_t block = 0; block * GUIDS_PER_BLOCK < count; block++)
        follow_up(probe, port, UMAD_SM_ATTR_GUID_INFO, block);
    if (port->node->is_switch)
        follow_up(probe, port, UMAD_SM_ATTR_SWITCH_INFO, 0);
    return ask_for_pkeys(probe, port, field32(port->node->info, IB_NODE_PARTITION_CAP_F));
}

static skua_subnet_err take_switch_info(const struct probe *probe, const uint8_t *info)
{
    skua_subnet_node *node = probe->port->node;
    skua_subnet_err err = SKUA_SUBNET_OK;
    for (unsigned i = 1; !err && i <= node->last_port; i++)
        err = ask_for_pkeys(probe, &node->ports[i], field32(info, IB_SW_PARTITION_ENFORCE_CAP_F));
    return err;
}

static skua_subnet_err cross_link(const struct probe *probe, skua_subnet_port *port)
{
    skua_subnet_route route = probe->smp.route;
    bool forwards = port->node->is_switch || !route.hops;
    if (!forwards || !port->number || port->peer ||
        field32(port->info, IB_PORT_PHYS_STATE_F) != LINK_UP)
        return SKUA_SUBNET_OK;
    skua_subnet_err err = skua_subnet_route_extend(&route, port->number);
    if (!err)
        send_probe(probe->sweep, port, &route, UMAD_SM_ATTR_NODE_INFO, 0);
    return err;
}

static skua_subnet_err take_port_info(const struct probe *probe, const uint8_t *info)
{
    skua_subnet_port *port = probe->port;
    bool external = port->node->is_switch && port->number;
    memcpy(port->info, info, sizeof port->info);
    port->known = true;
    skua_subnet_err err = cross_link(probe, port);
    return err || external || !probe->sweep->with_tables ? err : ask_for_tables(probe, port);
}

static void take_guids(skua_subnet_port *port, size_t block, const uint8_t *data)
{
    for (size_t i = 0; i < GUIDS_PER_BLOCK; i++)
        port->guids[block * GUIDS_PER_BLOCK + i] =
            field64(data + i * sizeof(__be64), IB_GUID_GUID0_F);
}

static void take_pkeys(skua_subnet_port *port, size_t block, const uint8_t *data)
{
    size_t first = block * PKEYS_PER_BLOCK;
    for (size_t i = 0; i < PKEYS_PER_BLOCK && first + i < port->pkey_count; i++)
        port->pkeys[first + i] = (uint16_t)(data[2 * i] << 8 | data[2 * i + 1]);
}

/* ---- The whole ---- */

static skua_subnet_err take(const struct probe *probe, const uint8_t *data)
{
    switch (probe->smp.attribute) {
    case UMAD_SM_ATTR_NODE_INFO:
        return take_node_info(probe, data);
    case UMAD_SM_ATTR_PORT_INFO:
        return take_port_info(probe, data);
    case UMAD_SM_ATTR_SWITCH_INFO:
        return take_switch_info(probe, data);
    case UMAD_SM_ATTR_NODE_DESC:
        memcpy(probe->port->node->description, data, SKUA_SUBNET_SMP_SIZE);
        return SKUA_SUBNET_OK;
    case UMAD_SM_ATTR_GUID_INFO:
        take_guids(probe->port, probe->smp.modifier, data);
        return SKUA_SUBNET_OK;
    default:
        take_pkeys(probe->port, probe->smp.modifier & UINT16_MAX, data);
        return SKUA_SUBNET_OK;
    }
}

static void settle_lids(skua_subnet_node *node)
{
    for (unsigned i = 0; i <= node->last_port; i++) {
        skua_subnet_port *port = &node->ports[i];
        const skua_subnet_port *addressed = node->is_switch ? node->ports : port;
        port->known &= addressed->known;
        port->lid = (uint16_t)field32(addressed->info, IB_PORT_LID_F);
        port->lmc = (uint8_t)field32(addressed->info, IB_PORT_LMC_F);
    }
}

static int by_guid_indirectly(const void *a, const void *b)
{
    return by_guid(*(skua_subnet_node *const *)a, *(skua_subnet_node *const *)b);
}

static void keep_node(UNUSED void *node)
{
}

static void finish_sweep(struct sweep *sweep)
{
    skua_subnet_fabric *fabric = sweep->fabric;
    skua_subnet_err err = outcome_recall(&sweep->outcome);
    tdestroy(sweep->by_guid, keep_node);
    if (err || !sweep->operation.call.result) {
        skua_subnet_fabric_free(fabric);
    } else {
        qsort(fabric->nodes, fabric->node_count, sizeof(skua_subnet_node *), by_guid_indirectly);
        for (size_t i = 0; i < fabric->node_count; i++)
            settle_lids(fabric->nodes[i]);
    }
    operation_finish(&sweep->operation, err, &fabric, sizeof(skua_subnet_fabric *));
}

static void got_answer(struct transaction *transaction, skua_subnet_err err,
                       const struct packet *response)
{
    struct probe *probe = container_of(transaction, struct probe, transaction);
    struct sweep *sweep = probe->sweep;
    uint16_t attribute = probe->smp.attribute;
    if (!err)
        err = take(probe, smp_data(response));
    else if (attribute != UMAD_SM_ATTR_NODE_INFO && attribute != UMAD_SM_ATTR_NODE_DESC)
        probe->port->known = false;

    if (err)
        note_fault(probe);
    /* One node's trouble does not end the sweep; ours does. */
    if (!probe->port || err == SKUA_SUBNET_ERR_SYSTEM || err == SKUA_SUBNET_ERR_CLOSED)
        outcome_keep(&sweep->outcome, err);
    free(probe);
    if (!--sweep->outstanding)
        finish_sweep(sweep);
}

skua_subnet_err skua_subnet_discover(skua_subnet *subnet, bool with_tables,
                                     skua_subnet_fabric **fabric, skua_subnet_done done,
                                     void *context)
{
    struct call call = { subnet, fabric, done, context };
    *fabric = nullptr;
    skua_subnet_err err = port_require(&subnet->port, AGENT_DIRECTED);
    struct sweep *sweep = err ? nullptr : operation_new(&call, sizeof *sweep, &err);
    if (!sweep)
        return err;
    sweep->with_tables = with_tables;
    sweep->fabric = calloc(1, sizeof *sweep->fabric);
    if (sweep->fabric)
        send_probe(sweep, nullptr, &(skua_subnet_route){ .hops = 0 }, UMAD_SM_ATTR_NODE_INFO, 0);
    if (sweep->outstanding)
        return operation_await(&sweep->operation);
    free(sweep->fabric);
    return operation_refuse(&sweep->operation, out_of_memory());
}

void skua_subnet_fabric_free(skua_subnet_fabric *fabric)
{
    if (!fabric)
        return;
    for (size_t i = 0; i < fabric->node_count; i++) {
        skua_subnet_node *node = fabric->nodes[i];
        for (unsigned number = 0; number <= node->last_port; number++) {
            free(node->ports[number].guids);
            free(node->ports[number].pkeys);
        }
        free(node);
    }
    free(fabric->nodes);
    free(fabric);
}
