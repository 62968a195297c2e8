/* bench/program/cases/kinds.h: the kinds of case, with the meaning of a row's `variant` and `detail`. */
#pragma once
#include "../bench.h"

#define BENCH_NEEDS_PAIR "needs 2 ranks"

/* GCC takes a constant MPI_STATUSES_IGNORE, where that is not NULL, for an array that is too short. */
static inline void bench_wait_all(int count, MPI_Request *requests) {
  MPI_Status *volatile ignore = MPI_STATUSES_IGNORE;
  MPI_Waitall(count, requests, ignore);
}

/* p2p.c */
extern const bench_kind bench_ping_pong; /* variant: a bench_form. The time is one way. */
extern const bench_kind bench_stream;    /* variant: ONE_WAY or BOTH_WAYS; detail: most messages in flight */
extern const bench_kind bench_threads;   /* a stream from each thread; variant: threads; detail: as above */
extern const bench_kind bench_queue;     /* variant: a queue; detail: its depth */
enum { ONE_WAY, BOTH_WAYS };
enum { POSTED, POSTED_ANY_SOURCE, UNEXPECTED };

/* types.c */
extern const bench_kind bench_typed; /* ping-pong; variant: a shape; detail: the bytes in a strided block */
enum { STRIDED, INDEXED, STRUCTS };
/* Makes a committed type with about b->bytes of data. Returns the bytes that it spans. */
int64_t bench_shape_create(const bench *b, int shape, int block_bytes, MPI_Datatype *out);
void bench_shape_expect(const bench *b, int shape, int block_bytes, int source);

/* collectives.c: the size is that of one block. variant: the collective; detail: a bench_form. */
extern const bench_kind bench_collective;
// clang-format off
enum {
  BARRIER, BCAST, GATHER, GATHERV, SCATTER, SCATTERV, ALLGATHER, ALLGATHERV, ALLTOALL, ALLTOALLV, ALLTOALLW,
  REDUCE, ALLREDUCE, REDUCE_SCATTER_BLOCK, REDUCE_SCATTER, SCAN, EXSCAN,
  NEIGHBOR_ALLGATHER, NEIGHBOR_ALLGATHERV, NEIGHBOR_ALLTOALL, NEIGHBOR_ALLTOALLV, NEIGHBOR_ALLTOALLW
};
// clang-format on

/* Starts a collective in the given form; a persistent one is only made. */
#define BENCH_CALL(form, request, name, nonblocking_name, ...)            \
  ((form) == BLOCKING      ? MPI_##name(__VA_ARGS__)                      \
   : (form) == NONBLOCKING ? MPI_##nonblocking_name(__VA_ARGS__, request) \
                           : MPI_##name##_init(__VA_ARGS__, MPI_INFO_NULL, request))

/* grids.c */
extern const bench_kind bench_transpose; /* the size is the whole grid's; detail: a bench_form */
extern const bench_kind bench_halo;      /* the size is a face's; variant: how it is exchanged */
enum { HALO_ISEND, HALO_PERSISTENT, HALO_NEIGHBOR };

/* rma.c: variant: the operation; detail: the window's flavour. */
extern const bench_kind bench_rma;
enum {
  PUT,
  GET,
  ACCUMULATE,
  FETCH_AND_OP,
  COMPARE_AND_SWAP,
  PUT_STRIDED,
  GET_STRIDED,
  PUT_MANY,
  LOCK,
  FENCE,
  PSCW,
  ATTACH
};
enum { ALLOCATED, CREATED, DYNAMIC };

/* io.c: the size is the whole array's. detail: the array's order. The first axis is split most, so Fortran's
 * order gives the shorter runs. */
extern const bench_kind bench_file;
enum { FILE_WRITE, FILE_READ };

/* communicators.c: makes one and frees it. */
extern const bench_kind bench_communicator;
enum { DUP, IDUP, DUP_AND_USE, SPLIT, SPLIT_SHARED, CREATE_GROUP, CART_CREATE };

/* overlap.c: the time to communicate and compute; the computation is the same for every MPI. */
extern const bench_kind bench_overlap;
enum { SENDER_COMPUTES, RECEIVER_COMPUTES, OVERLAP_ALLREDUCE, OVERLAP_ALLTOALL };
