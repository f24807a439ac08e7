/* The component that provides the symmetric heap, in memory that PEs on this host can map. */
#include "adapters/oshmem/oshmem.h"
#include <oshmem/mca/sshmem/base/base.h>

static int create(map_segment_t *segment, UNUSED const char *file_name, size_t size, long hint)
{
    if (hint)
        return OSHMEM_ERR_NOT_IMPLEMENTED;
    skua_mem_opts opts = { .size = sizeof opts, .address = mca_sshmem_base_start_address };
    if (skua_mem_alloc(job.ep, size, &opts, &job.heap)) {
        log_line("cannot make a symmetric heap of %zu bytes (SMA_SYMMETRIC_SIZE) at %p "
                 "(sshmem_base_start_address): %s",
                 size, opts.address, explanation());
        return OSHMEM_ERR_OUT_OF_RESOURCE;
    }
    char *base = skua_mem_base(job.heap);
    job.heap_base = (uintptr_t)base;
    job.heap_size = size;
    *segment = (map_segment_t){
        .super = { base, base + size },
        .seg_id = MAP_SEGMENT_SHM_INVALID,
        .seg_size = size,
        .type = MAP_SEGMENT_ALLOC_MMAP,
    };
    return OSHMEM_SUCCESS;
}

static int detach(UNUSED map_segment_t *segment, UNUSED sshmem_mkey_t *mkey)
{
    skua_mem_free(job.heap);
    job.heap = nullptr;
    job.heap_size = 0;
    return OSHMEM_SUCCESS;
}

static int invalidate(map_segment_t *segment)
{
    segment->flags = 0;
    return OSHMEM_SUCCESS;
}

static int init(void)
{
    return OSHMEM_SUCCESS;
}

/* Open MPI attaches only segments whose key has no address, and ours have one. */
static mca_sshmem_base_module_t module = {
    .module_init = init,
    .segment_create = create,
    .segment_detach = detach,
    .unlink = invalidate,
};

static int query(mca_base_module_t **offer, int *priority, UNUSED const char *hint)
{
    *offer = job.ep ? (mca_base_module_t *)&module : nullptr;
    *priority = PRIORITY;
    return OSHMEM_SUCCESS;
}

mca_sshmem_base_component_t mca_sshmem_skua_component = {
    .base_version = { MCA_SSHMEM_BASE_VERSION_2_0_0, COMPONENT_NAME },
    .runtime_query = query,
};
