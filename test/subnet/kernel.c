/* The API over stand-ins for the kernel's two ways to the SA, neither of which ibsim has. */
#include "subnet/rmpp.h"
#include "subnet/store.h"
#include "test/subnet/fake_umad.h"
#include "test/subnet/model.h"
#include "test/subnet/unprivileged.h"
#include "test/support/unit.h"
#include <sys/epoll.h>
#include <unistd.h>

static skua_subnet *subnet;
static skua_subnet_fabric *fabric;
static size_t outcomes[SKUA_SUBNET_ERR_CLOSED + 1];

static void count(UNUSED void *context, skua_subnet_err err)
{
    outcomes[err]++;
}

/* The SA, behind a kernel that reassembles and leaves the first segment's header in place. */
static void answer_from_store(const union mad *request)
{
    size_t size;
    struct umad_sa_packet *response = store_answer(fabric, &request->sa, 2, &size);
    if (response->rmpp_hdr.rmpp_rtime_flags) {
        uint32_t data = (uint32_t)size - 56, segments = data ? (data + 199) / 200 : 1;
        response->rmpp_hdr = (struct umad_rmpp_hdr){ 1, 1,          segments > 1 ? 3 : 7,
                                                     0, htobe32(1), htobe32(data + 20 * segments) };
    }
    fake_umad_deliver(response, size);
    free(response);
}

static void open_subnet(bool denied, nsec_t timeout)
{
    fake_umad = (struct fake_umad){ .denied = denied, .on_send = answer_from_store };
    memset(outcomes, 0, sizeof outcomes);
    skua_subnet_opts opts = { .size = sizeof opts, .timeout = timeout };
    assert_int_equal(skua_subnet_open(&opts, &subnet), 0);
}

static int close_subnet(UNUSED void **state)
{
    skua_subnet_close(subnet);
    skua_subnet_fabric_free(fabric);
    subnet = nullptr;
    fabric = nullptr;
    return (int)stand_in_ids;
}

/* As a caller with an event loop of its own would. */
static void run_loop(void)
{
    int poller = epoll_create1(0);
    struct epoll_event event = { .events = EPOLLIN };
    assert_int_equal(epoll_ctl(poller, EPOLL_CTL_ADD, skua_subnet_fd(subnet), &event), 0);
    for (nsec_t due; (due = skua_subnet_deadline(subnet)) != SKUA_SUBNET_NEVER;) {
        nsec_t now = clock_now();
        epoll_wait(poller, &event, 1, due > now ? (int)((due - now) / MSEC + 1) : 0);
        skua_subnet_progress(subnet);
    }
    close(poller);
}

static void tables_come_assembled(void **state)
{
    for (const size_t *nodes = (size_t[]){ 2, 25, 10000, 0 }; *nodes; nodes++) {
        skua_subnet_query query = { .attribute = SKUA_SUBNET_NODE_RECORD };
        skua_subnet_table all, none;
        fabric = model_fabric(*nodes);
        open_subnet(false, 0);
        assert_int_equal(skua_subnet_get_table(subnet, &query, &all, count, nullptr), 0);
        query.mask = SKUA_SUBNET_BY_LID;
        assert_int_equal(skua_subnet_get_table(subnet, &query, &none, count, nullptr), 0);
        assert_int_equal(outcomes[SKUA_SUBNET_OK], 0);
        run_loop();
        assert_int_equal(outcomes[SKUA_SUBNET_OK], 2);
        assert_true(model_is_whole(&all, *nodes));
        assert_int_equal(none.count, 0);
        free(all.records);
        close_subnet(state);
    }
}

static void ignore(UNUSED const union mad *request)
{
}

static void loop_back(const union mad *mad)
{
    if (mad->header.mgmt_class == UMAD_CLASS_SUBN_ADM)
        fake_umad_deliver(mad, sizeof *mad);
}

static int by_lid(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(__be16));
}

static void a_served_table_crosses_in_segments(UNUSED void **state)
{
    enum { NODES = 10000 };
    fabric = model_fabric(NODES);
    open_subnet(false, 0);
    assert_int_equal(skua_subnet_serve(subnet, fabric, true), SKUA_SUBNET_ERR_SA_RUNNING);
    fake_umad.on_send = ignore;
    assert_int_equal(skua_subnet_serve(subnet, fabric, true), 0);

    skua_subnet_query query = { .attribute = SKUA_SUBNET_NODE_RECORD };
    skua_subnet_table table;
    fake_umad.on_send = loop_back;
    assert_int_equal(skua_subnet_get_table(subnet, &query, &table, nullptr, nullptr), 0);
    qsort(table.records, table.count, table.stride, by_lid);
    assert_true(model_is_whole(&table, NODES));
    free(table.records);
}

static void try_to_wait(void *context, UNUSED skua_subnet_err err)
{
    *(skua_subnet_err *)context =
        skua_subnet_resolve_lid(subnet, 1, &(skua_subnet_identity){}, nullptr, nullptr);
}

static void operations_end_once_or_are_cancelled(void **state)
{
    skua_subnet_query query = { .attribute = SKUA_SUBNET_NODE_RECORD };
    skua_subnet_table table;
    skua_subnet_identity identity = { .base_lid = 0 };
    skua_subnet_err nested = SKUA_SUBNET_OK;
    uint8_t record[SKUA_SUBNET_RECORD_MAX];
    fabric = model_fabric(3);
    open_subnet(false, 0);
    assert_int_equal(skua_subnet_get_table(subnet, &query, &table, count, &table), 0);
    assert_int_equal(skua_subnet_get(subnet, &query, record, try_to_wait, &nested), 0);
    skua_subnet_cancel(subnet, &table);
    run_loop();
    assert_int_equal(table.count + outcomes[SKUA_SUBNET_OK], 0);
    assert_int_equal(nested, SKUA_SUBNET_ERR_CONTEXT);

    fake_umad.on_send = ignore;
    skua_subnet_fabric *swept;
    for (int round = 0; round < 2; round++) {
        skua_subnet_progress(subnet); /* The first round's are sent, the second's only queued. */
        assert_int_equal(skua_subnet_get_table(subnet, &query, &table, count, nullptr), 0);
        assert_int_equal(skua_subnet_resolve_lid(subnet, 1, &identity, count, nullptr), 0);
        assert_int_equal(skua_subnet_discover(subnet, true, &swept, count, nullptr), 0);
        assert_int_equal(
            skua_subnet_smp_get(subnet, &(skua_subnet_smp){ .lid = 1 }, record, count, nullptr), 0);
    }
    close_subnet(state);
    assert_int_equal(outcomes[SKUA_SUBNET_ERR_CLOSED], 8);
}

static void a_roce_port_is_no_subnet(UNUSED void **state)
{
    fake_umad = (struct fake_umad){ .link_layer = "Ethernet" };
    assert_int_equal(skua_subnet_open(nullptr, &subnet), SKUA_SUBNET_ERR_NO_DEVICE);
    assert_contains(skua_subnet_last_error(), "RoCE");
}

static skua_subnet_err resolve(skua_subnet_path_query query, skua_subnet_path *path)
{
    return skua_subnet_resolve_path(subnet, &query, path, nullptr, nullptr);
}

static void without_umad_paths_come_through_rdmacm(UNUSED void **state)
{
    enum { PEERS = 100 };
    static skua_subnet_path paths[2 * PEERS];
    open_subnet(true, 0);
    stand_in_routes = 0;
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        skua_subnet_path_query query = { .dgid.guid = 1 + i % PEERS };
        assert_int_equal(skua_subnet_resolve_path(subnet, &query, &paths[i], count, nullptr), 0);
    }
    run_loop();
    assert_int_equal(stand_in_routes, PEERS);
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        assert_int_equal(paths[i].dlid, 1 + i % PEERS);
    skua_subnet_path path = paths[0];
    assert_true(path.dgid.prefix == IB_DEFAULT_SUBN_PREFIX && path.sgid.guid == (uint64_t)getpid()
                                                                                    << 16);
    assert_true(path.sl == 3 && path.mtu == 4 && path.rate == 16 && path.packet_lifetime == 18);
    assert_true(path.pkey == 0x7fff && path.flow_label == 0x12345 && path.hop_limit == 1);

    assert_int_equal(resolve((skua_subnet_path_query){ .dgid.guid = GUID_SLOW }, &path), 0);
    assert_int_equal(resolve((skua_subnet_path_query){ .dgid.guid = GUID_IN_JOB }, &path), 0);
    assert_int_equal(path.pkey, 0x8010);
    assert_int_equal(resolve((skua_subnet_path_query){ .dgid.guid = 1, .pkey = 0x10 }, &path), 0);
    assert_int_equal(path.pkey, 0x8010);
    assert_int_equal(resolve((skua_subnet_path_query){ .dgid.guid = GUID_UNKNOWN }, &path),
                     SKUA_SUBNET_ERR_NO_RECORDS);
    assert_int_equal(resolve((skua_subnet_path_query){ .dgid.guid = 4, .dlid = 5 }, &path),
                     SKUA_SUBNET_ERR_NO_RECORDS);
    assert_int_equal(
        resolve((skua_subnet_path_query){ .dgid.guid = GUID_IN_ACM, .pkey = 0x10 }, &path),
        SKUA_SUBNET_ERR_NO_RECORDS);
    assert_contains(skua_subnet_last_error(), "P_Key 0xffff");
    assert_int_equal(resolve((skua_subnet_path_query){ .dlid = 5 }, &path),
                     SKUA_SUBNET_ERR_PERMISSION);
    assert_contains(skua_subnet_last_error(), "Permission denied");
}

static void silence_through_rdmacm_is_an_error(void **state)
{
    skua_subnet_path path;
    open_subnet(true, 200 * MSEC);
    for (uint64_t prefix = 1; prefix <= 100; prefix++) {
        skua_subnet_path_query query = { .dgid = { prefix, GUID_SILENT } };
        assert_int_equal(skua_subnet_resolve_path(subnet, &query, &path, count, nullptr), 0);
    }
    run_loop();
    assert_int_equal(outcomes[SKUA_SUBNET_ERR_TIMEOUT], 100);
    skua_subnet_resolve_path(subnet, &(skua_subnet_path_query){ .dgid.guid = 1 }, &path, count,
                             nullptr);
    skua_subnet_progress(subnet);
    close_subnet(state);
    assert_int_equal(outcomes[SKUA_SUBNET_ERR_CLOSED], 1);
}

static void rdmacm_waits_for_an_sa_that_is_restarting(void **state)
{
    skua_subnet_path path;
    open_subnet(true, 60 * SEC);
    for (uint16_t refusals = 1; refusals <= 3; refusals++) {
        stand_in_refusals = refusals;
        assert_int_equal(resolve((skua_subnet_path_query){ .dgid.guid = refusals }, &path), 0);
        assert_int_equal(path.dlid, refusals);
    }
    close_subnet(state);

    open_subnet(true, SEC);
    stand_in_unready = 1;
    skua_subnet_resolve_path(subnet, &(skua_subnet_path_query){ .dgid.guid = 1 }, &path, count,
                             nullptr);
    while (stand_in_unready)
        skua_subnet_progress(subnet);
    sleep(1); /* The caller's absence does not use up the timeout. */
    run_loop();
    assert_int_equal(outcomes[SKUA_SUBNET_OK], 1);
    close_subnet(state);

    open_subnet(true, 200 * MSEC);
    stand_in_refusals = 100;
    assert_int_equal(resolve((skua_subnet_path_query){ .dgid.guid = 1 }, &path),
                     SKUA_SUBNET_ERR_TIMEOUT);
    stand_in_refusals = 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(tables_come_assembled, close_subnet),
        cmocka_unit_test_teardown(a_served_table_crosses_in_segments, close_subnet),
        cmocka_unit_test_teardown(operations_end_once_or_are_cancelled, close_subnet),
        cmocka_unit_test_teardown(a_roce_port_is_no_subnet, close_subnet),
        cmocka_unit_test_teardown(without_umad_paths_come_through_rdmacm, close_subnet),
        cmocka_unit_test_teardown(silence_through_rdmacm_is_an_error, close_subnet),
        cmocka_unit_test_teardown(rdmacm_waits_for_an_sa_that_is_restarting, close_subnet),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
