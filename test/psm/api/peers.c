/* Connecting, finding, naming and disconnecting. */
#include "test/psm/api/suite.h"

#include <netinet/in.h>

TEST(connect_skips_masked_slots_and_repeats_itself)
{
    psm2_epid_t epids[] = { b.epid, 0xbad, b.epid, a.epid };
    psm2_error_t errors[] = { 7, 7, 7, 7 };
    psm2_epaddr_t epaddrs[] = { nullptr, (psm2_epaddr_t)&a, nullptr, nullptr };
    ok(psm2_ep_connect(a.ep, 4, epids, (int[]){ 1, 0, 1, 1 }, errors, epaddrs, 0));
    assert_true(!errors[0] && errors[1] == 7 && !errors[2] && !errors[3]);
    assert_true(epaddrs[0] == a_to_b && epaddrs[1] == (psm2_epaddr_t)&a && epaddrs[2] == a_to_b);
    ok(psm2_epaddr_to_epid(epaddrs[3], &epids[0]));
    assert_int_equal(epids[0], a.epid);
    gives(PSM2_PARAM_ERR, psm2_ep_connect(a.ep, 0, epids, nullptr, errors, epaddrs, 0));
}

TEST(a_sender_is_known_without_connecting_back)
{
    psm2_epconn_t conn;
    psm2_mq_req_t send = start_send(a, a_to_b, 1, 8);
    psm2_epaddr_t sender = complete(start_receive(b, 1, 8)).msg_peer;
    complete(send);
    assert_null(psm2_epaddr_getctxt(sender));
    ok(psm2_ep_epid_lookup(a.epid, &conn));
    assert_true(conn.addr == sender && conn.ep == b.ep && conn.mq == b.mq);
    assert_ptr_equal(connect_to(b, a.epid), sender);
    gives(PSM2_EP_WAS_CLOSED, psm2_ep_epid_lookup2(nullptr, a.epid, &conn));
}

TEST(another_job_key_is_not_admitted)
{
    job_key[0]++;
    struct side stranger = open_side();
    psm2_error_t error;
    psm2_epaddr_t epaddr;
    psm2_mq_req_t req;
    capture_stderr();
    psm2_error_t result = psm2_ep_connect(stranger.ep, 1, &b.epid, nullptr, &error, &epaddr, 0);
    if (!result) {
        a = stranger;
        result = psm2_mq_isend(a.mq, epaddr, PSM2_MQ_FLAG_SENDSYNC, 1, out, 8, nullptr, &req);
        result = result ? result : complete(req).error_code;
    }
    captured_stderr();
    gives(PSM2_EPID_UNREACHABLE, result);
    gives(PSM2_MQ_INCOMPLETE, psm2_mq_iprobe(b.mq, 0, 0, nullptr));
}

TEST(share_memory_tells_without_connecting)
{
    int shares = -1;
    psm2_epconn_t conn;
    struct side c = open_side();
    ok(psm2_ep_epid_share_memory(a.ep, c.epid, &shares));
    assert_int_equal(shares, 1);
    gives(PSM2_EPID_UNKNOWN, psm2_ep_epid_lookup2(a.ep, c.epid, &conn));
    ok(psm2_ep_epid_share_memory(a.ep, b.epid, &shares));
    ok(psm2_ep_epid_lookup2(a.ep, b.epid, &conn));
    ok(psm2_ep_epid_share_memory(a.ep, ~c.epid, &shares));
    assert_int_equal(shares, 0);
}

TEST(the_parts_of_epids_tell_endpoints_apart)
{
    assert_int_equal(psm2_epid_nid(a.epid), psm2_epid_nid(b.epid));
    assert_int_not_equal(psm2_epid_context(a.epid), psm2_epid_context(b.epid));
    assert_int_equal(psm2_epid_port(a.epid), psm2_epid_context(a.epid));
}

TEST(hfi_stands_for_the_network)
{
    setenv("PSM2_DEVICES", "hfi", 1);
    setenv("SKUA_NET", "lo", 1);
    if (psm2_ep_open(job_key, nullptr, &a.ep, &a.epid) == PSM2_EP_NO_DEVICE)
        exit(SKIPPED); /* It has said that this build has no network transport. */
    a = open_side();
    b = open_side();
    a_to_b = connect_to(a, b.epid);
    transfer(8);
    transfer(LARGE);

    uint32_t config;
    int shares;
    psm2_info_query_arg_t args[] = { { .mq = a.mq }, { .epaddr = a_to_b } };
    ok(psm2_info_query(PSM2_INFO_QUERY_CONFIG, &config, 2, args));
    assert_int_equal(config, PSM2_INFO_QUERY_CONFIG_IPS);
    ok(psm2_ep_epid_share_memory(a.ep, b.epid, &shares));
    assert_false(shares);
    assert_int_equal(psm2_epid_nid(b.epid), INADDR_LOOPBACK);
    assert_int_not_equal(psm2_epid_context(a.epid), psm2_epid_context(b.epid));
}

TEST(errors_name_the_host_or_the_label)
{
    char label[] = "rank 12";
    uint64_t nids[] = { psm2_epid_nid(b.epid), psm2_epid_nid(b.epid) };
    ok(psm2_map_nid_hostname(2, nids, (const char *[]){ "replaced", "node%s7" }));
    psm2_error_register_handler(a.ep, note_error);
    gives(PSM2_PARAM_ERR,
          psm2_am_request_short(a_to_b, 0, nullptr, 99, nullptr, 0, 0, nullptr, nullptr));
    assert_contains(noted.cause, "node%s7");
    psm2_epaddr_setlabel(a_to_b, "replaced");
    psm2_epaddr_setlabel(a_to_b, label);
    label[0] = 0;
    gives(PSM2_PARAM_ERR,
          psm2_am_request_short(a_to_b, 0, nullptr, 99, nullptr, 0, 0, nullptr, nullptr));
    assert_contains(noted.cause, "rank 12");
    assert_contains(noted.cause, "99 arguments");
}

TEST(disconnect_ends_only_our_direction)
{
    psm2_epconn_t conn;
    psm2_error_t errors[] = { 7, 7, 7 };
    psm2_epaddr_t b_to_a = connect_to(b, a.epid), epaddrs[] = { a_to_b, b_to_a, a_to_b };
    psm2_epaddr_setctxt(a_to_b, &a);
    psm2_mq_req_t send = start_send(a, a_to_b, 1, LARGE);
    ok(psm2_ep_disconnect(a.ep, 3, epaddrs, (int[]){ 1, 0, 1 }, errors, 0));
    assert_true(!epaddrs[0] && epaddrs[1] && !epaddrs[2] && !errors[0] && errors[1] == 7);
    gives(PSM2_EPID_UNKNOWN, psm2_ep_epid_lookup2(a.ep, b.epid, &conn));
    gives(PSM2_EPID_UNKNOWN, psm2_ep_disconnect(a.ep, 1, &b_to_a, nullptr, errors, 0));

    assert_int_equal(complete(start_receive(b, 1, LARGE)).nbytes, LARGE);
    complete(send);
    send = start_send(b, b_to_a, 2, 8);
    ok(complete(start_receive(a, 2, 8)).error_code);
    complete(send);
    a_to_b = connect_to(a, b.epid);
    assert_null(psm2_epaddr_getctxt(a_to_b));
    transfer(8);
}

TEST(disconnecting_a_closed_peer_keeps_its_messages)
{
    psm2_error_t error;
    for (int unreceived = 0; unreceived < 2; unreceived++) {
        transfer(8);
        psm2_epaddr_t b_to_a = connect_to(b, a.epid);
        if (unreceived)
            ok(psm2_mq_send(a.mq, a_to_b, 0, 1, out, 8));
        ok(psm2_ep_close(a.ep, PSM2_EP_CLOSE_GRACEFUL, SEC));
        psm2_mq_tag_t tag = { .tag0 = 2 }, selector = { .tag0 = UINT32_MAX };
        while ((error = psm2_mq_iprobe2(b.mq, b_to_a, &tag, &selector, nullptr)) ==
               PSM2_MQ_INCOMPLETE)
            continue;
        gives(PSM2_EP_WAS_CLOSED, error);
        ok(psm2_ep_disconnect2(b.ep, 1, &b_to_a, nullptr, &error, PSM2_EP_DISCONNECT_FORCE, 0));
        a = open_side();
        a_to_b = connect_to(a, b.epid);
    }
    assert_int_equal(complete(start_receive(b, 1, 8)).nbytes, 8);
}

TEST(a_claimed_message_keeps_its_sender_after_a_disconnect)
{
    psm2_error_t error;
    psm2_mq_req_t claimed;
    psm2_mq_tag_t any = {};
    psm2_epid_t sender;
    transfer(8);
    psm2_epaddr_t b_to_a = connect_to(b, a.epid);
    ok(psm2_mq_send(a.mq, a_to_b, 0, 1, out, 8));
    ok(psm2_ep_close(a.ep, PSM2_EP_CLOSE_GRACEFUL, SEC));
    a.ep = nullptr;
    while (psm2_mq_improbe2(b.mq, b_to_a, &any, &any, &claimed, nullptr))
        continue;
    while (psm2_mq_iprobe2(b.mq, b_to_a, &any, &any, nullptr) == PSM2_MQ_INCOMPLETE)
        continue;
    ok(psm2_ep_disconnect(b.ep, 1, &b_to_a, nullptr, &error, 0));
    connect_to(b, open_side().epid);
    ok(psm2_mq_imrecv(b.mq, 0, in, 8, nullptr, &claimed));
    ok(psm2_epaddr_to_epid(complete(claimed).msg_peer, &sender));
    assert_int_equal(sender, a.epid);
}
