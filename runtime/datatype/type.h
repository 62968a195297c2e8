/* runtime/datatype/type.h: MPI datatypes.
 * Threads: the caller holds the engine lock. */
#pragma once
#include "runtime/datatype/layout.h"
#include "runtime/object/object.h"

typedef struct hy_type {
  hy_object object;
  int64_t size, lb, extent, true_lb, true_extent;
  bool committed;
  bool single_run;       /* one element is `size` bytes in order, from true_lb */
  bool dense;            /* so is any number of elements */
  hy_layout *layout;     /* set by commit */
  struct hy_type *basic; /* the predefined type of all its elements, or NULL if they differ */
  hy_attributes attributes;
} hy_type;

/* MPI_BYTE, for the library's own messages. */
extern hy_type *const hy_type_byte;
