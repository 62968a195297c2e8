/* runtime/diagnosis/where/failure.h: says where this process failed. mpirun is told, and groups the ranks;
 * under any other launcher the process prints it. Threads: any. */
#pragma once
#include "runtime/diagnosis/where/stack.h"

/* For a fatal error in the MPI call under way. `made` is the origin of its communicator, or NULL. */
void hy_failure_locate(const hy_call_site *made);
/* For a handler of the signal that is about to end the process. It is async-signal-safe. */
void hy_failure_locate_crash(int signal_number);

/* mpirun, given this flag and a location, prints it. */
#define HY_DESCRIBE_FLAG "--describe-location"
