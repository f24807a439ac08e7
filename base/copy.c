#include "base/copy.h"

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

INLINE void move_part(char *place, char *flat, size_t size, bool packing)
{
    copy_shared(packing ? flat : place, packing ? place : flat, size);
}

INLINE void move_whole(char *place, ptrdiff_t stride, char *flat, size_t length, size_t count,
                       bool packing)
{
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++)
        move_part(place + (ptrdiff_t)i * stride, flat + i * length, length, packing);
}

INLINE void move_across(const struct blocks *blocks, size_t offset, char *flat, size_t size,
                        bool packing)
{
    size_t length = blocks->length, within = offset % length, first = offset / length;
    if (within) {
        size_t part = min_size(size, length - within);
        move_part(block_at(blocks, first++) + within, flat, part, packing);
        flat += part;
        size -= part;
    }
    char *place = block_at(blocks, first);
    size_t count = size / length;
    if (length == 4)
        move_whole(place, blocks->stride, flat, 4, count, packing);
    else if (length == 8)
        move_whole(place, blocks->stride, flat, 8, count, packing);
    else if (length == 16)
        move_whole(place, blocks->stride, flat, 16, count, packing);
    else
        move_whole(place, blocks->stride, flat, length, count, packing);
    if (size % length)
        move_part(block_at(blocks, first + count), flat + count * length, size % length, packing);
}

static OUTLINE void pack_across(const struct blocks *blocks, size_t offset, char *out, size_t size)
{
    move_across(blocks, offset, out, size, true);
}

static OUTLINE void unpack_across(const struct blocks *blocks, size_t offset, const char *in,
                                  size_t size)
{
    move_across(blocks, offset, (char *)in, size, false);
}

size_t blocks_pack(void *blocks, size_t offset, void *out, size_t size)
{
    const struct blocks *from = blocks;
    if (unlikely(offset + size > from->length))
        pack_across(from, offset, out, size);
    else if (size)
        copy_shared(out, from->base + offset, size);
    return size;
}

void blocks_unpack(void *blocks, size_t offset, const void *in, size_t size)
{
    const struct blocks *to = blocks;
    if (unlikely(offset + size > to->length))
        unpack_across(to, offset, in, size);
    else if (size)
        copy_shared(to->base + offset, in, size);
}
