/* api/fortran/convert.h: Fortran's arguments as C's, for the generated bindings.
 * Everything arrives by reference. A string's length follows the other arguments, as an int or wider.
 * Threads: any. */
#pragma once
#include <stdlib.h>

#include "api/fortran/descriptor.h"
#include "api/fortran/sentinel.h"
#include "runtime/object/object.h"

/* Another name for a binding. A tool may replace any of them. */
#define HY_FORTRAN_ALIAS(name, target) HY_EXPORT __typeof__(target) name __attribute__((weak, alias(#target)))
#define HY_SCOPED(function) __attribute__((cleanup(function)))

/* Handles of all kinds share one range of integers. */
static inline void *hy_fortran_handle(int number) {
  if (HY_LIKELY((unsigned)number < HY_PREDEFINED_HANDLES)) return (void *)(uintptr_t)(unsigned)number;
  unsigned index = (unsigned)number - HY_PREDEFINED_HANDLES;
  uintptr_t entry = index < HY_PREDEFINED_HANDLES ? halyard_fortran_handles[index] : 1;
  return HY_LIKELY((entry & 1) == 0) ? (void *)entry : PMPI_Comm_fromint(number);
}

static inline int hy_fortran_number(void *handle) {
  return (uintptr_t)handle < HY_PREDEFINED_HANDLES ? HY_ABI_VALUE(handle) : PMPI_Comm_toint(handle);
}

/* ierror is optional in mpi_f08. */
static inline void hy_fortran_return(int err, int *ierror) {
  if (ierror != NULL) *ierror = err;
}

static inline void hy_fortran_indices(int *indices, int count) {
  for (int i = 0; i < count; i++) indices[i] += indices[i] != MPI_UNDEFINED;
}

/* Zeroed memory. Without it the job ends. */
void *hy_fortran_allocate(size_t bytes);

/* The default integers that MPI-1's calls have for addresses, as an array for hy_fortran_addresses_free. */
MPI_Aint *hy_fortran_addresses(const int *values, int count);
static inline void hy_fortran_addresses_free(MPI_Aint **addresses) { free(*addresses); }

/* An array of handles for the length of one call. The library copies those that it needs for longer. */
typedef struct hy_fortran_handles {
  void **values;
  MPI_Count count;
  void *few[64];
} hy_fortran_handles;
/* With NULL `numbers` the array is for output. */
static inline void *hy_fortran_handles_read(hy_fortran_handles *handles, const int *numbers,
                                            MPI_Count count) {
  bool few = count <= (MPI_Count)HY_LENGTH(handles->few);
  handles->values = few ? handles->few : hy_fortran_allocate(count * sizeof(void *));
  handles->count = count;
  for (MPI_Count i = 0; i < count; i++)
    handles->values[i] = numbers != NULL ? hy_fortran_handle(numbers[i]) : NULL;
  return handles->values;
}

/* Writes those that the call set, or with `only_null` those that it freed. */
static inline void hy_fortran_handles_write(const hy_fortran_handles *handles, int *numbers, bool only_null) {
  for (MPI_Count i = 0; i < handles->count; i++) {
    void *handle = handles->values[i];
    if (handle != NULL && (!only_null || (uintptr_t)handle < HY_PREDEFINED_HANDLES))
      numbers[i] = hy_fortran_number(handle);
  }
}

static inline void hy_fortran_handles_free(hy_fortran_handles *handles) {
  if (handles->values != handles->few) free(handles->values);
}

/* A terminated copy without the trailing blanks, and without the leading ones if `trim`. */
char *hy_fortran_string(const char *text, int length, bool trim);
static inline void hy_fortran_string_free(char **string) { free(*string); }
/* Copies at most `limit` characters and pads the rest of `length`. */
void hy_fortran_pad(char *text, int length, const char *string, int limit);

/* Null-terminated lists for spawning. They are NULL for a sentinel or a count of 0. A count of -1 reads up to
 * the first blank string. */
char **hy_fortran_strings(const char *text, int length, int count);
void hy_fortran_strings_free(char ***strings);
char ***hy_fortran_string_lists(const char *text, int length, int count);
void hy_fortran_string_lists_free(char ****lists);
