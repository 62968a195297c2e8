/* coll/stream/batch.h: puts the starts or the waits of several requests into their stream, in as few launches
 * as possible. A start runs a program up to its first wait, so it never waits for another rank; a wait runs
 * the rest. Ownership: start from a batch with only the first two fields set. It borrows the requests.
 * Threads:   the caller holds the process lock, and one thread at a time queues to a stream. */
#pragma once
#include "coll/stream/relay.h"

typedef struct hy_batch {
  hy_stream *stream;
  int actions; /* HY_STARTS, HY_WAITS or both */

  /* The rest belongs to batch.c. */
  hy_phase shared;   /* the phase of each program that a start begins and a wait ends */
  hy_bytes programs; /* pointers */
} hy_batch;

/* A matched request must be settled. Its status is written at once, and any other when the stream gets there.
 */
void hy_batch_add(hy_batch *batch, hy_request *request, MPI_Status *status);
/* Queues the work, and ends the batch. */
int hy_batch_submit(hy_batch *batch);
