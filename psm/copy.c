#include "psm/copy.h"

#ifdef __x86_64__
#include <emmintrin.h>
#endif

static OUTLINE void copy_piece(char *restrict to, const char *restrict from, size_t size)
{
    memcpy(to, from, size);
}

static OUTLINE void copy_in_pieces(char *restrict to, const char *restrict from, size_t size)
{
    for (size_t at = 0; at < size; at += COPY_PIECE)
        copy_piece(to + at, from + at, min_size(size - at, COPY_PIECE));
}

static void copy_past_cache(char *restrict to, const char *restrict from, size_t size)
{
    size_t at = 0;
#ifdef __x86_64__
    at = min_size(-(uintptr_t)to % CACHE_LINE, size);
    copy_bytes(to, from, at);
    for (; size - at >= CACHE_LINE; at += CACHE_LINE)
#pragma GCC unroll 4
        for (size_t i = at; i < at + CACHE_LINE; i += sizeof(__m128i))
            _mm_stream_si128((__m128i *)(to + i), _mm_loadu_si128((const __m128i *)(from + i)));
    /* These stores are the only ones that a later release would not wait for. */
    _mm_sfence();
#endif
    copy_bytes(to + at, from + at, size - at);
}

/* On AMD's Zen 3, string instructions are some 20 times slower if the destination lies just past
 * the source's place in a page. */
OUTLINE void copy_long(void *restrict to, const void *restrict from, size_t size)
{
    enum { PAGE = 4 * KIB, SLOW_DISTANCES = 31 };
    if (unlikely(size > COPY_PIECE &&
                 ((uintptr_t)to - (uintptr_t)from - 1) % PAGE < SLOW_DISTANCES))
        copy_in_pieces(to, from, size);
    else
        memcpy(to, from, size);
}

void copy_by(enum copy_way way, void *restrict to, const void *restrict from, size_t size)
{
    if (way == COPY_PAST_CACHE)
        copy_past_cache(to, from, size);
    else if (way == COPY_IN_PIECES)
        copy_in_pieces(to, from, size);
    else
        copy_long(to, from, size);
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
