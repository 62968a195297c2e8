#include "transports/shm/cuda/push.h"

#include <stdlib.h>
#include <string.h>

#include "gpu/ipc/place.h"
#include "runtime/base/error.h"
#include "runtime/base/system/clock.h"

/* A sender that shows no activity for about as long as a GPU needs to switch between processes is taken to be
 * outside MPI. */
enum { SENDER_TIMEOUT_NS = 100 * 1000 };

/* The packet. */
typedef struct request {
  uint64_t send;
  hy_push_flag flag;
  int64_t offset, bytes;
  hy_gpu_place target;
} request;

/* The sender's record of it. */
typedef struct service {
  hy_completion copied;
  hy_link link;      /* until it starts */
  hy_transfer *send; /* valid until then */
  hy_peer *receiver;
  hy_ipc_map *map;
  request request;
} service;

static hy_link unanswered = HY_LIST_INIT(unanswered), unserved = HY_LIST_INIT(unserved);

static bool poll_pushes(hy_poller *self);
static hy_poller poller = {.poll = poll_pushes, .arm = hy_poller_stay_awake};

/* The sender. */

void hy_push_on_request(hy_endpoint *from, const void *data, size_t bytes) {
  service *s = hy_allocate_or_abort(offsetof(service, request) + bytes);
  memcpy(&s->request, data, bytes);
  s->send = (hy_transfer *)(uintptr_t)s->request.send;
  s->send->path_state = (void *)((uintptr_t)s->send->path_state + 1);
  s->receiver = from->peer;
  hy_list_append(&unserved, &s->link);
  hy_poller_add(&poller);
}

static void dequeue(service *s) {
  hy_list_remove(&s->link);
  s->send->path_state = (void *)((uintptr_t)s->send->path_state - 1);
}

void hy_push_forget(hy_transfer *send) {
  HY_LIST_EACH (link, &unserved) {
    if (send->path_state == NULL) return;
    service *s = HY_CONTAINER(link, service, link);
    if (s->send != send) continue;
    dequeue(s);
    free(s);
  }
}

static void finish(service *s, hy_push_state state) {
  if (state != HY_PUSH_DONE) hy_push_flag_change(s->receiver, &s->request.flag, HY_PUSH_STARTED, state);
  hy_doorbell_ring(s->receiver->doorbell);
  if (s->map != NULL) hy_device->ipc_release(s->map);
  free(s);
}

/* After a failure the receiver tries the other routes, which report the error if it lasts. */
static void on_copied(hy_completion *copied, int err) {
  finish(HY_CONTAINER(copied, service, copied), err == MPI_SUCCESS ? HY_PUSH_DONE : HY_PUSH_REFUSED);
}

/* Returns false if the request must wait for a mapping to close. The receiver may withdraw it meanwhile. */
static bool serve(service *s) {
  const request *r = &s->request;
  if (!hy_push_flag_change(s->receiver, &r->flag, HY_PUSH_REQUESTED, HY_PUSH_STARTED)) {
    dequeue(s);
    free(s);
    return true;
  }
  hy_span to, from = hy_buffer_span(&s->send->buffer, r->offset);
  const char *refusal = hy_gpu_place_map(&r->target, from.memory.device, &s->map, &to);
  if (refusal == hy_ipc_closing) {
    hy_push_flag_change(s->receiver, &r->flag, HY_PUSH_STARTED, HY_PUSH_REQUESTED);
    return false;
  }
  dequeue(s);
  s->copied.run = on_copied;
  if (refusal != NULL)
    finish(s, hy_device->ipc_unreachable(&r->target.key, from.memory.device) ? HY_PUSH_UNREACHABLE
                                                                             : HY_PUSH_REFUSED);
  else if (!hy_push_flags_pin(s->receiver, from.memory) ||
           hy_device->copy_and_signal(&to, &from, r->bytes, hy_push_flag_address(s->receiver, &r->flag),
                                      r->flag.generation + HY_PUSH_DONE, &s->copied) != HY_PENDING)
    finish(s, HY_PUSH_REFUSED);
  return true;
}

/* The receiver. */

/* A number that changes whenever the sender polls, or offers this rank another message. */
static uint64_t activity_of(const hy_endpoint *sender) {
  return hy_activity_polls(hy_endpoint_activity(sender)) + sender->device_offers;
}

static void restart_timeout(hy_push *push, int64_t now_ns) {
  push->withdraw_at_ns = now_ns + SENDER_TIMEOUT_NS;
  push->activity = activity_of(push->sender);
}

static bool has_timed_out(hy_push *push, int64_t now_ns) {
  if (!push->may_withdraw || now_ns < push->withdraw_at_ns) return false;
  if (push->activity == activity_of(push->sender)) return true;
  restart_timeout(push, now_ns);
  return false;
}

const char *hy_push_request(hy_push *push, const hy_transfer *receive, int64_t offset, const hy_span *to,
                            int64_t bytes) {
  _Alignas(request) char packet[HY_PACKET_BYTES];
  request *r = (request *)packet;
  const char *refusal = hy_gpu_place_export(to, bytes, sizeof packet - offsetof(request, target), &r->target);
  if (refusal != NULL) return refusal;
  if (!hy_push_flag_acquire(&push->flag)) return "too many messages are on their way";
  if (push->persistent) hy_gpu_place_keep(&r->target);
  r->send = receive->partner;
  r->flag = push->flag;
  r->offset = offset;
  r->bytes = bytes;
  push->sender = receive->endpoint;
  if (push->may_withdraw) restart_timeout(push, hy_clock_ns());
  hy_list_append(&unanswered, &push->link);
  hy_poller_add(&poller);
  hy_packet_send(receive->endpoint, HY_PACKET_CUDA_IPC, r,
                 offsetof(request, target) + hy_gpu_place_bytes(&r->target), NULL, 0);
  return NULL;
}

/* Returns whether the request has ended. */
static bool check_answer(hy_push *push, int64_t now_ns) {
  if (has_timed_out(push, now_ns))
    hy_push_flag_change(hy_peers.self, &push->flag, HY_PUSH_REQUESTED, HY_PUSH_WITHDRAWN);
  hy_push_state state = hy_push_flag_read(&push->flag);
  if (state < HY_PUSH_WITHDRAWN) return false;
  hy_list_remove(&push->link);
  hy_push_flag_release(&push->flag);
  push->ended(push, state);
  return true;
}

static bool poll_pushes(hy_poller *self) {
  bool moved = false;
  HY_LIST_EACH (link, &unserved) {
    service *s = HY_CONTAINER(link, service, link);
    moved |= s->send->ready && serve(s);
  }
  /* The receivers count on a copy that has started, even if this rank now leaves MPI. */
  if (moved) hy_device->flush();

  int64_t now_ns = hy_clock_ns();
  HY_LIST_EACH (link, &unanswered) moved |= check_answer(HY_CONTAINER(link, hy_push, link), now_ns);
  if (hy_list_empty(&unanswered) && hy_list_empty(&unserved)) hy_poller_remove(self);
  return moved;
}
