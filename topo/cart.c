#include "topo/cart.h"

#include <stdlib.h>

#include "runtime/base/error.h"

void hy_grid_coords(const hy_grid *grid, int rank, int *coords) {
  for (int i = grid->ndims - 1; i >= 0; i--) {
    coords[i] = rank % grid->dims[i];
    rank /= grid->dims[i];
  }
}

static int wrap(int64_t coordinate, int size) { return (int)((coordinate % size + size) % size); }

int hy_grid_rank(const hy_grid *grid, const int *coords, int *rank) {
  int found = 0;
  for (int i = 0; i < grid->ndims; i++) {
    if (!grid->periods[i] && (coords[i] < 0 || coords[i] >= grid->dims[i]))
      return hy_fail(MPI_ERR_ARG, "coords[%d] is %d, outside a dimension of size %d that is not periodic", i,
                     coords[i], grid->dims[i]);
    found = found * grid->dims[i] + wrap(coords[i], grid->dims[i]);
  }
  *rank = found;
  return MPI_SUCCESS;
}

int hy_grid_neighbor(const hy_grid *grid, int rank, int dimension, int64_t steps) {
  int stride = 1, size = grid->dims[dimension];
  for (int i = dimension + 1; i < grid->ndims; i++) stride *= grid->dims[i];
  int own = rank / stride % size;
  if (!grid->periods[dimension] && (own + steps < 0 || own + steps >= size)) return MPI_PROC_NULL;
  return rank + (wrap(own + steps, size) - own) * stride;
}

enum {
  MAX_FACTORS = 31,   /* an int has fewer prime factors */
  MAX_DIVISORS = 1600 /* those of 2,095,133,040 */
};

/* Finds the factors whose largest and smallest differ least. Among those it takes the ones whose smallest is
 * largest, then whose next smallest is, and so on. */
typedef struct search {
  int divisors[MAX_DIVISORS], divisor_count;
  int count, trial[MAX_FACTORS], best[MAX_FACTORS];
  int spread;
} search;

static int compare_ints(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

/* Returns how many prime factors there are. */
static int list_divisors(search *self, int number) {
  int primes = 0;
  self->divisors[0] = self->divisor_count = 1;
  for (int64_t prime = 2; number > 1; prime++) {
    if (prime > number / prime) prime = number;
    int known = self->divisor_count;
    for (; number % prime == 0; number /= (int)prime, primes++)
      for (int i = 0; i < known; i++, self->divisor_count++)
        self->divisors[self->divisor_count] = self->divisors[self->divisor_count - known] * (int)prime;
  }
  qsort(self->divisors, (size_t)self->divisor_count, sizeof(int), compare_ints);
  return primes;
}

/* base to the power of `exponent`, or anything past `limit` if it is that large. */
static int64_t power(int64_t base, int exponent, int64_t limit) {
  int64_t value = 1;
  while (exponent-- > 0 && value <= limit) value *= base;
  return value;
}

static void judge(search *self) {
  int last = self->count - 1, spread = self->trial[0] - self->trial[last];
  while (last > 0 && self->trial[last] == self->best[last]) last--;
  if (spread == self->spread && self->trial[last] < self->best[last]) return;
  self->spread = spread;
  for (int i = 0; i < self->count; i++) self->best[i] = self->trial[i];
}

/* Factors do not grow from one position to the next. */
static void try_factors(search *self, int position, int rest) {
  int left = self->count - position;
  if (left == 0) {
    judge(self);
    return;
  }
  int limit = position == 0 ? rest : (int)hy_min(self->trial[position - 1], rest);
  for (int i = 0; i < self->divisor_count && self->divisors[i] <= limit; i++) {
    int factor = self->divisors[i];
    if (rest % factor != 0 || power(factor, left, rest) < rest) continue;
    self->trial[position] = factor;

    int least = (int)hy_max((int64_t)self->trial[0] - self->spread, 1); /* of a list that may win */
    if (factor < least) continue;
    if (power(least, left - 1, rest) > rest / factor) return;
    try_factors(self, position + 1, rest / factor);
  }
}

int hy_dims_create(int nnodes, int ndims, int *dims) {
  if (ndims < 0) return hy_fail(MPI_ERR_DIMS, "ndims is %d, and must not be negative", ndims);
  if (nnodes < 1) return hy_fail(MPI_ERR_DIMS, "nnodes is %d, and must be positive", nnodes);
  if (ndims > 0 && dims == NULL) return hy_fail(MPI_ERR_ARG, "dims is NULL");
  int rest = nnodes, open = 0;
  for (int i = 0; i < ndims; i++) {
    if (dims[i] < 0) return hy_fail(MPI_ERR_DIMS, "dims[%d] is %d, and must not be negative", i, dims[i]);
    if (dims[i] > 0 && rest % dims[i] != 0)
      return hy_fail(MPI_ERR_DIMS, "the product of dims up to dims[%d] does not divide nnodes, %d", i,
                     nnodes);
    rest /= (int)hy_max(dims[i], 1);
    open += dims[i] == 0;
  }
  if (open == 0)
    return rest == 1 ? MPI_SUCCESS : hy_fail(MPI_ERR_DIMS, "the product of dims is not nnodes, %d", nnodes);

  search self = {.spread = INT32_MAX};
  self.count = (int)hy_min(open, list_divisors(&self, rest)); /* further dimensions get 1 */
  if (self.count > 0) try_factors(&self, 0, rest);
  for (int i = 0, next = 0; i < ndims; i++)
    if (dims[i] == 0) dims[i] = next < self.count ? self.best[next++] : 1;
  return MPI_SUCCESS;
}
