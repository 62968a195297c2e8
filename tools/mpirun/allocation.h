/* tools/mpirun/allocation.h: the hosts and slots that a batch system has given this job. */
#pragma once
#include "tools/mpirun/plan/hosts.h"

/* Leaves `hosts` empty outside Flux, Slurm, PBS, LSF, Grid Engine and Cobalt. */
int hy_allocation_find(hy_arena *arena, hy_hosts *hosts);
/* Under Slurm: each host with its GPUs as slots, if the job steps have to name them. */
int hy_allocation_find_slurm_gpus(hy_arena *arena, hy_hosts *gpus);
