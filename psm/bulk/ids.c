#include "psm/bulk/ids.h"

#include "base/compiler.h"
#include <stdlib.h>

/* An id is its slot's generation, which is odd, above the slot's number. */
struct id_slot {
    void *object;
    uint32_t generation;
    uint32_t next_free;
};

static COLD bool grow(struct ids *ids)
{
    uint32_t count = ids->count ? 2 * ids->count : 64;
    struct id_slot *slots = count ? reallocarray(ids->slots, count, sizeof *slots) : nullptr;
    if (!slots)
        return false;
    for (uint32_t i = ids->count; i < count; i++)
        slots[i] = (struct id_slot){ .generation = 1, .next_free = i + 1 };
    ids->slots = slots;
    ids->count = count;
    return true;
}

uint64_t ids_add(struct ids *ids, void *object)
{
    if (ids->first_free == ids->count && !grow(ids))
        return 0;
    uint32_t number = ids->first_free;
    struct id_slot *slot = &ids->slots[number];
    ids->first_free = slot->next_free;
    slot->object = object;
    return (uint64_t)slot->generation << 32 | number;
}

void *ids_find(const struct ids *ids, uint64_t id)
{
    uint32_t number = (uint32_t)id;
    if (number >= ids->count || ids->slots[number].generation != id >> 32)
        return nullptr;
    return ids->slots[number].object;
}

void ids_remove(struct ids *ids, uint64_t id)
{
    struct id_slot *slot = &ids->slots[(uint32_t)id];
    *slot = (struct id_slot){ .generation = slot->generation + 2, .next_free = ids->first_free };
    ids->first_free = (uint32_t)id;
}

void ids_fini(struct ids *ids)
{
    free(ids->slots);
}
