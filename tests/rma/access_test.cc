// Every call on every window and memory kind, against a model; and atomicity.
#include <algorithm>
#include <numeric>
#include <random>

#include "tests/rma/window.h"
#include "tests/support/refuse.h"
#include "tests/support/variable.h"

namespace {

enum class Call { put, get, accumulate, replace, fetch, read };
enum class Shape { contiguous, strided, scattered };

// `count` ints among 2 * count + 1.
class Selection {
 public:
  Selection(Shape shape, int count) : places_(count) {
    for (int i = 0; i < count; i++) places_[i] = shape == Shape::contiguous ? i : 2 * i;
    if (shape == Shape::contiguous) {
      count_ = count;
      return;
    }
    if (shape == Shape::strided) {
      MPI_Type_vector(count, 1, 2, MPI_INT, &type_);
    } else {
      std::shuffle(places_.begin(), places_.end(), std::mt19937(count));
      MPI_Type_create_indexed_block(count, 1, places_.data(), MPI_INT, &type_);
    }
    MPI_Type_commit(&type_);
  }
  // A pending operation must survive this.
  void free_type() {
    if (type_ != MPI_INT) MPI_Type_free(&type_);
  }
  int count() const { return count_; }
  MPI_Datatype type() const { return type_; }
  int operator[](int i) const { return places_[i]; }

 private:
  std::vector<int> places_;
  int count_ = 1;
  MPI_Datatype type_ = MPI_INT;
};

struct Case {
  Call call;
  int count;
  Shape origin, target;
  Memory memory;
  bool with_request;
};

int start(const Case &c, int *operand, int *result, const Selection &here, const Selection &there,
          MPI_Aint disp, MPI_Win win, MPI_Request *request) {
  int n = here.count(), m = there.count(), to = next_rank();
  MPI_Datatype mine = here.type(), theirs = there.type();
  MPI_Op op = c.call == Call::replace ? MPI_REPLACE : c.call == Call::read ? MPI_NO_OP : MPI_SUM;
  switch (c.call) {
    case Call::put:
      return c.with_request ? MPI_Rput(operand, n, mine, to, disp, m, theirs, win, request)
                            : MPI_Put(operand, n, mine, to, disp, m, theirs, win);
    case Call::get:
      return c.with_request ? MPI_Rget(result, n, mine, to, disp, m, theirs, win, request)
                            : MPI_Get(result, n, mine, to, disp, m, theirs, win);
    case Call::accumulate:
    case Call::replace:
      return c.with_request ? MPI_Raccumulate(operand, n, mine, to, disp, m, theirs, op, win, request)
                            : MPI_Accumulate(operand, n, mine, to, disp, m, theirs, op, win);
    default:
      return c.with_request
                 ? MPI_Rget_accumulate(operand, n, mine, result, n, mine, to, disp, m, theirs, op, win,
                                       request)
                 : MPI_Get_accumulate(operand, n, mine, result, n, mine, to, disp, m, theirs, op, win);
  }
}

// Every rank makes the same calls on the next rank, so one model stands for all windows.
void run_case(const Case &c, Window<int> &win, std::vector<int> &model) {
  Selection here(c.origin, c.count), there(c.target, c.count);
  std::vector<int> given = numbered(2 * c.count + 1, c.count), wanted(given.size(), -1);
  Array<int> operand(c.memory, given), result(c.memory, wanted);
  for (int i = 0; i < c.count; i++) {
    int &cell = model[1 + there[i]];
    if (c.call == Call::get || c.call == Call::fetch || c.call == Call::read) wanted[here[i]] = cell;
    if (c.call == Call::put || c.call == Call::replace) cell = given[here[i]];
    if (c.call == Call::accumulate || c.call == Call::fetch) cell += given[here[i]];
  }
  MPI_Request request = MPI_REQUEST_NULL;
  ASSERT_OK(start(c, operand.data(), result.data(), here, there, win.at(next_rank(), 1), win, &request));
  here.free_type();
  there.free_type();
  ASSERT_OK(c.with_request ? MPI_Wait(&request, MPI_STATUS_IGNORE) : MPI_Win_flush_local(next_rank(), win));
  ASSERT_TRUE(result.get() == wanted);
  operand.set(std::vector<int>(given.size(), -7));
  ASSERT_OK(MPI_Win_flush(next_rank(), win));
  ASSERT_TRUE(win.get() == model);
}

// The counts lie on both sides of each size at which the path changes.
TEST(Access, MatchesTheModelForEveryCallShapeAndSize) {
  const int counts[] = {1, 3, 257, 1024, 1025, 8193, 16384};
  std::mt19937 random(5);
  for (const Exposure &exposure : all_exposures()) {
    std::vector<int> model = numbered(2 * 16384 + 2, 1000000);
    Window<int> win(exposure, model);
    ASSERT_OK(MPI_Win_lock_all(0, win));
    for (Call call : {Call::put, Call::get, Call::accumulate, Call::replace, Call::fetch, Call::read}) {
      for (int count : counts) {
        auto shape = [&] {
          return random() % 2 == 0 ? Shape::contiguous : static_cast<Shape>(1 + random() % 2);
        };
        Case c = {call,
                  count,
                  shape(),
                  shape(),
                  memory_kinds()[random() % memory_kinds().size()],
                  random() % 2 == 0};
        SCOPED_TRACE(testing::Message()
                     << exposure << ", call " << int(call) << ", count " << count << ", shapes "
                     << int(c.origin) << int(c.target) << ", origin in " << c.memory);
        ASSERT_NO_FATAL_FAILURE(run_case(c, win, model));
      }
    }
    ASSERT_OK(MPI_Win_unlock_all(win));
  }
}

TEST(Access, MovesMoreThanAStagingBuffer) {
  const int count = 140001;
  for (const Exposure &exposure : distinct_exposures()) {
    std::vector<int> model = numbered(2 * count + 2, 7);
    Window<int> win(exposure, model);
    ASSERT_OK(MPI_Win_lock_all(0, win));
    for (Call call : {Call::put, Call::get, Call::fetch}) {
      for (Shape shape : {Shape::contiguous, Shape::strided}) {
        SCOPED_TRACE(testing::Message() << exposure << ", call " << int(call) << ", shape " << int(shape));
        ASSERT_NO_FATAL_FAILURE(
            run_case({call, count, Shape::contiguous, shape, exposure.memory, false}, win, model));
      }
    }
    ASSERT_OK(MPI_Win_unlock_all(win));
  }
}

bool shares_node_with_next() {
  MPI_Comm node = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  bool shares = size_of(node) == size_of() || rank_in(node) + 1 < size_of(node);
  MPI_Comm_free(&node);
  return shares;
}

std::string fastest_path(const Exposure &exposure, bool near) {
  if (exposure.memory == Memory::device)
    return near ? "cuda_ipc" : std::getenv("TEST_GPUDIRECT") != nullptr ? "ucx" : "request";
  bool rdma = std::getenv("HALYARD_RDMA_WINDOWS") != nullptr || std::getenv("TEST_GUEST") != nullptr;
  if (!near) return rdma ? "ucx" : "request";
  return exposure.flavor == Flavor::created || exposure.flavor == Flavor::dynamic ? "direct" : "mapped";
}

// Shorter accesses may go as requests.
TEST(Access, TakesTheFastestPathForLongContiguousData) {
  bool near = shares_node_with_next();
  const int count = 40000;
  for (const Exposure &exposure : all_exposures()) {
    std::vector<int> model(2 * count + 2, 0);
    Window<int> win(exposure, model);
    Variable taken(("halyard_rma_" + fastest_path(exposure, near) + "_operations").c_str());
    ASSERT_OK(MPI_Win_lock_all(0, win));
    for (Call call : {Call::put, Call::get}) {
      run_case({call, count, Shape::contiguous, Shape::contiguous, exposure.memory, false}, win, model);
      EXPECT_EQ(taken.take(), 1) << exposure << ", call " << int(call);
    }
    ASSERT_OK(MPI_Win_unlock_all(win));
  }
}

// The refusals begin after the first copies have worked: on one side, and then on both.
TEST(Refused, KernelCopiesBecomeRequests) {
  const int count = 100000;
  std::vector<int> model(2 * count + 2, 0);
  Window<int> win({Flavor::created, Memory::host}, model);
  ASSERT_OK(MPI_Win_lock_all(0, win));
  for (int refusing = -1; refusing < 2; refusing++) {
    if (rank_in() == refusing) {
      refuse(SYS_process_vm_readv);
      refuse(SYS_process_vm_writev);
    }
    for (Call call : {Call::accumulate, Call::get, Call::put})
      ASSERT_NO_FATAL_FAILURE(
          run_case({call, count, Shape::contiguous, Shape::contiguous, Memory::host, false}, win, model));
  }
  ASSERT_OK(MPI_Win_unlock_all(win));
}

template <typename T>
void check_single_elements(const Exposure &exposure, Memory memory, MPI_Datatype type, bool swaps) {
  Window<T> win(exposure, {9, 5, 9});
  Array<T> given(memory, {3, 4, 20, 77}), fetched(memory, std::vector<T>(7, 0));
  int to = next_rank();
  const MPI_Op ops[] = {MPI_SUM, MPI_PROD, MPI_MIN, MPI_REPLACE, MPI_NO_OP};
  ASSERT_OK(MPI_Win_lock(MPI_LOCK_SHARED, to, 0, win));
  for (int i = 0; i < 5; i++)
    ASSERT_OK(MPI_Fetch_and_op(i < 4 ? given.data() + i : nullptr, fetched.data() + i, type, to,
                               win.at(to, 1), ops[i], win));
  if (swaps) {
    ASSERT_OK(MPI_Compare_and_swap(given.data(), given.data() + 1, fetched.data() + 5, type, to,
                                   win.at(to, 1), win));
    ASSERT_OK(MPI_Compare_and_swap(given.data() + 1, given.data() + 3, fetched.data() + 6, type, to,
                                   win.at(to, 1), win));
  }
  ASSERT_OK(MPI_Win_unlock(to, win));
  T swapped = swaps ? 77 : 0;
  EXPECT_TRUE(fetched.get() == (std::vector<T>{5, 8, 32, 20, 77, swapped, swapped}));
  EXPECT_TRUE(win.get() == (std::vector<T>{9, static_cast<T>(swaps ? 4 : 77), 9}));
}

TEST(Access, AppliesSingleElementsOfEveryWidthInOrder) {
  for (const Exposure &exposure : distinct_exposures()) {
    for (Memory memory : memory_kinds()) {
      SCOPED_TRACE(testing::Message() << exposure << ", origin in " << memory);
      check_single_elements<int8_t>(exposure, memory, MPI_INT8_T, true);
      check_single_elements<short>(exposure, memory, MPI_SHORT, true);
      check_single_elements<int>(exposure, memory, MPI_INT, true);
      check_single_elements<int64_t>(exposure, memory, MPI_INT64_T, true);
      check_single_elements<double>(exposure, memory, MPI_DOUBLE, false);
      check_single_elements<long double>(exposure, memory, MPI_LONG_DOUBLE, false);
    }
  }
}

// An element of this pair is 12 bytes with a gap, so a stream of them is not cut at 4,096.
TEST(Access, AccumulatesPairs) {
  struct Pair {
    double value;
    int rank;
  };
  for (const Exposure &exposure : distinct_exposures()) {
    std::vector<Pair> mine(1000);
    for (int i = 0; i < 1000; i++) mine[i] = {i % size_of() == rank_in() ? 2.0 : 1.0, rank_in()};
    Window<Pair> win(exposure, std::vector<Pair>(1000, {0, -1}));
    ASSERT_OK(MPI_Win_fence(0, win));
    ASSERT_OK(MPI_Accumulate(mine.data(), 1000, MPI_DOUBLE_INT, 0, win.at(0), 1000, MPI_DOUBLE_INT,
                             MPI_MAXLOC, win));
    ASSERT_OK(MPI_Win_fence(0, win));
    std::vector<Pair> got = win.get();
    for (int i = 0; i < 1000 && rank_in() == 0; i++) ASSERT_EQ(got[i].rank, i % size_of()) << exposure;
  }
}

TEST(Access, KeepsAccumulatesOfMixedSizesInProgramOrder) {
  std::vector<Exposure> exposures = distinct_exposures();
  exposures.push_back({Flavor::dynamic_on_heap, Memory::host});
  for (const Exposure &exposure : exposures) {
    const int counts[] = {1, 2, 1, 1, 1, 20000, 1, 3000, 1, 20000, 2};
    Window<int> win(exposure, std::vector<int>(20000, -1));
    std::vector<std::vector<int>> given;
    std::vector<int> seen(std::size(counts));
    int to = next_rank();
    ASSERT_OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, to, 0, win));
    for (size_t i = 0; i < seen.size(); i++) {
      given.emplace_back(counts[i], i);
      ASSERT_OK(MPI_Accumulate(given[i].data(), counts[i], MPI_INT, to, win.at(to), counts[i], MPI_INT,
                               MPI_REPLACE, win));
      ASSERT_OK(MPI_Fetch_and_op(nullptr, &seen[i], MPI_INT, to, win.at(to), MPI_NO_OP, win));
    }
    ASSERT_OK(MPI_Win_unlock(to, win));
    EXPECT_EQ(seen, numbered(seen.size(), 0)) << exposure;
  }
}

TEST(Atomicity, HoldsForAccumulatesFromHostAndDeviceOrigins) {
  for (Memory target : memory_kinds()) {
    for (Memory origin : memory_kinds()) {
      Window<int> win({Flavor::created, target}, std::vector<int>(1024, 0));
      Array<int> ones(origin, std::vector<int>(1024, 1));
      ASSERT_OK(MPI_Win_fence(0, win));
      for (int i = 0; i < 100; i++)
        ASSERT_OK(MPI_Accumulate(ones.data(), 1024, MPI_INT, 0, 0, 1024, MPI_INT, MPI_SUM, win));
      ASSERT_OK(MPI_Win_fence(0, win));
      EXPECT_TRUE(win.get() == std::vector<int>(1024, rank_in() == 0 ? 100 * size_of() : 0))
          << origin << " to " << target;
    }
  }
}

// The first rounds only fetch, so they use CPU atomics while another rank is already switching to the lock.
TEST(Atomicity, HoldsAcrossLongAccumulatesAndFetches) {
  for (const Exposure &exposure : distinct_exposures()) {
    const int rounds = exposure.memory == Memory::host ? 1000 : 100, early = rounds / 10;
    Window<int> win(exposure, std::vector<int>(1024, 0));
    std::vector<int> ones(1024, 1), fetched(rounds), all(rounds * size_of());
    ASSERT_OK(MPI_Win_lock_all(0, win));
    for (int i = 0; i < rounds + early; i++) {
      if (i >= early) {
        ASSERT_OK(MPI_Accumulate(ones.data(), 1024, MPI_INT, 0, win.at(0), 1024, MPI_INT, MPI_SUM, win));
      }
      if (i < rounds) {
        ASSERT_OK(MPI_Fetch_and_op(ones.data(), &fetched[i], MPI_INT, 0, win.at(0), MPI_SUM, win));
      }
      ASSERT_OK(MPI_Win_flush(0, win));
    }
    ASSERT_OK(MPI_Win_unlock_all(win));
    std::vector<int> wanted(1024, rank_in() == 0 ? rounds * size_of() : 0);
    wanted[0] *= 2;
    EXPECT_TRUE(win.get() == wanted) << exposure;
    MPI_Allgather(fetched.data(), rounds, MPI_INT, all.data(), rounds, MPI_INT, MPI_COMM_WORLD);
    std::sort(all.begin(), all.end());
    EXPECT_EQ(std::adjacent_find(all.begin(), all.end()), all.end()) << exposure;
  }
}

int exchange_word(int form, int value, const Window<int> &win) {
  int old = -1, expected = 1 - value;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Aint at = win.at(0);
  EXPECT_OK(form == 0   ? MPI_Get_accumulate(&value, 1, MPI_INT, &old, 1, MPI_INT, 0, at, 1, MPI_INT,
                                             MPI_REPLACE, win)
            : form == 1 ? MPI_Rget_accumulate(&value, 1, MPI_INT, &old, 1, MPI_INT, 0, at, 1, MPI_INT,
                                              MPI_REPLACE, win, &request)
            : form == 2 ? MPI_Fetch_and_op(&value, &old, MPI_INT, 0, at, MPI_REPLACE, win)
                        : MPI_Compare_and_swap(&value, &expected, &old, MPI_INT, 0, at, win));
  EXPECT_OK(form == 1 ? MPI_Wait(&request, MPI_STATUS_IGNORE) : MPI_Win_flush(0, win));
  return old;
}

TEST(Atomicity, SupportsASpinLockBuiltFromAnyFormOfSwap) {
  for (const Exposure &exposure : distinct_exposures()) {
    const int rounds = exposure.memory == Memory::host ? 200 : 20;
    Window<int> win(exposure, {0, 0});
    ASSERT_OK(MPI_Win_lock_all(0, win));
    for (int i = 0; i < rounds; i++) {
      int counter = -1;
      while (exchange_word(i % 4, 1, win) != 0) ASSERT_FALSE(HasFailure());
      ASSERT_OK(MPI_Get(&counter, 1, MPI_INT, 0, win.at(0, 1), 1, MPI_INT, win));
      ASSERT_OK(MPI_Win_flush(0, win));
      counter++;
      ASSERT_OK(MPI_Put(&counter, 1, MPI_INT, 0, win.at(0, 1), 1, MPI_INT, win));
      ASSERT_OK(MPI_Win_flush(0, win));
      ASSERT_EQ(exchange_word(i % 4, 0, win), 1);
    }
    ASSERT_OK(MPI_Win_unlock_all(win));
    EXPECT_EQ(win.get()[1], rank_in() == 0 ? rounds * size_of() : 0) << exposure;
  }
}

}  // namespace
