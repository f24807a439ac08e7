/* Collecting complete requests. */
#include "adapters/psm/request.h"

INLINE bool is_complete(psm2_mq_req_t req)
{
    return req->state >= REQUEST_COMPLETE;
}

INLINE void dequeue(psm2_mq_req_t req)
{
    if (likely(req->state == REQUEST_COMPLETE))
        list_remove(&req->complete);
}

INLINE psm2_mq_req_t oldest_complete(psm2_mq_t mq, bool take, struct status_out out)
{
    psm2_mq_req_t req = nullptr;
    skua_ep *engine = mq->engine;
    skua_ep_lock(engine);
    if (!list_empty(&mq->complete)) {
        req = container_of(mq->complete.next, struct psm2_mq_req, complete);
        report_status(&req->user, out);
        if (take) {
            dequeue(req);
            req->state = REQUEST_DEQUEUED;
        }
    }
    skua_ep_unlock(engine);
    return req;
}

INLINE psm2_error_t peek(psm2_mq_t mq, bool take, psm2_mq_req_t *handle, struct status_out out)
{
    psm2_mq_req_t req = oldest_complete(mq, take, out);
    if (!req && psm2_poll(ep_of_mq(mq)) == PSM2_OK)
        req = oldest_complete(mq, take, out);
    *handle = req;
    return req ? PSM2_OK : PSM2_MQ_INCOMPLETE;
}

/* Also unlocks the endpoint. */
INLINE void release(psm2_mq_t mq, psm2_mq_req_t req, psm2_mq_req_t *handle)
{
    dequeue(req);
    pool_put(&mq->requests, req);
    *handle = PSM2_MQ_REQINVALID;
    skua_ep_unlock(mq->engine);
}

static COLD psm2_error_t release_failed(psm2_mq_req_t *handle)
{
    psm2_mq_t mq = (*handle)->mq;
    psm2_epaddr_t peer = (*handle)->user.peer;
    psm2_error_t error = (*handle)->user.error_code;
    release(mq, *handle, handle);
    explain("%s", psm2_error_get_string(error));
    return shim_raise_about(ep_of_mq(mq), peer, error);
}

/* Frees the request if it is complete. Its failure is raised if the caller says so. */
INLINE psm2_error_t test(psm2_mq_req_t *handle, struct status_out out, bool raise)
{
    psm2_mq_req_t req = *handle;
    if (unlikely(!req))
        return PSM2_OK;
    skua_ep_lock(req->mq->engine);
    if (!is_complete(req)) {
        skua_ep_unlock(req->mq->engine);
        return PSM2_MQ_INCOMPLETE;
    }
    report_status(&req->user, out);
    if (unlikely(req->user.error_code) && raise && req->user.error_code != PSM2_MQ_TRUNCATION)
        return release_failed(handle);
    release(req->mq, req, handle);
    return PSM2_OK;
}

static bool is_settled(void *req)
{
    return ((psm2_mq_req_t)req)->state != REQUEST_PENDING;
}

static OUTLINE FLATTEN psm2_error_t wait_for_pending(psm2_mq_req_t *handle, struct status_out out)
{
    psm2_mq_t mq = (*handle)->mq;
    skua_err err = skua_wait(mq->engine, is_settled, *handle, SKUA_FOREVER);
    if (unlikely(err))
        return shim_raise_engine(ep_of_mq(mq), nullptr, err);
    psm2_error_t error = test(handle, out, true);
    if (unlikely(error) && *handle)
        return shim_fail(ep_of_mq(mq), PSM2_PARAM_ERR, "a request from mq_improbe needs mq_imrecv");
    return error;
}

INLINE psm2_error_t wait_for(psm2_mq_req_t *handle, struct status_out out)
{
    psm2_error_t error = test(handle, out, true);
    return error && *handle ? wait_for_pending(handle, out) : error;
}

FLATTEN psm2_error_t psm2_mq_ipeek(psm2_mq_t mq, psm2_mq_req_t *req, psm2_mq_status_t *status)
{
    return peek(mq, false, req, NARROW(status));
}

FLATTEN psm2_error_t psm2_mq_ipeek2(psm2_mq_t mq, psm2_mq_req_t *req, psm2_mq_status2_t *status)
{
    return peek(mq, false, req, WIDE(status));
}

/* Open MPI would never complete its own request if a test failed, but does read the status. */
FLATTEN psm2_error_t psm2_mq_test(psm2_mq_req_t *req, psm2_mq_status_t *status)
{
    return test(req, NARROW(status), !status);
}

FLATTEN psm2_error_t psm2_mq_test2(psm2_mq_req_t *req, psm2_mq_status2_t *status)
{
    return test(req, WIDE(status), !status);
}

FLATTEN psm2_error_t psm2_mq_wait(psm2_mq_req_t *req, psm2_mq_status_t *status)
{
    return wait_for(req, NARROW(status));
}

FLATTEN psm2_error_t psm2_mq_wait2(psm2_mq_req_t *req, psm2_mq_status2_t *status)
{
    return wait_for(req, WIDE(status));
}

FLATTEN psm2_error_t psm2_mq_ipeek_dequeue(psm2_mq_t mq, psm2_mq_req_t *req)
{
    return peek(mq, true, req, WIDE(nullptr));
}

FLATTEN psm2_error_t psm2_mq_req_free(psm2_mq_t mq, psm2_mq_req_t req)
{
    if (unlikely(test(&req, WIDE(nullptr), false)))
        return shim_fail(ep_of_mq(mq), PSM2_PARAM_ERR, "the request to free is not complete");
    return PSM2_OK;
}

psm2_error_t psm2_mq_ipeek_dequeue_multi(psm2_mq_t mq, void *array, psmi_mq_status_copy_user_t copy,
                                         int *count)
{
    int room = *count;
    for (*count = 0; *count < room;) {
        psm2_mq_req_t req;
        if (psm2_mq_ipeek_dequeue(mq, &req))
            return PSM2_MQ_INCOMPLETE;
        int verdict = copy(&req->user, array, *count);
        psm2_mq_req_free(mq, req);
        if (verdict < 0) {
            *count = verdict;
            return PSM2_INTERNAL_ERR;
        }
        *count += verdict > 0;
        if (verdict > 1)
            break;
    }
    return PSM2_OK;
}
