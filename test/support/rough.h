/* "rough": a transport between the endpoints of one process that takes every liberty psm/ptl.h
 * allows, on seeded whims, and aborts if the engine takes one that it does not.
 *
 * Frames are at most 1 KiB, sends are refused, lent bytes are read late, and reads and writes of
 * exposed memory end late, out of order, or in failure. This header is for its own files. */
#ifndef TEST_SUPPORT_ROUGH_H
#define TEST_SUPPORT_ROUGH_H

#include "base/list.h"
#include "psm/ptl.h"
#include "test/support/random.h"
#include <pthread.h>

enum { ROUGH_GARBAGE = 0xdb };

enum rough_counter {
    ROUGH_REFUSED,
    ROUGH_LENT,
    ROUGH_READ,
    ROUGH_WRITTEN,
    ROUGH_FAILED,
    ROUGH_COUNTERS,
};

struct rough {
    struct ptl ptl;
    struct list in_world;
    const struct ptl_addr *addr;
    struct list ends; /* Oldest first. Peers append to it; only the owner removes. */
    struct rng rng;
    bool armed, rung;
    bool retry_due; /* Something was refused on a whim, so sleep would never end. */
    uint64_t counters[ROUGH_COUNTERS];

    /* For checking the engine. */
    pthread_t caller;
    unsigned depth;
    bool polling;
    struct rough_end *losing;
    struct rough_frame *reserved;
};

/* One end of a connection. */
struct rough_end {
    struct ptl_link link;
    struct rough *owner;
    struct list in_owner;
    uint64_t peer_epid;
    struct rough_end *other; /* nullptr once the peer is gone, and fate says why. */
    skua_err fate;
    bool known; /* The engine has this link. */
    struct list inbox;
    size_t inbox_count;
    struct list jobs;
    struct list windows;
};

enum rough_job_kind { JOB_LEND, JOB_READ, JOB_WRITE };

/* An operation that borrows memory. */
struct rough_job {
    struct list in_end;
    enum rough_job_kind kind;
    struct ptl_op *op;
    struct ptl_span span;
    struct ptl_key key;
    struct rough_frame *frame; /* A lent frame that still lacks span's bytes. */
    bool succeeded;
};

struct rough_frame {
    struct list in_inbox;
    struct rough_end *from;
    struct rough_job *loan;
    size_t size;
    uint64_t words[];
};

extern const struct ptl_ops rough_ops;

#define rough_require(promise) ((promise) ? (void)0 : rough_broken(#promise, __func__))
[[noreturn]] void rough_broken(const char *promise, const char *op);

/* One lock guards every endpoint's state. Each op holds it, except while it calls the engine. */
struct rough *rough_enter(struct ptl *ptl);
struct rough_end *rough_enter_link(struct ptl_link *link);
void rough_leave(struct rough *rough);
void rough_lock(void);
void rough_unlock(void);

void *rough_alloc(size_t size);
void rough_wake(struct rough *rough);
/* Whether to refuse this once, for no reason. */
bool rough_balks(struct rough *rough);

/* rough_frames.c */
void *rough_reserve(struct ptl_link *link, size_t *size);
void rough_commit(struct ptl_link *link, size_t size);
size_t rough_lend(struct ptl_link *link, const void *head, size_t head_size, const void *data,
                  size_t size, struct ptl_op *op);
bool rough_flushed(struct ptl_link *link);
void rough_fill_frame(struct rough_job *loan);
void rough_deliver_some(struct rough_end *end);
void rough_drop_frames(struct rough_end *end);

/* rough_memory.c */
bool rough_expose(struct ptl_link *link, void *base, size_t size, enum ptl_access access,
                  struct ptl_key *key);
bool rough_conceal(struct ptl_link *link, const struct ptl_key *key);
bool rough_grant(struct ptl_link *link, const struct ptl_region *region, struct ptl_key *key);
void rough_remove_region(struct ptl *ptl, const struct ptl_region *region);
void rough_read(struct ptl_link *link, const struct ptl_span *span, struct ptl_op *op);
void rough_write(struct ptl_link *link, const struct ptl_span *span, struct ptl_op *op);
struct rough_job *rough_add_job(struct rough_end *end, enum rough_job_kind kind,
                                const struct ptl_span *span, struct ptl_op *op);
void rough_finish_some(struct rough_end *end);
void rough_drop_memory(struct rough_end *end);

#endif
