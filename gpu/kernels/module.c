#include "gpu/kernels/module.h"

#include "runtime/base/error.h"

extern const unsigned char hy_kernel_image[];
hy_kernels hy_gpu_kernels[HY_GPU_DEVICES];
static CUlibrary library;

/* Under CUDA_MODULE_LOADING=EAGER, the driver then loads the kernels into each context that it makes. */
static int register_library(void) {
  if (library != NULL) return MPI_SUCCESS;
  return HY_CUDA(cuLibraryLoadData, &library, hy_kernel_image, NULL, NULL, 0, NULL, NULL, 0);
}

/* A kernel that is left for its first launch would wait for the whole GPU again. */
static int load_kernel(CUmodule module, const char *name, CUfunction *out) {
  int err = HY_CUDA(cuModuleGetFunction, out, module, name);
  return err != MPI_SUCCESS ? err : HY_CUDA(cuFuncLoad, *out);
}

static HY_COLD int load(int device) {
  hy_kernels *kernels = &hy_gpu_kernels[device];
  int err = hy_gpu_push(device);
  if (err != MPI_SUCCESS) return err;
  CUmodule module = NULL;
  err = register_library();
  if (err == MPI_SUCCESS) err = HY_CUDA(cuLibraryGetModule, &module, library);
#define LOAD(name, parameters, body) \
  if (err == MPI_SUCCESS) err = load_kernel(module, #name, &kernels->name);
  HY_KERNELS(LOAD)
  hy_gpu_pop();
  kernels->loaded = err == MPI_SUCCESS;
  return err;
}

bool hy_gpu_lacks_kernels(int device) {
  hy_kernels *kernels = &hy_gpu_kernels[device];
  if (HY_LIKELY(kernels->loaded) || kernels->unusable) return kernels->unusable;
  int err = load(device);
  if (err == MPI_SUCCESS || err == MPI_ERR_NO_MEM) return err != MPI_SUCCESS;
  char cause[MPI_MAX_ERROR_STRING];
  hy_error_cause(err, cause, sizeof cause);
  hy_note_fallback(cause,
                   "build Halyard with a CUDA toolkit that this driver supports, and use GPUs of compute "
                   "capability 8.0 or more");
  return kernels->unusable = true;
}

/* A failure is left for the first work that needs the kernels, which tries again. */
void hy_gpu_preload_kernels(void) {
  static uint64_t tried;
  int count = hy_gpu_started_count();
  if (count == 0 || hy_device_remote_waits > 0 || register_library() != MPI_SUCCESS) return;
  for (int device = 0; device < count; device++) {
    if (hy_gpu_kernels[device].loaded || (tried >> device & 1) != 0 || !hy_gpu_has_context(device)) continue;
    tried |= (uint64_t)1 << device;
    load(device);
  }
}
