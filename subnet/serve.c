/* Taking the SA's place, where no other has it. */
#include "subnet/client.h"
#include "subnet/responder.h"
#include "subnet/sa.h"
#include <string.h>

constexpr nsec_t PROBE_TIMEOUT = 1 * SEC;

/* A manager that is on standby or still sweeping answers no query, but its port shows it. */
static skua_subnet_err check_no_manager(const skua_subnet_fabric *fabric)
{
    for (size_t i = 0; i < fabric->node_count; i++) {
        const skua_subnet_node *node = fabric->nodes[i];
        for (unsigned number = 0; number <= (node->is_switch ? 0U : node->last_port); number++)
            if (field32(node->ports[number].info, IB_PORT_CAPMASK_F) & PORT_IS_SM)
                return fail(SKUA_SUBNET_ERR_SA_RUNNING, "an SM and its SA are running at LID %u",
                            node->ports[number].lid);
    }
    return SKUA_SUBNET_OK;
}

static skua_subnet_err check_no_answer(skua_subnet *subnet)
{
    struct transaction probe;
    union mad response;
    sa_prepare(&probe, UMAD_METHOD_GET,
               &(skua_subnet_query){ .attribute = SKUA_SUBNET_CLASS_PORT_INFO }, PROBE_TIMEOUT);
    skua_subnet_err err = port_require(&subnet->port, AGENT_QUERIES);
    if (!err)
        err = transact(subnet, &probe, &response);
    if (!err || err == SKUA_SUBNET_ERR_REFUSED || probe.setback == SETBACK_BUSY)
        return fail(SKUA_SUBNET_ERR_SA_RUNNING, "an SA is running at LID %u",
                    be16toh(subnet->exchange.sa.lid));
    return err == SKUA_SUBNET_ERR_TIMEOUT || probe.setback == SETBACK_NO_SA ? SKUA_SUBNET_OK : err;
}

static skua_subnet_err start(skua_subnet *subnet, const skua_subnet_fabric *fabric, bool user_rmpp)
{
    struct responder *responder = responder_new(&subnet->port.wire, &subnet->served, user_rmpp);
    if (!responder)
        return out_of_memory();
    skua_subnet_err err = check_no_manager(fabric);
    if (!err)
        err = check_no_answer(subnet);
    if (!err)
        err = port_listen(&subnet->port, user_rmpp);
    if (err)
        responder_free(responder);
    else
        subnet->responder = responder;
    return err;
}

/* OpenSM lists nodes by GUID, comparing them as they are on the wire. */
static int as_opensm_lists(const void *a, const void *b)
{
    uint64_t left = htobe64((*(skua_subnet_node *const *)a)->guid);
    uint64_t right = htobe64((*(skua_subnet_node *const *)b)->guid);
    return (left > right) - (left < right);
}

skua_subnet_err skua_subnet_serve(skua_subnet *subnet, const skua_subnet_fabric *fabric,
                                  bool user_rmpp)
{
    size_t size = fabric->node_count * sizeof(skua_subnet_node *);
    skua_subnet_node **nodes = malloc(size);
    if (!nodes)
        return out_of_memory();
    memcpy(nodes, fabric->nodes, size);
    qsort(nodes, fabric->node_count, sizeof(skua_subnet_node *), as_opensm_lists);
    free(subnet->served.nodes);
    subnet->served = (skua_subnet_fabric){ .nodes = nodes, .node_count = fabric->node_count };
    return subnet->responder ? SKUA_SUBNET_OK : start(subnet, fabric, user_rmpp);
}
