/* api/removed.h: the calls that MPI-3.0 removed, which older programs still make.
 * Threads: the caller holds the process lock. */
#pragma once
#include "runtime/datatype/calls.h"

/* Under HALYARD_CHECK, warns once that the current call has a successor. */
void hy_note_removed(const char *successor);
#define HY_REMOVED(successor, call) (hy_note_removed(#successor), (call))

int hy_type_ub(const hy_type *type, int64_t *displacement);
