// tests/standin/runtime/cuda_runtime.h: as much of CUDA's runtime as the examples need to run on the
// stand-in, as one C++ file with one stream. Translate.cmake rewrites their launches. Blocks run one after
// the other, and their threads take turns from barrier to barrier.
#pragma once
#include <ucontext.h>

#include <vector>

#include "tests/standin/device_code.h"
#include "tests/support/gpu.h"

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
#define __global__ static
#define __device__ static
#define __shared__ static
#define HALYARD_BLOCKS

using cudaError_t = CUresult;
using cudaStream_t = CUstream;
using cudaGraph_t = CUgraph;
using cudaGraphExec_t = CUgraphExec;
enum cudaMemcpyKind { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost };
#define cudaSuccess CUDA_SUCCESS
#define cudaStreamCaptureModeGlobal CU_STREAM_CAPTURE_MODE_GLOBAL
#define cudaSetDevice use_device
#define cudaStreamSynchronize cuStreamSynchronize
#define cudaStreamBeginCapture cuStreamBeginCapture
#define cudaStreamEndCapture cuStreamEndCapture
#define cudaGraphInstantiate cuGraphInstantiate
#define cudaGraphLaunch cuGraphLaunch
#define cudaGraphExecDestroy cuGraphExecDestroy
#define cudaGraphDestroy cuGraphDestroy

inline const char *cudaGetErrorString(CUresult result) {
  const char *name = "an unknown error";
  cuGetErrorName(result, &name);
  return name;
}

inline CUresult cudaGetDeviceCount(int *count) {
  CUresult result = cuInit(0);
  return result != CUDA_SUCCESS ? result : cuDeviceGetCount(count);
}

inline CUresult cudaStreamCreate(CUstream *stream) { return cuStreamCreate(stream, CU_STREAM_DEFAULT); }

template <typename T>
CUresult cudaMalloc(T **out, size_t bytes) {
  CUcontext context = nullptr;
  if (cuCtxGetCurrent(&context) != CUDA_SUCCESS || context == nullptr) use_device(0);
  return cuMemAlloc(reinterpret_cast<CUdeviceptr *>(out), bytes);
}

inline CUresult cudaFree(void *address) { return cuMemFree(reinterpret_cast<CUdeviceptr>(address)); }

inline CUresult cudaMemcpy(void *to, const void *from, size_t bytes, cudaMemcpyKind) {
  return cuMemcpy(reinterpret_cast<CUdeviceptr>(to), reinterpret_cast<CUdeviceptr>(from), bytes);
}

struct dim3 {
  dim3(unsigned width = 1, unsigned height = 1) : x(width), y(height) {}
  unsigned x, y, z = 1;
};
inline dim3 gridDim, blockDim, blockIdx;
inline struct { unsigned x, y, z; } threadIdx;

// The block that is running.
class StandinBlock {
 public:
  // Runs each thread up to its next barrier. Returns whether they have ended.
  bool advance(void (*body)(void *), void *argument) {
    if (running_ == 0) begin(body, argument);
    for (current_ = 0; current_ < blockDim.x * blockDim.y; current_++) {
      threadIdx = {current_ % blockDim.x, current_ / blockDim.x, 0};
      swapcontext(&scheduler_, &threads_[current_].context);
    }
    return running_ == 0;
  }

  void synchronize() { swapcontext(&threads_[current_].context, &scheduler_); }

  static StandinBlock &get() {
    static StandinBlock block;
    return block;
  }

 private:
  struct Thread {
    ucontext_t context;
    char stack[32 << 10];
  };

  static void run_thread() {
    get().body_(get().argument_);
    get().running_--;
  }

  void begin(void (*body)(void *), void *argument) {
    body_ = body;
    argument_ = argument;
    threads_.resize(running_ = blockDim.x * blockDim.y);
    for (Thread &thread : threads_) prepare(thread);
  }

  void prepare(Thread &thread) {
    getcontext(&thread.context);
    thread.context.uc_stack = {thread.stack, 0, sizeof thread.stack};
    thread.context.uc_link = &scheduler_;
    makecontext(&thread.context, run_thread, 0);
  }

  std::vector<Thread> threads_;
  ucontext_t scheduler_ = {};
  unsigned current_ = 0, running_ = 0;
  void (*body_)(void *) = nullptr;
  void *argument_ = nullptr;
};

inline void __syncthreads() { StandinBlock::get().synchronize(); }
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

// A block that passes many barriers may be spinning, so the stand-in then gets its turn.
template <typename Body>
void launch_on_standin(dim3 grid, dim3 block, CUstream stream, Body body) {
  struct Launch {
    dim3 grid, block;
    unsigned ended;
    Body body;
  } launch = {grid, block, 0, body};
  auto run = [](void *payload) {
    auto *self = static_cast<Launch *>(payload);
    gridDim = self->grid;
    blockDim = self->block;
    for (int barriers = 0; self->ended < gridDim.x * gridDim.y && barriers < 16; barriers++) {
      blockIdx = dim3(self->ended % gridDim.x, self->ended / gridDim.x);
      self->ended +=
          StandinBlock::get().advance([](void *code) { (*static_cast<Body *>(code))(); }, &self->body);
    }
    return self->ended == gridDim.x * gridDim.y;
  };
  STANDIN_FUNCTION(standin_launch)(stream, run, &launch, sizeof launch);
}

// A kernel's pointers lead to where the stand-in keeps the bytes.
template <typename T>
T argument_on_standin(T value) {
  return value;
}

template <typename T>
T *argument_on_standin(T *address) {
  return reach_on_standin(address);
}

// Takes the arguments now, as a launch does.
template <typename... Parameters>
auto kernel_on_standin(void kernel(Parameters...), dim3 grid, dim3 block, size_t = 0,
                       CUstream stream = nullptr) {
  return [=](Parameters... arguments) {
    launch_on_standin(grid, block, stream, [=] { kernel(argument_on_standin(arguments)...); });
  };
}
