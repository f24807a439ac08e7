/* Prints how the SA answers a wide range of requests, so that two SAs can be compared: every bit of
 * every component mask, with a field that matches and one that does not, by Get and by GetTable. */
#include "subnet/client.h"
#include "subnet/sa.h"
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { INTACT_DATA = 168 }; /* The simulator garbles the last 32 bytes of a full MAD. */

static skua_subnet *subnet;

struct line {
    struct transaction transaction;
    char *text;
};

static struct line lines[16 * 1024];
static size_t line_count, outstanding;

static void describe(struct transaction *transaction, skua_subnet_err error,
                     const struct packet *response)
{
    const struct umad_sa_packet *request = &transaction->request.sa;
    if (!response)
        errx(EXIT_FAILURE, "method %02x mask %" PRIx64 ": %s", request->mad_hdr.method,
             be64toh(request->comp_mask), skua_subnet_last_error());
    union mad head;
    packet_head(response, &head);
    size_t size = response->size - SA_HEADER_SIZE;
    if (request->mad_hdr.method != UMAD_SA_METHOD_GET_TABLE || error)
        size = error ? 0 : record_size(be16toh(request->mad_hdr.attr_id));
    char data[2 * MAD_SIZE] = "";
    mad_dump_array(data, sizeof data, head.sa.data, (int)min_size(size, INTACT_DATA));
    if (asprintf(&container_of(transaction, struct line, transaction)->text,
                 "attribute %02x method %02x mask %" PRIx64 ": method %02x status %04x words %u %s",
                 be16toh(request->mad_hdr.attr_id), request->mad_hdr.method,
                 be64toh(request->comp_mask), head.header.method, status_of(&head.header),
                 be16toh(head.sa.attr_offset), data) < 0)
        abort();
    outstanding--;
}

static void ask(uint8_t method, const skua_subnet_query *query)
{
    if (line_count == COUNT_OF(lines))
        abort();
    struct transaction *transaction = &lines[line_count++].transaction;
    sa_prepare(transaction, method, query, 10 * SEC);
    transaction->done = describe;
    exchange_submit(&subnet->exchange, transaction);
    outstanding++;
}

static void ask_both_ways(const skua_subnet_query *query)
{
    ask(UMAD_METHOD_GET, query);
    ask(UMAD_SA_METHOD_GET_TABLE, query);
}

/* The first key_size bytes, which key_mask selects, name a record; each other bit is added in turn.
 */
static void vary(skua_subnet_query query, uint64_t key_mask, size_t key_size, unsigned bits)
{
    for (int spoilt = 0; spoilt < 2; spoilt++) {
        for (unsigned bit = 0; bit < bits; bit++) {
            query.mask = UINT64_C(1) << bit;
            ask_both_ways(&query);
            query.mask |= key_mask;
            ask_both_ways(&query);
        }
        for (size_t i = key_size; i < sizeof query.record; i++)
            query.record[i] ^= 0xff;
    }
    /* With one bit of the record spoilt, only its own field may miss. */
    query.mask = (UINT64_C(1) << bits) - 1;
    for (size_t i = 8 * key_size; i < 8 * record_size(query.attribute); i++) {
        query.record[i / 8] ^= (uint8_t)(1 << i % 8);
        ask(UMAD_METHOD_GET, &query);
        query.record[i / 8] ^= (uint8_t)(1 << i % 8);
    }
}

static void survey_port(uint16_t lid, uint8_t number)
{
    static const struct {
        uint16_t attribute;
        uint8_t key_mask, key_size, bits;
    } kinds[] = { { SKUA_SUBNET_NODE_RECORD, 1, 2, 15 },
                  { SKUA_SUBNET_PORT_INFO_RECORD, 3, 3, 58 },
                  { SKUA_SUBNET_GUID_INFO_RECORD, 3, 3, 12 } };
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        skua_subnet_query query = { .attribute = kinds[i].attribute, .mask = kinds[i].key_mask };
        mad_set_field(query.record, 0, IB_SA_NR_LID_F, lid);
        query.record[2] = query.attribute == SKUA_SUBNET_PORT_INFO_RECORD ? number : 0;
        if (skua_subnet_get(subnet, &query, query.record, nullptr, nullptr))
            ask_both_ways(&query);
        else
            vary(query, kinds[i].key_mask, kinds[i].key_size, kinds[i].bits);
    }
}

static void survey_edges(uint16_t lid)
{
    static const uint8_t blocks[] = { 0, 3, 4, 254, 255 };
    skua_subnet_query query = { .attribute = SKUA_SUBNET_GUID_INFO_RECORD, .mask = 3 };
    for (size_t i = 0; i < 2 * COUNT_OF(blocks); i++) {
        mad_set_field(query.record, 0, IB_SA_GIR_LID_F, i % 2 ? lid + 1U : 0);
        query.record[2] = blocks[i / 2];
        ask_both_ways(&query);
    }
    query = (skua_subnet_query){ SKUA_SUBNET_PORT_INFO_RECORD, 1U << 31, 1 << 7, {} };
    mad_set_field(query.record + offsetof(struct port_record, info), 0, IB_PORT_CAPMASK_F,
                  PORT_IS_SM);
    ask_both_ways(&query);
    ask(UMAD_SA_METHOD_GET_MULTI, &query);
    ask(UMAD_SA_METHOD_GET_MULTI, &(skua_subnet_query){ .attribute = SKUA_SUBNET_NODE_RECORD });
    ask(UMAD_SA_METHOD_GET_MULTI, &(skua_subnet_query){ .attribute = SKUA_SUBNET_CLASS_PORT_INFO });
}

/* The arguments are pairs of a LID and a port number. */
int main(int argc, char **argv)
{
    if (skua_subnet_open(&(skua_subnet_opts){ .size = sizeof(skua_subnet_opts) }, &subnet))
        errx(EXIT_FAILURE, "%s", skua_subnet_last_error());
    for (int i = 1; i + 1 < argc; i += 2) {
        uint16_t lid = (uint16_t)strtoul(argv[i], nullptr, 10);
        survey_port(lid, (uint8_t)strtoul(argv[i + 1], nullptr, 10));
        survey_edges(lid);
    }
    while (outstanding)
        skua_subnet_wait(subnet, SKUA_SUBNET_NEVER);
    for (size_t i = 0; i < line_count; i++)
        puts(lines[i].text);
    skua_subnet_close(subnet);
    return EXIT_SUCCESS;
}
