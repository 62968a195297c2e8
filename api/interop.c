/* api/interop.c: what C and Fortran need to share objects. */
#include <mpi.h>

#include "runtime/base/compiler.h"

HY_EXPORT MPI_Fint *MPI_F_STATUS_IGNORE, *MPI_F_STATUSES_IGNORE;
HY_EXPORT MPI_F08_status *MPI_F08_STATUS_IGNORE, *MPI_F08_STATUSES_IGNORE;
