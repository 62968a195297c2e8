// What the main operations cost with a GPU for each rank, counted on the stand-in. On hardware only the data
// is checked. TEST_ARENA_GIB makes the one allocation that all buffers are cut from that large.
#include <cerrno>
#include <deque>
#include <functional>
#include <memory>

#include "tests/gpu/buffer.h"
#include "tests/gpu/eventually.h"
#include "tests/gpu/stream_comm.h"

namespace {

// Sums over all ranks.
struct Counts {
  long launches, copies, events, waits, host_bytes, host_kernels, peer_reads, peer_writes, peer_kernels,
      network_bytes;
  long gpu_operations() const { return launches + copies; }
  long stream_waits() const { return events + waits; }
};

constexpr const char *kCounters[] = {"launches",
                                     "copies",
                                     "cuEventRecord",
                                     "cuStreamSynchronize",
                                     "host bytes",
                                     "host kernel touches",
                                     "peer bytes read",
                                     "peer bytes written",
                                     "peer kernel touches",
                                     "network device bytes"};
constexpr int kCounterCount = sizeof(Counts) / sizeof(long);

// The first call maps memory and makes streams, so the second is counted.
Counts count(const std::function<void()> &operation) {
  long sums[kCounterCount];
  operation();
  MPI_Barrier(MPI_COMM_WORLD);
  for (int i = 0; i < kCounterCount; i++) sums[i] = -standin_count(kCounters[i]);
  MPI_Barrier(MPI_COMM_WORLD);
  operation();
  MPI_Barrier(MPI_COMM_WORLD);
  for (int i = 0; i < kCounterCount; i++) sums[i] += standin_count(kCounters[i]);
  MPI_Allreduce(MPI_IN_PLACE, sums, kCounterCount, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
  Counts counts;
  std::memcpy(&counts, sums, sizeof counts);
  return counts;
}

#define EXPECT_COUNT(found, wanted) \
  if (on_standin()) EXPECT_EQ(found, wanted)

class Cost : public Gpu {
 protected:
  static constexpr int kLong = kMiB / 4, kRoom = 4 * kMiB;

  static size_t arena_ints() {
    const char *gib = std::getenv("TEST_ARENA_GIB");
    return gib != nullptr ? std::stoul(gib) * 1024 * kMiB : 2 * kRoom;
  }

  void SetUp() override {
    Gpu::SetUp();
    arena_ = std::make_unique<Buffer>(From::device, arena_ints());
    out_ = arena_->data();
    in_ = out_ + kRoom;
    ASSERT_OK(MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node_));
  }
  // The next large arena fits only once the peers have unmapped this one.
  void TearDown() override {
    size_t free_with_arena = free_device_bytes();
    arena_.reset();
    EXPECT_TRUE(!on_standin() || eventually([&] {
      return free_device_bytes() >= free_with_arena + arena_ints() * sizeof(int);
    }));
    MPI_Comm_free(&node_);
  }

  static void write(int *to, const Ints &values) {
    ASSERT_CUDA(cuMemcpyHtoD(CUdeviceptr(to), values.data(), values.size() * sizeof(int)));
    ASSERT_CUDA(cuStreamSynchronize(nullptr));
  }
  static Ints read(const int *from, size_t count) {
    Ints values(count);
    EXPECT_CUDA(cuMemcpyDtoH(values.data(), CUdeviceptr(from), count * sizeof(int)));
    return values;
  }

  // One message from rank 0.
  Counts message(int receiver, int *out, int *in, int ints, Shape sent_shape = Shape::contiguous,
                 Shape received_shape = Shape::contiguous) {
    Type sent(sent_shape, ints), received(received_shape, ints);
    if (rank_ == 0) write(out, sent.element(7, -1));
    if (rank_ == receiver) write(in, Ints(2 * ints, -2));
    Counts counts = count([&] {
      if (rank_ == 0) MPI_Send(out, 1, sent, receiver, 0, MPI_COMM_WORLD);
      if (rank_ == receiver) MPI_Recv(in, 1, received, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    });
    EXPECT_TRUE(rank_ != receiver || read(in, 2 * ints) == received.element(7, -2));
    return counts;
  }

  // Whether the operation puts work into so many streams while the GPU finishes nothing.
  static bool fills_streams(long streams, const std::function<void(MPI_Request *)> &start) {
    MPI_Request request = MPI_REQUEST_NULL;
    standin_pause(true);
    start(&request);
    bool filled = !on_standin() || eventually([&] { return standin_count("busy streams") >= streams; });
    standin_pause(false);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return filled;
  }

  std::unique_ptr<Buffer> arena_;
  int *out_ = nullptr, *in_ = nullptr;
  MPI_Comm node_ = MPI_COMM_NULL;
};

// These run with GDRCopy, and with coherent managed memory.
using CpuAccess = Cost;

TEST_F(CpuAccess, AShortMessageTakesNoGpuWork) {
  Buffer managed(From::managed, 4);
  for (int receiver : {1, size_ - 1}) {
    for (int *out : {out_, managed.data()}) {
      for (int *in : {in_, managed.data()}) {
        Counts counts = message(receiver, out, in, 2);
        EXPECT_COUNT(counts.gpu_operations() + counts.stream_waits(), 0);
      }
    }
  }
}

TEST_F(CpuAccess, AShortReductionTakesNoGpuWork) {
  write(out_, {1, rank_});
  Counts counts = count([&] {
    MPI_Allreduce(out_, in_, 2, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Reduce_local(out_, in_, 1, MPI_INT, MPI_SUM);
  });
  EXPECT_EQ(read(in_, 2), (Ints{size_ + 1, size_ * (size_ - 1) / 2}));
  EXPECT_COUNT(counts.gpu_operations() + counts.stream_waits(), 0);
}

TEST_F(CpuAccess, AShortOneSidedAccessTakesNoGpuWork) {
  const int next = (rank_ + 1) % size_, previous = (rank_ + size_ - 1) % size_;
  MPI_Win win = MPI_WIN_NULL;
  write(out_, {rank_, 1, 0, 0});
  write(in_, {0, 0, 0, rank_});
  ASSERT_OK(MPI_Win_create(in_, 4 * sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &win));
  ASSERT_OK(MPI_Win_fence(0, win));
  Counts counts = count([&] {
    MPI_Put(out_, 2, MPI_INT, next, 0, 2, MPI_INT, win);
    MPI_Accumulate(out_ + 1, 1, MPI_INT, next, 2, 1, MPI_INT, MPI_SUM, win);
    MPI_Get(out_ + 3, 1, MPI_INT, next, 3, 1, MPI_INT, win);
    MPI_Win_fence(0, win);
  });
  ASSERT_OK(MPI_Win_free(&win));
  EXPECT_EQ(read(in_, 3), (Ints{previous, 1, 2}));
  EXPECT_EQ(read(out_ + 3, 1), Ints{next});
  EXPECT_COUNT(counts.gpu_operations() + counts.stream_waits(), 0);
}

// The target waits in a barrier. Inside a node, the origin's GPU makes the accesses until the origin sees
// that.
TEST_F(CpuAccess, AShortAccessUnderALockTakesNoGpuWork) {
  auto gpu_work = [] {
    return standin_count("launches") + standin_count("copies") + standin_count("cuEventRecord");
  };
  MPI_Win win = MPI_WIN_NULL;
  write(out_, {4, 5, 0, 0});
  ASSERT_OK(MPI_Win_create(in_, 2 * sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &win));
  for (int target : {1, size_ - 1}) {
    long before = gpu_work();
    for (int tries = 0; rank_ == 0 && tries < 5000; tries++) {
      before = gpu_work();
      MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, win);
      MPI_Put(out_, 2, MPI_INT, target, 0, 2, MPI_INT, win);
      MPI_Win_flush(target, win);
      MPI_Get(out_ + 2, 2, MPI_INT, target, 0, 2, MPI_INT, win);
      MPI_Win_unlock(target, win);
      if (gpu_work() == before) break;
      usleep(1000);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    EXPECT_EQ(gpu_work(), before) << "target " << target;
    EXPECT_TRUE(rank_ != 0 || read(out_ + 2, 2) == (Ints{4, 5}));
  }
  ASSERT_OK(MPI_Win_free(&win));
}

// There are more allocations than the CPU keeps mapped, and later rounds reuse the addresses of earlier ones.
TEST_F(CpuAccess, MappingsAreBoundedAndEndWithTheirMemory) {
  ASSERT_TRUE(eventually([] { return standin_count("pins") == 0; }));
  for (int round = 0; round < 3; round++) {
    std::deque<Buffer> buffers;
    for (int i = 0; i < 300; i++) {
      int value = 1000 * round + i, back = 0;
      int *data = buffers.emplace_back(From::device, 1).data();
      MPI_Sendrecv(&value, 1, MPI_INT, 0, 0, data, 1, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
      MPI_Sendrecv(data, 1, MPI_INT, 0, 0, &back, 1, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
      EXPECT_EQ(buffers.back().get(), Ints{value});
      EXPECT_EQ(back, value);
    }
    EXPECT_COUNT(standin_count("pins"), 128);
  }
  EXPECT_TRUE(eventually([] { return standin_count("pins") == 0; }));
}

TEST_F(CpuAccess, TheGpuCopiesWhatGdrcopyRefuses) {
  for (const char *call : {"gdr_pin_buffer", "gdr_map"}) {
    Buffer fresh(From::device, 4);
    if (rank_ == 0) standin_fail(call, 1, ENOMEM);
    EXPECT_COUNT(message(size_ - 1, fresh.data(), in_, 2).gpu_operations(), 1);
  }
}

// These run without either.
using NoCpuAccess = Cost;

TEST_F(NoCpuAccess, AShortMessageTakesAtMostOneOperationOnEachSide) {
  for (int receiver : {1, size_ - 1}) EXPECT_LE(message(receiver, out_, in_, 2).gpu_operations(), 2);
}

TEST_F(Cost, ALongMessageInANodeIsOneCopy) {
  Counts counts = message(1, out_, in_, kLong);
  EXPECT_COUNT(counts.copies, 1);
  EXPECT_COUNT(counts.launches + counts.host_bytes + counts.waits, 0);
  EXPECT_COUNT(counts.peer_reads + counts.peer_writes, kLong * long{sizeof(int)});
}

TEST_F(Cost, ALongStridedMessageInANodeIsOneLaunch) {
  Counts counts = message(1, out_, in_, kLong / 4, Shape::vector, Shape::subarray);
  EXPECT_COUNT(counts.launches, 1);
  EXPECT_COUNT(counts.copies + counts.host_kernels + counts.waits, 0);
}

// In a stream of messages the link is the bottleneck, and it idles only between two copies. So pieces of 16
// MiB that overlap their second copies leave it nearly as busy as the direct path does.
TEST_F(Cost, PoolMemoryCrossesInPiecesThatOverlap) {
  const int piece = 16 * kMiB, ints = 2 * piece + kMiB;
  for (From from : {From::pool, From::chunks}) {
    Buffer data(from, rank_ < 2 ? ints : 1);
    auto start = [&](MPI_Request *request) {
      if (rank_ == 0) MPI_Isend(data.data(), ints, MPI_INT, 1, 0, MPI_COMM_WORLD, request);
      if (rank_ == 1) MPI_Irecv(data.data(), ints, MPI_INT, 0, 0, MPI_COMM_WORLD, request);
    };
    if (rank_ == 0) write(data.data() + ints - 2, {5, 6});
    MPI_Request request = MPI_REQUEST_NULL;
    Counts counts = count([&] {
      start(&request);
      MPI_Wait(&request, MPI_STATUS_IGNORE);
    });
    EXPECT_TRUE(rank_ != 1 || read(data.data() + ints - 2, 2) == (Ints{5, 6}));
    EXPECT_COUNT(counts.peer_writes, ints * long{sizeof(int)});
    EXPECT_COUNT(counts.gpu_operations(), 2 * 3);
    EXPECT_COUNT(counts.host_bytes + counts.host_kernels + counts.waits, 0);

    // With the receiver's GPU stopped, the sender can still fill both buffers.
    long written = standin_count("peer bytes written");
    standin_pause(rank_ == 1);
    start(&request);
    EXPECT_TRUE(!on_standin() || eventually([&] {
      return rank_ > 0 || standin_count("peer bytes written") - written == 2 * piece * long{sizeof(int)};
    }));
    standin_pause(false);
    ASSERT_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
  }
}

TEST_F(Cost, AnAlltoallInANodeUsesAllLinksAtOnce) {
  const int ranks = size_of(node_), rank = rank_in(node_), ints = kLong / 4;
  long blocks = ranks;
  ASSERT_OK(MPI_Allreduce(MPI_IN_PLACE, &blocks, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD));
  for (Shape shape : {Shape::contiguous, Shape::subarray}) {
    Type type(shape, ints);
    Ints given, want, ones(ranks, 1), places;
    std::vector<MPI_Datatype> types(ranks, type);
    for (int peer = 0; peer < ranks; peer++) {
      Ints sent = type.element(rank * ranks + peer, -1), received = type.element(peer * ranks + rank, -2);
      places.push_back(static_cast<int>(given.size() * sizeof(int)));
      given.insert(given.end(), sent.begin(), sent.end());
      want.insert(want.end(), received.begin(), received.end());
    }
    write(out_, given);
    write(in_, Ints(want.size(), -2));
    auto start = [&](MPI_Request *request) {
      if (shape == Shape::contiguous)
        MPI_Ialltoall(out_, 1, type, in_, 1, type, node_, request);
      else
        MPI_Ialltoallw(out_, ones.data(), places.data(), types.data(), in_, ones.data(), places.data(),
                       types.data(), node_, request);
    };
    Counts counts = count([&] {
      MPI_Request request = MPI_REQUEST_NULL;
      start(&request);
      MPI_Wait(&request, MPI_STATUS_IGNORE);
    });
    EXPECT_TRUE(read(in_, want.size()) == want);
    EXPECT_COUNT(counts.gpu_operations(), blocks);  // a rank's own included
    EXPECT_LE(counts.launches, shape == Shape::contiguous ? size_ : blocks);
    EXPECT_COUNT(counts.host_bytes + counts.host_kernels, 0);
    EXPECT_TRUE(fills_streams(ranks, start));
  }
}

// These run between two nodes, with a UCX that has CUDA support and RDMA.
using GpuDirect = Cost;

TEST_F(GpuDirect, LongMessagesAvoidTheHostInAnyLayout) {
  const int ints = kMiB + kLong;
  for (Shape sent : {Shape::contiguous, Shape::vector}) {
    for (Shape received : {Shape::contiguous, Shape::subarray}) {
      Counts counts = message(size_ - 1, out_, in_, ints, sent, received);
      EXPECT_COUNT(counts.network_bytes,
                   2 * ints * long{sizeof(int)});  // read by one card, written by the other
      EXPECT_LE(counts.gpu_operations(),
                3 * ((sent != Shape::contiguous) + (received != Shape::contiguous)));  // 3 pieces
      EXPECT_COUNT(counts.host_bytes + counts.host_kernels, 0);
    }
  }
}

TEST_F(GpuDirect, PutsAndGetsGoFromGpuToGpu) {
  const int other = size_ - 1 - rank_;
  MPI_Win win = MPI_WIN_NULL;
  write(out_, Ints(kLong, rank_));
  ASSERT_OK(MPI_Win_create(in_, kLong * sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &win));
  ASSERT_OK(MPI_Win_lock_all(0, win));
  ASSERT_CUDA(cuCtxSetCurrent(nullptr));
  Counts counts = count([&] {
    MPI_Put(out_, kLong, MPI_INT, other, 0, kLong, MPI_INT, win);
    MPI_Win_flush(other, win);
    MPI_Get(out_ + kLong, kLong, MPI_INT, other, 0, kLong, MPI_INT, win);
    MPI_Win_flush(other, win);
  });
  ASSERT_OK(MPI_Win_unlock_all(win));
  ASSERT_OK(MPI_Win_free(&win));
  ASSERT_CUDA(use_device(home_device()));
  EXPECT_TRUE(read(in_, kLong) == Ints(kLong, other));
  EXPECT_TRUE(read(out_ + kLong, kLong) == Ints(kLong, rank_));
  EXPECT_COUNT(counts.network_bytes, 2L * size_ * kLong * long{sizeof(int)});  // at the origins alone
  EXPECT_COUNT(counts.gpu_operations(), 0);
}

// More of them than may run at once, and each with a last piece that is too short for the network card.
TEST_F(GpuDirect, ManyPackedMessagesWithShortTailsEnd) {
  const int ints = kMiB / 2 + 1200, messages = 20, other = size_ - 1 - rank_;
  Type type(Shape::vector, ints);
  Buffer out(From::device, type.element(rank_, -1));
  std::deque<Buffer> ins;
  std::vector<MPI_Request> requests;
  for (int i = 0; i < messages; i++) {
    int *in = ins.emplace_back(From::device, Ints(2 * ints, -2)).data();
    MPI_Irecv(in, 1, type, other, i, MPI_COMM_WORLD, &requests.emplace_back());
    MPI_Isend(out.data(), 1, type, other, i, MPI_COMM_WORLD, &requests.emplace_back());
  }
  ASSERT_OK(MPI_Waitall(2 * messages, requests.data(), MPI_STATUSES_IGNORE));
  for (const Buffer &in : ins) EXPECT_TRUE(in.get() == type.element(other, -2));
}

// It needs a fresh process. The thread has no context, and the stream waits during UCX's first message.
TEST_F(GpuDirect, AStreamOrderedMessageAvoidsTheHost) {
  const int other = size_ - 1 - rank_;
  StreamComm queued;
  write(out_, Ints(kLong, rank_));
  long before = standin_count("network device bytes");
  MPI_Request request = MPI_REQUEST_NULL;
  ASSERT_CUDA(cuCtxSetCurrent(nullptr));
  ASSERT_OK(MPIX_Irecv_enqueue(in_, kLong, MPI_INT, other, 0, queued.comm, &request));
  ASSERT_OK(MPIX_Send_enqueue(out_, kLong, MPI_INT, other, 0, queued.comm));
  ASSERT_OK(MPIX_Wait_enqueue(&request, MPI_STATUS_IGNORE));
  ASSERT_CUDA(use_device(home_device()));
  ASSERT_CUDA(cuStreamSynchronize(queued.cuda));
  EXPECT_TRUE(read(in_, kLong) == Ints(kLong, other));
  EXPECT_COUNT(standin_count("network device bytes") - before, 2 * kLong * long{sizeof(int)});
}

// These run on two equal nodes, where each rank has a card that reaches its GPU.
using Cards = Cost;

TEST_F(Cards, LongCollectivesSpreadOverThemAndAvoidTheHost) {
  const int ints = kRoom, block = ints / size_, cards = size_of(node_);
  const long bytes = ints * long{sizeof(int)};
  const MPI_Comm world = MPI_COMM_WORLD;  // NOLINT(misc-misplaced-const)
  const struct {
    const char *name;
    long crossing;   // both directions together
    int operations;  // of each GPU
    int result;
    std::function<void()> run;
  } cases[] = {
      {"allgather", bytes, 2 * cards - 1, 1,
       [&] { MPI_Allgather(out_, block, MPI_INT, in_, block, MPI_INT, world); }},
      {"allreduce", 2 * bytes, cards + 1, size_,
       [&] { MPI_Allreduce(out_, in_, ints, MPI_INT, MPI_SUM, world); }},
      {"broadcast", bytes, cards, size_, [&] { MPI_Bcast(in_, ints, MPI_INT, 1, world); }},
  };
  write(out_, Ints(ints, 1));
  for (const auto &c : cases) {
    long own_card = -standin_count("network device bytes");
    Counts counts = count(c.run);
    own_card = (own_card + standin_count("network device bytes")) / 2;  // it has run twice
    EXPECT_TRUE(read(in_, ints) == Ints(ints, c.result)) << c.name;
    EXPECT_COUNT(counts.network_bytes, 2 * c.crossing) << c.name;
    EXPECT_COUNT(counts.peer_reads + counts.peer_writes, 2 * bytes * (cards - 1)) << c.name;
    EXPECT_LE(counts.gpu_operations(), size_ * c.operations) << c.name;
    EXPECT_LE(counts.events, size_ * c.operations) << c.name;
    EXPECT_LE(own_card, c.crossing / cards * 11 / 10) << c.name;
    EXPECT_COUNT(counts.host_bytes + counts.host_kernels + counts.waits, 0) << c.name;
  }
}

// These run with a PCIe host bridge between the first two GPUs, and no NVLink.
using HostBridge = Cost;

TEST_F(HostBridge, MessagesCrossAsContiguousWrites) {
  Buffer pooled(From::pool, 2 * kLong);
  for (Shape shape : {Shape::contiguous, Shape::vector}) {
    // The pool's memory cannot be pulled, even from a sender that has lost its core for a while.
    Counts counts = message(1, pooled.data(), in_, kLong, Shape::contiguous, shape);
    EXPECT_COUNT(counts.peer_writes, kLong * long{sizeof(int)});
    EXPECT_COUNT(counts.peer_kernels + counts.host_bytes, 0);
  }
  Counts counts = message(1, out_, in_, kLong, Shape::contiguous, Shape::vector);
  EXPECT_COUNT(counts.peer_writes, kLong * long{sizeof(int)});
  EXPECT_COUNT(counts.peer_reads + counts.peer_kernels, 0);
}

TEST_F(HostBridge, NoKernelReadsAcrossItInAReduction) {
  write(out_, Ints(kLong, 1));
  Counts counts = count([&] { MPI_Allreduce(out_, in_, kLong, MPI_INT, MPI_SUM, MPI_COMM_WORLD); });
  EXPECT_TRUE(read(in_, kLong) == Ints(kLong, size_));
  EXPECT_COUNT(counts.peer_kernels, 0);
}

}  // namespace
