/* Windows: each way to synchronise. */
#include "test/mpi/arena.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <unistd.h>

enum { ROUNDS = 40, WORD = sizeof(int64_t), BLOCK = 70000 };

WINDOW_TEST(epochs, a_fence_separates_all_from_all, (size_t)ranks *WORD)
{
    int64_t *mine = (int64_t *)arena->mine;
    for (int64_t round = 1; round <= ROUNDS / 4; round++) {
        MPI_Win_fence(MPI_MODE_NOPRECEDE, arena->win);
        for (int to = 0; to < ranks; to++)
            MPI_Put(&round, 1, MPI_INT64_T, to, at(arena, to, (size_t)rank * WORD), 1, MPI_INT64_T,
                    arena->win);
        MPI_Win_fence(MPI_MODE_NOSUCCEED, arena->win);
        for (int from = 0; from < ranks; from++)
            assert_int_equal(mine[from], round);
    }
}

static void await_origins(MPI_Win win, bool by_testing)
{
    for (int done = 0; by_testing && !done;)
        MPI_Win_test(win, &done);
    if (!by_testing)
        MPI_Win_wait(win);
}

WINDOW_TEST(epochs, data_arrives_between_post_and_wait, BLOCK)
{
    MPI_Group origins = group_of(1, &previous), targets = group_of(1, &next);
    for (int round = 0; round < ROUNDS / 2; round++) {
        int size = round % 2 ? BLOCK : WORD, mode = round % 3 ? 0 : MPI_MODE_NOCHECK;
        void *out = stamped((size_t)size, round);
        /* An origin that did not wait for the post would be overwritten. */
        usleep(round % ranks == rank ? 200 : 0);
        memset(arena->mine, 0, BLOCK);
        MPI_Win_post(origins, mode, arena->win);
        if (mode)
            MPI_Barrier(comm);
        MPI_Win_start(targets, mode, arena->win);
        MPI_Put(out, size, MPI_BYTE, next, at(arena, next, 0), size, MPI_BYTE, arena->win);
        MPI_Win_complete(arena->win);
        memset(out, 0, (size_t)size);
        await_origins(arena->win, round % 4 < 2);
        assert_int_equal(pattern_span(arena->mine, (size_t)size, (uint64_t)round), size);
        free(out);
    }
    MPI_Group_free(&origins);
    MPI_Group_free(&targets);
}

WINDOW_TEST(epochs, an_exposure_lasts_until_the_last_origin_completes, WORD)
{
    MPI_Group all, first = group_of(1, &(int){});
    int done = 0;
    MPI_Comm_group(comm, &all);
    if (rank == 0)
        MPI_Win_post(all, 0, arena->win);
    MPI_Win_start(first, 0, arena->win);
    int64_t share = rank + 1;
    MPI_Accumulate(&share, 1, MPI_INT64_T, 0, at(arena, 0, 0), 1, MPI_INT64_T, MPI_SUM, arena->win);
    if (rank != ranks - 1)
        MPI_Win_complete(arena->win);
    MPI_Barrier(comm);
    if (rank == 0)
        MPI_Win_test(arena->win, &done);
    assert_false(done);
    MPI_Barrier(comm);
    if (rank == ranks - 1)
        MPI_Win_complete(arena->win);
    if (rank == 0) {
        MPI_Win_wait(arena->win);
        assert_int_equal(*(int64_t *)arena->mine, ranks * (ranks + 1) / 2);
    }
    MPI_Group_free(&all);
    MPI_Group_free(&first);
}

/* Writers keep two words equal, with a pause between them. */
static void write_both(const struct arena *arena, int owner)
{
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, owner, 0, arena->win);
    int64_t value = get_word(arena, owner, 0) + 1;
    put_word(value, arena, owner, 0);
    sched_yield();
    MPI_Put(&value, 1, MPI_INT64_T, owner, at(arena, owner, WORD), 1, MPI_INT64_T, arena->win);
    MPI_Win_unlock(owner, arena->win);
}

static void read_both(const struct arena *arena, int owner)
{
    int64_t first = get_word(arena, owner, 0);
    sched_yield();
    assert_int_equal(get_word(arena, owner, WORD), first);
}

WINDOW_TEST(epochs, an_exclusive_lock_excludes_every_other, 2 * WORD)
{
    for (int round = 0; round < ROUNDS; round++) {
        write_both(arena, 0);
        if ((round + rank) % 4) {
            MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, arena->win);
            read_both(arena, 0);
            MPI_Win_unlock(0, arena->win);
        } else {
            MPI_Win_lock_all(0, arena->win);
            read_both(arena, 0);
            MPI_Win_unlock_all(arena->win);
        }
    }
    MPI_Barrier(comm);
    MPI_Win_lock(MPI_LOCK_SHARED, 0, MPI_MODE_NOCHECK, arena->win);
    assert_int_equal(get_word(arena, 0, WORD), ranks * ROUNDS);
    MPI_Win_unlock(0, arena->win);
}

WINDOW_TEST(epochs, polling_readers_share_a_lock_and_let_a_writer_in, 2 * WORD)
{
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, arena->win);
    MPI_Barrier(comm);
    MPI_Win_unlock(0, arena->win);
    if (rank == ranks - 1)
        write_both(arena, 0);
    for (int64_t seen = 0; !seen;) {
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, arena->win);
        seen = get_word(arena, 0, WORD);
        MPI_Win_unlock(0, arena->win);
    }
}

/* Rank 0 makes no MPI call until every other has locked it, moved data, and said so. */
WINDOW_TEST(epochs, the_target_need_make_no_call, WORD + BLOCK)
{
    while (rank == 0 && atomic_load((_Atomic int64_t *)arena->mine) < ranks - 1)
        sched_yield();
    if (rank == 0)
        return;
    void *out = stamped(BLOCK, rank), *in = blank(BLOCK);
    usleep(2000);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, arena->win);
    MPI_Put(out, BLOCK, MPI_BYTE, 0, at(arena, 0, WORD), BLOCK, MPI_BYTE, arena->win);
    MPI_Win_flush(0, arena->win);
    MPI_Get(in, BLOCK, MPI_BYTE, 0, at(arena, 0, WORD), BLOCK, MPI_BYTE, arena->win);
    MPI_Win_unlock(0, arena->win);
    consume(in, BLOCK, rank);
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, arena->win);
    fetch_and(MPI_SUM, 1, arena, 0, 0);
    MPI_Win_unlock(0, arena->win);
    free(out);
}

/* MPI would let it wait for the flush. */
WINDOW_TEST(window_progress, a_put_arrives_while_both_sides_make_no_call, WORD)
{
    const int64_t one = 1;
    MPI_Win_lock_all(0, arena->win);
    MPI_Barrier(comm);
    MPI_Put(&one, 1, MPI_INT64_T, next, at(arena, next, 0), 1, MPI_INT64_T, arena->win);
    while (!atomic_load((_Atomic int64_t *)arena->mine))
        sched_yield();
    MPI_Win_unlock_all(arena->win);
}

WINDOW_TEST(epochs, messages_move_while_a_rank_polls_its_window, WORD)
{
    MPI_Request request;
    void *bytes = stamped(LARGE, 0);
    MPI_Win_lock_all(MPI_MODE_NOCHECK, arena->win);
    if (rank == 0 && ranks > 1) {
        MPI_Irecv(bytes, LARGE, MPI_BYTE, 1, 0, comm, &request);
        while (!get_word(arena, 0, 0))
            continue;
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else if (rank == 1) {
        MPI_Ssend(bytes, LARGE, MPI_BYTE, 0, 0, comm);
        put_word(1, arena, 0, 0);
    }
    MPI_Win_unlock_all(arena->win);
    consume(bytes, LARGE, 0);
}

/* ---- Under MPI_THREAD_MULTIPLE ---- */

enum { THREADS = 3, SLICE = 5000 };

struct worker {
    pthread_t thread;
    int number;
    const struct arena *arena;
    MPI_Comm comm;
};

static void run_workers(void *(*work)(void *), const struct arena *arena)
{
    struct worker workers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        workers[i] = (struct worker){ .number = i, .arena = arena };
        MPI_Comm_dup(comm, &workers[i].comm);
    }
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&workers[i].thread, nullptr, work, &workers[i]), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(workers[i].thread, nullptr);
    for (int i = 0; i < THREADS; i++)
        MPI_Comm_free(&workers[i].comm);
}

static void *use_one_epoch(void *context)
{
    static const long double one = 1;
    const struct worker *worker = context;
    const struct arena *arena = worker->arena;
    MPI_Aint slice = at(arena, next, 4 * WORD + (size_t)worker->number * SLICE);
    for (int round = 0; round < ROUNDS; round++) {
        void *out = stamped(SLICE, round), *in = blank(SLICE);
        MPI_Request request;
        MPI_Put(out, SLICE, MPI_BYTE, next, slice, SLICE, MPI_BYTE, arena->win);
        MPI_Win_flush_all(arena->win);
        free(out);
        MPI_Rget(in, SLICE, MPI_BYTE, next, slice, SLICE, MPI_BYTE, arena->win, &request);
        MPI_Accumulate(&one, 1, MPI_LONG_DOUBLE, 0, at(arena, 0, 2 * WORD), 1, MPI_LONG_DOUBLE,
                       MPI_SUM, arena->win);
        fetch_and(MPI_SUM, 1, arena, 0, 0);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        consume(in, SLICE, round);
    }
    return nullptr;
}

WINDOW_TEST(window_threads, threads_share_an_epoch, 4 * WORD + THREADS * SLICE)
{
    MPI_Win_lock_all(0, arena->win);
    run_workers(use_one_epoch, arena);
    arena_settle(arena);
    MPI_Win_unlock_all(arena->win);
    if (rank == 0) {
        assert_int_equal(*(int64_t *)arena->mine, ranks * THREADS * ROUNDS);
        assert_true(*(long double *)(arena->mine + 2 * WORD) == ranks * THREADS * ROUNDS);
    }
}

static void *lock_own_target(void *context)
{
    const struct worker *worker = context;
    for (int round = 0; round < ROUNDS / 4 && worker->number < ranks; round++)
        write_both(worker->arena, worker->number);
    return nullptr;
}

WINDOW_TEST(window_threads, threads_lock_different_targets, 2 * WORD)
{
    run_workers(lock_own_target, arena);
    MPI_Win_fence(0, arena->win);
    assert_int_equal(*(int64_t *)arena->mine, rank < THREADS ? ranks * (ROUNDS / 4) : 0);
}

static void *use_own_windows(void *context)
{
    const struct worker *worker = context;
    for (int round = 0; round < ROUNDS / 4; round++) {
        MPI_Win win;
        int *mine, value = round * THREADS + worker->number;
        MPI_Win_allocate(sizeof *mine, 1, MPI_INFO_NULL, worker->comm, &mine, &win);
        MPI_Win_fence(0, win);
        MPI_Put(&value, 1, MPI_INT, next, 0, 1, MPI_INT, win);
        MPI_Win_fence(0, win);
        assert_int_equal(*mine, value);
        MPI_Win_free(&win);
    }
    return nullptr;
}

TEST(window_threads, threads_make_windows_at_the_same_time)
{
    run_workers(use_own_windows, nullptr);
}
