/* The calling end of a lane. A partner has one for each rail and, with an LMC, for several paths.
 *
 * Notes may take another rail than the lane itself. So a lane proves that it works before it is
 * given a chunk, and a rail that stays cut delays a transfer only once. */
#include "ptl_ips/verbs/rdma/state.h"

#include <stdlib.h>
#include <sys/random.h>

enum { DEPTH = 128, INLINE_SIZE = 64, MOST_READS = 16, MOST_PATHS = 4, MOST_DOUBLINGS = 6 };

constexpr nsec_t FIRST_REST = 500 * MSEC;

/* ---- Ending ---- */

static void unplace_all(struct list *chunks, bool as_failed)
{
    list_each (link, chunks) {
        struct chunk *chunk = container_of(link, struct chunk, link);
        chunk_unplace(chunk);
        if (as_failed)
            job_end_chunk(chunk, false);
    }
}

static void take_down(struct lane *lane, bool fail_chunks)
{
    if (lane->state == LANE_DOWN)
        return;
    struct rdma *rdma = lane->partner->rdma;
    pair_destroy(rdma, &lane->qp);
    rdma->lanes--;
    question_close(&lane->call);
    lookup_remove(&rdma->lane_table, &lane->node);
    /* Unplacing gives back the chunks' load, but their completions may have been queued. */
    lane->track->load += lane->load;
    lane->track->orphans += lane->load + (lane->state == LANE_PROVING);
    lane->state = LANE_DOWN;
    unplace_all(&lane->posted, fail_chunks);
    unplace_all(&lane->asking, false);
    jobs_stall(lane->partner);
}

static void rest(struct lane *lane)
{
    lane->retry_at = clock_now() + (FIRST_REST << min_size(lane->failures++, MOST_DOUBLINGS));
    take_down(lane, false);
}

void lane_break(struct lane *lane)
{
    lane->partner->rdma->counters[RDMA_LANES_BROKEN]++;
    rest(lane);
}

void lanes_break(struct rdma *rdma, const struct track *track, const struct ibv_qp *qp)
{
    list_each (link, &rdma->partners) {
        for (size_t i = 0; i < MAX_LANES; i++) {
            struct lane *lane = container_of(link, struct partner, link)->lanes[i];
            if (lane && lane->qp && lane->track == track && (!qp || lane->qp == qp))
                lane_break(lane);
        }
    }
}

bool lanes_free(struct partner *partner)
{
    bool had_any = false;
    for (size_t i = 0; i < MAX_LANES; i++) {
        if (!partner->lanes[i])
            continue;
        had_any = true;
        take_down(partner->lanes[i], false);
        free(partner->lanes[i]);
        partner->lanes[i] = nullptr;
    }
    return had_any;
}

/* ---- Calling ---- */

static struct lane *lane_new(struct partner *partner, struct track *track)
{
    struct lane *lane = malloc(sizeof *lane);
    if (!lane)
        return nullptr;
    *lane = (struct lane){ .partner = partner, .track = track };
    list_init(&lane->posted);
    list_init(&lane->asking);
    question_init(&lane->call, partner);
    return lane;
}

static void call(struct lane *lane, size_t number, bool is_spare)
{
    struct rdma *rdma = lane->partner->rdma;
    const struct rail *rail = lane->track->rail;
    uint32_t depth = (uint32_t)min_size(DEPTH, (size_t)rail->limits.max_qp_wr), psn;
    struct ibv_qp_cap cap = { depth, 1, 1, 1, INLINE_SIZE };
    /* A stray packet for an earlier queue pair of the same number must not fit. */
    if (getrandom(&psn, sizeof psn, 0) < 0 || !(lane->qp = pair_new(rdma, lane->track, &cap))) {
        rest(lane);
        return;
    }
    rdma->lanes++;
    lane->state = LANE_CALLING;
    lane->capacity = depth;
    lane->inline_size = cap.max_inline_data;

    struct note note = { .type = NOTE_CALL, .end = pair_describe(rdma, lane->track, lane->qp) };
    note.end.first_psn = psn;
    note.end.lane = (uint8_t)number;
    note.end.choice = (uint8_t)(number / rdma->params.rail_count);
    note.end.is_spare = is_spare;
    note.end.mtu = rail->address.mtu;
    note.end.reads = (uint8_t)min_size(MOST_READS, (size_t)rail->limits.max_qp_init_rd_atom);
    question_ask(&lane->call, note);
    lane->node.key = lane->call.note.serial;
    lookup_add(&rdma->lane_table, &lane->node);
}

bool lane_is_promising(const struct lane *lane)
{
    return lane->state == LANE_READY || (lane->state != LANE_DOWN && !lane->failures);
}

static bool may_call(const struct partner *partner, size_t number, bool is_spare)
{
    const struct rdma *rdma = partner->rdma;
    const struct track *track = &rdma->tracks[number % rdma->params.rail_count];
    const struct lane *lane = partner->lanes[number];
    size_t paths = min_size(MOST_PATHS, (size_t)1 << track->rail->address.lmc);
    return number / rdma->params.rail_count < paths && track_is_usable(track) &&
           pairs_have_room(rdma, rdma->lanes, is_spare) &&
           (!lane || (lane->state == LANE_DOWN && clock_coarse() >= lane->retry_at));
}

void lanes_call(struct partner *partner, bool all)
{
    struct rdma *rdma = partner->rdma;
    bool has_one = false;
    for (size_t i = 0; i < MAX_LANES && (all || !has_one); i++) {
        struct lane **lane = &partner->lanes[i];
        if (may_call(partner, i, has_one)) {
            if (!*lane)
                *lane = lane_new(partner, &rdma->tracks[i % rdma->params.rail_count]);
            if (*lane)
                call(*lane, i, has_one);
        }
        has_one |= *lane && lane_is_promising(*lane);
    }
}

static bool agrees(const struct note_end *ours, const struct note_end *theirs,
                   const struct way *way)
{
    return theirs->rail < MAX_RAILS && theirs->mtu <= way->mtu && theirs->reads &&
           theirs->reads <= ours->reads;
}

/* An access of no bytes needs no key. */
static bool post_proof(struct lane *lane)
{
    struct ibv_send_wr *bad, proof = { .wr_id = lane->node.key,
                                       .opcode = IBV_WR_RDMA_WRITE,
                                       .send_flags = IBV_SEND_SIGNALED };
    lane->partner->rdma->counters[RDMA_DOORBELLS]++;
    return ibv_post_send(lane->qp, &proof, &bad) == 0;
}

/* While the call stays open, it is repeated and this comes again. */
void lane_on_answer(struct lane *lane, const struct note_end *answer)
{
    struct rdma *rdma = lane->partner->rdma;
    struct track *track = lane->track;
    const struct note_end *ours = &lane->call.note.end;
    struct note_end theirs = *answer;
    theirs.first_psn = ours->first_psn;
    struct way way;
    enum way_state state = theirs.qp_number
                               ? verbs_find_way(rdma->params.verbs, rail_number(rdma, track),
                                                &theirs.port, ours->choice, &way)
                               : WAY_NONE;
    if (state == WAY_PENDING || (state == WAY_READY && track->load >= track->capacity))
        return;
    if (state == WAY_NONE || !agrees(ours, &theirs, &way) ||
        !pair_connect(lane->qp, track, &way, &theirs, false) || !post_proof(lane)) {
        rest(lane);
        return;
    }
    question_close(&lane->call);
    track->load++;
    lane->state = LANE_PROVING;
    lane->their_rail = theirs.rail;
    /* A write that one device has acknowledged may not have reached memory when a frame comes in
     * by another. A read through the same device pushes it there. */
    lane->reads_back = theirs.rail_count > 1;
    lane->capacity /= lane->reads_back ? 2 : 1;
}

/* ---- Completions ---- */

/* Whether a key or a buffer is at fault, and not the way. */
static bool is_refusal(enum ibv_wc_status status)
{
    return status == IBV_WC_REM_ACCESS_ERR || status == IBV_WC_LOC_PROT_ERR;
}

void lane_on_completion(struct lane *lane, enum ibv_wc_status status)
{
    if (unlikely(status != IBV_WC_SUCCESS)) {
        /* The chunks behind a refused one are likely to have the same key, and each would cost
         * another queue pair. */
        if (lane->state == LANE_READY && is_refusal(status))
            take_down(lane, true);
        else
            lane_break(lane);
    } else if (unlikely(lane->state == LANE_PROVING)) {
        lane->track->load--;
        lane->state = LANE_READY;
    } else {
        lane->failures = 0;
        chunk_on_completion(container_of(lane->posted.next, struct chunk, link));
    }
}
