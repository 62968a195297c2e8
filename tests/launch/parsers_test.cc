// mpirun's parsers and the text of PMI-1, without starting anything.
#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <string>
#include <vector>

#include <mpi.h>
#include "runtime/base/compiler.h"

extern "C" {
#include "coll/comm/dynamic/name.h"
#include "runtime/base/error.h"
#include "runtime/job/pmi/wire.h"
#include "tools/mpirun/plan/plan.h"
}

namespace {

using std::string;

string file_text;

int read_lines(hy_arena *arena, const char *path, hy_words *lines) {
  return hy_text_lines(arena, path, file_text.data(), file_text.size(), lines);
}

int count_slots(const hy_placement_rule *rule, int *slots) {
  *slots = rule->ranks_per_instance > 0 ? rule->ranks_per_instance : 4;
  return MPI_SUCCESS;
}

string joined(const hy_words &words) {
  string text;
  for (int i = 0; i < words.count; i++) text += string(i > 0 ? "|" : "") + words.items[i];
  return text;
}

string taken(hy_bytes *bytes) {
  string text(hy_bytes_front(bytes), hy_bytes_size(bytes));
  hy_bytes_free(bytes);
  return text;
}

// The site is a host called "me" with 4 cores. Every file that a command line names holds `file`.
class Parsers : public testing::Test {
 protected:
  ~Parsers() override { hy_arena_free(&arena); }

  // The cause of the failure, or nothing.
  string make(const char *line, const string &file = "") {
    file_text = file;
    hy_words words = {};
    hy_site site = {};
    hy_words_split(&arena, line, &words);
    hy_words_split(&arena, "me localhost", &site.names);
    hy_words_split(&arena, "OWN=mine", &site.environment);
    site.count_slots = count_slots;
    int err = hy_options_parse(&arena, &words, read_lines, &options);
    if (err == MPI_SUCCESS) err = hy_plan_make(&arena, &options, &site, &plan);
    return err == MPI_SUCCESS ? "" : hy_text_cause(&arena, err);
  }

  string places() const {
    string text;
    for (int rank = 0; rank < plan.size; rank++)
      text += string(rank > 0 ? " " : "") + plan.hosts.items[plan.host_of[rank]];
    return text;
  }

  hy_arena arena = {};
  hy_options options = {};
  hy_plan plan = {};
};

TEST_F(Parsers, DealRanksToHosts) {
  const struct {
    const char *line, *file, *want;
  } cases[] = {
      {"p", "", "me me me me"},
      {"-n 2 p", "", "me me"},
      {"-np 1 p : --np=2 q : -n1 r", "", "me me me me"},
      {"-n 1 p : q", "", "me me me me"},
      {"-N 3 p", "", "me me me"},
      {"-H a,b p", "", "a b"},
      {"-host a:2,b -n 5 p", "", "a a b a a"},
      {"--host a,b,a,a p", "", "a a a b"},
      {"-hosts a -hosts LOCALHOST,me p", "", "a me me"},
      {"-H a:9,b,a -ppn 2 p", "", "a a b b"},
      {"-H a,b -npernode 2 -n 3 p", "", "a a b"},
      {"-H a,b --map-by ppr:2:node p", "", "a a b b"},
      {"-H a:3,b:1 --map-by node p", "", "a b a a"},
      {"-H a:2,b:2 -n 1 p : -n 2 q", "", "a a b"},
      {"-host a -n 2 p : -host b -n 1 q", "", "a a b"},
      {"-H ::1,[fe80::2]:2,u@h:2 p", "", "::1 fe80::2 fe80::2 u@h u@h"},
      {"-H w.1.example,w.2.example p", "", "w.1.example w.2.example"},
      {"-f f p", "h\nh\nh", "h h h"},
      {"--hostfile f p", "\xef\xbb\xbf# c\r\n\r\n a:2 # d\r\n\tb\tSlots = 1\rc slots=0\n", "a a b"},
      {"-machinefile f p", "a slots=1 max_slots=4\nb max-slots=2", "a b b"},
      {"-f f -n 1 p : -host c q : -n 1 r", "a\nb", "a c b"},
      {"-n 1 p : -hostfile f q : -n 1 r", "a\nb", "me a b me"},
      {"-n 1 p : -hosts a,b q", "", "a b"},
      {"-H u@[fd00::1]:2,fe80::1%eth0 p", "", "u@fd00::1 u@fd00::1 fe80::1%eth0"},
      {"-f f p", "[fd00::1]:2\nfd00::2 slots=1\nc:1 ifhn=c-ib user=u", "fd00::1 fd00::1 fd00::2 u@c"},
      {"-hosts a,b,a,b p", "", "a b a b"},
      {"-f f -ppn 2 p", "a\nb\na", "a a b b"},
      {"-hostfile f -n 7 p", "a slots=1 max_slots=2\nb max_slots=2\nc", "a b b c a c c"},
      {"-hostfile f -host b p", "a:2\nb:3", "b b b"},
      {"-H a:4,b:4 -pernode p", "", "a b"},
      {"-H a:2,b:2 -rr p", "", "a b a b"},
      {"-H me:2,b:2 --nolocal p", "", "b b"},
      {"-H a:3,b:3 -n 4 --rank-by node p", "", "a b a a"},
      {"-H a:3,b:3 -n 4 --map-by node --rank-by slot p", "", "a a b b"},
      {"-H a:2,b:2 --map-by socket:span p", "", "a b a b"},
      {"--map-by seq:file=f p", "a:4\nb\na", "a b a"},
      {"-H x,y -rf f p", "# c\r\nrank 1=+n1 slot=0\r\n\r\nRank 0 = localhost  slot = 1:0, 2\n", "me y"},
      {"--map-by rankfile:file=f -n 1 p : q", "rank 0=a slot=0\nrank 1=b slot=0\nrank 2=a slot=1", "a b a"},
      {"-configfile f", "# c\n-H a:2,b\n-n 1 p\n\n-n 2 \\\r\n q\n", "a a b"},
      {"-n 9 -soft 2:10:2,7 p", "", "me me me me me me me me"},
      {"-n 3 -soft 10:0:-4 p", "", "me me"},
      {"-n 3 -soft -5:1 p", "", "me"},
  };
  for (const auto &c : cases) {
    ASSERT_EQ(make(c.line, c.file), "") << c.line;
    EXPECT_EQ(places(), c.want) << c.line;
  }
}

TEST_F(Parsers, NameWhatIsWrong) {
  const struct {
    const char *line;
    string file;
    const char *want;
  } cases[] = {
      {"", "", "no program"},
      {"-n 2", "", "no program"},
      {"p :", "", "no program"},
      {"p : : q", "", "no program"},
      {"-n", "", "-n lacks its value"},
      {"-n 0 p", "", "-n takes a number from 1"},
      {"-np 2x p", "", "not \"2x\""},
      {"-n 99999999999 p", "", "takes a number"},
      {"-n 1 p : -n 16777216 q", "", "at most 16777216 ranks"},
      {"--bogus p", "", "unknown option \"--bogus\""},
      {"--bind-to none p : --bind-to core q", "", "--bind-to is for the whole job"},
      {"-N 1 p : -N 2 q", "", "-N is for the whole job"},
      {"-hostfile f -n 5 p", "a slots=1 max_slots=2\nb max_slots=2", "max_slots leave room for 4"},
      {"-f f p", "a slots=3 max_slots=2", "line 1: 3 slots are more than max_slots=2"},
      {"-n 5 --nooversubscribe p", "", "without oversubscribing the hosts have room for 4"},
      {"-rf f p", "rank 0=a slot=0\nrank 0=b slot=0", "names rank 0 twice"},
      {"-rf f p", "rank 1=a slot=0", "no line for rank 0"},
      {"-rf f -n 2 p", "rank 0=a slot=0", "no line for rank 1"},
      {"-rf f p", "rank 0=a slot=1 2", "line 1: unexpected \"2\""},
      {"-rf f p", "rank 0=+n1 slot=0", "the job has 1 hosts"},
      {"-rf f p", "a slots=2", "line 1: \"a slots=2\" is not of the form"},
      {"--map-by rankfile p", "", "lacks its :file=FILE"},
      {"--tune f p", "-x A\nstray", "f, line 2: a line has"},
      {"--stdin first p", "", "takes ranks such as"},
      {"-launcher moon p", "", "is none of ssh"},
      {"--output xml p", "", "takes tag, timestamp"},
      {"--with-ft ulfm p", "", "use --enable-recovery"},
      {"-membind interleave:0,1 p", "", "numactl"},
      {"-l=1 p", "", "takes no value"},
      {"-x =1 p", "", "name of a variable"},
      {"-initial-errhandler ignore p", "", "mpi_errors_return"},
      {"-H , p", "", "empty"},
      {"-H -oProxyCommand p", "", "not a host name"},
      {"-H 'a;b' p", "", "not a host name"},
      {"-H -u@a p", "", "not a host name"},
      {"-H a:many p", "", "\"many\" is not a number of slots"},
      {"-H a:0 p", "", "none of the hosts has a slot"},
      {"-H a:16777216,b p", "", "more than 16777216 slots"},
      {"-f f p", "a\n\nb\x01\n", "f, line 3: \"b\\x01\" is not a host name"},
      {"-f f p", "a\r\nb 4\r\n", "f, line 2: unexpected \"4\""},
      {"-f f p", "a slots=", "line 1: \"\" is not a number"},
      {"-f f p", "# nothing", "names no host"},
      {"-f f p", string("\xff\xfe\x61\0", 4), "save it as UTF-8"},
      {"-f f p", string(400, 'a'), "not a host name"},
      {"-configfile f", "p\n-n 2\nq", "f, line 2: no program"},
      {"-configfile f", "\n", "f names no program"},
      {"-configfile f", "p 'a", "line 1: a quote is not closed"},
      {"-configfile f", "-configfile f", "cannot be used inside"},
      {"-n 2 -soft 3:9 p", "", "allows no count"},
      {"-soft 1:2:0 p", "", "takes a list"},
      {"--remote-shell ' ' p", "", "is not a command"},
  };
  for (const auto &c : cases) {
    string cause = make(c.line, c.file);
    EXPECT_NE(cause.find(c.want), string::npos) << c.line << " gave: " << cause;
  }
}

TEST_F(Parsers, KeepArgumentsAndVariables) {
  ASSERT_EQ(make("-x OWN -x GONE -genv A 1 -genv B=2 -n 1 -env C 3=4 -- -p -n '' : -n 1 -configfile f",
                 R"(q "a \"b" 'c\' d\ e f#g #h)"),
            "");
  EXPECT_EQ(joined(plan.programs[0].arguments), "-p|-n|");
  EXPECT_EQ(joined(plan.variables), "OWN=mine|GONE|A=1|B=2");
  EXPECT_EQ(joined(plan.programs[0].variables), "MPIEXEC_INFO_maxprocs=1|C=3=4");
  EXPECT_EQ(joined(plan.programs[1].arguments), R"(q|a "b|c\|d e|f#g)");
  EXPECT_EQ(joined(plan.programs[1].variables), "MPIEXEC_INFO_maxprocs=1");
}

TEST_F(Parsers, TakeVariablesFromListsAndFiles) {
  ASSERT_EQ(make("-x 'OW*' -x 'NONE*' --mca mca_base_env_list 'A=1;OWN' --tune f -gwdir d p : -envlist OWN "
                 "-wdir e q",
                 "# c\n-x B=2\nbtl = self,tcp\n"),
            "");
  EXPECT_EQ(joined(plan.variables), "OWN=mine|A=1|OWN=mine|B=2|OMPI_MCA_btl=self,tcp");
  EXPECT_STREQ(plan.programs[0].directory, "d");
  EXPECT_STREQ(plan.programs[1].directory, "e");
  EXPECT_EQ(std::pair(plan.programs[0].bare, plan.programs[1].bare), std::pair(0, 1));
}

string repeated(const string &text, int times) {
  string all;
  while (times-- > 0) all += text;
  return all;
}

TEST_F(Parsers, RefuseWhatPassesALimit) {
  const struct {
    string line, file, want;
  } cases[] = {
      {"-n 16777217 p", "", "from 1 to 16777216"},
      {"-H a:16777216,b p", "", "more than 16777216 slots"},
      {"-H " + string(321, 'a') + " p", "", "is not a host name"},
      {"-f f p", string((16 << 20) + 1, '#'), "larger than 16 MiB"},
      {repeated("-f f ", 1000) + "p", "a\n" + string(15 << 20, '#'), "more than 64 MiB in all"},
      {"-f f p", repeated("a\n", (1 << 20) + 1), "more than 1048576 hosts"},
      {"-configfile f", repeated("p\n", 65537), "more than 65536 programs"},
      {"-configfile f", repeated("-x A\n", 4097) + "p", "more than 4096 variables"},
  };
  for (const auto &c : cases) {
    string cause = make(c.line.c_str(), c.file);
    EXPECT_NE(cause.find(c.want), string::npos) << c.want << ": " << cause;
    hy_arena_free(&arena);
  }
}

// A search for the next host with room would take 10^11 steps here.
TEST_F(Parsers, DealPastFullHostsAtOnce) {
  string file = "big:2000000\n";
  for (int i = 0; i < 50000; i++) file += "h" + std::to_string(i) + "\n";
  ASSERT_EQ(make("-f f --map-by node p", file), "");
  EXPECT_EQ(plan.size, 2050000);
  EXPECT_STREQ(plan.hosts.items[plan.host_of[plan.size - 1]], "big");
}

TEST_F(Parsers, APlanTravelsWholeOrIsRefused) {
  ASSERT_EQ(make("-H a:2,b -wdir d --bind-to core -n 2 p 'x y' : q"), "");
  hy_bytes bytes = {};
  hy_plan_encode(&plan, &bytes);
  for (size_t length = 0; length <= bytes.end; length++) {
    hy_bytes part = bytes;
    part.end = length;
    ASSERT_EQ(hy_plan_decode(&arena, &part, &plan), length == bytes.end);
  }
  EXPECT_EQ(places(), "a a b");
  EXPECT_EQ(joined(plan.programs[0].arguments), "p|x y");
  EXPECT_STREQ(plan.programs[0].directory, "d");
  EXPECT_EQ(plan.map_by, nullptr);
  hy_bytes_free(&bytes);
}

TEST_F(Parsers, ReadSlurmsLists) {
  const struct {
    const char *nodes, *tasks, *want;
  } cases[] = {
      {"a", nullptr, "a:1 "},
      {"gpu[08-10,7],big", "4(x3),2,8", "gpu08:4 gpu09:4 gpu10:4 gpu7:2 big:8 "},
      {"r[1-2]n[9-10].x", "1(x4)", "r1n9.x:1 r1n10.x:1 r2n9.x:1 r2n10.x:1 "},
      {"a[1", nullptr, nullptr},
      {"a[2-1]", nullptr, nullptr},
      {"a,", nullptr, nullptr},
      {"a[0-2000000000]", nullptr, nullptr},
      {"a", "2(x", nullptr},
  };
  for (const auto &c : cases) {
    hy_hosts hosts = {};
    ASSERT_EQ(hy_hosts_parse_slurm(&arena, c.nodes, c.tasks, &hosts) == MPI_SUCCESS, c.want != nullptr)
        << c.nodes;
    if (c.want == nullptr) continue;
    string got;
    for (int i = 0; i < hosts.count; i++)
      got += hosts.items[i].name + (":" + std::to_string(hosts.items[i].slots)) + " ";
    EXPECT_EQ(got, c.want);
  }
}

TEST(Help, FitsOneScreen) {
  string help = hy_options_help;
  EXPECT_LE(std::count(help.begin(), help.end(), '\n'), 24);
}

TEST(Wire, SplitsLines) {
  char line[] = "cmd=get_result  stray rc=0 value=a=b\r";
  hy_wire_message message;
  hy_wire_split(line, &message);
  EXPECT_TRUE(hy_wire_is(&message, "get_result"));
  EXPECT_STREQ(hy_wire_field(&message, "value"), "a=b");
  EXPECT_STREQ(hy_wire_field(&message, "stray"), "");
}

TEST(Wire, ReadsOtherLaunchersMappings) {
  std::vector<int> hosts(7);
  ASSERT_TRUE(hy_wire_parse_mapping("(vector,(0,2,2),(2,1,1))", 7, hosts.data()));
  EXPECT_EQ(hosts, (std::vector<int>{0, 0, 1, 1, 2, 0, 0}));
  for (const char *text :
       {"", "(vector)", "(vector,(0,0,1))", "(vector,(0,1,1)", "(vector,0,1)", "(vector,(0,1,99999999999))"})
    EXPECT_FALSE(hy_wire_parse_mapping(text, 7, hosts.data())) << text;
}

TEST(Wire, MappingsAndBytesSurviveTheTrip) {
  std::mt19937 random(8);
  for (int round = 0; round < 500; round++) {
    std::vector<int> hosts(1 + random() % 40), back(hosts.size());
    string data(random() % 50, 0);
    for (int &host : hosts) host = random() % 3;
    for (char &byte : data) byte = static_cast<char>(random());
    hy_bytes out = {};
    hy_wire_format_mapping(&out, hosts.data(), hosts.size());
    ASSERT_TRUE(hy_wire_parse_mapping(taken(&out).c_str(), back.size(), back.data()));
    ASSERT_EQ(back, hosts);
    hy_wire_encode(&out, data.data(), data.size());
    ASSERT_TRUE(hy_wire_decode(&out, taken(&out).c_str()));
    ASSERT_EQ(taken(&out), data);
  }
  hy_bytes out = {};
  EXPECT_FALSE(hy_wire_decode(&out, "a"));
  EXPECT_FALSE(hy_wire_decode(&out, "zz"));
}

TEST(PortName, SurvivesAFileAndRefusesTheRest) {
  const string secret = "000102030405060708090a0b0c0d0e0f",
               good = "halyard:" + secret + ":65535:10.0.0.1,127.0.0.1";
  hy_port_name name;
  char text[MPI_MAX_PORT_NAME];
  ASSERT_EQ(hy_port_name_parse((" " + good + "\r\n").c_str(), &name), MPI_SUCCESS);
  hy_port_name_format(&name, text);
  EXPECT_EQ(text, good);
  string crowded = good;
  for (int i = 0; i < HY_CONTACT_ADDRESSES; i++) crowded += ",10.0.0.2";
  for (const string &bad : {string(), string("halyard"), "other:" + secret + ":1:10.0.0.1",
                            "halyard:" + secret + ":1", "halyard:" + secret + "00:1:10.0.0.1",
                            "halyard:" + secret + ":65536:10.0.0.1", good + ",host", crowded})
    EXPECT_EQ(hy_port_name_parse(bad.c_str(), &name), MPI_ERR_PORT) << bad;
}

}  // namespace
