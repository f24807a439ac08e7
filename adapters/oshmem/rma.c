/* Puts, gets and their completion. All contexts share the endpoint, and so complete together. */
#include "adapters/oshmem/oshmem.h"
#include <oshmem/mca/atomic/atomic.h>

enum { MOST_STARTED = 8192 };

typedef skua_err transfer_fn(const skua_rma *rma);

/* The engine holds a record of each until it is complete, and a program may start millions. */
static void limit_started(void)
{
    static atomic_uint started;
    unsigned count = atomic_load_explicit(&started, memory_order_relaxed) + 1;
    atomic_store_explicit(&started, count, memory_order_relaxed);
    if (count % MOST_STARTED == 0)
        rma_quiet(oshmem_ctx_default);
}

static skua_err start_put(const skua_rma *put)
{
    limit_started();
    return skua_iput(put, nullptr);
}

static skua_err start_get(const skua_rma *get)
{
    limit_started();
    return skua_iget(get, nullptr);
}

static OUTLINE int copy_any(void *to, const void *from, size_t size)
{
    memmove(to, from, size);
    return OSHMEM_SUCCESS;
}

/* What can be waited on moves in one store. The waiter then never sees half of it, and no second
 * store undoes what it did on seeing the first. */
INLINE int copy(void *to, const void *from, size_t size)
{
    if (likely(size == sizeof(uint64_t)))
        memmove(to, from, sizeof(uint64_t));
    else if (size == sizeof(uint32_t))
        memmove(to, from, sizeof(uint32_t));
    else if (size == sizeof(uint16_t))
        memmove(to, from, sizeof(uint16_t));
    else
        return copy_any(to, from, size);
    return OSHMEM_SUCCESS;
}

static OUTLINE int transfer(transfer_fn *how, void *symmetric, size_t size, void *local, int pe)
{
    if (size) {
        skua_rma rma = { .at = remote_place(symmetric, size, pe), .local = local, .length = size };
        must(how(&rma));
        poll_if_own(pe);
    }
    return OSHMEM_SUCCESS;
}

INLINE int put(transfer_fn *how, void *target, size_t size, void *source, int pe)
{
    void *mapped = mapped_place(target, size, pe);
    return likely(mapped) ? copy(mapped, source, size) : transfer(how, target, size, source, pe);
}

INLINE int get(transfer_fn *how, void *source, size_t size, void *target, int pe)
{
    void *mapped = mapped_place(source, size, pe);
    return likely(mapped) ? copy(target, mapped, size) : transfer(how, source, size, target, pe);
}

int rma_put(UNUSED shmem_ctx_t context, void *target, size_t size, void *source, int pe)
{
    return put(skua_put, target, size, source, pe);
}

int rma_get(UNUSED shmem_ctx_t context, void *source, size_t size, void *target, int pe)
{
    return get(skua_get, source, size, target, pe);
}

int rma_start_put(UNUSED shmem_ctx_t context, void *target, size_t size, void *source, int pe,
                  UNUSED void **handle)
{
    return put(start_put, target, size, source, pe);
}

int rma_start_get(UNUSED shmem_ctx_t context, void *source, size_t size, void *target, int pe,
                  UNUSED void **handle)
{
    return get(start_get, source, size, target, pe);
}

int rma_start_all_to_all(void *target, const void *source, size_t size, long *counter)
{
    char *mine = (char *)target + (size_t)job.me * size;
    for (int step = 0; step < job.size; step++) {
        int pe = (job.me + step) % job.size;
        put(start_put, mine, size, (char *)source + (size_t)pe * size, pe);
    }
    rma_fence(oshmem_ctx_default);
    for (int step = 0; step < job.size; step++)
        mca_atomic.atomic_add(oshmem_ctx_default, counter, 1, sizeof *counter,
                              (job.me + step) % job.size);
    return OSHMEM_SUCCESS;
}

FLATTEN int rma_fence(UNUSED shmem_ctx_t context)
{
    must(skua_rma_fence(job.ep, nullptr));
    return OSHMEM_SUCCESS;
}

FLATTEN int rma_quiet(UNUSED shmem_ctx_t context)
{
    must(skua_rma_flush(job.ep, nullptr, SKUA_FOREVER));
    return OSHMEM_SUCCESS;
}
