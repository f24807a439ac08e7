/* The state that the files of RDMA share.
 *
 * A read or write is a job, which is cut into chunks. Each chunk travels on a lane: a connected
 * queue pair that only its caller posts to. The far end of a lane is a dock. */
#ifndef PTL_IPS_VERBS_RDMA_STATE_H
#define PTL_IPS_VERBS_RDMA_STATE_H

#include "base/cancel.h"
#include "base/list.h"
#include "base/pool.h"
#include "ptl_ips/lookup.h"
#include "ptl_ips/verbs/rdma/note.h"

enum {
    /* Below this size, copying a buffer is taken to be cheaper than registering it for one use. */
    WORTH_PINNING = 256 * KIB,
    LARGEST_PIECE = 4 * MIB,
    BOUNCE_SIZE = 16 * KIB,
    BOUNCE_SLOTS = 64,
};

enum rdma_counter {
    RDMA_READ_BYTES,
    RDMA_WRITE_BYTES,
    RDMA_BOUNCED_BYTES,
    RDMA_RAIL_BYTES, /* One for each rail. */
    RDMA_DOORBELLS = RDMA_RAIL_BYTES + MAX_RAILS,
    RDMA_COMPLETIONS,
    RDMA_REGISTRATIONS,
    RDMA_REGISTRATIONS_REFUSED,
    RDMA_PAIRS_MADE,
    RDMA_PAIRS_DESTROYED,
    RDMA_LANES_BROKEN,
    RDMA_FAILURES,
    RDMA_COUNTERS
};

/* Registered memory that small transfers are copied through. */
struct bounce {
    struct ibv_mr *mr;
    uint64_t free;   /* A bit for each slot. */
    nsec_t retry_at; /* After a refusal to register it. */
};

/* Our part of a rail. It holds nothing until it is used. */
struct track {
    const struct rail *rail;
    struct ibv_cq *cq;
    unsigned capacity, load; /* In chunks. */
    unsigned orphans;        /* Load of lanes that are gone, which may still be in the queue. */
    bool is_armed, broken;
    struct bounce bounce;
};

struct rdma {
    struct rdma_params params;
    struct track tracks[MAX_RAILS];
    size_t most_pairs;    /* Of lanes, and of docks. */
    size_t lanes, docks;  /* Those that have a queue pair. */
    size_t largest_piece; /* A window of them fits under the limit on locked memory. */
    uint64_t serial;
    struct list partners, stalled, questions, ended_jobs;
    struct lookup partner_table, question_table, lane_table, exposure_table, region_table;
    struct lookup pin_table;
    void *region_tree;
    struct list overlapping_regions;
    nsec_t repeat_at, sweep_at;
    struct pool job_pool, chunk_pool, pin_pool;
    uint64_t counters[RDMA_COUNTERS];
};

struct pin {
    struct lookup_node node;
    struct ibv_mr *mr;
    int access;
    size_t users;
};

struct question {
    struct lookup_node node; /* By serial. */
    struct list link;        /* In rdma->questions while it is open. */
    struct partner *partner;
    nsec_t asked_at, patience;
    struct note note;
};

struct dock {
    struct ibv_qp *qp;
    uint64_t serial; /* Of the call. */
    struct note_end end;
};

/* A peer with which RDMA has lately been used. */
struct partner {
    struct lookup_node node; /* By link. */
    struct list link, stalled_link;
    struct rdma *rdma;
    struct lane *lanes[MAX_LANES];
    struct dock docks[MAX_LANES];
    size_t jobs; /* Also those that have ended, until the engine knows. */
    struct list uncut_jobs, cut_jobs;
    struct list unplaced_chunks;
    struct list exposures;
    unsigned last_lane, last_dock; /* For taking turns. */
    bool is_in_use;                /* It has had a job since the last sweep. */
    struct question hang_up;
};

enum lane_state {
    LANE_DOWN, /* It has no queue pair. */
    LANE_CALLING,
    LANE_PROVING, /* An empty write is on its way. */
    LANE_READY,
};

struct lane {
    struct lookup_node node; /* By the id of its work requests, which is new with each call. */
    struct partner *partner;
    struct track *track;
    struct ibv_qp *qp;
    enum lane_state state;
    unsigned failures; /* Since it last carried anything. */
    nsec_t retry_at;
    unsigned their_rail;
    bool reads_back;         /* Each write is followed by a read. */
    unsigned capacity, load; /* In chunks. */
    size_t inline_size;
    struct list posted, asking; /* Chunks. */
    struct question call;
};

struct rdma_job {
    struct list link; /* In its partner's uncut_jobs or cut_jobs, or in ended_jobs. */
    struct partner *partner;
    struct ptl_op *op;
    struct key key;
    char *local;
    size_t offset, size;
    size_t stride, cut; /* The size of its chunks, and where the next one starts. */
    struct list chunks; /* Those that are unfinished, in order. */
    bool is_write, bounces, failed, ended;
};

struct chunk {
    struct list job_link;
    struct list link; /* In its lane's posted or asking, or in unplaced_chunks. */
    struct rdma_job *job;
    struct lane *lane;
    size_t at, size;
    uint32_t lkey;
    bool has_asked;  /* Then the key that came with the first piece is void. */
    struct pin *pin; /* If its memory is in no region. */
    char *bounce;
    struct question ask;
};

static inline struct ptl_link *link_to(const struct partner *partner)
{
    return (struct ptl_link *)(uintptr_t)partner->node.key;
}

static inline size_t rail_number(const struct rdma *rdma, const struct track *track)
{
    return (size_t)(track - rdma->tracks);
}

/* Where the first of its unfinished chunks starts. It must have one. */
static inline size_t job_oldest_byte(const struct rdma_job *job)
{
    return container_of(job->chunks.next, struct chunk, job_link)->at;
}

/* Half of the queue pairs are kept for peers that have none. */
static inline bool pairs_have_room(const struct rdma *rdma, size_t in_use, bool is_spare)
{
    return in_use < (is_spare ? rdma->most_pairs / 2 : rdma->most_pairs);
}

/* ---- partner.c ---- */

struct partner *partner_find(const struct rdma *rdma, const struct ptl_link *link);
/* Makes one if need be. nullptr if out of memory. */
struct partner *partner_get(struct rdma *rdma, struct ptl_link *link);
/* Takes the lanes of those that have been idle since the last sweep, and frees what is empty. */
void partners_sweep(struct rdma *rdma, nsec_t now);

/* ---- question.c ---- */

void question_init(struct question *question, struct partner *partner);
void question_ask(struct question *question, struct note note);
bool question_is_open(const struct question *question);
/* Does nothing if it is not open. */
void question_close(struct question *question);
void questions_repeat(struct rdma *rdma, nsec_t now);
void note_answer(struct ptl_link *link, struct note note);

/* ---- track.c ---- */

/* Whether its device's limits allow lanes. */
bool rail_has_rdma(const struct rail *rail);
bool track_is_usable(const struct track *track);
/* Makes its completion queue, if need be. */
bool track_open(struct track *track);
void track_close(struct track *track);
/* Returns how many completions it took. */
int track_reap(struct rdma *rdma, struct track *track);
/* Returns false if it cannot. */
bool track_arm(struct track *track);
/* nullptr if the device or the limit on locked memory refuses. Peers know base as address. */
struct ibv_mr *track_register(struct rdma *rdma, const struct track *track, void *base, size_t size,
                              uint64_t address, int access);
/* Does nothing if *mr is nullptr, and makes it so. */
void track_deregister(struct ibv_mr **mr);

/* ---- bounce.c ---- */

/* Registers the memory if need be. */
bool bounce_open(struct rdma *rdma, struct track *track);
void bounce_close(struct bounce *bounce);
/* One must be free. */
char *bounce_take(struct bounce *bounce);
void bounce_return(struct bounce *bounce, const char *slot);
/* For bytes that nobody wants. */
char *bounce_bin(const struct bounce *bounce);

/* ---- pair.c ---- */

/* nullptr on failure. Changes cap to what the device granted. */
struct ibv_qp *pair_new(struct rdma *rdma, struct track *track, struct ibv_qp_cap *cap);
/* Our side of a call or of its answer, but for the terms that the two agree on. */
struct note_end pair_describe(const struct rdma *rdma, const struct track *track,
                              const struct ibv_qp *qp);
/* Takes the terms from theirs. */
bool pair_connect(struct ibv_qp *qp, const struct track *track, const struct way *way,
                  const struct note_end *theirs, bool is_dock);
/* Afterwards it reaches no memory. Does nothing if *qp is nullptr, and makes it so. */
void pair_destroy(struct rdma *rdma, struct ibv_qp **qp);

/* ---- lane.c ---- */

/* Calls each lane that is down and due, or only as many as it takes to have one. */
void lanes_call(struct partner *partner, bool all);
/* Whether it is worth waiting for. */
bool lane_is_promising(const struct lane *lane);
void lane_on_answer(struct lane *lane, const struct note_end *answer);
void lane_on_completion(struct lane *lane, enum ibv_wc_status status);
/* For a fault of the path or the device. Its chunks go to other lanes. */
void lane_break(struct lane *lane);
/* Breaks the lane that has this queue pair, or with nullptr all those of the track. */
void lanes_break(struct rdma *rdma, const struct track *track, const struct ibv_qp *qp);
/* Their chunks become unplaced. Returns whether there were any lanes. */
bool lanes_free(struct partner *partner);

/* ---- dock.c ---- */

void dock_on_call(struct rdma *rdma, struct ptl_link *link, struct note note);
void docks_drop(struct partner *partner, uint64_t before_serial);

/* ---- region.c ---- */

/* The registration, made now if need be, of a region that holds the whole buffer; or nullptr. */
const struct ibv_mr *region_cover(struct rdma *rdma, const struct track *track, const void *base,
                                  size_t size);
/* Whether region_cover is likely to succeed. It registers nothing. */
bool region_holds(const struct rdma *rdma, const void *base, size_t size);

/* ---- pin.c ---- */

/* nullptr if the memory cannot be registered. */
struct pin *pin_take(struct rdma *rdma, const struct track *track, void *base, size_t size,
                     int access);
/* Does nothing if *held is nullptr, and makes it so. */
void pin_drop(struct rdma *rdma, struct pin **held);

/* ---- exposure.c ---- */

size_t piece_size(const struct rdma *rdma, size_t whole);
void exposure_on_ask(struct rdma *rdma, struct ptl_link *link, struct note note);
void exposures_free(struct partner *partner);

/* ---- job.c ---- */

/* Has the partner's chunks looked at by the next jobs_resume. */
void jobs_stall(struct partner *partner);
void jobs_resume(struct rdma *rdma);
/* Tells the engine of those that have ended. Returns how many. */
int jobs_report(struct rdma *rdma);
/* Frees them without a word to the engine. The lanes are gone. */
void jobs_free(struct partner *partner);
/* The chunk has no lane. */
void job_end_chunk(struct chunk *chunk, bool succeeded);

/* ---- chunk.c ---- */

/* Sends an unplaced chunk on its way, or ends it as failed. Returns false if it has to wait. */
bool chunk_place(struct chunk *chunk);
void chunk_on_answer(struct chunk *chunk, uint32_t rkey);
void chunk_on_completion(struct chunk *chunk);
/* Takes it off its lane, whose queue pair can no longer reach its memory. */
void chunk_unplace(struct chunk *chunk);

#endif
