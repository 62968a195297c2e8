#include "transports/shm/cuda/push_flag.h"

#include "runtime/base/error.h"
#include "transports/shm/segment.h"

enum { FLAGS = 16384, TABLE_BYTES = FLAGS * sizeof(uint32_t) };

typedef struct table {
  hy_segment segment;
  bool pinned;
} table;

static table *tables; /* by local rank */
static uint16_t spare[FLAGS];
static int spare_count, used_count;

static table *table_of(const hy_peer *owner) {
  if (tables == NULL) tables = hy_allocate_or_abort(hy_peers.local_count * sizeof *tables);
  return &tables[owner->local_rank];
}

bool hy_push_flag_acquire(hy_push_flag *out) {
  hy_segment *own = &table_of(hy_peers.self)->segment;
  if (own->key == 0 && hy_segment_create(TABLE_BYTES, true, own) != MPI_SUCCESS) return false;
  if (spare_count == 0 && used_count == FLAGS) return false;
  uint32_t index = spare_count > 0 ? spare[--spare_count] : used_count++;
  uint32_t *word = (uint32_t *)own->address + index;
  uint32_t last = __atomic_load_n(word, __ATOMIC_RELAXED);
  *out = (hy_push_flag){own->key, index, last - last % HY_PUSH_STATES + HY_PUSH_STATES};
  /* The packet that carries the flag publishes this store. */
  __atomic_store_n(word, out->generation + HY_PUSH_REQUESTED, __ATOMIC_RELAXED);
  return true;
}

void hy_push_flag_release(const hy_push_flag *flag) { spare[spare_count++] = flag->index; }

uint32_t *hy_push_flag_address(const hy_peer *owner, const hy_push_flag *flag) {
  hy_segment *segment = &table_of(owner)->segment;
  if (segment->key == 0 && hy_segment_map(flag->segment, TABLE_BYTES, segment) != MPI_SUCCESS)
    hy_fatal("cannot map the shared memory of rank %d", owner->world_rank);
  return (uint32_t *)segment->address + flag->index;
}

bool hy_push_flags_pin(const hy_peer *owner, hy_memory near) {
  table *t = table_of(owner);
  if (!t->pinned) t->pinned = hy_device->pin(t->segment.address, TABLE_BYTES, near) == MPI_SUCCESS;
  return t->pinned;
}
