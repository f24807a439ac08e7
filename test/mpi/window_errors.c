/* Windows: what MPI leaves undefined, and Skua answers with an error. */
#include "test/mpi/arena.h"

#include <stdio.h>
#include <unistd.h>

enum { SIZE = 64, WORD = sizeof(int64_t) };

/* The error of an operation, which in a dynamic window only the flush can know. */
static int outcome(int error, const struct arena *arena)
{
    return error ? error : MPI_Win_flush(next, arena->win);
}

static void refuse_all_at(const struct arena *arena, MPI_Aint there, int count, MPI_Datatype type)
{
    int64_t ones[2] = { 1, 1 }, got[2] = {};
    MPI_Win win = arena->win;
    assert_class(outcome(MPI_Put(ones, 2, MPI_LONG, next, there, count, type, win), arena),
                 MPI_ERR_RMA_RANGE);
    assert_class(outcome(MPI_Get(got, 2, MPI_LONG, next, there, count, type, win), arena),
                 MPI_ERR_RMA_RANGE);
    assert_class(
        outcome(MPI_Accumulate(ones, 2, MPI_LONG, next, there, count, type, MPI_SUM, win), arena),
        MPI_ERR_RMA_RANGE);
    MPI_Request request;
    int error = MPI_Rget(got, 2, MPI_LONG, next, there, count, type, win, &request);
    assert_class(error ? error : MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_RMA_RANGE);
}

WINDOW_TEST(window_errors, an_access_out_of_range_touches_nothing, SIZE)
{
    MPI_Datatype before;
    MPI_Type_create_hindexed(2, (int[]){ 1, 1 }, (MPI_Aint[]){ -3 * WORD, -WORD }, MPI_LONG,
                             &before);
    MPI_Type_commit(&before);
    MPI_Win_set_errhandler(arena->win, MPI_ERRORS_RETURN);
    MPI_Win_lock_all(0, arena->win);
    refuse_all_at(arena, at(arena, next, SIZE - WORD), 2, MPI_LONG);
    refuse_all_at(arena, PTRDIFF_MAX - 1, 2, MPI_LONG);
    refuse_all_at(arena, at(arena, next, 0), 1, before);
    arena_settle(arena);
    assert_memory_equal(arena->mine, (char[SIZE]){}, SIZE);
    MPI_Barrier(comm);
    put_word(3, arena, next, SIZE - WORD);
    assert_int_equal(get_word(arena, next, SIZE - WORD), 3);
    assert_int_equal(MPI_Win_unlock_all(arena->win), MPI_SUCCESS);
    MPI_Type_free(&before);
}

TEST(window_errors, detached_memory_is_out_of_range)
{
    struct arena arena = arena_open(MPI_WIN_FLAVOR_DYNAMIC, SIZE);
    MPI_Win_set_errhandler(arena.win, MPI_ERRORS_RETURN);
    assert_class(MPI_Win_attach(arena.win, arena.mine + 1, 1), MPI_ERR_RMA_ATTACH);
    assert_class(MPI_Win_detach(arena.win, arena.mine + 1), MPI_ERR_BASE);
    MPI_Win_lock_all(0, arena.win);
    assert_int_equal(get_word(&arena, next, 0), 0);
    MPI_Barrier(comm);
    assert_int_equal(MPI_Win_detach(arena.win, arena.mine), MPI_SUCCESS);
    MPI_Barrier(comm);
    refuse_all_at(&arena, at(&arena, next, 0), 2, MPI_LONG);
    MPI_Win_unlock_all(arena.win);
    arena_close(&arena);
}

WINDOW_TEST(window_errors, calls_out_of_turn_are_refused, SIZE)
{
    MPI_Win win = arena->win;
    MPI_Aint there = at(arena, next, 0);
    double value = 0;
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    int unless_shared = arena->flavor == MPI_WIN_FLAVOR_SHARED ? MPI_SUCCESS : MPI_ERR_RMA_SYNC;
    assert_class(MPI_Get(&value, 1, MPI_DOUBLE, next, there, 1, MPI_DOUBLE, win), unless_shared);
    assert_class(MPI_Win_unlock(next, win), MPI_ERR_RMA_SYNC);
    assert_class(MPI_Win_unlock_all(win), MPI_ERR_RMA_SYNC);
    assert_class(MPI_Win_complete(win), MPI_ERR_RMA_SYNC);
    assert_class(MPI_Win_wait(win), MPI_ERR_RMA_SYNC);

    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, win);
    assert_class(MPI_Win_lock(MPI_LOCK_SHARED, next, 0, win), MPI_ERR_RMA_SYNC);
    assert_class(MPI_Win_lock_all(0, win), MPI_ERR_RMA_SYNC);
    assert_class(MPI_Win_fence(0, win), unless_shared);
    assert_class(MPI_Win_flush(ranks, win), MPI_ERR_RANK);
    assert_class(MPI_Get(&value, 1, MPI_DOUBLE, next, there, 2, MPI_DOUBLE, win), MPI_ERR_TRUNCATE);
    assert_class(MPI_Fetch_and_op(&(double){ 1 }, &value, MPI_DOUBLE, next, there, MPI_BXOR, win),
                 MPI_ERR_OP);
    if (arena->flavor != MPI_WIN_FLAVOR_DYNAMIC)
        assert_class(MPI_Win_attach(win, &value, sizeof value), MPI_ERR_RMA_FLAVOR);
    assert_int_equal(MPI_Win_unlock(next, win), MPI_SUCCESS);
}

TEST(window_errors, a_window_that_one_rank_cannot_make_fails_on_all)
{
    MPI_Win win;
    void *base;
    MPI_Aint size = rank == ranks - 1 ? PTRDIFF_MAX : SIZE;
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    assert_int_not_equal(MPI_Win_allocate(size, 1, MPI_INFO_NULL, comm, &base, &win), MPI_SUCCESS);
    if (!is_one_host())
        assert_class(MPI_Win_allocate_shared(SIZE, 1, MPI_INFO_NULL, comm, &base, &win),
                     MPI_ERR_RMA_SHARED);
}

/* ---- The last rank dies while it holds rank 0's lock. mpirun must let the others go on. ---- */

static void outlive(const struct arena *arena, int victim)
{
    MPI_Win win = arena->win;
    MPI_Group dead = group_of(1, &victim);
    int64_t value = 0;
    assert_class(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win), MPI_ERR_OTHER);

    MPI_Win_lock(MPI_LOCK_SHARED, victim, MPI_MODE_NOCHECK, win);
    int error = MPI_Put(&value, 1, MPI_INT64_T, victim, at(arena, victim, 0), 1, MPI_INT64_T, win);
    int unlocked = MPI_Win_unlock(victim, win);
    assert_class(error ? error : unlocked, MPI_ERR_OTHER);

    assert_int_equal(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win), MPI_SUCCESS);
    put_word(rank, arena, 1, 0);
    assert_int_equal(get_word(arena, 1, 0), rank);
    assert_int_equal(MPI_Win_unlock(1, win), MPI_SUCCESS);

    MPI_Win_post(dead, MPI_MODE_NOCHECK, win);
    assert_class(MPI_Win_wait(win), MPI_ERR_OTHER);
    assert_class(MPI_Win_fence(0, win), MPI_ERR_OTHER);
    MPI_Group_free(&dead);
}

/* MPI_Finalize would wait for the dead, so this never returns. */
static void die_holding_a_lock(int flavor)
{
    struct arena arena = arena_open(flavor, SIZE);
    int victim = ranks - 1;
    MPI_Comm survivors;
    MPI_Comm_split(comm, rank == victim, 0, &survivors);
    MPI_Win_set_errhandler(arena.win, MPI_ERRORS_RETURN);
    MPI_Win_lock(MPI_LOCK_SHARED, victim, 0, arena.win);
    MPI_Win_unlock(victim, arena.win);
    if (rank == victim) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, arena.win);
        for (int other = 0; other < victim; other++)
            MPI_Ssend(nullptr, 0, MPI_BYTE, other, 0, comm);
        _exit(EXIT_SUCCESS);
    }
    MPI_Recv(nullptr, 0, MPI_BYTE, victim, 0, comm, MPI_STATUS_IGNORE);
    outlive(&arena, victim);
    fprintf(stderr, "rank %d has outlived rank %d\n", rank, victim);
    /* Whoever leaves first looks dead to the rest. */
    MPI_Comm_set_errhandler(survivors, MPI_ERRORS_RETURN);
    MPI_Barrier(survivors);
    _exit(EXIT_SUCCESS);
}

TEST(death, death_in_an_allocated_window)
{
    die_holding_a_lock(MPI_WIN_FLAVOR_ALLOCATE);
}

TEST(death, death_in_a_created_window)
{
    die_holding_a_lock(MPI_WIN_FLAVOR_CREATE);
}
