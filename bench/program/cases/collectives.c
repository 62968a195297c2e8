/* Every collective in its three forms. A round of a rooted one runs it from the first rank and then the last,
 * so that calls cannot stream past each other. The v and w forms lay their blocks out backwards. Neighbours
 * form a ring. */
#include <stdlib.h>

#include "kinds.h"

enum { WORD = 8, MOST_BUFFER_BYTES = 1 << 30 };

/* How the blocks that a rank receives relate to those sent. */
typedef enum flow { NOTHING, FROM_ROOT, FROM_EACH, SUM_OF_ALL, SUM_UP_TO_ME, SUM_BEFORE_ME } flow;
enum { ROOTED = 1, ONLY_ROOT_RECEIVES = 2, BLOCK_FOR_EACH = 4, BACKWARDS = 8, NEIGHBOURS = 16 };

static const struct traits {
  flow flow;
  unsigned flags;
} TRAITS[] = {
    [BARRIER] = {NOTHING, 0},
    [BCAST] = {FROM_ROOT, ROOTED},
    [GATHER] = {FROM_EACH, ROOTED | ONLY_ROOT_RECEIVES},
    [GATHERV] = {FROM_EACH, ROOTED | ONLY_ROOT_RECEIVES | BACKWARDS},
    [SCATTER] = {FROM_ROOT, ROOTED | BLOCK_FOR_EACH},
    [SCATTERV] = {FROM_ROOT, ROOTED | BLOCK_FOR_EACH | BACKWARDS},
    [ALLGATHER] = {FROM_EACH, 0},
    [ALLGATHERV] = {FROM_EACH, BACKWARDS},
    [ALLTOALL] = {FROM_EACH, BLOCK_FOR_EACH},
    [ALLTOALLV] = {FROM_EACH, BLOCK_FOR_EACH | BACKWARDS},
    [ALLTOALLW] = {FROM_EACH, BLOCK_FOR_EACH | BACKWARDS},
    [REDUCE] = {SUM_OF_ALL, ROOTED | ONLY_ROOT_RECEIVES},
    [ALLREDUCE] = {SUM_OF_ALL, 0},
    [REDUCE_SCATTER_BLOCK] = {SUM_OF_ALL, BLOCK_FOR_EACH},
    [REDUCE_SCATTER] = {SUM_OF_ALL, BLOCK_FOR_EACH},
    [SCAN] = {SUM_UP_TO_ME, 0},
    [EXSCAN] = {SUM_BEFORE_ME, 0},
    [NEIGHBOR_ALLGATHER] = {FROM_EACH, NEIGHBOURS},
    [NEIGHBOR_ALLGATHERV] = {FROM_EACH, NEIGHBOURS | BACKWARDS},
    [NEIGHBOR_ALLTOALL] = {FROM_EACH, NEIGHBOURS | BLOCK_FOR_EACH},
    [NEIGHBOR_ALLTOALLV] = {FROM_EACH, NEIGHBOURS | BLOCK_FOR_EACH | BACKWARDS},
    [NEIGHBOR_ALLTOALLW] = {FROM_EACH, NEIGHBOURS | BLOCK_FOR_EACH | BACKWARDS},
};

static struct state {
  struct traits traits;
  MPI_Comm comm;
  int peers, neighbours[2];
  int count; /* of `type` in a block */
  int64_t block_bytes;
  MPI_Datatype type, *types;
  int *counts, *offsets;
  MPI_Aint *wide_offsets;
  MPI_Request requests[2]; /* one for each root */
} c;

static bool has(unsigned flag) { return (c.traits.flags & flag) != 0; }

#define CALL(name, nonblocking_name, ...) \
  BENCH_CALL(b->row->detail, &c.requests[turn], name, nonblocking_name, __VA_ARGS__)

static int call(const bench *b, int turn) {
  int n = c.count, root = turn * (b->ranks - 1);
  void *in = b->send, *out = b->receive;
  MPI_Datatype t = c.type;
  // clang-format off
  switch (b->row->variant) {
    case BARRIER: return CALL(Barrier, Ibarrier, c.comm);
    case BCAST: return CALL(Bcast, Ibcast, b->rank == root ? in : out, n, t, root, c.comm);
    case GATHER: return CALL(Gather, Igather, in, n, t, out, n, t, root, c.comm);
    case GATHERV: return CALL(Gatherv, Igatherv, in, n, t, out, c.counts, c.offsets, t, root, c.comm);
    case SCATTER: return CALL(Scatter, Iscatter, in, n, t, out, n, t, root, c.comm);
    case SCATTERV: return CALL(Scatterv, Iscatterv, in, c.counts, c.offsets, t, out, n, t, root, c.comm);
    case ALLGATHER: return CALL(Allgather, Iallgather, in, n, t, out, n, t, c.comm);
    case ALLGATHERV: return CALL(Allgatherv, Iallgatherv, in, n, t, out, c.counts, c.offsets, t, c.comm);
    case ALLTOALL: return CALL(Alltoall, Ialltoall, in, n, t, out, n, t, c.comm);
    case ALLTOALLV:
      return CALL(Alltoallv, Ialltoallv, in, c.counts, c.offsets, t, out, c.counts, c.offsets, t, c.comm);
    case ALLTOALLW:
      return CALL(Alltoallw, Ialltoallw, in, c.counts, c.offsets, c.types, out, c.counts, c.offsets, c.types,
                  c.comm);
    case REDUCE: return CALL(Reduce, Ireduce, in, out, n, t, MPI_SUM, root, c.comm);
    case ALLREDUCE: return CALL(Allreduce, Iallreduce, in, out, n, t, MPI_SUM, c.comm);
    case REDUCE_SCATTER_BLOCK:
      return CALL(Reduce_scatter_block, Ireduce_scatter_block, in, out, n, t, MPI_SUM, c.comm);
    case REDUCE_SCATTER: return CALL(Reduce_scatter, Ireduce_scatter, in, out, c.counts, t, MPI_SUM, c.comm);
    case SCAN: return CALL(Scan, Iscan, in, out, n, t, MPI_SUM, c.comm);
    case EXSCAN: return CALL(Exscan, Iexscan, in, out, n, t, MPI_SUM, c.comm);
    case NEIGHBOR_ALLGATHER: return CALL(Neighbor_allgather, Ineighbor_allgather, in, n, t, out, n, t, c.comm);
    case NEIGHBOR_ALLGATHERV:
      return CALL(Neighbor_allgatherv, Ineighbor_allgatherv, in, n, t, out, c.counts, c.offsets, t, c.comm);
    case NEIGHBOR_ALLTOALL: return CALL(Neighbor_alltoall, Ineighbor_alltoall, in, n, t, out, n, t, c.comm);
    case NEIGHBOR_ALLTOALLV:
      return CALL(Neighbor_alltoallv, Ineighbor_alltoallv, in, c.counts, c.offsets, t, out, c.counts,
                  c.offsets, t, c.comm);
    default:
      return CALL(Neighbor_alltoallw, Ineighbor_alltoallw, in, c.counts, c.wide_offsets, c.types, out,
                  c.counts, c.wide_offsets, c.types, c.comm);
  }
  // clang-format on
}

static int64_t offset_of(int peer) { return (has(BACKWARDS) ? c.peers - 1 - peer : peer) * c.block_bytes; }

static void make_ring(const bench *b) {
  static const int weights[] = {1, 1};
  c.peers = b->ranks > 2 ? 2 : 1;
  c.neighbours[0] = (b->rank + b->ranks - 1) % b->ranks;
  c.neighbours[1] = (b->rank + 1) % b->ranks;
  MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, c.peers, c.neighbours, weights, c.peers, c.neighbours,
                                 weights, MPI_INFO_NULL, 0, &c.comm);
}

/* Only byte counts and offsets matter: no reduction takes offsets. */
static void make_arrays(void) {
  c.counts = bench_allocate(c.peers * sizeof *c.counts);
  c.offsets = bench_allocate(c.peers * sizeof *c.offsets);
  c.wide_offsets = bench_allocate(c.peers * sizeof *c.wide_offsets);
  c.types = bench_allocate(c.peers * sizeof *c.types);
  for (int peer = 0; peer < c.peers; peer++) {
    c.counts[peer] = c.count;
    c.wide_offsets[peer] = c.offsets[peer] = (int)offset_of(peer);
    c.types[peer] = c.type;
  }
}

static const char *collective_open(bench *b) {
  c = (struct state){.traits = TRAITS[b->row->variant], .comm = b->comm, .peers = b->ranks};
  b->reals = c.traits.flow >= SUM_OF_ALL;
  c.type = b->reals ? MPI_DOUBLE : MPI_BYTE;
  c.count = (int)(b->reals ? (b->bytes + WORD - 1) / WORD : b->bytes);
  c.block_bytes = c.traits.flow == NOTHING ? 0 : (int64_t)c.count * (b->reals ? WORD : 1);
  bool many = (has(BLOCK_FOR_EACH) || c.traits.flow == FROM_EACH) && !has(NEIGHBOURS);
  if (many && c.block_bytes * b->ranks > MOST_BUFFER_BYTES) return "would need a buffer over 1 GB";
  if (has(NEIGHBOURS)) make_ring(b);
  make_arrays();
  bench_use_buffers(b, c.block_bytes * (has(BLOCK_FOR_EACH) ? c.peers : 1),
                    c.block_bytes * (c.traits.flow == FROM_EACH ? c.peers : 1));
  b->operations = has(ROOTED) ? 2 : 1;
  for (int turn = 0; b->row->detail == PERSISTENT && turn < b->operations; turn++) call(b, turn);
  return NULL;
}

static void collective_round(bench *b) {
  for (int turn = 0; turn < b->operations; turn++) {
    if (b->row->detail == PERSISTENT)
      MPI_Start(&c.requests[turn]);
    else
      call(b, turn);
    if (b->row->detail != BLOCKING) MPI_Wait(&c.requests[turn], MPI_STATUS_IGNORE);
  }
}

/* Where a peer keeps the block that is meant for this rank. */
static int64_t source_offset(const bench *b, int peer) {
  return !has(BLOCK_FOR_EACH) ? 0 : offset_of(has(NEIGHBOURS) ? c.peers - 1 - peer : b->rank);
}

static void collective_expect(bench *b) {
  int last = b->ranks - 1;
  if (has(ONLY_ROOT_RECEIVES) && b->rank != 0 && b->rank != last) return;
  switch (c.traits.flow) {
    case NOTHING:
      break;
    case FROM_ROOT:
      if (b->row->variant != BCAST || b->rank != last)
        bench_expect(b, 0, last, source_offset(b, 0), c.block_bytes);
      else if (b->rank != 0)
        bench_expect(b, 0, 0, 0, c.block_bytes);
      break;
    case FROM_EACH:
      for (int peer = 0; peer < c.peers; peer++)
        bench_expect(b, offset_of(peer), has(NEIGHBOURS) ? c.neighbours[peer] : peer, source_offset(b, peer),
                     c.block_bytes);
      break;
    default: {
      int end = c.traits.flow == SUM_OF_ALL ? b->ranks : b->rank + (c.traits.flow == SUM_UP_TO_ME);
      bench_expect_sum(0, end, source_offset(b, 0), c.block_bytes);
      if (end == 0) bench_expect_anything();
    }
  }
}

static void collective_close(bench *b) {
  for (int turn = 0; b->row->detail == PERSISTENT && turn < b->operations; turn++)
    MPI_Request_free(&c.requests[turn]);
  if (has(NEIGHBOURS)) MPI_Comm_free(&c.comm);
  free(c.counts);
  free(c.offsets);
  free(c.wide_offsets);
  free(c.types);
}

const bench_kind bench_collective = {.open = collective_open,
                                     .round = collective_round,
                                     .expect = collective_expect,
                                     .close = collective_close};
