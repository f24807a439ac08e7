/* The API against OpenSM, with LMC 2: ranks that share a cache, and a subnet that changes. */
#include "subnet/client.h"
#include "subnet/sa.h"
#include "test/support/unit.h"
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { HOSTS = 16, RANKS = 6, ALIAS = 0x0a11a5 };

static skua_subnet *subnet;
static const char *self;

static uint64_t guid_of(unsigned host)
{
    return 0x100001 + 2 * host;
}

static void control(const char *arguments)
{
    char command[128];
    snprintf(command, sizeof command, "subnet-control %s", arguments);
    assert_int_equal(system(command), 0);
}

static skua_subnet_info info(void)
{
    skua_subnet_info now;
    skua_subnet_get_info(subnet, &now);
    return now;
}

static skua_subnet_path path_to(uint64_t guid)
{
    skua_subnet_path path;
    if (skua_subnet_resolve_path(subnet, &(skua_subnet_path_query){ .dgid.guid = guid }, &path,
                                 nullptr, nullptr))
        fail_msg("%s", skua_subnet_last_error());
    assert_int_equal(path.dgid.guid, guid);
    return path;
}

/* Straight from the port, past the SA. */
static uint16_t true_lid(unsigned host)
{
    skua_subnet_fabric *fabric;
    assert_int_equal(skua_subnet_discover(subnet, false, &fabric, nullptr, nullptr), 0);
    assert_int_equal(fabric->nodes[host]->ports[1].guid, guid_of(host));
    uint16_t lid = fabric->nodes[host]->ports[1].lid;
    skua_subnet_fabric_free(fabric);
    return lid;
}

static void arrived(void *context, skua_subnet_err err)
{
    assert_int_equal(err, SKUA_SUBNET_OK);
    --*(size_t *)context;
}

/* Asks for every path three times over. Returns how many queries that took. */
static int connect_to_all(void)
{
    skua_subnet_path paths[3 * HOSTS];
    size_t outstanding = COUNT_OF(paths);
    uint64_t before = info().path_queries;
    for (unsigned i = 0; i < COUNT_OF(paths); i++) {
        skua_subnet_path_query query = { .dgid.guid = guid_of(i % HOSTS) };
        assert_int_equal(skua_subnet_resolve_path(subnet, &query, &paths[i], arrived, &outstanding),
                         0);
    }
    while (outstanding)
        skua_subnet_wait(subnet, SKUA_SUBNET_NEVER);
    for (unsigned i = 0; i < COUNT_OF(paths); i++)
        assert_int_equal(paths[i].dgid.guid, guid_of(i % HOSTS));
    return (int)(info().path_queries - before);
}

static void a_host_asks_for_each_path_once(UNUSED void **state)
{
    for (int rank = 0; rank < RANKS; rank++)
        if (!fork())
            _exit(execl(self, self, "rank", nullptr));
    int queries = 0;
    for (int rank = 0, status; rank < RANKS; rank++) {
        assert_true(wait(&status) > 0 && WIFEXITED(status));
        queries += WEXITSTATUS(status);
    }
    assert_int_equal(queries, HOSTS);
    control("signal-sm STOP");
    assert_int_equal(connect_to_all(), 0);
    control("signal-sm CONT");
}

static void lids_and_guids_resolve_both_ways(UNUSED void **state)
{
    uint16_t base = true_lid(5);
    for (uint16_t offset = 0; offset < 4; offset++) {
        skua_subnet_identity port;
        assert_int_equal(skua_subnet_resolve_lid(subnet, base + offset, &port, nullptr, nullptr),
                         0);
        assert_true(port.port_guid == guid_of(5) && port.base_lid == base && port.lmc == 2);

        skua_subnet_path path;
        skua_subnet_path_query query = { .dlid = base + offset, .slid = info().lid + offset };
        assert_int_equal(skua_subnet_resolve_path(subnet, &query, &path, nullptr, nullptr), 0);
        assert_true(path.dlid == query.dlid && path.slid == query.slid);
    }
    uint8_t record[SKUA_SUBNET_RECORD_MAX];
    skua_subnet_query guids = {
        SKUA_SUBNET_GUID_INFO_RECORD, 0, SKUA_SUBNET_BY_LID, { 0, (uint8_t)base }
    };
    assert_int_equal(skua_subnet_get(subnet, &guids, record, nullptr, nullptr),
                     SKUA_SUBNET_ERR_TOO_MANY);

    skua_subnet_table table;
    skua_subnet_query paths = { .attribute = SKUA_SUBNET_PATH_RECORD,
                                .mask = SKUA_SUBNET_PATH_BY_SLID };
    mad_set_field(paths.record, 0, IB_SA_PR_SLID_F, info().lid);
    assert_int_equal(skua_subnet_get_table(subnet, &paths, &table, nullptr, nullptr),
                     SKUA_SUBNET_ERR_TRUNCATED);
    assert_int_equal(table.count, 0);
    paths.mask |= SKUA_SUBNET_PATH_BY_DLID;
    mad_set_field(paths.record, 0, IB_SA_PR_DLID_F, base);
    assert_int_equal(skua_subnet_get_table(subnet, &paths, &table, nullptr, nullptr), 0);
    assert_int_equal(table.count, 1);
    free(table.records);
}

static void note_end(struct transaction *transaction, skua_subnet_err err,
                     UNUSED const struct packet *response)
{
    assert_int_equal(err, SKUA_SUBNET_OK);
    transaction->done = nullptr;
}

static void an_alias_guid_leads_to_its_port(UNUSED void **state)
{
    uint16_t lid = true_lid(6);
    skua_subnet_query query = {
        SKUA_SUBNET_GUID_INFO_RECORD, 0, 3 | 1 << 6, { 0, (uint8_t)lid, 1 }
    };
    mad_set_field64(query.record, 0, IB_SA_GIR_GUID2_F, ALIAS);
    struct transaction set;
    sa_prepare(&set, UMAD_METHOD_SET, &query, 10 * SEC);
    set.done = note_end;
    for (exchange_submit(&subnet->exchange, &set); set.done;)
        skua_subnet_wait(subnet, SKUA_SUBNET_NEVER);

    skua_subnet_identity port;
    assert_int_equal(skua_subnet_resolve_guid(subnet, ALIAS, &port, nullptr, nullptr), 0);
    assert_true(port.port_guid == guid_of(6) && port.base_lid == lid);
    assert_int_equal(path_to(ALIAS).dlid, lid);
    assert_int_equal(skua_subnet_resolve_guid(subnet, ALIAS + 1, &port, nullptr, nullptr),
                     SKUA_SUBNET_ERR_NO_RECORDS);

    skua_subnet_table table;
    query.mask = SKUA_SUBNET_BY_LID;
    assert_int_equal(skua_subnet_get_table(subnet, &query, &table, nullptr, nullptr), 0);
    assert_int_equal(table.count, 4);
    assert_int_equal(field64(table.records + table.stride, IB_SA_GIR_GUID2_F), ALIAS);
    free(table.records);
}

/* The time within which the cache promises to notice. */
static void let_trust_lapse(void)
{
    struct timespec period = to_timespec(WATCH_PERIOD + 50 * MSEC);
    nanosleep(&period, nullptr);
}

static void a_restarted_sm_empties_the_cache(UNUSED void **state)
{
    control("sweep"); /* An SM that has done more than its successor will have. */
    control("sweep");
    let_trust_lapse();
    connect_to_all();
    control("stop-sm");
    control("say 'Baselid \"host5\"[1] 200 2'");
    control("start-sm");
    let_trust_lapse();
    assert_int_equal(connect_to_all(), HOSTS);
    assert_int_equal(path_to(guid_of(5)).dlid, 200);
}

static void a_query_follows_the_sm_to_another_host(UNUSED void **state)
{
    skua_subnet_path path;
    skua_subnet_path_query query = { .dlid = 201 };
    size_t outstanding = 1;
    uint64_t resends = info().resends;
    control("stop-sm");
    control("say 'Baselid \"host1\"[1] 240 2'");
    assert_int_equal(skua_subnet_resolve_path(subnet, &query, &path, arrived, &outstanding), 0);
    while (!subnet->lookups.asking || subnet->watch.checking || info().resends == resends)
        skua_subnet_wait(subnet, SKUA_SUBNET_NEVER);
    control("start-sm host9");
    while (outstanding)
        skua_subnet_wait(subnet, SKUA_SUBNET_NEVER);
    assert_int_equal(path.dgid.guid, guid_of(5));
    assert_int_equal(info().sm_lid, true_lid(9));
    assert_int_equal(connect_to_all(), HOSTS);
    assert_int_equal(path_to(guid_of(5)).slid, 240);
}

int main(int argc, char **argv)
{
    self = argv[0];
    if (!getenv("SUBNET_DIR")) {
        setenv("SUBNET_OPENSM", "--lmc 2", true);
        return execl("test/subnet/with-subnet", "with-subnet", self, nullptr);
    }
    /* Simulated subnets all have the same GUIDs. */
    skua_subnet_opts opts = { .size = sizeof opts, .cache_group = getenv("SUBNET_DIR") };
    if (skua_subnet_open(&opts, &subnet))
        return fprintf(stderr, "%s\n", skua_subnet_last_error());

    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_host_asks_for_each_path_once),
        cmocka_unit_test(lids_and_guids_resolve_both_ways),
        cmocka_unit_test(an_alias_guid_leads_to_its_port),
        cmocka_unit_test(a_restarted_sm_empties_the_cache),
        cmocka_unit_test(a_query_follows_the_sm_to_another_host),
    };
    int status = argc > 1 ? connect_to_all() : cmocka_run_group_tests(tests, nullptr, nullptr);
    skua_subnet_close(subnet);
    return status;
}
