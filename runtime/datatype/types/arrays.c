/* Subarrays and distributed arrays: one hidden type for each dimension, from the fastest outwards. */
#include <inttypes.h>

#include "runtime/base/error.h"
#include "runtime/datatype/calls.h"
#include "runtime/datatype/types/derive.h"

/* Of `total` indices: `length` from `start` on, again every `period`, and cut off at the end. */
typedef struct selection {
  int64_t total, start, length, period;
} selection;

/* Appends a shorter last block to the whole ones. */
static int add_remainder(hy_type *whole, hy_type *row, int64_t place, int64_t length, hy_type **out) {
  const int64_t lengths[] = {1, length}, places[] = {0, place};
  const MPI_Datatype handles[] = {hy_object_handle(&whole->object), hy_object_handle(&row->object)};
  return hy_type_create_struct(true, 2, (hy_counts){lengths, true}, places, handles, out);
}

/* Replaces the reference in *row by one to the next dimension, or by NULL after a failure. */
static int add_dimension(hy_type **row, selection s) {
  hy_type *inner = *row, *whole = NULL;
  int64_t extent = 0, left = s.length == 0 ? 0 : hy_max(s.total - s.start, 0);
  int64_t periods = hy_divide(left, s.period), rest = left - periods * s.period;
  int64_t count = periods + (left > 0 && rest >= s.length), remainder = rest < s.length ? rest : 0;
  int err = __builtin_mul_overflow(s.total, inner->extent, &extent) ? hy_type_too_large() : MPI_SUCCESS;
  if (err == MPI_SUCCESS) {
    hy_blocks blocks = {count, s.length, left > 0 ? s.start * inner->extent : 0,
                        count > 1 ? s.period * inner->extent : 0, .child = inner};
    err = hy_type_derive(&blocks, NULL, &whole);
  }
  *row = whole;
  if (err == MPI_SUCCESS && remainder > 0) {
    *row = NULL;
    err = add_remainder(whole, inner, (s.total - remainder) * inner->extent, remainder, row);
    hy_object_release(&whole->object);
  }
  if (err == MPI_SUCCESS) hy_type_resize(*row, 0, extent);
  hy_object_release(&inner->object);
  return err;
}

/* Takes the reference to the outermost dimension. */
static int finish(const hy_record *record, hy_type *outermost, hy_type **out) {
  int err = hy_type_construct(record, &(hy_blocks){.count = 1, .length = 1, .child = outermost}, out);
  hy_object_release(&outermost->object);
  return err;
}

static int check_shape(int ndims, int order) {
  if (ndims < 1) return hy_fail(MPI_ERR_ARG, "ndims is %d, and must be positive", ndims);
  if (order != MPI_ORDER_C && order != MPI_ORDER_FORTRAN)
    return hy_fail(MPI_ERR_ARG, "order is %d, neither MPI_ORDER_C nor MPI_ORDER_FORTRAN", order);
  return MPI_SUCCESS;
}

int hy_type_create_subarray(bool large, int ndims, hy_counts sizes, hy_counts subsizes, hy_counts starts,
                            int order, hy_type *old, hy_type **out) {
  int err = check_shape(ndims, order);
  if (err != MPI_SUCCESS) return err;
  for (int d = 0; d < ndims; d++) {
    int64_t size = hy_counts_at(sizes, d), subsize = hy_counts_at(subsizes, d),
            start = hy_counts_at(starts, d);
    if (size < 0 || subsize < 0 || start < 0 || start > size - subsize)
      return hy_fail(MPI_ERR_ARG,
                     "dimension %d has size %" PRId64 ", which does not hold subsize %" PRId64
                     " from start %" PRId64,
                     d, size, subsize, start);
  }
  hy_type *row = old;
  hy_object_acquire(&row->object);
  for (int i = 0; i < ndims; i++) {
    int d = order == MPI_ORDER_C ? ndims - 1 - i : i;
    err = add_dimension(&row, (selection){hy_counts_at(sizes, d), hy_counts_at(starts, d),
                                          hy_counts_at(subsizes, d), INT64_MAX});
    if (err != MPI_SUCCESS) return err;
  }
  hy_argument arguments[] = {{HY_ARGUMENT_INT, NULL, ndims},
                             {HY_ARGUMENT_COUNT, &sizes, ndims},
                             {HY_ARGUMENT_COUNT, &subsizes, ndims},
                             {HY_ARGUMENT_COUNT, &starts, ndims},
                             {HY_ARGUMENT_INT, NULL, order}};
  return finish(&(hy_record){MPI_COMBINER_SUBARRAY, large, arguments, HY_LENGTH(arguments), .old = old}, row,
                out);
}

static int64_t even_share(int64_t total, int processes) {
  return total / processes + (total % processes != 0);
}

/* The ABI's constant for the default is a possible size too. That size is written negated. */
static int block_size(int darg) { return darg == -MPI_DISTRIBUTE_DFLT_DARG ? -darg : darg; }

static int check_distribution(int d, int64_t gsize, int distrib, int darg, int psize) {
  if (gsize < 0 || psize < 1)
    return hy_fail(MPI_ERR_ARG, "dimension %d has gsize %" PRId64 " and psize %d", d, gsize, psize);
  if (distrib == MPI_DISTRIBUTE_NONE)
    return psize == 1
               ? MPI_SUCCESS
               : hy_fail(MPI_ERR_ARG, "dimension %d is not distributed, but its psize is %d", d, psize);
  if (distrib != MPI_DISTRIBUTE_BLOCK && distrib != MPI_DISTRIBUTE_CYCLIC)
    return hy_fail(MPI_ERR_ARG, "array_of_distribs[%d] is %d, which is no distribution", d, distrib);
  if (darg == MPI_DISTRIBUTE_DFLT_DARG) return MPI_SUCCESS;
  darg = block_size(darg);
  if (darg < 1 || (distrib == MPI_DISTRIBUTE_BLOCK && darg < even_share(gsize, psize)))
    return hy_fail(MPI_ERR_ARG, "array_of_dargs[%d] is %d, too little for gsize %" PRId64 " on psize %d", d,
                   darg, gsize, psize);
  return MPI_SUCCESS;
}

static selection distribute(int64_t gsize, int distrib, int darg, int psize, int coordinate) {
  if (distrib == MPI_DISTRIBUTE_NONE) return (selection){gsize, 0, gsize, INT64_MAX};
  bool cyclic = distrib == MPI_DISTRIBUTE_CYCLIC;
  int64_t length = darg != MPI_DISTRIBUTE_DFLT_DARG ? block_size(darg)
                   : cyclic                         ? 1
                                                    : even_share(gsize, psize);
  return (selection){gsize, coordinate * length, length, cyclic ? psize * length : INT64_MAX};
}

int hy_type_create_darray(bool large, int size, int rank, int ndims, hy_counts gsizes, const int *distribs,
                          const int *dargs, const int *psizes, int order, hy_type *old, hy_type **out) {
  int err = check_shape(ndims, order);
  int64_t grid = 1;
  for (int d = 0; d < ndims && err == MPI_SUCCESS; d++) {
    err = check_distribution(d, hy_counts_at(gsizes, d), distribs[d], dargs[d], psizes[d]);
    if (err == MPI_SUCCESS && grid <= size) grid *= psizes[d];
  }
  if (err != MPI_SUCCESS) return err;
  if (grid != size)
    return hy_fail(MPI_ERR_ARG, "size is %d, which is not the product of array_of_psizes", size);
  if (rank < 0 || rank >= size) return hy_fail(MPI_ERR_RANK, "rank is %d, and size is %d", rank, size);
  hy_type *row = old;
  hy_object_acquire(&row->object);
  /* The process grid is row-major in either order. `passed` is the product of the psizes already used. */
  for (int i = 0, passed = 1; i < ndims; i++) {
    int d = order == MPI_ORDER_C ? ndims - 1 - i : i;
    int later = order == MPI_ORDER_C ? passed : size / passed / psizes[d];
    passed *= psizes[d];
    err = add_dimension(&row, distribute(hy_counts_at(gsizes, d), distribs[d], dargs[d], psizes[d],
                                         rank / later % psizes[d]));
    if (err != MPI_SUCCESS) return err;
  }
  hy_counts arrays[] = {{distribs, false}, {dargs, false}, {psizes, false}};
  hy_argument arguments[] = {{HY_ARGUMENT_INT, NULL, size},        {HY_ARGUMENT_INT, NULL, rank},
                             {HY_ARGUMENT_INT, NULL, ndims},       {HY_ARGUMENT_COUNT, &gsizes, ndims},
                             {HY_ARGUMENT_INT, &arrays[0], ndims}, {HY_ARGUMENT_INT, &arrays[1], ndims},
                             {HY_ARGUMENT_INT, &arrays[2], ndims}, {HY_ARGUMENT_INT, NULL, order}};
  return finish(&(hy_record){MPI_COMBINER_DARRAY, large, arguments, HY_LENGTH(arguments), .old = old}, row,
                out);
}
