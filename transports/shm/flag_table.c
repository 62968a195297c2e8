#include "transports/shm/flag_table.h"

#include "runtime/base/error.h"
#include "runtime/memory/device.h"
#include "transports/shm/segment.h"

typedef struct hy_flag_table {
  hy_segment segment;
  bool pinned;
} table;

static table *table_of(hy_flag_tables *tables, const hy_peer *owner) {
  if (tables->by_rank == NULL) tables->by_rank = hy_allocate_or_abort(hy_peers.local_count * sizeof(table));
  return &tables->by_rank[owner->local_rank];
}

void *hy_flag_table_own(hy_flag_tables *tables, uint64_t *key) {
  hy_segment *own = &table_of(tables, hy_peers.self)->segment;
  if (own->key == 0 && hy_segment_create(tables->bytes, true, own) != MPI_SUCCESS) return NULL;
  *key = own->key;
  return own->address;
}

void *hy_flag_table_map(hy_flag_tables *tables, const hy_peer *owner, uint64_t key) {
  hy_segment *segment = &table_of(tables, owner)->segment;
  if (segment->key == 0 && hy_segment_map(key, tables->bytes, segment) != MPI_SUCCESS) return NULL;
  return segment->address;
}

bool hy_flag_table_pin(hy_flag_tables *tables, const hy_peer *owner, hy_memory near) {
  table *t = table_of(tables, owner);
  if (!t->pinned) t->pinned = hy_device->pin(t->segment.address, tables->bytes, near) == MPI_SUCCESS;
  return t->pinned;
}
