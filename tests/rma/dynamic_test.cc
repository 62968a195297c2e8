// Attaching, detaching and reaching the regions of dynamic windows.
#include <sys/mman.h>

#include <algorithm>
#include <map>
#include <random>

#include "tests/rma/window.h"

namespace {

// The last rank is the target and rank 0 the origin, inside one epoch that lasts for the whole test.
class Dynamic : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_OK(MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win));
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    ASSERT_OK(MPI_Win_lock_all(0, win));
  }
  void TearDown() override {
    ASSERT_OK(MPI_Win_unlock_all(win));
    ASSERT_OK(MPI_Win_free(&win));
  }

  // Collective. It also tells the origins that the target is ready.
  MPI_Aint at_target(const void *address) const {
    auto value = reinterpret_cast<MPI_Aint>(address);
    MPI_Bcast(&value, 1, MPI_AINT, target, MPI_COMM_WORLD);
    return value;
  }
  // The class of an error at the call or at the flush.
  int flushed(int started) const {
    return error_class(started != MPI_SUCCESS ? started : MPI_Win_flush(target, win));
  }

  void cycle_small_regions(Memory memory, int count, int passes);

  MPI_Win win = MPI_WIN_NULL;
  int target = last_rank();
  bool is_target = rank_in() == target, is_origin = rank_in() == 0;
};

// Regions of 64 bytes, 80 apart.
void Dynamic::cycle_small_regions(Memory memory, int count, int passes) {
  Block block(memory, is_target ? 80 * static_cast<size_t>(count) : 0);
  std::vector<int> order = numbered(count, 0), got(count);
  std::mt19937 random(count);
  for (int pass = 0; pass < passes; pass++) {
    std::vector<int> given = numbered(count, pass);
    for (int i = 0; i < count && is_target; i++)
      ASSERT_EQ(MPI_Win_attach(win, block.data() + 80 * order[i], 64), MPI_SUCCESS);
    MPI_Aint first = at_target(block.data());
    if (is_origin) {
      for (int i : order)
        ASSERT_EQ(MPI_Put(&given[i], 1, MPI_INT, target, first + 80 * i + 60, 1, MPI_INT, win), MPI_SUCCESS);
      ASSERT_OK(MPI_Win_flush(target, win));
      for (int i : order)
        ASSERT_EQ(MPI_Get(&got[i], 1, MPI_INT, target, first + 80 * i + 60, 1, MPI_INT, win), MPI_SUCCESS);
      ASSERT_OK(MPI_Win_flush(target, win));
      ASSERT_TRUE(got == given);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    std::shuffle(order.begin(), order.end(), random);
    for (int i = 0; i < count && is_target; i++)
      ASSERT_EQ(MPI_Win_detach(win, block.data() + 80 * order[i]), MPI_SUCCESS);
  }
}

TEST_F(Dynamic, TakesAThousandRegionsThatSharePages) {
  for (Memory memory : memory_kinds()) cycle_small_regions(memory, 1000, 2);
}

TEST_F(Dynamic, TakesAHundredThousandRegions) { cycle_small_regions(Memory::host, 100000, 1); }

// Fresh pages at the old address: a key to the old ones would lose the data.
TEST_F(Dynamic, ReachesNewMemoryAtTheAddressOfADetachedRegion) {
  const int count = 32768, bytes = count * sizeof(int);
  void *address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  for (int round = 0; round < 9; round++) {
    Block block(memory_kinds().back(), bytes);
    void *heap = nullptr;
    ASSERT_OK(MPI_Alloc_mem(4 * bytes, MPI_INFO_NULL, &heap));
    ASSERT_EQ(mmap(address, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
              address);
    void *const bases[] = {address, heap, block.data()};
    void *base = bases[round / 3];
    std::vector<int> given = numbered(count, round), held(count);
    ASSERT_OK(MPI_Win_attach(win, base, bytes));
    MPI_Aint disp = at_target(base);
    if (is_origin) {
      ASSERT_EQ(flushed(MPI_Put(given.data(), count, MPI_INT, target, disp, count, MPI_INT, win)),
                MPI_SUCCESS);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    ASSERT_OK(MPI_Win_detach(win, base));
    copy_any_memory(held.data(), base, bytes);
    ASSERT_TRUE(!is_target || held == given) << "round " << round;
    ASSERT_OK(MPI_Free_mem(heap));
  }
  munmap(address, bytes);
}

TEST_F(Dynamic, LetsADatatypeSkipUnattachedMemoryButNotTouchIt) {
  for (Memory memory : memory_kinds()) {
    Array<int> cells(memory, std::vector<int>(30, 0));
    for (int i = 0; i < 3; i++) ASSERT_OK(MPI_Win_attach(win, cells.data() + 10 * i, 2 * sizeof(int)));
    MPI_Aint first = at_target(cells.data());
    MPI_Datatype pairs = MPI_DATATYPE_NULL;
    MPI_Type_vector(3, 2, 10, MPI_INT, &pairs);
    MPI_Type_commit(&pairs);
    std::vector<int> given = numbered(6, 1), wanted(30, 0);
    if (is_origin) {
      EXPECT_EQ(flushed(MPI_Put(given.data(), 6, MPI_INT, target, first, 1, pairs, win)), MPI_SUCCESS);
      EXPECT_EQ(flushed(MPI_Put(given.data(), 6, MPI_INT, target, first + 4, 1, pairs, win)),
                MPI_ERR_RMA_RANGE);
    }
    MPI_Type_free(&pairs);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < 6 && is_target; i++) wanted[i / 2 * 10 + i % 2] = given[i];
    EXPECT_EQ(cells.get(), wanted);
    for (int i = 0; i < 3; i++) ASSERT_OK(MPI_Win_detach(win, cells.data() + 10 * i));
  }
}

// Memory whose regions come and go, in cells. Every rank keeps the same model.
struct Arena {
  enum { cells = 48, cell_ints = 512, ints = cells * cell_ints };
  int *base;
  MPI_Aint remote;
  std::map<int, int> regions;  // first cell -> end
  std::vector<int> contents;

  int attached_cells(int first, int end) const {
    int count = 0;
    for (const auto &region : regions)
      count += std::max(0, std::min(end, region.second) - std::max(first, region.first));
    return count;
  }
};

class DynamicModel : public Dynamic {
 protected:
  void attach(Arena &arena) {
    int first = pick(Arena::cells), end = first + 1 + pick(std::min(Arena::cells - first, 24));
    bool vacant = arena.attached_cells(first, end) == 0;
    if (vacant) arena.regions[first] = end;
    if (!is_target) return;
    MPI_Aint bytes = sizeof(int) * Arena::cell_ints * (end - first);
    EXPECT_CLASS(MPI_Win_attach(win, arena.base + first * Arena::cell_ints, bytes),
                 vacant ? MPI_SUCCESS : MPI_ERR_RMA_ATTACH);
  }

  void detach(Arena &arena) {
    int cell = pick(Arena::cells);
    auto found = arena.regions.lower_bound(cell);
    if (pick(2) == 0 && found != arena.regions.end()) cell = found->first;
    bool known = arena.regions.erase(cell) == 1;
    if (is_target) {
      EXPECT_CLASS(MPI_Win_detach(win, arena.base + cell * Arena::cell_ints),
                   known ? MPI_SUCCESS : MPI_ERR_BASE);
    }
  }

  void access(Arena &arena, bool acts) {
    const int limits[] = {2, 2, 200, 3000, Arena::ints};
    int first = pick(Arena::ints), count = 1 + pick(std::min(limits[pick(5)], Arena::ints - first)),
        call = pick(3);
    int first_cell = first / Arena::cell_ints, end_cell = (first + count - 1) / Arena::cell_ints + 1;
    bool valid = arena.attached_cells(first_cell, end_cell) == end_cell - first_cell;
    std::vector<int> given = numbered(count, pick(1000)), got(count, -1), wanted = got;
    for (int i = 0; i < count && valid; i++) {
      int &cell = arena.contents[first + i];
      if (call != 0) wanted[i] = cell;
      cell = call == 0 ? given[i] : call == 1 ? cell : cell + given[i];
    }
    if (!acts) return;
    MPI_Aint at = arena.remote + first * static_cast<MPI_Aint>(sizeof(int));
    int started = call == 0   ? MPI_Put(given.data(), count, MPI_INT, target, at, count, MPI_INT, win)
                  : call == 1 ? MPI_Get(got.data(), count, MPI_INT, target, at, count, MPI_INT, win)
                              : MPI_Get_accumulate(given.data(), count, MPI_INT, got.data(), count, MPI_INT,
                                                   target, at, count, MPI_INT, MPI_SUM, win);
    EXPECT_EQ(flushed(started), valid ? MPI_SUCCESS : MPI_ERR_RMA_RANGE) << count << " at " << first;
    EXPECT_TRUE(got == wanted) << count << " at " << first;
  }

  int pick(int below) { return static_cast<int>(random_() % below); }

 private:
  std::mt19937 random_{17};
};

TEST_F(DynamicModel, AgreesOnRandomAttachesDetachesAndAccesses) {
  const std::vector<int> zeros(Arena::ints, 0);
  Array<int> plain(Memory::host, zeros), other(memory_kinds().back(), zeros);
  int *heap = nullptr;
  ASSERT_OK(MPI_Alloc_mem(Arena::ints * sizeof(int), MPI_INFO_NULL, &heap));
  std::fill_n(heap, Arena::ints, 0);
  std::vector<Arena> arenas;
  for (int *base : {plain.data(), other.data(), heap}) arenas.push_back({base, at_target(base), {}, zeros});
  for (int step = 0; step < 900 && !HasFailure(); step++) {
    Arena &arena = arenas[pick(3)];
    int action = pick(8), actor = pick(size_of());
    if (action < 4) attach(arena);
    if (action == 4) detach(arena);
    for (int i = 0; i < 6 && action > 4; i++) access(arena, actor == rank_in());
    MPI_Barrier(MPI_COMM_WORLD);
  }
  for (const Arena &arena : arenas) {
    std::vector<int> held(Arena::ints);
    copy_any_memory(held.data(), arena.base, held.size() * sizeof(int));
    EXPECT_TRUE(held == (is_target ? arena.contents : zeros));
    for (const auto &region : arena.regions)
      EXPECT_OK(is_target ? MPI_Win_detach(win, arena.base + region.first * Arena::cell_ints) : MPI_SUCCESS);
  }
  ASSERT_OK(MPI_Free_mem(heap));
}

TEST_F(Dynamic, ChecksAttachAndDetach) {
  char bytes[64];
  EXPECT_CLASS(MPI_Win_attach(win, bytes, -1), MPI_ERR_SIZE);
  EXPECT_CLASS(MPI_Win_attach(win, bytes, INT64_MAX), MPI_ERR_SIZE);
  EXPECT_CLASS(MPI_Win_attach(win, nullptr, 8), MPI_ERR_BASE);
  EXPECT_CLASS(MPI_Win_detach(win, bytes), MPI_ERR_BASE);
  ASSERT_OK(MPI_Win_attach(win, bytes, 0));
  ASSERT_OK(MPI_Win_attach(win, bytes, 64));
  EXPECT_CLASS(MPI_Win_attach(win, bytes + 63, 1), MPI_ERR_RMA_ATTACH);
  EXPECT_CLASS(MPI_Win_detach(win, bytes + 1), MPI_ERR_BASE);
  ASSERT_OK(MPI_Win_detach(win, bytes));
  ASSERT_OK(MPI_Win_detach(win, bytes));
  EXPECT_CLASS(MPI_Win_detach(win, bytes), MPI_ERR_BASE);
}

}  // namespace
