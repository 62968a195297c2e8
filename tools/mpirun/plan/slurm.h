/* tools/mpirun/plan/slurm.h: the job step that carries an agent to one host of a Slurm allocation. Its one
 * task must get all that the allocation holds there, whatever the job has asked for each task. */
#pragma once
#include "tools/mpirun/plan/plan.h"

/* Reads the output of `scontrol --details show job`, and gives each host its GPUs as slots. */
int hy_slurm_parse_gpus(hy_arena *arena, const hy_words *lines, hy_hosts *out);
/* Adds srun and its options. It also changes the environment, so call it in the process that runs them. */
void hy_slurm_add_srun(hy_arena *arena, const hy_plan *plan, int host, hy_words *command);
/* Undoes those changes in a rank that such a step has started. */
void hy_slurm_restore_environment(const hy_plan *plan);
