/* All copying to or from the user's memory goes through here. */
#ifndef PSM_COPY_H
#define PSM_COPY_H

#include "base/compiler.h"
#include <skua.h>
#include <string.h>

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

enum { COPY_SHORT = 64, COPY_PIECE = 2 * KIB };

/* None is the quickest everywhere; see fill.h. */
enum copy_way {
    COPY_WHOLE,      /* The C library's choice, which is string instructions. */
    COPY_IN_PIECES,  /* Each so short that the C library uses vectors. */
    COPY_PAST_CACHE, /* To memory, without first taking each line from its last reader. */
    COPY_WAYS
};

void copy_by(enum copy_way way, void *restrict to, const void *restrict from, size_t size);
void copy_long(void *restrict to, const void *restrict from, size_t size);

/* For size from width to twice that. */
INLINE void copy_ends(char *restrict to, const char *restrict from, size_t size, size_t width)
{
    memcpy(to, from, width);
    memcpy(to + size - width, from + size - width, width);
}

/* Returns false, and does nothing, past COPY_SHORT. */
INLINE bool copy_short(void *restrict to, const void *restrict from, size_t size)
{
    if (size - 8 <= 8)
        copy_ends(to, from, size, 8);
    else if (size > COPY_SHORT)
        return false;
    else if (size > 32)
        copy_ends(to, from, size, 32);
    else if (size > 16)
        copy_ends(to, from, size, 16);
    else if (size >= 4)
        copy_ends(to, from, size, 4);
    else if (size >= 2)
        copy_ends(to, from, size, 2);
    else if (size)
        memcpy(to, from, 1);
    return true;
}

INLINE void copy_bytes(void *restrict to, const void *restrict from, size_t size)
{
    if (!copy_short(to, from, size))
        copy_long(to, from, size);
}

/* size is 1, 2, 4 or 8. */
INLINE uint64_t word_load(const void *from, size_t size)
{
    uint64_t word = 0;
    if (size == 8)
        memcpy(&word, from, 8);
    else if (size == 4)
        memcpy(&word, from, 4);
    else if (size == 2)
        memcpy(&word, from, 2);
    else
        memcpy(&word, from, 1);
    return word;
}

INLINE void word_store(void *to, uint64_t word, size_t size)
{
    if (size == 8)
        memcpy(to, &word, 8);
    else if (size == 4)
        memcpy(to, &word, 4);
    else if (size == 2)
        memcpy(to, &word, 2);
    else
        memcpy(to, &word, 1);
}

/* For memory that another process watches. A word moves in one store, since a second could undo
 * what the watcher did on seeing the first. */
INLINE void copy_shared(void *to, const void *from, size_t size)
{
    if (likely(size == 8) || size == 4 || size == 2)
        word_store(to, word_load(from, size), size);
    else
        copy_bytes(to, from, size);
}

/* Blocks of one length, at even steps. */
struct blocks {
    char *base;
    size_t length;
    ptrdiff_t stride;
};

static inline char *block_at(const struct blocks *blocks, size_t index)
{
    return blocks->base + (ptrdiff_t)index * blocks->stride;
}

void blocks_copy(const struct blocks *to, const struct blocks *from, size_t count);
/* These take a struct blocks. */
skua_pack blocks_pack;
skua_unpack blocks_unpack;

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
