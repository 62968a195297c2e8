/* The peer's half: the cache of mappings. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gpu/driver.h"
#include "gpu/ipc/ipc.h"
#include "gpu/release/reaper.h"
#include "gpu/release/release.h"
#include "runtime/base/error.h"
#include "runtime/base/list.h"
#include "runtime/base/settings.h"
#include "runtime/base/system/clock.h"
#include "runtime/base/trace.h"
#include "runtime/job/job.h"

enum { BUCKETS = 256, RETRY_NS = 1000 * 1000 * 1000 };

/* The memory for one use on one GPU of another process, as one of ours sees it. The limits hold for each. */
typedef struct owner {
  hy_link link;
  uint64_t process;
  hy_ipc_use use;
  hy_gpu_uuid gpu;
  int device;
  hy_link maps; /* least recently used first */
  int64_t count, bytes;
  int64_t awaited_bytes; /* of an allocation that waits for room, or 0 */
  char refusal[128];     /* set while none of its memory can be mapped */
  int64_t retry_at_ns;
} owner;

struct hy_ipc_map {
  hy_link link;
  hy_ipc_map *next; /* in its bucket */
  owner *owner;
  uint64_t buffer_id, base, bytes;
  char *address;
  int64_t holders;
  bool in_the_way; /* of a newer allocation */
};

static hy_link owners = HY_LIST_INIT(owners);
static hy_ipc_map *buckets[BUCKETS];
static uint64_t blocked[BUCKETS]; /* the names of allocations that only an eviction can let in */
static hy_ipc_map own_memory;     /* maps every address to itself */

static bool same_owner(const owner *o, const hy_ipc_key *key, int device) {
  return o->process == key->process && o->device == device && hy_gpu_same(&o->gpu, &key->gpu);
}

static owner *owner_of(const hy_ipc_key *key, int device) {
  HY_LIST_EACH (link, &owners) {
    owner *o = HY_CONTAINER(link, owner, link);
    if (same_owner(o, key, device) && o->use == key->use) return o;
  }
  owner *o = hy_allocate_or_abort(sizeof *o);
  *o = (owner){.process = key->process, .use = key->use, .gpu = key->gpu, .device = device};
  hy_list_init(&o->maps);
  hy_list_append(&owners, &o->link);
  return o;
}

static hy_ipc_map **bucket_of(uint64_t process, uint64_t buffer_id) {
  return &buckets[hy_hash(process, buffer_id) % BUCKETS];
}

static void evict(hy_ipc_map *map) {
  hy_ipc_map **at = bucket_of(map->owner->process, map->buffer_id);
  while (*at != map) at = &(*at)->next;
  *at = map->next;
  hy_list_remove(&map->link);
  map->owner->count--;
  map->owner->bytes -= map->bytes;
  hy_reaper_close(map->owner->device, map->address);
  free(map);
  memset(blocked, 0, sizeof blocked);
}

/* With one more allocation, unless its size is 0. */
static bool is_within_limits(const owner *o, int64_t more_bytes) {
  if (o->use == HY_IPC_INBOX) return true;
  return o->count + (more_bytes > 0) <= hy_settings.gpu_ipc_mappings &&
         o->bytes + more_bytes <= hy_settings.gpu_ipc_limit;
}

static bool all_are_held(const owner *o) {
  HY_LIST_EACH (link, &o->maps)
    if (HY_CONTAINER(link, hy_ipc_map, link)->holders == 0) return false;
  return true;
}

/* The newest mapping stays whatever its size, or a long allocation would be opened for every message. */
static void shrink(owner *o) {
  HY_LIST_EACH (link, &o->maps) {
    hy_ipc_map *map = HY_CONTAINER(link, hy_ipc_map, link);
    if (map->holders == 0 && map->in_the_way) evict(map);
  }
  HY_LIST_EACH (link, &o->maps) {
    if (is_within_limits(o, o->awaited_bytes) || (link == o->maps.prev && o->awaited_bytes == 0)) break;
    hy_ipc_map *map = HY_CONTAINER(link, hy_ipc_map, link);
    if (map->holders == 0) evict(map);
  }
  o->awaited_bytes = 0;
}

void hy_ipc_shrink(void) {
  HY_LIST_EACH (link, &owners) shrink(HY_CONTAINER(link, owner, link));
}

void hy_ipc_close_all(void) {
  HY_LIST_EACH (link, &owners) {
    HY_LIST_EACH (entry, &HY_CONTAINER(link, owner, link)->maps) {
      hy_ipc_map *map = HY_CONTAINER(entry, hy_ipc_map, link);
      if (map->holders == 0) evict(map);
    }
  }
}

/* Marks a process's mappings between two of its addresses, whichever GPU they are on. Returns whether there
 * are any. */
static bool mark_in_the_way(uint64_t process, uint64_t low, uint64_t high) {
  bool found = false;
  HY_LIST_EACH (link, &owners) {
    owner *o = HY_CONTAINER(link, owner, link);
    if (o->process != process) continue;
    HY_LIST_EACH (entry, &o->maps) {
      hy_ipc_map *map = HY_CONTAINER(entry, hy_ipc_map, link);
      if (map->base < high && low < map->base + map->bytes) found = map->in_the_way = true;
    }
  }
  return found;
}

static CUresult open_handle(const hy_ipc_key *key, int device, CUdeviceptr *out) {
  CUipcMemHandle handle;
  memcpy(&handle, key->handle, sizeof handle);
  if (hy_gpu_push(device) != MPI_SUCCESS) return CUDA_ERROR_INVALID_CONTEXT;
  CUresult result = hy_cuda.cuIpcOpenMemHandle(out, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
  hy_gpu_pop();
  return result;
}

/* Failures that closing our other mappings may cure. */
static bool passing(CUresult result) {
  return result == CUDA_ERROR_ALREADY_MAPPED || result == CUDA_ERROR_OUT_OF_MEMORY;
}

/* An allocation at the addresses of a newer one has been freed. Returns whether all went that had to. */
static bool make_room(owner *o, const hy_ipc_key *key) {
  bool replaces = mark_in_the_way(key->process, key->base, key->base + key->bytes);
  if (!replaces && is_within_limits(o, (int64_t)key->bytes)) return true;
  o->awaited_bytes = (int64_t)key->bytes;
  return hy_gpu_release_excess();
}

/* The limits may be passed by what will be closed in time. */
static bool admits(const owner *o, int64_t bytes) {
  if (is_within_limits(o, bytes)) return true;
  if (!hy_gpu_keeps_memory() && !all_are_held(o)) return false;
  return !hy_gpu_would_keep(o->device) || (o->use == HY_IPC_WINDOW && hy_gpu_frees_on_request());
}

static CUresult open_unless_blocked(const hy_ipc_key *key, int device, bool has_room, CUdeviceptr *out) {
  uint64_t name = hy_hash(key->process, key->buffer_id);
  if (blocked[name % BUCKETS] == name) return CUDA_ERROR_ALREADY_MAPPED;
  CUresult result = open_handle(key, device, out);
  if (passing(result) && has_room && mark_in_the_way(key->process, 0, UINT64_MAX) && hy_gpu_release_excess())
    result = open_handle(key, device, out);
  if (result == CUDA_ERROR_ALREADY_MAPPED &&
      (hy_gpu_keeps_memory() || mark_in_the_way(key->process, key->base, key->base + key->bytes)))
    blocked[name % BUCKETS] = name;
  return result;
}

static HY_COLD const char *open_mapping(owner *o, const hy_ipc_key *key, hy_ipc_map **out) {
  if (o->refusal[0] != '\0' && hy_clock_ns() < o->retry_at_ns) return o->refusal;
  o->refusal[0] = '\0';
  bool has_room = make_room(o, key);
  if (!admits(o, (int64_t)key->bytes)) return "the cache of mappings is full, and none can be closed safely";
  CUdeviceptr address = 0;
  CUresult result = open_unless_blocked(key, o->device, has_room, &address);
  if (passing(result)) return "mappings of the peer's freed memory have yet to be closed";
  if (result != CUDA_SUCCESS) {
    hy_job_suspect_loss(); /* the owner may have died */
    /* If other memory of this GPU is mapped, the fault lies with this one allocation. */
    if (o->count > 0) return "cuIpcOpenMemHandle failed";
    snprintf(o->refusal, sizeof o->refusal, "cuIpcOpenMemHandle failed with %s", hy_cuda_error_name(result));
    o->retry_at_ns = hy_clock_ns() + RETRY_NS;
    return o->refusal;
  }

  hy_ipc_map *map = hy_allocate_or_abort(sizeof *map), **bucket = bucket_of(key->process, key->buffer_id);
  *map = (hy_ipc_map){.next = *bucket,
                      .owner = o,
                      .buffer_id = key->buffer_id,
                      .base = key->base,
                      .bytes = key->bytes,
                      .address = (char *)address};
  *bucket = *out = map;
  hy_list_append(&o->maps, &map->link);
  o->awaited_bytes = 0;
  o->count++;
  o->bytes += map->bytes;
  return NULL;
}

const char *hy_ipc_acquire(const hy_ipc_key *key, int device, hy_ipc_map **out) {
  if (key->process == hy_ipc_process()) {
    if (!hy_gpu_same(&key->gpu, hy_gpu_uuid_of(device)))
      return "the memory is on another GPU of this process";
    *out = &own_memory;
    return NULL;
  }
  hy_ipc_map *map = *bucket_of(key->process, key->buffer_id);
  while (map != NULL && !(map->buffer_id == key->buffer_id && same_owner(map->owner, key, device)))
    map = map->next;
  hy_counters[map != NULL ? HY_COUNTER_IPC_HITS : HY_COUNTER_IPC_MISSES]++;
  const char *refusal = map != NULL ? NULL : open_mapping(owner_of(key, device), key, &map);
  if (refusal != NULL) return refusal;
  map->holders++;
  map->in_the_way = false;
  hy_list_remove(&map->link);
  hy_list_append(&map->owner->maps, &map->link);
  *out = map;
  return NULL;
}

char *hy_ipc_address(const hy_ipc_map *map, uint64_t owner_address) {
  return (char *)((uintptr_t)map->address + (owner_address - map->base));
}

void hy_ipc_release(hy_ipc_map *map) {
  if (map == &own_memory || --map->holders > 0) return;
  if (map->owner->count > 1 && !is_within_limits(map->owner, 0)) hy_gpu_release_excess();
}

bool hy_ipc_unreachable(const hy_ipc_key *key, int device) {
  return owner_of(key, device)->refusal[0] != '\0';
}

int hy_ipc_local_device(const hy_gpu_uuid *gpu) {
  for (int device = 0; hy_device != NULL && device < HY_GPU_DEVICES; device++)
    if (hy_gpu_has_context(device) && hy_gpu_same(gpu, hy_gpu_uuid_of(device))) return device;
  return -1;
}
