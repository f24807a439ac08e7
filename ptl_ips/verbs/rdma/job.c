/* The engine's reads and writes, and how they are cut into chunks. */
#include "ptl_ips/verbs/rdma/state.h"

enum {
    /* Copying so little costs less than looking for its region. */
    ALWAYS_BOUNCED = KIB,
    STRIPE = 256 * KIB,
};

static void end_if_over(struct rdma_job *job)
{
    if (!list_empty(&job->chunks) || (job->cut < job->size && !job->failed))
        return;
    job->ended = true;
    list_remove(&job->link);
    list_append(&job->partner->rdma->ended_jobs, &job->link);
}

static void stop_cutting(struct rdma_job *job)
{
    list_remove(&job->link);
    list_append(&job->partner->cut_jobs, &job->link);
}

static void fail_job(struct rdma_job *job)
{
    job->failed = true;
    stop_cutting(job);
    end_if_over(job);
}

void job_end_chunk(struct chunk *chunk, bool succeeded)
{
    struct rdma_job *job = chunk->job;
    list_remove(&chunk->link);
    list_remove(&chunk->job_link);
    pool_put(&job->partner->rdma->chunk_pool, chunk);
    if (succeeded)
        end_if_over(job);
    else
        fail_job(job);
}

/* ---- Cutting ---- */

static bool is_far_ahead(const struct rdma_job *job)
{
    return key_is_in_pieces(&job->key) && !list_empty(&job->chunks) &&
           job->cut - job_oldest_byte(job) >= PIECE_WINDOW * job->stride;
}

static void cut_chunk(struct rdma_job *job)
{
    struct partner *partner = job->partner;
    struct chunk *chunk = pool_get(&partner->rdma->chunk_pool);
    if (!chunk) {
        fail_job(job);
        return;
    }
    *chunk = (struct chunk){ .job = job,
                             .at = job->cut,
                             .size = min_size(job->size - job->cut, job->stride) };
    question_init(&chunk->ask, partner);
    list_append(&job->chunks, &chunk->job_link);
    list_append(&partner->unplaced_chunks, &chunk->link);
    job->cut += chunk->size;
    if (job->cut == job->size)
        stop_cutting(job);
}

void jobs_stall(struct partner *partner)
{
    if (list_empty(&partner->stalled_link))
        list_append(&partner->rdma->stalled, &partner->stalled_link);
}

/* Returns false if something has to wait. */
static bool advance(struct partner *partner)
{
    for (;;) {
        while (!list_empty(&partner->unplaced_chunks))
            if (!chunk_place(container_of(partner->unplaced_chunks.next, struct chunk, link)))
                return false;
        if (list_empty(&partner->uncut_jobs))
            return true;
        struct rdma_job *job = container_of(partner->uncut_jobs.next, struct rdma_job, link);
        if (is_far_ahead(job))
            return false;
        cut_chunk(job);
    }
}

void jobs_resume(struct rdma *rdma)
{
    list_each (link, &rdma->stalled)
        if (advance(container_of(link, struct partner, stalled_link)))
            list_detach(link);
}

/* ---- Ending ---- */

static void job_free(struct rdma_job *job)
{
    job->partner->jobs--;
    list_remove(&job->link);
    pool_put(&job->partner->rdma->job_pool, job);
}

static void report(struct rdma_job *job)
{
    struct ptl_op *op = job->op;
    bool failed = job->failed;
    job->partner->rdma->counters[RDMA_FAILURES] += failed;
    job_free(job);
    op->done(op, !failed);
}

int jobs_report(struct rdma *rdma)
{
    int count = 0;
    for (; !list_empty(&rdma->ended_jobs); count++)
        report(container_of(rdma->ended_jobs.next, struct rdma_job, link));
    return count;
}

void jobs_free(struct partner *partner)
{
    list_each (link, &partner->unplaced_chunks)
        job_end_chunk(container_of(link, struct chunk, link), false);
    list_each (link, &partner->uncut_jobs)
        job_free(container_of(link, struct rdma_job, link));
    list_each (link, &partner->rdma->ended_jobs) {
        struct rdma_job *job = container_of(link, struct rdma_job, link);
        if (job->partner == partner)
            job_free(job);
    }
}

/* ---- Starting ---- */

static void plan(struct rdma_job *job)
{
    const struct rdma *rdma = job->partner->rdma;
    if (key_is_in_pieces(&job->key)) {
        job->stride = job->key.piece_kib * (size_t)KIB;
        job->failed = job->is_write || job->offset || !job->stride || job->stride > LARGEST_PIECE;
    } else if (job->size > ALWAYS_BOUNCED && region_holds(rdma, job->local, job->size)) {
        bool has_several_ways = rdma->params.rail_count > 1 || rdma->tracks[0].rail->address.lmc;
        job->stride = has_several_ways ? max_size(STRIPE, job->size / MAX_LANES) : job->size;
        job->stride = min_size(job->stride, LARGEST_PIECE);
    } else {
        job->bounces = job->size < WORTH_PINNING;
        job->stride = job->bounces ? BOUNCE_SIZE : piece_size(rdma, job->size);
    }
}

static void start(struct ptl_link *link, const struct ptl_span *span, struct ptl_op *op,
                  bool is_write)
{
    struct rdma *rdma = verbs_rdma(link->ptl);
    struct partner *partner = partner_get(rdma, link);
    struct rdma_job *job = partner ? pool_get(&rdma->job_pool) : nullptr;
    if (!job) {
        op->done(op, false);
        return;
    }
    *job = (struct rdma_job){ .partner = partner,
                              .op = op,
                              .key = key_unpack(span->key),
                              .local = span->local,
                              .offset = span->offset,
                              .size = span->size,
                              .is_write = is_write };
    list_init(&job->chunks);
    list_append(&partner->uncut_jobs, &job->link);
    partner->jobs++;
    partner->is_in_use = true;
    plan(job);
    end_if_over(job);

    int cancel = cancel_off();
    if (list_empty(&partner->stalled_link) && !advance(partner))
        jobs_stall(partner);
    cancel_restore(cancel);
    ptl_need_tending(link->ptl);
    if (job->ended)
        report(job);
    if (unlikely(!list_empty(&rdma->ended_jobs)))
        ptl_wake(link->ptl);
}

void rdma_read(struct ptl_link *link, const struct ptl_span *span, struct ptl_op *op)
{
    start(link, span, op, false);
}

void rdma_write(struct ptl_link *link, const struct ptl_span *span, struct ptl_op *op)
{
    start(link, span, op, true);
}
