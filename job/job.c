#include <skua_job.h>

#include "base/cancel.h"
#include "base/error.h"
#include "base/options.h"
#include "base/words.h"
#include "job/launcher.h"
#include <limits.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/socket.h>

/* Another thread may read the end of the barrier from under the one that sleeps on it. */
enum { BARRIER_RECHECK_MSEC = 100 };

/* The endpoint's lock guards the launcher and barrier_taken, since handlers hold it when they call
 * us. */
struct skua_job {
    skua_ep *ep;
    const struct launcher *launcher; /* nullptr for a process that was started alone. */
    struct membership membership;
    bool barrier_taken;
    skua_epaddr *_Atomic *peers;
};

static atomic_bool launcher_taken;

/* Its number may have gone to a file since, or to the TCP connection of an MPI's own PMIx. */
static bool pmi_socket_is_open(void)
{
    int fd, domain;
    return read_int(getenv("PMI_FD"), 0, INT_MAX, &fd) &&
           getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &domain, &(socklen_t){ sizeof domain }) == 0 &&
           domain == AF_UNIX;
}

/* One launcher may run under another, whose variables linger. mpirun closes the other's socket. */
static const struct launcher *find_launcher(void)
{
    if (getenv("PMIX_RANK") && !pmi_socket_is_open())
        return &pmix_launcher;
    return getenv("PMI_FD") ? &pmi_launcher : nullptr;
}

/* Running as many jobs of one would give wrong results without a word. */
static skua_err expect_to_be_alone(void)
{
    if (getenv("PMI_PORT"))
        return fail(SKUA_ERR_ARGUMENT,
                    "this launcher sets PMI_PORT but not PMI_FD; start the program with mpspawn");
    int tasks;
    /* In the shell of srun --pty, a program is started by hand. */
    if (read_int(getenv("SLURM_STEP_NUM_TASKS"), 2, INT_MAX, &tasks) && !getenv("SLURM_PTY_PORT"))
        return fail(SKUA_ERR_ARGUMENT,
                    "srun gave its %d tasks no way to meet; add --mpi=pmix or --mpi=pmi2", tasks);
    return SKUA_OK;
}

static skua_err meet_launcher(skua_job *job)
{
    const struct launcher *launcher = find_launcher();
    if (!launcher)
        return expect_to_be_alone();
    if (atomic_exchange(&launcher_taken, true))
        return fail(SKUA_ERR_CONTEXT, "this process has joined its job before");
    job->launcher = launcher;
    return launcher->join(&job->membership);
}

static skua_err open_endpoint(skua_job *job, skua_ep_opts opts)
{
    job->peers = calloc((size_t)job->membership.size, sizeof *job->peers);
    if (!job->peers)
        return fail(SKUA_ERR_MEMORY, "no memory for a job of %d ranks", job->membership.size);
    opts.size = sizeof opts;
    opts.one_host |= job->membership.one_host;
    return skua_ep_open(&opts, &job->ep);
}

/* Does not poll the endpoint, because the caller has had no chance to register handlers. */
static skua_err publish_address(skua_job *job)
{
    skua_addr addr;
    skua_ep_address(job->ep, &addr);
    skua_err err = job->launcher->put_address(&addr);
    if (!err)
        err = job->launcher->enter_barrier();
    if (err)
        return err;
    while ((err = job->launcher->test_barrier()) == SKUA_AGAIN)
        poll(&(struct pollfd){ .fd = job->membership.fd, .events = POLLIN }, 1, -1);
    return err;
}

static void job_free(skua_job *job)
{
    if (job->ep)
        skua_ep_close(job->ep, 0);
    free(job->peers);
    free(job);
}

static skua_err start(skua_job *job, const skua_ep_opts *opts)
{
    *job = (skua_job){ .membership = { .size = 1, .one_host = true } };
    skua_err err = meet_launcher(job);
    if (!err)
        err = open_endpoint(job, *opts);
    return err || !job->launcher ? err : publish_address(job);
}

skua_err skua_job_join(const skua_ep_opts *opts, skua_job **job)
{
    skua_ep_opts whole = {};
    if (!read_options(&whole, sizeof whole, opts, "skua_ep_opts"))
        return SKUA_ERR_ARGUMENT;
    *job = malloc(sizeof **job);
    if (!*job)
        return fail(SKUA_ERR_MEMORY, "no memory for a job");
    int cancel = cancel_off();
    skua_err err = start(*job, &whole);
    cancel_restore(cancel);
    if (err) {
        if ((*job)->launcher)
            launcher_taken = false;
        job_free(*job);
        *job = nullptr;
    }
    return err;
}

int skua_job_rank(const skua_job *job)
{
    return job->membership.rank;
}

int skua_job_size(const skua_job *job)
{
    return job->membership.size;
}

skua_ep *skua_job_ep(const skua_job *job)
{
    return job->ep;
}

static COLD skua_err connect_rank(skua_job *job, int rank, skua_epaddr **peer)
{
    skua_addr addr;
    skua_err err = SKUA_OK;
    int cancel = cancel_off();
    skua_ep_lock(job->ep);
    if (rank == job->membership.rank)
        skua_ep_address(job->ep, &addr);
    else if ((err = job->launcher->get_address(rank, &addr)))
        explain("cannot get the address of rank %d: %s", rank, explanation());
    if (!err)
        err = skua_connect(job->ep, &addr, peer);
    if (!err)
        job->peers[rank] = *peer;
    skua_ep_unlock(job->ep);
    cancel_restore(cancel);
    return err;
}

skua_err skua_job_peer(skua_job *job, int rank, skua_epaddr **peer)
{
    if (rank < 0 || rank >= job->membership.size)
        return fail(SKUA_ERR_ARGUMENT, "there is no rank %d in a job of %d", rank,
                    job->membership.size);
    *peer = job->peers[rank];
    return *peer ? SKUA_OK : connect_rank(job, rank, peer);
}

static bool at_once(void *arg UNUSED)
{
    return true;
}

static skua_err enter_barrier(skua_job *job)
{
    /* The engine knows whether this is a place where one may wait. */
    skua_err err = skua_wait(job->ep, at_once, nullptr, 0);
    if (err || !job->launcher)
        return err;
    skua_ep_lock(job->ep);
    if (job->barrier_taken)
        err = fail(SKUA_ERR_CONTEXT, "another thread is in the job's barrier");
    else
        err = job->launcher->enter_barrier();
    job->barrier_taken |= !err;
    skua_ep_unlock(job->ep);
    return err;
}

static skua_err test_barrier(skua_job *job)
{
    skua_ep_lock(job->ep);
    skua_err err = job->launcher->test_barrier();
    job->barrier_taken = err == SKUA_AGAIN;
    skua_ep_unlock(job->ep);
    return err;
}

/* Sleeps until the endpoint or other_fd has something, then polls. SKUA_AGAIN: neither had. */
static skua_err progress(skua_ep *ep, int other_fd, int timeout_msec)
{
    struct pollfd fds[] = { { .events = POLLIN }, { .fd = other_fd, .events = POLLIN } };
    skua_err err = skua_ep_fd(ep, &fds[0].fd);
    if (err)
        return err;
    bool idle = skua_ep_arm(ep) == SKUA_OK && poll(fds, COUNT_OF(fds), timeout_msec) == 0;
    return skua_poll(ep) == 0 && idle ? SKUA_AGAIN : SKUA_OK;
}

static skua_err pass_barrier(skua_job *job)
{
    skua_err err = enter_barrier(job);
    if (err || !job->launcher)
        return err;
    while ((err = test_barrier(job)) == SKUA_AGAIN) {
        err = progress(job->ep, job->membership.fd, BARRIER_RECHECK_MSEC);
        if (err && err != SKUA_AGAIN)
            break;
    }
    return err;
}

skua_err skua_job_barrier(skua_job *job)
{
    int cancel = cancel_off();
    skua_err err = pass_barrier(job);
    cancel_restore(cancel);
    return err;
}

/* Runs the handlers of all that has arrived. */
static skua_err drain(skua_ep *ep)
{
    skua_err err = SKUA_OK;
    while (!err)
        err = progress(ep, -1, 0);
    return err == SKUA_AGAIN ? SKUA_OK : err;
}

skua_err skua_job_leave(skua_job *job)
{
    skua_err err = skua_ep_flush(job->ep, SKUA_FOREVER);
    if (!err)
        err = skua_job_barrier(job);
    if (err == SKUA_ERR_CONTEXT)
        return err;
    int cancel = cancel_off();
    if (!err)
        err = drain(job->ep);
    if (!err) {
        err = skua_ep_close(job->ep, SKUA_FOREVER);
        job->ep = nullptr;
    }
    if (!err && job->launcher)
        err = job->launcher->leave();
    cancel_restore(cancel);
    job_free(job);
    return err;
}
