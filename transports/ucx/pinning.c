#include "transports/ucx/pinning.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "runtime/base/error.h"

enum {
  /* For UCX's own buffers. On soft-RoCE, versions 1.13 and 1.22 lock 75 MiB with one port and 113 with two.
   */
  OWN_BYTES_PER_PORT = 80 << 20,
  /* UCX retries a buffer that it cannot lock for ever, and prints an error each time. */
  MOST_ERRORS = 200,
};

#define REMEDY                                                                               \
  "Raise the hard limit on locked memory on every host (ulimit -l, memlock in limits.conf, " \
  "LimitMEMLOCK for slurmd, or docker --ulimit memlock=-1), or set UCX_TLS=tcp"

/* The kernel counts locked memory for the whole process. */
static int64_t limit = INT64_MAX, pinned_bytes;
static HY_THREAD_LOCAL bool is_pinning;
static int mutes; /* it orders no other memory */

/* A process with CAP_IPC_LOCK is exempt from the limit, so ask the kernel. Nothing is faulted in. */
static bool may_lock(size_t bytes) {
  void *range = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (range == MAP_FAILED) return false;
  bool locked = mlock2(range, bytes, MLOCK_ONFAULT) == 0;
  munmap(range, bytes);
  return locked;
}

static int64_t raise_limit(void) {
  struct rlimit bounds = {0};
  getrlimit(RLIMIT_MEMLOCK, &bounds);
  bounds.rlim_cur = bounds.rlim_max;
  setrlimit(RLIMIT_MEMLOCK, &bounds);
  return bounds.rlim_max >= INT64_MAX || may_lock(bounds.rlim_max + getpagesize()) ? INT64_MAX
                                                                                   : (int64_t)bounds.rlim_max;
}

static ucs_log_func_rc_t filter_log(const char *file, unsigned line, const char *function,
                                    ucs_log_level_t level, const ucs_log_component_config_t *component,
                                    const char *message, va_list arguments) {
  (void)file, (void)line, (void)function, (void)component, (void)message, (void)arguments;
  static int errors;
  if (level != UCS_LOG_LEVEL_ERROR && level != UCS_LOG_LEVEL_WARN) return UCS_LOG_FUNC_RC_CONTINUE;
  if (is_pinning) return UCS_LOG_FUNC_RC_STOP;
  if (level == UCS_LOG_LEVEL_ERROR && limit != INT64_MAX && hy_ucx.has_rdma &&
      __atomic_add_fetch(&errors, 1, __ATOMIC_RELAXED) == MOST_ERRORS)
    hy_fatal("UCX keeps failing, and this process may lock only %" PRId64 " KiB. " REMEDY, limit >> 10);
  return __atomic_load_n(&mutes, __ATOMIC_RELAXED) > 0 ? UCS_LOG_FUNC_RC_STOP : UCS_LOG_FUNC_RC_CONTINUE;
}

void hy_ucx_mute(bool muted) { __atomic_add_fetch(&mutes, muted ? 1 : -1, __ATOMIC_RELAXED); }

/* A buffer counts against the limit once for each port. Half of what UCX leaves is for buffers in use, and
 * half for those that it keeps registered afterwards. */
static int64_t budget(void) { return hy_max(limit / hy_ucx.rdma_ports - OWN_BYTES_PER_PORT, 0) / 2; }

void hy_ucx_pinning_prepare(void) {
  hy_ucx.ucs_log_push_handler(filter_log);
  if (hy_ucx.rdma_ports == 0 || (limit = raise_limit()) == INT64_MAX) return;
  char bytes[32];
  snprintf(bytes, sizeof bytes, "%" PRId64, budget());
  setenv("UCX_RCACHE_MAX_SIZE", bytes, 0);
}

int hy_ucx_pinning_check(void) {
  if (!hy_ucx.has_rdma || limit >= OWN_BYTES_PER_PORT) return MPI_SUCCESS;
  return hy_fail(MPI_ERR_OTHER,
                 "RDMA needs to lock %d KiB or more, and this process may lock %" PRId64 " KiB. " REMEDY,
                 OWN_BYTES_PER_PORT >> 10, limit >> 10);
}

bool hy_ucx_pinning_is_limited(void) { return limit != INT64_MAX && hy_ucx.has_rdma; }

/* Returns whether the total is within the budget. The count orders no other memory. */
static bool charge(int64_t bytes) {
  return !hy_ucx_pinning_is_limited() ||
         __atomic_add_fetch(&pinned_bytes, bytes, __ATOMIC_RELAXED) <= budget();
}

ucp_mem_h hy_ucx_pin(const void *address, int64_t bytes) {
  ucp_mem_map_params_t memory = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                               UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                               UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
                                 .address = (void *)address,
                                 .length = bytes,
                                 .memory_type = UCS_MEMORY_TYPE_HOST};
  ucp_mem_h handle = NULL;
  is_pinning = true;
  bool pinned = charge(bytes) && hy_ucx.ucp_mem_map(hy_ucx.context, &memory, &handle) == UCS_OK;
  is_pinning = false;
  if (!pinned) charge(-bytes);
  return pinned ? handle : NULL;
}

void hy_ucx_unpin(ucp_mem_h handle, int64_t bytes) {
  hy_ucx.ucp_mem_unmap(hy_ucx.context, handle);
  charge(-bytes);
}
