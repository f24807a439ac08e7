/* The exchange against the responder, over a lossy wire with a simulated clock. */
#include "subnet/outcome.h"
#include "subnet/sa.h"
#include "test/subnet/model.h"
#include "test/support/unit.h"

constexpr nsec_t TIMEOUT = 10 * SEC;

static struct model model;

struct question {
    struct transaction transaction;
    struct outcome outcome;
    nsec_t ended;
    uint16_t lid; /* Of the record that came. */
    bool whole;
};

static void answered(struct transaction *transaction, skua_subnet_err err,
                     const struct packet *response)
{
    struct question *question = container_of(transaction, struct question, transaction);
    assert_false(question->outcome.known);
    skua_subnet_table table;
    if (!err && transaction->request.header.method == UMAD_SA_METHOD_GET_TABLE) {
        err = sa_view_table(response, &table);
        question->whole = !err && model_is_whole(&table, model.fabric->node_count);
    } else if (!err && response) {
        question->lid =
            (uint16_t)field32(((const union mad *)response->bytes)->sa.data, IB_SA_NR_LID_F);
    }
    outcome_keep(&question->outcome, err);
    question->ended = model.now;
}

/* About one node, or with LID 0 about all. */
static void ask(struct question *question, uint8_t method, uint16_t lid)
{
    skua_subnet_query query = { .attribute = SKUA_SUBNET_NODE_RECORD, .mask = lid != 0 };
    mad_set_field(query.record, 0, IB_SA_NR_LID_F, lid);
    *question = (struct question){ .lid = 0 };
    sa_prepare(&question->transaction, method, &query, TIMEOUT);
    question->transaction.done = answered;
    exchange_submit(&model.exchange, &question->transaction);
}

static struct question run_one(uint8_t method, uint16_t lid)
{
    struct question question;
    ask(&question, method, lid);
    model_run(&model);
    assert_true(question.outcome.known);
    model_fini(&model);
    return question;
}

static void ten_thousand_records_cross_at_30_percent_loss(UNUSED void **state)
{
    for (unsigned seed = 0; seed < 10; seed++) {
        model_init(&model, 10000, seed);
        model.loss_percent = 30;
        model.jitter = seed % 2 * MSEC;
        assert_true(run_one(UMAD_SA_METHOD_GET_TABLE, 0).whole);
        assert_in_range(100 * model.lost / model.sent, 28, 31);
    }
}

static void tables_of_every_size_cross_without_waste(UNUSED void **state)
{
    for (unsigned nodes = 2; nodes < 260; nodes++) {
        model_init(&model, nodes, nodes);
        assert_true(run_one(UMAD_SA_METHOD_GET_TABLE, 0).whole);
        size_t segments = (nodes * 112 + 199) / 200;
        assert_in_range(model.sent, segments + 3, segments + 3 + segments / 32);
    }
}

static unsigned losses;

static bool lose_by_mask(struct model *self, UNUSED union mad *mad,
                         UNUSED const struct packet *packet)
{
    return self->sent > 10 || !(losses >> (self->sent - 1) & 1);
}

static void every_loss_among_the_first_packets_is_mended(UNUSED void **state)
{
    for (losses = 0; losses < 1 << 10; losses++) {
        model_init(&model, 6, losses);
        model.meddle = lose_by_mask;
        assert_true(run_one(UMAD_SA_METHOD_GET_TABLE, 0).whole);
    }
}

static bool lose_the_tail(UNUSED struct model *self, union mad *mad,
                          UNUSED const struct packet *packet)
{
    return mad->sa.rmpp_hdr.rmpp_type != RMPP_DATA || be32toh(mad->sa.rmpp_hdr.seg_num) < 29;
}

/* 28 segments hold exactly 50 records, so only the announced length gives this away. */
static bool end_early(UNUSED struct model *self, union mad *mad, UNUSED const struct packet *packet)
{
    struct umad_rmpp_hdr *rmpp = &mad->sa.rmpp_hdr;
    if (rmpp->rmpp_type == RMPP_DATA && be32toh(rmpp->seg_num) == 28) {
        rmpp->rmpp_rtime_flags |= RMPP_LAST;
        rmpp->paylen_newwin = htobe32(220);
    }
    return true;
}

static void a_cut_table_is_an_error(UNUSED void **state)
{
    for (int early = 0; early < 2; early++) {
        model_init(&model, 100, 1);
        model.meddle = early ? end_early : lose_the_tail;
        struct question question = run_one(UMAD_SA_METHOD_GET_TABLE, 0);
        assert_int_equal(question.outcome.err, SKUA_SUBNET_ERR_TRUNCATED);
        assert_contains(question.outcome.why, early ? "length disagree" : "went quiet");
    }
}

enum { MANY = 1000 };
static struct question questions[MANY];

static void many_questions_each_get_their_own_answer(UNUSED void **state)
{
    for (unsigned loss = 0; loss <= 20; loss += 20) {
        model_init(&model, MANY, 1);
        model.loss_percent = loss;
        model.jitter = MSEC;
        model.exchange.serial = UINT32_MAX - MANY / 2;
        for (size_t i = 0; i < MANY; i++)
            ask(&questions[i], UMAD_METHOD_GET, (uint16_t)(i + 1));
        exchange_run(&model.exchange, model.now);
        assert_in_range(model.sent, 32, 128);
        model_run(&model);
        for (size_t i = 0; i < MANY; i++)
            assert_int_equal(questions[i].lid, i + 1);
        assert_true(loss || model.sent == 2 * (size_t)MANY);
        model_fini(&model);
    }
}

static void more_tables_than_the_responder_takes_all_arrive(UNUSED void **state)
{
    model_init(&model, 200, 1);
    model.exchange.queries.window = 128;
    for (size_t i = 0; i < 128; i++)
        ask(&questions[i], UMAD_SA_METHOD_GET_TABLE, 0);
    model_run(&model);
    for (size_t i = 0; i < 128; i++)
        assert_true(questions[i].whole);
    assert_int_equal(model.exchange.resends, 64);
    model_fini(&model);
}

static nsec_t sent_at[64];
static __be64 sent_tid[64];

static bool record_and_lose(struct model *self, union mad *mad, UNUSED const struct packet *packet)
{
    sent_at[self->sent - 1] = self->now;
    sent_tid[self->sent - 1] = mad->header.tid;
    return false;
}

static void retries_back_off_with_jitter_until_the_deadline(UNUSED void **state)
{
    nsec_t second_attempt[2];
    for (unsigned seed = 0; seed < 2; seed++) {
        model_init(&model, 2, seed);
        model.meddle = record_and_lose;
        struct question question = run_one(UMAD_METHOD_GET, 1);
        assert_int_equal(question.outcome.err, SKUA_SUBNET_ERR_TIMEOUT);
        assert_contains(question.outcome.why, "the SA at LID 1 did not answer");
        assert_int_equal(question.ended, sent_at[0] + TIMEOUT);
        for (size_t i = 1; i < model.sent; i++) {
            nsec_t usual = earlier(50 * MSEC << i, SEC);
            assert_in_range(sent_at[i] - sent_at[i - 1], usual * 7 / 10, usual * 5 / 4);
            assert_int_not_equal(sent_tid[i], sent_tid[i - 1]);
        }
        second_attempt[seed] = sent_at[1];
    }
    assert_int_not_equal(second_attempt[0], second_attempt[1]);
}

static void a_dead_sa_costs_a_long_queue_one_timeout(UNUSED void **state)
{
    model_init(&model, 2, 1);
    model.loss_percent = 100;
    for (size_t i = 0; i < MANY; i++)
        ask(&questions[i], UMAD_METHOD_GET, 1);
    model_run(&model);
    for (size_t i = 0; i < MANY; i++)
        assert_int_equal(questions[i].outcome.err, SKUA_SUBNET_ERR_TIMEOUT);
    assert_int_equal(model.now, SEC + TIMEOUT);
    model_fini(&model);
}

static void an_absent_caller_does_not_use_up_the_timeout(UNUSED void **state)
{
    model_init(&model, 2, 1);
    model.loss_percent = 100;
    ask(questions, UMAD_METHOD_GET, 2);
    exchange_run(&model.exchange, model.now);
    model.now += 10 * TIMEOUT;
    model.loss_percent = 0;
    model_run(&model);
    assert_int_equal(questions->lid, 2);
    model_fini(&model);
}

/* The first rebuffs requests are answered with a copy of rebuff. */
static union mad rebuff;
static size_t rebuffs;
static ib_mad_addr_t last_asked;

static bool turn_away(struct model *self, union mad *mad, const struct packet *packet)
{
    if (method_is_response(mad->header.method))
        return true;
    last_asked = packet->peer;
    if (!rebuffs)
        return true;
    rebuffs--;
    union mad response = rebuff;
    response.header.tid = mad->header.tid;
    model_inject(self, &response);
    return false;
}

static void prepare_rebuffs(size_t count, uint8_t method, uint16_t status)
{
    model_init(&model, 2, 1);
    model.meddle = turn_away;
    rebuffs = count;
    rebuff = (union mad){ .header = { 1, UMAD_CLASS_SUBN_ADM, 2, method, htobe16(status),
                                      .attr_id = htobe16(SKUA_SUBNET_NODE_RECORD) } };
}

static void busy_means_ask_again_later(UNUSED void **state)
{
    for (const uint16_t *status = (uint16_t[]){ 0x0001, 0x0100, 0 }; *status; status++) {
        prepare_rebuffs(3, UMAD_METHOD_GET_RESP, *status);
        struct question question = run_one(UMAD_METHOD_GET, 2);
        assert_int_equal(question.lid, 2);
        assert_true(question.ended > SEC + 500 * MSEC);
    }
    prepare_rebuffs(SIZE_MAX, UMAD_METHOD_GET_RESP, UMAD_STATUS_BUSY);
    struct question question = run_one(UMAD_METHOD_GET, 2);
    assert_contains(question.outcome.why, "stayed busy");
}

static void an_sa_that_is_restarting_is_waited_for(UNUSED void **state)
{
    for (int returns = 0; returns < 2; returns++) {
        prepare_rebuffs(returns ? 5 : SIZE_MAX, UMAD_METHOD_GET_RESP, 0x000c);
        mad_set_field(rebuff.sa.data, 0, IB_SA_NR_LID_F, 2);
        assert_int_equal(run_one(UMAD_METHOD_GET, 2).outcome.err,
                         returns ? 0 : SKUA_SUBNET_ERR_NO_SM);
    }
}

static struct question run_redirected(size_t count, uint16_t pkey)
{
    struct umad_class_port_info info = {
        .redir_tc_sl_fl = htobe32(5 << 20),
        .redir_lid = htobe16(77),
        .redir_pkey = htobe16(pkey),
        .redir_qp = htobe32(0x123),
        .redir_qkey = htobe32(0xbeef),
    };
    prepare_rebuffs(count, UMAD_METHOD_GET_RESP, UMAD_STATUS_REDIRECT);
    rebuff.header.attr_id = htobe16(UMAD_ATTR_CLASS_PORT_INFO);
    memcpy(rebuff.sa.data, &info, sizeof info);
    return run_one(UMAD_METHOD_GET, 2);
}

static void a_redirection_is_followed_but_not_for_ever(UNUSED void **state)
{
    assert_int_equal(run_redirected(1, 0x10).lid, 2);
    ib_mad_addr_t wanted = { htobe32(0x123), htobe32(0xbeef), htobe16(77), 5, .pkey_index = 2 };
    assert_memory_equal(&last_asked, &wanted, sizeof wanted);
    assert_int_equal(run_redirected(SIZE_MAX, 0x10).outcome.err, SKUA_SUBNET_ERR_PROTOCOL);
    assert_int_equal(run_redirected(1, 0x99).outcome.err, SKUA_SUBNET_ERR_PROTOCOL);
}

static void only_the_paired_method_ends_a_transaction(UNUSED void **state)
{
    const uint8_t cases[][3] = {
        { 0x02, 0x81, true },  { 0x13, 0x94, true },  { 0x14, 0x94, true },
        { 0x05, 0x07, true },  { 0x06, 0x86, true },  { 0x03, 0x00, true },
        { 0x13, 0x93, false }, { 0x01, 0x92, false }, { 0x01, 0x01, false }
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        prepare_rebuffs(SIZE_MAX, cases[i][1], 0);
        assert_int_equal(run_one(cases[i][0], 1).outcome.err,
                         cases[i][2] ? 0 : SKUA_SUBNET_ERR_TIMEOUT);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ten_thousand_records_cross_at_30_percent_loss),
        cmocka_unit_test(tables_of_every_size_cross_without_waste),
        cmocka_unit_test(every_loss_among_the_first_packets_is_mended),
        cmocka_unit_test(a_cut_table_is_an_error),
        cmocka_unit_test(many_questions_each_get_their_own_answer),
        cmocka_unit_test(more_tables_than_the_responder_takes_all_arrive),
        cmocka_unit_test(retries_back_off_with_jitter_until_the_deadline),
        cmocka_unit_test(a_dead_sa_costs_a_long_queue_one_timeout),
        cmocka_unit_test(an_absent_caller_does_not_use_up_the_timeout),
        cmocka_unit_test(busy_means_ask_again_later),
        cmocka_unit_test(an_sa_that_is_restarting_is_waited_for),
        cmocka_unit_test(a_redirection_is_followed_but_not_for_ever),
        cmocka_unit_test(only_the_paired_method_ends_a_transaction),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
