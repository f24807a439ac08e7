#include "adapters/ompi/request.h"

/* ---- Ending ---- */

static OUTLINE void forget_arguments(struct request *request)
{
    OBJ_RELEASE(request->persistent->layout.type);
    free(request->persistent);
    request->mpi.req_persistent = false;
    request->mpi.req_complete_cb = nullptr;
}

void request_recycle(struct request *request)
{
    ompi_communicator_t *comm = request->mpi.req_mpi_object.comm;
    if (unlikely(request->mpi.req_persistent))
        forget_arguments(request);
    OMPI_REQUEST_FINI(&request->mpi);
    lock_pool();
    pool_put(&pml.requests, request);
    unlock_pool();
    OBJ_RELEASE(comm);
}

/* When a call on several requests fails, Open MPI frees all whose status has an error, pending or
 * not. So an error must not outlast the operation that it belongs to. */
static void forget_error(struct request *request)
{
    request->mpi.req_status.MPI_ERROR = MPI_SUCCESS;
    if (unlikely(request->failed))
        pml.failures--;
    request->failed = false;
}

FLATTEN int request_free(ompi_request_t **handle)
{
    struct request *request = request_of(*handle);
    *handle = MPI_REQUEST_NULL;
    bool in_flight = false;
    if (unlikely(!REQUEST_COMPLETE(&request->mpi))) {
        skua_ep_lock(pml.ep);
        in_flight = request->freed = request->in_flight;
        skua_ep_unlock(pml.ep);
    }
    if (likely(!in_flight)) {
        forget_error(request);
        request_recycle(request);
    }
    return OMPI_SUCCESS;
}

static OUTLINE void postpone(struct request *request)
{
    request->next_postponed = nullptr;
    if (pml.postponed)
        pml.last_postponed->next_postponed = request;
    else
        pml.postponed = request;
    pml.last_postponed = request;
}

INLINE void complete(struct request *request)
{
    if (unlikely(request->packer)) {
        packer_free(request->packer);
        request->packer = nullptr;
    }
    /* Callbacks of other components take their own locks and may block, so not under ours. */
    if (unlikely(request->freed || request->mpi.req_complete_cb)) {
        postpone(request);
        return;
    }
    request->in_flight = false;
    if (unlikely(request->mpi.req_status.MPI_ERROR)) {
        request->failed = true;
        pml.failures++;
    }
    ompi_request_complete(&request->mpi, true);
}

static OUTLINE void on_done_in_general(struct request *request)
{
    pml_status(&request->mpi.req_status, &request->skua.status);
    request->mpi.req_status.MPI_ERROR = mpi_error(request->skua.status.error);
    complete(request);
}

void request_on_done(skua_req *req)
{
    struct request *request = container_of(req, struct request, skua);
    if (unlikely(req->status.error || request->packer || request->freed ||
                 request->mpi.req_complete_cb || request->mpi.req_complete != REQUEST_PENDING ||
                 opal_using_threads())) {
        on_done_in_general(request);
        return;
    }
    pml_status(&request->mpi.req_status, &req->status);
    request->mpi.req_status.MPI_ERROR = MPI_SUCCESS;
    request->in_flight = false;
    request->mpi.req_complete = REQUEST_COMPLETED;
}

void request_end_unstarted(struct request *request, int error)
{
    request->mpi.req_status = pml.sent.req_status;
    request->mpi.req_status.MPI_ERROR = error;
    skua_ep_lock(pml.ep);
    complete(request);
    skua_ep_unlock(pml.ep);
}

/* A callback may free or restart its request, and then returns 1. */
OUTLINE void requests_complete_postponed(void)
{
    for (;;) {
        skua_ep_lock(pml.ep);
        struct request *request = pml.postponed;
        bool freed = request && request->freed;
        ompi_request_complete_fn_t callback = request ? request->mpi.req_complete_cb : nullptr;
        if (request) {
            pml.postponed = request->next_postponed;
            request->in_flight = request->freed = false;
            request->mpi.req_complete_cb = nullptr;
        }
        skua_ep_unlock(pml.ep);
        if (!request)
            return;
        if (callback && callback(&request->mpi) != 0)
            continue;
        if (freed)
            request_free(&(ompi_request_t *){ &request->mpi });
        else
            ompi_request_complete(&request->mpi, true);
    }
}

/* MPI lets a send go on in spite of MPI_Cancel. */
static int request_cancel(ompi_request_t *handle, UNUSED int complete)
{
    struct request *request = request_of(handle);
    skua_ep_lock(pml.ep);
    if (request->in_flight && !request->is_send)
        skua_mq_cancel(pml.ep, &request->skua);
    skua_ep_unlock(pml.ep);
    return OMPI_SUCCESS;
}

/* ---- Starting ---- */

void request_construct(struct request *request)
{
    OBJ_CONSTRUCT(&request->mpi, ompi_request_t);
    request->mpi.req_type = OMPI_REQUEST_PML;
    request->mpi.req_start = pml_start;
    request->mpi.req_free = request_free;
    request->mpi.req_cancel = request_cancel;
}

int request_persist(const struct operation *operation, bool is_send, ompi_request_t **handle)
{
    struct operation *arguments = malloc(sizeof *arguments);
    struct request *request = arguments ? request_new(operation->comm, is_send) : nullptr;
    if (!request) {
        free(arguments);
        return OMPI_ERR_OUT_OF_RESOURCE;
    }
    *arguments = *operation;
    OMPI_REQUEST_INIT(&request->mpi, true);
    request->mpi.req_status = pml.sent.req_status;
    request->persistent = arguments;
    OBJ_RETAIN(operation->layout.type);
    *handle = &request->mpi;
    return OMPI_SUCCESS;
}

/* MPI_Startall drops what this returns, so a failure also completes its request. */
int pml_start(size_t count, ompi_request_t **requests)
{
    int first = OMPI_SUCCESS;
    for (size_t i = 0; i < count; i++) {
        if (!requests[i] || requests[i]->req_type != OMPI_REQUEST_PML)
            continue;
        struct request *request = request_of(requests[i]);
        int error = MPI_ERR_REQUEST;
        if (!request->in_flight) {
            forget_error(request);
            error = request->is_send ? send_start(request) : recv_start(request);
        }
        first = first_error(first, error);
    }
    return first;
}

/* ---- The request of every send that is already complete ---- */

static int free_nothing(ompi_request_t **request)
{
    *request = MPI_REQUEST_NULL;
    return OMPI_SUCCESS;
}

void requests_init(void)
{
    pml.requests = (struct pool){ .size = round_up(sizeof(struct request), CACHE_LINE) };
    OBJ_CONSTRUCT(&pml.sent, ompi_request_t);
    pml.sent.req_type = OMPI_REQUEST_PML;
    pml.sent.req_state = OMPI_REQUEST_ACTIVE;
    pml.sent.req_status = ompi_status_empty;
    pml.sent.req_free = free_nothing;
    pml.sent.req_mpi_object.comm = MPI_COMM_WORLD;
    /* Now, because threads that converted it for Fortran at the same time would race. */
    pml.sent.req_f_to_c_index = opal_pointer_array_add(&ompi_request_f_to_c_table, &pml.sent);
}

void requests_fini(void)
{
    OMPI_REQUEST_FINI(&pml.sent);
    pool_fini(&pml.requests);
}
