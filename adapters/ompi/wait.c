/* MPI_Wait and MPI_Waitall for plain requests, through Open MPI's own table of
 * hooks. Each request is freed while later ones are still on their way. All else, errors included,
 * goes to the functions that were there before. */
#include "adapters/ompi/request.h"

/* Open MPI lets one waiting thread poll, and has the others sleep. That suits a long wait only: a
 * thread that it wakes spins until the waker runs again, which on a shared core is a time slice. */
enum { MOST_POLLS_AMONG_THREADS = 4096 };

static ompi_request_fns_t general;

/* Returns false if it is time to leave the wait to Open MPI. */
static OUTLINE bool poll_for(const ompi_request_t *request)
{
    for (unsigned polls = 1; !REQUEST_COMPLETE(request); polls++) {
        if (unlikely(atomic_load_explicit(&pml.failures, memory_order_relaxed) ||
                     (polls > MOST_POLLS_AMONG_THREADS && opal_using_threads())))
            return false;
        pml_poll(polls);
    }
    return true;
}

INLINE void report(ompi_request_t **handle, ompi_status_public_t *status, bool set_error)
{
    if (status != MPI_STATUS_IGNORE)
        OMPI_COPY_STATUS(status, (*handle)->req_status, set_error);
    *handle = MPI_REQUEST_NULL;
}

/* Returns false, with the request untouched, if it is not for us. */
INLINE bool wait_plainly(ompi_request_t **handle, ompi_status_public_t *status, bool set_error)
{
    ompi_request_t *request = *handle;
    if (request == &pml.sent) {
        report(handle, status, set_error);
        return true;
    }
    if (unlikely(request->req_free != request_free || request->req_persistent) ||
        !(likely(REQUEST_COMPLETE(request)) || poll_for(request)))
        return false;
    /* Paired with the barrier in ompi_request_complete, which another thread may have run. */
    atomic_thread_fence(memory_order_acquire);
    if (unlikely(request->req_status.MPI_ERROR))
        return false;
    report(handle, status, set_error);
    request_recycle(request_of(request));
    return true;
}

static FLATTEN int wait_one(ompi_request_t **request, ompi_status_public_t *status)
{
    return likely(wait_plainly(request, status, false)) ? OMPI_SUCCESS
                                                        : general.req_wait(request, status);
}

static FLATTEN int wait_all(size_t count, ompi_request_t **requests, ompi_status_public_t *statuses)
{
    for (; count && wait_plainly(requests, statuses, true); count--, requests++)
        if (statuses != MPI_STATUSES_IGNORE)
            statuses++;
    return count ? general.req_wait_all(count, requests, statuses) : OMPI_SUCCESS;
}

void waits_install(void)
{
    general = ompi_request_functions;
    ompi_request_functions.req_wait = wait_one;
    ompi_request_functions.req_wait_all = wait_all;
}

void waits_uninstall(void)
{
    ompi_request_functions = general;
}

int request_finish(ompi_request_t *request, ompi_status_public_t *status)
{
    int error = ompi_request_wait(&request, status);
    if (error)
        ompi_request_free(&request);
    return error;
}
