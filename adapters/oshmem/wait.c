/* Waiting for a symmetric variable to change. Open MPI's own test knows the types. */
#include "adapters/oshmem/oshmem.h"
#include <oshmem/mca/spml/base/base.h>

enum { HEAP_LOOKS_PER_POLL = 8 };

static bool look(void *address, int comparison, void *value, int type)
{
    int holds = -1;
    mca_spml_base_test(address, comparison, value, type, &holds);
    if (unlikely(holds < 0))
        job_abort(
            fail(SKUA_ERR_ARGUMENT, "%d is not one of the SHMEM_CMP comparisons", comparison));
    /* Paired with the writer's shmem_fence: whoever sees the value also sees what went before. */
    atomic_thread_fence(memory_order_acquire);
    return holds;
}

/* The engine does not see a store to the heap, and takes a run of polls that find nothing as the
 * time to yield. Polling at every look would put that system call into every few waits. */
int value_wait(void *address, int comparison, void *value, int type)
{
    bool on_heap = (uintptr_t)address - job.heap_base < job.heap_size;
    for (unsigned looks = 1; !look(address, comparison, value, type); looks++) {
        if (on_heap && looks % HEAP_LOOKS_PER_POLL)
            cpu_relax();
        else
            job_poll(looks);
    }
    return OSHMEM_SUCCESS;
}

int value_test(void *address, int comparison, void *value, int type, int *holds)
{
    *holds = look(address, comparison, value, type);
    if (!*holds)
        opal_progress();
    return OSHMEM_SUCCESS;
}
