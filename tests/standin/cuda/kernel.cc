// Modules and launches. A kernel is found by its name, and its real body runs for each thread of the grid.
#include <cstdlib>
#include <cstring>
#include <new>

extern "C" {
#include "tests/standin/cuda/driver.h"
}

namespace {

// The ranges that the running kernel touched last.
struct Window {
  uintptr_t start, bytes;
  char *storage;
};
Window windows[4];

HY_NOINLINE char *reach_slowly(uintptr_t address, size_t bytes) {
  static unsigned oldest;
  const range *row = range_for_kernel(address);
  if (address + bytes > row->start + row->bytes)
    report("a kernel touched %zu bytes at %p, past the end of their allocation", bytes,
           reinterpret_cast<void *>(address));
  if (range_is_remote(row)) ++*counter("peer kernel touches");
  if (row->kind == PINNED || row->kind == REGISTERED) ++*counter("host kernel touches");
  windows[oldest++ % HY_LENGTH(windows)] = {row->start, row->bytes, row->storage};
  return row->storage + (address - row->start);
}

inline char *reach(uintptr_t address, size_t bytes, size_t alignment) {
  if (address % alignment != 0)
    report("a kernel touched %p, which is not aligned to %zu bytes", reinterpret_cast<void *>(address),
           alignment);
  for (const Window &window : windows)
    if (address >= window.start && address + bytes <= window.start + window.bytes)
      return window.storage + (address - window.start);
  return reach_slowly(address, bytes);
}

// Hardware loads 1, 2, 4, 8 or 16 bytes at once, from an address that their number divides.
template <typename T>
inline T *reach(T *address, size_t bytes) {
  size_t alignment = bytes <= 16 && (bytes & (bytes - 1)) == 0 ? bytes : 1;
  return reinterpret_cast<T *>(reach(reinterpret_cast<uintptr_t>(address), bytes, alignment));
}

}  // namespace

#define HY_REACH(address, bytes) reach(address, bytes)
#include "gpu/kernels/kernels.h"
#include "tests/support/slow_fill.h"

namespace {

template <typename Parameters>
struct Launch {
  int64_t threads, started_ns;
  Parameters parameters;
};

template <typename Parameters, void body(const Parameters *, int64_t, int64_t)>
bool run_grid(void *payload) {
  const auto *launch = static_cast<Launch<Parameters> *>(payload);
  for (Window &window : windows) window = {};
  for (int64_t thread = 0; thread < launch->threads; thread++)
    body(&launch->parameters, thread, launch->threads);
  return true;
}

// It takes its time without using the processor.
bool run_slow_fill(void *payload) {
  auto *launch = static_cast<Launch<slow_fill_parameters> *>(payload);
  const slow_fill_parameters &fill = launch->parameters;
  if (launch->started_ns == 0) launch->started_ns = now_ns();
  if (now_ns() < launch->started_ns + fill.delay_ns) return false;
  for (size_t done = 0, part; done < fill.count; done += part / sizeof(int)) {
    part = (fill.count - done) * sizeof(int);
    int *words = static_cast<int *>(standin_reach(fill.words + done, &part));
    for (size_t i = 0; i < part / sizeof(int); i++) words[i] = fill.value;
  }
  return true;
}

template <typename Parameters, standin_work run>
operation *make_launch(const void *argument, int64_t threads) {
  static_assert(sizeof(Parameters) <= 4096, "older drivers take at most 4 KiB of kernel arguments");
  operation *work = operation_create(run, nullptr, sizeof(Launch<Parameters>));
  auto *launch = new (work->payload) Launch<Parameters>;
  launch->threads = threads;
  launch->started_ns = 0;
  std::memcpy(&launch->parameters, argument, sizeof(Parameters));
  return work;
}

#define KERNEL(name, parameters, body) {#name, make_launch<parameters, run_grid<parameters, body>>},
const struct {
  const char *name;
  operation *(*launch)(const void *argument, int64_t threads);
} kernels[] = {HY_KERNELS(KERNEL){"slow_fill", make_launch<slow_fill_parameters, run_slow_fill>}};

}  // namespace

struct CUfunc_st {
  uint64_t context_id;
  size_t kernel;
};

struct CUmod_st {
  CUfunc_st functions[HY_LENGTH(kernels)];
  CUmodule next;  // a module lasts as long as the process
};

struct CUlib_st {
  bool eager;
  CUmodule modules[MAX_GPUS];
};

// Loading code may wait for all the work of the context, so here it does.
static void wait_to_load(CUcontext context) {
  ++*counter("loads");
  queue_finish_context_alone(context);
}

static CUmodule make_module() {
  static CUmodule modules;
  auto *module = static_cast<CUmodule>(zeroed(sizeof(CUmod_st)));
  for (size_t i = 0; i < HY_LENGTH(kernels); i++) module->functions[i] = {current_context()->id, i};
  module->next = modules;
  return modules = module;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  CALL(NEEDS_CONTEXT);
  if (refusal) return refusal;
  if (image == nullptr) return CUDA_ERROR_INVALID_VALUE;
  wait_to_load(current_context());
  *module = make_module();
  return CUDA_SUCCESS;
}

// An eager library goes into the present contexts now, and into later ones when they are made.
CUresult cuLibraryLoadData(CUlibrary *library, const void *image, CUjit_option *, void **, unsigned,
                           CUlibraryOption *, void **, unsigned) {
  CALL(NEEDS_INIT);
  if (refusal) return refusal;
  if (image == nullptr) return CUDA_ERROR_INVALID_VALUE;
  const char *mode = std::getenv("CUDA_MODULE_LOADING");
  *library = static_cast<CUlibrary>(zeroed(sizeof **library));
  (*library)->eager = mode != nullptr && std::strcmp(mode, "EAGER") == 0;
  for (CUstream stream = streams; stream != nullptr && (*library)->eager; stream = stream->next)
    if (!stream->destroyed && stream == stream->context->legacy) wait_to_load(stream->context);
  return CUDA_SUCCESS;
}

CUresult cuLibraryGetModule(CUmodule *module, CUlibrary library) {
  CALL(NEEDS_CONTEXT);
  if (refusal) return refusal;
  CUmodule &loaded = library->modules[current_context()->device];
  if (loaded == nullptr || loaded->functions[0].context_id != current_context()->id) {
    if (!library->eager) wait_to_load(current_context());
    loaded = make_module();
  }
  *module = loaded;
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  CALL(NEEDS_CONTEXT);
  if (refusal) return refusal;
  for (CUfunc_st &candidate : module->functions) {
    if (std::strcmp(kernels[candidate.kernel].name, name) != 0) continue;
    *function = &candidate;
    return CUDA_SUCCESS;
  }
  return CUDA_ERROR_NOT_FOUND;
}

CUresult cuFuncLoad(CUfunction function) {
  CALL(NEEDS_CONTEXT);
  if (refusal) return refusal;
  return function->context_id == current_context()->id ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned blocks_y, unsigned blocks_z,
                        unsigned threads, unsigned threads_y, unsigned threads_z, unsigned shared_bytes,
                        CUstream stream, void **arguments, void **extra) {
  CALL(NEEDS_CONTEXT);
  CUresult result = refusal ? refusal : stream_resolve(&stream);
  if (result) return result;
  if (blocks_y * blocks_z * threads_y * threads_z != 1 || shared_bytes != 0 || extra != nullptr)
    report("only plain launches of one dimension are modelled");
  if (blocks == 0 || blocks > INT32_MAX || threads == 0 || threads > 1024) return CUDA_ERROR_INVALID_VALUE;
  if (stream->context != current_context() || function->context_id != current_context()->id)
    return CUDA_ERROR_INVALID_HANDLE;
  ++*counter("launches");
  return queue_submit(stream, kernels[function->kernel].launch(arguments[0], int64_t{blocks} * threads));
}
