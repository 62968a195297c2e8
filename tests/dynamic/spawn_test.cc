// Spawning, ports and names, seen from inside one job. The children are partner.c.
#include <filesystem>
#include <numeric>
#include <string>

#include "tests/support/mpi_test.h"

namespace {

using std::string;
using std::vector;

struct Info {
  Info(std::initializer_list<std::pair<const char *, string>> pairs) {
    MPI_Info_create(&handle);
    for (const auto &[key, value] : pairs) MPI_Info_set(handle, key, value.c_str());
  }
  ~Info() { MPI_Info_free(&handle); }
  MPI_Info handle = MPI_INFO_NULL;
};

// The root is the last rank, and only it passes real arguments.
int spawn(const char *command, vector<const char *> argv, int count, MPI_Comm *out,
          MPI_Info info = MPI_INFO_NULL, int *codes = MPI_ERRCODES_IGNORE) {
  int root = size_of() - 1;
  argv.push_back(nullptr);
  if (rank_in() != root)
    return MPI_Comm_spawn(nullptr, nullptr, -1, MPI_INFO_NULL, root, MPI_COMM_WORLD, out, codes);
  return MPI_Comm_spawn(command, const_cast<char **>(argv.data()), count, info, root, MPI_COMM_WORLD, out,
                        codes);
}

int remote_size(MPI_Comm inter) {
  int size = 0;
  MPI_Comm_remote_size(inter, &size);
  return size;
}

string text_from(MPI_Comm inter, int source) {
  char text[4096] = "";
  MPI_Recv(text, sizeof text, MPI_CHAR, source, 0, inter, MPI_STATUS_IGNORE);
  return text;
}

TEST(Spawn, ParentsAndChildrenExchangeData) {
  constexpr int count = 1 << 16;
  for (Memory memory : memory_kinds()) {
    MPI_Comm children = MPI_COMM_WORLD;
    ASSERT_OK(MPI_Comm_get_parent(&children));
    EXPECT_EQ(children, MPI_COMM_NULL);
    vector<int> codes(2, -1), own(count), want(2 * count);
    ASSERT_OK(spawn(PARTNER, {"converse"}, 2, &children, MPI_INFO_NULL, codes.data()));
    EXPECT_EQ(codes, vector<int>(2, MPI_SUCCESS));
    std::iota(own.begin(), own.end(), rank_in());
    for (int i = 0; i < 2 * count; i++) want[i] = i / count + i % count;
    Array<int> out(memory, own), in(memory, vector<int>(2 * count));
    ASSERT_OK(MPI_Allgather(out.data(), count, MPI_INT, in.data(), count, MPI_INT, children));
    EXPECT_TRUE(in.get() == want) << memory;
    ASSERT_OK(MPI_Comm_disconnect(&children));
    EXPECT_EQ(children, MPI_COMM_NULL);
  }
}

TEST(Spawn, EachProgramGetsItsArgumentsAndInfo) {
  std::filesystem::path partner = PARTNER;
  string name = partner.filename(), here = std::filesystem::current_path();
  Info first = {
      {"wdir", "/"}, {"path", "/absent:" + partner.parent_path().string()}, {"env", "A=1\nSPAWN_VALUE=x y"}};
  Info second = {{"soft", "1:2"}, {"unknown", "ignored"}};
  const char *commands[] = {name.c_str(), PARTNER}, *awkward[] = {"report", ":", "", "-n 'a'", nullptr};
  const char *plain[] = {"report", nullptr}, **argvs[] = {awkward, plain};
  int counts[] = {1, 3};
  MPI_Info infos[] = {first.handle, second.handle};
  vector<int> codes(4, -1);
  MPI_Comm children = MPI_COMM_NULL;
  ASSERT_OK(MPI_Comm_spawn_multiple(2, const_cast<char **>(commands), const_cast<char ***>(argvs), counts,
                                    infos, 0, MPI_COMM_WORLD, &children, codes.data()));
  EXPECT_EQ(codes, (vector<int>{MPI_SUCCESS, MPI_SUCCESS, MPI_SUCCESS, MPI_ERR_SPAWN}));
  ASSERT_EQ(remote_size(children), 3);
  if (rank_in() == 0) {
    EXPECT_EQ(text_from(children, 0), "0|MPI_COMM_PARENT|/|x y|:||-n 'a'");
    for (int child : {1, 2}) EXPECT_EQ(text_from(children, child), "1|MPI_COMM_PARENT|" + here + "|");
  }
  ASSERT_OK(MPI_Comm_disconnect(&children));
}

TEST(Spawn, AMergedCommunicatorCarriesWindows) {
  MPI_Comm children = MPI_COMM_NULL, all = MPI_COMM_NULL, node = MPI_COMM_NULL;
  ASSERT_OK(spawn(PARTNER, {"merge"}, 2, &children));
  ASSERT_OK(MPI_Intercomm_merge(children, 0, &all));
  ASSERT_OK(MPI_Comm_split_type(all, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node));
  EXPECT_LE(size_of(node), size_of());
  ASSERT_OK(MPI_Comm_free(&node));
  int counter = 0;
  MPI_Win window = MPI_WIN_NULL;
  ASSERT_OK(MPI_Win_create(&counter, sizeof counter, 1, MPI_INFO_NULL, all, &window));
  for (int fence = 0; fence < 2; fence++) ASSERT_OK(MPI_Win_fence(0, window));
  EXPECT_EQ(counter, rank_in() == 0 ? 2 : 0);
  ASSERT_OK(MPI_Win_free(&window));
  ASSERT_OK(MPI_Comm_free(&all));
  ASSERT_OK(MPI_Comm_disconnect(&children));
}

TEST(Spawn, JobsThatNeverMetAreJoinedThroughTheirParent) {
  MPI_Comm members = MPI_COMM_NULL, strangers = MPI_COMM_NULL, local = MPI_COMM_NULL, inter = MPI_COMM_NULL;
  ASSERT_OK(spawn(PARTNER, {"member"}, 1, &members));
  ASSERT_OK(spawn(PARTNER, {"stranger"}, 2, &strangers));
  ASSERT_OK(MPI_Intercomm_merge(members, 0, &local));
  ASSERT_OK(MPI_Intercomm_create(local, 0, strangers, 0, 5, &inter));
  vector<int> out(2, rank_in()), in(2, -1);
  ASSERT_OK(MPI_Alltoall(out.data(), 1, MPI_INT, in.data(), 1, MPI_INT, inter));
  EXPECT_EQ(in, (vector<int>{0, 1}));
  ASSERT_OK(MPI_Comm_disconnect(&inter));
  ASSERT_OK(MPI_Comm_free(&local));
  ASSERT_OK(MPI_Comm_disconnect(&members));
  ASSERT_OK(MPI_Comm_disconnect(&strangers));
}

TEST(Spawn, AFailureIsAnErrorOnEveryRank) {
  Info bad_directory = {{"wdir", "/absent"}}, bad_host = {{"host", "a;b"}};
  const struct {
    const char *command;
    int count;
    MPI_Info info;
    int want;
    const char *cause;
  } cases[] = {
      {"./absent", 2, MPI_INFO_NULL, MPI_ERR_SPAWN, "cannot run \"./absent\""},
      {"true", 2, MPI_INFO_NULL, MPI_ERR_SPAWN, "without calling MPI_Init"},
      {"false", 2, MPI_INFO_NULL, MPI_ERR_SPAWN, "status 1"},
      {PARTNER, 2, bad_directory.handle, MPI_ERR_SPAWN, "/absent"},
      {PARTNER, 2, bad_host.handle, MPI_ERR_SPAWN, "not a host name"},
      {PARTNER, 0, MPI_INFO_NULL, MPI_ERR_ARG, "maxprocs"},
      {nullptr, 2, MPI_INFO_NULL, MPI_ERR_ARG, "command"},
  };
  for (const auto &c : cases) {
    MPI_Comm children = MPI_COMM_NULL;
    vector<int> codes(2, -1);
    int code = spawn(c.command, {}, c.count, &children, c.info, codes.data());
    EXPECT_CLASS(code, c.want) << c.cause;
    EXPECT_EQ(codes, vector<int>(2, c.want == MPI_ERR_SPAWN ? MPI_ERR_SPAWN : -1));
    EXPECT_NE(error_text(code).find(rank_in() == size_of() - 1 ? c.cause : "at the root"), string::npos)
        << error_text(code);
  }
}

TEST(Ports, JoinHalvesOfOneJobThroughAPublishedName) {
  MPI_Comm half = MPI_COMM_NULL, inter = MPI_COMM_NULL;
  bool server = rank_in() == 0;
  char port[MPI_MAX_PORT_NAME] = "";
  ASSERT_OK(MPI_Comm_split(MPI_COMM_WORLD, server, 0, &half));
  if (server) {
    ASSERT_OK(MPI_Open_port(MPI_INFO_NULL, port));
    ASSERT_OK(MPI_Publish_name("a name\n=", MPI_INFO_NULL, port));
    EXPECT_CLASS(MPI_Publish_name("a name\n=", MPI_INFO_NULL, port), MPI_ERR_SERVICE);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  ASSERT_OK(MPI_Lookup_name("a name\n=", MPI_INFO_NULL, port));
  ASSERT_OK((server ? MPI_Comm_accept : MPI_Comm_connect)(port, MPI_INFO_NULL, 0, half, &inter));
  EXPECT_EQ(remote_size(inter), size_of() - size_of(half));
  ASSERT_OK(MPI_Comm_disconnect(&inter));

  ASSERT_OK(spawn(PARTNER, {"lookup", "a name\n="}, 1, &inter));
  if (server) {
    EXPECT_EQ(text_from(inter, 0), port);
    EXPECT_CLASS(MPI_Unpublish_name("a name\n=", MPI_INFO_NULL, "another"), MPI_ERR_SERVICE);
    ASSERT_OK(MPI_Unpublish_name("a name\n=", MPI_INFO_NULL, port));
    EXPECT_CLASS(MPI_Lookup_name("a name\n=", MPI_INFO_NULL, port), MPI_ERR_NAME);
    ASSERT_OK(MPI_Close_port(port));
  }
  ASSERT_OK(MPI_Comm_disconnect(&inter));
  ASSERT_OK(MPI_Comm_free(&half));
}

TEST(Ports, ABadPortIsAnErrorOnEveryRank) {
  char port[MPI_MAX_PORT_NAME] = "";
  MPI_Comm inter = MPI_COMM_NULL, world = MPI_COMM_WORLD;
  Info soon = {{"timeout", "1"}};
  ASSERT_OK(MPI_Open_port(MPI_INFO_NULL, port));
  EXPECT_CLASS(MPI_Comm_connect(port, soon.handle, 0, MPI_COMM_WORLD, &inter), MPI_ERR_PORT);
  ASSERT_OK(MPI_Close_port(port));
  for (const char *name : {static_cast<const char *>(port), "nonsense"}) {
    EXPECT_CLASS(MPI_Close_port(name), MPI_ERR_PORT);
    EXPECT_CLASS(MPI_Comm_accept(name, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter), MPI_ERR_PORT);
  }
  EXPECT_CLASS(MPI_Comm_connect("nonsense", MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter), MPI_ERR_PORT);
  EXPECT_CLASS(MPI_Comm_join(-1, &inter), MPI_ERR_ARG);
  EXPECT_CLASS(MPI_Comm_disconnect(&world), MPI_ERR_COMM);
}

}  // namespace
