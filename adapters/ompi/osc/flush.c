/* Completing operations, and reporting what became of them. */
#include "adapters/ompi/osc/window.h"

enum { CALLS_PER_POLL = 64 };

/* A program may wait for other ranks by looping on calls that need only loads and stores. */
INLINE void poll_now_and_then(struct window *window)
{
    unsigned calls = atomic_load_explicit(&window->calls, memory_order_relaxed) + 1;
    atomic_store_explicit(&window->calls, calls, memory_order_relaxed);
    if (unlikely(calls % CALLS_PER_POLL == 0))
        pml_poll(calls / CALLS_PER_POLL);
}

INLINE int take_error(struct window *window)
{
    return unlikely(window->error) ? atomic_exchange(&window->error, MPI_SUCCESS) : MPI_SUCCESS;
}

int window_check_rank(struct window *window, int rank)
{
    skua_epaddr *peer = window->targets[rank].peer;
    skua_err err = peer ? skua_epaddr_error(peer) : SKUA_OK;
    return err ? refuse(MPI_ERR_OTHER, "rank %d of a window is lost: %s", rank, skua_strerror(err))
               : MPI_SUCCESS;
}

/* The engine's flush also speaks of other windows' peers, so look at our own. */
static COLD int check_all_ranks(struct window *window)
{
    unsigned losses = pml.losses;
    for (int rank = 0; rank < window->ranks; rank++) {
        int error = window_check_rank(window, rank);
        if (error)
            return error;
    }
    window->losses_seen = losses;
    return MPI_SUCCESS;
}

INLINE void synchronise(struct window *window)
{
    atomic_thread_fence(memory_order_seq_cst);
    poll_now_and_then(window);
}

int window_sync(ompi_win_t *win)
{
    synchronise(window_of(win));
    return MPI_SUCCESS;
}

static OUTLINE skua_err flush_engine(struct target *target)
{
    atomic_store_explicit(&target->has_borrowed, false, memory_order_relaxed);
    atomic_store_explicit(&target->unflushed, 0, memory_order_relaxed);
    return skua_rma_flush(pml.ep, target->peer, SKUA_FOREVER);
}

/* Open MPI checks the rank for every call but the flushes. */
static COLD int flush_nobody(int rank)
{
    return rank == MPI_PROC_NULL ? MPI_SUCCESS : MPI_ERR_RANK;
}

int window_flush(int rank, ompi_win_t *win)
{
    struct window *window = window_of(win);
    if (unlikely(rank < 0 || rank >= window->ranks))
        return flush_nobody(rank);
    struct target *target = &window->targets[rank];
    skua_err err = target->uses_engine ? flush_engine(target) : SKUA_OK;
    synchronise(window);
    int error = take_error(window);
    if (unlikely(!error && (err || pml.losses)))
        error = window_check_rank(window, rank);
    return unlikely(err) && !error ? pml_failure(err) : error;
}

int window_flush_all(ompi_win_t *win)
{
    struct window *window = window_of(win);
    skua_err err = SKUA_OK;
    if (window->uses_engine) {
        atomic_store_explicit(&window->has_borrowed, false, memory_order_relaxed);
        err = skua_rma_flush(pml.ep, nullptr, SKUA_FOREVER);
    }
    synchronise(window);
    int error = take_error(window);
    if (unlikely(!error && (err || pml.losses != window->losses_seen)))
        error = check_all_ranks(window);
    bool is_loss =
        err == SKUA_ERR_PEER_DIED || err == SKUA_ERR_CLOSED || err == SKUA_ERR_UNREACHABLE;
    return unlikely(err) && !error && !is_loss ? pml_failure(err) : error;
}

/* Another thread may have cleared the mark, and be waiting still. */
static bool may_have_borrowed(const atomic_bool *mark)
{
    return *mark || opal_using_threads();
}

int window_flush_local(int rank, ompi_win_t *win)
{
    struct window *window = window_of(win);
    bool is_rank = rank >= 0 && rank < window->ranks;
    return !is_rank || may_have_borrowed(&window->targets[rank].has_borrowed)
               ? window_flush(rank, win)
               : window_sync(win);
}

int window_flush_local_all(ompi_win_t *win)
{
    return may_have_borrowed(&window_of(win)->has_borrowed) ? window_flush_all(win)
                                                            : window_sync(win);
}
