#include "topo/self.h"

#include <dirent.h>
#include <fcntl.h>
#include <hwloc/linux.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "gpu/query.h"
#include "runtime/base/error.h"

enum { THREAD_NAME = 32 };

/* NULL if the machine cannot be described. */
static const hy_machine *load_machine(bool devices) {
  static hy_machine *machines[2];
  static bool tried[2];
  devices |= tried[true];
  if (!tried[devices]) hy_machine_load(devices, &machines[devices]);
  tried[devices] = true;
  return machines[devices];
}

static void read_thread_name(long thread, char name[THREAD_NAME]) {
  char path[64];
  snprintf(path, sizeof path, "/proc/self/task/%ld/comm", thread);
  int file = open(path, O_RDONLY | O_CLOEXEC);
  name[file < 0 ? 0 : hy_max(read(file, name, THREAD_NAME - 1), 0)] = '\0';
  if (file >= 0) close(file);
}

/* Libraries' threads keep the mask that they were born with when the application binds its own. */
static bool is_library_thread(long thread, const char *program) {
  static const char *const prefixes[] = {"halyard", "cuda", "async", "NCCL"};
  char name[THREAD_NAME];
  read_thread_name(thread, name);
  for (size_t i = 0; i < HY_LENGTH(prefixes) && strcmp(name, program) != 0; i++)
    if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0) return true;
  return false;
}

static void add_other_threads(hwloc_topology_t topology, hwloc_cpuset_t cpus) {
  char program[THREAD_NAME];
  read_thread_name(getpid(), program);
  hwloc_cpuset_t mask = hwloc_bitmap_alloc();
  DIR *threads = opendir("/proc/self/task");
  for (struct dirent *entry; mask != NULL && threads != NULL && (entry = readdir(threads)) != NULL;) {
    long thread = strtol(entry->d_name, NULL, 10);
    if (thread > 0 && !is_library_thread(thread, program) &&
        hwloc_linux_get_tid_cpubind(topology, (pid_t)thread, mask) == 0)
      hwloc_bitmap_or(cpus, cpus, mask);
  }
  if (threads != NULL) closedir(threads);
  hwloc_bitmap_free(mask);
}

static void read_cpus(const hy_machine *machine, hwloc_cpuset_t cpus) {
  hwloc_const_cpuset_t all = hwloc_topology_get_topology_cpuset(machine->hwloc);
  const char *stated = getenv("HALYARD_RECORDED_CPUS");
  if (machine->recorded && stated != NULL) hwloc_bitmap_list_sscanf(cpus, stated);
  if (!machine->recorded && hwloc_get_cpubind(machine->hwloc, cpus, HWLOC_CPUBIND_THREAD) == 0)
    add_other_threads(machine->hwloc, cpus);
  hwloc_bitmap_and(cpus, hwloc_bitmap_intersects(cpus, all) ? cpus : all, all);
}

/* By PCI address, which a MIG instance shares with its GPU. */
static hy_gpu_set current_gpu(const hy_machine *machine) {
  hy_gpu_identity identity;
  int device = hy_gpu_current();
  if (device < 0 || hy_gpu_identify(device, &identity) != MPI_SUCCESS) return 0;
  unsigned fields[3];
  char *text = identity.bus_id;
  for (int i = 0; i < 3; i++, text += *text != '\0') fields[i] = (unsigned)strtoul(text, &text, 16);
  for (int gpu = 0; gpu < machine->gpu_count; gpu++)
    if (machine->gpus[gpu].address == hy_pci_address(fields[0], fields[1], fields[2])) return hy_gpu_bit(gpu);
  return 0;
}

static hy_gpu_set read_gpus(const hy_machine *machine) {
  hy_gpu_set current = machine->gpu_count > 0 ? current_gpu(machine) : 0;
  if (current != 0) return current;
  hy_visible_gpus visible;
  hy_machine_visible_gpus(machine, &visible);
  const char *assigned = getenv("HALYARD_ASSIGNED_GPU");
  for (int i = 0; assigned != NULL && i < visible.count; i++)
    if (strcasecmp(machine->gpus[visible.gpu[i]].uuid, assigned) == 0) return hy_gpu_bit(visible.gpu[i]);
  return visible.set;
}

void hy_self_locate(unsigned wanted, hy_whereabouts out[HY_RESOURCES]) {
  bool devices = false;
  for (int i = 0; i < HY_RESOURCES; i++) {
    out[i] = (hy_whereabouts){0};
    devices |= (wanted >> i & 1) && hy_resources[i].of_gpus;
  }
  const hy_machine *machine = load_machine(devices);
  hwloc_cpuset_t cpus = machine != NULL ? hwloc_bitmap_alloc() : NULL;
  if (cpus == NULL) return;
  read_cpus(machine, cpus);
  hy_footprint own = {cpus, devices ? read_gpus(machine) : 0};
  for (int i = 0; i < HY_RESOURCES; i++) {
    if ((wanted >> i & 1) == 0) continue;
    hy_instance instance;
    int cursor = 0;
    out[i].present = hy_resource_next(machine, &hy_resources[i], &cursor, &instance);
    if (hy_resource_confines(machine, &hy_resources[i], own, &instance))
      out[i] = (hy_whereabouts){instance.id, instance.spans_hosts, true};
  }
  hwloc_bitmap_free(cpus);
}

int hy_get_hw_resource_info(hy_info **out) {
  hy_whereabouts found[HY_RESOURCES];
  hy_self_locate(HY_ALL_RESOURCES, found);
  hy_info *info = NULL;
  int err = hy_info_create(&info);
  for (int i = 0; i < HY_RESOURCES && err == MPI_SUCCESS; i++)
    if (found[i].present) err = hy_info_set(info, hy_resources[i].uri, found[i].id != 0 ? "true" : "false");
  return hy_info_deliver(info, err, out);
}
