#include "subnet/smp.h"

#include "subnet/client.h"
#include <string.h>

/* A node's agent is firmware that answers in microseconds or never. */
constexpr nsec_t SMP_TIMEOUT = 2 * SEC;

void smp_prepare(struct transaction *transaction, const skua_subnet *subnet,
                 const skua_subnet_smp *smp)
{
    *transaction = (struct transaction){
        .request.smp = {
            .base_version = UMAD_BASE_VERSION,
            .mgmt_class = smp->lid ? UMAD_CLASS_SUBN_LID_ROUTED : UMAD_CLASS_SUBN_DIRECTED_ROUTE,
            .class_version = SMP_CLASS_VERSION,
            .method = UMAD_METHOD_GET,
            .attr_id = htobe16(smp->attribute),
            .attr_mod = htobe32(smp->modifier),
            .mkey = htobe64(subnet->opts.m_key),
        },
        .to.lid = htobe16(smp->lid ? smp->lid : PERMISSIVE_LID),
        .timeout = earlier(subnet->opts.timeout, SMP_TIMEOUT),
    };
    if (!smp->lid) {
        struct umad_smp *request = &transaction->request.smp;
        request->dr_slid = request->dr_dlid = htobe16(PERMISSIVE_LID);
        request->hop_cnt = smp->route.hops;
        memcpy(request->initial_path + 1, smp->route.ports + 1, smp->route.hops);
    }
}

void smp_blame(const struct transaction *transaction)
{
    const struct umad_smp *request = &transaction->request.smp;
    if (request->mgmt_class == UMAD_CLASS_SUBN_LID_ROUTED) {
        explain("LID %u: %s", be16toh(transaction->to.lid), explanation());
        return;
    }
    char text[SKUA_SUBNET_ROUTE_TEXT_SIZE];
    skua_subnet_route route = { .hops = request->hop_cnt };
    memcpy(route.ports, request->initial_path, sizeof route.ports);
    explain("route %s: %s", skua_subnet_route_format(&route, text), explanation());
}

struct smp_operation {
    struct operation operation;
    struct transaction transaction;
};

static void smp_done(struct transaction *transaction, skua_subnet_err err,
                     const struct packet *response)
{
    struct smp_operation *self = container_of(transaction, struct smp_operation, transaction);
    if (err)
        smp_blame(transaction);
    operation_finish(&self->operation, err, err ? nullptr : smp_data(response),
                     SKUA_SUBNET_SMP_SIZE);
}

static skua_subnet_err smp_start(const struct call *call, const skua_subnet_smp *smp,
                                 uint8_t method)
{
    if (smp->lid > LAST_UNICAST_LID)
        return not_unicast(smp->lid);
    if (!smp->lid && (smp->route.hops > SKUA_SUBNET_MAX_HOPS || smp->route.ports[0]))
        return fail(SKUA_SUBNET_ERR_ARGUMENT,
                    "a directed route has 0 in slot 0 and at most %d hops", SKUA_SUBNET_MAX_HOPS);
    skua_subnet *subnet = call->subnet;
    skua_subnet_err err = port_require(&subnet->port, smp->lid ? AGENT_BY_LID : AGENT_DIRECTED);
    struct smp_operation *self = err ? nullptr : operation_new(call, sizeof *self, &err);
    if (!self)
        return err;

    struct transaction *transaction = &self->transaction;
    smp_prepare(transaction, subnet, smp);
    transaction->done = smp_done;
    transaction->request.smp.method = method;
    if (method == UMAD_METHOD_SET)
        memcpy(transaction->request.smp.data, call->result, SKUA_SUBNET_SMP_SIZE);
    exchange_submit(&subnet->exchange, transaction);
    return operation_await(&self->operation);
}

skua_subnet_err skua_subnet_smp_get(skua_subnet *subnet, const skua_subnet_smp *smp,
                                    uint8_t data[SKUA_SUBNET_SMP_SIZE], skua_subnet_done done,
                                    void *context)
{
    return smp_start(&(struct call){ subnet, data, done, context }, smp, UMAD_METHOD_GET);
}

skua_subnet_err skua_subnet_smp_set(skua_subnet *subnet, const skua_subnet_smp *smp,
                                    uint8_t data[SKUA_SUBNET_SMP_SIZE], skua_subnet_done done,
                                    void *context)
{
    return smp_start(&(struct call){ subnet, data, done, context }, smp, UMAD_METHOD_SET);
}
