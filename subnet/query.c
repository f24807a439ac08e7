/* Get and GetTable, without the cache.
 *
 * Where MADs travel without RMPP, as in a simulator, a table is cut at one MAD. It is then asked
 * for again in pieces that fit: by LID, and within a LID by port or block. */
#include "subnet/client.h"
#include "subnet/outcome.h"
#include "subnet/sa.h"
#include "subnet/smp.h"
#include <string.h>

/* Node, port and GUID records start with a LID. The last two go on with a port or block number. */
enum { BY_INDEX = SKUA_SUBNET_PORT_BY_NUMBER, INDEX_AT = 2, KEY_SIZE = 3, LAST_BLOCK = 31 };

static skua_subnet_err check_query(const skua_subnet *subnet, const skua_subnet_query *query)
{
    if (!record_size(query->attribute))
        return fail(SKUA_SUBNET_ERR_ARGUMENT, "SA attribute 0x%04x is not supported",
                    query->attribute);
    return port_require(&subnet->port, AGENT_QUERIES);
}

struct get {
    struct operation operation;
    struct transaction transaction;
};

static void got_record(struct transaction *transaction, skua_subnet_err err,
                       const struct packet *response)
{
    struct get *get = container_of(transaction, struct get, transaction);
    uint8_t record[SKUA_SUBNET_RECORD_MAX];
    operation_finish(&get->operation, err ? err : sa_read_record(response, record), record,
                     sizeof record);
}

skua_subnet_err skua_subnet_get(skua_subnet *subnet, const skua_subnet_query *query,
                                uint8_t record[SKUA_SUBNET_RECORD_MAX], skua_subnet_done done,
                                void *context)
{
    struct call call = { subnet, record, done, context };
    skua_subnet_err err = check_query(subnet, query);
    struct get *get = err ? nullptr : operation_new(&call, sizeof *get, &err);
    if (!get)
        return err;
    sa_prepare(&get->transaction, UMAD_METHOD_GET, query, subnet->opts.timeout);
    get->transaction.done = got_record;
    exchange_submit(&subnet->exchange, &get->transaction);
    return operation_await(&get->operation);
}

struct gathering {
    struct operation operation;
    skua_subnet_query query;
    skua_subnet_table table;
    size_t capacity, outstanding;
    bool pieced;
    struct outcome outcome;
};

struct piece {
    struct transaction transaction;
    struct gathering *gathering;
    skua_subnet_query query;
};

static struct piece *piece_new(struct gathering *gathering)
{
    struct piece *piece = malloc(sizeof *piece);
    if (!piece) {
        outcome_keep(&gathering->outcome, out_of_memory());
        return nullptr;
    }
    piece->gathering = gathering;
    gathering->outstanding++;
    return piece;
}

static int by_key(const void *a, const void *b)
{
    return memcmp(a, b, KEY_SIZE);
}

static void finish_gathering(struct gathering *gathering)
{
    skua_subnet_table *table = &gathering->table;
    skua_subnet_err err = outcome_recall(&gathering->outcome);
    if (err || !gathering->operation.call.result)
        free(table->records);
    else if (gathering->pieced && table->count)
        qsort(table->records, table->count, table->stride, by_key);
    operation_finish(&gathering->operation, err, table, sizeof *table);
}

static void piece_end(struct piece *piece, skua_subnet_err err)
{
    struct gathering *gathering = piece->gathering;
    free(piece);
    outcome_keep(&gathering->outcome, err);
    if (!--gathering->outstanding)
        finish_gathering(gathering);
}

static skua_subnet_err keep_records(const struct piece *piece, const skua_subnet_table *found)
{
    struct gathering *gathering = piece->gathering;
    skua_subnet_table *table = &gathering->table;
    if (table->count + found->count > gathering->capacity) {
        size_t capacity = 2 * table->count + found->count;
        uint8_t *records = reallocarray(table->records, capacity, table->stride);
        if (!records)
            return out_of_memory();
        table->records = records;
        gathering->capacity = capacity;
    }
    /* Each LID of a port's range finds its records, which hold the base LID. */
    bool every_lid = piece->query.mask & ~gathering->query.mask & SKUA_SUBNET_BY_LID;
    for (size_t i = 0; i < found->count; i++) {
        const uint8_t *record = found->records + i * found->stride;
        if (!every_lid || !memcmp(record, piece->query.record, sizeof(__be16)))
            memcpy(table->records + table->count++ * table->stride, record, table->stride);
    }
    return SKUA_SUBNET_OK;
}

static void got_piece(struct transaction *transaction, skua_subnet_err err,
                      const struct packet *response);

static void ask(struct gathering *gathering, const skua_subnet_query *query)
{
    skua_subnet *subnet = gathering->operation.call.subnet;
    struct piece *piece = piece_new(gathering);
    if (!piece)
        return;
    piece->query = *query;
    sa_prepare(&piece->transaction, UMAD_SA_METHOD_GET_TABLE, query, subnet->opts.timeout);
    piece->transaction.done = got_piece;
    exchange_submit(&subnet->exchange, &piece->transaction);
}

static void ask_by_lid(struct gathering *gathering, unsigned last_lid)
{
    skua_subnet_query query = gathering->query;
    query.mask |= SKUA_SUBNET_BY_LID;
    for (unsigned lid = 1; lid <= last_lid; lid++) {
        mad_set_field(query.record, 0, IB_SA_NR_LID_F, lid);
        ask(gathering, &query);
    }
}

static void got_switch_info(struct transaction *transaction, skua_subnet_err err,
                            const struct packet *response)
{
    struct piece *piece = container_of(transaction, struct piece, transaction);
    unsigned top = err ? 0 : field32(smp_data(response), IB_SW_LINEAR_FDB_TOP_F);
    bool closed = err == SKUA_SUBNET_ERR_CLOSED;
    if (!closed)
        ask_by_lid(piece->gathering, top && top < LAST_UNICAST_LID ? top : LAST_UNICAST_LID);
    piece_end(piece, closed ? err : SKUA_SUBNET_OK);
}

/* The nearest switch knows the highest LID in use. */
static void split_by_lid(struct gathering *gathering)
{
    skua_subnet *subnet = gathering->operation.call.subnet;
    skua_subnet_smp smp = { .attribute = UMAD_SM_ATTR_SWITCH_INFO };
    if (subnet->port.number)
        skua_subnet_route_extend(&smp.route, (unsigned)subnet->port.number);
    struct piece *piece = piece_new(gathering);
    if (!piece)
        return;
    smp_prepare(&piece->transaction, subnet, &smp);
    piece->transaction.done = got_switch_info;
    exchange_submit(&subnet->exchange, &piece->transaction);
}

/* False if the query can be made no narrower. */
static bool split(const struct piece *piece)
{
    skua_subnet_query query = piece->query;
    bool ports = query.attribute == SKUA_SUBNET_PORT_INFO_RECORD;
    bool indexed = ports || query.attribute == SKUA_SUBNET_GUID_INFO_RECORD;
    if (!(query.mask & SKUA_SUBNET_BY_LID) &&
        (indexed || query.attribute == SKUA_SUBNET_NODE_RECORD)) {
        split_by_lid(piece->gathering);
    } else if (indexed && !(query.mask & BY_INDEX)) {
        query.mask |= BY_INDEX;
        for (int index = 0; index <= (ports ? LAST_PORT : LAST_BLOCK); index++) {
            query.record[INDEX_AT] = (uint8_t)index;
            ask(piece->gathering, &query);
        }
    } else {
        return false;
    }
    piece->gathering->pieced = true;
    return true;
}

static skua_subnet_err take_response(const struct piece *piece, const struct packet *response)
{
    skua_subnet_table found;
    skua_subnet_err err = sa_view_table(response, &found);
    if (err == SKUA_SUBNET_ERR_TRUNCATED && response->size == MAD_SIZE && split(piece))
        return SKUA_SUBNET_OK;
    return err ? err : keep_records(piece, &found);
}

static void got_piece(struct transaction *transaction, skua_subnet_err err,
                      const struct packet *response)
{
    struct piece *piece = container_of(transaction, struct piece, transaction);
    if (!err)
        err = take_response(piece, response);
    piece_end(piece, err == SKUA_SUBNET_ERR_NO_RECORDS ? SKUA_SUBNET_OK : err);
}

skua_subnet_err skua_subnet_get_table(skua_subnet *subnet, const skua_subnet_query *query,
                                      skua_subnet_table *table, skua_subnet_done done,
                                      void *context)
{
    struct call call = { subnet, table, done, context };
    *table = (skua_subnet_table){ .count = 0 };
    skua_subnet_err err = check_query(subnet, query);
    struct gathering *gathering = err ? nullptr : operation_new(&call, sizeof *gathering, &err);
    if (!gathering)
        return err;
    gathering->query = *query;
    gathering->table.stride = round_up(record_size(query->attribute), 8);
    ask(gathering, query);
    return gathering->outstanding ? operation_await(&gathering->operation)
                                  : operation_refuse(&gathering->operation, out_of_memory());
}
