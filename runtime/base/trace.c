#include "runtime/base/trace.h"

#include <inttypes.h>
#include <stdio.h>

#include "runtime/base/settings.h"
#include "runtime/engine/lock.h"
#include "runtime/job/job.h"

#define ROW(constant, name, help) {name, help, 0, 0},
hy_path_row hy_path_rows[HY_PATH_COUNT] = {HY_PATHS(ROW)};
hy_path_id hy_trace_latest;
hy_trace_listener *hy_trace_observer;
int64_t hy_counters[HY_COUNTER_COUNT];

static void (*count_peer)(int world_rank, int64_t bytes);

void hy_trace_count_peers(void (*count)(int world_rank, int64_t bytes)) {
  count_peer = count;
  if (hy_trace_observer == NULL) hy_trace_observer = hy_trace_report;
}

void hy_trace_report(hy_path_id path, int world_rank, int64_t bytes, const char *reason) {
  if (count_peer != NULL) count_peer(world_rank, bytes);
  if ((hy_settings.log & HY_LOG_PATHS) == 0) return;
  char peer[32] = "";
  if (world_rank >= 0) snprintf(peer, sizeof peer, " with rank %d", world_rank);
  fprintf(stderr, "halyard: rank %d: %s: %" PRId64 " bytes%s by %s%s%s\n", hy_job.rank,
          hy_thread.call != NULL ? hy_thread.call : "background", bytes, peer, hy_path_rows[path].name,
          reason != NULL ? ", because " : "", reason != NULL ? reason : "");
}
