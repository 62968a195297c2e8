/* Puts a plan into effect, or shows it. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/base/error.h"
#include "topo/picture.h"
#include "topo/placement/plan.h"

enum { CPU_LIST_TEXT = 4096 };

static int set_variable(const char *name, const char *value, bool replace) {
  return setenv(name, value, replace) == 0 ? MPI_SUCCESS : hy_fail_memory(name);
}

static int name_domain(const hy_machine_gpu *gpu) {
  char name[32];
  snprintf(name, sizeof name, "%" PRIx64 ":%s", gpu->group[HY_GPU_LEVEL_DOMAIN],
           gpu->fabric != 0 ? "fabric" : "host");
  return set_variable("HALYARD_ASSIGNED_NVLINK", name, true);
}

/* Its own GPU comes first, so that it is device 0. The others stay visible, or CUDA IPC could not reach them.
 */
static int give_gpu(const hy_placement *plan, int gpu) {
  const hy_visible_gpus *visible = &plan->visible;
  char list[HY_MAX_GPUS * HY_GPU_TEXT + 1] = "", cards[HY_CARDS_TEXT];
  int own = 0;
  while (visible->gpu[own] != gpu) own++;
  for (int i = 0, used = 0; i < visible->count; i++)
    used += snprintf(list + used, sizeof list - used, "%s%s", i > 0 ? "," : "",
                     visible->word[(own + i) % visible->count]);
  hy_machine_nearest_cards(plan->machine, gpu, cards);
  int err = set_variable("CUDA_VISIBLE_DEVICES", list, true);
  if (err == MPI_SUCCESS) err = set_variable("HALYARD_ASSIGNED_GPU", plan->machine->gpus[gpu].uuid, true);
  if (err == MPI_SUCCESS) err = name_domain(&plan->machine->gpus[gpu]);
  if (err == MPI_SUCCESS && cards[0] != '\0') err = set_variable("UCX_NET_DEVICES", cards, false);
  return err;
}

static int bind_self(const hy_placement *plan, hwloc_const_cpuset_t cpus) {
  char list[CPU_LIST_TEXT];
  hwloc_bitmap_list_snprintf(list, sizeof list, cpus);
  if (plan->machine->recorded) return set_variable("HALYARD_RECORDED_CPUS", list, true);
  /* Sandboxes forbid binding; their jobs run unbound. */
  if (hwloc_bitmap_isequal(cpus, plan->allowed) ||
      hwloc_set_cpubind(plan->machine->hwloc, cpus, HWLOC_CPUBIND_THREAD) == 0 || errno == EPERM ||
      errno == ENOSYS)
    return MPI_SUCCESS;
  return hy_fail(MPI_ERR_OTHER, "cannot bind to CPUs %.64s: %s", list, strerror(errno));
}

int hy_placement_apply(const hy_placement *plan, int local_rank) {
  if (plan->machine == NULL) return MPI_SUCCESS;
  const hy_rank_place *place = &plan->places[local_rank];
  int err = bind_self(plan, place->cpus);
  return err == MPI_SUCCESS && place->gpu >= 0 ? give_gpu(plan, place->gpu) : err;
}

static void print_place(const hy_placement *plan, const hy_rank_place *place, FILE *out) {
  char cpus[CPU_LIST_TEXT] = "unbound", cards[HY_CARDS_TEXT];
  if (!hwloc_bitmap_isequal(place->cpus, plan->allowed))
    hwloc_bitmap_list_snprintf(cpus, sizeof cpus, place->cpus);
  if (place->gpu < 0) {
    fprintf(out, "%s\n", cpus);
    return;
  }
  hy_machine_nearest_cards(plan->machine, place->gpu, cards);
  const char *chosen = getenv("UCX_NET_DEVICES");
  fprintf(out, "%-24s %3d  %s\n", cpus, place->gpu,
          chosen != NULL     ? chosen
          : cards[0] != '\0' ? cards
                             : "any");
}

int hy_placement_print(const hy_placement *plan, const char *host, const int *world_ranks, FILE *out) {
  bool gpus = plan->machine != NULL && plan->places[0].gpu >= 0;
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
    ranks[i].gpu = plan->places[i].gpu;
    if (!hwloc_bitmap_isequal(plan->places[i].cpus, plan->allowed)) ranks[i].cpus = plan->places[i].cpus;
  }
  err = hy_picture_write(machine, hy_machine_name(machine, host), ranks, plan->ranks, path);
  free(ranks);
  hy_machine_destroy(machine);
  return err;
}
