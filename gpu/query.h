/* gpu/query.h: starts the device interface of runtime/memory/device.h, and asks it the questions that also
 * have an answer in a process without one.
 * Threads: the caller holds the process lock. */
#pragma once
#include "runtime/base/error.h"
#include "runtime/memory/memory.h"

/* Loads the driver, if there is one, and sets hy_device. It prints something only for a driver that is too
 * old, never calls cuInit, and may be repeated. Returns whether this process has a driver. */
bool hy_gpu_start(void);

static inline int hy_gpu_count(void) { return hy_gpu_start() ? hy_device->count() : 0; }
static inline int hy_gpu_current(void) { return hy_gpu_start() ? hy_device->current() : -1; }
static inline int hy_gpu_driver_version(void) { return hy_gpu_start() ? hy_device->driver_version() : 0; }

static inline int hy_gpu_identify(int device, hy_gpu_identity *out) {
  return hy_gpu_start() ? hy_device->identify(device, out)
                        : hy_fail(MPI_ERR_ARG, "there is no GPU %d", device);
}
