/* Puts the user's bytes into frames, and takes them out. Where another core reads a frame in place,
 * the quickest way to copy a long one depends on how far away that core is, and a contest finds it.
 */
#ifndef PSM_FILL_H
#define PSM_FILL_H

#include "psm/contest.h"
#include "psm/copy.h"

enum { FILL_STAGE = 17 * KIB }; /* Holds a frame of a stream in shared memory. */

/* For one peer. */
struct fills {
    struct contest packed, shorter, longer, huge_receives;
};

size_t fill_long(skua_epaddr *peer, void *frame, const struct user_data *from, size_t offset,
                 size_t size);
void fill_with_many_bytes(skua_epaddr *peer, void *frame, const void *from, size_t size);

/* Returns how many bytes it produced, which with a pack function may be fewer than size. */
INLINE size_t fill_frame(skua_epaddr *peer, void *frame, const struct user_data *from,
                         size_t offset, size_t size)
{
    return size > COPY_PIECE ? fill_long(peer, frame, from, offset, size)
                             : copy_from_user(frame, from, offset, size);
}

INLINE void fill_with_bytes(skua_epaddr *peer, void *frame, const void *from, size_t size)
{
    if (!copy_short(frame, from, size))
        fill_with_many_bytes(peer, frame, from, size);
}

INLINE void fill_with_blocks(skua_epaddr *peer, void *frame, const struct blocks *from, size_t size)
{
    if (likely(size <= COPY_PIECE)) {
        blocks_pack((void *)from, 0, frame, size);
    } else {
        const struct user_data data = user_data_in(from, size);
        fill_long(peer, frame, &data, 0, size);
    }
}

/* For a frame of a message of this length, which the buffer has room for. */
void drain_frame(skua_epaddr *peer, const struct user_buffer *to, size_t offset, const void *frame,
                 size_t size, size_t length);

#endif
