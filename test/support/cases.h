/* Tests that list themselves. */
#ifndef TEST_SUPPORT_CASES_H
#define TEST_SUPPORT_CASES_H

#include "base/compiler.h"
#include "test/support/unit.h"

#define TEST(name)                                    \
    static void name(void **state);                   \
    [[gnu::constructor]] static void add_##name(void) \
    {                                                 \
        cases_add(#name, name);                       \
    }                                                 \
    static void name(void **state UNUSED)

void cases_add(const char *name, CMUnitTestFunction run);
/* Runs each between the fixtures, which may be nullptr, and returns how many failed. */
int cases_run(const char *group, CMFixtureFunction set_up, CMFixtureFunction tear_down);

#endif
