/* Tiles a grid with equal blocks, one for each region, and tiles those with one for each cell. */
#include "topo/reorder/cells.h"

/* Dimensions of length 1 are left out, so an int's worth of ranks fits. */
enum { MOST_DIMS = 31 };

typedef struct box {
  int ndims, volume;
  int length[MOST_DIMS];
  bool wraps[MOST_DIMS];
} box;

typedef struct search {
  const box *whole;
  box block, best;
  int64_t least_cut;
} search;

static void try_lengths(search *s, int axis, int volume, int64_t cut) {
  if (cut >= s->least_cut) return;
  if (axis == s->whole->ndims) {
    if (volume > 1) return;
    s->best = s->block;
    s->least_cut = cut;
    return;
  }
  int length = s->whole->length[axis];
  for (int part = 1; part <= length && part <= volume; part++) {
    if (length % part != 0 || volume % part != 0) continue;
    int64_t planes = part == length ? 0 : length / part - !s->whole->wraps[axis];
    s->block.length[axis] = part;
    s->block.wraps[axis] = s->whole->wraps[axis] && part == length;
    try_lengths(s, axis + 1, volume / part, cut + planes * (s->whole->volume / length));
  }
}

/* `volume` divides the whole's, so some block fits. */
static box best_block(const box *whole, int volume) {
  search s = {whole, {.ndims = whole->ndims, .volume = volume}, *whole, INT64_MAX};
  try_lengths(&s, 0, volume, 0);
  return s.best;
}

/* Returns the number of the block that holds a position of `whole`, and turns that into a position in the
 * block. */
static int enter_block(const box *whole, const box *block, int *position) {
  int number = 0, inside = 0;
  for (int axis = 0, stride = whole->volume; axis < whole->ndims; axis++) {
    stride /= whole->length[axis];
    int coordinate = *position / stride % whole->length[axis], part = block->length[axis];
    number = number * (whole->length[axis] / part) + coordinate / part;
    inside = inside * part + coordinate % part;
  }
  *position = inside;
  return number;
}

bool hy_cut_into_blocks(const hy_grid *grid, const hy_cells *cells, int *cell_of) {
  int cell_size = cells->start[1], regions = cells->region[cells->count - 1] + 1,
      per_region = cells->count / regions;
  for (int c = 0; c < cells->count; c++)
    if (cells->start[c + 1] - cells->start[c] != cell_size || cells->region[c] != c / per_region)
      return false;
  if (per_region * regions != cells->count) return false;

  box whole = {.volume = cells->start[cells->count]};
  for (int i = 0; i < grid->ndims; i++) {
    if (grid->dims[i] == 1) continue;
    whole.length[whole.ndims] = grid->dims[i];
    whole.wraps[whole.ndims++] = grid->periods[i];
  }
  box region = best_block(&whole, cell_size * per_region), cell = best_block(&region, cell_size);
  for (int vertex = 0; vertex < whole.volume; vertex++) {
    int position = vertex, number = enter_block(&whole, &region, &position);
    cell_of[vertex] = number * per_region + enter_block(&region, &cell, &position);
  }
  return true;
}
