// When mappings and scratch memory go back to the driver. The tests run with and without threads, and with
// HALYARD_GPU_SCRATCH_LIMIT=2M.
#include <deque>
#include <functional>
#include <memory>
#include <random>

#include "tests/gpu/eventually.h"
#include "tests/gpu/stream_comm.h"
#include "tests/gpu/waiting_stream.h"

namespace {

// What Halyard may keep of its own on a GPU in these tests, for each rank.
constexpr size_t kKeptBytes = 24 << 20;

long gpu_operations_of_all_ranks() {
  long sum = standin_count("copies") + standin_count("launches");
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
  return sum;
}

// A stream-ordered receive that is pending for as long as the object lives. Collective.
class PendingReceive {
 public:
  explicit PendingReceive(const std::function<void()> &just_before = [] {}) {
    MPI_Barrier(MPI_COMM_WORLD);
    just_before();
    EXPECT_EQ(MPIX_Recv_enqueue(nullptr, 0, MPI_INT, rank_in(), 0, queued_.comm, MPI_STATUS_IGNORE),
              MPI_SUCCESS);
  }
  PendingReceive(const PendingReceive &) = delete;
  PendingReceive &operator=(const PendingReceive &) = delete;
  ~PendingReceive() { EXPECT_EQ(MPI_Send(nullptr, 0, MPI_INT, rank_in(), 0, queued_.comm), MPI_SUCCESS); }

 private:
  StreamComm queued_;
};

class Release : public Gpu {
 protected:
  // The new communicator loads Halyard's kernels.
  void SetUp() override {
    Gpu::SetUp();
    MPI_Comm comm = MPI_COMM_NULL;
    ASSERT_OK(MPI_Comm_dup(MPI_COMM_WORLD, &comm));
    ASSERT_OK(MPI_Comm_free(&comm));
  }

  bool memory_is_back(size_t free_before) const {
    return free_device_bytes() + (on_standin() ? 1 : size_) * kKeptBytes >= free_before;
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

TEST_F(Release, FreedMemoryComesBack) {
  MPI_Barrier(MPI_COMM_WORLD);
  size_t before = free_device_bytes();
  {
    std::deque<Buffer> buffers;
    for (int i = 0; i < 3; i++) {
      int *data = buffers.emplace_back(From::device, 64 * kMiB).data();
      ASSERT_OK(MPI_Bcast(data, kMiB, MPI_INT, i % size_, MPI_COMM_WORLD));
      ASSERT_OK(MPI_Allreduce(MPI_IN_PLACE, data, kMiB, MPI_INT, MPI_BOR, MPI_COMM_WORLD));
    }
    EXPECT_FALSE(memory_is_back(before));
  }
  EXPECT_TRUE(eventually([&] { return memory_is_back(before); }));
}

TEST_F(Release, LiveAllocationsStayMappedWhateverTheirNumberAndSize) {
  ASSERT_TRUE(eventually([] { return standin_count("mappings") <= 8; }));
  std::deque<Buffer> buffers;
  buffers.emplace_back(From::device, size_t{5120} * kMiB);
  for (int i = 0; i < 200; i++) buffers.emplace_back(From::device, 20000);
  auto round = [&] {
    Variable misses("halyard_ipc_cache_misses");
    for (const Buffer &buffer : buffers)
      MPI_Sendrecv(buffer.data(), 10000, MPI_INT, partner_, 0, buffer.data() + 10000, 10000, MPI_INT,
                   partner_, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return misses.value() == 0;
  };
  EXPECT_TRUE(eventually(round));
}

TEST_F(Release, NothingClosesWhileAStreamWaitsForAnotherRank) {
  if (!counts_ipc()) GTEST_SKIP() << "needs the stand-in's counters, and one node";
  auto buffer = std::make_unique<Buffer>(From::device, kMiB);
  ASSERT_TRUE(eventually([&] {
    Variable misses("halyard_ipc_cache_misses");
    swap(*buffer);
    return misses.value() == 0;
  }));
  Buffer other(From::device, kMiB);
  long closes = standin_count("cuIpcCloseMemHandle");
  {
    PendingReceive pending([&] { buffer.reset(); });
    long closes_before_wait = standin_count("cuIpcCloseMemHandle");
    for (int round = 0; round < 5; round++) swap(other);
    MPI_Barrier(MPI_COMM_WORLD);
    EXPECT_EQ(standin_count("cuIpcCloseMemHandle"), closes_before_wait);
  }
  EXPECT_TRUE(eventually([&] { return rank_ > 0 || standin_count("cuIpcCloseMemHandle") > closes; }));
}

TEST_F(Release, ACaptureOutlivesCallsOnNewAllocations) {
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
}

TEST_F(Release, ScratchMemoryBeyondTheLimitIsNotKept) {
  MPI_Barrier(MPI_COMM_WORLD);
  size_t before = free_device_bytes();
  scan(Buffer(From::device, 30 * kMiB));
  EXPECT_TRUE(eventually([&] { return memory_is_back(before - (32 << 20)); }));
}

// The old mapping must close before the new one opens, and the call waits for that instead of taking a
// detour.
TEST_F(Release, MemoryAtReusedAddressesIsMapped) {
  for (int round = 0; round < 6; round++) {
    Variable fused("halyard_cuda_collective_operations"), mapped("halyard_rma_cuda_ipc_operations");
    Buffer first(From::device, kMiB), second(From::device, kMiB), third(From::device, 2 * kMiB);
    long work = -gpu_operations_of_all_ranks();
    ASSERT_OK(MPI_Sendrecv(third.data(), kMiB, MPI_INT, (rank_ + 1) % size_, 0, third.data() + kMiB, kMiB,
                           MPI_INT, (rank_ + size_ - 1) % size_, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    MPI_Barrier(MPI_COMM_WORLD);
    EXPECT_LE(work + gpu_operations_of_all_ranks(), size_) << "round " << round;
    sum(first);
    EXPECT_TRUE(!counts_ipc() || fused.value() == 1) << "round " << round;
    MPI_Win win = window_over(second);
    put_to_next(first, win);
    EXPECT_TRUE(!counts_ipc() || mapped.value() == 1) << "round " << round;
    ASSERT_OK(MPI_Win_free(&win));
  }
}

// It runs on two nodes whose GPUs share an NVLink fabric.
using Fabric = Release;

TEST_F(Fabric, WindowsAreExportableAndStillMappedInTheirNode) {
  MPI_Info info = MPI_INFO_NULL;
  MPI_Win win = MPI_WIN_NULL;
  int *memory = nullptr;
  Buffer data(From::device, Ints(kMiB, rank_));
  Variable mapped("halyard_rma_cuda_ipc_operations");
  MPI_Info_create(&info);
  MPI_Info_set(info, "halyard_memory_kind", "cuda:device");
  ASSERT_OK(MPI_Win_allocate(1 << 20, sizeof(int), info, MPI_COMM_WORLD, &memory, &win));
  MPI_Info_free(&info);
  ASSERT_OK(MPI_Win_fence(0, win));
  ASSERT_OK(MPI_Put(data.data(), kMiB, MPI_INT, partner_, 0, kMiB, MPI_INT, win));
  ASSERT_OK(MPI_Win_fence(0, win));
  ASSERT_OK(MPI_Sendrecv(memory, kMiB, MPI_INT, 0, 0, data.data(), kMiB, MPI_INT, 0, 0, MPI_COMM_SELF,
                         MPI_STATUS_IGNORE));
  EXPECT_TRUE(data.get() == Ints(kMiB, partner_));
  EXPECT_EQ(mapped.value(), 1);
  EXPECT_EQ(standin_count("fabric allocations"), on_standin() ? 2 : 0);  // its own, and its partner's
  ASSERT_OK(MPI_Win_free(&win));
  EXPECT_TRUE(eventually([] { return standin_count("fabric allocations") == 0; }));
}

// These run with HALYARD_GPU_WAITING_KERNELS=yes.
using WaitingKernels = Release;

TEST_F(WaitingKernels, NewAllocationsStayOnTheDeviceBesideAWaitingStream) {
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
  EXPECT_EQ(standin_count("cuIpcCloseMemHandle"), 0);
}

TEST_F(WaitingKernels, RandomProgramsNeverWaitForTheirStreams) {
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

TEST_F(WaitingKernels, FreedMemoryIsBackAtOnce) {
  Buffer warm(From::device, 16 * kMiB);
  swap(warm);
  MPI_Barrier(MPI_COMM_WORLD);
  size_t before = free_device_bytes();
  {
    Buffer large(From::device, 128 * kMiB);
    ASSERT_OK(MPI_Bcast(large.data(), 8 * kMiB, MPI_INT, 0, MPI_COMM_WORLD));
  }
  MPI_Barrier(MPI_COMM_WORLD);
  EXPECT_TRUE(memory_is_back(before));
}

TEST_F(WaitingKernels, WindowsAreMappedUntilTheyAreFreed) {
  for (int round = 1; round <= 3; round++) {
    Buffer memory(From::device, Ints(2 * kMiB, 0)), data(From::device, Ints(kMiB, round));
    Variable mapped("halyard_rma_cuda_ipc_operations");
    long mappings = standin_count("mappings");
    MPI_Win win = window_over(memory);
    put_to_next(data, win);
    EXPECT_EQ(mapped.value(), 1);
    EXPECT_EQ(memory.get()[kMiB - 1], round);
    ASSERT_OK(MPI_Win_free(&win));
    EXPECT_EQ(standin_count("mappings"), mappings);
    MPI_Barrier(MPI_COMM_WORLD);
  }
}

// Each rank starts its requests beside a waiting stream. Returns the GPU operations of the last round.
long run_persistent(std::vector<MPI_Request> requests, const std::function<void()> &after_start) {
  long work = 0;
  {
    WaitingStream waiting;
    for (int round = 0; round < 4; round++) {
      work = -gpu_operations_of_all_ranks();
      EXPECT_EQ(MPI_Startall(static_cast<int>(requests.size()), requests.data()), MPI_SUCCESS);
      after_start();
      EXPECT_EQ(MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE),
                MPI_SUCCESS);
      MPI_Barrier(MPI_COMM_WORLD);
      work += gpu_operations_of_all_ranks();
    }
  }
  for (MPI_Request &request : requests) EXPECT_EQ(MPI_Request_free(&request), MPI_SUCCESS);
  MPI_Barrier(MPI_COMM_WORLD);
  return work;
}

TEST_F(WaitingKernels, PersistentRequestsAreMappedUntilTheyAreFreed) {
  const int next = (rank_ + 1) % size_, previous = (rank_ + size_ - 1) % size_;
  const MPI_Comm world = MPI_COMM_WORLD;  // NOLINT(misc-misplaced-const)
  enum Form { message, partitioned, reduction };
  for (Form form : {message, partitioned, reduction}) {
    MPI_Barrier(world);
    size_t before = free_device_bytes();
    {
      Buffer out(From::device, 64 * kMiB), in(From::device, Ints(kMiB, -1));
      ASSERT_CUDA(slow_fill(nullptr, out.data(), kMiB, rank_, 0));
      ASSERT_CUDA(cuCtxSynchronize());
      std::vector<MPI_Request> requests(form == reduction ? 1 : 2);
      MPI_Request *send = &requests.front(), *receive = &requests.back();
      if (form == message) {
        MPI_Send_init(out.data(), kMiB, MPI_INT, next, 0, world, send);
        MPI_Recv_init(in.data(), kMiB, MPI_INT, previous, 0, world, receive);
      } else if (form == partitioned) {
        MPI_Psend_init(out.data(), 1, kMiB, MPI_INT, next, 0, world, MPI_INFO_NULL, send);
        MPI_Precv_init(in.data(), 1, kMiB, MPI_INT, previous, 0, world, MPI_INFO_NULL, receive);
      } else {
        MPI_Allreduce_init(out.data(), in.data(), kMiB, MPI_INT, MPI_MAX, world, MPI_INFO_NULL, send);
      }
      long work = run_persistent(requests, [&] { return form == partitioned ? MPI_Pready(0, *send) : 0; });
      EXPECT_LE(work, size_) << "form " << form << " takes more than one copy or kernel for each rank";
      EXPECT_TRUE(in.get() == Ints(kMiB, form == reduction ? size_ - 1 : previous)) << "form " << form;
    }
    MPI_Barrier(world);
    EXPECT_TRUE(memory_is_back(before)) << "form " << form;
  }
}

// The receiver has no call that would close a mapping.
TEST_F(WaitingKernels, APersistentSendToAnOrdinaryReceiveMapsNothing) {
  MPI_Barrier(MPI_COMM_WORLD);
  size_t before = free_device_bytes();
  {
    Buffer out(From::device, 64 * kMiB), in(From::device, 64 * kMiB);
    MPI_Request send = MPI_REQUEST_NULL;
    MPI_Send_init(out.data(), kMiB, MPI_INT, 1, 0, MPI_COMM_WORLD, &send);
    for (int round = 0; round < 3; round++) {
      if (rank_ == 0) ASSERT_OK(MPI_Start(&send));
      if (rank_ == 1) ASSERT_OK(MPI_Recv(in.data(), kMiB, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
      ASSERT_OK(MPI_Wait(&send, MPI_STATUS_IGNORE));
    }
    ASSERT_OK(MPI_Request_free(&send));
  }
  MPI_Barrier(MPI_COMM_WORLD);
  EXPECT_TRUE(memory_is_back(before));
}

TEST_F(WaitingKernels, AFreeThatWasPutOffWaitsForNoLaterStream) {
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
  ASSERT_OK(MPI_Free_mem(allocate_through_mpi()));
  EXPECT_EQ(standin_count("cuMemFree"), on_standin() ? frees + 2 : 0);
}

TEST_F(WaitingKernels, AFreeThatWasPutOffKeepsNoWindowFromMapping) {
  Buffer memory(From::device, kMiB), data(From::device, kMiB);
  void *freed = allocate_through_mpi();
  {
    PendingReceive pending;
    ASSERT_OK(MPI_Free_mem(freed));
  }
  Variable mapped("halyard_rma_cuda_ipc_operations");
  MPI_Win win = window_over(memory);
  put_to_next(data, win);
  EXPECT_EQ(mapped.value(), 1);
  ASSERT_OK(MPI_Win_free(&win));
}

}  // namespace
