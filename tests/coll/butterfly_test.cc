// The rounds of short collectives on a large node, played in one process.
#include <gtest/gtest.h>

#include <string>
#include <vector>

extern "C" {
#include "coll/node/butterfly.h"
}

namespace {

// Combines neighbours: first `pairs` pairs, and then all.
std::string combine(std::vector<std::string> values, size_t pairs) {
  for (; values.size() > 1; pairs = values.size() / 2) {
    for (size_t i = 0; i < pairs; i++) values[i] = "(" + values[2 * i] + " " + values[2 * i + 1] + ")";
    values.erase(values.begin() + static_cast<long>(pairs), values.begin() + static_cast<long>(2 * pairs));
  }
  return values.empty() ? "" : values[0];
}

// Returns the most cells of others that any member reads.
int play(int size, int root) {
  std::vector<std::string> values(size);
  std::vector<int> reads(size);
  for (int rank = 0; rank < size; rank++) values[rank] = std::to_string(rank);
  const std::string want = combine(values, hy_tree_of(size).pairs);
  for (int round = 0; round < hy_butterfly_rounds(size); round++) {
    std::vector<hy_butterfly_round> plans(size);
    for (int rank = 0; rank < size; rank++) hy_butterfly_plan_round(size, rank, root, round, &plans[rank]);
    std::vector<std::string> next(size);
    for (int rank = 0; rank < size; rank++) {
      std::vector<std::string> operands;
      for (int i = 0; i < plans[rank].count; i++) {
        int from = plans[rank].sources[i];
        EXPECT_TRUE(plans[from].posts) << rank << " waits for " << from;
        operands.push_back(values[from]);
        reads[rank] += from != rank;
      }
      next[rank] = combine(operands, plans[rank].pairs);
    }
    values = next;
  }
  for (int rank = 0; rank < size; rank++)
    if (hy_includes(root, rank)) EXPECT_EQ(values[rank], want) << "rank " << rank;
  return *std::max_element(reads.begin(), reads.end());
}

TEST(Butterfly, CombinesInTheOrderOfTheTreeAndReadsFewCells) {
  const struct {
    int size, reads;
  } cases[] = {{33, 11},  {47, 14},  {64, 14},  {72, 22},  {96, 22},
               {127, 22}, {128, 22}, {192, 30}, {256, 30}, {1024, 29}};
  for (const auto &c : cases)
    for (int root : {static_cast<int>(HY_ALL), 0, 1, c.size / 2 + 1, c.size - 1}) {
      SCOPED_TRACE(testing::Message() << c.size << " ranks, root " << root);
      EXPECT_LE(play(c.size, root), c.reads);
    }
}

}  // namespace
