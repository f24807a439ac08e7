/* Paths through librdmacm, for users who cannot open umad. The kernel asks the SA for them, by GID
 * and P_Key. The library is loaded only here. */
#ifndef SUBNET_RDMACM_H
#define SUBNET_RDMACM_H

#include "base/list.h"
#include "subnet/port.h"
#include <infiniband/sa.h>

struct rdmacm;

/* The kernel reports "no such path", "busy" and the echo from a host whose SA is restarting all
 * alike. So a refusal is believed only if it is repeated after the SA has given a path that must
 * exist: the one from this port to itself. */
enum rdmacm_stage { RDMACM_ASKING, RDMACM_PROBING, RDMACM_CONFIRMING };

struct rdmacm_request {
    /* The owner sets these three, and zeroes the rest. The path goes in as the question, with zeros
     * for what is open, and comes out as the answer. */
    struct ibv_path_record path;
    nsec_t timeout;
    void (*done)(struct rdmacm_request *request, skua_subnet_err err);

    struct list link;
    struct rdma_cm_id *id;
    enum rdmacm_stage stage;
    size_t next_pkey;
    unsigned setbacks;
    nsec_t started, deadline;
    nsec_t resume_at; /* Unless 0, when the stage starts over. */
};

/* Fails only for want of memory; rdmacm_check tells whether the result is of use. */
skua_subnet_err rdmacm_open(const struct port *port, struct rdmacm **rdmacm);

/* These three take nullptr too. */
skua_subnet_err rdmacm_check(const struct rdmacm *rdmacm);
void rdmacm_abandon(struct rdmacm *rdmacm);
void rdmacm_close(struct rdmacm *rdmacm);

/* Only queues. */
void rdmacm_submit(struct rdmacm *rdmacm, struct rdmacm_request *request);
void rdmacm_run(struct rdmacm *rdmacm, nsec_t now);
nsec_t rdmacm_deadline(const struct rdmacm *rdmacm);
int rdmacm_fd(const struct rdmacm *rdmacm);

#endif
