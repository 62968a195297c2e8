/* runtime/datatype/section.h: Fortran's array sections as buffers.
 * A section means what a contiguous copy of it would (MPI-5.0 19.1.12). So a call is given the address that
 * such a copy might have, in a range where no memory lies, and may add displacements to it. hy_check_buffer
 * turns that stand-in into the array's own address and a datatype that reaches the right bytes there.
 * A temporary array is copied, and its datatypes keep the copy alive.
 * Ownership: those datatypes last until hy_sections_close, or as long as an operation holds them.
 * Threads:   a stand-in is valid on the thread that opened it. Using and closing it need no lock, since
 * sections belong to one thread. */
#pragma once
#include "runtime/memory/buffer.h"

enum { HY_SECTION_MAX_RANK = 15, HY_SECTIONS_IN_A_CALL = 2 };

/* The first dimension varies fastest. A stride is in bytes. */
typedef struct hy_dimension {
  int64_t extent, stride;
} hy_dimension;
typedef struct hy_array {
  char *address;
  int64_t element_bytes;
  int rank;
  bool temporary; /* it has no gaps, is only read, and is freed when the call returns */
  hy_dimension dimensions[HY_SECTION_MAX_RANK];
} hy_array;

/* An array as nested levels, from single bytes up. An item of a level holds `bytes` of data, and the next one
 * starts `stride` on. An item of level 1 has no gaps. */
typedef struct hy_section {
  char *address;
  bool temporary; /* until it has been copied */
  hy_type *owner; /* of that copy, or NULL */
  int depth;
  struct {
    int64_t bytes, stride;
    hy_type *type;                   /* of an item, made on first need */
  } levels[HY_SECTION_MAX_RANK + 2]; /* the one at `depth` has only the section's size */
} hy_section;

/* The sections of one call. Calls nest, because callbacks call MPI. */
typedef struct hy_sections {
  struct hy_sections *outer;
  struct hy_made_type *made;
  int count;
  hy_section sections[HY_SECTIONS_IN_A_CALL];
} hy_sections;

void hy_sections_open(hy_sections *call);
/* Returns the stand-in for an array that is not empty. */
void *hy_sections_add(hy_sections *call, const hy_array *array);
void hy_sections_close(hy_sections *call);

/* Stand-ins are negative, which lets the check for NULL and MPI_IN_PLACE find them at no cost. */
enum { HY_STAND_IN_TAG = 0x80, HY_STAND_IN_TAG_SHIFT = 56 };
static inline bool hy_is_stand_in(const void *address) {
  return (uintptr_t)address >> HY_STAND_IN_TAG_SHIFT == HY_STAND_IN_TAG;
}

/* Describes data at a stand-in. It is not empty, and its size fits in 64 bits. If it spans a gap, the
 * buffer's type is a `placed` one. Fails with MPI_ERR_COUNT if it reaches outside the section. */
HY_COLD int hy_section_buffer(const char *name, const void *stand_in, int64_t count, hy_type *type,
                              hy_buffer *out);
