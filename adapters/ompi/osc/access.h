/* One MPI operation on a window: where it lands, and the engine operations that carry it. */
#ifndef ADAPTERS_OMPI_OSC_ACCESS_H
#define ADAPTERS_OMPI_OSC_ACCESS_H

#include "adapters/ompi/osc/window.h"

#include <stdckdint.h>

struct place {
    struct window *window;
    struct target *target;
    struct layout layout; /* Its buffer is an offset into the target's part. */
};

/* Checks the epoch and the bounds, and reaches the rank. */
int place_find(struct place *place, ompi_win_t *win, int rank, ptrdiff_t disp, int count,
               ompi_datatype_t *type);

/* For a target that is mapped. */
INLINE struct layout place_mapped(const struct place *place)
{
    struct layout layout = place->layout;
    layout.buffer = (void *)((uintptr_t)place->target->data + (uintptr_t)layout.buffer);
    return layout;
}

INLINE bool is_plain(const ompi_datatype_t *type)
{
    const unsigned plain = OMPI_DATATYPE_FLAG_PREDEFINED | OPAL_DATATYPE_FLAG_NO_GAPS;
    return (type->super.flags & plain) == plain;
}

/* The short way to the same checks, for an array of a plain type. False if in any doubt. */
INLINE bool place_is_clear(const struct window *window, const struct target *target, ptrdiff_t disp,
                           size_t size, size_t *offset)
{
    return window_is_open_to(window, target) && target->reached &&
           !ckd_mul(offset, (size_t)disp, (unsigned)target->card.unit) &&
           *offset <= target->card.size && size <= target->card.size - *offset;
}

/* A word needs no call. */
INLINE void move_bytes(void *to, const void *from, size_t size)
{
    if (size == sizeof(uint64_t))
        memmove(to, from, sizeof(uint64_t));
    else if (size)
        memmove(to, from, size);
}

/* Blocks of one length at equal distances. Packed, they would start at position. */
struct run {
    uint64_t offset;
    size_t position, length, blocks;
    ptrdiff_t stride;
};

struct access {
    struct place place;
    struct tracker *tracker; /* nullptr while a flush can tell all there is to know. */
};

/* Only the target knows the bounds of a dynamic window. */
INLINE bool needs_tracker(const struct window *window, ompi_request_t **request)
{
    return request || window_is_dynamic(window);
}

typedef int run_visitor(struct access *access, const struct run *run, void *context);

/* With a request, that completes when all that was started has. access_end must follow, also after
 * an error, which it is given and returns. */
int access_begin(struct access *access, const struct place *place, ompi_request_t **request);
int access_end(struct access *access, int error, ompi_request_t **request);

/* These give the first size bytes of a local buffer in packed form. */
int access_source(struct access *access, struct layout local, size_t size, char **bytes);
int access_sink(struct access *access, struct layout local, size_t size, char **bytes);

/* Visits the first size bytes of the place. */
int access_each_run(struct access *access, size_t size, run_visitor *visit, void *context);

/* These fill in the peer, the key and the callback. */
int access_put(struct access *access, skua_rma *put);
int access_get(struct access *access, skua_rma *get);
int access_atomic(struct access *access, skua_atomic_op *atomic, size_t size);

/* putget.c */
enum direction { PUT, GET };
int transfer(const struct place *place, enum direction direction, struct layout local,
             ompi_request_t **request);

#endif
