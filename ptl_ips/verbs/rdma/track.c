/* A rail's completion queue, and registration with its device. */
#include "ptl_ips/verbs/rdma/state.h"

enum {
    MOST_CHUNKS = 1024,
    /* A write and the read behind it both complete if their queue pair fails. */
    ENTRIES_PER_CHUNK = 2,
    BATCH = 32,
};

bool rail_has_rdma(const struct rail *rail)
{
    return rail->max_message >= LARGEST_PIECE && rail->limits.max_qp_rd_atom > 0 &&
           rail->limits.max_qp_init_rd_atom > 0 && rail->limits.max_qp_wr >= ENTRIES_PER_CHUNK &&
           rail->limits.max_cqe >= ENTRIES_PER_CHUNK;
}

bool track_is_usable(const struct track *track)
{
    return track->rail->is_up && !track->broken && rail_has_rdma(track->rail);
}

bool track_arm(struct track *track)
{
    return !track->cq || track->broken || cq_arm(track->cq);
}

bool track_open(struct track *track)
{
    if (track->cq)
        return true;
    const struct rail *rail = track->rail;
    track->capacity =
        (unsigned)min_size(MOST_CHUNKS, (size_t)rail->limits.max_cqe / ENTRIES_PER_CHUNK);
    track->cq = ibv.create_cq(rail->context, (int)(track->capacity * ENTRIES_PER_CHUNK),
                              &track->is_armed, rail->channel, 0);
    /* A thread may be asleep already. */
    track_arm(track);
    return track->cq;
}

void track_close(struct track *track)
{
    bounce_close(&track->bounce);
    if (track->cq)
        ibv.destroy_cq(track->cq);
}

int track_reap(struct rdma *rdma, struct track *track)
{
    if (!track->load || track->broken)
        return 0;
    struct ibv_wc completions[BATCH];
    int count = ibv_poll_cq(track->cq, BATCH, completions);
    if (count < 0) {
        track->broken = true;
        lanes_break(rdma, track, nullptr);
        return 1;
    }
    /* Some devices purge the entries of a queue pair that is destroyed, and some leave them. */
    unsigned freed = count < BATCH ? track->orphans : 0;
    track->load -= freed;
    track->orphans -= freed;
    rdma->counters[RDMA_COMPLETIONS] += (unsigned)count;
    for (int i = 0; i < count; i++) {
        struct lookup_node *node = lookup_find(&rdma->lane_table, completions[i].wr_id);
        if (node)
            lane_on_completion(container_of(node, struct lane, node), completions[i].status);
    }
    return count + (freed > 0);
}

struct ibv_mr *track_register(struct rdma *rdma, const struct track *track, void *base, size_t size,
                              uint64_t address, int access)
{
    const struct rail *rail = track->rail;
    struct ibv_mr *mr = rdma->params.may_pin && size <= rail->limits.max_mr_size
                            ? ibv.reg_mr_iova(rail->pd, base, size, address, access)
                            : nullptr;
    rdma->counters[mr ? RDMA_REGISTRATIONS : RDMA_REGISTRATIONS_REFUSED]++;
    return mr;
}

void track_deregister(struct ibv_mr **mr)
{
    if (*mr)
        ibv.dereg_mr(*mr);
    *mr = nullptr;
}
