#include "ptl_ips/recvq.h"

/* Full packets are likely to be followed by many more, so their block starts out large. */
enum { BULK_PACKET = KIB, BULK_BLOCK = 128 * KIB };

static uint64_t held_end(const struct recvq *queue)
{
    return queue->early.count ? queue->early.at[queue->early.count - 1].end : queue->arrived;
}

/* What is held moves only to twice the room it needs, so each byte moves a bounded number of times.
 */
static bool make_room(struct recvq *queue, struct block_cache *blocks, uint64_t end, size_t least)
{
    if (queue->bytes && end - queue->origin <= queue->capacity)
        return true;
    size_t needed = end - queue->consumed, held = held_end(queue) - queue->consumed;
    size_t capacity = max_size(needed + held, least);
    uint8_t *bytes = block_get(blocks, &capacity);
    if (!bytes)
        return false;
    if (queue->bytes)
        memcpy(bytes, recvq_front(queue), held);
    recvq_fini(queue, blocks);
    queue->bytes = bytes;
    queue->capacity = capacity;
    queue->origin = queue->consumed;
    return true;
}

void recvq_store(struct recvq *queue, struct block_cache *blocks, uint64_t seq,
                 const uint8_t *bytes, size_t size)
{
    struct range fresh = { seq_max(seq, queue->arrived), seq + size };
    if (!seq_before(fresh.start, fresh.end) || fresh.end - queue->consumed > WIRE_MAX_HELD ||
        !make_room(queue, blocks, fresh.end, size >= BULK_PACKET ? BULK_BLOCK : 0))
        return;
    if (fresh.start == queue->arrived)
        queue->arrived = ranges_absorb(&queue->early, fresh.end);
    else if (!ranges_add(&queue->early, fresh))
        return;
    memcpy(queue->bytes + (fresh.start - queue->origin), bytes + (fresh.start - seq),
           fresh.end - fresh.start);
}

void recvq_consume(struct recvq *queue, struct block_cache *blocks, size_t size)
{
    queue->consumed += size;
    if (queue->consumed == held_end(queue))
        recvq_fini(queue, blocks);
}

void recvq_fini(struct recvq *queue, struct block_cache *blocks)
{
    if (queue->bytes)
        block_put(blocks, queue->bytes, queue->capacity);
    queue->bytes = nullptr;
}
