/* topo/cart.h: the arithmetic of Cartesian grids. Ranks are row-major. Threads: any. */
#pragma once
#include "runtime/base/compiler.h"

typedef struct hy_grid {
  int ndims;
  const int *dims, *periods;
} hy_grid;

void hy_grid_coords(const hy_grid *grid, int rank, int *coords);
/* Wraps coordinates on periodic dimensions. Out of range on another, it fails with MPI_ERR_ARG. */
int hy_grid_rank(const hy_grid *grid, const int *coords, int *rank);
/* The rank `steps` away along a dimension, or MPI_PROC_NULL past an open edge. */
int hy_grid_neighbor(const hy_grid *grid, int rank, int dimension, int64_t steps);

/* MPI_Dims_create. It checks all its arguments. */
int hy_dims_create(int nnodes, int ndims, int *dims);
