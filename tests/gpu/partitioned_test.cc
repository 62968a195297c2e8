// The partitioned calls that kernels make.
// clang-format off
#include "tests/standin/device_code.h"
// clang-format on

#include <fstream>
#include <sstream>

#include "tests/gpu/partition_kernel.h"
#include "tests/gpu/queued.h"

namespace {

// Who starts and completes the requests.
enum class Driver { host, stream, matched };

class Partitioned : public Queued, public testing::WithParamInterface<Driver> {
 protected:
  void SetUp() override {
    Queued::SetUp();
    if (!on_standin()) load_kernel();
  }

  void load_kernel() {
    const char *path = std::getenv("TEST_PARTITION_KERNEL");
    if (path == nullptr) GTEST_SKIP() << "needs TEST_PARTITION_KERNEL, the PTX of partition_kernel.cu";
    std::stringstream code;
    code << std::ifstream(path).rdbuf();
    CUmodule module = nullptr;
    ASSERT_CUDA(cuModuleLoadData(&module, code.str().c_str()));
    ASSERT_CUDA(cuModuleGetFunction(&function_, module, "partition_kernel"));
    ASSERT_CUDA(cuFuncLoad(function_));
  }

  void launch(const PartitionKernel &kernel) { launch(kernel, cuda_); }
  void launch(PartitionKernel kernel, CUstream stream) {
    void *arguments[] = {&kernel};
    auto step = [](void *payload) { return partition_step(static_cast<PartitionKernel *>(payload)); };
    ASSERT_CUDA(on_standin() ? STANDIN_FUNCTION(standin_launch)(stream, step, &kernel, sizeof kernel)
                             : cuLaunchKernel(function_, 1, 1, 1, 1, 1, 1, 0, stream, arguments, nullptr));
  }

  // A send to the next rank and a receive from the one before, of `count` elements in all.
  void make(Driver driver, const Buffer &out, const Buffer &in, int count, MPI_Datatype type, int sends,
            int receives) {
    match_once(comm_, driver == Driver::matched);
    MPI_Comm comm = driver == Driver::host ? MPI_COMM_WORLD : comm_;
    ASSERT_OK(
        MPI_Psend_init(out.data(), sends, count / sends, type, next_, 7, comm, MPI_INFO_NULL, add_request()));
    ASSERT_OK(MPI_Precv_init(in.data(), receives, count / receives, type, previous_, 7, comm, MPI_INFO_NULL,
                             add_request()));
    kernel_ = {nullptr, nullptr, sends, receives, nullptr, nullptr, 0, false, 1, 0, 0};
    ASSERT_OK(MPIX_Prequest_create(requests_[0], &kernel_.send));
    ASSERT_OK(MPIX_Prequest_create(requests_[1], &kernel_.receive));
  }

  void round(const PartitionKernel &kernel) {
    if (GetParam() != Driver::host) {
      start_all();
      launch(kernel);
      wait_all();
      return;
    }
    ASSERT_CUDA(cuStreamSynchronize(cuda_));
    ASSERT_OK(MPI_Startall(2, requests_.data()));
    launch(kernel);
    ASSERT_OK(MPI_Waitall(2, requests_.data(), MPI_STATUSES_IGNORE));
  }

  void unmake() {
    ASSERT_CUDA(cuStreamSynchronize(cuda_));
    ASSERT_OK(MPIX_Prequest_free(&kernel_.send));
    EXPECT_EQ(kernel_.send, MPIX_PREQUEST_NULL);
    free_all();
    ASSERT_OK(MPIX_Prequest_free(&kernel_.receive));
  }

  CUfunction function_ = nullptr;
  PartitionKernel kernel_ = {};
};
INSTANTIATE_TEST_SUITE_P(Drivers, Partitioned,
                         testing::Values(Driver::host, Driver::stream, Driver::matched));

Ints elements(const Type &type, int count, int rank) {
  Ints all;
  for (int i = 0; i < count; i++)
    for (int value : type.element(1000 * rank + 20 * i, -1)) all.push_back(value);
  return all;
}

// In lockstep, no kernel can end unless each partition leaves while it runs. A kernel that waits for only
// some partitions leaves the rest to the request's completion.
TEST_P(Partitioned, PartitionsMoveWhileTheKernelsRun) {
  const int count = 12, ints = 10;
  const struct {
    Shape shape;
    int sends, receives, awaited;
  } cases[] = {{Shape::subarray, 4, 4, 4}, {Shape::indexed, 3, 4, 4}, {Shape::contiguous, 6, 2, 1}};
  for (const auto &c : cases) {
    Type type(c.shape, ints);
    Buffer out(From::pool, elements(type, count, rank_)), in(From::device, Ints(out.size(), -1));
    Buffer seen(From::device, out.size());
    make(GetParam(), out, in, count, type, c.sends, c.receives);
    PartitionKernel kernel = {kernel_.send, kernel_.receive,       c.sends, c.awaited, in.data(), seen.data(),
                              in.size(),    c.sends == c.receives, 1,       0,         0};
    auto step = [&] {
      round(kernel);
      copy(out, in);
    };
    step();
    if (GetParam() != Driver::host) replay(2, step);
    for (int i = 0; i < 2 && GetParam() == Driver::host; i++) step();
    unmake();
    EXPECT_TRUE(in.get() == elements(type, count, behind(3)));
    EXPECT_TRUE(c.awaited < c.receives || seen.get() == in.get());
  }
}

TEST_P(Partitioned, ASendsWaitAwaitsAKernelInAnotherStream) {
  if (GetParam() == Driver::host) GTEST_SKIP() << "needs a queued wait";
  Buffer out(From::device, 2), in(From::device, 2), unused(From::device, 1);
  CUstream producer = nullptr;
  ASSERT_CUDA(cuStreamCreate(&producer, CU_STREAM_NON_BLOCKING));
  make(GetParam(), out, in, 2, MPI_INT, 2, 2);
  kernel_.receives = 0;
  for (int round = 0; round < 2; round++) {
    out.set(Ints{round, rank_});
    start_all();
    ASSERT_CUDA(cuStreamSynchronize(cuda_));
    ASSERT_CUDA(slow_fill(producer, unused.data(), 1, 0, 20000));
    launch(kernel_, producer);
    ASSERT_OK(MPIX_Wait_enqueue(requests_.data(), MPI_STATUS_IGNORE));
    ASSERT_CUDA(slow_fill(cuda_, out.data(), 2, -1, 0));
    ASSERT_OK(MPIX_Wait_enqueue(&requests_[1], MPI_STATUS_IGNORE));
    ASSERT_CUDA(cuStreamSynchronize(cuda_));
    ASSERT_CUDA(cuStreamSynchronize(producer));
    EXPECT_EQ(in.get(), (Ints{round, previous_}));
  }
  unmake();
  ASSERT_CUDA(cuStreamDestroy(producer));
}

TEST_P(Partitioned, LongPartitionsKeepGpuDirect) {
  if (std::getenv("STANDIN_RDMA") == nullptr || size_ < 4) GTEST_SKIP() << "needs the stand-in's RDMA";
  const int count = kMiB / 2;
  next_ = previous_ = size_ - 1 - rank_;
  Buffer out(From::device, counting(count, rank_)), in(From::device, count);
  make(GetParam(), out, in, count, MPI_INT, 2, 2);
  long before = standin_count("network device bytes");
  kernel_.lockstep = true;
  round(kernel_);
  unmake();
  EXPECT_EQ(standin_count("network device bytes") - before, 2 * count * long{sizeof(int)});
  EXPECT_TRUE(in.get() == counting(count, previous_));
}

TEST_P(Partitioned, TheNextHostCallReportsAKernelsMistake) {
  Buffer out(From::device, 2), in(From::device, 2);
  make(GetParam(), out, in, 2, MPI_INT, 2, 2);
  const struct {
    MPIX_Prequest send, receive;
    int sends, receives, stride;
    const char *text;
    int request;
  } cases[] = {{kernel_.send, nullptr, 1, 0, 1, "MPIX_Pready on a request that had not been started", 0},
               {nullptr, kernel_.receive, 0, 1, 1, "MPIX_Parrived on a request that had not been started", 1},
               {kernel_.receive, nullptr, 1, 0, 1, "MPIX_Pready on a receive", 1}};
  for (const auto &c : cases) {
    launch({c.send, c.receive, c.sends, c.receives, nullptr, nullptr, 0, false, c.stride, 0, 0});
    ASSERT_CUDA(cuStreamSynchronize(cuda_));
    MPI_Request *request = &requests_[c.request];
    std::string text =
        error_text(GetParam() == Driver::host ? MPI_Start(request) : MPIX_Start_enqueue(request));
    EXPECT_NE(text.find(c.text), std::string::npos) << text;
  }

  kernel_.sends = 3;
  kernel_.receives = 0;
  if (GetParam() == Driver::host) {
    ASSERT_OK(MPI_Startall(2, requests_.data()));
  } else {
    start_all();
  }
  launch(kernel_);
  ASSERT_CUDA(cuStreamSynchronize(cuda_));
  std::string text =
      error_text(GetParam() == Driver::host ? MPI_Wait(requests_.data(), MPI_STATUS_IGNORE)
                                            : MPIX_Wait_enqueue(requests_.data(), MPI_STATUS_IGNORE));
  EXPECT_NE(text.find("partition 2 to MPIX_Pready, and the request has 2"), std::string::npos) << text;
  if (GetParam() == Driver::host) {
    ASSERT_OK(MPI_Wait(&requests_[1], MPI_STATUS_IGNORE));
  } else {
    wait_all();
  }
  unmake();
}

using PartitionedOnHost = Partitioned;

// The kernel marks partition 0 twice, and never partition 1.
TEST_F(PartitionedOnHost, AMistakeEndsBothSides) {
  Buffer out(From::device, 2), in(From::device, 2);
  make(Driver::host, out, in, 2, MPI_INT, 2, 2);
  kernel_.stride = 0;
  ASSERT_OK(MPI_Startall(2, requests_.data()));
  launch(kernel_);
  ASSERT_CUDA(cuStreamSynchronize(cuda_));
  EXPECT_CLASS(MPI_Wait(requests_.data(), MPI_STATUS_IGNORE), MPI_ERR_ARG);
  EXPECT_CLASS(MPI_Wait(&requests_[1], MPI_STATUS_IGNORE), MPI_ERR_OTHER);
  unmake();
}

TEST_F(PartitionedOnHost, TheHostsCallsStillWork) {
  Buffer out(From::device, Ints{rank_, 5}), in(From::device, Ints{-1, -1});
  make(Driver::host, out, in, 2, MPI_INT, 2, 2);
  MPIX_Prequest other = MPIX_PREQUEST_NULL;
  EXPECT_CLASS(MPIX_Prequest_free(&other), MPI_ERR_ARG);
  ASSERT_OK(MPI_Startall(2, requests_.data()));
  EXPECT_CLASS(MPIX_Prequest_create(requests_[0], &other), MPI_ERR_REQUEST);
  ASSERT_OK(MPI_Pready(1, requests_[0]));
  for (int flag = 0; !flag;) ASSERT_OK(MPI_Parrived(requests_[1], 1, &flag));
  EXPECT_EQ(in.get(), (Ints{-1, 5}));
  kernel_.sends = 1;
  kernel_.receives = 0;
  launch(kernel_);
  ASSERT_OK(MPI_Waitall(2, requests_.data(), MPI_STATUSES_IGNORE));
  EXPECT_EQ(in.get(), (Ints{previous_, 5}));
  unmake();
  ASSERT_OK(MPI_Recv_init(in.data(), 1, MPI_INT, 0, 0, MPI_COMM_WORLD, add_request()));
  EXPECT_CLASS(MPIX_Prequest_create(requests_[0], &other), MPI_ERR_REQUEST);
  free_all();
}

// A send from device memory would wait for the default stream, and hide whether the receive does.
TEST_F(PartitionedOnHost, ARequestWithoutHandlesFollowsTheDefaultStreamAgain) {
  Buffer out(From::host, Ints{rank_, 5}), in(From::device, 2);
  make(Driver::host, out, in, 2, MPI_INT, 2, 2);
  ASSERT_OK(MPIX_Prequest_free(&kernel_.send));
  ASSERT_OK(MPIX_Prequest_free(&kernel_.receive));
  ASSERT_CUDA(slow_fill(nullptr, in.data(), 2, -1, 50000));
  ASSERT_OK(MPI_Startall(2, requests_.data()));
  ASSERT_OK(MPI_Pready_range(0, 1, requests_[0]));
  ASSERT_OK(MPI_Waitall(2, requests_.data(), MPI_STATUSES_IGNORE));
  EXPECT_EQ(in.get(), (Ints{previous_, 5}));
  free_all();
}

using PartitionedInStream = Partitioned;

TEST_F(PartitionedInStream, AMatchedSendCannotStartOnceItsHandleIsFreed) {
  Buffer out(From::device, 2), in(From::device, 2);
  make(Driver::matched, out, in, 2, MPI_INT, 2, 2);
  ASSERT_OK(MPIX_Prequest_free(&kernel_.send));
  EXPECT_CLASS(MPIX_Start_enqueue(requests_.data()), MPI_ERR_REQUEST);
  ASSERT_OK(MPIX_Prequest_create(requests_[0], &kernel_.send));
  unmake();
}

// The kernel takes no partition, so the first wait copies them all.
TEST_F(PartitionedInStream, AWaitForAnInactiveReceiveLeavesItsBuffer) {
  Buffer out(From::device, Ints{rank_, 5}), in(From::device, 2);
  make(Driver::stream, out, in, 2, MPI_INT, 2, 2);
  kernel_.receives = 0;
  start_all();
  launch(kernel_);
  wait_all();
  ASSERT_CUDA(cuStreamSynchronize(cuda_));
  EXPECT_EQ(in.get(), (Ints{previous_, 5}));
  in.set(Ints{-1, -1});
  wait_all();
  unmake();
  EXPECT_EQ(in.get(), (Ints{-1, -1}));
}

// For hang_test.py. Three ranks wait outside MPI, each in another way, for a message that is never started.
TEST_F(PartitionedOnHost, DISABLED_Hang) {
  Buffer out(From::device, 2), in(From::device, 2);
  make(Driver::host, out, in, 2, MPI_INT, 2, 2);
  match_once(comm_);
  ASSERT_OK(MPI_Send_init(out.data(), 2, MPI_INT, next_, 5, comm_, add_request()));
  ASSERT_OK(MPI_Recv_init(in.data(), 2, MPI_INT, previous_, 5, comm_, add_request()));
  if (rank_ == 0) {
    ASSERT_OK(MPIX_Start_enqueue(&requests_[3]));
    ASSERT_OK(MPIX_Wait_enqueue(&requests_[3], MPI_STATUS_IGNORE));
  } else if (rank_ == 1) {
    ASSERT_OK(MPIX_Recv_enqueue(in.data(), 2, MPI_INT, previous_, 6, comm_, MPI_STATUS_IGNORE));
  } else {
    kernel_.sends = 0;
    ASSERT_OK(MPI_Start(&requests_[1]));
    launch(kernel_);
  }
  ASSERT_CUDA(cuStreamSynchronize(cuda_));
  FAIL() << "the wait ended";
}

}  // namespace
