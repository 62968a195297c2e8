/* What only Fortran has: its own calls, and the properties that it tells the C library (MPI-5.0 20.4.1). */
#include <stdio.h>

#include "api/fortran/convert.h"

/* The call itself is the service: the compiler must assume that it reads and writes the buffer. */
HY_EXPORT void pmpi_f_sync_reg_(void *buf) { (void)buf; }
HY_FORTRAN_ALIAS(mpi_f_sync_reg_, pmpi_f_sync_reg_);

HY_EXPORT void pmpi_sizeof_ts_(const hy_descriptor *x, int *size, int *ierror) {
  hy_array array;
  hy_descriptor_read(x, &array);
  *size = (int)array.element_bytes;
  hy_fortran_return(MPI_SUCCESS, ierror);
}
HY_FORTRAN_ALIAS(mpi_sizeof_ts_, pmpi_sizeof_ts_);

/* The clock for programs whose flags leave them no REAL of 8 bytes, such as gfortran's -freal-8-real-4. Each
 * name ends in the letter that C gives the constants of its type. */
#define CLOCK(letter, type)                                                             \
  HY_EXPORT type pmpi_wtime_##letter(void) { return (type)(PMPI_Wtime() - loaded_at); } \
  HY_EXPORT type pmpi_wtick_##letter(void) { return (type)PMPI_Wtick(); }               \
  HY_FORTRAN_ALIAS(mpi_wtime_##letter, pmpi_wtime_##letter);                            \
  HY_FORTRAN_ALIAS(mpi_wtick_##letter, pmpi_wtick_##letter)
static double loaded_at; /* a float has too few digits for the time since boot */
CLOCK(f, float);
CLOCK(l, long double);
#ifdef __SIZEOF_FLOAT128__
typedef __float128 quadruple;
#else
typedef long double quadruple;
#endif
CLOCK(q, quadruple);

static void describe_types(MPI_Info info) {
  static const char *const sizes[][2] = {{"mpi_logical_size", "4"},
                                         {"mpi_integer_size", "4"},
                                         {"mpi_real_size", "4"},
                                         {"mpi_double_precision_size", "8"}};
  static const char *const optional[] = {"logical1", "logical2",  "logical4",  "logical8",      "logical16",
                                         "integer1", "integer2",  "integer4",  "integer8",      "integer16",
                                         "real2",    "real4",     "real8",     "real16",        "complex4",
                                         "complex8", "complex16", "complex32", "double_complex"};
  for (size_t i = 0; i < HY_LENGTH(sizes); i++) PMPI_Info_set(info, sizes[i][0], sizes[i][1]);
  for (size_t i = 0; i < HY_LENGTH(optional); i++) {
    char key[MPI_MAX_INFO_KEY];
    snprintf(key, sizeof key, "mpi_%s_supported", optional[i]);
    PMPI_Info_set(info, key, "true");
  }
}

/* Another binding in this process may have spoken first, and then it stands. */
__attribute__((constructor)) static void introduce(void) {
  loaded_at = PMPI_Wtime();

  int yes = true, no = false, is_set = false;
  PMPI_Abi_get_fortran_booleans(sizeof yes, &yes, &no, &is_set);
  if (!is_set) PMPI_Abi_set_fortran_booleans(sizeof yes, &yes, &no);

  MPI_Info info = MPI_INFO_NULL;
  PMPI_Abi_get_fortran_info(&info);
  if (info == MPI_INFO_NULL) {
    PMPI_Info_create(&info);
    describe_types(info);
    PMPI_Abi_set_fortran_info(info);
  }
  PMPI_Info_free(&info);
}
