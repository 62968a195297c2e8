#include "coll/nccl/translation.h"

#include "coll/comm/topology/shape.h"
#include "coll/device/provider.h"

/* NCCL's fast copy loops need addresses aligned to 16 bytes. */
enum { STAGED_ALIGNMENT = 256 };

static int own_rank(const hy_translation *self) { return self->collective->team->rank; }

static bool usable_as_it_lies(const hy_translation *self, const hy_buffer *data) {
  bool reduces = hy_coll_reduces(self->collective->kind);
  return hy_buffer_contiguous(data) &&
         !(reduces && (uintptr_t)hy_buffer_start(data) % data->type->basic->size != 0);
}

static void add_block(hy_translation *self, hy_nccl_side *side, int peer, hy_buffer data, bool must_stage) {
  if (data.bytes == 0 || peer == MPI_PROC_NULL) return;
  hy_nccl_block *block = &side->blocks[side->count++];
  *block = (hy_nccl_block){data, peer, -1, false};
  side->bytes += data.bytes;
  self->on_host |= !hy_memory_on_device(data.memory);
  if (peer == own_rank(self) || (!must_stage && usable_as_it_lies(self, &data))) return;
  block->repeated = side->count > 1 && block[-1].offset >= 0 && hy_buffer_same(&block[-1].data, &data) &&
                    block[-1].data.bytes == data.bytes;
  block->offset = block->repeated ? block[-1].offset : self->scratch_bytes;
  if (!block->repeated) self->scratch_bytes += hy_round_up(data.bytes, STAGED_ALIGNMENT);
}

static uint64_t sign_transfer(int from, int to, int64_t bytes) { return hy_hash(hy_hash(from, to), bytes); }

static void add_send(hy_translation *self, int to, hy_buffer data, bool overwritten) {
  if (data.bytes > 0 && to != MPI_PROC_NULL) self->signature += sign_transfer(own_rank(self), to, data.bytes);
  add_block(self, &self->sent, to, data, overwritten);
}

static void add_receive(hy_translation *self, int from, hy_buffer data) {
  if (data.bytes > 0 && from != MPI_PROC_NULL)
    self->signature -= sign_transfer(from, own_rank(self), data.bytes);
  add_block(self, &self->received, from, data, false);
}

static void translate_among_neighbors(hy_translation *self, const hy_shape *shape) {
  const hy_collective *call = self->collective;
  bool personalized = call->kind >= HY_COLL_NEIGHBOR_ALLTOALL;
  for (int i = 0; i < shape->destinations.count; i++)
    add_send(self, shape->destinations.ranks[i], hy_buffers_at(&call->send, personalized ? i : 0), false);
  for (int turn = 0; turn < shape->sources.count; turn++) {
    int i = hy_shape_source_in_turn(shape, turn);
    add_receive(self, shape->sources.ranks[i], hy_buffers_at(&call->receive, i));
  }
}

static void translate_transfers(hy_translation *self) {
  const hy_collective *call = self->collective;
  bool gathers = call->kind == HY_COLL_GATHER || call->kind == HY_COLL_GATHERV;
  bool scatters = call->kind == HY_COLL_SCATTER || call->kind == HY_COLL_SCATTERV;
  bool is_root = own_rank(self) == call->root, personalized = call->kind != HY_COLL_ALLGATHERV;
  if (gathers) add_send(self, call->root, call->send.first, false);
  if (scatters) add_receive(self, call->root, call->receive.first);
  if ((gathers || scatters) && !is_root) return;
  /* Its own block comes last, so that a block that goes to all the others is staged once. */
  for (int i = 1; i <= call->team->size; i++) {
    int peer = (own_rank(self) + i) % call->team->size;
    if (!gathers)
      add_send(self, peer, hy_buffers_at(&call->send, personalized ? peer : 0),
               call->in_place && personalized && !scatters);
    if (!scatters) add_receive(self, peer, hy_buffers_at(&call->receive, peer));
  }
}

static void translate_whole(hy_translation *self) {
  const hy_collective *call = self->collective;
  uint64_t terms = hy_hash(call->kind, call->root);
  if (hy_coll_reduces(call->kind)) {
    const hy_reduction *reduction = &call->reduction;
    add_block(self, &self->sent, MPI_UNDEFINED, reduction->in, false);
    /* MPI puts the result of a reduce-scatter at the start of the input, where NCCL may still be reading. */
    add_block(self, &self->received, MPI_UNDEFINED, reduction->out,
              call->in_place && reduction->bounds != NULL);
    terms = hy_hash(hy_hash(hy_hash(terms, reduction->op->code), reduction->in.type->basic->number),
                    reduction->in.bytes);
    for (int i = 0; reduction->bounds != NULL && i < call->team->size; i++)
      terms = hy_hash(terms, reduction->bounds[i]);
  } else if (call->kind == HY_COLL_BCAST) {
    add_block(self, own_rank(self) == call->root ? &self->sent : &self->received, MPI_UNDEFINED,
              call->receive.first, false);
    terms = hy_hash(terms, call->receive.first.bytes);
  } else {
    const hy_buffer *first = &call->receive.first;
    add_block(self, &self->sent, MPI_UNDEFINED, call->send.first, false);
    add_block(self, &self->received, MPI_UNDEFINED,
              hy_buffer_slice(first, 0, first->count * call->team->size), false);
    terms = hy_hash(terms, first->bytes);
    self->signature = first->bytes != call->send.first.bytes;
  }
  self->signature += hy_vote_term(call->team, terms);
}

static bool has_own_nccl_call(hy_coll_kind kind) {
  return hy_coll_reduces(kind) || kind == HY_COLL_BCAST || kind == HY_COLL_ALLGATHER;
}

void hy_translate(hy_collective *collective, hy_translation *out) {
  hy_schedule *schedule = &collective->schedule;
  const hy_shape *shape = hy_coll_among_neighbors(collective->kind) ? hy_shape_of(schedule->comm) : NULL;
  bool whole = has_own_nccl_call(collective->kind);
  size_t room = whole           ? 1
                : shape != NULL ? hy_max(shape->sources.count, shape->destinations.count)
                                : collective->team->size;
  *out = (hy_translation){.collective = collective};
  out->sent.blocks = hy_schedule_allocate(schedule, room * sizeof(hy_nccl_block));
  out->received.blocks = hy_schedule_allocate(schedule, room * sizeof(hy_nccl_block));
  if (whole)
    translate_whole(out);
  else if (shape != NULL)
    translate_among_neighbors(out, shape);
  else
    translate_transfers(out);
}

static hy_buffer staged(const hy_nccl_block *block, const hy_span *scratch) {
  return hy_buffer_in(scratch->memory, scratch->base + block->offset, block->data.bytes, hy_type_byte);
}

static char *address_for_nccl(const hy_nccl_block *block, const hy_span *scratch) {
  return block->offset >= 0 ? scratch->base + block->offset : hy_buffer_start(&block->data);
}

static void call_for_transfers(hy_translation *self, const hy_nccl_side *side, hy_nccl_verb verb,
                               const hy_span *scratch) {
  for (const hy_nccl_block *block = side->blocks; block < side->blocks + side->count; block++) {
    char *address = address_for_nccl(block, scratch);
    if (block->peer != own_rank(self))
      self->calls[self->call_count++] =
          (hy_nccl_call){verb, block->peer, address, address, .bytes = block->data.bytes};
  }
}

/* NCCL scatters equal blocks only. Otherwise each rank is the root of a reduction. */
static void call_for_reduce_scatter(hy_translation *self, hy_nccl_call whole) {
  const int64_t *bounds = self->collective->reduction.bounds;
  int size = self->collective->team->size;
  bool equal = true;
  for (int i = 1; i < size; i++) equal &= bounds[i + 1] - bounds[i] == bounds[1];
  for (int i = 0; i < (equal ? 1 : size); i++) {
    hy_nccl_call part = whole;
    part.verb = equal ? HY_NCCL_REDUCE_SCATTER : HY_NCCL_REDUCE;
    part.rank = i;
    part.from += bounds[i];
    part.bytes = bounds[i + 1] - bounds[i];
    if (part.bytes > 0) self->calls[self->call_count++] = part;
  }
}

static void call_for_whole(hy_translation *self, const hy_span *scratch) {
  const hy_collective *collective = self->collective;
  bool sends = self->sent.count > 0, receives = self->received.count > 0;
  const hy_nccl_block *in = sends ? self->sent.blocks : self->received.blocks;
  hy_nccl_call call = {.rank = collective->root,
                       .from = address_for_nccl(in, scratch),
                       .to = address_for_nccl(receives ? self->received.blocks : in, scratch),
                       .bytes = in->data.bytes};
  switch (collective->kind) {
    case HY_COLL_BCAST:
      call.verb = HY_NCCL_BROADCAST;
      break;
    case HY_COLL_ALLGATHER:
      call.verb = HY_NCCL_ALLGATHER;
      break;
    default:
      call.verb = collective->kind == HY_COLL_REDUCE ? HY_NCCL_REDUCE : HY_NCCL_ALLREDUCE;
      call.number = in->data.type->basic->number;
      call.op = collective->reduction.op->code;
      if (collective->reduction.bounds == NULL) break;
      call_for_reduce_scatter(self, call);
      return;
  }
  self->calls[self->call_count++] = call;
}

void hy_translation_plan_packing(hy_translation *self, hy_schedule *schedule, const hy_span *scratch) {
  const hy_collective *collective = self->collective;
  bool scatters = hy_coll_reduces(collective->kind) && collective->reduction.bounds != NULL;
  size_t room = scatters ? collective->team->size : self->sent.count + self->received.count;
  self->calls = hy_schedule_allocate(schedule, room * sizeof *self->calls);
  self->call_count = 0;
  if (has_own_nccl_call(collective->kind)) {
    call_for_whole(self, scratch);
  } else {
    call_for_transfers(self, &self->sent, HY_NCCL_SEND, scratch);
    call_for_transfers(self, &self->received, HY_NCCL_RECEIVE, scratch);
  }
  for (const hy_nccl_block *block = self->sent.blocks; block < self->sent.blocks + self->sent.count; block++)
    if (block->offset >= 0 && !block->repeated) hy_step_copy(schedule, staged(block, scratch), block->data);
}

void hy_translation_plan_own_blocks(const hy_translation *self, hy_schedule *schedule) {
  const hy_nccl_block *to = self->received.blocks, *end = to + self->received.count;
  for (const hy_nccl_block *from = self->sent.blocks; from < self->sent.blocks + self->sent.count; from++) {
    if (from->peer != own_rank(self)) continue;
    while (to < end && to->peer != own_rank(self)) to++;
    if (to < end) hy_step_copy(schedule, to++->data, from->data);
  }
}

void hy_translation_plan_unpacking(const hy_translation *self, hy_schedule *schedule,
                                   const hy_span *scratch) {
  const hy_nccl_side *side = &self->received;
  for (const hy_nccl_block *block = side->blocks; block < side->blocks + side->count; block++)
    if (block->offset >= 0) hy_step_copy(schedule, block->data, staged(block, scratch));
}
