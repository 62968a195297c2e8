/* The loops are written with vectors, so that they cost little and the same under any compiler's flags. */
#include "work.h"

/* ThreadSanitizer is not ready when the loader chooses among clones. */
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
#define WIDEST __attribute__((target_clones("avx2", "default")))
#else
#define WIDEST
#endif

enum { LANES = 4, BLOCK = 4 * LANES };
typedef double reals __attribute__((vector_size(LANES * sizeof(double)), aligned(8), may_alias));
typedef uint64_t bits __attribute__((vector_size(LANES * sizeof(double))));

WIDEST void work_fill(double *data, int count, double first, double slope) {
  double next = LANES * slope, stride = BLOCK * slope;
  reals a = (reals){0, 1, 2, 3} * slope + first, b = a + next, c = b + next, d = c + next;
  int i = 0;
  for (; i + BLOCK <= count; i += BLOCK, a += stride, b += stride, c += stride, d += stride) {
    reals *out = (reals *)(data + i);
    out[0] = a;
    out[1] = b;
    out[2] = c;
    out[3] = d;
  }
  for (; i < count; i++) data[i] = first + i * slope;
}

WIDEST bool work_matches(const double *data, int count, double first, double slope) {
  double next = LANES * slope, stride = BLOCK * slope;
  reals a = (reals){0, 1, 2, 3} * slope + first, b = a + next, c = b + next, d = c + next;
  bits differ = {0};
  int i = 0;
  for (; i + BLOCK <= count; i += BLOCK, a += stride, b += stride, c += stride, d += stride) {
    const reals *in = (const reals *)(data + i);
    differ |=
        ((bits)in[0] ^ (bits)a) | ((bits)in[1] ^ (bits)b) | ((bits)in[2] ^ (bits)c) | ((bits)in[3] ^ (bits)d);
  }
  bool same = (differ[0] | differ[1] | differ[2] | differ[3]) == 0;
  for (; i < count; i++) same &= data[i] == first + i * slope;
  return same;
}

WIDEST void work_add(double *sums, const double *terms, int count) {
  int i = 0;
  for (; i + LANES <= count; i += LANES) *(reals *)(sums + i) += *(const reals *)(terms + i);
  for (; i < count; i++) sums[i] += terms[i];
}

WIDEST bool work_matches_places(const double *data, int count, double first, const double *places) {
  bits differ = {0};
  int i = 0;
  for (; i + LANES <= count; i += LANES)
    differ |= (bits)(*(const reals *)(data + i)) ^ (bits)(*(const reals *)(places + i) + first);
  bool same = (differ[0] | differ[1] | differ[2] | differ[3]) == 0;
  for (; i < count; i++) same &= data[i] == first + places[i];
  return same;
}
