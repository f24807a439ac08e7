/* The contract between the engine and a transport (PTL).
 *
 * A PTL carries frames to a peer, reliably and in order, and may offer direct access to its memory.
 * It knows nothing of tags, handlers or requests.
 *
 * The engine calls every op with the endpoint locked. open, close, connect, disconnect, arm and
 * describe run with thread cancellation off; the others must reach no cancellation point.
 * Whoever returns an error first explains it, with fail().
 */
#ifndef PSM_PTL_H
#define PSM_PTL_H

#include "base/clock.h"
#include "base/error.h"
#include "psm/settings.h"
#include <assert.h>
#include <skua.h>

enum {
    /* Any frame up to this size is carried whole. */
    PTL_MIN_FRAME = 256,
    PTL_ADDR_VERSION = 1,
};

/* The top four bits of an epid that leads nowhere beyond this host. The other 60 are random. */
constexpr uint64_t PTL_EPID_LOCAL = UINT64_C(0xf) << 60;

/* The inside of a skua_addr. */
struct ptl_addr {
    uint8_t version;
    uint8_t numa_node;   /* Where the endpoint opened, plus 1; 0 if unknown. */
    uint8_t network[38]; /* For the network transports. All zero when only the epid is known. */
    uint8_t secret[SKUA_KEY_SIZE];
    uint64_t epid; /* Little-endian. */
};
static_assert(sizeof(struct ptl_addr) == sizeof(skua_addr), "an address is 64 bytes");

/* One transport of one endpoint. The PTL embeds it in its own state. */
struct ptl {
    const struct ptl_ops *ops;
    int fd;               /* Turns readable as arm promises, or is -1. */
    bool tend_from_start; /* As if ptl_need_tending were called when open returns. */
    struct port *port;    /* The engine's. */
};

/* The way to one peer. The PTL embeds it in its own state, and fills in all but peer. */
struct ptl_link {
    const struct ptl_ops *ops;
    struct ptl *ptl;
    skua_epaddr *peer;
    uint32_t eager_limit;  /* Longer messages wait for their receive. At least PTL_MIN_FRAME. */
    uint32_t stream_frame; /* The best size of frame for a long run of bytes. */
    bool wants_foresight;  /* Set by the engine: ptl_foresee would be worth its cost. */
    bool unhurried;        /* Likewise, during a commit: the frame may wait for a poll or tend. */
};

/* Lets the peer reach one buffer. The bytes travel in frames, and only the PTL reads them. */
struct ptl_key {
    uint64_t words[3];
};

enum ptl_access { PTL_READABLE, PTL_WRITABLE };

/* An operation that borrows memory. Once it has started, the PTL calls done exactly once, from the
 * starting op or from poll, unless the link is disconnected first. The same ptl_op may stand for
 * several operations at a time. */
struct ptl_op {
    void (*done)(struct ptl_op *op, bool succeeded);
};

/* Bytes here, and their place in a buffer that the peer exposed. */
struct ptl_span {
    void *local;
    size_t size;
    const struct ptl_key *key;
    size_t offset;
};

/* Memory that the user registered or allocated. From add_region to remove_region it stays mapped,
 * and this struct stays in place. */
struct ptl_region {
    void *base;
    size_t size;             /* May be absurd: some users register the whole address space. */
    bool readable, writable; /* By peers. */
    int fd;                  /* The memfd behind it, or -1. */
    size_t fd_offset;
};

struct ptl_params {
    const struct settings *settings; /* The engine's, which live as long as the PTL. */
    const void *own;                 /* The values of the PTL's table, for this call only. */
    bool keyed; /* The secret is a job key, and peers may know only the epid. */
    /* Our own address, which lives as long as the PTL. Network transports open first; they fill in
     * network, and may replace the random epid by one that leads to them. */
    struct ptl_addr *addr;
};

struct ptl_ops {
    const char *name;
    bool network; /* Left out when every peer is on this host. */
    /* An adapter moves the bytes of read and write. So a message is read whole, by one op. */
    bool offloads;
    bool shares_frames;             /* The peer reads each frame where it was written. */
    const struct setting *settings; /* Optional: a table, which several transports may share. */

    skua_err (*open)(const struct ptl_params *params, struct ptl **ptl);
    /* Every link has been disconnected. */
    void (*close)(struct ptl *ptl);

    /* Returns at once; the link may refuse frames until it is up, or be lost later. With
     * SKUA_ERR_UNREACHABLE the engine tries the next transport. SKUA_ERR_CLOSED says that the peer
     * has come and gone, and that a thorough poll will deliver what it left. */
    skua_err (*connect)(struct ptl *ptl, const struct ptl_addr *addr, struct ptl_link **link);
    /* Frees the link and tells the peer. Afterwards nothing touches borrowed or exposed memory.
     * Never called from inside poll, except through ptl_lost. */
    void (*disconnect)(struct ptl_link *link);

    /* Returns 8-byte-aligned room for the next frame, or nullptr to refuse for now. It may lower
     * *size, but not below PTL_MIN_FRAME. commit follows at once, with that size or a smaller one
     * above 0. A committed frame arrives without further calls, apart from tend. */
    void *(*reserve)(struct ptl_link *link, size_t *size);
    void (*commit)(struct ptl_link *link, size_t size);
    /* Optional: sends one frame made of a copy of head and up to size borrowed bytes. Returns how
     * many it took, or 0 to refuse for now. */
    size_t (*lend)(struct ptl_link *link, const void *head, size_t head_size, const void *data,
                   size_t size, struct ptl_op *op);
    /* Optional: whether every committed frame would arrive even if the link were disconnected. */
    bool (*flushed)(struct ptl_link *link);

    /* Makes the upcalls below, for a bounded time. Returns 0 only if nothing at all happened.
     * Every 'thorough' call must also look at fd; the others may, and should be cheap when idle. */
    int (*poll)(struct ptl *ptl, bool thorough);
    /* Prepares for sleep: until a poll returns more than 0, fd turns readable when a frame arrives,
     * a link comes or goes, an operation ends, or a link that refused or was not flushed may have
     * changed. Returns when to poll regardless: NEVER, or 0 if there is work now. */
    nsec_t (*arm)(struct ptl *ptl);
    /* Optional: acknowledges and resends while the application is away, and makes no upcall.
     * Returns when to call again; it is called sooner if fd turns readable. */
    nsec_t (*tend)(struct ptl *ptl);

    /* Optional, as a group; write may be left out. expose returns false if it cannot. conceal
     * returns false while the peer may still write, and is then called again. read and write report
     * through op, and after a failure the engine moves those bytes in frames. */
    bool (*expose)(struct ptl_link *link, void *base, size_t size, enum ptl_access access,
                   struct ptl_key *key);
    bool (*conceal)(struct ptl_link *link, const struct ptl_key *key);
    void (*read)(struct ptl_link *link, const struct ptl_span *span, struct ptl_op *op);
    void (*write)(struct ptl_link *link, const struct ptl_span *span, struct ptl_op *op);

    /* Optional: the PTL may keep what it sets up for buffers inside the region. After
     * remove_region no key from grant reaches it. */
    void (*add_region)(struct ptl *ptl, const struct ptl_region *region);
    void (*remove_region)(struct ptl *ptl, const struct ptl_region *region);
    /* Optional: makes a key to a whole region, or returns false if it cannot. The peer gives it to
     * map if the PTL has that, and otherwise to any number of reads and writes. A write has ended
     * only when a frame sent after it would find its bytes in place. */
    bool (*grant)(struct ptl_link *link, const struct ptl_region *region, struct ptl_key *key);
    /* Optional: the memfd that the peer granted, which is now the caller's, or -1. */
    int (*map)(struct ptl_link *link, const struct ptl_key *key);

    /* Optional: counters and facts beyond the engine's. */
    void (*counters)(struct ptl *ptl, skua_counter_visitor *visit, void *context);
    void (*describe)(struct ptl *ptl, skua_fact_visitor *visit, void *context);
};

/* Every transport of this build, in the default order, then nullptr. */
extern const struct ptl_ops *const ptl_transports[];

/* Upcalls, from any op but open and close. */

/* Has tend called within a few milliseconds of the application going away. Cheap to repeat. */
void ptl_need_tending(struct ptl *ptl);

/* Wakes sleepers, for work that fd does not show. Cheap if there are none. */
void ptl_wake(struct ptl *ptl);

/* Optional, from reserve, each time the link has taken several more MiB. For a transport that can
 * take them without any poll: the engine then sees to it that the peer is heard now and then. */
void ptl_sent_much(struct ptl_link *link);

/* The endpoint's transports, in the order of its device list, then nullptr. */
struct ptl *ptl_at(const struct ptl *any, size_t index);

/* Another of them has taken over a link on which nothing has arrived, and set its ops and ptl. */
void ptl_moved(struct ptl_link *link);

/* Upcalls, from poll only. */

/* A peer that proved our secret has connected. A crossed connect is not reported: the PTL joins it
 * to the link it has. On false the PTL turns the peer away and frees the link. */
bool ptl_accepted(struct ptl_link *link, uint64_t epid);

/* Hands up one 8-byte-aligned frame, valid for the call, which may send on any link. Returns false
 * if the application now has what it waited for: the PTL may then leave the rest for later. */
bool ptl_deliver(struct ptl_link *link, const void *frame, size_t size);

/* Optional: shows a frame a few places before its turn, so that the engine can warm its caches. */
void ptl_foresee(struct ptl_link *link, const void *frame, size_t size);

/* The peer is gone, and all its frames have been delivered. Explain with fail() first. The engine
 * disconnects the link before this returns. */
void ptl_lost(struct ptl_link *link, skua_err err);

#endif
