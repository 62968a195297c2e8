/* runtime/datatype/type.h: MPI datatypes.
 * Ownership: a type holds a reference on each type that it was made from.
 * Threads:   the caller holds the process lock to make, commit or free a type. */
#pragma once
#include "runtime/base/counts.h"
#include "runtime/datatype/layout.h"
#include "runtime/object/object.h"

/* How a predefined type's bits are read. */
// clang-format off
typedef enum hy_number {
  HY_NUMBER_NONE,
  HY_NUMBER_I8, HY_NUMBER_I16, HY_NUMBER_I32, HY_NUMBER_I64, HY_NUMBER_I128,
  HY_NUMBER_U8, HY_NUMBER_U16, HY_NUMBER_U32, HY_NUMBER_U64, HY_NUMBER_U128,
  HY_NUMBER_F16, HY_NUMBER_F32, HY_NUMBER_F64, HY_NUMBER_FLONG, HY_NUMBER_F128,
  HY_NUMBER_CF16, HY_NUMBER_CF32, HY_NUMBER_CF64, HY_NUMBER_CFLONG, HY_NUMBER_CF128,
  HY_NUMBER_BF16,
  HY_NUMBER_F32_I32, HY_NUMBER_F64_I32, HY_NUMBER_FLONG_I32, HY_NUMBER_I16_I32, HY_NUMBER_I32_I32,
  HY_NUMBER_I64_I32, HY_NUMBER_F32_F32, HY_NUMBER_F64_F64,
  HY_NUMBER_END
} hy_number;
// clang-format on

/* The groups of predefined types that say which ops apply (MPI-5.0 6.9.2). They are bits. */
typedef enum hy_family {
  HY_FAMILY_OTHER = 1,
  HY_FAMILY_C_INTEGER = 2,
  HY_FAMILY_INTEGER = 4, /* Fortran's, and the multi-language types */
  HY_FAMILY_REAL = 8,
  HY_FAMILY_COMPLEX = 16,
  HY_FAMILY_LOGICAL = 32,
  HY_FAMILY_BYTE = 64,
  HY_FAMILY_PAIR = 128,
} hy_family;

/* The one form of every constructor: block i is `length` elements of `child`, at first + i * stride.
 * Where an array is given it replaces the single value; places[i] replaces i. */
typedef struct hy_blocks {
  int64_t count, length, first, stride;
  struct hy_type *child;
  hy_counts lengths, places;
  struct hy_type *const *children;
} hy_blocks;

/* Resizing sets both. MPI_LB and MPI_UB have one each. */
enum { HY_MARKER_LB = 1, HY_MARKER_UB = 2 };

typedef struct hy_type {
  hy_object object;
  int64_t size, lb, extent, true_lb, true_extent;
  bool committed;
  bool single_run;       /* one element is `size` bytes in order, from true_lb */
  bool dense;            /* so is any number of elements */
  uint8_t markers;       /* the bounds that were set, not computed, and so bind the types made from it */
  bool predefined;       /* named, or from MPI_Type_create_f90_*: it cannot be freed */
  bool placed;           /* see hy_type_unplaced */
  hy_layout *layout;     /* set by commit */
  struct hy_type *basic; /* the predefined type of all its elements, or NULL if they differ */
  hy_attributes attributes;
  hy_number number; /* these two describe a predefined type */
  hy_family family;
  int alignment, depth;
  int64_t elements;      /* as MPI_Get_elements counts them: a pair is two */
  int64_t external_size; /* in external32 */
  int64_t handles;       /* how many of its references are the user's */
  hy_blocks blocks;      /* depth is 0 if there are none */
  struct hy_contents *contents;
  void *memory;         /* freed with the type, for data that must last as long as the operations on it */
  uint64_t compilation; /* the commit that last gave it a node, and that node */
  uint32_t node;
  char name[MPI_MAX_OBJECT_NAME];
} hy_type;

/* MPI_BYTE, for the library's own messages. */
extern hy_type *const hy_type_byte;

/* Registers the predefined types and ops. It may be repeated. */
int hy_types_start(void);

/* NULL for a handle that is no datatype. */
static inline hy_type *hy_type_of(MPI_Datatype handle) {
  return (hy_type *)hy_object_from_handle(handle, HY_KIND_TYPE);
}

static inline int64_t hy_block_length(const hy_blocks *blocks, int64_t i) {
  return blocks->lengths.values != NULL ? hy_counts_at(blocks->lengths, i) : blocks->length;
}

static inline int64_t hy_block_place(const hy_blocks *blocks, int64_t i) {
  return blocks->first +
         (blocks->places.values != NULL ? hy_counts_at(blocks->places, i) : i) * blocks->stride;
}

static inline hy_type *hy_block_child(const hy_blocks *blocks, int64_t i) {
  return blocks->children != NULL ? blocks->children[i] : blocks->child;
}

/* Whether that many elements are one run of bytes. */
static inline bool hy_type_is_run(const hy_type *type, int64_t count) {
  return type->dense || (count <= 1 && type->single_run);
}

/* A placed type belongs to one buffer in an array section. It has its child's size and signature, but its
 * layout is that of all the buffer's elements. They have no extent, and only a packed offset tells them
 * apart. The user's functions see the child, which this returns. */
static inline hy_type *hy_type_unplaced(hy_type *type) { return type->placed ? type->blocks.child : type; }

/* A stand-in that lets a bare layout take part in copies and transfers. It borrows the layout. */
static inline hy_type hy_type_of_layout(const hy_layout *layout) {
  hy_type type;
  __builtin_memset(&type, 0, sizeof type);
  hy_object_init(&type.object, HY_KIND_TYPE, NULL);
  type.size = layout->root.size;
  type.extent = layout->root.extent;
  type.lb = type.true_lb = layout->root.low;
  type.true_extent = layout->root.high - layout->root.low;
  type.committed = true;
  type.layout = (hy_layout *)layout;
  return type;
}

/* Gives the user one more handle to free, unless the type is predefined. */
static inline hy_type *hy_type_share(hy_type *type) {
  if (type->predefined) return type;
  hy_object_acquire(&type->object);
  type->handles++;
  return type;
}

/* Gives the type its layout, and marks it committed. It may be repeated. */
int hy_type_compile(hy_type *type);
