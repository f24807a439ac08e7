/* The state that the files of the protocol share. */
#ifndef PTL_IPS_CONN_H
#define PTL_IPS_CONN_H

#include "ptl_ips/ips.h"
#include "ptl_ips/lookup.h"
#include "ptl_ips/recvq.h"
#include "ptl_ips/sender.h"
#include "ptl_ips/sendq.h"
#include "ptl_ips/timers.h"

enum ips_counter {
    PACKETS_SENT,
    PACKETS_RECEIVED,
    TRAINS_SENT,
    ACKS_SENT,
    PROBES_SENT,
    BYTES_RESENT,
    CALLS_HANDED_OVER,
    DROPPED_TRUNCATED,
    DROPPED_MALFORMED,
    DROPPED_STALE,
    DROPPED_UNPROVEN,
    IPS_COUNTERS
};

enum { COOKIE_ERAS = 256 };

constexpr nsec_t DETOUR_AFTER = 400 * MSEC;

/* Frames that the application queues with no pause and no poll between them. */
struct burst {
    unsigned number;
    unsigned frames; /* Since the last poll. */
    unsigned prompt; /* How many frames to each peer leave at once, before the rest share trains. */
    bool was_long;   /* Some peer got more than that, or nearly. */
    nsec_t last_frame;
    nsec_t held_since; /* NEVER if nothing is held. */
};

/* How often the polls that are not thorough look at the link. */
struct cadence {
    unsigned skipped, stride;
    unsigned fruitful; /* Looks that found something, since anyone last needed the link's fd. */
    nsec_t last_look, last_traffic;
};

struct ips {
    struct ptl ptl;
    struct cadence cadence;
    struct datalink *link;
    nsec_t now;
    bool upcalls;    /* The application is here, and polls. */
    bool satisfied;  /* It has what it waited for. */
    bool unreported; /* tend has made progress that no poll has owned up to. */
    bool closing;
    int events;
    struct burst burst;
    struct list sending; /* Flows that may have something to send. */
    struct list ready;   /* Connections that have something for the engine. */
    struct list doomed;  /* Those that have nothing left for it but their end. */
    struct timers timers;
    struct lookup by_id, by_epid;
    size_t flows;
    size_t claimants; /* Flows that compete for our credit. */
    struct block_cache blocks;
    nsec_t patience; /* With a silent peer. */
    nsec_t resumed;  /* When this process was last found to have been stopped. */
    const struct ptl_addr *addr;
    uint64_t calls;
    uint8_t seed[SKUA_KEY_SIZE];
    uint32_t eras[COOKIE_ERAS];
    uint64_t counters[IPS_COUNTERS];
};

/* What a connection needs only while it has traffic. */
struct flow {
    struct conn *conn;
    struct call *call; /* While we are the caller, until the answer. */
    struct list sending_link;
    struct sendq sendq;
    uint64_t urge_at; /* The packet that ends here asks for a prompt answer. */
    unsigned burst_number, burst_frames;
    nsec_t retry_at; /* After the link was busy. */
    nsec_t ack_at;   /* NEVER if none is owed. */
    uint32_t seen;   /* The highest mark. */
    bool saw_late, has_backlog, is_claimant;
    bool is_starved; /* The last window that we gave was small. */
    struct sender sender;
    struct recvq recvq;
};

/* All that is left of a flow while it rests. */
struct __attribute__((packed, aligned(4))) flow_rest {
    uint64_t sent, arrived;
    uint32_t mark, seen;
    uint32_t round_trip;
};

enum conn_state {
    CONN_CALLING,    /* HELLO has gone out. */
    CONN_CONFIRMING, /* CONFIRM has gone out. */
    CONN_OPEN,
    CONN_ENDED,   /* The engine has yet to hear why. */
    CONN_LEAVING, /* The engine has let go, and BYE has gone out. */
};

enum ending {
    ENDED_BYE,
    ENDED_REPLACED,
    ENDED_RESET,
    ENDED_BOUNCED,
    ENDED_SILENT,
    ENDED_GARBLED,
    ENDED_NO_LISTENER,
    ENDED_REFUSED,
    ENDED_VERSION,
    ENDED_UNANSWERED,
};

struct conn {
    struct ptl_link link;
    struct lookup_node id;   /* As on packets to us. */
    struct lookup_node epid; /* The peer's. */
    struct list ready_link;
    struct timer timer; /* May be set too early, but never too late. */
    struct flow_rest rest;
    struct flow *flow; /* nullptr while it rests. */
    nsec_t heard;      /* Or while we are asking, when we began to. */
    struct path path;
    uint16_t packet_size; /* As the two ends agreed. */
    enum conn_state state : 3;
    enum ending ending : 4;
    unsigned farewells : 4;
    bool asking : 1;    /* We have probed, and had no answer. */
    bool announced : 1; /* The engine knows the link. */
    bool throttled : 1; /* The peer's window was nearly closed when the flow came to rest. */
};

static inline struct conn *conn_of(struct ptl_link *link)
{
    return container_of(link, struct conn, link);
}

static inline struct call *call_of(const struct conn *conn)
{
    return conn->flow ? conn->flow->call : nullptr;
}

static inline struct ips *ips_of(struct ptl *ptl)
{
    return container_of(ptl, struct ips, ptl);
}

/* While we wait for an answer, probes keep us reading the clock. So a long gap means that we were
 * stopped ourselves, which can happen between any two reads, or that we were waiting for nobody. */
static inline nsec_t ips_read_clock(struct ips *ips)
{
    nsec_t now = ips->link->ops->now(ips->link);
    if (unlikely(now - ips->now > 4 * LONGEST_RETRY))
        ips->resumed = now;
    return ips->now = now;
}

static inline void conn_hear(const struct ips *ips, struct conn *conn)
{
    conn->heard = ips->now;
    conn->asking = false;
}

/* How long we have been asking. */
static inline nsec_t conn_silence(const struct ips *ips, const struct conn *conn)
{
    return ips->now - max_size(conn->heard, ips->resumed);
}

/* Adds to a list an item that may be in it already. */
static inline void enlist(struct list *list, struct list *item)
{
    if (list_empty(item))
        list_append(list, item);
}

/* ---- conn.c ---- */

/* nullptr if out of memory. */
struct conn *conn_new(struct ips *ips, uint64_t epid, uint64_t id, enum conn_state state);
void conn_free(struct ips *ips, struct conn *conn);
struct conn *conn_by_id(const struct ips *ips, uint64_t id);
struct conn *conn_by_epid(const struct ips *ips, uint64_t epid);
/* The size of packet that the path now takes, up to `most`. */
size_t path_packet_size(const struct ips *ips, const struct path *path, size_t most);
void conn_set_path(struct ips *ips, struct conn *conn, const struct path *path, size_t their_size);
void conn_open(struct ips *ips, struct conn *conn);
/* Says why it would end so, and returns the error that the engine would be told. */
skua_err conn_explain(const struct ips *ips, const struct conn *conn, enum ending ending);
/* The engine hears of it at the next poll, after the frames that came before. */
void conn_end(struct ips *ips, struct conn *conn, enum ending ending);
/* Makes the upcalls for one that is ready. It may be gone afterwards. */
void conn_report(struct ips *ips, struct conn *conn);
/* Likewise for one that is doomed. */
void conn_report_end(struct ips *ips, struct conn *conn);
/* Notes that we want an answer, and returns whether we have waited too long for one. */
bool conn_is_silent(const struct ips *ips, struct conn *conn);
/* Call after any change that may bring a deadline forward. */
void conn_schedule(struct ips *ips, struct conn *conn);
/* The same, for an open one with traffic. Probes and pings can wait for a timer that is near. */
static inline void flow_schedule(struct ips *ips, struct flow *flow)
{
    nsec_t soonest = earlier(earlier(flow->ack_at, flow->retry_at), flow->sender.judge_at);
    if (flow->conn->timer.at > earlier(soonest, ips->now + ACK_DELAY))
        conn_schedule(ips, flow->conn);
}
void conn_expire(struct ips *ips, struct conn *conn);

/* ---- handshake.c ---- */

void handshake_input(struct ips *ips, const struct wire_greeting *packet, const struct path *from);
void handshake_bounced(struct ips *ips, const struct wire_greeting *packet);
nsec_t handshake_deadline(const struct conn *conn);
void handshake_expire(struct ips *ips, struct conn *conn);
/* Makes every cookie that was given to this peer worthless. */
void handshake_forget(struct ips *ips, uint64_t epid);

/* ---- siblings.c ---- */

/* An endpoint has one of these transports for each link. Returns the one after ips in the order of
 * the device list, or nullptr. */
struct ips *sibling_after(struct ips *ips);
struct ips *sibling_first(struct ips *ips);
/* The connection to this peer on any of them, or nullptr. */
struct conn *sibling_conn(struct ips *ips, uint64_t epid);
/* Moves a connection that is still calling, with the frames it has queued. False without memory. */
bool sibling_adopt(struct ips *to, struct conn *conn);

/* ---- flow.c ---- */

/* The connection's flow, or nullptr if it rests and there is no memory. */
struct flow *flow_wake(struct ips *ips, struct conn *conn);
bool flow_is_idle(const struct flow *flow);
void flow_rest(struct ips *ips, struct flow *flow);
/* Call after the peer's backlog, or what we hold of its stream, has changed. */
void flow_review_claim(struct ips *ips, struct flow *flow);
/* A header that acknowledges what has arrived and gives credit, with no seq or mark. */
struct wire_header flow_header(struct ips *ips, struct flow *flow, enum wire_type type);
/* Delivers the frames that are held, and ends the loans that are over. */
void flow_report(struct ips *ips, struct flow *flow);
/* Whether these bytes are whole frames, next in order, and can go up at once. */
bool flow_can_deliver(const struct ips *ips, const struct flow *flow,
                      const struct wire_header *header, const uint8_t *bytes, size_t size);
void flow_deliver(struct ips *ips, struct flow *flow, const struct wire_header *header,
                  const uint8_t *bytes, size_t size);
/* Takes any bytes. */
void flow_receive(struct ips *ips, struct flow *flow, const struct wire_header *header,
                  const uint8_t *bytes, size_t size);

/* ---- input.c ---- */

void input_arrival(struct ips *ips, const struct arrival *arrival);

/* ---- output.c ---- */

void output_packet(struct ips *ips, const struct path *to, const void *bytes, size_t size);
/* Sends a header alone, such as a BYE. */
void output_header(struct ips *ips, const struct path *to, struct wire_header header);
/* How much of the stream fits in one train. */
size_t output_train_size(const struct ips *ips, const struct flow *flow);
/* Sends the record that has just been queued, if nothing else waits and it fits one packet. */
bool output_alone(struct ips *ips, struct flow *flow, const void *record, size_t size);
/* Sends all that may go now. With full_only, a last train that is not full stays behind. */
void output_flow(struct ips *ips, struct flow *flow, bool full_only);
void output_probe(struct ips *ips, struct flow *flow);
/* Does output_flow for every flow in ips->sending. */
void output_all(struct ips *ips);

/* ---- submit.c ---- */

void burst_init(struct burst *burst);
/* Sends what is held, as the application has stopped queueing frames. */
void burst_end(struct ips *ips);

#endif
