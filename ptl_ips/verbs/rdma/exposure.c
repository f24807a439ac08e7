/* Opens the buffer of one message to its reader.
 *
 * A buffer outside any region may be unmapped the moment its send completes, so no registration
 * outlives the send. It is registered in pieces: the first at once, and each of the rest when the
 * reader asks, while those before it travel. */
#include "ptl_ips/verbs/rdma/state.h"

#include <stdlib.h>

enum { SMALLEST_PIECE = MIB, PIECES_TO_OVERLAP = 4 };

struct piece {
    struct pin *pin;
    uint64_t number;
    uint64_t serial; /* Of the question that it answers. */
};

struct exposure {
    struct lookup_node node;
    struct list link;
    struct partner *partner;
    char *base;
    size_t size, piece_size;
    struct piece pieces[PIECE_WINDOW];
};

size_t piece_size(const struct rdma *rdma, size_t whole)
{
    size_t size = round_up(whole / PIECES_TO_OVERLAP + 1, WORTH_PINNING);
    return min_size(max_size(size, SMALLEST_PIECE), rdma->largest_piece);
}

static void exposure_free(struct exposure *exposure)
{
    struct rdma *rdma = exposure->partner->rdma;
    for (size_t i = 0; i < PIECE_WINDOW; i++)
        pin_drop(rdma, &exposure->pieces[i].pin);
    lookup_remove(&rdma->exposure_table, &exposure->node);
    list_remove(&exposure->link);
    free(exposure);
}

void exposures_free(struct partner *partner)
{
    list_each (link, &partner->exposures)
        exposure_free(container_of(link, struct exposure, link));
}

static struct exposure *find(const struct rdma *rdma, const struct ptl_link *link, uint64_t id)
{
    struct lookup_node *node = lookup_find(&rdma->exposure_table, id);
    struct exposure *exposure = node ? container_of(node, struct exposure, node) : nullptr;
    return exposure && link_to(exposure->partner) == link ? exposure : nullptr;
}

static void register_piece(struct exposure *exposure, uint64_t number, size_t rail)
{
    struct rdma *rdma = exposure->partner->rdma;
    struct piece *piece = &exposure->pieces[number % PIECE_WINDOW];
    size_t at = number * exposure->piece_size;
    pin_drop(rdma, &piece->pin);
    piece->number = number;
    piece->pin =
        pin_take(rdma, &rdma->tracks[rail], exposure->base + at,
                 min_size(exposure->size - at, exposure->piece_size), IBV_ACCESS_REMOTE_READ);
}

void exposure_on_ask(struct rdma *rdma, struct ptl_link *link, struct note note)
{
    struct note_piece *ask = &note.piece;
    struct exposure *exposure = find(rdma, link, ask->exposure);
    ask->rkey = 0;
    if (exposure && ask->rail < rdma->params.rail_count &&
        ask->number <= (exposure->size - 1) / exposure->piece_size) {
        for (size_t i = 0; i < PIECE_WINDOW; i++)
            if (exposure->pieces[i].number < ask->oldest)
                pin_drop(rdma, &exposure->pieces[i].pin);
        struct piece *piece = &exposure->pieces[ask->number % PIECE_WINDOW];
        if (note.serial > piece->serial) {
            piece->serial = note.serial;
            register_piece(exposure, ask->number, ask->rail);
        }
        if (note.serial == piece->serial && piece->pin)
            ask->rkey = piece->pin->mr->rkey;
    }
    note_answer(link, note);
}

/* The rails by which the partner has called take turns. */
static size_t choose_first_rail(struct partner *partner)
{
    for (size_t i = 0; i < MAX_LANES; i++) {
        const struct dock *dock = &partner->docks[++partner->last_dock % MAX_LANES];
        if (dock->qp && track_is_usable(&partner->rdma->tracks[dock->end.rail]))
            return dock->end.rail;
    }
    return 0;
}

static bool expose_in_pieces(struct partner *partner, void *base, size_t size, struct key *key)
{
    struct rdma *rdma = partner->rdma;
    struct exposure *exposure = malloc(sizeof *exposure);
    if (!exposure)
        return false;
    *exposure = (struct exposure){ .node.key = ++rdma->serial,
                                   .partner = partner,
                                   .base = base,
                                   .size = size,
                                   .piece_size = piece_size(rdma, size) };
    lookup_add(&rdma->exposure_table, &exposure->node);
    list_append(&partner->exposures, &exposure->link);
    size_t rail = choose_first_rail(partner);
    register_piece(exposure, 0, rail);
    if (!exposure->pieces[0].pin) {
        exposure_free(exposure);
        return false;
    }
    *key = (struct key){ .address = (uintptr_t)base | KEY_IN_PIECES,
                         .exposure = exposure->node.key,
                         .first_rkey = exposure->pieces[0].pin->mr->rkey,
                         .piece_kib = (uint16_t)(exposure->piece_size / KIB),
                         .first_rail = (uint16_t)rail };
    return true;
}

static bool expose_in_region(struct rdma *rdma, void *base, size_t size, struct key *key)
{
    *key = (struct key){ .address = (uintptr_t)base };
    bool exposed = false;
    for (size_t i = 0; i < rdma->params.rail_count; i++) {
        const struct ibv_mr *mr = region_cover(rdma, &rdma->tracks[i], base, size);
        key->rkeys[i] = mr ? mr->rkey : 0;
        exposed |= key->rkeys[i] != 0;
    }
    return exposed;
}

static bool expose(struct rdma *rdma, struct ptl_link *link, void *base, size_t size,
                   struct key *key)
{
    if (expose_in_region(rdma, base, size, key))
        return true;
    if (size < WORTH_PINNING && rdma->params.settings->bulk != BULK_DIRECT)
        return false;
    struct partner *partner = partner_get(rdma, link);
    return partner && expose_in_pieces(partner, base, size, key);
}

bool rdma_expose(struct ptl_link *link, void *base, size_t size, enum ptl_access access,
                 struct ptl_key *packed)
{
    struct rdma *rdma = verbs_rdma(link->ptl);
    if (access != PTL_READABLE || !size || !rdma->most_pairs)
        return false;
    struct key key;
    int cancel = cancel_off();
    bool exposed = expose(rdma, link, base, size, &key);
    cancel_restore(cancel);
    key_pack(key, packed);
    return exposed;
}

bool rdma_conceal(struct ptl_link *link, const struct ptl_key *packed)
{
    struct key key = key_unpack(packed);
    struct exposure *exposure =
        key_is_in_pieces(&key) ? find(verbs_rdma(link->ptl), link, key.exposure) : nullptr;
    if (exposure) {
        int cancel = cancel_off();
        exposure_free(exposure);
        cancel_restore(cancel);
    }
    return true;
}
