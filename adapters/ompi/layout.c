#include "adapters/ompi/layout.h"

#include "base/copy.h"
#include <opal/datatype/opal_convertor.h>
#include <opal/datatype/opal_datatype_internal.h>

struct packer {
    bool is_even;
    union {
        struct blocks blocks;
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
        blocks_pack(&packer->blocks, offset, out, size);
    else
        opal_convertor_pack(&packer->convertor, &(struct iovec){ out, size }, &(uint32_t){ 1 },
                            &size);
    return size;
}

void packer_unpack(void *buffer, size_t offset, const void *in, size_t size)
{
    struct packer *packer = buffer;
    if (packer->is_even)
        blocks_unpack(&packer->blocks, offset, in, size);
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
