/* Assertions on calls that return a skua_err. */
#ifndef TEST_TOOLS_UNIT_H
#define TEST_TOOLS_UNIT_H

#include "base/compiler.h"
#include "test/support/unit.h"
#include <skua.h>

#define assert_ok(call) assert_int_equal(call, SKUA_OK)

#define assert_refused(call, err, phrase)           \
    do {                                            \
        assert_int_equal(call, err);                \
        assert_contains(skua_last_error(), phrase); \
    } while (0)

#endif
