/* runtime/memory/memory.h: kinds of memory, and copies between any two. gpu/ provides the device kind.
 * Threads: the caller holds the engine lock. */
#pragma once
#include "runtime/base/memory/copy.h"
#include "runtime/datatype/layout.h"
#include "runtime/engine/progress.h"

typedef enum hy_memory_kind {
  HY_MEMORY_HOST,    /* a user's host memory, pinned or not */
  HY_MEMORY_STAGING, /* host memory from hy_staging_acquire, which the GPU can reach */
  HY_MEMORY_DEVICE,
  HY_MEMORY_MANAGED,
} hy_memory_kind;

/* Zeroed means host memory. */
typedef struct hy_memory {
  uint8_t kind;   /* a hy_memory_kind */
  uint8_t device; /* the CUDA ordinal in this process */
} hy_memory;

static inline bool hy_memory_on_device(hy_memory memory) { return memory.kind >= HY_MEMORY_DEVICE; }

/* A position in some data: `offset` packed bytes into the elements that start at `base`. */
typedef struct hy_span {
  char *base;
  const hy_layout *layout; /* NULL for contiguous bytes */
  int64_t offset;
  hy_memory memory;
} hy_span;

static inline hy_span hy_span_of_host(const void *address) {
  hy_span span = {(char *)address, NULL, 0, {HY_MEMORY_HOST, 0}};
  return span;
}

static inline char *hy_span_address(const hy_span *contiguous) {
  return contiguous->base + contiguous->offset;
}

/* Always inline, so that where the caller knows of no layouts, a few instructions remain. */
static inline __attribute__((always_inline)) void hy_copy_on_host(const hy_span *to, const hy_span *from,
                                                                  int64_t bytes) {
  if (HY_LIKELY(to->layout == NULL && from->layout == NULL))
    hy_copy_bytes(hy_span_address(to), hy_span_address(from), (size_t)bytes);
  else if (to->layout == NULL)
    hy_layout_pack(hy_span_address(to), from->base, from->layout, from->offset, bytes);
  else if (from->layout == NULL)
    hy_layout_unpack(to->base, to->layout, to->offset, hy_span_address(from), bytes);
  else
    hy_layout_copy(to->base, to->layout, to->offset, from->base, from->layout, from->offset, bytes);
}

/* What the device kind provides. Layouts and memory must stay valid until the completion runs. */
typedef struct hy_device_kind {
  hy_memory (*classify)(const void *address);
  /* Completes when the work that the application has queued so far allows `memory` to be used. */
  int (*order)(hy_memory memory, hy_completion *done);
  /* At least one side is on a device. It does not wait for the application's streams: call `order` first. */
  int (*copy)(const hy_span *to, const hy_span *from, int64_t bytes, hy_completion *done);
  /* out = a op b for a device row of datatype/arithmetic.h. All three are on one GPU, in any layout, and a
   * number may straddle runs. `out` may be `a` or `b`. It does not wait for the application's streams. */
  int (*reduce)(int arithmetic, const hy_span *out, const hy_span *a, const hy_span *b, int64_t bytes,
                hy_completion *done);
  /* Whether `reduce` must not be called on that GPU for now. */
  bool (*lacks_kernels)(int device);
  /* Makes host memory reachable by every GPU, for good. `near` is the device memory that it will serve. */
  int (*pin)(void *address, size_t bytes, hy_memory near);
  /* Whether the process has a GPU. Unless asked to be `sure`, it does not start the driver to find out. */
  bool (*present)(bool sure);
} hy_device_kind;

/* NULL when this process can have no device memory. */
extern const hy_device_kind *hy_device;

/* How many pieces of GPU work are waiting for other ranks. Meanwhile device memory must not go to a library
 * that may wait for the whole GPU. */
extern int hy_device_holds;

/* Reports that the set-up forces device data through the host, as HALYARD_GPU_FALLBACK says. */
extern void (*hy_note_fallback)(const char *cause, const char *remedy);

static inline hy_memory hy_memory_classify(const void *address) {
  hy_memory host = {HY_MEMORY_HOST, 0};
  return HY_LIKELY(hy_device == NULL) ? host : hy_device->classify(address);
}

static inline int hy_memory_order(hy_memory memory, hy_completion *done) {
  return hy_memory_on_device(memory) ? hy_device->order(memory, done) : 0;
}

/* The same for a call that may block. */
static inline int hy_memory_order_now(hy_memory memory) {
  if (!hy_memory_on_device(memory)) return 0;
  hy_blocker blocker;
  return hy_block(&blocker, hy_device->order(memory, hy_blocker_init(&blocker)));
}

/* Between host memory it finishes at once. */
int hy_copy(const hy_span *to, const hy_span *from, int64_t bytes, hy_completion *done);

/* The same for a call that may block. */
static inline int hy_copy_now(const hy_span *to, const hy_span *from, int64_t bytes) {
  hy_blocker blocker;
  return hy_block(&blocker, hy_copy(to, from, bytes, hy_blocker_init(&blocker)));
}

/* Host buffers of at most HY_STAGING_BYTES for data on its way to or from `near`: pinned if that is device
 * memory. They are kept for reuse. Both calls take the same size. Any thread may use them for host data. */
enum { HY_STAGING_BYTES = 512 * 1024 };
int hy_staging_acquire(hy_memory near, int64_t bytes, hy_span *out);
void hy_staging_release(const hy_span *staging, int64_t bytes);
