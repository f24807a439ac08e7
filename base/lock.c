#include "base/lock.h"

#include "base/cancel.h"
#include <assert.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/single_threaded.h>

enum {
    /* Withdrawing the bias costs about as much as this many uses of the mutex. */
    STREAK_FOR_BIAS = 512,
    SPINS_BEFORE_BLOCKING = 64,
    YIELDS_TO_GIVE_WAY = 64,
    YIELDS_BEFORE_NAPPING = 32,
};

void lock_init(struct lock *lock)
{
    *lock = (struct lock){ .can_bias = fence_heavy_here_exists() };
    pthread_mutex_init(&lock->mutex, nullptr);
    if (__libc_single_threaded)
        fence_enrol_here();
}

void lock_fini(struct lock *lock)
{
    for (struct seat *seat = lock->seats, *next; seat && seat != &lock->first; seat = next) {
        next = seat->next;
        free(seat);
    }
    pthread_mutex_destroy(&lock->mutex);
}

static struct seat *my_seat(struct lock *lock)
{
    struct seat *seat = atomic_load_explicit(&lock->seats, memory_order_acquire);
    while (seat && !seat_is_mine(seat))
        seat = seat->next;
    return seat;
}

/* Where this thread's hold is counted, or nullptr if it has none. */
static struct seat *my_hold(struct lock *lock)
{
    if (seat_is_mine(&lock->holder))
        return &lock->holder;
    struct seat *seat = my_seat(lock);
    return seat && seat_depth(seat) ? seat : nullptr;
}

static void set_bias(struct lock *lock, struct seat *seat)
{
    lock->bias = seat;
    lock->favourite = seat == &lock->first ? seat->thread : nullptr;
}

/* Returns the seat that had it, which may still be taken, or nullptr. */
static struct seat *revoke_bias(struct lock *lock)
{
    struct seat *owner = atomic_load_explicit(&lock->bias, memory_order_relaxed);
    if (!owner)
        return nullptr;
    set_bias(lock, nullptr);
    if (!seat_is_mine(owner) && !fence_heavy_here()) {
        /* A filter has come between. The owner's stores drain in far less than this time. */
        lock->can_bias = false;
        for (nsec_t until = clock_now() + 20 * MSEC; clock_now() < until;)
            sched_yield();
    }
    return owner;
}

static bool is_taken(struct seat *seat)
{
    return seat && atomic_load_explicit(&seat->depth, memory_order_acquire);
}

/* The owner may stay long, as when it pins memory, and may need this very core. */
static void wait_for_owner(unsigned tries)
{
    if (tries < YIELDS_BEFORE_NAPPING) {
        sched_yield();
        return;
    }
    struct timespec nap =
        to_timespec(earlier((tries - YIELDS_BEFORE_NAPPING + 1) * 50 * USEC, MSEC));
    int cancel = cancel_off();
    nanosleep(&nap, nullptr);
    cancel_restore(cancel);
}

static struct seat *withdraw_bias(struct lock *lock)
{
    struct seat *owner = revoke_bias(lock);
    for (unsigned tries = 0; is_taken(owner); tries++)
        wait_for_owner(tries);
    return owner;
}

static void grant_bias(struct lock *lock)
{
    struct seat *seat = my_seat(lock);
    if (!seat) {
        seat = lock->seats ? aligned_alloc(CACHE_LINE, CACHE_LINE) : &lock->first;
        if (!seat)
            return;
        seat->depth = 0;
        seat->thread = __builtin_thread_pointer();
        seat->next = lock->seats;
        lock->seats = seat;
    }
    set_bias(lock, seat);
}

static void take_mutex(struct lock *lock)
{
    if (pthread_mutex_trylock(&lock->mutex) == 0)
        return;
    lock->waiters++;
    for (unsigned spins = 0; pthread_mutex_trylock(&lock->mutex) != 0; spins++) {
        if (spins == SPINS_BEFORE_BLOCKING) {
            pthread_mutex_lock(&lock->mutex);
            break;
        }
        cpu_relax();
    }
    lock->waiters--;
}

struct seat *lock_visit(struct lock *lock)
{
    /* Now, so that the owner is not locked out meanwhile. */
    fence_enrol_here();
    take_mutex(lock);
    return withdraw_bias(lock);
}

COLD bool lock_try_visit(struct lock *lock, nsec_t patience, struct seat **owner)
{
    nsec_t deadline = clock_now() + patience;
    const struct timespec by_calendar = to_timespec(clock_read(CLOCK_REALTIME) + patience);
    lock->waiters++;
    bool has_mutex = pthread_mutex_timedlock(&lock->mutex, &by_calendar) == 0;
    lock->waiters--;
    if (!has_mutex)
        return false;
    for (*owner = revoke_bias(lock); is_taken(*owner); sched_yield()) {
        if (clock_now() > deadline) {
            set_bias(lock, *owner);
            pthread_mutex_unlock(&lock->mutex);
            return false;
        }
    }
    return true;
}

void lock_end_visit(struct lock *lock, struct seat *owner)
{
    if (lock->can_bias)
        set_bias(lock, owner);
    pthread_mutex_unlock(&lock->mutex);
}

OUTLINE bool lock_acquire_slowly(struct lock *lock)
{
    struct seat *hold = my_hold(lock);
    if (hold) {
        seat_set_depth(hold, seat_depth(hold) + 1);
        return true;
    }
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it takes &lock->holder for nullptr. */
    struct seat *seat = lock->bias;
    if (seat && seat_is_mine(seat)) {
        seat_enter(seat);
        if (atomic_load_explicit(&lock->bias, memory_order_acquire) == seat)
            return false;
        seat_set_depth(seat, 0);
    }
    take_mutex(lock);
    /* The bias may have come back to us while we waited for a visitor. */
    seat = withdraw_bias(lock);
    if (seat && seat_is_mine(seat))
        lock->streak = STREAK_FOR_BIAS;
    atomic_store_explicit(&lock->holder.thread, __builtin_thread_pointer(), memory_order_relaxed);
    seat_set_depth(&lock->holder, 1);
    return false;
}

OUTLINE void lock_release_slowly(struct lock *lock)
{
    struct seat *hold = my_hold(lock);
    assert(hold && "unlocked an endpoint that this thread had not locked");
    unsigned depth = seat_depth(hold) - 1;
    seat_set_depth(hold, depth);
    if (hold != &lock->holder || depth)
        return;

    void *self = __builtin_thread_pointer();
    if (!lock->last_thread)
        lock->streak = STREAK_FOR_BIAS;
    else if (lock->last_thread != self || lock_is_wanted(lock))
        lock->streak = 0;
    lock->last_thread = self;
    if (++lock->streak > STREAK_FOR_BIAS && lock->can_bias)
        grant_bias(lock);
    atomic_store_explicit(&hold->thread, nullptr, memory_order_relaxed);
    pthread_mutex_unlock(&lock->mutex);
}

COLD void lock_give_way(struct lock *lock)
{
    for (unsigned i = 0; i < YIELDS_TO_GIVE_WAY && lock_is_wanted(lock); i++)
        sched_yield();
}
