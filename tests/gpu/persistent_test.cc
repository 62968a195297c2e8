// Persistent requests in a stream and in graphs, matched once or anew each time.
#include <functional>

#include "tests/gpu/eventually.h"
#include "tests/gpu/queued.h"

namespace {

class Persistent : public Queued, public testing::WithParamInterface<bool> {
 protected:
  void SetUp() override {
    Queued::SetUp();
    match_once(comm_, GetParam());
  }
};
INSTANTIATE_TEST_SUITE_P(MatchOnce, Persistent, testing::Bool());

class Matched : public Queued {
 protected:
  void SetUp() override {
    Queued::SetUp();
    match_once(comm_);
  }
};
using Unmatched = Queued;

// Each round passes the data one rank on. The datatypes and the requests are freed while work is queued.
TEST_P(Persistent, MessagesTakeAnyDatatypeAndMemory) {
  const struct {
    From from, to;
    Shape sent, received;
    int count;
  } cases[] = {{From::device, From::device, Shape::subarray, Shape::subarray, 600},
               {From::pool, From::chunks, Shape::indexed, Shape::indexed, 1000},
               {From::block, From::managed, Shape::contiguous, Shape::contiguous, 7001},
               {From::pinned, From::device, Shape::vector, Shape::vector, 6},
               {From::device, From::pinned, Shape::vector, Shape::vector, 6}};
  for (const auto &c : cases) {
    Type model(c.sent, c.count);
    Buffer edge(c.from, model.element(rank_, -1)), halo(c.to, Ints(2 * c.count, -1));
    Buffer between(From::device, 2 * c.count);
    ASSERT_OK(MPI_Send_init(edge.data(), 1, Type(c.sent, c.count), next_, 3, comm_, add_request()));
    ASSERT_OK(MPI_Recv_init(halo.data(), 1, Type(c.received, c.count), previous_, 3, comm_, add_request()));
    ASSERT_OK(MPI_Recv_init(nullptr, 0, MPI_INT, MPI_PROC_NULL, 3, comm_, add_request()));
    auto round = [&] {
      start_all();
      wait_all();
      copy(between, halo);
      copy(edge, between);
    };
    replay(3, round);
    round();
    round();
    free_all();
    ASSERT_CUDA(cuStreamSynchronize(cuda_));
    EXPECT_TRUE(halo.get() == model.element(behind(5), -1)) << c.count;
  }
}

TEST_P(Persistent, AShortMessageLeavesTheRestOfItsReceive) {
  Buffer out(From::device, counting(5, rank_)), in(From::device, Ints(kMiB / 4, -1));
  MPI_Status statuses[2];
  ASSERT_OK(MPI_Recv_init(in.data(), in.size(), MPI_INT, previous_, 1, comm_, add_request()));
  ASSERT_OK(MPI_Ssend_init(out.data(), 5, MPI_INT, next_, 1, comm_, add_request()));
  start_all();
  ASSERT_OK(MPIX_Waitall_enqueue(2, requests_.data(), statuses));
  ASSERT_CUDA(cuStreamSynchronize(cuda_));
  Ints want = counting(5, previous_);
  want.resize(in.size(), -1);
  EXPECT_TRUE(in.get() == want);
  int count = 0;
  MPI_Get_count(&statuses[0], MPI_INT, &count);
  EXPECT_EQ((Ints{statuses[0].MPI_SOURCE, statuses[0].MPI_TAG, count}), (Ints{previous_, 1, 5}));
  free_all();
}

void add_ints(void *in, void *inout, int *count, MPI_Datatype *) {
  for (int i = 0; i < *count; i++) static_cast<int *>(inout)[i] += static_cast<int *>(in)[i];
}

// Each row makes a persistent request, or without one the blocking call.
using Collective = std::function<int(const int *from, int *to, MPI_Comm among, MPI_Request *request)>;
// clang-format off
#define COLLECTIVE(name, ...) \
  {#name "(" #__VA_ARGS__ ")", [&]([[maybe_unused]] const int *in, int *out, MPI_Comm among, MPI_Request *request) { \
     return request != nullptr ? MPI_##name##_init(__VA_ARGS__, among, MPI_INFO_NULL, request) \
                               : MPI_##name(__VA_ARGS__, among); }}
// clang-format on

TEST_P(Persistent, CollectivesGiveWhatTheBlockingCallsGive) {
  const int block = 40, total = 2 * block * std::max(size_, 2), many = kMiB / 4;
  MPI_Comm line = MPI_COMM_NULL, comm = MPI_COMM_NULL;
  MPI_Op users = MPI_OP_NULL;
  int periodic = 0;
  ASSERT_OK(MPI_Cart_create(MPI_COMM_WORLD, 1, &size_, &periodic, 0, &line));
  ASSERT_OK(MPIX_Stream_comm_create(line, queued_->stream, &comm));
  match_once(comm, GetParam());
  MPI_Op_create(add_ints, 1, &users);
  Type vector(Shape::vector, block), indexed(Shape::indexed, block);
  const int peers = std::max(size_, 2);
  Ints ones(peers, 1), places = counting(peers, 0);
  for (int &place : places) place *= 2 * block * sizeof(int);
  std::vector<MPI_Aint> far_places(places.begin(), places.end());
  std::vector<MPI_Datatype> sent(peers, vector), received(peers, indexed);
  const std::pair<const char *, Collective> cases[] = {
      COLLECTIVE(Allreduce, in, out, 3, MPI_INT, MPI_SUM),
      COLLECTIVE(Allreduce, MPI_IN_PLACE, out, many, MPI_INT, MPI_BXOR),
      COLLECTIVE(Allreduce, in, out, 2, indexed, MPI_MAX),
      COLLECTIVE(Allreduce, in, out, 5, MPI_2INT, MPI_MINLOC),
      COLLECTIVE(Allreduce, in, out, block, MPI_INT, users),
      COLLECTIVE(Reduce, in, out, block, MPI_INT, MPI_SUM, size_ - 1),
      COLLECTIVE(Reduce_scatter_block, in, out, block, MPI_INT, MPI_SUM),
      COLLECTIVE(Scan, in, out, block, MPI_INT, MPI_SUM),
      COLLECTIVE(Bcast, out, 1, vector, size_ - 1),
      COLLECTIVE(Gather, in, block, MPI_INT, out, 1, indexed, 0),
      COLLECTIVE(Scatter, in, 1, vector, out, block, MPI_INT, 0),
      COLLECTIVE(Allgather, MPI_IN_PLACE, 0, MPI_INT, out, 1, vector),
      COLLECTIVE(Alltoall, MPI_IN_PLACE, 0, MPI_INT, out, 2, MPI_INT),
      COLLECTIVE(Alltoallw, in, ones.data(), places.data(), sent.data(), out, ones.data(), places.data(),
                 received.data()),
      COLLECTIVE(Neighbor_allgather, in, 1, vector, out, block, MPI_INT),
      COLLECTIVE(Neighbor_alltoallw, in, ones.data(), far_places.data(), sent.data(), out, ones.data(),
                 far_places.data(), received.data())};
  const Ints input = counting(total, 1000 * rank_);
  Buffer in(From::device, input);
  for (const auto &[name, run] : cases) {
    SCOPED_TRACE(name);
    Ints want = counting(std::strstr(name, "many") != nullptr ? many : total, -77 * rank_);
    Buffer out(From::pool, want);
    for (int round = 0; round < 3; round++) ASSERT_OK(run(input.data(), want.data(), line, nullptr));
    ASSERT_OK(run(in.data(), out.data(), comm, add_request()));
    // The host cannot start one that the GPUs run.
    if (GetParam() && size_ > 1 && std::strstr(name, "users") == nullptr) {
      ASSERT_EQ(error_class(MPI_Start(requests_.data())), MPI_ERR_REQUEST);
    }
    start_all();
    wait_all();
    replay(2, [&] {
      start_all();
      wait_all();
    });
    EXPECT_TRUE(out.get() == want);
    free_all();
  }
  MPI_Op_free(&users);
  MPI_Comm_free(&comm);
  MPI_Comm_free(&line);
}

TEST_F(Matched, RequestsPairUpInTheOrderOfTheirMaking) {
  const int messages = 60;  // more than one launch holds
  Buffer out(From::device, counting(messages, 0)), in(From::device, messages);
  for (int i = 0; i < messages; i++) {
    ASSERT_OK(MPI_Send_init(out.data() + i, 1, MPI_INT, next_, 0, comm_, add_request()));
    ASSERT_OK(MPI_Recv_init(in.data() + i, 1, MPI_INT, previous_, 0, comm_, add_request()));
  }
  if (rank_ % 2 == 1) std::reverse(requests_.begin(), requests_.end());
  int ordinary = -1;
  ASSERT_OK(MPI_Sendrecv(&rank_, 1, MPI_INT, next_, 0, &ordinary, 1, MPI_INT, previous_, 0, comm_,
                         MPI_STATUS_IGNORE));
  start_all();
  wait_all();
  ASSERT_CUDA(cuStreamSynchronize(cuda_));
  EXPECT_EQ(ordinary, previous_);
  EXPECT_EQ(in.get(), counting(messages, 0));
  free_all();
}

// The receiver's first wait comes only after the sender's second start has run.
TEST_F(Matched, AStartNeverWaitsForTheOtherSide) {
  Buffer out(From::device, Ints{1}), in(From::device, 1), first(From::device, 1);
  MPI_Request send = MPI_REQUEST_NULL, receive = MPI_REQUEST_NULL;
  ASSERT_OK(MPI_Send_init(out.data(), 1, MPI_INT, next_, 0, comm_, &send));
  ASSERT_OK(MPI_Recv_init(in.data(), 1, MPI_INT, previous_, 0, comm_, &receive));
  ASSERT_OK(MPIX_Start_enqueue(&receive));
  ASSERT_OK(MPIX_Start_enqueue(&send));
  ASSERT_OK(MPIX_Wait_enqueue(&send, MPI_STATUS_IGNORE));
  ASSERT_CUDA(slow_fill(cuda_, out.data(), 1, 2, 0));
  ASSERT_OK(MPIX_Start_enqueue(&send));
  ASSERT_CUDA(cuStreamSynchronize(cuda_));
  ASSERT_OK(MPI_Barrier(MPI_COMM_WORLD));
  ASSERT_OK(MPIX_Wait_enqueue(&receive, MPI_STATUS_IGNORE));
  copy(first, in);
  ASSERT_OK(MPIX_Start_enqueue(&receive));
  requests_ = {receive, send};
  wait_all();
  ASSERT_CUDA(cuStreamSynchronize(cuda_));
  EXPECT_EQ(first.get(), Ints{1});
  EXPECT_EQ(in.get(), Ints{2});
  free_all();
}

// Runs the function inside an MPI call that has the process lock, which keeps Halyard's threads from the GPU.
void shut_out_the_library(std::function<void()> body) {
  auto run = [](MPI_Comm, int, void *function, void *) {
    (*static_cast<std::function<void()> *>(function))();
    return int{MPI_SUCCESS};
  };
  int key = MPI_KEYVAL_INVALID;
  ASSERT_OK(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, run, &key, nullptr));
  ASSERT_OK(MPI_Comm_set_attr(MPI_COMM_WORLD, key, &body));
  ASSERT_OK(MPI_Comm_delete_attr(MPI_COMM_WORLD, key));
  MPI_Comm_free_keyval(&key);
}

TEST_F(Matched, AReplayInANodeNeedsNoHost) {
  if (!on_one_node()) GTEST_SKIP() << "needs one node";
  const int count = 200, replays = 4;
  Type type(Shape::subarray, count);
  Buffer edge(From::device, type.element(rank_, -1)), halo(From::device, Ints(2 * count, -1));
  Buffer total(From::device, Ints(kMiB / 4, 1)), spread(From::device, size_);
  Ints ones(size_, 1), starts(size_, 0), places = counting(size_, 0);
  for (int &place : places) place *= sizeof(int);
  std::vector<MPI_Datatype> types(size_, MPI_INT);
  ASSERT_OK(MPI_Send_init(edge.data(), 1, type, next_, 0, comm_, add_request()));
  ASSERT_OK(MPI_Recv_init(halo.data(), 1, type, previous_, 0, comm_, add_request()));
  ASSERT_OK(MPI_Allreduce_init(MPI_IN_PLACE, total.data(), total.size(), MPI_INT, MPI_SUM, comm_,
                               MPI_INFO_NULL, add_request()));
  ASSERT_OK(MPI_Alltoallw_init(edge.data() + 1, ones.data(), starts.data(), types.data(), spread.data(),
                               ones.data(), places.data(), types.data(), comm_, MPI_INFO_NULL,
                               add_request()));
  CUgraphExec step = capture(cuda_, [&] {
    start_all();
    wait_all();
    copy(edge, halo);
  });
  ASSERT_OK(MPI_Barrier(MPI_COMM_WORLD));
  auto host_work = [] {
    return Variable("halyard_shm_eager_operations").value() + standin_count("launches") +
           standin_count("copies") + standin_count("host bytes") + standin_count("cuEventQuery") +
           standin_count("cuStreamBatchMemOp");
  };
  long before = host_work();
  shut_out_the_library([&] {
    for (int i = 0; i < replays; i++) EXPECT_CUDA(cuGraphLaunch(step, cuda_));
    EXPECT_CUDA(cuStreamSynchronize(cuda_));
  });
  EXPECT_EQ(host_work(), before);
  EXPECT_TRUE(halo.get() == type.element(behind(replays), -1));
  EXPECT_TRUE(total.get() == Ints(total.size(), size_ * size_ * size_ * size_));
  EXPECT_EQ(spread.get()[rank_], behind(replays - 1));
  ASSERT_CUDA(cuGraphExecDestroy(step));
  free_all();
}

TEST_F(Matched, AnExchangeWithSixNeighboursTakesFiveDriverCalls) {
  if (!counts_ipc()) GTEST_SKIP() << "needs the stand-in and one node";
  Type type(Shape::vector, 8);
  Buffer out(From::device, 16), in(From::device, 6 * 16);
  for (int side = 0; side < 6; side++) {
    ASSERT_OK(MPI_Send_init(out.data(), 1, type, next_, side, comm_, add_request()));
    ASSERT_OK(MPI_Recv_init(in.data() + 16 * side, 1, type, previous_, side, comm_, add_request()));
  }
  long launches = standin_count("launches"), flags = standin_count("cuStreamBatchMemOp");
  start_all();
  wait_all();
  EXPECT_EQ(standin_count("launches") - launches, 3);
  EXPECT_EQ(standin_count("cuStreamBatchMemOp") - flags, size_ > 1 ? 2 : 1);
  ASSERT_CUDA(cuStreamSynchronize(cuda_));
  free_all();
}

TEST_F(Matched, AMailboxPutsOffFreesOnlyDuringARound) {
  if (!counts_ipc()) GTEST_SKIP() << "needs the stand-in and one node";
  // The graphs of earlier tests put off frees too, until a thread of the driver has let go of them.
  ASSERT_TRUE(eventually([] {
    long before = standin_count("cuMemFree");
    return MPI_Free_mem(allocate_through_mpi()) == MPI_SUCCESS && standin_count("cuMemFree") > before;
  }));
  Buffer out(From::device, 1), in(From::device, 1);
  void *first = allocate_through_mpi(), *second = allocate_through_mpi();
  ASSERT_OK(MPI_Send_init(out.data(), 1, MPI_INT, next_, 0, comm_, add_request()));
  ASSERT_OK(MPI_Recv_init(in.data(), 1, MPI_INT, previous_, 0, comm_, add_request()));
  start_all();
  long frees = standin_count("cuMemFree");
  ASSERT_OK(MPI_Free_mem(first));
  EXPECT_EQ(standin_count("cuMemFree"), frees);
  wait_all();
  ASSERT_CUDA(cuStreamSynchronize(cuda_));
  ASSERT_OK(MPI_Free_mem(second));
  EXPECT_EQ(standin_count("cuMemFree"), frees + 2);
  free_all();
}

TEST_F(Matched, TheKeyNeedsAStream) {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Request request = MPI_REQUEST_NULL;
  ASSERT_OK(MPIX_Stream_comm_create(MPI_COMM_WORLD, MPIX_STREAM_NULL, &comm));
  match_once(comm);
  EXPECT_CLASS(MPI_Send_init(nullptr, 0, MPI_INT, next_, 0, comm, &request), MPI_ERR_COMM);
  EXPECT_CLASS(MPI_Precv_init(nullptr, 1, 0, MPI_INT, previous_, 0, comm, MPI_INFO_NULL, &request),
               MPI_ERR_COMM);
  std::string text = error_text(MPI_Barrier_init(comm, MPI_INFO_NULL, &request));
  EXPECT_NE(text.find("halyard_match_once but no CUDA stream"), std::string::npos) << text;
  ASSERT_OK(MPI_Comm_free(&comm));
}

TEST_F(Matched, BadUseIsRefused) {
  Buffer data(From::device, Ints{1, 2, 3});
  MPI_Request request = MPI_REQUEST_NULL;
  EXPECT_CLASS(MPI_Recv_init(data.data(), 1, MPI_INT, MPI_ANY_SOURCE, 0, comm_, &request), MPI_ERR_RANK);
  EXPECT_CLASS(MPI_Recv_init(data.data(), 1, MPI_INT, 0, MPI_ANY_TAG, comm_, &request), MPI_ERR_TAG);
  EXPECT_CLASS(MPI_Bsend_init(data.data(), 1, MPI_INT, 0, 0, comm_, &request), MPI_ERR_UNSUPPORTED_OPERATION);
  replay(0,
         [&] { EXPECT_CLASS(MPI_Send_init(data.data(), 1, MPI_INT, 0, 0, comm_, &request), MPI_ERR_OTHER); });

  ASSERT_OK(MPI_Send_init(data.data(), 2, MPI_INT, next_, 0, comm_, add_request()));
  ASSERT_OK(MPI_Recv_init(data.data() + 2, 1, MPI_INT, previous_, 0, comm_, add_request()));
  for (MPI_Request &misfit : requests_) EXPECT_CLASS(MPIX_Start_enqueue(&misfit), MPI_ERR_TRUNCATE);
  free_all();

  ASSERT_OK(MPI_Barrier_init(comm_, MPI_INFO_NULL, &request));
  MPI_Request twice[] = {request, request};
  EXPECT_CLASS(MPI_Start(&request), MPI_ERR_REQUEST);
  EXPECT_CLASS(MPIX_Wait_enqueue(&request, MPI_STATUS_IGNORE), MPI_ERR_REQUEST);
  EXPECT_CLASS(MPIX_Startall_enqueue(2, twice), MPI_ERR_REQUEST);
  ASSERT_OK(MPIX_Start_enqueue(&request));
  EXPECT_CLASS(MPIX_Start_enqueue(&request), MPI_ERR_REQUEST);
  EXPECT_CLASS(MPI_Request_free(&request), MPI_ERR_REQUEST);
  EXPECT_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_REQUEST);
  ASSERT_OK(MPIX_Wait_enqueue(&request, MPI_STATUS_IGNORE));
  ASSERT_OK(MPI_Request_free(&request));
}

TEST_F(Unmatched, TheHostMayStartOrCompleteARequest) {
  Buffer out(From::device, 2), in(From::device, 2), sum(From::device, 2);
  ASSERT_OK(MPI_Recv_init(in.data(), 2, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm_, add_request()));
  ASSERT_OK(MPI_Send_init(out.data(), 2, MPI_INT, next_, 0, comm_, add_request()));
  ASSERT_OK(
      MPI_Allreduce_init(out.data(), sum.data(), 2, MPI_INT, MPI_MAX, comm_, MPI_INFO_NULL, add_request()));
  for (int round = 0; round < 4; round++) {
    int manner = (round + rank_) % 4;
    out.set(Ints{round, rank_});
    if (manner % 2 == 0) {
      start_all();
      ASSERT_CUDA(cuStreamSynchronize(cuda_));
    } else {
      ASSERT_OK(MPI_Startall(request_count(), requests_.data()));
      // These copies are the engine's, so they must not come behind a wait of the stream.
      for (int flag = 0; !flag;)
        ASSERT_OK(MPI_Request_get_status_all(2, requests_.data(), &flag, MPI_STATUSES_IGNORE));
    }
    if (manner / 2 == 0)
      wait_all();
    else
      ASSERT_OK(MPI_Waitall(request_count(), requests_.data(), MPI_STATUSES_IGNORE));
    ASSERT_CUDA(cuStreamSynchronize(cuda_));
    EXPECT_EQ(in.get(), (Ints{round, previous_}));
    EXPECT_EQ(sum.get(), (Ints{round, size_ - 1}));
  }
  free_all();
}

TEST_F(Unmatched, AWaitForAnInactiveRequestLeavesItsBuffer) {
  Buffer out(From::device, Ints{rank_, 1}), in(From::device, 2), sum(From::device, 2), all(From::device, 2);
  ASSERT_OK(MPI_Recv_init(in.data(), 2, MPI_INT, previous_, 0, comm_, add_request()));
  ASSERT_OK(MPI_Send_init(out.data(), 2, MPI_INT, next_, 0, comm_, add_request()));
  ASSERT_OK(
      MPI_Allreduce_init(out.data(), sum.data(), 2, MPI_INT, MPI_MAX, comm_, MPI_INFO_NULL, add_request()));
  ASSERT_OK(MPI_Bcast_init(all.data(), 2, MPI_INT, 0, comm_, MPI_INFO_NULL, add_request()));
  for (int round = 0; round < 2; round++) {
    const Ints own(2, -1 - round - rank_);
    for (const Buffer *buffer : {&in, &sum, &all}) buffer->set(own);
    wait_all();
    ASSERT_CUDA(cuStreamSynchronize(cuda_));
    for (const Buffer *buffer : {&in, &sum, &all}) EXPECT_EQ(buffer->get(), own);
    start_all();
    wait_all();
    ASSERT_CUDA(cuStreamSynchronize(cuda_));
    EXPECT_EQ(in.get(), (Ints{previous_, 1}));
    EXPECT_EQ(sum.get(), (Ints{size_ - 1, 1}));
    EXPECT_EQ(all.get(), Ints(2, -1 - round));
  }
  free_all();
}

TEST_F(Unmatched, QueuedCallsShareTheirPinnedMemory) {
  Buffer data(From::device, Ints(kMiB / 2, 1));
  auto queue = [&] {
    ASSERT_OK(MPIX_Allreduce_enqueue(MPI_IN_PLACE, data.data(), data.size(), MPI_INT, MPI_MAX, comm_));
  };
  queue();
  long before = standin_count("cuMemHostRegister");
  standin_pause(true);
  queue();
  standin_pause(false);
  EXPECT_EQ(standin_count("cuMemHostRegister"), before);
  ASSERT_CUDA(cuStreamSynchronize(cuda_));
  EXPECT_TRUE(data.get() == Ints(data.size(), 1));
}

TEST_P(Persistent, LongMessagesKeepGpuDirect) {
  if (std::getenv("STANDIN_RDMA") == nullptr || size_ < 4) GTEST_SKIP() << "needs the stand-in's RDMA";
  const int count = kMiB / 4, other = size_ - 1 - rank_;
  for (Shape shape : {Shape::contiguous, Shape::vector}) {
    Type type(shape, count);
    Buffer out(From::device, type.element(rank_, -1)), in(From::device, Ints(2 * count, -1));
    ASSERT_OK(MPI_Send_init(out.data(), 1, type, other, 0, comm_, add_request()));
    ASSERT_OK(MPI_Recv_init(in.data(), 1, type, other, 0, comm_, add_request()));
    long bytes = standin_count("network device bytes"), flushes = standin_count("cuFlushGPUDirectRDMAWrites");
    start_all();
    wait_all();
    ASSERT_CUDA(cuStreamSynchronize(cuda_));
    EXPECT_EQ(standin_count("network device bytes") - bytes, 2 * count * long{sizeof(int)});
    EXPECT_EQ(standin_count("cuFlushGPUDirectRDMAWrites") - flushes, 1);
    EXPECT_TRUE(in.get() == type.element(other, -1));
    free_all();
  }
}

}  // namespace
