/* One work request: its lane, its memory at this end, and its key at the other. */
#include "ptl_ips/verbs/rdma/state.h"

/* On one lane: one that travels, one ready behind it, and one that is being registered. */
enum { MOST_LARGE_CHUNKS = 3 };

static char *local_part(const struct chunk *chunk)
{
    return chunk->job->local + chunk->at;
}

static bool goes_inline(const struct chunk *chunk, const struct lane *lane)
{
    return chunk->job->is_write && chunk->size <= lane->inline_size;
}

/* 0 if the key does not hold one for this chunk and lane. */
static uint32_t known_rkey(const struct chunk *chunk, const struct lane *lane)
{
    const struct key *key = &chunk->job->key;
    if (!key_is_in_pieces(key))
        return key->rkeys[lane->their_rail];
    return !chunk->at && !chunk->has_asked && lane->their_rail == key->first_rail ? key->first_rkey
                                                                                  : 0;
}

/* ---- Choosing a lane ---- */

static bool is_large(const struct rdma_job *job)
{
    return job->size >= WORTH_PINNING;
}

static bool could_carry(const struct lane *lane, const struct chunk *chunk)
{
    return lane->state == LANE_READY &&
           (known_rkey(chunk, lane) || key_is_in_pieces(&chunk->job->key));
}

static bool has_room(const struct lane *lane, const struct chunk *chunk)
{
    const struct track *track = lane->track;
    if (lane->load >= lane->capacity || track->load >= track->capacity)
        return false;
    if (is_large(chunk->job))
        return lane->load < MOST_LARGE_CHUNKS;
    if (!chunk->job->bounces || goes_inline(chunk, lane))
        return true;
    /* A peer that has died holds its slots until the lane times out. */
    return lane->load < BOUNCE_SLOTS / 2 && (track->bounce.free || !track->bounce.mr);
}

static bool is_better(const struct lane *lane, const struct lane *than, const struct chunk *chunk)
{
    bool is_known = known_rkey(chunk, lane), other_is_known = known_rkey(chunk, than);
    if (is_known != other_is_known)
        return is_known;
    return is_large(chunk->job) && lane->load < than->load;
}

/* Small jobs keep to the nearest rail. Large ones spread, and equal lanes take turns. */
static struct lane *choose_lane(const struct chunk *chunk)
{
    struct partner *partner = chunk->job->partner;
    unsigned first = is_large(chunk->job) ? partner->last_lane + 1 : 0;
    struct lane *best = nullptr;
    for (unsigned i = 0; i < MAX_LANES; i++) {
        struct lane *lane = partner->lanes[(first + i) % MAX_LANES];
        if (lane && could_carry(lane, chunk) && (!best || is_better(lane, best, chunk)))
            best = lane;
    }
    return best;
}

static bool expects_a_lane(const struct partner *partner)
{
    for (size_t i = 0; i < MAX_LANES; i++) {
        const struct lane *lane = partner->lanes[i];
        if (lane && lane->state != LANE_READY && lane_is_promising(lane))
            return true;
    }
    return false;
}

/* ---- Posting ---- */

static bool reach_memory(struct chunk *chunk)
{
    const struct rdma_job *job = chunk->job;
    struct rdma *rdma = job->partner->rdma;
    struct track *track = chunk->lane->track;
    char *local = local_part(chunk);
    if (job->is_write && chunk->lane->reads_back && !bounce_open(rdma, track))
        return false;
    if (goes_inline(chunk, chunk->lane))
        return true;

    const struct ibv_mr *mr = nullptr;
    if (!job->bounces) {
        mr = region_cover(rdma, track, local, chunk->size);
        int access = job->is_write ? 0 : IBV_ACCESS_LOCAL_WRITE;
        if (!mr && (chunk->pin = pin_take(rdma, track, local, chunk->size, access)))
            mr = chunk->pin->mr;
    } else if (bounce_open(rdma, track)) {
        mr = track->bounce.mr;
        chunk->bounce = bounce_take(&track->bounce);
        if (job->is_write)
            memcpy(chunk->bounce, local, chunk->size);
    }
    chunk->lkey = mr ? mr->lkey : 0;
    return mr;
}

static void post(struct chunk *chunk, uint32_t rkey)
{
    const struct rdma_job *job = chunk->job;
    struct lane *lane = chunk->lane;
    uint64_t remote = (job->key.address & ~KEY_IN_PIECES) + job->offset + chunk->at;
    struct ibv_sge bin, part = { (uintptr_t)(chunk->bounce ? chunk->bounce : local_part(chunk)),
                                 (uint32_t)chunk->size, chunk->lkey };
    struct ibv_send_wr *bad, read_back,
        request = {
            .wr_id = lane->node.key,
            .sg_list = &part,
            .num_sge = 1,
            .opcode = job->is_write ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ,
            .send_flags = IBV_SEND_SIGNALED,
            .wr.rdma = { remote, rkey },
        };
    if (job->is_write && lane->reads_back) {
        const struct bounce *bounce = &lane->track->bounce;
        bin = (struct ibv_sge){ (uintptr_t)bounce_bin(bounce), 1, bounce->mr->lkey };
        read_back = request;
        read_back.opcode = IBV_WR_RDMA_READ;
        read_back.sg_list = &bin;
        read_back.wr.rdma.remote_addr += chunk->size - 1;
        request.send_flags = 0;
        request.next = &read_back;
    }
    if (goes_inline(chunk, lane))
        request.send_flags |= IBV_SEND_INLINE;

    list_remove(&chunk->link);
    list_append(&lane->posted, &chunk->link);
    job->partner->rdma->counters[RDMA_DOORBELLS]++;
    if (unlikely(ibv_post_send(lane->qp, &request, &bad) != 0))
        lane_break(lane);
}

static void ask_for_piece(struct chunk *chunk)
{
    const struct rdma_job *job = chunk->job;
    struct note_piece piece = { .exposure = job->key.exposure,
                                .number = chunk->at / job->stride,
                                .oldest = job_oldest_byte(job) / job->stride,
                                .rail = chunk->lane->their_rail };
    chunk->has_asked = true;
    question_ask(&chunk->ask, (struct note){ .type = NOTE_PIECE, .piece = piece });
}

static void abandon(struct chunk *chunk)
{
    chunk_unplace(chunk);
    job_end_chunk(chunk, false);
}

static void board(struct chunk *chunk, struct lane *lane)
{
    chunk->lane = lane;
    lane->load++;
    lane->track->load++;
    lane->partner->last_lane = lane->call.note.end.lane;
    list_remove(&chunk->link);
    list_append(&lane->asking, &chunk->link);
    uint32_t rkey = known_rkey(chunk, lane);
    /* First, so that both ends register at the same time. */
    if (!rkey)
        ask_for_piece(chunk);
    if (!reach_memory(chunk))
        abandon(chunk);
    else if (rkey)
        post(chunk, rkey);
}

bool chunk_place(struct chunk *chunk)
{
    struct rdma_job *job = chunk->job;
    if (!job->failed) {
        lanes_call(job->partner, is_large(job));
        struct lane *lane = choose_lane(chunk);
        if (lane && has_room(lane, chunk)) {
            board(chunk, lane);
            return true;
        }
        if (lane || expects_a_lane(job->partner))
            return false;
    }
    job_end_chunk(chunk, false);
    return true;
}

void chunk_on_answer(struct chunk *chunk, uint32_t rkey)
{
    question_close(&chunk->ask);
    if (rkey)
        post(chunk, rkey);
    else
        abandon(chunk);
}

/* ---- Finishing ---- */

static void leave_lane(struct chunk *chunk)
{
    struct lane *lane = chunk->lane;
    lane->load--;
    lane->track->load--;
    pin_drop(lane->partner->rdma, &chunk->pin);
    if (chunk->bounce)
        bounce_return(&lane->track->bounce, chunk->bounce);
    chunk->bounce = nullptr;
    chunk->lane = nullptr;
}

void chunk_unplace(struct chunk *chunk)
{
    question_close(&chunk->ask);
    leave_lane(chunk);
    list_remove(&chunk->link);
    list_append(&chunk->job->partner->unplaced_chunks, &chunk->link);
}

void chunk_on_completion(struct chunk *chunk)
{
    const struct rdma_job *job = chunk->job;
    struct rdma *rdma = job->partner->rdma;
    if (chunk->bounce && !job->is_write)
        memcpy(local_part(chunk), chunk->bounce, chunk->size);
    rdma->counters[job->is_write ? RDMA_WRITE_BYTES : RDMA_READ_BYTES] += chunk->size;
    rdma->counters[RDMA_BOUNCED_BYTES] += chunk->bounce ? chunk->size : 0;
    rdma->counters[RDMA_RAIL_BYTES + rail_number(rdma, chunk->lane->track)] += chunk->size;
    leave_lane(chunk);
    job_end_chunk(chunk, true);
}
