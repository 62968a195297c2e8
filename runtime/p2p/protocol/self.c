/* The path of a long message from a process to itself: one copy, from layout to layout. */
#include "runtime/base/trace.h"
#include "runtime/p2p/protocol/protocol.h"

static size_t offer(hy_transfer *send, void *out, const char **reason) {
  (void)reason;
  *(char *)out = 0;
  return send->endpoint->peer == hy_peers.self && send->length > HY_DEVICE_EAGER_BYTES;
}

static void on_copied(hy_completion *step, int err) {
  hy_rendezvous_taken(HY_CONTAINER(step, hy_transfer, step), err);
}

static void copy(hy_transfer *send) {
  hy_transfer *receive = send->path_state;
  hy_span to = hy_buffer_span(&receive->buffer, 0);
  hy_span from = hy_buffer_span(&send->buffer, 0);
  hy_trace(HY_PATH_SELF_COPY, -1, receive->length, NULL);
  receive->step.run = on_copied;
  hy_completion_follow(&receive->step, hy_copy(&to, &from, receive->length, &receive->step));
}

static void take(hy_transfer *receive, const void *offered, size_t offer_bytes) {
  (void)offered;
  (void)offer_bytes;
  hy_transfer *send = (hy_transfer *)receive->partner;
  send->path_state = receive;
  hy_transfer_when_ready(send, copy);
}

const hy_path hy_path_self = {.offer = offer, .take = take};
