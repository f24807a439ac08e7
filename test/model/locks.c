/* Scenarios for the endpoint's lock, and for threads that sleep on one endpoint. */
#include "psm/endpoint.h"
#include "test/model/model.h"

#pragma GCC diagnostic ignored "-Wmissing-prototypes"

bool __real_lock_acquire_slowly(struct lock *lock);
void __real_lock_release_slowly(struct lock *lock);

static skua_ep endpoint;
static struct lock *const lock = &endpoint.lock;

static struct {
    unsigned guarded; /* Any failure to exclude is a race on this. */
    struct event started, alarm;
    bool ready[2];
    pthread_mutex_t mutex;
} shared;

/* ---- The lock ---- */

static void use(UNUSED void *arg)
{
    check(!lock_acquire(lock));
    shared.guarded++;
    lock_release(lock);
}

static void use_twice(void *arg)
{
    use(arg);
    use(arg);
}

static void use_nested(UNUSED void *arg)
{
    check(!lock_acquire(lock));
    check(lock_acquire(lock));
    lock_release(lock);
    shared.guarded++;
    lock_release(lock);
}

static void visit(UNUSED void *arg)
{
    struct seat *owner = lock_visit(lock);
    shared.guarded++;
    lock_end_visit(lock, owner);
}

/* Its patience ends at its second look. */
static void try_to_visit(UNUSED void *arg)
{
    struct seat *owner;
    if (!lock_try_visit(lock, 2 * SEC, &owner))
        return;
    shared.guarded++;
    lock_end_visit(lock, owner);
}

static void make_lock(void)
{
    lock_init(lock);
    TRACK(*lock);
    TRACK(shared);
}

/* The first to let go of the lock gets the bias, and the other takes it away. */
static void lock_taken_away(void)
{
    make_lock();
    spawn(use_twice, nullptr, true);
    spawn(use, nullptr, true);
    weaken_asymmetric_fences();
    WEAKENING("depth-store", STORE, lock->first.depth, memory_order_relaxed);
    WEAKENING("depth-load", LOAD, lock->first.depth, memory_order_relaxed);
}

static void lock_taken_back(void)
{
    make_lock();
    spawn(use_twice, nullptr, true);
    spawn(use_twice, nullptr, true);
}

/* Its first turn earns it the bias. Others start only then. */
static void own(void *then)
{
    use(nullptr);
    event_set(&shared.started, true);
    ((routine *)then)(nullptr);
}

static void follow(void *then)
{
    event_await(&shared.started);
    ((routine *)then)(nullptr);
}

static void lock_nested(void)
{
    make_lock();
    spawn(own, use_nested, true);
    spawn(follow, use_nested, true);
}

static void lock_visited(void)
{
    make_lock();
    spawn(own, use_twice, true);
    spawn(follow, visit, true);
    WEAKENING("favourite-store", STORE, lock->favourite, memory_order_relaxed);
    WEAKENING("favourite-load", LOAD, lock->favourite, memory_order_relaxed);
}

static void lock_tried(void)
{
    make_lock();
    spawn(own, use_twice, true);
    spawn(follow, try_to_visit, true);
}

/* The first seat is that of a thread that has gone, so the bias goes to another. */
static void lock_on_second_seat(void)
{
    make_lock();
    lock->first.thread = &shared;
    lock->seats = &lock->first;
    spawn(own, use_twice, true);
    spawn(follow, visit, true);
    weaken_asymmetric_fences();
    WEAKENING("bias-load", LOAD, lock->bias, memory_order_relaxed);
}

static void lock_among_three(void)
{
    make_lock();
    spawn(own, use, true);
    spawn(follow, visit, true);
    spawn(follow, use, true);
}

static void lock_without_membarrier(void)
{
    has_membarrier = false;
    make_lock();
    spawn(use_twice, nullptr, false);
    spawn(use_nested, nullptr, false);
}

/* ---- Sleepers. With the lock proved above, a plain mutex stands for it. ---- */

static bool plain_lock;

bool __wrap_lock_acquire_slowly(struct lock *wanted)
{
    return plain_lock ? pthread_mutex_lock(&shared.mutex) : __real_lock_acquire_slowly(wanted);
}

void __wrap_lock_release_slowly(struct lock *held)
{
    if (plain_lock)
        pthread_mutex_unlock(&shared.mutex);
    else
        __real_lock_release_slowly(held);
}

/* Setting a timer undoes its ringing. */
void alarm_set(UNUSED const struct alarm *alarm, nsec_t time)
{
    event_set(&shared.alarm, time != NEVER);
}

void alarm_wait(UNUSED const struct alarm *alarm)
{
    event_await(&shared.alarm);
}

void run_tasks(UNUSED skua_ep *ep)
{
    model_fail("there are no tasks");
}

void helper_summon(UNUSED skua_ep *ep)
{
    model_fail("there is no helper");
}

static void wait_until(void *ready)
{
    ep_enter(&endpoint);
    while (!*(bool *)ready)
        sleep_until(&endpoint, NEVER);
    ep_leave(&endpoint);
}

static void wake_each(UNUSED void *arg)
{
    for (size_t i = 0; i < COUNT_OF(shared.ready); i++) {
        ep_enter(&endpoint);
        shared.ready[i] = true;
        ep_wake(&endpoint);
        ep_leave(&endpoint);
    }
}

static void sleep_of_threads(void)
{
    plain_lock = true;
    list_init(&endpoint.busy);
    track(&endpoint.lock + 1, sizeof endpoint - sizeof endpoint.lock);
    TRACK(shared);
    spawn(wait_until, &shared.ready[0], true);
    spawn(wait_until, &shared.ready[1], true);
    spawn(wake_each, nullptr, true);
    WEAKENING("unlock", STORE, shared.mutex, memory_order_relaxed);
}

const struct scenario lock_scenarios[] = {
    { "lock-taken-away", lock_taken_away },
    { "long-lock-taken-back", lock_taken_back },
    { "lock-nested", lock_nested },
    { "lock-visited", lock_visited },
    { "lock-tried", lock_tried },
    { "lock-on-second-seat", lock_on_second_seat },
    { "lock-among-three", lock_among_three },
    { "lock-without-membarrier", lock_without_membarrier },
    { "sleep-of-threads", sleep_of_threads },
    {},
};
