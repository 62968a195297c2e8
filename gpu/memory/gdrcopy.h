/* gpu/memory/gdrcopy.h: the part of GDRCopy's interface that Halyard calls. It is declared here so that a
 * build does not need the library. Names and layouts are those of its version 2, so a stand-in can define
 * these functions. */
#pragma once
#include <stddef.h>
#include <stdint.h>

#define HY_GDRCOPY_SONAME "libgdrapi.so.2"

/* What is mapped must start on such a page. */
enum { HY_GDRCOPY_PAGE_BYTES = 64 << 10 };

typedef struct gdr *gdr_t;
typedef struct gdr_mh_s {
  unsigned long h;
} gdr_mh_t;

/* result, name, parameters. Each int is 0 for success. */
// clang-format off
#define HY_GDRCOPY_CALLS(X) \
  X(gdr_t, gdr_open, (void)) \
  X(int, gdr_pin_buffer, \
    (gdr_t session, unsigned long address, size_t bytes, uint64_t token, uint32_t space, gdr_mh_t *handle)) \
  X(int, gdr_unpin_buffer, (gdr_t session, gdr_mh_t handle)) \
  X(int, gdr_map, (gdr_t session, gdr_mh_t handle, void **mapped, size_t bytes)) \
  X(int, gdr_unmap, (gdr_t session, gdr_mh_t handle, void *mapped, size_t bytes)) \
  X(int, gdr_copy_to_mapping, (gdr_mh_t handle, void *mapped, const void *from, size_t bytes)) \
  X(int, gdr_copy_from_mapping, (gdr_mh_t handle, void *to, const void *mapped, size_t bytes))
// clang-format on
