/* The bytes of an outgoing stream, from when they are queued until they are acknowledged. */
#ifndef PTL_IPS_SENDQ_H
#define PTL_IPS_SENDQ_H

#include "psm/ptl.h"
#include "ptl_ips/blocks.h"
#include "ptl_ips/wire.h"
#include <sys/uio.h>

struct sendq {
    struct chunk *head, *tail;
    struct chunk *cursor; /* Where the last gather ended, or nullptr. */
    uint64_t end;
};

/* Room for a frame of up to size bytes, or nullptr if out of memory. */
void *sendq_reserve(struct sendq *queue, struct block_cache *blocks, size_t size);
/* Returns where its record starts. */
const void *sendq_commit(struct sendq *queue, size_t size);
/* Commits a frame that goes on in borrowed bytes, after a head of head_size. */
void sendq_commit_loan(struct sendq *queue, size_t head_size, const void *data, size_t size,
                       struct ptl_op *op);

/* Lists up to *size bytes from start in at most `room` parts, and returns how many. */
size_t sendq_gather(struct sendq *queue, uint64_t start, size_t *size, struct iovec *parts,
                    size_t room);

/* Frees what lies before acked, as far as the first loan. Returns whether that loan is over. */
bool sendq_release(struct sendq *queue, struct block_cache *blocks, uint64_t acked);
/* Frees the loan that sendq_release stopped at, and returns its op. */
struct ptl_op *sendq_end_loan(struct sendq *queue, struct block_cache *blocks);

void sendq_fini(struct sendq *queue, struct block_cache *blocks);

#endif
