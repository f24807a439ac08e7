/* Linked into the MPI benchmark, this loses the last byte of every blocking send. */
#include <mpi.h>

int MPI_Send(const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm)
{
    return PMPI_Send(buf, count ? count - 1 : 0, datatype, dest, tag, comm);
}
