/* A Get that goes through the cache, so that a host asks each question once. */
#ifndef SUBNET_LOOKUP_H
#define SUBNET_LOOKUP_H

#include "subnet/cache.h"
#include "subnet/exchange.h"
#include "subnet/rdmacm.h"

struct lookup {
    /* The owner sets these two. done may free or restart the lookup; record is borrowed. */
    skua_subnet_query query;
    void (*done)(struct lookup *lookup, skua_subnet_err err, const uint8_t *record);

    skua_subnet *subnet;
    struct list link;
    struct cache_key key;
    nsec_t started;
    union {
        struct transaction transaction;
        struct rdmacm_request request;
    };
};

struct lookups {
    struct list fresh;   /* Held until the watch trusts the cache. */
    struct list waiting; /* For someone else's query. */
    size_t asking;
    nsec_t look_again_at, renew_at;
    uint64_t path_queries, hits;
};

void lookups_init(struct lookups *lookups);

/* Only queues. */
void lookup_start(skua_subnet *subnet, struct lookup *lookup);

void lookups_run(skua_subnet *subnet, nsec_t now);
nsec_t lookups_deadline(const skua_subnet *subnet);

/* These two concern only lookups that have no query of their own under way. */
bool lookups_pending(const struct lookups *lookups);
void lookups_abandon(struct lookups *lookups);

#endif
