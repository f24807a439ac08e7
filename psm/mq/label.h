/* Labels of tagged messages. A frame tells of each change, so the messages themselves are no longer
 * for it, and a peer that uses none costs no memory. */
#ifndef PSM_LABEL_H
#define PSM_LABEL_H

#include "psm/endpoint.h"
#include "psm/frame.h"

struct labels {
    uint64_t said, heard;
};

void label_on_frame(skua_epaddr *peer, const struct frame_transfer *frame);
/* When the link ends. */
void labels_forget(skua_epaddr *peer);

INLINE struct labels *labels_of(const skua_epaddr *peer)
{
    return atomic_load_explicit(&peer->labels, memory_order_relaxed);
}

/* The label of the message that is arriving. */
INLINE uint64_t label_heard(const skua_epaddr *peer)
{
    const struct labels *labels = labels_of(peer);
    return unlikely(labels) ? labels->heard : 0;
}

#endif
