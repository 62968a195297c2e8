/* gpu/kernels/parameters.h: the kernels, and what the host hands to each. All pointers are the GPU's. */
#pragma once
#include "runtime/datatype/node.h"
#include "runtime/memory/rounds.h"

/* name in the module, parameter block, body */
#define HY_KERNELS(X)                                  \
  X(hy_copy_kernel, hy_copy_batch, hy_copy_body)       \
  X(hy_stream_kernel, hy_stream_batch, hy_stream_body) \
  X(hy_reduce_kernel, hy_reduce_job, hy_reduce_body)

enum {
  HY_BLOCK_THREADS = 256,
  HY_WORD_BYTES = 16,
  HY_BATCH_JOBS = 32,
  HY_STREAM_JOBS = 26, /* one launch serves all neighbours in three dimensions */
  HY_STREAM_SIDES = 2 * HY_STREAM_JOBS,
  HY_REDUCE_WAYS = 16,
  HY_REDUCE_DEPTH = 4
};

typedef struct hy_kernel_span {
  char *base;
  const hy_layout *layout; /* NULL for contiguous bytes */
  int64_t offset;
} hy_kernel_span;

typedef struct hy_copy_job {
  hy_kernel_span to, from;
  int64_t bytes;
  int32_t unit;       /* the width of each access: it divides every address, run and `bytes` */
  int32_t end_thread; /* its threads run from the previous job's end to here */
} hy_copy_job;

typedef struct hy_copy_batch {
  int count;
  hy_copy_job jobs[HY_BATCH_JOBS];
} hy_copy_batch;

/* See hy_stream_copy in runtime/memory/stream_work.h. */
typedef struct hy_stream_job {
  hy_copy_job copy;
  int64_t to_slot_bytes, from_slot_bytes;
  const hy_round_counts *counts;
  const int64_t *limit;
} hy_stream_job;

/* Copies in one of the program's streams. Beside them, the first threads each start or end one side's round.
 */
typedef struct hy_stream_batch {
  int count, side_count;
  int starts;
  hy_stream_job jobs[HY_STREAM_JOBS];
  hy_round_side sides[HY_STREAM_SIDES];
} hy_stream_batch;

/* The sources are combined in postfix order, and every target gets the result. A target may be a source. */
typedef struct hy_reduce_job {
  int arithmetic;
  int unit; /* as in a copy; it also divides `step` */
  int step; /* the bytes of as many whole numbers as fit in a word */
  int source_count, target_count;
  int64_t bytes;
  uint8_t merges[HY_REDUCE_WAYS]; /* how many ops follow each source */
  hy_kernel_span sources[HY_REDUCE_WAYS], targets[HY_REDUCE_WAYS];
} hy_reduce_job;
