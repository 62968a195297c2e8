#include "transports/shm/cuda/ipc_path.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gpu/ipc/place.h"
#include "runtime/base/settings.h"
#include "runtime/base/trace.h"
#include "runtime/memory/pipeline.h"
#include "runtime/p2p/path.h"
#include "transports/shm/cuda/push.h"

enum {
  /* A copy engine idles for some microseconds between two copies, which is a twentieth of the time that
   * NVLink takes over such a piece. One piece crosses while the receiver copies the other on. */
  PIECE_BYTES = 16 << 20,
  LANES = 2,
  /* Copies of two processes on one GPU do not overlap, and each switch between them is slow. */
  SHARED_GPU_PIECE_BYTES = LANES * PIECE_BYTES,
  /* Staged messages that are longer than this take turns, which bounds the staging memory. */
  SHORT_BYTES = 64 << 10,
  RUNNING_LIMIT = 8,
};

static hy_pipeline_queue long_messages = HY_PIPELINE_QUEUE_INIT(long_messages, RUNNING_LIMIT);

typedef struct offer {
  hy_gpu_uuid gpu;
  bool ready;        /* the program's GPU work on the send buffer has ended */
  bool maps_buffers; /* a direct push is worth asking for */
  bool persistent;   /* as in hy_buffer; at the receiver, whether that holds for both buffers */
  bool exported;     /* `source` follows */
  hy_gpu_place source;
} offer;

/* A message between its match and its end. */
typedef struct incoming {
  hy_completion done;
  hy_transfer *receive;
  hy_ipc_map *map;
  hy_link link; /* in `unmapped` */
  hy_push push;
  bool prefers_push, may_pull, may_push, may_stage; /* the routes that are left */
  const char *refusal;                              /* why the latest route did not work */
  bool set_up_at_fault;                             /* and that it never will between these two GPUs */
  offer offer;
} incoming;

typedef struct staged_lane {
  hy_push push;
  hy_piece *piece;
} staged_lane;

typedef struct staged_push {
  hy_pipeline pipeline;
  incoming *message;
  staged_lane lanes[LANES];
} staged_push;

static size_t make_offer(hy_transfer *send, void *room, const char **reason) {
  const hy_buffer *data = &send->buffer;
  if (!hy_memory_on_device(data->memory) || !hy_peer_is_local(send->endpoint->peer) || data->bytes == 0)
    return 0;
  if (hy_settings.gpu_ipc == HY_GPU_IPC_OFF) {
    *reason = "HALYARD_GPU_IPC is off";
    return 0;
  }
  offer *o = room;
  hy_span source = hy_buffer_span(data, 0);
  o->gpu = *hy_device->uuid_of(data->memory.device);
  o->ready = send->ready;
  o->maps_buffers = hy_device->ipc_maps_buffers();
  o->persistent = data->persistent;
  o->exported =
      hy_gpu_place_export(&source, data->bytes, HY_OFFER_BYTES - offsetof(offer, source), &o->source) == NULL;
  send->path_state = NULL;
  return offsetof(offer, source) + (o->exported ? hy_gpu_place_bytes(&o->source) : 0);
}

static bool shares_gpu(const incoming *in) {
  return hy_gpu_same(&in->offer.gpu, hy_device->uuid_of(in->receive->buffer.memory.device));
}

static void note_refusal(incoming *in, const char *refusal, bool set_up_at_fault) {
  if (in->set_up_at_fault && !set_up_at_fault) return;
  in->refusal = refusal;
  in->set_up_at_fault = set_up_at_fault;
}

static void note_senders_refusal(incoming *in, hy_push_state state) {
  if (in->set_up_at_fault) return; /* this rank's own attempt gave the driver's reason */
  note_refusal(in, "the sender cannot map this rank's GPU memory", state == HY_PUSH_UNREACHABLE);
}

static hy_transfer *destroy(incoming *in) {
  hy_transfer *receive = in->receive;
  if (in->map != NULL) hy_device->ipc_release(in->map);
  free(in);
  return receive;
}

/* `detour` says why the message took two copies, or is NULL. */
static void finish(incoming *in, const char *detour, int err) {
  hy_trace(HY_PATH_CUDA_IPC, in->receive->endpoint->peer->index, in->receive->length, detour);
  hy_rendezvous_taken(destroy(in), err);
}

/* Leaves the message to the path through the host. */
static HY_COLD void decline(incoming *in) {
  const char *refusal = in->refusal;
  if (in->set_up_at_fault) {
    char cause[256];
    snprintf(cause, sizeof cause, "CUDA IPC with rank %d does not work (%s)",
             in->receive->endpoint->peer->world_rank, refusal);
    hy_note_fallback(
        cause,
        "let every rank see all GPUs of its node, and in a container share the IPC and PID namespaces");
  }
  hy_rendezvous_decline(destroy(in), refusal);
}

/* Each of the three routes returns whether it has taken the message over. */

static void on_pulled(hy_completion *done, int err) { finish(HY_CONTAINER(done, incoming, done), NULL, err); }

/* Messages whose source lies where a mapping of freed memory is still being closed. */
static hy_link unmapped = HY_LIST_INIT(unmapped);
static void take_next_route(incoming *in);

static bool pull_again(hy_poller *poller) {
  if (hy_list_empty(&unmapped)) {
    hy_poller_remove(poller);
    return false;
  }
  hy_link *first = unmapped.next;
  hy_list_remove(first);
  const hy_link *last = unmapped.prev;
  take_next_route(HY_CONTAINER(first, incoming, link));
  return unmapped.prev == last;
}

static bool pull(incoming *in) {
  static hy_poller poller = {.poll = pull_again, .arm = hy_poller_stay_awake};
  if (!in->may_pull || !in->offer.ready) return false;
  hy_span from, to = hy_buffer_span(&in->receive->buffer, 0);
  const char *refusal = hy_gpu_place_map(&in->offer.source, to.memory.device, &in->map, &from);
  if (refusal == hy_ipc_closing) {
    hy_list_append(&unmapped, &in->link);
    hy_poller_add(&poller);
    return true;
  }
  in->may_pull = false;
  if (refusal != NULL) {
    note_refusal(in, refusal, hy_device->ipc_unreachable(&in->offer.source.key, to.memory.device));
    return false;
  }
  in->done.run = on_pulled;
  hy_completion_follow(&in->done, hy_copy(&to, &from, in->receive->length, &in->done));
  return true;
}

static void on_pushed(hy_push *push, hy_push_state state) {
  incoming *in = HY_CONTAINER(push, incoming, push);
  if (state == HY_PUSH_DONE) {
    finish(in, NULL, MPI_SUCCESS);
    return;
  }
  in->offer.ready = true; /* the sender answers only once its data is ready */
  in->prefers_push = false;
  in->may_push = state == HY_PUSH_WITHDRAWN;
  in->may_stage = state != HY_PUSH_UNREACHABLE;
  if (state != HY_PUSH_WITHDRAWN) note_senders_refusal(in, state);
  take_next_route(in);
}

static bool push_directly(incoming *in) {
  if (!in->may_push) return false;
  in->may_push = false;
  in->push = (hy_push){.ended = on_pushed,
                       .may_withdraw = in->may_pull && in->offer.ready,
                       .persistent = in->offer.persistent};
  hy_span to = hy_buffer_span(&in->receive->buffer, 0);
  const char *refusal = hy_push_request(&in->push, in->receive, 0, &to, in->receive->length);
  if (refusal != NULL) note_refusal(in, refusal, false);
  return refusal == NULL;
}

static void on_piece_pushed(hy_push *push, hy_push_state state) {
  hy_piece *piece = HY_CONTAINER(push, staged_lane, push)->piece;
  if (state != HY_PUSH_DONE) note_senders_refusal(((staged_push *)piece->pipeline)->message, state);
  piece->done.run(&piece->done, state == HY_PUSH_DONE ? MPI_SUCCESS : MPI_ERR_OTHER);
}

static int request_piece(hy_piece *piece) {
  staged_push *staged = (staged_push *)piece->pipeline;
  staged_lane *lane = &staged->lanes[piece->lane];
  *lane = (staged_lane){{.ended = on_piece_pushed}, piece};
  const char *refusal =
      hy_push_request(&lane->push, staged->message->receive, piece->offset, &piece->staging, piece->bytes);
  if (refusal == NULL) return HY_PENDING;
  note_refusal(staged->message, refusal, false);
  return MPI_ERR_OTHER;
}

static int unpack_piece(hy_piece *piece) {
  hy_span to = hy_buffer_span(&((staged_push *)piece->pipeline)->message->receive->buffer, piece->offset);
  return hy_copy(&to, &piece->staging, piece->bytes, &piece->done);
}

/* After a failure the path through the host starts afresh, and reports the error if it lasts. */
static void on_staged(hy_completion *done, int err) {
  incoming *in = HY_CONTAINER(done, incoming, done);
  if (err == MPI_ERR_NO_MEM) note_refusal(in, "there is no device memory to stage the message in", false);
  if (err == MPI_SUCCESS)
    finish(in, in->refusal, err);
  else
    decline(in);
}

static bool push_staged(incoming *in) {
  static hy_stage *const stages[] = {request_piece, unpack_piece, NULL};
  if (!in->may_stage) return false;
  int64_t bytes = in->receive->length;
  staged_push *staged = hy_allocate_or_abort(sizeof *staged);
  staged->message = in;
  staged->pipeline = (hy_pipeline){.stages = stages,
                                   .bytes = bytes,
                                   .piece_bytes = shares_gpu(in) ? SHARED_GPU_PIECE_BYTES : PIECE_BYTES,
                                   .lanes = shares_gpu(in) ? 1 : LANES,
                                   .buffers = 1,
                                   .near = in->receive->buffer.memory,
                                   .stages_on_device = true,
                                   .queue = bytes > SHORT_BYTES ? &long_messages : NULL};
  in->done.run = on_staged;
  hy_completion_follow(&in->done, hy_pipeline_run(&staged->pipeline, &in->done));
  return true;
}

static void take_next_route(incoming *in) {
  if (in->prefers_push && push_directly(in)) return;
  if (!pull(in) && !push_directly(in) && !push_staged(in)) decline(in);
}

/* Through a host bridge only long stores are fast. So the sender pushes, packing as it goes, and the receiver
 * pulls only contiguous data from a sender that is outside MPI. */
static void plan_for_far_gpu(incoming *in) {
  bool contiguous = hy_buffer_contiguous(&in->receive->buffer);
  in->prefers_push = true;
  in->may_push &= contiguous;
  in->may_pull &= in->may_push && in->offer.source.layout_bytes == 0;
  if (!contiguous) in->refusal = "a PCIe host bridge lies between the GPUs";
}

static void take_offer(hy_transfer *receive, const void *data, size_t bytes) {
  hy_memory memory = receive->buffer.memory;
  if (!hy_memory_on_device(memory) || hy_settings.gpu_ipc == HY_GPU_IPC_OFF) {
    hy_rendezvous_decline(receive, hy_memory_on_device(memory) ? "HALYARD_GPU_IPC is off"
                                                               : "the receive buffer is in host memory");
    return;
  }
  incoming *in = hy_allocate_or_abort(sizeof *in + bytes);
  memcpy((char *)in + offsetof(incoming, offer), data, bytes);
  hy_lock_merge();
  receive->endpoint->device_offers++;
  in->receive = receive;
  in->may_pull = in->offer.exported;
  in->offer.persistent &= receive->buffer.persistent;
  if (in->offer.persistent && in->offer.exported) hy_gpu_place_keep(&in->offer.source);
  in->may_push = in->offer.maps_buffers || in->offer.persistent;
  in->may_stage = true;
  in->refusal = "the sender has kernels that wait for other ranks";
  /* A GPU takes far longer to switch between processes than to copy, so one of the two makes all copies. */
  in->prefers_push = shares_gpu(in) && receive->endpoint->peer->local_rank < hy_peers.self->local_rank;
  if (hy_device->ipc_is_far(&in->offer.gpu, memory.device)) plan_for_far_gpu(in);
  take_next_route(in);
}

void hy_cuda_ipc_start(void) {
  static const hy_path path = {.offer = make_offer, .take = take_offer, .close = hy_push_forget};
  if (hy_device == NULL) return;
  hy_paths[HY_SLOT_CUDA_IPC] = &path;
  hy_packet_handlers[HY_PACKET_CUDA_IPC] = hy_push_on_request;
}
