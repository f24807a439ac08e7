/* Start-up for a native program: its rank, an endpoint, and the other ranks as peers.
 *
 * A job uses no handler index and no tag. Any thread may make any call, except that nothing may
 * overlap skua_job_leave. No call is a cancellation point.
 */
#ifndef SKUA_JOB_H
#define SKUA_JOB_H

#include <skua.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct skua_job skua_job;

/** Opens an endpoint and waits until every rank has. No handler runs meanwhile, so handlers that
 *  are registered next miss nothing. opts may be NULL; one_host is set if the launcher says so.
 *  A process joins its launcher's job once. With no launcher it is rank 0 in a job of one. */
skua_err skua_job_join(const skua_ep_opts *opts, skua_job **job);

int skua_job_rank(const skua_job *job);
int skua_job_size(const skua_job *job);

/** The job owns the endpoint: do not close it. */
skua_ep *skua_job_ep(const skua_job *job);

/** The epaddr of a rank, which may be our own. The first call for a rank asks the launcher for its
 *  address and connects. The job owns the epaddr: do not disconnect it. Safe in a handler. */
skua_err skua_job_peer(skua_job *job, int rank, skua_epaddr **peer);

/** Waits until every rank has called it, and keeps the endpoint moving meanwhile. Messages sent
 *  before it may arrive after it. It goes through the launcher, so keep it out of inner loops.
 *  SKUA_ERR_CONTEXT: called in a handler, or while another thread is in it. */
skua_err skua_job_barrier(skua_job *job);

/** Flushes, waits for every rank to do the same, runs the handlers of what they sent, closes the
 *  endpoint and signs off with the launcher. Frees the job, except after SKUA_ERR_CONTEXT. */
skua_err skua_job_leave(skua_job *job);

#ifdef __cplusplus
}
#endif

#endif
