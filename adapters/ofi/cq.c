/* Completion queues. */
#include "adapters/ofi/op.h"

#include "base/clock.h"
#include <stdlib.h>

/* A reader that always finds entries waiting must still hear from its peers. */
enum { READS_PER_POLL = 16, MOST_BACKOFF = 1023 };

constexpr nsec_t LINGER = 3 * USEC;

static struct cq *cq_of(struct fid_cq *fid)
{
    return container_of(fid, struct cq, fid);
}

INLINE struct op *first_entry(const struct cq *cq)
{
    return list_empty(&cq->entries) ? nullptr : container_of(cq->entries.next, struct op, link);
}

INLINE void drop_entry(struct cq *cq, struct op *op)
{
    list_remove(&op->link);
    pool_put(&cq->reporter.domain->ops, op);
}

/* Each format is the start of the next. */
INLINE void *put_entry(void *out, const struct fi_cq_tagged_entry *entry, enum fi_cq_format format)
{
    struct fi_cq_tagged_entry *to = out;
    /* Field by field, as it was written: wider loads would wait for those stores. */
    to->op_context = entry->op_context;
    if (format == FI_CQ_FORMAT_CONTEXT)
        return &to->flags;
    to->flags = entry->flags;
    to->len = entry->len;
    if (format == FI_CQ_FORMAT_MSG)
        return &to->buf;
    to->buf = entry->buf;
    to->data = entry->data;
    if (format == FI_CQ_FORMAT_DATA)
        return &to->tag;
    to->tag = entry->tag;
    return to + 1;
}

static fi_addr_t source_of(const struct op *op)
{
    return op->source ? ofi_av_find(op->ep->av, op->source) : FI_ADDR_NOTAVAIL;
}

INLINE ssize_t take_entries(struct cq *cq, void *out, size_t count, fi_addr_t *sources)
{
    const enum fi_cq_format format = cq->format;
    size_t taken = 0;
    struct op *op;
    for (; (op = first_entry(cq)) && taken < count && likely(!op->error); taken++) {
        out = put_entry(out, &op->entry, format);
        if (sources)
            sources[taken] = source_of(op);
        drop_entry(cq, op);
    }
    if (taken)
        return (ssize_t)taken;
    if (op)
        return op->error ? -FI_EAVAIL : 0;
    return unlikely(cq->overrun) ? -FI_EOVERRUN : -FI_EAGAIN;
}

/* MPICH makes a system call after every read, so an answer that a read just misses costs it one
 * more. After a send, an empty read therefore waits a little; ever more rarely if that is in vain.
 */
static OUTLINE void linger(struct cq *cq)
{
    struct domain *domain = cq->reporter.domain;
    domain->has_sent = false;
    if (cq->lingers_to_skip) {
        cq->lingers_to_skip--;
        return;
    }
    nsec_t until = clock_now() + LINGER;
    for (unsigned polls = 1; list_empty(&cq->entries); polls++) {
        if (polls % POLLS_PER_CLOCK_READ == 0 && clock_now() > until) {
            cq->lingers_to_skip = cq->backoff = (2 * cq->backoff + 1) & MOST_BACKOFF;
            return;
        }
        domain_poll(domain);
    }
    cq->backoff = 0;
}

INLINE ssize_t poll_and_take(struct cq *cq, void *out, size_t count, fi_addr_t *sources)
{
    struct domain *domain = cq->reporter.domain;
    domain_enter(domain);
    if (list_empty(&cq->entries) || unlikely(!count || ++cq->reads % READS_PER_POLL == 0))
        domain_poll(domain);
    if (list_empty(&cq->entries) && domain->has_sent)
        linger(cq);
    ssize_t ret = take_entries(cq, out, count, sources);
    domain_leave_after_poll(domain);
    return ret;
}

static FLATTEN ssize_t cq_read(struct fid_cq *fid, void *out, size_t count)
{
    return poll_and_take(cq_of(fid), out, count, nullptr);
}

static ssize_t cq_readfrom(struct fid_cq *fid, void *out, size_t count, fi_addr_t *sources)
{
    return poll_and_take(cq_of(fid), out, count, sources);
}

static ssize_t cq_readerr(struct fid_cq *fid, struct fi_cq_err_entry *out, UNUSED uint64_t flags)
{
    struct cq *cq = cq_of(fid);
    struct domain *domain = cq->reporter.domain;
    domain_enter(domain);
    struct op *op = first_entry(cq);
    bool found = op && op->error;
    if (found) {
        put_entry(out, &op->entry, FI_CQ_FORMAT_TAGGED);
        out->olen = op->overflow;
        out->err = op->error;
        out->prov_errno = (int)op->cause;
        /* Before libfabric 1.5 the entry had no room for a size, and no buffer of the caller's. */
        bool sized = domain->fabric->fid.api_version >= FI_VERSION(1, 5);
        if (!sized || !out->err_data_size)
            out->err_data = nullptr;
        if (sized)
            out->err_data_size = 0;
        drop_entry(cq, op);
    }
    domain_leave(domain);
    return found ? 1 : -FI_EAGAIN;
}

struct reading {
    struct cq *cq;
    void *out;
    size_t count;
    fi_addr_t *sources;
    ssize_t result;
};

static bool try_reading(void *arg)
{
    struct reading *reading = arg;
    reading->result = take_entries(reading->cq, reading->out, reading->count, reading->sources);
    if (reading->result != -FI_EAGAIN)
        return true;
    bool signalled = reading->cq->signalled;
    reading->cq->signalled = false;
    return signalled;
}

/* The manual lets a provider return before a threshold is met. */
static ssize_t cq_sreadfrom(struct fid_cq *fid, void *out, size_t count, fi_addr_t *sources,
                            UNUSED const void *threshold, int timeout)
{
    struct reading reading = { cq_of(fid), out, count, sources, 0 };
    reading.result = cq_readfrom(fid, out, count, sources);
    if (reading.result == -FI_EAGAIN)
        ofi_wait(reading.cq->reporter.domain, try_reading, &reading, timeout);
    return reading.result;
}

static ssize_t cq_sread(struct fid_cq *fid, void *out, size_t count, const void *threshold,
                        int timeout)
{
    return cq_sreadfrom(fid, out, count, nullptr, threshold, timeout);
}

static int cq_signal(struct fid_cq *fid)
{
    struct cq *cq = cq_of(fid);
    domain_enter(cq->reporter.domain);
    cq->signalled = true;
    domain_wake(cq->reporter.domain);
    domain_leave(cq->reporter.domain);
    return 0;
}

static const char *cq_strerror(UNUSED struct fid_cq *fid, int prov_errno, UNUSED const void *data,
                               char *buffer, size_t size)
{
    return ofi_strerror(prov_errno, buffer, size);
}

static int cq_control(struct fid *fid, int command, void *arg)
{
    return ofi_reporter_control(&container_of(fid, struct cq, fid.fid)->reporter, command, arg);
}

static int cq_close(struct fid *fid)
{
    struct cq *cq = container_of(fid, struct cq, fid.fid);
    struct domain *domain = cq->reporter.domain;
    domain_enter(domain);
    int ret = ofi_reporter_fini(&cq->reporter);
    for (struct op *op; !ret && (op = first_entry(cq));)
        drop_entry(cq, op);
    domain_leave(domain);
    if (!ret)
        free(cq);
    return ret;
}

static struct fi_ops cq_fid_ops = FID_OPS(cq_close, NO_SUCH_CALL, cq_control);

static struct fi_ops_cq cq_ops = {
    .size = sizeof cq_ops,
    .read = cq_read,
    .readfrom = cq_readfrom,
    .readerr = cq_readerr,
    .sread = cq_sread,
    .sreadfrom = cq_sreadfrom,
    .signal = cq_signal,
    .strerror = cq_strerror,
};

int ofi_cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **opened,
                void *context)
{
    if (!attr || attr->format > FI_CQ_FORMAT_TAGGED || attr->flags & ~FI_AFFINITY)
        return -FI_EINVAL;
    struct cq *cq = malloc(sizeof *cq);
    if (!cq)
        return -FI_ENOMEM;
    *cq = (struct cq){ .fid = { { FI_CLASS_CQ, context, &cq_fid_ops }, &cq_ops },
                       .format = attr->format ? attr->format : FI_CQ_FORMAT_CONTEXT };
    list_init(&cq->entries);
    int ret = ofi_reporter_init(&cq->reporter, attr->wait_obj);
    if (ret) {
        free(cq);
        return ret;
    }
    cq->reporter.domain = ofi_domain_use(domain);
    attr->format = cq->format;
    *opened = &cq->fid;
    return 0;
}
