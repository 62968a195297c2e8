/* coll/comm/topology/reorder.h: the order of ranks in a topology whose maker allows reordering.
 * An order lists, for each new rank, the rank in `comm` that takes it. The caller frees it. NULL means
 * unchanged. Threads: the caller holds the engine lock. */
#pragma once
#include "coll/comm/topology/shape.h"

/* Who is asked for each rank's NVLink domain: the ranks themselves, collectively, or the launcher. */
typedef enum hy_inquiry { HY_ASK_RANKS, HY_ASK_LAUNCHER } hy_inquiry;

int hy_order_for_grid(hy_comm *comm, const hy_grid *grid, int size, hy_inquiry inquiry, int **order);
int hy_order_for_graph(hy_comm *comm, int nnodes, const int *index, const int *edges, hy_inquiry inquiry,
                       int **order);
/* Collective. Given the neighbours of the vertex numbered as this rank, it replaces them with those of the
 * vertex that this rank becomes, which then lie in the same allocation as *order. */
int hy_order_for_dist_graph(hy_comm *comm, bool weighted, hy_neighbors *sources, hy_neighbors *destinations,
                            int **order);

/* The new rank of `rank`, or MPI_UNDEFINED. */
int hy_order_find(const int *order, int size, int rank);
