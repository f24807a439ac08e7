#include "psm/helper.h"

#include "base/cancel.h"
#include "base/thread.h"
#include "psm/endpoint.h"

/* Each look interrupts a core, so they grow rarer while the application keeps polling. */
constexpr nsec_t FIRST_LOOK = MSEC;
constexpr nsec_t RAREST_LOOK = 4 * MSEC;
/* Likewise the tries, while a peer takes nothing. */
constexpr nsec_t RAREST_TRY = 64 * MSEC;

/* One operation is often followed by another, and waking for it would cost far more than this. */
constexpr nsec_t LINGER = 50 * USEC;
/* Past this many bytes of messages, peers must wait for the application. */
constexpr size_t MOST_HELD = 64 * (size_t)MIB;

static nsec_t tend_transports(skua_ep *ep)
{
    nsec_t next = NEVER;
    for (size_t i = 0; i < ep->port_count; i++) {
        struct ptl *ptl = ep->ports[i].ptl;
        if (ptl->ops->tend)
            next = earlier(next, ptl->ops->tend(ptl));
    }
    return next;
}

/* These two do the work, and return when to come again. */

static nsec_t push_promises(skua_ep *ep, nsec_t *retry)
{
    struct helper *helper = &ep->helper;
    bool moved = helper->promised && serve_busy_peers(ep);
    helper->has_news |= moved;
    *retry = moved ? FIRST_LOOK / 8 : earlier(2 * *retry, RAREST_TRY);
    nsec_t next = helper->promised || helper->polls ? clock_now() + *retry : NEVER;
    next = earlier(next, tend_transports(ep));
    /* We may have taken from a descriptor what a sleeper was to be woken by. */
    if (ep->armed && (moved || ep->tasks || !arm_transports(ep)))
        wake_sleepers(ep);
    if (!moved && !helper->promised)
        *retry = FIRST_LOOK;
    return next;
}

static nsec_t poll_for_peers(skua_ep *ep)
{
    struct helper *helper = &ep->helper;
    bool moved = false;
    for (nsec_t now = clock_now(), until = now, next_thorough = now; now <= until;) {
        bool thorough = now >= next_thorough;
        next_thorough = thorough ? now + FIRST_LOOK : next_thorough;
        bool events = progress_while_away(ep, thorough);
        moved |= events;
        /* At once, since a peer may keep us busy until the sleeper has acted. */
        if (events)
            ep_wake(ep);
        now = clock_now();
        until = events ? now + LINGER : until;
        if (lock_is_wanted(&ep->lock) || helper->held >= MOST_HELD || helper->stop || !moved)
            break;
    }
    nsec_t next = tend_transports(ep);
    next = earlier(next, arm_transports(ep));
    helper->has_news |= moved;
    if (!next)
        ep_wake(ep);
    /* A poll by the application that finds work undoes the arming, and so must call us. */
    ep->armed |= ARMED_HELPER;
    return next;
}

/* Returns the alarm to wait on. */
static const struct alarm *stand_in(skua_ep *ep, nsec_t *retry, bool has_been_back)
{
    struct helper *helper = &ep->helper;
    helper->state = HELPER_WATCHING;
    ep->armed &= ~(unsigned)ARMED_HELPER;
    if (has_been_back)
        helper->held = 0;
    bool polls = helper->polls && helper->held < MOST_HELD;
    alarm_set(&helper->timer, polls ? poll_for_peers(ep) : push_promises(ep, retry));
    helper->state = HELPER_PARKED;
    return polls ? &helper->all : &helper->any;
}

/* Setting the timer can undo helper_stop's ring, so the flag is read in between. */
static bool wait_on(struct helper *helper, const struct alarm *alarm)
{
    if (!helper->stop)
        alarm_wait(alarm);
    return !helper->stop;
}

static void *run(void *arg)
{
    skua_ep *ep = arg;
    struct helper *helper = &ep->helper;
    nsec_t look = FIRST_LOOK, retry = FIRST_LOOK;
    unsigned seen = ep->polls - 1, seen_at_visit = seen;
    for (bool running = true; running;) {
        unsigned polls = atomic_load_explicit(&ep->polls, memory_order_relaxed);
        if (polls != seen || atomic_exchange(&helper->summoned, false)) {
            seen = polls;
            helper->state = HELPER_WATCHING;
            alarm_set(&helper->timer, clock_now() + look);
            look = earlier(2 * look, RAREST_LOOK);
            running = wait_on(helper, &helper->timer);
            continue;
        }
        look = FIRST_LOOK;
        struct seat *owner = lock_visit(&ep->lock);
        const struct alarm *alarm = stand_in(ep, &retry, seen != seen_at_visit);
        seen_at_visit = seen;
        lock_end_visit(&ep->lock, owner);
        lock_give_way(&ep->lock);
        running = wait_on(helper, alarm);
    }
    return nullptr;
}

static bool make_alarms(skua_ep *ep)
{
    struct helper *helper = &ep->helper;
    helper->timer = helper->any = ALARM_NONE;
    bool made = alarm_init(&helper->timer) && alarm_init(&helper->any) &&
                alarm_watch(&helper->any, helper->timer.timer);
    for (size_t i = 0; made && i < ep->port_count; i++) {
        const struct ptl *ptl = ep->ports[i].ptl;
        made = !ptl->ops->tend || ptl->fd < 0 || alarm_watch(&helper->any, ptl->fd);
    }
    return made;
}

static COLD skua_err start(skua_ep *ep)
{
    struct helper *helper = &ep->helper;
    skua_err err = SKUA_OK;
    int cancel = cancel_off();
    helper->state = HELPER_WATCHING;
    if (!make_alarms(ep) || !thread_spawn(&helper->thread, "skua-helper", run, ep)) {
        err = fail(SKUA_ERR_SYSTEM, "cannot start the helper thread (see ulimit -n and -u): %m");
        alarm_fini(&helper->timer);
        alarm_fini(&helper->any);
        helper->state = HELPER_STILLBORN;
    }
    cancel_restore(cancel);
    return err;
}

static bool is_alive(const struct helper *helper)
{
    enum helper_state state = helper->state;
    return state == HELPER_WATCHING || state == HELPER_PARKED;
}

void helper_summon(skua_ep *ep)
{
    struct helper *helper = &ep->helper;
    switch (atomic_load_explicit(&helper->state, memory_order_relaxed)) {
    case HELPER_UNBORN:
        if (start(ep))
            log_line("%s; messages move only during calls", explanation());
        break;
    case HELPER_PARKED:
        helper->state = HELPER_WATCHING;
        helper->summoned = true;
        alarm_set(&helper->timer, 0);
        break;
    case HELPER_STILLBORN:
    case HELPER_WATCHING:
    case HELPER_GONE:
        break;
    }
}

skua_err helper_serve_peers(skua_ep *ep)
{
    struct helper *helper = &ep->helper;
    if (helper->polls || helper->state == HELPER_GONE)
        return SKUA_OK;
    skua_err err = is_alive(helper) ? SKUA_OK : start(ep);
    if (err)
        return err;
    helper_summon(ep);
    int cancel = cancel_off();
    err = ep_make_alarm(ep, &helper->all);
    if (!err && !alarm_watch(&helper->all, helper->timer.timer)) {
        err = fail(SKUA_ERR_SYSTEM, "cannot watch a timer: %m");
        alarm_fini(&helper->all);
    }
    cancel_restore(cancel);
    helper->polls = !err;
    return err;
}

void ptl_need_tending(struct ptl *ptl)
{
    helper_summon(ptl->port->ep);
}

void helper_stop(skua_ep *ep)
{
    struct helper *helper = &ep->helper;
    if (is_alive(helper)) {
        helper->stop = true;
        alarm_set(&helper->timer, 0);
        pthread_join(helper->thread, nullptr);
        alarm_fini(&helper->timer);
        alarm_fini(&helper->any);
        if (helper->polls)
            alarm_fini(&helper->all);
    }
    helper->state = HELPER_GONE;
}
