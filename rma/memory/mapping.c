#include "rma/memory/mapping.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "runtime/base/error.h"
#include "runtime/base/list.h"
#include "runtime/base/ranges.h"
#include "runtime/engine/peer.h"
#include "transports/shm/segment.h"

/* Mappings that only gain speed take at most this fraction of a limited address space. */
enum { OPTIONAL_DIVISOR = 8 };
/* Control blocks lie in short segments. Those stay mapped when idle, so that the next window makes no system
 * call for each member. That holds no pages: a mapping shows whichever segment has its key. */
enum { KEPT_SEGMENT_BYTES = 64 << 10, KEPT_FOR_EACH_RANK = 2 };

typedef struct mapping {
  hy_range_node keys; /* holds just the segment's */
  hy_segment segment;
  int64_t users;
  hy_link idle_link; /* while it has none */
} mapping;

static struct {
  pthread_mutex_t mutex;
  hy_ranges by_key;
  uint64_t bytes;
  hy_link idle; /* oldest first */
  int idle_count;
} mappings = {.mutex = PTHREAD_MUTEX_INITIALIZER, .idle = HY_LIST_INIT(mappings.idle)};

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

static void destroy(mapping *m) {
  hy_ranges_remove(&mappings.by_key, &m->keys);
  mappings.bytes -= m->segment.bytes;
  hy_segment_unmap(&m->segment);
  free(m);
}

static mapping *end_idling(mapping *m) {
  hy_list_remove(&m->idle_link);
  mappings.idle_count--;
  return m;
}

static void begin_idling(mapping *m) {
  hy_list_append(&mappings.idle, &m->idle_link);
  if (++mappings.idle_count > KEPT_FOR_EACH_RANK * hy_peers.local_count)
    destroy(end_idling(HY_CONTAINER(mappings.idle.next, mapping, idle_link)));
}

int hy_mapping_acquire(hy_shared_place place, bool optional, void **out) {
  pthread_mutex_lock(&mappings.mutex);
  mapping *m = hy_ranges_find(&mappings.by_key, (int64_t)place.key);
  if (m != NULL && m->users == 0) end_idling(m);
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
  if (--m->users == 0) (m->segment.bytes <= KEPT_SEGMENT_BYTES ? begin_idling : destroy)(m);
  pthread_mutex_unlock(&mappings.mutex);
}
