/* A plan is made in three steps. Mapping gives each rank an area of CPUs, and perhaps a GPU. The ranks with
 * one area then divide it. Binding widens each share to whole instances of the type asked for. */
#include "topo/placement/plan.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/base/error.h"

static bool is_gpu_type(const hy_resource *type) { return type != NULL && type->of_gpus; }

static bool is_cpu_type(const hy_resource *type, hwloc_obj_type_t level) {
  return type != NULL && !type->of_gpus && type->level == (int)level;
}

static bool is_unit(const hy_resource *type) {
  return is_cpu_type(type, HWLOC_OBJ_CORE) || is_cpu_type(type, HWLOC_OBJ_PU);
}

const hy_resource *hy_placement_unit(const hy_placement *plan, const hy_placement_rule *rule) {
  const hy_resource *core = hy_resource_find("core");
  bool threads =
      rule->hwthreads || is_cpu_type(rule->map_by, HWLOC_OBJ_PU) || is_cpu_type(rule->bind_to, HWLOC_OBJ_PU);
  return threads || hy_resource_count(plan->machine, core) == 0 ? hy_resource_find("pu") : core;
}

/* hwloc's plug-ins take several times longer to load than the topology, and we need none. */
static int load_without_plugins(bool devices, hy_machine **out) {
  static const char PLUGINS[] = "HWLOC_PLUGINS_PATH";
  bool hide = getenv(PLUGINS) == NULL;
  if (hide) setenv(PLUGINS, "", 0);
  int err = hy_machine_load(devices, out);
  if (hide) unsetenv(PLUGINS);
  return err;
}

static bool needs_devices(const hy_placement_rule *rule) {
  return is_gpu_type(rule->map_by) || is_gpu_type(rule->bind_to) || is_gpu_type(rule->rank_by) ||
         rule->gpus_per_rank > 0;
}

/* Loading is most of a launch, so the machine is kept for later plans, with its devices and without. */
static int survey(const hy_placement_rule *rule, hy_placement *plan) {
  static hy_machine *machines[2];
  hy_machine **machine = &machines[needs_devices(rule)];
  int err = *machine != NULL ? MPI_SUCCESS : load_without_plugins(needs_devices(rule), machine);
  if (err != MPI_SUCCESS) return err;
  plan->machine = *machine;
  hwloc_topology_t topology = plan->machine->hwloc;
  plan->allowed = hwloc_bitmap_alloc_full();
  if (plan->allowed == NULL) return hy_fail_memory("the placement");
  if (!plan->machine->recorded) hwloc_get_cpubind(topology, plan->allowed, HWLOC_CPUBIND_THREAD);
  hwloc_bitmap_and(plan->allowed, plan->allowed, hwloc_topology_get_allowed_cpuset(topology));
  hy_machine_visible_gpus(plan->machine, &plan->visible);
  plan->inherited = hwloc_bitmap_dup(plan->allowed);
  return plan->inherited != NULL ? hy_placement_narrow(rule, plan) : hy_fail_memory("the placement");
}

static hy_device_set devices_on(const hy_placement *plan, hy_gpu_set gpus) {
  hy_device_set devices = 0;
  for (int i = 0; i < plan->visible.count; i++)
    if ((gpus & hy_gpu_bit(plan->visible.gpu[i])) != 0) devices |= (hy_device_set)1 << i;
  return devices;
}

hy_usables hy_placement_list(const hy_placement *plan, const hy_resource *type, hwloc_const_cpuset_t area) {
  bool devices = type->of_gpus && type->level == HY_GPU_LEVEL_DEVICE;
  int most = devices ? plan->visible.count : hy_resource_count(plan->machine, type);
  hy_usables list = {0, hy_allocate_or_abort((most + 1) * sizeof *list.at)};
  for (; devices && list.count < most; list.count++)
    list.at[list.count].devices = (hy_device_set)1 << list.count;
  hy_instance found;
  for (int cursor = 0; !devices && hy_resource_next(plan->machine, type, &cursor, &found);) {
    hy_usable usable = {found.place.cpus, devices_on(plan, found.place.gpus)};
    if (type->of_gpus ? usable.devices != 0 : hwloc_bitmap_intersects(usable.cpus, area))
      list.at[list.count++] = usable;
  }
  return list;
}

static int count_usable(const hy_placement *plan, const hy_resource *type) {
  hy_usables list = hy_placement_list(plan, type, plan->allowed);
  free(list.at);
  return list.count;
}

/* Ends a refusal with what there is. */
static int refuse(const hy_placement *plan, const char *request) {
  char has[256] = "";
  for (int i = HY_RESOURCE_HOST + 1, used = 0; i < HY_RESOURCES; i++) {
    int count = count_usable(plan, &hy_resources[i]);
    if (count > 0 && used < (int)sizeof has)
      used += snprintf(has + used, sizeof has - used, "%s%d %.*s", used > 0 ? ", " : "", count,
                       HY_RESOURCE_NAME(&hy_resources[i]));
  }
  bool hidden = __builtin_popcountll(plan->visible.set) < plan->machine->gpu_count;
  return hy_fail(MPI_ERR_ARG, "%s; this host offers %s%s", request, has,
                 hidden ? " (CUDA_VISIBLE_DEVICES hides GPUs)" : "");
}

static int check_present(const hy_placement *plan, const char *option, const hy_resource *type) {
  if (type == NULL || count_usable(plan, type) > 0) return MPI_SUCCESS;
  char request[64];
  snprintf(request, sizeof request, "%s %.*s: there is none", option, HY_RESOURCE_NAME(type));
  return refuse(plan, request);
}

static int open_plan(const hy_placement_rule *rule, hy_placement *plan) {
  int err = survey(rule, plan);
  if (err == MPI_SUCCESS) err = check_present(plan, "--map-by", rule->map_by);
  if (err == MPI_SUCCESS) err = check_present(plan, "--bind-to", rule->bind_to);
  return err;
}

/* Gives the rank the device among `choice` that has the fewest ranks, the first among equals. */
static void assign_device(hy_device_set choice, int load[], hy_rank_place *place) {
  place->device = __builtin_ctzll(choice);
  for (; choice != 0; choice &= choice - 1)
    if (load[__builtin_ctzll(choice)] < load[place->device]) place->device = __builtin_ctzll(choice);
  load[place->device]++;
}

static hwloc_const_cpuset_t cpus_beside(const hy_placement *plan, const hy_rank_place *place) {
  return plan->machine->gpus[hy_place_gpu(plan, place)].cpus;
}

/* Narrows the allowed CPUs to `cpus`, unless none of those is allowed. */
static void confine(const hy_placement *plan, hwloc_const_cpuset_t cpus, hy_rank_place *place) {
  hwloc_bitmap_and(place->cpus, plan->allowed,
                   hwloc_bitmap_intersects(cpus, plan->allowed) ? cpus : plan->allowed);
}

static void take_units(hy_usables units, int64_t first, int count, hwloc_const_cpuset_t area,
                       hwloc_cpuset_t out) {
  hwloc_bitmap_zero(out);
  for (int i = 0; i < count; i++) hwloc_bitmap_or(out, out, units.at[(first + i) % units.count].cpus);
  hwloc_bitmap_and(out, out, area);
}

/* Consecutive ranks take consecutive devices. Unless a mapping says otherwise, each runs beside its first. */
static int deal_devices(const hy_placement_rule *rule, hy_placement *plan) {
  int each = plan->gpus_per_rank = rule->gpus_per_rank, count = plan->visible.count;
  if (each == 0) return MPI_SUCCESS;
  if (each > count) {
    char request[64];
    snprintf(request, sizeof request, "each rank is to have %d of gpu", each);
    return refuse(plan, request);
  }
  for (int rank = 0; rank < plan->ranks; rank++) {
    hy_rank_place *place = &plan->places[rank];
    place->device = rank % (count / each) * each;
    if (rule->map_by == NULL || rule->map_by->of_gpus) confine(plan, cpus_beside(plan, place), place);
  }
  return MPI_SUCCESS;
}

/* Consecutive ranks take consecutive runs of instances, whole. */
static void deal_instances(const hy_resource *type, int each, hy_placement *plan) {
  hy_usables list = hy_placement_list(plan, type, plan->allowed);
  for (int64_t rank = 0; rank < plan->ranks && list.count > 0; rank++)
    take_units(list, rank * each, (int)hy_min(each, list.count), plan->allowed, plan->places[rank].cpus);
  free(list.at);
}

static int map_ranks(const hy_placement_rule *rule, hy_placement *plan) {
  const hy_resource *type = rule->map_by != NULL         ? rule->map_by
                            : is_gpu_type(rule->bind_to) ? rule->bind_to
                                                         : NULL;
  if (type == NULL || (is_unit(type) && rule->cores_per_rank > 0)) return MPI_SUCCESS;
  hy_usables list = hy_placement_list(plan, type, plan->allowed);
  int run = (int)hy_max(rule->ranks_per_instance, 1), load[HY_MAX_GPUS] = {0};
  bool fits = list.count > 0 && (rule->ranks_per_instance == 0 || plan->ranks <= (int64_t)run * list.count);
  for (int rank = 0; fits && rank < plan->ranks; rank++) {
    hy_usable own = list.at[rank / run % list.count];
    hy_rank_place *place = &plan->places[rank];
    if (type->of_gpus) assign_device(own.devices, load, place);
    confine(plan, type->of_gpus ? cpus_beside(plan, place) : own.cpus, place);
  }
  free(list.at);
  if (fits) return MPI_SUCCESS;
  char request[96];
  snprintf(request, sizeof request, "%d ranks do not fit at %d to a %.*s", plan->ranks, run,
           HY_RESOURCE_NAME(type));
  return refuse(plan, request);
}

/* `members` are the ranks that were mapped to `area`. */
static int divide_area(const hy_placement_rule *rule, hy_placement *plan, hwloc_const_cpuset_t area,
                       const int *members, int count) {
  const hy_resource *unit = hy_placement_unit(plan, rule);
  hy_usables units = hy_placement_list(plan, unit, area);
  int each = rule->cores_per_rank > 0 ? rule->cores_per_rank : is_unit(rule->bind_to);
  if (each == 0 && count > units.count) {
    free(units.at);
    units = hy_placement_list(plan, hy_resource_find("pu"), area);
  }
  bool fits = units.count > 0 && (int64_t)rule->cores_per_rank * count <= units.count;
  for (int64_t i = 0; fits && i < count; i++) {
    hwloc_cpuset_t share = plan->places[members[i]].cpus;
    /* Ranks that outnumber the CPUs keep the whole area, and the kernel balances them. */
    if (each > 0)
      take_units(units, i * each, each, area, share);
    else if (count <= units.count)
      take_units(units, i * units.count / count, units.count / count, area, share);
  }
  free(units.at);
  if (fits) return MPI_SUCCESS;
  char request[128];
  snprintf(request, sizeof request, "PE=%d needs %lld of %.*s for %d ranks that have %d between them", each,
           (long long)each * count, HY_RESOURCE_NAME(unit), count, units.count);
  return refuse(plan, request);
}

static int divide_areas(const hy_placement_rule *rule, hy_placement *plan) {
  int *members = hy_allocate_or_abort(plan->ranks * sizeof *members);
  bool *served = hy_allocate_or_abort(plan->ranks * sizeof *served);
  hwloc_cpuset_t area = hwloc_bitmap_alloc();
  int err = area == NULL ? hy_fail_memory("the placement") : MPI_SUCCESS;
  for (int first = 0; first < plan->ranks && err == MPI_SUCCESS; first++) {
    if (served[first]) continue;
    hwloc_bitmap_copy(area, plan->places[first].cpus);
    int count = 0;
    for (int rank = first; rank < plan->ranks; rank++) {
      if (served[rank] || !hwloc_bitmap_isequal(plan->places[rank].cpus, area)) continue;
      served[rank] = true;
      members[count++] = rank;
    }
    err = divide_area(rule, plan, area, members, count);
  }
  hwloc_bitmap_free(area);
  free(served);
  free(members);
  return err;
}

static void bind_beside_gpus(hy_placement *plan) {
  int load[HY_MAX_GPUS] = {0};
  for (hy_rank_place *place = plan->places; place < plan->places + plan->ranks; place++) {
    hy_gpu_set near = 0;
    for (int gpu = 0; gpu < plan->machine->gpu_count; gpu++)
      if (hwloc_bitmap_intersects(plan->machine->gpus[gpu].cpus, place->cpus)) near |= hy_gpu_bit(gpu);
    if (place->device < 0)
      assign_device(devices_on(plan, (near & plan->visible.set) != 0 ? near : plan->visible.set), load,
                    place);
    confine(plan, cpus_beside(plan, place), place);
  }
}

/* A share that spans instances is bound to one: ranks with the same share take them in turn. */
static void bind_to_instances(const hy_resource *type, hy_placement *plan) {
  for (int rank = 0; rank < plan->ranks; rank++) {
    hy_rank_place *place = &plan->places[rank];
    bool crowded = plan->ranks > hwloc_bitmap_weight(plan->allowed);
    hy_usables list = hy_placement_list(plan, type, place->cpus);
    if (list.count > 0) confine(plan, list.at[crowded ? rank % list.count : 0].cpus, place);
    free(list.at);
  }
}

static int bind_ranks(const hy_placement_rule *rule, hy_placement *plan) {
  if (hy_placement_is_listed(rule)) return hy_placement_take_lists(rule, plan);
  for (int rank = 0; rule->unbound && rank < plan->ranks; rank++)
    confine(plan, plan->allowed, &plan->places[rank]);
  if (rule->unbound) return MPI_SUCCESS;
  const hy_resource *type = rule->bind_to != NULL ? rule->bind_to : rule->map_by;
  if (rule->instances_per_rank > 0 && !type->of_gpus && !is_unit(type)) {
    deal_instances(type, rule->instances_per_rank, plan);
    return MPI_SUCCESS;
  }
  int err = divide_areas(rule, plan);
  if (err != MPI_SUCCESS || rule->bind_to == NULL || is_unit(rule->bind_to)) return err;
  if (rule->bind_to->of_gpus)
    bind_beside_gpus(plan);
  else
    bind_to_instances(rule->bind_to, plan);
  return MPI_SUCCESS;
}

static int place_ranks(const hy_placement_rule *rule, hy_placement *plan) {
  plan->places = hy_allocate_or_abort(plan->ranks * sizeof *plan->places);
  for (int rank = 0; rank < plan->ranks; rank++) {
    plan->places[rank] = (hy_rank_place){hwloc_bitmap_dup(plan->allowed), -1};
    if (plan->places[rank].cpus == NULL) return hy_fail_memory("the placement");
  }
  int err = map_ranks(rule, plan);
  /* A script that asks for GPUs for each rank also runs where there are none. */
  if (err == MPI_SUCCESS && plan->machine->gpu_count > 0) err = deal_devices(rule, plan);
  if (err == MPI_SUCCESS) err = bind_ranks(rule, plan);
  if (err == MPI_SUCCESS) hy_placement_renumber(rule, plan);
  return err;
}

/* By default a lone rank gets every CPU, and so do ranks that outnumber them. */
static bool needs_machine(const hy_placement_rule *rule, int ranks) {
  if (rule->map_by != NULL || rule->bind_to != NULL || rule->cores_per_rank > 0 || rule->gpus_per_rank > 0 ||
      rule->core_list != NULL || hy_placement_is_listed(rule))
    return true;
  if (rule->unbound || ranks == 1) return false;
  cpu_set_t mask;
  return getenv("HWLOC_XMLFILE") != NULL || getenv("HWLOC_SYNTHETIC") != NULL ||
         sched_getaffinity(0, sizeof mask, &mask) != 0 || ranks <= CPU_COUNT(&mask);
}

int hy_placement_create(const hy_placement_rule *rule, int ranks, hy_placement **out) {
  hy_placement *plan = hy_allocate_or_abort(sizeof *plan);
  plan->ranks = ranks;
  int err = MPI_SUCCESS;
  if (ranks > 0 && needs_machine(rule, ranks)) {
    err = open_plan(rule, plan);
    if (err == MPI_SUCCESS) err = place_ranks(rule, plan);
  }
  if (err == MPI_SUCCESS)
    *out = plan;
  else
    hy_placement_destroy(plan);
  return err;
}

void hy_placement_destroy(hy_placement *plan) {
  if (plan == NULL) return;
  for (int rank = 0; plan->places != NULL && rank < plan->ranks; rank++)
    hwloc_bitmap_free(plan->places[rank].cpus);
  free(plan->places);
  hwloc_bitmap_free(plan->allowed);
  hwloc_bitmap_free(plan->inherited);
  free(plan);
}

static int count_slots(const hy_placement_rule *rule, const hy_placement *plan) {
  if (rule->ranks_per_instance > 0)
    return (int)hy_min((int64_t)rule->ranks_per_instance * count_usable(plan, rule->map_by), INT32_MAX);
  if (is_gpu_type(rule->map_by) || is_gpu_type(rule->bind_to))
    return (int)hy_max(plan->visible.count / hy_max(rule->gpus_per_rank, 1), 1);
  return (int)hy_max(count_usable(plan, hy_placement_unit(plan, rule)) / hy_max(rule->cores_per_rank, 1), 1);
}

int hy_placement_slots(const hy_placement_rule *rule, int *out) {
  hy_placement *plan = hy_allocate_or_abort(sizeof *plan);
  int err = open_plan(rule, plan);
  if (err == MPI_SUCCESS) *out = count_slots(rule, plan);
  hy_placement_destroy(plan);
  return err;
}
