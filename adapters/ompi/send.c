/* Sends, in every mode. */
#include "adapters/ompi/request.h"
#include <ompi/mca/pml/base/pml_base_bsend.h>

INLINE skua_send describe(const struct operation *op, skua_done *done)
{
    return (skua_send){
        .to = pml_peer(op->comm, op->rank),
        .tag = pml_tag(op->comm, op->comm->c_my_rank, op->tag),
        .data = layout_start(&op->layout),
        .length = layout_size(&op->layout),
        /* Collectives, whose tags are negative, count on no buffering. */
        .flags = (op->mode == MCA_PML_BASE_SEND_SYNCHRONOUS ? SKUA_MQ_SYNC : 0U) |
                 (op->tag < 0 ? SKUA_MQ_PATIENT : 0U),
        .done = done,
    };
}

/* The whole of a small send, with no request. */
INLINE bool sent_at_once(const struct operation *op)
{
    if (unlikely(op->mode == MCA_PML_BASE_SEND_SYNCHRONOUS ||
                 op->mode == MCA_PML_BASE_SEND_BUFFERED || !layout_is_contiguous(&op->layout)))
        return false;
    skua_send send = describe(op, nullptr);
    return likely(send.to) &&
           skua_mq_try_send(send.to, send.tag, send.data, send.length) == SKUA_OK;
}

/* ---- Buffered sends: the data moves to the attached buffer, and is sent from there ---- */

struct buffered {
    skua_req skua;
    void *copy;
};

static void release_buffered(skua_req *req)
{
    struct buffered *buffered = container_of(req, struct buffered, skua);
    if (buffered->copy)
        mca_pml_base_bsend_request_free(buffered->copy);
    free(buffered);
}

static int copy_to_buffer(const struct layout *layout, void **copy)
{
    size_t size = layout_size(layout);
    /* A first failure polls, which may end earlier sends and so make room. */
    for (int tries = 0; !*copy && tries < 2; tries++)
        *copy = mca_pml_base_bsend_request_alloc_buf(size);
    return *copy ? layout_pack(layout, *copy, size) : MPI_ERR_BUFFER;
}

static int send_buffered(const struct operation *op)
{
    struct buffered *buffered = calloc(1, sizeof *buffered);
    if (!buffered)
        return MPI_ERR_NO_MEM;
    skua_send send = describe(op, release_buffered);
    int error = send.to ? MPI_SUCCESS : pml_failure(SKUA_ERR_UNREACHABLE);
    if (!error && send.length)
        error = copy_to_buffer(&op->layout, &buffered->copy);
    send.data = buffered->copy;
    if (!error)
        error = pml_failure(skua_mq_isend(&send, &buffered->skua));
    if (error)
        release_buffered(&buffered->skua);
    return error;
}

/* ---- The rest ---- */

/* Returns false if the engine does not have the request, and then sets *error. */
static bool hand_over(const struct operation *op, struct request *request, int *error)
{
    if (op->mode == MCA_PML_BASE_SEND_BUFFERED) {
        *error = send_buffered(op);
        return false;
    }
    skua_send send = describe(op, request_on_done);
    skua_err err = send.to ? SKUA_OK : SKUA_ERR_UNREACHABLE;
    if (!layout_is_contiguous(&op->layout)) {
        send.data = request->packer = packer_new(op->layout, true);
        send.pack = packer_pack;
        if (!request->packer)
            err = fail(SKUA_ERR_MEMORY, "no memory to pack a datatype");
    }
    if (!err)
        err = skua_mq_isend(&send, &request->skua);
    *error = err ? pml_failure(err) : MPI_SUCCESS;
    return !err;
}

static int start(const struct operation *op, struct request *request)
{
    int error;
    request_activate(request);
    if (!hand_over(op, request, &error))
        request_end_unstarted(request, error);
    return error;
}

int send_start(struct request *request)
{
    return start(request->persistent, request);
}

static OUTLINE int isend_with_request(const struct operation *op, ompi_request_t **handle)
{
    struct request *request = request_new(op->comm, true);
    if (!request)
        return OMPI_ERR_OUT_OF_RESOURCE;
    *handle = &request->mpi;
    int error = start(op, request);
    if (error)
        request_free(handle);
    return error;
}

static OUTLINE int send_with_request(const struct operation *op)
{
    ompi_request_t *request;
    int error = isend_with_request(op, &request);
    return error ? error : request_finish(request, MPI_STATUS_IGNORE);
}

#define OPERATION (&(struct operation){ { (void *)buffer, count, type }, comm, rank, tag, mode })

FLATTEN int pml_isend(const void *buffer, size_t count, ompi_datatype_t *type, int rank, int tag,
                      mca_pml_base_send_mode_t mode, ompi_communicator_t *comm,
                      ompi_request_t **request)
{
    /* Collectives, whose tags are negative, may hang a callback on the request. That runs at once
     * for a complete one, but threads that shared it would race. */
    if (unlikely((tag < 0 && opal_using_threads()) || !sent_at_once(OPERATION)))
        return isend_with_request(OPERATION, request);
    *request = &pml.sent;
    return OMPI_SUCCESS;
}

FLATTEN int pml_send(const void *buffer, size_t count, ompi_datatype_t *type, int rank, int tag,
                     mca_pml_base_send_mode_t mode, ompi_communicator_t *comm)
{
    return likely(sent_at_once(OPERATION)) ? OMPI_SUCCESS : send_with_request(OPERATION);
}

int pml_isend_init(const void *buffer, size_t count, ompi_datatype_t *type, int rank, int tag,
                   mca_pml_base_send_mode_t mode, ompi_communicator_t *comm,
                   ompi_request_t **request)
{
    return request_persist(OPERATION, true, request);
}
