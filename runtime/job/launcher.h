/* runtime/job/launcher.h: what job.c needs from each kind of launcher. The calls mirror those of job.h. */
#pragma once
#include "runtime/job/bytes.h"
#include "runtime/job/job.h"

typedef struct hy_launcher {
  /* Fills hy_job except for its id and hosts, and appends the name of the job. */
  int (*start)(hy_bytes *name);
  /* Gives each rank a number that is equal on one host, or returns false if the launcher does not say. */
  bool (*locate)(int *hosts);
  int (*put)(const char *key, const void *data, size_t bytes);
  int (*fence)(bool collect, void (*idle)(void));
  int (*get)(int rank, const char *key, hy_bytes *value);
  void (*finish)(void);
  void (*abort)(int status);
} hy_launcher;

extern const hy_launcher hy_launcher_none, hy_launcher_pmi, hy_launcher_pmix;

/* The name that the launcher gave this job, or NULL if there is no launcher. */
const char *hy_job_name(void);
bool hy_job_is_mpiruns(void);
/* Whether this is the process that joined the job, and no child of it. */
bool hy_job_is_own(void);
