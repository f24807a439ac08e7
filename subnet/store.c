#include "subnet/store.h"

#include "subnet/rmpp.h"
#include <stdio.h>
#include <string.h>

#define BIT(n) (UINT64_C(1) << (n))

enum {
    NODE_BY_DESCRIPTION = 1 << 14,
    PORT_BY_BASE_LID = 1 << 5,
    PORT_TELLS_EXTENDED_SPEEDS = 0x80, /* In a port record's options. */
    SPEED_QDR = 4,
    FIRST_GUID_BIT = 4,
    EVERY_BLOCK = 255,
    RESPONSE_TIME = 16, /* 4.096 us << 16 is 268 ms. */
};

struct search {
    const struct umad_sa_packet *request;
    uint64_t mask;
    const skua_subnet_port *requester;
    FILE *found;
    size_t count;
};

static void add(struct search *search, const void *record, size_t size)
{
    static const char padding[8];
    fwrite(record, 1, size, search->found);
    fwrite(padding, 1, round_up(size, 8) - size, search->found);
    search->count++;
}

/* An adapter's port or a switch's port 0. */
static bool is_end_port(const skua_subnet_port *port)
{
    return !port->node->is_switch || !port->number;
}

static bool has_lid(const skua_subnet_port *port, uint16_t lid)
{
    return lid && lid >= port->lid && lid - port->lid < 1 << port->lmc;
}

static bool has_pkeys(const skua_subnet_port *port)
{
    for (size_t i = 0; i < port->pkey_count; i++)
        if (port->pkeys[i] & PKEY_PARTITION)
            return true;
    return false;
}

/* Two limited members do not see each other. A port with no P_Keys sees and is seen by all. */
static bool is_visible(const skua_subnet_port *port, const skua_subnet_port *requester)
{
    for (size_t i = 0; i < requester->pkey_count; i++) {
        uint16_t mine = requester->pkeys[i];
        for (size_t j = 0; mine & PKEY_PARTITION && j < port->pkey_count; j++)
            if (!((mine ^ port->pkeys[j]) & PKEY_PARTITION) &&
                (mine | port->pkeys[j]) & PKEY_FULL_MEMBER)
                return true;
    }
    return port == requester || !has_pkeys(port) || !has_pkeys(requester);
}

/* ---- Matching by field. Each table gives the field for a bit of the component mask. ---- */

static const enum MAD_FIELDS node_fields[] = {
    [2] = IB_NODE_BASE_VERS_F, IB_NODE_CLASS_VERS_F, IB_NODE_TYPE_F,       IB_NODE_NPORTS_F,
    IB_NODE_SYSTEM_GUID_F,     IB_NODE_GUID_F,       IB_NODE_PORT_GUID_F,  IB_NODE_PARTITION_CAP_F,
    IB_NODE_DEVID_F,           IB_NODE_REVISION_F,   IB_NODE_LOCAL_PORT_F, IB_NODE_VENDORID_F,
};

static const enum MAD_FIELDS port_fields[] = {
    [3] = IB_PORT_MKEY_F,
    IB_PORT_GID_PREFIX_F,
    IB_PORT_LID_F,
    IB_PORT_SMLID_F,
    IB_PORT_CAPMASK_F,
    IB_PORT_DIAG_F,
    IB_PORT_MKEY_LEASE_F,
    IB_PORT_LOCAL_PORT_F,
    IB_PORT_LINK_WIDTH_ENABLED_F,
    IB_PORT_LINK_WIDTH_SUPPORTED_F,
    IB_PORT_LINK_WIDTH_ACTIVE_F,
    IB_PORT_LINK_SPEED_SUPPORTED_F,
    IB_PORT_STATE_F,
    IB_PORT_PHYS_STATE_F,
    IB_PORT_LINK_DOWN_DEF_F,
    IB_PORT_MKEY_PROT_BITS_F,
    [20] = IB_PORT_LMC_F,
    IB_PORT_LINK_SPEED_ACTIVE_F,
    IB_PORT_LINK_SPEED_ENABLED_F,
    IB_PORT_NEIGHBOR_MTU_F,
    IB_PORT_SMSL_F,
    IB_PORT_VL_CAP_F,
    IB_PORT_INIT_TYPE_F,
    IB_PORT_VL_HIGH_LIMIT_F,
    IB_PORT_VL_ARBITRATION_HIGH_CAP_F,
    IB_PORT_VL_ARBITRATION_LOW_CAP_F,
    [31] = IB_PORT_MTU_CAP_F,
    IB_PORT_VL_STALL_COUNT_F,
    IB_PORT_HOQ_LIFE_F,
    IB_PORT_OPER_VLS_F,
    IB_PORT_PART_EN_INB_F,
    IB_PORT_PART_EN_OUTB_F,
    IB_PORT_FILTER_RAW_INB_F,
    IB_PORT_FILTER_RAW_OUTB_F,
    IB_PORT_MKEY_VIOL_F,
    IB_PORT_PKEY_VIOL_F,
    IB_PORT_QKEY_VIOL_F,
    IB_PORT_GUID_CAP_F,
    [45] = IB_PORT_SUBN_TIMEOUT_F,
    [47] = IB_PORT_RESP_TIME_VAL_F,
    IB_PORT_LOCAL_PHYS_ERR_F,
    IB_PORT_OVERRUN_ERR_F,
    [53] = IB_PORT_CAPMASK2_F,
    IB_PORT_LINK_SPEED_EXT_ACTIVE_F,
    IB_PORT_LINK_SPEED_EXT_SUPPORTED_F,
    [57] = IB_PORT_LINK_SPEED_EXT_ENABLED_F,
};

constexpr uint64_t EXTENDED_SPEED_BITS = BIT(54) | BIT(55) | BIT(57);

static uint64_t value_of(const uint8_t *attribute, enum MAD_FIELDS field)
{
    /* libibmad writes one word or two, by the field's width. */
    uint64_t value = 0;
    mad_decode_field((uint8_t *)attribute, field, &value);
    return value;
}

static bool fields_match(const struct search *search, uint64_t mask, const enum MAD_FIELDS *fields,
                         size_t count, const uint8_t *wanted, const uint8_t *actual)
{
    /* The modifier's top bit asks for ports with at least these capabilities. */
    bool at_least = be32toh(search->request->mad_hdr.attr_mod) >> 31;
    for (size_t bit = 0; bit < count; bit++) {
        enum MAD_FIELDS field = fields[bit];
        if (!(mask & BIT(bit)) || field == IB_NO_FIELD)
            continue;
        uint64_t want = value_of(wanted, field), have = value_of(actual, field);
        if (at_least && (field == IB_PORT_CAPMASK_F || field == IB_PORT_CAPMASK2_F))
            have &= want;
        if (want != have)
            return false;
    }
    return true;
}

/* ---- The three kinds of record ---- */

static void search_node(struct search *search, const skua_subnet_port *port)
{
    const struct node_record *wanted = (const void *)search->request->data;
    if (!is_end_port(port) ||
        (search->mask & SKUA_SUBNET_BY_LID && !has_lid(port, be16toh(wanted->lid))))
        return;
    struct node_record record = { .lid = htobe16(port->lid) };
    memcpy(record.info, port->node->info, sizeof record.info);
    memcpy(record.description, port->node->description, sizeof record.description);
    mad_set_field64(record.info, 0, IB_NODE_PORT_GUID_F, port->guid);
    mad_set_field(record.info, 0, IB_NODE_LOCAL_PORT_F, port->number);

    if (search->mask & NODE_BY_DESCRIPTION &&
        strncmp(record.description, wanted->description, sizeof record.description) != 0)
        return;
    if (fields_match(search, search->mask, node_fields, COUNT_OF(node_fields), wanted->info,
                     record.info) &&
        is_visible(port, search->requester))
        add(search, &record, sizeof record);
}

/* For a requester that knows nothing faster. */
static void show_as_qdr(uint8_t *info)
{
    static const enum MAD_FIELDS speeds[] = { IB_PORT_LINK_SPEED_SUPPORTED_F,
                                              IB_PORT_LINK_SPEED_ENABLED_F,
                                              IB_PORT_LINK_SPEED_ACTIVE_F };
    for (size_t i = 0; i < COUNT_OF(speeds); i++)
        mad_set_field(info, 0, speeds[i], field32(info, speeds[i]) | SPEED_QDR);
}

/* Of a port that is down, only the two states are valid. No requester is trusted with M_Keys. */
static void publish_port_info(uint8_t *published, const uint8_t *info)
{
    uint32_t state = field32(info, IB_PORT_STATE_F);
    if (state != PORT_DOWN)
        memcpy(published, info, SKUA_SUBNET_SMP_SIZE);
    mad_set_field(published, 0, IB_PORT_STATE_F, state);
    mad_set_field(published, 0, IB_PORT_PHYS_STATE_F, field32(info, IB_PORT_PHYS_STATE_F));
    mad_set_field64(published, 0, IB_PORT_MKEY_F, 0);
}

static void search_port(struct search *search, const skua_subnet_port *port)
{
    const struct port_record *wanted = (const void *)search->request->data;
    uint64_t mask = search->mask;
    /* OpenSM goes by the record's LID even when only PortInfo's is selected. */
    if ((mask & (SKUA_SUBNET_BY_LID | PORT_BY_BASE_LID) && !has_lid(port, be16toh(wanted->lid))) ||
        (mask & SKUA_SUBNET_PORT_BY_NUMBER && wanted->number != port->number))
        return;
    struct port_record record = {
        .lid = htobe16(port->lid),
        .number = port->number,
        .options = mask & SKUA_SUBNET_PORT_BY_OPTIONS ? wanted->options : 0,
    };
    publish_port_info(record.info, port->info);

    const skua_subnet_port *end_port = is_end_port(port) ? port : port->node->ports;
    bool extended = field32(end_port->info, IB_PORT_CAPMASK_F) & PORT_HAS_EXTENDED_SPEEDS;
    if (!fields_match(search, extended ? mask : mask & ~EXTENDED_SPEED_BITS, port_fields,
                      COUNT_OF(port_fields), wanted->info, record.info) ||
        !is_visible(port, search->requester))
        return;
    if (extended && field32(record.info, IB_PORT_LINK_SPEED_EXT_ACTIVE_F) &&
        !(record.options & PORT_TELLS_EXTENDED_SPEEDS))
        show_as_qdr(record.info);
    add(search, &record, sizeof record);
}

/* OpenSM lets nobody search by another port's GUID. Slot 0 of block 0 finds only the requester's
 * own; any other slot finds nothing unless it is zero, which is a wildcard. */
static bool guids_match(const struct search *search, const skua_subnet_port *port,
                        const struct guid_record *wanted)
{
    for (unsigned slot = 0; slot < GUIDS_PER_BLOCK; slot++) {
        uint64_t guid = be64toh(wanted->guids[slot]);
        bool own = !slot && !wanted->block;
        if (search->mask & BIT(FIRST_GUID_BIT + slot) &&
            (own ? port != search->requester || guid != port->guid : guid != 0))
            return false;
    }
    return true;
}

static void search_guids(struct search *search, const skua_subnet_port *port)
{
    const struct guid_record *wanted = (const void *)search->request->data;
    uint16_t lid = search->mask & SKUA_SUBNET_BY_LID ? be16toh(wanted->lid) : 0;
    unsigned only = search->mask & SKUA_SUBNET_GUID_BY_BLOCK ? wanted->block : EVERY_BLOCK;
    if ((lid && !has_lid(port, lid)) || !port->guid_count || !guids_match(search, port, wanted) ||
        !is_visible(port, search->requester))
        return;
    for (size_t block = 0; block < port->guid_count / GUIDS_PER_BLOCK; block++) {
        struct guid_record record = { .lid = htobe16(port->lid), .block = (uint8_t)block };
        for (size_t slot = 0; slot < GUIDS_PER_BLOCK; slot++)
            record.guids[slot] =
                htobe64(block || slot ? port->guids[block * GUIDS_PER_BLOCK + slot] : port->guid);
        if (only == EVERY_BLOCK || only == block)
            add(search, &record, sizeof record);
    }
}

static void add_class_port_info(struct search *search)
{
    uint32_t more_capabilities = UMAD_SA_CAP_MASK2_IS_FULL_PORTINFO_REC_SUP |
                                 UMAD_SA_CAP_MASK2_IS_EXT_SPEEDS_SUP |
                                 UMAD_SA_CAP_MASK2_IS_PORT_INFO_CAPMASK2_MATCH_SUP;
    struct umad_class_port_info info = {
        .base_ver = UMAD_BASE_VERSION,
        .class_ver = UMAD_SA_CLASS_VERSION,
        .cap_mask = htobe16(UMAD_SA_CAP_MASK_IS_PORTINFO_CAP_MASK_MATCH_SUP),
        .cap_mask2_resp_time = htobe32(more_capabilities << 5 | RESPONSE_TIME),
        .redir_qp = htobe32(1),
        .redir_qkey = htobe32(UMAD_QKEY),
        .trap_qkey = htobe32(UMAD_QKEY),
    };
    add(search, &info, sizeof info);
}

/* ---- Requests ---- */

static const skua_subnet_port *port_at(const skua_subnet_fabric *fabric, uint16_t lid)
{
    for (size_t i = 0; i < fabric->node_count; i++) {
        const skua_subnet_node *node = fabric->nodes[i];
        for (unsigned number = 0; number <= (node->is_switch ? 0U : node->last_port); number++)
            if (node->ports[number].known && has_lid(&node->ports[number], lid))
                return &node->ports[number];
    }
    return nullptr;
}

/* Returns the status. */
static uint16_t run(struct search *search, const skua_subnet_fabric *fabric)
{
    const struct umad_hdr *header = &search->request->mad_hdr;
    uint16_t attribute = be16toh(header->attr_id);
    bool get = header->method == UMAD_METHOD_GET;
    if (header->class_version != UMAD_SA_CLASS_VERSION)
        return UMAD_STATUS_BAD_VERSION;
    if (attribute == UMAD_ATTR_CLASS_PORT_INFO) {
        add_class_port_info(search);
        return get ? UMAD_STATUS_SUCCESS : UMAD_SA_STATUS_REQ_INVALID << 8;
    }
    void (*visit)(struct search *, const skua_subnet_port *) =
        attribute == UMAD_SA_ATTR_NODE_REC        ? search_node
        : attribute == UMAD_SA_ATTR_PORT_INFO_REC ? search_port
        : attribute == UMAD_SA_ATTR_GUID_INFO_REC ? search_guids
                                                  : nullptr;
    if (!visit || !(get || header->method == UMAD_SA_METHOD_GET_TABLE))
        return UMAD_STATUS_ATTR_NOT_SUPPORTED;
    if (!search->requester)
        return UMAD_SA_STATUS_REQ_DENIED << 8;

    for (size_t i = 0; i < fabric->node_count; i++)
        for (unsigned number = 0; number <= fabric->nodes[i]->last_port; number++)
            if (fabric->nodes[i]->ports[number].known)
                visit(search, &fabric->nodes[i]->ports[number]);
    if (!get || search->count == 1)
        return UMAD_STATUS_SUCCESS;
    return search->count ? UMAD_SA_STATUS_TOO_MANY_RECORDS << 8 : UMAD_SA_STATUS_NO_RECORDS << 8;
}

void store_bare_response(const struct umad_sa_packet *request, uint16_t status,
                         struct umad_sa_packet *response)
{
    *response =
        (struct umad_sa_packet){ .mad_hdr = request->mad_hdr, .comp_mask = request->comp_mask };
    response->mad_hdr.method = method_response(request->mad_hdr.method);
    response->mad_hdr.status = htobe16(status);
}

void *store_answer(const skua_subnet_fabric *fabric, const struct umad_sa_packet *request,
                   uint16_t lid, size_t *size)
{
    char *bytes;
    struct search search = { request, be64toh(request->comp_mask), port_at(fabric, lid), nullptr,
                             0 };
    if (!method_response(request->mad_hdr.method) || !(search.found = open_memstream(&bytes, size)))
        return nullptr;
    struct umad_sa_packet head = { .comp_mask = 0 };
    fwrite(&head, 1, SA_HEADER_SIZE, search.found);
    uint16_t status = run(&search, fabric);
    fwrite(&head, 1, MAD_SIZE, search.found); /* So that a lone MAD can be full. */
    if (ferror(search.found) | fclose(search.found)) {
        free(bytes);
        return nullptr;
    }

    store_bare_response(request, status, &head);
    size_t stride = round_up(record_size(be16toh(request->mad_hdr.attr_id)), 8);
    bool table = !status && request->mad_hdr.method == UMAD_SA_METHOD_GET_TABLE;
    head.attr_offset = htobe16(!status && search.count ? (uint16_t)(stride / 8) : 0);
    head.rmpp_hdr.rmpp_rtime_flags = table ? RMPP_ACTIVE : 0;
    memcpy(bytes, &head, status ? MAD_SIZE : SA_HEADER_SIZE);
    *size = table ? SA_HEADER_SIZE + search.count * stride : MAD_SIZE;
    return bytes;
}
