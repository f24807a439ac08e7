/* The component for the barrier of all PEs. Open MPI's own waits inside MPI, where the requests of
 * other PEs are served only now and then. It keeps the other collectives. */
#include "adapters/oshmem/oshmem.h"
#include <oshmem/proc/proc.h>

enum { ARRIVAL_HANDLER, MAX_ROUNDS = 32 };

static uint64_t barriers;
/* In each round one PE sends to us, once for each barrier. */
static _Atomic uint64_t arrivals[MAX_ROUNDS];

static void count_arrival(UNUSED skua_token *token, const uint64_t *args, UNUSED unsigned nargs,
                          UNUSED const void *payload, UNUSED size_t length, UNUSED void *context)
{
    _Atomic uint64_t *count = &arrivals[args[0] % MAX_ROUNDS];
    /* Handlers run one at a time. Release, paired with the load in barrier on another thread. */
    atomic_store_explicit(count, *count + 1, memory_order_release);
}

/* Dissemination: after round r, we have heard through others from the 2^(r+1) - 1 PEs before us. */
static FLATTEN int barrier(UNUSED oshmem_group_t *all, UNUSED long *sync, UNUSED int algorithm)
{
    barriers++;
    for (uint64_t round = 0; 1L << round < job.size; round++) {
        skua_am arrival = { ARRIVAL_HANDLER, SKUA_AM_NO_REPLY, .args = &round, .nargs = 1 };
        must(skua_am_request(peer_of((int)((job.me + (1L << round)) % job.size)), &arrival));
        for (unsigned polls = 1; arrivals[round] < barriers; polls++)
            job_poll(polls);
    }
    return OSHMEM_SUCCESS;
}

/* shmem_init has every PE exchange keys after this, and before any barrier. */
static int enable(UNUSED mca_scoll_base_module_t *module, UNUSED oshmem_group_t *all)
{
    skua_am_register(job.ep, ARRIVAL_HANDLER, count_arrival, nullptr);
    return OSHMEM_SUCCESS;
}

static mca_scoll_base_module_t *query(oshmem_group_t *group, int *priority)
{
    mca_scoll_base_module_t *module =
        group == oshmem_group_all ? OBJ_NEW(mca_scoll_base_module_t) : nullptr;
    if (!module)
        return nullptr;
    module->scoll_module_enable = enable;
    module->scoll_barrier = barrier;
    *priority = PRIORITY;
    return module;
}

mca_scoll_base_component_t mca_scoll_skua_component = {
    .scoll_version = { MCA_SCOLL_BASE_VERSION_2_0_0, COMPONENT_NAME },
    .scoll_init = job_is_ours,
    .scoll_query = query,
};
