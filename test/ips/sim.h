/* The real protocol on a simulated link and clock, under a stand-in for the engine that sends
 * numbered frames and checks each one that arrives. Time leaps to the next event. */
#ifndef TEST_IPS_SIM_H
#define TEST_IPS_SIM_H

#include "base/list.h"
#include "ptl_ips/ips.h"
#include "ptl_ips/timers.h"
#include "test/support/random.h"

/* A test may change any of this at any time. */
struct weather {
    nsec_t delay, jitter;   /* One way. */
    unsigned loss, repeats; /* Per cent of packets. */
    uint64_t drop_mask;     /* Bit n loses the nth packet from now. */
    size_t mtu;             /* As the sender is told. */
    size_t hidden_mtu;      /* Larger packets vanish, unless this is 0. */
    unsigned busy;          /* Per cent of sends that the link refuses. */
    double rate;            /* Of the wire into each node, in GB/s; 0 for no limit. */
    size_t queue;           /* Bytes that can wait for that wire. */
    bool cut;               /* Nothing gets through. */
    void (*tap)(const struct path *to, const void *packet, size_t size);
};

/* One node's view of another. */
struct peer {
    struct list in_node;
    struct node *node;
    struct ptl_link *link; /* nullptr once lost. */
    uint64_t epid;
    skua_err error;
    size_t to_send, sent, received, loans;
    size_t frame_size; /* 0 for all sorts. */
    uint64_t bytes_received;
    struct ptl_op op;
};

struct node {
    struct datalink link;
    struct ptl *ptl; /* nullptr while it is down. */
    struct ptl_addr addr;
    struct list inbox, peers;
    struct packet *current;
    struct timer timer;
    nsec_t wire_free, skew;
    bool away;     /* Only tend runs. */
    bool stopped;  /* Nothing runs. */
    bool crashing; /* Nothing it sends leaves. */
    bool trusting; /* Frames are not checked. */
    bool hostile;  /* The engine turns callers away. */
    bool has_frames;
};

struct sim {
    nsec_t now;
    nsec_t patience; /* For nodes that start from now on. */
    struct weather weather;
    struct rng rng;
    struct node *nodes;
    size_t node_count;
    struct timers wakes, packets;
    uint64_t overflows;
};

extern struct sim sim;

/* Starts the nodes, in calm weather. */
void sim_begin(size_t nodes, unsigned seed);
void sim_end(void);
void sim_run(nsec_t time);
/* Runs until every frame has been sent and acknowledged; false if that takes longer than limit. */
bool sim_settle(nsec_t limit);
/* Hands a node bytes, as if from another. */
void sim_inject(struct node *to, const struct node *from, const void *bytes, size_t size,
                bool bounced);

/* A node that starts again has the same path, and a new epid and secret. */
void node_start(struct node *node);
void node_close(struct node *node);
void node_crash(struct node *node);
/* Call after changing the node. */
void node_wake(struct node *node);
/* The sum of those whose names start so. */
uint64_t node_counter(const struct node *node, const char *name);

struct peer *node_connect(struct node *node, const struct ptl_addr *addr);
/* The newest, or nullptr. */
struct peer *node_peer(const struct node *node, const struct node *other);
void peer_send(struct peer *peer, size_t frames);
void peer_hang_up(struct peer *peer);

/* Between sim.c and engine.c. */
void engine_feed(struct node *node);
bool engine_is_settled(const struct node *node);
void engine_forget_peers(struct node *node);
void sim_check(bool holds, const char *what);

#endif
