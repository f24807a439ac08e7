#include "ptl_ips/verbs/queue.h"

#include "base/cancel.h"
#include "ptl_ips/verbs/buffers.h"
#include "ptl_ips/wire.h"
#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    Q_KEY = 0x534b5541, /* "SKUA". A key with the top bit set would need privilege. */
    MELLANOX = 0x02c9,
    MOST_RECEIVES = 1024,
    LEAST_RECEIVES = 8,
    LEAST_SENDS = 4,
    MOST_INLINE = 256,
    RECEIVES_PER_POST = 64,
};

struct receive {
    struct ibv_recv_wr request;
    struct ibv_sge part;
};

/* A line comes before each slot, and the GRH lies at its end. Receives follow the sends. */
static uint8_t *slot(const struct queue *queue, size_t index)
{
    return (uint8_t *)queue->buffers->addr + index * (CACHE_LINE + queue->mtu) + CACHE_LINE;
}

static size_t buffer_size(const struct queue *queue)
{
    return (queue->send_depth + queue->receive_depth) * (CACHE_LINE + queue->mtu);
}

/* ---- Sending ---- */

void queue_reap(struct queue *queue)
{
    struct ibv_wc done[QUEUE_BATCH];
    int count = ibv_poll_cq(queue->send_cq, QUEUE_BATCH, done);
    queue->broken |= count < 0;
    for (int i = 0; i < count; i++) {
        queue->broken |= done[i].status != IBV_WC_SUCCESS;
        queue->finished = done[i].wr_id + 1;
        queue->counters[SEND_COMPLETIONS]++;
    }
}

static void address(struct queue *queue, struct ibv_send_wr *request, struct ibv_ah *to,
                    uint32_t qpn)
{
    request->wr_id = queue->posted++;
    request->wr.ud.ah = to;
    request->wr.ud.remote_qpn = qpn;
}

static void load_inline(struct queue *queue, struct ibv_send_wr *request,
                        const struct train *packet)
{
    for (size_t i = 0; i < INLINE_PARTS && i < packet->part_count; i++) {
        request->sg_list[i].addr = (uintptr_t)packet->parts[i].iov_base;
        request->sg_list[i].length = (uint32_t)packet->parts[i].iov_len;
    }
    request->num_sge = (int)packet->part_count;
    request->send_flags = IBV_SEND_INLINE;
    queue->counters[INLINE_SENDS]++;
}

/* Returns the part that follows the packet. */
static const struct iovec *load_copy(struct queue *queue, struct ibv_send_wr *request,
                                     const struct iovec *part, size_t size)
{
    uint8_t *copy = slot(queue, request->wr_id & (queue->send_depth - 1));
    request->sg_list[0] = (struct ibv_sge){ (uintptr_t)copy, (uint32_t)size, queue->buffers->lkey };
    request->num_sge = 1;
    request->send_flags = size <= queue->max_inline ? IBV_SEND_INLINE : 0;
    queue->counters[INLINE_SENDS] += size <= queue->max_inline;
    for (const uint8_t *end = copy + size; copy < end; copy += part++->iov_len)
        memcpy(copy, part->iov_base, part->iov_len);
    return part;
}

/* Some devices take work through a system call, which is a cancellation point. */
static enum departure post(struct queue *queue, struct ibv_send_wr *last)
{
    last->next = nullptr;
    if (queue->posted - queue->signalled >= queue->send_depth / 4) {
        last->send_flags |= IBV_SEND_SIGNALED;
        queue->signalled = queue->posted;
    }
    struct ibv_send_wr *refused;
    bool may_enter_kernel = queue->rail->limits.vendor_id != MELLANOX;
    int cancel = may_enter_kernel ? cancel_off() : 0;
    queue->broken = ibv_post_send(queue->qp, queue->sends, &refused) != 0;
    if (may_enter_kernel)
        cancel_restore(cancel);
    queue->counters[DOORBELLS]++;
    return DEPARTED;
}

static bool has_room(const struct queue *queue, size_t count)
{
    return queue->posted + count - queue->finished <= queue->send_depth;
}

static OUTLINE enum departure send_copies(struct queue *queue, struct ibv_ah *to, uint32_t qpn,
                                          const struct train *train)
{
    /* Up to a quarter of the queue never reports, so the rest of a longer train is lost. */
    size_t left = train->size, count = 1;
    if (left > train->packet_size)
        count = min_size((left - 1) / train->packet_size + 1, queue->send_depth * 3 / 4);
    if (!has_room(queue, count))
        queue_reap(queue);
    if (queue->broken || !has_room(queue, count))
        return queue->broken ? DEPARTED : LINK_BUSY;

    const struct iovec *part = train->parts;
    for (struct ibv_send_wr *request = queue->sends; request < queue->sends + count; request++) {
        size_t size = min_size(left, train->packet_size);
        address(queue, request, to, qpn);
        part = load_copy(queue, request, part, size);
        request->next = request + 1;
        left -= size;
    }
    return post(queue, &queue->sends[count - 1]);
}

enum departure queue_send(struct queue *queue, struct ibv_ah *to, uint32_t qpn,
                          const struct train *train)
{
    if (train->size > queue->max_inline || train->part_count > queue->max_parts || queue->broken ||
        !has_room(queue, 1))
        return send_copies(queue, to, qpn, train);
    static_assert((size_t)MOST_INLINE <= WIRE_MIN_PACKET, "such a train is one packet");
    address(queue, queue->sends, to, qpn);
    load_inline(queue, queue->sends, train);
    return post(queue, queue->sends);
}

/* ---- Receiving ---- */

static void spend(struct queue *queue, size_t index)
{
    struct ibv_recv_wr *request = &queue->receives[index].request;
    request->next = queue->spent;
    queue->spent = request;
    queue->spent_count++;
}

static OUTLINE void post_receives(struct queue *queue)
{
    struct ibv_recv_wr *refused;
    int cancel = cancel_off();
    queue->broken |= ibv_post_recv(queue->qp, queue->spent, &refused) != 0;
    cancel_restore(cancel);
    queue->spent = nullptr;
    queue->spent_count = 0;
}

bool queue_peek(struct queue *queue)
{
    if (queue->next < queue->count)
        return true;
    if (queue->spent_count >= min_size(queue->receive_depth / 4, RECEIVES_PER_POST))
        post_receives(queue);
    int count = ibv_poll_cq(queue->receive_cq, QUEUE_BATCH, queue->batch);
    if (!count)
        return false;
    queue->next = queue->count = 0;
    /* Once one has failed, the rest are being flushed. */
    while ((int)queue->count < count && queue->batch[queue->count].status == IBV_WC_SUCCESS)
        queue->count++;
    queue->broken |= (int)queue->count != count;
    return queue->count;
}

const struct ibv_wc *queue_take(struct queue *queue, const uint8_t **bytes)
{
    const struct ibv_wc *done = &queue->batch[queue->next++];
    *bytes = slot(queue, queue->send_depth + done->wr_id);
    spend(queue, done->wr_id);
    return done;
}

/* ---- Opening and closing ---- */

static bool move(struct queue *queue, enum ibv_qp_state state, int fields)
{
    struct ibv_qp_attr attr = { .qp_state = state,
                                .qkey = Q_KEY,
                                .pkey_index = queue->rail->pkey_index,
                                .port_num = queue->rail->port };
    return !(errno = ibv.modify_qp(queue->qp, &attr, IBV_QP_STATE | fields));
}

static bool start(struct queue *queue)
{
    queue->finished = queue->signalled = queue->posted;
    queue->next = queue->count = queue->spent_count = 0;
    queue->spent = nullptr;
    queue->broken = !move(queue, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
    if (queue->broken)
        return false;
    for (size_t i = 0; i < queue->receive_depth; i++)
        spend(queue, i);
    post_receives(queue);
    queue->broken |= !move(queue, IBV_QPS_RTR, 0) || !move(queue, IBV_QPS_RTS, IBV_QP_SQ_PSN);
    return !queue->broken;
}

void queue_restart(struct queue *queue)
{
    queue->broken = true;
    queue->counters[QUEUE_RESTARTS]++;
    if (!move(queue, IBV_QPS_RESET, 0))
        return;
    while (ibv_poll_cq(queue->send_cq, QUEUE_BATCH, queue->batch) > 0 ||
           ibv_poll_cq(queue->receive_cq, QUEUE_BATCH, queue->batch) > 0)
        continue;
    start(queue);
}

static bool make_buffers(struct queue *queue)
{
    size_t size = buffer_size(queue);
    queue->receives = calloc(queue->receive_depth, sizeof *queue->receives);
    if (!queue->receives)
        return fail(false, "out of memory");
    queue->buffers = buffers_new(queue->rail, size);
    if (!queue->buffers)
        return fail(false, "cannot register %zu KiB: %m; raise ulimit -l", size / KIB);
    for (size_t i = 0; i < queue->receive_depth; i++) {
        struct receive *receive = &queue->receives[i];
        receive->part = (struct ibv_sge){ (uintptr_t)slot(queue, queue->send_depth + i) - GRH_SIZE,
                                          (uint32_t)(GRH_SIZE + queue->mtu), queue->buffers->lkey };
        receive->request = (struct ibv_recv_wr){ i, nullptr, &receive->part, 1 };
    }
    for (size_t i = 0; i < TRAIN_MAX_PACKETS; i++)
        queue->sends[i] = (struct ibv_send_wr){ .sg_list = queue->send_parts[i],
                                                .opcode = IBV_WR_SEND,
                                                .wr.ud.remote_qkey = Q_KEY };
    return true;
}

/* No query tells how much may be inline, so it is found by trying. Each completion queue has room
 * for every request, as all of them report when the queue pair fails. */
static bool make_pair(struct queue *queue)
{
    const struct rail *rail = queue->rail;
    queue->send_cq = ibv.create_cq(rail->context, (int)queue->send_depth, nullptr, nullptr, 0);
    if (queue->send_cq)
        queue->receive_cq = ibv.create_cq(rail->context, (int)queue->receive_depth,
                                          &queue->is_armed, rail->channel, 0);
    if (!queue->receive_cq)
        return fail(false, "cannot make a completion queue: %m");
    queue->max_parts = rail->limits.max_sge >= INLINE_PARTS ? INLINE_PARTS : 1;
    for (unsigned wanted = MOST_INLINE;; wanted = wanted > CACHE_LINE ? wanted / 2 : 0) {
        struct ibv_qp_init_attr attr = {
            .send_cq = queue->send_cq,
            .recv_cq = queue->receive_cq,
            .cap = { queue->send_depth, queue->receive_depth, queue->max_parts, 1, wanted },
            .qp_type = IBV_QPT_UD,
        };
        queue->qp = ibv.create_qp(rail->pd, &attr);
        queue->max_inline = (unsigned)min_size(attr.cap.max_inline_data, MOST_INLINE);
        if (queue->qp || !wanted)
            return queue->qp || fail(false, "cannot make a UD queue pair: %m");
    }
}

bool queue_open(struct queue *queue, const struct rail *rail, size_t mtu, size_t budget)
{
    size_t most = min_size((size_t)rail->limits.max_qp_wr, (size_t)rail->limits.max_cqe);
    explain("its queues hold only %zu requests", most);
    for (unsigned depth = MOST_RECEIVES; depth >= LEAST_RECEIVES; depth /= 2) {
        *queue = (struct queue){ .rail = rail,
                                 .mtu = mtu,
                                 .receive_depth = depth,
                                 .send_depth = (unsigned)max_size(depth / 4, LEAST_SENDS) };
        if (depth > most || (buffer_size(queue) > budget && depth > LEAST_RECEIVES))
            continue;
        if (make_buffers(queue) && make_pair(queue) &&
            (start(queue) || fail(false, "cannot start a UD queue pair: %m")))
            return true;
        queue_close(queue);
    }
    return false;
}

void queue_close(struct queue *queue)
{
    if (queue->qp)
        ibv.destroy_qp(queue->qp);
    if (queue->send_cq)
        ibv.destroy_cq(queue->send_cq);
    if (queue->receive_cq)
        ibv.destroy_cq(queue->receive_cq);
    buffers_free(queue->buffers);
    free(queue->receives);
    *queue = (struct queue){};
}
