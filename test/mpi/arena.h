/* A window of any flavour over comm, with a zeroed part of one size on each rank. */
#ifndef TEST_MPI_ARENA_H
#define TEST_MPI_ARENA_H

#include "test/mpi/suite.h"

struct arena {
    MPI_Win win;
    int flavor;
    size_t size;
    char *mine;
    MPI_Aint *starts; /* The displacement of each rank's part. The unit is a byte. */
};

struct arena arena_open(int flavor, size_t size);
void arena_close(struct arena *arena);

/* Runs a test on each flavour that the job allows. */
void on_each_flavor(void (*test)(struct arena *arena), size_t size);

#define WINDOW_TEST(group, name, size)          \
    static void name##_on(struct arena *arena); \
    TEST(group, name)                           \
    {                                           \
        on_each_flavor(name##_on, size);        \
    }                                           \
    static void name##_on(struct arena *arena)

static inline MPI_Aint at(const struct arena *arena, int owner, size_t offset)
{
    return arena->starts[owner] + (MPI_Aint)offset;
}

/* Inside MPI_Win_lock_all: afterwards every rank sees what all have done. */
void arena_settle(const struct arena *arena);

/* These flush. */
int64_t fetch_and(MPI_Op op, int64_t operand, const struct arena *arena, int owner, size_t offset);
int64_t get_word(const struct arena *arena, int owner, size_t offset);
void put_word(int64_t value, const struct arena *arena, int owner, size_t offset);

bool is_one_host(void);
MPI_Group group_of(int count, const int *members);

#endif
