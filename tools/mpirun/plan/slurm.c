#include "tools/mpirun/plan/slurm.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/base/error.h"
#include "runtime/job/pmi/wire.h"

/* srun would take these as options. */
static const char *const SHAPING[] = {
    "SLURM_CPUS_PER_TASK",  "SRUN_CPUS_PER_TASK",  "SLURM_CPUS_PER_GPU",    "SLURM_GPUS",
    "SLURM_GPUS_PER_TASK",  "SLURM_GPUS_PER_NODE", "SLURM_GPUS_PER_SOCKET", "SLURM_TRES_PER_TASK",
    "SLURM_NTASKS_PER_GPU", "SLURM_GPU_BIND",      "SLURM_TRES_BIND",       "SLURM_LABELIO"};
/* From Slurm 23.11 this gives a step the whole allocation of its host. */
static const char EXTERNAL[] = "SLURM_EXTERNAL_LAUNCHER";

/* "gpu:4(IDX:0-3)", or "gpu:a100:2(IDX:0,2),gpu:v100:1(IDX:1),nic:1". */
static int count_gpus(hy_arena *arena, const char *resources) {
  int total = 0;
  hy_words parts = hy_text_split(arena, resources, ",(");
  for (int i = 0, count = 0; i < parts.count; i++)
    if (hy_text_starts(parts.items[i], "gpu:") &&
        hy_wire_number(strrchr(parts.items[i], ':') + 1, 0, UINT16_MAX, &count))
      total = (int)hy_min(total + count, UINT16_MAX);
  return total;
}

/* The lines that matter read "Nodes=h[1-2] CPU_IDs=0-3 Mem=0 GRES=gpu:4(IDX:0-3)". */
int hy_slurm_parse_gpus(hy_arena *arena, const hy_words *lines, hy_hosts *out) {
  for (int i = 0; i < lines->count; i++) {
    hy_words words = hy_text_split(arena, lines->items[i], " \t");
    const char *last = words.count > 1 ? words.items[words.count - 1] : "";
    if (!hy_text_starts(last, "GRES=") || !hy_text_starts(words.items[0], "Nodes=")) continue;
    int first = out->count, gpus = count_gpus(arena, last + strlen("GRES="));
    if (!hy_hosts_expand(arena, words.items[0] + strlen("Nodes="), out))
      return hy_fail(MPI_ERR_ARG, "scontrol gave \"%s\"", hy_text_shown(arena, words.items[0]));
    for (; first < out->count; first++) out->items[first].slots = gpus;
  }
  return MPI_SUCCESS;
}

void hy_slurm_add_srun(hy_arena *arena, const hy_plan *plan, int host, hy_words *command) {
  for (size_t i = 0; i < HY_LENGTH(SHAPING); i++) unsetenv(SHAPING[i]);
  setenv(EXTERNAL, "1", 1);
  hy_words_split(arena,
                 "srun --nodes=1 --ntasks=1 --ntasks-per-node=1 --overlap --whole --cpu-bind=none --mpi=none "
                 "--export=ALL --quiet",
                 command);
  hy_words_add(arena, command, hy_arena_format(arena, "--nodelist=%s", plan->hosts.items[host]));
  /* Before that version, a step that names no GPUs inherits the job's request, as if it were the whole job.
   */
  if (host < plan->step_resources.count && *plan->step_resources.items[host] != '\0')
    hy_words_add(arena, command, hy_arena_format(arena, "--gres=%s", plan->step_resources.items[host]));
}

void hy_slurm_restore_environment(const hy_plan *plan) {
  unsetenv(EXTERNAL);
  for (int i = 0; i < plan->environment.count; i++) {
    const char *variable = plan->environment.items[i];
    for (size_t j = 0; j < HY_LENGTH(SHAPING); j++)
      if (hy_text_starts(variable, SHAPING[j]) && variable[strlen(SHAPING[j])] == '=')
        putenv((char *)variable);
  }
}
