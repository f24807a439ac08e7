#include "psm/mq/index.h"

#include <stdlib.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

enum { FIRST_BUCKETS = 64, GROWTH = 2 };

struct index **index_place(struct index **list, const skua_tag *mask, bool by_source)
{
    while (*list && ((*list)->mask.low != mask->low || (*list)->mask.high != mask->high ||
                     (*list)->by_source != by_source))
        list = &(*list)->next;
    return list;
}

COLD struct index *index_new(const skua_tag *mask, bool by_source, size_t likely_keys)
{
    size_t count = FIRST_BUCKETS;
    while (count <= 2 * likely_keys)
        count *= GROWTH;
    struct index *index = malloc(sizeof *index);
    struct index_node **buckets = calloc(count, sizeof(struct index_node *));
    if (!index || !buckets) {
        free(index);
        free(buckets);
        return nullptr;
    }
    *index = (struct index){
        .mask = *mask, .by_source = by_source, .last_bucket = count - 1, .buckets = buckets
    };
    return index;
}

COLD void index_delete(struct index **place)
{
    struct index *index = *place;
    *place = index->next;
    free(index->buckets);
    free(index);
}

/* Programs count their tags up. Keys that differ only in their lowest bits therefore get buckets in
 * order, which neither collide nor miss the cache; the shifts spread those that go by strides. */
static FLATTEN uint64_t hash_key(const struct index *index, const struct match_key *key)
{
    uint64_t source = index->by_source ? (uintptr_t)key->source : 0;
    uint64_t low = key->tag.low & index->mask.low, high = key->tag.high & index->mask.high;
    uint64_t count = low & UINT16_MAX, words[] = { low - count, high << 32 ^ source };
    return XXH3_64bits(words, sizeof words) + count + (count >> 5) + (count >> 10);
}

/* The place that holds the key's oldest node, or the end of its bucket. */
INLINE struct index_node **seek(const struct index *index, const struct match_key *key,
                                uint64_t hash)
{
    struct index_node **place = &index->buckets[hash & index->last_bucket];
    for (struct index_node *node; (node = *place); place = &node->chain)
        if (node->hash == hash && tags_agree(&node->key->tag, &key->tag, &index->mask) &&
            (!index->by_source || node->key->source == key->source))
            break;
    return place;
}

/* Without memory the buckets just get longer. */
static COLD void grow(struct index *index)
{
    size_t count = (index->last_bucket + 1) * GROWTH;
    struct index_node **buckets = calloc(count, sizeof(struct index_node *));
    if (!buckets)
        return;
    for (size_t i = 0; i <= index->last_bucket; i++) {
        for (struct index_node *node = index->buckets[i], *next; node; node = next) {
            next = node->chain;
            node->chain = buckets[node->hash & (count - 1)];
            buckets[node->hash & (count - 1)] = node;
        }
    }
    free(index->buckets);
    index->buckets = buckets;
    index->last_bucket = count - 1;
}

void index_add(struct index *index, struct index_node *node, const struct match_key *key)
{
    node->key = key;
    node->hash = hash_key(index, key);
    struct index_node **place = seek(index, key, node->hash);
    if (*place) {
        list_append(&(*place)->equals, &node->equals);
        return;
    }
    list_init(&node->equals);
    node->chain = nullptr;
    *place = node;
    if (unlikely(++index->keys > index->last_bucket / 2))
        grow(index);
}

struct index_node **index_find(const struct index *index, const struct match_key *key)
{
    struct index_node **place = seek(index, key, hash_key(index, key));
    return *place ? place : nullptr;
}

const struct index_node *index_foresee(struct index *index, const struct match_key *key)
{
    uint64_t due = index->foreseen[0];
    index->foreseen[0] = index->foreseen[1];
    index->foreseen[1] = hash_key(index, key);
    __builtin_prefetch(&index->buckets[index->foreseen[1] & index->last_bucket]);
    return index->buckets[due & index->last_bucket];
}

void index_take(struct index *index, struct index_node **place)
{
    struct index_node *node = *place;
    if (list_empty(&node->equals)) {
        *place = node->chain;
        index->keys--;
        return;
    }
    struct index_node *heir = container_of(node->equals.next, struct index_node, equals);
    heir->chain = node->chain;
    *place = heir;
    list_remove(&node->equals);
}

void index_remove(struct index *index, struct index_node *node)
{
    struct index_node **place = seek(index, node->key, node->hash);
    if (*place == node)
        index_take(index, place);
    else
        list_remove(&node->equals);
}
