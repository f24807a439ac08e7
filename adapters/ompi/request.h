/* An MPI request around a Skua request. */
#ifndef ADAPTERS_OMPI_REQUEST_H
#define ADAPTERS_OMPI_REQUEST_H

#include "adapters/ompi/layout.h"

/* The arguments of a send or a receive. */
struct operation {
    struct layout layout;
    ompi_communicator_t *comm;
    int rank, tag;
    mca_pml_base_send_mode_t mode;
};

struct request {
    ompi_request_t mpi;
    bool in_flight; /* The engine has it, or its completion is postponed. */
    bool freed;     /* By the application, while in flight. */
    bool is_send;
    bool failed;           /* It counts among pml.failures. */
    struct packer *packer; /* While in flight, if the data is not contiguous. */
    skua_req skua;
    struct operation *persistent;
    struct request *next_postponed;
};

void requests_init(void);
void requests_fini(void);
int pml_start(size_t count, ompi_request_t **requests);
int request_free(ompi_request_t **handle);
/* Without the endpoint locked, because the last reference to a communicator can run anything. */
void request_recycle(struct request *request);
COLD void request_construct(struct request *request);
skua_done request_on_done;
void requests_complete_postponed(void);

/* Returns OMPI_SUCCESS with an inactive persistent request, or an error. */
int request_persist(const struct operation *operation, bool is_send, ompi_request_t **handle);

/* wait.c */
void waits_install(void);
void waits_uninstall(void);
/* Waits for a request that the application never sees, and frees it. */
int request_finish(ompi_request_t *request, ompi_status_public_t *status);

static inline struct request *request_of(ompi_request_t *request)
{
    return container_of(request, struct request, mpi);
}

/* Nothing but threads of the application ever touch the pool. */
INLINE void lock_pool(void)
{
    if (unlikely(opal_using_threads()))
        skua_ep_lock(pml.ep);
}

INLINE void unlock_pool(void)
{
    if (unlikely(opal_using_threads()))
        skua_ep_unlock(pml.ep);
}

/* nullptr if out of memory. */
INLINE struct request *request_new(ompi_communicator_t *comm, bool is_send)
{
    lock_pool();
    struct request *request = pool_get(&pml.requests);
    unlock_pool();
    if (unlikely(!request))
        return nullptr;
    if (unlikely(!request->mpi.req_free))
        request_construct(request);
    OBJ_RETAIN(comm);
    request->mpi.req_mpi_object.comm = comm;
    request->is_send = is_send;
    return request;
}

INLINE void request_activate(struct request *request)
{
    request->mpi.req_complete = REQUEST_PENDING;
    request->mpi.req_state = OMPI_REQUEST_ACTIVE;
    request->in_flight = true;
}

/* For an active request that the engine never had. */
COLD void request_end_unstarted(struct request *request, int error);

INLINE int first_error(int earlier, int later)
{
    return earlier ? earlier : later;
}

INLINE int mpi_error(skua_err err)
{
    if (likely(!err) || err == SKUA_ERR_CANCELLED)
        return MPI_SUCCESS;
    return err == SKUA_ERR_TRUNCATED ? MPI_ERR_TRUNCATE
           : err == SKUA_ERR_MEMORY  ? MPI_ERR_NO_MEM
           : err == SKUA_ERR_ACCESS  ? MPI_ERR_RMA_RANGE
                                     : MPI_ERR_OTHER;
}

#endif
