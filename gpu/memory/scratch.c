#include "gpu/memory/scratch.h"

#include <stdlib.h>

#include "gpu/driver.h"
#include "gpu/memory/fabric.h"
#include "gpu/memory/pool.h"
#include "gpu/memory/release.h"
#include "runtime/base/error.h"
#include "runtime/base/ranges.h"
#include "runtime/base/settings.h"

/* The sizes of kept blocks are powers of two. Short ones are cut from slabs, so that a peer maps many of them
 * with one handle. */
enum { SMALLEST_BYTES = 256, SIZE_CLASSES = 55, LONGEST_CUT_BYTES = 256 << 10, SLAB_BYTES = 2 << 20 };

typedef struct block {
  hy_range_node range;
  bool pooled;
  struct block *next_spare;
} block;

typedef struct store {
  block *spares[SIZE_CLASSES];
  int64_t kept_bytes; /* of the long blocks that are not pooled, spare or not */
  char *slab;
  int64_t slab_bytes; /* not yet cut */
} store;

static store stores[HY_GPU_DEVICES];
static hy_ranges blocks; /* all of them */

bool hy_gpu_is_scratch(const void *address) { return hy_ranges_find(&blocks, (intptr_t)address) != NULL; }

int hy_gpu_allocate(int device, int64_t bytes, void **out) {
  CUdeviceptr address = (CUdeviceptr)hy_fabric_allocate(device, hy_max(bytes, 1));
  int err = address != 0 ? MPI_SUCCESS : HY_CUDA_ON(device, cuMemAlloc, &address, hy_max(bytes, 1));
  if (err == MPI_SUCCESS) *out = (void *)address;
  return err;
}

static int size_class(int64_t bytes) {
  return bytes <= SMALLEST_BYTES ? 0 : 64 - __builtin_clzll((bytes - 1) / SMALLEST_BYTES);
}

static int allocate_kept(int device, int64_t bytes, void **out) {
  store *s = &stores[device];
  if (bytes > LONGEST_CUT_BYTES) {
    int err = hy_gpu_allocate(device, bytes, out);
    if (err == MPI_SUCCESS) s->kept_bytes += bytes;
    return err;
  }
  if (s->slab_bytes < bytes) {
    int err = hy_gpu_allocate(device, SLAB_BYTES, (void **)&s->slab);
    if (err != MPI_SUCCESS) return err;
    s->slab_bytes = SLAB_BYTES;
  }
  s->slab_bytes -= bytes;
  *out = s->slab + s->slab_bytes;
  return MPI_SUCCESS;
}

/* Returns a spare block of the first class in the range that has one, or NULL. */
static block *take_spare(store *s, int first_class, int last_class) {
  for (block **list = &s->spares[first_class]; list <= &s->spares[last_class]; list++) {
    block *spare = *list;
    if (spare == NULL) continue;
    *list = spare->next_spare;
    return spare;
  }
  return NULL;
}

static int acquire(int device, int64_t bytes, int64_t limit, hy_span *out) {
  int wanted = size_class(bytes);
  if (wanted >= SIZE_CLASSES) return hy_fail_memory("working space on the GPU");
  int64_t rounded = (int64_t)SMALLEST_BYTES << wanted;
  bool may_keep = rounded <= LONGEST_CUT_BYTES || rounded <= limit - stores[device].kept_bytes;
  block *b = take_spare(&stores[device], wanted, may_keep ? wanted : SIZE_CLASSES - 1);
  if (b == NULL) {
    void *address = NULL;
    int err =
        may_keep ? allocate_kept(device, rounded, &address) : hy_gpu_pool_allocate(device, bytes, &address);
    if (err != MPI_SUCCESS) return err;
    b = hy_allocate_or_abort(sizeof *b);
    b->pooled = !may_keep;
    hy_ranges_insert(&blocks, &b->range, (intptr_t)address, (intptr_t)address + (may_keep ? rounded : bytes));
  }
  *out = (hy_span){.base = (char *)b->range.start, .memory = hy_gpu_memory(device)};
  return MPI_SUCCESS;
}

int hy_gpu_scratch_acquire(int device, int64_t bytes, hy_span *out) {
  return acquire(device, bytes, hy_settings.gpu_scratch_limit, out);
}

int hy_gpu_staging_acquire(int device, int64_t bytes, hy_span *out) {
  return acquire(device, bytes, INT64_MAX, out);
}

static void destroy(block *b) {
  hy_ranges_remove(&blocks, &b->range);
  free(b);
}

void hy_gpu_scratch_release(const hy_span *scratch) {
  block *b = hy_ranges_find(&blocks, (intptr_t)scratch->base);
  HY_ASSERT(b != NULL);
  if (b->pooled) {
    hy_gpu_pool_free(scratch->memory.device, (void *)b->range.start);
    destroy(b);
    return;
  }
  block **list = &stores[scratch->memory.device].spares[size_class(hy_range_bytes(&b->range))];
  b->next_spare = *list;
  *list = b;
}

void hy_gpu_scratch_trim(void) {
  for (int device = 0; device < HY_GPU_DEVICES; device++) {
    for (block *b;
         (b = take_spare(&stores[device], size_class(LONGEST_CUT_BYTES) + 1, SIZE_CLASSES - 1)) != NULL;) {
      stores[device].kept_bytes -= hy_range_bytes(&b->range);
      hy_gpu_release_memory(device, (void *)b->range.start);
      destroy(b);
    }
  }
}
