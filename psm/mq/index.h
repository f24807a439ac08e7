/* A hash table of tags as one mask sees them. Entries with equal keys queue up, oldest first. */
#ifndef PSM_INDEX_H
#define PSM_INDEX_H

#include "base/list.h"
#include <skua.h>

struct match_key {
    skua_epaddr *source;
    skua_tag tag;
};

struct index_node {
    struct list equals;       /* A ring of the nodes with this key. */
    struct index_node *chain; /* In the oldest of them: the bucket's next key. */
    const struct match_key *key;
    uint64_t hash;
};

struct index {
    struct index *next;
    skua_tag mask;
    bool by_source;
    size_t keys;
    size_t last_bucket;
    struct index_node **buckets;
    uint64_t foreseen[2]; /* Hashes. */
};

INLINE bool tags_agree(const skua_tag *a, const skua_tag *b, const skua_tag *mask)
{
    return !(((a->low ^ b->low) & mask->low) | ((a->high ^ b->high) & mask->high));
}

/* The place in a list of indexes that holds, or would hold, the one for these receives. */
struct index **index_place(struct index **list, const skua_tag *mask, bool by_source);

/* nullptr if out of memory. */
struct index *index_new(const skua_tag *mask, bool by_source, size_t likely_keys);
/* Takes the index at *place out of its list and frees it, but not its nodes. */
void index_delete(struct index **place);

void index_add(struct index *index, struct index_node *node, const struct match_key *key);
void index_remove(struct index *index, struct index_node *node);

/* The place that holds the oldest node for key, or nullptr if there is none. */
struct index_node **index_find(const struct index *index, const struct match_key *key);
/* Starts to fetch the key's bucket. Returns, without touching it, what is most often the node for
 * the key of two calls before. */
const struct index_node *index_foresee(struct index *index, const struct match_key *key);
/* Removes the node at a place that index_find gave. */
void index_take(struct index *index, struct index_node **place);

#endif
