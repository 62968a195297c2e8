#include "coll/comm/topology/shape.h"

#include <stdlib.h>

#include "coll/comm/topology/topology.h"
#include "runtime/object/check.h"

static void release(hy_extension *extension) {
  hy_shape *shape = (hy_shape *)extension;
  if (--shape->references == 0) free(shape);
}

hy_shape *hy_shape_attach(hy_comm *comm, int kind, int64_t ints) {
  hy_shape *shape = calloc(1, sizeof *shape + (size_t)ints * sizeof(int));
  if (shape == NULL) return NULL;
  shape->extension.destroy = release;
  shape->references = 1;
  shape->kind = kind;
  shape->room = (int *)(shape + 1);
  comm->extensions[HY_COMM_TOPOLOGY] = &shape->extension;
  return shape;
}

int *hy_shape_keep(hy_shape *shape, const int *values, int64_t count) {
  int *kept = shape->room;
  shape->room += count;
  for (int64_t i = 0; values != NULL && i < count; i++) kept[i] = values[i];
  return kept;
}

int hy_shape_require(const hy_comm *comm, int kind, const hy_shape **out) {
  *out = hy_shape_of(comm);
  if (*out != NULL && (*out)->kind == kind) return MPI_SUCCESS;
  return hy_fail(MPI_ERR_TOPOLOGY, "comm has no %s topology",
                 kind == MPI_CART    ? "Cartesian"
                 : kind == MPI_GRAPH ? "graph"
                                     : "distributed graph");
}

int hy_shape_check_ranks(const char *name, const int *ranks, int64_t count, int size) {
  int err = hy_check_pointer(name, count == 0 || ranks != NULL);
  for (int64_t i = 0; i < count && err == MPI_SUCCESS; i++)
    if (ranks[i] < 0 || ranks[i] >= size)
      err =
          hy_fail(MPI_ERR_RANK, "%s[%" PRId64 "] is %d, but the graph has %d ranks", name, i, ranks[i], size);
  return err;
}

int hy_shape_report(const char *name, int *to, int capacity, const int *from, int count) {
  if (capacity < 0)
    return hy_fail(MPI_ERR_ARG, "the length of %s is %d, and must not be negative", name, capacity);
  count = (int)hy_min(count, capacity);
  if (count > 0 && to == NULL) return hy_fail(MPI_ERR_ARG, "%s is NULL", name);
  for (int i = 0; i < count; i++) to[i] = from[i];
  return MPI_SUCCESS;
}

int hy_topo_test(hy_comm *comm, int *status) {
  const hy_shape *shape = hy_shape_of(comm);
  *status = shape != NULL ? shape->kind : MPI_UNDEFINED;
  return MPI_SUCCESS;
}
