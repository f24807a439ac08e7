/* Active messages, where the comparison with the original PSM2 does not reach. */
#include "test/psm/api/suite.h"

static uint64_t calls;

static void add_handler(struct side side, psm2_am_handler_fn_t handler)
{
    ok(psm2_am_register_handlers(side.ep, &handler, 1, &(int){}));
}

static void call(psm2_handler_t handler, int flags)
{
    uint64_t before = calls;
    ok(psm2_am_request_short(a_to_b, handler, nullptr, 0, nullptr, 0, flags, nullptr, nullptr));
    while (calls == before)
        poll_both();
}

static int count_call(psm2_am_token_t token UNUSED, psm2_amarg_t *args UNUSED, int nargs UNUSED,
                      void *payload UNUSED, uint32_t length UNUSED)
{
    calls++;
    return 0;
}

TEST(handlers_get_the_lowest_free_indices_or_none)
{
    psm2_am_handler_fn_t handlers[257];
    int indices[257];
    for (size_t i = 0; i < COUNT_OF(handlers); i++)
        handlers[i] = count_call;
    gives(PSM2_EP_NO_RESOURCES, psm2_am_register_handlers(b.ep, handlers, 257, indices));
    ok(psm2_am_register_handlers(b.ep, handlers, 250, indices));
    ok(psm2_am_register_handlers(b.ep, handlers, 6, indices + 250));
    for (int i = 0; i < 256; i++)
        assert_int_equal(indices[i], i);
    gives(PSM2_EP_NO_RESOURCES, psm2_am_register_handlers(b.ep, handlers, 1, indices));
    transfer(8);
    call(255, 0);
    psm2_am_unregister_handlers(b.ep);
    ok(psm2_am_register_handlers(b.ep, handlers, 1, indices));
    assert_int_equal(indices[0], 0);
    handlers[0] = nullptr;
    gives(PSM2_PARAM_ERR, psm2_am_register_handlers(b.ep, handlers, 1, indices));
}

TEST(parameters_fit_the_room_given)
{
    uint32_t words[5] = { 9, 9, 9, 9, 9 };
    size_t filled;
    ok(psm2_am_get_parameters(a.ep, (void *)words, 8, &filled));
    assert_true(filled == 8 && words[0] == 256 && words[1] == 10 && words[2] == 9);
    ok(psm2_am_get_parameters(a.ep, (void *)words, sizeof words, &filled));
    assert_true(filled == 16 && words[2] == 8128 && words[3] == 8128 && words[4] == 0);
}

static void count_completion(void *count)
{
    ++*(int *)count;
}

static int reply_twice(psm2_am_token_t token, psm2_amarg_t *args UNUSED, int nargs UNUSED,
                       void *payload UNUSED, uint32_t length UNUSED)
{
    int completions = 0;
    ok(psm2_am_reply_short(token, 0, nullptr, 0, nullptr, 0, 0, count_completion, &completions));
    gives(PSM2_AM_INVALID_REPLY,
          psm2_am_reply_short(token, 0, nullptr, 0, nullptr, 0, 0, count_completion, &completions));
    assert_int_equal(completions, 1);
    return 0;
}

TEST(a_request_takes_one_reply)
{
    add_handler(a, count_call);
    add_handler(b, reply_twice);
    transfer(8);
    call(0, 0);
}

static psm2_mq_req_t from_handler[2];

static int use_the_queue(psm2_am_token_t token, psm2_amarg_t *args UNUSED, int nargs UNUSED,
                         void *payload UNUSED, uint32_t length UNUSED)
{
    psm2_epaddr_t sender;
    psm2_epconn_t conn;
    psm2_mq_tag_t tag = { .tag0 = 5 };
    ok(psm2_am_get_source(token, &sender));
    ok(psm2_ep_epid_lookup(a.epid, &conn));
    assert_ptr_equal(conn.addr, sender);
    ok(psm2_mq_fp_msg(b.ep, b.mq, sender, &tag, nullptr, 0, out, LARGE, nullptr, PSM2_MQ_ISEND_FP,
                      &from_handler[0]));
    ok(psm2_mq_fp_msg(b.ep, b.mq, sender, &tag, &tag, 0, nullptr, 0, nullptr, PSM2_MQ_IRECV_FP,
                      &from_handler[1]));
    gives(PSM2_PARAM_ERR, psm2_mq_wait(&from_handler[1], nullptr));
    gives(PSM2_PARAM_ERR, psm2_ep_close(b.ep, PSM2_EP_CLOSE_FORCE, 0));
    calls++;
    return 0;
}

TEST(a_handler_may_start_messages_but_not_wait)
{
    add_handler(b, use_the_queue);
    transfer(8);
    call(0, PSM2_AM_FLAG_NOREPLY);
    assert_int_equal(complete(start_receive(a, 5, LARGE)).nbytes, LARGE);
    complete(start_send(a, a_to_b, 5, 0));
    ok(complete(from_handler[0]).error_code);
    ok(complete(from_handler[1]).error_code);
}

enum { FLOOD = 20000 };

static int echo(psm2_am_token_t token, psm2_amarg_t *args, int nargs, void *payload,
                uint32_t length)
{
    assert_int_equal(args[0].u64, calls++);
    assert_int_equal(pattern_span(payload, length, 1), args[0].u64 % 8129);
    if (!a.ep)
        ok(psm2_am_reply_short(token, 0, args, nargs, payload, length, 0, nullptr, nullptr));
    return 0;
}

static void serve_echoes(void)
{
    add_handler(b, echo);
    complete(start_receive(b, 1, 0));
    complete(start_receive(b, 2, 0));
}

TEST(a_flood_of_requests_and_replies_keeps_its_order)
{
    psm2_epaddr_t peer;
    add_handler(a, echo);
    pid_t child = spawn_peer(serve_echoes, &peer);
    ok(psm2_mq_send(a.mq, peer, PSM2_MQ_FLAG_SENDSYNC, 1, nullptr, 0));
    for (uint64_t i = 0; i < FLOOD; i++)
        ok(psm2_am_request_short(peer, 0, &(psm2_amarg_t){ .u64 = i }, 1, out, i % 8129,
                                 PSM2_AM_FLAG_ASYNC, nullptr, nullptr));
    while (calls < FLOOD)
        poll_both();
    ok(psm2_mq_send(a.mq, peer, 0, 2, nullptr, 0));
    ok(exit_status_of(child));
}
