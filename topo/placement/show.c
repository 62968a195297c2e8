/* Prints and draws a plan. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/base/error.h"
#include "topo/picture.h"
#include "topo/placement/plan.h"

static void print_place(const hy_placement *plan, const hy_rank_place *place, FILE *out) {
  char cpus[HY_CPU_LIST_TEXT] = "unbound", cards[HY_CARDS_TEXT];
  if (!hwloc_bitmap_isequal(place->cpus, plan->inherited))
    hwloc_bitmap_list_snprintf(cpus, sizeof cpus, place->cpus);
  int gpu = hy_place_gpu(plan, place);
  if (gpu < 0) {
    fprintf(out, "%s\n", cpus);
    return;
  }
  hy_machine_nearest_cards(plan->machine, gpu, cards);
  const char *chosen = getenv("UCX_NET_DEVICES");
  fprintf(out, "%-24s %3d  %s", cpus, gpu, chosen != NULL ? chosen : cards[0] != '\0' ? cards : "any");
  if (plan->machine->gpus[gpu].mig_count > 0) fprintf(out, "  %s", plan->visible.word[place->device]);
  fputc('\n', out);
}

int hy_placement_print(const hy_placement *plan, const char *host, const int *world_ranks, FILE *out) {
  bool gpus = plan->machine != NULL && plan->places[0].device >= 0;
  int width = (int)hy_max((int64_t)strlen(host), (int64_t)strlen("host"));
  fprintf(out, "%5s  %-*s  %-*s%s\n", "rank", width, "host", gpus ? 25 : 0, "CPUs",
          gpus ? "GPU  network" : "");
  for (int rank = 0; rank < plan->ranks; rank++) {
    fprintf(out, "%5d  %-*s  ", world_ranks[rank], width, host);
    if (plan->machine != NULL)
      print_place(plan, &plan->places[rank], out);
    else
      fputs("unbound\n", out);
  }
  return fflush(out) == 0 ? MPI_SUCCESS
                          : hy_fail(MPI_ERR_OTHER, "cannot print the plan: %s", strerror(errno));
}

int hy_placement_draw(const hy_placement *plan, const char *host, const int *world_ranks, const char *path) {
  hy_machine *machine = NULL;
  int err = hy_machine_load(true, &machine);
  if (err != MPI_SUCCESS) return err;
  hy_drawn_rank *ranks = hy_allocate_or_abort((plan->ranks + 1) * sizeof *ranks);
  for (int i = 0; i < plan->ranks; i++) {
    ranks[i] = (hy_drawn_rank){world_ranks[i], NULL, -1};
    if (plan->machine == NULL) continue;
    ranks[i].gpu = hy_place_gpu(plan, &plan->places[i]);
    if (!hwloc_bitmap_isequal(plan->places[i].cpus, plan->inherited)) ranks[i].cpus = plan->places[i].cpus;
  }
  err = hy_picture_write(machine, hy_machine_name(machine, host), ranks, plan->ranks, path);
  free(ranks);
  hy_machine_destroy(machine);
  return err;
}
