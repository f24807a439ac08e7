/* Settings, messages and counters: what a user sees of the inside. */
#include "test/messaging/letter.h"

static const char *refusal_of(const char *name, const char *value)
{
    skua_ep *ep;
    setenv(name, value, true);
    assert_err(skua_ep_open(&(skua_ep_opts){ sizeof(skua_ep_opts), .devices = "self" }, &ep),
               SKUA_ERR_ARGUMENT);
    unsetenv(name);
    assert_contains(skua_last_error(), name);
    assert_null(strchr(skua_last_error(), '\n'));
    return skua_last_error();
}

TEST(mistyped_value_is_refused_with_the_nearest_valid_one, ONCE)
{
    assert_contains(refusal_of("SKUA_BULK", "straem"), "straem");
    assert_contains(refusal_of("SKUA_BULK", "straem"), "stream");
    assert_contains(refusal_of("SKUA_BULK", "dierct"), "direct");
    assert_contains(refusal_of("SKUA_DEVICES", "self,smh"), "shm");
    refusal_of("SKUA_STATS", "perhaps");
}

TEST(numbers_are_checked, ONCE)
{
    static const char *const bad[] = { "-1", "ten", "10x", "1.5", "99999999999999999999999" };
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_contains(refusal_of("SKUA_SPIN_USEC", bad[i]), bad[i]);
}

TEST(long_value_is_refused, ONCE)
{
    static char value[100000];
    memset(value, 's', sizeof value - 1);
    refusal_of("SKUA_BULK", value);
    refusal_of("SKUA_DEVICES", value);
}

TEST(mistyped_name_draws_a_warning_with_the_nearest_valid_one, ONCE)
{
    setenv("SKUA_DEVICE", "shm", true);
    capture_stderr();
    node_open();
    const char *warning = captured_stderr();
    assert_contains(warning, "SKUA_DEVICES");
    assert_null(strstr(warning, "SKUA_STATS"));
}

TEST(every_setting_is_described_and_takes_its_initial_value, ONCE)
{
    skua_setting setting;
    size_t count = 0;
    for (; skua_setting_at(count, &setting); count++) {
        assert_memory_equal(setting.name, "SKUA_", 5);
        assert_true(strlen(setting.help) > 0);
        const char *name = setting.name, *initial = setting.initial;
        setenv(name, "other", true);
        assert_true(skua_setting_at(count, &setting));
        assert_string_equal(setting.value, "other");
        unsetenv(name);
        assert_true(skua_setting_at(count, &setting));
        assert_string_equal(setting.value, initial);
        if (strcmp(name, "SKUA_DEVICES") != 0)
            setenv(name, initial, true);
    }
    assert_true(count >= 4);
    capture_stderr();
    assert_ok(node_close(node_open(), 0));
    assert_string_equal(captured_stderr(), "");
}

TEST(devices_variable_overrides_the_option, ONCE)
{
    setenv("SKUA_DEVICES", "self,shm", true);
    struct node *a = node_open(), *b = node_open();
    assert_string_equal(skua_epaddr_transport(dial(a, a)), "self");
    assert_string_equal(skua_epaddr_transport(dial(a, b)), "shm");
}

TEST(first_device_that_reaches_a_peer_is_used, ONCE)
{
    setenv("SKUA_DEVICES", "self,rough,shm", true);
    struct node *a = node_open(), *b = node_open();
    setenv("SKUA_DEVICES", "shm", true);
    struct node *c = node_open();
    assert_string_equal(skua_epaddr_transport(dial(a, b)), "rough");
    assert_string_equal(skua_epaddr_transport(dial(a, c)), "shm");
    settle(a, dial(a, b));
    settle(a, dial(a, c));
}

TEST(options_carry_their_size, ONCE)
{
    skua_ep *ep;
    assert_err(skua_ep_open(&(skua_ep_opts){ .size = 0 }, &ep), SKUA_ERR_ARGUMENT);
    setenv("SKUA_DEVICES", "self", true);
    assert_ok(skua_ep_open(nullptr, &ep));
    assert_ok(skua_ep_close(ep, 0));
}

TEST(errors_go_to_stderr_when_nobody_listens, ONCE)
{
    skua_ep *ep;
    skua_addr addr;
    skua_epaddr *self;
    assert_ok(skua_ep_open(&(skua_ep_opts){ sizeof(skua_ep_opts), .devices = "self" }, &ep));
    skua_ep_address(ep, &addr);
    assert_ok(skua_connect(ep, &addr, &self));
    capture_stderr();
    skua_am_request(self, &(skua_am){ .handler = 123 });
    while (skua_poll(ep))
        continue;
    assert_contains(captured_stderr(), "123");
    assert_ok(skua_ep_close(ep, SKUA_FOREVER));
}

TEST(each_error_has_its_own_phrase, ONCE)
{
    for (int i = SKUA_OK; i <= SKUA_ERR_NO_REPLY; i++)
        for (int j = -1; j < i; j++)
            assert_string_not_equal(skua_strerror((skua_err)i), skua_strerror((skua_err)j));
}

static void count_fact(void *context, const char *name, const char *value, bool usable UNUSED)
{
    assert_true(name[0] && value[0]);
    ++*(unsigned *)context;
}

TEST(transports_are_listed_and_described, ONCE)
{
    unsigned facts = 0;
    assert_string_equal(skua_transport_at(0), "self");
    assert_string_equal(skua_transport_at(1), "shm");
    assert_null(skua_transport_at(100));
    setenv("SKUA_DEVICES", "self", true);
    assert_ok(skua_transport_describe("shm", count_fact, &facts));
    assert_true(facts > 0);
    assert_err(skua_transport_describe("pigeon", count_fact, &facts), SKUA_ERR_ARGUMENT);
}

TEST(counters_follow_traffic, ANY)
{
    struct pair pair = pair_open();
    uint64_t sent = counter_sum(pair.a, "sent"), received = counter_sum(pair.b, "received");
    for (unsigned i = 0; i < 100; i++)
        pass_letter(&pair, numbered(i, 8));
    assert_true(counter_sum(pair.a, "sent") >= sent + 100);
    assert_true(counter_sum(pair.b, "received") >= received + 100);
}

TEST(stats_are_printed_at_close, ANY)
{
    setenv("SKUA_STATS", "1", true);
    pair_open();
    capture_stderr();
    close_all_nodes();
    assert_contains(captured_stderr(), row->transport);
}

TEST(options_stand_in_for_settings_that_the_environment_lacks, ONCE)
{
    static const char *const settings[] = { "SKUA_DEVICES=self", "SKUA_STATS=perhaps", nullptr };
    skua_ep_opts opts = { .size = sizeof opts, .settings = settings };
    skua_ep *ep;
    assert_err(skua_ep_open(&opts, &ep), SKUA_ERR_ARGUMENT);
    assert_contains(skua_last_error(), "SKUA_STATS=perhaps");
    setenv("SKUA_STATS", "0", true);
    assert_ok(skua_ep_open(&opts, &ep));
    assert_ok(skua_ep_close(ep, 0));
}
