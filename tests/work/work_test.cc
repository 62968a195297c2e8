// The work queue, in one process.
#include <gtest/gtest.h>

#include <functional>
#include <future>
#include <list>
#include <numeric>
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

}  // namespace
