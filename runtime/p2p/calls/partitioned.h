/* runtime/p2p/calls/partitioned.h: the insides of a partitioned request, for coll/stream, which lets kernels
 * use one. A `part` is one of the sender's partitions, and travels as one transfer. Threads: the caller holds
 * the worker's lock. */
#pragma once
#include "runtime/p2p/transfer.h"

typedef struct hy_partition_plan {
  uint64_t context;
  int64_t world_rank;
  int64_t parts, part_bytes;
  int64_t whole; /* no part is cut into pieces, if it is long enough for GPUDirect */
} hy_partition_plan;

/* It is told of each round. */
typedef struct hy_partition_observer {
  /* A failure keeps the round from starting. */
  int (*start)(struct hy_partition_observer *self);
  /* A part has come into `landing`. A failure becomes the round's. */
  int (*arrived)(struct hy_partition_observer *self, int part);
  /* MPI_Parrived is about to give this answer. It may wait. */
  int (*answer)(struct hy_partition_observer *self, int partition, bool arrived);
  /* As hy_request_kind's. */
  int (*query)(struct hy_partition_observer *self, bool last);
  void (*destroy)(struct hy_partition_observer *self);
  hy_buffer landing; /* takes the place of a receive's buffer */
} hy_partition_observer;

typedef struct hy_partitioned {
  hy_request request;
  hy_buffer data; /* all partitions */
  bool sending, planned;
  int partitions, rank, tag;
  hy_partition_plan plan;          /* a receive has it once it is `planned` */
  hy_partition_observer *observer; /* may be set while the request is inactive */

  /* The rest belongs to partitioned.c. */
  int err;
  hy_cause cause;
  hy_transfer planning;
  struct hy_partition *parts;
  int64_t unfinished;
} hy_partitioned;

/* NULL for a request of another kind. */
hy_partitioned *hy_partitioned_of(hy_request *request);

/* For an active send: marks the partition ready, unless it is, and sends it from `all`, which is like `data`.
 * With NULL the partition goes empty, and the receive fails. Returns whether it did. */
bool hy_partitioned_send(hy_partitioned *request, int partition, const hy_buffer *all);
