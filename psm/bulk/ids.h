/* Names for transfers that a peer may quote back. A stale or made-up one finds nothing. */
#ifndef PSM_IDS_H
#define PSM_IDS_H

#include <stdint.h>

/* All zero is an empty table. */
struct ids {
    struct id_slot *slots;
    uint32_t count;
    uint32_t first_free; /* count if there is none. */
};

/* Never 0, except when out of memory. */
uint64_t ids_add(struct ids *ids, void *object);
void *ids_find(const struct ids *ids, uint64_t id);
void ids_remove(struct ids *ids, uint64_t id);
void ids_fini(struct ids *ids);

#endif
