/* mpi-ext.h: where programs written for Open MPI look for extensions. Halyard declares its own in mpi.h. */
#include <mpi.h>
