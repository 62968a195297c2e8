#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <set>
#include <utility>
#include <vector>

extern "C" {
#include "topo/reorder.h"
}

namespace {

using Seats = std::vector<hy_seat>;
using Edges = std::vector<hy_edge>;
using Order = std::vector<int>;

Order in_order(size_t count) {
  Order order(count);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

// Runs of ranks share a host, and runs share a domain; 0 for no domains.
Seats in_runs(int count, int host_size, int domain_size) {
  Seats seats(count);
  for (int i = 0; i < count; i++)
    seats[i] = {uint64_t(i / host_size), uint64_t(domain_size ? 1 + i / domain_size : 0)};
  return seats;
}

Edges grid_edges(const std::vector<int> &dims, bool periodic) {
  Edges edges;
  int count = std::accumulate(dims.begin(), dims.end(), 1, std::multiplies<>()), stride = count;
  for (int length : dims) {
    stride /= length;
    for (int v = 0; v < count; v++) {
      bool last = v / stride % length == length - 1;
      if (!last || periodic) edges.push_back({v, last ? v - (length - 1) * stride : v + stride, 1});
    }
  }
  return edges;
}

// The weight cut between hosts, and between domains.
std::pair<int64_t, int64_t> cuts(const Edges &edges, const Seats &seats, const Order &order) {
  Order sorted = order;
  std::sort(sorted.begin(), sorted.end());
  EXPECT_EQ(sorted, in_order(seats.size()));
  std::pair<int64_t, int64_t> total;
  for (const hy_edge &edge : edges) {
    hy_seat a = seats[order[edge.from]], b = seats[order[edge.to]];
    if (a.host != b.host) total.first += edge.weight;
    if (a.domain != b.domain || (a.domain == 0 && a.host != b.host)) total.second += edge.weight;
  }
  return total;
}

Order reorder_grid(const std::vector<int> &dims, bool periodic, const Seats &seats) {
  std::vector<int> periods(dims.size(), periodic);
  hy_grid grid = {int(dims.size()), dims.data(), periods.data()};
  Order order(seats.size());
  hy_reorder_grid(&grid, seats.data(), int(seats.size()), order.data());
  return order;
}

Order reorder_graph(const Edges &edges, const Seats &seats) {
  Order order(seats.size());
  hy_reorder_graph(edges.data(), int64_t(edges.size()), seats.data(), int(seats.size()), order.data());
  return order;
}

TEST(Reorder, GivesEachOfEightHostsACube) {
  Order order = reorder_grid({4, 4, 4}, false, in_runs(64, 8, 0));
  std::set<std::pair<int, int>> blocks_and_hosts;
  for (int v = 0; v < 64; v++)
    blocks_and_hosts.insert({v / 32 * 4 + v / 8 % 2 * 2 + v / 2 % 2, order[v] / 8});
  EXPECT_EQ(blocks_and_hosts.size(), 8U);
}

TEST(Reorder, CutsGridsAsLittleAsBlocksWould) {
  const struct {
    const char *name;
    std::vector<int> dims;
    bool periodic;
    int count, host_size, domain_size;
    int64_t between_hosts, between_domains;
  } cases[] = {
      {"2x2 blocks", {6, 6}, false, 36, 4, 0, 24, 24},
      {"a torus in cubes", {4, 4, 4}, true, 64, 8, 0, 96, 96},
      {"two islands in each host", {8, 8}, false, 64, 16, 8, 16, 32},
      {"a domain over four hosts", {8, 8}, false, 64, 4, 16, 48, 16},
      {"dimensions of one", {1, 4, 1, 4}, false, 16, 4, 0, 8, 8},
      {"a last host that is half full", {5, 8}, false, 40, 16, 0, 13, 13},
      {"a large grid", {32, 32, 32}, false, 32768, 64, 0, 21504, 21504},
  };
  for (const auto &c : cases) {
    Seats seats = in_runs(c.count, c.host_size, c.domain_size);
    auto got = cuts(grid_edges(c.dims, c.periodic), seats, reorder_grid(c.dims, c.periodic, seats));
    EXPECT_LE(got.first, c.between_hosts) << c.name;
    EXPECT_LE(got.second, c.between_domains) << c.name;
  }
}

TEST(Reorder, FindsShuffledClusters) {
  std::mt19937 random(1);
  for (int hosts : {2, 3, 8, 13}) {
    const int size = 6, heavy = 100;
    Order name = in_order(size_t(hosts) * size);
    std::shuffle(name.begin(), name.end(), random);
    Edges edges;
    for (int v = 0; v < hosts * size; v++) {
      for (int other = v / size * size; other < v; other++) edges.push_back({name[v], name[other], heavy});
      edges.push_back({name[v], name[(v + size) % (hosts * size)], 1});
    }
    Seats seats = in_runs(hosts * size, size, 0);
    EXPECT_EQ(cuts(edges, seats, reorder_graph(edges, seats)).first, hosts * size) << hosts << " hosts";
  }
}

TEST(Reorder, NeverCutsMoreAndIgnoresHowSeatsAreNamed) {
  std::mt19937 random(2);
  auto below = [&](int limit) { return int(random() % limit); };
  for (int trial = 0; trial < 600; trial++) {
    std::vector<int> dims = {1 + below(5), 1 + below(5), 1 + below(3)};
    int count = dims[0] * dims[1] * dims[2];
    bool as_grid = trial % 2, periodic = below(2);
    Seats seats = in_runs(count, 1 + below(8), below(9)), renamed;
    if (below(3) == 0) std::shuffle(seats.begin(), seats.end(), random);
    for (hy_seat seat : seats)
      renamed.push_back({hy_hash(1, seat.host), seat.domain ? hy_hash(2, seat.domain) : 0});
    Edges edges = as_grid ? grid_edges(dims, periodic) : Edges();
    for (int i = as_grid ? 0 : below(4 * count); i > 0; i--)
      edges.push_back({below(count), below(count), below(4) ? below(5) : INT32_MAX});
    auto reorder = [&](const Seats &s) {
      return as_grid ? reorder_grid(dims, periodic, s) : reorder_graph(edges, s);
    };
    Order order = reorder(seats);
    auto before = cuts(edges, seats, in_order(count)), after = cuts(edges, seats, order);
    ASSERT_LE(after.first, before.first) << "trial " << trial;
    ASSERT_LE(after.second, before.second) << "trial " << trial;
    ASSERT_EQ(order, reorder(renamed)) << "trial " << trial;
  }
}

}  // namespace
