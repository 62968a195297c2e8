/* Start an operation, compute without calling MPI, then wait. With full overlap a round takes the longer of
 * the two, and with none their sum. */
#include "kinds.h"

enum { WORD = 8, MOST_BUFFER_BYTES = 1 << 30 };
/* The computation lasts about as long as a transfer between two cores. */
static const double LEAST_SECONDS = 0.5e-6, BYTES_PER_SECOND = 20e9;

static void compute(const bench *b) {
  double end = bench_now() + LEAST_SECONDS + (double)b->bytes / BYTES_PER_SECOND;
  while (bench_now() < end) continue;
}

static const char *overlap_open(bench *b) {
  int64_t bytes = b->bytes * (b->row->variant == OVERLAP_ALLTOALL ? b->ranks : 1);
  if (b->ranks < 2) return BENCH_NEEDS_PAIR;
  if (bytes > MOST_BUFFER_BYTES) return "would need a buffer over 1 GB";
  b->reals = b->row->variant == OVERLAP_ALLREDUCE;
  bench_use_buffers(b, bytes, bytes);
  return NULL;
}

static void overlap_round(bench *b) {
  MPI_Request request;
  int way = b->row->variant, count = (int)b->bytes;
  bool pairwise = way == SENDER_COMPUTES || way == RECEIVER_COMPUTES;
  if (way == OVERLAP_ALLREDUCE)
    MPI_Iallreduce(b->send, b->receive, count / WORD, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &request);
  else if (way == OVERLAP_ALLTOALL)
    MPI_Ialltoall(b->send, count, MPI_BYTE, b->receive, count, MPI_BYTE, MPI_COMM_WORLD, &request);
  else if (b->leads)
    MPI_Isend(b->send, count, MPI_BYTE, b->partner, 0, MPI_COMM_WORLD, &request);
  else
    MPI_Irecv(b->receive, count, MPI_BYTE, b->partner, 0, MPI_COMM_WORLD, &request);
  if (!pairwise || b->leads == (way == SENDER_COMPUTES)) compute(b);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  if (pairwise && !b->leads) MPI_Send(NULL, 0, MPI_BYTE, b->partner, 1, MPI_COMM_WORLD);
  if (pairwise && b->leads) MPI_Recv(NULL, 0, MPI_BYTE, b->partner, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void overlap_expect(bench *b) {
  if (b->row->variant == OVERLAP_ALLREDUCE) {
    bench_expect_sum(0, b->ranks, 0, b->bytes / WORD * WORD);
  } else if (b->row->variant == OVERLAP_ALLTOALL) {
    for (int peer = 0; peer < b->ranks; peer++)
      bench_expect(b, peer * b->bytes, peer, b->rank * b->bytes, b->bytes);
  } else if (!b->leads) {
    bench_expect(b, 0, b->partner, 0, b->bytes);
  }
}

const bench_kind bench_overlap = {.open = overlap_open, .round = overlap_round, .expect = overlap_expect};
