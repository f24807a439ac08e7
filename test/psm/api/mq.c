/* Tagged messages, where the comparison with the original PSM2 does not reach. */
#include "test/psm/api/suite.h"

static bool completes_unreceived(psm2_epaddr_t to, uint32_t length, uint64_t tag)
{
    struct side receiver = to == a_to_b ? b : a;
    psm2_mq_req_t send = start_send(a, to, tag, length);
    while (psm2_mq_iprobe(receiver.mq, tag, UINT64_MAX, nullptr))
        poll_both();
    for (int i = 0; i < 2000; i++)
        poll_both();
    bool alone = psm2_mq_test(&send, nullptr) == PSM2_OK;
    assert_int_equal(complete(start_receive(receiver, tag, length)).nbytes, length);
    assert_memory_equal(in, out, length);
    complete(send);
    return alone;
}

TEST(the_threshold_decides_which_sends_wait)
{
    uint32_t threshold;
    ok(psm2_mq_getopt(a.mq, PSM2_MQ_RNDV_SHM_SZ, &threshold));
    assert_true(threshold >= 16000);
    uint32_t thresholds[] = { threshold, 0, 100, MIB };
    for (size_t i = 0; i < COUNT_OF(thresholds); i++) {
        ok(psm2_mq_setopt(a.mq, PSM2_MQ_RNDV_SHM_SZ, &thresholds[i]));
        assert_true(completes_unreceived(a_to_b, thresholds[i], 1));
        assert_false(completes_unreceived(a_to_b, thresholds[i] + 1, 2));
    }
}

TEST(a_send_to_oneself_needs_no_receive)
{
    psm2_epaddr_t self = connect_to(a, a.epid);
    assert_true(completes_unreceived(self, LARGE, 1));
    enum { HUGE = 40 * MIB };
    unsigned char *bytes = malloc(HUGE);
    pattern_fill(bytes, HUGE, 2);
    ok(psm2_mq_send(a.mq, self, 0, 1, bytes, HUGE));
    memset(bytes, 0, HUGE);
    psm2_mq_req_t req;
    ok(psm2_mq_irecv(a.mq, 1, UINT64_MAX, 0, bytes, HUGE, nullptr, &req));
    ok(psm2_mq_wait(&req, nullptr));
    assert_int_equal(pattern_span(bytes, HUGE, 2), HUGE);
    free(bytes);
}

TEST(peeking_alone_drives_a_large_transfer)
{
    psm2_mq_req_t receive = start_receive(b, 1, LARGE), send = start_send(a, a_to_b, 1, LARGE);
    psm2_mq_req_t sent = nullptr, received = nullptr;
    while (!sent || !received) {
        psm2_mq_ipeek(a.mq, &sent, nullptr);
        psm2_mq_ipeek2(b.mq, &received, nullptr);
    }
    assert_true(sent == send && received == receive);
    assert_memory_equal(in, out, LARGE);
}

TEST(a_handle_shows_the_request_and_keeps_the_callers_fields)
{
    psm2_mq_req_t req, dequeued;
    psm2_mq_tag_t tag = { .tag = { 1, 0, 0, 9 } }, selector = { .tag = { 5, 6, 7, 8 } };
    ok(psm2_mq_irecv2(b.mq, nullptr, &tag, &selector, 0, in, 100, nullptr, &req));
    struct psm2_mq_req_user *user = (struct psm2_mq_req_user *)req;
    user->context = &a;
    for (uint64_t i = 0; i < 4; i++)
        user->user_reserved[i] = i + 10;
    gives(PSM2_PARAM_ERR, psm2_mq_req_free(b.mq, req));
    complete(start_send(a, a_to_b, 3, 60));
    while (psm2_mq_ipeek_dequeue(b.mq, &dequeued))
        poll_both();
    assert_true(dequeued == req && user->context == &a && user->buf == in && user->buf_len == 100);
    assert_true(user->tag.tag0 == 3 && user->tagsel.tag2 == 7 && user->recv_msglen == 60);
    assert_true(user->user_reserved[0] == 10 && user->user_reserved[3] == 13);
    gives(PSM2_MQ_INCOMPLETE, psm2_mq_ipeek(b.mq, &dequeued, nullptr));
    ok(psm2_mq_req_free(b.mq, req));
    ok(psm2_mq_req_free(b.mq, nullptr));
}

TEST(a_claimed_message_must_be_received_and_may_be_discarded)
{
    psm2_mq_req_t send = start_send(a, a_to_b, 1, LARGE), req;
    while (psm2_mq_improbe(b.mq, 1, UINT64_MAX, &req, nullptr))
        poll_both();
    gives(PSM2_MQ_INCOMPLETE, psm2_mq_test(&req, nullptr));
    gives(PSM2_MQ_INCOMPLETE, psm2_mq_cancel(&req));
    gives(PSM2_PARAM_ERR, psm2_mq_wait(&req, nullptr));
    ok(psm2_mq_imrecv(b.mq, 0, nullptr, 0, nullptr, &req));
    gives(PSM2_PARAM_ERR, psm2_mq_imrecv(b.mq, 0, nullptr, 0, nullptr, &req));
    gives(PSM2_MQ_TRUNCATION, complete(req).error_code);
    ok(complete(send).error_code);
}

TEST(ordinary_outcomes_bypass_the_error_handler)
{
    psm2_mq_req_t req = nullptr;
    psm2_error_register_handler(nullptr, note_error);
    psm2_error_register_handler(b.ep, note_error);
    ok(psm2_mq_wait(&req, nullptr));
    gives(PSM2_MQ_INCOMPLETE, psm2_mq_cancel(&req));
    gives(PSM2_MQ_INCOMPLETE, psm2_mq_iprobe(b.mq, 0, 0, nullptr));
    complete(start_send(a, a_to_b, 1, 100));
    req = start_receive(b, 1, 10);
    ok(psm2_mq_wait(&req, nullptr));
    while (psm2_poll(b.ep) != PSM2_OK_NO_PROGRESS)
        continue;
    assert_int_equal(noted.count, 0);
    gives(PSM2_PARAM_ERR, psm2_mq_send(b.mq, nullptr, 0, 1, out, 8));
    gives(PSM2_PARAM_ERR,
          psm2_mq_fp_msg(b.ep, b.mq, nullptr, nullptr, nullptr, 0, nullptr, 0, nullptr, 3, &req));
    assert_int_equal(noted.count, 2);
}

TEST(statistics_count_each_kind_of_message)
{
    psm2_mq_req_t expected = start_receive(b, 1, LARGE), large = start_send(a, a_to_b, 1, LARGE);
    complete(expected);
    complete(large);
    complete(start_send(a, a_to_b, 2, 100));
    while (psm2_mq_iprobe(b.mq, 2, UINT64_MAX, nullptr))
        poll_both();
    complete(start_send(a, connect_to(a, a.epid), 3, 10));

    psm2_mq_stats_t sender, receiver;
    psm2_mq_get_stats(a.mq, &sender);
    assert_true(sender.tx_num == 3 && sender.tx_shm_num == 2);
    assert_true(sender.tx_eager_num == 2 && sender.tx_eager_bytes == 110);
    assert_true(sender.tx_rndv_num == 1 && sender.tx_rndv_bytes == LARGE);
    psm2_mq_get_stats(b.mq, &receiver);
    psm2_mq_stats_t right = {
        LARGE, 1, 100, 1, .rx_shm_num = 2, .rx_sysbuf_num = 1, .rx_sysbuf_bytes = 100
    };
    assert_memory_equal(&receiver, &right, sizeof right);
}
