/* A hash table of nodes with 64-bit keys, embedded in what they stand for. */
#ifndef PTL_IPS_LOOKUP_H
#define PTL_IPS_LOOKUP_H

#include <stddef.h>
#include <stdint.h>

struct lookup_node {
    struct lookup_node *next;
    uint64_t key;
};

struct lookup {
    struct lookup_node **buckets;
    size_t last_bucket;
    size_t count;
};

/* False if out of memory. */
bool lookup_init(struct lookup *lookup);
void lookup_fini(struct lookup *lookup);

struct lookup_node *lookup_find(const struct lookup *lookup, uint64_t key);
void lookup_add(struct lookup *lookup, struct lookup_node *node);
/* Does nothing if the node is not there. */
void lookup_remove(struct lookup *lookup, struct lookup_node *node);

#endif
