// What one-sided communication does with memory: MPI_Alloc_mem beside malloc, and how much a target takes.
#include <fcntl.h>
#include <malloc.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "tests/rma/window.h"

namespace {

constexpr long MIB = 1 << 20;

// A line of /proc/self/status, in bytes.
long status_bytes(const std::string &key) {
  std::ifstream status("/proc/self/status");
  long kib = -1;
  for (std::string word; status >> word;)
    if (word == key + ":") status >> kib;
  return kib * 1024;
}

// What the file behind the node's shared memory takes.
long shared_bytes() {
  for (const auto &entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code ignored;
    struct stat file = {};
    if (read_symlink(entry, ignored).string().find("memfd:halyard") != std::string::npos &&
        stat(entry.path().c_str(), &file) == 0)
      return file.st_blocks * 512;
  }
  ADD_FAILURE() << "the node has no shared memory";
  return 0;
}

class Limit {
 public:
  Limit(int resource, rlim_t value) : resource_(resource) {
    getrlimit(resource, &before_);
    rlimit lower = {value, before_.rlim_max};
    EXPECT_EQ(setrlimit(resource, &lower), 0);
  }
  ~Limit() { setrlimit(resource_, &before_); }
  Limit(const Limit &) = delete;
  Limit &operator=(const Limit &) = delete;

 private:
  int resource_;
  rlimit before_{};
};

// The child finds the ones of before the fork, though its parent overwrites them. It then overwrites them
// too.
void expect_separate_copies(char *data, long bytes) {
  std::memset(data, 1, bytes);
  pid_t child = fork();
  if (child == 0) {
    bool kept = std::count(data, data + bytes, 1) == bytes;
    std::memset(data, 3, bytes);
    _exit(kept ? 0 : 1);
  }
  std::memset(data, 2, bytes);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0) << bytes << " bytes";
  EXPECT_EQ(std::count(data, data + bytes, 2), bytes);
}

void expect_put_arrives(MPI_Win win, const char *own) {
  char mark = 9;
  ASSERT_OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next_rank(), 0, win));
  ASSERT_OK(MPI_Put(&mark, 1, MPI_CHAR, next_rank(), 0, 1, MPI_CHAR, win));
  ASSERT_OK(MPI_Win_unlock(next_rank(), win));
  MPI_Barrier(MPI_COMM_WORLD);
  EXPECT_EQ(*own, mark);
}

TEST(Heap, AForkedChildGetsACopy) {
  for (long bytes : {1L, 5000L, MIB, 33 * MIB}) {
    char *data = nullptr;
    ASSERT_OK(MPI_Alloc_mem(bytes, MPI_INFO_NULL, &data));
    expect_separate_copies(data, bytes);
    ASSERT_OK(MPI_Free_mem(data));
  }
  for (Flavor flavor : {Flavor::created_on_heap, Flavor::allocated}) {
    Window<char> win({flavor, Memory::host}, std::vector<char>(MIB));
    expect_separate_copies(win.data(), MIB);
    MPI_Barrier(MPI_COMM_WORLD);
    expect_put_arrives(win, win.data());
  }
}

TEST(Heap, ForkNeedsNoDescriptorAndNoAddresses) {
  char *data = nullptr;
  ASSERT_OK(MPI_Alloc_mem(8 * MIB, MPI_INFO_NULL, &data));
  {
    Limit addresses(RLIMIT_AS, status_bytes("VmSize") + 2 * MIB), files(RLIMIT_NOFILE, 256);
    std::vector<int> taken;
    for (int fd = 0; (fd = open("/dev/null", O_RDONLY)) >= 0;) taken.push_back(fd);
    for (int round = 0; round < 2; round++) expect_separate_copies(data, 8 * MIB);
    for (int fd : taken) close(fd);
  }
  ASSERT_OK(MPI_Free_mem(data));
}

TEST(Heap, UntouchedPagesTakeNoMemory) {
  const long bytes = 64 * MIB, before = shared_bytes() + status_bytes("RssAnon");
  char *data = nullptr, *part = nullptr;
  MPI_Win win = MPI_WIN_NULL;
  ASSERT_OK(MPI_Alloc_mem(bytes, MPI_INFO_NULL, &data));
  ASSERT_OK(MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &part, &win));
  EXPECT_LT(shared_bytes() + status_bytes("RssAnon") - before, bytes / 2);
  ASSERT_OK(MPI_Win_free(&win));
  ASSERT_OK(MPI_Free_mem(data));
}

TEST(Heap, ACycleFaultsNoPage) {
  auto faults = [] {
    rusage usage{};
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_minflt;
  };
  for (long bytes : {260L << 10, MIB, 9 * MIB}) {
    long before = 0;
    for (int round = 0; round < 11; round++) {
      char *data = nullptr;
      ASSERT_OK(MPI_Alloc_mem(bytes, MPI_INFO_NULL, &data));
      std::memset(data, round, bytes);
      ASSERT_OK(MPI_Free_mem(data));
      if (round == 0) before = faults();
    }
    EXPECT_LT(faults() - before, 10) << bytes << " bytes";
  }
}

TEST(Heap, WindowsWorkUnderLimitsThatMallocMeets) {
  const long bytes = 200 * MIB;
  for (int resource : {RLIMIT_FSIZE, RLIMIT_AS}) {
    // The first window starts the progress thread, whose stack takes addresses too.
    Window<char> first({Flavor::created, Memory::host}, {0});
    Limit limit(resource, resource == RLIMIT_AS ? status_bytes("VmSize") + bytes + 100 * MIB : bytes - MIB);
    char *data = nullptr;
    MPI_Win win = MPI_WIN_NULL;
    ASSERT_OK(MPI_Alloc_mem(bytes, MPI_INFO_NULL, &data));
    ASSERT_OK(MPI_Win_create(data, bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win));
    expect_put_arrives(win, data);
    ASSERT_OK(MPI_Win_free(&win));
    ASSERT_OK(MPI_Free_mem(data));
    ASSERT_OK(MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &data, &win));
    expect_put_arrives(win, data);
    ASSERT_OK(MPI_Win_free(&win));
  }
}

TEST(Heap, ATargetsMemoryDoesNotGrowWithTheOperands) {
  const int count = 6 << 20, origins = size_of() - 1;
  std::vector<int> own(count, 0), given(count, 1), got(count, -1);
  MPI_Datatype sparse = MPI_DATATYPE_NULL;
  MPI_Type_vector(count / 8, 4, 8, MPI_INT, &sparse);
  MPI_Type_commit(&sparse);
  MPI_Win win = MPI_WIN_NULL;
  ASSERT_OK(
      MPI_Win_create(own.data(), count * sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &win));
  std::ofstream("/proc/self/clear_refs") << 5;  // resets the peak
  long before = status_bytes("VmHWM");
  auto epoch = [&](const char *name, auto access) {
    ASSERT_OK(MPI_Win_fence(0, win));
    if (rank_in() != 0) EXPECT_OK(access());
    ASSERT_OK(MPI_Win_fence(0, win));
    if (rank_in() == 0) EXPECT_LT(status_bytes("VmHWM") - before, 20 * MIB) << name;
  };
  int *in = given.data(), *out = got.data();
  epoch("accumulate", [&] { return MPI_Accumulate(in, count, MPI_INT, 0, 0, count, MPI_INT, MPI_SUM, win); });
  epoch("fetch", [&] {
    return MPI_Get_accumulate(in, count, MPI_INT, out, count, MPI_INT, 0, 0, count, MPI_INT, MPI_SUM, win);
  });
  if (rank_in() != 0) EXPECT_GE(*std::min_element(got.begin(), got.end()), origins);
  epoch("read", [&] {
    return MPI_Get_accumulate(in, 0, MPI_INT, out, count, MPI_INT, 0, 0, count, MPI_INT, MPI_NO_OP, win);
  });
  if (rank_in() != 0) EXPECT_EQ(std::count(got.begin(), got.end(), 2 * origins), count);
  epoch("strided put", [&] { return MPI_Put(in, count / 2, MPI_INT, 0, 4, 1, sparse, win); });
  epoch("strided get", [&] { return MPI_Get(out, 1, sparse, 0, 4, 1, sparse, win); });
  if (rank_in() != 0) EXPECT_EQ(std::count(got.begin(), got.end(), 1), count / 2);
  if (rank_in() == 0) EXPECT_EQ(std::count(own.begin(), own.end(), 1), count / 2);
  MPI_Type_free(&sparse);
  ASSERT_OK(MPI_Win_free(&win));
}

// There are more origins than a target serves at once, and each has two accesses of several pieces under way.
TEST(Heap, ATargetDoesNotKeepALongLayout) {
  const int count = 3000000;  // a layout of 24 MB, which is more than a third of what a target keeps
  Window<unsigned char> win({Flavor::created, Memory::host},
                            std::vector<unsigned char>(rank_in() == 0 ? 3 * count : 1));
  auto heap_bytes = [] { return static_cast<long>(mallinfo2().uordblks + mallinfo2().hblkhd); };
  auto place = [](int i) { return 3 * i + (i % 7 == 0); };
  long before = heap_bytes();
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank_in() == last_rank()) {
    std::vector<int> places(count);
    for (int i = 0; i < count; i++) places[i] = place(i);
    std::vector<unsigned char> ones(count, 1);
    MPI_Datatype scattered;
    MPI_Type_create_indexed_block(count, 1, places.data(), MPI_UNSIGNED_CHAR, &scattered);
    MPI_Type_commit(&scattered);
    EXPECT_OK(MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win));
    for (int round = 0; round < 2; round++)
      EXPECT_OK(MPI_Accumulate(ones.data(), count, MPI_UNSIGNED_CHAR, 0, 0, 1, scattered, MPI_SUM, win));
    EXPECT_OK(MPI_Win_unlock(0, win));
    MPI_Type_free(&scattered);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank_in() != 0) return;
  EXPECT_LT(heap_bytes() - before, 8 * MIB);
  int reached = 0;
  for (int i = 0; i < count; i++) reached += win.data()[place(i)] == 2;
  EXPECT_EQ(reached, count);
}

TEST(Crowd, LongAccumulatesTakeTurnsAndKeepTheirOrder) {
  const int count = 150000, origins = size_of();
  Window<int> win({Flavor::created, Memory::host}, numbered(count, 0));
  std::vector<int> ones(count, 1), first(count), second(count);
  ASSERT_OK(MPI_Win_fence(0, win));
  for (std::vector<int> *old : {&first, &second})
    ASSERT_OK(MPI_Get_accumulate(ones.data(), count, MPI_INT, old->data(), count, MPI_INT, 0, 0, count,
                                 MPI_INT, MPI_SUM, win));
  ASSERT_OK(MPI_Win_fence(0, win));
  for (int i = 0; i < count; i++)
    ASSERT_TRUE(i <= first[i] && first[i] < second[i] && second[i] < i + 2 * origins) << i;
  EXPECT_TRUE(win.get() == numbered(count, rank_in() == 0 ? 2 * origins : 0));
}

}  // namespace
