#include "gpu/memory/pool.h"

#include "gpu/stream/stream.h"
#include "runtime/base/error.h"

/* In the device's default pool, an allocation may be made to wait for one of the application's streams. */
typedef struct pool {
  CUmemoryPool handle;
  hy_gpu_stream *stream; /* carries nothing else, so a wait for it is short */
} pool;

static pool pools[HY_GPU_DEVICES];

static int open_pool(int device, pool *p) {
  CUmemPoolProps properties = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                               .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device}};
  int err = p->stream != NULL ? MPI_SUCCESS : hy_gpu_stream_create(device, "allocations", &p->stream);
  if (err != MPI_SUCCESS || p->handle != NULL) return err;
  return HY_CUDA_ON(device, cuMemPoolCreate, &p->handle, &properties);
}

int hy_gpu_pool_allocate(int device, int64_t bytes, void **out) {
  pool *p = &pools[device];
  CUdeviceptr address = 0;
  int err = open_pool(device, p);
  if (err == MPI_SUCCESS)
    err = HY_CUDA_ON(device, cuMemAllocFromPoolAsync, &address, bytes, p->handle, p->stream->handle);
  if (err == MPI_SUCCESS) err = HY_CUDA_ON(device, cuStreamSynchronize, p->stream->handle);
  if (err == MPI_SUCCESS)
    *out = (void *)address;
  else if (address != 0)
    hy_gpu_pool_free(device, (void *)address);
  return err;
}

/* The pool hands its spare memory back to the driver in the wait. */
void hy_gpu_pool_free(int device, void *address) {
  CUstream stream = pools[device].stream->handle;
  if (HY_CUDA_ON(device, cuMemFreeAsync, (CUdeviceptr)address, stream) == MPI_SUCCESS)
    HY_CUDA_ON(device, cuStreamSynchronize, stream);
}
