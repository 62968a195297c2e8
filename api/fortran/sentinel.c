#include "api/fortran/sentinel.h"

#include <dlfcn.h>

/* The blocks count as initialised data, as if from BLOCK DATA. GNU ld then turns the common blocks of
 * whatever links against this library into references to these. */
#define DEFINE_BLOCK(name)                                                                     \
  HY_EXPORT HY_CACHE_ALIGNED                                                                   \
      __attribute__((section(".data"))) __typeof__(hy_own_##name) mpi_fortran_##name##_ = {0}; \
  extern __typeof__(hy_own_##name) hy_own_##name __attribute__((alias("mpi_fortran_" #name "_")))

DEFINE_BLOCK(buffers);
DEFINE_BLOCK(arrays);
DEFINE_BLOCK(statuses);
DEFINE_BLOCK(arguments);

/* Other linkers give each plug-in a copy, and one that is loaded with RTLD_LOCAL uses it unless the global
 * scope has the name. So this library joins that scope. */
__attribute__((constructor)) static void publish_sentinels(void) {
  Dl_info library;
  if (dladdr(hy_own_buffers, &library) != 0) dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);

  MPI_F08_STATUS_IGNORE = &mpi_fortran_statuses_[0];
  MPI_F08_STATUSES_IGNORE = &mpi_fortran_statuses_[1];
  MPI_F_STATUS_IGNORE = (MPI_Fint *)MPI_F08_STATUS_IGNORE;
  MPI_F_STATUSES_IGNORE = (MPI_Fint *)MPI_F08_STATUSES_IGNORE;
}
