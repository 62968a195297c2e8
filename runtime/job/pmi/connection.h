/* runtime/job/pmi/connection.h: this process's PMI-1 socket, and requests over it.
 * Threads: the caller holds the process lock, except for the last two. */
#pragma once
#include "runtime/job/pmi/wire.h"

/* Opens the connection that the environment describes, and fills the rank and size of hy_job.
 * Sets *taken instead if mpirun says that another process already is this rank. */
int hy_pmi_connect(bool *taken);
void hy_pmi_adopt(int fd);
bool hy_pmi_connected(void);

/* Sends a line that has no reply. */
int hy_pmi_tell(const char *line);
/* Sends a line and waits for its reply. A reply with an error code is MPI_ERR_OTHER. */
HY_PRINTF(1) int hy_pmi_ask(const char *format, ...);
/* For the requests that wait for other processes. `idle` is as for hy_job_fence, and may itself ask. */
typedef enum hy_pmi_wait { HY_PMI_FENCE, HY_PMI_SPAWN, HY_PMI_WAITS } hy_pmi_wait;
int hy_pmi_await(hy_pmi_wait kind, const char *line, void (*idle)(void));
/* A field of the latest reply, or "". */
const char *hy_pmi_field(const char *key);
/* Sends "cmd=COMMAND text=" and the start of a text in hexadecimal, with one write and no allocation. */
bool hy_pmi_tell_at_once(const char *command, const char *text);
void hy_pmi_abort(int status);
