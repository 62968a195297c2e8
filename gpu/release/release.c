#include "gpu/release/release.h"

#include "gpu/driver.h"
#include "gpu/ipc/ipc.h"
#include "gpu/memory/scratch.h"
#include "gpu/release/idle.h"
#include "gpu/release/reaper.h"
#include "runtime/base/settings.h"
#include "runtime/base/system/clock.h"
#include "runtime/engine/lock.h"

enum { RETRY_NS = 1000 * 1000, PATIENCE_NS = 1000 * 1000 * 1000 };

static int64_t retry_at_ns;
static bool overdue;      /* a hold kept the latest freeing call from its work */
static uint64_t unloaded; /* the devices whose work has had to do without the kernels */

/* Another thread could queue work just after the proof. */
bool hy_gpu_keeps_memory(void) {
  if (hy_settings.gpu_release != HY_GPU_RELEASE_AUTO) return hy_settings.gpu_release == HY_GPU_RELEASE_LATE;
  return hy_program_has_threads || !hy_gpu_idleness_provable();
}

static bool needs_proof(void) { return hy_settings.gpu_release == HY_GPU_RELEASE_AUTO; }

/* The look must not meet a call that waits for the GPU, on the application's thread or on NCCL's. */
bool hy_gpu_would_keep(int device) {
  if (needs_proof() && !hy_gpu_keeps_memory() && !hy_helper_is_running_this() && hy_device_holds == 0)
    hy_gpu_look_for_captures(device);
  return hy_gpu_keeps_memory();
}

bool hy_gpu_frees_on_request(void) { return hy_device_holds == 0 && !overdue; }

bool hy_gpu_wait_is_safe(void) {
  return !hy_gpu_keeps_memory() && hy_reaper_ready() && (!needs_proof() || hy_gpu_proven_idle());
}

bool hy_gpu_may_load_unasked(void) { return !needs_proof() || hy_gpu_wait_is_safe(); }

static bool poll_excess(void) {
  if (hy_clock_ns() >= retry_at_ns) hy_gpu_release_excess();
  return false;
}
static hy_poller poller = {.poll = poll_excess};

static bool retry_unless(bool done) {
  ((done && unloaded == 0) || hy_gpu_keeps_memory() ? hy_poller_remove : hy_poller_add)(&poller);
  retry_at_ns = hy_clock_ns() + RETRY_NS;
  return done;
}

/* A program that gives no proof gets the kernels unchecked: without them it would be slow for good. */
bool hy_gpu_load_must_wait(int device) {
  if (!needs_proof() || hy_gpu_keeps_memory()) return false;
  if (!hy_helper_is_running_this() && hy_device_holds == 0 &&
      (hy_gpu_falls_idle(device) || hy_gpu_keeps_memory()))
    return false;
  unloaded |= (uint64_t)1 << device;
  hy_poller_add(&poller);
  return true;
}

bool hy_gpu_release_excess(void) {
  if (!hy_gpu_wait_is_safe()) return retry_unless(false);
  /* The application may have reset a device since. */
  for (; unloaded != 0; unloaded &= unloaded - 1)
    if (hy_gpu_has_context(__builtin_ctzll(unloaded))) hy_gpu_prepare(__builtin_ctzll(unloaded));
  hy_ipc_shrink();
  hy_gpu_scratch_shrink();
  if (needs_proof()) hy_reaper_run_here();
  return retry_unless(hy_reaper_run(false));
}

/* What holds the GPU may be waiting for something that follows this call. So the work is put off: at once if
 * another chance will come, or if the hold has outlasted a wait before. */
static void release_on_request(void) {
  bool keeps = hy_gpu_keeps_memory();
  int64_t end_ns = keeps && !overdue ? hy_clock_ns() + PATIENCE_NS : 0;
  HY_WAIT_UNTIL(hy_device_holds == 0 || hy_clock_ns() >= end_ns);
  if (keeps && hy_device_holds == 0) {
    hy_ipc_close_all();
    hy_gpu_scratch_shrink();
  }
  /* Another thread may keep the default stream busy for good. */
  end_ns = hy_clock_ns() + PATIENCE_NS;
  HY_WAIT_UNTIL(hy_device_holds > 0 || hy_reaper_run(hy_program_has_threads && hy_clock_ns() >= end_ns));
  overdue = !retry_unless(hy_device_holds == 0);
}

void hy_gpu_close_kept_mappings(void) {
  if (hy_gpu_keeps_memory()) release_on_request();
}

void hy_gpu_free(int device, void *address) {
  hy_reaper_free(device, address);
  release_on_request();
}

void hy_gpu_trim(void) {
  hy_ipc_close_all();
  hy_gpu_scratch_free_spares();
  retry_unless(hy_reaper_run(false));
}
