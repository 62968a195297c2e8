/* Small blocks are cut from slabs, in sizes that are powers of two, because a process may hold only some tens
 * of thousands of mappings. Any other block is a slab of its own. */
#include "rma/memory/heap.h"

#include <stdlib.h>
#include <string.h>

#include "gpu/gpu.h"
#include "rma/rma.h"
#include "rma/window/ranges.h"
#include "runtime/object/check.h"
#include "transports/shm/segment.h"

enum {
  SMALLEST_SHIFT = 6,
  LARGEST_SHIFT = 18,
  FIRST_SLAB_BYTES = 16 << 10,
  LARGEST_SLAB_BYTES = 16 << 20,
  SEGMENT_ALIGNMENT = 4096,
  DEVICE_ALIGNMENT = 256,
  IN_USE = -1,
};

typedef struct size_class {
  hy_link open;  /* slabs that have a free block */
  int64_t bytes; /* of all its slabs */
} size_class;

typedef struct slab {
  hy_range_node range; /* its blocks */
  hy_segment segment;  /* on a device, only the address is set */
  int device;          /* or -1 */
  size_class *class;   /* NULL for a single block */
  hy_link link;
  int64_t block_bytes;
  int capacity, used, first_free;
  int next_free[]; /* for each block; kept apart from the blocks, which other ranks write to */
} slab;

static size_class classes[LARGEST_SHIFT + 1];
static hy_ranges slabs;

int hy_heap_read_wish(const hy_info *info, hy_heap_wish *out) {
  const char *kind = hy_info_find(info, HY_KEY_MEMORY_KIND);
  bool on_device = kind != NULL && strcmp(kind, "cuda:device") == 0;
  if (kind != NULL && !on_device && strcmp(kind, "system") != 0)
    return hy_fail(MPI_ERR_INFO_VALUE, HY_KEY_MEMORY_KIND " is '%s', and must be system or cuda:device",
                   kind);
  const char *key = "mpi_minimum_memory_alignment";
  const char *text = hy_info_find(info, key);
  int64_t alignment = text == NULL ? 1 : hy_info_number(info, key, 0);
  if (alignment <= 0 || (alignment & (alignment - 1)) != 0)
    return hy_fail(MPI_ERR_INFO_VALUE, "%s is '%s', and must be a power of two", key, text);
  *out = (hy_heap_wish){alignment, on_device};
  return MPI_SUCCESS;
}

static int obtain(slab *s, int64_t bytes, bool on_device) {
  s->device = -1;
  if (!on_device) return hy_segment_create(bytes, true, &s->segment);
  if (hy_gpu_count() == 0)
    return hy_fail(MPI_ERR_NO_MEM, HY_KEY_MEMORY_KIND " asks for device memory, and this process has no GPU");
  s->device = hy_max(hy_gpu_current(), 0);
  return hy_gpu_allocate(s->device, bytes, &s->segment.address);
}

static void discard(slab *s) {
  hy_ranges_remove(&slabs, &s->range);
  if (s->device >= 0)
    hy_gpu_free(s->device, s->segment.address);
  else
    hy_segment_destroy(&s->segment);
  free(s);
}

static int create_slab(int64_t block_bytes, int capacity, hy_heap_wish wish, slab **out) {
  slab *s = calloc(1, sizeof *s + capacity * sizeof(int));
  if (s == NULL) return hy_fail_memory("the record of an allocation");
  int64_t slack = hy_max(0, wish.alignment - (wish.on_device ? DEVICE_ALIGNMENT : SEGMENT_ALIGNMENT));
  int err = obtain(s, block_bytes * capacity + slack, wish.on_device);
  if (err != MPI_SUCCESS) {
    free(s);
    return err;
  }
  int64_t start = hy_round_up((intptr_t)s->segment.address, wish.alignment);
  hy_ranges_insert(&slabs, &s->range, start, start + block_bytes * capacity);
  s->block_bytes = block_bytes;
  s->capacity = capacity;
  for (int i = 0; i < capacity; i++) s->next_free[i] = i + 1;

  *out = s;
  return MPI_SUCCESS;
}

/* Each new slab doubles what the class holds, up to a limit. */
static int find_open_slab(int shift, hy_heap_wish wish, slab **out) {
  size_class *class = &classes[shift];
  if (class->open.next == NULL) hy_list_init(&class->open);
  if (!hy_list_empty(&class->open)) {
    *out = HY_CONTAINER(class->open.next, slab, link);
    return MPI_SUCCESS;
  }
  int capacity = hy_max(1, hy_min(hy_max(class->bytes, FIRST_SLAB_BYTES), LARGEST_SLAB_BYTES) >> shift);
  int err = create_slab((int64_t)1 << shift, capacity, wish, out);
  if (err != MPI_SUCCESS) return err;
  (*out)->class = class;
  class->bytes += (int64_t)capacity << shift;
  hy_list_append(&class->open, &(*out)->link);
  return MPI_SUCCESS;
}

int hy_heap_allocate(int64_t bytes, hy_heap_wish wish, void **out) {
  if (hy_max(bytes, wish.alignment) > INT64_MAX / 4)
    return hy_fail(MPI_ERR_NO_MEM, "%" PRId64 " bytes, aligned to %" PRId64 ", exceed the address space",
                   bytes, wish.alignment);
  int64_t needed = hy_max(hy_max(bytes, wish.alignment), 1 << SMALLEST_SHIFT);
  int shift = 64 - __builtin_clzll(needed - 1);
  bool small = !wish.on_device && shift <= LARGEST_SHIFT && wish.alignment <= SEGMENT_ALIGNMENT;
  slab *s = NULL;
  int err = small ? find_open_slab(shift, wish, &s) : create_slab(hy_max(bytes, 1), 1, wish, &s);
  if (err != MPI_SUCCESS) return err;
  int block = s->first_free;
  s->first_free = s->next_free[block];
  s->next_free[block] = IN_USE;
  if (++s->used == s->capacity && small) hy_list_remove(&s->link);
  *out = (void *)(s->range.start + block * s->block_bytes);
  return MPI_SUCCESS;
}

/* A class keeps its last open slab, so that allocating and freeing in turn makes no system call. */
static bool worth_keeping(const slab *s) {
  return s->used > 0 || (s->class != NULL && s->link.next == s->link.prev);
}

int hy_free_mem(void *base) {
  if (base == NULL) return MPI_SUCCESS;
  slab *s = hy_ranges_find(&slabs, (intptr_t)base);
  int64_t offset = s == NULL ? 0 : (intptr_t)base - s->range.start;
  if (s == NULL || offset % s->block_bytes != 0 || s->next_free[offset / s->block_bytes] != IN_USE)
    return hy_fail(MPI_ERR_BASE, "base %p did not come from MPI_Alloc_mem, or has been freed", base);
  int block = offset / s->block_bytes;
  s->next_free[block] = s->first_free;
  s->first_free = block;
  if (s->used-- == s->capacity && s->class != NULL) hy_list_append(&s->class->open, &s->link);
  if (worth_keeping(s)) return MPI_SUCCESS;
  if (s->class != NULL) {
    hy_list_remove(&s->link);
    s->class->bytes -= s->range.end - s->range.start;
  }
  discard(s);
  return MPI_SUCCESS;
}

int hy_alloc_mem(int64_t size, const hy_info *info, void *baseptr) {
  hy_heap_wish wish;
  int err = hy_check_not_negative("size", size, MPI_ERR_SIZE);
  if (err == MPI_SUCCESS) err = hy_heap_read_wish(info, &wish);
  return err == MPI_SUCCESS ? hy_heap_allocate(size, wish, baseptr) : err;
}

hy_shared_place hy_heap_place(const void *address, int64_t bytes) {
  const slab *s = hy_ranges_find(&slabs, (intptr_t)address);
  if (s == NULL || bytes > s->range.end - (intptr_t)address) return (hy_shared_place){0, 0, 0};
  return (hy_shared_place){s->segment.key, s->segment.bytes,
                           (intptr_t)address - (intptr_t)s->segment.address};
}
