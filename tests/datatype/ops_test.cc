// Every op on every kind of number, against plain C++.
#include <cmath>
#include <complex>
#include <random>

#include "runtime/datatype/arithmetic.h"
#include "tests/support/mpi_test.h"

namespace {

template <typename T>
void expect_reduction(MPI_Op op, MPI_Datatype type, int count, const std::vector<T> &in,
                      const std::vector<T> &inout, const std::vector<T> &want) {
  for (Memory in_memory : memory_kinds()) {
    for (Memory inout_memory : memory_kinds()) {
      Array<T> a(in_memory, in), b(inout_memory, inout);
      ASSERT_OK(MPI_Reduce_local(a.data(), b.data(), count, type, op));
      EXPECT_TRUE(b.get() == want) << "op " << op << " on " << type << " from " << in_memory << " to "
                                   << inout_memory;
    }
  }
}

// The count leaves a tail after the widest vectors.
template <typename T>
void check(MPI_Op op, MPI_Datatype type, T (*make)(int), T (*model)(T, T)) {
  std::mt19937 random(1);
  std::vector<T> in, inout, want;
  for (int i = 0; i < 203; i++) {
    in.push_back(make(static_cast<int>(random() % 9) - 4));
    inout.push_back(make(static_cast<int>(random() % 9) - 4));
    want.push_back(model(in[i], inout[i]));
  }
  expect_reduction(op, type, 203, in, inout, want);
}

template <typename T>
T plain(int value) {
  return static_cast<T>(value);
}

template <typename T>
void check_ordered(MPI_Datatype type) {
  check<T>(MPI_SUM, type, plain, [](T a, T b) -> T { return a + b; });
  check<T>(MPI_PROD, type, plain,
           [](T a, T b) -> T { return static_cast<std::conditional_t<sizeof(T) == 2, unsigned, T>>(a) * b; });
  check<T>(MPI_MIN, type, plain, [](T a, T b) { return std::min(a, b); });
  check<T>(MPI_MAX, type, plain, [](T a, T b) { return std::max(a, b); });
}

template <typename T>
void check_integer(MPI_Datatype type) {
  check_ordered<T>(type);
  check<T>(MPI_BAND, type, plain, [](T a, T b) -> T { return a & b; });
  check<T>(MPI_BOR, type, plain, [](T a, T b) -> T { return a | b; });
  check<T>(MPI_BXOR, type, plain, [](T a, T b) -> T { return a ^ b; });
  check<T>(MPI_LAND, type, plain, [](T a, T b) -> T { return a && b; });
  check<T>(MPI_LOR, type, plain, [](T a, T b) -> T { return a || b; });
  check<T>(MPI_LXOR, type, plain, [](T a, T b) -> T { return !a != !b; });
}

template <typename Part>
void check_complex(MPI_Datatype type) {
  using T = std::complex<Part>;
  auto make = [](int value) { return T(value, value * value % 5); };
  check<T>(MPI_SUM, type, make, [](T a, T b) { return a + b; });
  check<T>(MPI_PROD, type, make, [](T a, T b) { return a * b; });
}

template <typename Value, typename Index>
void check_pair(MPI_Datatype type) {
  using T = std::pair<Value, Index>;
  auto make = [](int value) { return T(value / 3, value * value % 7); };
  check<T>(MPI_MINLOC, type, make, [](T a, T b) { return std::min(a, b); });
  check<T>(MPI_MAXLOC, type, make,
           [](T a, T b) { return a.first == b.first ? std::min(a, b) : std::max(a, b); });
}

TEST(PredefinedOp, MatchesPlainArithmetic) {
  check_integer<char>(MPI_CHAR);
  check_integer<uint8_t>(MPI_UNSIGNED_CHAR);
  check_integer<short>(MPI_SHORT);
  check_integer<uint16_t>(MPI_UINT16_T);
  check_integer<int>(MPI_INT);
  check_integer<unsigned>(MPI_UNSIGNED);
  check_integer<long>(MPI_AINT);
  check_integer<uint64_t>(MPI_UINT64_T);
  check_integer<hy_I128>(MPI_INTEGER16);
  check_ordered<float>(MPI_FLOAT);
  check_ordered<double>(MPI_DOUBLE);
  check_ordered<long double>(MPI_LONG_DOUBLE);
  check_ordered<hy_F128>(MPI_REAL16);
  check_complex<float>(MPI_COMPLEX);
  check_complex<double>(MPI_C_DOUBLE_COMPLEX);
  check_complex<long double>(MPI_CXX_LONG_DOUBLE_COMPLEX);
  check_pair<float, int>(MPI_FLOAT_INT);
  check_pair<double, int>(MPI_DOUBLE_INT);
  check_pair<long double, int>(MPI_LONG_DOUBLE_INT);
  check_pair<short, int>(MPI_SHORT_INT);
  check_pair<int, int>(MPI_2INT);
  check_pair<long, int>(MPI_LONG_INT);
  check_pair<float, float>(MPI_2REAL);
  check_pair<double, double>(MPI_2DOUBLE_PRECISION);
}

// A 16-bit format by its definition. One step past the largest finite number is infinity.
struct Half {
  MPI_Datatype type;
  int fraction_bits;

  int infinity() const { return 0x7fff >> fraction_bits << fraction_bits; }
  double value(int bits) const {
    int exponent = bits >> fraction_bits, fraction = bits & ((1 << fraction_bits) - 1);
    int bias = infinity() >> fraction_bits >> 1;
    return std::ldexp(fraction + (exponent > 0 ? 1 << fraction_bits : 0),
                      std::max(exponent, 1) - bias - fraction_bits);
  }
  uint16_t nearest(double exact) const {
    int below = 0;
    for (int bit = 0x4000; bit > 0; bit /= 2)
      below += below + bit < infinity() && value(below + bit) <= exact ? bit : 0;
    double middle = (value(below) + value(below + 1)) / 2;
    return below + (exact > middle || (exact == middle && below % 2 == 1) ? 1 : 0);
  }
};

TEST(PredefinedOp, RoundsHalvesToTheNearestEven) {
  for (const Half &half : {Half{MPIX_C_FLOAT16, 10}, Half{MPIX_BFLOAT16, 7}}) {
    std::mt19937 random(2);
    std::vector<uint16_t> a, b, sums, products, maxima;
    for (int bits = 0; bits < half.infinity(); bits++) {
      int other = static_cast<int>(random() % half.infinity());
      a.push_back(bits | 0x8000);
      b.push_back(other | 0x8000);
      sums.push_back(half.nearest(half.value(bits) + half.value(other)) | 0x8000);
      products.push_back(half.nearest(half.value(bits) * half.value(other)));
      maxima.push_back(std::min(bits, other) | 0x8000);
    }
    expect_reduction(MPI_SUM, half.type, half.infinity(), a, b, sums);
    expect_reduction(MPI_PROD, half.type, half.infinity(), a, b, products);
    expect_reduction(MPI_MAX, half.type, half.infinity(), a, b, maxima);
  }
  EXPECT_TRUE(std::isnan(hy_widen_F16(hy_SUM_F16(0x7c00, 0xfc00))));
  EXPECT_TRUE(std::isnan(hy_widen_BF16(hy_SUM_BF16(0x7f80, 0xff80))));
}

// Its type takes the second and fourth of four ints.
void subtract(void *in, void *inout, MPI_Count *count, MPI_Datatype *) {
  for (MPI_Count i = 1; i < 4 * *count; i += 2)
    static_cast<int *>(inout)[i] = static_cast<int *>(in)[i] - static_cast<int *>(inout)[i];
}

TEST(Op, LeavesTheGapsOfALongDerivedTypeAlone) {
  const int count = 70001, places[] = {1, 3};
  MPI_Datatype picked, type;
  MPI_Type_create_indexed_block(2, 1, places, MPI_INT, &picked);
  MPI_Type_create_resized(picked, 4, 16, &type);
  MPI_Type_commit(&type);
  MPI_Op op;
  ASSERT_OK(MPI_Op_create_c(subtract, 0, &op));
  std::vector<int> in, inout, sums, differences;
  for (int i = 0; i < 4 * count; i++) {
    in.push_back(3 * i);
    inout.push_back(i);
    sums.push_back(i % 2 == 1 ? 4 * i : i);
    differences.push_back(i % 2 == 1 ? 2 * i : i);
  }
  expect_reduction(MPI_SUM, type, count, in, inout, sums);
  expect_reduction(op, type, count, in, inout, differences);
  int commutative = 1;
  MPI_Op_commutative(op, &commutative);
  EXPECT_EQ(commutative, 0);
  ASSERT_OK(MPI_Op_free(&op));
  EXPECT_EQ(op, MPI_OP_NULL);
  MPI_Type_free(&picked);
  MPI_Type_free(&type);
}

TEST(PredefinedOp, LeavesThePaddingOfPairsAlone) {
  struct Pair {
    double value;
    int index, padding;
  };
  for (int count = 1; count <= 10; count++) {
    std::vector<Pair> in(count, {2.0, -3, 7}), inout(count, {2.0, 1, -8});
    ASSERT_OK(MPI_Reduce_local(in.data(), inout.data(), count, MPI_DOUBLE_INT, MPI_MAXLOC));
    for (const Pair &pair : inout) EXPECT_TRUE(pair.index == -3 && pair.padding == -8) << count;
  }
}

TEST(Op, IsRefusedWhereItDoesNotApply) {
  const std::pair<MPI_Op, MPI_Datatype> cases[] = {
      {MPI_SUM, MPI_BYTE},    {MPI_SUM, MPI_C_BOOL},  {MPI_MAX, MPI_COMPLEX}, {MPI_BAND, MPI_FLOAT},
      {MPI_LAND, MPI_DOUBLE}, {MPI_MINLOC, MPI_INT},  {MPI_SUM, MPI_2INT},    {MPI_REPLACE, MPI_INT},
      {MPI_NO_OP, MPI_INT},   {MPI_OP_NULL, MPI_INT},
  };
  double a[2] = {}, b[2] = {};
  for (const auto &[op, type] : cases) EXPECT_CLASS(MPI_Reduce_local(a, b, 1, type, op), MPI_ERR_OP);
  EXPECT_CLASS(MPI_Reduce_local(MPI_IN_PLACE, b, 1, MPI_INT, MPI_SUM), MPI_ERR_BUFFER);
  MPI_Op sum = MPI_SUM;
  EXPECT_CLASS(MPI_Op_free(&sum), MPI_ERR_OP);
}

}  // namespace
