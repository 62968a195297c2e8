#include "coll/stream/pairing.h"

#include <inttypes.h>
#include <stdlib.h>

#include "coll/stream/flags.h"
#include "coll/stream/watch.h"
#include "gpu/ipc/place.h"
#include "runtime/engine/progress_thread.h"
#include "runtime/job/job.h"

/* The tags on a pair's own context. */
enum { OFFER_TAG, VERDICT_TAG, DATA_TAG };

typedef struct proposal {
  uint64_t context;
  int64_t bytes, parts;
  hy_flag_range flags; /* none if the message cannot be direct */
} proposal;

typedef struct offer {
  int64_t capacity, fits;
  hy_flag_range flags; /* none if the message cannot be direct */
  hy_gpu_place mailbox;
} offer;

struct hy_pairing {
  hy_request request;
  hy_program *program;
  hy_pairing_terms terms;
  hy_peer *peer;
  hy_transfer transfer;
  void (*next)(hy_pairing *self); /* follows the present message of the handshake */
  proposal proposal;
  offer offer;
  int64_t direct; /* the verdict */
  bool settled;

  hy_flag_range flags;
  hy_ipc_map *map;
  hy_link link; /* in `unmapped` */
  hy_mailbox mailbox;
  hy_watch watch;
  hy_buffer relayed;
};

static hy_envelope own_envelope(const hy_pairing *self, int tag) {
  return (hy_envelope){self->proposal.context, 0, tag};
}

static void on_exchanged(hy_completion *done, int err) {
  hy_pairing *self = HY_CONTAINER(done, hy_pairing, transfer.done);
  if (err != MPI_SUCCESS) hy_fatal("cannot match a persistent request with rank %d", self->terms.rank);
  hy_lock_merge();
  self->next(self);
}

static void exchange(hy_pairing *self, bool sending, void *words, int64_t bytes, hy_envelope envelope,
                     void (*next)(hy_pairing *)) {
  hy_buffer data = hy_buffer_of_bytes(words, bytes);
  self->next = next;
  self->transfer.done.run = on_exchanged;
  hy_completion_follow(&self->transfer.done,
                       sending ? hy_transfer_send(&self->transfer, &data, self->peer, envelope, 0)
                               : hy_transfer_receive(&self->transfer, &data, envelope));
}

static bool is_moved_by_kernels(const hy_pairing *self) {
  return self->terms.partitioned && self->mailbox.parts > 0;
}

/* A round that this side's stream has started, and the other's has not, or whose partitions are not all sent.
 */
static hy_request *look(hy_watch *watch, uint64_t *state) {
  hy_pairing *self = HY_CONTAINER(watch, hy_pairing, watch);
  const hy_round_flags *own = self->mailbox.side.own;
  *state = __atomic_load_n(&own->round, __ATOMIC_RELAXED);
  bool unsent =
      self->terms.sending && is_moved_by_kernels(self) && __atomic_load_n(&own->sent, __ATOMIC_RELAXED) == 0;
  bool waits = *state != 0 && (unsent || __atomic_load_n(&own->started.word, __ATOMIC_RELAXED) == 0) &&
               hy_device->stream_work->is_waiting(self->program->stream->cuda);
  return waits ? &self->request : NULL;
}

static void conclude(hy_pairing *self) {
  if (self->direct) {
    self->program->has_mailbox = true;
    self->watch = (hy_watch){.look = look, .call = "MPIX_Wait_enqueue"};
    hy_watch_add(&self->watch);
    if (self->terms.sending) hy_trace(HY_PATH_CUDA_STREAM, self->peer->index, self->proposal.bytes, NULL);
  }
  self->settled = true;
  self->program->busy--;
  hy_progress_thread_release();
}

/* The receiver's flags are followed by the arrivals. */
static bool map_flags(hy_pairing *self, const hy_flag_range *theirs) {
  hy_round_side *side = &self->mailbox.side;
  if (theirs->count == 0) return false;
  side->other = hy_flags_address(self->peer, theirs, self->program->device);
  side->own = hy_flags_address(hy_peers.self, &self->flags, self->program->device);
  if (side->own == NULL || side->other == NULL) return false;
  self->mailbox.parts = (int)self->proposal.parts;
  self->mailbox.arrivals = (uint32_t *)((self->terms.sending ? side->other : side->own) + 1);
  self->mailbox.slots.slot_bytes = hy_round_up(self->proposal.bytes, 256);
  return true;
}

/* The sender's steps. */

/* Those whose mailbox lies where a mapping of freed memory is still being closed. */
static hy_link unmapped = HY_LIST_INIT(unmapped);
static void judge_offer(hy_pairing *self);

static bool judge_again(hy_poller *poller) {
  if (hy_list_empty(&unmapped)) {
    hy_poller_remove(poller);
    return false;
  }
  hy_pairing *self = HY_CONTAINER(unmapped.next, hy_pairing, link);
  hy_list_remove(&self->link);
  judge_offer(self);
  return unmapped.prev != &self->link;
}

static void judge_offer(hy_pairing *self) {
  static hy_poller poller = {.poll = judge_again, .arm = hy_poller_stay_awake};
  const char *refusal = map_flags(self, &self->offer.flags) ? NULL : "the flags cannot be mapped";
  if (refusal == NULL && self->proposal.bytes > 0)
    refusal =
        hy_gpu_place_map(&self->offer.mailbox, self->program->device, &self->map, &self->mailbox.slots.span);
  if (refusal == hy_ipc_closing) {
    hy_list_append(&unmapped, &self->link);
    hy_poller_add(&poller);
    return;
  }
  self->direct = refusal == NULL;
  if (self->offer.flags.count == 0)
    conclude(self);
  else
    exchange(self, true, &self->direct, sizeof self->direct, own_envelope(self, VERDICT_TAG), conclude);
}

static void await_offer(hy_pairing *self) {
  exchange(self, false, &self->offer, sizeof self->offer, own_envelope(self, OFFER_TAG), judge_offer);
}

static void propose(hy_pairing *self) {
  static uint64_t count;
  uint64_t name = hy_hash(hy_hash(hy_job.id, hy_job.rank), count++);
  if (self->mailbox.side.counts != NULL) hy_flags_acquire(sizeof(hy_round_flags), &self->flags);
  self->proposal = (proposal){
      hy_context_derive_beside(HY_DOMAIN_MATCHED, self->terms.comm->context, name) | HY_STREAM_INTERNAL,
      self->terms.data.bytes, self->terms.partitions, self->flags};
  exchange(self, true, &self->proposal, sizeof self->proposal, self->terms.envelope, await_offer);
}

/* The receiver's steps. */

static void await_verdict(hy_pairing *self) {
  if (self->offer.flags.count == 0)
    conclude(self);
  else
    exchange(self, false, &self->direct, sizeof self->direct, own_envelope(self, VERDICT_TAG), conclude);
}

static bool make_mailbox(hy_pairing *self) {
  hy_stream_span *slots = &self->mailbox.slots;
  if (self->mailbox.side.counts == NULL ||
      !hy_flags_acquire(sizeof(hy_round_flags) + self->proposal.parts * sizeof(uint32_t), &self->flags) ||
      !map_flags(self, &self->proposal.flags))
    return false;
  return self->proposal.bytes == 0 ||
         (hy_program_reserve(self->program, HY_AREA_DEVICE, 2 * slots->slot_bytes, &slots->span) ==
              MPI_SUCCESS &&
          hy_gpu_place_export(&slots->span, 2 * slots->slot_bytes, sizeof self->offer.mailbox,
                              &self->offer.mailbox) == NULL);
}

static void make_offer(hy_pairing *self) {
  int64_t capacity = self->offer.capacity = self->terms.data.bytes;
  self->offer.fits = self->terms.exact ? self->proposal.bytes == capacity : self->proposal.bytes <= capacity;
  if (self->offer.fits && make_mailbox(self)) self->offer.flags = self->flags;
  exchange(self, true, &self->offer, sizeof self->offer, own_envelope(self, OFFER_TAG), await_verdict);
}

/* A relayed message. */

static void on_relayed(hy_completion *done, int err) {
  hy_pairing *self = HY_CONTAINER(done, hy_pairing, transfer.done);
  if (err == MPI_SUCCESS && !self->terms.sending && hy_memory_on_device(self->relayed.memory))
    err = hy_device->stream_work->flush_remote_writes(self->relayed.memory.device);
  hy_request_complete(&self->request, err);
}

static int start(hy_request *request) {
  hy_pairing *self = (hy_pairing *)request;
  hy_envelope envelope = own_envelope(self, DATA_TAG);
  self->transfer.done.run = on_relayed;
  hy_completion_follow(&self->transfer.done,
                       self->terms.sending
                           ? hy_transfer_send(&self->transfer, &self->relayed, self->peer, envelope,
                                              self->terms.synchronous ? HY_SEND_SYNCHRONOUS : 0)
                           : hy_transfer_receive(&self->transfer, &self->relayed, envelope));
  return MPI_SUCCESS;
}

static void describe(const hy_request *request, hy_stall *about) {
  const hy_pairing *self = (const hy_pairing *)request;
  *about = self->terms.about;
  about->request = request;
  about->data = &self->terms.data;
}

static const hy_request_kind kind = {.name = "persistent", .start = start, .describe = describe};

bool hy_is_pairing(const hy_request *request) { return request->kind == &kind; }

static void destroy(hy_object *object) {
  hy_request_deinit((hy_request *)object);
  free(object);
}

/* The stream has passed its last wait, so the other side has written all that it will. */
static void close_pairing(void *pairing) {
  hy_pairing *self = pairing;
  hy_watch_remove(&self->watch);
  hy_flags_release(&self->flags);
  if (self->map != NULL) hy_device->ipc_release(self->map);
  hy_object_release(&self->request.object);
}

int hy_pairing_open(hy_program *program, const hy_pairing_terms *terms, hy_pairing **out) {
  static const hy_round_counts no_rounds;
  const hy_buffer *data = &terms->data;
  hy_peer *peer = terms->comm->peers[terms->rank];
  bool reached = hy_program_reaches(program, data->bytes > 0 ? data->memory : hy_gpu_memory(program->device));
  hy_stream_span span;
  void *counts = NULL;
  int err =
      reached && data->bytes > 0 ? hy_program_span(program, hy_buffer_span(data, 0), &span) : MPI_SUCCESS;
  if (err == MPI_SUCCESS && reached && hy_peer_is_local(peer))
    err = hy_program_upload(program, &no_rounds, sizeof no_rounds, &counts);
  /* The other side may be waiting for this one's answer while the application computes. */
  if (err == MPI_SUCCESS) err = hy_progress_thread_acquire();
  if (err != MPI_SUCCESS) return err;

  hy_pairing *self = *out = hy_allocate_or_abort(sizeof *self);
  hy_request_init(&self->request, &kind, &terms->comm->scope, destroy);
  self->program = program;
  self->terms = *terms;
  self->peer = peer;
  self->mailbox.side.counts = counts;
  hy_program_own(program, close_pairing, self);
  program->busy++;
  if (terms->sending)
    propose(self);
  else
    exchange(self, false, &self->proposal, sizeof self->proposal, terms->envelope, make_offer);
  return MPI_SUCCESS;
}

int hy_pairing_settle(hy_pairing *self) {
  hy_stall about = {.request = &self->request};
  HY_WAIT_ABOUT(&about, self->settled);
  if (self->offer.fits) return MPI_SUCCESS;
  return hy_fail(
      self->proposal.bytes > self->offer.capacity ? MPI_ERR_TRUNCATE : MPI_ERR_COUNT,
      "the message %s rank %d has %" PRId64 " bytes, and the receive that it matches takes %" PRId64,
      self->terms.sending ? "to" : "from", self->terms.rank, self->proposal.bytes, self->offer.capacity);
}

int64_t hy_pairing_bytes(const hy_pairing *self) { return self->proposal.bytes; }

const hy_mailbox *hy_pairing_mailbox(const hy_pairing *self) { return self->direct ? &self->mailbox : NULL; }

static int add_relayed(hy_pairing *self) {
  hy_buffer data = hy_buffer_range(&self->terms.data, 0, self->proposal.bytes);
  bool on_gpu = hy_transfer_has_gpudirect(self->peer, self->program->device, data.bytes);
  hy_relayed relayed = {&self->request, MPI_STATUS_IGNORE};
  int err = hy_program_stage(self->program, &data, self->terms.sending, on_gpu, NULL, &self->relayed);
  if (err == MPI_SUCCESS) HY_APPEND(hy_program_last_phase(self->program)->relayed, relayed);
  return err;
}

int hy_pairing_add(hy_pairing *self) {
  if (!self->direct) return add_relayed(self);
  hy_phase *phase = hy_program_last_phase(self->program);
  hy_round_side side = self->mailbox.side;
  bool sending = self->terms.sending, by_kernels = is_moved_by_kernels(self);
  if (self->proposal.bytes > 0 && !(by_kernels && sending)) {
    hy_stream_copy copy = {self->mailbox.slots, self->mailbox.slots, self->proposal.bytes, side.counts, NULL};
    int err =
        hy_program_span(self->program, hy_buffer_span(&self->terms.data, 0), sending ? &copy.from : &copy.to);
    if (err != MPI_SUCCESS) return err;
    HY_APPEND(*(sending ? &phase->before : &phase->after), copy);
  }
  /* The last MPIX_Pready of a round tells the receiver, in place of the sender's start. */
  hy_round_flags *partner = self->peer == hy_peers.self && !(by_kernels && !sending) ? side.other : NULL;
  if (by_kernels && sending) side.other = NULL;
  HY_APPEND(phase->sides, side);
  hy_bytes_append(&phase->partners, &partner, sizeof(hy_round_flags *));
  return MPI_SUCCESS;
}
