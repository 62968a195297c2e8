#include "gpu/driver.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/base/error.h"
#include "runtime/base/system/library.h"

#define QUOTE(name) #name
#define SYMBOL(call) {QUOTE(call), &hy_cuda.call, false},

hy_cuda_calls hy_cuda;
static CUcontext contexts[HY_GPU_DEVICES];
static HY_THREAD_LOCAL int push_depth;
static HY_THREAD_LOCAL CUstreamCaptureMode callers_mode;

const char *hy_cuda_error_name(CUresult result) {
  const char *name = NULL;
  return hy_cuda.cuGetErrorName(result, &name) == CUDA_SUCCESS ? name : "an unknown error";
}

int hy_cuda_fail(const char *call, CUresult result) {
  int error_class = result == CUDA_ERROR_OUT_OF_MEMORY ? MPI_ERR_NO_MEM : MPI_ERR_OTHER;
  return hy_fail(error_class, "%s failed with %s (%d)", call, hy_cuda_error_name(result), (int)result);
}

int hy_cuda_load(void) {
  static const hy_symbol symbols[] = {HY_CUDA_CALLS(SYMBOL)};
  return hy_library_load("libcuda.so.1", symbols, HY_LENGTH(symbols));
}

int hy_gpu_started_count(void) {
  int count = 0;
  return hy_cuda.cuDeviceGetCount(&count) == CUDA_SUCCESS ? (int)hy_min(count, HY_GPU_DEVICES) : 0;
}

int hy_cuda_count(void) { return hy_cuda.cuInit(0) == CUDA_SUCCESS ? hy_gpu_started_count() : 0; }

bool hy_cuda_present(bool sure) {
  if (sure) return hy_cuda_count() > 0;
  int count = 0;
  CUresult result = hy_cuda.cuDeviceGetCount(&count);
  if (result != CUDA_ERROR_NOT_INITIALIZED) return result == CUDA_SUCCESS && count > 0;
  const char *visible = getenv("CUDA_VISIBLE_DEVICES");
  return (visible == NULL || (visible[0] != '\0' && visible[0] != '-')) &&
         access("/dev/nvidiactl", W_OK) == 0;
}

int hy_cuda_identify(int device, hy_gpu_identity *out) {
  if (device < 0 || device >= hy_cuda_count()) return hy_fail(MPI_ERR_ARG, "there is no GPU %d", device);
  CUdevice handle = 0;
  CUuuid uuid;
  int err = HY_CUDA(cuDeviceGet, &handle, device);
  if (err == MPI_SUCCESS) err = HY_CUDA(cuDeviceGetUuid_v2, &uuid, handle);
  if (err == MPI_SUCCESS) err = HY_CUDA(cuDeviceGetPCIBusId, out->bus_id, sizeof out->bus_id, handle);
  if (err == MPI_SUCCESS) err = HY_CUDA(cuDeviceGetName, out->name, sizeof out->name, handle);
  if (err == MPI_SUCCESS) memcpy(out->uuid.bytes, uuid.bytes, sizeof uuid.bytes);
  return err;
}

const hy_gpu_uuid *hy_gpu_uuid_of(int device) {
  static hy_gpu_uuid uuids[HY_GPU_DEVICES];
  static bool known[HY_GPU_DEVICES];
  hy_gpu_identity identity;
  if (!known[device] && hy_cuda_identify(device, &identity) == MPI_SUCCESS) {
    uuids[device] = identity.uuid;
    known[device] = true;
  }
  return &uuids[device];
}

int hy_cuda_version(void) {
  int version = 0;
  return hy_cuda.cuDriverGetVersion(&version) == CUDA_SUCCESS ? version : 0;
}

bool hy_gpu_has_attribute(int device, CUdevice_attribute attribute) {
  CUdevice handle = 0;
  int value = 0;
  return hy_cuda.cuDeviceGet(&handle, device) == CUDA_SUCCESS &&
         hy_cuda.cuDeviceGetAttribute(&value, attribute, handle) == CUDA_SUCCESS && value != 0;
}

bool hy_gpu_has_context(int device) {
  CUdevice handle = 0;
  unsigned flags = 0;
  int active = 0;
  return hy_cuda.cuDeviceGet(&handle, device) == CUDA_SUCCESS &&
         hy_cuda.cuDevicePrimaryCtxGetState(handle, &flags, &active) == CUDA_SUCCESS && active;
}

int hy_cuda_current(void) {
  int count = hy_gpu_started_count(), found = -1;
  CUdevice current = 0;
  if (count > 0 && hy_cuda.cuCtxGetDevice(&current) == CUDA_SUCCESS) return current;
  for (int device = 0; device < count; device++) {
    if (!hy_gpu_has_context(device)) continue;
    if (found >= 0) return -1;
    found = device;
  }
  return found;
}

static HY_COLD int retain_context(int device) {
  CUdevice handle = 0;
  int err = HY_CUDA(cuDeviceGet, &handle, device);
  return err != MPI_SUCCESS ? err : HY_CUDA(cuDevicePrimaryCtxRetain, &contexts[device], handle);
}

int hy_gpu_push(int device) {
  int err = HY_LIKELY(contexts[device] != NULL) ? MPI_SUCCESS : retain_context(device);
  if (err == MPI_SUCCESS) err = HY_CUDA(cuCtxPushCurrent, contexts[device]);
  if (err == MPI_SUCCESS && push_depth++ == 0) {
    callers_mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    hy_cuda.cuThreadExchangeStreamCaptureMode(&callers_mode);
  }
  return err;
}

void hy_gpu_pop(void) {
  CUcontext popped = NULL;
  if (--push_depth == 0) hy_cuda.cuThreadExchangeStreamCaptureMode(&callers_mode);
  hy_cuda.cuCtxPopCurrent(&popped);
}

bool hy_cuda_enter_context(int device) {
  CUcontext current = NULL;
  if (hy_cuda.cuCtxGetCurrent(&current) == CUDA_SUCCESS && current != NULL && current == contexts[device])
    return false;
  return hy_gpu_push(device) == MPI_SUCCESS;
}
