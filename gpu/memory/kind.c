#include "gpu/memory/kind.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "gpu/stream.h"
#include "gpu/work/work.h"
#include "runtime/base/error.h"
#include "runtime/base/settings.h"

/* glibc's record of the break. UCX replaces sbrk with a version that sets the break even for sbrk(0), which
 * undoes what another thread's malloc does at that moment. */
extern void *heap_end __asm__("__curbrk");
static uintptr_t heap_start = UINTPTR_MAX, stack_top, stack_bytes;
static hy_gpu_stream default_streams[HY_GPU_DEVICES];
static int suspensions[HY_GPU_ALL + 1];

static void find_heap_and_stack(void) {
  enum { FIELD_AFTER_NAME = 3, STACK_FIELD = 28, HEAP_FIELD = 47 }; /* proc(5) */
  char line[1024];
  FILE *file = fopen("/proc/self/stat", "re");
  if (file == NULL) return;
  const char *at = fgets(line, sizeof line, file) != NULL ? strrchr(line, ')') : NULL;
  fclose(file);
  for (int field = FIELD_AFTER_NAME; at != NULL && (at = strchr(at, ' ')) != NULL; field++) {
    uintptr_t value = strtoumax(++at, NULL, 10);
    if (field == STACK_FIELD) stack_top = value;
    if (field == HEAP_FIELD && value != 0) heap_start = value;
  }
  /* The kernel keeps at least this much room below the stack free of other mappings. */
  struct rlimit limit;
  if (getrlimit(RLIMIT_STACK, &limit) == 0) stack_bytes = limit.rlim_cur < 1 << 26 ? limit.rlim_cur : 1 << 26;
}

/* Asking the driver about host memory costs a third of a short message. Most of those lie on the heap or on
 * the main thread's stack, where no GPU memory can be. */
static bool plainly_host(uintptr_t address) {
  uintptr_t frame = (uintptr_t)__builtin_frame_address(0);
  if (stack_top - frame < stack_bytes && address >= frame && address < stack_top) return true;
  return address >= heap_start && address < (uintptr_t)__atomic_load_n(&heap_end, __ATOMIC_RELAXED);
}

/* A broken GPU need not stop messages in host memory. The kernel tells the two apart when it reads the
 * address as a path. */
static HY_COLD void require_host_memory(const void *address, CUresult failure) {
  if (address == NULL || access(address, F_OK) == 0 || errno != EFAULT) return;
  hy_fatal("the buffer at %p is not host memory, and cuPointerGetAttributes fails on it with CUDA error %d",
           address, (int)failure);
}

static hy_memory classify(const void *address) {
  static CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
  hy_memory memory = {HY_MEMORY_HOST, 0};
  if (plainly_host((uintptr_t)address)) return memory;
  unsigned type = 0, managed = 0;
  int device = 0;
  void *answers[] = {&type, &managed, &device};
  CUresult result = hy_cuda.cuPointerGetAttributes(HY_LENGTH(asked), asked, answers, (CUdeviceptr)address);
  /* It fails until the application starts CUDA, and there is no device memory before then. */
  if (result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_INITIALIZED && hy_gpu_present(false))
    require_host_memory(address, result);
  if (result != CUDA_SUCCESS || (!managed && type != CU_MEMORYTYPE_DEVICE)) return memory;
  HY_ASSERT(device < HY_GPU_DEVICES);
  memory.kind = managed ? HY_MEMORY_MANAGED : HY_MEMORY_DEVICE;
  memory.device = device >= 0 ? device : hy_max(hy_gpu_current(), 0);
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

void hy_gpu_suspend_ordering(int device) { suspensions[device]++; }
void hy_gpu_resume_ordering(int device) { suspensions[device]--; }

/* While a blocking stream is being captured, any use of the default stream would end the capture. */
static int query_default_stream(int device) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  int err = hy_gpu_push(device);
  if (err != MPI_SUCCESS) return err;
  bool captured =
      hy_cuda.cuStreamIsCapturing(CU_STREAM_LEGACY, &status) == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
  CUresult result = captured ? CUDA_SUCCESS : hy_cuda.cuStreamQuery(CU_STREAM_LEGACY);
  hy_gpu_pop();
  return result == CUDA_ERROR_NOT_READY ? HY_PENDING : hy_cuda_check("cuStreamQuery", result);
}

bool hy_gpu_default_stream_idle(int device) { return query_default_stream(device) != HY_PENDING; }

static int order(hy_memory memory, hy_completion *done) {
  if (hy_settings.gpu_order == HY_GPU_ORDER_NONE || suspensions[memory.device] + suspensions[HY_GPU_ALL] > 0)
    return MPI_SUCCESS;
  int err = query_default_stream(memory.device);
  if (err != HY_PENDING) return err;

  hy_gpu_stream *stream = &default_streams[memory.device];
  if (stream->handle == NULL) hy_gpu_stream_init(stream, memory.device, CU_STREAM_LEGACY);
  return hy_gpu_stream_wait(stream, done);
}

static int pin(void *address, size_t bytes, hy_memory near) {
  CUdeviceptr seen = 0;
  unsigned flags = CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP;
  int err = HY_CUDA_ON(near.device, cuMemHostRegister, address, bytes, flags);
  if (err == MPI_SUCCESS) err = HY_CUDA_ON(near.device, cuMemHostGetDevicePointer, &seen, address, 0);
  if (err == MPI_SUCCESS && seen != (CUdeviceptr)address)
    err = hy_fail(MPI_ERR_OTHER, "GPU %d cannot use pinned host memory at its host address", near.device);
  return err;
}

static int reduce(int arithmetic, const hy_span *out, const hy_span *a, const hy_span *b, int64_t bytes,
                  hy_completion *done) {
  hy_span sources[] = {*a, *b};
  return hy_gpu_reduce(arithmetic, sources, HY_LENGTH(sources), out, 1, bytes, done);
}

void hy_gpu_kind_install(void) {
  static const hy_device_kind kind = {.classify = classify,
                                      .order = order,
                                      .copy = hy_gpu_copy,
                                      .reduce = reduce,
                                      .lacks_kernels = hy_gpu_lacks_kernels,
                                      .pin = pin,
                                      .present = hy_gpu_present};
  find_heap_and_stack();
  hy_device = &kind;
}
