/* A rail's UD queue pair, with its buffers and completion queues. */
#ifndef PTL_IPS_VERBS_QUEUE_H
#define PTL_IPS_VERBS_QUEUE_H

#include "ptl_ips/datalink.h"
#include "ptl_ips/verbs/rail.h"

enum {
    QUEUE_BATCH = 16,
    INLINE_PARTS = 2, /* A header, and what follows it. */
    GRH_SIZE = sizeof(struct ibv_grh),
};

enum queue_counter { DOORBELLS, INLINE_SENDS, SEND_COMPLETIONS, QUEUE_RESTARTS, QUEUE_COUNTERS };

struct queue {
    const struct rail *rail;
    struct ibv_qp *qp;
    struct ibv_cq *send_cq, *receive_cq;
    struct ibv_mr *buffers;
    size_t mtu;
    bool is_armed;
    bool broken; /* It takes no sends until it has been restarted. */
    /* Send number n has slot n % send_depth. All before `finished` have left the device. */
    uint64_t posted, finished, signalled;
    unsigned send_depth, max_inline, max_parts;
    /* Completions that one poll brought, from `next` on. */
    unsigned next, count;
    struct ibv_wc batch[QUEUE_BATCH];
    unsigned receive_depth;
    struct receive *receives;
    struct ibv_recv_wr *spent; /* A chain of those to post again. */
    unsigned spent_count;
    struct ibv_send_wr sends[TRAIN_MAX_PACKETS];
    struct ibv_sge send_parts[TRAIN_MAX_PACKETS][INLINE_PARTS];
    uint64_t counters[QUEUE_COUNTERS];
};

/* Its buffers take no more than budget bytes, unless the smallest queue does. Explains a failure,
 * after which there is nothing to close. */
bool queue_open(struct queue *queue, const struct rail *rail, size_t mtu, size_t budget);
void queue_close(struct queue *queue);
/* Takes it through the reset state, which loses packets but keeps its number. */
void queue_restart(struct queue *queue);

/* The most packets that are worth sending at once. */
static inline size_t queue_train_packets(const struct queue *queue)
{
    return min_size(queue->send_depth / 2, TRAIN_MAX_PACKETS);
}

/* Posts a train with one doorbell. */
enum departure queue_send(struct queue *queue, struct ibv_ah *to, uint32_t qpn,
                          const struct train *train);
/* Has the next send report when it has finished. */
static inline void queue_want_report(struct queue *queue)
{
    queue->signalled = queue->posted - queue->send_depth;
}
/* Learns which sends have finished. */
void queue_reap(struct queue *queue);

/* Whether packets wait in the batch. It polls for more if none do, and may reuse their buffers. */
bool queue_peek(struct queue *queue);
/* After a successful peek: the next packet's completion, and its bytes, before which lies the GRH.
 * Both are valid until the next peek. */
const struct ibv_wc *queue_take(struct queue *queue, const uint8_t **bytes);

#endif
