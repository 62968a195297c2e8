/* runtime/datatype/layout/move.h: the innermost copy loops. A short run costs a few loads and stores and no
 * call, because the loop is chosen once for its length. Host memory only. Threads: any. */
#pragma once
#include "runtime/base/compiler.h"

typedef struct hy_strided {
  char *address;
  int64_t stride;
} hy_strided;

/* Each of these copies `count` runs. */
void hy_move_strided(hy_strided to, hy_strided from, int64_t run_bytes, int64_t count);
/* Between data + places[i] and the packed bytes. */
void hy_move_placed(char *data, const int64_t *places, char *packed, int64_t run_bytes, int64_t count,
                    bool packing);
/* The same for runs of starts[i + 1] - starts[i] bytes. */
void hy_move_uneven(char *data, const int64_t *places, const int64_t *starts, char *packed, int64_t count,
                    bool packing);
