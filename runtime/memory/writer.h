/* runtime/memory/writer.h: writes data that another core is about to read, with the faster kind of store.
 * Plain copies win unless the processor first takes each line back from a reader that shares no cache with
 * it. Then non-temporal stores, which bypass the caches, move a message two to three times as fast. Ranks and
 * virtual CPUs move between cores, so the writer times both kinds now and then.
 * Threads: one at a time for each writer. */
#pragma once
#include "runtime/memory/memory.h"

/* One for each reader, or set of readers. It starts zeroed. */
typedef struct hy_writer {
  bool bypasses;         /* the outcome of the latest trial; each write then ends in a fence */
  int64_t bytes;         /* written since the latest trial began */
  int64_t least_cost[2]; /* in that trial, of plain and of bypassing writes, in picoseconds a byte */
} hy_writer;

/* Packs host data into `to`. A release store afterwards publishes it. */
void hy_writer_pack(hy_writer *writer, void *to, const hy_span *from, int64_t bytes);
