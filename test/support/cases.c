#include "test/support/cases.h"

enum { MAX_TESTS = 128 };

static struct CMUnitTest tests[MAX_TESTS];
static size_t test_count;

void cases_add(const char *name, CMUnitTestFunction run)
{
    assert_true(test_count < MAX_TESTS);
    tests[test_count++] = (struct CMUnitTest){ name, run };
}

int cases_run(const char *group, CMFixtureFunction set_up, CMFixtureFunction tear_down)
{
    for (size_t i = 0; i < test_count; i++) {
        tests[i].setup_func = set_up;
        tests[i].teardown_func = tear_down;
    }
    return _cmocka_run_group_tests(group, tests, test_count, nullptr, nullptr);
}
