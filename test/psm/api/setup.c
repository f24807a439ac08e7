/* Start-up, endpoints, errors, options and variables. */
#include "test/psm/api/suite.h"

#include <stdio.h>
#include <unistd.h>

TEST(init_is_counted_and_tells_its_version)
{
    int major = PSM2_VERNO_COMPAT_MAJOR, minor = 0;
    ok(psm2_init(&major, &minor));
    assert_int_equal(major << 8 | minor, PSM2_VERNO);
    gives(PSM2_INIT_BAD_API_VERSION, psm2_init(&(int){ 3 }, &minor));
    gives(PSM2_PARAM_ERR, psm2_init(nullptr, nullptr));
    ok(psm2_finalize());
    transfer(8);
    assert_int_equal(psm2_get_capability_mask(~0ULL), PSM2_MULTI_EP_CAP | PSM2_LIB_REFCOUNT_CAP);
    assert_int_equal(psm2_get_capability_mask(PSM2_MULTI_EP_CAP), PSM2_MULTI_EP_CAP);
}

TEST(open_takes_default_or_zeroed_options)
{
    struct psm2_ep_open_opts opts = {};
    struct side c;
    uint32_t units = 0;
    ok(psm2_ep_open(job_key, &opts, &c.ep, &c.epid));
    ok(psm2_ep_open_opts_get_defaults(&opts));
    assert_int_equal(opts.unit, -1);
    ok(psm2_ep_open(job_key, &opts, &c.ep, &c.epid));
    gives(PSM2_PARAM_ERR, psm2_ep_open(job_key, nullptr, nullptr, nullptr));
    ok(psm2_ep_num_devunits(&units));
    assert_int_equal(units, 1);
}

TEST(query_lists_open_endpoints_oldest_first)
{
    psm2_uuid_t other;
    psm2_uuid_generate(other);
    assert_memory_not_equal(other, job_key, sizeof other);
    for (size_t i = 0; i < sizeof job_key; i++)
        job_key[i] = (uint8_t)(i * 0x11);
    struct side c = open_side();
    psm2_epinfo_t infos[4];
    int count = 1;
    ok(psm2_ep_query(&count, infos));
    assert_true(count == 1 && infos[0].ep == a.ep);

    ok(psm2_ep_close(a.ep, PSM2_EP_CLOSE_FORCE, 0));
    gives(PSM2_EP_WAS_CLOSED, psm2_ep_close(a.ep, PSM2_EP_CLOSE_FORCE, 0));
    count = 4;
    ok(psm2_ep_query(&count, infos));
    assert_true(count == 2 && infos[0].ep == b.ep && infos[1].epid == c.epid);
    assert_memory_equal(infos[1].uuid, job_key, sizeof job_key);
    assert_string_equal(infos[1].uuid_str, "00112233-4455-6677-8899-aabbccddeeff");

    ok(psm2_ep_close(b.ep, PSM2_EP_CLOSE_GRACEFUL, 0));
    ok(psm2_ep_close(c.ep, PSM2_EP_CLOSE_GRACEFUL, -1));
    gives(PSM2_EP_WAS_CLOSED, psm2_ep_query(&count, infos));
    gives(PSM2_PARAM_ERR, psm2_ep_query(&(int){}, infos));
}

TEST(a_close_that_times_out_leaves_the_endpoint_open)
{
    psm2_error_register_handler(a.ep, PSM2_ERRHANDLER_DEFAULT);
    psm2_mq_req_t send = start_send(a, a_to_b, 1, LARGE);
    gives(PSM2_EP_CLOSE_TIMEOUT, psm2_ep_close(a.ep, PSM2_EP_CLOSE_GRACEFUL, 10 * MSEC));
    assert_int_equal(complete(start_receive(b, 1, LARGE)).nbytes, LARGE);
    complete(send);
    start_send(a, a_to_b, 2, LARGE);
    start_receive(a, 3, 8);
    ok(psm2_ep_close(a.ep, PSM2_EP_CLOSE_FORCE, 0));
}

TEST(what_was_sent_outlives_its_sender)
{
    transfer(8);
    ok(psm2_mq_send(a.mq, a_to_b, 0, 1, out, 1000));
    ok(psm2_mq_finalize(a.mq));
    ok(psm2_ep_close(a.ep, PSM2_EP_CLOSE_GRACEFUL, SEC));
    a.ep = nullptr;
    ok(complete(start_receive(b, 1, 1000)).error_code);
    assert_memory_equal(in, out, 1000);
}

static psm2_error_t forgive(psm2_ep_t ep UNUSED, psm2_error_t error UNUSED,
                            const char *cause UNUSED, psm2_error_token_t token UNUSED)
{
    return PSM2_OK;
}

TEST(error_handlers_are_inherited_and_decide_the_result)
{
    psm2_epconn_t conn;
    ok(psm2_error_register_handler(nullptr, note_error));
    gives(PSM2_EPID_UNKNOWN, psm2_ep_epid_lookup2(a.ep, 5, &conn));
    assert_int_equal(noted.count, 0);
    struct side c = open_side();
    gives(PSM2_EPID_UNKNOWN, psm2_ep_epid_lookup2(c.ep, 5, &conn));
    assert_true(noted.count == 1 && noted.ep == c.ep);
    assert_contains(noted.cause, "epid 0x5");
    gives(PSM2_EPID_UNKNOWN, psm2_ep_epid_lookup(5, &conn));
    assert_true(noted.count == 2 && !noted.ep);
    ok(psm2_error_register_handler(c.ep, forgive));
    ok(psm2_ep_epid_lookup2(c.ep, 5, &conn));
}

static psm2_error_t defer(psm2_ep_t ep UNUSED, psm2_error_t error UNUSED, const char *cause UNUSED,
                          psm2_error_token_t token)
{
    return psm2_error_defer(token);
}

TEST(the_default_handler_and_defer_end_the_process)
{
    psm2_ep_errhandler_t handlers[] = { PSM2_ERRHANDLER_DEFAULT, defer };
    for (size_t i = 0; i < COUNT_OF(handlers); i++) {
        capture_stderr();
        pid_t child = fork();
        if (child == 0) {
            psm2_error_register_handler(nullptr, handlers[i]);
            psm2_mq_getopt(a.mq, 0x777, &(uint32_t){});
            _exit(EXIT_SUCCESS);
        }
        int status = exit_status_of(child);
        const char *log = captured_stderr();
        assert_contains(log, "no option 0x777");
        assert_int_equal(status, 255);
    }
}

TEST(every_error_has_a_phrase)
{
    static const int ranges[][2] = { { 0, 1 },   { 3, 13 },  { 20, 28 }, { 40, 41 },
                                     { 43, 51 }, { 60, 61 }, { 70, 71 } };
    const char *unknown = psm2_error_get_string((psm2_error_t)-1);
    assert_string_equal(psm2_error_get_string(PSM2_ERROR_LAST), unknown);
    for (size_t i = 0; i < COUNT_OF(ranges); i++)
        for (int error = ranges[i][0]; error <= ranges[i][1]; error++)
            assert_string_not_equal(psm2_error_get_string((psm2_error_t)error), unknown);
}

static uint64_t option(psm2_component_t component, const void *object, int name)
{
    uint64_t value = 0;
    ok(psm2_getopt(component, object, name, &value, &(uint64_t){ sizeof value }));
    return value;
}

TEST(options_are_kept_and_checked)
{
    ok(psm2_setopt(PSM2_COMPONENT_CORE, a_to_b, PSM2_CORE_OPT_EP_CTXT, &a, sizeof(void *)));
    assert_ptr_equal(psm2_epaddr_getctxt(a_to_b), &a);
    assert_ptr_equal(option(PSM2_COMPONENT_CORE, a_to_b, PSM2_CORE_OPT_EP_CTXT), &a);

    ok(psm2_setopt(PSM2_COMPONENT_IB, a.ep, PSM2_IB_OPT_DF_SL, &(uint8_t){ 3 }, 1));
    ok(psm2_setopt(PSM2_COMPONENT_IB, a_to_b, PSM2_IB_OPT_EP_SL, &(uint8_t){ 4 }, 1));
    assert_int_equal(option(PSM2_COMPONENT_IB, connect_to(a, a.epid), PSM2_IB_OPT_EP_SL), 3);
    assert_int_equal(option(PSM2_COMPONENT_IB, a_to_b, PSM2_IB_OPT_EP_SL), 4);
    gives(PSM2_PARAM_ERR,
          psm2_setopt(PSM2_COMPONENT_IB, a.ep, PSM2_IB_OPT_DF_SL, &(uint8_t){ 32 }, 1));

    uint32_t value = 9;
    struct psm2_optkey keys[] = { { PSM2_MQ_MAX_SYSBUF_MBYTES, &value }, { 0x777, &value } };
    gives(PSM2_PARAM_ERR, psm2_mq_init(a.ep, 0, keys, 2, &a.mq));
    assert_int_equal(option(PSM2_COMPONENT_MQ, a.mq, PSM2_MQ_MAX_SYSBUF_MBYTES), 9);

    uint64_t size = 1;
    gives(PSM2_PARAM_ERR,
          psm2_getopt(PSM2_COMPONENT_AM, nullptr, PSM2_AM_MAX_NARGS, &value, &size));
    assert_int_equal(size, sizeof value);
    gives(PSM2_OPT_READONLY, psm2_setopt(PSM2_COMPONENT_AM, nullptr, PSM2_AM_MAX_NARGS, &value, 4));
    gives(PSM2_PARAM_ERR,
          psm2_getopt(PSM2_COMPONENT_IB, nullptr, PSM2_IB_OPT_DF_SL, &value, &size));
    gives(PSM2_PARAM_ERR, psm2_getopt(9, a.ep, PSM2_IB_OPT_DF_SL, &value, &size));
}

TEST(the_debug_mask_traces_connects)
{
    ok(psm2_setopt(PSM2_COMPONENT_CORE, nullptr, PSM2_CORE_OPT_DEBUG, &(unsigned){ 3 }, 4));
    assert_int_equal(option(PSM2_COMPONENT_CORE, nullptr, PSM2_CORE_OPT_DEBUG), 3);
    capture_stderr();
    connect_to(b, a.epid);
    setenv("PSM2_TRACEMASK", "0x1", 1);
    start_library();
    connect_to(b, b.epid);
    const char *log = captured_stderr();
    assert_contains(log, "by shm");
    assert_null(strstr(log, "by self"));
    ok(psm2_finalize());
}

static uint32_t answer(psm2_info_query_t query, size_t nargs, psm2_info_query_arg_t *args)
{
    uint32_t value = 12345;
    ok(psm2_info_query(query, &value, nargs, args));
    return value;
}

TEST(info_queries_are_answered)
{
    psm2_info_query_arg_t unit[] = { { .unit = 0 }, { .port = 1 } }, absent[] = { { .unit = 1 } };
    psm2_info_query_arg_t peer[] = { { .mq = a.mq }, { .epaddr = a_to_b }, { .length = 8 } };
    assert_int_equal(answer(PSM2_INFO_QUERY_NUM_UNITS, 0, nullptr), 1);
    assert_int_equal(answer(PSM2_INFO_QUERY_NUM_PORTS, 0, nullptr), 1);
    assert_int_equal(answer(PSM2_INFO_QUERY_UNIT_STATUS, 1, unit), 1);
    assert_int_equal(answer(PSM2_INFO_QUERY_UNIT_STATUS, 1, absent), 0);
    assert_int_equal(answer(PSM2_INFO_QUERY_UNIT_PORT_STATUS, 2, unit), 1);
    assert_int_equal(answer(PSM2_INFO_QUERY_NUM_FREE_CONTEXTS, 1, unit), 1024);
    assert_int_equal(answer(PSM2_INFO_QUERY_NUM_CONTEXTS, 1, absent), 0);
    assert_int_equal(answer(PSM2_INFO_QUERY_CONFIG, 2, peer), PSM2_INFO_QUERY_CONFIG_AMSH);
    assert_int_equal(answer(PSM2_INFO_QUERY_MTU, 2, peer), 8128);
    assert_int_equal(answer(PSM2_INFO_QUERY_LINK_SPEED, 2, peer), 0);
    assert_int_equal(answer(PSM2_INFO_QUERY_FEATURE_MASK, 0, nullptr), 0);

    char text[8];
    ok(psm2_info_query(PSM2_INFO_QUERY_DEVICE_NAME, text, 3, peer));
    assert_string_equal(text, "shm");
    ok(psm2_info_query(PSM2_INFO_QUERY_NETWORK_TYPE, text, 1, &peer[2]));
    assert_string_equal(text, "Skua");
    peer[2].length = 3;
    gives(PSM2_PARAM_ERR, psm2_info_query(PSM2_INFO_QUERY_DEVICE_NAME, text, 3, peer));
    ok(psm2_mq_setopt(a.mq, PSM2_MQ_RNDV_SHM_SZ, &(uint32_t){ 555 }));
    peer[2].mstq = PSM2_INFO_QUERY_THRESH_AMSH_START;
    assert_int_equal(answer(PSM2_INFO_QUERY_THRESH, 3, peer), 555);
    gives(PSM2_PARAM_ERR, psm2_info_query(PSM2_INFO_QUERY_NUM_UNITS, text, 1, unit));
    gives(PSM2_IQ_INVALID_QUERY, psm2_info_query(PSM2_INFO_QUERY_LAST, text, 0, nullptr));
}

TEST(the_device_list_is_honoured)
{
    psm2_error_t errors[2];
    psm2_epaddr_t epaddrs[2];
    setenv("PSM2_DEVICES", "Self", 1);
    struct side c = open_side();
    psm2_epid_t epids[] = { a.epid, c.epid };
    gives(PSM2_EPID_UNREACHABLE, psm2_ep_connect(c.ep, 2, epids, nullptr, errors, epaddrs, 0));
    assert_true(errors[0] == PSM2_EPID_UNREACHABLE && !epaddrs[0] && !errors[1] && epaddrs[1]);

    setenv("PSM2_DEVICES", "amsh, shmem,self", 1);
    b = open_side();
    a_to_b = connect_to(a, b.epid);
    transfer(8);
}

TEST(a_bad_variable_is_named)
{
    static const char *const cases[][2] = {
        { "PSM2_MQ_RNDV_SHM_THRESH", "big" },
        { "PSM2_MQ_RNDV_HFI_THRESH", "4294967296" },
        { "PSM2_CLOSE_TIMEOUT", "-1" },
        { "PSM2_DEVICES", "self,sm" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct side c;
        setenv(cases[i][0], cases[i][1], 1);
        capture_stderr();
        psm2_error_t error = psm2_ep_open(job_key, nullptr, &c.ep, &c.epid);
        const char *log = captured_stderr();
        assert_contains(log, cases[i][0]);
        gives(PSM2_PARAM_ERR, error);
        unsetenv(cases[i][0]);
    }
}

TEST(variables_set_thresholds_and_print_statistics)
{
    setenv("PSM2_MQ_RNDV_SHM_THRESH", "100", 1);
    setenv("PSM2_MQ_RNDV_HFI_THRESH", "0x200", 1);
    setenv("PSM2_MQ_PRINT_STATS", "-1", 1);
    setenv("PSM_MQ_RNDV_SHM_THRESH", "not this library's", 1);
    a = open_side();
    assert_int_equal(option(PSM2_COMPONENT_MQ, a.mq, PSM2_MQ_RNDV_SHM_SZ), 100);
    assert_int_equal(option(PSM2_COMPONENT_MQ, a.mq, PSM2_MQ_RNDV_HFI_SZ), 0x200);
    a_to_b = connect_to(a, b.epid);
    transfer(33);
    capture_stderr();
    ok(psm2_mq_finalize(a.mq));
    const char *log = captured_stderr();
    assert_contains(log, "sent 1 eager messages (33 B)");
}

TEST(the_close_timeout_can_be_overridden)
{
    setenv("PSM2_CLOSE_TIMEOUT", "1", 1);
    a = open_side();
    start_send(a, connect_to(a, b.epid), 1, LARGE);
    gives(PSM2_EP_CLOSE_TIMEOUT, psm2_ep_close(a.ep, PSM2_EP_CLOSE_GRACEFUL, INT64_MAX));
    ok(psm2_ep_close(a.ep, PSM2_EP_CLOSE_FORCE, 0));
}
