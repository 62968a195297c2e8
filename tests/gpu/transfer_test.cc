// Device messages: ordering, allocators, the IPC cache, launches and failures.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <deque>

#include "tests/gpu/buffer.h"

namespace {

int exchange(const void *out, void *in, int count, MPI_Datatype type, int partner) {
  return MPI_Sendrecv(out, count, type, partner, 0, in, count, type, partner, 0, MPI_COMM_WORLD,
                      MPI_STATUS_IGNORE);
}

bool all_are(const Ints &values, int want) {
  return std::all_of(values.begin(), values.end(), [&](int value) { return value == want; });
}

TEST_F(Gpu, MessagesCrossAllocatorsAndShapes) {
  const From sources[] = {From::host,  From::pinned, From::device, From::other_gpu,
                          From::block, From::pool,   From::chunks, From::managed};
  const int counts[] = {2, 1000, 20000};
  int turn = 0;
  for (From out_from : sources) {
    for (From in_from : sources) {
      for (int count : counts) {
        turn++;
        Type out_type(Shape(turn % 4), count), in_type(Shape(turn / 5 % 4), count);
        Buffer out(out_from, out_type.element(rank_ * count, -1)), in(in_from, Ints(2 * count, -2));
        ASSERT_OK(MPI_Sendrecv(out.data(), 1, out_type, partner_, 0, in.data(), 1, in_type, partner_, 0,
                               MPI_COMM_WORLD, MPI_STATUS_IGNORE));
        ASSERT_TRUE(in.get() == in_type.element(partner_ * count, -2))
            << int(out_from) << " to " << int(in_from) << ", turn " << turn;
      }
    }
  }
}

TEST_F(Gpu, MessagesToSelfCrossGpusAndShapes) {
  const int count = 140000;
  for (From in_from : {From::host, From::device, From::other_gpu, From::managed}) {
    for (Shape shape : {Shape::contiguous, Shape::vector}) {
      Type type(shape, count);
      Buffer out(From::device, type.element(5, -1)), in(in_from, Ints(2 * count, -2));
      ASSERT_OK(exchange(out.data(), in.data(), 1, type, rank_));
      ASSERT_TRUE(in.get() == type.element(5, -2)) << int(in_from);
    }
  }
}

TEST_F(Gpu, BytesKeepAnyAlignment) {
  Buffer out(From::device, counting(100, 0x01020304)), in(From::device, 100);
  Ints sent = out.get();
  for (int offset = 0; offset < 17; offset++) {
    Ints want(100, -1);
    in.set(want);
    int bytes = 160 + offset * 2;
    std::memcpy(reinterpret_cast<char *>(want.data()) + 3 * offset,
                reinterpret_cast<char *>(sent.data()) + offset, bytes);
    ASSERT_OK(exchange(reinterpret_cast<char *>(out.data()) + offset,
                       reinterpret_cast<char *>(in.data()) + 3 * offset, bytes, MPI_BYTE, partner_));
    ASSERT_EQ(in.get(), want);
  }
}

TEST_F(Gpu, AbsoluteAddressesSpanAllocations) {
  Buffer first(From::device, counting(8, rank_)), second(From::device, counting(8, rank_ + 8)),
      in(From::device, 16);
  MPI_Aint places[2];
  MPI_Get_address(first.data(), &places[0]);
  MPI_Get_address(second.data(), &places[1]);
  MPI_Datatype both;
  MPI_Type_create_hindexed_block(2, 8, places, MPI_INT, &both);
  MPI_Type_commit(&both);
  ASSERT_OK(MPI_Sendrecv(MPI_BOTTOM, 1, both, partner_, 0, in.data(), 16, MPI_INT, partner_, 0,
                         MPI_COMM_WORLD, MPI_STATUS_IGNORE));
  MPI_Type_free(&both);
  EXPECT_EQ(in.get(), counting(16, partner_));
}

TEST_F(Gpu, TruncationWritesNoMore) {
  for (int count : {4, 100000}) {
    Buffer out(From::device, counting(2 * count, 0)), in(From::device, Ints(2 * count, -1));
    EXPECT_CLASS(MPI_Sendrecv(out.data(), 2 * count, MPI_INT, partner_, 0, in.data(), count, MPI_INT,
                              partner_, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE),
                 MPI_ERR_TRUNCATE);
    Ints got = in.get();
    EXPECT_TRUE(all_are(Ints(got.begin() + count, got.end()), -1));
  }
}

TEST_F(Gpu, ShortSendsEndWithoutTheirReceives) {
  Buffer out(From::device, counting(1024, rank_)), in(From::device, 1024);
  for (int peer : {partner_, rank_}) {
    ASSERT_OK(MPI_Send(out.data(), 1024, MPI_INT, peer, 0, MPI_COMM_WORLD));
    ASSERT_OK(MPI_Recv(in.data(), 1024, MPI_INT, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    EXPECT_EQ(in.get(), counting(1024, peer));
  }
}

// The sender's kernel is still running at the send, and the receiver's at the receive. The sender overwrites
// at once, and the receiver reads at once, from a stream that waits for nothing.
TEST_F(Gpu, CallsFollowQueuedKernels) {
  CUstream blocking, lone;
  ASSERT_CUDA(cuStreamCreate(&blocking, CU_STREAM_DEFAULT));
  ASSERT_CUDA(cuStreamCreate(&lone, CU_STREAM_NON_BLOCKING));
  for (int count : {2, kMiB}) {
    Buffer data(From::device, count), seen(From::pinned, count);
    for (int round = 0; round < 24 && partner_ != rank_; round++) {
      CUstream stream = round % 3 == 0 ? nullptr : round % 3 == 1 ? blocking : lone;
      bool sends = (rank_ + round / 6) % 2 == 0, slow = sends == (round % 2 == 0);
      ASSERT_CUDA(slow_fill(stream, data.data(), count, sends ? round : -1, slow ? 3000 : 0));
      ASSERT_CUDA(stream == lone ? cuStreamSynchronize(lone) : CUDA_SUCCESS);
      if (sends) {
        ASSERT_OK(MPI_Send(data.data(), count, MPI_INT, partner_, 0, MPI_COMM_WORLD));
        ASSERT_CUDA(slow_fill(lone, data.data(), count, -2, 0));
      } else {
        ASSERT_OK(MPI_Recv(data.data(), count, MPI_INT, partner_, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
        ASSERT_CUDA(
            cuMemcpyAsync(CUdeviceptr(seen.data()), CUdeviceptr(data.data()), count * sizeof(int), lone));
      }
      ASSERT_CUDA(cuCtxSynchronize());
      ASSERT_TRUE(sends || (all_are(seen.get(), round) && all_are(data.get(), round))) << "round " << round;
    }
  }
  ASSERT_CUDA(cuStreamDestroy(blocking));
  ASSERT_CUDA(cuStreamDestroy(lone));
}

// They are so many that some requests lie in memory that has never named a peer.
TEST_F(Gpu, ReceivesThatWaitForTheirStreamCanBeCancelledTwice) {
  if (!kernels_may_wait()) GTEST_SKIP() << "needs HALYARD_GPU_WAITING_KERNELS=yes";
  Buffer in(From::device, 1), latch(From::pinned, Ints{0});
  std::vector<MPI_Request> requests(500);
  std::vector<MPI_Status> statuses(requests.size());
  ASSERT_CUDA(cuStreamWaitValue32(nullptr, CUdeviceptr(latch.data()), 1, CU_STREAM_WAIT_VALUE_EQ));
  for (MPI_Request &request : requests) {
    ASSERT_OK(MPI_Irecv(in.data(), 1, MPI_INT, partner_, 9, MPI_COMM_WORLD, &request));
    ASSERT_OK(MPI_Cancel(&request));
    ASSERT_OK(MPI_Cancel(&request));
  }
  __atomic_store_n(latch.data(), 1, __ATOMIC_RELEASE);
  ASSERT_OK(MPI_Waitall(static_cast<int>(requests.size()), requests.data(), statuses.data()));
  for (const MPI_Status &status : statuses) {
    int cancelled = 0;
    ASSERT_OK(MPI_Test_cancelled(&status, &cancelled));
    ASSERT_TRUE(cancelled);
  }
}

TEST_F(Gpu, CollectivesFollowQueuedKernels) {
  for (int count : {2, 20000}) {
    Buffer data(From::device, Ints(count, 0));
    ASSERT_CUDA(slow_fill(nullptr, data.data(), count, 1, 5000));
    ASSERT_OK(MPI_Allreduce(MPI_IN_PLACE, data.data(), count, MPI_INT, MPI_SUM, MPI_COMM_WORLD));
    EXPECT_TRUE(all_are(data.get(), size_));
  }
}

// The default stream is held until the messages have arrived.
TEST_F(Gpu, AHintDropsTheWaitForTheDefaultStream) {
  if (!kernels_may_wait()) GTEST_SKIP() << "needs HALYARD_GPU_WAITING_KERNELS=yes";
  MPI_Info info;
  MPI_Comm comm;
  MPI_Info_create(&info);
  MPI_Info_set(info, "halyard_assert_gpu_synchronized", "true");
  ASSERT_OK(MPI_Comm_dup_with_info(MPI_COMM_WORLD, info, &comm));
  MPI_Info_free(&info);
  Buffer out(From::device, counting(9, rank_)), in(From::device, 9), sum(From::device, 1),
      latch(From::pinned, Ints{0});
  ASSERT_OK(MPI_Reduce_local(out.data(), in.data(), 1, MPI_INT, MPI_SUM));  // loads the kernels
  ASSERT_CUDA(cuStreamWaitValue32(nullptr, CUdeviceptr(latch.data()), 1, CU_STREAM_WAIT_VALUE_EQ));
  ASSERT_OK(MPI_Sendrecv(out.data(), 9, MPI_INT, partner_, 0, in.data(), 9, MPI_INT, partner_, 0, comm,
                         MPI_STATUS_IGNORE));
  ASSERT_OK(MPI_Allreduce(out.data(), sum.data(), 1, MPI_INT, MPI_MAX, comm));
  __atomic_store_n(latch.data(), 1, __ATOMIC_RELEASE);
  EXPECT_EQ(in.get(), counting(9, partner_));
  EXPECT_EQ(sum.get(), Ints{size_ - 1});
  MPI_Comm_free(&comm);
}

TEST_F(Gpu, AReusedAddressGivesItsNewContents) {
  int round = 0;
  for (int count : {kMiB, kMiB, 2 * kMiB, kMiB / 2, 100, 100, kMiB}) {
    round++;
    Buffer out(From::device, Ints(count, round)), in(From::device, Ints(count, -1));
    ASSERT_OK(exchange(out.data(), in.data(), count, MPI_INT, partner_));
    ASSERT_TRUE(all_are(in.get(), round)) << "round " << round;
  }
}

TEST_F(Gpu, ARepeatedCollectiveSeesItsAddressMoveToTheDevice) {
  Buffer data(From::chunks, 1);
  auto address = reinterpret_cast<CUdeviceptr>(data.data());
  auto sum = [&] { return MPI_Allreduce(MPI_IN_PLACE, data.data(), 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD); };
  auto cover = [&](int access) {
    return mmap(data.data(), kChunkBytes, access, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  };
  ASSERT_CUDA(cuMemUnmap(address, kChunkBytes));
  ASSERT_EQ(cover(PROT_READ | PROT_WRITE), data.data());
  for (int round = 0; round < 5; round++) {
    *data.data() = round;
    ASSERT_OK(sum());
    EXPECT_EQ(*data.data(), round * size_);
  }
  ASSERT_EQ(cover(PROT_NONE), data.data());
  map_chunk(address);
  data.set({7});
  ASSERT_OK(sum());
  EXPECT_EQ(data.get(), Ints{7 * size_});
}

TEST_F(Gpu, ManyAllocationsAreInFlightAtOnce) {
  const int allocations = 10, slices = 8;
  for (int count : {512, kMiB / 8}) {
    std::deque<Buffer> buffers;
    std::vector<MPI_Request> requests;
    for (int a = 0; a < allocations; a++)
      buffers.emplace_back(From::device, counting(2 * slices * count, 1000 * a + rank_));
    for (int slice = 0; slice < slices; slice++) {
      for (Buffer &buffer : buffers) {
        int *out = buffer.data() + slice * count, *in = out + slices * count;
        ASSERT_OK(MPI_Isend(out, count, MPI_INT, partner_, 0, MPI_COMM_WORLD, &requests.emplace_back()));
        ASSERT_OK(MPI_Irecv(in, count, MPI_INT, partner_, 0, MPI_COMM_WORLD, &requests.emplace_back()));
      }
    }
    ASSERT_OK(MPI_Waitall(requests.size(), requests.data(), MPI_STATUSES_IGNORE));
    for (int a = 0; a < allocations; a++) {
      Ints want = counting(slices * count, 1000 * a + rank_),
           theirs = counting(slices * count, 1000 * a + partner_);
      want.insert(want.end(), theirs.begin(), theirs.end());
      ASSERT_TRUE(buffers[a].get() == want) << "allocation " << a;
    }
  }
}

TEST_F(Gpu, LongMessagesLeaveAllocatorsThatCannotBeShared) {
  const int count = 40 * kMiB;
  if (rank_ > 1) return;
  Variable carried("halyard_cuda_ipc_operations");
  Buffer data(rank_ == 0 ? From::pool : From::chunks, counting(count, rank_));
  if (rank_ == 0) {
    ASSERT_OK(MPI_Send(data.data(), count, MPI_INT, 1, 0, MPI_COMM_WORLD));
    return;
  }
  ASSERT_OK(MPI_Recv(data.data(), count, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
  EXPECT_TRUE(data.get() == counting(count, 0));
  EXPECT_TRUE(!counts_ipc() || carried.value() == 1);
}

TEST_F(Gpu, CallsKeepTheCallersContext) {
  Buffer out(From::device, counting(5000, rank_)), in(From::other_gpu, 5000);
  CUcontext contexts[3] = {}, after = nullptr;
  for (int i = 1; i < 3; i++) {
    ASSERT_CUDA(use_device(i));
    ASSERT_CUDA(cuCtxGetCurrent(&contexts[i]));
  }
  for (CUcontext context : contexts) {
    in.set(Ints(5000, -1));
    ASSERT_CUDA(cuCtxSetCurrent(context));
    ASSERT_OK(exchange(out.data(), in.data(), 5000, MPI_INT, partner_));
    ASSERT_CUDA(cuCtxGetCurrent(&after));
    EXPECT_EQ(after, context);
    EXPECT_EQ(in.get(), counting(5000, partner_));
  }
}

TEST_F(Gpu, AStridedMessageIsOneLaunch) {
  const int count = 200000;
  for (Shape shape : {Shape::vector, Shape::subarray, Shape::indexed}) {
    Type type(shape, count);
    Buffer out(From::device, type.element(rank_, -1)), in(From::device, Ints(2 * count, -2));
    ASSERT_OK(exchange(out.data(), in.data(), 1, type, partner_));  // uploads the layout
    in.set(Ints(2 * count, -2));
    long work = -standin_count("launches") - standin_count("copies"), total = 0;
    ASSERT_OK(exchange(out.data(), in.data(), 1, type, partner_));
    work += standin_count("launches") + standin_count("copies");
    EXPECT_TRUE(in.get() == type.element(partner_, -2));
    MPI_Allreduce(&work, &total, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    // A layout that is too long for a packet is packed by one side and unpacked by the other. The allowance
    // is for a layout's upload by a rank that did not make the first copy.
    int launches = shape == Shape::indexed ? 2 : 1;
    EXPECT_LE(total, size_ * (counts_ipc() ? launches + 1 : 16));
  }
}

TEST_F(Gpu, ShortMessagesShareLaunches) {
  if (!counts_ipc()) return;
  const int messages = 256;
  Buffer out(From::device, counting(messages, 0)), in(From::device, messages);
  std::vector<MPI_Request> requests(2 * messages);
  long launches = -standin_count("launches"), total = 0;
  for (int i = 0; i < messages; i++)
    MPI_Isend(out.data() + i, 1, MPI_INT, partner_, i, MPI_COMM_WORLD, &requests[i]);
  MPI_Barrier(MPI_COMM_WORLD);
  for (int i = 0; i < messages; i++)
    MPI_Irecv(in.data() + i, 1, MPI_INT, partner_, i, MPI_COMM_WORLD, &requests[messages + i]);
  ASSERT_OK(MPI_Waitall(2 * messages, requests.data(), MPI_STATUSES_IGNORE));
  launches += standin_count("launches");
  EXPECT_EQ(in.get(), counting(messages, 0));
  MPI_Allreduce(&launches, &total, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
  EXPECT_LE(total, size_ * messages / 2);
}

// The sender, which would make the copy, stays outside MPI until it hears that the message has arrived. A
// round may need it all the same, while an earlier test's mapping of these addresses is being closed.
TEST_F(Gpu, ATransferDoesNotWaitForARankOutsideMpi) {
  if (!counts_ipc()) return;
  Buffer data(From::device, Ints(1000, rank_));
  static std::atomic<bool> arrived;
  std::signal(SIGUSR1, [](int) { arrived = true; });
  int sender = getpid(), unaided = 0;
  MPI_Bcast(&sender, 1, MPI_INT, 0, MPI_COMM_WORLD);
  for (int round = 0; round < 10 && !unaided; round++) {
    if (rank_ == 0) {
      MPI_Request request;
      arrived = false;
      ASSERT_OK(MPI_Isend(data.data(), 1000, MPI_INT, 1, 0, MPI_COMM_WORLD, &request));
      for (int nap = 0; nap < 1000 && !arrived; nap++) usleep(1000);
      unaided = arrived;
      ASSERT_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    } else if (rank_ == 1) {
      ASSERT_OK(MPI_Recv(data.data(), 1000, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
      kill(sender, SIGUSR1);
      EXPECT_TRUE(all_are(data.get(), 0));
    }
    MPI_Allreduce(MPI_IN_PLACE, &unaided, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
  }
  EXPECT_TRUE(unaided);
}

TEST_F(Gpu, AFailureNamesTheCallAndTheCause) {
  if (!on_standin()) return;
  Buffer in(From::device, Ints(800, 1)), inout(From::device, Ints(800, 2));
  standin_fail("cuLaunchKernel", 1, CUDA_ERROR_INVALID_VALUE);
  std::string text = error_text(MPI_Reduce_local(in.data(), inout.data(), 800, MPI_INT, MPI_SUM));
  EXPECT_NE(text.find("cuLaunchKernel failed with CUDA_ERROR_INVALID_VALUE"), std::string::npos) << text;
  ASSERT_OK(MPI_Reduce_local(in.data(), inout.data(), 800, MPI_INT, MPI_SUM));
  EXPECT_EQ(inout.get(), Ints(800, 3));
}

// With all of the GPU taken, a message and a reduction that need room there go through the host.
TEST_F(Gpu, AFullDeviceNeverHangs) {
  if (!on_standin()) return;
  const int count = 5 * kMiB;
  Buffer out(From::pool, Ints(count, 1)), in(From::pool, Ints(count, 0));
  MPI_Barrier(MPI_COMM_WORLD);
  std::vector<CUdeviceptr> hoard;
  for (size_t bytes = size_t{1} << 36; bytes >= 1 << 20;) {
    CUdeviceptr address = 0;
    if (cuMemAlloc(&address, bytes) == CUDA_SUCCESS)
      hoard.push_back(address);
    else
      bytes /= 2;
  }
  MPI_Barrier(MPI_COMM_WORLD);
  ASSERT_OK(exchange(out.data(), in.data(), count, MPI_INT, partner_));
  EXPECT_TRUE(all_are(in.get(), 1));
  ASSERT_OK(MPI_Allreduce(MPI_IN_PLACE, in.data(), count, MPI_INT, MPI_SUM, MPI_COMM_WORLD));
  EXPECT_TRUE(all_are(in.get(), size_));
  MPI_Barrier(MPI_COMM_WORLD);
  for (CUdeviceptr address : hoard) ASSERT_CUDA(cuMemFree(address));
}

}  // namespace
