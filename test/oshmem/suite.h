/* Tests that every PE of an OpenSHMEM job runs together. A failed assertion aborts the job. */
#ifndef TEST_OSHMEM_SUITE_H
#define TEST_OSHMEM_SUITE_H

#include "test/support/cases.h"
#include "test/support/pattern.h"
#include <shmem.h>

enum { LARGE = MIB + 5, MAX_PES = 64 };

struct symmetric {
    long flag, lock, counter;
    long longs[MAX_PES];
    unsigned ints[3];
    float real;
    char bytes[LARGE + 2];
};

/* Both are zero when a test begins. Each test runs twice, and the second time they change places,
 * so one is on the heap and the other is static data. */
extern struct symmetric *data, *other;

extern int me, pes;
/* The neighbours in a ring of all PEs. */
extern int next, previous;

/* The sum of all PEs' values. */
long total(long value);

static inline void assert_pattern(const void *bytes, size_t size, int stamp)
{
    assert_int_equal(pattern_span(bytes, size, (uint64_t)stamp), size);
}

#endif
