#include "runtime/p2p/flow.h"
#include "runtime/engine/progress_thread.h"

#include "runtime/base/settings.h"
#include "runtime/base/system/clock.h"
#include "runtime/diagnosis/stall.h"
#include "runtime/object/kinds/comm.h"
#include "runtime/p2p/protocol/protocol.h"

enum {
  /* A wait that may depend on a throttled sender doubles the limit after this long without traffic. */
  BLOCKED_NS = 10 * 1000 * 1000,
  /* Any other may depend on one by way of a third rank. So the limit also rises by its initial value after
   * each such period in which the waiting messages have not become fewer. */
  STUCK_SECONDS = 3,
  SMALLEST_RISE_BYTES = 1 << 20,
  POLLS_PER_CLOCK = 16,
  BYTES_BETWEEN_POLLS = 1 << 20,
};

HY_NOINLINE bool hy_flow_renew_allowance(hy_worker *worker) {
  hy_flow *flow = &hy_messaging_of(worker)->flow;
  uint64_t polls = hy_activity_polls(worker->activity);
  if (polls == flow->allowance_polls && !hy_progress_thread_is_caller()) return false;
  flow->allowance_polls = polls;
  flow->send_allowance = BYTES_BETWEEN_POLLS;
  return true;
}

static int64_t limit(const hy_flow *flow) { return hy_settings.unexpected_limit + flow->rise_bytes; }

static int64_t footprint(const hy_message *message) {
  return hy_max(HY_SMALLEST_MESSAGE_BYTES, (int64_t)sizeof *message + message->capacity);
}

static void sample(hy_flow *flow) {
  flow->sampled_ns = hy_clock_ns();
  flow->sampled_bytes = flow->waiting_bytes;
}

static void tell(hy_endpoint *sender, bool throttled) {
  sender->throttling = throttled;
  hy_packet_send(sender, HY_PACKET_THROTTLE, &throttled, sizeof throttled, NULL, 0);
}

static HY_COLD void throttle(hy_flow *flow, hy_endpoint *sender) {
  if (hy_list_empty(&flow->throttled)) sample(flow);
  hy_list_append(&flow->throttled, &sender->throttling_link);
  hy_worker_add_poller(sender->worker, &flow->poller);
  tell(sender, true);
}

/* A deferred message can cross the packet that ends the throttling. Its sender is then throttled again, so
 * that the next resumption fetches its data. */
void hy_message_enqueue(hy_message *message) {
  hy_endpoint *sender = message->endpoint;
  hy_flow *flow = &hy_messaging_of(sender->worker)->flow;
  hy_match_store(hy_matcher_at(sender), &message->queued, message->header.envelope);
  flow->waiting_bytes += footprint(message);
  if (HY_UNLIKELY(flow->waiting_bytes > limit(flow) || message->header.deferred) && !sender->throttling)
    throttle(flow, sender);
}

void hy_message_dequeue(hy_message *message) {
  hy_flow *flow = &hy_messaging_of(message->endpoint->worker)->flow;
  hy_match_remove(hy_matcher_at(message->endpoint), &message->queued);
  flow->waiting_bytes -= footprint(message);
  if (HY_UNLIKELY(message->copy != NULL)) flow->waiting_bytes -= footprint(message->copy);
  if (flow->waiting_bytes == 0) flow->rise_bytes = 0;
}

/* Ends the sends that throttling made wait, as far as the limit allows. If that is all, the senders go on. */
static void resume(hy_flow *flow) {
  HY_LIST_EACH (link, &hy_messaging_of(flow->poller.worker)->matcher.arrivals) {
    hy_message *message = HY_CONTAINER(link, hy_message, queued.arrival);
    if (!message->header.deferred) continue;
    if (flow->waiting_bytes > limit(flow)) return;
    if (!hy_ticket_redeem(message)) continue;
    hy_message_fetch(message);
    flow->waiting_bytes += footprint(message->copy);
  }
  HY_LIST_EACH (link, &flow->throttled) tell(HY_CONTAINER(link, hy_endpoint, throttling_link), false);
  hy_list_init(&flow->throttled);
  hy_poller_remove(&flow->poller);
}

static void raise_limit(hy_flow *flow, int64_t bytes) {
  int64_t raised = hy_max(limit(flow), flow->waiting_bytes) + hy_max(bytes, SMALLEST_RISE_BYTES);
  flow->rise_bytes = raised - hy_settings.unexpected_limit;
  resume(flow);
  sample(flow);
}

static bool poll_flow(hy_poller *poller) {
  hy_flow *flow = HY_CONTAINER(poller, hy_flow, poller);
  if (flow->waiting_bytes <= limit(flow) / 2) {
    resume(flow);
    return true;
  }
  if (++flow->polls % POLLS_PER_CLOCK != 0 || hy_progress_thread_is_caller() ||
      hy_clock_ns() - flow->sampled_ns < STUCK_SECONDS * (int64_t)1000000000)
    return false;
  if (flow->waiting_bytes >= flow->sampled_bytes) raise_limit(flow, hy_settings.unexpected_limit);
  sample(flow);
  return false;
}

static bool may_depend_on_throttled(const hy_flow *flow, const hy_idleness *idleness) {
  hy_stall about = hy_stall_describe(idleness->about);
  if (about.kind != HY_STALL_RECEIVE) return true;
  HY_LIST_EACH (link, &flow->throttled)
    if (about.rank < 0 ||
        about.comm->peers[about.rank] == HY_CONTAINER(link, hy_endpoint, throttling_link)->peer)
      return idleness->blocked;
  return false;
}

static void on_stall(hy_poller *poller, const hy_idleness *idleness) {
  hy_flow *flow = HY_CONTAINER(poller, hy_flow, poller);
  if (idleness->ns >= BLOCKED_NS && may_depend_on_throttled(flow, idleness)) raise_limit(flow, limit(flow));
}

void hy_flow_init(hy_flow *flow) {
  flow->poller = (hy_poller){.poll = poll_flow, .stalled = on_stall};
  flow->send_allowance = BYTES_BETWEEN_POLLS;
  hy_list_init(&flow->throttled);
}
