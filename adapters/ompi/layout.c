#include "adapters/ompi/layout.h"

#include <opal/datatype/opal_convertor.h>
#include <opal/datatype/opal_datatype_internal.h>

struct packer {
    bool is_even;
    union {
        struct {
            char *base;
            size_t length;
            ptrdiff_t stride;
        } blocks;
        opal_convertor_t convertor;
    };
};

/* ---- Blocks of one length at even steps, for each of which Open MPI would call memcpy ---- */

static bool find_even_blocks(const struct layout *layout, struct packer *packer)
{
    const opal_datatype_t *type = &layout->type->super;
    if (type->opt_desc.used != 1 || !type->size)
        return false;
    const ddt_elem_desc_t *run = &type->opt_desc.desc->elem;
    ptrdiff_t extent = type->ub - type->lb;
    packer->blocks.base = (char *)((uintptr_t)layout->buffer + (uintptr_t)run->disp);
    packer->blocks.length = type->size / run->count;
    packer->blocks.stride = run->count == 1 ? extent : run->extent;
    return layout->count == 1 || packer->blocks.stride * (ptrdiff_t)run->count == extent;
}

INLINE void move_bytes(char *place, char *flat, size_t size, bool packing)
{
    memcpy(packing ? flat : place, packing ? place : flat, size);
}

INLINE void move_whole(char *place, ptrdiff_t stride, char *flat, size_t length, size_t count,
                       bool packing)
{
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++)
        move_bytes(place + (ptrdiff_t)i * stride, flat + i * length, length, packing);
}

INLINE void move_blocks(const struct packer *packer, size_t offset, char *flat, size_t size,
                        bool packing)
{
    size_t length = packer->blocks.length, within = offset % length;
    ptrdiff_t stride = packer->blocks.stride;
    char *place = packer->blocks.base + (ptrdiff_t)(offset / length) * stride;
    if (within) {
        size_t part = min_size(size, length - within);
        move_bytes(place + within, flat, part, packing);
        place += stride;
        flat += part;
        size -= part;
    }
    size_t count = size / length;
    if (length == 4)
        move_whole(place, stride, flat, 4, count, packing);
    else if (length == 8)
        move_whole(place, stride, flat, 8, count, packing);
    else if (length == 16)
        move_whole(place, stride, flat, 16, count, packing);
    else
        move_whole(place, stride, flat, length, count, packing);
    if (size % length)
        move_bytes(place + (ptrdiff_t)count * stride, flat + count * length, size % length,
                   packing);
}

/* ---- Any layout ---- */

OUTLINE struct packer *packer_new(struct layout layout, bool packing)
{
    struct packer *packer = malloc(sizeof *packer);
    if (!packer || (packer->is_even = find_even_blocks(&layout, packer)))
        return packer;
    OBJ_CONSTRUCT(&packer->convertor, opal_convertor_t);
    OBJ_RETAIN(layout.type);
    (packing ? opal_convertor_copy_and_prepare_for_send : opal_convertor_copy_and_prepare_for_recv)(
        ompi_mpi_local_convertor, &layout.type->super, layout.count, layout.buffer, 0,
        &packer->convertor);
    return packer;
}

OUTLINE void packer_free(struct packer *packer)
{
    if (!packer->is_even) {
        ompi_datatype_t *type = (ompi_datatype_t *)packer->convertor.pDesc;
        OBJ_DESTRUCT(&packer->convertor);
        OBJ_RELEASE(type);
    }
    free(packer);
}

/* A convertor keeps its own place, and offsets rise without gaps. */
size_t packer_pack(void *data, size_t offset, void *out, size_t size)
{
    struct packer *packer = data;
    if (packer->is_even)
        move_blocks(packer, offset, out, size, true);
    else
        opal_convertor_pack(&packer->convertor, &(struct iovec){ out, size }, &(uint32_t){ 1 },
                            &size);
    return size;
}

void packer_unpack(void *buffer, size_t offset, const void *in, size_t size)
{
    struct packer *packer = buffer;
    if (packer->is_even)
        move_blocks(packer, offset, (char *)in, size, false);
    else
        opal_convertor_unpack(&packer->convertor, &(struct iovec){ (void *)in, size },
                              &(uint32_t){ 1 }, &size);
}

int layout_pack(const struct layout *from, void *bytes, size_t size)
{
    struct packer *packer = packer_new(*from, true);
    if (!packer)
        return MPI_ERR_NO_MEM;
    packer_pack(packer, 0, bytes, size);
    packer_free(packer);
    return MPI_SUCCESS;
}

static int layout_unpack(const struct layout *to, const void *bytes, size_t size)
{
    struct packer *packer = packer_new(*to, false);
    if (!packer)
        return MPI_ERR_NO_MEM;
    packer_unpack(packer, 0, bytes, size);
    packer_free(packer);
    return MPI_SUCCESS;
}

int layout_copy(const struct layout *to, const struct layout *from)
{
    size_t size = layout_size(from);
    if (!size)
        return MPI_SUCCESS;
    if (!layout_is_contiguous(to) && !layout_is_contiguous(from))
        return ompi_datatype_sndrcv(from->buffer, (int)from->count, from->type, to->buffer,
                                    (int)to->count, to->type);
    if (!layout_is_contiguous(from))
        return layout_pack(from, layout_start(to), size);
    if (!layout_is_contiguous(to))
        return layout_unpack(to, layout_start(from), size);
    memmove(layout_start(to), layout_start(from), size);
    return MPI_SUCCESS;
}
