/* api/hooks.h: what the Fortran library needs from the C library and cannot get through mpi.h.
 * Threads: any; they take the lock. */
#pragma once
#include <mpi.h>

#include "runtime/datatype/section.h"

/* Makes a new op call its function with an integer for the datatype. With `by_reference`, the function gets
 * the addresses of its two pointers. */
void halyard_fortran_adopt_op(MPI_Op op, bool large, bool by_reference);

/* The length of a collective's array of datatypes. It is 0 where the call will fail. */
int halyard_fortran_peers(MPI_Comm comm, bool neighbors, bool sending);
bool halyard_fortran_is_root(MPI_Comm comm, int root);

/* These surround a call that has an array section with gaps. */
void halyard_fortran_open_sections(hy_sections *call);
void *halyard_fortran_add_section(hy_sections *call, const hy_array *array);
void halyard_fortran_close_sections(hy_sections *call);

/* Raises MPI_ERR_BUFFER on `scope`, if that is a communicator, window, file or session. */
int halyard_fortran_refuse_buffer(const char *name, const char *fault, void *scope, const char *call);
