#include "transports/shm/cuda/ipc_path.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gpu/ipc/place.h"
#include "gpu/work/work.h"
#include "runtime/base/error.h"
#include "runtime/base/settings.h"
#include "runtime/base/system/clock.h"
#include "runtime/base/trace.h"
#include "runtime/p2p/path.h"
#include "transports/shm/cuda/claim.h"

/* A sender that shows no sign of life for about as long as the GPU needs to switch between processes is
 * taken to be outside MPI. */
enum { PATIENCE_NS = 100 * 1000 };

typedef struct offer {
  bool shared; /* `source` follows */
  bool ready;
  hy_gpu_place source;
} offer;

/* The receiver's request to push a part of the message. */
typedef struct request {
  uint64_t send;
  hy_claim claim;
  int64_t position, bytes;
  hy_gpu_place target;
} request;

typedef struct intake {
  hy_completion copied;
  hy_transfer *receive;
  hy_link link; /* among those that wait for their senders */
  hy_claim claim;
  int64_t pull_at_ns; /* 0 if it cannot take the claim itself */
  uint64_t signs;     /* of the sender's life, when that time was set */
  int64_t moved_bytes, asked_bytes;
  hy_ipc_map *map;
  hy_span scratch;
  bool may_pull, may_ask, may_aim_directly;
  const char *refusal;
  bool set_up_at_fault;
  offer offer;
} intake;

typedef struct push {
  hy_completion copied;
  hy_transfer *send; /* only until the claim is taken */
  hy_peer *peer;
  hy_link link; /* among those that are due */
  hy_ipc_map *map;
  request request;
} push;

static hy_link asking = HY_LIST_INIT(asking), due = HY_LIST_INIT(due);

static bool poll_claims(void);
static hy_poller poller = {.poll = poll_claims, .arm = hy_poller_stay_awake};

/* The sender. */

static size_t make_offer(hy_transfer *send, void *room, const char **reason) {
  const hy_buffer *data = &send->buffer;
  if (!hy_memory_on_device(data->memory) || !hy_peer_is_local(send->peer) || data->bytes == 0) return 0;
  if (hy_settings.gpu_ipc == HY_GPU_IPC_OFF) {
    *reason = "HALYARD_GPU_IPC is off";
    return 0;
  }
  offer *o = room;
  hy_span source = hy_buffer_span(data, 0);
  o->ready = send->ready;
  o->shared =
      hy_gpu_place_export(&source, data->bytes, HY_OFFER_BYTES - offsetof(offer, source), &o->source) == NULL;
  send->path_state = NULL;
  return offsetof(offer, source) + (o->shared ? hy_gpu_place_bytes(&o->source) : 0);
}

static void drop_unclaimed(hy_transfer *send) {
  push *p = send->path_state;
  if (p == NULL) return;
  hy_list_remove(&p->link);
  free(p);
  send->path_state = NULL;
}

static void make_due(hy_transfer *send) {
  push *p = send->path_state;
  hy_list_append(&due, &p->link);
  hy_poller_add(&poller);
}

static void on_request(hy_peer *from, const void *data, size_t bytes) {
  push *p = hy_allocate_or_abort(offsetof(push, request) + bytes);
  memcpy(&p->request, data, bytes);
  p->send = (hy_transfer *)(uintptr_t)p->request.send;
  p->peer = from;
  hy_list_init(&p->link);
  drop_unclaimed(p->send);
  p->send->path_state = p;
  hy_transfer_when_ready(p->send, make_due);
}

static void end_push(push *p, hy_claim_state state) {
  if (state != HY_CLAIM_DONE) hy_claim_change(p->peer, &p->request.claim, HY_CLAIM_TAKEN, state);
  hy_bell_ring(p->peer->bell);
  if (p->map != NULL) hy_ipc_release(p->map);
  free(p);
}

/* After a failure the receiver tries the other routes, which report the error if it lasts. */
static void pushed(hy_completion *copied, int err) {
  end_push(HY_CONTAINER(copied, push, copied), err == MPI_SUCCESS ? HY_CLAIM_DONE : HY_CLAIM_REFUSED);
}

static void start_push(push *p) {
  const request *r = &p->request;
  if (!hy_claim_change(p->peer, &r->claim, HY_CLAIM_OPEN, HY_CLAIM_TAKEN)) {
    drop_unclaimed(p->send);
    return;
  }
  hy_list_remove(&p->link);
  p->send->path_state = NULL;
  p->copied.run = pushed;
  hy_span to, from = hy_buffer_span(&p->send->buffer, r->position);
  if (hy_gpu_place_acquire(&r->target, from.memory.device, &p->map, &to) != NULL)
    end_push(
        p, hy_ipc_unreachable(&r->target.key, from.memory.device) ? HY_CLAIM_UNREACHABLE : HY_CLAIM_REFUSED);
  else if (!hy_claim_pin(p->peer, from.memory) ||
           hy_gpu_copy_and_signal(&to, &from, r->bytes, hy_claim_word(p->peer, &r->claim),
                                  hy_claim_value(&r->claim, HY_CLAIM_DONE), &p->copied) != HY_PENDING)
    end_push(p, HY_CLAIM_REFUSED);
}

/* The receiver. */

static hy_transfer *destroy_intake(intake *in) {
  hy_transfer *receive = in->receive;
  if (in->map != NULL) hy_ipc_release(in->map);
  if (in->scratch.base != NULL) hy_gpu_scratch_release(&in->scratch);
  free(in);
  return receive;
}

static HY_COLD void decline(intake *in) {
  const char *refusal = in->refusal;
  if (in->set_up_at_fault) {
    char cause[256];
    snprintf(cause, sizeof cause, "CUDA IPC with rank %d does not work (%s)", in->receive->peer->world_rank,
             refusal);
    hy_note_fallback(
        cause,
        "let every rank see all GPUs of its node, and in a container share the IPC and PID namespaces");
  }
  hy_rendezvous_decline(destroy_intake(in), refusal);
}

static void refused(intake *in, const char *refusal, bool set_up_at_fault) {
  if (in->set_up_at_fault && !set_up_at_fault) return;
  in->refusal = refusal;
  in->set_up_at_fault = set_up_at_fault;
}

static void go_on(intake *in);

static void copied(hy_completion *completion, int err) {
  intake *in = HY_CONTAINER(completion, intake, copied);
  in->moved_bytes += in->asked_bytes;
  if (err == MPI_SUCCESS && in->moved_bytes < in->receive->length) {
    go_on(in);
    return;
  }
  hy_trace(HY_PATH_CUDA_IPC, in->receive->peer->world_rank, in->moved_bytes,
           in->scratch.base != NULL ? in->refusal : NULL);
  hy_rendezvous_taken(destroy_intake(in), err);
}

static void copy_in(intake *in, const hy_span *from) {
  hy_span to = hy_buffer_span(&in->receive->buffer, in->moved_bytes);
  int err = hy_copy(&to, from, in->asked_bytes, &in->copied);
  if (err != HY_PENDING) copied(&in->copied, err);
}

static bool pull(intake *in) {
  if (!in->may_pull) return false;
  in->may_pull = false;
  int device = in->receive->buffer.memory.device;
  hy_span from;
  const char *refusal = hy_gpu_place_acquire(&in->offer.source, device, &in->map, &from);
  if (refusal != NULL) {
    refused(in, refusal, hy_ipc_unreachable(&in->offer.source.key, device));
    return false;
  }
  from.offset += in->moved_bytes;
  in->asked_bytes = in->receive->length - in->moved_bytes;
  copy_in(in, &from);
  return true;
}

static bool aim_at_scratch(intake *in, request *r, size_t capacity) {
  r->bytes = hy_min(r->bytes, HY_GPU_INBOX_BYTES);
  if (in->scratch.base == NULL &&
      hy_gpu_inbox_acquire(in->receive->buffer.memory.device, r->bytes, &in->scratch) != MPI_SUCCESS) {
    refused(in, "there is no device memory to stage the message in", false);
    return false;
  }
  const char *refusal = hy_gpu_place_export(&in->scratch, r->bytes, capacity, &r->target);
  if (refusal != NULL) refused(in, refusal, true);
  return refusal == NULL;
}

static uint64_t signs_of(const hy_peer *sender) {
  return hy_bell_polls(sender->bell) + sender->device_offers;
}

static void begin_patience(intake *in, int64_t now_ns) {
  in->pull_at_ns = now_ns + PATIENCE_NS;
  in->signs = signs_of(in->receive->peer);
}

static bool sender_is_away(intake *in, int64_t now_ns) {
  if (in->pull_at_ns == 0 || now_ns < in->pull_at_ns) return false;
  if (in->signs == signs_of(in->receive->peer)) return true;
  begin_patience(in, now_ns);
  return false;
}

static bool ask(intake *in) {
  if (!in->may_ask) return false;
  _Alignas(request) char room[HY_PACKET_BYTES];
  request *r = (request *)room;
  size_t capacity = sizeof room - offsetof(request, target);
  bool could_pull = in->may_pull && in->offer.ready;
  r->send = in->receive->partner;
  r->position = in->moved_bytes;
  r->bytes = in->receive->length - r->position;

  hy_span to = hy_buffer_span(&in->receive->buffer, r->position);
  if (in->may_aim_directly)
    in->may_aim_directly = hy_gpu_place_export(&to, r->bytes, capacity, &r->target) == NULL;
  if (!in->may_aim_directly && (could_pull || !aim_at_scratch(in, r, capacity))) return false;
  if (!hy_claim_open(&r->claim)) {
    refused(in, "too many messages are on their way", false);
    return false;
  }
  in->claim = r->claim;
  in->asked_bytes = r->bytes;
  in->pull_at_ns = 0;
  if (could_pull) begin_patience(in, hy_clock_ns());
  hy_list_append(&asking, &in->link);
  hy_poller_add(&poller);
  hy_packet_send(in->receive->peer, HY_PACKET_CUDA_IPC, r,
                 offsetof(request, target) + hy_gpu_place_bytes(&r->target), NULL, 0);
  return true;
}

static void go_on(intake *in) {
  if (!(in->offer.ready && pull(in)) && !ask(in)) decline(in);
}

static void take_offer(hy_transfer *receive, const void *data, size_t bytes) {
  hy_memory memory = receive->buffer.memory;
  if (receive->length == 0) {
    hy_rendezvous_taken(receive, MPI_SUCCESS);
    return;
  }
  if (!hy_memory_on_device(memory) || hy_settings.gpu_ipc == HY_GPU_IPC_OFF) {
    hy_rendezvous_decline(receive, hy_memory_on_device(memory) ? "HALYARD_GPU_IPC is off"
                                                               : "the receive buffer is in host memory");
    return;
  }
  intake *in = hy_allocate_or_abort(sizeof *in + bytes);
  memcpy((char *)in + offsetof(intake, offer), data, bytes);
  receive->peer->device_offers++;
  in->copied.run = copied;
  in->receive = receive;
  in->may_pull = in->offer.shared;
  in->may_ask = in->may_aim_directly = true;
  bool sender_drives = in->offer.shared && receive->peer->local_rank < hy_peers.self->local_rank &&
                       hy_gpu_same(&in->offer.source.key.gpu, hy_gpu_uuid_of(memory.device));
  if (!(sender_drives && ask(in))) go_on(in);
}

/* Returns whether the wait for the sender is over. */
static bool check_claim(intake *in, int64_t now_ns) {
  hy_claim_state state = hy_claim_read(&in->claim);
  bool taken_back = state == HY_CLAIM_OPEN && sender_is_away(in, now_ns) &&
                    hy_claim_change(hy_peers.self, &in->claim, HY_CLAIM_OPEN, HY_CLAIM_TAKEN);
  if (state <= HY_CLAIM_TAKEN && !taken_back) return false;
  hy_list_remove(&in->link);
  hy_claim_close(&in->claim);

  /* The sender answers only once its data is ready. */
  in->offer.ready = true;
  if (state == HY_CLAIM_DONE && in->scratch.base != NULL) {
    copy_in(in, &in->scratch);
  } else if (state == HY_CLAIM_DONE) {
    copied(&in->copied, MPI_SUCCESS);
  } else {
    in->may_ask = taken_back || (state == HY_CLAIM_REFUSED && in->may_aim_directly);
    in->may_aim_directly &= taken_back;
    if (!taken_back && !in->set_up_at_fault)
      refused(in, "the sender cannot map this rank's GPU memory", state == HY_CLAIM_UNREACHABLE);
    go_on(in);
  }
  return true;
}

static bool poll_claims(void) {
  bool moved = !hy_list_empty(&due);
  HY_LIST_EACH (link, &due) start_push(HY_CONTAINER(link, push, link));
  /* The receivers count on a claimed copy even if this rank now leaves MPI. */
  if (moved) hy_gpu_flush();

  int64_t now_ns = hy_clock_ns();
  HY_LIST_EACH (link, &asking) moved |= check_claim(HY_CONTAINER(link, intake, link), now_ns);
  if (hy_list_empty(&asking) && hy_list_empty(&due)) hy_poller_remove(&poller);
  return moved;
}

void hy_cuda_ipc_start(void) {
  static const hy_path path = {.offer = make_offer, .take = take_offer, .close = drop_unclaimed};
  if (hy_device == NULL) return;
  hy_paths[HY_SLOT_CUDA_IPC] = &path;
  hy_packet_handlers[HY_PACKET_CUDA_IPC] = on_request;
}
