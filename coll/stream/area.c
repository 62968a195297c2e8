#include "coll/stream/area.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "runtime/base/error.h"

enum { SMALLEST_BYTES = 256 };

typedef struct area {
  hy_link link;
  hy_area_kind kind;
  int64_t bytes; /* a power of two */
  hy_span span;
} area;

/* Those that are too long for hy_staging_acquire. */
static hy_link long_pinned_spares = HY_LIST_INIT(long_pinned_spares);

static area *take_spare(hy_link *spares, hy_area_kind kind, int64_t bytes) {
  HY_LIST_EACH (link, spares) {
    area *spare = HY_CONTAINER(link, area, link);
    if (spare->kind != kind || spare->bytes != bytes) continue;
    hy_list_remove(link);
    return spare;
  }
  return NULL;
}

static int allocate(hy_area_kind kind, int device, int64_t bytes, hy_span *out) {
  if (kind == HY_AREA_DEVICE) return hy_device->staging_acquire(device, bytes, out);
  if (bytes <= HY_STAGING_BYTES) return hy_staging_acquire(hy_gpu_memory(device), bytes, out);
  char *block = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (block == MAP_FAILED) return hy_fail_memory("the data of a stream-ordered operation");
  int err = hy_device->pin(block, bytes, hy_gpu_memory(device));
  if (err == MPI_SUCCESS)
    *out = (hy_span){.base = block, .memory.kind = HY_MEMORY_STAGING};
  else
    munmap(block, bytes);
  return err;
}

int hy_area_acquire(hy_link *list, hy_link *spares, hy_area_kind kind, int device, int64_t bytes,
                    hy_span *out) {
  if (bytes > INT64_MAX / 2) return hy_fail_memory("the data of a stream-ordered operation");
  int64_t rounded = SMALLEST_BYTES;
  while (rounded < bytes) rounded *= 2;
  area *self = spares != NULL ? take_spare(spares, kind, rounded) : NULL;
  if (self == NULL) self = take_spare(&long_pinned_spares, kind, rounded);
  if (self == NULL) {
    hy_span span;
    int err = allocate(kind, device, rounded, &span);
    if (err != MPI_SUCCESS) return err;
    self = hy_allocate_or_abort(sizeof *self);
    *self = (area){.kind = kind, .bytes = rounded, .span = span};
  }
  hy_list_append(list, &self->link);
  *out = self->span;
  return MPI_SUCCESS;
}

void hy_areas_move(hy_link *to, hy_link *from) {
  HY_LIST_EACH (link, from) hy_list_append(to, link);
  hy_list_init(from);
}

void hy_areas_release(hy_link *list) {
  HY_LIST_EACH (link, list) {
    area *self = HY_CONTAINER(link, area, link);
    if (self->kind == HY_AREA_PINNED && self->bytes > HY_STAGING_BYTES) {
      hy_list_append(&long_pinned_spares, link);
      continue;
    }
    if (self->kind == HY_AREA_PINNED)
      hy_staging_release(&self->span, self->bytes);
    else
      hy_device->scratch_release(&self->span);
    free(self);
  }
  hy_list_init(list);
}
