#include "tools/mpirun/allocation.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/base/error.h"
#include "runtime/job/pmi/wire.h"
#include "tools/mpirun/plan/slurm.h"

/* The shell expands the command, which must hold no text of the user's. */
static int read_answer(hy_arena *arena, const char *command, hy_words *lines) {
  FILE *answer = popen(command, "re");
  if (answer == NULL) return hy_fail(MPI_ERR_OTHER, "cannot run \"%s\": %m", command);
  int err = hy_text_read_lines(arena, hy_arena_format(arena, "/proc/self/fd/%d", fileno(answer)), lines);
  return pclose(answer) == 0 ? err : hy_fail(MPI_ERR_OTHER, "\"%s\" failed", command);
}

/* A request for each node suits a step on one node, so Slurm is asked only about the other kinds. If it does
 * not answer, the steps go without, and srun has the last word. */
int hy_allocation_find_slurm_gpus(hy_arena *arena, hy_hosts *gpus) {
  static const char *const requests[] = {"SLURM_GPUS", "SLURM_GPUS_PER_TASK", "SLURM_GPUS_PER_SOCKET",
                                         "SLURM_NTASKS_PER_GPU"};
  bool needed = false;
  for (size_t i = 0; i < HY_LENGTH(requests); i++) needed |= getenv(requests[i]) != NULL;
  hy_words lines = {0};
  if (!needed ||
      read_answer(arena, "scontrol --details show job \"$SLURM_JOB_ID\" 2>/dev/null", &lines) != MPI_SUCCESS)
    return MPI_SUCCESS;
  return hy_slurm_parse_gpus(arena, &lines, gpus);
}

static int read_slurm(hy_arena *arena, const char *nodes, hy_hosts *hosts) {
  return hy_hosts_parse_slurm(arena, nodes, getenv("SLURM_TASKS_PER_NODE"), hosts);
}

/* A line for each slot. */
static int read_node_file(hy_arena *arena, const char *path, hy_hosts *hosts) {
  hy_words lines = {0};
  int err = hy_text_read_lines(arena, path, &lines);
  return err != MPI_SUCCESS ? err : hy_hosts_parse_file(arena, hy_text_shown(arena, path), &lines, hosts);
}

static int add_counted(hy_arena *arena, const hy_words *words, int first, hy_hosts *hosts) {
  int slots = 0;
  if (hy_wire_number(words->items[first + 1], 0, HY_MAX_RANKS, &slots))
    return hy_hosts_add(arena, hosts, words->items[first], slots);
  return hy_fail(MPI_ERR_ARG, "no number of slots follows \"%s\"", hy_text_shown(arena, words->items[first]));
}

/* "a 8 b 8". */
static int read_pairs(hy_arena *arena, const char *text, hy_hosts *hosts) {
  hy_words words = hy_text_split(arena, text, " \t\n");
  int err = MPI_SUCCESS;
  for (int i = 0; i < words.count && err == MPI_SUCCESS; i += 2) err = add_counted(arena, &words, i, hosts);
  return err;
}

/* A line has a host, its slots, a queue and processors. */
static int read_grid_engine(hy_arena *arena, const char *path, hy_hosts *hosts) {
  hy_words lines = {0};
  int err = hy_text_read_lines(arena, path, &lines);
  for (int i = 0; i < lines.count && err == MPI_SUCCESS; i++) {
    hy_words words = hy_text_split(arena, lines.items[i], " \t");
    if (words.count > 0) err = add_counted(arena, &words, 0, hosts);
  }
  return err;
}

/* "rank[0-1]/core[0-3],gpu[0-1]": adds each of those Flux ranks, by name, with its cores as slots. */
static bool add_flux_group(hy_arena *arena, const char *group, hy_hosts *ranks) {
  hy_hosts children = {0};
  int before = ranks->count, cores = 0;
  const char *slash = strchr(group, '/');
  if (slash == NULL || !hy_hosts_expand(arena, slash + 1, &children) ||
      !hy_hosts_expand(arena, hy_arena_copy(arena, group, slash - group), ranks))
    return false;
  for (int i = 0; i < children.count; i++) cores += hy_text_starts(children.items[i].name, "core");
  for (int i = before; i < ranks->count; i++) ranks->items[i].slots = cores;
  return true;
}

static int compare_flux_ranks(const void *left, const void *right) {
  return strverscmp(((const hy_host *)left)->name, ((const hy_host *)right)->name);
}

/* The hosts, in the order of their Flux ranks, and then the groups of ranks with their cores. */
static bool add_flux_line(hy_arena *arena, const char *line, hy_hosts *hosts) {
  hy_words words = hy_text_split(arena, line, " \t");
  hy_hosts ranks = {0};
  int before = hosts->count;
  bool valid = words.count == 0 || hy_hosts_expand(arena, words.items[0], hosts);
  for (int i = 1; i < words.count && valid; i++) valid = add_flux_group(arena, words.items[i], &ranks);
  if (!valid || ranks.count != hosts->count - before) return false;
  if (ranks.count > 0) qsort(ranks.items, ranks.count, sizeof *ranks.items, compare_flux_ranks);
  for (int i = 0; i < ranks.count; i++) hosts->items[before + i].slots = ranks.items[i].slots;
  return true;
}

/* A batch script has a Flux instance of its own. A task of `flux run` sees the enclosing one, which is not
 * its to use. */
static int read_flux(hy_arena *arena, const char *uri, hy_hosts *hosts) {
  static const char command[] = "flux resource list --states=up --no-header --format='{nodelist} {rlist}'";
  (void)uri;
  if (getenv("FLUX_JOB_ID") != NULL) return MPI_SUCCESS;
  hy_words lines = {0};
  int err = read_answer(arena, command, &lines);
  for (int i = 0; i < lines.count && err == MPI_SUCCESS; i++)
    if (!add_flux_line(arena, lines.items[i], hosts))
      err = hy_fail(MPI_ERR_ARG, "flux resource list gave \"%s\"", hy_text_shown(arena, lines.items[i]));
  return err;
}

int hy_allocation_find(hy_arena *arena, hy_hosts *hosts) {
  /* Flux may run inside the others, and Slurm may imitate PBS. */
  static const struct {
    const char *variable;
    int (*read)(hy_arena *arena, const char *value, hy_hosts *hosts);
  } systems[] = {{"FLUX_URI", read_flux},
                 {"SLURM_JOB_NODELIST", read_slurm},
                 {"PBS_NODEFILE", read_node_file},
                 {"LSB_MCPU_HOSTS", read_pairs},
                 {"LSB_DJOB_HOSTFILE", read_node_file},
                 {"LSB_HOSTS", hy_hosts_parse_list},
                 {"PE_HOSTFILE", read_grid_engine},
                 {"COBALT_NODEFILE", read_node_file}};
  for (size_t i = 0; i < HY_LENGTH(systems); i++) {
    const char *value = getenv(systems[i].variable);
    if (value == NULL || *value == '\0') continue;
    int err = systems[i].read(arena, value, hosts);
    if (err == MPI_SUCCESS) return err;
    return hy_fail(err, "cannot read the allocation in %s: %s (-rmk user ignores it)", systems[i].variable,
                   hy_text_cause(arena, err));
  }
  return MPI_SUCCESS;
}
