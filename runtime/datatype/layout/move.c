#include "runtime/datatype/layout/move.h"

#include <string.h>

#define INLINE static inline __attribute__((always_inline))

/* From this length on, memcpy's wider vectors repay its call. */
enum { LONG_RUN = 256 };

/* The ways to copy a run. EXACT and ENDS have a constant width: one move of it, or one at each end. */
typedef enum way { EXACT, ENDS, BLOCKS, CALL } way;

INLINE void move_run(way how, int64_t width, char *to, const char *from, int64_t bytes) {
  if (how == CALL) {
    memcpy(to, from, bytes);
    return;
  }
  memcpy(to, from, width);
  if (how == BLOCKS)
    for (int64_t at = width; at < bytes - width; at += width) memcpy(to + at, from + at, width);
  if (how != EXACT) memcpy(to + bytes - width, from + bytes - width, width);
}

/* Expands to `loop(way, width, ...)` with the constants that suit a run length. */
// clang-format off
#define FOR_LENGTH(bytes, loop, ...) do { \
    if ((bytes) == 8) loop(EXACT, 8, __VA_ARGS__); \
    else if ((bytes) == 4) loop(EXACT, 4, __VA_ARGS__); \
    else if ((bytes) == 16) loop(EXACT, 16, __VA_ARGS__); \
    else if ((bytes) > LONG_RUN) loop(CALL, 0, __VA_ARGS__); \
    else if ((bytes) > 64) loop(BLOCKS, 32, __VA_ARGS__); \
    else if ((bytes) > 32) loop(ENDS, 32, __VA_ARGS__); \
    else if ((bytes) > 16) loop(ENDS, 16, __VA_ARGS__); \
    else if ((bytes) > 8) loop(ENDS, 8, __VA_ARGS__); \
    else if ((bytes) > 4) loop(ENDS, 4, __VA_ARGS__); \
    else if ((bytes) > 1) loop(ENDS, 2, __VA_ARGS__); \
    else loop(EXACT, 1, __VA_ARGS__); \
  } while (0)
// clang-format on

/* Four loads and then four stores: the compiler joins the stores when they are neighbours. */
INLINE void move_four(int64_t width, char *const to[4], char *const from[4]) {
  char held[4][16];
  for (int i = 0; i < 4; i++) memcpy(held[i], from[i], width);
  for (int i = 0; i < 4; i++) memcpy(to[i], held[i], width);
}

INLINE void strided_loop(way how, int64_t width, hy_strided to, hy_strided from, int64_t bytes,
                         int64_t count) {
  int64_t i = 0;
  for (; how == EXACT && i + 4 <= count; i += 4) {
    char *t = to.address + i * to.stride, *f = from.address + i * from.stride;
    move_four(width, (char *[]){t, t + to.stride, t + 2 * to.stride, t + 3 * to.stride},
              (char *[]){f, f + from.stride, f + 2 * from.stride, f + 3 * from.stride});
  }
  for (; i < count; i++)
    move_run(how, width, to.address + i * to.stride, from.address + i * from.stride, bytes);
}

void hy_move_strided(hy_strided to, hy_strided from, int64_t run_bytes, int64_t count) {
  if (run_bytes == 8 && to.stride == 8)
    strided_loop(EXACT, 8, (hy_strided){to.address, 8}, from, 8, count);
  else if (run_bytes == 4 && to.stride == 4)
    strided_loop(EXACT, 4, (hy_strided){to.address, 4}, from, 4, count);
  else
    FOR_LENGTH(run_bytes, strided_loop, to, from, run_bytes, count);
}

INLINE void placed_loop(way how, int64_t width, char *data, const int64_t *places, char *packed,
                        int64_t bytes, int64_t count, bool packing) {
  int64_t i = 0;
  for (; how == EXACT && i + 4 <= count; i += 4) {
    char *p = packed + i * width;
    char *const near[] = {p, p + width, p + 2 * width, p + 3 * width};
    char *const far[] = {data + places[i], data + places[i + 1], data + places[i + 2], data + places[i + 3]};
    move_four(width, packing ? near : far, packing ? far : near);
  }
  for (; i < count; i++) {
    char *near = packed + i * bytes, *far = data + places[i];
    move_run(how, width, packing ? near : far, packing ? far : near, bytes);
  }
}

void hy_move_placed(char *data, const int64_t *places, char *packed, int64_t run_bytes, int64_t count,
                    bool packing) {
  if (packing)
    FOR_LENGTH(run_bytes, placed_loop, data, places, packed, run_bytes, count, true);
  else
    FOR_LENGTH(run_bytes, placed_loop, data, places, packed, run_bytes, count, false);
}

void hy_move_uneven(char *data, const int64_t *places, const int64_t *starts, char *packed, int64_t count,
                    bool packing) {
  for (int64_t i = 0; i < count; i++) {
    int64_t bytes = starts[i + 1] - starts[i];
    char *to = packing ? packed : data + places[i];
    const char *from = packing ? data + places[i] : packed;
    FOR_LENGTH(bytes, move_run, to, from, bytes);
    packed += bytes;
  }
}
