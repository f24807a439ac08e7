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
