/* NCCL as a provider: which collectives suit it, by the settings and the communicator's hint. */
#include "coll/nccl/offload.h"

#include <stdlib.h>
#include <string.h>

#include "coll/nccl/attempt.h"
#include "runtime/base/error.h"
#include "runtime/base/settings.h"
#include "runtime/job/job.h"
#include "runtime/object/kinds/info.h"

static const char RULES_KEY[] = "nccl";

/* The settings of the job's first rank. All ranks must agree on when to vote, so all go by these. */
static struct { int64_t mode, move_bytes, reduce_bytes; } rules;

typedef struct comm_state {
  hy_extension extension;
  int mode;
  hy_clique *clique; /* NULL until the first attempt */
} comm_state;

static void destroy_state(hy_extension *extension) {
  comm_state *state = (comm_state *)extension;
  if (state->clique != NULL) hy_clique_release(state->clique);
  free(state);
}

static comm_state *state_of(hy_comm *comm) {
  if (HY_LIKELY(comm->extensions[HY_COMM_NCCL] != NULL)) return (comm_state *)comm->extensions[HY_COMM_NCCL];
  comm_state *state = hy_allocate_or_abort(sizeof *state);
  *state = (comm_state){{destroy_state}, (int)rules.mode, NULL};
  if (rules.mode != HY_NCCL_NEVER && hy_info_find(comm->hints, HY_NCCL_HINT) != NULL)
    state->mode = hy_info_flag(comm->hints, HY_NCCL_HINT, false) ? HY_NCCL_ALWAYS : HY_NCCL_NEVER;
  comm->extensions[HY_COMM_NCCL] = &state->extension;
  return state;
}

/* NCCL's order of summation is its own, and so is its treatment of NaN and of the two zeros. */
static bool reduction_suits(const hy_collective *call, bool forced) {
  const hy_reduction *reduction = &call->reduction;
  if (call->kind >= HY_COLL_SCAN || reduction->op->code == HY_OP_USER) return false;
  hy_number number = reduction->in.type->basic->number;
  bool exact = number < HY_NUMBER_F16;
  return (forced || (exact && reduction->in.bytes >= rules.reduce_bytes)) &&
         hy_nccl_can_reduce(reduction->op->code, number);
}

/* Where blocks differ in size, only the vote can tell whether some rank moves enough. */
static bool movement_suits(const hy_collective *call, bool forced) {
  if (forced || !call->schedule.exact) return true;
  int64_t blocks = call->kind == HY_COLL_BCAST ? 1 : call->team->size;
  return call->common_bytes * blocks >= rules.move_bytes;
}

/* A persistent request that may not wait when it is made belongs to a stream-ordered call. */
static hy_suitability suits(const hy_collective *call) {
  if (call->kind == HY_COLL_BARRIER || hy_collective_is_empty(call) || (call->persistent && !call->may_wait))
    return HY_UNSUITED;
  int mode = state_of(call->schedule.comm)->mode;
  bool forced = mode == HY_NCCL_ALWAYS;
  if (mode == HY_NCCL_NEVER ||
      !(hy_coll_reduces(call->kind) ? reduction_suits : movement_suits)(call, forced))
    return HY_UNSUITED;
  return forced ? HY_SUITED_ALWAYS : HY_SUITED;
}

static void prepare(hy_vote *vote) {
  const hy_schedule *schedule = &vote->collective->schedule;
  comm_state *state = state_of(schedule->comm);
  bool forced = state->mode == HY_NCCL_ALWAYS;
  if (state->clique == NULL) state->clique = hy_clique_acquire(schedule->comm->group);
  hy_attempt_prepare(vote, state->clique, forced, forced || schedule->exact ? 0 : rules.move_bytes);
}

const hy_provider hy_nccl_provider = {suits,           hy_attempt_plan,     prepare,
                                      hy_attempt_cast, hy_attempt_withdraw, .rehearses = true};

int hy_nccl_offload_start(void) {
  hy_cliques_start();
  rules.mode = hy_settings.nccl;
  rules.move_bytes = hy_settings.nccl_move_bytes;
  rules.reduce_bytes = hy_settings.nccl_reduce_bytes;
  return hy_job.rank == 0 && hy_job.size > 1 ? hy_job_put_for_start(RULES_KEY, &rules, sizeof rules)
                                             : MPI_SUCCESS;
}

int hy_nccl_offload_read_rules(void) {
  if (hy_job.rank == 0) return MPI_SUCCESS;
  void *published = NULL;
  size_t bytes = 0;
  int err = hy_job_get(0, RULES_KEY, &published, &bytes);
  if (err == MPI_SUCCESS) memcpy(&rules, published, hy_min(bytes, sizeof rules));
  free(published);
  return err;
}

void hy_nccl_offload_stop(void) {
  if (hy_attempt_in_flight()) return;
  hy_cliques_close();
  hy_nccl_await_destruction();
}
