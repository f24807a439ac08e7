#include "subnet/cache.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

/* Pages are touched only as entries are used. A full table starts afresh. */
enum { BUCKETS = 16 * 1024, CAPACITY = 256 * 1024, MEMBERS = 1024, LAYOUT_VERSION = 1 };

constexpr nsec_t LOCK_PATIENCE = 2 * SEC;

struct entry {
    struct cache_key key;
    uint32_t next;  /* Entries count from 1. */
    uint32_t asker; /* The member that has claimed it, or 0. */
    nsec_t stored, expires;
    union {
        struct answer answer;
        uint16_t base_lid; /* Under the key of a port GUID. */
    };
};

struct table {
    pthread_mutex_t lock;
    _Atomic uint32_t members;
    _Atomic nsec_t leases[MEMBERS];
    struct vantage vantage;
    uint64_t sm_guid;
    uint32_t sm_activity;
    uint32_t used;
    uint32_t buckets[BUCKETS];
    struct entry entries[CAPACITY + 1];
};

static void table_init(void *memory)
{
    struct table *table = memory;
    pthread_mutexattr_t shared;
    pthread_mutexattr_init(&shared);
    pthread_mutexattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&shared, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&table->lock, &shared);
    pthread_mutexattr_destroy(&shared);
}

static bool attach(struct cache *cache, uint64_t name)
{
    struct share share;
    if (!share_open(&share, name, sizeof(struct table), table_init))
        return false;
    share_close(&cache->share);
    cache->share = share;
    cache->member = atomic_fetch_add(&((struct table *)share.memory)->members, 1) + 1;
    return true;
}

skua_subnet_err cache_open(struct cache *cache, const skua_subnet_opts *opts, uint64_t port_guid)
{
    const char *group = opts->cache_group ? opts->cache_group : "";
    uint64_t scope[] = { port_guid, opts->sa_lid, sizeof(struct table), LAYOUT_VERSION };
    uint64_t name = XXH3_64bits_withSeed(group, strlen(group), XXH3_64bits(scope, sizeof scope));
    if (!attach(cache, opts->private_cache ? 0 : name | 1))
        return fail(SKUA_SUBNET_ERR_SYSTEM, "cannot make the path cache: %m");
    return SKUA_SUBNET_OK;
}

static _Atomic nsec_t *lease_of(const struct cache *cache, uint32_t member)
{
    return &((struct table *)cache->share.memory)->leases[member % MEMBERS];
}

void cache_close(struct cache *cache)
{
    if (cache->share.memory)
        *lease_of(cache, cache->member) = 0;
    share_close(&cache->share);
}

void cache_renew(struct cache *cache, nsec_t now)
{
    *lease_of(cache, cache->member) = now + CACHE_LEASE;
}

static void clear(struct table *table)
{
    if (table->used)
        memset(table->buckets, 0, sizeof table->buckets);
    table->used = 0;
}

/* If a stopped process holds the lock, goes on with a cache of its own. nullptr if even that fails.
 */
static struct table *lock(struct cache *cache)
{
    struct table *table = cache->share.memory;
    struct timespec until = to_timespec(clock_read(CLOCK_REALTIME) + LOCK_PATIENCE);
    int error = pthread_mutex_timedlock(&table->lock, &until);
    if (error == EOWNERDEAD) {
        table->used = CAPACITY; /* It may have died halfway through a change. */
        clear(table);
        pthread_mutex_consistent(&table->lock);
    } else if (error) {
        return attach(cache, 0) ? lock(cache) : nullptr;
    }
    return table;
}

static void unlock(struct table *table)
{
    pthread_mutex_unlock(&table->lock);
}

static struct entry *find(struct table *table, struct cache_key key)
{
    for (uint32_t i = table->buckets[key.low % BUCKETS]; i; i = table->entries[i].next)
        if (table->entries[i].key.low == key.low && table->entries[i].key.high == key.high)
            return &table->entries[i];
    return nullptr;
}

static struct entry *find_or_add(struct table *table, struct cache_key key)
{
    struct entry *entry = find(table, key);
    if (entry)
        return entry;
    if (table->used == CAPACITY)
        clear(table);
    uint32_t *bucket = &table->buckets[key.low % BUCKETS];
    entry = &table->entries[++table->used];
    memset(entry, 0, sizeof *entry);
    entry->key = key;
    entry->next = *bucket;
    *bucket = table->used;
    return entry;
}

static struct cache_key key_of(const void *bytes, size_t size, uint64_t seed)
{
    XXH128_hash_t hash = XXH3_128bits_withSeed(bytes, size, seed);
    return (struct cache_key){ hash.low64, hash.high64 };
}

struct cache_key cache_key(const skua_subnet_query *query)
{
    uint64_t kind[] = { query->attribute, query->modifier, query->mask };
    return key_of(query->record, sizeof query->record, XXH3_64bits(kind, sizeof kind));
}

enum cache_verdict cache_consult(struct cache *cache, struct cache_key key, nsec_t since,
                                 nsec_t now, struct answer *answer)
{
    enum cache_verdict verdict = CACHE_CLAIMED;
    struct table *table = lock(cache);
    if (!table)
        return verdict;
    struct entry *entry = find_or_add(table, key);
    if (entry->expires > now || entry->stored > since) {
        *answer = entry->answer;
        verdict = CACHE_HIT;
    } else if (entry->asker && *lease_of(cache, entry->asker) > now) {
        verdict = CACHE_PENDING;
    } else {
        entry->asker = cache->member;
        cache_renew(cache, now);
    }
    unlock(table);
    return verdict;
}

void cache_store(struct cache *cache, struct cache_key key, const struct answer *answer, nsec_t now,
                 nsec_t life)
{
    struct table *table = lock(cache);
    if (!table)
        return;
    struct entry *entry = find(table, key);
    if (entry && entry->asker == cache->member) {
        entry->asker = 0;
        entry->answer = *answer;
        entry->stored = now;
        entry->expires = now + life;
    }
    unlock(table);
}

void cache_empty(struct cache *cache)
{
    struct table *table = lock(cache);
    if (!table)
        return;
    clear(table);
    unlock(table);
}

void cache_see_vantage(struct cache *cache, const struct vantage *vantage)
{
    share_tidy(&cache->share);
    struct table *table = lock(cache);
    if (!table)
        return;
    if (memcmp(&table->vantage, vantage, sizeof *vantage) != 0)
        clear(table);
    table->vantage = *vantage;
    unlock(table);
}

void cache_see_sm(struct cache *cache, uint64_t guid, uint32_t activity)
{
    struct table *table = lock(cache);
    if (!table)
        return;
    /* The activity count only grows, until the SM starts again. */
    if (table->sm_guid && (guid != table->sm_guid || activity < table->sm_activity))
        clear(table);
    table->sm_guid = guid;
    table->sm_activity = activity;
    unlock(table);
}

void cache_see_port(struct cache *cache, uint64_t guid, uint16_t base_lid)
{
    struct cache_key key = key_of(&guid, sizeof guid, 0);
    struct table *table = lock(cache);
    if (!table)
        return;
    const struct entry *before = find(table, key);
    if (before && before->base_lid != base_lid)
        clear(table);
    find_or_add(table, key)->base_lid = base_lid;
    unlock(table);
}
