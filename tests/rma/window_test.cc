// Windows as objects, their memory, and bad input.
#include "tests/rma/window.h"

#include <cstring>
#include <fstream>
#include <functional>
#include <random>

namespace {

template <typename T>
T attribute(MPI_Win win, int key) {
  T value = nullptr;
  int found = 0;
  EXPECT_OK(MPI_Win_get_attr(win, key, &value, &found));
  EXPECT_EQ(found, 1);
  return value;
}

std::string hint(MPI_Win win, const char *key) {
  MPI_Info info = MPI_INFO_NULL;
  char value[MPI_MAX_INFO_VAL] = "(unset)";
  int length = sizeof value, found = 0;
  EXPECT_OK(MPI_Win_get_info(win, &info));
  MPI_Info_get_string(info, key, &length, value, &found);
  MPI_Info_free(&info);
  return value;
}

TEST(Window, DescribesItself) {
  const int flavors[] = {MPI_WIN_FLAVOR_CREATE, MPI_WIN_FLAVOR_CREATE,  MPI_WIN_FLAVOR_ALLOCATE,
                         MPI_WIN_FLAVOR_SHARED, MPI_WIN_FLAVOR_DYNAMIC, MPI_WIN_FLAVOR_DYNAMIC};
  for (const Exposure &exposure : all_exposures()) {
    SCOPED_TRACE(exposure);
    Window<int> win(exposure, numbered(10, 0));
    int flavor = flavors[static_cast<int>(exposure.flavor)];
    bool dynamic = flavor == MPI_WIN_FLAVOR_DYNAMIC;
    EXPECT_EQ(*attribute<int *>(win, MPI_WIN_CREATE_FLAVOR), flavor);
    EXPECT_EQ(*attribute<int *>(win, MPI_WIN_MODEL), MPI_WIN_UNIFIED);
    EXPECT_EQ(attribute<int *>(win, MPI_WIN_BASE), dynamic ? nullptr : win.data());
    EXPECT_EQ(*attribute<MPI_Aint *>(win, MPI_WIN_SIZE), dynamic ? 0 : 40);
    EXPECT_EQ(*attribute<int *>(win, MPI_WIN_DISP_UNIT), dynamic ? 1 : 4);
    MPI_Group group = MPI_GROUP_NULL;
    int rank = -1;
    ASSERT_OK(MPI_Win_get_group(win, &group));
    MPI_Group_rank(group, &rank);
    MPI_Group_free(&group);
    EXPECT_EQ(rank, rank_in());
  }
}

TEST(Window, KeepsValidHintsOnly) {
  Window<int> win({Flavor::allocated, Memory::host}, {0});
  EXPECT_EQ(hint(win, "accumulate_ordering"), "rar,raw,war,waw");
  ASSERT_OK(MPI_Win_set_info(win, Info({{"accumulate_ordering", "waw,rar"}, {"no_locks", "true"}})));
  ASSERT_OK(MPI_Win_set_info(
      win, Info({{"accumulate_ordering", "waw,"}, {"accumulate_ops", "any"}, {"mine", "1"}})));
  EXPECT_EQ(hint(win, "accumulate_ordering"), "waw,rar");
  EXPECT_EQ(hint(win, "no_locks"), "true");
  EXPECT_EQ(hint(win, "accumulate_ops"), "same_op_no_op");
  EXPECT_EQ(hint(win, "mine"), "(unset)");
  EXPECT_NE(hint(win, "mpi_memory_alloc_kinds").find("system"), std::string::npos);
}

// Rank r exposes r ints, so rank 0 has none.
TEST(Window, SharesMemoryInRankOrder) {
  MPI_Comm node = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  for (const char *padded : {"false", "true"}) {
    int *mine = nullptr, *theirs = nullptr, *end = nullptr, rank = rank_in(node), unit = 0;
    MPI_Aint bytes = -1;
    MPI_Win win = MPI_WIN_NULL;
    ASSERT_OK(MPI_Win_allocate_shared(rank * sizeof(int), sizeof(int),
                                      Info({{"alloc_shared_noncontig", padded}}), node, &mine, &win));
    std::fill_n(mine, rank, rank);
    ASSERT_OK(MPI_Win_fence(0, win));
    for (int r = 1; r < size_of(node); end = theirs + r++) {
      ASSERT_OK(MPI_Win_shared_query(win, r, &bytes, &unit, &theirs));
      EXPECT_EQ(bytes, r * unit);
      EXPECT_EQ(theirs[r - 1], r);
      EXPECT_TRUE(r != rank || theirs == mine);
      EXPECT_TRUE(r == 1 || padded[0] == 't' || theirs == end);
    }
    ASSERT_OK(MPI_Win_shared_query(win, MPI_PROC_NULL, &bytes, &unit, &theirs));
    EXPECT_EQ(bytes, size_of(node) > 1 ? 4 : 0);
    ASSERT_OK(MPI_Win_free(&win));
  }
  MPI_Comm_free(&node);
}

TEST(Window, ReportsMemoryThatCannotBeMappedAsEmpty) {
  Window<int> created({Flavor::created, Memory::host}, {1}), dynamic({Flavor::dynamic, Memory::host}, {1});
  MPI_Aint bytes = -1;
  int unit = 0, *base = nullptr;
  ASSERT_OK(MPI_Win_shared_query(created, next_rank(), &bytes, &unit, &base));
  EXPECT_EQ(bytes, 0);
  EXPECT_CLASS(MPI_Win_shared_query(dynamic, 0, &bytes, &unit, &base), MPI_ERR_RMA_FLAVOR);
}

TEST(Window, GivesOnlyRankZerosMemoryAsTheFirstToARankWithoutNeighbours) {
  MPI_Comm node = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  MPI_Aint bytes = -1;
  int unit = 0, *base = nullptr;
  MPI_Win win = MPI_WIN_NULL;
  ASSERT_OK(MPI_Win_allocate(8, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win));
  ASSERT_OK(MPI_Win_shared_query(win, MPI_PROC_NULL, &bytes, &unit, &base));
  EXPECT_EQ(bytes, size_of(node) > 1 || rank_in() == 0 ? 8 : 0);
  ASSERT_OK(MPI_Win_free(&win));
  MPI_Comm_free(&node);
}

int count_mappings() {
  std::ifstream maps("/proc/self/maps");
  int count = 0;
  for (std::string line; std::getline(maps, line);) count += line.find("memfd:") != std::string::npos ? 1 : 0;
  return count;
}

TEST(Window, ReleasesItsMappingsWhenFreed) {
  int before = 0;
  for (int round = 0; round < 6; round++) {
    for (Flavor flavor : {Flavor::allocated, Flavor::dynamic_on_heap}) {
      std::vector<int> got(100000);
      Window<int> win({flavor, Memory::host}, got);
      ASSERT_OK(MPI_Win_fence(0, win));
      ASSERT_OK(MPI_Get(got.data(), 100000, MPI_INT, next_rank(), win.at(next_rank()), 100000, MPI_INT, win));
      ASSERT_OK(MPI_Win_fence(0, win));
    }
    if (round == 1) before = count_mappings();
  }
  EXPECT_EQ(count_mappings(), before);
}

TEST(Window, KeepsItsMembersControlBlocksMappedForTheNext) {
  for (int round = 0; round < 2; round++) {
    int value = 0;
    MPI_Win win;
    ASSERT_OK(MPI_Win_create(&value, sizeof value, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win));
    int alive = count_mappings();
    ASSERT_OK(MPI_Win_free(&win));
    EXPECT_TRUE(round == 0 || count_mappings() >= alive);
  }
}

TEST(AllocMem, GivesDisjointAlignedBlocks) {
  struct Held {
    unsigned char *base;
    size_t bytes;
    unsigned char mark;
  };
  std::vector<Held> held;
  std::mt19937 random(3);
  for (int step = 0; step < 1500 || !held.empty(); step++) {
    if (step >= 1500 || (!held.empty() && random() % 3 == 0)) {
      std::swap(held[random() % held.size()], held.back());
      Held last = held.back();
      ASSERT_TRUE(last.bytes == 0 || (last.base[0] == last.mark && last.base[last.bytes - 1] == last.mark));
      ASSERT_OK(MPI_Free_mem(last.base));
      held.pop_back();
      continue;
    }
    Held block = {nullptr, random() % (2U << random() % 19), static_cast<unsigned char>(step)};
    unsigned alignment = 1U << random() % 15;
    ASSERT_OK(MPI_Alloc_mem(block.bytes,
                            Info({{"mpi_minimum_memory_alignment", std::to_string(alignment).c_str()}}),
                            &block.base));
    ASSERT_EQ(reinterpret_cast<uintptr_t>(block.base) % alignment, 0U);
    std::memset(block.base, block.mark, block.bytes);
    held.push_back(block);
  }
}

TEST(AllocMem, RefusesBadInput) {
  char *base = nullptr;
  EXPECT_CLASS(MPI_Alloc_mem(-1, MPI_INFO_NULL, &base), MPI_ERR_SIZE);
  EXPECT_CLASS(MPI_Alloc_mem(INT64_MAX, MPI_INFO_NULL, &base), MPI_ERR_NO_MEM);
  EXPECT_CLASS(MPI_Alloc_mem(MPI_Aint(1) << 55, MPI_INFO_NULL, &base), MPI_ERR_NO_MEM);
  EXPECT_CLASS(MPI_Alloc_mem(8, Info({{"mpi_minimum_memory_alignment", "48"}}), &base), MPI_ERR_INFO_VALUE);
  EXPECT_CLASS(MPI_Alloc_mem(8, Info({{"halyard_memory_kind", "gpu"}}), &base), MPI_ERR_INFO_VALUE);
  EXPECT_CLASS(MPI_Free_mem(&base), MPI_ERR_BASE);
  ASSERT_OK(MPI_Alloc_mem(100, MPI_INFO_NULL, &base));
  EXPECT_CLASS(MPI_Free_mem(base + 1), MPI_ERR_BASE);
  ASSERT_OK(MPI_Free_mem(base));
  EXPECT_CLASS(MPI_Free_mem(base), MPI_ERR_BASE);
}

TEST(BadInput, ToAConstructorOnOneRankFailsOnAll) {
  bool bad = rank_in() == last_rank();
  int cell = 0, *base = nullptr;
  MPI_Win win = MPI_WIN_NULL;
  EXPECT_CLASS(MPI_Win_create(&cell, bad ? -1 : 4, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win), MPI_ERR_SIZE);
  EXPECT_CLASS(MPI_Win_create(&cell, 4, bad ? 0 : 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win), MPI_ERR_DISP);
  EXPECT_CLASS(MPI_Win_create(bad ? nullptr : &cell, 4, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win),
               MPI_ERR_BASE);
  MPI_Aint bytes = bad ? MPI_Aint(1) << 55 : 4;
  EXPECT_CLASS(MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win), MPI_ERR_NO_MEM);
  int wanted = on_one_node() ? MPI_ERR_NO_MEM : MPI_ERR_RMA_SHARED;
  EXPECT_CLASS(MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win), wanted);
}

TEST(BadInput, ToAnAccessGetsItsClassAndChangesNothing) {
  for (const Exposure &exposure : all_exposures()) {
    const int count = 20000;
    Window<int> win(exposure, numbered(count, 0));
    std::vector<int> data(count + 1, -1);
    int *p = data.data(), to = next_rank();
    MPI_Aint at = win.at(to), last = win.at(to, count - 1);
    bool dynamic = at != 0;
    const struct {
      const char *name;
      std::function<int()> call;
      int wanted;
    } cases[] = {
        {"put past the end", [&] { return MPI_Put(p, 2, MPI_INT, to, last, 2, MPI_INT, win); },
         MPI_ERR_RMA_RANGE},
        {"get past the end", [&] { return MPI_Get(p, 2, MPI_INT, to, last, 2, MPI_INT, win); },
         MPI_ERR_RMA_RANGE},
        {"long put", [&] { return MPI_Put(p, count + 1, MPI_INT, to, at, count + 1, MPI_INT, win); },
         MPI_ERR_RMA_RANGE},
        {"long get", [&] { return MPI_Get(p, count + 1, MPI_INT, to, at, count + 1, MPI_INT, win); },
         MPI_ERR_RMA_RANGE},
        {"long accumulate",
         [&] { return MPI_Accumulate(p, count + 1, MPI_INT, to, at, count + 1, MPI_INT, MPI_SUM, win); },
         MPI_ERR_RMA_RANGE},
        {"swap past the end",
         [&] { return MPI_Compare_and_swap(p, p + 1, p + 2, MPI_INT, to, win.at(to, count), win); },
         MPI_ERR_RMA_RANGE},
        {"before the start", [&] { return MPI_Put(p, 1, MPI_INT, to, win.at(to, -1), 1, MPI_INT, win); },
         dynamic ? MPI_ERR_RMA_RANGE : MPI_ERR_DISP},
        {"overflow", [&] { return MPI_Put(p, 1, MPI_INT, to, INT64_MAX, 1, MPI_INT, win); },
         MPI_ERR_RMA_RANGE},
        {"rank", [&] { return MPI_Put(p, 1, MPI_INT, size_of(), at, 1, MPI_INT, win); }, MPI_ERR_RANK},
        {"count", [&] { return MPI_Put(p, 1, MPI_INT, to, at, -1, MPI_INT, win); }, MPI_ERR_COUNT},
        {"short target", [&] { return MPI_Put(p, 2, MPI_INT, to, at, 1, MPI_INT, win); }, MPI_ERR_TRUNCATE},
        {"short origin", [&] { return MPI_Get(p, 1, MPI_INT, to, at, 2, MPI_INT, win); }, MPI_ERR_TRUNCATE},
        {"mixed types", [&] { return MPI_Accumulate(p, 1, MPI_FLOAT, to, at, 1, MPI_INT, MPI_SUM, win); },
         MPI_ERR_TYPE},
        {"op of another type",
         [&] { return MPI_Accumulate(p, 1, MPI_INT, to, at, 1, MPI_INT, MPI_MAXLOC, win); }, MPI_ERR_OP},
        {"op of another type, on no elements",
         [&] {
           return MPI_Get_accumulate(p, 0, MPI_BYTE, p + 1, 0, MPI_BYTE, to, at, 0, MPI_BYTE, MPI_SUM, win);
         },
         MPI_SUCCESS},
        {"no op", [&] { return MPI_Accumulate(p, 1, MPI_INT, to, at, 1, MPI_INT, MPI_NO_OP, win); },
         MPI_ERR_OP},
        {"swap of a float", [&] { return MPI_Compare_and_swap(p, p + 1, p + 2, MPI_FLOAT, to, at, win); },
         MPI_ERR_TYPE},
        {"no target", [&] { return MPI_Put(p, 1, MPI_INT, MPI_PROC_NULL, -1, 1, MPI_INT, win); },
         MPI_SUCCESS},
        {"no data", [&] { return MPI_Put(nullptr, 0, MPI_INT, to, last + 64, 0, MPI_INT, win); },
         MPI_SUCCESS},
    };
    for (const auto &c : cases) {
      ASSERT_OK(MPI_Win_lock(MPI_LOCK_SHARED, to, 0, win));
      int started = c.call(), ended = MPI_Win_unlock(to, win);
      EXPECT_CLASS(started != MPI_SUCCESS ? started : ended, c.wanted) << c.name << ", " << exposure;
    }
    EXPECT_TRUE(win.get() == numbered(count, 0)) << exposure;
    EXPECT_TRUE(data == std::vector<int>(count + 1, -1)) << exposure;
  }
}

TEST(BadInput, OutsideTheRightEpochIsASynchronisationError) {
  Window<int> window({Flavor::allocated, Memory::host}, {0});
  MPI_Win win = window;
  MPI_Request request = MPI_REQUEST_NULL;
  int cell = 0, me = rank_in();
  auto put = [&](int to) { return MPI_Put(&cell, 1, MPI_INT, to, 0, 1, MPI_INT, win); };
  EXPECT_CLASS(MPI_Win_attach(win, &cell, 4), MPI_ERR_RMA_FLAVOR);
  EXPECT_CLASS(MPI_Win_detach(win, &cell), MPI_ERR_RMA_FLAVOR);
  EXPECT_CLASS(MPI_Win_lock(7, 0, 0, win), MPI_ERR_LOCKTYPE);
  EXPECT_CLASS(MPI_Win_fence(MPI_MODE_NOCHECK, win), MPI_ERR_ASSERT);
  for (int err : {put(me), MPI_Win_unlock(0, win), MPI_Win_unlock_all(win), MPI_Win_flush(0, win),
                  MPI_Win_flush_all(win), MPI_Win_complete(win), MPI_Win_wait(win), MPI_Win_test(win, &cell)})
    EXPECT_CLASS(err, MPI_ERR_RMA_SYNC);
  EXPECT_CLASS(MPI_Rput(&cell, 1, MPI_INT, me, 0, 1, MPI_INT, win, &request), MPI_ERR_RMA_SYNC);

  ASSERT_OK(MPI_Win_fence(0, win));
  ASSERT_OK(MPI_Win_lock(MPI_LOCK_SHARED, me, 0, win));
  for (int err : {put(next_rank()), MPI_Win_lock(MPI_LOCK_SHARED, me, 0, win), MPI_Win_lock_all(0, win),
                  MPI_Win_fence(0, win), MPI_Win_start(MPI_GROUP_EMPTY, 0, win), MPI_Win_free(&win)})
    EXPECT_CLASS(err, MPI_ERR_RMA_SYNC);
  ASSERT_OK(MPI_Win_unlock(me, win));

  ASSERT_OK(MPI_Win_post(MPI_GROUP_EMPTY, 0, win));
  ASSERT_OK(MPI_Win_start(MPI_GROUP_EMPTY, 0, win));
  for (int err : {put(me), MPI_Win_lock(MPI_LOCK_SHARED, me, 0, win), MPI_Win_post(MPI_GROUP_EMPTY, 0, win),
                  MPI_Win_free(&win)})
    EXPECT_CLASS(err, MPI_ERR_RMA_SYNC);
  ASSERT_OK(MPI_Win_complete(win));
  ASSERT_OK(MPI_Win_wait(win));
}

}  // namespace
