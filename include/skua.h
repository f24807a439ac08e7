/* Skua: active messages and tag matching between endpoints, over pluggable transports.
 *
 * Any thread may make any call, except that nothing may overlap the closing of its endpoint or
 * the disconnecting of its epaddr. No call is a cancellation point.
 *
 * Handlers and callbacks run one at a time, with the endpoint locked, inside calls that the
 * application makes. They may make any call on that endpoint that does not wait; one that waits
 * returns SKUA_ERR_CONTEXT there.
 */
#ifndef SKUA_H
#define SKUA_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SKUA_VERSION "0.2.0"

/* ---- Errors ---- */

typedef enum skua_err {
    SKUA_OK,
    SKUA_AGAIN,           /**< Not an error: it cannot be done yet, and nothing was changed. */
    SKUA_ERR_ARGUMENT,    /**< An argument or setting is not valid. */
    SKUA_ERR_CONTEXT,     /**< The call is not allowed in this handler or callback. */
    SKUA_ERR_MEMORY,      /**< Out of memory. */
    SKUA_ERR_SYSTEM,      /**< The operating system refused a resource. */
    SKUA_ERR_TIMEOUT,     /**< The time ran out. */
    SKUA_ERR_UNREACHABLE, /**< No transport leads to the peer, or it did not admit us. */
    SKUA_ERR_CLOSED,      /**< The peer, or this side, closed or disconnected in good order. */
    SKUA_ERR_PEER_DIED,   /**< The peer vanished. */
    SKUA_ERR_PROTOCOL,    /**< The peer sent something malformed. */
    SKUA_ERR_TRUNCATED,   /**< The message was longer than the receive buffer. */
    SKUA_ERR_CANCELLED,   /**< The receive was cancelled. */
    SKUA_ERR_NO_HANDLER,  /**< An active message named a handler that is not registered. */
    SKUA_ERR_NO_REPLY,    /**< The token allows no reply, or no second one. */
    SKUA_ERR_ACCESS, /**< The peer has no such key, or it does not cover or allow the access. */
} skua_err;

/** A fixed phrase for an error code. */
const char *skua_strerror(skua_err err);

/** The cause of the last call on this thread that failed, as one line. */
const char *skua_last_error(void);

/* ---- Endpoints ---- */

typedef struct skua_ep skua_ep;
/** An endpoint's handle on one peer. */
typedef struct skua_epaddr skua_epaddr;

/** Timeouts are in nanoseconds. Zero does not wait, and this one has no limit. */
#define SKUA_FOREVER UINT64_MAX

#define SKUA_KEY_SIZE 16

/** What a tagged message is matched by. */
typedef struct skua_tag {
    uint64_t low;
    uint32_t high;
} skua_tag;

/** Zero is the default for every field but size. */
typedef struct skua_ep_opts {
    size_t size; /**< sizeof(skua_ep_opts) */
    /** Transports to try, in order, as in SKUA_DEVICES; that variable overrides this. */
    const char *devices;
    /** Likewise for other settings: strings such as "SKUA_BULK=stream", then NULL. */
    const char *const *settings;
    /** SKUA_KEY_SIZE bytes that take the place of the endpoint's random secret, so that holders of
     *  the same key can connect by epid alone. */
    const void *job_key;
    /** Every peer will be on this host, so no network port is needed. */
    bool one_host;
    /** Told of what no call can return: a peer was lost (skua_epaddr_error is then set, unless
     *  it has connected anew), or an active message to or from it had no handler. skua_last_error
     *  has the cause. When this is NULL, all but SKUA_ERR_CLOSED is written to stderr. */
    void (*on_error)(void *context, skua_epaddr *peer, skua_err err);
    void *context;
    /** Optional: says what a tag means to the caller, for skua-info --pending. The mask is that of
     * a receive, or else all ones. It runs on another thread and must not call Skua. */
    void (*describe_tag)(skua_tag tag, skua_tag mask, char *text, size_t size);
} skua_ep_opts;

/** Opens an endpoint; a process may have many. opts may be NULL. */
skua_err skua_ep_open(const skua_ep_opts *opts, skua_ep **ep);

/** Waits until all that was sent will reach its peers with no more help from this endpoint. A large
 *  or synchronous send gets that far once it is received. Lost peers are not waited for. */
skua_err skua_ep_flush(skua_ep *ep, uint64_t timeout);

/** Flushes, ends what remains with SKUA_ERR_CLOSED and frees the endpoint and its epaddrs, also
 *  when it returns SKUA_ERR_TIMEOUT. */
skua_err skua_ep_close(skua_ep *ep, uint64_t timeout);

/** Holds the endpoint's lock across several calls, or to guard the caller's own data. It nests,
 *  and costs no atomic instruction while one thread uses the endpoint. Calls that wait return
 *  SKUA_ERR_CONTEXT while it is held. Handlers and callbacks that are due run first. */
void skua_ep_lock(skua_ep *ep);
void skua_ep_unlock(skua_ep *ep);

/* ---- Addresses and peers ---- */

/** Plain bytes, to be copied to peers by any means. Whoever holds them may connect. */
typedef struct skua_addr {
    unsigned char bytes[64];
} skua_addr;

void skua_ep_address(const skua_ep *ep, skua_addr *addr);

/** The endpoint's 64-bit name, which is never 0 or 0xffff. If its top four bits are all set it
 *  leads nowhere beyond this host; otherwise bits 55 to 24 stand for the host. */
uint64_t skua_ep_epid(const skua_ep *ep);

/** The epid in an address, or 0 if it is not an address of this version of Skua. */
uint64_t skua_addr_epid(const skua_addr *addr);

/** Gives the epaddr for an address, at once; sending may begin. The peer need not connect back.
 *  One peer always has the same epaddr, whichever side connected; connecting to a lost peer tries
 *  it anew. An epaddr stays valid, even after its peer is lost, until skua_disconnect. On failure
 *  *peer is that of the lost peer, whose messages can still be received, or else NULL. */
skua_err skua_connect(skua_ep *ep, const skua_addr *addr, skua_epaddr **peer);

/** The same, between endpoints that were opened with one job key. */
skua_err skua_connect_epid(skua_ep *ep, uint64_t epid, skua_epaddr **peer);

/** The epaddr of a peer that either side has connected, or NULL. */
skua_epaddr *skua_epaddr_find(skua_ep *ep, uint64_t epid);

/** Flushes one peer, ends its other operations with SKUA_ERR_CLOSED, drops its unmatched messages
 *  and frees the epaddr, also when it returns SKUA_ERR_TIMEOUT. With a timeout of 0 it may be
 *  called from a handler or callback. */
skua_err skua_disconnect(skua_epaddr *peer, uint64_t timeout);

/** SKUA_OK, or why the peer is lost. What it sent before then can still be received. */
skua_err skua_epaddr_error(const skua_epaddr *peer);

skua_ep *skua_epaddr_ep(const skua_epaddr *peer);
uint64_t skua_epaddr_epid(const skua_epaddr *peer);
/** The name of the transport that reaches the peer, such as "shm". */
const char *skua_epaddr_transport(const skua_epaddr *peer);

/** One pointer for the caller's use, NULL at first. */
void *skua_epaddr_context(const skua_epaddr *peer);
void skua_epaddr_set_context(skua_epaddr *peer, void *context);

/* ---- Progress ---- */

/** Moves messages and runs handlers and callbacks. Returns 0 if there was nothing to do. It never
 *  sleeps, but a run of idle calls yields the core. Inside a handler or callback it does nothing.
 */
int skua_poll(skua_ep *ep);

/** Polls until ready(arg), which runs with the endpoint locked: spins, then yields, then sleeps. */
skua_err skua_wait(skua_ep *ep, bool (*ready)(void *arg), void *arg, uint64_t timeout);

/** Makes sleepers look again, after a change that no handler or callback made. */
void skua_ep_wake(skua_ep *ep);

/** A descriptor for poll or epoll, which the endpoint owns. See skua_ep_arm. */
skua_err skua_ep_fd(skua_ep *ep, int *fd);

/** Call before each sleep on the descriptor. SKUA_OK: it will turn readable when there is something
 *  to poll for. SKUA_AGAIN: there may already be, so poll, look and arm again. */
skua_err skua_ep_arm(skua_ep *ep);

/* ---- Active messages ---- */

#define SKUA_AM_HANDLERS 256
#define SKUA_AM_MAX_ARGS 16
#define SKUA_AM_MAX_PAYLOAD 65536

/** Stands for one arrived message, while its handler runs. */
typedef struct skua_token skua_token;

/** args and payload are 8-byte aligned, and valid until the handler returns. */
typedef void skua_handler(skua_token *token, const uint64_t *args, unsigned nargs,
                          const void *payload, size_t length, void *context);

enum {
    /** The handler will not reply, which spares the bookkeeping. */
    SKUA_AM_NO_REPLY = 1 << 0,
    /** The payload stays borrowed until done runs, and the call never waits. */
    SKUA_AM_NO_COPY = 1 << 1,
};

typedef struct skua_am {
    unsigned handler; /**< Only the low 8 bits count. */
    unsigned flags;
    const uint64_t *args;
    unsigned nargs;
    const void *payload;
    size_t length;
    /** Optional. If the call succeeds this runs exactly once, perhaps before the call returns: when
     *  the transport has taken the message, or the peer is lost. */
    void (*done)(void *context, skua_err err);
    void *context;
} skua_am;

/** Sets the handler at index & (SKUA_AM_HANDLERS - 1). NULL clears it. All are the caller's. */
void skua_am_register(skua_ep *ep, unsigned index, skua_handler *handler, void *context);

/** Runs a handler on the peer. One sender's messages run in the order sent. When the peer is behind
 *  this waits, and polls meanwhile; in a handler or callback it queues a copy instead. */
skua_err skua_am_request(skua_epaddr *to, const skua_am *am);

/** Answers a request, at most once, from its handler. Never waits. */
skua_err skua_am_reply(skua_token *token, const skua_am *am);

skua_epaddr *skua_token_source(const skua_token *token);
bool skua_token_can_reply(const skua_token *token);

/* ---- Matched queue ---- */

/** A message matches if its tag equals this tag on every bit of the mask, and source is NULL or its
 *  sender. A receive takes the oldest such message; a message goes to the oldest such receive. */
typedef struct skua_match {
    skua_epaddr *source;
    skua_tag tag;
    skua_tag mask;
} skua_match;

typedef struct skua_status {
    skua_epaddr *peer; /**< Who sent the message, or for a send, who receives it. */
    skua_tag tag;
    size_t length;   /**< As sent. */
    size_t received; /**< As stored, which is less after SKUA_ERR_TRUNCATED. */
    skua_err error;
} skua_status;

/** One operation. The caller provides the memory, which needs no setting up, and leaves it
 *  alone until the operation is complete; then status is valid. */
typedef struct skua_req {
    skua_status status;
    uint64_t opaque[16];
} skua_req;

/** Runs exactly once if the operation was started, perhaps before the starting call returns. It
 *  may free or reuse the request, so do not also test or wait for it. */
typedef void skua_done(skua_req *req);

/** Writes the bytes from offset on into a transport's buffer, and returns how many: at least 1 and
 *  at most size. Offsets rise without gaps. It may run on any thread and must not call Skua. */
typedef size_t skua_pack(void *data, size_t offset, void *out, size_t size);
/** Stores size bytes that belong at offset, under the same rules. */
typedef void skua_unpack(void *buffer, size_t offset, const void *in, size_t size);

enum {
    /** Complete only once a receive has matched. */
    SKUA_MQ_SYNC = 1 << 0,
    /** Send the data without waiting for a receive, at any length below 4 GiB. Otherwise that
     *  is sure only up to 256 bytes: the limit falls while tens of MiB wait for their receives. */
    SKUA_MQ_EAGER = 1 << 1,
    /** Complete only once the peer has all of it, in a receive or waiting for one. */
    SKUA_MQ_DELIVERED = 1 << 2,
    /** The receive is sure to come soon, so the send may wait for it wherever that saves a copy. */
    SKUA_MQ_PATIENT = 1 << 3,
};

typedef struct skua_send {
    skua_epaddr *to;
    skua_tag tag;
    const void *data; /**< The bytes, or pack's first argument. Borrowed until completion. */
    size_t length;
    unsigned flags;
    skua_pack *pack; /**< Optional, for data that is not contiguous. */
    skua_done *done; /**< Optional. */
} skua_send;

typedef struct skua_recv {
    skua_match match;
    void *buffer; /**< The bytes, or unpack's first argument. Borrowed until completion. */
    size_t capacity;
    skua_unpack *unpack; /**< Optional, for a buffer that is not contiguous. */
    skua_done *done;     /**< Optional. */
} skua_recv;

/** A message that skua_mq_claim has taken out of matching. */
typedef struct skua_message skua_message;

/** Start an operation, and never wait. After an error nothing was started. */
skua_err skua_mq_isend(const skua_send *send, skua_req *req);
skua_err skua_mq_irecv(skua_ep *ep, const skua_recv *recv, skua_req *req);

/** Sends a small message at once and without a request, or returns SKUA_AGAIN. That answer may
 *  never change, so follow it with skua_mq_isend rather than another try. */
skua_err skua_mq_try_send(skua_epaddr *to, skua_tag tag, const void *data, size_t length);

#define SKUA_MQ_MAX_COPY 1024

/** Sends up to SKUA_MQ_MAX_COPY bytes without a request. What cannot go at once is copied, and goes
 *  even if the caller stays away. SKUA_AGAIN: the peer is far behind, so poll and try again. */
skua_err skua_mq_send_copy(skua_epaddr *to, skua_tag tag, const void *data, size_t length);

/** Sets the label of the messages sent to the peer from now on: 64 bits that are not matched, and 0
 *  on each new connection. Only a change costs anything. Threads hold the lock until they send. */
void skua_mq_set_label(skua_epaddr *to, uint64_t label);

/** The label of the message that a complete receive took. */
uint64_t skua_mq_label(const skua_req *req);

/** Start an operation and wait for it. done must be NULL; status may be. */
skua_err skua_mq_send(const skua_send *send);
skua_err skua_mq_recv(skua_ep *ep, const skua_recv *recv, skua_status *status);

/** Whether the request is complete. Does not poll. */
bool skua_mq_test(const skua_req *req);

/** Waits for the request and returns its error. After SKUA_ERR_TIMEOUT it is still pending. */
skua_err skua_mq_wait(skua_ep *ep, skua_req *req, uint64_t timeout);

/** Completes a receive that has not matched with SKUA_ERR_CANCELLED, and returns true. Any other
 *  request goes on. */
bool skua_mq_cancel(skua_ep *ep, skua_req *req);

/** Describes the message that a receive would take, without polling. SKUA_AGAIN: there is none
 *  yet. If there is none and match names a lost peer, that peer's error. status may be NULL. */
skua_err skua_mq_probe(skua_ep *ep, const skua_match *match, skua_status *status);

/** Probes, and takes the message out of matching. It must go to skua_mq_irecv_claimed. */
skua_err skua_mq_claim(skua_ep *ep, const skua_match *match, skua_status *status,
                       skua_message **claimed);

/** skua_mq_claim, which also gives the label. status, label and claimed may each be NULL. */
skua_err skua_mq_peek(skua_ep *ep, const skua_match *match, skua_status *status, uint64_t *label,
                      skua_message **claimed);

/** Receives a claimed message; recv->match is not used. A capacity of 0 discards it. */
skua_err skua_mq_irecv_claimed(skua_ep *ep, skua_message *message, const skua_recv *recv,
                               skua_req *req);

/** Tells of one message, stored at offset in the buffer. message is a complete receive, which is
 *  valid for the call. */
typedef void skua_arrival(skua_req *buffer, const skua_req *message, size_t offset);

/** Posts a buffer for many messages, which start at multiples of 8. It gets only what no ordinary
 *  receive takes. It is full when fewer than min_free bytes are left, or when a message does not
 *  fit and so goes on to the next buffer; only its first can be truncated. The request completes
 *  after the last arrival, also if it is cancelled. unpack needs a min_free above the capacity. */
skua_err skua_mq_irecv_multi(skua_ep *ep, const skua_recv *recv, size_t min_free,
                             skua_arrival *arrival, skua_req *req);

/* ---- Memory that peers can reach ---- */

typedef struct skua_mem skua_mem;

enum {
    SKUA_MEM_NO_READ = 1 << 0,  /**< Peers may not get from it, or fetch with an atomic. */
    SKUA_MEM_NO_WRITE = 1 << 1, /**< Peers may not change it. */
    SKUA_MEM_USE_KEY = 1 << 2,  /**< Its key is the one in the options, not a random one. */
    /** skua_mem_counts tells of accesses, which therefore all pass through this endpoint. */
    SKUA_MEM_COUNTED = 1 << 3,
    /** For registered memory on which only this endpoint makes atomics: long ones are then several
     *  times as fast. */
    SKUA_MEM_NO_OWNER_ATOMICS = 1 << 4,
};

/** Zero is the default for every field but size. */
typedef struct skua_mem_opts {
    size_t size; /**< sizeof(skua_mem_opts) */
    unsigned flags;
    uint64_t key; /**< No other memory of the endpoint may have it. */
    /** For skua_mem_alloc: a page boundary at which nothing is mapped, or NULL for anywhere. */
    void *address;
    /** Optional, for memory with gaps: may refuse a range that is within the bounds. All accesses
     *  then pass through this endpoint. It may run on any thread and must not call Skua. */
    bool (*covers)(void *context, uint64_t offset, uint64_t length);
    void *context;
} skua_mem_opts;

/** Opens the caller's memory to peers that know its key. It must stay mapped until skua_mem_free.
 *  opts may be NULL. */
skua_err skua_mem_register(skua_ep *ep, void *base, size_t length, const skua_mem_opts *opts,
                           skua_mem **mem);

/** The same with new memory, zeroed and page-aligned, which peers on this host map and reach with
 *  plain loads and stores. A page costs nothing until it is touched. */
skua_err skua_mem_alloc(skua_ep *ep, size_t length, const skua_mem_opts *opts, skua_mem **mem);

/** Revokes the key, and unmaps what skua_mem_alloc made. Never waits. Closing the endpoint does
 *  this to all that remain. */
void skua_mem_free(skua_mem *mem);

void *skua_mem_base(const skua_mem *mem);
uint64_t skua_mem_key(const skua_mem *mem);

/** With SKUA_MEM_COUNTED: how many finished operations might have changed the memory, and how many
 *  fetched from it. A change wakes those who wait on the endpoint. */
void skua_mem_counts(const skua_mem *mem, uint64_t *writes, uint64_t *reads);

/** skua_wait, for a condition on memory that peers write. Stores and RDMA wake nobody, so it sleeps
 *  in naps of an eighth of the time since the last message, and of at most 16 ms. */
skua_err skua_mem_wait(skua_ep *ep, bool (*ready)(void *arg), void *arg, uint64_t timeout);

/* ---- One-sided operations ---- */

/** A place in a peer's memory. */
typedef struct skua_remote {
    skua_epaddr *peer;
    uint64_t key;
    uint64_t offset; /**< From the base of that memory. */
} skua_remote;

/** Gives the address at which this process sees the place, or NULL if it is not memory that a peer
 *  on this host allocated, or this endpoint's own. The first call for a key waits for the owner.
 *  The pointer is unchecked, and valid until the owner frees the memory or is disconnected. */
skua_err skua_mem_pointer(const skua_remote *at, void **pointer);

typedef enum skua_type {
    SKUA_INT8,
    SKUA_UINT8,
    SKUA_INT16,
    SKUA_UINT16,
    SKUA_INT32,
    SKUA_UINT32,
    SKUA_INT64,
    SKUA_UINT64,
    SKUA_FLOAT,
    SKUA_DOUBLE,
} skua_type;

/** The bitwise and logical ones take integers only. */
typedef enum skua_op {
    SKUA_OP_READ, /**< Changes nothing, and has no operand. */
    SKUA_OP_SWAP,
    SKUA_OP_COMPARE_SWAP, /**< Swaps if the bits equal those of compare. One element only. */
    SKUA_OP_ADD,
    SKUA_OP_MULTIPLY,
    SKUA_OP_MIN,
    SKUA_OP_MAX,
    SKUA_OP_AND,
    SKUA_OP_OR,
    SKUA_OP_XOR,
    SKUA_OP_LOGICAL_AND,
    SKUA_OP_LOGICAL_OR,
    SKUA_OP_LOGICAL_XOR,
    SKUA_OP_MASK_SWAP, /**< Swaps the bits that are set in compare. One element only. */
} skua_op;

/** A 64-bit word of the same peer that changes once a put's data is in place. */
typedef struct skua_signal {
    uint64_t key, offset;
    skua_op op; /**< SKUA_OP_SWAP or SKUA_OP_ADD. */
    uint64_t value;
} skua_signal;

/** A put or a get. */
typedef struct skua_rma {
    skua_remote at;
    void *local;
    size_t length;
    /** Above 1: that many blocks of length bytes, which start these many bytes apart. */
    size_t blocks;
    ptrdiff_t local_stride, remote_stride;
    const skua_signal *signal; /**< Optional, for a put. */
    skua_done *done;           /**< Optional, with a request. */
    /** It may wait for company until the next poll, flush or message, or a few milliseconds. */
    bool unhurried;
} skua_rma;

/** Changes elements that are aligned to their size, each in one step. They are atomic with all
 *  other atomics of that size, and with the owner's C11 atomics. Those of one endpoint on one
 *  element take effect in the order started. */
typedef struct skua_atomic_op {
    skua_remote at;
    skua_type type;
    skua_op op;
    size_t count;
    const void *operand;
    const void *compare;
    void *fetched;   /**< Optional: receives the old values. */
    skua_done *done; /**< Optional, with a request. */
    bool unhurried;  /**< As for a put. */
} skua_atomic_op;

/** A source of up to this many bytes in all is copied before the starting call returns. */
#define SKUA_RMA_COPIED 128

/** Start an operation, and never wait. It is complete once it has taken effect at the peer and
 *  what it fetches is here; until then its buffers are borrowed. The peer need make no call. With a
 *  NULL request, skua_rma_flush tells of its end and its error. */
skua_err skua_iput(const skua_rma *put, skua_req *req);
skua_err skua_iget(const skua_rma *get, skua_req *req);
skua_err skua_iatomic(const skua_atomic_op *atomic, skua_req *req);

/** The same without a request, but they wait until the buffers are the caller's again. A put, or
 *  an atomic that fetches nothing, may not be complete by then. */
skua_err skua_put(const skua_rma *put);
skua_err skua_get(const skua_rma *get);
skua_err skua_atomic(const skua_atomic_op *atomic);

/** Operations are unordered, except that those started before a fence take effect before the
 *  peer sees any later operation, message or store through a pointer. It may wait. A NULL peer
 *  stands for all. */
skua_err skua_rma_fence(skua_ep *ep, skua_epaddr *peer);

/** Waits until the operations started so far are complete. Returns the first error, since the last
 *  flush, among those without a request. A NULL peer stands for all, even those since
 *  disconnected. */
skua_err skua_rma_flush(skua_ep *ep, skua_epaddr *peer, uint64_t timeout);

/* ---- Looking inside ---- */

typedef void skua_counter_visitor(void *context, const char *transport, const char *name,
                                  uint64_t value);

/** Reports each counter of each open transport. */
void skua_ep_counters(skua_ep *ep, skua_counter_visitor *visit, void *context);

typedef struct skua_setting {
    const char *name;
    const char *initial;
    const char *value; /**< From the environment, or else a settings file, or else initial. */
    const char *help;
} skua_setting;

/** Describes setting number index, or returns false past the last. */
bool skua_setting_at(size_t index, skua_setting *setting);

/** Where that setting's value comes from: "environment", FILE:LINE or "default". */
const char *skua_setting_origin(size_t index);

/** The name of transport number index, or NULL past the last. */
const char *skua_transport_at(size_t index);

/** usable is false when the value says why a facility is missing and how to mend it. */
typedef void skua_fact_visitor(void *context, const char *name, const char *value, bool usable);

/** Opens one transport on its own, whatever SKUA_DEVICES says, and reports its limits and the
 *  facilities it found. An error means that it cannot be used. */
skua_err skua_transport_describe(const char *name, skua_fact_visitor *visit, void *context);

#ifdef __cplusplus
}
#endif

#endif
