/* Synchronisation in which the target takes no part: atomics on its control.
 *
 * MPI's locks are granted in the order asked for. One word counts the locks that were asked for and
 * one those released, each with the shared ones above the exclusive ones. An exclusive lock waits
 * until all earlier ones are released, and a shared one only for the exclusive ones. */
#include "adapters/ompi/osc/window.h"

static const uint64_t EXCLUSIVE = 1, SHARED = UINT64_C(1) << 32;
static const nsec_t ROLL_CALL_INTERVAL = 10 * MSEC;
enum { MOST_POLLS_BETWEEN_TRIES = 256 };

constexpr size_t ASKED = offsetof(struct control, asked);
constexpr size_t RELEASED = offsetof(struct control, released);
constexpr size_t GUARD = offsetof(struct control, guard);

/* ---- Words of a control, mapped or not ---- */

static OUTLINE int apply_far(const struct target *target, size_t word, skua_op op, size_t count,
                             const uint64_t *operands, uint64_t *fetched)
{
    skua_atomic_op atomic = {
        .at = { target->peer, target->card.control_key,
                (size_t)target->card.slot * sizeof(struct control) + word },
        .type = SKUA_UINT64,
        .op = op,
        .count = count,
        .operand = operands,
        .fetched = fetched,
        .unhurried = !fetched, /* A flush follows. */
    };
    return pml_failure(skua_atomic(&atomic));
}

static int read_released(const struct target *target, uint64_t *released)
{
    if (!target->control)
        return apply_far(target, RELEASED, SKUA_OP_READ, 1, nullptr, released);
    *released = target->control->released;
    return MPI_SUCCESS;
}

/* ---- Waiting for a holder who may have died ---- */

struct vigil {
    unsigned tries, polls;
    nsec_t next_roll_call;
    int called;
};

/* A word does not say who holds it, so ask after one rank at a time. */
static int call_roll(struct window *window, struct vigil *vigil)
{
    vigil->called = (vigil->called + 1) % window->ranks;
    int rank = (int)(((long)window->rank + vigil->called) % window->ranks);
    int error = window_reach(window, rank);
    if (!error)
        error = read_released(&window->targets[rank], &(uint64_t){});
    return error ? error : window_check_rank(window, rank);
}

/* Pauses between two tries: ever longer, if each try costs the target a message. */
static int bide(struct window *window, const struct target *target, struct vigil *vigil)
{
    size_t pause = target->control ? 1 : min_size(++vigil->tries, MOST_POLLS_BETWEEN_TRIES);
    while (pause--)
        pml_poll(++vigil->polls);
    nsec_t now = clock_coarse(), due = vigil->next_roll_call;
    if (now < due)
        return MPI_SUCCESS;
    vigil->next_roll_call = now + ROLL_CALL_INTERVAL;
    return due ? call_roll(window, vigil) : MPI_SUCCESS;
}

/* ---- The guard of accumulates. It is held briefly, and a queue would stall behind every rank
 * that lost its core. ---- */

static OUTLINE int guard_take_slowly(struct window *window, struct target *target)
{
    struct control *control = target->control;
    for (struct vigil vigil = {};;) {
        uint64_t taken = 1;
        int error = MPI_SUCCESS;
        if (!control)
            error = apply_far(target, GUARD, SKUA_OP_SWAP, 1, &(uint64_t){ 1 }, &taken);
        else if (!control->guard)
            taken = atomic_exchange(&control->guard, 1);
        if (error || !taken)
            return error;
        error = bide(window, target, &vigil);
        if (error)
            return error;
    }
}

int guard_take(struct window *window, struct target *target)
{
    struct control *control = target->control;
    return likely(control && !atomic_exchange(&control->guard, 1))
               ? MPI_SUCCESS
               : guard_take_slowly(window, target);
}

int guard_drop(struct target *target)
{
    struct control *control = target->control;
    if (unlikely(!control))
        return apply_far(target, GUARD, SKUA_OP_SWAP, 1, &(uint64_t){}, &(uint64_t){});
    /* Release, paired with the exchange in guard_take: the next holder sees our results. */
    atomic_store_explicit(&control->guard, 0, memory_order_release);
    return MPI_SUCCESS;
}

/* ---- MPI's locks ---- */

static uint64_t step_for(enum hold hold)
{
    return hold == HOLD_EXCLUSIVE ? EXCLUSIVE : SHARED;
}

static int acquire(struct window *window, struct target *target, enum hold hold)
{
    const uint64_t step = step_for(hold),
                   awaited = hold == HOLD_EXCLUSIVE ? UINT64_MAX : SHARED - 1;
    uint64_t words[2] = {}; /* Asked and released. */
    int error = MPI_SUCCESS;
    if (target->control) {
        words[0] = atomic_fetch_add(&target->control->asked, step);
        words[1] = target->control->released;
    } else {
        error = apply_far(target, ASKED, SKUA_OP_ADD, 2, (uint64_t[]){ step, 0 }, words);
    }
    for (struct vigil vigil = {}; !error && (words[0] ^ words[1]) & awaited;) {
        error = bide(window, target, &vigil);
        if (!error)
            error = read_released(target, &words[1]);
    }
    return error;
}

static int lock_one(struct window *window, int rank, enum hold hold)
{
    struct target *target = &window->targets[rank];
    int error = MPI_SUCCESS;
    if (hold != HOLD_UNCHECKED) {
        error = window_reach(window, rank);
        if (!error)
            error = acquire(window, target, hold);
    }
    if (!error)
        target->hold = hold;
    return error;
}

/* Operations that went by the engine must be complete, unless the control is reached that way too:
 * then this follows them, and is complete after the next flush. */
static int release(struct window *window, struct target *target)
{
    enum hold hold = target->hold;
    struct control *control = target->control;
    target->hold = HOLD_NONE;
    if (hold != HOLD_SHARED && hold != HOLD_EXCLUSIVE)
        return MPI_SUCCESS;
    if (!control) {
        window_use_engine(window, target);
        int error = pml_failure(skua_rma_fence(pml.ep, target->peer));
        return error ? error
                     : apply_far(target, RELEASED, SKUA_OP_ADD, 1, &(uint64_t){ step_for(hold) },
                                 nullptr);
    }
    if (hold == HOLD_SHARED)
        atomic_fetch_add(&control->released, SHARED);
    else /* Nobody else releases meanwhile. Paired with the loads in acquire and read_released. */
        atomic_store_explicit(&control->released, control->released + EXCLUSIVE,
                              memory_order_release);
    return MPI_SUCCESS;
}

int window_lock(int kind, int rank, int mode, ompi_win_t *win)
{
    struct window *window = window_of(win);
    if (window->targets[rank].hold || window->access.is_open)
        return refuse(MPI_ERR_RMA_SYNC, "rank %d cannot be locked inside an access epoch", rank);
    int error = lock_one(window, rank,
                         mode & MPI_MODE_NOCHECK      ? HOLD_UNCHECKED
                         : kind == MPI_LOCK_EXCLUSIVE ? HOLD_EXCLUSIVE
                                                      : HOLD_SHARED);
    if (!error)
        OPAL_THREAD_ADD_FETCH32(&window->locks_held, 1);
    return error;
}

int window_unlock(int rank, ompi_win_t *win)
{
    struct window *window = window_of(win);
    struct target *target = &window->targets[rank];
    if (target->hold < HOLD_UNCHECKED || window->all_locked)
        return refuse(MPI_ERR_RMA_SYNC, "rank %d was not locked with MPI_Win_lock", rank);
    OPAL_THREAD_ADD_FETCH32(&window->locks_held, -1);
    bool is_far = !target->control;
    int error = is_far ? release(window, target) : window_flush(rank, win);
    return first_error(error, is_far ? window_flush(rank, win) : release(window, target));
}

static int release_all(struct window *window)
{
    int error = window_flush_all(window->win);
    for (int rank = 0; rank < window->ranks; rank++)
        error = first_error(error, release(window, &window->targets[rank]));
    return first_error(error, window->uses_engine ? window_flush_all(window->win) : MPI_SUCCESS);
}

/* In the order of ranks, so that no two callers each hold what the other is queued for. */
int window_lock_all(int mode, ompi_win_t *win)
{
    struct window *window = window_of(win);
    if (window->locks_held || window->access.is_open)
        return refuse(MPI_ERR_RMA_SYNC, "MPI_Win_lock_all was called inside an access epoch");
    for (int rank = 0; rank < window->ranks; rank++) {
        int error = lock_one(window, rank, mode & MPI_MODE_NOCHECK ? HOLD_UNCHECKED : HOLD_SHARED);
        if (error) {
            release_all(window);
            return error;
        }
    }
    window->all_locked = true;
    window->locks_held = 1;
    return MPI_SUCCESS;
}

int window_unlock_all(ompi_win_t *win)
{
    struct window *window = window_of(win);
    if (!window->all_locked)
        return refuse(MPI_ERR_RMA_SYNC, "MPI_Win_unlock_all was called without MPI_Win_lock_all");
    window->all_locked = false;
    window->locks_held = 0;
    return release_all(window);
}
