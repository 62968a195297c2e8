/* tools/mpirun/plan/rank_file.h: reads Open MPI's rank files. Pure, and fails with MPI_ERR_ARG. */
#pragma once
#include "tools/mpirun/plan/text.h"

typedef struct hy_rank_entry {
  int rank;
  const char *host;  /* a name, or "+nI" for host I of the job's list */
  const char *slots; /* its cores, as topo/placement.h takes them */
} hy_rank_entry;

/* Sorted by rank, from 0 without gaps. */
typedef struct hy_rank_entries {
  hy_rank_entry *items;
  int count;
} hy_rank_entries;

/* A line is "rank N=HOST slot=CORES". `name` is for messages. */
int hy_rank_file_parse(hy_arena *arena, const char *name, const hy_words *lines, hy_rank_entries *out);
