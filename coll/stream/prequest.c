#include "coll/stream/prequest.h"

#include <mpi-ext.h>
#include <stdlib.h>
#include <string.h>

#include "coll/stream/descriptor.h"
#include "coll/stream/matched.h"
#include "coll/stream/stream.h"
#include "coll/stream/watch.h"
#include "runtime/engine/progress_thread.h"
#include "runtime/object/errors/errhandler.h"

/* In pinned memory. With a mailbox, only the news counts. */
typedef struct words {
  struct halyard_prequest_news news;
  hy_round_counts rounds;
  int64_t rest;   /* the bytes that the last copy of a receive is to make */
  uint32_t ended; /* what a stream stores in `rounds.waits` after that copy */
  uint32_t marks[];
} words;

struct hy_prequest {
  hy_partition_observer observer; /* its `landing` is the packed data of a send too */
  hy_partitioned *request;        /* NULL once that is gone */
  hy_program *program;
  bool owns_program;
  const hy_mailbox *mailbox;
  words *words;
  hy_watch watch;
  hy_link link; /* among the sends whose marks the engine polls */
  bool in_round, polled, left_to_stream;

  MPIX_Prequest handle; /* NULL until the first is made */
  hy_request *users;    /* the request as the user knows it; a reference for each handle */
  int handles;
  hy_link handle_link;
};

static hy_link sending = HY_LIST_INIT(sending), handed_out = HY_LIST_INIT(handed_out);

static bool poll_marks(hy_poller *self);
static hy_poller poller = {.poll = poll_marks, .arm = hy_poller_stay_awake};

/* Both orderings pair with the fences in mpi-ext.h. */
static uint32_t load(const uint32_t *word) { return __atomic_load_n(word, __ATOMIC_ACQUIRE); }
static void store(uint32_t *word, uint32_t value) { __atomic_store_n(word, value, __ATOMIC_RELEASE); }

static int take_fault(hy_prequest *self) {
  uint64_t *word = &self->words->news.fault, fault = __atomic_load_n(word, __ATOMIC_RELAXED);
  if (HY_LIKELY(fault == 0)) return MPI_SUCCESS;
  __atomic_store_n(word, 0, __ATOMIC_RELAXED);
  int partition = (int)(uint32_t)fault;
  const char *call = self->request->sending ? "MPIX_Pready" : "MPIX_Parrived";
  switch (fault >> 32) {
    case HALYARD_FAULT_RANGE:
      return hy_fail(MPI_ERR_ARG, "a kernel passed partition %d to %s, and the request has %d", partition,
                     call, self->request->partitions);
    case HALYARD_FAULT_REPEATED:
      return hy_fail(MPI_ERR_ARG, "a kernel marked partition %d ready twice", partition);
    case HALYARD_FAULT_INACTIVE:
      return hy_fail(MPI_ERR_REQUEST, "a kernel called %s on a request that had not been started", call);
    default:
      return hy_fail(MPI_ERR_REQUEST, "a kernel called %s",
                     self->request->sending ? "MPIX_Parrived on a send" : "MPIX_Pready on a receive");
  }
}

static void stop_polling(hy_prequest *self) {
  if (self->polled) hy_list_remove(&self->link);
  self->polled = false;
  if (hy_list_empty(&sending)) hy_poller_remove(&poller);
}

/* After a fault some partition may never be marked. So the rest go empty, and both sides end with an error.
 */
static bool send_marked(hy_prequest *self) {
  hy_partitioned *request = self->request;
  bool failed = __atomic_load_n(&self->words->news.fault, __ATOMIC_ACQUIRE) != 0, moved = false;
  for (int i = 0; i < request->partitions && !request->request.done; i++) {
    bool marked = load(&self->words->marks[i]) == self->words->rounds.starts;
    if (marked || failed) moved |= hy_partitioned_send(request, i, marked ? &self->observer.landing : NULL);
  }
  return moved;
}

static bool poll_marks(hy_poller *self) {
  (void)self;
  bool moved = false;
  HY_LIST_EACH (link, &sending) {
    hy_prequest *prequest = HY_CONTAINER(link, hy_prequest, link);
    moved |= send_marked(prequest);
    if (prequest->request->request.done) stop_polling(prequest);
  }
  return moved;
}

static void forget_request(hy_partition_observer *observer);

/* Once its handles are gone, and no stream or graph has its copies, the request is an ordinary one again. */
static int start_round(hy_partition_observer *observer) {
  hy_prequest *self = (hy_prequest *)observer;
  hy_lock_merge();
  if (self->owns_program && self->handles == 0 && hy_program_is_unused(self->program)) {
    self->request->observer = NULL;
    forget_request(observer);
    return MPI_SUCCESS;
  }
  int err = take_fault(self);
  if (err == MPI_SUCCESS) err = hy_progress_thread_acquire();
  if (err != MPI_SUCCESS) return err;
  hy_device->stream_work->count_remote_wait(true);
  self->in_round = true;
  self->left_to_stream = false;
  store(&self->words->rounds.starts, self->words->rounds.starts + 1);
  self->polled = self->request->sending;
  if (!self->polled) return MPI_SUCCESS;
  hy_list_append(&sending, &self->link);
  hy_poller_add(&poller);
  return MPI_SUCCESS;
}

static void end_round(hy_prequest *self) {
  if (!self->in_round) return;
  self->in_round = false;
  stop_polling(self);
  self->words->ended = self->words->rounds.starts;
  if (!self->left_to_stream || hy_bytes_size(&hy_program_last_phase(self->program)->ends) == 0)
    store(&self->words->rounds.waits, self->words->ended);
  hy_device->stream_work->count_remote_wait(false);
  hy_progress_thread_release();
}

static int note_arrival(hy_partition_observer *observer, int part) {
  hy_prequest *self = (hy_prequest *)observer;
  hy_memory memory = observer->landing.memory;
  int err =
      hy_memory_on_device(memory) ? hy_device->stream_work->flush_remote_writes(memory.device) : MPI_SUCCESS;
  store(&self->words->marks[part], self->words->rounds.starts);
  return err;
}

static bool is_staged(const hy_prequest *self) {
  return self->observer.landing.address != self->request->data.address;
}

static int64_t sent_bytes(const hy_partitioned *request) {
  return hy_min(request->plan.parts * request->plan.part_bytes, request->data.bytes);
}

static int answer_host(hy_partition_observer *observer, int partition, bool arrived) {
  hy_prequest *self = (hy_prequest *)observer;
  const hy_partitioned *request = self->request;
  hy_lock_merge();
  int64_t bytes = request->data.bytes / request->partitions, offset = partition * bytes;
  int err = take_fault(self);
  if (err != MPI_SUCCESS || !arrived || !self->in_round || !is_staged(self) || offset >= sent_bytes(request))
    return err;
  hy_span to = hy_buffer_span(&request->data, offset), from = hy_buffer_span(&observer->landing, offset);
  return hy_copy_now(&to, &from, hy_min(bytes, sent_bytes(request) - offset));
}

/* Unless kernels have taken all partitions, all are copied. Doing that twice does no harm. */
static int finish_round(hy_partition_observer *observer, bool last) {
  hy_prequest *self = (hy_prequest *)observer;
  hy_lock_merge();
  bool taken = load(&self->words->news.complete) == self->words->rounds.starts;
  self->words->rest = taken || !self->in_round ? 0 : sent_bytes(self->request);
  int err = self->left_to_stream
                ? MPI_SUCCESS
                : hy_program_copy_now(self->program, &hy_program_last_phase(self->program)->after);
  end_round(self);
  return err != MPI_SUCCESS || !last ? err : take_fault(self);
}

void hy_prequest_leave_to_stream(hy_prequest *self) {
  self->left_to_stream = true;
  if (!self->in_round) self->words->rest = 0;
}

static void forget_request(hy_partition_observer *observer) {
  hy_prequest *self = (hy_prequest *)observer;
  hy_lock_merge();
  hy_watch_remove(&self->watch);
  end_round(self);
  self->request = NULL;
  if (self->owns_program) hy_program_retire(self->program);
}

static void destroy(void *prequest) {
  hy_prequest *self = prequest;
  hy_watch_remove(&self->watch);
  end_round(self);
  if (self->request != NULL) self->request->observer = NULL;
  free(self);
}

/* A kernel has asked for a partition in this round, and some are missing. */
static hy_request *look(hy_watch *watch, uint64_t *state) {
  hy_prequest *self = HY_CONTAINER(watch, hy_prequest, watch);
  const hy_mailbox *mailbox = self->mailbox;
  uint32_t round = mailbox != NULL  ? load(&mailbox->side.own->round)
                   : self->in_round ? self->words->rounds.starts
                                    : 0;
  if (round == 0 || load(&self->words->news.polled) != round) return NULL;
  const uint32_t *marks = mailbox != NULL ? mailbox->arrivals : self->words->marks;
  uint32_t missing = 0;
  for (int i = 0; i < self->request->plan.parts; i++) missing += (int32_t)(load(&marks[i]) - round) < 0;
  *state = (uint64_t)round << 32 | missing;
  return missing > 0 ? &self->request->request : NULL;
}

/* MPIX_Parrived says yes once the round has ended, so a stream ends it only after it has made the last copy.
 */
static int add_end(hy_prequest *self, hy_memory memory, uint32_t *waits, uint32_t *round) {
  hy_span to = {.base = (char *)waits, .memory = memory}, from = {.base = (char *)round, .memory = memory};
  return hy_program_add_copy(self->program, &hy_program_last_phase(self->program)->ends, to, from,
                             sizeof *waits, NULL);
}

/* Chooses what the engine sends or receives in place of the buffer. */
static int stage(hy_prequest *self) {
  const hy_partitioned *request = self->request;
  const hy_buffer *data = &request->data;
  hy_buffer *landing = &self->observer.landing;
  *landing = *data;
  landing->ordered = true;
  if (request->rank == MPI_PROC_NULL || !hy_memory_on_device(data->memory)) return MPI_SUCCESS;
  const hy_peer *peer = ((const hy_comm *)request->request.scope)->peers[request->rank];
  bool fits = request->plan.whole && request->plan.parts * request->plan.part_bytes <= data->bytes;
  bool on_gpu = (request->sending || fits) &&
                hy_transfer_has_gpudirect(peer, self->program->device, request->plan.part_bytes);
  int err = hy_program_stage(self->program, data, request->sending, on_gpu, &self->words->rest, landing);
  hy_bytes_free(&hy_program_last_phase(self->program)->before); /* kernels make that copy */
  if (err != MPI_SUCCESS || request->sending || !is_staged(self)) return err;
  return add_end(self, (hy_memory){.kind = HY_MEMORY_STAGING}, &self->words->rounds.waits,
                 &self->words->ended);
}

int hy_prequest_attach(hy_partitioned *request, hy_program *program, const hy_mailbox *mailbox,
                       hy_prequest **out) {
  if (hy_memory_on_device(request->data.memory) && !hy_program_reaches(program, request->data.memory))
    return hy_fail(MPI_ERR_BUFFER,
                   "the buffer is on GPU %d, where the communicator's stream cannot run Halyard's kernels",
                   request->data.memory.device);
  hy_stall about = {.request = &request->request};
  HY_WAIT_ABOUT(&about, request->planned);
  hy_span memory;
  size_t bytes = sizeof(words) + request->plan.parts * sizeof(uint32_t);
  int err = hy_program_reserve(program, HY_AREA_PINNED, (int64_t)bytes, &memory);
  if (err != MPI_SUCCESS) return err;

  hy_prequest *self = hy_allocate_or_abort(sizeof *self);
  *self = (hy_prequest){.observer = {.start = start_round,
                                     .arrived = note_arrival,
                                     .answer = answer_host,
                                     .query = finish_round,
                                     .destroy = forget_request},
                        .request = request,
                        .program = program,
                        .mailbox = mailbox,
                        .words = memset(memory.base, 0, bytes),
                        .watch = {.look = look, .call = "MPIX_Parrived"}};
  err = mailbox == NULL ? stage(self)
                        : add_end(self, hy_gpu_memory(program->device), &mailbox->side.counts->waits,
                                  &mailbox->side.counts->starts);
  if (err != MPI_SUCCESS) {
    free(self);
    return err;
  }
  hy_program_own(program, destroy, self);
  request->observer = &self->observer;
  if (!request->sending) hy_watch_add(&self->watch);
  *out = self;
  return MPI_SUCCESS;
}

hy_prequest *hy_prequest_of(hy_request *request) {
  const hy_partitioned *partitioned = hy_partitioned_of(request);
  return partitioned != NULL ? (hy_prequest *)partitioned->observer : NULL;
}

hy_program *hy_prequest_program(const hy_prequest *self) { return self->program; }

int hy_prequest_check(hy_prequest *self, bool starting) {
  if (starting && !self->owns_program && self->request->sending && self->request->partitions > 0 &&
      self->handles == 0)
    return hy_fail(MPI_ERR_REQUEST,
                   "only kernels can mark the partitions of a send that was made under " HY_MATCH_ONCE_HINT
                   ": call MPIX_Prequest_create first");
  /* The fault must end the engine's round before it is taken. */
  uint64_t fault = __atomic_load_n(&self->words->news.fault, __ATOMIC_RELAXED);
  if (fault != 0 && self->polled) send_marked(self);
  return fault != 0 ? take_fault(self) : MPI_SUCCESS;
}

static int make_handle(hy_prequest *self) {
  const hy_partitioned *request = self->request;
  const hy_mailbox *mailbox = self->mailbox;
  struct MPIX_ABI_Prequest fields = {.sending = request->sending,
                                     .partitions = request->partitions,
                                     .partition_bytes = request->data.bytes / hy_max(request->partitions, 1),
                                     .parts = request->plan.parts,
                                     .part_bytes = request->plan.part_bytes,
                                     .rounds = &self->words->rounds.starts,
                                     .marks = self->words->marks,
                                     .news = &self->words->news};
  if (mailbox != NULL) {
    fields.staging = mailbox->slots.span.base != NULL ? hy_span_address(&mailbox->slots.span) : NULL;
    fields.slot_bytes = mailbox->slots.slot_bytes;
    fields.rounds = &mailbox->side.counts->starts;
    fields.marks = mailbox->arrivals;
    fields.signal = request->sending ? mailbox->side.other->started.bytes : NULL;
    fields.sent = request->sending ? &mailbox->side.own->sent : NULL;
  } else if (is_staged(self)) {
    fields.staging = self->observer.landing.address;
  }
  return hy_descriptor_upload(self->program, &fields, &request->data, &self->handle);
}

static int attach_alone(hy_partitioned *request, hy_prequest **out) {
  const hy_comm *comm = (const hy_comm *)request->request.scope;
  hy_stream *stream = hy_stream_find(&comm->scope);
  int device = hy_memory_on_device(request->data.memory) ? request->data.memory.device : hy_device->current();
  if (device < 0 && stream == NULL)
    return hy_fail(MPI_ERR_OTHER, "the buffer is not in device memory, and this thread has not chosen a GPU");
  if (stream == NULL) hy_transfers_start_device(comm, device);
  hy_program *program = hy_program_create(stream, device, false);
  int err = hy_prequest_attach(request, program, NULL, out);
  if (err != MPI_SUCCESS) {
    hy_program_retire(program);
    return err;
  }
  (*out)->owns_program = true;
  return MPI_SUCCESS;
}

static int find_or_attach(hy_request *request, hy_prequest **out) {
  hy_matched *matched = hy_matched_of(request);
  hy_partitioned *ordinary = hy_partitioned_of(request);
  if (ordinary == NULL && (matched == NULL || matched->partitioned == NULL))
    return hy_fail(MPI_ERR_REQUEST, "request is not a partitioned send or receive");
  if (request->active) return hy_fail(MPI_ERR_REQUEST, "request is active");
  if (hy_device == NULL) return hy_fail(MPI_ERR_UNSUPPORTED_OPERATION, "this process has no GPU");
  if (ordinary != NULL) {
    *out = hy_prequest_of(request);
    return *out != NULL ? MPI_SUCCESS : attach_alone(ordinary, out);
  }
  int err = hy_matched_settle(matched);
  *out = matched->prequest;
  return err;
}

int hy_prequest_create(hy_request *request, MPIX_Prequest *out) {
  hy_prequest *self = NULL;
  hy_lock_merge();
  int err = find_or_attach(request, &self);
  if (err == MPI_SUCCESS) err = hy_program_set_up(self->program);
  if (err == MPI_SUCCESS && self->handle == NULL) err = make_handle(self);
  if (err != MPI_SUCCESS) return err;
  self->users = request;
  hy_object_acquire(&request->object);
  if (self->handles++ == 0) hy_list_append(&handed_out, &self->handle_link);
  *out = self->handle;
  return MPI_SUCCESS;
}

int hy_prequest_free(MPIX_Prequest *handle) {
  HY_LIST_EACH (link, &handed_out) {
    hy_prequest *self = HY_CONTAINER(link, hy_prequest, handle_link);
    if (self->handle != *handle) continue;
    int err = hy_prequest_check(self, false);
    if (err != MPI_SUCCESS) hy_error_blame(self->users->scope);
    if (--self->handles == 0) hy_list_remove(link);
    hy_object_release(&self->users->object);
    *handle = MPIX_PREQUEST_NULL;
    return err;
  }
  return hy_fail(MPI_ERR_ARG, "prequest is %p, which is no MPIX_Prequest", (void *)*handle);
}
