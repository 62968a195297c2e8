#include "rma/memory/mapping.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "runtime/base/error.h"
#include "runtime/base/ranges.h"
#include "transports/shm/segment.h"

/* Mappings that only gain speed take at most this fraction of a limited address space. */
enum { OPTIONAL_DIVISOR = 8 };

typedef struct mapping {
  hy_range_node keys; /* holds just the segment's */
  hy_segment segment;
  int64_t users;
} mapping;

static struct {
  pthread_mutex_t mutex;
  hy_ranges by_key;
  uint64_t bytes;
} mappings = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static rlim_t address_space_limit(void) {
  struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(RLIMIT_AS, &limit);
  return limit.rlim_cur;
}

bool hy_mappings_are_limited(void) { return address_space_limit() != RLIM_INFINITY; }

static int create(hy_shared_place place, bool optional, mapping **out) {
  if (optional && mappings.bytes + place.segment_bytes > address_space_limit() / OPTIONAL_DIVISOR)
    return hy_fail(MPI_ERR_NO_MEM, "the limit on address space (ulimit -v) leaves no room for a mapping");
  mapping *m = calloc(1, sizeof *m);
  if (m == NULL) return hy_fail_memory("the record of a mapping");
  int err = hy_segment_map(place.key, place.segment_bytes, &m->segment);
  if (err != MPI_SUCCESS) {
    free(m);
    return err;
  }
  hy_ranges_insert(&mappings.by_key, &m->keys, (int64_t)place.key, (int64_t)place.key + 1);
  mappings.bytes += m->segment.bytes;
  *out = m;
  return MPI_SUCCESS;
}

int hy_mapping_acquire(hy_shared_place place, bool optional, void **out) {
  pthread_mutex_lock(&mappings.mutex);
  mapping *m = hy_ranges_find(&mappings.by_key, (int64_t)place.key);
  int err = m == NULL ? create(place, optional, &m) : MPI_SUCCESS;
  if (err == MPI_SUCCESS) {
    m->users++;
    *out = (char *)m->segment.address + place.offset;
  }
  pthread_mutex_unlock(&mappings.mutex);
  return err;
}

void hy_mapping_release(hy_shared_place place) {
  pthread_mutex_lock(&mappings.mutex);
  mapping *m = hy_ranges_find(&mappings.by_key, (int64_t)place.key);
  if (--m->users == 0) {
    hy_ranges_remove(&mappings.by_key, &m->keys);
    mappings.bytes -= m->segment.bytes;
    hy_segment_unmap(&m->segment);
    free(m);
  }
  pthread_mutex_unlock(&mappings.mutex);
}
