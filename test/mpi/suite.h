/* Tests that every rank of an MPI job runs together. They use MPI alone, so they hold for any
 * implementation of it. A failed assertion aborts the job. */
#ifndef TEST_MPI_SUITE_H
#define TEST_MPI_SUITE_H

#include "base/compiler.h"
#include "test/support/pattern.h"
#include "test/support/random.h"
#include "test/support/unit.h"
#include <mpi.h>

enum { LARGE = 3 * MIB + 5 };

/* One size for each way in which a message may travel. */
static const int sizes[] = { 0, 1, 40, 700, 5000, 70001, LARGE };

extern int rank, ranks;
/* The neighbours in a ring of all ranks. */
extern int next, previous;
/* A new copy of MPI_COMM_WORLD for each test. */
extern MPI_Comm comm;
extern const char *program;

void suite_add(const char *group, const char *name, CMUnitTestFunction run);

#define TEST(group, name)                             \
    static void name(void **state);                   \
    [[gnu::constructor]] static void add_##name(void) \
    {                                                 \
        suite_add(#group, #name, name);               \
    }                                                 \
    static void name(void **state UNUSED)

/* A zeroed buffer, or one that holds a pattern. */
void *blank(size_t size);
void *stamped(size_t size, int stamp);
/* Checks the pattern and frees the buffer. */
void consume(void *bytes, size_t size, int stamp);

/* For a probe, whose status need not say whether the message was cancelled. */
void assert_envelope(const MPI_Status *status, int source, int tag, int bytes);
void assert_status(const MPI_Status *status, int source, int tag, int bytes);
void assert_class(int code, int class);

/* Sends every size to one rank and receives every size from another. */
void exchange_all_sizes(MPI_Comm with, int to, int from);

/* What a spawned process does. */
void serve_parent(MPI_Comm parent);

#endif
