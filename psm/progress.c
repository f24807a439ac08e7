/* Polling, and waiting: spin, then yield, then sleep. */
#include "psm/bulk/transfer.h"
#include <sched.h>
#include <sys/resource.h>

enum {
    POLLS_PER_CLOCK_READ = 8,
    MOST_SPINS = 1024,
    CROWDED_YIELDS_PER_CHECK = 32,
    POLLS_PER_DEADLINE_CHECK = 64,
};

/* A neighbour that keeps the core this long is not waiting as we are, and yielding to it at every
 * message would cost a time slice each. Beside such a turn a full spin costs nothing. */
constexpr nsec_t LONG_TURN = MSEC;

/* A wait on memory sleeps for this part of the time that it has been quiet, up to a limit. */
constexpr unsigned NAP_DIVISOR = 8;
constexpr nsec_t LONGEST_NAP = 16 * MSEC;

static void drain_tasks(skua_ep *ep)
{
    for (struct task *task; (task = ep->tasks);) {
        ep->tasks = task->next;
        if (!ep->tasks)
            ep->tasks_end = &ep->tasks;
        task->run(task);
    }
}

OUTLINE void run_tasks(skua_ep *ep)
{
    ep->dispatching = true;
    drain_tasks(ep);
    ep->dispatching = false;
    ep_wake(ep);
}

OUTLINE bool serve_busy_peers(skua_ep *ep)
{
    bool moved = false;
    ep->due = NEVER;
    list_each (link, &ep->busy) {
        skua_epaddr *peer = container_of(link, skua_epaddr, busy_link);
        if (peer->error)
            continue;
        /* A spin is counted in polls, and a look at one more peer costs as much as one. */
        ep->idle_polls += link != ep->busy.next;
        moved |= outbox_flush(peer);
        moved |= !list_empty(&peer->sources) && sources_advance(peer);
        moved |= !list_empty(&peer->sinks) && sinks_advance(peer);
        if (list_empty(&peer->outbox) && list_empty(&peer->sources) && list_empty(&peer->sinks))
            list_detach(link);
    }
    /* A transfer that stopped to give others a turn has more to do at once. */
    if (moved)
        ep->due = 0;
    return moved;
}

/* System calls are too dear for every poll, but new and lost peers show only there. */
INLINE bool time_to_be_thorough(skua_ep *ep)
{
    unsigned polls = atomic_load_explicit(&ep->polls, memory_order_relaxed) + 1;
    atomic_store_explicit(&ep->polls, polls, memory_order_relaxed);
    if (unlikely(polls % POLLS_PER_CLOCK_READ == 0)) {
        nsec_t tick = clock_coarse();
        ep->thorough |= tick != ep->tick;
        ep->tick = tick;
    }
    if (likely(!ep->thorough))
        return false;
    ep->thorough = false;
    return true;
}

INLINE int move_messages(skua_ep *ep, bool thorough)
{
    int events = 0;
    for (struct port *port = ep->ports, *end = port + ep->port_count; port < end; port++)
        events += transport_poll(port->ptl, thorough);
    if (!list_empty(&ep->busy))
        events += serve_busy_peers(ep);
    return events;
}

OUTLINE int progress_while_away(skua_ep *ep, bool thorough)
{
    ep->away = true;
    int events = move_messages(ep, thorough);
    ep->away = false;
    ep->events += events > 0;
    return events;
}

int progress(skua_ep *ep)
{
    int events = 0;
    ep->dispatching = true;
    /* What the helper has left must run before any later message. */
    if (unlikely(ep->tasks)) {
        events++;
        drain_tasks(ep);
    }
    events += move_messages(ep, time_to_be_thorough(ep));
    if (ep->tasks) {
        events++;
        drain_tasks(ep);
    }
    ep->dispatching = false;
    if (events) {
        ep->events++;
        ep->idle_polls = 0;
        ep_wake(ep);
    }
    return events;
}

/* After an idle poll: whether it is time to offer the core to others. */
INLINE bool has_spun_enough(skua_ep *ep)
{
    if (likely(++ep->idle_polls < atomic_load_explicit(&ep->spin_limit, memory_order_relaxed)))
        return false;
    /* After a spin that long, a system call will not be missed. */
    ep->thorough |= ep->idle_polls >= MOST_SPINS;
    ep->idle_polls = 0;
    return true;
}

/* Stops spinning if the kernel has lately given our core to another, and spins longer if not. */
static OUTLINE void yield(skua_ep *ep)
{
    static thread_local long switches, yields;
    static thread_local nsec_t last_return;
    nsec_t left = clock_now(), own_turn = left - last_return;
    sched_yield();
    last_return = clock_now();
    bool long_turn = last_return - left > LONG_TURN;
    unsigned limit = atomic_load_explicit(&ep->spin_limit, memory_order_relaxed);
    struct rusage usage;
    if ((++yields < CROWDED_YIELDS_PER_CHECK && limit == 1 && !long_turn) ||
        getrusage(RUSAGE_THREAD, &usage) < 0)
        return;

    long switched = usage.ru_nivcsw - switches;
    unsigned crowding = atomic_load_explicit(&ep->crowding, memory_order_relaxed);
    crowding = 2 * switched > yields ? (unsigned)min_size(crowding + 1, 2 * CROWDED)
                                     : crowding - !!crowding;
    atomic_store_explicit(&ep->crowding, crowding, memory_order_relaxed);
    if (!long_turn)
        limit = switched ? 1 : (unsigned)min_size(4UL * limit, MOST_SPINS);
    else if (own_turn < LONG_TURN / 16)
        limit = MOST_SPINS;
    else /* The kernel may only have been making up for our own turn. */
        limit = limit / 4 + !(limit / 4);
    atomic_store_explicit(&ep->spin_limit, limit, memory_order_relaxed);
    switches = usage.ru_nivcsw;
    yields = 0;
}

INLINE void release_after_poll(skua_ep *ep)
{
    lock_release(&ep->lock);
    if (unlikely(lock_is_wanted(&ep->lock)))
        lock_give_way(&ep->lock);
}

FLATTEN int skua_poll(skua_ep *ep)
{
    if (ep_enter(ep) && ep->dispatching) {
        lock_release(&ep->lock);
        return 0;
    }
    int events = progress(ep);
    bool should_yield = !events && has_spun_enough(ep);
    release_after_poll(ep);
    if (unlikely(should_yield))
        yield(ep);
    return events;
}

struct wait {
    nsec_t timeout;
    nsec_t deadline;    /* 0 until the clock has been read. */
    nsec_t quiet_since; /* Likewise. */
    unsigned events;    /* The endpoint's, at that time. */
    bool naps;          /* The condition may change without waking us. */
};

/* Runs with the lock held once, and releases it meanwhile. Returns false if the time is up. */
static OUTLINE bool pause_wait(skua_ep *ep, struct wait *wait, bool idle)
{
    nsec_t now = clock_now();
    if (!wait->deadline)
        wait->deadline = deadline_after(now, wait->timeout);
    if (!wait->quiet_since || wait->events != ep->events) {
        wait->quiet_since = now;
        wait->events = ep->events;
    }
    if (now >= wait->deadline)
        return false;
    if (idle && now - wait->quiet_since >= ep->settings.spin_usec * USEC) {
        nsec_t nap = earlier((now - wait->quiet_since) / NAP_DIVISOR, LONGEST_NAP);
        sleep_until(ep, wait->naps ? earlier(now + nap, wait->deadline) : wait->deadline);
    } else if (idle) {
        lock_release(&ep->lock);
        yield(ep);
        ep_enter(ep);
    }
    return true;
}

INLINE skua_err wait_until(skua_ep *ep, bool (*ready)(void *arg), void *arg, uint64_t timeout,
                           bool naps)
{
    if (unlikely(ep_enter(ep))) {
        lock_release(&ep->lock);
        return cannot_wait();
    }
    struct wait wait = { .timeout = timeout, .naps = naps };
    bool in_time = true;
    for (unsigned polls = 0; !ready(arg); polls++) {
        if (unlikely(!in_time)) {
            ep_leave(ep);
            return fail(SKUA_ERR_TIMEOUT, "the time ran out");
        }
        ep->thorough |= !timeout;
        int events = progress(ep);
        if (events && ready(arg))
            break;
        bool idle = !events && has_spun_enough(ep);
        if (unlikely(idle || (timeout != NEVER && polls % POLLS_PER_DEADLINE_CHECK == 0)))
            in_time = pause_wait(ep, &wait, idle);
        release_after_poll(ep);
        ep_enter(ep);
    }
    ep_leave(ep);
    return SKUA_OK;
}

FLATTEN skua_err skua_wait(skua_ep *ep, bool (*ready)(void *arg), void *arg, uint64_t timeout)
{
    return wait_until(ep, ready, arg, timeout, false);
}

FLATTEN skua_err skua_mem_wait(skua_ep *ep, bool (*ready)(void *arg), void *arg, uint64_t timeout)
{
    skua_err err = wait_until(ep, ready, arg, timeout, true);
    /* What was written before the awaited word must be read after it. */
    atomic_thread_fence(memory_order_acquire);
    return err;
}
