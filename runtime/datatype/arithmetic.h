/* runtime/datatype/arithmetic.h: what each predefined op does to two elements, written once for the CPU
 * loops, the CUDA kernel and its stand-in. A row X(OP, NUMBER, expression) yields the constant HY_OP_NUMBER
 * and the function hy_NUMBER hy_OP_NUMBER(hy_NUMBER a, hy_NUMBER b). Numbers are in packed form: a pair has
 * no padding. Signed integers use the unsigned rows wherever the bits come out the same, and a complex sum is
 * a real sum. */
#pragma once
#include <float.h>
#include <string.h>

#include "runtime/datatype/node.h"

typedef int8_t hy_I8;
typedef int16_t hy_I16;
typedef int32_t hy_I32;
typedef int64_t hy_I64;
__extension__ typedef __int128 hy_I128;
typedef uint8_t hy_U8;
typedef uint16_t hy_U16;
typedef uint32_t hy_U32;
typedef uint64_t hy_U64;
__extension__ typedef unsigned __int128 hy_U128;
typedef uint16_t hy_F16;  /* the bits of an IEEE half */
typedef uint16_t hy_BF16; /* the upper half of a float */
typedef float hy_F32;
typedef double hy_F64;

#define HY_DEFINE_COMPLEX(NAME, part) \
  typedef struct hy_##NAME {          \
    part re, im;                      \
  } hy_##NAME
/* Between equal values, the lower index wins. */
#define HY_DEFINE_PAIR(NAME, value_type, index_type)                             \
  typedef struct __attribute__((packed)) hy_##NAME {                             \
    value_type value;                                                            \
    index_type index;                                                            \
  } hy_##NAME;                                                                   \
  HY_SHARED hy_##NAME hy_pick_##NAME(int a_wins, hy_##NAME a, hy_##NAME b) {     \
    a_wins |= (a.value == b.value) & (a.index < b.index);                        \
    hy_##NAME winner = {a_wins ? a.value : b.value, a_wins ? a.index : b.index}; \
    return winner;                                                               \
  }
HY_DEFINE_COMPLEX(CF16, hy_F16);
HY_DEFINE_COMPLEX(CF32, float);
HY_DEFINE_COMPLEX(CF64, double);
HY_DEFINE_PAIR(F32_I32, float, int32_t)
HY_DEFINE_PAIR(F64_I32, double, int32_t)
HY_DEFINE_PAIR(I16_I32, int16_t, int32_t)
HY_DEFINE_PAIR(I32_I32, int32_t, int32_t)
HY_DEFINE_PAIR(I64_I32, int64_t, int32_t)
HY_DEFINE_PAIR(F32_F32, float, float)
HY_DEFINE_PAIR(F64_F64, double, double)

HY_SHARED float hy_float_of_bits(uint32_t bits) {
  float value = 0;
  memcpy(&value, &bits, sizeof value);
  return value;
}

HY_SHARED uint32_t hy_bits_of_float(float value) {
  uint32_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

/* A choice by masks, which leaves loops without branches, so that they become vector code. */
HY_SHARED uint32_t hy_choose(int condition, uint32_t yes, uint32_t no) {
  return no ^ ((yes ^ no) & (0U - (uint32_t)condition));
}

HY_SHARED float hy_widen_F16(hy_F16 half) {
  uint32_t magnitude = half & 0x7fffU;
  uint32_t normal = (magnitude << 13) + hy_choose(magnitude >= 0x7c00, 224U << 23, 112U << 23);
  uint32_t subnormal = hy_bits_of_float((float)(int32_t)magnitude / (1 << 24));
  return hy_float_of_bits((half & 0x8000U) << 16 | hy_choose(magnitude < 0x400, subnormal, normal));
}

/* Both narrow to the nearest, ties to even. A float has enough digits for the two roundings to equal one. */
HY_SHARED hy_F16 hy_narrow_F16(float value) {
  uint32_t bits = hy_bits_of_float(value), magnitude = bits & 0x7fffffffU;
  uint32_t normal = (magnitude - (112U << 23) + 0xfff + ((magnitude >> 13) & 1)) >> 13;
  /* The last digit of 0.5 is worth that of a subnormal half, so the addition rounds. */
  uint32_t subnormal = hy_bits_of_float(hy_float_of_bits(magnitude) + 0.5F) - hy_bits_of_float(0.5F);
  uint32_t finite = hy_choose(magnitude < 113U << 23, subnormal, normal);
  uint32_t beyond = hy_choose(magnitude > 0x7f800000, 0x7e00, 0x7c00);
  return (hy_F16)((bits >> 16 & 0x8000) | hy_choose(magnitude >= 143U << 23, beyond, finite));
}

HY_SHARED float hy_widen_BF16(hy_BF16 upper) { return hy_float_of_bits((uint32_t)upper << 16); }

HY_SHARED hy_BF16 hy_narrow_BF16(float value) {
  uint32_t bits = hy_bits_of_float(value), rounded = bits + 0x7fff + ((bits >> 16) & 1);
  return (hy_BF16)(hy_choose((bits & 0x7fffffffU) > 0x7f800000, bits | 0x400000, rounded) >> 16);
}

#define HY_DEFINE_PRODUCT(NUMBER, widen, narrow)                                           \
  HY_SHARED hy_##NUMBER hy_times_##NUMBER(hy_##NUMBER a, hy_##NUMBER b) {                  \
    hy_##NUMBER product = {narrow(widen(a.re) * widen(b.re) - widen(a.im) * widen(b.im)),  \
                           narrow(widen(a.re) * widen(b.im) + widen(a.im) * widen(b.re))}; \
    return product;                                                                        \
  }
HY_DEFINE_PRODUCT(CF16, hy_widen_F16, hy_narrow_F16)
HY_DEFINE_PRODUCT(CF32, , )
HY_DEFINE_PRODUCT(CF64, , )

// clang-format off
#define HY_ORDER_ROWS(X, N) X(MIN, N, a < b ? a : b) X(MAX, N, a > b ? a : b)
#define HY_UNSIGNED_ROWS(X, N) \
  X(SUM, N, a + b) X(PROD, N, 1U * a * b) X(BAND, N, a & b) X(BOR, N, a | b) X(BXOR, N, a ^ b) \
  X(LAND, N, (a != 0) & (b != 0)) X(LOR, N, (a | b) != 0) X(LXOR, N, (a != 0) ^ (b != 0)) HY_ORDER_ROWS(X, N)
#define HY_REAL_ROWS(X, N) X(SUM, N, a + b) X(PROD, N, a * b) HY_ORDER_ROWS(X, N)
#define HY_HALF_ROWS(X, N) \
  X(SUM, N, hy_narrow_##N(hy_widen_##N(a) + hy_widen_##N(b))) \
  X(PROD, N, hy_narrow_##N(hy_widen_##N(a) * hy_widen_##N(b))) \
  X(MIN, N, hy_widen_##N(a) < hy_widen_##N(b) ? a : b) X(MAX, N, hy_widen_##N(a) > hy_widen_##N(b) ? a : b)
#define HY_COMPLEX_ROWS(X, N) X(PROD, N, hy_times_##N(a, b))
#define HY_PAIR_ROWS(X, N) \
  X(MINLOC, N, hy_pick_##N(a.value < b.value, a, b)) \
  X(MAXLOC, N, hy_pick_##N(a.value > b.value, a, b))

/* The rows that gain from wider vectors. Complex products stay out: fused multiply-adds would make their
 * bits differ between hosts. */
#define HY_VECTOR_ROWS(X) \
  HY_UNSIGNED_ROWS(X, U8) HY_UNSIGNED_ROWS(X, U16) HY_UNSIGNED_ROWS(X, U32) HY_UNSIGNED_ROWS(X, U64) \
  HY_ORDER_ROWS(X, I8) HY_ORDER_ROWS(X, I16) HY_ORDER_ROWS(X, I32) HY_ORDER_ROWS(X, I64) \
  HY_HALF_ROWS(X, F16) HY_HALF_ROWS(X, BF16) HY_REAL_ROWS(X, F32) HY_REAL_ROWS(X, F64)
/* The rows that a GPU runs. */
#define HY_DEVICE_ROWS(X) \
  HY_VECTOR_ROWS(X) HY_UNSIGNED_ROWS(X, U128) HY_ORDER_ROWS(X, I128) \
  HY_COMPLEX_ROWS(X, CF16) HY_COMPLEX_ROWS(X, CF32) HY_COMPLEX_ROWS(X, CF64) \
  HY_PAIR_ROWS(X, F32_I32) HY_PAIR_ROWS(X, F64_I32) HY_PAIR_ROWS(X, I16_I32) HY_PAIR_ROWS(X, I32_I32) \
  HY_PAIR_ROWS(X, I64_I32) HY_PAIR_ROWS(X, F32_F32) HY_PAIR_ROWS(X, F64_F64)
/* The rows on long double and on IEEE quadruple precision, which a GPU lacks. */
#define HY_HOST_ROWS(X) \
  HY_REAL_ROWS(X, FLONG) HY_REAL_ROWS(X, F128) HY_COMPLEX_ROWS(X, CFLONG) HY_COMPLEX_ROWS(X, CF128) \
  HY_PAIR_ROWS(X, FLONG_I32)

#define HY_ROW_CONSTANT(OP, NUMBER, expression) HY_##OP##_##NUMBER,
typedef enum hy_arithmetic {
  HY_ARITHMETIC_NONE,
  HY_DEVICE_ROWS(HY_ROW_CONSTANT)
  HY_ARITHMETIC_DEVICE_END,
  HY_HOST_ROWS(HY_ROW_CONSTANT)
  HY_ARITHMETIC_END
} hy_arithmetic;
// clang-format on

#define HY_ROW_FUNCTION(OP, NUMBER, expression) \
  HY_SHARED hy_##NUMBER hy_##OP##_##NUMBER(hy_##NUMBER a, hy_##NUMBER b) { return expression; }
HY_DEVICE_ROWS(HY_ROW_FUNCTION)

#ifndef __CUDACC__
typedef long double hy_FLONG;
#if LDBL_MANT_DIG == 113
typedef long double hy_F128;
#else
__extension__ typedef __float128 hy_F128;
#endif
HY_DEFINE_COMPLEX(CFLONG, hy_FLONG);
HY_DEFINE_COMPLEX(CF128, hy_F128);
HY_DEFINE_PAIR(FLONG_I32, hy_FLONG, int32_t)
HY_DEFINE_PRODUCT(CFLONG, , )
HY_DEFINE_PRODUCT(CF128, , )
HY_HOST_ROWS(HY_ROW_FUNCTION)
#endif
