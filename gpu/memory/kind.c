#include "gpu/memory/kind.h"

#include <errno.h>
#include <unistd.h>

#include "gpu/driver.h"

/* A broken GPU need not stop messages in host memory. access(2) fails with EFAULT exactly when the CPU cannot
 * read the address, which tells the two apart. */
static HY_COLD void require_host_memory(const void *address, CUresult failure) {
  if (address == NULL || access(address, F_OK) == 0 || errno != EFAULT) return;
  hy_fatal("the buffer at %p is not host memory, and cuPointerGetAttributes fails on it with CUDA error %d",
           address, (int)failure);
}

hy_memory hy_gpu_classify(const void *address) {
  static CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
  hy_memory memory = {HY_MEMORY_HOST, 0};
  unsigned type = 0, managed = 0;
  int device = 0;
  void *answers[] = {&type, &managed, &device};
  CUresult result = hy_cuda.cuPointerGetAttributes(HY_LENGTH(asked), asked, answers, (CUdeviceptr)address);
  /* It fails until the application starts CUDA, and there is no device memory before then. */
  if (result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_INITIALIZED && hy_cuda_present(false))
    require_host_memory(address, result);
  if (result != CUDA_SUCCESS || (!managed && type != CU_MEMORYTYPE_DEVICE)) return memory;
  HY_ASSERT(device < HY_GPU_DEVICES);
  memory.kind = managed ? HY_MEMORY_MANAGED : HY_MEMORY_DEVICE;
  memory.device = device >= 0 ? device : hy_max(hy_cuda_current(), 0);
  return memory;
}

bool hy_gpu_is_pinned(const void *address, int64_t bytes) {
  static CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                        CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                                        CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  unsigned type = 0;
  CUdeviceptr first = (CUdeviceptr)address, start = 0;
  size_t size = 0;
  void *answers[] = {&type, &start, &size};
  return hy_cuda.cuPointerGetAttributes(HY_LENGTH(asked), asked, answers, first) == CUDA_SUCCESS &&
         type == CU_MEMORYTYPE_HOST && start <= first && first + bytes <= start + size;
}

int hy_gpu_pin(void *address, size_t bytes, hy_memory near) {
  CUdeviceptr seen = 0;
  unsigned flags = CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP;
  int err = HY_CUDA_ON(near.device, cuMemHostRegister, address, bytes, flags);
  if (err == MPI_SUCCESS) err = HY_CUDA_ON(near.device, cuMemHostGetDevicePointer, &seen, address, 0);
  if (err == MPI_SUCCESS && seen != (CUdeviceptr)address)
    err = hy_fail(MPI_ERR_OTHER, "GPU %d cannot use pinned host memory at its host address", near.device);
  return err;
}
