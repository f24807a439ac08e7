/* Connected queue pairs, at either end of a lane. */
#include "ptl_ips/verbs/rdma/state.h"

enum {
    PSN_MASK = 0xffffff,
    /* Timeouts are 4.096 us times a power of two: from 67 ms, to what the field holds. */
    SHORTEST_TIMEOUT = 14,
    LONGEST_TIMEOUT = 31,
    RETRIES = 6, /* Soft-RoCE takes 7 to mean for ever. */
};

struct ibv_qp *pair_new(struct rdma *rdma, struct track *track, struct ibv_qp_cap *cap)
{
    if (!track_open(track))
        return nullptr;
    struct ibv_qp_init_attr attr = {
        .send_cq = track->cq, .recv_cq = track->cq, .cap = *cap, .qp_type = IBV_QPT_RC
    };
    struct ibv_qp *qp = ibv.create_qp(track->rail->pd, &attr);
    /* A device does not say how much it takes inline, other than by refusing. */
    if (!qp && cap->max_inline_data) {
        cap->max_inline_data = 0;
        return pair_new(rdma, track, cap);
    }
    *cap = attr.cap;
    rdma->counters[RDMA_PAIRS_MADE] += qp != nullptr;
    return qp;
}

void pair_destroy(struct rdma *rdma, struct ibv_qp **qp)
{
    if (!*qp)
        return;
    ibv.destroy_qp(*qp);
    *qp = nullptr;
    rdma->counters[RDMA_PAIRS_DESTROYED]++;
}

struct note_end pair_describe(const struct rdma *rdma, const struct track *track,
                              const struct ibv_qp *qp)
{
    return (struct note_end){
        .port = track->rail->address,
        .qp_number = qp->qp_num,
        .rail = (uint8_t)rail_number(rdma, track),
        .rail_count = (uint8_t)rdma->params.rail_count,
        .ack_delay = track->rail->limits.local_ca_ack_delay,
    };
}

/* The way there and back, plus the time that the peer's device may take to answer. These are
 * exponents, and the sum is rounded to the nearest. */
static uint8_t timeout_of(const struct way *way, const struct note_end *theirs)
{
    size_t travel = way->packet_lifetime + 1U, delay = theirs->ack_delay;
    size_t longer = max_size(travel, delay), shorter = min_size(travel, delay);
    size_t needed = longer + (longer - shorter <= 1);
    return (uint8_t)min_size(max_size(needed, SHORTEST_TIMEOUT), LONGEST_TIMEOUT);
}

bool pair_connect(struct ibv_qp *qp, const struct track *track, const struct way *way,
                  const struct note_end *theirs, bool is_dock)
{
    static const struct {
        enum ibv_qp_state state;
        int mask;
    } steps[] = {
        { IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS },
        { IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                           IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER },
        { IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT |
                           IBV_QP_RNR_RETRY | IBV_QP_TIMEOUT },
    };
    /* Nothing here consumes a receive, so what concerns RNR stays zero. */
    struct ibv_qp_attr attr = {
        .pkey_index = way->pkey_index,
        .port_num = track->rail->port,
        .qp_access_flags = is_dock ? IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE : 0,
        .ah_attr = way->ah,
        .path_mtu = (enum ibv_mtu)theirs->mtu,
        .dest_qp_num = theirs->qp_number,
        .rq_psn = theirs->first_psn & PSN_MASK,
        .sq_psn = theirs->first_psn & PSN_MASK,
        .max_dest_rd_atomic = is_dock ? theirs->reads : 1,
        .max_rd_atomic = is_dock ? 1 : theirs->reads,
        .retry_cnt = RETRIES,
        .timeout = timeout_of(way, theirs),
    };
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        attr.qp_state = steps[i].state;
        if (ibv.modify_qp(qp, &attr, IBV_QP_STATE | steps[i].mask) != 0)
            return false;
    }
    return true;
}
