/* Two patterns from applications on 3-D grids, both with subarray types: the transpose of an FFT and a halo
 * exchange. */
#include <stdlib.h>

#include "kinds.h"

enum { COMPLEX = 16, WORD = 8, FACES = 6, LONGEST_HALO_EDGE = 500 };

static MPI_Datatype subarray(const int sizes[3], const int part[3], const int start[3],
                             MPI_Datatype element) {
  MPI_Datatype type;
  MPI_Type_create_subarray(3, sizes, part, start, MPI_ORDER_C, element, &type);
  MPI_Type_commit(&type);
  return type;
}

/* A cube of complex numbers that is split along its middle axis becomes split along its last. */
static struct {
  int edge;
  int *ones, *zeros;
  MPI_Datatype *send_types, *receive_types;
  MPI_Request request;
} fft;

static int slab_start(const bench *b, int rank) { return (int)((int64_t)fft.edge * rank / b->ranks); }
static int slab_size(const bench *b, int rank) { return slab_start(b, rank + 1) - slab_start(b, rank); }

static int transpose_call(const bench *b) {
  return BENCH_CALL(b->row->detail, &fft.request, Alltoallw, Ialltoallw, b->send, fft.ones, fft.zeros,
                    fft.send_types, b->receive, fft.ones, fft.zeros, fft.receive_types, MPI_COMM_WORLD);
}

static const char *transpose_open(bench *b) {
  int n = 1;
  while ((int64_t)n * n * n * COMPLEX < b->bytes) n++;
  if (n < b->ranks) return "has fewer planes than ranks";
  fft.edge = n;
  fft.ones = bench_allocate(2 * sizeof(int) * b->ranks);
  fft.zeros = fft.ones + b->ranks;
  fft.send_types = bench_allocate(2 * sizeof(MPI_Datatype) * b->ranks);
  fft.receive_types = fft.send_types + b->ranks;
  int mine = slab_size(b, b->rank);
  for (int peer = 0; peer < b->ranks; peer++) {
    int theirs = slab_size(b, peer), start = slab_start(b, peer);
    fft.ones[peer] = 1;
    fft.send_types[peer] =
        subarray((int[]){n, mine, n}, (int[]){n, mine, theirs}, (int[]){0, 0, start}, MPI_C_DOUBLE_COMPLEX);
    fft.receive_types[peer] =
        subarray((int[]){n, n, mine}, (int[]){n, theirs, mine}, (int[]){0, start, 0}, MPI_C_DOUBLE_COMPLEX);
  }
  int64_t bytes = (int64_t)n * n * mine * COMPLEX;
  bench_use_buffers(b, bytes, bytes);
  if (b->row->detail == PERSISTENT) transpose_call(b);
  return NULL;
}

static void transpose_round(bench *b) {
  if (b->row->detail == PERSISTENT)
    MPI_Start(&fft.request);
  else
    transpose_call(b);
  if (b->row->detail != BLOCKING) MPI_Wait(&fft.request, MPI_STATUS_IGNORE);
}

static void transpose_expect(bench *b) {
  int64_t n = fft.edge, mine = slab_size(b, b->rank);
  for (int peer = 0; peer < b->ranks; peer++) {
    int64_t theirs = slab_size(b, peer);
    for (int64_t row = 0; row < n * theirs; row++)
      bench_expect(b, (row / theirs * n + slab_start(b, peer) + row % theirs) * mine * COMPLEX, peer,
                   (row * n + slab_start(b, b->rank)) * COMPLEX, mine * COMPLEX);
  }
}

static void transpose_close(bench *b) {
  if (b->row->detail == PERSISTENT) MPI_Request_free(&fft.request);
  for (int i = 0; i < 2 * b->ranks; i++) MPI_Type_free(&fft.send_types[i]);
  free(fft.send_types);
  free(fft.ones);
}

const bench_kind bench_transpose = {
    .open = transpose_open, .round = transpose_round, .expect = transpose_expect, .close = transpose_close};

/* Each rank has a cube of doubles with a ghost layer, in a periodic grid. Face 2d is the low side of axis d.
 */
static struct {
  int edge;
  MPI_Comm comm;
  int neighbours[FACES];
  MPI_Datatype inner[FACES], ghost[FACES];
  MPI_Request requests[2 * FACES];
} halo;

static MPI_Datatype face_type(int axis, int layer) {
  int n = halo.edge, part[3] = {n, n, n}, start[3] = {1, 1, 1};
  part[axis] = 1;
  start[axis] = layer;
  return subarray((int[]){n + 2, n + 2, n + 2}, part, start, MPI_DOUBLE);
}

static void halo_post(const bench *b) {
  bool persistent = b->row->variant == HALO_PERSISTENT;
  for (int face = 0; face < FACES; face++)
    (persistent ? MPI_Recv_init : MPI_Irecv)(b->receive, 1, halo.ghost[face], halo.neighbours[face], face ^ 1,
                                             halo.comm, &halo.requests[face]);
  for (int face = 0; face < FACES; face++)
    (persistent ? MPI_Send_init : MPI_Isend)(b->send, 1, halo.inner[face], halo.neighbours[face], face,
                                             halo.comm, &halo.requests[FACES + face]);
}

static const char *halo_open(bench *b) {
  int n = 1, dims[3] = {0};
  while ((int64_t)n * n * WORD < b->bytes) n++;
  if (n > LONGEST_HALO_EDGE) return "would need a buffer over 1 GB";
  halo.edge = n;
  MPI_Dims_create(b->ranks, 3, dims);
  MPI_Cart_create(MPI_COMM_WORLD, 3, dims, (int[]){1, 1, 1}, 0, &halo.comm);
  for (int face = 0; face < FACES; face++) {
    if (face % 2 == 0)
      MPI_Cart_shift(halo.comm, face / 2, 1, &halo.neighbours[face], &halo.neighbours[face + 1]);
    halo.inner[face] = face_type(face / 2, face % 2 ? n : 1);
    halo.ghost[face] = face_type(face / 2, face % 2 ? n + 1 : 0);
  }
  int64_t bytes = (int64_t)(n + 2) * (n + 2) * (n + 2) * WORD;
  bench_use_buffers(b, bytes, bytes);
  if (b->row->variant == HALO_PERSISTENT) halo_post(b);
  return NULL;
}

static void halo_round(bench *b) {
  static const int ones[FACES] = {1, 1, 1, 1, 1, 1};
  static const MPI_Aint zeros[FACES];
  if (b->row->variant == HALO_NEIGHBOR) {
    MPI_Neighbor_alltoallw(b->send, ones, zeros, halo.inner, b->receive, ones, zeros, halo.ghost, halo.comm);
    return;
  }
  if (b->row->variant == HALO_PERSISTENT)
    MPI_Startall(2 * FACES, halo.requests);
  else
    halo_post(b);
  bench_wait_all(2 * FACES, halo.requests);
}

static void halo_expect(bench *b) {
  int64_t n = halo.edge, strides[3] = {(n + 2) * (n + 2) * WORD, (n + 2) * WORD, WORD};
  for (int face = 0; face < FACES; face++) {
    int axis = face / 2;
    for (int64_t cell = 0; cell < n * n; cell++) {
      int64_t across = (1 + cell / n) * strides[(axis + 1) % 3] + (1 + cell % n) * strides[(axis + 2) % 3];
      bench_expect(b, across + (face % 2 ? n + 1 : 0) * strides[axis], halo.neighbours[face],
                   across + (face % 2 ? 1 : n) * strides[axis], WORD);
    }
  }
}

static void halo_close(bench *b) {
  for (int i = 0; b->row->variant == HALO_PERSISTENT && i < 2 * FACES; i++)
    MPI_Request_free(&halo.requests[i]);
  for (int face = 0; face < FACES; face++) {
    MPI_Type_free(&halo.inner[face]);
    MPI_Type_free(&halo.ghost[face]);
  }
  MPI_Comm_free(&halo.comm);
}

const bench_kind bench_halo = {
    .open = halo_open, .round = halo_round, .expect = halo_expect, .close = halo_close};
