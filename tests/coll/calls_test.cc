// What the model does not cover: lifetimes, order, equal bits, neighbours, limits and bad input.
#include <sys/mman.h>

#include <array>
#include <cmath>
#include <cstring>
#include <numeric>
#include <thread>

#include "tests/coll/forms.h"

namespace {

const MPI_Comm world = MPI_COMM_WORLD;  // NOLINT(misc-misplaced-const)

// Enough calls for a communicator to get its shared slots.
void warm_up(MPI_Comm comm) {
  for (int i = 0; i < 40; i++) ASSERT_OK(MPI_Barrier(comm));
}

// Runs the body on a new communicator, and on one that has seen use.
void fresh_and_used(const std::function<void(MPI_Comm)> &body) {
  for (bool used : {false, true}) {
    Comm comm;
    ASSERT_OK(MPI_Comm_dup(world, &comm.handle));
    if (used) warm_up(comm);
    body(comm);
  }
}

int finish(int posted, MPI_Request *request) {
  if (posted != MPI_SUCCESS) return posted;
  return MPI_Wait(request, MPI_STATUS_IGNORE);
}

TEST(Barrier, HoldsEveryoneUntilTheLastArrives) {
  int rank = rank_in(), size = size_of();
  fresh_and_used([&](MPI_Comm comm) {
    for (int last : {0, size - 1}) {
      MPI_Request request;
      int done = 0;
      if (rank != last) {
        ASSERT_OK(MPI_Ibarrier(comm, &request));
        for (int i = 0; i < 20; i++) ASSERT_OK(MPI_Test(&request, &done, MPI_STATUS_IGNORE));
        EXPECT_FALSE(done);
      }
      ASSERT_OK(MPI_Barrier(world));
      if (rank == last) {
        ASSERT_OK(MPI_Ibarrier(comm, &request));
      }
      MPI_Status status;
      int cancelled = 1;
      ASSERT_OK(MPI_Wait(&request, &status));
      ASSERT_OK(MPI_Test_cancelled(&status, &cancelled));
      EXPECT_FALSE(cancelled);
    }
  });
}

// 2x2 matrices in ints 1, 2, 4 and 5 of every six.
using Matrix = std::array<unsigned, 6>;

Matrix product(const Matrix &a, const Matrix &b) {
  return {0, a[1] * b[1] + a[2] * b[4], a[1] * b[2] + a[2] * b[5],
          0, a[4] * b[1] + a[5] * b[4], a[4] * b[2] + a[5] * b[5]};
}

void multiply(void *in, void *inout, int *count, MPI_Datatype *) {
  for (int i = 0; i < *count; i++) {
    Matrix a{}, b{};
    unsigned *left = static_cast<unsigned *>(in) + 6 * i, *right = static_cast<unsigned *>(inout) + 6 * i;
    for (int k : {1, 2, 4, 5}) a[k] = left[k], b[k] = right[k];
    for (int k : {1, 2, 4, 5}) right[k] = product(a, b)[k];
  }
}

MPI_Datatype matrix_type() {
  const int places[] = {1, 4};
  MPI_Datatype rows, type;
  MPI_Type_create_indexed_block(2, 2, places, MPI_UNSIGNED, &rows);
  MPI_Type_create_resized(rows, sizeof(int), sizeof(Matrix), &type);
  MPI_Type_free(&rows);
  MPI_Type_commit(&type);
  return type;
}

Matrix matrix_of(int rank) { return {0, 1U + rank, 2, 0, 3U * rank, 1}; }

TEST(Lifetime, HandlesMayBeFreedWhileCallsRun) {
  int rank = rank_in(), size = size_of();
  Matrix all = matrix_of(0);
  for (int i = 1; i < size; i++) all = product(all, matrix_of(i));
  for (int count : {1, 3000}) {
    MPI_Comm comm;
    MPI_Op op;
    ASSERT_OK(MPI_Comm_dup(world, &comm));
    ASSERT_OK(MPI_Op_create(multiply, false, &op));
    std::vector<Matrix> own(count * size, matrix_of(rank)), copy = own, sum(count), blocks(own.size());
    std::vector<MPI_Datatype> types(size);
    std::vector<int> counts(size, count), offsets(size);
    for (int i = 0; i < size; i++)
      types[i] = matrix_type(), offsets[i] = i * count * static_cast<int>(sizeof(Matrix));
    const std::vector<MPI_Datatype> passed = types;
    MPI_Request requests[3];
    ASSERT_OK(MPI_Ibcast(copy.data(), count, types[0], size - 1, comm, &requests[0]));
    ASSERT_OK(MPI_Ialltoallw(own.data(), counts.data(), offsets.data(), types.data(), blocks.data(),
                             counts.data(), offsets.data(), types.data(), comm, &requests[1]));
    ASSERT_OK(MPI_Iallreduce(own.data(), sum.data(), count, types[0], op, comm, &requests[2]));
    MPI_Op_free(&op);
    MPI_Comm_free(&comm);
    std::vector<MPI_Datatype> others = passed;
    for (MPI_Datatype &type : others) MPI_Type_free(&type);
    for (MPI_Datatype &type : others) MPI_Type_vector(3, 1, 7, MPI_CHAR, &type);
    ASSERT_OK(MPI_Waitall(3, requests, MPI_STATUSES_IGNORE));
    for (MPI_Datatype &type : others) MPI_Type_free(&type);

    EXPECT_EQ(types, passed);
    EXPECT_EQ(copy[count - 1], matrix_of(size - 1));
    EXPECT_EQ(sum, std::vector<Matrix>(count, all));
    for (int i = 0; i < size; i++) EXPECT_EQ(blocks[i * count], matrix_of(i));
  }
}

TEST(Order, ManyCallsOverlap) {
  const int calls = 150, size = size_of();
  Comm comm;
  ASSERT_OK(MPI_Comm_dup(world, &comm.handle));
  std::vector<int> values(calls);
  std::vector<MPI_Request> requests(calls);
  for (int i = 0; i < calls; i++) {
    values[i] = i + rank_in();
    ASSERT_OK(i % 3 == 0 ? MPI_Iallreduce(MPI_IN_PLACE, &values[i], 1, MPI_INT, MPI_MAX, comm, &requests[i])
                         : MPI_Ibcast(&values[i], 1, MPI_INT, i % size, comm, &requests[i]));
  }
  for (int i = calls - 1; i >= 0; i--) {
    ASSERT_OK(MPI_Wait(&requests[i], MPI_STATUS_IGNORE));
    EXPECT_EQ(values[i], i + (i % 3 == 0 ? size - 1 : i % size));
  }
}

TEST(Order, ARootMayRunFarAhead) {
  warm_up(world);
  for (int ints : {1, 200, 2000}) {
    for (int i = 0; i < (ints < 2000 ? 600 : 100); i++) {
      std::vector<int> data(ints, rank_in() == 0 ? i : -1);
      ASSERT_OK(MPI_Bcast(data.data(), ints, MPI_INT, 0, world));
      ASSERT_EQ(data, std::vector<int>(ints, i));
    }
  }
}

// A rank that comes after the one before it passes its result along, and any other its input.
TEST(Order, ScansTakeRanksAsTheyCome) {
  warm_up(world);
  Random random(size_of());
  for (int trial = 0; trial < 24; trial++) {
    int count = trial % 3 == 0 ? 1 : 530, late = random.below(size_of() + 1), rank = rank_in();
    bool inclusive = trial % 2 == 0, in_place = random.below(2) == 0;
    std::vector<int> own(count, rank + 1), result = own;
    if (rank >= late) std::this_thread::sleep_for(std::chrono::microseconds(300 * (rank - late + 1)));
    ASSERT_OK((inclusive ? MPI_Scan : MPI_Exscan)(in_place ? MPI_IN_PLACE : own.data(), result.data(), count,
                                                  MPI_INT, MPI_SUM, world));
    int ranks = rank + inclusive;
    EXPECT_TRUE(ranks == 0 || result == std::vector<int>(count, ranks * (ranks + 1) / 2)) << trial;
    ASSERT_OK(MPI_Barrier(world));
  }
}

// More requests than a process has shared slots for.
TEST(Order, PersistentCallsStartInAnyOrder) {
  const int calls = 140;
  std::vector<int> values(calls);
  std::vector<MPI_Request> requests(calls);
  for (int i = 0; i < calls; i++)
    ASSERT_OK(MPI_Allreduce_init(MPI_IN_PLACE, &values[i], 1, MPI_INT, MPI_SUM, world, MPI_INFO_NULL,
                                 &requests[i]));
  for (int round = 0; round < 2; round++) {
    std::iota(values.begin(), values.end(), round);
    for (int i = 0; i < calls; i++)
      ASSERT_OK(MPI_Start(&requests[(rank_in() % 2 ? i + rank_in() : calls - i) % calls]));
    ASSERT_OK(MPI_Waitall(calls, requests.data(), MPI_STATUSES_IGNORE));
    for (int i = 0; i < calls; i++) EXPECT_EQ(values[i], (i + round) * size_of());
  }
  for (MPI_Request &request : requests) ASSERT_OK(MPI_Request_free(&request));
}

// With more than 32 ranks, the board takes several rounds.
TEST(Wide, ShortReductionsHaveTheBitsOfMessagesAndReportUnequalSizes) {
  if (size_of() <= 32) GTEST_SKIP() << "needs more than 32 ranks";
  for (int count : {1, 13, 128, 129}) {
    std::vector<double> own(count), first;
    Random random(rank_in() + 1);
    for (double &value : own) value = std::ldexp(random.below(1 << 30) - (1 << 29), -random.below(60)) / 3;
    fresh_and_used([&](MPI_Comm comm) {
      std::vector<double> sum = own, at_root(count);
      ASSERT_OK(MPI_Allreduce(MPI_IN_PLACE, sum.data(), count, MPI_DOUBLE, MPI_SUM, comm));
      if (first.empty()) first = sum;
      EXPECT_TRUE(sum == first);
      for (int root : {0, 3, size_of() - 1}) {
        ASSERT_OK(MPI_Reduce(own.data(), at_root.data(), count, MPI_DOUBLE, MPI_SUM, root, comm));
        EXPECT_TRUE(rank_in() != root || at_root == first);
      }
      ASSERT_OK(MPI_Barrier(comm));
    });
  }
  std::vector<int> in(300, 1), out(300);
  for (int i = 0; i < 3; i++) ASSERT_OK(MPI_Barrier(world));
  for (auto counts : {std::pair{1, 2}, {256, 257}, {257, 256}, {299, 300}}) {
    int count = rank_in() == 9 ? counts.second : counts.first;
    EXPECT_NE(MPI_Allreduce(in.data(), out.data(), count, MPI_INT, MPI_SUM, world), MPI_SUCCESS);
    ASSERT_OK(MPI_Allreduce(in.data(), out.data(), counts.first, MPI_INT, MPI_SUM, world));
    EXPECT_EQ(out[counts.first - 1], size_of());
  }
}

TEST(Bits, AreTheSameOnAllRanksAndAllPaths) {
  int size = size_of();
  for (int count : {5, 6000}) {
    std::vector<double> own(count * size), first;
    Random random(rank_in() + 1);
    for (double &value : own) value = std::ldexp(random.below(1 << 30) - (1 << 29), -random.below(60)) / 3;
    fresh_and_used([&](MPI_Comm comm) {
      std::vector<double> results(4 * count);
      ASSERT_OK(MPI_Allreduce(own.data(), &results[0], count, MPI_DOUBLE, MPI_SUM, comm));
      ASSERT_OK(MPI_Reduce(own.data(), &results[count], count, MPI_DOUBLE, MPI_SUM, size / 2, comm));
      ASSERT_OK(MPI_Scan(own.data(), &results[2 * count], count, MPI_DOUBLE, MPI_SUM, comm));
      ASSERT_OK(MPI_Reduce_scatter_block(own.data(), &results[3 * count], count, MPI_DOUBLE, MPI_SUM, comm));
      if (first.empty()) first = results;
      EXPECT_TRUE(results == first);
    });
    first.resize(count);
    std::vector<double> at_rank_0 = first;
    ASSERT_OK(MPI_Bcast(at_rank_0.data(), count, MPI_DOUBLE, 0, world));
    EXPECT_TRUE(first == at_rank_0);
    for (Memory memory : memory_kinds()) {
      Array<double> data(rank_in() % 2 == 0 ? memory : Memory::host, {own.begin(), own.begin() + count});
      MPI_Request request;
      ASSERT_OK(finish(MPI_Iallreduce(MPI_IN_PLACE, data.data(), count, MPI_DOUBLE, MPI_SUM, world, &request),
                       &request));
      EXPECT_TRUE(data.get() == first) << memory;
    }
  }
}

TEST(Reduce, TakesPairsWithPadding) {
  struct Located {
    double value;
    int rank;
  };
  fresh_and_used([](MPI_Comm comm) {
    for (int count : {1, 5000}) {
      std::vector<Located> data(count);
      for (int i = 0; i < count; i++) data[i] = {i % size_of() == rank_in() ? 2.5 : 1.0, rank_in()};
      ASSERT_OK(MPI_Allreduce(MPI_IN_PLACE, data.data(), count, MPI_DOUBLE_INT, MPI_MAXLOC, comm));
      for (int i = 0; i < count; i++) ASSERT_TRUE(data[i].value == 2.5 && data[i].rank == i % size_of()) << i;
    }
  });
}

TEST(Empty, NeedsNoBuffersOrDatatypes) {
  std::vector<int> zeros(size_of());
  std::vector<MPI_Datatype> none(size_of(), MPI_DATATYPE_NULL);
  ASSERT_OK(MPI_Allreduce(nullptr, nullptr, 0, MPI_INT, MPI_SUM, world));
  ASSERT_OK(MPI_Reduce_scatter(nullptr, nullptr, zeros.data(), MPI_INT, MPI_SUM, world));
  ASSERT_OK(MPI_Bcast(nullptr, 0, MPI_INT, 0, world));
  ASSERT_OK(MPI_Alltoallw(nullptr, zeros.data(), zeros.data(), none.data(), nullptr, zeros.data(),
                          zeros.data(), none.data(), world));
}

// Rank r sends 100 r + s from slot s.
void exchange_with_neighbors(MPI_Comm comm, int out, const std::vector<int> &want) {
  warm_up(comm);
  int in = static_cast<int>(want.size()), slots = std::max(in, out) + 1;
  std::vector<int> own(slots), ones(slots, 1), places(slots), gathered = want;
  std::vector<MPI_Aint> offsets(slots);
  std::vector<MPI_Datatype> types(slots, MPI_INT);
  for (int i = 0; i < slots; i++) own[i] = 100 * rank_in(comm) + i, places[i] = i, offsets[i] = 4 * i;
  for (int &value : gathered) value -= value > 0 ? value % 100 : 0;
  for (int kind = 0; kind < 5; kind++) {
    for (Form form : kForms) {
      Array<int> send(memory_kinds().back(), own),
          receive(memory_kinds()[kind % memory_kinds().size()], want);
      const int *n = ones.data(), *at = places.data(), *s = send.data();
      int *r = receive.data();
      auto post = [&](MPI_Request *request) {
        switch (kind) {
          case 0:
            return POST(form, request, Neighbor_allgather, Ineighbor_allgather, s, 1, MPI_INT, r, 1, MPI_INT,
                        comm);
          case 1:
            return POST(form, request, Neighbor_allgatherv, Ineighbor_allgatherv, s, 1, MPI_INT, r, n, at,
                        MPI_INT, comm);
          case 2:
            return POST(form, request, Neighbor_alltoall, Ineighbor_alltoall, s, 1, MPI_INT, r, 1, MPI_INT,
                        comm);
          case 3:
            return POST(form, request, Neighbor_alltoallv, Ineighbor_alltoallv, s, n, at, MPI_INT, r, n, at,
                        MPI_INT, comm);
          default:
            return POST(form, request, Neighbor_alltoallw, Ineighbor_alltoallw, s, n, offsets.data(),
                        types.data(), r, n, offsets.data(), types.data(), comm);
        }
      };
      run_rounds(
          form, post, [&](int) { receive.set(std::vector<int>(in, -1)); },
          [&](int) { EXPECT_EQ(receive.get(), kind < 2 ? gathered : want) << "kind " << kind; });
    }
  }
}

TEST(Neighbors, OnSmallPeriodicAndOpenDimensions) {
  const struct {
    std::vector<int> dims, periods;
  } grids[] = {{{1}, {1}}, {{2, 1}, {1, 1}}, {{2, 2}, {1, 0}}, {{1, size_of()}, {0, 1}}};
  for (const auto &grid : grids) {
    int ndims = static_cast<int>(grid.dims.size());
    if (std::accumulate(grid.dims.begin(), grid.dims.end(), 1, std::multiplies<>()) > size_of()) continue;
    Comm comm;
    ASSERT_OK(MPI_Cart_create(world, ndims, grid.dims.data(), grid.periods.data(), false, &comm.handle));
    if (comm.handle == MPI_COMM_NULL) continue;
    std::vector<int> want;
    for (int d = 0; d < ndims; d++) {
      int below, above;
      ASSERT_OK(MPI_Cart_shift(comm, d, 1, &below, &above));
      want.push_back(below == MPI_PROC_NULL ? -1 : 100 * below + 2 * d + 1);
      want.push_back(above == MPI_PROC_NULL ? -1 : 100 * above + 2 * d);
    }
    exchange_with_neighbors(comm, 2 * ndims, want);
  }
}

TEST(Neighbors, OnRepeatedOneWayEdges) {
  int next = (rank_in() + 1) % size_of(), previous = (rank_in() + size_of() - 1) % size_of();
  const int sources[] = {previous, previous}, destinations[] = {next, next};
  Comm comm;
  ASSERT_OK(MPI_Dist_graph_create_adjacent(world, 2, sources, MPI_UNWEIGHTED, 2, destinations, MPI_UNWEIGHTED,
                                           MPI_INFO_NULL, false, &comm.handle));
  exchange_with_neighbors(comm, 2, {100 * previous, 100 * previous + 1});
}

// A slot holds the first of these blocks only.
TEST(Neighbors, TakeLongBlocks) {
  int size = size_of(), periodic = 1, ints = 40000;
  Comm ring;
  ASSERT_OK(MPI_Cart_create(world, 1, &size, &periodic, false, &ring.handle));
  for (int used = 0; used < 2; used++) {
    std::vector<int> own(ints, 2 * rank_in()), want(ints, 2 * ((rank_in() + size - 1) % size) + 1),
        got(2 * ints);
    own.resize(2 * ints, 2 * rank_in() + 1);
    want.resize(2 * ints, 2 * ((rank_in() + 1) % size));
    ASSERT_OK(MPI_Neighbor_alltoall(own.data(), ints, MPI_INT, got.data(), ints, MPI_INT, ring));
    EXPECT_TRUE(got == want);
    warm_up(ring);
  }
}

// A repeated call reuses its schedule, which must notice every change of an argument.
TEST(Repeats, FollowTheirArguments) {
  int size = size_of(), rank = rank_in();
  std::vector<int> own(2), all(2 * size + 1), counts(size), places(size);
  warm_up(world);
  Random random(3);
  for (int i = 0, count = 1, shift = 0, root = 0, is_max = 0; i < 60; i++) {
    int change = random.below(6);
    if (change == 0) count = 3 - count;
    if (change == 1) shift = 1 - shift;
    if (change == 2) root = random.below(size);
    if (change == 3) is_max = !is_max;
    std::vector<int> want(all.size(), -1);
    for (int k = 0; k < size; k++) {
      counts[k] = count;
      places[k] = 2 * k + shift;
      std::fill_n(&want[places[k]], count, i + k);
    }
    std::fill(own.begin(), own.end(), i + rank);
    std::fill(all.begin(), all.end(), -1);
    ASSERT_OK(
        MPI_Allgatherv(own.data(), count, MPI_INT, all.data(), counts.data(), places.data(), MPI_INT, world));
    ASSERT_EQ(all, want);
    all[0] = all[1] = -1;
    ASSERT_OK(MPI_Reduce(own.data(), all.data(), count, MPI_INT, is_max ? MPI_MAX : MPI_MIN, root, world));
    int result = rank == root ? i + is_max * (size - 1) : -1;
    ASSERT_TRUE(all[0] == result && all[1] == (count == 2 ? result : -1));
  }
}

TEST(BadInput, GetsItsClassAndLeavesTheCommunicatorWorking) {
  int size = size_of();
  std::vector<int> a(size), b(size), ones(size, 1), negative(size, -1), places(size);
  std::vector<MPI_Datatype> none(size, MPI_DATATYPE_NULL);
  int *s = a.data(), *r = b.data(), *n = ones.data(), *at = places.data();
  MPI_Datatype uncommitted;
  MPI_Type_contiguous(1, MPI_INT, &uncommitted);
  const struct {
    const char *name;
    int got, want;
  } cases[] = {
      {"null communicator", MPI_Barrier(MPI_COMM_NULL), MPI_ERR_COMM},
      {"root past the end", MPI_Bcast(s, 1, MPI_INT, size, world), MPI_ERR_ROOT},
      {"MPI_ROOT in one group", MPI_Bcast(s, 1, MPI_INT, MPI_ROOT, world), MPI_ERR_ROOT},
      {"negative count", MPI_Bcast(s, -1, MPI_INT, 0, world), MPI_ERR_COUNT},
      {"null buffer", MPI_Bcast(nullptr, 1, MPI_INT, 0, world), MPI_ERR_BUFFER},
      {"broadcast in place", MPI_Bcast(MPI_IN_PLACE, 1, MPI_INT, 0, world), MPI_ERR_BUFFER},
      {"uncommitted type", MPI_Bcast(s, 1, uncommitted, 0, world), MPI_ERR_TYPE},
      {"null op", MPI_Allreduce(s, r, 1, MPI_INT, MPI_OP_NULL, world), MPI_ERR_OP},
      {"op for windows", MPI_Allreduce(s, r, 1, MPI_INT, MPI_REPLACE, world), MPI_ERR_OP},
      {"op for other types", MPI_Scan(s, r, 1, MPI_FLOAT, MPI_BXOR, world), MPI_ERR_OP},
      {"same buffers", MPI_Allreduce(s, s, 1, MPI_INT, MPI_SUM, world), MPI_ERR_BUFFER},
      {"all blocks aliased", MPI_Alltoall(r, 1, MPI_INT, r, 1, MPI_INT, world), MPI_ERR_BUFFER},
      {"result in place", MPI_Allreduce(s, MPI_IN_PLACE, 1, MPI_INT, MPI_SUM, world), MPI_ERR_BUFFER},
      {"null counts", MPI_Allgatherv(s, 1, MPI_INT, r, nullptr, at, MPI_INT, world), MPI_ERR_ARG},
      {"null buffer for blocks", MPI_Allgatherv(s, 1, MPI_INT, nullptr, n, n, MPI_INT, world),
       MPI_ERR_BUFFER},
      {"negative counts", MPI_Reduce_scatter(s, r, negative.data(), MPI_INT, MPI_SUM, world), MPI_ERR_COUNT},
      {"null types", MPI_Alltoallw(s, n, at, none.data(), r, n, at, none.data(), world), MPI_ERR_TYPE},
      {"no topology", MPI_Neighbor_alltoall(s, 1, MPI_INT, r, 1, MPI_INT, world), MPI_ERR_TOPOLOGY},
  };
  for (const auto &c : cases) EXPECT_EQ(error_class(c.got), c.want) << c.name;
  MPI_Type_free(&uncommitted);

  MPI_Request request;
  ASSERT_OK(MPI_Iallreduce(n, r, 1, MPI_INT, MPI_SUM, world, &request));
  EXPECT_CLASS(MPI_Cancel(&request), MPI_ERR_REQUEST);
  EXPECT_CLASS(MPI_Request_free(&request), MPI_ERR_REQUEST);
  for (int done = 0; !done;) ASSERT_OK(MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE));
  ASSERT_OK(MPI_Request_free(&request));
  EXPECT_EQ(b[0], size);
}

TEST(BadInput, SizesThatDifferAreReportedWithoutAHang) {
  int size = size_of(), rank = rank_in();
  if (size == 1) return;
  fresh_and_used([&](MPI_Comm comm) {
    for (int count : {2, 20000}) {
      int own = rank == 0 ? count : count - 1;
      std::vector<int> in(count * size), out(count * size);
      int classes[] = {error_class(MPI_Bcast(in.data(), own, MPI_INT, 0, comm)),
                       error_class(MPI_Gather(in.data(), own, MPI_INT, out.data(), own, MPI_INT, 1, comm)),
                       error_class(MPI_Alltoall(in.data(), own, MPI_INT, out.data(), own, MPI_INT, comm)),
                       error_class(MPI_Allreduce(in.data(), out.data(), own, MPI_INT, MPI_SUM, comm))};
      int reported[4];
      for (int i = 0; i < 4; i++) reported[i] = classes[i] == MPI_ERR_TRUNCATE || classes[i] == MPI_ERR_COUNT;
      ASSERT_OK(MPI_Allreduce(MPI_IN_PLACE, reported, 4, MPI_INT, MPI_LOR, comm));
      for (int i = 0; i < 4; i++) EXPECT_TRUE(reported[i]) << "call " << i << " with " << count << " ints";
    }
  });
}

TEST(BadInput, SharedSlotsSurviveAnyDifferenceInSize) {
  if (size_of() == 1 || std::getenv("HALYARD_TRANSPORT") || std::getenv("HALYARD_SIMULATED_NODE_SIZE"))
    return;
  warm_up(world);
  const int counts[] = {0, 1, 4000, 200000};
  std::vector<int> data(counts[3]);
  for (int first : counts) {
    for (int others : counts) {
      int own = rank_in() == 0 ? first : others, want = own == first  ? MPI_SUCCESS
                                                        : own < first ? MPI_ERR_TRUNCATE
                                                                      : MPI_ERR_COUNT;
      data[0] = rank_in() + first;
      EXPECT_CLASS(MPI_Bcast(data.data(), own, MPI_INT, 0, world), want);
      EXPECT_TRUE(own == 0 || first == 0 || data[0] == first);
      if (memory_kinds().size() > 1) continue;  // long reductions then begin with a vote
      int code = MPI_Allreduce(MPI_IN_PLACE, data.data(), own, MPI_INT, MPI_MAX, world);
      EXPECT_EQ(code != MPI_SUCCESS, own > 0 && first != others);
      if (first == 0 || others == 0) continue;
      code = MPI_Reduce(rank_in() == 0 ? MPI_IN_PLACE : data.data(), data.data(), own, MPI_INT, MPI_MAX, 0,
                        world);
      EXPECT_TRUE(rank_in() > 0 || (code != MPI_SUCCESS) == (first != others));
    }
  }
}

TEST(Crowded, TenThousandAllreducesEnd) {
  for (int i = 0; i < 10000; i++) {
    int sum = i;
    ASSERT_EQ(MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, world), MPI_SUCCESS);
    ASSERT_EQ(sum, i * size_of());
  }
}

TEST(Threads, EachUsesItsOwnCommunicator) {
  Comm comms[3];
  for (Comm &comm : comms) ASSERT_OK(MPI_Comm_dup(world, &comm.handle));
  std::vector<std::thread> threads;
  threads.reserve(3);
  for (int t = 0; t < 3; t++) {
    threads.emplace_back([&, t] {
      for (int i = 0; i < 60; i++) {
        Comm child;
        std::vector<int> sums(i % 10 == 0 ? 30000 : 2, i + t);
        ASSERT_OK(MPI_Comm_split(comms[t], 0, 0, &child.handle));
        ASSERT_OK(MPI_Allreduce(MPI_IN_PLACE, sums.data(), static_cast<int>(sums.size()), MPI_INT, MPI_SUM,
                                i % 2 ? child : comms[t]));
        ASSERT_EQ(sums.back(), (i + t) * size_of());
      }
    });
  }
  for (std::thread &thread : threads) thread.join();
}

// Untouched pages of it cost nothing. A few bytes carry marks: the ends, and those around 2 GiB.
class Huge {
 public:
  explicit Huge(size_t bytes)
      : data(static_cast<char *>(mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))),
        bytes_(bytes) {
    madvise(data, bytes, MADV_HUGEPAGE);
  }
  ~Huge() { munmap(data, bytes_); }
  static std::vector<size_t> marks(size_t bytes) { return {0, (1UL << 31) - 1, 1UL << 31, bytes - 1}; }
  char *const data;

 private:
  size_t bytes_;
};

TEST(Huge, BroadcastPast2GiB) {
  const size_t doubles = 300000000, bytes = doubles * sizeof(double);
  warm_up(world);
  Huge buffer(bytes);
  for (size_t at : Huge::marks(bytes)) buffer.data[at] = static_cast<char>(rank_in() == 0 ? at % 101 + 1 : 0);
  ASSERT_OK(MPI_Bcast(buffer.data, doubles, MPI_DOUBLE, 0, world));
  for (size_t at : Huge::marks(bytes)) EXPECT_EQ(buffer.data[at], static_cast<char>(at % 101 + 1)) << at;
}

TEST(Huge, GatherPast2GiB) {
  const size_t bytes = 2400UL << 20, block = bytes / size_of();
  Huge own(block), all(bytes);
  for (size_t at : Huge::marks(bytes))
    if (static_cast<int>(at / block) == rank_in()) own.data[at % block] = static_cast<char>(at % 101 + 1);
  auto count = static_cast<MPI_Count>(block);
  ASSERT_OK(MPI_Gather_c(own.data, count, MPI_BYTE, all.data, count, MPI_BYTE, 0, world));
  for (size_t at : Huge::marks(bytes))
    EXPECT_EQ(all.data[at], static_cast<char>(rank_in() == 0 ? at % 101 + 1 : 0)) << at;
}

}  // namespace
