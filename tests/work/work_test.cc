// The work queue and posted callbacks, in one process.
#include <gtest/gtest.h>

#include <functional>
#include <future>
#include <list>
#include <numeric>
#include <thread>
#include <vector>

extern "C" {
#include "runtime/engine/work.h"
}

namespace {

struct Call : hy_work {
  Call(const void *name, std::function<int()> function) : hy_work{}, body(std::move(function)) {
    run = [](hy_work *self) { return static_cast<Call *>(self)->body(); };
    series = name;
    EXPECT_EQ(hy_work_start(this, hy_blocker_init(&blocker)), HY_PENDING);
  }
  int wait() { return hy_block(&blocker, HY_PENDING); }

  std::function<int()> body;
  hy_blocker blocker{};
};

TEST(Work, RunsASeriesInOrder) {
  std::vector<int> ran, expected(200);
  std::iota(expected.begin(), expected.end(), 0);
  std::list<Call> calls;
  for (int i : expected)
    calls.emplace_back(&ran, [&ran, i] {
      ran.push_back(i);
      return i;
    });
  int i = 0;
  for (Call &call : calls) EXPECT_EQ(call.wait(), i++);
  EXPECT_EQ(ran, expected);
}

TEST(Work, CallsThatBlockHoldUpOnlyTheirOwnSeries) {
  std::promise<void> release;
  std::shared_future<void> released = release.get_future();
  auto block = [released] {
    released.wait();
    return 1;
  };
  std::list<Call> blocked;
  for (int i = 0; i < 12; i++) blocked.emplace_back(i == 0 ? &release : nullptr, block);
  Call behind(&release, [] { return 2; }), beside(nullptr, [] { return 3; });
  EXPECT_EQ(beside.wait(), 3);
  EXPECT_EQ(behind.blocker.outcome, HY_PENDING);
  release.set_value();
  EXPECT_EQ(behind.wait(), 2);
  for (Call &call : blocked) EXPECT_EQ(call.wait(), 1);
}

TEST(Work, WorkWithoutACompletionMayFreeItself) {
  static int name, freed;
  auto *work = new hy_work{};
  work->series = &name;
  work->run = [](hy_work *self) {
    delete self;
    return ++freed;
  };
  ASSERT_EQ(hy_work_start(work, nullptr), HY_PENDING);
  EXPECT_EQ(Call(&name, [] { return freed; }).wait(), 1);
}

// MPI_Pready posts its partition while the progress thread has the lock. That thread then leaves, and the
// program's wait for the partition takes no locks.
TEST(Posting, ACallbackOutlastsTheLocks) {
  static bool ran;
  hy_callback callback = {[](hy_callback *) { ran = true; }, nullptr};
  hy_lock_add_user();
  HY_ENTER("the holder", HY_LOCK_NONE);
  ASSERT_TRUE(hy_lock_try(hy_main_worker()));
  std::thread([&] {
    HY_ENTER("the poster", HY_LOCK_NONE);
    hy_lock_post(hy_main_worker(), &callback);
    hy_leave();
  }).join();
  hy_lock_release(hy_thread.held);
  hy_leave();
  hy_lock_remove_user();
  EXPECT_FALSE(ran);

  HY_ENTER("the wait", HY_LOCK_PROCESS);
  hy_progress();
  EXPECT_TRUE(ran);
  hy_leave();
}

}  // namespace
