/* Has callgrind write the instructions of one burst of operations to a file, under a name. */
#ifndef TEST_COST_COUNT_H
#define TEST_COST_COUNT_H

#include "base/compiler.h"
#include <valgrind/callgrind.h>

enum { BURST = 32, ROUNDS = 40 };

#define COUNT(name, statement)         \
    do {                               \
        CALLGRIND_ZERO_STATS;          \
        statement;                     \
        CALLGRIND_DUMP_STATS_AT(name); \
    } while (0)

/* NOLINTNEXTLINE(bugprone-macro-parentheses): it is a statement. */
#define COUNT_EACH(name, statement) COUNT(name, for (int i = 0; i < BURST; i++) statement)

#endif
