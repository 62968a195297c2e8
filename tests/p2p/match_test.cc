// The matcher against two plain lists, which are the standard's own description of matching.
#include <gtest/gtest.h>
#include <mpi.h>

#include <algorithm>
#include <list>
#include <random>

extern "C" {
#include "runtime/p2p/match.h"
}

namespace {

bool accepts(hy_envelope pattern, hy_envelope envelope) {
  return pattern.context == envelope.context &&
         (pattern.source == MPI_ANY_SOURCE || pattern.source == envelope.source) &&
         (pattern.tag == MPI_ANY_TAG || pattern.tag == envelope.tag);
}

hy_matcher matcher;

struct Model {
  std::list<hy_posted> posted;
  std::list<hy_unexpected> unexpected;

  void arrive(hy_envelope envelope) {
    auto want =
        std::find_if(posted.begin(), posted.end(), [&](auto &p) { return accepts(p.entry.key, envelope); });
    ASSERT_EQ(hy_match_take_posted(&matcher, envelope), want == posted.end() ? nullptr : &*want);
    if (want != posted.end())
      posted.erase(want);
    else
      hy_match_store(&matcher, &unexpected.emplace_back(), envelope);
  }

  void receive(hy_envelope pattern) {
    auto want = std::find_if(unexpected.begin(), unexpected.end(),
                             [&](auto &m) { return accepts(pattern, m.entries[0].key); });
    ASSERT_EQ(hy_match_find_unexpected(&matcher, pattern), want == unexpected.end() ? nullptr : &*want);
    if (want == unexpected.end()) return hy_match_post(&matcher, &posted.emplace_back(), pattern);
    hy_match_remove(&matcher, &*want);
    unexpected.erase(want);
  }
};

TEST(Match, AgreesWithLinearQueues) {
  std::mt19937 random(1);
  auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  Model model;
  hy_matcher_init(&matcher);
  for (int step = 0; step < 30000 && !HasFatalFailure(); step++) {
    hy_envelope key = {4 * static_cast<uint64_t>(below(3)), below(5), below(40)};
    int arriving_share = step / 2000 % 2 == 0 ? 70 : 30;  // each queue in turn grows past its table
    if (below(100) < arriving_share) {
      model.arrive(key);
    } else if (below(20) == 0 && !model.posted.empty()) {
      hy_match_withdraw(&matcher, &model.posted.back());
      model.posted.pop_back();
    } else {
      if (step > 1000 && below(8) == 0) key.source = MPI_ANY_SOURCE;  // first used with messages waiting
      if (step > 5000 && below(8) == 0) key.tag = MPI_ANY_TAG;
      model.receive(key);
    }
  }
}

}  // namespace
