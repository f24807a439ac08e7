#include "psm/copy.h"

/* The C library copies more than 2 KiB with string instructions. On AMD's Zen 3 those are some 20
 * times slower if the destination lies just past the source's place in a page. */
enum { VECTOR_COPY = 2 * KIB, PAGE = 4 * KIB, SLOW_DISTANCES = 31 };

OUTLINE void copy_long(void *restrict to, const void *restrict from, size_t size)
{
    size_t at = 0;
    if (unlikely(size > VECTOR_COPY &&
                 ((uintptr_t)to - (uintptr_t)from - 1) % PAGE < SLOW_DISTANCES))
        for (; size - at > VECTOR_COPY; at += VECTOR_COPY)
            copy_long((char *)to + at, (const char *)from + at, VECTOR_COPY);
    memcpy((char *)to + at, (const char *)from + at, size - at);
}

void blocks_copy(const struct blocks *to, const struct blocks *from, size_t count)
{
    for (size_t i = 0; to->length && i < count; i++)
        copy_shared(block_at(to, i), block_at(from, i), to->length);
}

static OUTLINE void move_across_blocks(const struct blocks *blocks, size_t offset, char *flat,
                                       size_t size, bool packing)
{
    size_t index = offset / blocks->length, within = offset % blocks->length;
    for (size_t part; size; size -= part, flat += part, index++, within = 0) {
        char *place = block_at(blocks, index) + within;
        part = min_size(size, blocks->length - within);
        copy_shared(packing ? flat : place, packing ? place : flat, part);
    }
}

size_t blocks_pack(void *data, size_t offset, void *out, size_t size)
{
    const struct blocks *blocks = data;
    if (unlikely(offset + size > blocks->length))
        move_across_blocks(blocks, offset, out, size, true);
    else if (size)
        copy_shared(out, blocks->base + offset, size);
    return size;
}

void blocks_unpack(void *buffer, size_t offset, const void *in, size_t size)
{
    const struct blocks *blocks = buffer;
    if (unlikely(offset + size > blocks->length))
        move_across_blocks(blocks, offset, (char *)in, size, false);
    else if (size)
        copy_shared(blocks->base + offset, in, size);
}
