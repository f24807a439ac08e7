#include "ptl_ips/lookup.h"

#include <stdlib.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

enum { FIRST_BUCKETS = 16, LONGEST_MEAN_CHAIN = 2 };

static struct lookup_node **bucket_of(const struct lookup *lookup, uint64_t key)
{
    return &lookup->buckets[XXH3_64bits(&key, sizeof key) & lookup->last_bucket];
}

static bool make_buckets(struct lookup *lookup, size_t count)
{
    *lookup = (struct lookup){ calloc(count, sizeof(struct lookup_node *)), count - 1, 0 };
    return lookup->buckets;
}

bool lookup_init(struct lookup *lookup)
{
    return make_buckets(lookup, FIRST_BUCKETS);
}

void lookup_fini(struct lookup *lookup)
{
    free(lookup->buckets);
}

struct lookup_node *lookup_find(const struct lookup *lookup, uint64_t key)
{
    struct lookup_node *node = *bucket_of(lookup, key);
    while (node && node->key != key)
        node = node->next;
    return node;
}

static void insert(struct lookup *lookup, struct lookup_node *node)
{
    struct lookup_node **bucket = bucket_of(lookup, node->key);
    node->next = *bucket;
    *bucket = node;
    lookup->count++;
}

void lookup_add(struct lookup *lookup, struct lookup_node *node)
{
    /* Without memory the chains just get longer. */
    struct lookup larger;
    if (lookup->count > LONGEST_MEAN_CHAIN * lookup->last_bucket &&
        make_buckets(&larger, 2 * (lookup->last_bucket + 1))) {
        for (size_t i = 0; i <= lookup->last_bucket; i++) {
            for (struct lookup_node *old; (old = lookup->buckets[i]);) {
                lookup->buckets[i] = old->next;
                insert(&larger, old);
            }
        }
        lookup_fini(lookup);
        *lookup = larger;
    }
    insert(lookup, node);
}

void lookup_remove(struct lookup *lookup, struct lookup_node *node)
{
    struct lookup_node **place = bucket_of(lookup, node->key);
    while (*place && *place != node)
        place = &(*place)->next;
    if (*place) {
        *place = node->next;
        lookup->count--;
    }
}
