/* Runs long collectives over the ranks divided by NVLink domain as well as by node. Programs choose their
 * GPUs at any time, so the ranks work the domains out again whenever a vote shows that one has a new GPU. No
 * result depends on what they find. */
#include <stdlib.h>
#include <string.h>

#include "coll/device/provider.h"
#include "runtime/base/error.h"
#include "topo/job_seats.h"

/* Below these, a hop costs more than a slow link does. Not yet measured on hardware. */
enum { LONG_BYTES = 64 * 1024, LONG_BLOCK_BYTES = 16 * 1024 };

/* The history and each call that uses them hold a reference. */
typedef struct hy_domains {
  hy_team team;
  bool same_order; /* a reduction combines its operands as it does by node */
  int64_t references;
} hy_domains;

void hy_domains_release(void *argument) {
  hy_domains *domains = argument;
  if (domains == NULL || --domains->references > 0) return;
  hy_team_deinit(&domains->team);
  free(domains);
}

/* Reduces `count` values along the tree with a hash for the op, and overwrites them. */
static uint64_t combine(uint64_t *values, int count) {
  hy_tree tree = hy_tree_of(count);
  for (int leaf = 0; leaf < tree.leaves; leaf++) {
    const uint64_t *first = &values[hy_tree_rank(tree, leaf)];
    values[leaf] = leaf < tree.pairs ? hy_hash(first[0], first[1]) : *first;
  }
  for (int width = tree.leaves / 2; width > 0; width /= 2)
    for (int i = 0; i < width; i++) values[i] = hy_hash(values[2 * i], values[2 * i + 1]);
  return values[0];
}

/* A fingerprint of the order in which a reduction through nested sets combines the ranks. Each array names
 * each rank's set by its lowest rank. */
static uint64_t order_through(const int *inner, const int *outer, int size) {
  uint64_t *values = hy_allocate_or_abort(2 * sizeof *values * size), *row = values + size;
  int *next = hy_allocate_or_abort(size * sizeof *next); /* member of the same set; 0 ends the list */
  for (int rank = 0; rank < size; rank++) values[rank] = hy_hash(1, rank);
  const int *const names[] = {inner, outer, NULL};
  for (size_t level = 0; level < HY_LENGTH(names); level++) {
    for (int rank = size - 1; rank >= 0; rank--) {
      if (level > 0 && names[level - 1][rank] != rank) continue;
      int lowest = names[level] != NULL ? names[level][rank] : 0, count = 1;
      if (rank != lowest) {
        next[rank] = next[lowest];
        next[lowest] = rank;
        continue;
      }
      row[0] = values[rank];
      for (int mate = next[rank]; mate != 0; mate = next[mate]) row[count++] = values[mate];
      values[rank] = combine(row, count);
    }
    memset(next, 0, size * sizeof *next);
  }
  uint64_t order = values[0];
  free(next);
  free(values);
  return order;
}

/* Whether there are several domains, and they group ranks otherwise than the hosts do. */
static bool add_to_hosts(const hy_seat *seats, const hy_seating *seating, int size) {
  int domains = 0, hosts = 0, regions = 0, cells = 0;
  for (int rank = 0; rank < size; rank++) {
    domains += seating->domain[rank] == rank && seats[rank].domain != 0;
    hosts += seating->host[rank] == rank;
    regions += seating->region[rank] == rank;
    cells += seating->cell[rank] == rank;
  }
  return domains > 1 && (regions != hosts || cells != hosts) && (regions > 1 || cells < size);
}

static int create(const hy_team *by_node, const hy_seating *seating, hy_domains **out) {
  int size = by_node->size;
  hy_domains *self = *out = hy_allocate_or_abort(sizeof *self);
  self->references = 1;
  self->same_order = order_through(seating->cell, seating->region, size) ==
                     order_through(seating->host, seating->host, size);
  self->team = (hy_team){by_node->rank, size, by_node->peers, .oversubscribed = by_node->oversubscribed,
                         .by_domain = true};
  int err = hy_team_divide(&self->team, seating->region, size);
  return err == MPI_SUCCESS ? hy_team_divide(&self->team, seating->cell, size) : err;
}

static bool is_long(const hy_collective *call) {
  if (hy_coll_reduces(call->kind))
    return call->kind < HY_COLL_SCAN && call->reduction.in.bytes >= LONG_BYTES &&
           call->reduction.op->code != HY_OP_USER;
  if (call->kind == HY_COLL_BCAST) return call->receive.first.bytes >= LONG_BYTES;
  return hy_buffers_bytes(&call->receive, call->team->size) / call->team->size >= LONG_BLOCK_BYTES;
}

/* In the other calls, each block crosses to its receiver once as it is. A board reports sizes that differ
 * between ranks, which it could not if they decided who votes. */
static hy_suitability suits(const hy_collective *call) {
  bool copies =
      call->kind == HY_COLL_BCAST || call->kind == HY_COLL_ALLGATHER || call->kind == HY_COLL_ALLGATHERV;
  if (call->team->size <= 2 || !(copies || hy_coll_reduces(call->kind))) return HY_UNSUITED;
  return (copies && hy_collective_on_board(call)) || is_long(call) ? HY_SUITED : HY_UNSUITED;
}

static void cast(hy_vote *vote) {
  uint64_t devices = vote->collective->schedule.devices;
  vote->ballot.new_gpu = devices != 0 && devices != vote->history->surveyed_devices;
}

/* A reduce-scatter across nodes combines in an order of its own. */
static bool changes_no_result(const hy_domains *domains, const hy_collective *call) {
  return !hy_coll_reduces(call->kind) || call->reduction.in.type->basic->number < HY_NUMBER_F16 ||
         (domains->same_order && (call->reduction.bounds == NULL || call->team->on_node));
}

static void plan_by_domain(hy_vote *vote) {
  hy_collective *call = vote->collective;
  hy_domains *domains = vote->history->domains;
  if (domains == NULL || !changes_no_result(domains, call)) {
    hy_vote_decline(vote, HY_DECLINE_CALL);
    return;
  }
  hy_vote_accept(vote);
  domains->references++;
  hy_schedule_own(&call->schedule, hy_domains_release, domains);
  const hy_team *by_node = call->team;
  call->team = &domains->team;
  hy_collective_plan_ordinary(call, NULL);
  call->team = by_node;
}

typedef struct survey {
  hy_vote *vote;
  hy_seat seats[];
} survey;

static int read_survey(hy_schedule *schedule, void *argument) {
  (void)schedule;
  const survey *self = argument;
  hy_vote_history *history = self->vote->history;
  const hy_team *team = self->vote->collective->team;
  int err = MPI_SUCCESS;
  hy_domains_release(history->domains);
  history->domains = NULL;
  hy_seating seating = hy_seating_create(self->seats, team->size);
  if (add_to_hosts(self->seats, &seating, team->size)) err = create(team, &seating, &history->domains);
  hy_seating_destroy(&seating);
  plan_by_domain(self->vote);
  return err;
}

static void plan(hy_vote *vote) {
  hy_schedule *schedule = vote->schedule;
  const hy_team *team = vote->collective->team;
  if (!is_long(vote->collective)) {
    hy_vote_decline(vote, HY_DECLINE_CALL);
  } else if (vote->ballot.new_gpu == 0) {
    plan_by_domain(vote);
  } else {
    survey *self = hy_schedule_allocate(schedule, sizeof *self + team->size * sizeof(hy_seat));
    self->vote = vote;
    self->seats[team->rank] = hy_self_seat();
    if (schedule->devices != 0) vote->history->surveyed_devices = schedule->devices;
    hy_buffers all = {hy_buffer_of_bytes(self->seats, sizeof(hy_seat)), NULL};
    hy_plan_allgather(schedule, team, hy_buffers_at(&all, team->rank), &all);
    hy_step_call(schedule, read_survey, self);
  }
}

const hy_provider hy_domains_provider = {.suits = suits, .plan = plan, .cast = cast};
