/* compat/layer/layer.h: a family's handles, statuses and error codes as Halyard's, and back.
 * A layer is compiled once for each family, with Halyard's mpi.h: MPI_ names mean native types and values,
 * PMPI_ functions are those of libmpi_abi, and HY_FOREIGN_ names are the family's values. A function that
 * ends in _in translates a foreign value, and one that ends in _out a native one. Threads: any. The tables do
 * not change once the library is loaded. */
#pragma once
#include <alloca.h>
#include <limits.h>

#include "api/fortran/convert.h"
#include "runtime/p2p/request.h"
#include "values.h"

#define HY_HIDDEN __attribute__((visibility("hidden")))
/* The MPI_ name of a function, which a tool may replace. */
#define HY_FOREIGN_ALIAS(name)                                           \
  HY_EXPORT __typeof__(hy_foreign_##name) hy_alias_##name __asm__(#name) \
      __attribute__((weak, alias("P" #name)))

/* No call writes this to an output. */
#define HY_UNWRITTEN INT_MIN

/* Declares the array `name`, and name##count, until the end of the function. It is NULL if `given` is. */
enum { HY_MOST_ON_STACK = 1024 };
#define HY_SCRATCH(type, name, given, length)                                                       \
  int64_t name##count = (given) != NULL ? hy_max((length), 0) : 0;                                  \
  HY_SCOPED(hy_scratch_free)                                                                        \
  void *name##heap =                                                                                \
      name##count > HY_MOST_ON_STACK ? hy_fortran_allocate(name##count * sizeof(type)) : NULL;      \
  __typeof__(type) *name = name##heap; /* NOLINT(bugprone-macro-parentheses): it is a declarator */ \
  if (name##heap == NULL && (given) != NULL) (name) = alloca((name##count + 1) * sizeof(type))

static inline void hy_scratch_free(void **heap) {
  if (HY_UNLIKELY(*heap != NULL)) free(*heap);
}

/* A family has handles of two forms. Apart from the predefined ones, a pointer is the native handle, and an
 * integer is the native handle's number in Fortran. */
typedef void *hy_foreign_pointer;
typedef int hy_foreign_integer;

typedef struct hy_predefined_handle {
  hy_kind kind; /* 0 ends the list */
  bool has_pointer;
  int integer; /* or HY_UNWRITTEN */
  void *pointer;
  void *native; /* NULL where Halyard lacks it */
} hy_predefined_handle;
extern const hy_predefined_handle hy_predefined_handles[];

/* The meaning of each predefined handle and sentinel. It is a hash table, since a program may have moved an
 * object into its own memory, and a handle that a call ignores may point nowhere. */
enum { HY_MEANING_BITS = 11 };
typedef struct hy_meaning {
  uint64_t key;
  uintptr_t value; /* 0 in a free slot */
} hy_meaning;
HY_HIDDEN extern hy_meaning hy_meanings[1 << HY_MEANING_BITS];
void hy_meaning_add(uint64_t key, uintptr_t value);

/* The key's slot, or a free one. */
static inline hy_meaning *hy_meaning_of(uint64_t key) {
  uint64_t slot = key * 0x9e3779b97f4a7c15U >> (64 - HY_MEANING_BITS);
  while (HY_UNLIKELY(hy_meanings[slot].key != key && hy_meanings[slot].value != 0))
    slot = (slot + 1) % HY_LENGTH(hy_meanings);
  return &hy_meanings[slot];
}

static inline uint64_t hy_integer_key(hy_kind kind, int handle) {
  return (uint64_t)kind << 32 | (unsigned)handle;
}

/* What to add to a predefined native handle, for each form. */
HY_HIDDEN extern uintptr_t hy_pointer_offsets[HY_PREDEFINED_HANDLES];
HY_HIDDEN extern unsigned hy_integer_offsets[HY_PREDEFINED_HANDLES];

static inline void *hy_pointer_in(hy_kind kind, void *handle) {
  (void)kind;
  uintptr_t native = hy_meaning_of((uintptr_t)handle)->value;
  return native != 0 ? (void *)native : handle;
}

static inline void *hy_integer_in(hy_kind kind, int handle) {
  uintptr_t native = hy_meaning_of(hy_integer_key(kind, handle))->value;
  return native != 0 ? (void *)native : hy_fortran_handle(handle);
}

static inline void *hy_pointer_out(void *handle) {
  uintptr_t value = (uintptr_t)handle;
  return value < HY_PREDEFINED_HANDLES ? (void *)(value + hy_pointer_offsets[value]) : handle;
}

static inline int hy_integer_out(void *handle) {
  uintptr_t value = (uintptr_t)handle;
  if (value < HY_PREDEFINED_HANDLES) return (int)(value + hy_integer_offsets[value]);
  /* Short sends share a request, which has its number already. */
  int number = __atomic_load_n(&((hy_object *)handle)->number, __ATOMIC_RELAXED);
  return number != 0 ? number : hy_fortran_number(handle);
}

/* Requests come in long arrays, and only one of them is predefined. */
static inline void *hy_request_pointer_in(void *handle) {
  return handle == hy_pointer_out(MPI_REQUEST_NULL) ? MPI_REQUEST_NULL : handle;
}

static inline void *hy_request_integer_in(int handle) {
  return handle == HY_FOREIGN_MPI_REQUEST_NULL ? MPI_REQUEST_NULL : hy_fortran_handle(handle);
}

/* MPICH's streams are integers. */
intptr_t hy_stream_in(intptr_t number);
intptr_t hy_stream_out(intptr_t stream);

intptr_t hy_error_in(intptr_t code);
intptr_t hy_failure_out(intptr_t code);
static inline intptr_t hy_error_out(intptr_t code) {
  return HY_LIKELY(code == MPI_SUCCESS) ? MPI_SUCCESS : hy_failure_out(code);
}

/* NULL for MPI_STATUS_IGNORE and MPI_STATUSES_IGNORE. */
static inline const hy_foreign_status *hy_status_given(const hy_foreign_status *status) {
  return (intptr_t)status == HY_FOREIGN_MPI_STATUS_IGNORE ? NULL : status;
}

/* Returns `native`. */
MPI_Status *hy_status_in(const hy_foreign_status *status, MPI_Status *native);

/* Marks the fields, so that hy_status_out copies only those that a call wrote. Returns `native`. */
static inline MPI_Status *hy_status_prepare(MPI_Status *native) {
  native->MPI_SOURCE = native->MPI_TAG = native->MPI_ERROR = HY_UNWRITTEN;
  native->MPI_internal[HY_STATUS_CANCELLED] = HY_UNWRITTEN;
  hy_status_set_bytes(native, HY_UNWRITTEN);
  return native;
}

/* Both families store MPI_SUCCESS in the statuses of a call that completes `several` requests. */
static inline void hy_status_out(const MPI_Status *native, hy_foreign_status *status, bool several) {
  int cancelled = native->MPI_internal[HY_STATUS_CANCELLED];
  if (native->MPI_SOURCE != HY_UNWRITTEN) status->MPI_SOURCE = (int)hy_rank_out(native->MPI_SOURCE);
  if (native->MPI_TAG != HY_UNWRITTEN) status->MPI_TAG = (int)hy_tag_out(native->MPI_TAG);
  if (hy_status_bytes(native) != HY_UNWRITTEN) hy_foreign_set_bytes(status, hy_status_bytes(native));
  if (cancelled != HY_UNWRITTEN) hy_foreign_set_cancelled(status, cancelled != 0);
  if (native->MPI_ERROR != HY_UNWRITTEN)
    status->MPI_ERROR = (int)hy_error_out(native->MPI_ERROR);
  else if (several && cancelled != HY_UNWRITTEN)
    status->MPI_ERROR = MPI_SUCCESS;
}

/* For the conversions between languages, which share one layout. Returns a foreign error code. */
int hy_status_copy(const void *from, void *to);

/* Copies what fits, and gives its length if `length` is not NULL. */
void hy_string_out(const char *native, char *string, int capacity, int *length);
