/* CPUs that the user has listed: for the job, for each rank of a host, or in a rank file. */
#include <stdlib.h>
#include <string.h>

#include "runtime/base/error.h"
#include "runtime/job/pmi/wire.h"
#include "topo/placement/plan.h"

/* Reads N, N-M or * at *cursor, for things numbered below `count`. */
static bool read_range(const char **cursor, int count, int *first, int *last) {
  if (**cursor == '*') {
    ++*cursor;
    *first = 0;
    *last = count - 1;
    return count > 0;
  }
  *first = *last = hy_wire_digits(cursor, count - 1);
  if (**cursor == '-') {
    ++*cursor;
    *last = hy_wire_digits(cursor, count - 1);
  }
  return *first >= 0 && *first <= *last && *last < count;
}

/* Reads a range of the cores in `area`, by their logical numbers, and adds them to `out`. */
static bool read_cores(const hy_placement_rule *rule, const hy_placement *plan, hwloc_const_cpuset_t area,
                       const char **cursor, hy_usables *out) {
  hy_usables cores = hy_placement_list(plan, hy_placement_unit(plan, rule), area);
  int first = 0, last = 0;
  bool valid = read_range(cursor, cores.count, &first, &last);
  if (valid) {
    hy_usable *all = hy_allocate_or_abort((out->count + last - first + 1) * sizeof *all);
    for (int i = 0; i < out->count; i++) all[i] = out->at[i];
    while (first <= last) all[out->count++] = cores.at[first++];
    free(out->at);
    out->at = all;
  }
  free(cores.at);
  return valid;
}

/* Reads "0,4-7". With `packages`, "1:0,2" means cores of package 1, up to a semicolon. Otherwise a colon ends
 * the list. The caller frees out->at. */
static int read_core_list(const hy_placement_rule *rule, const hy_placement *plan, const char *text,
                          bool packages, hy_usables *out) {
  hy_usables sockets = hy_placement_list(plan, hy_resource_find("package"), plan->inherited);
  hwloc_cpuset_t area = hwloc_bitmap_dup(plan->inherited);
  const char *cursor = text;
  bool valid = area != NULL;
  for (int first = 0, last = -1; valid; cursor++) {
    if (packages && cursor[strcspn(cursor, ":,;")] == ':')
      valid = read_range(&cursor, sockets.count, &first, &last) && *cursor++ == ':';
    if (valid && last < 0) valid = read_cores(rule, plan, plan->inherited, &cursor, out);
    const char *cores = cursor;
    for (int socket = first; valid && socket <= last; socket++) {
      cursor = cores;
      hwloc_bitmap_and(area, plan->inherited, sockets.at[socket].cpus);
      valid = read_cores(rule, plan, area, &cursor, out);
    }
    if (*cursor == ';') last = -1;
    if (*cursor != ',' && *cursor != ';') break;
  }
  hwloc_bitmap_free(area);
  free(sockets.at);
  if (valid && (*cursor == '\0' || (*cursor == ':' && !packages))) return MPI_SUCCESS;
  hy_usables cores = hy_placement_list(plan, hy_placement_unit(plan, rule), plan->inherited);
  free(cores.at);
  return hy_fail(MPI_ERR_ARG,
                 "\"%.64s\" is no list of this host's cores, such as 0,2-3; it offers %d of %.*s in %d of "
                 "package, numbered from 0",
                 text, cores.count, HY_RESOURCE_NAME(hy_placement_unit(plan, rule)), sockets.count);
}

/* Sets `out` to `count` of the listed cores from `first` on, going round the list, or to all if that is 0. */
static int take_cores(const hy_placement_rule *rule, const hy_placement *plan, const char *text,
                      int64_t first, int count, hwloc_cpuset_t out) {
  hy_usables cores = {0};
  int err = read_core_list(rule, plan, text, text != rule->core_list, &cores);
  hwloc_bitmap_zero(out);
  for (int i = 0; err == MPI_SUCCESS && i < cores.count && (count == 0 || i < count); i++)
    hwloc_bitmap_or(out, out, cores.at[(first + i) % cores.count].cpus);
  hwloc_bitmap_and(out, out, plan->inherited);
  free(cores.at);
  return err;
}

int hy_placement_narrow(const hy_placement_rule *rule, hy_placement *plan) {
  return rule->core_list != NULL ? take_cores(rule, plan, rule->core_list, 0, 0, plan->allowed) : MPI_SUCCESS;
}

/* Each rank's entry is the kernel's numbers, joined by plus signs. Further ranks start the list again. */
static int take_cpus(const hy_placement *plan, const char *lists, int rank, hwloc_cpuset_t out) {
  const char *cursor = lists;
  for (; rank > 0; rank--) cursor = strchr(cursor, ',') != NULL ? strchr(cursor, ',') + 1 : lists;
  hwloc_bitmap_zero(out);
  bool valid = true;
  do {
    int first = 0, last = 0;
    valid = read_range(&cursor, hwloc_bitmap_last(plan->allowed) + 1, &first, &last);
    if (valid) hwloc_bitmap_set_range(out, first, last);
  } while (valid && *cursor++ == '+');
  if (valid && (cursor[-1] == ',' || cursor[-1] == '\0') && hwloc_bitmap_isincluded(out, plan->allowed))
    return MPI_SUCCESS;
  char allowed[128];
  hwloc_bitmap_list_snprintf(allowed, sizeof allowed, plan->allowed);
  return hy_fail(MPI_ERR_ARG,
                 "\"%.64s\" is no list of each rank's CPUs, such as 0+2,1+3; this host offers CPUs %s", lists,
                 allowed);
}

static void take_cpu_in_turn(const hy_placement *plan, int rank, hwloc_cpuset_t out) {
  int cpu = hwloc_bitmap_first(plan->allowed);
  for (rank %= hwloc_bitmap_weight(plan->allowed); rank > 0; rank--)
    cpu = hwloc_bitmap_next(plan->allowed, cpu);
  hwloc_bitmap_only(out, cpu);
}

/* A list of cores that is not ordered goes whole to every rank, unless another option divides it. */
bool hy_placement_is_listed(const hy_placement_rule *rule) {
  bool divided = rule->map_by != NULL || rule->bind_to != NULL || rule->cores_per_rank > 0;
  return (rule->slots != NULL && !rule->unbound) || rule->cpu_lists != NULL ||
         (rule->core_list != NULL && (rule->ordered || !divided));
}

int hy_placement_take_lists(const hy_placement_rule *rule, hy_placement *plan) {
  int err = MPI_SUCCESS, each = rule->ordered ? (int)hy_max(rule->cores_per_rank, 1) : 0;
  for (int rank = 0; rank < plan->ranks && err == MPI_SUCCESS; rank++) {
    hwloc_cpuset_t cpus = plan->places[rank].cpus;
    if (rule->slots != NULL)
      err = take_cores(rule, plan, rule->slots[rank], 0, 0, cpus);
    else if (rule->cpu_lists == NULL)
      err = take_cores(rule, plan, rule->core_list, (int64_t)rank * each, each, cpus);
    else if (*rule->cpu_lists != '\0')
      err = take_cpus(plan, rule->cpu_lists, rank, cpus);
    else
      take_cpu_in_turn(plan, rank, cpus);
  }
  return err;
}
