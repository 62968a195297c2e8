/* runtime/memory/stream_work.h: the part of the device interface that puts Halyard's own GPU work into one of
 * the program's streams. CUDA may serialise streams, so work that such a stream waits for cannot go into
 * another. All of it can be captured in a graph. Ownership: memory must stay valid until the hy_stream_use
 * that was noted after the work has ended. Threads:   the caller holds the process lock, and one thread at a
 * time adds to a stream. The entries that add let other threads run inside the library meanwhile. */
#pragma once
#include "runtime/memory/device.h"
#include "runtime/memory/rounds.h"

/* Data that the stream's GPU can reach. */
typedef struct hy_stream_span {
  hy_span span;
  const hy_layout *layout; /* the GPU's copy of span.layout */
  int64_t slot_bytes;      /* for a mailbox: from its first slot to its second, a multiple of 16 */
} hy_stream_span;

typedef struct hy_stream_copy {
  hy_stream_span to, from;
  int64_t bytes;
  /* With a mailbox: the copy writes the slot of the round that starts next, or reads that of the present one.
   */
  const hy_round_counts *counts;
  const int64_t
      *limit; /* if set, pinned memory that says at most how many bytes to copy, when the copy runs */
} hy_stream_copy;

/* out = left op right, for a device row of datatype/arithmetic.h. */
typedef struct hy_stream_reduction {
  int arithmetic;
  hy_stream_span out, left, right;
  int64_t bytes;
} hy_stream_reduction;

/* Follows the work that uses some memory. Start from a zeroed one. */
typedef struct hy_stream_use {
  uint32_t mark; /* the point in the stream after the latest work, if `marked` */
  bool marked;
  int graphs;       /* that hold such work; a thread of the driver lowers it */
  uint64_t capture; /* the latest of them */
} hy_stream_use;

typedef struct hy_stream_work {
  int (*device_of)(const hy_user_stream *stream);
  bool (*is_capturing)(const hy_user_stream *stream);

  /* The copies of one call run side by side. Ask `lacks_kernels` before any of these four. */
  /* Makes the copies, and then starts a round on each side. */
  int (*start)(hy_user_stream *stream, const hy_stream_copy *copies, int copy_count,
               const hy_round_side *sides, int side_count);
  /* Waits until none of these words of hy_round_flags is 0. */
  int (*wait)(hy_user_stream *stream, uint32_t *const *words, int count);
  /* Makes the copies, and ends the round on each side. */
  int (*finish)(hy_user_stream *stream, const hy_stream_copy *copies, int copy_count,
                const hy_round_side *sides, int side_count);
  int (*reduce)(hy_user_stream *stream, const hy_stream_reduction *reduction);
  /* Whether the GPU stands at a `wait` now. */
  bool (*is_waiting)(const hy_user_stream *stream);

  /* Makes each use last until the work so far has ended, or if it is captured, until its graph is gone. */
  int (*note_uses)(hy_user_stream *stream, hy_stream_use *const *uses, int count);
  bool (*has_ended)(const hy_user_stream *stream, const hy_stream_use *use);

  /* Changes hy_device_remote_waits, for GPU work that waits for other ranks without a trigger. */
  void (*count_remote_wait)(bool begins);
  /* Makes what network cards have written to the GPU visible to work that is already queued or running. */
  int (*flush_remote_writes)(int device);
} hy_stream_work;
