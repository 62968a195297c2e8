#include "gpu/memory/scratch.h"

#include <search.h>
#include <stdlib.h>

#include "gpu/driver.h"
#include "gpu/memory/pool.h"
#include "gpu/release/reaper.h"
#include "gpu/release/release.h"
#include "runtime/base/error.h"
#include "runtime/base/list.h"
#include "runtime/base/settings.h"

/* Short blocks are cut from slabs that stay, so that a peer maps many of them with one handle. */
enum { SMALLEST_BYTES = 256, SLAB_BYTES = 2 << 20, LONGEST_CUT_BYTES = 256 << 10, CUT_SIZES = 11 };

typedef struct block {
  char *address;
  int64_t bytes;
  bool pooled;
  hy_link link; /* while it is spare */
} block;

typedef struct store {
  hy_link cut[CUT_SIZES];           /* spare short blocks, by size */
  hy_link whole;                    /* spare long blocks, oldest first */
  int64_t whole_bytes, spare_bytes; /* of the long blocks that are not pooled, and of the spare ones */
  bool is_short;                    /* of memory, so that no spare is worth keeping */
  char *slab;
  int64_t slab_bytes; /* not yet cut */
  block *inbox;       /* pieces are cut from it in turn, starting afresh when none is in use */
  int64_t inbox_cut_bytes, inbox_pieces;
} store;

static store *stores[HY_GPU_DEVICES];
static void *blocks; /* a search tree of all of them, by address */

/* Blocks that overlap are equal. */
static int by_address(const void *a, const void *b) {
  const block *left = a, *right = b;
  int64_t distance = (intptr_t)left->address - (intptr_t)right->address;
  return (distance >= right->bytes) - (-distance >= left->bytes);
}

static block *block_at(const void *address) {
  block key = {.address = (char *)address, .bytes = 1}, **found = tfind(&key, &blocks, by_address);
  return found != NULL ? *found : NULL;
}

static void block_destroy(block *b) {
  tdelete(b, &blocks, by_address);
  free(b);
}

static store *store_of(int device) {
  if (stores[device] == NULL) {
    store *s = stores[device] = hy_allocate_or_abort(sizeof *s);
    for (int i = 0; i < CUT_SIZES; i++) hy_list_init(&s->cut[i]);
    hy_list_init(&s->whole);
  }
  return stores[device];
}

hy_ipc_use hy_gpu_scratch_use_of(int device, const void *address) {
  const block *b = block_at(address);
  return b == NULL ? HY_IPC_BUFFER : b == store_of(device)->inbox ? HY_IPC_INBOX : HY_IPC_SCRATCH;
}

static void trim(int device, int64_t keep_bytes) {
  store *s = stores[device];
  HY_LIST_EACH (link, &s->whole) {
    if (s->spare_bytes <= keep_bytes) break;
    block *b = HY_CONTAINER(link, block, link);
    hy_list_remove(link);
    s->whole_bytes -= b->bytes;
    s->spare_bytes -= b->bytes;
    hy_reaper_free(device, b->address);
    block_destroy(b);
  }
  s->is_short = false;
}

void hy_gpu_scratch_shrink(void) {
  for (int device = 0; device < HY_GPU_DEVICES; device++)
    if (stores[device] != NULL) trim(device, stores[device]->is_short ? 0 : hy_settings.gpu_scratch_limit);
}

void hy_gpu_scratch_free_spares(void) {
  for (int device = 0; device < HY_GPU_DEVICES; device++)
    if (stores[device] != NULL) trim(device, 0);
}

int hy_gpu_allocate(int device, int64_t bytes, void **out) {
  CUdeviceptr address = 0;
  size_t asked = hy_max(bytes, 1);
  int err = HY_CUDA_ON(device, cuMemAlloc, &address, asked);
  if (err == MPI_ERR_NO_MEM && store_of(device)->spare_bytes > 0) {
    stores[device]->is_short = true;
    if (hy_gpu_release_excess()) err = HY_CUDA_ON(device, cuMemAlloc, &address, asked);
  }
  if (err == MPI_SUCCESS) *out = (void *)address;
  return err;
}

static block *block_create(void *address, int64_t bytes) {
  block *b = hy_allocate_or_abort(sizeof *b);
  *b = (block){.address = address, .bytes = bytes};
  if (tsearch(b, &blocks, by_address) == NULL) hy_fatal("out of memory for the list of device buffers");
  return b;
}

static int size_class(int64_t bytes) {
  return bytes <= SMALLEST_BYTES ? 0 : 64 - __builtin_clzll((bytes - 1) / SMALLEST_BYTES);
}

static int acquire_cut(int device, int64_t bytes, block **out) {
  store *s = store_of(device);
  hy_link *spares = &s->cut[size_class(bytes)];
  if (!hy_list_empty(spares)) {
    *out = HY_CONTAINER(spares->prev, block, link);
    hy_list_remove(spares->prev);
    return MPI_SUCCESS;
  }
  bytes = (int64_t)SMALLEST_BYTES << size_class(bytes);
  if (s->slab_bytes < bytes) {
    int err = hy_gpu_allocate(device, SLAB_BYTES, (void **)&s->slab);
    if (err != MPI_SUCCESS) return err;
    s->slab_bytes = SLAB_BYTES;
  }
  s->slab_bytes -= bytes;
  *out = block_create(s->slab + s->slab_bytes, bytes);
  return MPI_SUCCESS;
}

/* The shortest spare block that is long enough, or NULL. */
static block *best_spare(const store *s, int64_t bytes) {
  block *best = NULL;
  HY_LIST_EACH (link, &s->whole) {
    block *b = HY_CONTAINER(link, block, link);
    if (b->bytes >= bytes && (best == NULL || b->bytes <= best->bytes)) best = b;
  }
  return best;
}

/* Whether a new block might stay beyond the limit. */
static bool would_overflow(int device, int64_t bytes) {
  const store *s = stores[device];
  int64_t limit = hy_settings.gpu_scratch_limit;
  return s->spare_bytes > limit ||
         (s->whole_bytes + bytes > limit && (hy_device_holds > 0 || hy_gpu_would_keep(device)));
}

static int acquire_whole(int device, int64_t bytes, bool may_pool, block **out) {
  store *s = store_of(device);
  bytes = hy_round_up(bytes, bytes < SLAB_BYTES ? LONGEST_CUT_BYTES : SLAB_BYTES);
  block *best = best_spare(s, bytes);
  bool suits = best != NULL && best->bytes <= 2 * bytes;
  bool pooled = !suits && would_overflow(device, bytes);
  if (suits || (pooled && best != NULL)) {
    hy_list_remove(&best->link);
    s->spare_bytes -= best->bytes;
    *out = best;
    return MPI_SUCCESS;
  }
  void *address = NULL;
  if (pooled && !may_pool) return MPI_ERR_NO_MEM;
  int err = (pooled ? hy_gpu_pool_allocate : hy_gpu_allocate)(device, bytes, &address);
  if (err != MPI_SUCCESS) return err;
  *out = block_create(address, bytes);
  (*out)->pooled = pooled;
  if (!pooled) s->whole_bytes += bytes;
  return MPI_SUCCESS;
}

static int acquire(int device, int64_t bytes, bool may_pool, hy_span *out) {
  block *b = NULL;
  int err = bytes <= LONGEST_CUT_BYTES ? acquire_cut(device, bytes, &b)
                                       : acquire_whole(device, bytes, may_pool, &b);
  if (err == MPI_SUCCESS) *out = (hy_span){.base = b->address, .memory = hy_gpu_memory(device)};
  return err;
}

int hy_gpu_scratch_acquire(int device, int64_t bytes, hy_span *out) {
  return acquire(device, bytes, true, out);
}

void hy_gpu_inbox_reserve(int device) {
  store *s = store_of(device);
  CUdeviceptr address = 0;
  if (s->inbox == NULL && HY_CUDA_ON(device, cuMemAlloc, &address, HY_GPU_INBOX_BYTES) == MPI_SUCCESS)
    s->inbox = block_create((void *)address, HY_GPU_INBOX_BYTES);
}

int hy_gpu_inbox_acquire(int device, int64_t bytes, hy_span *out) {
  store *s = store_of(device);
  hy_gpu_inbox_reserve(device);
  if (s->inbox == NULL || s->inbox_cut_bytes + bytes > HY_GPU_INBOX_BYTES)
    return acquire(device, bytes, false, out);
  *out = (hy_span){.base = s->inbox->address + s->inbox_cut_bytes, .memory = hy_gpu_memory(device)};
  s->inbox_cut_bytes += hy_round_up(bytes, SMALLEST_BYTES);
  s->inbox_pieces++;
  return MPI_SUCCESS;
}

void hy_gpu_scratch_release(const hy_span *scratch) {
  block *b = block_at(scratch->base);
  HY_ASSERT(b != NULL);
  store *s = store_of(scratch->memory.device);
  if (b == s->inbox) {
    if (--s->inbox_pieces == 0) s->inbox_cut_bytes = 0;
  } else if (b->pooled) {
    hy_gpu_pool_free(scratch->memory.device, b->address);
    block_destroy(b);
  } else if (b->bytes <= LONGEST_CUT_BYTES) {
    hy_list_append(&s->cut[size_class(b->bytes)], &b->link);
  } else {
    hy_list_append(&s->whole, &b->link);
    s->spare_bytes += b->bytes;
    if (s->spare_bytes > hy_settings.gpu_scratch_limit) hy_gpu_release_excess();
  }
}
