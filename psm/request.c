#include "psm/request.h"

#include "psm/rma/access.h"

void request_run_callback(struct task *task)
{
    request_complete_now(container_of(task, struct request, callback));
}

bool skua_mq_test(const skua_req *req)
{
    const struct request *request = (const struct request *)req;
    return atomic_load_explicit(&request->state, memory_order_acquire) == REQUEST_COMPLETE;
}

static bool is_complete(void *req)
{
    return skua_mq_test(req);
}

static OUTLINE skua_err wait_in_general(skua_ep *ep, skua_req *req, uint64_t timeout)
{
    skua_err err = skua_mq_test(req) ? SKUA_OK : skua_wait(ep, is_complete, req, timeout);
    if (err || likely(!req->status.error))
        return err;
    if (req->status.error == SKUA_ERR_TRUNCATED)
        return fail(SKUA_ERR_TRUNCATED, "a message of %zu bytes met a buffer of %zu",
                    req->status.length, req->status.received);
    if (req->status.error == SKUA_ERR_ACCESS)
        return explain_refusal(&req->status);
    return fail(req->status.error, "%s", skua_strerror(req->status.error));
}

skua_err skua_mq_wait(skua_ep *ep, skua_req *req, uint64_t timeout)
{
    return skua_mq_test(req) && !req->status.error ? SKUA_OK : wait_in_general(ep, req, timeout);
}
