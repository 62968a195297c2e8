/* tools/mpirun/front/output.h: writes the ranks' output so that no line holds text from two of them.
 * A finished line goes out at once. An unfinished one that may be a prompt is shown after a moment, and the
 * other ranks then wait for its end, though not for ever. */
#pragma once
#include "runtime/base/list.h"
#include "runtime/job/bytes.h"
#include "tools/mpirun/plan/plan.h"

typedef struct hy_stream {
  int job, rank, fd;
  const hy_plan *plan;
  const char *path; /* of its file, or NULL */
  bool file_line_open;
  hy_bytes held;
  int64_t held_since_ms;
  hy_link link; /* in its sink's list while anything is held */
} hy_stream;

/* Makes two streams for each rank, stdout first. They last as long as the process. */
int hy_output_create(int job, const hy_plan *plan, hy_stream **out);
void hy_output_write(hy_stream *stream, const char *data, size_t bytes);
/* Whole lines of mpirun's own. */
void hy_output_note(int fd, const char *text);
/* Writes what is due, or everything. Returns the milliseconds until more is due. */
int hy_output_flush(bool all);
