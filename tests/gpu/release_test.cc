// When mappings and scratch memory go back to the driver. The tests run with the limits below, with and
// without threads. The first needs a fresh process, and the last begins a capture, which has lasting effects.
#include <unistd.h>

#include <deque>
#include <memory>
#include <random>

#include "tests/gpu/eventually.h"
#include "tests/gpu/waiting_stream.h"

namespace {

constexpr size_t kMappedLimit = 16 << 20, kScratchLimit = 2 << 20;

bool has_threads() {
  int level = MPI_THREAD_SINGLE;
  MPI_Query_thread(&level);
  return level != MPI_THREAD_SINGLE;
}

void *allocate_through_mpi() {
  MPI_Info info = MPI_INFO_NULL;
  void *memory = nullptr;
  MPI_Info_create(&info);
  MPI_Info_set(info, "halyard_memory_kind", "cuda:device");
  EXPECT_EQ(MPI_Alloc_mem(1, info, &memory), MPI_SUCCESS);
  MPI_Info_free(&info);
  return memory;
}

// A stream-ordered receive that is pending for as long as the object lives. Collective.
class PendingReceive {
 public:
  PendingReceive() {
    MPI_Info info = MPI_INFO_NULL;
    EXPECT_CUDA(cuStreamCreate(&cuda_, CU_STREAM_NON_BLOCKING));
    MPI_Info_create(&info);
    MPI_Info_set(info, "type", "cudaStream_t");
    MPIX_Info_set_hex(info, "value", &cuda_, sizeof(CUstream));
    EXPECT_EQ(MPIX_Stream_create(info, &stream_), MPI_SUCCESS);
    MPI_Info_free(&info);
    EXPECT_EQ(MPIX_Stream_comm_create(MPI_COMM_WORLD, stream_, &comm_), MPI_SUCCESS);
    EXPECT_EQ(MPIX_Recv_enqueue(nullptr, 0, MPI_INT, rank_in(), 0, comm_, MPI_STATUS_IGNORE), MPI_SUCCESS);
  }
  PendingReceive(const PendingReceive &) = delete;
  PendingReceive &operator=(const PendingReceive &) = delete;
  ~PendingReceive() {
    EXPECT_EQ(MPI_Send(nullptr, 0, MPI_INT, rank_in(), 0, comm_), MPI_SUCCESS);
    EXPECT_CUDA(cuStreamSynchronize(cuda_));
    MPI_Comm_free(&comm_);
    MPIX_Stream_free(&stream_);
    EXPECT_CUDA(cuStreamDestroy(cuda_));
  }

 private:
  CUstream cuda_ = nullptr;
  MPIX_Stream stream_ = MPIX_STREAM_NULL;
  MPI_Comm comm_ = MPI_COMM_NULL;
};

class Release : public Gpu {
 protected:
  // A reduction loads Halyard's kernels. Freeing through MPI empties a cache that cannot do so itself.
  void prepare() {
    Buffer pair(From::device, Ints{1, 2});
    ASSERT_OK(MPI_Reduce_local(pair.data(), pair.data() + 1, 1, MPI_INT, MPI_SUM));
    ASSERT_OK(MPI_Free_mem(allocate_through_mpi()));
  }

  // Sends the lower half to the next rank's upper half.
  void swap(const Buffer &buffer) {
    int count = buffer.size() / 2, next = (rank_ + 1) % size_, previous = (rank_ + size_ - 1) % size_;
    turn_++;
    buffer.set(counting(buffer.size(), turn_ + rank_));
    ASSERT_OK(MPI_Sendrecv(buffer.data(), count, MPI_INT, next, 0, buffer.data() + count, count, MPI_INT,
                           previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    Ints got = buffer.get();
    ASSERT_TRUE(Ints(&got[count], &got[count] + count) == counting(count, turn_ + previous))
        << "turn " << turn_;
  }

  // An in-place scan needs scratch memory as long as its data.
  void scan(const Buffer &buffer) {
    buffer.set(Ints(buffer.size(), ++turn_));
    ASSERT_OK(MPI_Scan(MPI_IN_PLACE, buffer.data(), buffer.size(), MPI_INT, MPI_SUM, MPI_COMM_WORLD));
    ASSERT_TRUE(buffer.get() == Ints(buffer.size(), turn_ * (rank_ + 1))) << "turn " << turn_;
  }

  void sum(const Buffer &buffer) {
    buffer.set(Ints(buffer.size(), ++turn_));
    ASSERT_OK(MPI_Allreduce(MPI_IN_PLACE, buffer.data(), buffer.size(), MPI_INT, MPI_SUM, MPI_COMM_WORLD));
    ASSERT_TRUE(buffer.get() == Ints(buffer.size(), turn_ * size_)) << "turn " << turn_;
  }

  static MPI_Win window_over(const Buffer &memory) {
    MPI_Win win = MPI_WIN_NULL;
    EXPECT_EQ(MPI_Win_create(memory.data(), memory.size() * sizeof(int), sizeof(int), MPI_INFO_NULL,
                             MPI_COMM_WORLD, &win),
              MPI_SUCCESS);
    EXPECT_EQ(MPI_Win_fence(0, win), MPI_SUCCESS);
    return win;
  }

  void put_to_next(const Buffer &data, MPI_Win win) const {
    ASSERT_OK(MPI_Put(data.data(), data.size(), MPI_INT, (rank_ + 1) % size_, 0, data.size(), MPI_INT, win));
    ASSERT_OK(MPI_Win_fence(0, win));
  }

  int turn_ = 0;
};

TEST_F(Release, FirstMessagesPassAWaitingStream) {
  Buffer small(From::device, 2), medium(From::device, 4000), large(From::device, 2 * kMiB);
  WaitingStream waiting;
  for (const Buffer *buffer : {&small, &medium, &large}) swap(*buffer);
  MPI_Barrier(MPI_COMM_WORLD);
  EXPECT_EQ(standin_count("cuModuleLoadData"), 0);
}

TEST_F(Release, AMessageLoadsTheKernelsOnBothSidesIfThatIsSafe) {
  if (has_threads()) GTEST_SKIP() << "it never is";
  usleep(200000);  // outlasts the pause after the previous test's attempts
  swap(Buffer(From::device, 10 * kMiB));
  Buffer buffer(From::device, kMiB);
  WaitingStream waiting;
  scan(buffer);
}

TEST_F(Release, NewAllocationsStayOnTheDeviceBesideAWaitingStream) {
  prepare();
  for (int round = 0; round < 3; round++) {
    std::deque<Buffer> buffers;
    for (int count : {kMiB, 2000, 5 * kMiB, kMiB, kMiB / 2, 2 * kMiB})
      buffers.emplace_back(From::device, count);
    Variable on_device("halyard_cuda_ipc_operations");
    WaitingStream waiting;
    for (const Buffer &buffer : buffers)
      if (buffer.size() >= kMiB / 2) swap(buffer);
    EXPECT_TRUE(!on_one_node() || on_device.value() == 5) << on_device.value() << " in round " << round;
    swap(buffers[1]);
    MPI_Barrier(MPI_COMM_WORLD);
  }
}

TEST_F(Release, RandomProgramsNeverWaitForTheirStreams) {
  prepare();
  std::mt19937 shared(11), own(rank_);
  std::vector<std::unique_ptr<Buffer>> buffers(7);
  for (int phase = 0; phase < 12; phase++) {
    for (auto &buffer : buffers) {
      if (buffer != nullptr && shared() % 2 == 0) continue;
      buffer.reset();
      buffer = std::make_unique<Buffer>(From::device, 2 + (shared() % (3 * kMiB) >> shared() % 3 * 4));
    }
    auto waiting = own() % 3 > 0 ? std::make_unique<WaitingStream>() : nullptr;
    for (int step = 0; step < 6; step++) {
      const Buffer &buffer = *buffers[shared() % buffers.size()];
      unsigned call = shared() % 4;
      ASSERT_NO_FATAL_FAILURE(call == 0 ? scan(buffer) : call == 1 ? sum(buffer) : swap(buffer));
    }
    MPI_Barrier(MPI_COMM_WORLD);
  }
}

TEST_F(Release, FreedMemoryStaysWithinTheLimits) {
  swap(Buffer(From::device, kMiB));  // makes the inbox
  prepare();
  MPI_Barrier(MPI_COMM_WORLD);
  size_t before = free_device_bytes(), slack = 4 << 20;
  for (int count = kMiB; count <= 10 * kMiB; count += kMiB) {
    Buffer buffer(From::device, count);
    WaitingStream waiting;
    scan(buffer);
    MPI_Barrier(MPI_COMM_WORLD);
  }
  // Without threads, the newest mapping of each use stays whatever its size.
  for (int count : {kMiB, kMiB / 2}) scan(Buffer(From::device, count));
  size_t each = (size_ - 1) * (kMappedLimit + (has_threads() ? 0 : kMappedLimit)) + kScratchLimit + slack;
  EXPECT_TRUE(eventually([&] { return free_device_bytes() + (on_standin() ? 1 : size_) * each >= before; }));
}

TEST_F(Release, MappingsCloseOnceTheGpuIsIdle) {
  if (!counts_ipc()) GTEST_SKIP() << "needs the stand-in's counters, and one node";
  prepare();
  swap(Buffer(From::device, kMiB));
  Buffer successor(From::device, kMiB);
  long closes = standin_count("cuIpcCloseMemHandle");
  {
    WaitingStream waiting;
    swap(successor);
    MPI_Barrier(MPI_COMM_WORLD);
    EXPECT_EQ(standin_count("cuIpcCloseMemHandle"), closes);
  }
  if (has_threads()) {
    swap(successor);
    EXPECT_EQ(standin_count("cuCtxRecordEvent") + standin_count("cuStreamBeginCapture"), 0);
  } else {
    EXPECT_TRUE(eventually([&] { return rank_ > 0 || standin_count("cuIpcCloseMemHandle") > closes; }));
  }
}

TEST_F(Release, WindowsOverTheLimitAreMappedUntilTheyAreFreed) {
  prepare();
  for (int round = 1; round <= 3; round++) {
    Buffer memory(From::device, Ints(20 * kMiB, 0)), data(From::device, Ints(kMiB, round));
    Variable mapped("halyard_rma_cuda_ipc_operations");
    MPI_Win win = window_over(memory);
    auto puts_directly = [&] {
      put_to_next(data, win);
      return mapped.take() == 1 || !counts_ipc();
    };
    EXPECT_TRUE(eventually(puts_directly)) << "round " << round;
    EXPECT_EQ(memory.get()[kMiB - 1], round);
    ASSERT_OK(MPI_Win_free(&win));
    EXPECT_TRUE(!has_threads() || standin_count("mappings") == 0 || !on_one_node());
  }
}

TEST_F(Release, AFreeThatWasPutOffWaitsForNoLaterStream) {
  prepare();
  Buffer buffer(From::device, kMiB);
  void *memory = allocate_through_mpi();
  auto pending = std::make_unique<PendingReceive>();
  long frees = standin_count("cuMemFree");
  ASSERT_OK(MPI_Free_mem(memory));
  {
    WaitingStream waiting;
    pending.reset();
    for (int round = 0; round < 5; round++) swap(buffer);
    MPI_Barrier(MPI_COMM_WORLD);
    EXPECT_EQ(standin_count("cuMemFree"), frees);
  }
  if (has_threads()) MPI_Free_mem(allocate_through_mpi());
  EXPECT_TRUE(
      eventually([&] { return !on_standin() || standin_count("cuMemFree") > frees + has_threads(); }));
}

TEST_F(Release, WindowsThatAreFreedDuringHoldsDoNotPileUp) {
  if (!has_threads()) GTEST_SKIP() << "the limits see to that";
  prepare();
  std::deque<Buffer> memories;
  Variable mapped("halyard_rma_cuda_ipc_operations");
  for (int round = 0; round < 4; round++) {
    Buffer data(From::device, kMiB);
    MPI_Win win = window_over(memories.emplace_back(From::device, 20 * kMiB));
    put_to_next(data, win);
    PendingReceive pending;
    ASSERT_OK(MPI_Win_free(&win));
  }
  EXPECT_LE(mapped.value(), 1);
}

TEST_F(Release, ACaptureOutlivesCallsOnNewAllocations) {
  prepare();
  long allocations = standin_count("allocations");
  for (int round = 0; round < 3; round++) {
    Buffer buffer(From::device, 8 * kMiB);
    CUstream stream = nullptr;
    CUgraph graph = nullptr;
    ASSERT_CUDA(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    ASSERT_CUDA(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    scan(buffer);
    swap(buffer);
    MPI_Barrier(MPI_COMM_WORLD);
    ASSERT_CUDA(cuStreamEndCapture(stream, &graph));
    ASSERT_CUDA(cuGraphDestroy(graph));
    ASSERT_CUDA(cuStreamDestroy(stream));
  }
  EXPECT_LE(standin_count("allocations"), allocations) << "scratch memory over the limit was kept";
}

}  // namespace
