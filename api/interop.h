/* api/interop.h: the ABI's properties, and what C and Fortran need to share objects (MPI-5.0 19.3 and 20).
 * Threads: the caller holds the process lock. */
#pragma once
#include "runtime/object/object.h"

/* A status has one layout in every language. */
int hy_status_convert(const void *from, void *to);

int hy_abi_get_version(int *major, int *minor);
int hy_abi_get_info(hy_info **out);
int hy_abi_set_fortran_info(const hy_info *info);
int hy_abi_get_fortran_info(hy_info **out);
int hy_abi_set_fortran_booleans(int logical_size, const void *logical_true, const void *logical_false);
int hy_abi_get_fortran_booleans(int logical_size, void *logical_true, void *logical_false, int *is_set);
