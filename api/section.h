/* api/section.h: Fortran array sections as buffers. The Fortran library calls these for an array that is not
 * contiguous, once for each such argument, then makes the MPI call, then calls halyard_fortran_finish.
 * A section means what a contiguous copy of it would (MPI-5.0 19.1.12). Handles are Fortran's integers.
 * Threads: any; they take the lock. */
#pragma once
#include <mpi.h>

#include "runtime/base/compiler.h"

/* How GNU Fortran 8 and later pass an assumed-rank argument. */
typedef struct hy_descriptor {
  char *address;
  ptrdiff_t offset;
  size_t element_bytes;
  int version;
  signed char rank, type;
  short attribute;
  ptrdiff_t span; /* the bytes that a stride of 1 stands for */
  struct {
    ptrdiff_t stride, lower, upper;
  } dimensions[15];
} hy_descriptor;

bool halyard_fortran_contiguous(const hy_descriptor *array);

/* What one call's sections hold. It starts zeroed. Once `err` is set, the MPI call must be skipped. */
typedef struct hy_sections {
  int err;
  int type_count;
  struct hy_type *types[2];
  struct hy_section_copy *copies;
} hy_sections;

typedef enum hy_section_use { HY_SECTION_READ, HY_SECTION_WRITTEN, HY_SECTION_IN_PLACE } hy_section_use;

/* Each returns the address to pass, and leaves a contiguous array as it is. */

/* Replaces the count and the datatype by ones that walk the section. */
void *halyard_fortran_as_type(hy_sections *sections, const char *name, const hy_descriptor *array,
                              MPI_Count *count, int *datatype);
/* For a buffer that holds many blocks. If the datatype's elements lie evenly spaced in the section, it is
 * replaced, and all counts and displacements stay right. Else, or if `datatype` is NULL because two buffers
 * share it, the operation gets a copy that lives as long as it does; HY_SECTION_IN_PLACE refuses that. */
void *halyard_fortran_as_blocks(hy_sections *sections, const char *name, const hy_descriptor *array,
                                int *datatype, hy_section_use use);

/* `err` is the MPI call's result, and `request` what it made, or NULL. An error of the sections' own is
 * raised on `scope`, if that is a communicator, window, file or session. Returns the call's result. */
int halyard_fortran_finish(hy_sections *sections, int err, const int *request, int scope, const char *call);
