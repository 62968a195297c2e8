/* tools/mpirun/preview.h: --dry-run. It starts no process and visits no host, so every host is shown as if
 * it were like this one. */
#pragma once
#include "tools/mpirun/plan/plan.h"

/* Prints where each rank would run, and draws the picture if one is asked for. */
int hy_preview(hy_arena *arena, const hy_options *options, const hy_site *site);
