/* transports/shm/cuda/push.h: a receiver's request that the sender copy part of a message into the
 * receiver's device memory. The sender serves it once its data is ready.
 * Threads: the caller holds the process lock. */
#pragma once
#include "runtime/p2p/transfer.h"
#include "transports/shm/cuda/push_flag.h"

/* The receiver's record of a request. */
typedef struct hy_push {
  /* The caller sets these three. `ended` gets HY_PUSH_WITHDRAWN or a later state. */
  void (*ended)(struct hy_push *self, hy_push_state state);
  bool may_withdraw; /* if the sender seems to be outside MPI */
  bool persistent;   /* see hy_gpu_place_keep */

  hy_link link;
  hy_push_flag flag;
  const hy_endpoint *sender;
  int64_t withdraw_at_ns;
  uint64_t activity; /* of the sender, when that time was set */
} hy_push;

/* Asks for `bytes` of the matched message, from `offset` on. Returns NULL, or the reason why it cannot ask.
 */
const char *hy_push_request(hy_push *push, const hy_transfer *receive, int64_t offset, const hy_span *to,
                            int64_t bytes);

/* The sender's side. It counts a send's waiting requests in path_state, which starts as NULL. */
hy_packet_handler hy_push_on_request;
/* The send is ending: forgets the requests that its receiver has withdrawn. */
void hy_push_forget(hy_transfer *send);
