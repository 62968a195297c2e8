#include "rma/memory/mapping.h"

#include <stdlib.h>

#include "rma/window/ranges.h"
#include "runtime/base/error.h"
#include "transports/shm/segment.h"

typedef struct mapping {
  hy_range_node keys; /* holds just the segment's */
  hy_segment segment;
  int64_t users;
} mapping;

static hy_ranges mappings;

static int create(hy_shared_place place, mapping **out) {
  mapping *m = calloc(1, sizeof *m);
  if (m == NULL) return hy_fail_memory("the record of a mapping");
  int err = hy_segment_map(place.key, place.segment_bytes, &m->segment);
  if (err != MPI_SUCCESS) {
    free(m);
    return err;
  }
  hy_ranges_insert(&mappings, &m->keys, (int64_t)place.key, (int64_t)place.key + 1);
  *out = m;
  return MPI_SUCCESS;
}

int hy_mapping_acquire(hy_shared_place place, void **out) {
  mapping *m = hy_ranges_find(&mappings, (int64_t)place.key);
  int err = m == NULL ? create(place, &m) : MPI_SUCCESS;
  if (err != MPI_SUCCESS) return err;
  m->users++;
  *out = (char *)m->segment.address + place.offset;
  return MPI_SUCCESS;
}

void hy_mapping_release(hy_shared_place place) {
  mapping *m = hy_ranges_find(&mappings, (int64_t)place.key);
  if (--m->users > 0) return;
  hy_ranges_remove(&mappings, &m->keys);
  hy_segment_unmap(&m->segment);
  free(m);
}
