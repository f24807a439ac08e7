/* Open MPI's installed headers ask for this one by its place in the source tree. */
#include <mpi.h>
