/* rma/access/access.h: carries out a put, get or accumulate on memory that this process can reach. The origin
 * does so for mapped memory, and the target for the requests that it is sent.
 * Threads: the caller holds the lock of the window's worker. */
#pragma once
#include <string.h>

#include "rma/window/window.h"

/* The kinds from HY_ACCUMULATE on are atomic. */
typedef enum hy_access_kind {
  HY_PUT,
  HY_GET,
  HY_ACCUMULATE,
  HY_FETCH, /* an accumulate that returns the old data */
  HY_READ,  /* the same under MPI_NO_OP */
  HY_SWAP,  /* its operand is in host memory: the new value, and then the one to compare with */
  HY_ACCESS_KINDS
} hy_access_kind;

enum { HY_SWAP_BYTES = 16 };

static inline bool hy_access_has_operand(hy_access_kind kind) { return kind != HY_GET && kind != HY_READ; }
static inline bool hy_access_has_result(hy_access_kind kind) {
  return kind != HY_PUT && kind != HY_ACCUMULATE;
}
static inline bool hy_access_atomic(hy_access_kind kind) { return kind >= HY_ACCUMULATE; }

/* A span that the kind does not use is zeroed. */
typedef struct hy_access {
  hy_access_kind kind;
  int64_t bytes;
  hy_member *owner; /* of the target memory */
  const hy_op *op;  /* these two are for atomic kinds */
  const hy_type *basic;
  hy_span target, operand, result;
} hy_access;

static inline int64_t hy_access_operand_bytes(const hy_access *access) {
  return access->kind == HY_SWAP               ? 2 * access->bytes
         : hy_access_has_operand(access->kind) ? access->bytes
                                               : 0;
}

/* The window addresses between which the data lies. Returns false if they do not fit in 64 bits. */
static inline bool hy_access_reach(int64_t address, const hy_layout *layout, int64_t bytes, hy_range *out) {
  hy_range bounds = {0, bytes};
  return (layout == NULL || hy_layout_bounds(layout, 0, bytes, &bounds.start, &bounds.end)) &&
         !__builtin_add_overflow(address, bounds.start, &out->start) &&
         !__builtin_add_overflow(address, bounds.end, &out->end);
}

static inline bool hy_access_on_host(const hy_access *access) {
  return !hy_memory_on_device(access->target.memory) && !hy_memory_on_device(access->operand.memory) &&
         !hy_memory_on_device(access->result.memory);
}

/* Finishes the access at once, or returns false having done nothing: it involves a GPU, or must wait for
 * another accumulate. */
bool hy_access_try(const hy_access *access);

/* An access that may take time. Atomic ones on one member run in the order that they were started. */
typedef struct hy_pending_access {
  hy_access access;
  hy_completion *done, resume;
  hy_link link; /* in its owner's pending_accumulates */
  hy_rma_waiter waiter;
  int stage;
  char swap[3 * HY_SWAP_BYTES]; /* the operand, and the old value */
} hy_pending_access;

/* First waits for the application's GPU work on the operand and the result. Follows the HY_PENDING rule. */
int hy_access_start(hy_pending_access *pending, const hy_access *access, hy_completion *done);
