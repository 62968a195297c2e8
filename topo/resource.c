#include "topo/resource.h"

#include <string.h>

const hy_resource hy_resources[HY_RESOURCES] = {
    {"hwloc://Machine", "host node board machine ", false, HWLOC_OBJ_MACHINE},
    {"nvlink://Domain", "nvlink ", true, HY_GPU_LEVEL_DOMAIN},
    {"hwloc://Package", "package socket ", false, HWLOC_OBJ_PACKAGE},
    {"hwloc://Die", "die ", false, HWLOC_OBJ_DIE},
    {"hwloc://NUMANode", "numa numanode ", false, HWLOC_OBJ_NUMANODE},
    {"gpu://Locality", "gpu_locality ", true, HY_GPU_LEVEL_LOCALITY},
    {"hwloc://L3Cache", "l3cache ", false, HWLOC_OBJ_L3CACHE},
    {"gpu://PCIeSwitch", "pcie ", true, HY_GPU_LEVEL_SWITCH},
    {"gpu://Device", "gpu ", true, HY_GPU_LEVEL_DEVICE},
    {"hwloc://L2Cache", "l2cache ", false, HWLOC_OBJ_L2CACHE},
    {"hwloc://L1Cache", "l1cache ", false, HWLOC_OBJ_L1CACHE},
    {"hwloc://Core", "core ", false, HWLOC_OBJ_CORE},
    {"hwloc://PU", "hwthread pu ", false, HWLOC_OBJ_PU},
};

static bool is_called(const hy_resource *type, const char *name) {
  size_t length = strlen(name);
  for (const char *word = type->names; *word != '\0'; word = strchr(word, ' ') + 1)
    if (strcspn(word, " ") == length && strncasecmp(word, name, length) == 0) return true;
  return strcasecmp(type->uri, name) == 0;
}

const hy_resource *hy_resource_find(const char *name) {
  for (int i = 0; i < HY_RESOURCES; i++)
    if (is_called(&hy_resources[i], name)) return &hy_resources[i];
  return NULL;
}

/* Memory with no CPUs of its own (HBM, CXL, a GPU's) shares or spans those of ordinary NUMA nodes. */
static bool is_extra_memory(hwloc_topology_t topology, hwloc_obj_t node) {
  for (hwloc_obj_t other = hwloc_get_obj_by_type(topology, HWLOC_OBJ_NUMANODE, 0); other != NULL;
       other = other->next_cousin) {
    if (hwloc_bitmap_iszero(other->cpuset) || !hwloc_bitmap_isincluded(other->cpuset, node->cpuset)) continue;
    if (other->logical_index < node->logical_index || !hwloc_bitmap_isequal(other->cpuset, node->cpuset))
      return true;
  }
  return false;
}

static bool cpu_instance(const hy_machine *machine, hwloc_obj_type_t type, int index, hy_instance *out) {
  hwloc_obj_t object = hwloc_get_obj_by_type(machine->hwloc, type, index);
  if (hwloc_bitmap_iszero(object->cpuset)) return false;
  if (type == HWLOC_OBJ_NUMANODE && is_extra_memory(machine->hwloc, object)) return false;
  *out = (hy_instance){.place.cpus = object->cpuset, .id = (uint64_t)index + 1};
  return true;
}

/* A group is reported at its first GPU. */
static bool gpu_instance(const hy_machine *machine, hy_gpu_level level, int index, hy_instance *out) {
  const hy_machine_gpu *gpu = &machine->gpus[index];
  hy_gpu_set members = 0;
  for (int i = 0; i < machine->gpu_count; i++)
    if (machine->gpus[i].group[level] == gpu->group[level]) members |= hy_gpu_bit(i);
  if (gpu->group[level] == 0 || __builtin_ctzll(members) != index) return false;
  *out = (hy_instance){.place = {level == HY_GPU_LEVEL_LOCALITY ? gpu->cpus : NULL, members},
                       .id = gpu->group[level],
                       .spans_hosts = level == HY_GPU_LEVEL_DOMAIN && gpu->fabric != 0};
  return true;
}

bool hy_resource_next(const hy_machine *machine, const hy_resource *type, int *cursor, hy_instance *out) {
  int end = type->of_gpus ? machine->gpu_count : hwloc_get_nbobjs_by_type(machine->hwloc, type->level);
  while (*cursor < end) {
    int index = (*cursor)++;
    if (type->of_gpus ? gpu_instance(machine, type->level, index, out)
                      : cpu_instance(machine, type->level, index, out))
      return true;
  }
  return false;
}

int hy_resource_count(const hy_machine *machine, const hy_resource *type) {
  hy_instance instance;
  int count = 0;
  for (int cursor = 0; hy_resource_next(machine, type, &cursor, &instance);) count++;
  return count;
}

static bool holds(hy_footprint outer, hy_footprint inner) {
  return (outer.cpus == NULL || hwloc_bitmap_isincluded(inner.cpus, outer.cpus)) &&
         (outer.gpus == 0 || (inner.gpus != 0 && (inner.gpus & ~outer.gpus) == 0));
}

bool hy_resource_confines(const hy_machine *machine, const hy_resource *type, hy_footprint place,
                          hy_instance *out) {
  for (int cursor = 0; hy_resource_next(machine, type, &cursor, out);)
    if (holds(out->place, place)) return true;
  return false;
}
