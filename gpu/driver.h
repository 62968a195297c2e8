/* gpu/driver.h: the CUDA driver calls that Halyard uses. Only GPU builds may include it.
 * cuda.h renames some calls to their current version, such as cuMemAlloc_v2. The fields and the symbols that
 * are looked up follow it, so `hy_cuda.cuMemAlloc(...)` calls what the header declares.
 * cuDeviceGetUuid_v2 tells MIG instances apart, and is spelt out because only CUDA 13 renames to it.
 * Threads: any, after hy_gpu_start. */
#pragma once
#include <cuda.h>

#include "gpu/gpu.h"

// clang-format off
#define HY_CUDA_CALLS(X) \
  X(cuInit) X(cuDriverGetVersion) X(cuGetErrorName) \
  X(cuDeviceGetCount) X(cuDeviceGet) X(cuDeviceGetUuid_v2) X(cuDeviceGetName) X(cuDeviceGetPCIBusId) \
  X(cuDeviceGetAttribute) X(cuDevicePrimaryCtxRetain) X(cuDevicePrimaryCtxGetState) \
  X(cuCtxGetCurrent) X(cuCtxGetDevice) X(cuCtxPushCurrent) X(cuCtxPopCurrent) \
  X(cuCtxGetStreamPriorityRange) X(cuThreadExchangeStreamCaptureMode) \
  X(cuPointerGetAttributes) X(cuMemAlloc) X(cuMemFree) X(cuMemHostRegister) X(cuMemHostGetDevicePointer) \
  X(cuMemPoolCreate) X(cuMemAllocFromPoolAsync) X(cuMemFreeAsync) X(cuMemcpyAsync) \
  X(cuMemGetAllocationGranularity) X(cuMemCreate) X(cuMemRelease) X(cuMemAddressReserve) X(cuMemAddressFree) \
  X(cuMemMap) X(cuMemUnmap) X(cuMemSetAccess) X(cuMemExportToShareableHandle) \
  X(cuMemImportFromShareableHandle) X(cuCtxSynchronize) \
  X(cuIpcGetMemHandle) X(cuIpcOpenMemHandle) X(cuIpcCloseMemHandle) \
  X(cuLibraryLoadData) X(cuLibraryGetModule) X(cuModuleGetFunction) X(cuFuncLoad) X(cuLaunchKernel) \
  X(cuStreamCreateWithPriority) X(cuStreamDestroy) X(cuStreamQuery) X(cuStreamGetFlags) X(cuStreamGetCtx) \
  X(cuStreamSynchronize) X(cuStreamBatchMemOp) X(cuStreamIsCapturing) X(cuStreamGetCaptureInfo_v3) \
  X(cuEventCreate) X(cuEventRecord) X(cuEventQuery) X(cuFlushGPUDirectRDMAWrites) \
  X(cuUserObjectCreate) X(cuUserObjectRelease) X(cuGraphRetainUserObject)
// clang-format on

#define HY_CUDA_FIELD(call) __typeof__(call) *call;
typedef struct hy_cuda_calls {
  HY_CUDA_CALLS(HY_CUDA_FIELD)
} hy_cuda_calls;
extern hy_cuda_calls hy_cuda;

/* Fills hy_cuda. A driver that is too old fails with MPI_ERR_UNSUPPORTED_OPERATION. */
int hy_cuda_load(void);

const char *hy_cuda_error_name(CUresult result);
/* Records a failure, naming the call and the driver's cause, and returns its MPI error class. */
HY_COLD int hy_cuda_fail(const char *call, CUresult result);

static inline int hy_cuda_check(const char *call, CUresult result) {
  return HY_LIKELY(result == CUDA_SUCCESS) ? 0 : hy_cuda_fail(call, result);
}

/* Makes a driver call and evaluates to an MPI error class. */
#define HY_CUDA(call, ...) hy_cuda_check(#call, hy_cuda.call(__VA_ARGS__))

/* The same in a device's context. */
#define HY_CUDA_ON(device, call, ...)                            \
  ({                                                             \
    int hy_err_ = hy_gpu_push(device);                           \
    if (hy_err_ == 0) {                                          \
      hy_err_ = hy_cuda_check(#call, hy_cuda.call(__VA_ARGS__)); \
      hy_gpu_pop();                                              \
    }                                                            \
    hy_err_;                                                     \
  })

/* Whether anyone in this process has made the device's primary context. */
bool hy_gpu_has_context(int device);
/* False also if the driver does not know the attribute. */
bool hy_gpu_has_attribute(int device, CUdevice_attribute attribute);
/* The number of devices, or 0 until someone has called cuInit. */
int hy_gpu_started_count(void);

/* The entries of hy_device that describe the GPUs. */
bool hy_cuda_present(bool sure);
int hy_cuda_count(void);
int hy_cuda_identify(int device, hy_gpu_identity *out);
int hy_cuda_version(void);
int hy_cuda_current(void);
bool hy_cuda_enter_context(int device);
