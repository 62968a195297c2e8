/* runtime/p2p/flow.h: flow control. When the messages that wait for receives pass a limit, their senders are
 * throttled: they send envelopes only, and so a blocking send waits. The limit slows senders and never stops
 * them for good, because it rises whenever the receiver is stuck.
 * Threads: the caller holds the engine lock. */
#pragma once
#include "runtime/diagnosis/stall.h"
#include "runtime/p2p/message.h"

void hy_message_enqueue(hy_message *message);
void hy_message_dequeue(hy_message *message);

/* Whether more waits than HALYARD_UNEXPECTED_LIMIT allows. */
bool hy_flow_is_over_limit(void);

/* Says that the application has waited for `about`, which may be NULL, with no traffic. `blocked` is false
 * for tests and probes, between which it may do other things. */
void hy_flow_note_wait(const hy_stall *about, int64_t idle_ns, bool blocked);
