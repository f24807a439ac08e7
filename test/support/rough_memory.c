/* The rough transport: exposed memory, and the operations that borrow memory. */
#include "test/support/rough.h"

#include <string.h>

struct window {
    struct list in_end;
    struct ptl_key key;
    unsigned char *base;
    size_t size;
    bool readable, writable;
    const struct ptl_region *region; /* If it was granted. */
};

static struct window *window_find(struct rough_end *end, const struct ptl_key *key)
{
    list_each (item, &end->windows) {
        struct window *window = container_of(item, struct window, in_end);
        if (memcmp(&window->key, key, sizeof *key) == 0)
            return window;
    }
    return nullptr;
}

static bool open_window(struct ptl_link *link, struct window window, struct ptl_key *key)
{
    struct rough_end *end = rough_enter_link(link);
    struct rng *rng = &end->owner->rng;
    bool opened = !rng_one_in(rng, 8);
    if (opened) {
        for (size_t i = 0; i < COUNT_OF(key->words); i++)
            key->words[i] = rng_bits(rng);
        struct window *kept = rough_alloc(sizeof *kept);
        *kept = window;
        kept->key = *key;
        list_append(&end->windows, &kept->in_end);
    }
    rough_leave(end->owner);
    return opened;
}

bool rough_expose(struct ptl_link *link, void *base, size_t size, enum ptl_access access,
                  struct ptl_key *key)
{
    return open_window(link,
                       (struct window){ .base = base,
                                        .size = size,
                                        .readable = access == PTL_READABLE,
                                        .writable = access == PTL_WRITABLE },
                       key);
}

bool rough_grant(struct ptl_link *link, const struct ptl_region *region, struct ptl_key *key)
{
    return open_window(link,
                       (struct window){ .base = region->base,
                                        .size = region->size,
                                        .readable = region->readable,
                                        .writable = region->writable,
                                        .region = region },
                       key);
}

void rough_remove_region(struct ptl *ptl, const struct ptl_region *region)
{
    struct rough *rough = rough_enter(ptl);
    list_each (end, &rough->ends) {
        list_each (item, &container_of(end, struct rough_end, in_owner)->windows) {
            struct window *window = container_of(item, struct window, in_end);
            if (window->region == region) {
                list_remove(item);
                free(window);
            }
        }
    }
    rough_leave(rough);
}

bool rough_conceal(struct ptl_link *link, const struct ptl_key *key)
{
    struct rough_end *end = rough_enter_link(link);
    struct window *window = window_find(end, key);
    rough_require(window != nullptr);
    bool concealed = !window->writable || !rough_balks(end->owner);
    if (concealed) {
        list_remove(&window->in_end);
        free(window);
    }
    rough_leave(end->owner);
    return concealed;
}

/* A failed write gets part of the way. A failed read may have fetched anything at all. */
static bool copy_span(struct rough_end *end, const struct rough_job *job)
{
    const struct ptl_span *span = &job->span;
    struct window *window = end->other ? window_find(end->other, &job->key) : nullptr;
    if (!window)
        return false;
    bool reading = job->kind == JOB_READ;
    rough_require(reading ? window->readable : window->writable);
    rough_require(span->offset <= window->size && span->size <= window->size - span->offset);

    void *remote = window->base + span->offset;
    bool fails = rng_one_in(&end->owner->rng, 6);
    if (!reading)
        memcpy(remote, span->local, fails ? span->size / 2 : span->size);
    else if (fails)
        memset(span->local, ROUGH_GARBAGE, span->size);
    else
        memcpy(span->local, remote, span->size);
    return !fails;
}

static void job_finish(struct rough_end *end, struct rough_job *job)
{
    if (job->kind != JOB_LEND) {
        job->succeeded = copy_span(end, job);
        enum rough_counter done = job->kind == JOB_READ ? ROUGH_READ : ROUGH_WRITTEN;
        end->owner->counters[job->succeeded ? done : ROUGH_FAILED]++;
    } else if (job->frame) {
        rough_fill_frame(job);
    }
    list_remove(&job->in_end);
    rough_unlock();
    job->op->done(job->op, job->succeeded);
    rough_lock();
    free(job);
}

struct rough_job *rough_add_job(struct rough_end *end, enum rough_job_kind kind,
                                const struct ptl_span *span, struct ptl_op *op)
{
    rough_require(op && op->done);
    struct rough_job *job = rough_alloc(sizeof *job);
    *job = (struct rough_job){ .kind = kind, .op = op, .span = *span };
    list_append(&end->jobs, &job->in_end);
    rough_wake(end->owner);
    return job;
}

static void start_copy(struct ptl_link *link, enum rough_job_kind kind, const struct ptl_span *span,
                       struct ptl_op *op)
{
    struct rough_end *end = rough_enter_link(link);
    struct rough *rough = end->owner;
    struct rough_job *job = rough_add_job(end, kind, span, op);
    job->key = *span->key;
    if (rng_one_in(&rough->rng, 5))
        job_finish(end, job);
    rough_leave(rough);
}

void rough_read(struct ptl_link *link, const struct ptl_span *span, struct ptl_op *op)
{
    start_copy(link, JOB_READ, span, op);
}

void rough_write(struct ptl_link *link, const struct ptl_span *span, struct ptl_op *op)
{
    start_copy(link, JOB_WRITE, span, op);
}

void rough_finish_some(struct rough_end *end)
{
    list_each (item, &end->jobs)
        if (rng_one_in(&end->owner->rng, 4))
            job_finish(end, container_of(item, struct rough_job, in_end));
}

void rough_drop_memory(struct rough_end *end)
{
    list_each (item, &end->jobs)
        free(container_of(item, struct rough_job, in_end));
    list_each (item, &end->windows)
        free(container_of(item, struct window, in_end));
}
