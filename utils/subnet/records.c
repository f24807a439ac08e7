/* The commands that ask the SA. */
#include "utils/subnet/tool.h"

#include <err.h>
#include <string.h>

/* Where things are in node, port and GUID records, which all start with a LID. */
enum { INDEX_AT = 2, OPTIONS_AT = 3, INFO_AT = 4, DESCRIPTION_AT = 44, GUIDS_PER_BLOCK = 8 };
enum { TRUE_SPEEDS = 0x80 }; /* Otherwise a faster link is reported as QDR too. */

/* A person would rather hear at once that there is no SM than wait for one to come. */
static skua_subnet *live_subnet(void)
{
    static bool checked;
    if (!checked)
        check(skua_subnet_check_sm(subnet()));
    checked = true;
    return subnet();
}

static void report_rate(uint8_t code)
{
    /* In Gb/s, by the code's value. */
    static const char *const rates[] = { [2] = "2.5", "10", "30", "5",   "20",  "40",  "60",  "80",
                                         "120",       "14", "56", "112", "168", "25",  "100", "200",
                                         "300",       "28", "50", "400", "600", "800", "1200" };
    const char *rate = code < COUNT_OF(rates) && rates[code] ? rates[code] : "?";
    report("Rate", json_integer(code), "%u (%s Gb/s)", code, rate);
}

void run_path(const struct arguments *arguments)
{
    skua_subnet_path_query query = arguments->path;
    skua_subnet_path path;
    parse_address(arguments->operands[0], &query);
    check(skua_subnet_resolve_path(live_subnet(), &query, &path, nullptr, nullptr));

    report_begin(arguments, REPORT_ONE);
    report_gid("DGid", path.dgid);
    report_gid("SGid", path.sgid);
    report_number("DLid", path.dlid);
    report_number("SLid", path.slid);
    report_number("SL", path.sl);
    report("MTU", json_integer(path.mtu), "%u (%u bytes)", path.mtu, 128U << path.mtu);
    report_rate(path.rate);
    report_hex("PKey", path.pkey);
    report("PacketLifetime", json_integer(path.packet_lifetime), "%u (%.4g ms)",
           path.packet_lifetime, 4.096e-3 * (double)(UINT64_C(1) << path.packet_lifetime));
    report_number("QoSClass", path.qos_class);
    report_number("TClass", path.traffic_class);
    report_number("FlowLabel", path.flow_label);
    report_number("HopLimit", path.hop_limit);
    report_end();
}

static skua_subnet_identity identify(const skua_subnet_path_query *address)
{
    skua_subnet_identity identity;
    skua_subnet_info local;
    skua_subnet_get_info(live_subnet(), &local);
    uint64_t prefix = address->dgid.prefix;
    if (prefix && prefix != local.gid.prefix && prefix != IB_DEFAULT_SUBN_PREFIX)
        errx(EXIT_FAILURE, "that GID belongs to another subnet");
    check(
        address->dlid
            ? skua_subnet_resolve_lid(subnet(), address->dlid, &identity, nullptr, nullptr)
            : skua_subnet_resolve_guid(subnet(), address->dgid.guid, &identity, nullptr, nullptr));
    return identity;
}

void run_resolve(const struct arguments *arguments)
{
    skua_subnet_path_query address = { .dlid = 0 };
    parse_address(arguments->operands[0], &address);
    skua_subnet_identity identity = identify(&address);

    report_begin(arguments, REPORT_ONE);
    report_number("Lid", identity.base_lid);
    report_number("LastLid", identity.base_lid + (1U << identity.lmc) - 1);
    report_number("LMC", identity.lmc);
    report_guid("PortGuid", identity.port_guid);
    report_guid("NodeGuid", identity.node_guid);
    report_number("PortNum", identity.port);
    report_end();
}

/* Lists the records of the port that the first operand names, or of all. */
static void list(const struct arguments *arguments, skua_subnet_query *query,
                 void (*show)(uint8_t *record))
{
    const char *operand = arguments->operands[0];
    if (operand) {
        skua_subnet_path_query address = { .dlid = 0 };
        parse_address(operand, &address);
        query->mask |= SKUA_SUBNET_BY_LID;
        mad_set_field(query->record, 0, IB_SA_NR_LID_F,
                      address.dlid ? address.dlid : identify(&address).base_lid);
    }
    skua_subnet_table table;
    check(skua_subnet_get_table(live_subnet(), query, &table, nullptr, nullptr));
    if (operand && !table.count)
        errx(EXIT_FAILURE, "%s: the SA has no such port that this one may see", operand);

    report_begin(arguments, REPORT_LIST);
    for (size_t i = 0; i < table.count; i++)
        show(table.records + i * table.stride);
    report_end();
    free(table.records);
}

static void show_guids(uint8_t *record)
{
    for (unsigned slot = 0; slot < GUIDS_PER_BLOCK; slot++) {
        uint64_t guid = mad_get_field64(record, 0, IB_SA_GIR_GUID0_F + slot);
        if (!guid)
            continue;
        report_record();
        report_number("Lid", mad_get_field(record, 0, IB_SA_GIR_LID_F));
        report_number("Index", record[INDEX_AT] * GUIDS_PER_BLOCK + slot);
        report_guid("Guid", guid);
    }
}

void run_guids(const struct arguments *arguments)
{
    list(arguments, &(skua_subnet_query){ .attribute = SKUA_SUBNET_GUID_INFO_RECORD }, show_guids);
}

static void show_node(uint8_t *record)
{
    report_record();
    report_number("Lid", mad_get_field(record, 0, IB_SA_NR_LID_F));
    report_fields(record + INFO_AT, IB_NODE_FIRST_F, IB_NODE_LAST_F);
    report_description((const char *)record + DESCRIPTION_AT);
}

void run_nodes(const struct arguments *arguments)
{
    list(arguments, &(skua_subnet_query){ .attribute = SKUA_SUBNET_NODE_RECORD }, show_node);
}

static void show_port(uint8_t *record)
{
    report_record();
    report_number("EndPortLid", mad_get_field(record, 0, IB_SA_NR_LID_F));
    report_number("PortNum", record[INDEX_AT]);
    report_port_info(record + INFO_AT);
}

void run_ports(const struct arguments *arguments)
{
    skua_subnet_query query = {
        .attribute = SKUA_SUBNET_PORT_INFO_RECORD,
        .mask = SKUA_SUBNET_PORT_BY_OPTIONS,
        .record[OPTIONS_AT] = TRUE_SPEEDS,
    };
    if (arguments->operands[1]) {
        query.mask |= SKUA_SUBNET_PORT_BY_NUMBER;
        query.record[INDEX_AT] =
            (uint8_t)parse_number("port", arguments->operands[1], 0, UINT8_MAX - 1);
    }
    list(arguments, &query, show_port);
}

void run_sa(const struct arguments *arguments)
{
    skua_subnet_query query = { .attribute = SKUA_SUBNET_CLASS_PORT_INFO };
    uint8_t record[SKUA_SUBNET_RECORD_MAX];
    check(skua_subnet_get(live_subnet(), &query, record, nullptr, nullptr));
    report_begin(arguments, REPORT_ONE);
    report_fields(record, IB_CPI_BASEVER_F, IB_CPI_TRAP_QKEY_F + 1);
    report_end();
}
