/* runtime/engine/tuning.h: the values that adapt the engine to the job and its host.
 * Threads: they are computed during start-up, and constant afterwards. */
#pragma once
#include "runtime/base/compiler.h"

enum { HY_MAX_WORKERS = 16 };

typedef struct hy_tuning_values {
  int workers;         /* that communicators are dealt to; equal on all ranks of the job */
  int ranks_per_core;  /* on this host, rounded up, counting the cores that the ranks may use */
  bool oversubscribed; /* ranks_per_core is over 1; equal on all ranks of a node */
  int64_t spin_ns;     /* how long a wait polls before it yields its core between polls */
  int64_t awake_ns;    /* and before it sleeps */
} hy_tuning_values;
extern hy_tuning_values hy_tuning;

/* Sets all but `workers`. */
void hy_tuning_compute(int host_ranks, int usable_cores);
