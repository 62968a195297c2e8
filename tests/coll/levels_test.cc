// Counts the bytes and messages that collectives send between nodes and between NVLink domains.
#include <dlfcn.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <sstream>

#include "tests/coll/forms.h"
#include "tests/support/variable.h"

namespace {

const MPI_Comm world = MPI_COMM_WORLD;  // NOLINT(misc-misplaced-const)

// Watches the paths of messages. One end of each message reports it.
class Border {
 public:
  // `sides` names the side of each world rank. Shorter messages than `least_bytes` are not counted.
  Border(std::vector<int> sides, MPI_Count least_bytes)
      : sides_(std::move(sides)), least_bytes_(least_bytes) {
    int provided = 0, events = 0, pipeline = -1;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    MPI_T_event_get_num(&events);
    EXPECT_EQ(MPI_T_event_get_index("halyard_pipeline", &pipeline), MPI_SUCCESS);
    for (int i = 0; i < events; i++) {
      if (i == pipeline) continue;  // its pieces are messages of the other paths
      MPI_T_event_handle_alloc(i, nullptr, MPI_INFO_NULL, &registrations_.emplace_back());
      MPI_T_event_register_callback(registrations_.back(), MPI_T_CB_REQUIRE_MPI_RESTRICTED, MPI_INFO_NULL,
                                    this, note);
    }
  }
  ~Border() {
    for (auto registration : registrations_) MPI_T_event_handle_free(registration, nullptr, nullptr);
    MPI_T_finalize();
  }

  struct Traffic {
    long messages, bytes, busiest_rank_bytes;
  };

  // What crosses on all ranks during the call.
  Traffic during(const std::function<int(MPI_Request *)> &post, Form form) {
    std::vector<long> totals;
    run_rounds(
        form, post, [&](int) { seen_.assign(sides_.size() + 2, 0); }, [&](int) { totals = seen_; });
    EXPECT_EQ(MPI_Allreduce(MPI_IN_PLACE, totals.data(), totals.size(), MPI_LONG, MPI_SUM, world),
              MPI_SUCCESS);
    return {totals[0], totals[1], *std::max_element(totals.begin() + 2, totals.end())};
  }

 private:
  static void note(MPI_T_event_instance event, MPI_T_event_registration, MPI_T_cb_safety, void *border) {
    auto *self = static_cast<Border *>(border);
    MPI_Count bytes = 0;
    int peer = -1;
    MPI_T_event_read(event, 0, &bytes);
    MPI_T_event_read(event, 1, &peer);
    if (peer < 0 || bytes < self->least_bytes_ || self->sides_[peer] == self->sides_[self->rank_]) return;
    self->seen_[0]++;
    for (int index : {1, 2 + peer, 2 + self->rank_}) self->seen_[index] += bytes;
  }

  std::vector<int> sides_;
  MPI_Count least_bytes_;
  int rank_ = rank_in();
  std::vector<long> seen_ = std::vector<long>(sides_.size() + 2);  // messages, bytes, and bytes for each rank
  std::vector<MPI_T_event_registration> registrations_;
};

int count_of(const std::vector<int> &sides, int side) {
  return static_cast<int>(std::count(sides.begin(), sides.end(), side));
}

std::vector<int> simulated_nodes() {
  std::vector<int> nodes(size_of());
  for (int rank = 0; rank < size_of(); rank++) nodes[rank] = rank / 8;
  return nodes;
}

// The tests of this suite need two nodes of eight.
TEST(Cards, ShortBlocksCrossInOneMessageForEachRankAtMost) {
  std::vector<int> out(2 * size_of()), in(2 * size_of());
  Border border(simulated_nodes(), 1);
  int *s = out.data(), *r = in.data();
  for (int root : {0, 1, size_of() - 1}) {
    // A new communicator sends nothing of its own in its first calls.
    Comm comm;
    ASSERT_OK(MPI_Comm_split(world, 0, rank_in() % 2 * root, &comm.handle));
    auto messages = [&](const std::function<int(MPI_Request *)> &post) {
      return border.during(post, Form::nonblocking).messages;
    };
    EXPECT_LE(messages([&](auto *q) { return MPI_Igather(s, 2, MPI_INT, r, 2, MPI_INT, root, comm, q); }), 8);
    EXPECT_LE(messages([&](auto *q) { return MPI_Iscatter(s, 2, MPI_INT, r, 2, MPI_INT, root, comm, q); }),
              8);
    EXPECT_LE(messages([&](auto *q) { return MPI_Ialltoall(s, 2, MPI_INT, r, 2, MPI_INT, comm, q); }),
              size_of());
  }
}

// Each rank has a card, which carries the messages between that rank and the other node.
TEST(Cards, EachCarriesItsShareOfLongData) {
  const int size = size_of(), n = 1 << 18, block = n / size, root = 3;
  const long whole = n * sizeof(int);
  Border border(simulated_nodes(), 1024);
  for (Memory memory : {Memory::host, memory_kinds().back()}) {
    Array<int> send(memory, std::vector<int>(n, 1)), receive(memory, std::vector<int>(n));
    int *s = send.data(), *r = receive.data();
    Form form = memory == Memory::host ? Form::blocking : Form::persistent;
    const struct {
      const char *name;
      long crossing;  // both directions together
      int result;
      std::function<int(MPI_Request *)> post;
    } cases[] = {
        {"allgather", whole, 1,
         [&](auto *q) {
           return POST(form, q, Allgather, Iallgather, s, block, MPI_INT, r, block, MPI_INT, world);
         }},
        {"allreduce", 2 * whole, size,
         [&](auto *q) { return POST(form, q, Allreduce, Iallreduce, s, r, n, MPI_INT, MPI_SUM, world); }},
        {"bcast", whole, size,
         [&](auto *q) { return POST(form, q, Bcast, Ibcast, r, n, MPI_INT, root, world); }},
    };
    for (const auto &c : cases) {
      Border::Traffic traffic = border.during(c.post, form);
      EXPECT_EQ(traffic.bytes, c.crossing) << c.name << ", " << memory;
      EXPECT_LE(traffic.busiest_rank_bytes, 1.1 * static_cast<double>(c.crossing) / 8)
          << c.name << ", " << memory;
      EXPECT_TRUE(receive.get() == std::vector<int>(n, c.result)) << c.name << ", " << memory;
    }
  }
}

TEST(Cards, ALongSumOnGpusIsFusedAndPipelinedAndHasTheHostsBits) {
  if (memory_kinds().back() != Memory::device) GTEST_SKIP() << "needs a GPU";
  const int n = (1 << 21) + 5;
  std::vector<float> own(n), want(n);
  Random random(rank_in() + 1);
  for (float &value : own) value = static_cast<float>(random.below(1 << 20) - (1 << 19)) / 3;
  ASSERT_OK(MPI_Allreduce(own.data(), want.data(), n, MPI_FLOAT, MPI_SUM, world));
  Array<float> data(Memory::device, own);
  Border border(simulated_nodes(), 1024);
  Variable fused("halyard_cuda_collective_operations"), between_gpus("halyard_cuda_ipc_operations");
  auto sum = [&](MPI_Request *q) {
    return MPI_Iallreduce(MPI_IN_PLACE, data.data(), n, MPI_FLOAT, MPI_SUM, world, q);
  };
  EXPECT_GT(border.during(sum, Form::nonblocking).messages, size_of()) << "it crosses in one chunk";
  EXPECT_EQ(fused.value(), 1);
  EXPECT_EQ(between_gpus.value(), 0) << "messages carry data inside the node";
  EXPECT_TRUE(data.get() == want);
  // Short sums take other algorithms, in the same order.
  ASSERT_OK(MPI_Allreduce(MPI_IN_PLACE, own.data(), 3, MPI_FLOAT, MPI_SUM, world));
  EXPECT_TRUE(std::equal(own.begin(), own.begin() + 3, want.begin()));
}

std::vector<int> each_rank_apart() {
  std::vector<int> sides(size_of());
  std::iota(sides.begin(), sides.end(), 0);
  return sides;
}

// Memory would otherwise grow with the square of the ranks. The set-up's own messages reach a few.
TEST(Rings, AnAlltoallAmongManyRanksMakesNoneForMostPairs) {
  std::vector<int> out(2048 * static_cast<size_t>(size_of()), rank_in()), in(out.size());
  MPI_Comm fresh;
  ASSERT_OK(MPI_Comm_dup(MPI_COMM_WORLD, &fresh));
  ASSERT_OK(MPI_Alltoall(out.data(), 2048, MPI_INT, in.data(), 2048, MPI_INT, fresh));
  EXPECT_EQ(in.back(), size_of() - 1);
  long endpoints = Variable("halyard_endpoints", MPI_T_PVAR_CLASS_LEVEL).value();
  ASSERT_OK(MPI_Allreduce(MPI_IN_PLACE, &endpoints, 1, MPI_LONG, MPI_SUM, fresh));
  EXPECT_LT(endpoints, size_of() * size_of() / 2);
  ASSERT_OK(MPI_Comm_free(&fresh));
}

TEST(Nodes, WithoutAGpuDriverNobodyAsksAboutDomains) {
  if (dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD) != nullptr) return;
  Comm comm;
  ASSERT_OK(MPI_Comm_dup(world, &comm.handle));
  Border border(each_rank_apart(), 1);
  for (int i = 0; i < 20; i++)
    EXPECT_EQ(border.during([&](MPI_Request *) { return MPI_Barrier(comm); }, Form::blocking).bytes, 0);
}

// Empty unless the stand-in describes two domains.
std::vector<int> described_domains() {
  const char *cliques = std::getenv("STANDIN_CLIQUES"), *path = std::getenv("LD_LIBRARY_PATH");
  const char *text = cliques != nullptr ? cliques : std::getenv("STANDIN_NVLINK");
  std::vector<int> domains;
  if (text == nullptr || path == nullptr || std::strstr(path, "standin") == nullptr) return domains;
  std::istringstream list(text);
  for (std::string word; std::getline(list, word, ',');) domains.push_back(std::stoi(word));
  return domains;
}

// There, rank r takes GPU r as its first. That is after MPI_Init, so the library can only learn it later.
class OwnGpu : public testing::Environment {
  void SetUp() override {
    std::string list;
    for (int i = 0; i < size_of(); i++)
      list += (i > 0 ? "," : "") + std::to_string((rank_in() + i) % size_of());
    if (!described_domains().empty()) setenv("CUDA_VISIBLE_DEVICES", list.c_str(), 1);
  }
};
const testing::Environment *const own_gpu = testing::AddGlobalTestEnvironment(new OwnGpu);

// Enough calls for the ranks to learn of each other's GPUs.
void use(MPI_Comm comm) {
  ASSERT_EQ(memory_kinds().back(), Memory::device);
  Array<int> first(Memory::device, {0});
  for (int i = 0; i < 5; i++) ASSERT_OK(MPI_Barrier(comm));
}

TEST(Domains, DeviceDataCrossesOnceEachWay) {
  std::vector<int> domains = described_domains();
  if (domains.empty()) GTEST_SKIP() << "needs the stand-in";
  const int size = size_of(), n = 20000, root = size - 2;
  const long block = n * sizeof(int), far = size - count_of(domains, domains[0]);
  Comm comm;
  ASSERT_OK(MPI_Comm_dup(world, &comm.handle));
  use(comm);
  Border border(domains, 1024);
  for (Form form : kForms) {
    // One rank with host memory changes nothing.
    Memory memory = form == Form::nonblocking && rank_in() == 1 ? Memory::host : Memory::device;
    Array<int> send(memory, std::vector<int>(n * size, 1)), receive(memory, std::vector<int>(n * size));
    int *s = send.data(), *r = receive.data();
    const struct {
      const char *name;
      long blocks;
      std::function<int(MPI_Request *)> post;
    } cases[] = {
        {"bcast", 1, [&](auto *q) { return POST(form, q, Bcast, Ibcast, s, n, MPI_INT, root, comm); }},
        {"reduce", 1,
         [&](auto *q) { return POST(form, q, Reduce, Ireduce, s, r, n, MPI_INT, MPI_SUM, root, comm); }},
        {"allreduce", 2,
         [&](auto *q) { return POST(form, q, Allreduce, Iallreduce, s, r, n, MPI_INT, MPI_SUM, comm); }},
        {"allgather", size,
         [&](auto *q) { return POST(form, q, Allgather, Iallgather, s, n, MPI_INT, r, n, MPI_INT, comm); }},
        {"reduce-scatter", size + far,
         [&](auto *q) {
           return POST(form, q, Reduce_scatter_block, Ireduce_scatter_block, s, r, n, MPI_INT, MPI_SUM, comm);
         }},
    };
    for (const auto &c : cases)
      EXPECT_EQ(border.during(c.post, form).bytes, c.blocks * block)
          << c.name << ", form " << static_cast<int>(form);
  }
}

TEST(Domains, CostADuplicateNoMessage) {
  if (described_domains().empty()) GTEST_SKIP() << "needs the stand-in";
  use(world);
  Comm comm;
  Border border(each_rank_apart(), 0);
  auto duplicate = [&](MPI_Request *) { return MPI_Comm_dup(world, &comm.handle); };
  EXPECT_EQ(border.during(duplicate, Form::blocking).messages, 0);
}

TEST(Domains, ChangeNoBitOfASum) {
  std::vector<int> domains = described_domains();
  if (domains.empty()) GTEST_SKIP() << "needs the stand-in";
  const int n = 20000, size = size_of();
  std::vector<double> own(n * size);
  Random random(rank_in() + 1);
  for (double &value : own) value = std::ldexp(random.below(1 << 30) - (1 << 29), -random.below(60)) / 3;
  Comm comm;
  ASSERT_OK(MPI_Comm_dup(world, &comm.handle));
  Border border(domains, 1024);
  long crossed = 0;
  auto sums = [&](Memory memory) {
    Array<double> in(memory, own), out(memory, std::vector<double>(3 * n));
    double *s = in.data(), *r = out.data();
    auto allreduce = [&](MPI_Request *) { return MPI_Allreduce(s, r, n, MPI_DOUBLE, MPI_SUM, comm); };
    crossed = border.during(allreduce, Form::blocking).bytes;
    EXPECT_EQ(MPI_Reduce(s, r + n, n, MPI_DOUBLE, MPI_SUM, 1, comm), MPI_SUCCESS);
    EXPECT_EQ(MPI_Reduce_scatter_block(s, r + 2 * n, n, MPI_DOUBLE, MPI_SUM, comm), MPI_SUCCESS);
    return out.get();
  };
  std::vector<double> before = sums(Memory::device);
  use(comm);
  EXPECT_TRUE(sums(Memory::host) == before);
  EXPECT_TRUE(sums(Memory::device) == before);
  if (std::is_sorted(domains.begin(), domains.end())) {
    EXPECT_EQ(crossed, 2 * n * static_cast<long>(sizeof(double)));
  }
}

}  // namespace
