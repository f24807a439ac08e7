#include "ptl_ips/sendq.h"

#include <string.h>

enum { SMALLEST_CHUNK = 512, LARGE_CHUNK = 64 * KIB, PARTS_PER_CHUNK = 3 };

/* Whole records: bytes of our own, perhaps followed by a loan and its padding. */
struct chunk {
    struct chunk *next;
    uint64_t start, end;
    size_t block_size;
    size_t own_size, loan_size;
    const uint8_t *loan;
    struct ptl_op *op;
    uint8_t own[];
};

static struct chunk *add_chunk(struct sendq *queue, struct block_cache *blocks, size_t needed)
{
    /* Chunks grow while they fill up faster than they are acknowledged. */
    struct chunk *tail = queue->tail;
    size_t usual = tail && !tail->op ? min_size(2 * tail->block_size, LARGE_CHUNK) : SMALLEST_CHUNK;
    size_t size = max_size(sizeof *tail + needed, usual);
    struct chunk *chunk = block_get(blocks, &size);
    if (!chunk)
        return nullptr;
    *chunk = (struct chunk){ .start = queue->end, .end = queue->end, .block_size = size };
    *(tail ? &tail->next : &queue->head) = chunk;
    return queue->tail = chunk;
}

void *sendq_reserve(struct sendq *queue, struct block_cache *blocks, size_t size)
{
    size_t needed = wire_record_size(size);
    struct chunk *chunk = queue->tail;
    if (!chunk || chunk->op || sizeof *chunk + chunk->own_size + needed > chunk->block_size)
        chunk = add_chunk(queue, blocks, needed);
    return chunk ? chunk->own + chunk->own_size + WIRE_ALIGN : nullptr;
}

static uint8_t *add_record(struct sendq *queue, size_t frame_size, size_t own_size)
{
    struct chunk *chunk = queue->tail;
    uint8_t *record = chunk->own + chunk->own_size;
    uint64_t size = htole64(frame_size);
    memcpy(record, &size, sizeof size);
    chunk->own_size += own_size;
    chunk->end = queue->end += wire_record_size(frame_size);
    return record;
}

const void *sendq_commit(struct sendq *queue, size_t size)
{
    uint8_t *record = add_record(queue, size, wire_record_size(size));
    if (size % WIRE_ALIGN)
        memset(record + WIRE_ALIGN + size, 0, WIRE_ALIGN - size % WIRE_ALIGN);
    return record;
}

void sendq_commit_loan(struct sendq *queue, size_t head_size, const void *data, size_t size,
                       struct ptl_op *op)
{
    add_record(queue, head_size + size, WIRE_ALIGN + head_size);
    queue->tail->loan = data;
    queue->tail->loan_size = size;
    queue->tail->op = op;
}

static size_t gather_chunk(const struct chunk *chunk, size_t skip, size_t size, struct iovec *parts)
{
    static const uint8_t padding[WIRE_ALIGN];
    const struct iovec whole[PARTS_PER_CHUNK] = {
        { (void *)chunk->own, chunk->own_size },
        { (void *)chunk->loan, chunk->loan_size },
        { (void *)padding, sizeof padding },
    };
    size_t count = 0;
    for (const struct iovec *part = whole; size && part < whole + PARTS_PER_CHUNK; part++) {
        size_t skipped = min_size(skip, part->iov_len);
        size_t taken = min_size(size, part->iov_len - skipped);
        if (taken)
            parts[count++] = (struct iovec){ (char *)part->iov_base + skipped, taken };
        skip -= skipped;
        size -= taken;
    }
    return count;
}

size_t sendq_gather(struct sendq *queue, uint64_t start, size_t *size, struct iovec *parts,
                    size_t room)
{
    struct chunk *chunk = queue->cursor;
    if (!chunk || seq_before(start, chunk->start))
        chunk = queue->head;
    uint64_t at = start, stop = start + *size;
    size_t count = 0;
    for (; at != stop && count + PARTS_PER_CHUNK <= room; chunk = chunk->next) {
        if (!seq_before(at, chunk->end))
            continue;
        uint64_t end = seq_min(stop, chunk->end);
        /* A frame that travels in one piece is delivered without a copy, so give up a little. */
        if (end != chunk->end && end - at < *size / 4)
            break;
        count += gather_chunk(chunk, at - chunk->start, end - at, parts + count);
        queue->cursor = chunk;
        at = end;
    }
    *size = at - start;
    return count;
}

static void drop_head(struct sendq *queue, struct block_cache *blocks)
{
    struct chunk *chunk = queue->head;
    queue->head = chunk->next;
    if (queue->tail == chunk)
        queue->tail = nullptr;
    if (queue->cursor == chunk)
        queue->cursor = nullptr;
    block_put(blocks, chunk, chunk->block_size);
}

bool sendq_release(struct sendq *queue, struct block_cache *blocks, uint64_t acked)
{
    while (queue->head && !seq_before(acked, queue->head->end)) {
        if (queue->head->op)
            return true;
        drop_head(queue, blocks);
    }
    return false;
}

struct ptl_op *sendq_end_loan(struct sendq *queue, struct block_cache *blocks)
{
    struct ptl_op *op = queue->head->op;
    drop_head(queue, blocks);
    return op;
}

void sendq_fini(struct sendq *queue, struct block_cache *blocks)
{
    while (queue->head)
        drop_head(queue, blocks);
}
