#include "gpu/release/release.h"

#include "gpu/driver.h"
#include "gpu/ipc/ipc.h"
#include "gpu/memory/scratch.h"
#include "gpu/release/idle.h"
#include "gpu/release/reaper.h"
#include "runtime/base/settings.h"
#include "runtime/base/system/clock.h"
#include "runtime/engine/lock.h"

enum { RETRY_NS = 1000 * 1000 };

static int64_t retry_at_ns;

/* Another thread could queue work just after the proof. */
bool hy_gpu_keeps_memory(void) {
  if (hy_settings.gpu_release != HY_GPU_RELEASE_AUTO) return hy_settings.gpu_release == HY_GPU_RELEASE_LATE;
  return hy_program_has_threads || !hy_gpu_idleness_provable();
}

static bool needs_proof(void) { return hy_settings.gpu_release == HY_GPU_RELEASE_AUTO; }

bool hy_gpu_wait_is_safe(void) {
  return !hy_gpu_keeps_memory() && hy_reaper_ready() && (!needs_proof() || hy_gpu_proven_idle());
}

static bool poll_excess(void) {
  if (hy_clock_ns() >= retry_at_ns) hy_gpu_release_excess();
  return false;
}
static hy_poller poller = {.poll = poll_excess};

bool hy_gpu_release_excess(void) {
  bool safe = hy_gpu_wait_is_safe();
  (safe || hy_gpu_keeps_memory() ? hy_poller_remove : hy_poller_add)(&poller);
  retry_at_ns = hy_clock_ns() + RETRY_NS;
  if (!safe) return false;
  hy_ipc_shrink();
  hy_gpu_scratch_shrink();
  if (needs_proof()) hy_reaper_run_here();
  return hy_reaper_run();
}

/* A stream-ordered call or an offloaded collective may be waiting for something that follows this call. */
static void finish_reaping(void) { HY_WAIT_UNTIL(hy_reaper_run() || hy_device_holds > 0); }

void hy_gpu_close_kept_mappings(void) {
  if (!hy_gpu_keeps_memory() || hy_device_holds > 0) return;
  hy_ipc_close_all();
  finish_reaping();
}

void hy_gpu_free(int device, void *address) {
  hy_reaper_free(device, address);
  finish_reaping();
  hy_gpu_close_kept_mappings();
}

void hy_gpu_trim(void) {
  hy_ipc_close_all();
  hy_gpu_scratch_free_spares();
  hy_reaper_run();
}
