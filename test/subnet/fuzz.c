/* A libFuzzer target for MAD input. An input is a series of MADs, each after three bytes: what
 * else to do, and its size. They go to a handle with one of every operation under way, and to a
 * responder. With WRITE_SEEDS set to a directory, it writes sound conversations there and ends. */
#include "subnet/client.h"
#include "subnet/rmpp.h"
#include "test/subnet/fake_umad.h"
#include "test/subnet/model.h"
#include <stdio.h>
#include <string.h>

enum { NODES = 6, MAX_REQUESTS = 64, PREFIX_SIZE = 3 };
enum { WHICH_REQUEST = 0x3f, BLEND = 0x40, TIME_PASSES = 0x80 };

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static skua_subnet_fabric *served;
static union mad requests[MAX_REQUESTS];
static size_t request_count, outstanding;

static struct results {
    skua_subnet_fabric *fabric;
    skua_subnet_table nodes, guids;
    skua_subnet_path path;
    skua_subnet_identity identity;
    uint8_t record[SKUA_SUBNET_RECORD_MAX];
} results;

static void remember(const union mad *request)
{
    requests[request_count++ % MAX_REQUESTS] = *request;
}

static int discard(UNUSED struct wire *wire, const struct packet *packet)
{
    const volatile uint8_t *bytes = packet->bytes;
    (void)bytes[packet->size - 1];
    return 0;
}

static void ended(UNUSED void *context, UNUSED skua_subnet_err err)
{
    outstanding--;
}

static skua_subnet *begin(void)
{
    skua_subnet *subnet;
    skua_subnet_opts opts = { .size = sizeof opts, .private_cache = true };
    if (skua_subnet_open(&opts, &subnet))
        abort();
    subnet->watch.trusted_until = NEVER;
    request_count = 0;
    results = (struct results){ .fabric = nullptr };
    skua_subnet_query nodes = { SKUA_SUBNET_NODE_RECORD, 0, SKUA_SUBNET_BY_LID, { 0, 1 } };
    skua_subnet_query guids = { SKUA_SUBNET_GUID_INFO_RECORD, 0, SKUA_SUBNET_BY_LID, { 0, 1 } };
    skua_subnet_path_query path = { .dlid = 1 };
    outstanding = 6;
    skua_subnet_get_table(subnet, &nodes, &results.nodes, ended, nullptr);
    skua_subnet_get_table(subnet, &guids, &results.guids, ended, nullptr);
    skua_subnet_get(subnet, &nodes, results.record, ended, nullptr);
    skua_subnet_resolve_path(subnet, &path, &results.path, ended, nullptr);
    skua_subnet_resolve_guid(subnet, 1, &results.identity, ended, nullptr);
    skua_subnet_discover(subnet, true, &results.fabric, ended, nullptr);
    skua_subnet_progress(subnet);
    return subnet;
}

static void end(skua_subnet *subnet)
{
    skua_subnet_close(subnet);
    if (outstanding)
        abort();
    skua_subnet_fabric_free(results.fabric);
    free(results.nodes.records);
    free(results.guids.records);
}

/* Makes the bytes an answer to a request, which chance alone would never do. */
static void blend(uint8_t *bytes, size_t size, const union mad *request)
{
    struct umad_hdr header = request->header;
    if (size < sizeof header)
        return;
    memcpy(&header.status, bytes + offsetof(struct umad_hdr, status), sizeof header.status);
    header.method = method_response(header.method);
    memcpy(bytes, &header, sizeof header);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct wire wire = { .send = discard };
    skua_subnet *subnet = begin();
    struct responder *responder = responder_new(&wire, served, size % 8);
    nsec_t skipped = 0;
    while (size > PREFIX_SIZE) {
        uint8_t action = data[0];
        size_t length = min_size((size_t)data[1] << 8 | data[2], size - PREFIX_SIZE);
        uint8_t *bytes = malloc(max_size(length, 1));
        if (!bytes)
            abort();
        memcpy(bytes, data + PREFIX_SIZE, length);
        data += PREFIX_SIZE + length;
        size -= PREFIX_SIZE + length;
        if (action & BLEND)
            blend(bytes, length, &requests[(action & WHICH_REQUEST) % request_count]);
        skipped += action & TIME_PASSES ? 2 * SEC : 0;

        struct packet packet = { bytes, length, { .lid = htobe16(MODEL_CLIENT_LID) }, 0 };
        exchange_input(&subnet->exchange, &packet, clock_now() + skipped);
        exchange_run(&subnet->exchange, clock_now() + skipped);
        skua_subnet_progress(subnet);
        responder_input(responder, &packet, skipped);
        responder_run(responder, skipped);
        free(bytes);
    }
    responder_free(responder);
    end(subnet);
    return 0;
}

/* ---- Seeds ---- */

static FILE *seed;

static void start_seed(const char *directory, const char *name)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", directory, name);
    if ((seed && fclose(seed)) || !(seed = fopen(path, "w")))
        abort();
}

static void add(size_t action, const void *mad, size_t size)
{
    fwrite((uint8_t[]){ (uint8_t)action, (uint8_t)(size >> 8), (uint8_t)size }, 1, PREFIX_SIZE,
           seed);
    fwrite(mad, 1, size, seed);
}

static bool add_segment(UNUSED struct model *model, union mad *mad,
                        UNUSED const struct packet *packet)
{
    bool response = method_is_response(mad->header.method);
    add(response ? BLEND | 1 : 0, mad, MAD_SIZE); /* The sweep's SMP is sent first. */
    return true;
}

static void unheeded(UNUSED struct transaction *transaction, UNUSED skua_subnet_err err,
                     UNUSED const struct packet *response)
{
}

static void add_table(uint16_t attribute)
{
    struct model model;
    struct transaction transaction = { .request = requests[1], .timeout = SEC, .done = unheeded };
    transaction.request.header.attr_id = htobe16(attribute);
    transaction.request.sa.comp_mask = 0;
    model_init(&model, NODES, 1);
    model.meddle = add_segment;
    exchange_submit(&model.exchange, &transaction);
    model_run(&model);
    model_fini(&model);
}

/* Answers every request in turn, as a fabric of two-port switches and its SA might. */
static void add_answers(skua_subnet *subnet)
{
    for (size_t i = 0; i < request_count && i < MAX_REQUESTS; i++) {
        union mad mad = requests[i];
        uint8_t *data = mad.smp.data;
        if (mad.header.mgmt_class == UMAD_CLASS_SUBN_ADM) {
            mad.sa.data[offsetof(struct ibv_path_record, mtu)] = IBV_MTU_2048;
        } else if (be16toh(mad.header.attr_id) == UMAD_SM_ATTR_NODE_INFO) {
            mad_set_field(data, 0, IB_NODE_TYPE_F, IB_NODE_SWITCH);
            mad_set_field(data, 0, IB_NODE_NPORTS_F, 2);
            mad_set_field(data, 0, IB_NODE_PARTITION_CAP_F, 8);
            mad_set_field(data, 0, IB_NODE_LOCAL_PORT_F, mad.smp.hop_cnt != 0);
            mad_set_field64(data, 0, IB_NODE_GUID_F, i);
        } else {
            mad_set_field(data, 0, IB_PORT_PHYS_STATE_F, mad.smp.hop_cnt ? 2 : 5);
            mad_set_field(data, 0, IB_PORT_GUID_CAP_F, 1);
        }
        blend((uint8_t *)&mad, sizeof mad, &requests[i]);
        add(BLEND | i, &mad, sizeof mad);
        fake_umad_deliver(&mad, sizeof mad);
        skua_subnet_progress(subnet);
    }
}

static void write_seeds(const char *directory)
{
    skua_subnet *subnet = begin();
    start_seed(directory, "nodes");
    add_table(SKUA_SUBNET_NODE_RECORD);
    start_seed(directory, "ports");
    add_table(SKUA_SUBNET_PORT_INFO_RECORD);
    start_seed(directory, "guids");
    add_table(SKUA_SUBNET_GUID_INFO_RECORD);
    start_seed(directory, "answers");
    add_answers(subnet);
    end(subnet);
    exit(fclose(seed));
}

int LLVMFuzzerInitialize(UNUSED int *argc, UNUSED char ***argv)
{
    served = model_fabric(NODES);
    fake_umad.on_send = remember;
    const char *directory = getenv("WRITE_SEEDS");
    if (directory)
        write_seeds(directory);
    return 0;
}
