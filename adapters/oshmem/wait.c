/* Waiting for a symmetric variable to change. Open MPI's own test knows the types. */
#include "adapters/oshmem/oshmem.h"
#include <oshmem/mca/spml/base/base.h>

static bool look(void *address, int comparison, void *value, int type)
{
    int holds = -1;
    mca_spml_base_test(address, comparison, value, type, &holds);
    if (unlikely(holds < 0))
        must(fail(SKUA_ERR_ARGUMENT, "%d is not one of the SHMEM_CMP comparisons", comparison));
    /* Paired with the writer's shmem_fence: whoever sees the value also sees what went before. */
    atomic_thread_fence(memory_order_acquire);
    return holds;
}

int value_wait(void *address, int comparison, void *value, int type)
{
    for (unsigned polls = 1; !look(address, comparison, value, type); polls++)
        job_poll(polls);
    return OSHMEM_SUCCESS;
}

int value_test(void *address, int comparison, void *value, int type, int *holds)
{
    *holds = look(address, comparison, value, type);
    if (!*holds)
        opal_progress();
    return OSHMEM_SUCCESS;
}
