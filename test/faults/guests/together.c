/* Usage: together ORDER
 * Uses MPI, OpenSHMEM and PSM2 in one process, and ends them in the ORDER of the letters m, s and
 * p. OpenSHMEM runs on MPI, and cannot outlast it. Whatever else remains must still work. */
#include <mpi.h>
#include <psm2.h>
#include <psm2_mq.h>
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>

#define require(condition) ((condition) ? (void)0 : give_up(#condition))

static void give_up(const char *condition)
{
    fprintf(stderr, "not so: %s\n", condition);
    _Exit(EXIT_FAILURE);
}

static int me, other;
static psm2_ep_t ep;
static psm2_mq_t mq;
static psm2_epaddr_t peer;

static void start_psm2(void)
{
    psm2_uuid_t key;
    psm2_epid_t own, theirs;
    psm2_error_t error;
    require(psm2_init(&(int){ PSM2_VERNO_MAJOR }, &(int){ PSM2_VERNO_MINOR }) == PSM2_OK);
    psm2_uuid_generate(key);
    MPI_Bcast(key, sizeof key, MPI_BYTE, 0, MPI_COMM_WORLD);
    require(psm2_ep_open(key, nullptr, &ep, &own) == PSM2_OK);
    require(psm2_mq_init(ep, PSM2_MQ_ORDERMASK_ALL, nullptr, 0, &mq) == PSM2_OK);
    MPI_Sendrecv(&own, 1, MPI_UINT64_T, other, 0, &theirs, 1, MPI_UINT64_T, other, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    require(psm2_ep_connect(ep, 1, &theirs, nullptr, &error, &peer, 0) == PSM2_OK);
}

static void use_psm2(int round)
{
    int out = round + me, in = -1;
    psm2_mq_req_t recv;
    require(psm2_mq_irecv(mq, 0, 0, 0, &in, sizeof in, nullptr, &recv) == PSM2_OK);
    require(psm2_mq_send(mq, peer, 0, 0, &out, sizeof out) == PSM2_OK);
    require(psm2_mq_wait(&recv, nullptr) == PSM2_OK && in == round + other);
}

static void use_mpi(int round)
{
    int sum;
    MPI_Allreduce(&(int){ round + me }, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    require(sum == 2 * round + 1);
}

static void use_shmem(int round)
{
    static int counter;
    require(shmem_int_atomic_fetch_inc(&counter, other) == round);
    shmem_barrier_all();
}

int main(int argc, char **argv)
{
    require(argc == 2);
    MPI_Init(nullptr, nullptr);
    shmem_init();
    me = shmem_my_pe();
    other = !me;
    start_psm2();
    bool mpi_is_up = true, shmem_is_up = true;
    for (int round = 0; argv[1][round]; round++) {
        if (mpi_is_up)
            use_mpi(round);
        if (shmem_is_up)
            use_shmem(round);
        if (ep)
            use_psm2(round);
        char which = argv[1][round];
        mpi_is_up &= which != 'm';
        shmem_is_up &= which == 'p';
        if (which == 'm')
            MPI_Finalize();
        if (which == 's')
            shmem_finalize();
        if (which == 'p') {
            require(psm2_finalize() == PSM2_OK);
            ep = nullptr;
        }
    }
    return EXIT_SUCCESS;
}
