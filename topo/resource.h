/* topo/resource.h: the table of hardware resource types. The info keys, the splits, mpirun's placement and
 * halyard-info all read it. */
#pragma once
#include "topo/machine/machine.h"

typedef struct hy_resource {
  const char *uri;
  const char *names; /* the short names, each followed by a space */
  bool of_gpus;
  int level; /* a hy_gpu_level if of_gpus, else an hwloc_obj_type_t */
} hy_resource;

/* Roughly from the widest type to the narrowest. */
enum { HY_RESOURCE_HOST, HY_RESOURCE_NVLINK, HY_RESOURCES = 13 };
extern const hy_resource hy_resources[HY_RESOURCES];

/* Takes a URI or a short name in any letter case. Returns NULL for an unknown one. */
const hy_resource *hy_resource_find(const char *name);
/* The first short name, for messages. */
#define HY_RESOURCE_NAME(resource) (int)strcspn((resource)->names, " "), (resource)->names

/* Where a process may run, and the GPUs that it uses. */
typedef struct hy_footprint {
  hwloc_const_cpuset_t cpus;
  hy_gpu_set gpus;
} hy_footprint;

typedef struct hy_instance {
  hy_footprint place; /* no cpus or no gpus: the type says nothing about them */
  uint64_t id;        /* never 0, and the same in every process of the host */
  bool spans_hosts;   /* the id also means the same on other hosts */
} hy_instance;

/* Walks the machine's instances of a type. *cursor starts at 0. */
bool hy_resource_next(const hy_machine *machine, const hy_resource *type, int *cursor, hy_instance *out);
int hy_resource_count(const hy_machine *machine, const hy_resource *type);
/* Finds the one instance that holds all of `place`. */
bool hy_resource_confines(const hy_machine *machine, const hy_resource *type, hy_footprint place,
                          hy_instance *out);
