/* What is kept for a peer while RDMA is in use. An idle peer costs nothing here. */
#include "ptl_ips/verbs/rdma/state.h"

#include <stdlib.h>

constexpr nsec_t SWEEP_INTERVAL = 2 * SEC;

struct partner *partner_find(const struct rdma *rdma, const struct ptl_link *link)
{
    struct lookup_node *node = lookup_find(&rdma->partner_table, (uintptr_t)link);
    return node ? container_of(node, struct partner, node) : nullptr;
}

struct partner *partner_get(struct rdma *rdma, struct ptl_link *link)
{
    struct partner *partner = partner_find(rdma, link);
    if (partner || !(partner = malloc(sizeof *partner)))
        return partner;
    *partner = (struct partner){ .node.key = (uintptr_t)link, .rdma = rdma };
    list_init(&partner->stalled_link);
    list_init(&partner->uncut_jobs);
    list_init(&partner->cut_jobs);
    list_init(&partner->unplaced_chunks);
    list_init(&partner->exposures);
    question_init(&partner->hang_up, partner);
    lookup_add(&rdma->partner_table, &partner->node);
    list_append(&rdma->partners, &partner->link);
    rdma->sweep_at = earlier(rdma->sweep_at, clock_now() + SWEEP_INTERVAL);
    return partner;
}

static void partner_free(struct partner *partner)
{
    docks_drop(partner, UINT64_MAX);
    lanes_free(partner);
    jobs_free(partner);
    exposures_free(partner);
    question_close(&partner->hang_up);
    lookup_remove(&partner->rdma->partner_table, &partner->node);
    list_remove(&partner->link);
    list_remove(&partner->stalled_link);
    free(partner);
}

void rdma_forget(struct rdma *rdma, struct ptl_link *link)
{
    struct partner *partner = partner_find(rdma, link);
    if (!partner)
        return;
    int cancel = cancel_off();
    partner_free(partner);
    cancel_restore(cancel);
}

static bool is_serving(const struct partner *partner)
{
    for (size_t i = 0; i < MAX_LANES; i++)
        if (partner->docks[i].qp)
            return true;
    return !list_empty(&partner->exposures);
}

static void sweep(struct partner *partner)
{
    bool was_in_use = partner->is_in_use;
    partner->is_in_use = false;
    if (was_in_use || partner->jobs)
        return;
    if (lanes_free(partner))
        question_ask(&partner->hang_up, (struct note){ .type = NOTE_HANG_UP });
    if (!question_is_open(&partner->hang_up) && !is_serving(partner))
        partner_free(partner);
}

void partners_sweep(struct rdma *rdma, nsec_t now)
{
    list_each (link, &rdma->partners)
        sweep(container_of(link, struct partner, link));
    rdma->sweep_at = list_empty(&rdma->partners) ? NEVER : now + SWEEP_INTERVAL;
}
