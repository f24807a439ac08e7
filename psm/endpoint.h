/* The state of an endpoint and of its peers, and the way in and out of an API call. */
#ifndef PSM_ENDPOINT_H
#define PSM_ENDPOINT_H

#include "base/lock.h"
#include "psm/alarm.h"
#include "psm/bulk/ids.h"
#include "psm/bulk/route.h"
#include "psm/fill.h"
#include "psm/helper.h"
#include "psm/inquiry.h"
#include "psm/mq/posted.h"
#include "psm/mq/unexpected.h"
#include "psm/ptl.h"
#include "psm/rma/keys.h"
#include "psm/transports.h"

enum counter {
    EAGER_SENT,
    EAGER_BYTES_SENT,
    EAGER_RECEIVED,
    EAGER_BYTES_RECEIVED,
    LARGE_SENT,
    LARGE_BYTES_SENT,
    LARGE_RECEIVED,
    LARGE_BYTES_RECEIVED,
    UNEXPECTED,
    UNEXPECTED_BYTES,
    AM_SENT,
    AM_BYTES_SENT,
    AM_RECEIVED,
    AM_BYTES_RECEIVED,
    AM_REJECTED,
    PUTS,
    PUT_BYTES,
    GETS,
    GET_BYTES,
    ATOMICS,
    ONE_SIDED_SERVED,
    BYTES_READ,
    BYTES_WRITTEN,
    PEERS_CONNECTED,
    PEERS_LOST,
    COUNTERS
};

/* The engine's side of an open transport. */
struct port {
    struct ptl *ptl;
    skua_ep *ep;
    uint64_t counters[COUNTERS];
};

/* Work that may call the application, and so waits until the engine is between steps. */
struct task {
    struct task *next;
    void (*run)(struct task *task);
};

/* A message whose start has arrived, and whose rest comes in OP_MORE frames. */
struct inbound {
    const struct inbound_ops *ops; /* nullptr between messages. */
    void *target;
    size_t offset, length;
    uint64_t send_id;
};

/* Either may be nullptr. */
struct inbound_ops {
    void (*store)(const struct inbound *inbound, const void *bytes, size_t size);
    /* After the last byte, or when the peer is lost. */
    void (*finish)(skua_epaddr *peer, const struct inbound *inbound, skua_err err);
};

struct skua_epaddr {
    uint64_t epid;          /* First, as the key of the endpoint's tree. */
    struct ptl_link *clear; /* The link, if a frame may go now: nothing queued, and no error. */
    skua_ep *ep;
    struct port *port;
    skua_err error;
    uint32_t one_frame_limit; /* The longest tagged message that goes as OP_TAGGED. */
    int am_credit;            /* Requests that may still be sent before the peer catches up. */
    uint16_t am_handled;      /* Requests for which we owe credit. */
    uint16_t restraint;       /* What we last asked of the peer; see backlog.h. */
    unsigned references;
    unsigned open_sources;
    struct ptl_link *link; /* nullptr once lost; until then an error means the end is on its way. */
    void *context;
    struct rma_peer *rma; /* nullptr until either side goes one-sided. */
    struct inbound inbound;
    struct list outbox;
    struct list sources, sinks; /* Transfers that polls must drive. */
    struct list passive;        /* Those that wait for a frame. */
    uint32_t eager_limit;       /* The link's, or less while the peer restrains us. */
    uint32_t eager_queued;      /* Bytes of ours that have joined the outbox since it was empty. */
    size_t backlog;             /* Bytes of its unexpected messages, tiny ones apart. */
    unsigned polls_seen;        /* The endpoint's count at the last ptl_sent_much. */
    bool condemned;             /* ending is queued. */
    bool leaving, disconnected; /* skua_disconnect is flushing; it has let go. */
    uint8_t links_had;
    struct list busy_link;
    struct list peers_link;
    struct route *route;
    struct labels *_Atomic labels; /* nullptr until either side sets one. */
    struct task ending;
};

struct handler_entry {
    skua_handler *handler;
    void *context;
};

enum settlement { FENCE, FLUSH, SETTLEMENTS };

/* One-sided operations; see rma.h. */
struct rma_ep {
    struct list awaiting[SETTLEMENTS]; /* Peers with something for each to wait for or to tell. */
    skua_err orphaned; /* For the next flush, from peers that have been disconnected. */
    uint64_t serial;   /* Of the last operation. */
    struct pool operation_pool;
    struct keys regions;
    struct list all_regions;
    struct heap *heap;
    uint64_t regions_made;
};

struct skua_ep {
    struct lock lock;
    struct task *tasks, **tasks_end;
    bool dispatching;    /* A poll or a task is running, so we may be in a handler or callback. */
    bool away;           /* The helper is polling, so the application must not be called. */
    bool thorough;       /* The next poll must be. */
    bool closing, ended; /* It is being flushed; it takes no more work. */
    unsigned armed;      /* A set of ARMED_* */
    _Atomic unsigned polls;
    unsigned idle_polls;
    _Atomic unsigned spin_limit;
    _Atomic unsigned crowding; /* Rises with each check that finds the core wanted, or falls. */
    unsigned events;
    nsec_t tick;
    struct list busy; /* Peers with frames queued or transfers under way. */
    nsec_t due;       /* When they next need a poll that no transport will wake us for. */
    struct posted_queue posted;
    struct unexpected_queue unexpected;
    size_t port_count;
    struct port ports[MAX_TRANSPORTS];

    struct rma_ep rma;
    struct list claimed;
    struct ids source_ids, sink_ids;
    struct pool source_pool, sink_pool, completion_pool;
    void *peer_tree;
    struct list peers;

    struct alarm own_alarm, user_alarm;
    bool has_sleeper;
    _Atomic uint32_t wakings; /* A futex, for the threads that sleep behind that one. */
    struct helper helper;
    struct inquiry inquiry;

    struct settings settings;
    struct ptl_addr addr;
    bool keyed;
    skua_ep_opts opts;
    struct handler_entry handlers[SKUA_AM_HANDLERS];
    char stage[FILL_STAGE]; /* For packed bytes, on their way to a frame. */
};

enum { ARMED_OWN = 1 << 0, ARMED_USER = 1 << 1, ARMED_HELPER = 1 << 2 };

/* endpoint.c */
skua_err ep_open_alone(const struct ptl_ops *transport, skua_ep **ep);

/* dispatch.c: takes the first bytes of a message, and the rest as they come. */
void inbound_start(skua_epaddr *peer, const struct inbound *inbound, const void *bytes,
                   size_t size);
void inbound_finish(skua_epaddr *peer, skua_err err);

/* progress.c */
void run_tasks(skua_ep *ep);
int progress(skua_ep *ep);
/* The same for the helper: what would call the application is left as tasks. */
int progress_while_away(skua_ep *ep, bool thorough);
/* Pushes out what peers have queued. Returns whether anything moved. */
bool serve_busy_peers(skua_ep *ep);

/* sleep.c */
skua_err ep_make_alarm(skua_ep *ep, struct alarm *alarm);
COLD void wake_sleepers(skua_ep *ep);
/* Sleeps until something may have happened. The lock is held once, and is released meanwhile. */
void sleep_until(skua_ep *ep, nsec_t deadline);

/* When the transports and transfers next need a poll; see arm in ptl.h. */
nsec_t arm_transports(skua_ep *ep);

/* peer.c */
skua_epaddr *peer_find(const skua_ep *ep, uint64_t epid);
/* Ends the link, and all that depends on it, as soon as that is safe. Explain first. */
COLD void peer_condemn(skua_epaddr *peer, skua_err err);
COLD void peer_sent_garbage(skua_epaddr *peer, const char *what);
/* Queues a call of on_error, with this thread's explanation. */
COLD void peer_report(skua_epaddr *peer, skua_err err);
/* Explains and returns the error of a lost peer. */
COLD skua_err peer_failure(const skua_epaddr *peer, skua_err err);
bool peer_is_flushed(skua_epaddr *peer);
void peer_disconnect(skua_epaddr *peer);
void peer_unref(skua_epaddr *peer);

/* report.c */
void report_counters(skua_ep *ep);

/* Returns whether the caller holds the lock already, and so must not wait. */
INLINE bool ep_enter(skua_ep *ep)
{
    return lock_acquire(&ep->lock);
}

/* The same, for a call after which the tasks that the helper has left would come as a surprise. */
INLINE void ep_enter_caught_up(skua_ep *ep)
{
    if (!ep_enter(ep) && unlikely(ep->tasks))
        run_tasks(ep);
}

INLINE void ep_leave(skua_ep *ep)
{
    if (unlikely(ep->tasks) && !ep->dispatching)
        run_tasks(ep);
    lock_release(&ep->lock);
}

/* A daemon takes the core now and then, but not so often in a row. */
enum { CROWDED = 3 };

/* Whether we share our core with others that want it. */
static inline bool ep_is_crowded(const skua_ep *ep)
{
    return atomic_load_explicit(&ep->crowding, memory_order_relaxed) >= CROWDED;
}

static inline skua_err cannot_wait(void)
{
    return fail(SKUA_ERR_CONTEXT, "cannot wait in a handler or callback, or with the lock held");
}

static inline void ep_wake(skua_ep *ep)
{
    if (unlikely(ep->armed))
        wake_sleepers(ep);
}

static inline void ep_defer(skua_ep *ep, struct task *task, void (*run)(struct task *))
{
    *task = (struct task){ .run = run };
    *ep->tasks_end = task;
    ep->tasks_end = &task->next;
}

/* Counts one message under counter, and its bytes under the next. */
static inline void count_message(skua_epaddr *peer, enum counter counter, size_t bytes)
{
    uint64_t *counters = peer->port->counters;
    counters[counter]++;
    counters[counter + 1] += bytes;
}

static inline void peer_mark_busy(skua_epaddr *peer)
{
    skua_ep *ep = peer->ep;
    if (list_empty(&peer->busy_link))
        list_append(&ep->busy, &peer->busy_link);
    ep->due = 0;
    ep_wake(ep);
}

#endif
