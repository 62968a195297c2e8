#include "coll/nccl/vote.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/base/error.h"
#include "runtime/job/job.h"

#define KEY "nccl"
enum { FAN_OUT = 8 };
enum { UNASKED, VOTER, ABSENT };

static uint64_t own_rules;
static uint8_t *standings; /* by world rank */

int hy_vote_enrol(uint64_t rules) {
  own_rules = rules;
  standings = calloc(hy_job.size, sizeof *standings);
  return standings != NULL ? hy_job_put(KEY, &rules, sizeof rules)
                           : hy_fail_memory("the list of ranks that may use NCCL");
}

static bool votes(const hy_peer *peer) {
  if (peer->job != hy_job.id) return false;
  uint8_t *standing = &standings[peer->world_rank];
  if (HY_UNLIKELY(*standing == UNASKED)) {
    void *rules = NULL;
    size_t bytes = 0;
    bool found = hy_job_get(peer->world_rank, KEY, &rules, &bytes) == MPI_SUCCESS;
    *standing = found && bytes == sizeof own_rules && memcmp(rules, &own_rules, bytes) == 0 ? VOTER : ABSENT;
    free(rules);
  }
  return *standing == VOTER;
}

static size_t ballot_bytes(int sum_count) { return sizeof(hy_ballot) + sum_count * sizeof(uint64_t); }

hy_ballot *hy_ballot_create(hy_schedule *schedule, int sum_count) {
  return memset(hy_schedule_allocate(schedule, ballot_bytes(sum_count)), 0, ballot_bytes(sum_count));
}

typedef struct tally {
  hy_ballot *total, *parts[FAN_OUT];
  int children[FAN_OUT];
  int child_count, sum_count;
} tally;

static int add_up(hy_schedule *schedule, void *argument) {
  (void)schedule;
  const tally *self = argument;
  for (int child = 0; child < self->child_count; child++) {
    const hy_ballot *part = self->parts[child];
    self->total->refusal = hy_max(self->total->refusal, part->refusal);
    self->total->bytes = hy_max(self->total->bytes, part->bytes);
    for (int i = 0; i < self->sum_count; i++) self->total->sums[i] += part->sums[i];
  }
  return MPI_SUCCESS;
}

static bool reaches(const hy_team *team, int64_t rank, hy_ballot *ballot) {
  if (votes(team->peers[rank])) return true;
  ballot->refusal = HY_REFUSAL_ABSENT;
  return false;
}

void hy_plan_vote(hy_schedule *schedule, const hy_team *team, hy_ballot *ballot, int sum_count) {
  hy_buffer own = hy_buffer_of_bytes(ballot, ballot_bytes(sum_count));
  tally *self = hy_schedule_allocate(schedule, sizeof *self);
  *self = (tally){.total = ballot, .sum_count = sum_count};
  int64_t first_child = (int64_t)team->rank * FAN_OUT + 1, parent = (team->rank - 1) / FAN_OUT;
  for (int64_t child = first_child; child < hy_min(first_child + FAN_OUT, team->size); child++) {
    if (!reaches(team, child, ballot)) continue;
    hy_ballot *part = hy_ballot_create(schedule, sum_count);
    hy_step_receive(schedule, team, child, hy_buffer_of_bytes(part, own.bytes));
    self->parts[self->child_count] = part;
    self->children[self->child_count++] = child;
  }
  hy_step_call(schedule, add_up, self);
  if (team->rank > 0 && reaches(team, parent, ballot)) {
    hy_step_send(schedule, team, parent, own);
    hy_schedule_fence(schedule);
    hy_step_receive(schedule, team, parent, own);
    hy_schedule_fence(schedule);
  }
  for (int i = 0; i < self->child_count; i++) hy_step_send(schedule, team, self->children[i], own);
}
