/* Puts a plan into effect. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/base/error.h"
#include "topo/placement/plan.h"

static int set_variable(const char *name, const char *value, bool replace) {
  return setenv(name, value, replace) == 0 ? MPI_SUCCESS : hy_fail_memory(name);
}

static int name_domain(const hy_machine_gpu *gpu) {
  char name[32];
  snprintf(name, sizeof name, "%" PRIx64 ":%s", gpu->group[HY_GPU_LEVEL_DOMAIN],
           gpu->fabric != 0 ? "fabric" : "host");
  return set_variable("HALYARD_ASSIGNED_NVLINK", name, true);
}

/* A rank sees its own device alone, so device 0 and device `local_rank % count` are the same. CUDA IPC
 * reaches the GPUs that this hides. */
static int give_device(const hy_placement *plan, const hy_rank_place *place) {
  int gpu = hy_place_gpu(plan, place);
  char list[HY_MAX_GPUS * HY_GPU_TEXT], cards[HY_CARDS_TEXT];
  for (int i = 0, used = 0; i < hy_max(plan->gpus_per_rank, 1); i++)
    used += snprintf(list + used, sizeof list - used, "%s%s", i > 0 ? "," : "",
                     plan->visible.word[place->device + i]);
  hy_machine_nearest_cards(plan->machine, gpu, cards);
  int err = set_variable("CUDA_VISIBLE_DEVICES", list, true);
  if (err == MPI_SUCCESS) err = set_variable("HALYARD_ASSIGNED_GPU", plan->machine->gpus[gpu].uuid, true);
  if (err == MPI_SUCCESS) err = name_domain(&plan->machine->gpus[gpu]);
  if (err == MPI_SUCCESS && cards[0] != '\0') err = set_variable("UCX_NET_DEVICES", cards, false);
  return err;
}

static int bind_self(const hy_placement *plan, hwloc_const_cpuset_t cpus) {
  char list[HY_CPU_LIST_TEXT];
  hwloc_bitmap_list_snprintf(list, sizeof list, cpus);
  if (plan->machine->recorded) return set_variable("HALYARD_RECORDED_CPUS", list, true);
  /* Sandboxes forbid binding; their jobs run unbound. */
  if (hwloc_bitmap_isequal(cpus, plan->inherited) ||
      hwloc_set_cpubind(plan->machine->hwloc, cpus, HWLOC_CPUBIND_THREAD) == 0 || errno == EPERM ||
      errno == ENOSYS)
    return MPI_SUCCESS;
  return hy_fail(MPI_ERR_OTHER, "cannot bind to CPUs %.64s: %s", list, strerror(errno));
}

int hy_placement_apply(const hy_placement *plan, int local_rank) {
  if (plan->machine == NULL) return MPI_SUCCESS;
  const hy_rank_place *place = &plan->places[local_rank];
  int err = bind_self(plan, place->cpus);
  return err == MPI_SUCCESS && place->device >= 0 ? give_device(plan, place) : err;
}
