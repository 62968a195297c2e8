/* The host loops of the predefined ops, compiled for each vector width and chosen at run time. */
#include "runtime/datatype/arithmetic.h"
#include "runtime/datatype/op.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

/* `out` is an operand itself or lies apart from it, so no iteration depends on another. */
#ifdef __clang__
#define INDEPENDENT
#else
#define INDEPENDENT _Pragma("GCC ivdep") _Pragma("GCC unroll 2")
#endif

#define LOOP(name, attribute, OP, NUMBER) SPACED_LOOP(name, attribute, OP, NUMBER, sizeof(hy_##NUMBER))
#define SPACED_LOOP(name, attribute, OP, NUMBER, step)                                 \
  attribute static void name(void *out, const void *a, const void *b, int64_t bytes) { \
    int64_t count = bytes / (int64_t)sizeof(hy_##NUMBER);                              \
    INDEPENDENT for (int64_t i = 0; i < count; i++) {                                  \
      *(loose_##NUMBER *)((char *)out + i * step) =                                    \
          hy_##OP##_##NUMBER(*(const loose_##NUMBER *)((const char *)a + i * step),    \
                             *(const loose_##NUMBER *)((const char *)b + i * step));   \
    }                                                                                  \
  }

/* Numbers may lie at any address. C11 allows a typedef to be repeated. */
#define LOOSE_TYPE(OP, NUMBER, expression) typedef hy_##NUMBER loose_##NUMBER __attribute__((aligned(1)));
HY_DEVICE_ROWS(LOOSE_TYPE)
HY_HOST_ROWS(LOOSE_TYPE)

#define BASE_LOOP(OP, NUMBER, expression) LOOP(base_##OP##_##NUMBER, , OP, NUMBER)
#define BASE_ROW(OP, NUMBER, expression) [HY_##OP##_##NUMBER] = base_##OP##_##NUMBER,
HY_DEVICE_ROWS(BASE_LOOP)
HY_HOST_ROWS(BASE_LOOP)
static hy_reducer *const base[HY_ARITHMETIC_END] = {HY_DEVICE_ROWS(BASE_ROW) HY_HOST_ROWS(BASE_ROW)};

/* The usual pairs in an array, where each is padded. */
#define PADDED_ROWS(X) HY_PAIR_ROWS(X, F64_I32) HY_PAIR_ROWS(X, I64_I32)
#define PADDED_LOOP(OP, NUMBER, expression) SPACED_LOOP(padded_##OP##_##NUMBER, , OP, NUMBER, 16)
#define PADDED_ROW(OP, NUMBER, expression) [HY_##OP##_##NUMBER] = padded_##OP##_##NUMBER,
PADDED_ROWS(PADDED_LOOP)
static hy_reducer *const padded[HY_ARITHMETIC_END] = {PADDED_ROWS(PADDED_ROW)};

#ifdef __x86_64__
#define AVX2_LOOP(OP, NUMBER, expression) \
  LOOP(avx2_##OP##_##NUMBER, __attribute__((target("avx2"))), OP, NUMBER)
#define AVX512_LOOP(OP, NUMBER, expression) \
  LOOP(avx512_##OP##_##NUMBER, __attribute__((target("avx512bw,avx512dq"))), OP, NUMBER)
#define WIDE_ROW(OP, NUMBER, expression) \
  [HY_##OP##_##NUMBER] = {avx2_##OP##_##NUMBER, avx512_##OP##_##NUMBER},
HY_VECTOR_ROWS(AVX2_LOOP)
HY_VECTOR_ROWS(AVX512_LOOP)
static const struct { hy_reducer *avx2, *avx512; } wide[HY_ARITHMETIC_END] = {HY_VECTOR_ROWS(WIDE_ROW)};

static hy_reducer *widest(int arithmetic) {
  if (wide[arithmetic].avx2 == NULL || !__builtin_cpu_supports("avx2")) return base[arithmetic];
  bool avx512 = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq");
  return avx512 ? wide[arithmetic].avx512 : wide[arithmetic].avx2;
}

/* Padding is not ours to write. */
__attribute__((target("avx2"))) static inline void store_pair(char *out, __m128i pair) {
  _mm_storel_epi64((__m128i *)out, pair);
  *(loose_I32 *)(out + sizeof(double)) = _mm_extract_epi32(pair, 2);
}

/* MPI_DOUBLE_INT, four pairs at a time: compilers find no vector code for them. The last pair always goes to
 * the plain loop, since the buffer may end before its padding. */
__attribute__((target("avx2"))) static inline void locate(hy_arithmetic row, char *out, const char *a,
                                                          const char *b, int64_t bytes) {
  enum { PACKED = 4 * sizeof(hy_F64_I32) };
  for (; bytes > PACKED; bytes -= PACKED, out += 64, a += 64, b += 64) {
    __m256d x[2], y[2];
    for (int i = 0; i < 2; i++) {
      x[i] = _mm256_loadu_pd((const double *)(a + 32 * i));
      y[i] = _mm256_loadu_pd((const double *)(b + 32 * i));
    }
    __m256d u = _mm256_unpacklo_pd(x[0], x[1]), v = _mm256_unpacklo_pd(y[0], y[1]);
    __m256i lower =
        _mm256_cmpgt_epi32((__m256i)_mm256_unpackhi_pd(y[0], y[1]), (__m256i)_mm256_unpackhi_pd(x[0], x[1]));
    __m256d tie = _mm256_and_pd(_mm256_cmp_pd(u, v, _CMP_EQ_OQ), (__m256d)_mm256_slli_epi64(lower, 32));
    __m256d wins = _mm256_or_pd(
        tie, row == HY_MAXLOC_F64_I32 ? _mm256_cmp_pd(u, v, _CMP_GT_OQ) : _mm256_cmp_pd(u, v, _CMP_LT_OQ));
    __m256d masks[2] = {_mm256_unpacklo_pd(wins, wins), _mm256_unpackhi_pd(wins, wins)};
    for (int i = 0; i < 2; i++) {
      __m256i winners = (__m256i)_mm256_blendv_pd(y[i], x[i], masks[i]);
      store_pair(out + 32 * i, _mm256_castsi256_si128(winners));
      store_pair(out + 32 * i + 16, _mm256_extracti128_si256(winners, 1));
    }
  }
  padded[row](out, a, b, bytes);
}

#define LOCATE_LOOP(OP, NUMBER, expression)                                                      \
  __attribute__((target("avx2"))) static void avx2_##OP(void *out, const void *a, const void *b, \
                                                        int64_t bytes) {                         \
    locate(HY_##OP##_##NUMBER, out, a, b, bytes);                                                \
  }
HY_PAIR_ROWS(LOCATE_LOOP, F64_I32)

static hy_reducer *widest_padded(int arithmetic) {
  if (!__builtin_cpu_supports("avx2")) return padded[arithmetic];
  if (arithmetic == HY_MINLOC_F64_I32) return avx2_MINLOC;
  return arithmetic == HY_MAXLOC_F64_I32 ? avx2_MAXLOC : padded[arithmetic];
}
#else
/* The base instructions of aarch64 include its vectors. */
static hy_reducer *widest(int arithmetic) { return base[arithmetic]; }
static hy_reducer *widest_padded(int arithmetic) { return padded[arithmetic]; }
#endif

hy_reducer *hy_op_padded_reducer(const hy_op *op, const hy_type *type) {
  return widest_padded(hy_op_arithmetic(op, type));
}

#define INDEX_ROW(OP, NUMBER, expression) [HY_OP_##OP][HY_NUMBER_##NUMBER] = HY_##OP##_##NUMBER,
static const uint8_t arithmetics[HY_OP_REPLACE][HY_NUMBER_END] = {HY_DEVICE_ROWS(INDEX_ROW)
                                                                      HY_HOST_ROWS(INDEX_ROW)};

int hy_op_arithmetic(const hy_op *op, const hy_type *type) {
  if (op->code >= HY_OP_REPLACE || type->basic == NULL) return HY_ARITHMETIC_NONE;
  const uint8_t *of_number = arithmetics[op->code];
  hy_number number = type->basic->number;
  if (of_number[number] != HY_ARITHMETIC_NONE) return of_number[number];
  if (number >= HY_NUMBER_I8 && number <= HY_NUMBER_I128)
    return of_number[number - HY_NUMBER_I8 + HY_NUMBER_U8];
  bool complex_sum = op->code == HY_OP_SUM && type->basic->family == HY_FAMILY_COMPLEX;
  return complex_sum ? of_number[number - HY_NUMBER_CF16 + HY_NUMBER_F16] : HY_ARITHMETIC_NONE;
}

static void keep_a(void *out, const void *a, const void *b, int64_t bytes) {
  (void)b;
  if (out != a && bytes > 0) memcpy(out, a, bytes);
}

static void keep_b(void *out, const void *a, const void *b, int64_t bytes) { keep_a(out, b, a, bytes); }

hy_reducer *hy_op_reducer(const hy_op *op, const hy_type *type) {
  if (op->code == HY_OP_REPLACE) return keep_a;
  return op->code == HY_OP_NO_OP ? keep_b : widest(hy_op_arithmetic(op, type));
}
