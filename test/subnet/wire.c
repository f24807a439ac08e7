/* Methods, statuses, routes, table checks and the two RMPP roles, a packet at a time. */
#include "subnet/rmpp.h"
#include "subnet/sa.h"
#include "subnet/store.h"
#include "test/subnet/model.h"
#include "test/support/unit.h"

static void methods_pair_up(UNUSED void **state)
{
    static const uint8_t pairs[][2] = {
        { 0x01, 0x81 }, { 0x02, 0x81 }, { 0x12, 0x92 }, { 0x14, 0x94 }, { 0x13, 0x94 },
        { 0x05, 0x07 }, { 0x06, 0x86 }, { 0x15, 0x95 }, { 0x03, 0 },
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        uint8_t request = pairs[i][0], response = pairs[i][1];
        assert_false(method_is_response(request));
        assert_int_equal(method_response(request), response);
        assert_true(!response || (method_is_response(response) && !method_response(response)));
    }
}

static void statuses_are_explained(UNUSED void **state)
{
    static const struct {
        uint8_t class;
        uint16_t status;
        skua_subnet_err err;
        const char *text;
    } cases[] = {
        { 0x03, 0x0300, SKUA_SUBNET_ERR_NO_RECORDS, "no such NodeRecord" },
        { 0x03, 0x0400, SKUA_SUBNET_ERR_TOO_MANY, "more than one NodeRecord" },
        { 0x03, 0x0500, SKUA_SUBNET_ERR_REFUSED, "Invalid GID" },
        { 0x03, 0x000c, SKUA_SUBNET_ERR_REFUSED, "not supported" },
        { 0x81, 0x801c, SKUA_SUBNET_ERR_REFUSED, "modifier field (status 0x001c)" },
        { 0x01, 0x0300, SKUA_SUBNET_ERR_REFUSED, "Unknown status" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct umad_hdr header = { .mgmt_class = cases[i].class,
                                   .status = htobe16(cases[i].status),
                                   .attr_id = htobe16(0x11) };
        assert_int_equal(status_error(&header), cases[i].err);
        assert_contains(skua_subnet_last_error(), cases[i].text);
    }
}

static void a_route_holds_63_hops(UNUSED void **state)
{
    skua_subnet_route route = { .hops = 0 }, parsed;
    char text[SKUA_SUBNET_ROUTE_TEXT_SIZE];
    assert_string_equal(skua_subnet_route_format(&route, text), "0");
    for (int hop = 1; hop < 64; hop++)
        assert_int_equal(skua_subnet_route_extend(&route, 254), SKUA_SUBNET_OK);
    assert_int_equal(route.ports[0], 0);
    assert_int_equal(skua_subnet_route_parse(&parsed, skua_subnet_route_format(&route, text)), 0);
    assert_int_equal(skua_subnet_route_extend(&route, 1), SKUA_SUBNET_ERR_ARGUMENT);
    assert_memory_equal(&route, &parsed, sizeof route);

    const char *bad[] = { "",     "1,2",  "0,", "0,,1", "0,0",         "0,255",
                          "0,-1", "0,1x", "00", ",1",   "0,4294967297" };
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_int_equal(skua_subnet_route_parse(&route, bad[i]), SKUA_SUBNET_ERR_ARGUMENT);
        assert_memory_equal(&route, &parsed, sizeof route);
    }
}

static void only_whole_tables_pass(UNUSED void **state)
{
    static const struct {
        uint8_t version, flags;
        uint16_t words, announced, size;
        skua_subnet_err err;
        size_t count;
    } cases[] = {
        { 0, RMPP_ACTIVE, 0, 0, 56, SKUA_SUBNET_OK, 0 },
        { 0, RMPP_ACTIVE, 14, 0, 168, SKUA_SUBNET_OK, 1 },
        { 0, RMPP_ACTIVE, 14, 0, 256, SKUA_SUBNET_ERR_TRUNCATED, 0 },
        { 0, RMPP_ACTIVE, 25, 0, 256, SKUA_SUBNET_ERR_TRUNCATED, 0 }, /* Cut between records. */
        { 0, 0, 0, 0, 256, SKUA_SUBNET_OK, 0 },
        { 1, RMPP_ACTIVE | RMPP_FIRST, 14, 376, 392, SKUA_SUBNET_OK, 3 },
        { 1, RMPP_ACTIVE | RMPP_FIRST, 14, 376, 280, SKUA_SUBNET_ERR_TRUNCATED, 0 },
        { 1, RMPP_ACTIVE | RMPP_FIRST, 14, 0, 300, SKUA_SUBNET_ERR_TRUNCATED, 0 },
        { 1, RMPP_ACTIVE | RMPP_FIRST, 7, 0, 280, SKUA_SUBNET_ERR_PROTOCOL, 0 },
        { 1, RMPP_ACTIVE | RMPP_FIRST, 0, 0, 280, SKUA_SUBNET_ERR_PROTOCOL, 0 },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct umad_sa_packet message[2] = { {
            .mad_hdr = { .base_version = 1, .attr_id = htobe16(SKUA_SUBNET_NODE_RECORD) },
            .rmpp_hdr = { cases[i].version, RMPP_DATA, cases[i].flags, 0, htobe32(1),
                          htobe32(cases[i].announced) },
            .attr_offset = htobe16(cases[i].words),
        } };
        skua_subnet_table table;
        struct packet packet = { .bytes = message, .size = cases[i].size };
        assert_int_equal(sa_view_table(&packet, &table), cases[i].err);
        assert_int_equal(table.count, cases[i].count);
    }
}

/* ---- RMPP. Packets are spelt out in numbers, as the Linux kernel sends them. ---- */

static struct umad_sa_packet rmpp(uint8_t type, uint8_t flags, uint32_t number, uint32_t length)
{
    return (struct umad_sa_packet){
        .mad_hdr = { .base_version = 1, .method = type == 1 ? 0x92 : 0x12 },
        .rmpp_hdr = { 1, type, 0xf8 | flags, 0, htobe32(number), htobe32(length) },
    };
}

static void assert_headers(const struct umad_sa_packet *got, struct umad_sa_packet wanted)
{
    assert_memory_equal(got, &wanted, SA_HEADER_SIZE);
}

static void the_sender_keeps_to_the_window(UNUSED void **state)
{
    struct umad_sa_packet message[3] = { rmpp(1, 1, 0, 0) }, out, ack = rmpp(2, 1, 1, 2);
    struct rmpp_sender sender;
    rmpp_sender_init(&sender, message, 56 + 450);
    assert_true(rmpp_sender_output(&sender, &out, 0));
    assert_headers(&out, rmpp(1, 3, 1, 450 + 3 * 20));
    assert_false(rmpp_sender_output(&sender, &out, 0));

    rmpp_sender_input(&sender, &ack);
    for (int round = 0; round < 2; round++) {
        nsec_t now = round ? sender.resend_at : 0;
        assert_true(rmpp_sender_output(&sender, &out, now));
        assert_headers(&out, rmpp(1, 1, 2, 0));
        assert_false(rmpp_sender_output(&sender, &out, now));
    }

    ack = rmpp(2, 1, 2, 100);
    rmpp_sender_input(&sender, &ack);
    assert_true(rmpp_sender_output(&sender, &out, 0));
    assert_headers(&out, rmpp(1, 5, 3, 50 + 20));
    ack = rmpp(2, 1, 3, 100);
    rmpp_sender_input(&sender, &ack);
    assert_int_equal(sender.role.state, RMPP_DONE);
}

static void the_sender_gives_up(UNUSED void **state)
{
    struct umad_sa_packet message[2] = { rmpp(1, 1, 0, 0) }, out;
    const struct {
        struct umad_sa_packet in;
        uint8_t abort_with;
    } cases[] = { { rmpp(2, 1, 1, 0), 122 }, { rmpp(2, 1, 2, 9), 123 }, { rmpp(9, 1, 1, 1), 121 },
                  { rmpp(3, 1, 0, 0), 0 },   { rmpp(4, 1, 0, 0), 0 },   { rmpp(2, 1, 0, 1), 126 } };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct rmpp_sender sender;
        rmpp_sender_init(&sender, message, sizeof message);
        rmpp_sender_output(&sender, &out, 0);
        rmpp_sender_input(&sender, &cases[i].in);
        while (rmpp_sender_output(&sender, &out, sender.resend_at))
            continue;
        assert_int_equal(sender.role.state, RMPP_FAILED);
        assert_int_equal(out.rmpp_hdr.rmpp_type, cases[i].abort_with ? 4 : 1);
        assert_int_equal(out.rmpp_hdr.rmpp_status, cases[i].abort_with);
    }
}

static void the_receiver_reorders_and_acknowledges(UNUSED void **state)
{
    struct rmpp_receiver receiver = { .limit = MIB };
    struct umad_sa_packet in[] = { rmpp(1, 3, 1, 510), rmpp(1, 5, 3, 70), rmpp(1, 1, 2, 0) }, out;
    in[1].data[49] = 7;
    rmpp_receiver_input(&receiver, &in[0]);
    assert_true(rmpp_receiver_output(&receiver, &out));
    assert_headers(&out, rmpp(2, 1, 1, 65));
    rmpp_receiver_input(&receiver, &in[1]);
    assert_int_equal(receiver.role.state, RMPP_RUNNING);
    for (int again = 0; again < 2; again++) {
        rmpp_receiver_input(&receiver, &in[2]);
        assert_true(rmpp_receiver_output(&receiver, &out));
        assert_headers(&out, rmpp(2, 1, 3, 67));
    }
    assert_int_equal(receiver.role.state, RMPP_DONE);
    assert_int_equal(receiver.size, 56 + 450);
    assert_int_equal(receiver.message[receiver.size - 1], 7);
    free(receiver.message);
}

static void the_receiver_gives_up(UNUSED void **state)
{
    struct umad_sa_packet first = rmpp(1, 3, 1, 510), out, version = first, status = first;
    version.rmpp_hdr.rmpp_version = 2;
    status.rmpp_hdr.rmpp_status = 1;
    const struct {
        struct umad_sa_packet in;
        uint8_t type, status;
    } cases[] = {
        { rmpp(1, 5, 2, 220), 4, 119 }, /* It ends before the announced length. */
        { rmpp(1, 5, 3, 221), 4, 119 }, { rmpp(1, 5, 3, 19), 4, 119 }, { rmpp(1, 3, 2, 0), 4, 120 },
        { rmpp(1, 1, 1, 0), 4, 120 },   { version, 4, 125 },           { status, 4, 124 },
        { rmpp(1, 1, 9, 0), 3, 1 }, /* Past the limit. */
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct rmpp_receiver receiver = { .limit = KIB };
        rmpp_receiver_input(&receiver, &first);
        rmpp_receiver_input(&receiver, &cases[i].in);
        assert_int_equal(receiver.role.state, RMPP_FAILED);
        assert_true(rmpp_receiver_output(&receiver, &out));
        assert_int_equal(out.rmpp_hdr.rmpp_type, cases[i].type);
        assert_int_equal(out.rmpp_hdr.rmpp_status, cases[i].status);
        free(receiver.message);
    }
}

/* ---- What the store does that a simulated fabric cannot show ---- */

static struct umad_sa_packet ask(const skua_subnet_fabric *fabric, uint8_t method,
                                 const skua_subnet_query *query, uint16_t from)
{
    struct transaction transaction;
    struct umad_sa_packet head = { .comp_mask = 0 };
    size_t size;
    sa_prepare(&transaction, method, query, 0);
    transaction.request.sa.sm_key[7] = 1;
    void *response = store_answer(fabric, &transaction.request.sa, from, &size);
    assert_non_null(response);
    memcpy(&head, response, min_size(size, sizeof head));
    free(response);
    assert_int_equal(head.sm_key[7], 0);
    assert_int_equal(head.mad_hdr.method, method_response(method));
    return head;
}

static void the_store_gives_aliases_but_no_keys(UNUSED void **state)
{
    skua_subnet_fabric *fabric = model_fabric(3);
    skua_subnet_port *port = &fabric->nodes[2]->ports[1];
    port->guids[10] = 0xa11a5;
    mad_set_field64(port->info, 0, IB_PORT_MKEY_F, 42);
    skua_subnet_query guids = { SKUA_SUBNET_GUID_INFO_RECORD, 0, 3, { 0, 3, 1 } };
    skua_subnet_query info = { SKUA_SUBNET_PORT_INFO_RECORD, 0, 1, { 0, 3 } };

    struct umad_sa_packet got = ask(fabric, UMAD_METHOD_GET, &guids, 1);
    assert_int_equal(field64(got.data, IB_SA_GIR_GUID2_F), 0xa11a5);
    got = ask(fabric, UMAD_METHOD_GET, &info, 1);
    assert_int_equal(got.mad_hdr.status, 0);
    assert_int_equal(field64(got.data + 4, IB_PORT_MKEY_F), 0);
    assert_int_equal(be16toh(ask(fabric, UMAD_METHOD_GET, &guids, 9).mad_hdr.status), 0x0700);
    for (const uint8_t *method = (uint8_t[]){ 0x02, 0x13, 0x14, 0x15, 0 }; *method; method++)
        assert_int_equal(be16toh(ask(fabric, *method, &guids, 1).mad_hdr.status), 0x000c);
    skua_subnet_fabric_free(fabric);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(methods_pair_up),
        cmocka_unit_test(statuses_are_explained),
        cmocka_unit_test(a_route_holds_63_hops),
        cmocka_unit_test(only_whole_tables_pass),
        cmocka_unit_test(the_sender_keeps_to_the_window),
        cmocka_unit_test(the_sender_gives_up),
        cmocka_unit_test(the_receiver_reorders_and_acknowledges),
        cmocka_unit_test(the_receiver_gives_up),
        cmocka_unit_test(the_store_gives_aliases_but_no_keys),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
