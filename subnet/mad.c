#include "subnet/mad.h"

#include <infiniband/sa.h>
#include <infiniband/umad_str.h>
#include <string.h>

int wire_pkey_index(const struct wire *wire, uint16_t pkey)
{
    int best = -1;
    for (size_t i = 0; i < wire->pkey_count; i++)
        if (!((wire->pkeys[i] ^ pkey) & PKEY_PARTITION) &&
            (best < 0 || wire->pkeys[i] > wire->pkeys[best]))
            best = (int)i;
    return best;
}

ib_mad_addr_t packet_return_address(const struct packet *packet)
{
    ib_mad_addr_t address = packet->peer;
    address.qkey = htobe32(UMAD_QKEY);
    return address;
}

bool packet_head(const struct packet *packet, union mad *head)
{
    memset(head, 0, sizeof *head);
    memcpy(head, packet->bytes, min_size(packet->size, sizeof *head));
    return packet->size >= sizeof head->header && head->header.base_version == UMAD_BASE_VERSION;
}

bool method_is_response(uint8_t method)
{
    return method & UMAD_METHOD_RESP_MASK || method == UMAD_METHOD_TRAP_REPRESS;
}

uint8_t method_response(uint8_t method)
{
    switch (method) {
    case UMAD_METHOD_SEND:
        return 0;
    case UMAD_METHOD_SET:
        return UMAD_METHOD_GET_RESP;
    case UMAD_METHOD_TRAP:
        return UMAD_METHOD_TRAP_REPRESS;
    case UMAD_SA_METHOD_GET_TRACE_TABLE:
        return UMAD_SA_METHOD_GET_MULTI_RESP;
    default:
        return method_is_response(method) ? 0 : method | UMAD_METHOD_RESP_MASK;
    }
}

uint16_t status_of(const struct umad_hdr *header)
{
    uint16_t status = be16toh(header->status);
    bool directed = header->mgmt_class == UMAD_CLASS_SUBN_DIRECTED_ROUTE;
    return directed ? status & (UMAD_SMP_DIRECTION - 1) : status;
}

skua_subnet_err status_error(const struct umad_hdr *response)
{
    uint16_t status = status_of(response);
    bool from_sa = response->mgmt_class == UMAD_CLASS_SUBN_ADM;
    unsigned sa_status = from_sa ? status >> 8 : 0;
    const char *attribute = umad_attribute_str(response->mgmt_class, response->attr_id);

    if (sa_status == UMAD_SA_STATUS_NO_RECORDS)
        return fail(SKUA_SUBNET_ERR_NO_RECORDS, "the SA has no such %s that this port may see",
                    attribute);
    if (sa_status == UMAD_SA_STATUS_TOO_MANY_RECORDS)
        return fail(SKUA_SUBNET_ERR_TOO_MANY, "more than one %s matches", attribute);

    const char *reason = sa_status ? umad_sa_mad_status_str(htobe16(status))
                                   : umad_common_mad_status_str(htobe16(status));
    if (!strcmp(reason, umad_common_mad_status_str(UMAD_STATUS_SUCCESS)))
        reason = "Unknown status";
    return fail(SKUA_SUBNET_ERR_REFUSED, "the %s refused the request for %s: %s (status 0x%04x)",
                from_sa ? "SA" : "node", attribute, reason, status);
}

size_t record_size(uint16_t attribute)
{
    switch (attribute) {
    case UMAD_ATTR_CLASS_PORT_INFO:
        return sizeof(struct umad_class_port_info);
    case UMAD_SA_ATTR_NODE_REC:
        return sizeof(struct node_record);
    case UMAD_SA_ATTR_PORT_INFO_REC:
        return sizeof(struct port_record);
    case UMAD_SA_ATTR_GUID_INFO_REC:
        return sizeof(struct guid_record);
    case UMAD_SA_ATTR_SM_INFO_REC:
        return sizeof(struct sm_record);
    case UMAD_SA_ATTR_PATH_REC:
        return sizeof(struct ibv_path_record);
    default:
        return 0;
    }
}
