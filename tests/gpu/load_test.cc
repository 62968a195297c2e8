// When Halyard's kernels load. Each test needs a fresh process.
#include <memory>

#include "tests/gpu/waiting_stream.h"

namespace {

constexpr int kCount = 6000;

class Load : public Gpu {
 protected:
  static long loads() { return standin_count("loads"); }

  void swap(Shape sent_shape, Shape received_shape) {
    Type sent(sent_shape, kCount), received(received_shape, kCount);
    out_->set(sent.element(rank_, -1));
    in_->set(Ints(2 * kCount, -2));
    ASSERT_OK(MPI_Sendrecv(out_->data(), 1, sent, partner_, 0, in_->data(), 1, received, partner_, 0,
                           MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    EXPECT_TRUE(in_->get() == received.element(partner_, -2));
  }

  void sum() {
    in_->set(Ints(2 * kCount, rank_ + 1));
    ASSERT_OK(MPI_Allreduce(MPI_IN_PLACE, in_->data(), in_->size(), MPI_INT, MPI_SUM, MPI_COMM_WORLD));
    EXPECT_TRUE(in_->get() == Ints(2 * kCount, size_ * (size_ + 1) / 2));
  }

  void allocate() {
    ASSERT_CUDA(use_device(home_device()));
    in_ = std::make_unique<Buffer>(From::device, 2 * kCount);
    out_ = std::make_unique<Buffer>(From::device, 2 * kCount);
  }

  static void make_communicator() {
    MPI_Comm comm = MPI_COMM_NULL;
    ASSERT_OK(MPI_Comm_dup(MPI_COMM_WORLD, &comm));
    ASSERT_OK(MPI_Comm_free(&comm));
  }

  void use_all_kernels() {
    sum();
    swap(Shape::vector, Shape::contiguous);
    swap(Shape::contiguous, Shape::indexed);
    swap(Shape::indexed, Shape::subarray);
  }

  void SetUp() override {}

  std::unique_ptr<Buffer> in_, out_;
};

TEST_F(Load, ACommunicatorLoadsThemAndContiguousDataDoesNot) {
  allocate();
  {
    WaitingStream waiting;
    swap(Shape::contiguous, Shape::contiguous);
    EXPECT_EQ(loads(), 0);
  }
  make_communicator();
  WaitingStream waiting;
  use_all_kernels();
  EXPECT_EQ(loads(), on_standin());
}

// The load cannot end before the stream does, which is after the barriers.
TEST_F(Load, HostMessagesMoveWhileTheyLoadAtFirstNeed) {
  allocate();
  Type type(Shape::vector, kCount);
  out_->set(type.element(3, -1));
  MPI_Request requests[2];
  {
    WaitingStream waiting;
    ASSERT_OK(MPI_Irecv(in_->data(), kCount, MPI_INT, 0, 0, MPI_COMM_SELF, &requests[0]));
    ASSERT_OK(MPI_Isend(out_->data(), 1, type, 0, 0, MPI_COMM_SELF, &requests[1]));
    for (int round = 0; round < 100; round++) {
      int found = 0;
      ASSERT_OK(MPI_Iprobe(0, 1, MPI_COMM_SELF, &found, MPI_STATUS_IGNORE));
      ASSERT_OK(MPI_Barrier(MPI_COMM_WORLD));
    }
  }
  ASSERT_OK(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
  Ints received = in_->get();
  received.resize(kCount);
  EXPECT_TRUE(received == counting(kCount, 3));
  EXPECT_EQ(loads(), on_standin());
}

TEST_F(Load, EagerLoadingCoversLaterContexts) {
  ASSERT_CUDA(cuInit(0));
  make_communicator();
  allocate();
  WaitingStream waiting;
  use_all_kernels();
}

TEST_F(Load, WorkGoesOnWhereTheyCannotLoad) {
  if (!on_standin()) GTEST_SKIP() << "only the stand-in fails on request";
  allocate();
  standin_fail("cuLibraryGetModule", 1, CUDA_ERROR_NO_BINARY_FOR_GPU);
  use_all_kernels();
  EXPECT_EQ(standin_count("launches"), 0);
}

}  // namespace
