/* skua-bench's word on a long run, by a clock that the test sets. */
#include "utils/bench/progress.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void assert_run_says(size_t total, nsec_t each, const char *expected)
{
    char text[256] = "";
    FILE *out = fmemopen(text, sizeof text, "w");
    struct progress progress = { .total = total, .start = 100 * SEC };
    for (size_t i = 1; i <= total; i++)
        progress_step(&progress, progress.start + i * each, out);
    fclose(out);
    assert_string_equal(text, expected);
}

static void a_short_run_is_silent(void **state)
{
    (void)state;
    assert_run_says(40, 100 * MSEC, "");
}

static void a_long_run_speaks_at_intervals_but_not_at_its_end(void **state)
{
    (void)state;
    assert_run_says(9, 2 * SEC,
                    "# 3 of 9 measurements done, about 12 s to go\n"
                    "# 6 of 9 measurements done, about 6 s to go\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_short_run_is_silent),
        cmocka_unit_test(a_long_run_speaks_at_intervals_but_not_at_its_end),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
