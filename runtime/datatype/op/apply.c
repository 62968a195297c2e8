/* Applies an op to data of any layout and memory kind. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/datatype/arithmetic.h"
#include "runtime/datatype/op.h"
#include "runtime/datatype/shaped.h"
#include "runtime/engine/progress_thread.h"
#include "runtime/memory/pipeline.h"
#include "runtime/object/check.h"

enum {
  TILE_BYTES = 4096,          /* the packed copies of both operands stay in the first-level cache */
  CPU_REDUCTION_BYTES = 256,  /* two reads of this much device memory take no longer than a launch */
  USER_PIECE_BYTES = 1 << 20, /* the host memory that a copy of a user op's operand aims at */
};

static bool same_data(const hy_span *x, const hy_span *y) {
  if (x->layout != y->layout) return false;
  return x->layout == NULL ? hy_span_address(x) == hy_span_address(y)
                           : x->base == y->base && x->offset == y->offset;
}

static const char *packed_operand(const hy_span *span, int64_t offset, int64_t bytes, char *tile) {
  if (span->layout == NULL) return hy_span_address(span) + offset;
  hy_layout_pack(tile, span->base, span->layout, span->offset + offset, bytes);
  return tile;
}

HY_NOINLINE static void reduce_tiles(hy_reducer *reduce, int64_t element_bytes, const hy_span *out,
                                     const hy_span *a, const hy_span *b, int64_t bytes) {
  char tiles[2][TILE_BYTES] HY_CACHE_ALIGNED;
  int64_t tile_bytes = TILE_BYTES - TILE_BYTES % element_bytes;
  for (int64_t done = 0; done < bytes; done += tile_bytes) {
    int64_t step = hy_min(tile_bytes, bytes - done);
    char *result = out->layout == NULL ? hy_span_address(out) + done : tiles[1];
    reduce(result, packed_operand(a, done, step, tiles[0]), packed_operand(b, done, step, tiles[1]), step);
    if (out->layout != NULL) hy_layout_unpack(out->base, out->layout, out->offset + done, result, step);
  }
}

static void call_user(const hy_op *op, hy_type *type, char *in, char *inout, int64_t count) {
  for (int64_t done = 0; done < count; done += INT_MAX)
    op->call(op, in + done * type->extent, inout + done * type->extent, hy_min(count - done, INT_MAX), type);
}

/* The address that a user would pass for the element at the span's offset. */
static char *element_address(const hy_span *span, const hy_type *type) {
  return span->base - (span->layout == NULL ? type->true_lb : 0) + span->offset / type->size * type->extent;
}

/* A reduction through the host. For each piece it fetches the operands that the CPU cannot use where they
 * lie, computes the result in the place of the second one's copy, and stores it. */
typedef struct host_reduction {
  hy_pipeline pipeline;
  const hy_op *op;
  hy_type *type;
  hy_span out, operands[2];
  bool fetched[2];
  /* A user's function needs copies that are shaped like the type, so its one lane has these for staging. */
  hy_span shaped[2];
  void *allocations[2];
  hy_callback deferred;
  hy_piece *deferred_piece;
} host_reduction;

static host_reduction *reduction_of(const hy_piece *piece) { return (host_reduction *)piece->pipeline; }

static hy_span copy_of_operand(const hy_piece *piece, int operand) {
  const host_reduction *r = reduction_of(piece);
  if (r->op->code == HY_OP_USER) return r->shaped[operand];
  hy_span half = piece->staging;
  half.base += operand * r->pipeline.piece_bytes;
  return half;
}

static int fetch(hy_piece *piece, int operand) {
  const host_reduction *r = reduction_of(piece);
  hy_span to = copy_of_operand(piece, operand), from = hy_piece_of(piece, &r->operands[operand]);
  return r->fetched[operand] ? hy_copy(&to, &from, piece->bytes, &piece->done) : MPI_SUCCESS;
}

static int fetch_a(hy_piece *piece) { return fetch(piece, 0); }
static int fetch_b(hy_piece *piece) { return fetch(piece, 1); }

static void resume_deferred(hy_callback *deferred) {
  hy_piece *piece = HY_CONTAINER(deferred, host_reduction, deferred)->deferred_piece;
  piece->done.run(&piece->done, MPI_SUCCESS);
}

static int await_users_thread(hy_piece *piece) {
  host_reduction *r = reduction_of(piece);
  if (r->op->code != HY_OP_USER || !hy_progress_thread_must_defer()) return MPI_SUCCESS;
  r->deferred.run = resume_deferred;
  r->deferred_piece = piece;
  hy_progress_thread_defer(&r->deferred);
  return HY_PENDING;
}

static int compute_and_store(hy_piece *piece) {
  const host_reduction *r = reduction_of(piece);
  hy_span out = hy_piece_of(piece, &r->out), result = copy_of_operand(piece, 1), in[2];
  for (int i = 0; i < 2; i++)
    in[i] = r->fetched[i] ? copy_of_operand(piece, i) : hy_piece_of(piece, &r->operands[i]);
  if (r->op->code == HY_OP_USER)
    call_user(r->op, r->type, element_address(&in[0], r->type), element_address(&in[1], r->type),
              piece->bytes / r->type->size);
  else
    reduce_tiles(hy_op_reducer(r->op, r->type), r->type->basic->size, &result, &in[0], &in[1], piece->bytes);
  return hy_copy(&out, &result, piece->bytes, &piece->done);
}

static void plan_packed_copies(host_reduction *r) {
  int64_t half = HY_STAGING_BYTES / 2;
  r->pipeline.piece_bytes = hy_min(r->pipeline.bytes, half - half % r->type->basic->size);
  r->pipeline.lanes = r->pipeline.buffers = 2;
  r->pipeline.near = r->fetched[0]   ? r->operands[0].memory
                     : r->fetched[1] ? r->operands[1].memory
                                     : r->out.memory;
}

static void free_shaped_copies(hy_pipeline *pipeline) {
  for (int i = 0; i < 2; i++) free(((host_reduction *)pipeline)->allocations[i]);
}

static int make_shaped_copies(host_reduction *r) {
  const hy_type *type = r->type;
  int64_t count = hy_max(1, USER_PIECE_BYTES / hy_max(type->size, llabs(type->extent)));
  r->pipeline.piece_bytes = hy_min(r->pipeline.bytes, count * type->size);
  r->pipeline.lanes = 1;
  r->fetched[0] |= r->operands[0].layout != NULL && r->operands[0].layout != type->layout;
  r->fetched[1] = true;
  int err = MPI_SUCCESS;
  for (int i = 0; i < 2 && err == MPI_SUCCESS; i++)
    if (r->fetched[i])
      err = hy_shaped_allocate(type, r->pipeline.piece_bytes, &r->allocations[i], &r->shaped[i]);
  return err;
}

HY_NOINLINE static int reduce_through_host(const hy_op *op, const hy_type *type, const hy_span *out,
                                           const hy_span *a, const hy_span *b, int64_t bytes,
                                           hy_completion *done) {
  static hy_stage *const stages[] = {fetch_a, fetch_b, await_users_thread, compute_and_store, NULL};
  host_reduction *r = malloc(sizeof *r);
  if (r == NULL) return hy_fail_memory("a reduction");
  *r = (host_reduction){.pipeline = {.stages = stages, .bytes = bytes, .cleanup = free_shaped_copies},
                        .op = op,
                        .type = (hy_type *)type,
                        .out = *out,
                        .operands = {*a, *b},
                        .fetched = {hy_memory_on_device(a->memory), hy_memory_on_device(b->memory)}};
  int err = MPI_SUCCESS;
  if (op->code == HY_OP_USER)
    err = make_shaped_copies(r);
  else
    plan_packed_copies(r);
  if (err == MPI_SUCCESS) return hy_pipeline_run(&r->pipeline, done);
  free_shaped_copies(&r->pipeline);
  free(r);
  return err;
}

static void reduce_scattered(const hy_op *op, const hy_type *basic, const hy_span *out, const hy_span *a,
                             const hy_span *b, int64_t bytes) {
  bool arrays = out->layout == basic->layout && a->layout == basic->layout && b->layout == basic->layout;
  hy_reducer *padded = arrays ? hy_op_padded_reducer(op, basic) : NULL;
  if (padded != NULL)
    padded(element_address(out, basic), element_address(a, basic), element_address(b, basic), bytes);
  else
    reduce_tiles(hy_op_reducer(op, basic), basic->size, out, a, b, bytes);
}

static int count_on_device(const hy_span *out, const hy_span *a, const hy_span *b) {
  return hy_memory_on_device(out->memory) + hy_memory_on_device(a->memory) + hy_memory_on_device(b->memory);
}

/* A reduction that suits the GPU's kernel. */
typedef struct gpu_reduction {
  hy_completion loaded, *done;
  const hy_op *op;
  const hy_type *type;
  hy_span out, operands[2];
  int64_t bytes;
} gpu_reduction;

static int reduce_on_gpu(const gpu_reduction *r) {
  if (hy_device->lacks_kernels(r->out.memory.device))
    return reduce_through_host(r->op, r->type, &r->out, &r->operands[0], &r->operands[1], r->bytes, r->done);
  return hy_device->reduce(hy_op_arithmetic(r->op, r->type), r->operands, 2, &r->out, 1, r->bytes, r->done);
}

static void on_kernels_loaded(hy_completion *loaded, __attribute__((unused)) int err) {
  gpu_reduction *r = HY_CONTAINER(loaded, gpu_reduction, loaded);
  hy_completion_follow(r->done, reduce_on_gpu(r));
  free(r);
}

static int load_kernels_and_reduce(const gpu_reduction *r) {
  if (HY_UNLIKELY(hy_device->lacks_kernels(r->out.memory.device))) {
    gpu_reduction *later = memcpy(hy_allocate_or_abort(sizeof *r), r, sizeof *r);
    if (hy_device->load_kernels(r->out.memory.device, &later->loaded) == HY_PENDING) return HY_PENDING;
    free(later);
  }
  return reduce_on_gpu(r);
}

HY_NOINLINE int hy_op_apply_spans(const hy_op *op, const hy_type *type, const hy_span *out, const hy_span *a,
                                  const hy_span *b, int64_t bytes, hy_completion *done) {
  if (bytes == 0) return MPI_SUCCESS;
  if (op->code >= HY_OP_REPLACE) {
    const hy_span *kept = op->code == HY_OP_REPLACE ? a : b;
    return same_data(out, kept) ? MPI_SUCCESS : hy_copy(out, kept, bytes, done);
  }
  int on_device = count_on_device(out, a, b);
  if (HY_LIKELY(on_device == 0)) {
    if (out->layout == NULL && a->layout == NULL && b->layout == NULL)
      hy_op_reducer(op, type)(hy_span_address(out), hy_span_address(a), hy_span_address(b), bytes);
    else
      reduce_scattered(op, type->basic, out, a, b, bytes);
    return MPI_SUCCESS;
  }
  hy_lock_merge();
  bool one_gpu =
      on_device == 3 && a->memory.device == out->memory.device && b->memory.device == out->memory.device;
  bool suits_cpu = bytes <= CPU_REDUCTION_BYTES && one_gpu && hy_device->cpu_reaches(a, bytes) &&
                   hy_device->cpu_reaches(b, bytes) && hy_device->cpu_reaches(out, bytes);
  if (one_gpu && !suits_cpu && hy_op_arithmetic(op, type) < HY_ARITHMETIC_DEVICE_END)
    return load_kernels_and_reduce(
        &(gpu_reduction){{on_kernels_loaded}, done, op, type, *out, {*a, *b}, bytes});
  return reduce_through_host(op, type, out, a, b, bytes, done);
}

int hy_op_apply(const hy_op *op, const hy_buffer *out, const hy_buffer *a, const hy_buffer *b,
                hy_completion *done) {
  hy_span to = hy_buffer_span(out, 0), left = hy_buffer_span(a, 0), right = hy_buffer_span(b, 0);
  if (op->code != HY_OP_USER) return hy_op_apply_spans(op, out->type, &to, &left, &right, out->bytes, done);
  if (out->bytes == 0) return MPI_SUCCESS;
  /* The user's function overwrites its second operand, so that one must be the result's place. */
  bool into_a = out->address == a->address, into_b = out->address == b->address;
  bool in_section = out->type->placed || a->type->placed || b->type->placed;
  if (count_on_device(&to, &left, &right) > 0 || (into_a && !op->commutative) || in_section ||
      hy_progress_thread_must_defer())
    return reduce_through_host(op, hy_type_unplaced(out->type), &to, &left, &right, out->bytes, done);
  if (!into_a && !into_b) hy_layout_copy(to.base, to.layout, 0, right.base, right.layout, 0, out->bytes);
  call_user(op, out->type, into_a ? b->address : a->address, out->address, out->count);
  return MPI_SUCCESS;
}

int hy_reduce_local(const void *inbuf, void *inoutbuf, int64_t count, hy_type *type, hy_op *op) {
  hy_buffer in, inout;
  int err = hy_op_check(op, type);
  if (err == MPI_SUCCESS) err = hy_check_buffer("inbuf", inbuf, count, type, &in);
  if (err == MPI_SUCCESS) err = hy_check_buffer("inoutbuf", inoutbuf, count, type, &inout);
  if (err != MPI_SUCCESS || inout.bytes == 0) return err;
  if (inbuf == inoutbuf) return hy_fail(MPI_ERR_BUFFER, "inbuf and inoutbuf are both %p", inbuf);
  err = hy_memory_order_now(in.memory);
  if (err == MPI_SUCCESS) err = hy_memory_order_now(inout.memory);
  if (err != MPI_SUCCESS) return err;
  hy_blocker blocker;
  return hy_block(&blocker, hy_op_apply(op, &inout, &in, &inout, hy_blocker_init(&blocker)));
}
