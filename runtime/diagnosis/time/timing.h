/* runtime/diagnosis/time/timing.h: watches the program's calls for the profile and the timeline. It hooks the
 * process lock, so a job that asks for neither pays nothing. At the end each rank sends what it has to rank
 * 0, which writes the results. Threads: the caller holds the process lock. */
#pragma once
#include "runtime/base/compiler.h"

struct hy_comm;
struct hy_stall;

/* From the start to the finish. The notes below may be made only while it is set. */
extern bool hy_timing;

bool hy_timing_is_wanted(void);
/* Both are collective over the job. The start fails on rank 0 if a file cannot be written. A spawned job adds
 * a number to the files' names. */
int hy_timing_start(bool spawned);
void hy_timing_finish(void);

/* A message of the program's starts, or its receive ends. The rank may be MPI_PROC_NULL. */
void hy_timing_note_send(const struct hy_comm *comm, int dest, int tag, int64_t bytes);
void hy_timing_note_receive(const struct hy_comm *comm, int source, int tag, int64_t bytes);

/* This rank joins a collective. `kind` tells the blocking ones apart, from 0 on. */
enum { HY_TIMED_NONBLOCKING = -1, HY_TIMED_PERSISTENT = -2 };
void hy_timing_note_collective(const struct hy_comm *comm, int kind);

/* This thread has been waiting since that time, and goes on. `about` may be NULL. */
HY_COLD void hy_timing_note_wait(const struct hy_stall *about, int64_t since_ns);
