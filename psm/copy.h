/* All copying to or from the user's memory goes through here. */
#ifndef PSM_COPY_H
#define PSM_COPY_H

#include "base/copy.h"
#include <skua.h>

/* Bytes to send: at data, or produced by pack. */
struct user_data {
    const void *data;
    skua_pack *pack;
};

/* Room to receive: at buffer, or behind unpack. */
struct user_buffer {
    void *buffer;
    skua_unpack *unpack;
    size_t capacity;
};

/* The first size bytes of the blocks. */
static inline struct user_data user_data_in(const struct blocks *blocks, size_t size)
{
    return size <= blocks->length ? (struct user_data){ .data = blocks->base }
                                  : (struct user_data){ blocks, blocks_pack };
}

/* Returns how many bytes it produced, which with a pack function may be fewer than size. */
static inline size_t copy_from_user(void *to, const struct user_data *from, size_t offset,
                                    size_t size)
{
    if (!size)
        return 0;
    if (unlikely(from->pack))
        return min_size(size, from->pack((void *)from->data, offset, to, size));
    copy_bytes(to, (const char *)from->data + offset, size);
    return size;
}

/* Drops what lies past the capacity. */
INLINE void copy_to_user(const struct user_buffer *to, size_t offset, const void *from, size_t size)
{
    if (unlikely(offset >= to->capacity))
        return;
    size = min_size(size, to->capacity - offset);
    if (likely(!to->unpack))
        copy_bytes((char *)to->buffer + offset, from, size);
    else if (size)
        to->unpack(to->buffer, offset, from, size);
}

#endif
