#include "transports/shm/cuda/push_flag.h"

#include "runtime/base/error.h"
#include "transports/shm/flag_table.h"

enum { FLAGS = 16384, TABLE_BYTES = FLAGS * sizeof(uint32_t) };

static hy_flag_tables tables = {.bytes = TABLE_BYTES};
static uint16_t spare[FLAGS];
static int spare_count, used_count;

bool hy_push_flag_acquire(hy_push_flag *out) {
  uint64_t key = 0;
  uint32_t *own = hy_flag_table_own(&tables, &key);
  if (own == NULL || (spare_count == 0 && used_count == FLAGS)) return false;
  uint32_t index = spare_count > 0 ? spare[--spare_count] : used_count++;
  uint32_t *word = own + index;
  uint32_t last = __atomic_load_n(word, __ATOMIC_RELAXED);
  *out = (hy_push_flag){key, index, last - last % HY_PUSH_STATES + HY_PUSH_STATES};
  /* The packet that carries the flag publishes this store. */
  __atomic_store_n(word, out->generation + HY_PUSH_REQUESTED, __ATOMIC_RELAXED);
  return true;
}

void hy_push_flag_release(const hy_push_flag *flag) { spare[spare_count++] = flag->index; }

uint32_t *hy_push_flag_address(const hy_peer *owner, const hy_push_flag *flag) {
  uint32_t *table = hy_flag_table_map(&tables, owner, flag->segment);
  if (table == NULL) hy_fatal("cannot map the shared memory of rank %d", owner->world_rank);
  return table + flag->index;
}

bool hy_push_flags_pin(const hy_peer *owner, hy_memory near) {
  return hy_flag_table_pin(&tables, owner, near);
}
