/* A recursive lock that is biased to the thread that uses it most.
 *
 * That thread marks its own seat with plain stores. Any other takes the mutex, withdraws the bias,
 * and pays for the fence. A seat belongs to one thread for good, so a late store by a thread that
 * has lost the bias harms nobody. */
#ifndef PSM_LOCK_H
#define PSM_LOCK_H

#include "base/compiler.h"
#include "base/membarrier.h"
#include <pthread.h>

struct seat {
    void *_Atomic thread;
    _Atomic unsigned depth;
    struct seat *next;
};

struct lock {
    struct seat *_Atomic bias; /* &nobody when there is none. */
    struct seat nobody;
    struct seat *_Atomic seats;
    _Atomic unsigned waiters;
    pthread_mutex_t mutex;
    struct seat holder; /* Of the mutex, which guards what follows. */
    void *last_thread;
    unsigned streak;
    bool can_bias;
};

void lock_init(struct lock *lock);
void lock_fini(struct lock *lock);
bool lock_acquire_slowly(struct lock *lock);
void lock_release_slowly(struct lock *lock);

/* For a short stay by a thread that should not cost the owner its bias. */
struct seat *lock_visit(struct lock *lock);
void lock_end_visit(struct lock *lock, struct seat *owner);

/* With the lock released: lets threads that wait for it go first. */
void lock_give_way(struct lock *lock);

static inline bool seat_is_mine(struct seat *seat)
{
    return atomic_load_explicit(&seat->thread, memory_order_relaxed) == __builtin_thread_pointer();
}

static inline unsigned seat_depth(struct seat *seat)
{
    return atomic_load_explicit(&seat->depth, memory_order_relaxed);
}

/* Release, paired with the acquire in withdraw_bias: the next holder sees all that we did. */
static inline void seat_set_depth(struct seat *seat, unsigned depth)
{
    atomic_store_explicit(&seat->depth, depth, memory_order_release);
}

/* Returns whether this thread already held the lock. */
INLINE bool lock_acquire(struct lock *lock)
{
    struct seat *seat = atomic_load_explicit(&lock->bias, memory_order_acquire);
    if (likely(seat_is_mine(seat))) {
        unsigned depth = seat_depth(seat);
        seat_set_depth(seat, depth + 1);
        /* Paired with the heavy fence in withdraw_bias: it sees our depth, or we see no bias. */
        fence_light();
        if (likely(atomic_load_explicit(&lock->bias, memory_order_acquire) == seat))
            return depth;
        seat_set_depth(seat, depth);
    }
    return lock_acquire_slowly(lock);
}

INLINE void lock_release(struct lock *lock)
{
    struct seat *seat = atomic_load_explicit(&lock->bias, memory_order_acquire);
    unsigned depth = seat_depth(seat);
    if (likely(seat_is_mine(seat) && depth))
        seat_set_depth(seat, depth - 1);
    else
        lock_release_slowly(lock);
}

static inline bool lock_is_wanted(struct lock *lock)
{
    return atomic_load_explicit(&lock->waiters, memory_order_relaxed);
}

#endif
