// The stream-ordered calls, directly and in graphs.
#include "tests/gpu/stream_comm.h"

namespace {

class Stream : public Gpu, public testing::WithParamInterface<unsigned> {
 protected:
  void SetUp() override {
    Gpu::SetUp();
    ASSERT_CUDA(cuStreamCreate(&cuda_, GetParam()));
    Buffer warm(From::device, 1);
    ASSERT_CUDA(slow_fill(cuda_, warm.data(), 1, 0, 0));
    ASSERT_CUDA(cuStreamSynchronize(cuda_));
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "type", "cudaStream_t");
    ASSERT_OK(MPIX_Info_set_hex(info, "value", &cuda_, sizeof(CUstream)));
    ASSERT_OK(MPIX_Stream_create(info, &stream_));
    MPI_Info_free(&info);
    ASSERT_OK(MPIX_Stream_comm_create(MPI_COMM_WORLD, stream_, &comm_));
  }

  void TearDown() override {
    ASSERT_OK(MPI_Comm_free(&comm_));
    ASSERT_OK(MPIX_Stream_free(&stream_));
    EXPECT_EQ(stream_, MPIX_STREAM_NULL);
    ASSERT_CUDA(cuStreamDestroy(cuda_));
  }

  void copy(int *to, const int *from, size_t count) {
    EXPECT_CUDA(cuMemcpyAsync(CUdeviceptr(to), CUdeviceptr(from), count * sizeof(int), cuda_));
  }

  CUstream cuda_ = nullptr;
  MPIX_Stream stream_ = MPIX_STREAM_NULL;
  MPI_Comm comm_ = MPI_COMM_NULL;
  int next_ = (rank_ + 1) % size_, previous_ = (rank_ + size_ - 1) % size_;
};

INSTANTIATE_TEST_SUITE_P(Flags, Stream, testing::Values(CU_STREAM_DEFAULT, CU_STREAM_NON_BLOCKING));

// Every round is queued behind a latch, so the host cannot have waited for any of them.
TEST_P(Stream, MessagesRunBetweenKernelsWithoutTheHost) {
  if (!kernels_may_wait()) GTEST_SKIP() << "needs HALYARD_GPU_WAITING_KERNELS=yes";
  const int rounds = 8;
  for (int count : {2, 100000}) {
    Buffer data(From::device, count), kept(From::device, Ints(rounds * count, -1)),
        latch(From::pinned, Ints{0});
    MPI_Status statuses[rounds];
    Ints want;
    ASSERT_CUDA(cuStreamWaitValue32(cuda_, CUdeviceptr(latch.data()), 1, CU_STREAM_WAIT_VALUE_EQ));
    for (int round = 0; round < rounds && partner_ != rank_; round++) {
      bool sends = (rank_ + round) % 2 == 0;
      ASSERT_CUDA(
          slow_fill(cuda_, data.data(), count, sends ? round : -2, round % 3 == rank_ % 2 ? 2000 : 0));
      ASSERT_OK(sends ? MPIX_Send_enqueue(data.data(), count, MPI_INT, partner_, round, comm_)
                      : MPIX_Recv_enqueue(data.data(), count, MPI_INT, partner_, MPI_ANY_TAG, comm_,
                                          &statuses[round]));
      copy(kept.data() + round * count, data.data(), count);
      want.insert(want.end(), count, round);
    }
    __atomic_store_n(latch.data(), 1, __ATOMIC_RELEASE);
    ASSERT_CUDA(cuStreamSynchronize(cuda_));
    if (partner_ == rank_) continue;
    EXPECT_TRUE(kept.get() == want);
    EXPECT_EQ(statuses[1 - rank_ % 2].MPI_TAG, 1 - rank_ % 2);
  }
}

TEST_P(Stream, MessagesKeepTheirOrder) {
  const int messages = 300;
  Buffer out(From::device, counting(messages, 0)), in(From::device, messages);
  std::vector<MPI_Request> requests(2 * messages);
  for (int i = 0; i < messages; i++) {
    ASSERT_OK(MPIX_Isend_enqueue(out.data() + i, 1, MPI_INT, next_, 0, comm_, &requests[2 * i]));
    ASSERT_OK(MPIX_Irecv_enqueue(in.data() + i, 1, MPI_INT, previous_, 0, comm_, &requests[2 * i + 1]));
  }
  ASSERT_OK(MPIX_Wait_enqueue(&requests[1], MPI_STATUS_IGNORE));
  ASSERT_OK(MPIX_Waitall_enqueue(messages, requests.data(), MPI_STATUSES_IGNORE));
  EXPECT_EQ(requests[0], MPI_REQUEST_NULL);
  // The host may wait for queued requests too.
  ASSERT_OK(MPI_Waitall(messages, &requests[messages], MPI_STATUSES_IGNORE));
  ASSERT_CUDA(cuStreamSynchronize(cuda_));
  EXPECT_EQ(in.get(), counting(messages, 0));
}

TEST_P(Stream, CollectivesAndPersistentRequests) {
  const int count = 6000;
  Buffer data(From::device, count), sum(From::device, count), spread(From::device, size_),
      kept(From::device, 3);
  Ints ones(size_, 1), starts(size_, 0), places = counting(size_, 0);
  for (int &place : places) place *= sizeof(int);
  std::vector<MPI_Datatype> types(size_, MPI_INT);
  MPI_Request bcast;
  ASSERT_OK(MPI_Bcast_init(sum.data(), count, MPI_INT, 0, comm_, MPI_INFO_NULL, &bcast));

  ASSERT_CUDA(slow_fill(cuda_, data.data(), count, rank_ + 1, 3000));
  ASSERT_OK(MPIX_Allreduce_enqueue(data.data(), sum.data(), count, MPI_INT, MPI_SUM, comm_));
  copy(kept.data(), sum.data() + count - 1, 1);
  ASSERT_OK(MPIX_Alltoallw_enqueue(data.data(), ones.data(), starts.data(), types.data(), spread.data(),
                                   ones.data(), places.data(), types.data(), comm_));
  for (int round = 1; round < 3; round++) {
    ASSERT_CUDA(slow_fill(cuda_, sum.data(), count, rank_ == 0 ? -round : 0, 1000));
    ASSERT_OK(MPIX_Start_enqueue(&bcast));
    ASSERT_OK(MPIX_Wait_enqueue(&bcast, MPI_STATUS_IGNORE));
    copy(kept.data() + round, sum.data(), 1);
  }
  ASSERT_CUDA(cuStreamSynchronize(cuda_));
  EXPECT_EQ(kept.get(), (Ints{size_ * (size_ + 1) / 2, -1, -2}));
  EXPECT_EQ(spread.get(), counting(size_, 1));
  ASSERT_OK(MPI_Request_free(&bcast));
}

// Each replay passes the data one rank on. The datatype is freed before the first.
TEST_P(Stream, AHaloExchangeReplaysFromAGraph) {
  const int count = 3000, replays = 10;
  Type model(Shape::subarray, count);
  Buffer edge(From::device, model.element(rank_, -1)), halo(From::device, Ints(2 * count, -1));
  Buffer total(From::device, Ints{1});
  CUgraphExec step = capture(cuda_, [&] {
    Type type(Shape::subarray, count);
    MPI_Request requests[2];
    ASSERT_OK(MPIX_Irecv_enqueue(halo.data(), 1, type, previous_, 0, comm_, &requests[0]));
    ASSERT_OK(MPIX_Isend_enqueue(edge.data(), 1, type, next_, 0, comm_, &requests[1]));
    ASSERT_OK(MPIX_Waitall_enqueue(2, requests, MPI_STATUSES_IGNORE));
    ASSERT_OK(MPIX_Allreduce_enqueue(MPI_IN_PLACE, total.data(), 1, MPI_INT, MPI_SUM, comm_));
    copy(edge.data(), halo.data(), 2 * count);
  });
  int want_total = 1;
  for (int i = 0; i < replays; i++, want_total *= size_) ASSERT_CUDA(cuGraphLaunch(step, cuda_));
  ASSERT_CUDA(cuStreamSynchronize(cuda_));
  EXPECT_TRUE(edge.get() == model.element((rank_ + replays * (size_ - 1)) % size_, -1));
  EXPECT_EQ(total.get(), Ints{want_total});
  ASSERT_CUDA(cuGraphExecDestroy(step));
}

// Neither the default stream, which waits for the queued receive, nor the capture may be disturbed.
TEST_P(Stream, OrdinaryCallsGoOnBesideQueuedOnes) {
  Buffer late(From::device, Ints{-1}), out(From::device, Ints{rank_}), in(From::device, Ints{-1});
  auto exchange = [&] {
    ASSERT_OK(MPI_Sendrecv(out.data(), 1, MPI_INT, next_, 0, in.data(), 1, MPI_INT, previous_, 0,
                           MPI_COMM_WORLD, MPI_STATUS_IGNORE));
  };
  ASSERT_OK(MPIX_Recv_enqueue(late.data(), 1, MPI_INT, previous_, 0, comm_, MPI_STATUS_IGNORE));
  exchange();
  ASSERT_OK(MPI_Send(in.data(), 1, MPI_INT, next_, 0, comm_));
  ASSERT_CUDA(cuStreamSynchronize(cuda_));
  EXPECT_EQ(late.get(), Ints{(rank_ + 2 * (size_ - 1)) % size_});
  ASSERT_CUDA(cuGraphExecDestroy(capture(cuda_, exchange)));
}

TEST_P(Stream, ALaterCallReturnsAQueuedFailure) {
  Buffer out(From::device, Ints{1, 2}), in(From::device, 1);
  MPI_Request request;
  MPI_Status status;
  ASSERT_OK(MPIX_Isend_enqueue(out.data(), 2, MPI_INT, next_, 0, comm_, &request));
  ASSERT_OK(MPIX_Recv_enqueue(in.data(), 1, MPI_INT, previous_, 0, comm_, &status));
  ASSERT_CUDA(cuStreamSynchronize(cuda_));
  EXPECT_CLASS(status.MPI_ERROR, MPI_ERR_TRUNCATE);
  EXPECT_CLASS(MPIX_Wait_enqueue(&request, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
  ASSERT_OK(MPIX_Wait_enqueue(&request, MPI_STATUS_IGNORE));
  ASSERT_CUDA(cuStreamSynchronize(cuda_));
}

TEST_P(Stream, BadArgumentsAreNamed) {
  int value = 0;
  MPI_Info info;
  MPIX_Stream other = MPIX_STREAM_NULL;
  MPI_Request request;
  EXPECT_CLASS(MPIX_Send_enqueue(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD), MPI_ERR_COMM);
  EXPECT_CLASS(MPIX_Send_enqueue(&value, 1, MPI_INT, size_, 0, comm_), MPI_ERR_RANK);
  EXPECT_CLASS(MPIX_Stream_free(&other), MPI_ERR_ARG);
  MPI_Irecv(&value, 1, MPI_INT, MPI_PROC_NULL, 0, comm_, &request);
  EXPECT_CLASS(MPIX_Start_enqueue(&request), MPI_ERR_REQUEST);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Info_create(&info);
  for (const char *type : {"hipStream_t", "cudaStream_t"}) {
    MPI_Info_set(info, "type", type);
    MPI_Info_set(info, "value", "12");
    EXPECT_CLASS(MPIX_Stream_create(info, &other), MPI_ERR_INFO_VALUE);
  }
  MPI_Info_free(&info);
  ASSERT_OK(MPIX_Comm_get_stream(comm_, 0, &other));
  EXPECT_EQ(other, stream_);
}

// It comes last, and leaves its graphs for MPI_Finalize to find.
TEST_P(Stream, AGraphMayOutliveMpi) {
  static CUgraphExec kept[2];
  static int value;
  value = 1;
  CUgraphExec &graph = kept[GetParam()];
  graph = capture(
      cuda_, [&] { ASSERT_OK(MPIX_Allreduce_enqueue(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, comm_)); });
  ASSERT_CUDA(cuGraphLaunch(graph, cuda_));
  ASSERT_CUDA(cuStreamSynchronize(cuda_));
  EXPECT_EQ(value, size_);
}

}  // namespace
