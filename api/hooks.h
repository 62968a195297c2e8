/* api/hooks.h: what the Fortran library needs from the C library and cannot get through mpi.h.
 * Threads: any; they take the lock. */
#pragma once
#include <mpi.h>
#include <stdbool.h>

/* Makes a new op call its function with an integer for the datatype. */
void halyard_fortran_adopt_op(MPI_Op op, bool large);

/* The length of a collective's array of datatypes. It is 0 where the call will fail. */
int halyard_fortran_peers(MPI_Comm comm, bool neighbors, bool sending);
bool halyard_fortran_is_root(MPI_Comm comm, int root);
