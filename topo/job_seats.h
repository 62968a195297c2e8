/* topo/job_seats.h: the seats of this job's processes: this one's now, and the others' at start-up.
 * Threads: the caller holds the process lock. */
#pragma once
#include "topo/seats.h"

/* This process's node, and its NVLink domain if it uses a GPU, was assigned one or can see only one.
 * Otherwise it does not look at the machine. */
hy_seat hy_self_seat(void);

/* For decisions that may take no message. Publish before the job's start-up fence, and read after it. */
int hy_self_publish(void);
int hy_job_read_first_notice(void);
/* Whether the job's first rank has a GPU driver or was assigned a GPU. */
bool hy_job_may_use_gpus(void);
/* Whether hy_published_seat can tell the seat that a rank of this job had at start-up. */
bool hy_job_has_published_seats(void);
hy_seat hy_published_seat(int world_rank);
