#include "ptl_ips/verbs/buffers.h"

#include <errno.h>
#include <sys/mman.h>

/* A child must not share these pages: on older kernels the parent's next write would move them. */
struct ibv_mr *buffers_new(const struct rail *rail, size_t size)
{
    if (size > rail->limits.max_mr_size) {
        errno = ENOMEM;
        return nullptr;
    }
    void *memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return nullptr;
    struct ibv_mr *buffers = madvise(memory, size, MADV_DONTFORK) == 0
                                 ? ibv.reg_mr(rail->pd, memory, size, IBV_ACCESS_LOCAL_WRITE)
                                 : nullptr;
    if (!buffers)
        munmap(memory, size);
    return buffers;
}

void buffers_free(struct ibv_mr *buffers)
{
    if (!buffers)
        return;
    void *memory = buffers->addr;
    size_t size = buffers->length;
    ibv.dereg_mr(buffers);
    munmap(memory, size);
}
