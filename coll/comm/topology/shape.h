/* coll/comm/topology/shape.h: a communicator's topology as an object.
 * Ownership: it never changes, so duplicates of a communicator share it by counted references.
 * Threads:   the caller holds the process lock. */
#pragma once
#include "runtime/object/kinds/comm.h"
#include "topo/cart.h"

typedef struct hy_neighbors {
  int count;
  const int *ranks; /* MPI_PROC_NULL past the edge of a grid */
  const int *weights;
} hy_neighbors;

typedef struct hy_shape {
  hy_extension extension;
  int64_t references;
  int kind; /* MPI_CART, MPI_GRAPH or MPI_DIST_GRAPH */
  hy_neighbors sources, destinations;
  hy_grid grid;             /* of MPI_CART */
  const int *index, *edges; /* of MPI_GRAPH */
  bool weighted;            /* of MPI_DIST_GRAPH */
  int *room;
} hy_shape;

/* NULL if the communicator has no topology. */
static inline hy_shape *hy_shape_of(const hy_comm *comm) {
  return (hy_shape *)comm->extensions[HY_COMM_TOPOLOGY];
}

/* The source to receive from in that turn. What a rank of a grid sends downwards comes from above, and the
 * order matters when both neighbours are one rank. */
static inline int hy_shape_source_in_turn(const hy_shape *shape, int turn) {
  return shape->kind == MPI_CART ? turn ^ 1 : turn;
}

/* Like hy_shape_of, but fails with MPI_ERR_TOPOLOGY unless there is one of that kind. */
int hy_shape_require(const hy_comm *comm, int kind, const hy_shape **out);

/* Gives a new communicator a zeroed shape with room for `ints` numbers. NULL means no memory. */
hy_shape *hy_shape_attach(hy_comm *comm, int kind, int64_t ints);
/* Takes `count` of that room, and fills it from `values` unless that is NULL. */
int *hy_shape_keep(hy_shape *shape, const int *values, int64_t count);

/* Checks a user's array of ranks of a graph with `size` of them. */
int hy_shape_check_ranks(const char *name, const int *ranks, int64_t count, int size);

/* For queries: copies as much as the user's array holds. */
int hy_shape_report(const char *name, int *to, int capacity, const int *from, int count);
