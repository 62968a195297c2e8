/* io/posix/mapped.h: writes many short runs of a file with a few system calls, and without touching the gaps.
 * Threads: any. */
#pragma once
#include "io/posix/region.h"

enum { HY_MAPPED_RUNS = 1024 /* IOV_MAX */ };

/* Writes the packed bytes to the runs, whose displacements are file positions from `low` up to `high`. The
 * file already reaches that far. Returns false if it cannot be mapped or a page cannot be written, as on a
 * full disk or after another process has cut the file short. Some runs may then have been written. */
bool hy_mapped_write(int fd, int64_t low, int64_t high, const hy_run *runs, int count, const char *packed);
