/* What the protocol needs from a link: datagrams, which may be lost, repeated or reordered but are
 * never altered, and the time. Only paths and close may reach a cancellation point. */
#ifndef PTL_IPS_DATALINK_H
#define PTL_IPS_DATALINK_H

#include "psm/ptl.h"
#include <sys/uio.h>

enum {
    MAX_PATHS = 8,
    PATH_NAME_SIZE = 64,
    TRAIN_MAX_PACKETS = 64,
};

/* One way to a peer. Only the link reads it. */
struct path {
    uint32_t words[5];
};

/* Packets for one peer, all of packet_size but the last. No part lies in two packets. */
struct train {
    const struct iovec *parts;
    size_t part_count;
    size_t size;
    size_t packet_size;
};

enum departure {
    DEPARTED,    /* Or lost on the way out. */
    LINK_BUSY,   /* Nothing went; try again shortly. */
    LINK_NARROW, /* Nothing went, because the path's packets have become smaller. */
};

struct arrival {
    struct path from;
    const uint8_t *bytes; /* Packets end to end, 8-byte aligned, valid until the next receive. */
    size_t size;
    /* These bytes start a packet of ours, which found nobody listening. All that the peer sent
     * before then has been received. */
    bool bounced;
};

struct datalink {
    const struct datalink_ops *ops;
    int fd;           /* While watched, readable if receive has something, apart from a backlog. */
    bool watched;     /* fd is kept up to date. */
    bool backlog;     /* receive may have something that fd does not show. */
    size_t max_train; /* In bytes. */
    size_t max_packets; /* In a train; at most TRAIN_MAX_PACKETS. */
    size_t capacity;    /* Bytes that can wait to be received without loss. */
    nsec_t patience;    /* With a call that a later transport could take instead; 0 for no limit. */
};

struct datalink_ops {
    nsec_t (*now)(struct datalink *link);
    /* The ways to an address, likeliest first. Explains why if there are none. */
    size_t (*paths)(struct datalink *link, const struct ptl_addr *addr,
                    struct path paths[MAX_PATHS]);
    /* The largest packet that a path is believed to carry. */
    size_t (*packet_size)(struct datalink *link, const struct path *path);
    void (*name)(const struct path *path, char name[PATH_NAME_SIZE]);
    enum departure (*send)(struct datalink *link, const struct path *to, const struct train *train);
    /* Returns false if nothing has come. */
    bool (*receive)(struct datalink *link, struct arrival *arrival);
    /* Sets watched, if it can, before each sleep. Watching makes every arrival dearer. */
    void (*watch)(struct datalink *link, bool watched);
    /* Sleeps until something comes, or until the given time. */
    void (*wait)(struct datalink *link, nsec_t until);
    void (*close)(struct datalink *link);
    void (*describe)(struct datalink *link, skua_fact_visitor *visit, void *context);

    /* The rest are optional. */

    /* The path has gone quiet. The link may put another to the same peer in its place. */
    void (*detour)(struct datalink *link, struct path *path);
    /* The peer now sends by `from`, perhaps after a detour. */
    void (*follow)(struct path *path, const struct path *from);
    /* Why nothing can be sent on a path, or nullptr if no reason is known. */
    const char *(*obstacle)(struct datalink *link, const struct path *path);
    /* Takes what the peer's link gave to ips_send_note. */
    void (*take_note)(struct datalink *link, struct ptl_link *from, const void *note, size_t size);
    /* A call that has had no answer is moving to another transport. */
    void (*give_up)(struct datalink *link, struct ptl_link *call);
};

#endif
