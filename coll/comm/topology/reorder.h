/* coll/comm/topology/reorder.h: the order of ranks in a topology. It changes only if the user has asked
 * for that, since many programs pass reorder true and go on using their old ranks.
 * An order lists, for each new rank, the rank in `comm` that takes it. The caller frees it. NULL means
 * unchanged. Threads: the caller holds all locks. */
#pragma once
#include "coll/comm/topology/shape.h"

/* What a call wants of an order. */
typedef enum hy_order_use {
  HY_ORDER_MAP,       /* a local answer, from what the launcher knows of each rank's NVLink domain */
  HY_ORDER_ALLOWED,   /* a constructor with reorder true; collective */
  HY_ORDER_FORBIDDEN, /* one with reorder false, which takes messages only for the profile */
} hy_order_use;

static inline hy_order_use hy_order_use_of(int reorder) {
  return reorder ? HY_ORDER_ALLOWED : HY_ORDER_FORBIDDEN;
}

int hy_order_for_grid(hy_comm *comm, const hy_grid *grid, int size, hy_order_use use, int **order);
int hy_order_for_graph(hy_comm *comm, int nnodes, const int *index, const int *edges, hy_order_use use,
                       int **order);
/* Given the neighbours of the vertex numbered as this rank, it replaces them with those of the vertex that
 * this rank becomes, which then lie in the same allocation as *order. `info` may be NULL. */
int hy_order_for_dist_graph(hy_comm *comm, const hy_info *info, hy_order_use use, bool weighted,
                            hy_neighbors *sources, hy_neighbors *destinations, int **order);

/* The new rank of `rank`, or MPI_UNDEFINED. */
int hy_order_find(const int *order, int size, int rank);
