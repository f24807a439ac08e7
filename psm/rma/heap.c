#include "psm/rma/heap.h"

#include "base/memfd.h"
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

constexpr size_t USUAL_SIZE = (size_t)1 << 36;
/* A peer that looks at a freed word brings its page back, until the whole heap goes. */
enum { MOST_ALLOCATIONS = 1024 };

struct heap {
    int fd;
    size_t size, used;
    unsigned made, live;
};

size_t heap_word_offset(size_t size)
{
    return round_up(max_size(size, 1), (size_t)sysconf(_SC_PAGESIZE));
}

size_t heap_extent(size_t size)
{
    return heap_word_offset(size) + heap_word_offset(1);
}

static struct heap *heap_new(size_t extent)
{
    struct heap *heap = malloc(sizeof *heap);
    if (!heap)
        return nullptr;
    *heap = (struct heap){ .size = max_size(extent, min_size(USUAL_SIZE, memfd_size_limit())) };
    heap->fd = memfd_make("skua-heap", heap->size);
    if (heap->fd >= 0)
        return heap;
    free(heap);
    return nullptr;
}

static skua_err map(struct ptl_region *region, void *address)
{
    const uint32_t open = true;
    size_t size = heap_word_offset(region->size);
    if (pwrite(region->fd, &open, sizeof open, (off_t)(region->fd_offset + size)) < 0)
        return fail(SKUA_ERR_MEMORY, "cannot write to shared memory: %m");
    void *base = mmap(address, size, PROT_READ | PROT_WRITE,
                      MAP_SHARED | (address ? MAP_FIXED_NOREPLACE : 0), region->fd,
                      (off_t)region->fd_offset);
    /* Before Linux 4.17 the flag is a hint, and a place that is in use yields another. */
    if (address && base != address && base != MAP_FAILED) {
        munmap(base, size);
        base = MAP_FAILED;
        errno = EEXIST;
    }
    if (base != MAP_FAILED) {
        region->base = base;
        return SKUA_OK;
    }
    if (errno == EEXIST || errno == EINVAL)
        return fail(SKUA_ERR_ARGUMENT, "cannot allocate at %p, which is %s", address,
                    errno == EEXIST ? "in use" : "no page boundary");
    return fail(SKUA_ERR_MEMORY, "cannot map %zu bytes (see ulimit -v): %m", size);
}

skua_err heap_allocate(struct heap **current, struct ptl_region *region, void *address,
                       struct heap **from)
{
    if (region->size > PTRDIFF_MAX / 2)
        return fail(SKUA_ERR_MEMORY, "cannot allocate %zu bytes", region->size);
    size_t extent = heap_extent(region->size);
    struct heap *heap = *current;
    if (!heap || heap->made == MOST_ALLOCATIONS || extent > heap->size - heap->used)
        heap = heap_new(extent);
    if (!heap)
        return fail(SKUA_ERR_SYSTEM, "cannot make shared memory (see ulimit -n and -f): %m");
    *current = heap;
    region->fd = heap->fd;
    region->fd_offset = heap->used;
    heap->used += extent;
    heap->made++;
    heap->live++;
    skua_err err = map(region, address);
    if (err)
        heap_free(current, region, heap);
    else
        *from = heap;
    return err;
}

void heap_free(struct heap **current, const struct ptl_region *region, struct heap *from)
{
    if (region->base)
        munmap(region->base, heap_word_offset(region->size));
    /* This clears the word, and frees the pages even while peers still map them. */
    fallocate(from->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)region->fd_offset,
              (off_t)heap_extent(region->size));
    if (--from->live)
        return;
    if (*current == from)
        *current = nullptr;
    close_fd(&from->fd);
    free(from);
}
