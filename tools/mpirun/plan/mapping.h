/* tools/mpirun/plan/mapping.h: decides how many ranks each program has, and on which hosts. */
#pragma once
#include "tools/mpirun/plan/plan.h"

/* Fills the plan's size, hosts, slots and universe, and each program's end_rank. `asked` gets each program's
 * count before -soft. */
int hy_map_to_hosts(hy_arena *arena, const hy_options *options, const hy_site *site, hy_plan *plan,
                    int *asked);
