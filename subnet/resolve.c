/* Paths, and the port behind a LID or GUID. */
#include "subnet/client.h"
#include <infiniband/sa.h>
#include <inttypes.h>
#include <string.h>

struct resolution {
    struct operation operation;
    struct lookup lookup;
    uint64_t guid; /* What the caller asked about: this or lid. */
    uint16_t lid;
    skua_subnet_identity identity;
};

static struct resolution *resolution_of(struct lookup *lookup)
{
    return container_of(lookup, struct resolution, lookup);
}

static void give_up(struct resolution *self, skua_subnet_err err)
{
    if (self->guid)
        explain("GUID 0x%016" PRIx64 ": %s", self->guid, explanation());
    else
        explain("LID %u: %s", self->lid, explanation());
    operation_finish(&self->operation, err, nullptr, 0);
}

/* ---- Paths ---- */

static union ibv_gid gid_to_wire(skua_subnet_gid gid)
{
    return (union ibv_gid){ .global = { htobe64(gid.prefix), htobe64(gid.guid) } };
}

static skua_subnet_gid gid_from_wire(union ibv_gid gid)
{
    return (skua_subnet_gid){ be64toh(gid.global.subnet_prefix), be64toh(gid.global.interface_id) };
}

static skua_subnet_query path_question(const struct port *port, const skua_subnet_path_query *wish)
{
    skua_subnet_gid dgid = wish->dgid;
    if (dgid.guid && !dgid.prefix)
        dgid.prefix = port->vantage.prefix;
    struct ibv_path_record record = {
        .service_id = htobe64(wish->service_id),
        .dgid = gid_to_wire(dgid),
        .sgid = gid_to_wire((skua_subnet_gid){ port->vantage.prefix, port->guid }),
        .dlid = htobe16(wish->dlid),
        .slid = htobe16(wish->slid),
        .reversible_numpath = IBV_PATH_RECORD_REVERSIBLE | 1,
        .pkey = htobe16(wish->pkey),
    };
    skua_subnet_query query = {
        .attribute = SKUA_SUBNET_PATH_RECORD,
        .mask =
            SKUA_SUBNET_PATH_BY_SGID | SKUA_SUBNET_PATH_BY_REVERSIBLE | SKUA_SUBNET_PATH_BY_COUNT,
    };
    query.mask |= dgid.guid ? SKUA_SUBNET_PATH_BY_DGID : 0;
    query.mask |= wish->dlid ? SKUA_SUBNET_PATH_BY_DLID : 0;
    query.mask |= wish->slid ? SKUA_SUBNET_PATH_BY_SLID : 0;
    query.mask |= wish->pkey ? SKUA_SUBNET_PATH_BY_PKEY : 0;
    query.mask |= wish->service_id ? SKUA_SUBNET_PATH_BY_SERVICE_ID : 0;
    memcpy(query.record, &record, sizeof record);
    return query;
}

static skua_subnet_path read_path(const uint8_t *bytes)
{
    struct ibv_path_record record;
    memcpy(&record, bytes, sizeof record);
    return (skua_subnet_path){
        .dgid = gid_from_wire(record.dgid),
        .sgid = gid_from_wire(record.sgid),
        .dlid = be16toh(record.dlid),
        .slid = be16toh(record.slid),
        .pkey = be16toh(record.pkey),
        .qos_class = be16toh(record.qosclass_sl) >> 4,
        .flow_label = be32toh(record.flowlabel_hoplimit) >> 8 & 0xfffff,
        .hop_limit = (uint8_t)be32toh(record.flowlabel_hoplimit),
        .traffic_class = record.tclass,
        .sl = be16toh(record.qosclass_sl) & 0xf,
        .mtu = umad_sa_get_rate_mtu_or_life(record.mtu),
        .rate = umad_sa_get_rate_mtu_or_life(record.rate),
        .packet_lifetime = umad_sa_get_rate_mtu_or_life(record.packetlifetime),
    };
}

static void got_path(struct lookup *lookup, skua_subnet_err err, const uint8_t *record)
{
    struct resolution *self = resolution_of(lookup);
    skua_subnet_path path = err ? (skua_subnet_path){ .dlid = 0 } : read_path(record);
    if (!err && (!path.dlid || path.mtu < IBV_MTU_256 || path.mtu > IBV_MTU_4096))
        err = fail(SKUA_SUBNET_ERR_PROTOCOL, "the SA's path has LID %u and MTU code %u", path.dlid,
                   path.mtu);
    if (err)
        give_up(self, err);
    else
        operation_finish(&self->operation, err, &path, sizeof path);
}

static skua_subnet_err check_wish(const skua_subnet *subnet, const skua_subnet_path_query *wish)
{
    if (!wish->dgid.guid && !wish->dlid)
        return fail(SKUA_SUBNET_ERR_ARGUMENT, "a path needs a destination GID or LID");
    if (wish->dlid > LAST_UNICAST_LID || wish->slid > LAST_UNICAST_LID)
        return not_unicast(wish->dlid > wish->slid ? wish->dlid : wish->slid);
    if (!subnet->rdmacm || (wish->dgid.guid && !wish->service_id))
        return rdmacm_check(subnet->rdmacm);
    skua_subnet_err err = port_require(&subnet->port, AGENT_QUERIES);
    return fail(err, "%s; without it, a path needs a GID and no service ID", explanation());
}

skua_subnet_err skua_subnet_resolve_path(skua_subnet *subnet, const skua_subnet_path_query *query,
                                         skua_subnet_path *path, skua_subnet_done done,
                                         void *context)
{
    struct call call = { subnet, path, done, context };
    skua_subnet_err err = check_wish(subnet, query);
    struct resolution *self = err ? nullptr : operation_new(&call, sizeof *self, &err);
    if (!self)
        return err;
    self->guid = query->dgid.guid;
    self->lid = query->dlid;
    self->lookup.query = path_question(&subnet->port, query);
    self->lookup.done = got_path;
    lookup_start(subnet, &self->lookup);
    return operation_await(&self->operation);
}

/* ---- Ports ----
 * A node record names the port, and its port record gives the LMC. No node record holds an alias
 * GUID, and OpenSM does not search GUID records by GUID; but a path to the alias gives its LID. */

static void got_port(struct lookup *lookup, skua_subnet_err err, const uint8_t *record)
{
    struct resolution *self = resolution_of(lookup);
    if (err) {
        give_up(self, err);
        return;
    }
    self->identity.lmc =
        (uint8_t)field32(record + offsetof(struct port_record, info), IB_PORT_LMC_F);
    operation_finish(&self->operation, err, &self->identity, sizeof self->identity);
}

static void ask_for_port(struct resolution *self, const uint8_t *node)
{
    bool is_switch = field32(node, IB_SA_NR_TYPE_F) == IB_NODE_SWITCH;
    self->identity = (skua_subnet_identity){
        .node_guid = field64(node, IB_SA_NR_GUID_F),
        .port_guid = field64(node, IB_SA_NR_PORT_GUID_F),
        .base_lid = (uint16_t)field32(node, IB_SA_NR_LID_F),
        .port = is_switch ? 0 : (uint8_t)field32(node, IB_SA_NR_LOCAL_PORT_F),
    };
    struct port_record wanted = { .lid = htobe16(self->identity.base_lid),
                                  .number = self->identity.port };
    self->lookup.query = (skua_subnet_query){
        .attribute = SKUA_SUBNET_PORT_INFO_RECORD,
        .mask = SKUA_SUBNET_BY_LID | SKUA_SUBNET_PORT_BY_NUMBER,
    };
    memcpy(self->lookup.query.record, &wanted, sizeof wanted);
    self->lookup.done = got_port;
    lookup_start(self->operation.call.subnet, &self->lookup);
}

static void ask_for_node(struct resolution *self);

static void got_path_to_alias(struct lookup *lookup, skua_subnet_err err, const uint8_t *record)
{
    struct resolution *self = resolution_of(lookup);
    if (!err && !(self->lid = read_path(record).dlid))
        err = fail(SKUA_SUBNET_ERR_PROTOCOL, "the SA's path has no LID");
    if (err == SKUA_SUBNET_ERR_NO_RECORDS)
        explain("the SA has no such port or alias that this port may see");
    if (err)
        give_up(self, err);
    else
        ask_for_node(self);
}

static void got_node(struct lookup *lookup, skua_subnet_err err, const uint8_t *record)
{
    struct resolution *self = resolution_of(lookup);
    skua_subnet *subnet = self->operation.call.subnet;
    if (err == SKUA_SUBNET_ERR_NO_RECORDS && !self->lid) {
        lookup->query =
            path_question(&subnet->port, &(skua_subnet_path_query){ .dgid.guid = self->guid });
        lookup->done = got_path_to_alias;
        lookup_start(subnet, lookup);
    } else if (err) {
        give_up(self, err);
    } else {
        ask_for_port(self, record);
    }
}

static void ask_for_node(struct resolution *self)
{
    skua_subnet_query *query = &self->lookup.query;
    *query = (skua_subnet_query){
        .attribute = SKUA_SUBNET_NODE_RECORD,
        .mask = self->lid ? SKUA_SUBNET_BY_LID : SKUA_SUBNET_NODE_BY_PORT_GUID,
    };
    if (self->lid)
        mad_set_field(query->record, 0, IB_SA_NR_LID_F, self->lid);
    else
        mad_set_field64(query->record, 0, IB_SA_NR_PORT_GUID_F, self->guid);
    self->lookup.done = got_node;
    lookup_start(self->operation.call.subnet, &self->lookup);
}

static skua_subnet_err identify(const struct call *call, uint16_t lid, uint64_t guid)
{
    skua_subnet_err err = port_require(&call->subnet->port, AGENT_QUERIES);
    struct resolution *self = err ? nullptr : operation_new(call, sizeof *self, &err);
    if (!self)
        return err;
    self->lid = lid;
    self->guid = guid;
    ask_for_node(self);
    return operation_await(&self->operation);
}

skua_subnet_err skua_subnet_resolve_lid(skua_subnet *subnet, uint16_t lid,
                                        skua_subnet_identity *identity, skua_subnet_done done,
                                        void *context)
{
    if (!lid || lid > LAST_UNICAST_LID)
        return not_unicast(lid);
    return identify(&(struct call){ subnet, identity, done, context }, lid, 0);
}

skua_subnet_err skua_subnet_resolve_guid(skua_subnet *subnet, uint64_t guid,
                                         skua_subnet_identity *identity, skua_subnet_done done,
                                         void *context)
{
    if (!guid)
        return fail(SKUA_SUBNET_ERR_ARGUMENT, "0 is not a GUID");
    return identify(&(struct call){ subnet, identity, done, context }, 0, guid);
}
