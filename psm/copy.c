#include "psm/copy.h"

OUTLINE void copy_long(void *restrict to, const void *restrict from, size_t size)
{
    memcpy(to, from, size);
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
