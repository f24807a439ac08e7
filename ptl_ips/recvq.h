/* The bytes of an incoming stream that cannot be delivered yet: those beyond a hole, the start of
 * a frame, and all that comes while the application is away. */
#ifndef PTL_IPS_RECVQ_H
#define PTL_IPS_RECVQ_H

#include "ptl_ips/blocks.h"
#include "ptl_ips/ranges.h"
#include <string.h>

struct recvq {
    uint64_t consumed; /* The first record that has not been delivered. */
    uint64_t arrived;  /* The first byte that is missing. */
    uint8_t *bytes;    /* nullptr while nothing is held. */
    uint64_t origin;   /* The position of bytes[0]. */
    size_t capacity;
    struct ranges early;
};

/* Keeps what it can of bytes that start at seq. */
void recvq_store(struct recvq *queue, struct block_cache *blocks, uint64_t seq,
                 const uint8_t *bytes, size_t size);
/* Forgets the first size bytes. */
void recvq_consume(struct recvq *queue, struct block_cache *blocks, size_t size);
void recvq_fini(struct recvq *queue, struct block_cache *blocks);

/* The bytes from consumed up to arrived. */
static inline size_t recvq_size(const struct recvq *queue)
{
    return queue->arrived - queue->consumed;
}

static inline const uint8_t *recvq_front(const struct recvq *queue)
{
    return queue->bytes + (queue->consumed - queue->origin);
}

/* The size of the frame in a record, or 0 if that is not valid. */
static inline size_t record_frame_size(const uint8_t *record)
{
    uint64_t size;
    memcpy(&size, record, sizeof size);
    size = le64toh(size);
    return size <= WIRE_MAX_FRAME ? size : 0;
}

/* Whether the first record is whole, or else plainly invalid. */
static inline bool recvq_has_record(const struct recvq *queue)
{
    size_t size = recvq_size(queue);
    return size && wire_record_size(record_frame_size(recvq_front(queue))) <= size;
}

#endif
