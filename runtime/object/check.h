/* runtime/object/check.h: argument checks. Entry points make them; a module makes them itself for the
 * arguments that count on some ranks only. Each returns MPI_SUCCESS, or a class whose cause names `name` and
 * its value.
 * Threads: the caller holds the locks that its call's row names. */
#pragma once
#include <inttypes.h>
#include <limits.h>

#include "runtime/base/error.h"
#include "runtime/datatype/section.h"
#include "runtime/object/kinds/session.h"

enum { HY_TAG_UB = INT_MAX };

/* These record the cause. The class is returned by the inline part, so the compiler sees that it is an error.
 */
HY_COLD void hy_explain_inactive(void);
HY_COLD void hy_explain_handle(const char *name, const void *handle, hy_kind kind, int error_class);
HY_COLD void hy_explain_rank(const char *name, int rank, int size, int error_class);

static inline int hy_check_active(void) {
  return HY_LIKELY(__atomic_load_n(&hy_active_models, __ATOMIC_RELAXED) > 0)
             ? MPI_SUCCESS
             : (hy_explain_inactive(), MPI_ERR_OTHER);
}

/* `object` is what hy_object_from_handle made of the handle. */
static inline int hy_check_object(const char *name, const void *handle, const void *object, hy_kind kind,
                                  int error_class) {
  if (HY_LIKELY(object != NULL)) return MPI_SUCCESS;
  hy_explain_handle(name, handle, kind, error_class);
  return error_class;
}

static inline int hy_check_pointer(const char *name, bool present) {
  return HY_LIKELY(present) ? MPI_SUCCESS : hy_fail(MPI_ERR_ARG, "%s is NULL", name);
}

static inline int hy_check_not_negative(const char *name, int64_t value, int error_class) {
  if (HY_LIKELY(value >= 0)) return MPI_SUCCESS;
  return hy_fail(error_class, "%s is %" PRId64 ", and must not be negative", name, value);
}

static inline int hy_check_tag(const char *name, int tag) {
  return hy_check_not_negative(name, tag, MPI_ERR_TAG);
}

static inline int hy_check_any_tag(const char *name, int tag) {
  return tag == MPI_ANY_TAG ? MPI_SUCCESS : hy_check_tag(name, tag);
}

static inline int hy_check_below(const char *name, int rank, int size, int error_class) {
  if (HY_LIKELY((unsigned)rank < (unsigned)size)) return MPI_SUCCESS;
  hy_explain_rank(name, rank, size, error_class);
  return error_class;
}

static inline int hy_check_dest(const char *name, int rank, const hy_comm *comm) {
  return rank == MPI_PROC_NULL ? MPI_SUCCESS : hy_check_below(name, rank, comm->peer_count, MPI_ERR_RANK);
}

static inline int hy_check_source(const char *name, int rank, const hy_comm *comm) {
  return rank == MPI_ANY_SOURCE ? MPI_SUCCESS : hy_check_dest(name, rank, comm);
}

static inline int hy_check_root(const char *name, int rank, const hy_comm *comm) {
  if (comm->remote_group != NULL && (rank == MPI_ROOT || rank == MPI_PROC_NULL)) return MPI_SUCCESS;
  return hy_check_below(name, rank, comm->peer_count, MPI_ERR_ROOT);
}

static inline int hy_check_intracomm(const char *name, const hy_comm *comm) {
  if (comm->remote_group == NULL) return MPI_SUCCESS;
  return hy_fail(MPI_ERR_COMM, "%s is an inter-communicator, which this call does not take", name);
}

static inline int hy_check_intercomm(const char *name, const hy_comm *comm) {
  if (comm->remote_group != NULL) return MPI_SUCCESS;
  return hy_fail(MPI_ERR_COMM, "%s is not an inter-communicator", name);
}

static inline int hy_check_committed(const char *name, const hy_type *type) {
  if (HY_LIKELY(type->committed)) return MPI_SUCCESS;
  return hy_fail(MPI_ERR_TYPE, "%s has not been committed with MPI_Type_commit", name);
}

/* Converts the handle of a datatype that data will be moved with. */
static inline int hy_check_type(const char *name, MPI_Datatype handle, hy_type **out) {
  *out = (hy_type *)hy_object_from_handle(handle, HY_KIND_TYPE);
  int err = hy_check_object(name, handle, *out, HY_KIND_TYPE, MPI_ERR_TYPE);
  return err == MPI_SUCCESS ? hy_check_committed(name, *out) : err;
}

/* Classifies a buffer whose count and type have passed their own checks. In an array section it may get
 * another type, which whoever keeps the buffer must hold. */
static inline int hy_check_buffer(const char *name, const void *address, int64_t count, hy_type *type,
                                  hy_buffer *out) {
  int64_t bytes = 0;
  if (HY_UNLIKELY(__builtin_mul_overflow(count, type->size, &bytes)))
    return hy_fail(MPI_ERR_COUNT, "%s has %" PRId64 " elements, which is over 2^63 bytes", name, count);
  if (HY_UNLIKELY((intptr_t)address <= (intptr_t)MPI_IN_PLACE) && bytes > 0) {
    if (hy_is_stand_in(address)) {
      hy_buffer found; /* so that `out` may stay in registers */
      int err = hy_section_buffer(name, address, count, type, &found);
      if (err == MPI_SUCCESS) *out = hy_buffer_in(found.memory, found.address, count, found.type);
      return err;
    }
    if (address == MPI_IN_PLACE)
      return hy_fail(MPI_ERR_BUFFER, "%s is MPI_IN_PLACE, which is not allowed here", name);
    if (address == NULL && type->true_lb == 0)
      return hy_fail(MPI_ERR_BUFFER, "%s is NULL, with a count of %" PRId64, name, count);
  }
  *out = hy_buffer_classify(address, count, type);
  out->bytes = bytes; /* which saves the second multiplication */
  return MPI_SUCCESS;
}
