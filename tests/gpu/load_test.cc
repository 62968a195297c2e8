// The first work that needs Halyard's kernels, on a GPU that is not idle. Each test needs a fresh process.
#include <memory>

#include "tests/gpu/eventually.h"
#include "tests/gpu/waiting_stream.h"

namespace {

constexpr int kCount = 6000;

class Load : public Gpu {
 protected:
  static long loads() { return standin_count("cuModuleLoadData"); }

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

  void SetUp() override {
    Gpu::SetUp();
    in_ = std::make_unique<Buffer>(From::device, 2 * kCount);
    out_ = std::make_unique<Buffer>(From::device, 2 * kCount);
  }

  std::unique_ptr<Buffer> in_, out_;
};

TEST_F(Load, WorkPassesAWaitingStreamAndLoadsAfterIt) {
  MPI_Win win = MPI_WIN_NULL;
  {
    WaitingStream waiting;
    sum();
    swap(Shape::vector, Shape::contiguous);
    swap(Shape::contiguous, Shape::indexed);
    swap(Shape::indexed, Shape::subarray);

    Type gapped(Shape::vector, kCount);
    Ints ramp = counting(kCount, 0);
    in_->set(Ints(2 * kCount, 0));
    ASSERT_OK(MPI_Win_create(in_->data(), in_->size() * sizeof(int), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win));
    ASSERT_OK(MPI_Win_lock(MPI_LOCK_SHARED, partner_, 0, win));
    ASSERT_OK(MPI_Accumulate(ramp.data(), kCount, MPI_INT, partner_, 0, 1, gapped, MPI_SUM, win));
    ASSERT_OK(MPI_Win_unlock(partner_, win));
    MPI_Barrier(MPI_COMM_WORLD);
    EXPECT_TRUE(in_->get() == gapped.element(0, 0));
    EXPECT_EQ(loads(), 0);
  }
  EXPECT_TRUE(eventually([] { return loads() >= on_standin(); }));
  EXPECT_EQ(loads(), on_standin());
  ASSERT_OK(MPI_Win_free(&win));
  sum();
  swap(Shape::vector, Shape::indexed);
}

TEST_F(Load, AKernelThatEndsIsAwaited) {
  CUstream stream = nullptr;
  ASSERT_CUDA(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  in_->set(Ints(2 * kCount, 3));
  ASSERT_CUDA(slow_fill(stream, out_->data(), 1, 0, 20000));
  long before = loads();
  ASSERT_OK(MPI_Reduce_local(in_->data(), in_->data() + kCount, kCount, MPI_INT, MPI_SUM));
  EXPECT_EQ(loads(), before + on_standin());
  EXPECT_EQ(in_->get().back(), 6);
  ASSERT_CUDA(cuStreamSynchronize(stream));
  ASSERT_CUDA(cuStreamDestroy(stream));
}

}  // namespace
