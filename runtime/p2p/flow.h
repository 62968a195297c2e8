/* runtime/p2p/flow.h: flow control. When the messages that wait for receives pass a limit, their senders are
 * throttled: they send envelopes only, and so a blocking send waits. The limit slows senders and never stops
 * them for good, because it rises whenever the receiver is stuck.
 * Threads: each worker has its own limit, and the caller holds its lock. */
#pragma once
#include "runtime/p2p/message.h"

/* Takes a zeroed state. */
void hy_flow_init(hy_flow *flow);

void hy_message_enqueue(hy_message *message);
void hy_message_dequeue(hy_message *message);

bool hy_flow_renew_allowance(hy_worker *worker);

/* Whether a message may leave before the worker's next poll. A sender that never polled would never hear that
 * it is throttled. */
static inline bool hy_flow_allows(hy_worker *worker, int64_t bytes) {
  hy_flow *flow = &hy_messaging_of(worker)->flow;
  flow->send_allowance -= bytes + HY_SMALLEST_MESSAGE_BYTES;
  return HY_LIKELY(flow->send_allowance > 0) || hy_flow_renew_allowance(worker);
}
