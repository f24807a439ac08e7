/* Intercommunicators, and processes that join later. */
#include "test/mpi/suite.h"

enum { CHILDREN = 2 };

static void use_intercomm(MPI_Comm inter, bool high)
{
    int me, local, remote, sum;
    MPI_Comm_rank(inter, &me);
    MPI_Comm_size(inter, &local);
    MPI_Comm_remote_size(inter, &remote);
    if (me < remote)
        exchange_all_sizes(inter, me, me);
    MPI_Allreduce(&(int){ me + 1 }, &sum, 1, MPI_INT, MPI_SUM, inter);
    assert_int_equal(sum, remote * (remote + 1) / 2);

    MPI_Comm merged;
    int total = local + remote, place;
    MPI_Intercomm_merge(inter, high, &merged);
    MPI_Comm_rank(merged, &place);
    assert_int_equal(place, high ? remote + me : me);
    exchange_all_sizes(merged, (place + 1) % total, (place + total - 1) % total);
    MPI_Comm_free(&merged);
}

TEST(intercomms, two_groups_talk)
{
    MPI_Comm half, inter;
    MPI_Comm_split(comm, rank % 2, rank, &half);
    MPI_Intercomm_create(half, 0, comm, !(rank % 2), 9, &inter);
    use_intercomm(inter, rank % 2);
    MPI_Comm_free(&inter);
    MPI_Comm_free(&half);
}

static void join_through(const char *port, bool accepts, MPI_Comm group)
{
    MPI_Comm inter;
    if (accepts)
        MPI_Comm_accept(port, MPI_INFO_NULL, 0, group, &inter);
    else
        MPI_Comm_connect(port, MPI_INFO_NULL, 0, group, &inter);
    use_intercomm(inter, accepts);
    MPI_Comm_disconnect(&inter);
}

TEST(dynamic, halves_of_one_job_connect_and_accept)
{
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm half;
    if (rank == 0)
        MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Bcast(port, sizeof port, MPI_CHAR, 0, comm);
    MPI_Comm_split(comm, rank % 2, rank, &half);
    join_through(port, rank % 2 == 0, half);
    MPI_Comm_free(&half);
    if (rank == 0)
        MPI_Close_port(port);
    exchange_all_sizes(comm, next, previous);
}

/* The first brood opens a port, and the second, a stranger to it, connects. */
void serve_parent(MPI_Comm parent)
{
    char port[MPI_MAX_PORT_NAME];
    use_intercomm(parent, true);
    MPI_Bcast(port, sizeof port, MPI_CHAR, 0, parent);
    bool accepts = !port[0];
    if (accepts && rank == 0) {
        MPI_Open_port(MPI_INFO_NULL, port);
        MPI_Send(port, sizeof port, MPI_CHAR, 0, 0, parent);
    }
    join_through(port, accepts, MPI_COMM_WORLD);
    MPI_Comm_disconnect(&parent);
}

TEST(dynamic, spawned_jobs_talk_to_their_parent_and_each_other)
{
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm broods[2];
    for (size_t i = 0; i < COUNT_OF(broods); i++) {
        MPI_Comm_spawn(program, MPI_ARGV_NULL, CHILDREN, MPI_INFO_NULL, 0, comm, &broods[i],
                       MPI_ERRCODES_IGNORE);
        use_intercomm(broods[i], false);
        MPI_Bcast(port, sizeof port, MPI_CHAR, rank == 0 ? MPI_ROOT : MPI_PROC_NULL, broods[i]);
        if (i == 0 && rank == 0)
            MPI_Recv(port, sizeof port, MPI_CHAR, 0, 0, broods[i], MPI_STATUS_IGNORE);
    }
    for (size_t i = 0; i < COUNT_OF(broods); i++)
        MPI_Comm_disconnect(&broods[i]);
    exchange_all_sizes(comm, next, previous);
}
