#include "coll/calls/recent.h"

#include <string.h>

#include "coll/device/vote.h"
#include "coll/state.h"

enum { MOST_LISTED_PEERS = 64 };

typedef struct array {
  const void *values, *copy;
  size_t bytes;
} array;

/* What a schedule was made from. */
typedef struct hy_origin {
  hy_coll_call call;
  hy_collective **slot;
  int array_count;
  array arrays[6];
} hy_origin;

static hy_collective **slot_of(const hy_coll_call *call) {
  hy_coll_rule rule = hy_coll_rules[call->kind];
  uint64_t key = (uintptr_t)call->comm + call->kind;
  if (rule.rooted) key += (uint64_t)call->root << 8;
  if (rule.receive != HY_SIDE_NONE) key += (uintptr_t)call->receive.address * 3;
  return &hy_coll_state_of(call->comm)->recent[key * 0x9e3779b97f4a7c15U >> (64 - HY_RECENT_BITS)];
}

static bool same_view(hy_counts a, hy_counts b) { return a.values == b.values && a.wide == b.wide; }

static inline bool same_side(const hy_coll_side *a, const hy_coll_side *b, hy_side_form form) {
  if (form == HY_SIDE_NONE) return true;
  if (a->address != b->address) return false;
  if (form == HY_SIDE_ADDRESS) return true;
  if (form == HY_SIDE_TYPED ? a->datatypes != b->datatypes : a->datatype != b->datatype) return false;
  if (form < HY_SIDE_COUNTS) return a->count == b->count;
  return same_view(a->counts, b->counts) &&
         (form == HY_SIDE_COUNTS || same_view(a->displacements, b->displacements));
}

static bool repeats(const hy_origin *origin, const hy_coll_call *call) {
  const hy_coll_call *earlier = &origin->call;
  hy_coll_rule rule = hy_coll_rules[call->kind];
  if (earlier->kind != call->kind || earlier->comm != call->comm) return false;
  if ((rule.rooted && earlier->root != call->root) ||
      (hy_coll_reduces(call->kind) && earlier->op != call->op))
    return false;
  if (!same_side(&earlier->send, &call->send, rule.send) ||
      !same_side(&earlier->receive, &call->receive, rule.receive))
    return false;
  for (const array *at = origin->arrays; at < origin->arrays + origin->array_count; at++)
    if (memcmp(at->values, at->copy, at->bytes) != 0) return false;
  return true;
}

static bool on_host(const hy_buffer *buffers, int count) {
  for (const hy_buffer *at = buffers; at < buffers + count; at++)
    if (at->bytes > 0 && hy_memory_on_device(hy_memory_classify(at->address))) return false;
  return true;
}

static bool side_on_host(const hy_buffers *side, int listed) {
  return side->list != NULL ? on_host(side->list, listed) : on_host(&side->first, 1);
}

/* An address can change its kind of memory. */
static HY_NOINLINE bool still_on_host(const hy_collective *kept) {
  if (hy_coll_reduces(kept->kind)) return on_host(&kept->reduction.in, 1) && on_host(&kept->reduction.out, 1);
  return side_on_host(&kept->send, kept->listed_sends) && side_on_host(&kept->receive, kept->listed_receives);
}

hy_collective *hy_recent_take(const hy_coll_call *call, bool blocking) {
  hy_collective **slot = slot_of(call), *kept = *slot;
  if (kept == NULL || kept->blocking != blocking) return NULL;
  if (!repeats(kept->origin, call) || (hy_device != NULL && !still_on_host(kept))) return NULL;
  if (kept->providers != 0 && hy_vote_is_due(kept)) return NULL;
  *slot = NULL;
  hy_schedule_revive(&kept->schedule);
  return kept;
}

static void keep(hy_schedule *schedule) {
  hy_collective *collective = (hy_collective *)schedule, **slot = collective->origin->slot;
  if (*slot != NULL) hy_schedule_discard(&(*slot)->schedule);
  *slot = collective;
}

static void copy_array(hy_collective *self, const void *values, size_t bytes) {
  void *copy = memcpy(hy_schedule_allocate(&self->schedule, bytes), values, bytes);
  self->origin->arrays[self->origin->array_count++] = (array){values, copy, bytes};
}

static void copy_arrays(hy_collective *self, const hy_coll_side *side, hy_side_form form, size_t peers) {
  if (peers == 0) return;
  copy_array(self, side->counts.values, peers * (side->counts.wide ? sizeof(int64_t) : sizeof(int)));
  if (form == HY_SIDE_COUNTS) return;
  copy_array(self, side->displacements.values,
             peers * (side->displacements.wide ? sizeof(int64_t) : sizeof(int)));
  if (form == HY_SIDE_TYPED) copy_array(self, side->datatypes, peers * sizeof(MPI_Datatype));
}

/* A schedule that holds a handle or working space is not kept. With device memory, planning costs too little
 * to matter. */
void hy_recent_offer(hy_collective *self, const hy_coll_call *call) {
  if (self->schedule.built.owned != NULL || self->schedule.devices != 0 || self->votes) return;
  if (self->listed_sends > MOST_LISTED_PEERS || self->listed_receives > MOST_LISTED_PEERS) return;
  hy_origin *origin = self->origin = hy_schedule_allocate(&self->schedule, sizeof *origin);
  origin->call = *call;
  origin->slot = slot_of(call);
  origin->array_count = 0;
  copy_arrays(self, &call->send, hy_coll_rules[call->kind].send, (size_t)self->listed_sends);
  copy_arrays(self, &call->receive, hy_coll_rules[call->kind].receive, (size_t)self->listed_receives);
  hy_schedule_keep(&self->schedule, keep);
}

void hy_recent_forget(const hy_comm *comm) {
  hy_collective **slots = hy_coll_state_of(comm)->recent;
  for (int i = 0; i < 1 << HY_RECENT_BITS; i++) {
    if (slots[i] == NULL || slots[i]->schedule.comm != comm) continue;
    hy_schedule_discard(&slots[i]->schedule);
    slots[i] = NULL;
  }
}
