#include "coll/stream/staged.h"

#include <stdlib.h>

#include "coll/stream/collective.h"
#include "runtime/diagnosis/stall.h"
#include "runtime/engine/progress_thread.h"
#include "runtime/p2p/calls/completion.h"
#include "runtime/p2p/transfer.h"

/* Where a receive's message has landed. Only one that arrives whole by GPUDirect goes to the GPU. */
enum { IN_PINNED, ON_GPU, PLACES };

typedef struct staged {
  hy_request request;
  hy_program *program;
  hy_request *inner;
  hy_request *plain;   /* if set, a start by the host runs this in place of `inner`, on the user's buffer */
  hy_request *running; /* one of the two */
  hy_completion inner_done;
  bool holds_thread, needs_copies;
  /* For each place, at most how many bytes the last copies take from it. They are in pinned memory, because a
   * wait is queued before it is known whether the request will be active. NULL if there is no such doubt. */
  int64_t *limits;

  /* For a send or a receive. */
  hy_buffer data;
  bool stages_receive;
  hy_buffer places[PLACES];
  int landed;
  hy_link link; /* among the running receives that have a place on the GPU */
} staged;

static hy_link landings = HY_LIST_INIT(landings);

static bool stages(void) { return hy_settings.gpu_stream_copies == HY_STREAM_COPIES_STREAM; }

static void divert(const hy_peer *sender, int64_t bytes, hy_span *to) {
  HY_LIST_EACH (link, &landings) {
    staged *self = HY_CONTAINER(link, staged, link);
    if (self->places[IN_PINNED].address != to->base) continue;
    if (!hy_transfer_has_gpudirect(sender, self->program->device, bytes)) return;
    self->landed = ON_GPU;
    *to = hy_buffer_span(&self->places[ON_GPU], 0);
    return;
  }
}

static bool may_land_on_gpu(const staged *self) {
  return self->running == self->inner && self->places[ON_GPU].bytes > 0;
}

static const hy_bytes *last_copies(const staged *self) {
  return &hy_program_last_phase(self->program)->after;
}

static void set_limits(staged *self, int64_t bytes) {
  if (self->limits != NULL) self->limits[IN_PINNED] = self->limits[ON_GPU] = bytes;
}

static int end_receive(staged *self, int err) {
  const hy_status *status = &self->request.status;
  if (self->running == self->plain) return err;
  if (may_land_on_gpu(self)) hy_list_remove(&self->link);
  if (!status->cancelled && (err == MPI_SUCCESS || err == MPI_ERR_TRUNCATE))
    self->limits[self->landed] = status->bytes;
  return hy_receive_outcome(err, status, &self->data, (const hy_comm *)self->request.scope);
}

/* Where the engine has had the device buffers themselves, network cards may have written to them. */
static bool needs_flush(const staged *self) {
  return self->landed == ON_GPU || (!stages() && self->holds_thread && hy_peers.node_count > 1);
}

static void end(staged *self, int err) {
  hy_lock_merge();
  if (err == MPI_SUCCESS && needs_flush(self))
    err = hy_device->stream_work->flush_remote_writes(self->program->device);
  if (self->holds_thread) hy_progress_thread_release();
  self->holds_thread = false;
  self->needs_copies = true;
  set_limits(self, self->stages_receive ? 0 : INT64_MAX);
  hy_request_complete(&self->request, self->stages_receive ? end_receive(self, err) : err);
}

static void on_inner_done(hy_completion *done, int err) {
  staged *self = HY_CONTAINER(done, staged, inner_done);
  self->request.status = self->running->status;
  self->running->active = false;
  end(self, err);
}

static int begin(staged *self, hy_request *inner) {
  self->running = inner;
  self->landed = IN_PINNED;
  if (may_land_on_gpu(self)) hy_list_append(&landings, &self->link);
  int err = hy_start(&inner);
  self->request.maps_devices |= inner->maps_devices;
  if (err == MPI_SUCCESS) hy_completion_follow(&self->inner_done, hy_request_then(inner, &self->inner_done));
  return err;
}

static int start_by_host(hy_request *request) {
  staged *self = (staged *)request;
  hy_lock_merge();
  if (self->plain != NULL) return begin(self, self->plain);
  const hy_bytes *copies = &hy_program_last_phase(self->program)->before;
  bool ordered = ((hy_comm *)request->scope)->gpu_synchronized ||
                 hy_bytes_size(copies) + hy_bytes_size(last_copies(self)) == 0;
  int err = ordered ? MPI_SUCCESS : hy_memory_order_now(hy_gpu_memory(self->program->device));
  if (err == MPI_SUCCESS) err = hy_program_copy_now(self->program, copies);
  return err != MPI_SUCCESS ? err : begin(self, self->inner);
}

static int query(hy_request *request, bool last) {
  staged *self = (staged *)request;
  (void)last;
  if (!self->needs_copies) return MPI_SUCCESS;
  hy_lock_merge();
  self->needs_copies = false;
  return hy_program_copy_now(self->program, last_copies(self));
}

static int cancel(hy_request *request) {
  return request->done ? MPI_SUCCESS : hy_cancel(&((staged *)request)->running);
}

static void describe(const hy_request *request, hy_stall *about) {
  const staged *self = (const staged *)request;
  self->inner->kind->describe(self->inner, about);
  about->request = self->inner;
  if (about->data != NULL) about->data = &self->data;
}

static const hy_request_kind once_kind = {
    .name = "stream-ordered", .query = query, .may_free_active = true, .describe = describe};
static const hy_request_kind p2p_kind = {.name = "point-to-point",
                                         .start = start_by_host,
                                         .cancel = cancel,
                                         .query = query,
                                         .may_free_active = true,
                                         .describe = describe};
static const hy_request_kind collective_kind = {
    .name = "persistent collective", .start = start_by_host, .query = query, .describe = describe};

hy_program *hy_staged_program(const hy_request *request) {
  return request->kind->query == query ? ((const staged *)request)->program : NULL;
}

bool hy_staged_is_once(const hy_request *request) { return request->kind == &once_kind; }

int hy_staged_start(hy_request *request) {
  staged *self = (staged *)request;
  if (request->active && !hy_staged_is_once(request))
    return hy_fail(MPI_ERR_REQUEST, "the %s request is already active", request->kind->name);
  hy_request_activate(request);
  self->running = self->plain;
  int err = hy_progress_thread_acquire();
  self->holds_thread = err == MPI_SUCCESS;
  if (err == MPI_SUCCESS) err = begin(self, self->inner);
  if (err != MPI_SUCCESS) end(self, err);
  return MPI_SUCCESS;
}

void hy_staged_leave_to_stream(hy_request *request) {
  staged *self = (staged *)request;
  if (!self->needs_copies) set_limits(self, 0);
  self->needs_copies = false;
}

/* A receive that was freed while it was active still delivers its data. */
static void destroy(hy_object *object) {
  staged *self = (staged *)object;
  hy_lock_merge();
  if (self->needs_copies) hy_program_begin_copies(self->program, last_copies(self));
  if (self->inner != NULL) hy_program_own(self->program, hy_schedule_release_object, self->inner);
  if (self->plain != NULL) hy_object_release(&self->plain->object);
  hy_program_retire(self->program);
  hy_request_deinit(&self->request);
  free(self);
}

static staged *create(hy_stream *stream, const hy_request_kind *kind, hy_comm *comm) {
  staged *self = hy_allocate_or_abort(sizeof *self);
  hy_request_init(&self->request, kind, &comm->scope, destroy);
  self->request.active = kind == &once_kind;
  self->program = hy_program_create(stream, 0, kind == &once_kind);
  self->inner_done.run = on_inner_done;
  return self;
}

/* A persistent request's set-up is queued now, so that a graph need not repeat it. */
static int deliver(staged *self, int err, hy_request **out) {
  hy_program *program = self->program;
  if (err == MPI_SUCCESS && !hy_staged_is_once(&self->request) &&
      !hy_device->stream_work->is_capturing(program->stream->cuda))
    err = hy_program_set_up(program);
  if (err == MPI_SUCCESS)
    *out = &self->request;
  else
    hy_object_release(&self->request.object);
  return err;
}

static bool has_gpudirect(const staged *self, const hy_comm *comm, int rank) {
  bool any = rank == MPI_ANY_SOURCE;
  for (int i = any ? 0 : rank; i < (any ? comm->peer_count : rank + 1); i++)
    if (hy_transfer_has_gpudirect(comm->peers[i], self->program->device, self->data.bytes)) return true;
  return false;
}

/* Earlier work of the stream may still use the words, so they get no value here. Every wait sets them. */
static int reserve_limits(staged *self) {
  hy_span words;
  int err = hy_program_reserve_staging(self->program, HY_AREA_PINNED, PLACES * sizeof(int64_t), &words);
  if (err == MPI_SUCCESS) self->limits = (int64_t *)(void *)words.base;
  return err;
}

/* A message that turns out short, or comes in pieces, would need the engine to copy it to the GPU. So a
 * receive always has pinned memory. */
static int stage_receive(staged *self, bool gpudirect, hy_buffer *out) {
  int err = reserve_limits(self);
  if (err != MPI_SUCCESS) return err;
  self->stages_receive = true;
  for (int place = IN_PINNED; place <= (gpudirect ? ON_GPU : IN_PINNED) && err == MPI_SUCCESS; place++)
    err = hy_program_stage(self->program, &self->data, false, place == ON_GPU, &self->limits[place],
                           &self->places[place]);
  if (gpudirect) hy_transfer_divert = divert;
  *out = self->places[IN_PINNED];
  return err;
}

int hy_staged_p2p(hy_stream *stream, bool once, hy_mode mode, const hy_buffer *data, int rank, int tag,
                  hy_comm *comm, hy_request **out) {
  staged *self = create(stream, once ? &once_kind : &p2p_kind, comm);
  hy_buffer relayed = self->data = *data;
  hy_program_hold(self->program, &data->type->object);
  int err = once ? MPI_SUCCESS : hy_p2p_init(mode, data, rank, tag, comm, &self->plain);
  if (err == MPI_SUCCESS && stages() && rank != MPI_PROC_NULL &&
      hy_program_reaches(self->program, data->memory)) {
    bool gpudirect = mode != HY_BUFFERED && has_gpudirect(self, comm, rank);
    err = mode == HY_RECEIVING ? stage_receive(self, gpudirect, &relayed)
                               : hy_program_stage(self->program, data, true, gpudirect, NULL, &relayed);
  }
  if (err == MPI_SUCCESS) err = hy_p2p_init(mode, &relayed, rank, tag, comm, &self->inner);
  return deliver(self, err, out);
}

int hy_staged_collective(hy_stream *stream, bool once, const hy_coll_call *call, hy_request **out) {
  staged *self = create(stream, once ? &once_kind : &collective_kind, call->comm);
  int err = once || !stages() ? MPI_SUCCESS : reserve_limits(self);
  hy_collective_stager stager = {{hy_collective_stage}, self->program, self->limits};
  if (err == MPI_SUCCESS)
    err = (once ? hy_coll_init_alone : hy_coll_init)(call, stages() ? &stager.adapter : NULL, &self->inner);
  return deliver(self, err, out);
}
