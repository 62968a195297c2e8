/* tools/mpirun/plan/hosts.h: reads lists of hosts, in the forms that users and Slurm give them.
 * Pure functions. Each appends to a list that starts zeroed, and fails with MPI_ERR_ARG. */
#pragma once
#include "tools/mpirun/plan/text.h"

enum { HY_MAX_HOST_ENTRIES = 1 << 20, HY_MAX_HOST_NAME = 320 };

typedef struct hy_host {
  const char *name; /* with its "user@", if any */
  int slots;
  int most;     /* the ranks that it may take in all, or 0 for any number */
  bool counted; /* the user gave its slots */
} hy_host;

/* In the order given; a name may repeat. */
typedef struct hy_hosts {
  hy_host *items;
  int count;
  bool in_order; /* a name that comes again takes its ranks there, as in MPICH, and not with its first */
} hy_hosts;

int hy_hosts_add(hy_arena *arena, hy_hosts *hosts, const char *name, int slots);
/* "a,b" or "a:8,b:8". */
int hy_hosts_parse_list(hy_arena *arena, const char *text, hy_hosts *hosts);
/* `name` is for messages, which also give the line. */
int hy_hosts_parse_file(hy_arena *arena, const char *name, const hy_words *lines, hy_hosts *hosts);
/* Adds, with one slot each, the names that a text such as "gpu[01-04,7],big" spells. */
bool hy_hosts_expand(hy_arena *arena, const char *text, hy_hosts *hosts);
/* SLURM_JOB_NODELIST, such as "gpu[01-04,7],big", and SLURM_TASKS_PER_NODE, such as "4(x5),8" (or NULL). */
int hy_hosts_parse_slurm(hy_arena *arena, const char *nodes, const char *tasks, hy_hosts *hosts);
