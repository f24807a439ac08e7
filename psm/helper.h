/* The thread that keeps an endpoint's promises while the application is away. It sends what was
 * queued, and lets transports acknowledge and resend. Once the endpoint has gone one-sided it polls
 * too, but it never runs a handler or callback. */
#ifndef PSM_HELPER_H
#define PSM_HELPER_H

#include "psm/alarm.h"
#include <pthread.h>
#include <skua.h>

enum helper_state {
    HELPER_UNBORN,
    HELPER_STILLBORN, /* It could not start, and only helper_serve_peers tries again. */
    HELPER_WATCHING,  /* It will look again within a few milliseconds. */
    HELPER_PARKED,    /* It must be woken. */
    HELPER_GONE,
};

struct helper {
    _Atomic enum helper_state state;
    size_t promised; /* Queued messages that the application takes for sent. */
    _Atomic bool summoned, stop;
    struct alarm timer; /* To wait for a time. */
    struct alarm any;   /* To wait for that, or for a transport that needs tending. */
    struct alarm all;   /* To wait for that, or for any transport. Made when it starts to poll. */
    bool polls;
    bool has_news; /* It has moved messages since skua_ep_arm, so the caller must look again. */
    size_t held;   /* Bytes of messages that it has taken in since the application last polled. */
    pthread_t thread;
};

/* With the lock held: starts or wakes the helper. */
void helper_summon(skua_ep *ep);
/* With the lock held: from now on it polls. */
skua_err helper_serve_peers(skua_ep *ep);
/* Without the lock. */
void helper_stop(skua_ep *ep);

static inline void helper_count_held(struct helper *helper, size_t bytes)
{
    enum { BOOKKEEPING = 128 };
    helper->held += BOOKKEEPING + bytes;
}

#endif
