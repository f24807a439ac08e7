/* A recursive lock that is biased to the thread that uses it most.
 *
 * That thread marks its own seat with plain stores. Any other takes the mutex, withdraws the bias,
 * and pays for the fence. A seat belongs to one thread for good, so a late store by a thread that
 * has lost the bias harms nobody. */
#ifndef BASE_LOCK_H
#define BASE_LOCK_H

#include "base/clock.h"
#include "base/compiler.h"
#include "base/membarrier.h"
#include <pthread.h>

struct seat {
    void *_Atomic thread;
    _Atomic unsigned depth;
    struct seat *next;
};

struct lock {
    void *_Atomic favourite; /* The first seat's thread, while that has the bias. */
    struct seat first;       /* At a fixed place, which makes it the quickest. */
    struct seat *_Atomic bias;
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
/* The same, unless the lock stays held for so long. */
bool lock_try_visit(struct lock *lock, nsec_t patience, struct seat **owner);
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

/* Returns the depth before. The caller must then check that the seat still has the bias. */
static inline unsigned seat_enter(struct seat *seat)
{
    unsigned depth = seat_depth(seat);
    seat_set_depth(seat, depth + 1);
    /* Paired with the heavy fence in withdraw_bias: it sees our depth, or we see no bias. */
    fence_light();
    return depth;
}

/* For a fast path that makes no call: takes the lock only if this thread is the favourite. Returns
 * 0 if not, and otherwise the depth, for lock_release_quickly. */
INLINE unsigned lock_acquire_quickly(struct lock *lock)
{
    void *self = __builtin_thread_pointer();
    if (unlikely(atomic_load_explicit(&lock->favourite, memory_order_relaxed) != self))
        return 0;
    unsigned depth = seat_enter(&lock->first);
    if (likely(atomic_load_explicit(&lock->favourite, memory_order_acquire) == self))
        return depth + 1;
    seat_set_depth(&lock->first, depth);
    return 0;
}

INLINE void lock_release_quickly(struct lock *lock, unsigned depth)
{
    seat_set_depth(&lock->first, depth - 1);
}

/* Returns whether this thread already held the lock. */
INLINE bool lock_acquire(struct lock *lock)
{
    unsigned depth = lock_acquire_quickly(lock);
    return likely(depth) ? depth > 1 : lock_acquire_slowly(lock);
}

INLINE void lock_release(struct lock *lock)
{
    unsigned depth = seat_depth(&lock->first);
    if (likely(seat_is_mine(&lock->first) && depth))
        seat_set_depth(&lock->first, depth - 1);
    else
        lock_release_slowly(lock);
}

static inline bool lock_is_wanted(struct lock *lock)
{
    return atomic_load_explicit(&lock->waiters, memory_order_relaxed);
}

#endif
