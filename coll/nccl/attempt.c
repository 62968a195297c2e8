#include "coll/nccl/attempt.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gpu/gate.h"
#include "gpu/gpu.h"
#include "runtime/base/error.h"
#include "runtime/base/settings.h"
#include "runtime/base/trace.h"

enum { ARGUMENTS, CLIQUE_KEYS, FIRST_SUMS, ID_WORDS = sizeof(hy_nccl_id) / sizeof(uint64_t) };

/* The right to launch. It is tried and never awaited, and an attempt launches only if it has every rank's.
 * So no two kernels of ours are ever launched in different orders on different ranks. */
static bool token_taken;
/* After a failure, NCCL is not tried again. */
static char failure[256];

bool hy_attempt_in_flight(void) { return token_taken; }

static int64_t bytes_moved(const hy_attempt *self) {
  return hy_max(self->translation.sent.bytes, self->translation.received.bytes);
}

void hy_attempt_trace(const hy_attempt *self, hy_refusal refusal) {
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
      [HY_REFUSAL_ABSENT] = "a rank has no GPU driver, has other NCCL settings or is of another job",
  };
  const char *reason = refusal == HY_REFUSAL_FAILED && failure[0] != '\0' ? failure : reasons[refusal];
  if (refusal == HY_REFUSAL_NONE || self->collective->schedule.devices != 0)
    hy_trace(refusal == HY_REFUSAL_NONE ? HY_PATH_NCCL : HY_PATH_NO_OFFLOAD, -1, bytes_moved(self), reason);
}

static void release_helper(void *unused) {
  (void)unused;
  hy_helper_release();
}

/* Without a helper thread the collective still ends, inside the application's MPI calls. */
void hy_attempt_keep_going(hy_attempt *self) {
  if (self->has_helper || self->rehearsal || self->collective->blocking || hy_helper_acquire() != MPI_SUCCESS)
    return;
  self->has_helper = true;
  hy_schedule_own(&self->collective->schedule, release_helper, NULL);
}

static int end(hy_attempt *self, hy_refusal refusal) {
  if (self->scratch.base != NULL) hy_gpu_scratch_release(&self->scratch);
  self->scratch.base = NULL;
  if (self->has_token) token_taken = self->has_token = false;
  self->ended(self, refusal);
  return MPI_SUCCESS;
}

/* An error here is no error of the collective's, until the stage that follows makes it one. */
static void on_nccl_done(hy_completion *completion, int err) {
  hy_attempt *self = HY_CONTAINER(completion, hy_attempt, nccl_done);
  self->nccl_outcome = err;
  self->schedule->step_done.run(&self->schedule->step_done, MPI_SUCCESS);
}

static int continue_with(hy_attempt *self, int started, hy_step_callback *next) {
  self->nccl_outcome = started;
  hy_step_call(self->schedule, next, self);
  return started == HY_PENDING ? HY_PENDING : MPI_SUCCESS;
}

static void note_failure(hy_attempt *self, bool others_wait) {
  hy_error_cause(self->nccl_outcome, failure, sizeof failure);
  if (others_wait && !hy_nccl_broken_by_peer(self->clique->nccl))
    hy_clique_announce_failure(self->clique, self->schedule->comm->group);
}

static int vote(hy_attempt *self, int sum_count, hy_step_callback *next) {
  hy_plan_vote(self->schedule, self->collective->team, self->ballot, sum_count);
  hy_step_call(self->schedule, next, self);
  return MPI_SUCCESS;
}

/* The launch. */

static int finish(hy_schedule *schedule, void *argument) {
  (void)schedule;
  return end(argument, HY_REFUSAL_NONE);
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
  if (self->rehearsal) return end(self, HY_REFUSAL_NONE);
  self->schedule->shares_outcome = true;
  hy_translation_plan_packing(&self->translation, self->schedule, &self->scratch);
  hy_step_call(self->schedule, launch, self);
  return MPI_SUCCESS;
}

/* Starting NCCL. */

static int give_up(hy_attempt *self) {
  if (self->clique->nccl != NULL) hy_nccl_break(self->clique->nccl);
  hy_clique_close(self->clique);
  return end(self, self->ballot->refusal);
}

static int after_joining(hy_schedule *schedule, void *argument) {
  (void)schedule;
  hy_attempt *self = argument;
  return self->ballot->refusal != HY_REFUSAL_NONE ? give_up(self) : pack(self);
}

static int report_joining(hy_schedule *schedule, void *argument) {
  hy_attempt *self = argument;
  self->ballot = hy_ballot_create(schedule, 0);
  if (self->nccl_outcome != MPI_SUCCESS) {
    note_failure(self, true);
    self->ballot->refusal = HY_REFUSAL_FAILED;
  }
  return vote(self, 0, after_joining);
}

static int join(hy_schedule *schedule, void *argument) {
  (void)schedule;
  hy_attempt *self = argument;
  if (self->ballot->refusal != HY_REFUSAL_NONE) return give_up(self);
  const hy_team *team = self->collective->team;
  const hy_nccl_id *id = (const hy_nccl_id *)self->ballot->sums;
  return continue_with(self, hy_nccl_join(self->clique->nccl, id, team->rank, team->size, &self->nccl_done),
                       report_joining);
}

static int report_loading(hy_schedule *schedule, void *argument) {
  (void)schedule;
  hy_attempt *self = argument;
  if (self->nccl_outcome != MPI_SUCCESS) {
    note_failure(self, false);
    self->ballot->refusal = HY_REFUSAL_FAILED;
  }
  return vote(self, ID_WORDS, join);
}

/* The first rank's ballot carries the id, to which the others add nothing. */
static int load(hy_attempt *self) {
  hy_schedule *schedule = self->schedule;
  hy_attempt_keep_going(self);
  self->ballot = hy_ballot_create(schedule, ID_WORDS);
  hy_nccl_id *id = self->collective->team->rank == 0 ? (hy_nccl_id *)self->ballot->sums : NULL;
  int started = hy_clique_open(self->clique, self->device, hy_hash(schedule->context, schedule->tag));
  if (started == MPI_SUCCESS) started = hy_nccl_load(self->clique->nccl, id, &self->nccl_done);
  return continue_with(self, started, report_loading);
}

static int compare_words(const void *a, const void *b) { return memcmp(a, b, sizeof(uint64_t)); }

static int compare_gpus(hy_schedule *schedule, void *argument) {
  hy_attempt *self = argument;
  uint64_t *gpus = self->ballot->sums;
  qsort(gpus, schedule->comm->size, sizeof *gpus, compare_words);
  for (int i = 1; i < schedule->comm->size; i++)
    if (gpus[i] == gpus[i - 1]) return end(self, HY_REFUSAL_SHARED_GPU);
  return load(self);
}

static int list_gpus(hy_attempt *self) {
  const hy_team *team = self->collective->team;
  uint64_t halves[2];
  memcpy(halves, hy_gpu_uuid_of(self->device), sizeof halves);
  self->ballot = hy_ballot_create(self->schedule, team->size);
  self->ballot->sums[team->rank] = hy_hash(halves[0], halves[1]);
  return vote(self, team->size, compare_gpus);
}

/* The vote. */

static int follow_vote(hy_schedule *schedule, void *argument) {
  (void)schedule;
  hy_attempt *self = argument;
  const hy_ballot *result = self->ballot;
  hy_refusal refusal = result->refusal;
  if (result->bytes < self->least_bytes) refusal = hy_max(refusal, HY_REFUSAL_SHORT);
  if (result->sums[ARGUMENTS] != 0) refusal = hy_max(refusal, HY_REFUSAL_MISMATCH);
  if (refusal != HY_REFUSAL_NONE) return end(self, refusal);
  if (result->sums[CLIQUE_KEYS] == 0 && self->clique->key != 0) return pack(self);
  return self->forced ? load(self) : list_gpus(self);
}

/* A rank that moves nothing still needs a GPU, to be a member of the clique. */
static int choose_device(const hy_attempt *self) {
  uint64_t devices = self->collective->schedule.devices;
  if (self->translation.on_host || (devices & (devices - 1)) != 0) return -1;
  if (devices != 0) return __builtin_ctzll(devices);
  return self->clique->nccl != NULL ? self->clique->device : hy_gpu_current();
}

static hy_refusal judge(hy_attempt *self) {
  const hy_clique *clique = self->clique;
  if (failure[0] != '\0' || (clique->nccl != NULL && hy_nccl_broken_by_peer(clique->nccl)))
    return HY_REFUSAL_FAILED;
  if (self->device < 0 || self->schedule->err != MPI_SUCCESS) return HY_REFUSAL_BUFFERS;
  if (!self->forced && hy_nccl_used_by_application()) return HY_REFUSAL_APPLICATION;
  if (clique->nccl != NULL && clique->device != self->device) return HY_REFUSAL_OTHER_GPU;
  /* NCCL may wait for the whole GPU, and so for a stream that is held until this collective has ended. */
  if (hy_gated_streams_exist()) return HY_REFUSAL_STREAMS;
  if (token_taken) return HY_REFUSAL_BUSY;
  if (clique->nccl == NULL && hy_nccl_count() >= hy_settings.nccl_communicators) return HY_REFUSAL_LIMIT;
  int64_t scratch_bytes = self->rehearsal ? 0 : self->translation.scratch_bytes;
  if (scratch_bytes > 0 && hy_gpu_scratch_acquire(self->device, scratch_bytes, &self->scratch) != MPI_SUCCESS)
    return HY_REFUSAL_MEMORY;
  token_taken = self->has_token = true;
  return HY_REFUSAL_NONE;
}

int hy_attempt_run(hy_schedule *schedule, void *argument) {
  hy_attempt *self = argument;
  self->schedule = schedule;
  self->ballot = hy_ballot_create(schedule, FIRST_SUMS);
  self->ballot->refusal = judge(self);
  /* After a yes, the other ranks' kernels may be waiting for this one's. */
  if (self->has_token && self->clique->nccl != NULL) hy_attempt_keep_going(self);
  self->ballot->bytes = bytes_moved(self);
  self->ballot->sums[ARGUMENTS] = self->translation.signature;
  self->ballot->sums[CLIQUE_KEYS] = hy_vote_term(self->collective->team, self->clique->key);
  return vote(self, FIRST_SUMS, follow_vote);
}

void hy_attempt_prepare(hy_attempt *self) {
  hy_translate(self->collective, &self->translation);
  self->device = choose_device(self);
  self->nccl_done.run = on_nccl_done;
}
