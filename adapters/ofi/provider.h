/* The objects of the libfabric provider.
 *
 * One lock guards a domain and all that is opened on it, which serves every threading level. The
 * engine runs callbacks only inside our calls, so they too run under that lock. */
#ifndef ADAPTERS_OFI_PROVIDER_H
#define ADAPTERS_OFI_PROVIDER_H

#include "base/list.h"
#include "base/lock.h"
#include "base/pool.h"
#include <limits.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_tagged.h>
#include <skua.h>

#define PROVIDER_NAME "skua"
constexpr size_t MAX_MESSAGE = (size_t)SSIZE_MAX;

enum { INJECT_SIZE = SKUA_MQ_MAX_COPY, IOV_LIMIT = 4, QUEUE_DEPTH = 4096 };

constexpr uint64_t MESSAGE_CAPS = FI_MSG | FI_TAGGED;
constexpr uint64_t ONE_SIDED_CAPS = FI_RMA | FI_ATOMIC;
constexpr uint64_t TARGET_CAPS = FI_REMOTE_READ | FI_REMOTE_WRITE;

constexpr uint64_t COMPLETION_LEVELS =
    FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE;
/* What an endpoint's op_flags may hold. */
constexpr uint64_t TX_OP_FLAGS = FI_COMPLETION | FI_INJECT | COMPLETION_LEVELS;
constexpr uint64_t RX_OP_FLAGS = FI_COMPLETION | FI_MULTI_RECV;

struct fabric {
    struct fid_fabric fid;
    _Atomic size_t users; /* With the application itself. */
};

struct domain {
    struct fid_domain fid;
    struct lock lock;
    struct pool ops;
    struct list owners;   /* Endpoints that have a skua_ep of their own. */
    struct list sleepers; /* Those that are armed. */
    _Atomic unsigned polls;
    struct list endpoints, regions;
    void *keys;
    struct fabric *fabric;
    size_t users;
    bool counts_accesses;     /* FI_RMA_EVENT */
    bool automatic;           /* FI_PROGRESS_AUTO */
    bool has_sent;            /* Since a read last found nothing. */
    bool has_kept_lost_peers; /* For the sake of their messages. */
    bool has_thread;
    _Atomic bool stop_thread;
    pthread_t thread;
};

/* A descriptor that turns readable when something in a domain may have changed. */
struct sleeper {
    struct list link;
    int epoll, bell; /* -1 until first used. */
};

/* What completion queues and counters have in common. */
struct reporter {
    struct domain *domain;
    size_t users;
    enum fi_wait_obj wait_obj;
    struct sleeper sleeper;
};

struct cq {
    struct fid_cq fid;
    struct reporter reporter;
    struct list entries; /* Of struct op. */
    enum fi_cq_format format;
    unsigned reads, backoff, lingers_to_skip;
    bool signalled, overrun;
};

struct cntr {
    struct fid_cntr fid;
    struct reporter reporter;
    uint64_t value, errors;
    uint64_t seen;        /* Their sum, when the application last looked. */
    uint64_t errors_told; /* When it last read them, or a wait ended for them. */
    bool remote;          /* It counts what peers do to our memory. */
};

struct av_entry {
    uint64_t epid; /* First, as the key of the tree. */
    fi_addr_t index;
    skua_addr addr;
};

struct av {
    struct fid_av fid;
    struct domain *domain;
    size_t users;
    struct av_entry **entries; /* nullptr where an index is free. */
    size_t capacity, first_free;
    void *by_epid;
};

/* An endpoint's transmit or receive side. */
struct side {
    struct cq *cq;
    uint64_t op_flags;
    uint64_t implied; /* FI_COMPLETION, unless completion is selective. */
};

enum counted { SENDS, RECEIVES, WRITES, READS, REMOTE_WRITES, REMOTE_READS, COUNTED_KINDS };

/* An endpoint that peers can address has a skua_ep of its own. One that only starts RMA and atomics
 * borrows another's, and so costs no connections. */
struct endpoint {
    struct fid_ep fid;
    struct domain *domain;
    skua_ep *skua;
    uint64_t allowed;    /* The kinds of operation that it may start now. */
    skua_epaddr **peers; /* By fi_addr_t; nullptr until first used. */
    size_t peer_count;
    struct side tx, rx;
    struct cntr *cntrs[COUNTED_KINDS];
    struct list transmits, receives; /* Unfinished. */
    size_t one_sided, depth;         /* How many of the transmits are RMA or atomic, and may be. */
    size_t multis;                   /* Receives that stand among the buffers for many messages. */
    size_t min_multi_recv;
    uint64_t caps;
    bool closing;
    struct av *av;
    struct stx *stx;
    struct list link, owners_link;
};

struct stx {
    struct fid_stx fid;
    const struct domain *domain;
    _Atomic size_t users;
};

/* provider.c */
long ofi_no_such_call(void);
/* libfabric calls through most entries of a table without looking, so none may be nullptr. */
#define NO_SUCH_CALL ((void *)ofi_no_such_call)
#define FID_OPS(close_, bind_, control_) \
    { .size = sizeof(struct fi_ops),     \
      .close = (close_),                 \
      .bind = (bind_),                   \
      .control = (control_),             \
      .ops_open = NO_SUCH_CALL }
/* The positive libfabric code for an error. */
COLD int ofi_errno(skua_err err);
const char *ofi_strerror(int prov_errno, char *buffer, size_t size);
void ofi_fabric_release(struct fabric *fabric);
bool ofi_is_our_fabric(const struct fid_fabric *fabric);

/* info.c */
int ofi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
                const struct fi_info *hints, struct fi_info **info);
/* Whether an endpoint can be all that info asks. */
bool ofi_endpoint_fits(const struct fi_info *info);
/* With the modifiers that their absence implies. */
uint64_t ofi_full_caps(uint64_t caps);

/* domain.c */
int ofi_domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **opened,
                    void *context);
bool ofi_is_our_domain(const struct fid_domain *domain);
/* Counts an object as opened on the domain. */
struct domain *ofi_domain_use(struct fid_domain *fid);

/* wait.c */
int ofi_reporter_init(struct reporter *reporter, enum fi_wait_obj wait_obj);
int ofi_reporter_control(struct reporter *reporter, int command, void *arg);
/* Under the lock. Returns -FI_EBUSY while it is bound. */
int ofi_reporter_fini(struct reporter *reporter);
int ofi_trywait(struct fid_fabric *fabric, struct fid **fids, int count);
COLD void ofi_wake_sleepers(struct domain *domain);
/* Polls and sleeps until ready, which runs under the lock. A negative timeout has no limit. */
int ofi_wait(struct domain *domain, bool (*ready)(void *arg), void *arg, int milliseconds);

/* thread.c */
/* Under FI_PROGRESS_AUTO, starts the thread that polls while the application does not. */
int ofi_need_thread(struct domain *domain);
void ofi_stop_thread(struct domain *domain);

/* av.c, cq.c, cntr.c, eq.c and endpoint.c */
int ofi_av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **opened,
                void *context);
int ofi_cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **opened,
                void *context);
int ofi_cntr_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **opened,
                  void *context);
int ofi_eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **opened,
                void *context);
int ofi_endpoint_open(struct fid_domain *fid, struct fi_info *info, struct fid_ep **opened,
                      void *context);
/* nullptr if the index is not in use. */
const struct av_entry *ofi_av_entry(const struct av *av, fi_addr_t index);
fi_addr_t ofi_av_find(const struct av *av, uint64_t epid);
bool ofi_cntr_has_changed(struct cntr *cntr);
int ofi_eq_trywait(struct fid *fid);

/* peers.c */
/* Gives the endpoint a skua_ep. */
int ofi_attach(struct endpoint *ep);
/* Takes it away, and ends what the endpoint has started. */
void ofi_detach(struct endpoint *ep);
/* So that a server does not grow with each client that has come and gone. In a callback, or with
 * the skua_ep locked. */
COLD void ofi_release_if_finished(struct domain *domain, skua_epaddr *peer);
/* Returns 0 or a negative code. *peer may be one that is lost. */
COLD int ofi_connect(struct endpoint *ep, fi_addr_t index, skua_epaddr **peer);
void ofi_forget_peer(struct endpoint *ep, fi_addr_t index);

/* mr.c */
extern struct fi_ops_mr ofi_mr_ops;
/* Opens all of the domain's regions to the endpoint's peers, or closes them. */
int ofi_expose_regions(struct endpoint *ep);
void ofi_conceal_regions(struct endpoint *ep);
/* Brings the counters of remote accesses up to date. */
void ofi_count_accesses(struct domain *domain);

/* message.c, recv.c, access.c, rma.c and atomic.c */
extern struct fi_ops_msg ofi_msg_ops;
extern struct fi_ops_tagged ofi_tagged_ops;
extern struct fi_ops_rma ofi_rma_ops;
extern struct fi_ops_atomic ofi_atomic_ops;
ssize_t ofi_cancel(fid_t fid, void *context);
int ofi_query_atomic(struct fid_domain *domain, enum fi_datatype datatype, enum fi_op op,
                     struct fi_atomic_attr *attr, uint64_t flags);
/* The active message that brings the completion data of a write. Its context is the endpoint. */
enum { NOTICE_HANDLER };
skua_handler ofi_on_notice;

static inline bool wait_obj_is_offered(enum fi_wait_obj wait_obj)
{
    return wait_obj == FI_WAIT_NONE || wait_obj == FI_WAIT_UNSPEC || wait_obj == FI_WAIT_FD ||
           wait_obj == FI_WAIT_YIELD;
}

INLINE struct endpoint *endpoint_of(struct fid_ep *fid)
{
    return container_of(fid, struct endpoint, fid);
}

INLINE void domain_enter(struct domain *domain)
{
    lock_acquire(&domain->lock);
}

INLINE void domain_leave(struct domain *domain)
{
    lock_release(&domain->lock);
}

/* For a thread that may be spinning, and would keep others out. */
INLINE void domain_leave_after_poll(struct domain *domain)
{
    lock_release(&domain->lock);
    if (unlikely(lock_is_wanted(&domain->lock)))
        lock_give_way(&domain->lock);
}

enum { POLLS_PER_CLOCK_READ = 16 };

/* Returns 0 if there was nothing to do. */
INLINE int domain_poll(struct domain *domain)
{
    unsigned polls = atomic_load_explicit(&domain->polls, memory_order_relaxed);
    atomic_store_explicit(&domain->polls, polls + 1, memory_order_relaxed);
    int events = 0;
    list_each (link, &domain->owners)
        events += skua_poll(container_of(link, struct endpoint, owners_link)->skua);
    return events;
}

INLINE void domain_wake(struct domain *domain)
{
    if (unlikely(!list_empty(&domain->sleepers)))
        ofi_wake_sleepers(domain);
}

INLINE int endpoint_peer(struct endpoint *ep, fi_addr_t index, skua_epaddr **peer)
{
    if (likely(index < ep->peer_count && ep->peers[index])) {
        *peer = ep->peers[index];
        return 0;
    }
    /* A copy, so that the caller's need not live in memory. */
    skua_epaddr *connected = nullptr;
    int ret = ofi_connect(ep, index, &connected);
    *peer = connected;
    return ret;
}

#endif
