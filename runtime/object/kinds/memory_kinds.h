/* runtime/object/kinds/memory_kinds.h: the info keys about memory allocation kinds (MPI-5.0 11.4.3).
 * Threads: the caller holds the process lock. */
#pragma once
#include "runtime/object/object.h"

/* Sets mpi_memory_alloc_kinds to the supported kinds of the request, as spelled there, and the default ones.
 * A NULL request means the launcher's. */
int hy_memory_kinds_provide(hy_info *hints, const char *request);

/* For a new communicator, window or file: sets mpi_memory_alloc_kinds in its hints to the session's value,
 * or, if `given` asserts kinds that are all supported, sets both keys to the assertion. `given` may be NULL.
 */
int hy_memory_kinds_inherit(hy_info *hints, const hy_session *session, const hy_info *given);
