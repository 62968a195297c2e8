// Queries, limits and errors of the datatype calls.
#include <algorithm>
#include <climits>
#include <cstring>
#include <functional>

#include "tests/support/mpi_test.h"

namespace {

using Numbers = std::vector<MPI_Count>;

TEST(Contents, AreTheConstructorsArguments) {
  const int a[] = {4, 6}, b[] = {2, 3}, c[] = {1, 0}, one[] = {1, 1};
  const int distribs[] = {MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC};
  const MPI_Count la[] = {4, 6}, lb[] = {2, 3}, lc[] = {1, 0};
  const MPI_Aint at[] = {8, -8};
  const MPI_Datatype in = MPI_INT, members[] = {in, in};
  const int order = MPI_ORDER_C;
  MPI_Datatype t = MPI_DATATYPE_NULL;
  const struct {
    std::function<int()> make;
    int combiner;
    Numbers integers, addresses, large;
    MPI_Count types;
  } cases[] = {
      // clang-format off
      {[&] { return MPI_Type_dup(in, &t); }, MPI_COMBINER_DUP, {}, {}, {}, 1},
      {[&] { return MPI_Type_contiguous(5, in, &t); }, MPI_COMBINER_CONTIGUOUS, {5}, {}, {}, 1},
      {[&] { return MPI_Type_contiguous_c(5, in, &t); }, MPI_COMBINER_CONTIGUOUS, {}, {}, {5}, 1},
      {[&] { return MPI_Type_vector(2, 3, -4, in, &t); }, MPI_COMBINER_VECTOR, {2, 3, -4}, {}, {}, 1},
      {[&] { return MPI_Type_create_hvector(2, 3, 40, in, &t); }, MPI_COMBINER_HVECTOR, {2, 3}, {40}, {}, 1},
      {[&] { return MPI_Type_indexed(2, b, a, in, &t); }, MPI_COMBINER_INDEXED, {2, 2, 3, 4, 6}, {}, {}, 1},
      {[&] { return MPI_Type_create_hindexed(2, b, at, in, &t); },
       MPI_COMBINER_HINDEXED, {2, 2, 3}, {8, -8}, {}, 1},
      {[&] { return MPI_Type_create_indexed_block_c(2, 1, la, in, &t); },
       MPI_COMBINER_INDEXED_BLOCK, {}, {}, {2, 1, 4, 6}, 1},
      {[&] { return MPI_Type_create_hindexed_block(2, 1, at, in, &t); },
       MPI_COMBINER_HINDEXED_BLOCK, {2, 1}, {8, -8}, {}, 1},
      {[&] { return MPI_Type_create_struct(2, b, at, members, &t); },
       MPI_COMBINER_STRUCT, {2, 2, 3}, {8, -8}, {}, 2},
      {[&] { return MPI_Type_create_struct(0, nullptr, nullptr, nullptr, &t); },
       MPI_COMBINER_STRUCT, {0}, {}, {}, 0},
      {[&] { return MPI_Type_create_subarray(2, a, b, c, order, in, &t); },
       MPI_COMBINER_SUBARRAY, {2, 4, 6, 2, 3, 1, 0, order}, {}, {}, 1},
      {[&] { return MPI_Type_create_subarray_c(2, la, lb, lc, order, in, &t); },
       MPI_COMBINER_SUBARRAY, {2, order}, {}, {4, 6, 2, 3, 1, 0}, 1},
      {[&] { return MPI_Type_create_darray_c(1, 0, 2, la, distribs, a, one, order, in, &t); },
       MPI_COMBINER_DARRAY, {1, 0, 2, distribs[0], distribs[1], 4, 6, 1, 1, order}, {}, {4, 6}, 1},
      {[&] { return MPI_Type_create_resized(in, -4, 12, &t); }, MPI_COMBINER_RESIZED, {}, {-4, 12}, {}, 1},
      // clang-format on
  };
  for (const auto &want : cases) {
    SCOPED_TRACE(want.combiner);
    ASSERT_OK(want.make());
    MPI_Count n[4] = {}, large[16] = {};
    int combiner = 0, integers[16] = {}, small[3];
    MPI_Aint addresses[16] = {};
    MPI_Datatype types[2] = {};
    ASSERT_OK(MPI_Type_get_envelope_c(t, &n[0], &n[1], &n[2], &n[3], &combiner));
    ASSERT_OK(MPI_Type_get_contents_c(t, n[0], n[1], n[2], n[3], integers, addresses, large, types));
    EXPECT_EQ(combiner, want.combiner);
    EXPECT_EQ(Numbers(integers, integers + n[0]), want.integers);
    EXPECT_EQ(Numbers(addresses, addresses + n[1]), want.addresses);
    EXPECT_EQ(Numbers(large, large + n[2]), want.large);
    EXPECT_EQ(std::count(types, types + 2, in), want.types);
    EXPECT_CLASS(MPI_Type_get_envelope(t, &small[0], &small[1], &small[2], &combiner),
                 want.large.empty() ? MPI_SUCCESS : MPI_ERR_TYPE);
    ASSERT_OK(MPI_Type_free(&t));
  }
}

TEST(Contents, OutliveTheHandlesTheyCameFrom) {
  MPI_Datatype inner, outer, again;
  MPI_Type_vector(2, 1, 3, MPI_INT, &inner);
  MPI_Type_contiguous(2, inner, &outer);
  MPI_Datatype stale = inner;
  MPI_Type_free(&inner);
  EXPECT_CLASS(MPI_Type_free(&stale), MPI_ERR_TYPE);
  int count = 0, size = 0;
  EXPECT_CLASS(MPI_Type_get_contents(outer, 0, 0, 1, &count, nullptr, &again), MPI_ERR_ARG);
  ASSERT_OK(MPI_Type_get_contents(outer, 1, 0, 1, &count, nullptr, &again));
  MPI_Type_free(&outer);
  MPI_Type_size(again, &size);
  EXPECT_EQ(size, 8);
  ASSERT_OK(MPI_Type_free(&again));
}

TEST(Constructor, ReportsTheClassOfEachBadArgument) {
  const int four[] = {4}, five[] = {5}, zero[] = {0}, two[] = {2}, one[] = {1}, negative[] = {-1};
  const int block[] = {MPI_DISTRIBUTE_BLOCK};
  const MPI_Aint origin[] = {0}, far[] = {INT64_MAX - 2};
  MPI_Datatype t, in = MPI_INT, null[] = {MPI_DATATYPE_NULL};
  const int order = MPI_ORDER_C;
  EXPECT_CLASS(MPI_Type_contiguous(-1, in, &t), MPI_ERR_COUNT);
  EXPECT_CLASS(MPI_Type_indexed(1, negative, zero, in, &t), MPI_ERR_ARG);
  EXPECT_CLASS(MPI_Type_indexed(1, nullptr, zero, in, &t), MPI_ERR_ARG);
  EXPECT_CLASS(MPI_Type_create_struct(1, one, origin, null, &t), MPI_ERR_TYPE);
  EXPECT_CLASS(MPI_Type_create_subarray(1, four, five, zero, order, in, &t), MPI_ERR_ARG);
  EXPECT_CLASS(MPI_Type_create_subarray(1, four, four, one, order, in, &t), MPI_ERR_ARG);
  EXPECT_CLASS(MPI_Type_create_subarray(1, four, four, zero, 0, in, &t), MPI_ERR_ARG);
  EXPECT_CLASS(MPI_Type_create_darray(2, 0, 1, five, block, two, two, order, in, &t), MPI_ERR_ARG);
  EXPECT_CLASS(MPI_Type_create_darray(3, 0, 1, four, block, two, two, order, in, &t), MPI_ERR_ARG);
  EXPECT_CLASS(MPI_Type_create_darray(2, 2, 1, four, block, two, two, order, in, &t), MPI_ERR_RANK);
  EXPECT_CLASS(MPI_Type_contiguous_c(INT64_MAX / 2, in, &t), MPI_ERR_VALUE_TOO_LARGE);
  EXPECT_CLASS(MPI_Type_vector_c(3, 1, INT64_MAX / 5, in, &t), MPI_ERR_VALUE_TOO_LARGE);
  EXPECT_CLASS(MPI_Type_create_hindexed(1, one, far, in, &t), MPI_ERR_VALUE_TOO_LARGE);
  EXPECT_CLASS(MPI_Type_create_resized(in, far[0], 4, &t), MPI_ERR_VALUE_TOO_LARGE);
  EXPECT_CLASS(MPI_Type_free(&in), MPI_ERR_TYPE);
}

TEST(Constructor, NestsUpToItsLimit) {
  MPI_Datatype type = MPI_CHAR;
  int depth = 0, err = MPI_SUCCESS;
  for (; err == MPI_SUCCESS; depth += err == MPI_SUCCESS ? 1 : 0) {
    const int lengths[] = {1, 1};
    const MPI_Aint places[] = {0, 2 * depth + 2};
    MPI_Datatype members[] = {type, MPI_CHAR};
    err = MPI_Type_create_struct(2, lengths, places, members, &type);
    if (depth > 0 && err == MPI_SUCCESS) MPI_Type_free(&members[0]);
    if (err != MPI_SUCCESS) type = members[0];
  }
  EXPECT_CLASS(err, MPI_ERR_TYPE);
  ASSERT_EQ(depth, 2048);
  std::string data, packed(depth + 1, '?');
  for (int i = 0; i <= depth; i++) data += "x-";
  int position = 0;
  ASSERT_OK(MPI_Type_commit(&type));
  ASSERT_OK(MPI_Pack(data.data(), 1, type, packed.data(), depth + 1, &position, MPI_COMM_SELF));
  EXPECT_EQ(packed, std::string(depth + 1, 'x'));
  MPI_Type_free(&type);
}

TEST(Sizes, AreExactPastFourGibibytes) {
  MPI_Datatype type;
  MPI_Type_vector(INT_MAX, 3, 4, MPI_LONG, &type);
  MPI_Count size = 0, want = MPI_Count{INT_MAX} * 24;
  int small = 0;
  MPI_Type_size(type, &small);
  EXPECT_EQ(small, MPI_UNDEFINED);
  MPI_Pack_size_c(5, type, MPI_COMM_SELF, &size);
  EXPECT_EQ(size, 5 * want);
  MPI_Pack_external_size_c("external32", 2, type, &size);
  EXPECT_EQ(size, want);
  MPI_Status status;
  MPI_Status_set_elements_c(&status, type, want + 1);
  MPI_Get_elements_c(&status, MPI_INT, &size);
  EXPECT_EQ(size, 2 * want + 2);
  MPI_Type_free(&type);
}

TEST(Pack, TakesAbsoluteAddressesAndRefusesAShortBuffer) {
  static double global = 2.5;
  int local = 7, position = 0;
  const int lengths[] = {1, 1};
  MPI_Aint places[2];
  MPI_Get_address(&local, &places[0]);
  MPI_Get_address(&global, &places[1]);
  MPI_Datatype members[] = {MPI_INT, MPI_DOUBLE}, type;
  MPI_Type_create_struct(2, lengths, places, members, &type);
  char packed[12];
  EXPECT_CLASS(MPI_Pack(MPI_BOTTOM, 1, type, packed, 12, &position, MPI_COMM_SELF), MPI_ERR_TYPE);
  MPI_Type_commit(&type);
  EXPECT_CLASS(MPI_Pack(MPI_BOTTOM, 1, type, packed, 11, &position, MPI_COMM_SELF), MPI_ERR_TRUNCATE);
  ASSERT_OK(MPI_Pack(MPI_BOTTOM, 1, type, packed, 12, &position, MPI_COMM_SELF));
  global = local = position = 0;
  ASSERT_OK(MPI_Unpack(packed, 12, &position, MPI_BOTTOM, 1, type, MPI_COMM_SELF));
  EXPECT_TRUE(local == 7 && global == 2.5 && position == 12);
  MPI_Type_free(&type);
}

template <typename T>
void expect_external(MPI_Datatype type, T value, const std::vector<unsigned char> &want) {
  // Enough copies to take several pieces.
  const int count = 5000;
  std::vector<T> values(count, value), back(count);
  std::vector<unsigned char> packed(count * want.size());
  MPI_Aint size = static_cast<MPI_Aint>(packed.size()), written = 0, read = 0;
  ASSERT_OK(MPI_Pack_external("external32", values.data(), count, type, packed.data(), size, &written));
  EXPECT_EQ(written, size);
  EXPECT_TRUE(std::equal(want.rbegin(), want.rend(), packed.rbegin()));
  ASSERT_OK(MPI_Unpack_external("external32", packed.data(), size, &read, back.data(), count, type));
  EXPECT_TRUE(back == values);
}

TEST(External32, HasTheStandardsWidths) {
  expect_external<long>(MPI_LONG, -2, {0xff, 0xff, 0xff, 0xfe});
  expect_external<unsigned long>(MPI_UNSIGNED_LONG, 0x80000001, {0x80, 0, 0, 1});
  expect_external<wchar_t>(MPI_WCHAR, 0x20ac, {0x20, 0xac});
  expect_external<long double>(MPI_LONG_DOUBLE, -1.5L,
                               {0xbf, 0xff, 0x80, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0});
  expect_external<std::pair<float, float>>(MPI_C_FLOAT_COMPLEX, {1, -2}, {0x3f, 0x80, 0, 0, 0xc0, 0, 0, 0});
  expect_external<std::pair<long, int>>(MPI_LONG_INT, {3, 4}, {0, 0, 0, 3, 0, 0, 0, 4});
  long wide = 1L << 31;
  char packed[8];
  MPI_Aint position = 0;
  EXPECT_CLASS(MPI_Pack_external("external32", &wide, 1, MPI_LONG, packed, 8, &position), MPI_ERR_CONVERSION);
  EXPECT_CLASS(MPI_Pack_external("xdr", &wide, 1, MPI_LONG, packed, 8, &position),
               MPI_ERR_UNSUPPORTED_DATAREP);
}

TEST(Predefined, AreFoundByTheirProperties) {
  MPI_Datatype type, again;
  int size = 0, arguments[2] = {};
  ASSERT_OK(MPI_Type_create_f90_complex(7, MPI_UNDEFINED, &type));
  ASSERT_OK(MPI_Type_create_f90_complex(7, MPI_UNDEFINED, &again));
  EXPECT_EQ(type, again);
  MPI_Type_size(type, &size);
  EXPECT_EQ(size, 16);
  ASSERT_OK(MPI_Type_get_contents(type, 2, 0, 0, arguments, nullptr, nullptr));
  EXPECT_TRUE(arguments[0] == 7 && arguments[1] == MPI_UNDEFINED);
  EXPECT_CLASS(MPI_Type_free(&type), MPI_ERR_TYPE);
  EXPECT_CLASS(MPI_Type_create_f90_integer(39, &type), MPI_ERR_ARG);
  ASSERT_OK(MPI_Type_match_size(MPI_TYPECLASS_REAL, 8, &type));
  EXPECT_EQ(type, MPI_REAL8);
  EXPECT_CLASS(MPI_Type_match_size(MPI_TYPECLASS_REAL, 3, &type), MPI_ERR_ARG);
  ASSERT_OK(MPI_Type_get_value_index(MPI_SHORT, MPI_INT, &type));
  EXPECT_EQ(type, MPI_SHORT_INT);
  ASSERT_OK(MPI_Type_get_value_index(MPI_BYTE, MPI_INT, &type));
  EXPECT_EQ(type, MPI_DATATYPE_NULL);
}

TEST(Name, IsKeptAndNotCopied) {
  char name[MPI_MAX_OBJECT_NAME];
  int length = 0;
  MPI_Type_get_name(MPI_DOUBLE_INT, name, &length);
  EXPECT_STREQ(name, "MPI_DOUBLE_INT");
  MPI_Datatype type;
  MPI_Type_dup(MPI_INT, &type);
  MPI_Type_get_name(type, name, &length);
  EXPECT_EQ(length, 0);
  MPI_Type_set_name(type, "cell");
  MPI_Type_get_name(type, name, &length);
  EXPECT_STREQ(name, "cell");
  MPI_Type_free(&type);
}

}  // namespace
