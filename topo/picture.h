/* topo/picture.h: draws a machine as SVG: packages side by side, each with its cores above its GPUs, and the
 * NVLinks below. */
#pragma once
#include "topo/resource.h"

typedef struct hy_drawn_rank {
  int world_rank;
  hwloc_const_cpuset_t cpus; /* NULL if it is unbound */
  int gpu;                   /* -1 for none */
} hy_drawn_rank;

int hy_picture_write(const hy_machine *machine, const char *title, const hy_drawn_rank *ranks, int rank_count,
                     const char *path);
