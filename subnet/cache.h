/* The answers to SA queries, and who is asking for those that are missing. Shared by the handles
 * that one user has on one port. */
#ifndef SUBNET_CACHE_H
#define SUBNET_CACHE_H

#include "subnet/port.h"
#include "subnet/share.h"

/* A handle that makes no progress for this long loses its claims. */
constexpr nsec_t CACHE_LEASE = 1 * SEC;

struct cache {
    struct share share;
    uint32_t member;
};

struct cache_key {
    uint64_t low, high;
};

struct answer {
    skua_subnet_err err;
    union {
        uint8_t record[SKUA_SUBNET_RECORD_MAX];
        char why[SKUA_SUBNET_RECORD_MAX]; /* With err. */
    };
};

skua_subnet_err cache_open(struct cache *cache, const skua_subnet_opts *opts, uint64_t port_guid);
void cache_close(struct cache *cache);

struct cache_key cache_key(const skua_subnet_query *query);

enum cache_verdict {
    CACHE_HIT,     /* The answer is filled in. */
    CACHE_PENDING, /* Someone is asking: look again soon. */
    CACHE_CLAIMED, /* The caller is to ask, and then to store the answer. */
};

/* An answer that came after since counts, however short its life. */
enum cache_verdict cache_consult(struct cache *cache, struct cache_key key, nsec_t since,
                                 nsec_t now, struct answer *answer);

/* Ends a claim. The answer is not kept if the cache was emptied while it was on its way. */
void cache_store(struct cache *cache, struct cache_key key, const struct answer *answer, nsec_t now,
                 nsec_t life);

/* Keeps this handle's claims alive. */
void cache_renew(struct cache *cache, nsec_t now);

void cache_empty(struct cache *cache);

/* Each takes a fresh observation, and empties the cache if it differs from the one before. */
void cache_see_vantage(struct cache *cache, const struct vantage *vantage);
void cache_see_sm(struct cache *cache, uint64_t guid, uint32_t activity);
void cache_see_port(struct cache *cache, uint64_t guid, uint16_t base_lid);

#endif
