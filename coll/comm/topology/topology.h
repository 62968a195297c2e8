/* coll/comm/topology/topology.h: communicators with a Cartesian, graph or distributed-graph topology
 * (MPI-5.0 8.5). Arrays may be NULL where they are empty, so they are checked here, and so are the ranks in
 * them. Threads: the caller holds all locks. */
#pragma once
#include "runtime/object/kinds/comm.h"

int hy_cart_create(hy_comm *comm, int ndims, const int *dims, const int *periods, int reorder, hy_comm **out);
int hy_cart_sub(hy_comm *comm, const int *remain_dims, hy_comm **out);
int hy_cart_map(hy_comm *comm, int ndims, const int *dims, const int *periods, int *newrank);
int hy_cartdim_get(hy_comm *comm, int *ndims);
int hy_cart_get(hy_comm *comm, int maxdims, int *dims, int *periods, int *coords);
int hy_cart_rank(hy_comm *comm, const int *coords, int *rank);
int hy_cart_coords(hy_comm *comm, int rank, int maxdims, int *coords);
int hy_cart_shift(hy_comm *comm, int direction, int disp, int *source, int *dest);

int hy_graph_create(hy_comm *comm, int nnodes, const int *index, const int *edges, int reorder,
                    hy_comm **out);
int hy_graph_map(hy_comm *comm, int nnodes, const int *index, const int *edges, int *newrank);
int hy_graphdims_get(hy_comm *comm, int *nnodes, int *nedges);
int hy_graph_get(hy_comm *comm, int maxindex, int maxedges, int *index, int *edges);
int hy_graph_neighbors_count(hy_comm *comm, int rank, int *nneighbors);
int hy_graph_neighbors(hy_comm *comm, int rank, int maxneighbors, int *neighbors);

int hy_dist_graph_create(hy_comm *comm, int n, const int *sources, const int *degrees,
                         const int *destinations, const int *weights, hy_info *info, int reorder,
                         hy_comm **out);
int hy_dist_graph_create_adjacent(hy_comm *comm, int indegree, const int *sources, const int *sourceweights,
                                  int outdegree, const int *destinations, const int *destweights,
                                  hy_info *info, int reorder, hy_comm **out);
int hy_dist_graph_neighbors_count(hy_comm *comm, int *indegree, int *outdegree, int *weighted);
int hy_dist_graph_neighbors(hy_comm *comm, int maxindegree, int *sources, int *sourceweights,
                            int maxoutdegree, int *destinations, int *destweights);

int hy_topo_test(hy_comm *comm, int *status);
