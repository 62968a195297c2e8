#include "compat/layer/fortran.h"

#include <dlfcn.h>

HY_EXPORT MPI_Fint *MPI_F_STATUS_IGNORE, *MPI_F_STATUSES_IGNORE;
HY_EXPORT MPI_F08_status *MPI_F08_STATUS_IGNORE, *MPI_F08_STATUSES_IGNORE;

/* The native MPI_ARGV_NULL, which api/fortran/convert.c knows. */
char mpi_fortran_arguments_[2], hy_own_arguments[2];

/* A sentinel's places are those of mpif.h and then those of mpi_f08, each as a bound and an own copy. */
static void *place_of(hy_sentinel sentinel, bool f08) {
  const hy_sentinel_place *place = hy_sentinel_places;
  while (place->sentinel != 0 && place->sentinel != sentinel) place++;
  return f08 && place->sentinel != 0 && place[2].sentinel == sentinel ? place[2].address : place->address;
}

void hy_sentinels_start(void) {
  for (const hy_sentinel_place *place = hy_sentinel_places; place->sentinel != 0; place++)
    hy_meaning_add((uintptr_t)place->address, place->sentinel);
  MPI_F_STATUS_IGNORE = place_of(HY_SENTINEL_STATUS_IGNORE, false);
  MPI_F_STATUSES_IGNORE = place_of(HY_SENTINEL_STATUSES_IGNORE, false);
  MPI_F08_STATUS_IGNORE = place_of(HY_SENTINEL_STATUS_IGNORE, true);
  MPI_F08_STATUSES_IGNORE = place_of(HY_SENTINEL_STATUSES_IGNORE, true);

  /* In the global scope the blocks serve plug-ins that are loaded later, and the functions serve libraries
   * that name no MPI library. */
  Dl_info layer;
  if (dladdr(hy_sentinel_places, &layer) != 0) dlopen(layer.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);
}

void *hy_sentinel_value(hy_sentinel sentinel) {
  switch (sentinel) {
    case HY_SENTINEL_IN_PLACE:
      return (void *)HY_FOREIGN_MPI_IN_PLACE;
    case HY_SENTINEL_BUFFER_AUTOMATIC:
      return (void *)hy_choice_out((intptr_t)MPI_BUFFER_AUTOMATIC);
    case HY_SENTINEL_STATUS_IGNORE:
    case HY_SENTINEL_STATUSES_IGNORE:
      return (void *)HY_FOREIGN_MPI_STATUS_IGNORE;
    case HY_SENTINEL_UNWEIGHTED:
      return (void *)HY_FOREIGN_MPI_UNWEIGHTED;
    case HY_SENTINEL_WEIGHTS_EMPTY:
      return (void *)HY_FOREIGN_MPI_WEIGHTS_EMPTY;
    default:
      return NULL;
  }
}

void *hy_foreign_detached(void *address) {
  bool automatic = address == hy_sentinel_value(HY_SENTINEL_BUFFER_AUTOMATIC);
  return automatic ? place_of(HY_SENTINEL_BUFFER_AUTOMATIC, true) : address;
}

char *hy_foreign_arguments(char *text) {
  return hy_sentinel_at(text) >= HY_SENTINEL_BOTTOM ? mpi_fortran_arguments_ : text;
}

int hy_refuse_gaps(const char *name, const char *call) {
  return (int)hy_error_out(halyard_fortran_refuse_buffer(
      name, "is an array section with gaps, and this call needs a contiguous array", NULL, call));
}

/* The procedures of the families' modules. Their tables give each its many names. */

HY_EXPORT void hy_fortran_nothing(void) {}
HY_EXPORT int hy_fortran_equal(const int *a, const int *b) { return *a == *b; }
HY_EXPORT int hy_fortran_unequal(const int *a, const int *b) { return *a != *b; }

#define SIZEOF(bytes)                                                             \
  HY_EXPORT void hy_fortran_size_##bytes(const void *x, int *size, int *ierror) { \
    (void)x;                                                                      \
    *size = (bytes);                                                              \
    hy_fortran_return(MPI_SUCCESS, ierror);                                       \
  }
SIZEOF(1)
SIZEOF(2)
SIZEOF(4)
SIZEOF(8)
SIZEOF(16)
SIZEOF(32)
