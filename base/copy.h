/* Copying bytes, words and evenly spaced blocks. */
#ifndef BASE_COPY_H
#define BASE_COPY_H

#include "base/compiler.h"
#include <stdint.h>
#include <string.h>

enum { COPY_SHORT = 64, COPY_PIECE = 2 * KIB };

/* None is the quickest everywhere; see psm/fill.h. */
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
/* A skua_pack and a skua_unpack, for a struct blocks. */
size_t blocks_pack(void *blocks, size_t offset, void *out, size_t size);
void blocks_unpack(void *blocks, size_t offset, const void *in, size_t size);

#endif
