/* Open MPI installs ompi/op/op.h without this header, from which it needs one macro. */
#define OMPI_INT_2_FINT(number) ((MPI_Fint)(number))
