/* A short device message waits for its receive if a path offers to move it, which is fastest. But programs
 * count on short sends that end by themselves. So the sender of one that lingers unmatched is told to send
 * its data eagerly. */
#include "runtime/base/system/clock.h"
#include "runtime/p2p/protocol/protocol.h"

/* That happens at the second look. Looks through a long queue are spaced further apart. */
enum { LOOK_EVERY_NS = 2 * 1000 * 1000, REST_FACTOR = 20 };

static void ask_for_data(hy_message *message) {
  if (!hy_ticket_redeem(message)) return;
  hy_reply reply = {.send = message->header.send, .kind = HY_REPLY_SEND_EAGERLY};
  message->header.send = NULL;
  message->header.eager = true;
  message->header.linger_looks = 0;
  hy_packet_send(message->endpoint, HY_PACKET_REPLY, &reply, sizeof reply, NULL, 0);
}

static bool look(hy_poller *poller) {
  hy_messaging *state = hy_messaging_of(poller->worker);
  int64_t now_ns = hy_clock_ns();
  if (now_ns < state->next_linger_look_ns) return false;
  bool waiting = false;
  HY_LIST_EACH (link, &state->matcher.arrivals) {
    hy_message *message = HY_CONTAINER(link, hy_message, queued.arrival);
    if (message->header.linger_looks == 0 || message->endpoint->throttling) continue;
    waiting = true;
    if (--message->header.linger_looks == 0) ask_for_data(message);
  }
  state->next_linger_look_ns = now_ns + hy_max(LOOK_EVERY_NS, REST_FACTOR * (hy_clock_ns() - now_ns));
  if (!waiting) hy_poller_remove(poller);
  return false;
}

void hy_linger_watch(hy_worker *worker) {
  hy_poller *poller = &hy_messaging_of(worker)->linger_poller;
  poller->poll = look;
  poller->arm = hy_poller_stay_awake;
  hy_worker_add_poller(worker, poller);
}
