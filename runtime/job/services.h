/* runtime/job/services.h: what only our own mpirun offers: starting further jobs, and published names.
 * A process without a launcher starts an mpirun for this on first need. Under another launcher the calls
 * fail. Threads: the caller holds the process lock. */
#pragma once
#include "runtime/job/bytes.h"

/* For each program, `request` holds two lists of texts (bytes.h), each ended by NULL: options as on mpirun's
 * command line, and the program with its arguments. Returns once the new job has passed its first fence, with
 * the number of ranks that each program got. `idle` is as for hy_job_fence. */
int hy_job_spawn(const hy_bytes *request, void (*idle)(void), int program_count, int *ranks);

/* Passes a record of runtime/diagnosis/stall.h on. Under another launcher it does nothing. */
void hy_job_tell_stall(const hy_bytes *record);

/* Passes on a location of runtime/diagnosis/where/stack.h, for the event "started" or "failed". Returns false
 * under another launcher. It needs no lock, and is async-signal-safe. */
bool hy_job_tell_location(const char *event, const char *location);
/* The mpirun of this library's own prefix. `path` has room for PATH_MAX characters. */
bool hy_job_find_mpirun(char *path);

/* An idle process has finalized all that it had opened, and stays in the job for a later session. mpirun
 * counts any way out of it as clean. Under another launcher it does nothing. */
void hy_job_tell_idle(bool idle);

/* All jobs of one mpirun see the same names. */
int hy_job_publish(const char *service, const char *port);
int hy_job_unpublish(const char *service, const char *port);
/* `port` has room for MPI_MAX_PORT_NAME characters. */
int hy_job_lookup(const char *service, char *port);
