/* Cartesian communicators. Every rank can work out every member, so making one takes no message unless it
 * reorders. */
#include <stdlib.h>

#include "coll/comm/create.h"
#include "coll/comm/topology/reorder.h"
#include "coll/comm/topology/topology.h"
#include "runtime/object/check.h"

static int check_grid(const hy_comm *comm, const hy_grid *grid, int *size) {
  int err = hy_check_not_negative("ndims", grid->ndims, MPI_ERR_DIMS);
  if (err == MPI_SUCCESS) err = hy_check_pointer("dims", grid->ndims == 0 || grid->dims != NULL);
  if (err == MPI_SUCCESS) err = hy_check_pointer("periods", grid->ndims == 0 || grid->periods != NULL);
  if (err != MPI_SUCCESS) return err;
  int64_t product = 1;
  for (int i = 0; i < grid->ndims; i++) {
    if (grid->dims[i] < 1)
      return hy_fail(MPI_ERR_DIMS, "dims[%d] is %d, and must be positive", i, grid->dims[i]);
    product *= grid->dims[i];
    if (product > comm->size)
      return hy_fail(MPI_ERR_ARG, "dims describes a grid with more than the %d ranks of comm", comm->size);
  }
  *size = (int)product;
  return MPI_SUCCESS;
}

static int attach_grid(hy_comm *comm, const hy_grid *grid) {
  int ndims = grid->ndims;
  hy_shape *shape = hy_shape_attach(comm, MPI_CART, 4 * (int64_t)ndims);
  if (shape == NULL) return hy_fail_memory("a Cartesian topology");
  int *dims = hy_shape_keep(shape, grid->dims, ndims), *periods = hy_shape_keep(shape, NULL, ndims);
  int *neighbors = hy_shape_keep(shape, NULL, 2 * (int64_t)ndims);
  shape->grid = (hy_grid){ndims, dims, periods};
  for (int i = 0; i < ndims; i++) {
    periods[i] = grid->periods[i] != 0;
    neighbors[2 * i] = hy_grid_neighbor(grid, comm->rank, i, -1);
    neighbors[2 * i + 1] = hy_grid_neighbor(grid, comm->rank, i, 1);
  }
  shape->sources = shape->destinations = (hy_neighbors){2 * ndims, neighbors, NULL};
  return MPI_SUCCESS;
}

static int make_grid(hy_comm *parent, const hy_grid *grid, int size, const int *ranks, hy_comm **out) {
  hy_comm *made = NULL;
  int err = hy_comm_select(parent, size, ranks, &made);
  if (made != NULL) err = attach_grid(made, grid);
  return hy_comm_deliver(made, err, NULL, out);
}

int hy_cart_create(hy_comm *comm, int ndims, const int *dims, const int *periods, int reorder,
                   hy_comm **out) {
  hy_grid grid = {ndims, dims, periods};
  int size = 0, *order = NULL, err = check_grid(comm, &grid, &size);
  if (err == MPI_SUCCESS) err = hy_order_for_grid(comm, &grid, size, hy_order_use_of(reorder), &order);
  if (err == MPI_SUCCESS) err = make_grid(comm, &grid, size, order, out);
  free(order);
  return err;
}

int hy_cart_map(hy_comm *comm, int ndims, const int *dims, const int *periods, int *newrank) {
  hy_grid grid = {ndims, dims, periods};
  int size = 0, *order = NULL, err = check_grid(comm, &grid, &size);
  if (err == MPI_SUCCESS) err = hy_order_for_grid(comm, &grid, size, HY_ORDER_MAP, &order);
  if (err == MPI_SUCCESS) *newrank = hy_order_find(order, size, comm->rank);
  free(order);
  return err;
}

/* Lists the ranks that differ from `rank` in the kept dimensions only, in order. Returns how many. */
static int list_subgrid(const hy_grid *grid, const int *kept, int rank, int *ranks) {
  int count = 1;
  ranks[0] = rank;
  for (int i = grid->ndims - 1, stride = 1; i >= 0; stride *= grid->dims[i--]) {
    if (!kept[i]) continue;
    int own = rank / stride % grid->dims[i];
    for (int k = count * grid->dims[i] - 1; k >= 0; k--)
      ranks[k] = ranks[k % count] + (k / count - own) * stride;
    count *= grid->dims[i];
  }
  return count;
}

int hy_cart_sub(hy_comm *comm, const int *remain_dims, hy_comm **out) {
  const hy_shape *shape = NULL;
  int err = hy_shape_require(comm, MPI_CART, &shape);
  if (err == MPI_SUCCESS)
    err = hy_check_pointer("remain_dims", shape->grid.ndims == 0 || remain_dims != NULL);
  if (err != MPI_SUCCESS) return err;
  const hy_grid *grid = &shape->grid;
  int *ranks = malloc(((size_t)comm->size + 2 * (size_t)grid->ndims) * sizeof *ranks);
  if (ranks == NULL) return hy_fail_memory("a Cartesian topology");
  int *dims = ranks + comm->size, *periods = dims + grid->ndims, ndims = 0;
  for (int i = 0; i < grid->ndims; i++) {
    if (!remain_dims[i]) continue;
    dims[ndims] = grid->dims[i];
    periods[ndims++] = grid->periods[i];
  }
  int size = list_subgrid(grid, remain_dims, comm->rank, ranks);
  err = make_grid(comm, &(hy_grid){ndims, dims, periods}, size, ranks, out);
  free(ranks);
  return err;
}

int hy_cartdim_get(hy_comm *comm, int *ndims) {
  const hy_shape *shape = NULL;
  int err = hy_shape_require(comm, MPI_CART, &shape);
  if (err == MPI_SUCCESS) *ndims = shape->grid.ndims;
  return err;
}

int hy_cart_coords(hy_comm *comm, int rank, int maxdims, int *coords) {
  const hy_shape *shape = NULL;
  int err = hy_shape_require(comm, MPI_CART, &shape);
  if (err == MPI_SUCCESS) err = hy_check_below("rank", rank, comm->size, MPI_ERR_RANK);
  if (err == MPI_SUCCESS) err = hy_check_pointer("coords", shape->grid.ndims == 0 || coords != NULL);
  if (err != MPI_SUCCESS) return err;
  if (maxdims < shape->grid.ndims)
    return hy_fail(MPI_ERR_ARG, "maxdims is %d, but the grid has %d dimensions", maxdims, shape->grid.ndims);
  hy_grid_coords(&shape->grid, rank, coords);
  return MPI_SUCCESS;
}

int hy_cart_get(hy_comm *comm, int maxdims, int *dims, int *periods, int *coords) {
  int err = hy_cart_coords(comm, comm->rank, maxdims, coords);
  if (err != MPI_SUCCESS) return err;
  const hy_grid *grid = &hy_shape_of(comm)->grid;
  err = hy_shape_report("dims", dims, maxdims, grid->dims, grid->ndims);
  return err == MPI_SUCCESS ? hy_shape_report("periods", periods, maxdims, grid->periods, grid->ndims) : err;
}

int hy_cart_rank(hy_comm *comm, const int *coords, int *rank) {
  const hy_shape *shape = NULL;
  int err = hy_shape_require(comm, MPI_CART, &shape);
  if (err == MPI_SUCCESS) err = hy_check_pointer("coords", shape->grid.ndims == 0 || coords != NULL);
  return err == MPI_SUCCESS ? hy_grid_rank(&shape->grid, coords, rank) : err;
}

int hy_cart_shift(hy_comm *comm, int direction, int disp, int *source, int *dest) {
  const hy_shape *shape = NULL;
  int err = hy_shape_require(comm, MPI_CART, &shape);
  if (err != MPI_SUCCESS) return err;
  if (direction < 0 || direction >= shape->grid.ndims)
    return hy_fail(MPI_ERR_DIMS, "direction is %d, but the grid has %d dimensions", direction,
                   shape->grid.ndims);
  *source = hy_grid_neighbor(&shape->grid, comm->rank, direction, -(int64_t)disp);
  *dest = hy_grid_neighbor(&shape->grid, comm->rank, direction, disp);
  return MPI_SUCCESS;
}
