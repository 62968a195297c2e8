/* tools/mpirun/preview.h: --dry-run and --display-allocation. It starts no process and visits no host, so
 * every host is shown as if it were like this one. */
#pragma once
#include "tools/mpirun/plan/plan.h"

/* Prints the hosts, or where each rank would run, and draws the picture, as the options ask. */
int hy_preview(hy_arena *arena, const hy_options *options, const hy_site *site);
