/* The components beneath Open MPI's OpenSHMEM, which share one endpoint. */
#ifndef ADAPTERS_OSHMEM_OSHMEM_H
#define ADAPTERS_OSHMEM_OSHMEM_H

#include "base/error.h"
#include <skua.h>
#include <stdatomic.h>

#include <oshmem_config.h>

#include <oshmem/constants.h>
#include <oshmem/mca/spml/spml.h>
#include <oshmem/runtime/runtime.h>

#define COMPONENT_NAME                                                           \
    .mca_component_name = "skua",                                                \
    MCA_BASE_MAKE_VERSION(component, OSHMEM_MAJOR_VERSION, OSHMEM_MINOR_VERSION, \
                          OSHMEM_RELEASE_VERSION)

/* Above Open MPI's own components, and no more than it allows. */
enum { PRIORITY = 100 };

/* One processing element. All is zero until it is first used. */
struct pe {
    skua_epaddr *_Atomic peer;
    char *_Atomic heap; /* Where this process sees its heap, if anywhere. */
    atomic_bool tried_heap;
};

struct job {
    skua_ep *ep; /* nullptr unless our SPML is the one in use. */
    int me, size;
    struct pe *pes;
    skua_addr *addresses;
    skua_mem *heap;
    uintptr_t heap_base;
    size_t heap_size;
    bool ending;
};

extern struct job job;

/* job.c */
bool job_open(void);
void job_close(void);
/* How the other components say whether they can run. */
int job_is_ours(bool progress_threads, bool threads);
int job_meet(struct oshmem_group_t *all, size_t count);
COLD skua_epaddr *job_connect(int pe);
/* OpenSHMEM's calls return no errors, so a failure ends the job, with this thread's explanation. */
[[noreturn]] COLD void job_abort(skua_err err);

INLINE void must(skua_err err)
{
    if (unlikely(err))
        job_abort(err);
}

INLINE skua_epaddr *peer_of(int pe)
{
    skua_epaddr *peer = atomic_load_explicit(&job.pes[pe].peer, memory_order_acquire);
    return likely(peer) ? peer : job_connect(pe);
}

/* One step of a blocking call. MPI needs its turn too. */
INLINE void job_poll(unsigned steps)
{
    enum { STEPS_PER_OPAL_PROGRESS = 64 };
    if (unlikely(steps % STEPS_PER_OPAL_PROGRESS == 0))
        opal_progress();
    else
        skua_poll(job.ep);
}

/* ending.c */
/* Has MPI_Finalize end OpenSHMEM first, if that is still to do. */
bool ending_precede_mpi(void);
/* From shmem_finalize: leaves MPI up for a program that calls MPI_Finalize itself. */
void ending_spare_mpi(void);

/* memory.c */
sshmem_mkey_t *segment_register(void *base, size_t size, uint64_t id, int *count);
int segment_deregister(sshmem_mkey_t *mkey);
void segment_learn(shmem_ctx_t context, sshmem_mkey_t *mkey, uint32_t segment, int pe,
                   int transport);
void *segment_pointer(const void *symmetric, sshmem_mkey_t *mkey, int pe);

/* The engine's name for a PE's copy of symmetric bytes. */
skua_remote remote_place(const void *symmetric, size_t size, int pe);

/* The address of that copy in this process. nullptr until the heap is mapped, which remote_place
 * sees to, and always for static data and for PEs on other hosts. */
INLINE void *mapped_place(const void *symmetric, size_t size, int pe)
{
    size_t offset = (uintptr_t)symmetric - job.heap_base;
    char *heap = atomic_load_explicit(&job.pes[pe].heap, memory_order_acquire);
    return likely(heap && offset < job.heap_size && size <= job.heap_size - offset) ? heap + offset
                                                                                    : nullptr;
}

/* A PE that reads its own static data may be waiting for what only a poll would store there. */
INLINE void poll_if_own(int pe)
{
    if (pe == job.me)
        skua_poll(job.ep);
}

/* rma.c */
int rma_put(shmem_ctx_t context, void *target, size_t size, void *source, int pe);
int rma_get(shmem_ctx_t context, void *source, size_t size, void *target, int pe);
int rma_start_put(shmem_ctx_t context, void *target, size_t size, void *source, int pe,
                  void **handle);
int rma_start_get(shmem_ctx_t context, void *source, size_t size, void *target, int pe,
                  void **handle);
int rma_start_all_to_all(void *target, const void *source, size_t size, long *counter);
int rma_fence(shmem_ctx_t context);
int rma_quiet(shmem_ctx_t context);

/* wait.c */
int value_wait(void *address, int comparison, void *value, int type);
int value_test(void *address, int comparison, void *value, int type, int *holds);

#endif
