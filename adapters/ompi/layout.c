#include "adapters/ompi/layout.h"

static opal_convertor_t *convertor_new(const struct layout *layout)
{
    opal_convertor_t *convertor = OBJ_NEW(opal_convertor_t);
    if (convertor)
        OBJ_RETAIN(layout->type);
    return convertor;
}

OUTLINE opal_convertor_t *convertor_for_send(struct layout layout)
{
    opal_convertor_t *convertor = convertor_new(&layout);
    if (convertor)
        opal_convertor_copy_and_prepare_for_send(ompi_mpi_local_convertor, &layout.type->super,
                                                 layout.count, layout.buffer, 0, convertor);
    return convertor;
}

OUTLINE opal_convertor_t *convertor_for_recv(struct layout layout)
{
    opal_convertor_t *convertor = convertor_new(&layout);
    if (convertor)
        opal_convertor_copy_and_prepare_for_recv(ompi_mpi_local_convertor, &layout.type->super,
                                                 layout.count, layout.buffer, 0, convertor);
    return convertor;
}

OUTLINE void convertor_free(opal_convertor_t *convertor)
{
    ompi_datatype_t *type = (ompi_datatype_t *)convertor->pDesc;
    OBJ_RELEASE(convertor);
    OBJ_RELEASE(type);
}

/* A convertor keeps its own place, and offsets rise without gaps. */
size_t convertor_pack(void *convertor, UNUSED size_t offset, void *out, size_t size)
{
    uint32_t parts = 1;
    opal_convertor_pack(convertor, &(struct iovec){ out, size }, &parts, &size);
    return size;
}

void convertor_unpack(void *convertor, UNUSED size_t offset, const void *in, size_t size)
{
    uint32_t parts = 1;
    opal_convertor_unpack(convertor, &(struct iovec){ (void *)in, size }, &parts, &size);
}

int layout_pack(const struct layout *from, void *bytes, size_t size)
{
    opal_convertor_t *convertor = convertor_for_send(*from);
    if (!convertor)
        return MPI_ERR_NO_MEM;
    convertor_pack(convertor, 0, bytes, size);
    convertor_free(convertor);
    return MPI_SUCCESS;
}

static int layout_unpack(const struct layout *to, const void *bytes, size_t size)
{
    opal_convertor_t *convertor = convertor_for_recv(*to);
    if (!convertor)
        return MPI_ERR_NO_MEM;
    convertor_unpack(convertor, 0, bytes, size);
    convertor_free(convertor);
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
