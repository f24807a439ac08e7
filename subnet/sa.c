#include "subnet/sa.h"

#include <infiniband/umad_str.h>
#include <string.h>

void sa_prepare(struct transaction *transaction, uint8_t method, const skua_subnet_query *query,
                nsec_t timeout)
{
    *transaction = (struct transaction){
        .request.sa = {
            .mad_hdr = {
                .base_version = UMAD_BASE_VERSION,
                .mgmt_class = UMAD_CLASS_SUBN_ADM,
                .class_version = UMAD_SA_CLASS_VERSION,
                .method = method,
                .attr_id = htobe16(query->attribute),
                .attr_mod = htobe32(query->modifier),
            },
            .comp_mask = htobe64(query->mask),
        },
        .timeout = timeout,
    };
    memcpy(transaction->request.sa.data, query->record, record_size(query->attribute));
}

static const char *name_of(const union mad *head)
{
    return umad_attribute_str(UMAD_CLASS_SUBN_ADM, head->header.attr_id);
}

skua_subnet_err sa_read_record(const struct packet *response,
                               uint8_t record[SKUA_SUBNET_RECORD_MAX])
{
    union mad head;
    packet_head(response, &head);
    size_t size = record_size(be16toh(head.header.attr_id));
    if (response->size < SA_HEADER_SIZE + size)
        return fail(SKUA_SUBNET_ERR_PROTOCOL, "the SA's %s is too short", name_of(&head));
    memset(record, 0, SKUA_SUBNET_RECORD_MAX);
    memcpy(record, head.sa.data, size);
    return SKUA_SUBNET_OK;
}

/* Whether the headers vouch that size bytes are all that the SA sent. */
static bool is_whole(const union mad *head, size_t size)
{
    if (rmpp_form(&head->sa, size) == RMPP_ABSENT)
        return size != MAD_SIZE || !head->sa.attr_offset; /* A full MAD may have been longer. */
    size_t data = size - SA_HEADER_SIZE;
    uint32_t announced = be32toh(head->sa.rmpp_hdr.paylen_newwin);
    return !announced || announced == rmpp_payload_length(data);
}

skua_subnet_err sa_view_table(const struct packet *response, skua_subnet_table *table)
{
    union mad head;
    packet_head(response, &head);
    size_t size = response->size - SA_HEADER_SIZE;
    size_t stride = 8 * (size_t)be16toh(head.sa.attr_offset);
    size_t least = record_size(be16toh(head.header.attr_id));
    bool padded_empty = response->size == MAD_SIZE && rmpp_form(&head.sa, MAD_SIZE) == RMPP_ABSENT;
    *table = (skua_subnet_table){ .stride = round_up(least, 8) };

    if (stride ? stride < least : size && !padded_empty)
        return fail(SKUA_SUBNET_ERR_PROTOCOL, "the SA's %s table has records of only %zu bytes",
                    name_of(&head), stride);
    if (!is_whole(&head, response->size) || (stride && size % stride))
        return fail(SKUA_SUBNET_ERR_TRUNCATED, "the %s table was cut short after %zu bytes",
                    name_of(&head), size);
    if (stride)
        *table = (skua_subnet_table){ (uint8_t *)response->bytes + SA_HEADER_SIZE, size / stride,
                                      stride };
    return SKUA_SUBNET_OK;
}
