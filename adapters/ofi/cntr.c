/* Counters. */
#include "adapters/ofi/provider.h"

#include <stdlib.h>

static struct cntr *cntr_of(struct fid_cntr *fid)
{
    return container_of(fid, struct cntr, fid);
}

static void refresh(struct cntr *cntr)
{
    if (cntr->remote)
        ofi_count_accesses(cntr->reporter.domain);
}

bool ofi_cntr_has_changed(struct cntr *cntr)
{
    uint64_t seen = cntr->seen;
    refresh(cntr);
    cntr->seen = cntr->value + cntr->errors;
    return cntr->seen != seen;
}

static uint64_t poll_and_read(struct cntr *cntr, const uint64_t *field)
{
    domain_enter(cntr->reporter.domain);
    domain_poll(cntr->reporter.domain);
    refresh(cntr);
    uint64_t value = *field;
    if (field == &cntr->value)
        cntr->seen = value + cntr->errors;
    else
        cntr->errors_told = value;
    domain_leave_after_poll(cntr->reporter.domain);
    return value;
}

static uint64_t cntr_read(struct fid_cntr *fid)
{
    return poll_and_read(cntr_of(fid), &cntr_of(fid)->value);
}

static uint64_t cntr_readerr(struct fid_cntr *fid)
{
    return poll_and_read(cntr_of(fid), &cntr_of(fid)->errors);
}

static int change(struct cntr *cntr, uint64_t *field, uint64_t value, bool add)
{
    domain_enter(cntr->reporter.domain);
    refresh(cntr);
    *field = add ? *field + value : value;
    domain_wake(cntr->reporter.domain);
    domain_leave(cntr->reporter.domain);
    return 0;
}

static int cntr_add(struct fid_cntr *fid, uint64_t value)
{
    return change(cntr_of(fid), &cntr_of(fid)->value, value, true);
}

static int cntr_set(struct fid_cntr *fid, uint64_t value)
{
    return change(cntr_of(fid), &cntr_of(fid)->value, value, false);
}

static int cntr_adderr(struct fid_cntr *fid, uint64_t value)
{
    return change(cntr_of(fid), &cntr_of(fid)->errors, value, true);
}

static int cntr_seterr(struct fid_cntr *fid, uint64_t value)
{
    return change(cntr_of(fid), &cntr_of(fid)->errors, value, false);
}

struct goal {
    struct cntr *cntr;
    uint64_t threshold;
    bool begun;
    uint64_t errors; /* Those known when the wait began. */
    int result;
};

/* An error that the application has not read counts, though it came before the wait: whichever
 * call happened to poll, the operation will never add to the value. */
static bool is_reached(void *arg)
{
    struct goal *goal = arg;
    struct cntr *cntr = goal->cntr;
    refresh(cntr);
    if (!goal->begun)
        goal->errors = cntr->errors_told;
    goal->begun = true;
    if (cntr->value >= goal->threshold)
        return true;
    if (cntr->errors == goal->errors)
        return false;
    cntr->errors_told = cntr->errors;
    goal->result = -FI_EAVAIL;
    return true;
}

static int cntr_wait(struct fid_cntr *fid, uint64_t threshold, int timeout)
{
    struct goal goal = { .cntr = cntr_of(fid), .threshold = threshold };
    int ret = ofi_wait(goal.cntr->reporter.domain, is_reached, &goal, timeout);
    return ret ? ret : goal.result;
}

static int cntr_control(struct fid *fid, int command, void *arg)
{
    return ofi_reporter_control(&container_of(fid, struct cntr, fid.fid)->reporter, command, arg);
}

static int cntr_close(struct fid *fid)
{
    struct cntr *cntr = container_of(fid, struct cntr, fid.fid);
    domain_enter(cntr->reporter.domain);
    int ret = ofi_reporter_fini(&cntr->reporter);
    domain_leave(cntr->reporter.domain);
    if (!ret)
        free(cntr);
    return ret;
}

static struct fi_ops cntr_fid_ops = FID_OPS(cntr_close, NO_SUCH_CALL, cntr_control);

static struct fi_ops_cntr cntr_ops = {
    .size = sizeof cntr_ops,
    .read = cntr_read,
    .readerr = cntr_readerr,
    .add = cntr_add,
    .set = cntr_set,
    .wait = cntr_wait,
    .adderr = cntr_adderr,
    .seterr = cntr_seterr,
};

int ofi_cntr_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **opened,
                  void *context)
{
    if (attr && (attr->events != FI_CNTR_EVENTS_COMP || attr->flags))
        return -FI_ENOSYS;
    struct cntr *cntr = malloc(sizeof *cntr);
    if (!cntr)
        return -FI_ENOMEM;
    *cntr = (struct cntr){ .fid = { { FI_CLASS_CNTR, context, &cntr_fid_ops }, &cntr_ops } };
    int ret = ofi_reporter_init(&cntr->reporter, attr ? attr->wait_obj : FI_WAIT_NONE);
    if (ret) {
        free(cntr);
        return ret;
    }
    cntr->reporter.domain = ofi_domain_use(domain);
    *opened = &cntr->fid;
    return 0;
}
