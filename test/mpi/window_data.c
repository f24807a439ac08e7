/* Windows: their memory, and puts and gets of every size and shape. */
#include "test/mpi/arena.h"

#include <stdio.h>

WINDOW_TEST(windows, every_size_is_put_and_got, LARGE + 4)
{
    MPI_Win_fence(MPI_MODE_NOPRECEDE, arena->win);
    for (int i = 0; i < (int)COUNT_OF(sizes); i++) {
        size_t size = (size_t)sizes[i];
        void *out = stamped(size, rank + i), *in = blank(size);
        MPI_Put(out, sizes[i], MPI_BYTE, next, at(arena, next, 3), sizes[i], MPI_BYTE, arena->win);
        MPI_Win_fence(0, arena->win);
        free(out);
        assert_int_equal(pattern_span(arena->mine + 3, size, (uint64_t)(previous + i)), size);
        assert_int_equal(arena->mine[2] | arena->mine[3 + size], 0);
        MPI_Get(in, sizes[i], MPI_BYTE, next, at(arena, next, 3), sizes[i], MPI_BYTE, arena->win);
        MPI_Win_fence(0, arena->win);
        consume(in, size, rank + i);
    }
}

WINDOW_TEST(windows, requests_and_local_flushes_give_buffers_back, LARGE)
{
    MPI_Win_lock_all(0, arena->win);
    for (int i = 0; i < 2 * (int)COUNT_OF(sizes); i++) {
        int size = sizes[i / 2];
        void *out = stamped((size_t)size, i), *in = blank((size_t)size);
        MPI_Aint there = at(arena, next, 0);
        MPI_Request request;
        if (i % 2) {
            MPI_Rput(out, size, MPI_BYTE, next, there, size, MPI_BYTE, arena->win, &request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        } else {
            MPI_Put(out, size, MPI_BYTE, next, there, size, MPI_BYTE, arena->win);
            MPI_Win_flush_local(next, arena->win);
        }
        memset(out, 0, (size_t)size);
        MPI_Win_flush(next, arena->win);
        if (i % 2) {
            MPI_Rget(in, size, MPI_BYTE, next, there, size, MPI_BYTE, arena->win, &request);
            for (int done = 0; !done;)
                MPI_Test(&request, &done, MPI_STATUS_IGNORE);
        } else {
            MPI_Get(in, size, MPI_BYTE, next, there, size, MPI_BYTE, arena->win);
            MPI_Win_flush_local_all(arena->win);
        }
        consume(in, (size_t)size, i);
        free(out);
    }
    MPI_Win_unlock_all(arena->win);
}

enum { MANY = 10000 };

WINDOW_TEST(windows, a_long_epoch_loses_nothing, MANY * sizeof(int))
{
    int *values = stamped(arena->size, rank);
    MPI_Win_fence(0, arena->win);
    for (size_t i = 0; i < MANY; i++)
        MPI_Put(&values[i], 1, MPI_INT, next, at(arena, next, i * sizeof(int)), 1, MPI_INT,
                arena->win);
    MPI_Win_fence(0, arena->win);
    assert_int_equal(pattern_span(arena->mine, arena->size, (uint64_t)previous), arena->size);
    free(values);
}

enum { INTS = 600, ROOM = 8 * INTS, SHAPES = 5 };

/* INTS ints within ROOM, from an anchor in its middle. */
struct shape {
    MPI_Datatype type;
    int count;
};

static struct shape make_shape(int which)
{
    struct shape shape = { .count = 1 };
    int lengths[INTS], places[INTS], blocks = 0;
    struct rng rng = rng_make(0);
    switch (which) {
    case 0:
        MPI_Type_contiguous(INTS, MPI_INT, &shape.type);
        break;
    case 1:
        MPI_Type_vector(INTS / 3, 3, 7, MPI_INT, &shape.type);
        break;
    case 2:
        MPI_Type_vector(INTS / 2, 2, -5, MPI_INT, &shape.type);
        break;
    case 3:
        MPI_Type_create_resized(MPI_INT, 0, 3 * sizeof(int), &shape.type);
        shape.count = INTS;
        break;
    default:
        for (int left = INTS, place = -2 * INTS; left; left -= lengths[blocks++]) {
            lengths[blocks] = (int)min_size((size_t)left, 1 + rng_below(&rng, 3));
            places[blocks] = place;
            place += lengths[blocks] + (int)rng_below(&rng, 3);
        }
        MPI_Type_indexed(blocks, lengths, places, MPI_INT, &shape.type);
    }
    MPI_Type_commit(&shape.type);
    return shape;
}

/* What a message from one shape to the other does. */
static void reshape(int *to, struct shape to_shape, const int *from, struct shape from_shape)
{
    MPI_Sendrecv(from + ROOM / 2, from_shape.count, from_shape.type, 0, 0, to + ROOM / 2,
                 to_shape.count, to_shape.type, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
}

static void move_between_shapes(struct arena *arena, struct shape here, struct shape there)
{
    int *out = stamped(arena->size, 1), *in = blank(arena->size);
    int *expected = blank(arena->size), *echo = blank(arena->size);
    MPI_Aint anchor = at(arena, next, arena->size / 2);
    reshape(expected, there, out, here);
    reshape(echo, here, out, here);
    memset(arena->mine, 0, arena->size);

    MPI_Win_fence(0, arena->win);
    MPI_Put(out + ROOM / 2, here.count, here.type, next, anchor, there.count, there.type,
            arena->win);
    MPI_Win_fence(0, arena->win);
    assert_memory_equal(arena->mine, expected, arena->size);
    MPI_Get(in + ROOM / 2, here.count, here.type, next, anchor, there.count, there.type,
            arena->win);
    MPI_Win_fence(0, arena->win);
    assert_memory_equal(in, echo, arena->size);

    memset(in, 0, arena->size);
    MPI_Get_accumulate(out + ROOM / 2, here.count, here.type, in + ROOM / 2, here.count, here.type,
                       next, anchor, there.count, there.type, MPI_SUM, arena->win);
    /* The operation must keep what it needs of them. */
    MPI_Type_free(&here.type);
    MPI_Type_free(&there.type);
    MPI_Win_fence(0, arena->win);
    for (size_t i = 0; i < ROOM; i++)
        expected[i] = (int)(2 * (unsigned)expected[i]);
    assert_memory_equal(arena->mine, expected, arena->size);
    assert_memory_equal(in, echo, arena->size);
    free(out);
    free(in);
    free(expected);
    free(echo);
}

WINDOW_TEST(windows, any_shape_meets_any_other, ROOM * sizeof(int))
{
    for (int i = 0; i < SHAPES * SHAPES; i++)
        move_between_shapes(arena, make_shape(i / SHAPES), make_shape(i % SHAPES));
}

TEST(windows, each_rank_has_its_own_size_and_unit)
{
    MPI_Win win;
    short *mine = nullptr, value = (short)(rank + 1);
    /* Rank 1 has no memory. */
    int unit = 2 * (rank + 1);
    MPI_Win_allocate(rank == 1 ? 0 : 4 * unit, unit, MPI_INFO_NULL, comm, &mine, &win);
    MPI_Win_fence(0, win);
    MPI_Put(&value, next != 1, MPI_SHORT, next, 3, next != 1, MPI_SHORT, win);
    MPI_Put(&value, 1, MPI_SHORT, MPI_PROC_NULL, 0, 1, MPI_SHORT, win);
    MPI_Win_fence(0, win);
    if (rank != 1)
        assert_int_equal(mine[3 * (rank + 1)], previous + 1);
    MPI_Win_free(&win);
}

static void share(MPI_Comm host, MPI_Info info)
{
    MPI_Win win;
    MPI_Aint size;
    /* Open MPI's own component counts the padding in. */
    size_t slack = info == MPI_INFO_NULL ? 0 : 64 * KIB;
    int me, neighbours, unit, *mine, *theirs, *end = nullptr;
    MPI_Comm_rank(host, &me);
    MPI_Comm_size(host, &neighbours);
    MPI_Win_allocate_shared(me * (MPI_Aint)sizeof(int), sizeof(int), info, host, &mine, &win);
    for (int i = 0; i < me; i++)
        mine[i] = me;
    MPI_Win_fence(0, win);
    for (int owner = 1; owner < neighbours; owner++, end = theirs + owner - 1) {
        MPI_Win_shared_query(win, owner, &size, &unit, &theirs);
        assert_in_range(size, (size_t)owner * sizeof(int), (size_t)owner * sizeof(int) + slack);
        assert_int_equal(unit, sizeof(int));
        assert_int_equal(theirs[owner - 1], owner);
        assert_true(owner == 1 || (theirs == end) == (info == MPI_INFO_NULL));
    }
    MPI_Win_shared_query(win, MPI_PROC_NULL, &size, &unit, &theirs);
    assert_in_range(size, neighbours > 1 ? sizeof(int) : 0, sizeof(int) + slack);
    MPI_Win_free(&win);
}

TEST(windows, shared_parts_follow_each_other_unless_told_apart)
{
    MPI_Comm host;
    MPI_Info apart;
    MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Info_create(&apart);
    MPI_Info_set(apart, "alloc_shared_noncontig", "true");
    share(host, MPI_INFO_NULL);
    share(host, apart);
    MPI_Info_free(&apart);
    MPI_Comm_free(&host);
}

TEST(windows, attached_memory_comes_and_goes_inside_an_epoch)
{
    enum { CELLS = 40 };
    MPI_Win win;
    MPI_Aint there;
    MPI_Datatype every_other;
    int cells[2 * CELLS] = {}, values[CELLS];
    MPI_Win_create_dynamic(MPI_INFO_NULL, comm, &win);
    MPI_Type_vector(CELLS, 1, 2, MPI_INT, &every_other);
    MPI_Type_commit(&every_other);
    MPI_Win_lock_all(0, win);
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < CELLS; i++) {
            MPI_Win_attach(win, &cells[2 * i + round], sizeof(int));
            values[i] = rank + i + round;
        }
        MPI_Get_address(&cells[round], &there);
        MPI_Sendrecv_replace(&there, 1, MPI_AINT, previous, 0, next, 0, comm, MPI_STATUS_IGNORE);
        MPI_Put(values, CELLS, MPI_INT, next, there, 1, every_other, win);
        MPI_Win_flush(next, win);
        MPI_Barrier(comm);
        for (int i = 0; i < CELLS; i++) {
            MPI_Win_detach(win, &cells[2 * i + round]);
            assert_int_equal(cells[2 * i + round], previous + i + round);
        }
    }
    MPI_Win_unlock_all(win);
    MPI_Type_free(&every_other);
    MPI_Win_free(&win);
}

TEST(windows, a_window_outlives_its_communicator_and_follows_its_ranks)
{
    MPI_Comm backwards;
    MPI_Win win;
    int mine = -1;
    MPI_Comm_split(comm, 0, -rank, &backwards);
    MPI_Win_create(&mine, sizeof mine, 1, MPI_INFO_NULL, backwards, &win);
    MPI_Comm_free(&backwards);
    MPI_Win_fence(0, win);
    MPI_Put(&rank, 1, MPI_INT, ranks - 1 - next, 0, 1, MPI_INT, win);
    MPI_Win_fence(0, win);
    assert_int_equal(mine, previous);
    MPI_Win_free(&win);
}

TEST(windows, a_window_may_be_left_to_finalize)
{
    static int kept;
    MPI_Win left;
    assert_int_equal(MPI_Win_create(&kept, sizeof kept, 1, MPI_INFO_NULL, comm, &left),
                     MPI_SUCCESS);
}

TEST(window_limits, displacements_pass_4_gib)
{
    const MPI_Aint words = (MPI_Aint)5 * KIB * MIB / 8;
    int64_t *mine, value = rank + 1, old = -1;
    MPI_Win win;
    MPI_Win_allocate(8 * words, 8, MPI_INFO_NULL, comm, &mine, &win);
    mine[words - 1] = 0;
    MPI_Win_fence(0, win);
    MPI_Put(&value, 1, MPI_INT64_T, next, words - 2, 1, MPI_INT64_T, win);
    MPI_Fetch_and_op(&value, &old, MPI_INT64_T, next, words - 1, MPI_SUM, win);
    MPI_Win_fence(0, win);
    assert_int_equal(old, 0);
    assert_int_equal(mine[words - 2], previous + 1);
    assert_int_equal(mine[words - 1], previous + 1);
    MPI_Win_free(&win);
}

/* The script lowers the limit on open files below this. */
TEST(window_limits, windows_outnumber_file_descriptors)
{
    enum { WINDOWS = 400 };
    struct arena arenas[WINDOWS];
    for (int i = 0; i < WINDOWS; i++)
        arenas[i] = arena_open(i % 4 ? MPI_WIN_FLAVOR_ALLOCATE : MPI_WIN_FLAVOR_SHARED, 8);
    for (int i = 0; i < WINDOWS; i++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, arenas[i].win);
        assert_int_equal(fetch_and(MPI_SUM, i, &arenas[i], next, 0), 0);
        assert_int_equal(get_word(&arenas[i], next, 0), i);
        MPI_Win_unlock(next, arenas[i].win);
    }
    FILE *file = tmpfile();
    assert_non_null(file);
    fclose(file);
    for (int i = 0; i < WINDOWS; i++)
        arena_close(&arenas[i]);
}
