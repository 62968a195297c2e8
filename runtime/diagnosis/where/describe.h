/* runtime/diagnosis/where/describe.h: prints the locations of stack.h for people. They may come from
 * anywhere, and need not be well formed. Threads: one at a time. */
#pragma once
#include "runtime/job/bytes.h"

typedef struct hy_located {
  int rank;         /* or -1 */
  const char *host; /* NULL for the name in the location */
  const char *location;
} hy_located;

/* Appends each different stack once, indented, with the ranks and processes that have it. It sorts `all`. */
void hy_describe_locations(hy_bytes *out, hy_located *all, int count);
/* Appends the innermost frame on one line, without folders, such as "solve at grid.c:12". Call
 * hy_symbols_close after the last. */
void hy_describe_place(hy_bytes *out, const char *location);
/* Such as "ranks 0-3, 8". */
void hy_describe_ranks(hy_bytes *out, const int *ranks, int count);
/* Replaces the control characters of a text that goes to a terminal, but for line ends if `keep_lines`. */
void hy_describe_clean(char *text, bool keep_lines);
