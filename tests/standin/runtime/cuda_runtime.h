// The part of the CUDA runtime that the manual's examples use, on top of the stand-in's driver.
// A kernel's body runs on the CPU, as work of its stream. Threads: one.
#pragma once
#include <cuda.h>

#include <cstddef>

extern "C" {
#include "tests/standin/standin.h"
}

#define __global__

using cudaError_t = CUresult;
using cudaStream_t = CUstream;
constexpr cudaError_t cudaSuccess = CUDA_SUCCESS;
enum cudaMemcpyKind { cudaMemcpyHostToDevice = 1, cudaMemcpyDeviceToHost };

inline struct { unsigned x; } blockIdx, blockDim, threadIdx;

// The runtime makes the first device's primary context current when it is first used.
inline void standin_start() {
  CUcontext context = nullptr;
  if (cuInit(0) || cuCtxGetCurrent(&context) || context != nullptr) return;
  if (!cuDevicePrimaryCtxRetain(&context, 0)) cuCtxSetCurrent(context);
}

inline const char *cudaGetErrorString(cudaError_t result) {
  const char *name = "an unknown error";
  cuGetErrorName(result, &name);
  return name;
}

template <typename T>
cudaError_t cudaMalloc(T **address, size_t bytes) {
  standin_start();
  CUdeviceptr made = 0;
  cudaError_t result = cuMemAlloc(&made, bytes);
  *address = reinterpret_cast<T *>(made);
  return result;
}

inline cudaError_t cudaFree(void *address) { return cuMemFree(reinterpret_cast<CUdeviceptr>(address)); }

inline cudaError_t cudaMemcpy(void *to, const void *from, size_t bytes, cudaMemcpyKind) {
  return cuMemcpy(reinterpret_cast<CUdeviceptr>(to), reinterpret_cast<CUdeviceptr>(from), bytes);
}

// A kernel's pointers lead to where the stand-in keeps the bytes.
template <typename T>
T standin_argument(T value) {
  return value;
}

template <typename T>
T *standin_argument(T *address) {
  size_t bytes = sizeof(T);
  return static_cast<T *>(standin_reach(address, &bytes));
}

// What kernel<<<blocks, threads, shared_bytes, stream>>> becomes.
template <typename... Parameters>
auto standin_kernel(void (*kernel)(Parameters...), unsigned blocks, unsigned threads, size_t = 0,
                    cudaStream_t stream = nullptr) {
  return [=](Parameters... arguments) {
    auto grid = [=] {
      blockDim.x = threads;
      for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++)
        for (threadIdx.x = 0; threadIdx.x < threads; threadIdx.x++) kernel(standin_argument(arguments)...);
    };
    standin_work *run = [](void *payload) {
      (*static_cast<decltype(grid) *>(payload))();
      return true;
    };
    standin_launch(stream, run, &grid, sizeof grid);
  };
}
