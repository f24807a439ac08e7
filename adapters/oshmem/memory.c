/* Symmetric segments: the heap and the program's static data. Open MPI finds them, and carries
 * each one's key to the other PEs. */
#include "adapters/oshmem/oshmem.h"
#include <oshmem/mca/memheap/base/base.h>

enum { FEW_PES = 32 };

struct segment {
    sshmem_mkey_t mkey;
    skua_mem *mem;
    uint64_t key;
};

sshmem_mkey_t *segment_register(void *base, size_t size, UNUSED uint64_t id, int *count)
{
    struct segment *segment = malloc(sizeof *segment);
    if (!segment)
        return nullptr;
    if ((uintptr_t)base == job.heap_base) {
        segment->mem = job.heap;
    } else if (skua_mem_register(job.ep, base, size, nullptr, &segment->mem)) {
        log_line("cannot open static data to other PEs: %s", explanation());
        free(segment);
        return nullptr;
    }
    segment->key = skua_mem_key(segment->mem);
    segment->mkey =
        (sshmem_mkey_t){ .va_base = base, .len = sizeof segment->key, .u.data = &segment->key };
    *count = 1;
    return &segment->mkey;
}

int segment_deregister(sshmem_mkey_t *mkey)
{
    struct segment *segment = container_of(mkey, struct segment, mkey);
    if (segment->mem != job.heap)
        skua_mem_free(segment->mem);
    free(segment);
    return OSHMEM_SUCCESS;
}

static uint64_t key_of(const sshmem_mkey_t *mkey)
{
    return *(const uint64_t *)mkey->u.data;
}

static COLD void map_heap(int pe, const sshmem_mkey_t *mkey)
{
    void *heap;
    must(skua_mem_pointer(&(skua_remote){ peer_of(pe), key_of(mkey), 0 }, &heap));
    job.pes[pe].heap = heap;
    job.pes[pe].tried_heap = true;
}

/* Spares the first operation the cost of connecting, unless there are many to connect to. */
void segment_learn(UNUSED shmem_ctx_t context, sshmem_mkey_t *mkey, uint32_t segment, int pe,
                   UNUSED int transport)
{
    if (segment == HEAP_SEG_INDEX && job.heap && orte_process_info.num_local_peers < FEW_PES &&
        oshmem_proc_on_local_node(pe))
        map_heap(pe, mkey);
}

skua_remote remote_place(const void *symmetric, size_t size, int pe)
{
    void *address = (void *)symmetric, *theirs;
    const map_segment_t *segment = memheap_find_va(address);
    const sshmem_mkey_t *mkey =
        mca_memheap_base_get_cached_mkey(oshmem_ctx_default, pe, address, 0, &theirs);
    if (unlikely(!mkey || size > (uintptr_t)segment->super.va_end - (uintptr_t)address))
        job_abort(fail(SKUA_ERR_ACCESS, "the %zu bytes at %p are not all symmetric data of PE %d",
                       size, symmetric, pe));
    skua_remote place = { peer_of(pe), key_of(mkey), (uintptr_t)theirs - (uintptr_t)mkey->va_base };
    if (unlikely(!job.pes[pe].tried_heap && (uintptr_t)segment->super.va_base == job.heap_base))
        map_heap(pe, mkey);
    return place;
}

void *segment_pointer(const void *symmetric, UNUSED sshmem_mkey_t *mkey, int pe)
{
    remote_place(symmetric, 1, pe);
    return mapped_place(symmetric, 1, pe);
}
