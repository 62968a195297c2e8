/* runtime/job/job.h: this process's link to its launcher (PMI-1, PMIx, or none).
 * Threads: the caller holds the process lock, except for the last three. */
#pragma once
#include "runtime/job/bytes.h"

typedef struct hy_job_facts {
  uint64_t id; /* the same on all ranks, and different between jobs */
  int rank, size;
  int appnum, universe_size; /* -1 if the launcher does not say */
  const int *hosts;          /* for each rank, its host; hosts are numbered from 0 without gaps */
} hy_job_facts;
extern hy_job_facts hy_job;

/* What the launcher was asked for this program under a key of MPI_INFO_ENV, or NULL. Works at any time. */
const char *hy_job_asked(const char *key);
/* Fills hy_job. Called once. */
int hy_job_start(void);
/* Publishes any bytes under (this rank, key). Others see them after the next fence. */
int hy_job_put(const char *key, const void *data, size_t bytes);
/* The same for a value that is read only while the job starts, and so need not outlast the launcher. */
int hy_job_put_for_start(const char *key, const void *data, size_t bytes);
/* Waits for the whole job. If `idle` is given, it is called repeatedly meanwhile and does the sleeping. */
int hy_job_fence(void (*idle)(void));
/* The same when no rank has put anything new. It moves no values, which a fence may all send again. */
int hy_job_barrier(void (*idle)(void));
/* The caller frees *data. Works at any time after the fence, also from a packet handler. */
int hy_job_get(int rank, const char *key, void **data, size_t *bytes);
/* Tells the launcher that this process may now exit. Later calls do nothing. */
void hy_job_finish(void);
bool hy_job_has_finished(void);
/* Whether the launcher then hangs up, as all but mpirun do. */
bool hy_job_hangs_up(void);
/* Appends that rank's values for all the keys that this rank has put. It asks only the launcher. */
void hy_job_copy_values(int rank, hy_bytes *out);
/* From now on hy_job_get reads such copies. `find` points `values` at a rank's. */
void hy_job_use_copies(int (*find)(int rank, hy_bytes *values));
/* Prints the message, if any, with this rank, and ends the whole job with that status. Works at any time. */
__attribute__((noreturn)) void hy_job_abort(int status, const char *message);
/* The same for an error, which also says where the program is. `made` is the origin of the communicator in
 * question, or NULL. */
struct hy_call_site;
__attribute__((noreturn)) void hy_job_fail(int status, const char *message, const struct hy_call_site *made);
/* Notes a failure that a peer's death would explain. The launcher would then be about to end the job and name
 * the real cause, so an abort in the next two seconds leaves it that time. */
void hy_job_suspect_loss(void);
