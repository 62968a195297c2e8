#include "api/interop.h"

#include <string.h>

#include "runtime/base/error.h"
#include "runtime/object/kinds/info.h"

/* The Fortran library points these at its sentinels. */
HY_EXPORT MPI_Fint *MPI_F_STATUS_IGNORE, *MPI_F_STATUSES_IGNORE;
HY_EXPORT MPI_F08_status *MPI_F08_STATUS_IGNORE, *MPI_F08_STATUSES_IGNORE;

static hy_info *fortran_info;

enum { LONGEST_LOGICAL = 16 };
static struct {
  bool set;
  char yes[LONGEST_LOGICAL], no[LONGEST_LOGICAL];
} logicals[LONGEST_LOGICAL + 1];

int hy_status_convert(const void *from, void *to) {
  memmove(to, from, sizeof(MPI_Status));
  return MPI_SUCCESS;
}

int hy_abi_get_version(int *major, int *minor) {
  *major = MPI_ABI_VERSION;
  *minor = MPI_ABI_SUBVERSION;
  return MPI_SUCCESS;
}

int hy_abi_get_info(hy_info **out) {
  hy_info *info = NULL;
  int err = hy_info_create(&info);
  if (err == MPI_SUCCESS) err = hy_info_set_number(info, "mpi_aint_size", sizeof(MPI_Aint));
  if (err == MPI_SUCCESS) err = hy_info_set_number(info, "mpi_count_size", sizeof(MPI_Count));
  if (err == MPI_SUCCESS) err = hy_info_set_number(info, "mpi_offset_size", sizeof(MPI_Offset));
  return hy_info_deliver(info, err, out);
}

int hy_abi_set_fortran_info(const hy_info *info) {
  /* The predefined datatypes have these sizes. Others would give wrong data, so they are refused. */
  static const struct {
    const char *key;
    int bytes;
  } sizes[] = {{"mpi_logical_size", 4},
               {"mpi_integer_size", 4},
               {"mpi_real_size", 4},
               {"mpi_double_precision_size", 8}};
  if (fortran_info != NULL) return hy_fail(MPI_ERR_ABI, "Fortran's properties have already been set");
  for (size_t i = 0; i < HY_LENGTH(sizes); i++) {
    const char *given = hy_info_find(info, sizes[i].key);
    if (given != NULL && hy_info_number(info, sizes[i].key, 0) != sizes[i].bytes)
      return hy_fail(MPI_ERR_ABI, "%s is %s, and only %d is supported", sizes[i].key, given, sizes[i].bytes);
  }
  return hy_info_dup(info, &fortran_info);
}

int hy_abi_get_fortran_info(hy_info **out) {
  return fortran_info != NULL ? hy_info_dup(fortran_info, out) : MPI_SUCCESS;
}

static int check_logical_size(int bytes) {
  if (bytes > 0 && bytes <= LONGEST_LOGICAL && (bytes & (bytes - 1)) == 0) return MPI_SUCCESS;
  return hy_fail(MPI_ERR_ARG, "logical_size is %d, not 1, 2, 4, 8 or 16", bytes);
}

int hy_abi_set_fortran_booleans(int logical_size, const void *logical_true, const void *logical_false) {
  int err = check_logical_size(logical_size);
  if (err != MPI_SUCCESS) return err;
  if (logicals[logical_size].set) return hy_fail(MPI_ERR_ABI, "Fortran's booleans have already been set");
  memcpy(logicals[logical_size].yes, logical_true, logical_size);
  memcpy(logicals[logical_size].no, logical_false, logical_size);
  logicals[logical_size].set = true;
  return MPI_SUCCESS;
}

int hy_abi_get_fortran_booleans(int logical_size, void *logical_true, void *logical_false, int *is_set) {
  int err = check_logical_size(logical_size);
  if (err != MPI_SUCCESS) return err;
  *is_set = logicals[logical_size].set;
  if (!*is_set) return MPI_SUCCESS;
  memcpy(logical_true, logicals[logical_size].yes, logical_size);
  memcpy(logical_false, logicals[logical_size].no, logical_size);
  return MPI_SUCCESS;
}
