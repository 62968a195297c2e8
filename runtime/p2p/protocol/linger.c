/* A short device message waits for its receive if a path offers to move it, which is fastest. But programs
 * count on short sends that end by themselves. So an offer that stays unmatched is turned into one whose data
 * is sent unasked. */
#include "runtime/base/system/clock.h"
#include "runtime/p2p/protocol/protocol.h"

/* An offer is turned at the second look. Looks through a long queue are spaced further apart. */
enum { LOOK_EVERY_NS = 2 * 1000 * 1000, REST_FACTOR = 20 };

static int64_t next_look_ns;

static bool poll_offers(void);
static hy_poller poller = {.poll = poll_offers, .arm = hy_poller_stay_awake};

static void turn(hy_message *message) {
  if (!hy_ticket_redeem(message)) return;
  hy_reply reply = {.send = message->offer.send, .kind = HY_REPLY_UNASKED};
  message->offer.send = NULL;
  message->offer.unasked = true;
  message->offer.patience = 0;
  hy_packet_send(message->peer, HY_PACKET_REPLY, &reply, sizeof reply, NULL, 0);
}

static bool poll_offers(void) {
  int64_t now_ns = hy_clock_ns();
  if (now_ns < next_look_ns) return false;
  bool waiting = false;
  HY_LIST_EACH (link, &hy_match_arrivals) {
    hy_message *message = HY_CONTAINER(link, hy_message, queued.arrival);
    if (message->offer.patience == 0 || message->peer->throttling) continue;
    waiting = true;
    if (--message->offer.patience == 0) turn(message);
  }
  next_look_ns = now_ns + hy_max(LOOK_EVERY_NS, REST_FACTOR * (hy_clock_ns() - now_ns));
  if (!waiting) hy_poller_remove(&poller);
  return false;
}

void hy_offers_watch(void) { hy_poller_add(&poller); }
