// The keys and splits on the real host, and reordered graphs. topology_test.py covers described machines.
#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <functional>
#include <future>
#include <string>
#include <thread>

#include "config.h"
#include "tests/support/mpi_test.h"
#if HALYARD_HAVE_GPU
#include "tests/support/gpu.h"
#endif

namespace {

const char TYPE_KEY[] = "mpi_hw_resource_type";

std::string value_of(MPI_Info info, const char *key) {
  char value[MPI_MAX_INFO_VAL] = "";
  int length = sizeof value, found = 0;
  MPI_Info_get_string(info, key, &length, value, &found);
  return found ? value : "absent";
}

std::string key_now(const char *key) {
  MPI_Info info = MPI_INFO_NULL;
  EXPECT_EQ(MPI_Get_hw_resource_info(&info), MPI_SUCCESS);
  std::string value = value_of(info, key);
  MPI_Info_free(&info);
  return value;
}

struct Split {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Info info = MPI_INFO_NULL;
  int code;
  Split(MPI_Comm parent, int type, const std::vector<std::pair<const char *, const char *>> &pairs = {},
        int key = 0) {
    MPI_Info_create(&info);
    for (const auto &pair : pairs) MPI_Info_set(info, pair.first, pair.second);
    code = MPI_Comm_split_type(parent, type, key, info, &comm);
  }
  ~Split() {
    if (comm != MPI_COMM_NULL) MPI_Comm_free(&comm);
    MPI_Info_free(&info);
  }
  int size() const { return code != MPI_SUCCESS ? -1 : comm == MPI_COMM_NULL ? 0 : size_of(comm); }
};

// At least 1, even if the split fails, so that it can divide.
int node_size() {
  int size = Split(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED).size();
  return size > 1 ? size : 1;
}

// These run with more ranks than one, but may be bound: they widen their own mask first.
class Binding : public testing::Test {
 protected:
  std::vector<int> cpus;
  cpu_set_t original{};

  void SetUp() override {
    sched_getaffinity(0, sizeof original, &original);
    cpu_set_t mask;
    memset(&mask, 0xff, sizeof mask);
    sched_setaffinity(0, sizeof mask, &mask);
    sched_getaffinity(0, sizeof mask, &mask);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
      if (CPU_ISSET(cpu, &mask)) cpus.push_back(cpu);
    if (cpus.size() < 2) GTEST_SKIP() << "needs two CPUs";
  }
  void TearDown() override { sched_setaffinity(0, sizeof original, &original); }

  static void bind(const std::vector<int> &list) {
    cpu_set_t mask;
    CPU_ZERO(&mask);
    for (int cpu : list) CPU_SET(cpu, &mask);
    ASSERT_EQ(sched_setaffinity(0, sizeof mask, &mask), 0);
  }
};

TEST_F(Binding, ChangesTheKeys) {
  EXPECT_EQ(key_now("hwloc://PU"), "false");
  bind({cpus[0]});
  for (const char *key : {"hwloc://Machine", "hwloc://NUMANode", "hwloc://PU"})
    EXPECT_EQ(key_now(key), "true") << key;
  bind(cpus);
  EXPECT_EQ(key_now("hwloc://PU"), "false");
  EXPECT_EQ(key_now("hwloc://Machine"), "true");
}

TEST_F(Binding, OfTheApplicationsOtherThreadsCounts) {
  std::promise<void> done;
  std::thread other([&] { done.get_future().wait(); });
  bind({cpus[0]});
  EXPECT_EQ(key_now("hwloc://PU"), "false");
  pthread_setname_np(other.native_handle(), "cuda-EvtHandlr");
  EXPECT_EQ(key_now("hwloc://PU"), "true");
  done.set_value();
  other.join();
}

TEST_F(Binding, DecidesAGuidedSplit) {
  int node = node_size();
  if (rank_in() % node != 0) bind({cpus[1]});
  for (int type : {MPI_COMM_TYPE_HW_GUIDED, MPI_COMM_TYPE_RESOURCE_GUIDED})
    EXPECT_EQ(Split(MPI_COMM_WORLD, type, {{TYPE_KEY, "HWThread"}}).size(),
              rank_in() % node != 0 ? node - 1 : 0);
}

// MPI-5.0 Example 9.1: a rank that is not confined passes MPI_UNDEFINED and no info.
TEST_F(Binding, LetsRanksOptOutAsInTheStandardsExample) {
  int node = node_size();
  bind({cpus[0]});
  if (rank_in() % 2 == 0) {
    ASSERT_EQ(key_now("hwloc://NUMANode"), "true");
    EXPECT_EQ(Split(MPI_COMM_WORLD, MPI_COMM_TYPE_RESOURCE_GUIDED, {{TYPE_KEY, "hwloc://NUMANode"}}).size(),
              node / 2);
  } else {
    MPI_Comm comm = MPI_COMM_WORLD;
    ASSERT_OK(MPI_Comm_split_type(MPI_COMM_WORLD, MPI_UNDEFINED, -1, MPI_INFO_NULL, &comm));
    EXPECT_EQ(comm, MPI_COMM_NULL);
  }
}

TEST_F(Binding, GuidesAnUnguidedSplitToAStrictSubset) {
  Split node(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED);
  bind({cpus[rank_in() % 2]});
  Split half(node.comm, MPI_COMM_TYPE_HW_UNGUIDED);
  ASSERT_EQ(half.size(), node.size() / 2);
  MPI_Info hints = MPI_INFO_NULL;
  MPI_Comm_get_info(half.comm, &hints);
  EXPECT_EQ(value_of(half.info, TYPE_KEY).rfind("hwloc://", 0), 0U);
  EXPECT_EQ(value_of(hints, TYPE_KEY), value_of(half.info, TYPE_KEY));
  MPI_Info_free(&hints);
  EXPECT_EQ(Split(half.comm, MPI_COMM_TYPE_HW_UNGUIDED).size(), 0);
  // With one rank left out, the rest of the node is a strict subset.
  bind({cpus[0]});
  bool out = rank_in(node.comm) == 0;
  EXPECT_EQ(Split(node.comm, out ? MPI_UNDEFINED : int(MPI_COMM_TYPE_HW_UNGUIDED)).size(),
            out ? 0 : node.size() - 1);
}

TEST(Split, OrdersByKeyAndAnswersBadRequests) {
  Split reversed(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, {}, -rank_in());
  EXPECT_EQ(rank_in(reversed.comm), reversed.size() - 1 - rank_in() % node_size());
  EXPECT_EQ(Split(MPI_COMM_WORLD, MPI_COMM_TYPE_HW_GUIDED).size(), 0);
  EXPECT_EQ(Split(MPI_COMM_WORLD, MPI_COMM_TYPE_HW_GUIDED, {{TYPE_KEY, "hwloc://Rack"}}).size(), 0);
  EXPECT_CLASS(Split(MPI_COMM_WORLD, 77).code, MPI_ERR_ARG);
  EXPECT_CLASS(Split(MPI_COMM_WORLD, MPI_COMM_TYPE_RESOURCE_GUIDED,
                     {{TYPE_KEY, "core"}, {"mpi_pset_name", "mpi://SELF"}})
                   .code,
               MPI_ERR_INFO);
}

TEST(Split, FollowsProcessSetsInASession) {
  auto by_pset = [](MPI_Comm comm, const char *name) {
    return Split(comm, MPI_COMM_TYPE_RESOURCE_GUIDED, {{"mpi_pset_name", name}}).size();
  };
  MPI_Session session;
  MPI_Group group;
  MPI_Comm comm;
  ASSERT_OK(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session));
  ASSERT_OK(MPI_Group_from_session_pset(session, "mpi://WORLD", &group));
  ASSERT_OK(MPI_Comm_create_from_group(group, "psets", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm));
  EXPECT_EQ(by_pset(comm, "mpi://WORLD"), size_of());
  EXPECT_EQ(by_pset(comm, "mpi://SELF"), 1);
  EXPECT_EQ(by_pset(comm, "app://ocean"), 0);
  EXPECT_EQ(by_pset(MPI_COMM_WORLD, "mpi://WORLD"), 0);
  MPI_Comm_free(&comm);
  MPI_Group_free(&group);
  MPI_Session_finalize(&session);
}

TEST(Split, PairsTheSidesOfAnIntercommunicator) {
  MPI_Comm side, inter;
  int node = node_size(), remote = 0;
  MPI_Comm_split(MPI_COMM_WORLD, rank_in() % 2, rank_in() % 2 ? -rank_in() : 0, &side);
  ASSERT_OK(MPI_Intercomm_create(side, 0, MPI_COMM_WORLD, rank_in() % 2 ? 0 : size_of() - 1, 0, &inter));
  Split local(inter, MPI_COMM_TYPE_SHARED);
  ASSERT_EQ(local.size(), node / 2);
  int own = rank_in() / node;
  MPI_Allreduce(&own, &remote, 1, MPI_INT, MPI_MAX, local.comm);
  EXPECT_EQ(remote, own);
  MPI_Comm_free(&inter);
  MPI_Comm_free(&side);
}

// Vertex v is tied to the one half the job away, which the order given puts on another node.
TEST(Reorder, PutsTiedVerticesOnOneNode) {
  int size = size_of(), rank = rank_in(), node = node_size(), weight = 10 + rank;
  auto mate = [=](int vertex) { return (vertex + size / 2) % size; };
  std::vector<int> index(size), edges(size);
  for (int v = 0; v < size; v++) index[v] = v + 1, edges[v] = mate(v);
  int to = mate(rank), incoming = 10 + to, one = 1;
  const std::function<int(int, MPI_Comm *)> makers[] = {
      [&](int reorder, MPI_Comm *out) {
        return MPI_Graph_create(MPI_COMM_WORLD, size, index.data(), edges.data(), reorder, out);
      },
      [&](int reorder, MPI_Comm *out) {
        return MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, &to, &incoming, 1, &to, &weight,
                                              MPI_INFO_NULL, reorder, out);
      },
      [&](int reorder, MPI_Comm *out) {
        return MPI_Dist_graph_create(MPI_COMM_WORLD, 1, &rank, &one, &to, &weight, MPI_INFO_NULL, reorder,
                                     out);
      }};
  MPI_Info info;
  MPI_Info_create(&info);
  for (auto [allowed, asked] : {std::pair(1, false), std::pair(0, true), std::pair(1, true)}) {
    if (asked) MPI_Info_set(info, "halyard_reorder", "true");
    ASSERT_OK(MPI_Comm_set_info(MPI_COMM_WORLD, info));
    for (const auto &make : makers) {
      bool reorder = allowed && asked;
      MPI_Comm comm;
      ASSERT_OK(make(allowed, &comm));
      int vertex = rank_in(comm), other = -1, got[4] = {0};
      ASSERT_OK(MPI_Neighbor_allgather(&rank, 1, MPI_INT, &other, 1, MPI_INT, comm));
      EXPECT_TRUE(reorder && node < size ? other / node == rank / node : vertex == rank);
      if (&make == makers) {
        ASSERT_OK(MPI_Graph_map(MPI_COMM_WORLD, size, index.data(), edges.data(), got));
        EXPECT_TRUE(!allowed || got[0] == vertex);
      } else {
        ASSERT_OK(MPI_Dist_graph_neighbors(comm, 1, got, got + 1, 1, got + 2, got + 3));
        EXPECT_EQ(std::vector<int>(got, got + 4),
                  std::vector<int>({mate(vertex), 10 + mate(vertex), mate(vertex), 10 + vertex}));
      }
      MPI_Comm_free(&comm);
    }
  }
  MPI_Comm kept;
  MPI_Info_set(info, "halyard_reorder", "false");
  ASSERT_OK(MPI_Dist_graph_create(MPI_COMM_WORLD, 1, &rank, &one, &to, &weight, info, 1, &kept));
  EXPECT_EQ(rank_in(kept), rank);
  MPI_Comm_free(&kept);
  MPI_Info_free(&info);
}

#if HALYARD_HAVE_GPU
TEST(Gpu, KeysFollowTheCurrentDeviceAndMakeNoContext) {
  int count = 0, node = node_size();
  std::string before = key_now("gpu://Device");
  for (int i = 0; i < 100; i++) ASSERT_OK(MPI_Barrier(MPI_COMM_WORLD));  // which ask for NVLink domains
  EXPECT_EQ(standin_count("cuInit"), 0);
  if (cuInit(0) != CUDA_SUCCESS || cuDeviceGetCount(&count) != CUDA_SUCCESS) GTEST_SKIP() << "needs a GPU";
  EXPECT_EQ(before, count == 1 ? "true" : "false");
  EXPECT_EQ(key_now("gpu://Device"), before);
  EXPECT_EQ(standin_count("contexts"), 0);
  for (int spread : {1, std::min(count, 2)}) {
    ASSERT_CUDA(use_device(rank_in() % spread));
    EXPECT_EQ(key_now("gpu://Device"), "true");
    EXPECT_EQ(Split(MPI_COMM_WORLD, MPI_COMM_TYPE_HW_GUIDED, {{TYPE_KEY, "gpu"}}).size(), node / spread);
  }
}
#endif

}  // namespace
