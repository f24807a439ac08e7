/* Sleeping until there is work, in skua_wait or on the application's own epoll. */
#include "base/cancel.h"
#include "psm/endpoint.h"
#include <limits.h>
#include <linux/futex.h>

skua_err ep_make_alarm(skua_ep *ep, struct alarm *alarm)
{
    bool made = alarm_init(alarm);
    for (size_t i = 0; made && i < ep->port_count; i++)
        made = ep->ports[i].ptl->fd < 0 || alarm_watch(alarm, ep->ports[i].ptl->fd);
    if (made)
        return SKUA_OK;
    alarm_fini(alarm);
    return fail(SKUA_ERR_SYSTEM, "cannot make a descriptor to sleep on: %m");
}

nsec_t arm_transports(skua_ep *ep)
{
    nsec_t due = list_empty(&ep->busy) ? NEVER : ep->due;
    int cancel = cancel_off();
    for (size_t i = 0; due && i < ep->port_count; i++)
        due = earlier(due, ep->ports[i].ptl->ops->arm(ep->ports[i].ptl));
    cancel_restore(cancel);
    return due;
}

void wake_sleepers(skua_ep *ep)
{
    if (ep->armed & ARMED_OWN)
        alarm_set(&ep->own_alarm, 0);
    if (ep->armed & ARMED_USER)
        alarm_set(&ep->user_alarm, 0);
    if (ep->armed & ARMED_HELPER)
        helper_summon(ep);
    ep->armed = 0;
}

void ptl_wake(struct ptl *ptl)
{
    ep_wake(ptl->port->ep);
}

void skua_ep_wake(skua_ep *ep)
{
    ep_enter(ep);
    ep_wake(ep);
    ep_leave(ep);
}

/* Only one thread sleeps on the alarm, because setting it would undo a wake-up meant for another.
 * The rest sleep until that one wakes. */
static void sleep_behind(skua_ep *ep, nsec_t deadline)
{
    uint32_t wakings = ep->wakings;
    struct timespec until = to_timespec(deadline);
    lock_release(&ep->lock);
    syscall(SYS_futex, &ep->wakings, FUTEX_WAIT_BITSET_PRIVATE, wakings,
            deadline == NEVER ? nullptr : &until, nullptr, FUTEX_BITSET_MATCH_ANY);
    ep_enter(ep);
}

void sleep_until(skua_ep *ep, nsec_t deadline)
{
    if (ep->has_sleeper) {
        sleep_behind(ep, deadline);
        return;
    }
    nsec_t due = ep->tasks ? 0 : arm_transports(ep);
    if (due) {
        alarm_set(&ep->own_alarm, earlier(due, deadline));
        ep->armed |= ARMED_OWN;
        ep->has_sleeper = true;
        lock_release(&ep->lock);
        alarm_wait(&ep->own_alarm);
        ep_enter(ep);
        ep->has_sleeper = false;
        ep->armed &= ~(unsigned)ARMED_OWN;
        ep->wakings++;
        syscall(SYS_futex, &ep->wakings, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr, 0);
    }
    ep->thorough = true;
}

static skua_err make_user_alarm(skua_ep *ep)
{
    int cancel = cancel_off();
    skua_err err = ep->user_alarm.fd < 0 ? ep_make_alarm(ep, &ep->user_alarm) : SKUA_OK;
    cancel_restore(cancel);
    return err;
}

skua_err skua_ep_fd(skua_ep *ep, int *fd)
{
    ep_enter(ep);
    skua_err err = make_user_alarm(ep);
    *fd = ep->user_alarm.fd;
    ep_leave(ep);
    return err;
}

skua_err skua_ep_arm(skua_ep *ep)
{
    ep_enter(ep);
    skua_err err = ep->dispatching ? cannot_wait() : make_user_alarm(ep);
    nsec_t due = err || ep->tasks || ep->helper.has_news ? 0 : arm_transports(ep);
    ep->helper.has_news = false;
    if (due) {
        alarm_set(&ep->user_alarm, due);
        ep->armed |= ARMED_USER;
    }
    ep->thorough = true;
    lock_release(&ep->lock);
    return err || due ? err : SKUA_AGAIN;
}
