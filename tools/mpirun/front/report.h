/* tools/mpirun/front/report.h: says what a job is waiting for or where it failed, from what its ranks have
 * told. */
#pragma once
#include "tools/mpirun/front/front.h"

/* Takes a record of runtime/diagnosis/stall.h, in hexadecimal. Prints the report, once, when all ranks have
 * waited for HALYARD_STALL_SECONDS. Ends a job that hangs in a collective whose sizes differ. */
void hy_report_hear(hy_run *run, int rank, const char *record);
/* Asks the agents where the ranks that do not wait are. It prints nothing: their stacks follow the report. */
void hy_report_find_stacks(void);
void hy_report_hear_stack(hy_run *run, int rank, const char *location);
/* Prints the report on every job. */
void hy_report_print(void);
/* Takes a location of runtime/diagnosis/where/stack.h, in hexadecimal, from a rank that has started or
 * failed. */
void hy_report_hear_location(hy_run *run, int rank, bool failed, const char *location);
/* For a job that has ended: appends where its ranks failed, and frees what they have told. */
void hy_report_end(hy_run *run, hy_bytes *failures);
