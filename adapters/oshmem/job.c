/* The endpoint, and the way from PE numbers to epaddrs. PEs connect when first used. */
#include "adapters/oshmem/oshmem.h"
#include <oshmem/proc/proc.h>

/* Every PE has passed a barrier, so nobody waits for what is still unsent. */
static const uint64_t CLOSE_TIMEOUT = UINT64_C(5000000000);

/* oshrun takes two to kill a PE. */
enum { LAUNCHER_SECONDS = 4 };

struct job job;

void job_abort(skua_err err)
{
    /* After shmem_global_exit or a crash, the launcher ends the job, and gives the true cause. */
    if (err == SKUA_ERR_PEER_DIED || err == SKUA_ERR_UNREACHABLE)
        for (struct timespec left = { .tv_sec = LAUNCHER_SECONDS }; nanosleep(&left, &left) < 0;)
            continue;
    log_line("PE %d: %s", job.me, explanation());
    oshmem_shmem_abort(EXIT_FAILURE);
    /* It returns to all but the first thread that calls it. */
    for (;;)
        pause();
}

/* Without this, whoever waits for a value or in a barrier would wait for ever. */
static void on_error(UNUSED void *context, UNUSED skua_epaddr *peer, skua_err err)
{
    if (err != SKUA_ERR_CLOSED && !job.ending)
        job_abort(err);
}

/* Serves peers while this PE is inside MPI. Open MPI yields when nothing reports an event, but Skua
 * does that itself, by what it measures. */
static int progress(void)
{
    skua_poll(job.ep);
    return 1;
}

bool job_open(void)
{
    job.me = ompi_comm_rank(oshmem_comm_world);
    job.size = ompi_comm_size(oshmem_comm_world);
    skua_ep_opts opts = {
        .size = sizeof opts,
        .one_host = orte_process_info.num_local_peers == job.size - 1,
        .on_error = on_error,
    };
    if (skua_ep_open(&opts, &job.ep)) {
        log_line("%s", explanation());
        return false;
    }
    opal_progress_register(progress);
    return true;
}

void job_close(void)
{
    opal_progress_unregister(progress);
    if (skua_ep_close(job.ep, CLOSE_TIMEOUT))
        log_line("%s", explanation());
    free(job.pes);
    free(job.addresses);
    job = (struct job){};
}

int job_meet(UNUSED oshmem_group_t *all, size_t count)
{
    job.pes = calloc(count, sizeof *job.pes);
    job.addresses = calloc(count, sizeof *job.addresses);
    if (!job.pes || !job.addresses)
        return OSHMEM_ERR_OUT_OF_RESOURCE;
    skua_addr mine;
    skua_ep_address(job.ep, &mine);
    return oshmem_shmem_allgather(&mine, job.addresses, sizeof mine);
}

skua_epaddr *job_connect(int pe)
{
    skua_epaddr *peer;
    if (skua_connect(job.ep, &job.addresses[pe], &peer))
        job_abort(fail(SKUA_ERR_UNREACHABLE, "no way to PE %d: %s", pe, explanation()));
    job.pes[pe].peer = peer;
    return peer;
}

int job_is_ours(UNUSED bool progress_threads, UNUSED bool threads)
{
    return job.ep ? OSHMEM_SUCCESS : OSHMEM_ERR_NOT_AVAILABLE;
}
