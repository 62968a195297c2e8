// A non-blocking stream that waits for as long as the object lives, like a kernel that needs a later MPI
// call.
#pragma once
#include "tests/gpu/buffer.h"

class WaitingStream {
 public:
  WaitingStream() {
    EXPECT_CUDA(cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING));
    EXPECT_CUDA(cuStreamWaitValue32(stream_, reinterpret_cast<CUdeviceptr>(flag_.data()), 1,
                                    CU_STREAM_WAIT_VALUE_EQ));
  }
  WaitingStream(const WaitingStream &) = delete;
  WaitingStream &operator=(const WaitingStream &) = delete;
  ~WaitingStream() {
    __atomic_store_n(flag_.data(), 1, __ATOMIC_RELEASE);
    EXPECT_CUDA(cuStreamSynchronize(stream_));
    EXPECT_CUDA(cuStreamDestroy(stream_));
  }

 private:
  Buffer flag_{From::pinned, Ints{0}};
  CUstream stream_ = nullptr;
};
