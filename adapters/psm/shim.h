/* What the PSM and PSM2 libraries share. It is written once, with PSM2's names: where the two agree
 * on a call, libpsm_infinipath exports the same code under PSM's name. */
#ifndef ADAPTERS_PSM_SHIM_H
#define ADAPTERS_PSM_SHIM_H

#include "base/cancel.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/list.h"
#include "base/pool.h"
#include <psm2_am.h>
#include <psm2_mq.h>
#include <skua.h>
#include <stdatomic.h>
#include <sys/single_threaded.h>

/* The values in which the two differ. Each library has one of psm1.c and psm2.c. */
struct shim_api {
    const char *name; /* Also the prefix of its variables. */
    int major, minor;
    const char *network_threshold_variable;
    uint64_t default_pkey;
    struct psm2_am_parameters am;
};
extern const struct shim_api shim_api;

/* PSM's three devices. */
enum route { ROUTE_SELF, ROUTE_SHM, ROUTE_NETWORK, ROUTES };

/* The endpoint's lock guards this struct and the three below. */
struct psm2_mq {
    skua_ep *engine;
    struct pool requests;
    struct list complete;
    uint32_t threshold[ROUTES]; /* Longer sends wait for their receive. */
    uint32_t sysbuf_mbytes;
    size_t claimed; /* Messages that await psm2_mq_imrecv. */
    bool print_stats;
};

/* Holds a handler of any of the three signatures. */
typedef void shim_function(void);

struct shim_handler {
    shim_function *function;
    void *context;
    psm2_ep_t ep;
};

struct psm2_ep {
    struct psm2_mq mq;
    atomic_uint callbacks; /* Run since psm2_poll last looked. Only a hint. */
    struct list open;      /* In the list of endpoints, under that list's lock. */
    unsigned visitors;     /* Under the same lock. They keep it in the list. */
    _Atomic(psm2_ep_errhandler_t) error_handler;
    struct pool epaddrs;
    struct list labelled;
    psm2_uuid_t job_key;
    nsec_t close_timeout; /* From the environment, or 0. */
    uint8_t service_level;
    struct shim_handler handlers[SKUA_AM_HANDLERS];
};

/* The context of a skua_epaddr, made when the application first meets the peer. */
struct psm2_epaddr {
    skua_epaddr *engine;
    psm2_ep_t ep;
    psm2_epid_t epid; /* A request may still show the peer after the engine has let it go. */
    enum route route;
    bool disconnected;
    uint8_t service_level;
    void *_Atomic context;
    struct label *label;
};

static inline psm2_ep_t ep_of_mq(psm2_mq_t mq)
{
    return container_of(mq, struct psm2_ep, mq);
}

/* errors.c. These run the application's error handler, so call them with no lock held. */

/* Explains an error and returns what the handler of ep, which may be nullptr, makes of it. */
#define shim_fail(ep, error, ...) shim_raise(ep, fail(error, __VA_ARGS__))
/* The same, for an error that has been explained. */
COLD psm2_error_t shim_raise(psm2_ep_t ep, psm2_error_t error);
/* The same, and puts the name of the peer, unless that is nullptr, before the explanation. */
COLD psm2_error_t shim_raise_about(psm2_ep_t ep, psm2_epaddr_t peer, psm2_error_t error);
#define shim_raise_engine(ep, peer, err) shim_raise_about(ep, peer, shim_error_code(err))

COLD psm2_error_t shim_error_code(skua_err err);
psm2_ep_errhandler_t shim_global_error_handler(void);

extern atomic_uint shim_debug_mask;
#define shim_trace(...) (shim_debug_mask & 0x2 ? log_line(__VA_ARGS__) : (void)0)

/* environment.c. These explain their errors, and do not raise them. */

struct shim_environment {
    char devices[128]; /* As in SKUA_DEVICES, or empty for the default. */
    bool no_network, no_direct_copy, print_stats;
    uint32_t shm_threshold, network_threshold, close_seconds;
};

psm2_error_t shim_read_environment(struct shim_environment *environment);
psm2_error_t shim_read_number(const char *variable, uint32_t *number);
/* The value of PSM_variable or PSM2_variable, or nullptr if that is not set or empty. */
const char *shim_getenv(const char *variable);
enum route shim_route_of(const char *transport);

/* library.c */

/* Fails unless psm2_init has been called. */
psm2_error_t shim_check_started(void);

/* endpoint.c */

void shim_close_all(void);
/* Calls visit on each open endpoint, oldest first, until it returns true. */
bool shim_find_ep(bool (*visit)(psm2_ep_t ep, void *arg), void *arg);
/* psm2_ep_query, with store putting each answer in its place. */
psm2_error_t shim_query_eps(int *count, void *infos,
                            void (*store)(void *infos, int index, const psm2_epinfo_t *info));

/* peers.c. Call these with the endpoint locked; they return nullptr if memory runs out. */

COLD psm2_epaddr_t shim_meet(psm2_ep_t ep, skua_epaddr *peer);

INLINE psm2_epaddr_t shim_epaddr(psm2_ep_t ep, skua_epaddr *peer)
{
    psm2_epaddr_t epaddr = skua_epaddr_context(peer);
    return likely(epaddr) ? epaddr : shim_meet(ep, peer);
}

/* names.c */

struct shim_name {
    char text[128];
};

/* For messages: the epid, after the peer's label or host name if it has one. peer may be nullptr.
 */
struct shim_name shim_name_of(psm2_epid_t epid, psm2_epaddr_t peer);
void shim_free_labels(psm2_ep_t ep);
void shim_free_hostnames(void);

/* mq.c */

void shim_mq_open(psm2_mq_t mq, const struct shim_environment *environment);

/* am.c */

/* Gives out indices. The engine will call run with a struct shim_handler. contexts may be nullptr.
 */
psm2_error_t shim_register(psm2_ep_t ep, skua_handler *run, shim_function *const *functions,
                           void *const *contexts, int count, int *indices);

/* The application's callbacks run with the endpoint locked, and may reach a cancellation point. So
 * these two go around each. Changing the state takes a locked instruction, which a lone thread is
 * spared. */
INLINE int shim_before_callback(psm2_ep_t ep)
{
    if (__libc_single_threaded)
        return PTHREAD_CANCEL_DISABLE;
    unsigned count = atomic_load_explicit(&ep->callbacks, memory_order_relaxed);
    atomic_store_explicit(&ep->callbacks, count + 1, memory_order_relaxed);
    return cancel_off();
}

INLINE void shim_after_callback(int before)
{
    if (before != PTHREAD_CANCEL_DISABLE)
        cancel_restore(before);
}

/* The first, for a handler, which may ask who sent its message. */
INLINE int shim_before_handler(const struct shim_handler *handler, const skua_token *token)
{
    shim_epaddr(handler->ep, skua_token_source(token));
    return shim_before_callback(handler->ep);
}

/* In a handler. nullptr if memory ran out. */
INLINE psm2_epaddr_t shim_sender(const skua_token *token)
{
    return skua_epaddr_context(skua_token_source(token));
}

#endif
