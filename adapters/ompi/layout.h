/* Presents an MPI buffer to the engine: as plain bytes if it can, or else through a packer. */
#ifndef ADAPTERS_OMPI_LAYOUT_H
#define ADAPTERS_OMPI_LAYOUT_H

#include "adapters/ompi/pml.h"

struct layout {
    void *buffer;
    size_t count;
    ompi_datatype_t *type;
};

INLINE size_t layout_size(const struct layout *layout)
{
    return layout->count * layout->type->super.size;
}

INLINE bool layout_is_contiguous(const struct layout *layout)
{
    const unsigned flags = layout->type->super.flags;
    const unsigned dense = OPAL_DATATYPE_FLAG_CONTIGUOUS | OPAL_DATATYPE_FLAG_NO_GAPS;
    return likely((flags & dense) == dense) || !layout_size(layout) ||
           (layout->count == 1 && flags & OPAL_DATATYPE_FLAG_CONTIGUOUS);
}

/* Of a contiguous layout. The buffer may be MPI_BOTTOM, which is nullptr. */
INLINE void *layout_start(const struct layout *layout)
{
    return (void *)((uintptr_t)layout->buffer + (uintptr_t)layout->type->super.true_lb);
}

/* For one pass over a layout with gaps, whose datatype may then go. nullptr if out of memory. */
struct packer *packer_new(struct layout layout, bool packing);
void packer_free(struct packer *packer);

skua_pack packer_pack;
skua_unpack packer_unpack;

/* These return an MPI error. layout_copy's destination must be large enough. */
int layout_pack(const struct layout *from, void *bytes, size_t size);
int layout_copy(const struct layout *to, const struct layout *from);

#endif
