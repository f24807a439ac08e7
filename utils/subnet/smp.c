/* The smp command. */
#include "utils/subnet/tool.h"

#include <ctype.h>
#include <err.h>
#include <string.h>

static void show_description(const uint8_t *data)
{
    report_description((const char *)data);
}

static void show_node_info(const uint8_t *data)
{
    report_fields(data, IB_NODE_FIRST_F, IB_NODE_LAST_F);
}

static void show_switch_info(const uint8_t *data)
{
    report_fields(data, IB_SW_FIRST_F, IB_SW_LAST_F);
}

static void show_sm_info(const uint8_t *data)
{
    report_fields(data, IB_SMINFO_GUID_F, IB_SMINFO_STATE_F + 1);
}

static void show_guids(const uint8_t *data)
{
    for (int at = 0; at < SKUA_SUBNET_SMP_SIZE; at += 8) {
        char name[16];
        snprintf(name, sizeof name, "Guid%d", at / 8);
        report_guid(name, mad_get_field64((void *)data, at, IB_GUID_GUID0_F));
    }
}

static void show_pkeys(const uint8_t *data)
{
    for (int at = 0; at < SKUA_SUBNET_SMP_SIZE; at += 2) {
        char name[16];
        snprintf(name, sizeof name, "PKey%d", at / 2);
        report_hex(name, (uint32_t)data[at] << 8 | data[at + 1]);
    }
}

static void show_bytes(const uint8_t *data)
{
    char text[2 * SKUA_SUBNET_SMP_SIZE + 1];
    mad_dump_array(text, sizeof text, (void *)data, SKUA_SUBNET_SMP_SIZE);
    report("Data", json_string(text), "%s", text);
}

static const struct attribute {
    const char *name, *short_name;
    uint16_t id;
    void (*show)(const uint8_t *data);
} attributes[] = {
    { "nodedesc", "nd", IB_ATTR_NODE_DESC, show_description },
    { "nodeinfo", "ni", IB_ATTR_NODE_INFO, show_node_info },
    { "portinfo", "pi", IB_ATTR_PORT_INFO, report_port_info },
    { "switchinfo", "si", IB_ATTR_SWITCH_INFO, show_switch_info },
    { "guidinfo", "gi", IB_ATTR_GUID_INFO, show_guids },
    { "pkeytable", "pkeys", IB_ATTR_PKEY_TBL, show_pkeys },
    { "sminfo", "smi", IB_ATTR_SMINFO, show_sm_info },
};

static struct attribute parse_attribute(const char *text)
{
    for (const struct attribute *known = attributes; known < attributes + COUNT_OF(attributes);
         known++)
        if (!strcasecmp(text, known->name) || !strcasecmp(text, known->short_name))
            return *known;
    if (!isdigit((unsigned char)text[0]))
        errx(EXIT_USAGE, "'%s' is not an attribute; see --help", text);
    return (struct attribute){ .id = (uint16_t)parse_number("attribute", text, 1, UINT16_MAX),
                               .show = show_bytes };
}

void run_smp(const struct arguments *arguments)
{
    struct attribute attribute = parse_attribute(arguments->operands[0]);
    const char *target = arguments->operands[1], *modifier = arguments->operands[2];
    skua_subnet_smp smp = { .attribute = attribute.id };
    if (strchr(target, ',') || !strcmp(target, "0"))
        check(skua_subnet_route_parse(&smp.route, target));
    else
        smp.lid = parse_lid(target);
    if (modifier)
        smp.modifier = (uint32_t)parse_number("modifier", modifier, 0, UINT32_MAX);

    uint8_t data[SKUA_SUBNET_SMP_SIZE];
    if (arguments->set)
        parse_bytes(arguments->set, data, sizeof data);
    check((arguments->set ? skua_subnet_smp_set : skua_subnet_smp_get)(subnet(), &smp, data,
                                                                       nullptr, nullptr));
    report_begin(arguments, REPORT_ONE);
    (arguments->raw ? show_bytes : attribute.show)(data);
    report_end();
}
