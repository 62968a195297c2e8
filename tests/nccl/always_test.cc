// Collectives under HALYARD_NCCL=always: their results, their order and their communicators.
#include <algorithm>
#include <functional>
#include <numeric>
#include <random>
#include <thread>

#include "tests/nccl/offload.h"

namespace {

// Rank r's turn comes after rank r - 1's has ended.
void in_turn(const std::function<void()> &body) {
  if (rank_in() > 0)
    ASSERT_OK(MPI_Recv(nullptr, 0, MPI_BYTE, rank_in() - 1, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
  body();
  if (rank_in() + 1 < size_of()) ASSERT_OK(MPI_Send(nullptr, 0, MPI_BYTE, rank_in() + 1, 7, MPI_COMM_WORLD));
}

// The engine hands a finalized communicator on to be destroyed, so this polls.
void await_communicators(long count) {
  for (int flag = 0; on_standin() && standin_count("communicators") != count; std::this_thread::yield())
    ASSERT_OK(MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_SELF, &flag, MPI_STATUS_IGNORE));
}

// The first call of the job, so it also starts NCCL. Each rank holds rows of a square matrix.
TEST_F(Offload, TransposesWithoutWaitingForAnotherRank) {
  const int side = 5, width = side * size;
  Ints rows(side * width), want(rows.size());
  for (int i = 0; i < side * width; i++) {
    rows[i] = rank * side * width + i;
    want[i] = i % width * width + rank * side + i / width;
  }
  Array<int> in(Memory::device, rows), out(Memory::device, Ints(rows.size()));
  MPI_Datatype tile, column, turned;
  MPI_Type_vector(side, side, width, MPI_INT, &tile);
  MPI_Type_vector(side, 1, width, MPI_INT, &column);
  MPI_Type_create_hvector(side, 1, sizeof(int), column, &turned);
  MPI_Type_commit(&tile);
  MPI_Type_commit(&turned);
  Ints counts(size, 1), offsets(size);
  for (int i = 0; i < size; i++) offsets[i] = i * side * static_cast<int>(sizeof(int));
  const std::vector<MPI_Datatype> tiles(size, tile), turns(size, turned), handles = {tile, column, turned};

  MPI_Request request;
  in_turn([&] {
    ASSERT_OK(MPI_Ialltoallw(in.data(), counts.data(), offsets.data(), tiles.data(), out.data(),
                             counts.data(), offsets.data(), turns.data(), MPI_COMM_WORLD, &request));
    for (MPI_Datatype copy : handles) ASSERT_OK(MPI_Type_free(&copy));
    MPI_Type_vector(2, 3, 7, MPI_DOUBLE, &tile);
    MPI_Type_commit(&tile);
  });
  MPI_Status status;
  int cancelled = 1;
  ASSERT_OK(MPI_Wait(&request, &status));
  ASSERT_OK(MPI_Test_cancelled(&status, &cancelled));
  MPI_Type_free(&tile);
  EXPECT_EQ(out.get(), want);
  EXPECT_EQ(cancelled, 0);
  EXPECT_EQ(tiles, std::vector<MPI_Datatype>(size, handles[0]));
  EXPECT_EQ(offloads.take(), 1);
}

enum Form { kBlocking, kNonblocking, kPersistent };

// Block i of the v forms has counts[i] elements. Between two ranks, both ends have pairs[other].
struct Arguments {
  Form form;
  MPI_Comm comm;
  const void *in;
  void *out;
  MPI_Datatype type;
  int count, root, own_count;
  const int *counts, *pairs, *edges, *offsets, *byte_offsets;
  const MPI_Aint *wide_offsets;
  const MPI_Datatype *types;
  MPI_Request *request;
};

#define CALL(name, nonblocking, ...)                                                                    \
  [](const Arguments &a) {                                                                              \
    return a.form == kBlocking      ? MPI_##name(__VA_ARGS__, a.comm)                                   \
           : a.form == kNonblocking ? MPI_##nonblocking(__VA_ARGS__, a.comm, a.request)                 \
                                    : MPI_##name##_init(__VA_ARGS__, a.comm, MPI_INFO_NULL, a.request); \
  }

enum InPlace { kNowhere, kAtRoot, kEverywhere };
// clang-format off
const struct {
  const char *name;
  InPlace in_place;
  int (*call)(const Arguments &);
} kCollectives[] = {
  {"bcast", kNowhere, CALL(Bcast, Ibcast, a.out, a.count, a.type, a.root)},
  {"gather", kAtRoot, CALL(Gather, Igather, a.in, a.count, a.type, a.out, a.count, a.type, a.root)},
  {"gatherv", kAtRoot, CALL(Gatherv, Igatherv, a.in, a.own_count, a.type, a.out, a.counts, a.offsets, a.type, a.root)},
  {"scatter", kNowhere, CALL(Scatter, Iscatter, a.in, a.count, a.type, a.out, a.count, a.type, a.root)},
  {"scatterv", kNowhere, CALL(Scatterv, Iscatterv, a.in, a.counts, a.offsets, a.type, a.out, a.own_count, a.type, a.root)},
  {"allgather", kEverywhere, CALL(Allgather, Iallgather, a.in, a.count, a.type, a.out, a.count, a.type)},
  {"allgatherv", kEverywhere, CALL(Allgatherv, Iallgatherv, a.in, a.own_count, a.type, a.out, a.counts, a.offsets, a.type)},
  {"alltoall", kEverywhere, CALL(Alltoall, Ialltoall, a.in, a.count, a.type, a.out, a.count, a.type)},
  {"alltoallv", kEverywhere, CALL(Alltoallv, Ialltoallv, a.in, a.pairs, a.offsets, a.type, a.out, a.pairs, a.offsets, a.type)},
  {"alltoallw", kEverywhere, CALL(Alltoallw, Ialltoallw, a.in, a.pairs, a.byte_offsets, a.types, a.out, a.pairs, a.byte_offsets, a.types)},
  {"reduce", kAtRoot, CALL(Reduce, Ireduce, a.in, a.out, a.count, a.type, MPI_MAX, a.root)},
  {"allreduce", kEverywhere, CALL(Allreduce, Iallreduce, a.in, a.out, a.count, a.type, MPI_SUM)},
  {"reduce_scatter_block", kEverywhere, CALL(Reduce_scatter_block, Ireduce_scatter_block, a.in, a.out, a.count, a.type, MPI_MIN)},
  {"reduce_scatter", kEverywhere, CALL(Reduce_scatter, Ireduce_scatter, a.in, a.out, a.counts, a.type, MPI_PROD)},
  {"neighbor_allgather", kNowhere, CALL(Neighbor_allgather, Ineighbor_allgather, a.in, a.count, a.type, a.out, a.count, a.type)},
  {"neighbor_alltoall", kNowhere, CALL(Neighbor_alltoall, Ineighbor_alltoall, a.in, a.count, a.type, a.out, a.count, a.type)},
  {"neighbor_alltoallv", kNowhere, CALL(Neighbor_alltoallv, Ineighbor_alltoallv, a.in, a.edges, a.offsets, a.type, a.out, a.edges, a.offsets, a.type)},
  {"neighbor_alltoallw", kNowhere, CALL(Neighbor_alltoallw, Ineighbor_alltoallw, a.in, a.edges, a.wide_offsets, a.types, a.out, a.edges, a.wide_offsets, a.types)},
};
// clang-format on

// The model is the same call on host memory, on a communicator that never offloads.
TEST_F(Offload, GivesWhatTheOrdinaryPathGives) {
  constexpr int kCount = 37, kRoom = kCount + 2;
  // A ring, a periodic dimension of one rank, and one with no neighbours.
  const int dims[] = {size, 1, 1}, periods[] = {1, 1, 0}, blocks = std::max(size, 6);
  MPI_Comm made;
  ASSERT_OK(MPI_Cart_create(MPI_COMM_WORLD, 3, dims, periods, 0, &made));
  Comm grid(made), model(duplicate(grid, "false"));
  MPI_Datatype spaced;
  MPI_Type_vector(2, 1, 2, MPI_INT, &spaced);
  MPI_Type_commit(&spaced);
  std::mt19937 random(rank);
  int turn = 0;

  for (MPI_Datatype type : {MPI_INT, spaced}) {
    const int extent = type == spaced ? 3 : 1;
    Ints counts(blocks), pairs(blocks), edges = {5, 5, 9, 9, 2, 2}, offsets(blocks), byte_offsets(blocks);
    std::vector<MPI_Aint> wide_offsets(blocks);
    std::vector<MPI_Datatype> types(blocks, type);
    for (int i = 0; i < blocks; i++) {
      counts[i] = i == 1 ? 0 : kCount - i;
      pairs[i] = (i + rank) % 3 * 11;
      offsets[i] = (blocks - 1 - i) * kRoom;
      wide_offsets[i] = byte_offsets[i] = offsets[i] * extent * static_cast<int>(sizeof(int));
    }
    for (const auto &collective : kCollectives)
      for (bool in_place : {false, true}) {
        if (in_place && collective.in_place == kNowhere) continue;
        const int root = turn % size;
        const Form form = static_cast<Form>(turn++ % 3);
        SCOPED_TRACE(testing::Message() << collective.name << " form " << form << " extent " << extent
                                        << " in place " << in_place);
        in_place &= collective.in_place == kEverywhere || rank == root;
        Ints in(blocks * kRoom * extent), out(in.size());
        Array<int> device_in(Memory::device, in), device_out(Memory::device, out);
        MPI_Request request = MPI_REQUEST_NULL;
        Arguments on_device = {form,
                               grid,
                               in_place ? MPI_IN_PLACE : device_in.data(),
                               device_out.data(),
                               type,
                               kCount,
                               root,
                               counts[rank],
                               counts.data(),
                               pairs.data(),
                               edges.data(),
                               offsets.data(),
                               byte_offsets.data(),
                               wide_offsets.data(),
                               types.data(),
                               &request},
                  on_host = on_device;
        on_host.form = kBlocking;
        on_host.comm = model;
        on_host.in = in_place ? MPI_IN_PLACE : in.data();
        on_host.out = out.data();

        if (form == kPersistent) ASSERT_OK(collective.call(on_device));
        for (int start = 0; start < (form == kPersistent ? 2 : 1); start++) {
          for (Ints *values : {&in, &out})
            for (int &value : *values) value = static_cast<int>(random() % 41) - 20;
          device_in.set(in);
          device_out.set(out);
          ASSERT_OK(form == kPersistent ? MPI_Start(&request) : collective.call(on_device));
          ASSERT_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
          ASSERT_OK(collective.call(on_host));
          ASSERT_EQ(device_out.get(), out);
          ASSERT_EQ(device_in.get(), in);
          ASSERT_EQ(offloads.take(), 1);
        }
        if (form == kPersistent) MPI_Request_free(&request);
      }
  }
  MPI_Type_free(&spaced);
}

template <typename T>
void expect_maximum(MPI_Datatype type, size_t misalignment = 0) {
  // A signed and an unsigned type disagree about which of these is larger.
  const T low = static_cast<T>(-2), high = 3, own = rank_in() == 0 ? low : high;
  std::vector<char> bytes(misalignment + sizeof(T));
  memcpy(&bytes[misalignment], &own, sizeof own);
  Array<char> data(Memory::device, bytes);
  ASSERT_OK(MPI_Allreduce(MPI_IN_PLACE, data.data() + misalignment, 1, type, MPI_MAX, MPI_COMM_WORLD));
  T result;
  memcpy(&result, &data.get()[misalignment], sizeof result);
  EXPECT_EQ(result, std::max(low, high));
}

TEST_F(Offload, ReducesTheTypesThatNcclHas) {
  expect_maximum<int8_t>(MPI_INT8_T);
  expect_maximum<uint8_t>(MPI_UINT8_T);
  expect_maximum<unsigned>(MPI_UNSIGNED);
  expect_maximum<long>(MPI_LONG, 3);
  expect_maximum<uint64_t>(MPI_UINT64_T);
  expect_maximum<float>(MPI_FLOAT);
  expect_maximum<double>(MPI_DOUBLE);
  EXPECT_EQ(offloads.take(), 7);
  expect_maximum<short>(MPI_SHORT);
  EXPECT_EQ(offloads.take(), 0);
}

TEST_F(Offload, AgreesWhenOnlyTheRootHasADerivedType) {
  MPI_Datatype spaced;
  MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
  MPI_Type_commit(&spaced);
  Ints counts(size, 1), offsets(size), want(2 * size, -1);
  std::iota(offsets.begin(), offsets.end(), 0);
  Array<int> own(Memory::device, {rank + 1}), back(Memory::device, {0}), all(Memory::device, want);
  for (int i = 0; rank == 0 && i < size; i++) want[2 * i] = i + 1;
  ASSERT_OK(MPI_Gatherv(own.data(), 1, MPI_INT, all.data(), counts.data(), offsets.data(), spaced, 0,
                        MPI_COMM_WORLD));
  ASSERT_OK(MPI_Scatterv(all.data(), counts.data(), offsets.data(), spaced, back.data(), 1, MPI_INT, 0,
                         MPI_COMM_WORLD));
  EXPECT_EQ(all.get(), want);
  EXPECT_EQ(back.get(), own.get());
  EXPECT_EQ(offloads.take(), 2);
  MPI_Type_free(&spaced);
}

TEST_F(Offload, FallsBackTogetherWhenARankHasHostMemory) {
  for (int odd_one : {0, size - 1}) {
    Memory odd = rank == odd_one ? Memory::host : Memory::device;
    Sum(MPI_COMM_WORLD, 3000, odd, odd).finish();
    Sum(MPI_COMM_WORLD, 3000, Memory::device, odd).finish();
  }
  EXPECT_EQ(offloads.take(), 0);
  Sum().finish();
  EXPECT_EQ(offloads.take(), 1);
}

TEST_F(Offload, ReportsSizesThatDoNotFit) {
  Array<int> in(Memory::device, Ints(2 * size)), out(Memory::device, Ints(2 * size));
  Ints sent(size, 2), received(size, 1), offsets(size);
  EXPECT_CLASS(MPI_Alltoallv(in.data(), sent.data(), offsets.data(), MPI_INT, out.data(), received.data(),
                             offsets.data(), MPI_INT, Comm(duplicate())),
               MPI_ERR_TRUNCATE);
  EXPECT_EQ(offloads.take(), 0);
}

TEST_F(Offload, FollowsTheDefaultStream) {
  Array<int> data(Memory::device, Ints(1000));
  ASSERT_CUDA(slow_fill(nullptr, data.data(), data.size(), 2, 10000));
  ASSERT_OK(MPI_Allreduce(MPI_IN_PLACE, data.data(), data.size(), MPI_INT, MPI_SUM, MPI_COMM_WORLD));
  EXPECT_TRUE(data.get() == Ints(1000, 2 * size));
  EXPECT_EQ(offloads.take(), 1);
}

TEST_F(Offload, GoesOnWhileTheApplicationComputes) {
  Sum sum;
  while (offloads.value() == 0 || sum.out.get().back() != sum.total)
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  sum.finish();
}

MPI_Comm queueing_into(CUstream cuda) {
  MPI_Info info;
  MPIX_Stream stream;
  MPI_Comm made = MPI_COMM_NULL;
  MPI_Info_create(&info);
  MPI_Info_set(info, "type", "cudaStream_t");
  MPIX_Info_set_hex(info, "value", &cuda, sizeof(CUstream));
  EXPECT_EQ(MPIX_Stream_create(info, &stream), MPI_SUCCESS);
  MPI_Info_free(&info);
  EXPECT_EQ(MPIX_Stream_comm_create(MPI_COMM_WORLD, stream, &made), MPI_SUCCESS);
  EXPECT_EQ(MPIX_Stream_free(&stream), MPI_SUCCESS);
  return made;
}

TEST_F(Offload, StaysAwayFromStreamOrderedCalls) {
  CUstream cuda;
  Array<int> data(Memory::device, Ints(1000, 1));
  ASSERT_CUDA(cuStreamCreate(&cuda, CU_STREAM_NON_BLOCKING));
  MPI_Comm made = queueing_into(cuda);
  in_turn([&] {
    ASSERT_OK(MPIX_Allreduce_enqueue(MPI_IN_PLACE, data.data(), data.size(), MPI_INT, MPI_SUM, made));
  });
  ASSERT_CUDA(cuStreamSynchronize(cuda));
  EXPECT_TRUE(data.get() == Ints(1000, size));
  Sum().finish();
  EXPECT_EQ(offloads.take(), 0);
  MPI_Comm_free(&made);
  ASSERT_CUDA(cuStreamDestroy(cuda));
  while (offloads.take() == 0) Sum().finish();
}

TEST_F(Offload, DestroysNoCommunicatorWhileAStreamWaits) {
  if (!on_standin()) GTEST_SKIP() << "needs the stand-in's counters";
  await_communicators(1);
  auto reversed = std::make_unique<Comm>(split(0, -rank));
  while (offloads.take() == 0) Sum(*reversed).finish();
  CUstream cuda;
  ASSERT_CUDA(cuStreamCreate(&cuda, CU_STREAM_NON_BLOCKING));
  MPI_Comm made = queueing_into(cuda);
  ASSERT_OK(MPIX_Recv_enqueue(nullptr, 0, MPI_INT, rank, 0, made, MPI_STATUS_IGNORE));
  reversed.reset();
  for (int i = 0; i < 20; i++) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    ASSERT_OK(MPI_Barrier(MPI_COMM_WORLD));
  }
  EXPECT_EQ(standin_count("communicators"), 2);
  ASSERT_OK(MPI_Send(nullptr, 0, MPI_INT, rank, 0, made));
  ASSERT_CUDA(cuStreamSynchronize(cuda));
  await_communicators(1);
  MPI_Comm_free(&made);
  ASSERT_CUDA(cuStreamDestroy(cuda));
  while (offloads.take() == 0) Sum().finish();
}

TEST_F(Offload, RunsSeveralInFlight) {
  Comm fresh(duplicate());
  std::vector<std::unique_ptr<Sum>> sums(40);
  for (size_t i = 0; i < sums.size(); i++)
    sums[i] = std::make_unique<Sum>(fresh, 100 + i, i % 8 == 3 && rank == 1 ? Memory::host : Memory::device);
  for (size_t i = sums.size(); i-- > 0;) sums[i]->finish();
  EXPECT_EQ(offloads.take(), 35);
}

TEST_F(Offload, SurvivesCommunicatorsAndRequestsInAnyOrder) {
  Comm same(duplicate()), reversed(split(0, -rank));
  const MPI_Comm comms[] = {MPI_COMM_WORLD, same, reversed};
  Array<int> in(Memory::device, Ints(500, 1)), out(Memory::device, Ints(1000));
  MPI_Request persistent[2];
  for (int i = 0; i < 2; i++)
    ASSERT_OK(MPI_Allreduce_init(in.data(), out.data() + 500 * i, 500, MPI_INT, MPI_SUM, same, MPI_INFO_NULL,
                                 &persistent[i]));
  std::mt19937 random(rank);
  for (int round = 0; round < 12; round++) {
    Ints order = {0, 1, 2, 3, 4};
    std::shuffle(order.begin(), order.end(), random);
    if (round % 3 == 0) std::sort(order.begin(), order.end());
    out.set(Ints(1000));
    std::vector<std::unique_ptr<Sum>> sums;
    for (int i : order) {
      if (i < 3) sums.push_back(std::make_unique<Sum>(comms[i], 100 + i));
      if (i >= 3) ASSERT_OK(MPI_Start(&persistent[i - 3]));
    }
    ASSERT_OK(MPI_Waitall(2, persistent, MPI_STATUSES_IGNORE));
    for (auto &sum : sums) sum->finish();
    EXPECT_TRUE(out.get() == Ints(1000, size));
  }
  for (MPI_Request &request : persistent) MPI_Request_free(&request);
  EXPECT_EQ(offloads.value() + refusals.value(), 60);
  expect_same_on_all_ranks(offloads.value());
}

TEST_F(Offload, StartsAndEndsBesidePendingMessages) {
  await_communicators(1);
  {
    Comm pair(split(rank < 2 ? 0 : MPI_UNDEFINED, -rank));
    if (rank >= 2) return;
    Array<int> message(Memory::device, Ints(1 << 18, rank + 5));
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == 0)
      ASSERT_OK(MPI_Isend(message.data(), message.size(), MPI_INT, 1, 0, MPI_COMM_WORLD, &request));
    if (rank == 1)
      ASSERT_OK(MPI_Recv(message.data(), message.size(), MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    Sum(pair).finish();
    ASSERT_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    EXPECT_EQ(message.get().back(), 5);
    EXPECT_EQ(offloads.take(), 1);
    // Rank 0 is done with the communicator before rank 1 begins to free it.
    if (rank == 1) ASSERT_OK(MPI_Recv(nullptr, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
  }
  if (rank == 0) ASSERT_OK(MPI_Send(nullptr, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD));
  await_communicators(1);
}

TEST_F(Offload, SharesBoundsAndReleasesCommunicators) {
  if (size < 4 || !on_standin()) GTEST_SKIP() << "needs four ranks and the stand-in's counters";
  await_communicators(1);
  Sum(Comm(duplicate())).finish();
  EXPECT_EQ(standin_count("communicators"), 1);
  std::vector<std::unique_ptr<Comm>> rotations;
  for (int shift = 1; shift <= 3; shift++) {
    rotations.push_back(std::make_unique<Comm>(split(0, (rank + shift) % size)));
    Sum(*rotations.back()).finish();
  }
  EXPECT_EQ(offloads.take(), 3);
  EXPECT_EQ(standin_count("communicators"), 3);
  rotations.erase(rotations.begin(), rotations.end() - 1);
  while (offloads.take() == 0) Sum(*rotations.back()).finish();
}

TEST_F(Offload, StartsAgainWhenOneRankHasLetGo) {
  auto first = std::make_unique<Comm>(split(0, -rank));
  Comm second(duplicate(*first));
  await_communicators(1);
  Sum(*first).finish();
  if (rank == 0) first.reset();
  Sum(second).finish();
  EXPECT_EQ(offloads.take() + refusals.take(), 2);
}

TEST_F(Offload, FallsBackWithoutMemoryToPackInto) {
  if (!on_standin()) GTEST_SKIP() << "needs calls that fail on request";
  Array<int> data(Memory::device, Ints(size << 19, rank));
  standin_fail("cuMemAlloc", rank == 1 ? 1 : 0, CUDA_ERROR_UNKNOWN);
  ASSERT_OK(MPI_Alltoall(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, data.data(), 1 << 19, MPI_INT, MPI_COMM_WORLD));
  EXPECT_EQ(data.get().back(), size - 1);
  EXPECT_EQ(refusals.take(), 1);
}

}  // namespace
