#include "runtime/base/trace.h"

#include <inttypes.h>
#include <stdio.h>

#include "runtime/base/settings.h"
#include "runtime/engine/lock.h"
#include "runtime/job/job.h"

#define ROW(constant, name, help) {name, help},
const hy_path_row hy_path_rows[HY_PATH_COUNT] = {HY_PATHS(ROW)};
hy_trace_listener *hy_trace_observer;
HY_THREAD_LOCAL hy_tally *hy_own_tally = &hy_workers[0].tally;

int64_t hy_tally_total(int figure) {
  int64_t total = 0;
  for (int i = 0; i < HY_MAX_WORKERS; i++) total += hy_workers[i].tally.figures[figure];
  return total;
}

static hy_trace_listener *profiler;

void hy_trace_add_profiler(hy_trace_listener *listener) {
  profiler = listener;
  if (hy_trace_observer == NULL) hy_trace_observer = hy_trace_report;
}

void hy_trace_report(hy_path_id path, int world_rank, int64_t bytes, const char *reason) {
  if (profiler != NULL) profiler(path, world_rank, bytes, reason);
  if ((hy_settings.log & HY_LOG_PATHS) == 0) return;
  char peer[32] = "";
  if (world_rank >= hy_job.size)
    snprintf(peer, sizeof peer, " with another job");
  else if (world_rank >= 0)
    snprintf(peer, sizeof peer, " with rank %d", world_rank);
  fprintf(stderr, "halyard: rank %d: %s: %" PRId64 " bytes%s by %s%s%s\n", hy_job.rank,
          hy_thread.call != NULL ? hy_thread.call : "background", bytes, peer, hy_path_rows[path].name,
          reason != NULL ? ", because " : "", reason != NULL ? reason : "");
}
