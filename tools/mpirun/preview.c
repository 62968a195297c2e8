#include "tools/mpirun/preview.h"

#include <stdio.h>
#include <unistd.h>

#include "runtime/base/error.h"

typedef struct host_ranks {
  int count, *ranks;
} host_ranks;

static host_ranks *sort_by_host(hy_arena *arena, const hy_plan *plan) {
  host_ranks *hosts = hy_arena_allocate(arena, plan->hosts.count * sizeof *hosts);
  for (int rank = 0; rank < plan->size; rank++) {
    host_ranks *host = &hosts[plan->host_of[rank]];
    host->ranks = hy_arena_grow(arena, host->ranks, host->count, sizeof *host->ranks);
    host->ranks[host->count++] = rank;
  }
  return hosts;
}

static int show_host(hy_arena *arena, const hy_plan *plan, const char *name, const host_ranks *host) {
  hy_placement *placement = NULL;
  int err = hy_plan_place(arena, plan, host->ranks, host->count, &placement);
  if (err == MPI_SUCCESS && plan->svg != NULL && host->ranks[0] == 0)
    err = hy_placement_draw(placement, name, host->ranks, plan->svg);
  if (err == MPI_SUCCESS) err = hy_placement_print(placement, name, host->ranks, stdout);
  hy_placement_destroy(placement);
  return err;
}

int hy_preview(hy_arena *arena, const hy_options *options, const hy_site *site) {
  hy_plan plan;
  int err = hy_plan_make(arena, options, site, &plan);
  if (err != MPI_SUCCESS) return err;
  for (int i = 0; options->shows_allocation && i < plan.offered.count; i++)
    dprintf(STDOUT_FILENO, "%s slots=%d\n", plan.offered.items[i].name, plan.offered.items[i].slots);
  if (!options->dry_run) return MPI_SUCCESS;
  const host_ranks *hosts = sort_by_host(arena, &plan);
  for (int i = 0; i < plan.hosts.count; i++) {
    if (hosts[i].count == 0 || (err = show_host(arena, &plan, plan.hosts.items[i], &hosts[i])) == MPI_SUCCESS)
      continue;
    return hy_fail(err, "on %s%s: %s", plan.hosts.items[i],
                   i > 0 ? ", which --dry-run takes to be like this host or HWLOC_XMLFILE" : "",
                   hy_text_cause(arena, err));
  }
  return MPI_SUCCESS;
}
