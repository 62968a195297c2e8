#include "coll/stream/flags.h"

#include <string.h>

#include "runtime/memory/device.h"
#include "transports/shm/flag_table.h"

enum { UNIT_BYTES = 16, UNITS = 16384, TABLE_BYTES = UNITS * UNIT_BYTES };

static hy_flag_tables tables = {.bytes = TABLE_BYTES};
static bool taken[UNITS];

bool hy_flags_acquire(int64_t bytes, hy_flag_range *out) {
  uint64_t key = 0;
  char *own = hy_flag_table_own(&tables, &key);
  if (own == NULL || bytes < 0 || bytes > TABLE_BYTES) return false;
  int64_t count = (bytes + UNIT_BYTES - 1) / UNIT_BYTES, first = 0;
  for (int64_t end = 0; end - first < count; end++) {
    if (end == UNITS) return false;
    if (taken[end]) first = end + 1;
  }
  memset(&taken[first], true, count);
  /* The message that carries the range publishes these stores. */
  memset(own + first * UNIT_BYTES, 0, count * UNIT_BYTES);
  *out = (hy_flag_range){key, (uint32_t)first, (uint32_t)count};
  return true;
}

void hy_flags_release(const hy_flag_range *range) { memset(&taken[range->first], false, range->count); }

void *hy_flags_address(const hy_peer *owner, const hy_flag_range *range, int device) {
  char *table = hy_flag_table_map(&tables, owner, range->segment);
  if (table == NULL || !hy_flag_table_pin(&tables, owner, hy_gpu_memory(device))) return NULL;
  return table + (size_t)range->first * UNIT_BYTES;
}
