// Epochs, locks, passive progress and threads.
#include <chrono>
#include <thread>

#include "tests/rma/window.h"

namespace {

MPI_Group group_of(int rank) {
  MPI_Group world = MPI_GROUP_NULL, one = MPI_GROUP_NULL;
  MPI_Comm_group(MPI_COMM_WORLD, &world);
  MPI_Group_incl(world, 1, &rank, &one);
  MPI_Group_free(&world);
  return one;
}

// The target reads its memory as soon as its own call returns.
TEST(Active, DeliversBeforeTheTargetsEpochEnds) {
  for (const Exposure &exposure : distinct_exposures()) {
    Window<int> win(exposure, std::vector<int>(20000, -1));
    for (int round = 0; round < 24; round++) {
      int count = round % 2 == 0 ? 1 : 20000, style = round / 2 % 4, to = next_rank();
      std::vector<int> given = numbered(count, round), got(count);
      MPI_Group origins = group_of(previous_rank()), targets = group_of(to);
      int assertions = style == 3 ? MPI_MODE_NOCHECK : 0;
      ASSERT_OK(style == 0 ? MPI_Win_fence(MPI_MODE_NOPRECEDE, win) : MPI_Win_post(origins, assertions, win));
      if (style == 3) MPI_Barrier(MPI_COMM_WORLD);
      if (style != 0) {
        ASSERT_OK(MPI_Win_start(targets, assertions, win));
      }
      MPI_Group_free(&origins);
      MPI_Group_free(&targets);
      ASSERT_OK(MPI_Put(given.data(), count, MPI_INT, to, win.at(to), count, MPI_INT, win));
      ASSERT_OK(style == 0 ? MPI_Win_fence(MPI_MODE_NOSUCCEED, win) : MPI_Win_complete(win));
      for (int done = style == 0; done == 0;) {
        done = 1;
        ASSERT_OK(style == 1 ? MPI_Win_test(win, &done) : MPI_Win_wait(win));
      }
      copy_any_memory(got.data(), win.data(), count * sizeof(int));
      ASSERT_TRUE(got == given) << exposure << ", round " << round;
    }
  }
}

TEST(Passive, ExclusiveLocksKeepWritersAndReadersOut) {
  for (const Exposure &exposure : distinct_exposures()) {
    const int rounds = exposure.memory == Memory::host ? 100 : 10;
    Window<int> win(exposure, {0, 0});
    for (int i = 0; i < 3 * rounds; i++) {
      int style = (i + rank_in()) % 3, pair[2] = {-1, -2};
      ASSERT_OK(style == 2 ? MPI_Win_lock_all(0, win)
                           : MPI_Win_lock(style == 0 ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, 0, 0, win));
      for (int half = 0; half < 2; half++) {
        ASSERT_OK(MPI_Get(&pair[half], 1, MPI_INT, 0, win.at(0, half), 1, MPI_INT, win));
        ASSERT_OK(MPI_Win_flush_all(win));
        if (style != 0) continue;
        pair[half]++;
        ASSERT_OK(MPI_Put(&pair[half], 1, MPI_INT, 0, win.at(0, half), 1, MPI_INT, win));
      }
      ASSERT_OK(style == 2 ? MPI_Win_unlock_all(win) : MPI_Win_unlock(0, win));
      ASSERT_EQ(pair[0], pair[1]) << exposure;
    }
    EXPECT_EQ(win.get()[0], rank_in() == 0 ? rounds * size_of() : 0) << exposure;
  }
}

// Rank 0 keeps its shared lock until rank 2 has had one, while rank 1 waits for an exclusive lock.
TEST(Passive, AWaitingWriterDoesNotShutOutReadersForGood) {
  if (size_of() < 3) GTEST_SKIP() << "needs 3 ranks";
  Window<int> win({Flavor::allocated, Memory::host}, {0});
  if (rank_in() == 0) {
    ASSERT_OK(MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win));
  }
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank_in() == 2) std::this_thread::sleep_for(std::chrono::milliseconds(20));
  if (rank_in() == 1 || rank_in() == 2) {
    ASSERT_OK(MPI_Win_lock(rank_in() == 1 ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, 0, 0, win));
  }
  if (rank_in() == 2) MPI_Send(nullptr, 0, MPI_INT, 0, 0, MPI_COMM_WORLD);
  if (rank_in() == 0) MPI_Recv(nullptr, 0, MPI_INT, 2, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  if (rank_in() < 3) {
    ASSERT_OK(MPI_Win_unlock(0, win));
  }
}

void raise_flag(const Window<int> &flag, int rank) {
  int one = 1;
  ASSERT_OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, flag));
  ASSERT_OK(MPI_Accumulate(&one, 1, MPI_INT, rank, flag.at(rank), 1, MPI_INT, MPI_REPLACE, flag));
  ASSERT_OK(MPI_Win_unlock(rank, flag));
}

void compute_until_raised(const Window<int> &flag) {
  while (__atomic_load_n(flag.data(), __ATOMIC_ACQUIRE) == 0)
    std::this_thread::sleep_for(std::chrono::microseconds(200));
}

// The target makes no MPI call until the origin is done, so a need for one would hang.
TEST(Passive, EpochsFinishWhileTheTargetComputes) {
  const int count = 40000;
  for (const Exposure &exposure : all_exposures()) {
    Window<int> win(exposure, std::vector<int>(count, 0)), flag({Flavor::allocated, Memory::host}, {0});
    std::vector<int> given = numbered(count, 1), got(count), doubled(count);
    for (int i = 0; i < count; i++) doubled[i] = 2 * given[i];
    if (rank_in() == 0) compute_until_raised(flag);
    if (rank_in() == last_rank()) {
      ASSERT_OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win));
      for (int n : {1, 2000, count, 1}) {
        ASSERT_OK(MPI_Put(given.data(), n, MPI_INT, 0, win.at(0), n, MPI_INT, win));
        ASSERT_OK(MPI_Win_flush(0, win));
        ASSERT_OK(MPI_Accumulate(given.data(), n, MPI_INT, 0, win.at(0), n, MPI_INT, MPI_SUM, win));
        ASSERT_OK(MPI_Win_flush(0, win));
      }
      ASSERT_OK(MPI_Get(got.data(), count, MPI_INT, 0, win.at(0), count, MPI_INT, win));
      ASSERT_OK(MPI_Win_unlock(0, win));
      EXPECT_TRUE(got == doubled) << exposure;
      raise_flag(flag, 0);
    }
    std::vector<int> held = win.get();
    EXPECT_TRUE(rank_in() != 0 || held == doubled) << exposure;
  }
}

TEST(Passive, ADetachFinishesWhileTheOriginComputes) {
  Window<int> flag({Flavor::allocated, Memory::host}, {0}),
      win({Flavor::dynamic, Memory::host}, numbered(20000, 0));
  std::vector<int> got(20000);
  ASSERT_OK(MPI_Win_lock_all(0, win));
  ASSERT_OK(MPI_Get(got.data(), 20000, MPI_INT, 0, win.at(0), 20000, MPI_INT, win));
  ASSERT_OK(MPI_Win_unlock_all(win));
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank_in() == last_rank()) compute_until_raised(flag);
  if (rank_in() == 0) {
    ASSERT_OK(MPI_Win_detach(win, win.data()));
    raise_flag(flag, last_rank());
  }
  EXPECT_TRUE(got == numbered(20000, 0));
}

int poll_flag(const Window<int> &flag, bool by_fetch) {
  int seen = 0;
  EXPECT_OK(MPI_Win_lock(by_fetch ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, 0, by_fetch ? MPI_MODE_NOCHECK : 0,
                         flag));
  if (!by_fetch) {
    EXPECT_OK(MPI_Get(&seen, 1, MPI_INT, 0, flag.at(0), 1, MPI_INT, flag));
  }
  while (by_fetch && seen == 0 && !testing::Test::HasFailure()) {
    EXPECT_OK(MPI_Fetch_and_op(nullptr, &seen, MPI_INT, 0, flag.at(0), MPI_NO_OP, flag));
    EXPECT_OK(MPI_Win_flush_local(0, flag));
  }
  EXPECT_OK(MPI_Win_unlock(0, flag));
  return seen;
}

// The window wakes the progress thread, which finds the operands while rank 0 sleeps.
TEST(Passive, AUsersOpStaysOnTheApplicationsThread) {
  static const std::thread::id application = std::this_thread::get_id();
  MPI_Op add = MPI_OP_NULL;
  MPI_Op_create(
      [](void *in, void *inout, int *, MPI_Datatype *) {
        EXPECT_EQ(std::this_thread::get_id(), application);
        *static_cast<int *>(inout) += *static_cast<int *>(in);
      },
      1, &add);
  int exposed = 0;
  MPI_Win win = MPI_WIN_NULL;
  ASSERT_OK(MPI_Win_create(&exposed, sizeof exposed, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win));
  for (Memory memory : memory_kinds()) {
    Array<int> sum(memory, std::vector<int>{1});
    MPI_Request request;
    std::this_thread::sleep_for(std::chrono::milliseconds(rank_in() == 0 ? 0 : 10));
    ASSERT_OK(MPI_Iallreduce(MPI_IN_PLACE, sum.data(), 1, MPI_INT, add, MPI_COMM_WORLD, &request));
    std::this_thread::sleep_for(std::chrono::milliseconds(rank_in() == 0 ? 60 : 0));
    ASSERT_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    EXPECT_EQ(sum.get(), std::vector<int>{size_of()});
  }
  MPI_Win_free(&win);
  MPI_Op_free(&add);
}

TEST(Passive, PollingALocalFlagServesOtherWindows) {
  for (const Exposure &exposure : distinct_exposures()) {
    for (bool by_fetch : {false, true}) {
      Window<int> flag(exposure, {0}), other({Flavor::dynamic, exposure.memory}, {42});
      while (rank_in() == 0 && poll_flag(flag, by_fetch) == 0) ASSERT_FALSE(HasFailure());
      if (rank_in() != last_rank()) continue;
      int got = 0;
      ASSERT_OK(MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, other));
      ASSERT_OK(MPI_Get(&got, 1, MPI_INT, 0, other.at(0), 1, MPI_INT, other));
      ASSERT_OK(MPI_Win_unlock(0, other));
      EXPECT_EQ(got, 42);
      raise_flag(flag, 0);
    }
  }
}

// Inside a node an allocated window does not wake the progress thread, so the polling calls must do the work.
TEST(Passive, PollingALocalFlagServesMessages) {
  for (bool by_fetch : {false, true}) {
    Window<int> flag({Flavor::allocated, Memory::host}, {0});
    int value = rank_in();
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank_in() == 0) MPI_Irecv(&value, 1, MPI_INT, last_rank(), 0, MPI_COMM_WORLD, &request);
    MPI_Barrier(MPI_COMM_WORLD);
    while (rank_in() == 0 && poll_flag(flag, by_fetch) == 0) ASSERT_FALSE(HasFailure());
    if (rank_in() == last_rank()) {
      ASSERT_OK(MPI_Ssend(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD));
      raise_flag(flag, 0);
    }
    ASSERT_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    EXPECT_EQ(value, rank_in() == 0 ? last_rank() : rank_in());
  }
}

// Each thread's datatype differs, and its operand takes several packets.
void accumulate_rounds(const Window<int> &win, int thread, int count, int rounds) {
  std::vector<int> ones(count, 1), old(count);
  MPI_Datatype column = MPI_DATATYPE_NULL;
  int to = next_rank();
  MPI_Type_create_hvector(count, 1, (thread + 1) * static_cast<MPI_Aint>(sizeof(int)), MPI_INT, &column);
  MPI_Type_commit(&column);
  for (int i = 0; i < rounds; i++) {
    ASSERT_OK(MPI_Get_accumulate(ones.data(), count, MPI_INT, old.data(), count, MPI_INT, to, win.at(to), 1,
                                 column, MPI_SUM, win));
    ASSERT_OK(thread % 2 == 0 ? MPI_Win_flush(to, win) : MPI_Win_flush_all(win));
    ASSERT_GE(old.back(), i);
  }
  MPI_Type_free(&column);
}

TEST(Threads, ShareOneEpoch) {
  const int threads = 4, count = 3000, rounds = 25;
  for (const Exposure &exposure : distinct_exposures()) {
    std::vector<int> wanted(threads * count, 0);
    Window<int> win(exposure, wanted);
    std::vector<std::thread> running;
    ASSERT_OK(MPI_Win_lock_all(0, win));
    for (int thread = 0; thread < threads; thread++) {
      running.emplace_back([&win, thread] { accumulate_rounds(win, thread, count, rounds); });
      for (int i = 0; i < count; i++) wanted[i * (thread + 1)] += rounds;
    }
    for (std::thread &thread : running) thread.join();
    ASSERT_OK(MPI_Win_unlock_all(win));
    EXPECT_TRUE(win.get() == wanted) << exposure;
  }
}

// Each thread has a window of its own, and so perhaps a worker of its own.
// Each thread keeps some of the blocks that it frees. Others free what it leaves behind, after it has ended.
TEST(Threads, NeverGetTheSameBlock) {
  std::vector<std::vector<long *>> kept(4);
  for (int round = 0; round < 6; round++) {
    std::vector<std::thread> running;
    running.reserve(kept.size());
    for (size_t thread = 0; thread < kept.size(); thread++)
      running.emplace_back([&blocks = kept[(thread + round) % kept.size()]] {
        for (int turn = 0; turn < 300; turn++) {
          size_t wanted = turn * 7 % 20;
          for (; blocks.size() > wanted; blocks.pop_back()) {
            ASSERT_EQ(*blocks.back(), reinterpret_cast<long>(&blocks) + static_cast<long>(blocks.size()));
            ASSERT_OK(MPI_Free_mem(blocks.back()));
          }
          while (blocks.size() < wanted) {
            ASSERT_OK(MPI_Alloc_mem(turn % 50 == 0 ? 900 : 8 + turn / 100 * 60, MPI_INFO_NULL,
                                    &blocks.emplace_back()));
            *blocks.back() = reinterpret_cast<long>(&blocks) + static_cast<long>(blocks.size());
          }
        }
      });
    for (std::thread &thread : running) thread.join();
  }
  for (const auto &blocks : kept)
    for (long *block : blocks) ASSERT_OK(MPI_Free_mem(block));
}

TEST(Threads, FindASecondFreeOfABlockThatAnotherKeeps) {
  void *block = nullptr;
  for (int round = 0; round < 3; round++) {
    ASSERT_OK(MPI_Alloc_mem(64, MPI_INFO_NULL, &block));
    ASSERT_OK(MPI_Free_mem(block));
    EXPECT_CLASS(MPI_Free_mem(block), MPI_ERR_BASE);
    std::thread([&] { EXPECT_CLASS(MPI_Free_mem(block), MPI_ERR_BASE); }).join();
  }
}

TEST(Threads, LockAndCountOnSeparateWindows) {
  const int rounds = 50;
  Window<int> first({Flavor::dynamic, Memory::host}, {0, 0}, "same_op"),
      second({Flavor::allocated, Memory::host}, {0, 0}, "same_op");
  auto count = [](const Window<int> &win) {
    for (int i = 0, one = 1, value = 0, old = 0; i < rounds; i++) {
      ASSERT_OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win));
      ASSERT_OK(MPI_Get(&value, 1, MPI_INT, 0, win.at(0), 1, MPI_INT, win));
      ASSERT_OK(MPI_Fetch_and_op(&one, &old, MPI_INT, 0, win.at(0, 1), MPI_SUM, win));
      ASSERT_OK(MPI_Win_flush(0, win));
      EXPECT_EQ(value++, old);
      ASSERT_OK(MPI_Put(&value, 1, MPI_INT, 0, win.at(0), 1, MPI_INT, win));
      ASSERT_OK(MPI_Win_unlock(0, win));
    }
  };
  std::thread other(count, std::cref(first));
  count(second);
  other.join();
  for (const Window<int> *win : {&first, &second}) {
    // The thread sanitizer cannot see an order that leads through another process, as a barrier's does.
    ASSERT_OK(MPI_Win_fence(MPI_MODE_NOSUCCEED, *win));
    EXPECT_EQ(win->get(), std::vector<int>(2, rank_in() == 0 ? rounds * size_of() : 0));
  }
}

}  // namespace
