#include "api/fortran/descriptor.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "api/fortran/caller.h"

typedef struct flang_descriptor {
  char *address;
  int64_t element_bytes;
  int32_t version;
  uint8_t rank, type, attribute, extra;
  struct {
    int64_t lower, extent, stride;
  } dimensions[];
} flang_descriptor;

typedef struct intel_descriptor {
  char *address;
  int64_t element_bytes, offset, flags, rank, reserved;
  struct {
    int64_t extent, stride, lower;
  } dimensions[];
} intel_descriptor;

static bool is_mapped(uintptr_t address) {
  unsigned char resident = 0;
  return mincore((void *)(address & -(uintptr_t)getpagesize()), 1, &resident) == 0 || errno != ENOMEM;
}

/* Whether an array can have this span, as a pointer to a component of an array has. If it cannot, gfortran
 * has left the span undefined. It does that only where the span is the size of an element. */
HY_COLD static bool span_is_possible(const hy_gnu_descriptor *array) {
  int64_t last = 0, last_byte = 0;
  for (const hy_gnu_dimension *d = array->dimensions; d < array->dimensions + array->rank; d++)
    last += d->stride * hy_max(d->upper - d->lower, 0);
  if (array->span < array->element_bytes || __builtin_mul_overflow(last, array->span, &last_byte))
    return false;
  return is_mapped((uintptr_t)array->address + last_byte) || !is_mapped((uintptr_t)array->address);
}

typedef enum form { GNU, FLANG, INTEL } form;

/* flang has a type code at the top of word 2, where the others have a size or an offset that is below a
 * terabyte. GNU has its type code in word 3, above Intel's 32 flags. No type's code is 0. */
static inline form form_of(const hy_descriptor *descriptor) {
  const int64_t *words = (const int64_t *)descriptor;
  if (words[2] >> 40 != 0 && words[2] >> 40 != -1) return FLANG;
  return words[3] >> 32 != 0 ? GNU : INTEL;
}

/* What the forms have in common. Only GNU's strides need the span. */
typedef struct header {
  int rank;
  int64_t element_bytes, span;
} header;

static inline header header_of(const void *descriptor, form f) {
  const hy_gnu_descriptor *gnu = descriptor;
  const flang_descriptor *flang = descriptor;
  const intel_descriptor *intel = descriptor;
  if (f == FLANG) return (header){flang->rank, flang->element_bytes, 1};
  if (f == INTEL) return (header){(int)intel->rank, intel->element_bytes, 1};
  if (gnu->rank == 0) return (header){0, gnu->element_bytes, 0};
  if (gnu->type >= HY_GNU_UNTYPED || gnu->span == gnu->element_bytes)
    return (header){gnu->rank, gnu->span, gnu->span};
  return (header){gnu->rank, gnu->element_bytes, span_is_possible(gnu) ? gnu->span : gnu->element_bytes};
}

static inline hy_dimension dimension_of(const void *descriptor, form f, header h, int d) {
  const hy_gnu_descriptor *gnu = descriptor;
  const flang_descriptor *flang = descriptor;
  const intel_descriptor *intel = descriptor;
  if (f == FLANG) return (hy_dimension){flang->dimensions[d].extent, flang->dimensions[d].stride};
  if (f == INTEL) return (hy_dimension){intel->dimensions[d].extent, intel->dimensions[d].stride};
  return (hy_dimension){gnu->dimensions[d].upper - gnu->dimensions[d].lower + 1,
                        gnu->dimensions[d].stride * h.span};
}

void hy_descriptor_read(const hy_descriptor *descriptor, hy_array *out) {
  form f = form_of(descriptor);
  header h = header_of(descriptor, f);
  out->address = descriptor->address;
  out->element_bytes = h.element_bytes;
  out->rank = h.rank;
  out->temporary = false;
  for (int d = 0; d < h.rank; d++) out->dimensions[d] = dimension_of(descriptor, f, h, d);
}

static inline bool has_gaps(const void *descriptor, form f) {
  header h = header_of(descriptor, f);
  bool gaps = false;
  int64_t bytes = h.element_bytes;
  for (int d = 0; d < h.rank; d++) {
    hy_dimension dimension = dimension_of(descriptor, f, h, d);
    if (dimension.extent <= 0) return false; /* empty, or of assumed size */
    if (HY_UNLIKELY(dimension.stride != bytes)) gaps |= dimension.extent > 1;
    bytes *= dimension.extent;
  }
  return gaps && bytes > 0;
}

/* Flattened, for a loop of each form's own. */
HY_FLATTEN bool hy_descriptor_has_gaps(const hy_descriptor *descriptor) {
  if (descriptor->address == NULL) return false; /* not allocated, so the rest is undefined */
  form f = form_of(descriptor);
  if (f == FLANG) return has_gaps(descriptor, FLANG);
  return f == INTEL ? has_gaps(descriptor, INTEL) : has_gaps(descriptor, GNU);
}

/* The modules have these common blocks if their compiler is a gfortran that
 * - passes an array with the bounds that it has (11 and older), or
 * - may pass an undefined span for an array that it allocated for a result, as in a = RESHAPE(...) (all but
 * 12). The weak reference finds the program's, and the caller is asked in case it is a plug-in. */
extern int mpi_fortran_keeps_bounds_ __attribute__((weak, visibility("default")));
extern int mpi_fortran_omits_spans_ __attribute__((weak, visibility("default")));

/* gfortran 12 and later give a variable lower bounds of 1, and a temporary 0. But they hand on an
 * assumed-rank dummy's descriptor as it is, and even a temporary there outlives this call. */
bool hy_descriptor_is_temporary(const hy_descriptor *descriptor, const void *tool) {
  const hy_gnu_descriptor *gnu = (const hy_gnu_descriptor *)descriptor;
  if (descriptor->address == NULL || form_of(descriptor) != GNU || gnu->rank == 0) return false;
  for (int d = 0; d < gnu->rank; d++)
    if (gnu->dimensions[d].lower != 0 || gnu->dimensions[d].upper < 0) return false;
  if (&mpi_fortran_keeps_bounds_ != NULL || has_gaps(descriptor, GNU) || gnu->span == 0) return false;
  hy_caller caller = hy_caller_find(tool);
  return (uintptr_t)descriptor >= caller.low && (uintptr_t)descriptor < caller.high &&
         !hy_caller_defines(&caller, "mpi_fortran_keeps_bounds_");
}

static bool may_omit_spans(const void *tool) {
  if (&mpi_fortran_omits_spans_ != NULL) return true;
  hy_caller caller = hy_caller_find(tool);
  return hy_caller_defines(&caller, "mpi_fortran_omits_spans_");
}

/* For a descriptor that two different arguments would have, says what they are. */
static const char *ambiguity(const hy_descriptor *descriptor, hy_buffer_needs needs, const void *tool) {
  const hy_gnu_descriptor *gnu = (const hy_gnu_descriptor *)descriptor;
  if (descriptor->address == NULL || form_of(descriptor) != GNU) return NULL;
  bool untyped = gnu->type >= HY_GNU_UNTYPED;
  if (untyped && gnu->rank == 0)
    return "is a scalar of TYPE(C_PTR) or of CLASS(*), and gfortran does not say which. Pass an array of one "
           "C_PTR, the array that C_F_POINTER gives, or the variable inside SELECT TYPE";
  if (gnu->rank == 0 || (needs & HY_NEEDS_ADDRESS_ONLY) != 0) return NULL;
  if (untyped && gnu->span > (int64_t)sizeof(void *))
    return "is an array of CLASS(*) or a pointer to a TYPE(C_PTR) component of an array, and gfortran does "
           "not "
           "say which. Pass the array inside SELECT TYPE";
  header h = header_of(descriptor, GNU);
  if (h.span != h.element_bytes && has_gaps(descriptor, GNU) && may_omit_spans(tool))
    return "is a pointer to a component of an array, a polymorphic array, or an allocatable array that got "
           "its "
           "memory from assigning RESHAPE, PACK or the like, and this gfortran does not say which. ALLOCATE "
           "such an array first; for the others, pass the first element and a datatype with the right extent";
  return NULL;
}

const char *hy_descriptor_fault(const hy_descriptor *descriptor, hy_buffer_needs needs, const void *tool) {
  const char *fault = ambiguity(descriptor, needs, tool);
  if (fault != NULL) return fault;
  if ((needs & HY_NEEDS_LASTING) != 0 && hy_descriptor_is_temporary(descriptor, tool))
    return "is a temporary copy, which gfortran frees when this call returns. It copies expressions and "
           "component sections such as points(:)%x; pass points(1)%x and a datatype whose extent is that of "
           "a "
           "point";
  if ((needs & HY_NEEDS_NO_GAPS) != 0 && hy_descriptor_has_gaps(descriptor))
    return "is an array section with gaps, and this call needs a contiguous array";
  return NULL;
}

const char *hy_descriptor_type_fault(const hy_descriptor *descriptor, int64_t count, int datatype) {
  if (count <= 0 || descriptor->address == NULL || form_of(descriptor) != GNU) return NULL;
  if (!hy_descriptor_is_wider(descriptor, datatype)) return NULL;
  return "has wider elements than its datatype. MPI_REAL has 4 bytes and MPI_DOUBLE_PRECISION 8, also under "
         "flags such as -fdefault-real-8. Name the size, as in MPI_REAL8, or build modules for those flags "
         "with "
         "halyard-fortran-modules";
}

void *hy_descriptor_buffer(const hy_descriptor *descriptor, bool temporary, hy_sections *call) {
  if (!temporary && !hy_descriptor_has_gaps(descriptor)) return descriptor->address;
  hy_array array;
  hy_descriptor_read(descriptor, &array);
  array.temporary = temporary;
  return halyard_fortran_add_section(call, &array);
}
