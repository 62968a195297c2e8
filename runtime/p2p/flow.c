#include "runtime/p2p/flow.h"

#include "runtime/base/settings.h"
#include "runtime/base/system/clock.h"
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
};

static struct {
  int64_t waiting_bytes;
  int64_t rise_bytes; /* of the limit, over the setting */
  hy_link throttled;  /* peers */
  int64_t sampled_ns, sampled_bytes;
  unsigned polls;
} flow = {.throttled = HY_LIST_INIT(flow.throttled)};

static bool poll_flow(void);
static hy_poller poller = {.poll = poll_flow};

static int64_t limit(void) { return hy_settings.unexpected_limit + flow.rise_bytes; }

bool hy_flow_is_over_limit(void) { return flow.waiting_bytes > hy_settings.unexpected_limit; }

static int64_t footprint(const hy_message *message) {
  return hy_max(HY_SMALLEST_MESSAGE_BYTES, (int64_t)sizeof *message + message->capacity);
}

static void sample(void) {
  flow.sampled_ns = hy_clock_ns();
  flow.sampled_bytes = flow.waiting_bytes;
}

static void tell(hy_peer *peer, bool throttled) {
  peer->throttling = throttled;
  hy_packet_send(peer, HY_PACKET_THROTTLE, &throttled, sizeof throttled, NULL, 0);
}

static HY_COLD void throttle(hy_peer *peer) {
  if (hy_list_empty(&flow.throttled)) sample();
  hy_list_append(&flow.throttled, &peer->throttling_link);
  hy_poller_add(&poller);
  tell(peer, true);
}

/* A deferred offer can cross the packet that ends the throttling. Its sender is then throttled again, so that
 * the next resumption fetches its data. */
void hy_message_enqueue(hy_message *message) {
  hy_match_store(&message->queued, message->offer.envelope);
  flow.waiting_bytes += footprint(message);
  if (HY_UNLIKELY(flow.waiting_bytes > limit() || message->offer.deferred) && !message->peer->throttling)
    throttle(message->peer);
}

void hy_message_dequeue(hy_message *message) {
  hy_match_remove(&message->queued);
  flow.waiting_bytes -= footprint(message);
  if (HY_UNLIKELY(message->copy != NULL)) flow.waiting_bytes -= footprint(message->copy);
  if (flow.waiting_bytes == 0) flow.rise_bytes = 0;
}

/* Ends the sends that throttling made wait, as far as the limit allows. If that is all, the senders go on. */
static void resume(void) {
  HY_LIST_EACH (link, &hy_match_arrivals) {
    hy_message *message = HY_CONTAINER(link, hy_message, queued.arrival);
    if (!message->offer.deferred) continue;
    if (flow.waiting_bytes > limit()) return;
    if (!hy_ticket_redeem(message)) continue;
    hy_message_fetch(message);
    flow.waiting_bytes += footprint(message->copy);
  }
  HY_LIST_EACH (link, &flow.throttled) tell(HY_CONTAINER(link, hy_peer, throttling_link), false);
  hy_list_init(&flow.throttled);
  hy_poller_remove(&poller);
}

static void raise_limit(int64_t bytes) {
  int64_t raised = hy_max(limit(), flow.waiting_bytes) + hy_max(bytes, SMALLEST_RISE_BYTES);
  flow.rise_bytes = raised - hy_settings.unexpected_limit;
  resume();
  sample();
}

static bool poll_flow(void) {
  if (flow.waiting_bytes <= limit() / 2) {
    resume();
    return true;
  }
  if (++flow.polls % POLLS_PER_CLOCK != 0 || hy_helper_is_running_this() ||
      hy_clock_ns() - flow.sampled_ns < STUCK_SECONDS * (int64_t)1000000000)
    return false;
  if (flow.waiting_bytes >= flow.sampled_bytes) raise_limit(hy_settings.unexpected_limit);
  sample();
  return false;
}

static bool may_depend_on_throttled(hy_stall about, bool blocked) {
  if (about.request != NULL && about.request->kind->describe != NULL)
    about.request->kind->describe(about.request, &about);
  if (about.kind != HY_STALL_RECEIVE) return true;
  return blocked && (about.rank < 0 || about.comm->peers[about.rank]->throttling);
}

void hy_flow_note_wait(const hy_stall *about, int64_t idle_ns, bool blocked) {
  if (hy_list_empty(&flow.throttled) || idle_ns < BLOCKED_NS || hy_helper_is_running_this()) return;
  if (about == NULL || may_depend_on_throttled(*about, blocked)) raise_limit(limit());
}
