/* The peer's half: the cache of mappings. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gpu/driver.h"
#include "gpu/ipc/ipc.h"
#include "gpu/memory/fabric.h"
#include "gpu/memory/release.h"
#include "runtime/base/error.h"
#include "runtime/base/ranges.h"
#include "runtime/base/system/clock.h"
#include "runtime/base/trace.h"
#include "runtime/job/job.h"

enum { BUCKETS = 1024, RETRY_NS = 1000 * 1000 * 1000 };

/* One GPU of another process, as one of ours sees it. */
typedef struct exporter {
  struct exporter *next;
  uint64_t process;
  hy_gpu_uuid gpu;
  int device;
  bool has_been_mapped;
  char refusal[128]; /* set while none of its memory can be mapped */
  int64_t retry_at_ns;
} exporter;

struct hy_ipc_map {
  hy_range_node local;
  hy_ipc_map *next; /* in its bucket */
  exporter *exporter;
  hy_ipc_key key;
  int64_t references; /* one for each acquire, and one while the cache has it */
};

static exporter *exporters;
static hy_ipc_map *buckets[BUCKETS];
static hy_ranges by_address;
static hy_ipc_map own_memory; /* maps every address to itself */

static exporter *exporter_of(const hy_ipc_key *key, int device) {
  for (exporter *e = exporters; e != NULL; e = e->next)
    if (e->process == key->name.process && e->device == device && hy_gpu_same(&e->gpu, &key->gpu)) return e;
  exporter *e = hy_allocate_or_abort(sizeof *e);
  *e = (exporter){.next = exporters, .process = key->name.process, .gpu = key->gpu, .device = device};
  return exporters = e;
}

static hy_ipc_map **bucket_of(const hy_ipc_name *name) {
  return &buckets[hy_hash(name->process, name->buffer_id) % BUCKETS];
}

static bool has_name(const hy_ipc_map *map, const void *name) {
  return memcmp(&map->key.name, name, sizeof(hy_ipc_name)) == 0;
}

static bool is_fabric(const hy_ipc_key *key) { return (key->name.buffer_id & HY_IPC_FABRIC_ID) != 0; }

void hy_ipc_release(hy_ipc_map *map) {
  if (map == &own_memory || --map->references > 0) return;
  hy_ranges_remove(&by_address, &map->local);
  hy_gpu_release_mapping(map->exporter->device, (void *)map->local.start,
                         is_fabric(&map->key) ? hy_range_bytes(&map->local) : 0);
  free(map);
}

/* Takes the mappings that pass the test out of the bucket. Each closes once nobody uses it. */
static void evict(hy_ipc_map **bucket, bool (*test)(const hy_ipc_map *, const void *), const void *argument) {
  while (*bucket != NULL) {
    hy_ipc_map *map = *bucket;
    if (test(map, argument)) {
      *bucket = map->next;
      hy_ipc_release(map);
    } else {
      bucket = &map->next;
    }
  }
}

void hy_ipc_on_freed(hy_endpoint *from, const void *name, size_t bytes) {
  (void)from;
  (void)bytes;
  evict(bucket_of(name), has_name, name);
}

static bool is_unused(const hy_ipc_map *map, const void *keeps_scratch) {
  return map->references == 1 && !(*(const bool *)keeps_scratch && map->key.use == HY_IPC_SCRATCH);
}

void hy_ipc_close_unused(bool keeps_scratch) {
  for (int i = 0; i < BUCKETS; i++) evict(&buckets[i], is_unused, &keeps_scratch);
}

/* In other processes the memory stays mapped for its next use, until its owner frees it. */
void hy_gpu_close_window_mappings(void) {
  if (!hy_gpu_has_waiting_kernels()) return;
  hy_ipc_close_unused(true);
  hy_gpu_finish_releases();
}

/* Returns why a mapping might not close when its owner frees the memory, or NULL. */
static const char *refuse_to_keep(const hy_ipc_key *key) {
  if (key->use == HY_IPC_SCRATCH) return NULL;
  if (hy_gpu_has_waiting_kernels() && key->use == HY_IPC_BUFFER)
    return "this process has kernels that wait for other ranks";
  return hy_gpu_closes_are_blocked() ? "freed memory cannot be unmapped while a stream waits for other ranks"
                                     : NULL;
}

static CUresult call_open(int device, const hy_ipc_key *key, CUdeviceptr *out) {
  CUipcMemHandle handle;
  memcpy(&handle, key->handle, sizeof handle);
  if (hy_gpu_push(device) != MPI_SUCCESS) return CUDA_ERROR_INVALID_CONTEXT;
  CUresult result = is_fabric(key)
                        ? hy_fabric_map(key, device, out)
                        : hy_cuda.cuIpcOpenMemHandle(out, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
  hy_gpu_pop();
  return result;
}

static bool is_replaced_by(const hy_ipc_map *map, const void *key) {
  const hy_ipc_key *older = &map->key, *newer = key;
  return older->name.process == newer->name.process && !has_name(map, &newer->name) &&
         older->base < newer->base + newer->bytes && newer->base < older->base + older->bytes;
}

static const char *open_handle(exporter *e, const hy_ipc_key *key, CUdeviceptr *out) {
  /* The owner may have freed memory at these addresses, with the news still on its way. */
  for (int i = 0; i < BUCKETS; i++) evict(&buckets[i], is_replaced_by, key);
  CUresult result = call_open(e->device, key, out);
  if (result == CUDA_SUCCESS) return NULL;
  if (result == CUDA_ERROR_ALREADY_MAPPED)
    return hy_gpu_releases_are_running() ? hy_ipc_closing
                                         : "freed memory at the same addresses is still mapped";
  if (result == CUDA_ERROR_OUT_OF_MEMORY) return "the GPU has no memory left for a mapping";
  hy_job_suspect_loss(); /* the owner may have died */
  /* If other memory of this GPU could be mapped, the fault lies with this one allocation. */
  if (e->has_been_mapped) return "cuIpcOpenMemHandle failed";
  snprintf(e->refusal, sizeof e->refusal, "cuIpcOpenMemHandle failed with %s", hy_cuda_error_name(result));
  e->retry_at_ns = hy_clock_ns() + RETRY_NS;
  return e->refusal;
}

static HY_COLD const char *add_mapping(exporter *e, const hy_ipc_key *key, hy_ipc_map **out) {
  if (e->refusal[0] != '\0' && hy_clock_ns() < e->retry_at_ns) return e->refusal;
  e->refusal[0] = '\0';
  CUdeviceptr address = 0;
  const char *refusal = refuse_to_keep(key);
  if (refusal == NULL) refusal = open_handle(e, key, &address);
  if (refusal != NULL) return refusal;
  e->has_been_mapped = true;
  hy_ipc_map **bucket = bucket_of(&key->name);
  *out = hy_allocate_or_abort(sizeof **out);
  **out = (hy_ipc_map){.next = *bucket, .exporter = e, .key = *key, .references = 1};
  hy_ranges_insert(&by_address, &(*out)->local, (int64_t)address, (int64_t)(address + key->bytes));
  *bucket = *out;
  return NULL;
}

const char *hy_ipc_acquire(const hy_ipc_key *key, int device, hy_ipc_map **out) {
  if (key->name.process == hy_ipc_process()) {
    if (!hy_gpu_same(&key->gpu, hy_gpu_uuid_of(device)))
      return "the memory is on another GPU of this process";
    *out = &own_memory;
    return NULL;
  }
  hy_ipc_map *map = *bucket_of(&key->name);
  while (map != NULL && !(has_name(map, &key->name) && map->exporter->device == device)) map = map->next;
  hy_count(map != NULL ? HY_COUNTER_IPC_HITS : HY_COUNTER_IPC_MISSES, 1);
  const char *refusal = map != NULL ? NULL : add_mapping(exporter_of(key, device), key, &map);
  if (refusal != NULL) return refusal;
  map->references++;
  *out = map;
  return NULL;
}

char *hy_ipc_address(const hy_ipc_map *map, uint64_t owner_address) {
  return (char *)((uintptr_t)map->local.start + (owner_address - map->key.base));
}

const hy_gpu_uuid *hy_ipc_gpu_at(const void *address) {
  const hy_ipc_map *map = hy_ranges_find(&by_address, (intptr_t)address);
  return map != NULL ? &map->key.gpu : NULL;
}

bool hy_ipc_unreachable(const hy_ipc_key *key, int device) {
  return exporter_of(key, device)->refusal[0] != '\0';
}

int hy_ipc_local_device(const hy_gpu_uuid *gpu) {
  for (int device = hy_gpu_started_count(); device-- > 0;)
    if (hy_gpu_has_context(device) && hy_gpu_same(gpu, hy_gpu_uuid_of(device))) return device;
  return -1;
}
