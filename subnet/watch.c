#include "subnet/watch.h"

#include "subnet/client.h"
#include "subnet/smp.h"

void watch_aim(skua_subnet *subnet)
{
    const struct vantage *vantage = &subnet->port.vantage;
    uint16_t lid = subnet->opts.sa_lid ? subnet->opts.sa_lid : vantage->sm_lid;
    int pkey_index = wire_pkey_index(&subnet->port.wire, PKEY_PARTITION);
    subnet->exchange.sa = (ib_mad_addr_t){
        .lid = port_is_active(&subnet->port) ? htobe16(lid) : 0,
        .qpn = htobe32(1),
        .qkey = htobe32(UMAD_QKEY),
        .sl = vantage->sm_sl,
        .pkey_index = pkey_index < 0 ? 0 : (uint16_t)pkey_index,
    };
}

/* port_info is the port's own word, or nullptr to go by sysfs. */
static void learn_vantage(skua_subnet *subnet, const uint8_t *port_info)
{
    if (port_info)
        subnet->port.vantage = (struct vantage){
            .prefix = field64(port_info, IB_PORT_GID_PREFIX_F),
            .lid = (uint16_t)field32(port_info, IB_PORT_LID_F),
            .sm_lid = (uint16_t)field32(port_info, IB_PORT_SMLID_F),
            .lmc = (uint8_t)field32(port_info, IB_PORT_LMC_F),
            .sm_sl = (uint8_t)field32(port_info, IB_PORT_SMSL_F),
            .state = (uint8_t)field32(port_info, IB_PORT_STATE_F),
        };
    else
        port_reread(&subnet->port);
    watch_aim(subnet);
    cache_see_vantage(&subnet->cache, &subnet->port.vantage);
}

static void end_check(struct watch *watch)
{
    watch->checking = false;
    watch->trusted_until = clock_now() + WATCH_PERIOD;
}

/* The lookup has shown any answer to the cache. Silence is no news: paths outlive their SM. */
static void got_sm_info(struct lookup *lookup, UNUSED skua_subnet_err err,
                        UNUSED const uint8_t *record)
{
    end_check(container_of(lookup, struct watch, sm_info));
}

static void check_sm(skua_subnet *subnet)
{
    struct watch *watch = &subnet->watch;
    if (subnet->rdmacm || !subnet->exchange.sa.lid) {
        end_check(watch);
        return;
    }
    watch->sm_info = (struct lookup){
        .query = { .attribute = UMAD_SA_ATTR_SM_INFO_REC, .mask = SKUA_SUBNET_BY_LID },
        .done = got_sm_info,
    };
    mad_set_field(watch->sm_info.query.record, 0, IB_SA_NR_LID_F, subnet->port.vantage.sm_lid);
    lookup_start(subnet, &watch->sm_info);
}

static void got_port_info(struct transaction *transaction, skua_subnet_err err,
                          const struct packet *response)
{
    skua_subnet *subnet = container_of(transaction, skua_subnet, watch.port_info);
    if (subnet->closing)
        return;
    learn_vantage(subnet, err ? nullptr : smp_data(response));
    check_sm(subnet);
}

/* LID 0 is the local port. */
static void prepare_port_info(struct transaction *transaction, const skua_subnet *subnet,
                              uint16_t lid)
{
    smp_prepare(transaction, subnet,
                &(skua_subnet_smp){ .lid = lid, .attribute = UMAD_SM_ATTR_PORT_INFO });
    transaction->timeout = earlier(transaction->timeout, WATCH_TIMEOUT);
    transaction->urgent = true;
}

static void start_check(skua_subnet *subnet)
{
    struct watch *watch = &subnet->watch;
    watch->checking = true;
    if (subnet->port.agents[AGENT_DIRECTED] < 0) {
        learn_vantage(subnet, nullptr);
        check_sm(subnet);
        return;
    }
    prepare_port_info(&watch->port_info, subnet, 0);
    watch->port_info.done = got_port_info;
    exchange_submit(&subnet->exchange, &watch->port_info);
}

bool watch_trusts(skua_subnet *subnet, nsec_t now)
{
    struct watch *watch = &subnet->watch;
    if (!watch->checking && now >= watch->trusted_until)
        start_check(subnet);
    return !watch->checking;
}

void watch_run(skua_subnet *subnet, nsec_t now)
{
    if (subnet->exchange.sa_doubted)
        watch_trusts(subnet, now);
    subnet->exchange.sa_doubted = false;
}

void skua_subnet_forget(skua_subnet *subnet)
{
    cache_empty(&subnet->cache);
    port_reread(&subnet->port);
    subnet->watch.trusted_until = 0;
}

static skua_subnet_err read_port_info(skua_subnet *subnet, uint16_t lid, union mad *response)
{
    struct transaction transaction;
    prepare_port_info(&transaction, subnet, lid);
    skua_subnet_err err = port_require(&subnet->port, AGENT_DIRECTED);
    return err ? err : transact(subnet, &transaction, response);
}

skua_subnet_err skua_subnet_check_sm(skua_subnet *subnet)
{
    union mad response;
    skua_subnet_err err = read_port_info(subnet, 0, &response);
    if (err == SKUA_SUBNET_ERR_CONTEXT || err == SKUA_SUBNET_ERR_CLOSED)
        return err;
    learn_vantage(subnet, err ? nullptr : response.smp.data);
    err = port_check_active(&subnet->port);
    uint16_t lid = be16toh(subnet->exchange.sa.lid);
    if (!err && !read_port_info(subnet, lid, &response) &&
        !(field32(response.smp.data, IB_PORT_CAPMASK_F) & PORT_IS_SM))
        return fail(SKUA_SUBNET_ERR_NO_SM, "no subnet manager is running at LID %u", lid);
    return err;
}
