#include "coll/nccl/attempt.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "coll/nccl/translation.h"
#include "gpu/query.h"
#include "runtime/base/error.h"
#include "runtime/base/settings.h"
#include "runtime/base/trace.h"
#include "runtime/engine/progress_thread.h"
#include "runtime/p2p/transfer.h"

typedef struct hy_nccl_attempt {
  hy_vote *vote;
  hy_clique *clique;
  bool forced;
  int64_t least_bytes;
  hy_translation translation;
  int device; /* -1 if its buffers do not qualify */
  bool has_token, has_thread;
  hy_span scratch;
  hy_completion nccl_done;
  int nccl_outcome;
  hy_cause nccl_cause;
  /* Summed over the ranks while NCCL starts. Only the first rank puts in an id. */
  struct {
    uint64_t failures;
    hy_nccl_id id;
  } totals;
  uint64_t *gpus; /* a hash of each rank's */
} hy_attempt;

/* The right to launch. It is tried and never awaited, and an attempt launches only if it has every rank's.
 * So no two kernels of ours are ever launched in different orders on different ranks. */
static bool token_taken;
/* After a failure, NCCL is not tried again. */
static char failure[256];

bool hy_attempt_in_flight(void) { return token_taken; }

static int64_t bytes_moved(const hy_attempt *self) {
  return hy_max(self->translation.sent.bytes, self->translation.received.bytes);
}

static void trace(const hy_vote *vote, hy_nccl_refusal refusal) {
  static const char *const reasons[] = {
      [HY_REFUSAL_BUSY] = "NCCL is busy with another collective",
      [HY_REFUSAL_MEMORY] = "a GPU lacks the memory to pack the data",
      [HY_REFUSAL_LIMIT] = "a rank has reached HALYARD_NCCL_COMMUNICATORS",
      [HY_REFUSAL_STREAMS] = "a rank uses stream-ordered calls",
      [HY_REFUSAL_MISMATCH] = "the ranks' arguments do not fit together",
      [HY_REFUSAL_SHORT] = "it is below HALYARD_NCCL_MOVE_BYTES",
      [HY_REFUSAL_OTHER_GPU] = "a rank's buffers are on another GPU than before",
      [HY_REFUSAL_BUFFERS] = "a rank's buffers are not all on one GPU",
      [HY_REFUSAL_SHARED_GPU] = "ranks share a GPU",
      [HY_REFUSAL_APPLICATION] = "the application uses NCCL itself",
      [HY_REFUSAL_FAILED] = "NCCL failed on another rank",
      [HY_REFUSAL_UNAVAILABLE] = "a rank has no GPU driver, or has HALYARD_NCCL=never",
  };
  const char *reason = refusal == HY_REFUSAL_FAILED && failure[0] != '\0' ? failure : reasons[refusal];
  if (refusal == HY_REFUSAL_NONE || vote->collective->schedule.devices != 0)
    hy_trace(refusal == HY_REFUSAL_NONE ? HY_PATH_NCCL : HY_PATH_NO_OFFLOAD, -1, bytes_moved(vote->nccl),
             reason);
}

static void release_thread(void *argument) {
  ((hy_attempt *)argument)->has_thread = false;
  hy_progress_thread_release();
}

/* Lets the collective go on while the application computes, from now until its request is freed. Without a
 * progress thread it still ends, inside the application's MPI calls. */
static void keep_going(hy_attempt *self) {
  hy_collective *collective = self->vote->collective;
  if (self->has_thread || collective->blocking || hy_progress_thread_acquire() != MPI_SUCCESS) return;
  self->has_thread = true;
  hy_schedule_own(&collective->schedule, release_thread, self);
}

void hy_attempt_withdraw(hy_vote *vote) {
  hy_attempt *self = vote->nccl;
  if (self->scratch.base != NULL) hy_device->scratch_release(&self->scratch);
  self->scratch.base = NULL;
  if (self->has_token) token_taken = self->has_token = false;
}

/* A rank with host memory alone has no attempt. */
static int end(hy_vote *vote, hy_nccl_refusal refusal) {
  if (vote->nccl != NULL) hy_attempt_withdraw(vote);
  if (vote->nccl != NULL && (!vote->rehearsal || refusal > HY_REFUSAL_BUSY)) trace(vote, refusal);
  if (refusal == HY_REFUSAL_NONE)
    hy_vote_accept(vote);
  else if (refusal >= HY_REFUSAL_FINAL)
    hy_vote_decline(vote, HY_DECLINE_ALWAYS);
  else
    hy_vote_decline(vote, refusal == HY_REFUSAL_BUSY ? HY_DECLINE_BUSY : HY_DECLINE_CALL);
  return MPI_SUCCESS;
}

/* This only records NCCL's error. The next step decides whether the collective fails. */
static void on_nccl_done(hy_completion *completion, int err) {
  hy_attempt *self = HY_CONTAINER(completion, hy_attempt, nccl_done);
  hy_error_note(&self->nccl_outcome, &self->nccl_cause, err);
  self->vote->schedule->step_done.run(&self->vote->schedule->step_done, MPI_SUCCESS);
}

static int continue_with(hy_attempt *self, int started, hy_step_callback *next) {
  self->nccl_outcome = MPI_SUCCESS;
  if (started != HY_PENDING) hy_error_note(&self->nccl_outcome, &self->nccl_cause, started);
  hy_step_call(self->vote->schedule, next, self);
  return started == HY_PENDING ? HY_PENDING : MPI_SUCCESS;
}

static void note_failure(hy_attempt *self, bool others_wait) {
  hy_error_cause(hy_error_recall(self->nccl_outcome, &self->nccl_cause), failure, sizeof failure);
  if (others_wait && !hy_nccl_broken_by_peer(self->clique->nccl))
    hy_clique_announce_failure(self->clique, self->vote->schedule->comm->group);
}

/* Counts the ranks whose last NCCL call failed. */
static int compare_outcomes(hy_attempt *self, bool others_wait, hy_step_callback *next) {
  self->totals.failures = self->nccl_outcome != MPI_SUCCESS;
  if (self->totals.failures != 0) note_failure(self, others_wait);
  hy_plan_totals(self->vote->schedule, self->vote->collective->team, &self->totals, sizeof self->totals);
  hy_step_call(self->vote->schedule, next, self);
  return MPI_SUCCESS;
}

/* The launch. */

static int finish(hy_schedule *schedule, void *argument) {
  (void)schedule;
  return end(((hy_attempt *)argument)->vote, HY_REFUSAL_NONE);
}

static int unpack(hy_schedule *schedule, void *argument) {
  hy_attempt *self = argument;
  token_taken = self->has_token = false;
  if (self->nccl_outcome == MPI_SUCCESS) {
    hy_translation_plan_unpacking(&self->translation, schedule, &self->scratch);
  } else {
    note_failure(self, true);
    hy_clique_close(self->clique);
  }
  hy_step_call(schedule, finish, self);
  return self->nccl_outcome;
}

static int launch(hy_schedule *schedule, void *argument) {
  hy_attempt *self = argument;
  const hy_translation *translation = &self->translation;
  int started = schedule->err;
  if (started == MPI_SUCCESS && translation->call_count > 0)
    started = hy_nccl_run(self->clique->nccl, translation->calls, translation->call_count, &self->nccl_done);
  schedule->fence = false;
  hy_translation_plan_own_blocks(translation, schedule);
  return continue_with(self, started, unpack);
}

static int pack(hy_attempt *self) {
  if (self->vote->rehearsal) return end(self->vote, HY_REFUSAL_NONE);
  self->vote->schedule->shares_outcome = true;
  hy_translation_plan_packing(&self->translation, self->vote->schedule, &self->scratch);
  hy_step_call(self->vote->schedule, launch, self);
  return MPI_SUCCESS;
}

/* Starting NCCL. */

static int give_up(hy_attempt *self) {
  if (self->clique->nccl != NULL) hy_nccl_break(self->clique->nccl);
  hy_clique_close(self->clique);
  return end(self->vote, HY_REFUSAL_FAILED);
}

static int after_joining(hy_schedule *schedule, void *argument) {
  (void)schedule;
  hy_attempt *self = argument;
  return self->totals.failures != 0 ? give_up(self) : pack(self);
}

static int report_joining(hy_schedule *schedule, void *argument) {
  (void)schedule;
  return compare_outcomes(argument, true, after_joining);
}

static int join(hy_schedule *schedule, void *argument) {
  (void)schedule;
  hy_attempt *self = argument;
  if (self->totals.failures != 0) return give_up(self);
  const hy_team *team = self->vote->collective->team;
  return continue_with(
      self, hy_nccl_join(self->clique->nccl, &self->totals.id, team->rank, team->size, &self->nccl_done),
      report_joining);
}

static int report_loading(hy_schedule *schedule, void *argument) {
  (void)schedule;
  return compare_outcomes(argument, false, join);
}

static int load(hy_schedule *schedule, void *argument) {
  hy_attempt *self = argument;
  self->totals.id = (hy_nccl_id){{0}};
  hy_nccl_id *id = schedule->comm->rank == 0 ? &self->totals.id : NULL;
  hy_transfers_start_device(schedule->comm, self->device);
  int started = hy_clique_open(self->clique, self->device, hy_hash(schedule->context, schedule->tag));
  if (started == MPI_SUCCESS) started = hy_nccl_load(self->clique->nccl, id, &self->nccl_done);
  return continue_with(self, started, report_loading);
}

/* Our kernels are loaded first, because loading them later could wait for NCCL's. */
static int start_nccl(hy_attempt *self) {
  hy_schedule *schedule = self->vote->schedule;
  keep_going(self);
  hy_step_call(schedule, load, self);
  return hy_device->load_kernels(self->device, &schedule->step_done);
}

static int compare_words(const void *a, const void *b) { return memcmp(a, b, sizeof(uint64_t)); }

static int compare_gpus(hy_schedule *schedule, void *argument) {
  hy_attempt *self = argument;
  uint64_t *gpus = self->gpus;
  qsort(gpus, schedule->comm->size, sizeof *gpus, compare_words);
  for (int i = 1; i < schedule->comm->size; i++)
    if (gpus[i] == gpus[i - 1]) return end(self->vote, HY_REFUSAL_SHARED_GPU);
  return start_nccl(self);
}

static int list_gpus(hy_attempt *self) {
  const hy_team *team = self->vote->collective->team;
  uint64_t halves[2];
  memcpy(halves, hy_device->uuid_of(self->device), sizeof halves);
  self->gpus = hy_schedule_allocate(self->vote->schedule, team->size * sizeof *self->gpus);
  self->gpus[team->rank] = hy_hash(halves[0], halves[1]);
  hy_buffers all = {hy_buffer_of_bytes(self->gpus, sizeof *self->gpus), NULL};
  hy_plan_allgather(self->vote->schedule, team, hy_buffers_at(&all, team->rank), &all);
  hy_step_call(self->vote->schedule, compare_gpus, self);
  return MPI_SUCCESS;
}

/* The vote. */

static hy_nccl_refusal gravest_refusal(const hy_ballot *total, int size) {
  hy_nccl_refusal refusal = HY_REFUSALS - 1;
  while (refusal != HY_REFUSAL_NONE && total->nccl.refusals[refusal] == 0) refusal--;
  if (total->has_driver < (uint64_t)size) refusal = HY_REFUSAL_UNAVAILABLE;
  if (total->on_host > 0) refusal = hy_max(refusal, HY_REFUSAL_BUFFERS);
  if (total->nccl.long_enough == 0) refusal = hy_max(refusal, HY_REFUSAL_SHORT);
  if (total->nccl.arguments != 0) refusal = hy_max(refusal, HY_REFUSAL_MISMATCH);
  return refusal;
}

void hy_attempt_plan(hy_vote *vote) {
  hy_attempt *self = vote->nccl;
  hy_nccl_refusal refusal = gravest_refusal(&vote->ballot, vote->collective->team->size);
  if (refusal != HY_REFUSAL_NONE)
    end(vote, refusal);
  else if (vote->ballot.nccl.clique == 0 && self->clique->key != 0)
    pack(self);
  else
    hy_schedule_note(vote->schedule, self->forced ? start_nccl(self) : list_gpus(self));
}

/* A rank that moves nothing still needs a GPU, to be a member of the clique. */
static int choose_device(const hy_attempt *self) {
  uint64_t devices = self->vote->collective->schedule.devices;
  if (self->translation.on_host || (devices & (devices - 1)) != 0) return -1;
  if (devices != 0) return __builtin_ctzll(devices);
  return self->clique->nccl != NULL ? self->clique->device : hy_gpu_current();
}

static hy_nccl_refusal judge(hy_attempt *self) {
  const hy_clique *clique = self->clique;
  if (hy_device == NULL || hy_settings.nccl == HY_NCCL_NEVER) return HY_REFUSAL_UNAVAILABLE;
  if (failure[0] != '\0' || (clique->nccl != NULL && hy_nccl_broken_by_peer(clique->nccl)))
    return HY_REFUSAL_FAILED;
  if (self->device < 0) return HY_REFUSAL_BUFFERS;
  if (!self->forced && hy_nccl_used_by_application()) return HY_REFUSAL_APPLICATION;
  if (clique->nccl != NULL && clique->device != self->device) return HY_REFUSAL_OTHER_GPU;
  /* NCCL may wait for the whole GPU, and so for a stream that is held until this collective has ended. */
  if (hy_device->has_user_streams()) return HY_REFUSAL_STREAMS;
  if (token_taken) return HY_REFUSAL_BUSY;
  if (clique->nccl == NULL && hy_nccl_count() >= hy_settings.nccl_communicators) return HY_REFUSAL_LIMIT;
  int64_t scratch_bytes = self->vote->rehearsal ? 0 : self->translation.scratch_bytes;
  if (scratch_bytes > 0 &&
      hy_device->scratch_acquire(self->device, scratch_bytes, &self->scratch) != MPI_SUCCESS)
    return HY_REFUSAL_MEMORY;
  token_taken = self->has_token = true;
  return HY_REFUSAL_NONE;
}

void hy_attempt_cast(hy_vote *vote) {
  hy_attempt *self = vote->nccl;
  vote->ballot.nccl.refusals[judge(self)] = 1;
  /* After a yes, the other ranks' kernels may be waiting for this one's. */
  if (self->has_token && self->clique->nccl != NULL) keep_going(self);
  vote->ballot.nccl.long_enough = bytes_moved(self) >= self->least_bytes;
  vote->ballot.nccl.arguments = self->translation.signature;
  vote->ballot.nccl.clique = hy_vote_term(vote->collective->team, self->clique->key);
}

void hy_attempt_prepare(hy_vote *vote, hy_clique *clique, bool forced, int64_t least_bytes) {
  hy_attempt *self = vote->nccl = hy_schedule_allocate(&vote->collective->schedule, sizeof *self);
  *self = (hy_attempt){vote, clique, forced, least_bytes, .nccl_done = {on_nccl_done}};
  hy_translate(vote->collective, &self->translation);
  self->device = choose_device(self);
  if (!vote->collective->persistent && self->device >= 0 && (forced || clique->nccl != NULL))
    keep_going(self);
}
