/* Device memory through the CUDA driver, loaded at run time so that the build needs no toolkit. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench.h"

// clang-format off
#define CALLS(X) \
  X(cuInit, (unsigned flags)) \
  X(cuDeviceGetCount, (int *count)) \
  X(cuDeviceGet, (int *device, int ordinal)) \
  X(cuDeviceGetUuid_v2, (char *uuid, int device)) \
  X(cuDeviceGetPCIBusId, (char *text, int capacity, int device)) \
  X(cuDeviceGetAttribute, (int *value, int attribute, int device)) \
  X(cuCtxGetDevice, (int *device)) \
  X(cuDevicePrimaryCtxRetain, (void **context, int device)) \
  X(cuCtxSetCurrent, (void *context)) \
  X(cuCtxSynchronize, (void)) \
  X(cuMemAlloc_v2, (char **address, size_t bytes)) \
  X(cuMemFree_v2, (char *address)) \
  X(cuMemcpyHtoD_v2, (char *address, const void *data, size_t bytes)) \
  X(cuMemcpyDtoH_v2, (void *data, const char *address, size_t bytes)) \
  X(cuMemHostAlloc, (char **address, size_t bytes, unsigned flags)) \
  X(cuMemFreeHost, (char *address)) \
  X(cuMemcpyAsync, (char *to, const char *from, size_t bytes, void *stream)) \
  X(cuStreamSynchronize, (void *stream)) \
  X(cuMemsetD8_v2, (char *address, unsigned char byte, size_t bytes))
// clang-format on

#define FIELD(name, parameters) int(*name) parameters;
static struct { CALLS(FIELD) } cuda;

static void check(int result, const char *call) {
  if (result == 0) return;
  fprintf(stderr, "halyard-bench: --device: %s failed with CUDA error %d\n", call, result);
  exit(EXIT_FAILURE);
}
#define CUDA(name, ...) check(cuda.name(__VA_ARGS__), #name)

static void find(void *library, const char *name, void *slot) {
  void *address = library == NULL ? NULL : dlsym(library, name);
  if (address == NULL) {
    fprintf(stderr, "halyard-bench: --device needs the CUDA driver: %s\n", dlerror());
    exit(EXIT_FAILURE);
  }
  memcpy(slot, &address, sizeof address);
}

/* Some MPIs need the device chosen before MPI_Init, when only the launcher's variables tell the local rank.
 */
static int local_rank(void) {
  static const char *const names[] = {"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"};
  for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
    const char *value = getenv(names[i]);
    if (value != NULL) return (int)bench_clamp(strtol(value, NULL, 10), 0, INT32_MAX);
  }
  return 0;
}

void bench_device_start(void) {
  void *library = dlopen("libcuda.so.1", RTLD_NOW), *context = NULL;
#define FIND(name, parameters) find(library, #name, &cuda.name);
  CALLS(FIND)
  int count = 0, device = 0;
  CUDA(cuInit, 0);
  CUDA(cuDeviceGetCount, &count);
  CUDA(cuDeviceGet, &device, count > 0 ? local_rank() % count : 0);
  CUDA(cuDevicePrimaryCtxRetain, &context, device);
  CUDA(cuCtxSetCurrent, context);
}

void bench_device_start_if_present(bench_gpu *out) {
  enum { DMA_BUF_SUPPORTED = 124 }; /* a CUdevice_attribute, which older drivers refuse */
  void *library = dlopen("libcuda.so.1", RTLD_NOW);
  if (library == NULL) return;
  int device = 0, supported = 0;
  find(library, "cuInit", &cuda.cuInit);
  if (cuda.cuInit(0) != 0) return;
  bench_device_start();
  CUDA(cuCtxGetDevice, &device);
  CUDA(cuDeviceGetUuid_v2, out->uuid, device);
  CUDA(cuDeviceGetPCIBusId, out->bus_id, sizeof out->bus_id, device);
  out->has_dma_buf = cuda.cuDeviceGetAttribute(&supported, DMA_BUF_SUPPORTED, device) == 0 && supported != 0;
}

char *bench_device_allocate(size_t bytes) {
  char *address = NULL;
  CUDA(cuMemAlloc_v2, &address, bytes);
  return address;
}

void bench_device_free(char *address) { CUDA(cuMemFree_v2, address); }

void bench_device_write(char *address, const void *data, size_t bytes) {
  CUDA(cuMemcpyHtoD_v2, address, data, bytes);
  check(cuda.cuCtxSynchronize(), "cuCtxSynchronize");
}

void bench_device_read(void *data, const char *address, size_t bytes) {
  CUDA(cuMemcpyDtoH_v2, data, address, bytes);
}

void bench_device_set(char *address, int byte, size_t bytes) {
  CUDA(cuMemsetD8_v2, address, (unsigned char)byte, bytes);
  check(cuda.cuCtxSynchronize(), "cuCtxSynchronize");
}

double bench_device_bare_copy(size_t bytes, double seconds) {
  char *ends[2] = {bench_device_allocate(bytes)};
  CUDA(cuMemHostAlloc, &ends[1], bytes, 0);
  double start = 0;
  int64_t copies = -2; /* the first in each direction is not timed */
  for (; copies < 2 || copies % 2 != 0 || bench_now() - start < seconds; copies++) {
    if (copies == 0) start = bench_now();
    CUDA(cuMemcpyAsync, ends[copies & 1], ends[~copies & 1], bytes, NULL);
    CUDA(cuStreamSynchronize, NULL);
  }
  double each = (bench_now() - start) / (double)copies;
  CUDA(cuMemFreeHost, ends[1]);
  bench_device_free(ends[0]);
  return each;
}
