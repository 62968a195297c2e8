/* rma/access/operation.h: a put, get or accumulate at its origin: the call, and the operation that stands for
 * it from when the call returns until the access is complete.
 * Threads: the caller holds the lock of the window's worker. */
#pragma once
#include "rma/access/access.h"
#include "rma/window/remote.h"
#include "runtime/p2p/transfer.h"

typedef struct hy_rma_target {
  hy_win *win;
  int rank;
  int64_t disp, count;
  hy_type *type;
} hy_rma_target;

/* Checks a call and starts it. After HY_PENDING an operation completes the request, if there is one. */
int hy_rma_issue(hy_access_kind kind, const hy_op *op, const hy_buffer *operand, const hy_buffer *result,
                 const hy_rma_target *to, hy_request *request);

/* A checked call. The base of access.target is unset until a route finds the memory. */
typedef struct hy_rma_call {
  hy_access access;
  int64_t address;
  hy_range reach;
  const hy_buffer *operand, *result; /* NULL where the kind has none */
  hy_type *target_type;
  hy_request *request; /* or NULL */
} hy_rma_call;

/* The part of hy_rma_issue that chooses the path. */
int hy_rma_route(hy_rma_call *call);

/* An operand or a result that travels separately from its request, as messages of one piece each. */
typedef struct hy_piece_stream {
  hy_transfer transfer;
  struct hy_operation *operation;
  bool sends;
  hy_buffer rest; /* what has not been started */
  int64_t piece_bytes;
  hy_envelope envelope;
} hy_piece_stream;

/* Up to this size, copying a put's data costs less than pinning it. */
enum { HY_SHORT_PUT_BYTES = 512 };

typedef struct hy_operation {
  hy_link link; /* in its channel, oldest first */
  uint64_t serial;
  struct hy_channel *channel;
  hy_request *request;
  hy_type *types[3];
  hy_remote_region *remote;
  hy_ipc_map *map;
  hy_pin pin; /* of the origin's buffer */
  int parts;  /* transfers, copies and the like that have yet to end */
  int err;
  hy_completion part_done;
  union {
    hy_pending_access pending;
    char short_data[HY_SHORT_PUT_BYTES];
    struct {
      hy_atomic atomic;
      hy_completion done;
      char *result; /* or NULL */
    } element;      /* that the network accumulates */
    struct {
      hy_piece_stream operand_stream, result_stream;
      hy_link fetch_link; /* these three are for a result that comes in records */
      hy_span result;
      int64_t result_bytes;
    };
  };
} hy_operation;

/* Holds the types of `call` and the remote region; either may be NULL. The operation starts with one part,
 * the caller's. */
hy_operation *hy_operation_create(hy_member *target, const hy_rma_call *call, hy_remote_region *remote);
/* Bounds how many operations are under way. Call it before one that no credit limits. */
void hy_operation_await_room(hy_member *target);
/* Takes what a function that follows the HY_PENDING rule returned. */
void hy_operation_add(hy_operation *operation, int started);
/* Ends a part that was pending. With the last, it completes the request and frees the operation. */
void hy_operation_end_part(hy_operation *operation, int err);
/* Ends the caller's part. Returns HY_PENDING, or else frees the operation and returns its outcome. */
int hy_operation_launch(hy_operation *operation);
