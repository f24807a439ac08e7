/* The seam between the verbs link, which carries frames, and RDMA, which carries bulk data. */
#ifndef PTL_IPS_VERBS_RDMA_H
#define PTL_IPS_VERBS_RDMA_H

#include "psm/ptl.h"
#include "ptl_ips/verbs/rail.h"

struct verbs;
struct rdma;

/* ---- What the link offers ---- */

enum { MAX_NOTE = 256 };

struct rdma *verbs_rdma(struct ptl *ptl);

/* The way from rails[rail] to a peer's port. On InfiniBand, choice picks one of the 1 << lmc LIDs
 * at each end, and only choice 0 exists without umad. It never waits: after WAY_PENDING, ask again
 * when rdma_on_ways is called. WAY_NONE is explained. */
enum way_state verbs_find_way(struct verbs *verbs, size_t rail, const struct port_address *to,
                              unsigned choice, struct way *way);

/* Whether the port is on the rail's own subnet. */
bool verbs_rail_faces(const struct rail *rail, const struct port_address *port);

/* Sends up to MAX_NOTE bytes to the peer's rdma_on_note, in a datagram that may be lost. */
void verbs_send_note(struct ptl_link *link, const void *note, size_t size);

/* ---- What it calls ---- */

struct rdma_params {
    struct verbs *verbs;
    struct ptl *ptl;
    const struct settings *settings;
    const struct rail *rails; /* The nearest first. They stay in place until rdma_close. */
    size_t rail_count;
    bool may_pin; /* False if a fork could take registered pages from under the device. */
    size_t most_pairs;
};

/* nullptr if out of memory. */
struct rdma *rdma_open(const struct rdma_params *params);
/* Every link has been forgotten. */
void rdma_close(struct rdma *rdma);
/* The link is being disconnected, or moves to another transport. */
void rdma_forget(struct rdma *rdma, struct ptl_link *link);

/* As in ptl_ops, each after the link's own. rdma_poll runs at every poll, so it is cheap when idle.
 * The channels' events have been taken before rdma_arm and rdma_tend. */
int rdma_poll(struct rdma *rdma, bool thorough);
nsec_t rdma_arm(struct rdma *rdma);
nsec_t rdma_tend(struct rdma *rdma);
void rdma_counters(struct rdma *rdma, skua_counter_visitor *visit, void *context);
void rdma_describe(struct rdma *rdma, skua_fact_visitor *visit, void *context);

/* From poll or tend. The note is 8-byte aligned and unchecked. */
void rdma_on_note(struct rdma *rdma, struct ptl_link *link, const void *bytes, size_t size);
/* From poll or tend: a way that was pending no longer is. */
void rdma_on_ways(struct rdma *rdma);
/* From poll or tend: any asynchronous event, once the rail is up to date. It has been acknowledged,
 * so the queue pair that it names may be destroyed. */
void rdma_on_event(struct rdma *rdma, size_t rail, const struct ibv_async_event *event);

bool rdma_expose(struct ptl_link *link, void *base, size_t size, enum ptl_access access,
                 struct ptl_key *packed);
bool rdma_conceal(struct ptl_link *link, const struct ptl_key *packed);
void rdma_read(struct ptl_link *link, const struct ptl_span *span, struct ptl_op *op);
void rdma_write(struct ptl_link *link, const struct ptl_span *span, struct ptl_op *op);
void rdma_add_region(struct ptl *ptl, const struct ptl_region *theirs);
void rdma_remove_region(struct ptl *ptl, const struct ptl_region *theirs);
bool rdma_grant(struct ptl_link *link, const struct ptl_region *theirs, struct ptl_key *key);

/* For the initializer of the transport's ptl_ops. */
#define RDMA_OPS                                                                             \
    .offloads = true, .expose = rdma_expose, .conceal = rdma_conceal, .read = rdma_read,     \
    .write = rdma_write, .add_region = rdma_add_region, .remove_region = rdma_remove_region, \
    .grant = rdma_grant

#endif
