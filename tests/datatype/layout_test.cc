// Random nested types against the model, through MPI and through the layout functions.
#include <cstring>
#include <numeric>
#include <set>

#include "tests/datatype/model.h"

extern "C" {
#include "runtime/base/memory/copy.h"
#include "runtime/datatype/type.h"
}

namespace {

const hy_layout *layout_of(MPI_Datatype derived) { return reinterpret_cast<hy_type *>(derived)->layout; }

// Some elements of a random type, and a random packed range of them.
struct Sample {
  explicit Sample(unsigned seed) : random(seed), model(random.committed(random.pick(1, 4))) {
    int64_t span = std::max<int64_t>(std::abs(model.extent()), 8 * static_cast<int64_t>(model.map.size()));
    count = random.pick(1, std::max<int64_t>(2, (random.pick(0, 3) == 0 ? 24000 : 1500) / (span + 8)));
    places = model.bytes(count);
    offset = random.pick(0, 1) * random.pick(0, size());
    bytes = random.pick(0, 1) == 0 ? size() - offset : random.pick(0, size() - offset);
  }
  ~Sample() { model.free(); }
  int size() const { return static_cast<int>(places.size()); }
  const hy_layout *layout() const { return layout_of(model.type); }

  Generator random;
  Model model;
  int count, offset, bytes;
  std::vector<int64_t> places;
};

template <typename Check>
void for_samples(unsigned seeds, Check check) {
  for (unsigned seed = 0; seed < seeds && !testing::Test::HasFailure(); seed++) {
    SCOPED_TRACE(seed);
    Sample sample(seed);
    check(sample, seed);
  }
}

TEST(RandomType, HasTheBoundsAndElementsOfItsMap) {
  for_samples(1500, [](Sample &s, unsigned) {
    MPI_Count size = -1, lb = -1, extent = -1;
    std::vector<int64_t> one = s.model.bytes(1);
    MPI_Type_size_c(s.model.type, &size);
    EXPECT_EQ(size, static_cast<MPI_Count>(one.size()));
    MPI_Type_get_extent_c(s.model.type, &lb, &extent);
    EXPECT_EQ(lb, s.model.lb);
    EXPECT_EQ(extent, s.model.extent());
    if (one.empty()) return;
    MPI_Type_get_true_extent_c(s.model.type, &lb, &extent);
    EXPECT_EQ(lb, *std::min_element(one.begin(), one.end()));
    EXPECT_EQ(lb + extent - 1, *std::max_element(one.begin(), one.end()));

    int elements = 0, bytes = 0, got = 0;
    for (; bytes < s.offset; elements++) bytes += s.model.map[elements % s.model.map.size()].bytes;
    MPI_Status status;
    MPI_Status_set_elements(&status, MPI_BYTE, s.offset);
    MPI_Get_elements(&status, s.model.type, &got);
    EXPECT_EQ(got, bytes == s.offset ? elements : MPI_UNDEFINED);
    MPI_Status_set_elements(&status, s.model.type, elements);
    MPI_Get_elements(&status, MPI_BYTE, &got);
    EXPECT_EQ(got, bytes);
  });
}

TEST(RandomType, PacksAndUnpacksAnyRange) {
  for_samples(1500, [](Sample &s, unsigned seed) {
    Image from(s.places, seed), to(s.places, seed + 1), want = to;
    std::vector<char> packed(s.bytes + 1, '#'), expected = packed;
    for (int i = 0; i < s.bytes; i++)
      want.base()[s.places[s.offset + i]] = expected[i] = from.base()[s.places[s.offset + i]];
    hy_layout_pack(packed.data(), from.base(), s.layout(), s.offset, s.bytes);
    EXPECT_TRUE(packed == expected);
    hy_layout_unpack(to.base(), s.layout(), s.offset, packed.data(), s.bytes);
    EXPECT_TRUE(to.bytes == want.bytes);
  });
}

TEST(RandomType, CopiesIntoAnotherLayout) {
  for_samples(1000, [](Sample &s, unsigned seed) {
    Sample other(seed % 3 == 0 ? seed : seed + 5000);
    if (!distinct(s.places)) return;
    int bytes = std::min(s.bytes, other.size() - other.offset);
    Image from(other.places, seed), to(s.places, seed + 1), want = to;
    for (int i = 0; i < bytes; i++)
      want.base()[s.places[s.offset + i]] = from.base()[other.places[other.offset + i]];
    hy_layout_copy(to.base(), s.layout(), s.offset, from.base(), other.layout(), other.offset, bytes);
    EXPECT_TRUE(to.bytes == want.bytes);
  });
}

TEST(RandomType, YieldsItsLongestRunsWithinItsBounds) {
  for_samples(1000, [](Sample &s, unsigned) {
    if (s.size() == 0) return;
    EXPECT_TRUE(hy_layout_valid(s.layout(), hy_layout_bytes(s.layout())));
    int64_t low = 0, high = 0, unit = hy_layout_unit(s.layout()), at = s.offset;
    ASSERT_TRUE(hy_layout_bounds(s.layout(), 0, s.size(), &low, &high));
    EXPECT_EQ(low, *std::min_element(s.places.begin(), s.places.end()));
    EXPECT_EQ(high - 1, *std::max_element(s.places.begin(), s.places.end()));
    ASSERT_TRUE(hy_layout_bounds(s.layout(), s.offset, s.bytes, &low, &high));
    hy_cursor cursor = hy_cursor_over(s.layout(), s.offset, s.bytes);
    for (hy_run run; hy_cursor_next(&cursor, &run);) {
      bool right = run.displacement >= low && run.displacement + run.bytes <= high;
      right &= at == s.offset || run.displacement != s.places[at - 1] + 1;
      right &= hy_layout_locate(s.layout(), at).displacement == run.displacement;
      right &= (run.displacement - at) % unit == 0;
      for (int64_t i = 0; i < run.bytes; i++) right &= s.places[at++] == run.displacement + i;
      ASSERT_TRUE(right) << "the run that ends at " << at;
    }
    EXPECT_EQ(at, s.offset + s.bytes);
  });
}

TEST(RandomType, RoundTripsThroughBothPackedFormsInAnyMemory) {
  for_samples(240, [](Sample &s, unsigned seed) {
    bool external = seed % 2 == 1;
    Memory typed = memory_kinds()[seed / 2 % memory_kinds().size()],
           flat = memory_kinds()[seed / 4 % memory_kinds().size()];
    if (s.size() == 0) return;
    Image from(s.places, seed), to(s.places, seed + 1), want = to;
    std::vector<char> expected(1, '#');
    for (int64_t place : s.places) expected.push_back(want.base()[place] = from.base()[place]);
    for (int at = 1, i = 0; external && at <= s.size(); i++) {
      int bytes = s.model.map[i % s.model.map.size()].bytes;
      std::reverse(expected.begin() + at, expected.begin() + at + bytes);
      at += bytes;
    }
    Array<char> in(typed, from.bytes), out(typed, to.bytes),
        packed(flat, std::vector<char>(s.size() + 1, '#'));
    MPI_Count written = 1, read = 1, size = packed.size();
    if (external) {
      ASSERT_OK(MPI_Pack_external_c("external32", in.data() - from.low, s.count, s.model.type, packed.data(),
                                    size, &written));
      ASSERT_OK(MPI_Unpack_external_c("external32", packed.data(), size, &read, out.data() - to.low, s.count,
                                      s.model.type));
    } else {
      ASSERT_OK(MPI_Pack_c(in.data() - from.low, s.count, s.model.type, packed.data(), size, &written,
                           MPI_COMM_SELF));
      ASSERT_OK(MPI_Unpack_c(packed.data(), size, &read, out.data() - to.low, s.count, s.model.type,
                             MPI_COMM_SELF));
    }
    EXPECT_TRUE(written == size && read == size);
    EXPECT_TRUE(packed.get() == expected);
    EXPECT_TRUE(out.get() == want.bytes);
  });
}

TEST(Validator, PassesOnlyLayoutsThatStayInTheirBounds) {
  int refused = 0;
  for_samples(400, [&](Sample &s, unsigned) {
    size_t bytes = hy_layout_bytes(s.layout());
    EXPECT_FALSE(hy_layout_valid(s.layout(), bytes - 8));
    for (int round = 0; round < 20; round++) {
      std::vector<int64_t> block(bytes / 8);
      std::memcpy(block.data(), s.layout(), bytes);
      uint64_t change = round % 2 == 0 ? s.random.pick(1, 7) : uint64_t{1} << s.random.pick(0, 63);
      block[s.random.pick(0, static_cast<int64_t>(block.size()) - 1)] ^= static_cast<int64_t>(change);
      const auto *layout = reinterpret_cast<const hy_layout *>(block.data());
      int64_t low = 0, high = 0;
      bool usable = hy_layout_valid(layout, bytes) && hy_layout_bounds(layout, 0, 500, &low, &high);
      refused += usable ? 0 : 1;
      hy_cursor cursor = hy_cursor_over(layout, 0, usable ? 500 : 0);
      for (hy_run run; hy_cursor_next(&cursor, &run);)
        ASSERT_TRUE(run.bytes > 0 && run.displacement >= low && run.displacement + run.bytes <= high);
    }
  });
  EXPECT_GT(refused, 4000);
}

TEST(Layout, OfARegularTypeDoesNotGrow) {
  std::vector<int> places(100000);
  for (size_t i = 0; i < places.size(); i++) places[i] = static_cast<int>(3 * i);
  const int sizes[] = {2000, 2000, 2000}, subsizes[] = {1000, 1000, 1000}, starts[] = {1, 2, 3};
  MPI_Datatype types[3];
  MPI_Type_vector(1 << 30, 3, 5, MPI_DOUBLE_INT, &types[0]);
  MPI_Type_create_indexed_block(100000, 2, places.data(), MPI_FLOAT, &types[1]);
  MPI_Type_create_subarray(3, sizes, subsizes, starts, MPI_ORDER_C, MPI_DOUBLE, &types[2]);
  for (MPI_Datatype &type : types) {
    ASSERT_OK(MPI_Type_commit(&type));
    EXPECT_LT(hy_layout_bytes(layout_of(type)), 256U);
  }
  int64_t element = (999 * int64_t{1000} + 7) * 1000 + 5;
  EXPECT_EQ(hy_layout_locate(layout_of(types[2]), element * 8).displacement,
            ((1000 * int64_t{2000} + 9) * 2000 + 8) * 8);
  for (MPI_Datatype &type : types) MPI_Type_free(&type);
}

// Some blocks are empty, some touch, and some are longer than a burst of the split table.
TEST(Layout, OfALongListPacksItsBlocksAndHashesEachPlace) {
  std::vector<int> data(2000), lengths, places, want;
  std::iota(data.begin(), data.end(), 0);
  for (int i = 0, place = 0; i < 200; i++) {
    places.push_back(place += i % 3);
    lengths.push_back(i % 50 == 7 ? 19 : i % 5);
    for (int k = 0; k < lengths.back(); k++) want.push_back(place++);
  }
  std::set<uint64_t> hashes;
  for (int moved = 0, start = 0; moved < 200; start += lengths[moved++]) {
    if (lengths[moved] == 0) continue;
    std::vector<int> shifted = places, expected = want, got(want.size());
    shifted[moved] += 1000;
    for (int k = 0; k < lengths[moved]; k++) expected[start + k] += 1000;
    MPI_Datatype type;
    MPI_Type_indexed(200, lengths.data(), shifted.data(), MPI_INT, &type);
    MPI_Type_commit(&type);
    const hy_layout *layout = layout_of(type);
    hy_layout_pack(got.data(), data.data(), layout, 0, static_cast<int64_t>(got.size() * sizeof(int)));
    EXPECT_EQ(got, expected);
    EXPECT_EQ(layout->root.high, (expected[start + lengths[moved] - 1] + 1) * int64_t{sizeof(int)});
    EXPECT_TRUE(hashes.insert(layout->hash).second);
    MPI_Type_free(&type);
  }
}

TEST(Layout, SharesATypeThatIsUsedTwice) {
  MPI_Datatype type = MPI_SHORT_INT;
  for (int level = 0; level < 40; level++) {
    const int lengths[] = {1, 1, 1};
    const MPI_Aint places[] = {0, -2, MPI_Aint{16} << level};
    MPI_Datatype members[] = {type, MPI_CHAR, type};
    ASSERT_OK(MPI_Type_create_struct(3, lengths, places, members, &type));
    if (level > 0) MPI_Type_free(&members[0]);
  }
  ASSERT_OK(MPI_Type_commit(&type));
  EXPECT_LT(hy_layout_bytes(layout_of(type)), 16384U);
  MPI_Type_free(&type);
}

TEST(Copy, MovesExactlyItsBytesAtAnyLengthAndAlignment) {
  std::mt19937 random(1);
  std::vector<char> from(1 << 17);
  for (char &byte : from) byte = static_cast<char>(random());
  for (int round = 0; round < 600; round++) {
    size_t bytes = random() % (size_t{8} << round % 14), source = random() % 4096, target = random() % 4096;
    std::vector<char> got(bytes + 8192), want = got;
    hy_copy_bytes(&got[target], &from[source], bytes);
    std::memcpy(&want[target], &from[source], bytes);
    ASSERT_TRUE(got == want) << bytes << " bytes from " << source << " to " << target;
  }
}

}  // namespace
