/* libpsm_infinipath, in a process that is also using libpsm2. */
#include "test/psm/api/suite.h"

#include <psm_am.h>
#include <psm_mq.h>

static struct {
    psm_ep_t ep;
    psm_mq_t mq;
    psm_epid_t epid;
    psm_epaddr_t other;
} sides[2];

static void open_both(void)
{
    int major = PSM_VERNO_MAJOR, minor = 0;
    psm_uuid_t key;
    struct psm_ep_open_opts opts;
    psm_error_t error;
    ok(psm_init(&major, &minor));
    assert_int_equal(major << 8 | minor, PSM_VERNO);
    psm_uuid_generate(key);
    ok(psm_ep_open_opts_get_defaults(&opts));
    for (int i = 0; i < 2; i++) {
        ok(psm_ep_open(key, &opts, &sides[i].ep, &sides[i].epid));
        ok(psm_mq_init(sides[i].ep, PSM_MQ_ORDERMASK_ALL, nullptr, 0, &sides[i].mq));
    }
    for (int i = 0; i < 2; i++)
        ok(psm_ep_connect(sides[i].ep, 1, &sides[!i].epid, nullptr, &error, &sides[i].other, 0));
}

static void poll_sides(void)
{
    psm_poll(sides[0].ep);
    psm_poll(sides[1].ep);
}

TEST(psm1_shares_no_state_with_psm2)
{
    psm_epinfo_t infos[4];
    int count = COUNT_OF(infos);
    psm2_error_register_handler(nullptr, note_error);
    ok(psm_setopt(PSM_COMPONENT_CORE, nullptr, PSM_CORE_OPT_DEBUG, &(unsigned){ 1 }, 4));
    gives(PSM_INIT_NOT_INIT, psm_ep_query(&count, infos));
    gives(PSM_INIT_BAD_API_VERSION, psm_init(&(int){ 2 }, &(int){ 2 }));
    assert_int_equal(noted.count, 0);

    setenv("PSM2_DEVICES", "not this library's", 1);
    setenv("PSM_MQ_RNDV_IPATH_THRESH", "123", 1);
    open_both();
    uint32_t threshold;
    ok(psm_mq_getopt(sides[0].mq, PSM_MQ_RNDV_IPATH_SZ, &threshold));
    assert_int_equal(threshold, 123);
    ok(psm_ep_query(&count, infos));
    assert_true(count == 2 && infos[1].ep == sides[1].ep && infos[1].epid == sides[1].epid);
    assert_int_equal(strlen(infos[1].uuid_str), 36);
    ok(psm_finalize());
    transfer(8);
}

TEST(psm1_honours_its_device_list)
{
    psm_ep_t ep;
    psm_epid_t epid;
    psm_error_t error;
    psm_epaddr_t epaddr;
    open_both();
    psm_epinfo_t info;
    ok(psm_ep_query(&(int){ 1 }, &info));
    setenv("PSM_DEVICES", "self", 1);
    ok(psm_ep_open(info.uuid, nullptr, &ep, &epid));
    gives(PSM_EPID_UNREACHABLE, psm_ep_connect(ep, 1, &info.epid, nullptr, &error, &epaddr, 0));
    ok(psm_finalize());
}

TEST(psm1_moves_tagged_messages_beside_psm2)
{
    static unsigned char received[LARGE];
    psm_mq_req_t send, receive;
    psm_mq_status_t status;
    open_both();
    ok(psm_mq_isend(sides[0].mq, sides[0].other, 0, 1ULL << 63, out, LARGE, nullptr, &send));
    while (psm_mq_iprobe(sides[1].mq, 0, 0, &status))
        poll_sides();
    assert_int_equal(status.msg_length, LARGE);
    ok(psm_mq_irecv(sides[1].mq, 0, 1, 0, received, LARGE, &a, &receive));
    transfer(LARGE);
    while (psm_mq_test(&receive, &status))
        poll_sides();
    assert_true(status.msg_tag == 1ULL << 63 && status.nbytes == LARGE && status.context == &a);
    assert_memory_equal(received, out, LARGE);
    ok(psm_mq_wait(&send, nullptr));
    ok(psm_finalize());
}

static int replies;

static int answer(psm_am_token_t token, psm_epaddr_t from, psm_amarg_t *args, int nargs,
                  void *payload, uint32_t length)
{
    assert_int_equal(nargs, 8);
    assert_true(args[7].u32w0 == 7 && args[7].u32w1 == 70);
    assert_int_equal(length, 2048);
    assert_memory_equal(payload, out, length);
    if (from == sides[1].other)
        return psm_am_reply_short(token, 0, args, nargs, payload, length, 0, nullptr, nullptr);
    assert_ptr_equal(from, sides[0].other);
    return ++replies;
}

TEST(psm1_handlers_get_the_sender_and_eight_arguments)
{
    struct psm_am_parameters limits;
    psm_am_handler_fn_t handlers[256];
    int indices[256];
    open_both();
    ok(psm_am_get_parameters(sides[0].ep, &limits, sizeof limits, &(size_t){}));
    assert_true(limits.max_handlers == 256 && limits.max_nargs == 8);
    for (size_t i = 0; i < COUNT_OF(handlers); i++)
        handlers[i] = answer;
    for (int i = 0; i < 2; i++)
        ok(psm_am_register_handlers(sides[i].ep, handlers, 256, indices));
    assert_true(indices[0] == 0 && indices[255] == 255);

    psm_amarg_t args[8] = { [7].u64 = 7ULL << 32 | 70 };
    ok(psm_am_request_short(sides[0].other, 255, args, 8, out, limits.max_request_short, 0, nullptr,
                            nullptr));
    while (!replies)
        poll_sides();
    ok(psm_finalize());
}
