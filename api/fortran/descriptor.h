/* api/fortran/descriptor.h: assumed-rank arguments, as gfortran, flang and ifx describe them.
 * One library serves them all, also in one program, so a descriptor's own bits say which form it has.
 * Threads: any. */
#pragma once
#include "api/hooks.h"

/* Every form starts with the address of the first element. */
typedef struct hy_descriptor {
  char *address;
} hy_descriptor;

void hy_descriptor_read(const hy_descriptor *descriptor, hy_array *out);
bool hy_descriptor_has_gaps(const hy_descriptor *descriptor);
/* Whether the compiler made the array for this call alone. False where that cannot be told. `tool` is the
 * routine that has replaced the binding's MPI_ name, or NULL. */
bool hy_descriptor_is_temporary(const hy_descriptor *descriptor, const void *tool);

/* What a call asks of a buffer. */
typedef unsigned hy_buffer_needs;
enum { HY_NEEDS_LASTING = 1, HY_NEEDS_NO_GAPS = 2, HY_NEEDS_ADDRESS_ONLY = 4 };

/* These say why a buffer must be refused, in words that follow its name, or return NULL. */
const char *hy_descriptor_fault(const hy_descriptor *descriptor, hy_buffer_needs needs, const void *tool);
const char *hy_descriptor_type_fault(const hy_descriptor *descriptor, int64_t count, int datatype);

/* The array's address, or a stand-in if it has gaps or is a `temporary` that must be copied. */
void *hy_descriptor_buffer(const hy_descriptor *descriptor, bool temporary, hy_sections *call);

/* Of gfortran 8 and later. The codes from HY_GNU_UNTYPED on are for CLASS(*) and TYPE(C_PTR), whose
 * element_bytes says nothing. */
enum { HY_GNU_REAL = 3, HY_GNU_COMPLEX = 4, HY_GNU_UNTYPED = 10 };
typedef struct hy_gnu_dimension {
  int64_t stride, lower, upper;
} hy_gnu_dimension;
typedef struct hy_gnu_descriptor {
  char *address;
  int64_t offset, element_bytes;
  int32_t version;
  uint8_t rank, type;
  int16_t attribute;
  int64_t span; /* the bytes that a stride of 1 stands for */
  hy_gnu_dimension dimensions[];
} hy_gnu_descriptor;

/* Whether the dimension after `d` starts where `d` ends. */
static inline bool hy_gnu_follows(const hy_gnu_dimension *d) {
  return d[1].stride == d->stride * (d->upper - d->lower + 1);
}

/* Whether the strides are those of a whole array. It has at least one dimension. Three take no loop. */
static inline bool hy_gnu_strides_in_order(const hy_gnu_descriptor *array) {
  const hy_gnu_dimension *d = array->dimensions;
  if (HY_UNLIKELY(d->stride != 1)) return false;
  if (array->rank == 1) return true;
  if (HY_UNLIKELY(!hy_gnu_follows(d))) return false;
  if (array->rank == 2) return true;
  if (HY_UNLIKELY(!hy_gnu_follows(d + 1))) return false;
  for (int i = 3; HY_UNLIKELY(i < array->rank); i++)
    if (!hy_gnu_follows(d + i - 1)) return false;
  return true;
}

/* True for gfortran's usual cases, which have no gaps and, if the buffer must be `lasting`, are no temporary.
 * Another form has 0 for `rank` and `type`, or fails the comparison of `span`, or is a scalar, for which true
 * is right.
 */
static inline bool hy_descriptor_is_plain(const hy_descriptor *descriptor, bool lasting) {
  const hy_gnu_descriptor *gnu = (const hy_gnu_descriptor *)descriptor;
  if (gnu->rank == 0) return gnu->type != 0 && gnu->type < HY_GNU_UNTYPED;
  if (HY_UNLIKELY(gnu->span != gnu->element_bytes || (lasting && gnu->dimensions[0].lower == 0)))
    return false;
  return hy_gnu_strides_in_order(gnu);
}

/* Whether gfortran's REAL or COMPLEX elements are wider than a datatype that names a default kind, as they
 * are when flags promote that kind. For another form the answer means nothing. */
static inline bool hy_descriptor_is_wider(const hy_descriptor *descriptor, int datatype) {
  const hy_gnu_descriptor *gnu = (const hy_gnu_descriptor *)descriptor;
  if (datatype == HY_ABI_VALUE(MPI_DOUBLE_PRECISION))
    return gnu->element_bytes > 8 && gnu->type == HY_GNU_REAL;
  if (datatype == HY_ABI_VALUE(MPI_REAL)) return gnu->element_bytes > 4 && gnu->type == HY_GNU_REAL;
  if (datatype == HY_ABI_VALUE(MPI_COMPLEX)) return gnu->element_bytes > 8 && gnu->type == HY_GNU_COMPLEX;
  return datatype == HY_ABI_VALUE(MPI_DOUBLE_COMPLEX) && gnu->element_bytes > 16 &&
         gnu->type == HY_GNU_COMPLEX;
}
