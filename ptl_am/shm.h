/* The private state of the shared-memory transport. */
#ifndef PTL_AM_SHM_H
#define PTL_AM_SHM_H

#include "base/list.h"
#include "ptl_am/layout.h"
#include "ptl_am/ptl_am.h"
#include <sys/types.h>

enum {
    EAGER_LIMIT = 128 * KIB,
    LARGE_FRAME = 2 * KIB,
    STREAM_FRAME = BLOCK_BYTES / 2,
    MOST_HOT = 32
};

/* A connected socket. It carries hellos and wake-ups, and its end tells that the peer is gone. */
struct channel {
    int fd;
    pid_t pid;         /* As our PID namespace knows the peer; 0 if it does not. */
    struct link *link; /* nullptr for a stranger, whose hello we have yet to read. */
    struct list strangers_link;
    uint64_t claimed_epid; /* In a stranger's hello, once glanced at. */
};

/* One of the hub's blocks. */
struct block {
    struct list pool_link;  /* In the pool, the longest unused first. */
    struct list owner_link; /* In the owner's, likewise. */
    struct link *owner;
    uint32_t busy_until; /* Free once the owner's peer has consumed this many frames. */
};

struct sending {
    struct slot *slot, *last_slot;
    uint32_t sent;
    uint32_t limit; /* sent may grow to this without a look at consumed. */
    uint32_t flags; /* For the frame that is reserved. */
    uint32_t slots;
    struct lane *lane;
    unsigned char *fill, *fill_end; /* What is left of the current block, or of the spare. */
    uint32_t fill_offset;
    uint32_t *fill_busy_until;
    uint32_t consumed; /* As last seen. */
    uint32_t spare_busy_until;
    bool outgrown;
    unsigned block_count, refills;
    struct list blocks;
    uint32_t consumed_at_refusal;
    struct list refused_link;
};

/* How frames in a lane are noticed. */
enum heat {
    HEAT_COLD,    /* The sender rings. */
    HEAT_HOT,     /* We poll. */
    HEAT_COOLING, /* The sender should ring, but may not have seen that yet. */
};

struct receiving {
    const struct slot *slot;
    uint32_t received;
    uint32_t received_at_sweep;
    const char *likely_next; /* After a short frame outside its slot: where the next would be. */
    struct lane *lane;       /* nullptr until the peer's hello. */
    struct hub *hub;
    bool enrolled; /* Heavy fences work between the two of us. */
    enum heat heat;
    unsigned group, rings;
    struct list group_link, cooling_link;
};

enum link_state {
    LINK_DIALLING, /* The peer's queue of connections was full. */
    LINK_GREETING, /* The system would not take our hello. */
    LINK_OPEN,
    LINK_LINGERING, /* Disconnected, but the peer has yet to read frames in our blocks. */
};

struct link {
    struct ptl_link base;
    struct shm *shm;
    struct sending out;
    struct receiving in;
    enum link_state state;
    struct ptl_addr addr;
    struct channel *channel;
    struct channel *crossing; /* The one that the peer dialled at the same time, until it ends. */
    struct list links_link, retry_link;
    nsec_t next_try;
    /* Cross-memory attach. */
    pid_t pid;
    volatile uint64_t token;
    uint64_t peer_token, peer_token_address;
    uint64_t tickets;
    bool attach_denied;
    /* Allocated memory. */
    uint64_t grants;
    struct list gifts; /* Descriptors from the peer, whose frames have yet to come. */
};

struct shm {
    struct ptl ptl; /* Its fd is an epoll of the listener and every channel. */
    struct hub *hub;
    uint64_t unfinished; /* Groups with a cold lane that a poll left frames in. */
    unsigned idle_polls;
    unsigned hot_count;
    struct link *hot[MOST_HOT];
    struct list groups[BELL_BITS];
    unsigned next_group;
    struct list cooling, refused;
    nsec_t next_sweep;
    uint32_t sleeps;
    bool enrolled;

    struct list pool; /* The first blocks_used of the blocks. */
    unsigned blocks_used;
    struct block blocks[BLOCKS];

    const struct ptl_addr *addr;
    int hub_fd, listener;
    int last_resort_fd; /* Given up for a moment to turn a peer away when there is no other. */
    void *link_tree;
    struct list links, strangers, retries;
    nsec_t pause, paused_until; /* Of all greetings, after the system has refused one. */
    uint64_t tokens;
    uint64_t turned_away, wakeups, attach_failures;
};

static inline struct shm *shm_of(struct ptl *ptl)
{
    return container_of(ptl, struct shm, ptl);
}

static inline struct link *link_of(struct ptl_link *base)
{
    return container_of(base, struct link, base);
}

/* link.c */
struct link *link_find(const struct shm *shm, uint64_t epid);
struct link *link_new(struct shm *shm, const struct ptl_addr *addr);
void link_free(struct link *link);
void shm_disconnect(struct ptl_link *base);

/* channel.c: these reach cancellation points, except channel_poke. */
skua_err channel_listen(struct shm *shm);
/* SKUA_AGAIN if the peer's queue is full. */
skua_err channel_dial(struct link *link);
/* Adds one stranger, or for lack of a descriptor may turn it away. Returns false if it did neither.
 */
bool channel_accept(struct shm *shm, bool may_turn_away);
void channel_close(struct shm *shm, struct channel **channel);
/* Returns whether the peer's end of the socket is now readable. */
COLD bool channel_poke(struct link *link);

/* handshake.c */
skua_err shm_connect(struct ptl *ptl, const struct ptl_addr *addr, struct ptl_link **base);
/* Deals with whatever the sockets have, and tries again what had to wait. Counts the events. */
COLD int handshake_serve(struct shm *shm);
COLD void handshake_retry(struct link *link);
/* Reads one message, but leaves the socket's end for handshake_serve. False if there was none. */
bool handshake_hear_ahead(struct link *link);

/* grant.c */
bool shm_grant(struct ptl_link *base, const struct ptl_region *region, struct ptl_key *key);
int shm_map(struct ptl_link *base, const struct ptl_key *key);
/* Takes over fd. */
void gifts_keep(struct link *link, uint64_t serial, int fd);
void gifts_drop(struct link *link);

/* send.c */
void sending_start(struct link *link, struct lane *lane);
/* Gives back the blocks that the peer has read, or all. Returns whether that was all of them. */
bool sending_release_blocks(struct link *link, bool all);

/* receive.c */
void receiving_start(struct link *link, struct lane *lane, struct hub *hub, bool enrolled);
void receiving_stop(struct link *link);
/* Has the next poll look at the lane. */
void receiving_notice(struct link *link);
/* Delivers all that the lane holds. */
void receiving_drain(struct link *link);
nsec_t shm_arm(struct ptl *ptl);

/* direct.c */
bool shm_expose(struct ptl_link *base, void *buffer, size_t size, enum ptl_access access,
                struct ptl_key *key);
bool shm_conceal(struct ptl_link *base, const struct ptl_key *key);
void shm_read(struct ptl_link *base, const struct ptl_span *span, struct ptl_op *op);
void shm_write(struct ptl_link *base, const struct ptl_span *span, struct ptl_op *op);
/* Voids every key, and waits out a write that has begun. */
void direct_revoke(struct link *link);

#endif
