/* Partitioned communication. At initialisation the sender sends a plan, which pairs the two requests in
 * order. Each of its partitions then travels as one transfer, on a context that the plan names.
 * Threads mark partitions ready without a lock: each posts its partition to the worker. */
#include "runtime/p2p/calls/partitioned.h"

#include <inttypes.h>
#include <stdlib.h>

#include "runtime/base/error.h"
#include "runtime/diagnosis/stall.h"
#include "runtime/engine/lock.h"
#include "runtime/job/job.h"
#include "runtime/object/check.h"
#include "runtime/p2p/calls/p2p.h"

typedef hy_partitioned partitioned;

typedef struct hy_partition {
  hy_transfer transfer;
  partitioned *owner;
  hy_callback posted;
  bool ready; /* atomic */
  bool done;
} part;

static void destroy(hy_object *object) {
  partitioned *self = (partitioned *)object;
  if (self->observer != NULL) self->observer->destroy(self->observer);
  hy_object_release(&self->data.type->object);
  hy_request_deinit(&self->request);
  free(self->parts);
  free(self);
}

static void count_down(partitioned *self) {
  if (--self->unfinished > 0) return;
  hy_status *status = &self->request.status;
  if (self->rank == MPI_PROC_NULL)
    *status = HY_STATUS_NO_PROCESS;
  else if (!self->sending)
    *status = (hy_status){self->rank, self->tag, self->err, false,
                          hy_min(self->plan.parts * self->plan.part_bytes, self->data.bytes)};
  hy_request_complete(&self->request, hy_error_recall(self->err, &self->cause));
}

/* The observer hears of a part that has failed too, so that no kernel waits for it. */
static int judge_arrival(part *piece, int err) {
  partitioned *self = piece->owner;
  int index = (int)(piece - self->parts);
  if (err == MPI_SUCCESS && piece->transfer.status.bytes < piece->transfer.buffer.bytes)
    err = hy_fail(MPI_ERR_OTHER, "rank %d failed before it had sent partition %d", self->rank, index);
  int observed = self->observer != NULL ? self->observer->arrived(self->observer, index) : MPI_SUCCESS;
  return err != MPI_SUCCESS ? err : observed;
}

static void on_part_done(hy_completion *done, int err) {
  part *piece = HY_CONTAINER(done, part, transfer.done);
  piece->done = true;
  if (!piece->owner->sending) err = judge_arrival(piece, err);
  hy_error_note(&piece->owner->err, &piece->owner->cause, err);
  count_down(piece->owner);
}

static void begin_part(partitioned *self, int index, const hy_buffer *all) {
  part *piece = &self->parts[index];
  int64_t offset = hy_min(index * self->plan.part_bytes, all->bytes);
  hy_buffer data = hy_buffer_range(all, offset, hy_min(self->plan.part_bytes, all->bytes - offset));
  hy_envelope envelope = {self->plan.context, (int)self->plan.world_rank, index};
  piece->transfer.done.run = on_part_done;
  int err = MPI_SUCCESS;
  if (!self->sending)
    err = hy_transfer_receive(&piece->transfer, &data, envelope);
  else if (self->rank != MPI_PROC_NULL)
    err = hy_transfer_send(&piece->transfer, &data, ((hy_comm *)self->request.scope)->peers[self->rank],
                           envelope, 0);
  hy_completion_follow(&piece->transfer.done, err);
}

static void begin_round(partitioned *self) {
  self->err = MPI_SUCCESS;
  self->unfinished = self->plan.parts + 1;
  for (int i = 0; i < self->plan.parts; i++) {
    self->parts[i].owner = self;
    self->parts[i].ready = self->parts[i].done = false;
  }
  for (int i = 0; i < self->plan.parts && !self->sending; i++)
    begin_part(self, i, self->observer != NULL ? &self->observer->landing : &self->data);
  count_down(self);
}

static int start(hy_request *request) {
  partitioned *self = (partitioned *)request;
  int err = self->observer != NULL ? self->observer->start(self->observer) : MPI_SUCCESS;
  if (err == MPI_SUCCESS && self->planned) begin_round(self);
  return err;
}

static int query(hy_request *request, bool last) {
  hy_partition_observer *observer = ((partitioned *)request)->observer;
  return observer != NULL ? observer->query(observer, last) : MPI_SUCCESS;
}

static void describe(const hy_request *request, hy_stall *about) {
  const partitioned *self = (const partitioned *)request;
  *about = (hy_stall){request,
                      self->sending ? HY_STALL_SEND : HY_STALL_RECEIVE,
                      (const hy_comm *)request->scope,
                      self->rank,
                      self->tag,
                      &self->data};
}

static const hy_request_kind kind = {
    .name = "partitioned", .start = start, .query = query, .describe = describe};

hy_partitioned *hy_partitioned_of(hy_request *request) {
  return request->kind == &kind ? (partitioned *)request : NULL;
}

static void on_planned(hy_completion *done, int err) {
  partitioned *self = HY_CONTAINER(done, partitioned, planning.done);
  if (err != MPI_SUCCESS) hy_fatal("cannot pair a partitioned request with rank %d", self->rank);
  if (!self->sending) {
    self->parts = hy_allocate_or_abort(self->plan.parts * sizeof(part));
    self->planned = true;
    if (self->request.active) begin_round(self);
  }
  hy_object_release(&self->request.object);
}

static int exchange_plan(partitioned *self, const hy_comm *comm) {
  hy_buffer data = hy_buffer_of_bytes(&self->plan, sizeof self->plan);
  hy_envelope envelope = {comm->context | HY_STREAM_PAIRING, self->sending ? comm->rank : self->rank,
                          self->tag};
  if (self->rank == MPI_PROC_NULL) return MPI_SUCCESS;
  return self->sending ? hy_transfer_send(&self->planning, &data, comm->peers[self->rank], envelope, 0)
                       : hy_transfer_receive(&self->planning, &data, envelope);
}

static bool sends_whole_parts(const partitioned *self, const hy_comm *comm, int64_t part_bytes) {
  const hy_buffer *data = &self->data;
  return !hy_memory_on_device(data->memory) ||
         (self->rank != MPI_PROC_NULL && hy_buffer_contiguous(data) &&
          hy_transfer_has_gpudirect(comm->peers[self->rank], data->memory.device, part_bytes));
}

int hy_partitioned_init(bool sending, const void *address, int partitions, int64_t count,
                        MPI_Datatype datatype, int rank, int tag, hy_comm *comm, hy_request **out) {
  int64_t total = 0;
  if (partitions < 0) return hy_fail(MPI_ERR_ARG, "partitions is %d, and must not be negative", partitions);
  if (rank == MPI_ANY_SOURCE)
    return hy_fail(MPI_ERR_RANK, "source is MPI_ANY_SOURCE, which a partitioned receive cannot take");
  if (__builtin_mul_overflow(count, partitions, &total))
    return hy_fail(MPI_ERR_COUNT, "%d partitions of %" PRId64 " elements are over 2^63 bytes", partitions,
                   count);
  hy_buffer data;
  hy_type *type = hy_type_byte;
  int err =
      count == 0 && datatype == MPI_DATATYPE_NULL ? MPI_SUCCESS : hy_check_type("datatype", datatype, &type);
  if (err == MPI_SUCCESS) err = hy_check_buffer("buf", address, total, type, &data);
  if (err != MPI_SUCCESS) return err;
  hy_thread.bytes += data.bytes;
  partitioned *self = calloc(1, sizeof *self);
  if (self != NULL && sending) self->parts = calloc(hy_max(partitions, 1), sizeof(part));
  if (self == NULL || (sending && self->parts == NULL)) {
    free(self);
    return hy_fail_memory("a partitioned request");
  }
  hy_request_init(&self->request, &kind, &comm->scope, destroy);
  self->data = data;
  self->data.persistent = self->request.maps_devices = hy_memory_on_device(data.memory);
  hy_object_acquire(&self->data.type->object);
  self->sending = self->planned = sending;
  self->partitions = partitions;
  self->rank = rank;
  self->tag = tag;
  int64_t part_bytes = data.bytes / hy_max(partitions, 1);
  if (sending)
    self->plan =
        (hy_partition_plan){hy_messaging_new_context(comm->scope.worker, HY_STREAM_PARTITIONS), hy_job.rank,
                            partitions, part_bytes, sends_whole_parts(self, comm, part_bytes)};
  *out = &self->request;
  hy_object_acquire(&self->request.object);
  self->planning.done.run = on_planned;
  hy_completion_follow(&self->planning.done, exchange_plan(self, comm));
  return MPI_SUCCESS;
}

static int check_partition(const hy_request *request, bool sending, int partition) {
  const partitioned *self = (const partitioned *)request;
  if (request->kind != &kind || self->sending != sending)
    return hy_fail(MPI_ERR_REQUEST, "request is not a partitioned %s", sending ? "send" : "receive");
  if (partition < 0 || partition >= self->partitions)
    return hy_fail(MPI_ERR_ARG, "partition is %d, and the request has %d", partition, self->partitions);
  return MPI_SUCCESS;
}

static void send_part(hy_callback *posted) {
  part *piece = HY_CONTAINER(posted, part, posted);
  begin_part(piece->owner, (int)(piece - piece->owner->parts), &piece->owner->data);
}

bool hy_partitioned_send(hy_partitioned *self, int partition, const hy_buffer *all) {
  hy_buffer nothing = hy_buffer_of_bytes(NULL, 0);
  if (__atomic_exchange_n(&self->parts[partition].ready, true, __ATOMIC_RELAXED)) return false;
  begin_part(self, partition, all != NULL ? all : &nothing);
  return true;
}

static int mark_ready(hy_request *request, int partition) {
  partitioned *self = (partitioned *)request;
  int err = check_partition(request, true, partition);
  if (err != MPI_SUCCESS) return err;
  if (!request->active) return hy_fail(MPI_ERR_REQUEST, "request has not been started");
  part *piece = &self->parts[partition];
  if (__atomic_exchange_n(&piece->ready, true, __ATOMIC_RELAXED))
    return hy_fail(MPI_ERR_ARG, "partition %d is already marked ready", partition);
  piece->posted.run = send_part;
  hy_lock_post(request->worker, &piece->posted);
  return MPI_SUCCESS;
}

int hy_pready_range(int low, int high, hy_request *request) {
  int err = check_partition(request, true, high);
  if (err == MPI_SUCCESS && low > high)
    return hy_fail(MPI_ERR_ARG, "partition_low is %d, past partition_high, %d", low, high);
  for (int partition = low; partition <= high && err == MPI_SUCCESS; partition++)
    err = mark_ready(request, partition);
  return err;
}

int hy_pready_list(int length, const int *partitions, hy_request *request) {
  int err = MPI_SUCCESS;
  for (int i = 0; i < length && err == MPI_SUCCESS; i++) err = mark_ready(request, partitions[i]);
  return err;
}

static bool has_arrived(const partitioned *self, int partition) {
  if (!self->request.active || self->request.done) return true;
  int64_t bytes = self->data.bytes / self->partitions;
  /* A partition that no part overlaps waits for all parts, as it does for a kernel. */
  if (!self->planned || bytes == 0 || partition * bytes >= self->plan.parts * self->plan.part_bytes)
    return false;
  int64_t last = hy_min(((partition + 1) * bytes - 1) / self->plan.part_bytes, self->plan.parts - 1);
  for (int64_t i = partition * bytes / self->plan.part_bytes; i <= last; i++)
    if (!self->parts[i].done) return false;
  return true;
}

int hy_parrived(hy_request *request, int partition, int *flag) {
  int err = request != NULL ? check_partition(request, false, partition) : MPI_SUCCESS;
  if (err != MPI_SUCCESS) return err;
  partitioned *self = (partitioned *)request;
  if (self != NULL && !has_arrived(self, partition)) hy_progress_test(NULL);
  *flag = self == NULL || has_arrived(self, partition);
  return self != NULL && self->observer != NULL ? self->observer->answer(self->observer, partition, *flag)
                                                : MPI_SUCCESS;
}
