/* Checks the arguments of a collective call that count on this rank, and turns them into buffers. */
#include "coll/collective.h"
#include "coll/comm/topology/shape.h"
#include "runtime/datatype/types/derive.h"
#include "runtime/diagnosis/mistakes.h"
#include "runtime/object/check.h"

const hy_coll_rule hy_coll_rules[HY_COLL_KINDS] = {
    [HY_COLL_BARRIER] = {HY_SIDE_NONE, HY_SIDE_NONE, false},
    [HY_COLL_BCAST] = {HY_SIDE_NONE, HY_SIDE_ONE, true},
    [HY_COLL_GATHER] = {HY_SIDE_ONE, HY_SIDE_EACH, true},
    [HY_COLL_GATHERV] = {HY_SIDE_ONE, HY_SIDE_VARYING, true},
    [HY_COLL_SCATTER] = {HY_SIDE_EACH, HY_SIDE_ONE, true},
    [HY_COLL_SCATTERV] = {HY_SIDE_VARYING, HY_SIDE_ONE, true},
    [HY_COLL_ALLGATHER] = {HY_SIDE_ONE, HY_SIDE_EACH, false},
    [HY_COLL_ALLGATHERV] = {HY_SIDE_ONE, HY_SIDE_VARYING, false},
    [HY_COLL_ALLTOALL] = {HY_SIDE_EACH, HY_SIDE_EACH, false},
    [HY_COLL_ALLTOALLV] = {HY_SIDE_VARYING, HY_SIDE_VARYING, false},
    [HY_COLL_ALLTOALLW] = {HY_SIDE_TYPED, HY_SIDE_TYPED, false},
    [HY_COLL_REDUCE] = {HY_SIDE_ADDRESS, HY_SIDE_ONE, true},
    [HY_COLL_ALLREDUCE] = {HY_SIDE_ADDRESS, HY_SIDE_ONE, false},
    [HY_COLL_REDUCE_SCATTER_BLOCK] = {HY_SIDE_ADDRESS, HY_SIDE_ONE, false},
    [HY_COLL_REDUCE_SCATTER] = {HY_SIDE_ADDRESS, HY_SIDE_COUNTS, false},
    [HY_COLL_SCAN] = {HY_SIDE_ADDRESS, HY_SIDE_ONE, false},
    [HY_COLL_EXSCAN] = {HY_SIDE_ADDRESS, HY_SIDE_ONE, false},
    [HY_COLL_NEIGHBOR_ALLGATHER] = {HY_SIDE_ONE, HY_SIDE_EACH, false},
    [HY_COLL_NEIGHBOR_ALLGATHERV] = {HY_SIDE_ONE, HY_SIDE_VARYING, false},
    [HY_COLL_NEIGHBOR_ALLTOALL] = {HY_SIDE_EACH, HY_SIDE_EACH, false},
    [HY_COLL_NEIGHBOR_ALLTOALLV] = {HY_SIDE_VARYING, HY_SIDE_VARYING, false},
    [HY_COLL_NEIGHBOR_ALLTOALLW] = {HY_SIDE_TYPED, HY_SIDE_TYPED, false},
};

typedef struct names {
  const char *buffer, *count, *type, *counts, *displacements, *types;
} names;
static const names send_names = {
    "sendbuf", "sendcount", "sendtype", "sendcounts", "the array of send displacements", "sendtypes"};
static const names receive_names = {
    "recvbuf", "recvcount", "recvtype", "recvcounts", "the array of receive displacements", "recvtypes"};
static const names bcast_names = {.buffer = "buffer", .count = "count", .type = "datatype"};

static inline void make_empty(hy_buffer *out) { *out = (hy_buffer){.type = hy_type_byte, .ordered = true}; }

static inline void note_memory(hy_schedule *schedule, hy_buffer *buffer) {
  buffer->ordered = true;
  if (HY_LIKELY(!hy_memory_on_device(buffer->memory))) return;
  schedule->devices |= (uint64_t)1 << buffer->memory.device;
  /* MPI_Request_free closes the mappings, and never gets the request of a stream-ordered call. */
  buffer->persistent = schedule->request.maps_devices = ((hy_collective *)schedule)->may_wait;
}

/* Owning something, even a predefined type, keeps a schedule from being used again. The same stand-in will
 * mean another array section next time. */
static HY_COLD void hold_section(hy_schedule *schedule, hy_type *type) {
  hy_object_acquire(&type->object);
  hy_schedule_own(schedule, hy_schedule_release_object, &type->object);
}

static inline int check_buffer(hy_schedule *schedule, const char *name, const void *address, int64_t count,
                               hy_type *type, hy_buffer *out) {
  int err = hy_check_buffer(name, address, count, type, out);
  if (err != MPI_SUCCESS) return err;
  if (HY_UNLIKELY(hy_is_stand_in(address))) hold_section(schedule, out->type);
  note_memory(schedule, out);
  return MPI_SUCCESS;
}

static inline int hold_type(hy_schedule *schedule, const char *name, MPI_Datatype handle, hy_type **out) {
  int err = hy_check_type(name, handle, out);
  if (err == MPI_SUCCESS) hy_schedule_hold(schedule, &(*out)->object);
  return err;
}

static int count_at(const char *name, hy_counts counts, int index, int64_t *out) {
  *out = hy_counts_at(counts, index);
  if (HY_LIKELY(*out >= 0)) return MPI_SUCCESS;
  return hy_fail(MPI_ERR_COUNT, "%s[%d] is %" PRId64 ", and must not be negative", name, index, *out);
}

/* A datatype is not looked at where nothing is moved with it: programs pass MPI_DATATYPE_NULL there. */
static int describe_list(hy_schedule *schedule, const hy_coll_side *side, const names *name, bool typed,
                         int peers, hy_buffers *out) {
  hy_buffer *list = hy_schedule_allocate(schedule, (size_t)peers * sizeof *list);
  out->list = list;
  make_empty(&out->first);
  if (peers == 0) return MPI_SUCCESS;
  int err = hy_check_pointer(name->counts, side->counts.values != NULL);
  if (err == MPI_SUCCESS) err = hy_check_pointer(name->displacements, side->displacements.values != NULL);
  if (err == MPI_SUCCESS && typed) err = hy_check_pointer(name->types, side->datatypes != NULL);
  hy_type *type = NULL;
  MPI_Datatype held = MPI_DATATYPE_NULL;
  for (int i = 0; i < peers && err == MPI_SUCCESS; i++) {
    int64_t count = 0;
    err = count_at(name->counts, side->counts, i, &count);
    make_empty(&list[i]);
    if (err != MPI_SUCCESS || count == 0) continue;
    MPI_Datatype handle = typed ? side->datatypes[i] : side->datatype;
    if (type == NULL || handle != held)
      err = hold_type(schedule, typed ? name->types : name->type, handle, &type);
    if (err != MPI_SUCCESS) break;
    held = handle;
    uintptr_t address = (uintptr_t)side->address;
    int64_t displacement = hy_counts_at(side->displacements, i);
    /* Only a call with a datatype for each block can give absolute addresses as displacements. */
    if (HY_UNLIKELY(address == (uintptr_t)MPI_IN_PLACE || (address == 0 && !typed)))
      err = hy_check_buffer(name->buffer, side->address, count, type, &list[i]);
    address += (uintptr_t)displacement * (typed ? 1 : (uintptr_t)type->extent);
    if (err == MPI_SUCCESS)
      err = check_buffer(schedule, name->buffer, (void *)address, count, type, &list[i]);
  }
  return err;
}

/* In an array section, one block does not tell where the next lies. So `first` is cut from all of them. */
static HY_COLD int describe_blocks_in_section(hy_schedule *schedule, const hy_coll_side *side,
                                              const char *name, hy_type *type, int peers, hy_buffer *first) {
  int64_t total = 0;
  if (__builtin_mul_overflow(side->count, peers, &total)) total = INT64_MAX;
  int err = check_buffer(schedule, name, side->address, total, type, first);
  if (err == MPI_SUCCESS) *first = hy_buffer_slice(first, 0, side->count);
  return err;
}

static inline int describe_side(hy_schedule *schedule, const hy_coll_side *side, const names *name,
                                hy_side_form shape, int peers, hy_buffers *out) {
  if (shape >= HY_SIDE_VARYING)
    return describe_list(schedule, side, name, shape == HY_SIDE_TYPED, peers, out);
  out->list = NULL;
  if (shape == HY_SIDE_NONE || (side->count == 0 && side->datatype == MPI_DATATYPE_NULL)) {
    make_empty(&out->first);
    return MPI_SUCCESS;
  }
  hy_type *type = NULL;
  int err = hy_check_not_negative(name->count, side->count, MPI_ERR_COUNT);
  if (err == MPI_SUCCESS) err = hold_type(schedule, name->type, side->datatype, &type);
  if (err != MPI_SUCCESS) return err;
  if (HY_UNLIKELY(hy_is_stand_in(side->address)) && shape == HY_SIDE_EACH && peers > 0)
    return describe_blocks_in_section(schedule, side, name->buffer, type, peers, &out->first);
  return check_buffer(schedule, name->buffer, side->address, peers > 0 ? side->count : 0, type, &out->first);
}

#define ALIASED "sendbuf and recvbuf are the same memory, at %p; pass MPI_IN_PLACE instead"

static bool are_aliased(const hy_buffer *a, const hy_buffer *b) {
  return HY_UNLIKELY(hy_buffer_same(a, b)) && a->bytes > 0 && b->bytes > 0;
}

static int check_apart(const hy_buffer *a, const hy_buffer *b) {
  return are_aliased(a, b) ? hy_fail(MPI_ERR_BUFFER, ALIASED, (void *)a->address) : MPI_SUCCESS;
}

/* Cuts each block of a gather to `bytes`, and leaves the blocks as far apart as they were. */
static HY_COLD int shorten_blocks(hy_collective *self, const hy_coll_call *call, int64_t bytes) {
  hy_type *type = hy_type_of(call->receive.datatype), *block = NULL;
  if (bytes % type->size != 0) return MPI_SUCCESS; /* the sizes are reported as different */
  hy_lock_process();
  int err =
      hy_type_derive(&(hy_blocks){.count = 1, .length = bytes / type->size, .child = type}, NULL, &block);
  if (err != MPI_SUCCESS) return err;
  hy_schedule_own(&self->schedule, hy_schedule_release_object, &block->object);
  hy_type_resize(block, 0, call->receive.count * type->extent);
  err = hy_type_compile(block);
  hy_coll_side side = {
      .address = call->receive.address, .count = 1, .datatype = hy_object_handle(&block->object)};
  if (err != MPI_SUCCESS) return err;
  return describe_side(&self->schedule, &side, &receive_names, HY_SIDE_EACH, call->comm->peer_count,
                       &self->receive);
}

/* Compares the block that a rank of a gather, scatter or allgather sends to itself with its place. */
static HY_COLD int mend_own_block(hy_collective *self, const hy_coll_call *call, const hy_buffer *sent,
                                  const hy_buffer *received) {
  bool gathers = hy_coll_rules[call->kind].send == HY_SIDE_ONE;
  int err = MPI_SUCCESS;
  if (self->schedule.exact && sent->bytes < received->bytes) {
    err = hy_tolerate(MPI_ERR_COUNT, "recvcount stands for %" PRId64 " bytes, and sendcount for %" PRId64,
                      received->bytes, sent->bytes);
    if (err == MPI_SUCCESS && gathers) err = shorten_blocks(self, call, sent->bytes);
  }
  bool aliased = are_aliased(sent, received);
  bool at_start = gathers && sent->bytes > 0 && call->send.address == call->receive.address &&
                  call->send.address != MPI_BOTTOM && !aliased;
  if (err == MPI_SUCCESS && aliased) err = hy_tolerate(MPI_ERR_BUFFER, ALIASED, (void *)sent->address);
  if (err != MPI_SUCCESS || !at_start) return err;
  /* Another rank's block may land on it. */
  self->send.first = hy_scratch_like(&self->schedule, sent);
  hy_step_copy(&self->schedule, self->send.first, *sent);
  hy_schedule_fence(&self->schedule);
  return MPI_SUCCESS;
}

static int describe_among_neighbors(hy_collective *self, const hy_coll_call *call, hy_coll_rule rule) {
  const hy_shape *shape = hy_shape_of(call->comm);
  if (shape == NULL) return hy_fail(MPI_ERR_TOPOLOGY, "comm has no topology, so it has no neighbours");
  self->schedule.exact = false;
  if (rule.send >= HY_SIDE_VARYING) self->listed_sends = shape->destinations.count;
  if (rule.receive >= HY_SIDE_VARYING) self->listed_receives = shape->sources.count;
  int err = describe_side(&self->schedule, &call->send, &send_names, rule.send, shape->destinations.count,
                          &self->send);
  if (err != MPI_SUCCESS) return err;
  return describe_side(&self->schedule, &call->receive, &receive_names, rule.receive, shape->sources.count,
                       &self->receive);
}

static int describe_movement(hy_collective *self, const hy_coll_call *call, hy_coll_rule rule) {
  const hy_comm *comm = call->comm;
  bool intra = comm->remote_group == NULL;
  hy_side_form send = rule.send, receive = rule.receive;
  self->schedule.exact = send < HY_SIDE_VARYING && receive < HY_SIDE_VARYING;
  if (rule.rooted) {
    bool is_root = call->root == (intra ? comm->rank : MPI_ROOT);
    bool is_leaf = call->root >= 0 || (call->kind == HY_COLL_BCAST && is_root);
    if (!(send == HY_SIDE_ONE ? is_leaf : is_root)) send = HY_SIDE_NONE;
    if (!(receive == HY_SIDE_ONE ? is_leaf : is_root)) receive = HY_SIDE_NONE;
  }
  /* Where a rank has a block for itself, MPI_IN_PLACE may stand for the smaller side. */
  bool has_own = intra && send != HY_SIDE_NONE && receive != HY_SIDE_NONE, scatters = receive == HY_SIDE_ONE;
  self->in_place = has_own && (scatters ? call->receive.address : call->send.address) == MPI_IN_PLACE;
  if (self->in_place) *(scatters ? &receive : &send) = HY_SIDE_NONE;

  if (send >= HY_SIDE_VARYING) self->listed_sends = comm->peer_count;
  if (receive >= HY_SIDE_VARYING) self->listed_receives = comm->peer_count;
  const names *name = call->kind == HY_COLL_BCAST ? &bcast_names : &receive_names;
  int err = describe_side(&self->schedule, &call->send, &send_names, send, comm->peer_count, &self->send);
  if (err == MPI_SUCCESS)
    err = describe_side(&self->schedule, &call->receive, name, receive, comm->peer_count, &self->receive);
  if (err != MPI_SUCCESS || !has_own) return err;

  hy_buffer sent = hy_buffers_at(&self->send, send > HY_SIDE_ONE ? comm->rank : 0);
  hy_buffer received = hy_buffers_at(&self->receive, receive > HY_SIDE_ONE ? comm->rank : 0);
  if (!self->in_place && call->kind >= HY_COLL_ALLTOALL) return check_apart(&sent, &received);
  if (!self->in_place) {
    bool usual = sent.bytes >= received.bytes && sent.address != received.address &&
                 call->send.address != call->receive.address;
    return HY_LIKELY(usual) ? MPI_SUCCESS : mend_own_block(self, call, &sent, &received);
  }
  if (scatters) {
    self->receive.first = sent;
  } else if (rule.send == HY_SIDE_ONE) {
    self->send.first = received;
  } else {
    self->send = self->receive;
  }
  return MPI_SUCCESS;
}

/* Sets the bounds of a reduce-scatter, and its counts. */
static int describe_bounds(hy_collective *self, const hy_coll_call *call, const hy_type *type, int64_t *total,
                           int64_t *own) {
  const hy_comm *comm = call->comm;
  bool equal = call->kind == HY_COLL_REDUCE_SCATTER_BLOCK;
  int err = equal ? hy_check_not_negative("recvcount", call->receive.count, MPI_ERR_COUNT)
                  : hy_check_pointer("recvcounts", call->receive.counts.values != NULL);
  int64_t *bounds = hy_schedule_allocate(&self->schedule, (size_t)(comm->size + 1) * sizeof *bounds);
  self->reduction.bounds = bounds;
  if (!equal) self->listed_receives = comm->size;
  bounds[0] = *total = 0;
  for (int i = 0; i < comm->size && err == MPI_SUCCESS; i++) {
    int64_t count = equal ? call->receive.count : 0;
    if (!equal) err = count_at("recvcounts", call->receive.counts, i, &count);
    if (i == comm->rank) *own = count;
    if (__builtin_add_overflow(*total, count, total) ||
        __builtin_mul_overflow(*total, type->size, &bounds[i + 1]))
      return hy_fail(MPI_ERR_COUNT, "the receive counts add up to over 2^63 bytes");
  }
  return err;
}

static int describe_reduction(hy_collective *self, const hy_coll_call *call) {
  hy_schedule *schedule = &self->schedule;
  hy_reduction *reduction = &self->reduction;
  const hy_comm *comm = call->comm;
  hy_coll_kind kind = call->kind;
  bool intra = comm->remote_group == NULL;
  if (kind >= HY_COLL_SCAN && !intra) return hy_check_intracomm("comm", comm);
  make_empty(&reduction->in);
  make_empty(&reduction->out);
  reduction->bounds = NULL;
  if (self->root == MPI_PROC_NULL) return MPI_SUCCESS;

  hy_op *op = hy_op_of(call->op);
  hy_type *type = NULL;
  int err = hy_check_object("op", call->op, op, HY_KIND_OP, MPI_ERR_OP);
  if (err == MPI_SUCCESS) err = hold_type(schedule, "datatype", call->receive.datatype, &type);
  if (err == MPI_SUCCESS) err = hy_op_check(op, type);
  if (err != MPI_SUCCESS) return err;
  hy_schedule_hold(schedule, &op->object);
  reduction->op = op;

  int64_t total = 0, own = 0;
  if (kind == HY_COLL_REDUCE_SCATTER_BLOCK || kind == HY_COLL_REDUCE_SCATTER) {
    err = describe_bounds(self, call, type, &total, &own);
  } else {
    total = own = call->receive.count;
    err = hy_check_not_negative("count", total, MPI_ERR_COUNT);
  }
  bool gets = kind != HY_COLL_REDUCE || self->root == (intra ? comm->rank : MPI_ROOT);
  self->in_place = intra && gets && call->send.address == MPI_IN_PLACE;
  if (err == MPI_SUCCESS && self->root != MPI_ROOT)
    err = check_buffer(schedule, self->in_place ? "recvbuf" : "sendbuf",
                       self->in_place ? call->receive.address : call->send.address, total, type,
                       &reduction->in);
  bool has_result = err == MPI_SUCCESS && gets && (kind != HY_COLL_EXSCAN || comm->rank > 0);
  if (has_result && self->in_place)
    reduction->out = hy_buffer_slice(&reduction->in, 0, own);
  else if (has_result)
    err = check_buffer(schedule, "recvbuf", call->receive.address, own, type, &reduction->out);
  if (err != MPI_SUCCESS || self->in_place || !gets) return err;
  /* An exclusive scan's rank 0 gets nothing, but refuses what the others refuse. */
  hy_buffer result = hy_buffer_in(HY_HOST, call->receive.address, own, type);
  return check_apart(&reduction->in, &result);
}

static int64_t common_bytes(const hy_collective *self) {
  if (!self->schedule.exact || self->remote != NULL) return -1;
  if (hy_coll_reduces(self->kind)) return self->reduction.in.bytes;
  return hy_max(self->send.first.bytes, self->receive.first.bytes);
}

int hy_collective_describe(hy_collective *self, const hy_coll_call *call) {
  hy_coll_rule rule = hy_coll_rules[call->kind];
  self->kind = call->kind;
  self->root = rule.rooted ? call->root : 0;
  self->in_place = false;
  self->listed_sends = self->listed_receives = 0;
  int err = rule.rooted ? hy_check_root("root", call->root, call->comm) : MPI_SUCCESS;
  if (err != MPI_SUCCESS) return err;
  err = hy_coll_reduces(call->kind)           ? describe_reduction(self, call)
        : hy_coll_among_neighbors(call->kind) ? describe_among_neighbors(self, call, rule)
                                              : describe_movement(self, call, rule);
  if (err == MPI_SUCCESS) self->common_bytes = common_bytes(self);
  return err;
}
