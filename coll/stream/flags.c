#include "coll/stream/flags.h"

#include <string.h>

#include "runtime/memory/device.h"
#include "transports/shm/segment.h"

enum { UNIT_BYTES = 16, UNITS = 16384, TABLE_BYTES = UNITS * UNIT_BYTES };

typedef struct table {
  hy_segment segment;
  bool pinned;
} table;

static table *tables; /* by local rank */
static bool taken[UNITS];

static table *table_of(const hy_peer *owner) {
  if (tables == NULL) tables = hy_allocate_or_abort(hy_peers.local_count * sizeof *tables);
  return &tables[owner->local_rank];
}

bool hy_flags_acquire(int64_t bytes, hy_flag_range *out) {
  hy_segment *own = &table_of(hy_peers.self)->segment;
  if (own->key == 0 && hy_segment_create(TABLE_BYTES, true, own) != MPI_SUCCESS) return false;
  int64_t count = (bytes + UNIT_BYTES - 1) / UNIT_BYTES, first = 0;
  for (int64_t end = 0; end - first < count; end++) {
    if (end == UNITS) return false;
    if (taken[end]) first = end + 1;
  }
  memset(&taken[first], true, count);
  /* The message that carries the range publishes these stores. */
  memset((char *)own->address + first * UNIT_BYTES, 0, count * UNIT_BYTES);
  *out = (hy_flag_range){own->key, (uint32_t)first, (uint32_t)count};
  return true;
}

void hy_flags_release(const hy_flag_range *range) { memset(&taken[range->first], false, range->count); }

void *hy_flags_address(const hy_peer *owner, const hy_flag_range *range, int device) {
  table *t = table_of(owner);
  if (t->segment.key == 0 && hy_segment_map(range->segment, TABLE_BYTES, &t->segment) != MPI_SUCCESS)
    return NULL;
  if (!t->pinned)
    t->pinned = hy_device->pin(t->segment.address, TABLE_BYTES, hy_gpu_memory(device)) == MPI_SUCCESS;
  return t->pinned ? (char *)t->segment.address + (size_t)range->first * UNIT_BYTES : NULL;
}
