#include "gpu/memory/cpu_access.h"

#include "gpu/driver.h"
#include "gpu/ipc/ipc.h"
#include "gpu/memory/gdrcopy.h"
#include "runtime/base/settings.h"
#include "runtime/base/system/library.h"

enum {
  /* A copy by the GPU takes 6 to 7 us. In GDRCopy's own copylat figures, the CPU reads 2 KiB in 5.6 us and
   * writes 32 KiB in 3.2 us. */
  LONGEST_READ_BYTES = 2 << 10,
  LONGEST_WRITE_BYTES = 32 << 10,
  /* Some GPUs have an aperture of only 256 MiB, which network cards need too, and a mapping may take a file
   * descriptor. So allocations are mapped in chunks, and only so many. */
  CHUNK_BYTES = 1 << 20,
  MOST_CHUNKS = 128,
  /* Mapping costs as much as a hundred copies by the GPU, so a full table changes slowly. */
  MISSES_PER_EVICTION = 256,
};

/* The part of one allocation that lies between two multiples of CHUNK_BYTES. */
typedef struct chunk {
  const hy_allocation *allocation;
  uintptr_t start, end; /* on GDRCopy's pages */
  gdr_mh_t handle;
  char *mapped; /* NULL if GDRCopy has refused */
  uint64_t last_use;
} chunk;

#define FIELD(result, name, parameters) result(*name) parameters;
static struct { HY_GDRCOPY_CALLS(FIELD) } gdr;
static gdr_t session;
static chunk chunks[MOST_CHUNKS];
static int chunk_count;
static uint64_t uses, misses;

/* gdr_open fails where neither GDRCopy's kernel module nor the CUDA driver can map device memory. */
bool hy_gpu_has_gdrcopy(int device) {
#define SYMBOL(result, name, parameters) {#name, &gdr.name, false},
  static const hy_symbol symbols[] = {HY_GDRCOPY_CALLS(SYMBOL)};
  static bool tried;
  if (hy_settings.gpu_cpu_access == HY_GPU_CPU_ACCESS_OFF) return false;
  if (HY_LIKELY(tried)) return session != NULL;
  tried = true;
  if (hy_library_load(HY_GDRCOPY_SONAME, symbols, HY_LENGTH(symbols)) != MPI_SUCCESS ||
      hy_gpu_push(device) != MPI_SUCCESS)
    return false;
  session = gdr.gdr_open();
  hy_gpu_pop();
  return session != NULL;
}

static void remove_chunk(chunk *c) {
  if (c->mapped != NULL) {
    gdr.gdr_unmap(session, c->handle, c->mapped, c->end - c->start);
    gdr.gdr_unpin_buffer(session, c->handle);
  }
  *c = chunks[--chunk_count];
}

void hy_gpu_unmap_from_cpu(const hy_allocation *allocation) {
  for (int i = chunk_count; i-- > 0;)
    if (allocation == NULL || chunks[i].allocation == allocation) remove_chunk(&chunks[i]);
}

static void map_chunk(chunk *c) {
  if (hy_gpu_push(c->allocation->device) != MPI_SUCCESS) return;
  void *mapped = NULL;
  if (gdr.gdr_pin_buffer(session, c->start, c->end - c->start, 0, 0, &c->handle) == 0) {
    if (gdr.gdr_map(session, c->handle, &mapped, c->end - c->start) == 0)
      c->mapped = mapped;
    else
      gdr.gdr_unpin_buffer(session, c->handle);
  }
  hy_gpu_pop();
}

/* Returns NULL if the table has no room for now. */
static HY_COLD chunk *add_chunk(const hy_allocation *allocation, uintptr_t address) {
  if (chunk_count == MOST_CHUNKS) {
    if (++misses % MISSES_PER_EVICTION != 0) return NULL;
    chunk *oldest = chunks;
    for (chunk *c = chunks; c < chunks + chunk_count; c++)
      if (c->last_use < oldest->last_use) oldest = c;
    remove_chunk(oldest);
  }
  int64_t first = allocation->range.start, boundary = (int64_t)(address - address % CHUNK_BYTES);
  chunk *c = &chunks[chunk_count++];
  *c = (chunk){
      .allocation = allocation,
      .start = hy_max(boundary, first - first % HY_GDRCOPY_PAGE_BYTES),
      .end = hy_min(boundary + CHUNK_BYTES, hy_round_up(allocation->range.end, HY_GDRCOPY_PAGE_BYTES))};
  map_chunk(c);
  return c;
}

/* Returns the mapped chunk that holds all of the bytes, or NULL. GDRCopy takes only this process's own
 * memory. */
static chunk *chunk_of(const hy_span *span, int64_t bytes) {
  const char *first = hy_span_address(span);
  if (!hy_gpu_has_gdrcopy(span->memory.device) || hy_ipc_gpu_at(first) != NULL) return NULL;
  const hy_allocation *allocation = hy_allocation_of(first);
  if (allocation == NULL || (intptr_t)first + bytes > allocation->range.end) return NULL;
  uintptr_t address = (uintptr_t)first;
  chunk *c = chunks;
  while (c < chunks + chunk_count &&
         !(c->allocation == allocation && c->start <= address && address < c->end))
    c++;
  if (c == chunks + chunk_count && (c = add_chunk(allocation, address)) == NULL) return NULL;
  c->last_use = ++uses;
  return c->mapped != NULL && address + bytes <= c->end ? c : NULL;
}

/* Whether the CPU can use the device's managed memory where it lies, even while kernels run. */
static bool is_coherent(int device) {
  static enum { UNKNOWN, YES, NO } known[HY_GPU_DEVICES];
  if (known[device] == UNKNOWN)
    known[device] = hy_gpu_has_attribute(device, CU_DEVICE_ATTRIBUTE_DIRECT_MANAGED_MEM_ACCESS_FROM_HOST) &&
                            hy_gpu_has_attribute(device, CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS)
                        ? YES
                        : NO;
  return known[device] == YES;
}

bool hy_gpu_cpu_reaches(const hy_span *span, int64_t bytes) {
  if (bytes > LONGEST_READ_BYTES || hy_settings.gpu_cpu_access == HY_GPU_CPU_ACCESS_OFF) return false;
  if (span->memory.kind == HY_MEMORY_MANAGED) return is_coherent(span->memory.device);
  return span->layout == NULL && chunk_of(span, bytes) != NULL;
}

/* On PCI Express, a load returns only after the earlier stores to the same device have arrived. */
static void flush_stores(const chunk *c) {
  char byte = 0;
  intptr_t offset = c->allocation->range.start - (intptr_t)c->start;
  gdr.gdr_copy_from_mapping(c->handle, &byte, c->mapped + hy_max(offset, 0), 1);
}

void hy_gpu_flush_cpu_stores(const hy_allocation *allocation) {
  for (const chunk *c = chunks; c < chunks + chunk_count; c++)
    if (c->allocation == allocation && c->mapped != NULL) flush_stores(c);
}

static bool read_mapping(const hy_span *to, const hy_span *from, int64_t bytes) {
  const chunk *c = chunk_of(from, bytes);
  if (c == NULL) return false;
  char packed[LONGEST_READ_BYTES];
  const char *mapped = c->mapped + ((uintptr_t)hy_span_address(from) - c->start);
  if (gdr.gdr_copy_from_mapping(c->handle, to->layout == NULL ? hy_span_address(to) : packed, mapped,
                                bytes) != 0)
    return false;
  if (to->layout != NULL) hy_layout_unpack(to->base, to->layout, to->offset, packed, bytes);
  return true;
}

/* GDRCopy orders its stores only before GPU work that is queued later, so not while a stream waits for us. */
static bool write_mapping(const hy_span *to, const hy_span *from, int64_t bytes) {
  const chunk *c = from->layout == NULL && hy_device_remote_waits == 0 ? chunk_of(to, bytes) : NULL;
  if (c == NULL) return false;
  char *mapped = c->mapped + ((uintptr_t)hy_span_address(to) - c->start);
  if (gdr.gdr_copy_to_mapping(c->handle, mapped, hy_span_address(from), bytes) != 0) return false;
  if (c->allocation->key != NULL) flush_stores(c);
  return true;
}

bool hy_gpu_copy_by_cpu(const hy_span *to, const hy_span *from, int64_t bytes) {
  bool writes = hy_memory_on_device(to->memory);
  const hy_span *device = writes ? to : from;
  if (writes == hy_memory_on_device(from->memory) ||
      bytes > (writes ? LONGEST_WRITE_BYTES : LONGEST_READ_BYTES) ||
      hy_settings.gpu_cpu_access == HY_GPU_CPU_ACCESS_OFF)
    return false;
  if (device->memory.kind != HY_MEMORY_MANAGED)
    return device->layout == NULL && (writes ? write_mapping : read_mapping)(to, from, bytes);
  if (!is_coherent(device->memory.device)) return false;
  hy_copy_on_host(to, from, bytes);
  return true;
}
