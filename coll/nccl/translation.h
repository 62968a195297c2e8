/* coll/nccl/translation.h: a collective as NCCL calls. NCCL takes contiguous memory only, so other blocks are
 * staged: packed into scratch memory on the GPU, or unpacked from it.
 * Ownership: it lies in the collective's schedule.
 * Threads:   the caller holds the process lock. */
#pragma once
#include "coll/collective.h"
#include "gpu/nccl.h"

typedef struct hy_nccl_block {
  hy_buffer data;
  int peer;       /* MPI_UNDEFINED for the buffer of one of NCCL's own collectives */
  int64_t offset; /* in the scratch memory; -1 unless it is staged */
  bool repeated;  /* it is staged with the block before it */
} hy_nccl_block;

typedef struct hy_nccl_side {
  hy_nccl_block *blocks; /* none is empty */
  int count;
  int64_t bytes;
} hy_nccl_side;

typedef struct hy_translation {
  const hy_collective *collective;
  hy_nccl_side sent, received;
  int64_t scratch_bytes;
  bool on_host;       /* some block is */
  uint64_t signature; /* all ranks' add up to 0 if their arguments fit together */
  hy_nccl_call *calls;
  int call_count;
} hy_translation;

/* For any collective but a barrier or a scan, on an intra-communicator. */
void hy_translate(hy_collective *collective, hy_translation *out);

/* The first fills `calls`, and adds the steps that must end before them. The second adds this rank's copies
 * to itself, which may run beside them, and the third what must follow. */
void hy_translation_plan_packing(hy_translation *self, hy_schedule *schedule, const hy_span *scratch);
void hy_translation_plan_own_blocks(const hy_translation *self, hy_schedule *schedule);
void hy_translation_plan_unpacking(const hy_translation *self, hy_schedule *schedule, const hy_span *scratch);
