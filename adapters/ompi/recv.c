/* Receives, of any message or of one that a probe has claimed. */
#include "adapters/ompi/request.h"
#include <ompi/message/message.h>

/* Fills in all but the match. Sets *packer, if one is needed. */
INLINE skua_err describe(const struct layout *layout, skua_recv *recv, struct packer **packer)
{
    recv->buffer = layout_start(layout);
    recv->capacity = layout_size(layout);
    recv->unpack = nullptr;
    if (likely(layout_is_contiguous(layout)))
        return SKUA_OK;
    recv->buffer = *packer = packer_new(*layout, false);
    recv->unpack = packer_unpack;
    return *packer ? SKUA_OK : fail(SKUA_ERR_MEMORY, "no memory to unpack a datatype");
}

INLINE skua_err post(const struct operation *op, skua_done *done, skua_req *req,
                     struct packer **packer)
{
    skua_recv recv;
    recv.done = done;
    if (unlikely(!pml_match(op->comm, op->rank, op->tag, &recv.match)))
        return SKUA_ERR_UNREACHABLE;
    skua_err err = describe(&op->layout, &recv, packer);
    return unlikely(err) ? err : skua_mq_irecv(pml.ep, &recv, req);
}

INLINE int start(const struct operation *op, struct request *request)
{
    request_activate(request);
    skua_err err = post(op, request_on_done, &request->skua, &request->packer);
    if (likely(!err))
        return OMPI_SUCCESS;
    int error = pml_failure(err);
    request_end_unstarted(request, error);
    return error;
}

int recv_start(struct request *request)
{
    return start(request->persistent, request);
}

#define OPERATION (&(struct operation){ { buffer, count, type }, comm, rank, tag, 0 })

FLATTEN int pml_irecv(void *buffer, size_t count, ompi_datatype_t *type, int rank, int tag,
                      ompi_communicator_t *comm, ompi_request_t **handle)
{
    struct request *request = request_new(comm, false);
    if (unlikely(!request))
        return OMPI_ERR_OUT_OF_RESOURCE;
    *handle = &request->mpi;
    int error = start(OPERATION, request);
    if (unlikely(error))
        ompi_request_free(handle);
    return error;
}

int pml_irecv_init(void *buffer, size_t count, ompi_datatype_t *type, int rank, int tag,
                   ompi_communicator_t *comm, ompi_request_t **request)
{
    return request_persist(OPERATION, false, request);
}

/* Open MPI lets only one of several waiting threads poll, but that takes a request of its kind. */
static OUTLINE int recv_among_threads(const struct operation *op, ompi_status_public_t *status)
{
    ompi_request_t *request;
    int error = mca_pml.pml_irecv(op->layout.buffer, op->layout.count, op->layout.type, op->rank,
                                  op->tag, op->comm, &request);
    return error ? error : request_finish(request, status);
}

FLATTEN int pml_recv(void *buffer, size_t count, ompi_datatype_t *type, int rank, int tag,
                     ompi_communicator_t *comm, ompi_status_public_t *status)
{
    if (unlikely(opal_using_threads()))
        return recv_among_threads(OPERATION, status);
    skua_req req;
    struct packer *packer = nullptr;
    skua_err err = post(OPERATION, nullptr, &req, &packer);
    for (unsigned polls = 1; likely(!err) && !skua_mq_test(&req); polls++)
        pml_poll(polls);
    if (unlikely(packer))
        packer_free(packer);
    if (unlikely(err))
        return pml_failure(err);
    if (status != MPI_STATUS_IGNORE)
        pml_status(status, &req.status);
    return mpi_error(req.status.error);
}

int pml_imrecv(void *buffer, size_t count, ompi_datatype_t *type, struct ompi_message_t **message,
               ompi_request_t **handle)
{
    ompi_communicator_t *comm = (*message)->comm;
    struct request *request = request_new(comm, false);
    if (!request)
        return OMPI_ERR_OUT_OF_RESOURCE;
    *handle = &request->mpi;
    request_activate(request);
    skua_recv recv = { .done = request_on_done };
    skua_err err = describe(&(struct layout){ buffer, count, type }, &recv, &request->packer);
    if (!err)
        err = skua_mq_irecv_claimed(pml.ep, (*message)->req_ptr, &recv, &request->skua);
    if (err) {
        request_end_unstarted(request, mpi_error(err));
        request_free(handle);
        return pml_failure(err);
    }
    ompi_message_return(*message);
    *message = MPI_MESSAGE_NULL;
    OBJ_RELEASE(comm);
    return OMPI_SUCCESS;
}

int pml_mrecv(void *buffer, size_t count, ompi_datatype_t *type, struct ompi_message_t **message,
              ompi_status_public_t *status)
{
    ompi_request_t *request;
    int error = pml_imrecv(buffer, count, type, message, &request);
    return error ? error : request_finish(request, status);
}
