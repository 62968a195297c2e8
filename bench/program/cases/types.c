/* Ping-pong with derived datatypes on both sides. */
#include <stdlib.h>

#include "kinds.h"

enum { WORD = 8, STRUCT_DATA = 12, STRUCT_EXTENT = 24, STRUCT_INT = 16 };

static MPI_Datatype type;

typedef struct block {
  int64_t index, offset, bytes;
} block;

/* Steps to a shape's next block. An indexed shape has blocks of 1 to 8 doubles and gaps of 1 to 4. */
static void next_block(int shape, int block_bytes, block *at) {
  uint32_t random = (uint32_t)at->index * 2654435761U;
  int64_t end = at->offset + at->bytes;
  if (shape == STRIDED) *at = (block){at->index, at->index * 2 * block_bytes, block_bytes};
  if (shape == INDEXED)
    *at = (block){at->index, end + WORD * (1 + (random >> 20) % 4), WORD * (1 + (random >> 29))};
  if (shape == STRUCTS) {
    bool is_int = at->index % 2;
    *at = (block){at->index, at->index / 2 * STRUCT_EXTENT + is_int * STRUCT_INT,
                  is_int ? STRUCT_DATA - WORD : WORD};
  }
  at->index++;
}

/* Returns the last block of the least shape that holds b->bytes. */
static block last_block(const bench *b, int shape, int block_bytes) {
  block at = {0};
  for (int64_t data = 0; data < b->bytes || data == 0 || (shape == STRUCTS && at.index % 2); data += at.bytes)
    next_block(shape, block_bytes, &at);
  return at;
}

static void create_indexed(int count, MPI_Datatype *out) {
  int *lengths = bench_allocate(2 * sizeof(int) * count), *displacements = lengths + count;
  block at = {0};
  for (int i = 0; i < count; i++) {
    next_block(INDEXED, 0, &at);
    lengths[i] = (int)(at.bytes / WORD);
    displacements[i] = (int)(at.offset / WORD);
  }
  MPI_Type_indexed(count, lengths, displacements, MPI_DOUBLE, out);
  free(lengths);
}

static void create_structs(int count, MPI_Datatype *out) {
  MPI_Datatype fields, element;
  MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, STRUCT_INT},
                         (MPI_Datatype[]){MPI_DOUBLE, MPI_INT32_T}, &fields);
  MPI_Type_create_resized(fields, 0, STRUCT_EXTENT, &element);
  MPI_Type_contiguous(count, element, out);
  MPI_Type_free(&element);
  MPI_Type_free(&fields);
}

int64_t bench_shape_create(const bench *b, int shape, int block_bytes, MPI_Datatype *out) {
  block last = last_block(b, shape, block_bytes);
  int count = (int)last.index;
  if (shape == STRIDED) MPI_Type_vector(count, block_bytes / WORD, 2 * block_bytes / WORD, MPI_DOUBLE, out);
  if (shape == INDEXED) create_indexed(count, out);
  if (shape == STRUCTS) create_structs(count / 2, out);
  MPI_Type_commit(out);
  return last.offset + last.bytes;
}

void bench_shape_expect(const bench *b, int shape, int block_bytes, int source) {
  int64_t count = last_block(b, shape, block_bytes).index;
  for (block at = {0}; at.index < count;) {
    next_block(shape, block_bytes, &at);
    bench_expect(b, at.offset, source, at.offset, at.bytes);
  }
}

static const char *typed_open(bench *b) {
  if (b->ranks < 2) return BENCH_NEEDS_PAIR;
  int64_t span = bench_shape_create(b, b->row->variant, b->row->detail, &type);
  bench_use_buffers(b, span, span);
  b->operations = 2;
  return NULL;
}

static void typed_round(bench *b) {
  if (b->leads) MPI_Send(b->send, 1, type, b->partner, 0, MPI_COMM_WORLD);
  MPI_Recv(b->receive, 1, type, b->partner, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  if (!b->leads) MPI_Send(b->send, 1, type, b->partner, 0, MPI_COMM_WORLD);
}

static void typed_expect(bench *b) { bench_shape_expect(b, b->row->variant, b->row->detail, b->partner); }

static void typed_close(bench *b) {
  (void)b;
  MPI_Type_free(&type);
}

const bench_kind bench_typed = {
    .open = typed_open, .round = typed_round, .expect = typed_expect, .close = typed_close};
