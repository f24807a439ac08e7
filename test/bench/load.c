/* The benchmarks' data check notices each way in which a transport can go wrong. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/compiler.h"
#include "utils/bench/measure.h"

enum { SIZE = 21, MESSAGES = 3, ALL = SIZE * MESSAGES };

static const struct test one_way = { .flow = FLOW_ONE_WAY, .window = MESSAGES };
static struct load sender, receiver;

static int open_both(UNUSED void **state)
{
    sender = receiver = (struct load){ .test = &one_way, .ranks = 2, .size = SIZE, .serial = 1 };
    receiver.rank = 1;
    load_open(&sender, true);
    load_open(&receiver, true);
    load_fill(&sender);
    return 0;
}

static int close_both(UNUSED void **state)
{
    load_close(&sender);
    load_close(&receiver);
    return 0;
}

static void deliver(void)
{
    memset(receiver.in, 0, ALL + 1);
    memcpy(receiver.in, sender.out, ALL);
}

static void right_data_passes_once(UNUSED void **state)
{
    deliver();
    assert_true(load_check(&receiver));
    assert_false(load_check(&receiver));
}

static void any_wrong_byte_or_overrun_fails(UNUSED void **state)
{
    for (size_t at = 0; at <= ALL; at++) {
        deliver();
        receiver.in[at] ^= 1;
        assert_false(load_check(&receiver));
    }
}

static void swapped_messages_fail(UNUSED void **state)
{
    deliver();
    memcpy(receiver.in, sender.out + SIZE, SIZE);
    memcpy(receiver.in + SIZE, sender.out, SIZE);
    assert_false(load_check(&receiver));
}

static void stale_data_fails(UNUSED void **state)
{
    deliver();
    receiver.serial++;
    assert_false(load_check(&receiver));
}

static void odd_sizes_get_odd_addresses(UNUSED void **state)
{
    assert_int_equal((uintptr_t)sender.out % 2, 1);
    assert_int_equal((uintptr_t)receiver.in % 2, 1);
}

static void numbers_are_read_strictly(UNUSED void **state)
{
    size_t number;
    assert_true(parse_number("20k", MAX_MESSAGE, &number));
    assert_int_equal(number, 20000);
    assert_true(parse_number("1Gi", MAX_MESSAGE, &number));
    assert_int_equal(number, MAX_MESSAGE);

    const char *wrong[] = { "", "k", "-1", " 1", "1x", "1.5", "2G", "18446744073709551617" };
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_false(parse_number(wrong[i], MAX_MESSAGE, &number));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(right_data_passes_once, open_both, close_both),
        cmocka_unit_test_setup_teardown(any_wrong_byte_or_overrun_fails, open_both, close_both),
        cmocka_unit_test_setup_teardown(swapped_messages_fail, open_both, close_both),
        cmocka_unit_test_setup_teardown(stale_data_fails, open_both, close_both),
        cmocka_unit_test_setup_teardown(odd_sizes_get_odd_addresses, open_both, close_both),
        cmocka_unit_test(numbers_are_read_strictly),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
