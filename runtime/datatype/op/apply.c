/* Applies an op to data of any layout and memory kind. */
#include <limits.h>
#include <stdlib.h>

#include "runtime/datatype/arithmetic.h"
#include "runtime/datatype/op.h"
#include "runtime/datatype/shaped.h"
#include "runtime/object/check.h"

enum {
  TILE_BYTES = 4096,          /* the packed copies of both operands stay in the first-level cache */
  USER_PIECE_BYTES = 1 << 20, /* the host memory that a copy of a user op's operand aims at */
};

static bool same_data(const hy_span *x, const hy_span *y) {
  if (x->layout != y->layout) return false;
  return x->layout == NULL ? hy_span_address(x) == hy_span_address(y)
                           : x->base == y->base && x->offset == y->offset;
}

static hy_span moved(const hy_span *span, int64_t bytes) {
  hy_span later = *span;
  later.offset += bytes;
  return later;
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

/* A reduction through the host. For each piece it fetches operands, computes, and stores the result. */
typedef enum stage { FETCH_A, FETCH_B, COMPUTE_AND_STORE, NEXT_PIECE } stage;
typedef struct relay {
  hy_completion resume, *done;
  hy_deferred deferred;
  const hy_op *op;
  hy_type *type;
  hy_span out, operands[2];
  hy_span copies[2];    /* in host memory: packed for a predefined op, shaped like the type for a user's */
  void *allocations[2]; /* behind a user op's copies */
  bool fetched[2];
  int64_t offset, bytes, piece_bytes;
  stage next;
} relay;

static void call_user(const hy_op *op, hy_type *type, char *in, char *inout, int64_t count) {
  for (int64_t done = 0; done < count; done += INT_MAX)
    op->call(op, in + done * type->extent, inout + done * type->extent, hy_min(count - done, INT_MAX), type);
}

/* The address that a user would pass for the element at the span's offset. */
static char *element_address(const hy_span *span, const hy_type *type) {
  return span->base - (span->layout == NULL ? type->true_lb : 0) + span->offset / type->size * type->extent;
}

static int compute_and_store(relay *r, int64_t bytes) {
  hy_span out = moved(&r->out, r->offset), in[2];
  for (int i = 0; i < 2; i++) in[i] = r->fetched[i] ? r->copies[i] : moved(&r->operands[i], r->offset);
  if (r->op->code == HY_OP_USER)
    call_user(r->op, r->type, element_address(&in[0], r->type), element_address(&in[1], r->type),
              bytes / r->type->size);
  else
    reduce_tiles(hy_op_reducer(r->op, r->type), r->type->basic->size, &r->copies[1], &in[0], &in[1], bytes);
  return hy_copy(&out, &r->copies[1], bytes, &r->resume);
}

static int run_stage(relay *r) {
  int64_t bytes = hy_min(r->piece_bytes, r->bytes - r->offset);
  stage now = r->next;
  if (now == COMPUTE_AND_STORE && r->op->code == HY_OP_USER && hy_helper_must_defer())
    return hy_helper_defer(&r->deferred, &r->resume);
  r->next = (now + 1) % (NEXT_PIECE + 1);
  if (now == COMPUTE_AND_STORE) return compute_and_store(r, bytes);
  if (now == NEXT_PIECE) {
    r->offset += bytes;
    return MPI_SUCCESS;
  }
  hy_span from = moved(&r->operands[now], r->offset);
  return r->fetched[now] ? hy_copy(&r->copies[now], &from, bytes, &r->resume) : MPI_SUCCESS;
}

/* Destroys the relay unless it is pending. */
static int run_relay(relay *r, int err) {
  while (err == MPI_SUCCESS && r->offset < r->bytes) err = run_stage(r);
  if (err == HY_PENDING) return err;
  for (int i = 0; i < 2; i++) {
    if (r->op->code != HY_OP_USER && r->copies[i].base != NULL) hy_staging_release(&r->copies[i]);
    free(r->allocations[i]);
  }
  free(r);
  return err;
}

static void resume_relay(hy_completion *self, int err) {
  relay *r = HY_CONTAINER(self, relay, resume);
  hy_completion *done = r->done;
  err = run_relay(r, err);
  if (err != HY_PENDING) done->run(done, err);
}

static int make_packed_copies(relay *r) {
  hy_memory near = r->fetched[0]   ? r->operands[0].memory
                   : r->fetched[1] ? r->operands[1].memory
                                   : r->out.memory;
  r->piece_bytes = HY_STAGING_BYTES - HY_STAGING_BYTES % r->type->basic->size;
  int err = r->fetched[0] ? hy_staging_acquire(near, &r->copies[0]) : MPI_SUCCESS;
  return err != MPI_SUCCESS ? err : hy_staging_acquire(near, &r->copies[1]);
}

static int make_shaped_copies(relay *r) {
  const hy_type *type = r->type;
  int64_t count = hy_max(1, USER_PIECE_BYTES / hy_max(type->size, llabs(type->extent)));
  r->piece_bytes = hy_min(r->bytes, count * type->size);
  r->fetched[0] |= r->operands[0].layout != NULL && r->operands[0].layout != type->layout;
  r->fetched[1] = true;
  int err = MPI_SUCCESS;
  for (int i = 0; i < 2 && err == MPI_SUCCESS; i++)
    if (r->fetched[i]) err = hy_shaped_allocate(type, r->piece_bytes, &r->allocations[i], &r->copies[i]);
  return err;
}

HY_NOINLINE static int start_relay(const hy_op *op, const hy_type *type, const hy_span *out, const hy_span *a,
                                   const hy_span *b, int64_t bytes, hy_completion *done) {
  relay *r = malloc(sizeof *r);
  if (r == NULL) return hy_fail_memory("a reduction");
  *r = (relay){.resume = {resume_relay},
               .done = done,
               .op = op,
               .type = (hy_type *)type,
               .out = *out,
               .operands = {*a, *b},
               .fetched = {hy_memory_on_device(a->memory), hy_memory_on_device(b->memory)},
               .bytes = bytes};
  return run_relay(r, op->code == HY_OP_USER ? make_shaped_copies(r) : make_packed_copies(r));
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
  int arithmetic = hy_op_arithmetic(op, type);
  bool one_gpu =
      on_device == 3 && a->memory.device == out->memory.device && b->memory.device == out->memory.device;
  if (one_gpu && arithmetic < HY_ARITHMETIC_DEVICE_END && !hy_device->lacks_kernels(out->memory.device))
    return hy_device->reduce(arithmetic, out, a, b, bytes, done);
  return start_relay(op, type, out, a, b, bytes, done);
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
      hy_helper_must_defer())
    return start_relay(op, hy_type_unplaced(out->type), &to, &left, &right, out->bytes, done);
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
