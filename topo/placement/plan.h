/* topo/placement/plan.h: the insides of a placement, shared by the code that makes it and the code that uses
 * it. */
#pragma once
#include "topo/placement.h"
#include "topo/resource.h"

typedef struct hy_rank_place {
  hwloc_cpuset_t cpus;
  int device; /* a position in the visible devices, or -1 */
} hy_rank_place;

struct hy_placement {
  hy_machine *machine;      /* NULL when nothing needed it: no rank is bound */
  hwloc_cpuset_t inherited; /* the CPUs that mpirun itself may use */
  hwloc_cpuset_t allowed;   /* those of them that the job may use */
  hy_visible_gpus visible;
  int ranks;
  int gpus_per_rank;     /* each takes this many devices, from its own on; 0 means one */
  hy_rank_place *places; /* by local rank; NULL without a machine */
};

/* An index into machine->gpus, or -1. */
static inline int hy_place_gpu(const hy_placement *plan, const hy_rank_place *place) {
  return place->device >= 0 ? plan->visible.gpu[place->device] : -1;
}

enum { HY_CPU_LIST_TEXT = 4096 };

/* Bit i is the visible device i. */
typedef uint64_t hy_device_set;

typedef struct hy_usable {
  hwloc_const_cpuset_t cpus;
  hy_device_set devices;
} hy_usable;

typedef struct hy_usables {
  int count;
  hy_usable *at;
} hy_usables;

/* The instances that have a CPU in `area`, or a visible device. Each device counts as a GPU. The caller frees
 * `at`. */
hy_usables hy_placement_list(const hy_placement *plan, const hy_resource *type, hwloc_const_cpuset_t area);
/* What :PE=n and lists of cores count. */
const hy_resource *hy_placement_unit(const hy_placement *plan, const hy_placement_rule *rule);

/* listed.c: CPUs that the user has listed. The first narrows plan->allowed to the rule's list of cores. */
int hy_placement_narrow(const hy_placement_rule *rule, hy_placement *plan);
bool hy_placement_is_listed(const hy_placement_rule *rule);
int hy_placement_take_lists(const hy_placement_rule *rule, hy_placement *plan);

/* order.c: numbers the places as --rank-by asks. */
void hy_placement_renumber(const hy_placement_rule *rule, hy_placement *plan);
