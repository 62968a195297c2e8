/* --rank-by inside one host: the places stay, and the ranks that hold them change. */
#include <stdlib.h>

#include "runtime/base/error.h"
#include "topo/placement/plan.h"

typedef struct keyed {
  int key, rank;
  hy_rank_place place;
} keyed;

static int compare(const void *left, const void *right) {
  const keyed *a = left, *b = right;
  return a->key != b->key ? a->key - b->key : a->rank - b->rank;
}

static int first_instance(hy_usables list, const hy_resource *type, const hy_rank_place *place) {
  for (int i = 0; i < list.count; i++)
    if (type->of_gpus ? place->device >= 0 && (list.at[i].devices >> place->device & 1) != 0
                      : hwloc_bitmap_intersects(list.at[i].cpus, place->cpus))
      return i;
  return 0;
}

/* Sorts the places by the instance where each begins, or by how many came before it in that instance. */
static void sort_places(hy_placement *plan, const hy_resource *type, bool by_turn) {
  hy_usables list = hy_placement_list(plan, type, plan->allowed);
  keyed *all = hy_allocate_or_abort(plan->ranks * sizeof *all);
  int *turns = hy_allocate_or_abort((list.count + 1) * sizeof *turns);
  for (int rank = 0; rank < plan->ranks; rank++) {
    int instance = first_instance(list, type, &plan->places[rank]);
    all[rank] = (keyed){by_turn ? turns[instance]++ : instance, rank, plan->places[rank]};
  }
  qsort(all, plan->ranks, sizeof *all, compare);
  for (int rank = 0; rank < plan->ranks; rank++) plan->places[rank] = all[rank].place;
  free(turns);
  free(all);
  free(list.at);
}

void hy_placement_renumber(const hy_placement_rule *rule, hy_placement *plan) {
  bool by_type = rule->order == HY_RANK_BY_TYPE || rule->order == HY_RANK_SPANNING;
  if (by_type || rule->order == HY_RANK_BY_CPU) sort_places(plan, hy_resource_find("pu"), false);
  if (by_type) sort_places(plan, rule->rank_by, true);
}
