/* Allocation and pointer queries. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/standin/cuda/driver.h"

enum {
  GARBAGE = 0xd7,
  GARBAGE_BYTES = 64 << 10,
  KEPT_BYTES = 32 << 20,
  SMALLEST_CLASS = 16,
  ALIGNMENT = 512
};
static const uint32_t ALL_DEVICES = UINT32_MAX;

int block_file = -1;
static size_t file_bytes, used_bytes[MAX_GPUS];
/* Blocks are recycled by size class, because fresh pages are slow. Freed ones wait until nobody maps them. */
static block *spare[64], *freed_blocks;

static void recycle_freed_blocks(void) {
  for (block **link = &freed_blocks; *link != NULL;) {
    block *freed = *link;
    if (__atomic_load_n(&freed->holders, __ATOMIC_SEQ_CST) > 0) {
      link = &freed->next;
      continue;
    }
    *link = freed->next;
    used_bytes[freed->device] -= freed->bytes;
    if (freed->capacity > KEPT_BYTES)
      madvise((char *)freed + KEPT_BYTES, freed->capacity - KEPT_BYTES, MADV_REMOVE);
    block **list = &spare[__builtin_ctzl(freed->capacity)];
    freed->next = *list;
    *list = freed;
  }
}

size_t device_free_bytes(int device) {
  recycle_freed_blocks();
  return host.memory_bytes - used_bytes[device];
}

static block *map_new_block(size_t capacity) {
  if (block_file < 0) block_file = memfd_create("device-memory", MFD_CLOEXEC);
  if (ftruncate(block_file, file_bytes + capacity) != 0) report("cannot grow the file of device memory");
  block *made = mmap(NULL, capacity, PROT_READ | PROT_WRITE, MAP_SHARED, block_file, file_bytes);
  if (made == MAP_FAILED) report("cannot map %zu bytes of device memory", capacity);
  made->offset = file_bytes;
  made->capacity = capacity;
  file_bytes += capacity;
  return made;
}

block *block_create(int device, size_t bytes) {
  static uint64_t last_id;
  if (bytes > device_free_bytes(device)) return NULL;
  int size_class = hy_max(SMALLEST_CLASS, 64 - __builtin_clzl(bytes + BLOCK_HEADER_BYTES - 1));
  block *made = spare[size_class] != NULL ? spare[size_class] : map_new_block((size_t)1 << size_class);
  spare[size_class] = made->next;
  made->device = device;
  made->fabric = false;
  made->bytes = bytes;
  __atomic_store_n(&made->id, ++last_id, __ATOMIC_SEQ_CST);
  memset(block_storage(made), GARBAGE, hy_min(bytes, GARBAGE_BYTES));
  used_bytes[device] += bytes;
  return made;
}

void block_free(block *freed) {
  __atomic_store_n(&freed->id, 0, __ATOMIC_SEQ_CST);
  freed->next = freed_blocks;
  freed_blocks = freed;
}

void memory_release(range *row) {
  if (row->kind == PLAIN || row->kind == POOLED) {
    block_free(row->block);
    --*counter("allocations");
  }
  if (row->kind == MANAGED || row->kind == PINNED) munmap(row->storage, row->bytes);
  if (row->kind == IMPORTED) import_close(row);
  range_remove(&ranges, row);
}

static CUresult allocate_on_device(range_kind kind, CUcontext context, size_t bytes, CUdeviceptr *out) {
  if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  block *made = block_create(context->device, bytes);
  if (made == NULL) return CUDA_ERROR_OUT_OF_MEMORY;
  *out = range_place(&ranges, bytes, ALIGNMENT);
  range_add(&ranges, (range){.start = *out,
                             .bytes = bytes,
                             .storage = block_storage(made),
                             .kind = kind,
                             .device = context->device,
                             .access = 1U << context->device,
                             .context = kind == PLAIN ? context : NULL,
                             .block = made});
  ++*counter("allocations");
  return CUDA_SUCCESS;
}

static void add_host_range(range_kind kind, void *start, size_t bytes) {
  range_add(&ranges, (range){.start = (uintptr_t)start,
                             .bytes = bytes,
                             .storage = start,
                             .kind = kind,
                             .device = current_context()->device,
                             .access = ALL_DEVICES,
                             .context = current_context()});
}

static CUresult allocate_on_host(range_kind kind, size_t bytes, void *out) {
  if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  void *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
  if (range_overlaps(&ranges, (uintptr_t)start, bytes))
    report("host memory was freed while it was registered");
  memset(start, GARBAGE, hy_min(bytes, 256));
  add_host_range(kind, start, bytes);
  memcpy(out, &start, sizeof start);
  return CUDA_SUCCESS;
}

/* `kinds` has a bit for each kind that may start at the address. */
static bool starts(uintptr_t address, unsigned kinds) {
  const range *row = range_find(&ranges, address);
  return row != NULL && row->start == address && (kinds >> row->kind & 1);
}

/* Like the real calls, it first waits for everything that the context has queued, and holds up other threads'
 * calls meanwhile. */
static CUresult synchronize_and_release(uintptr_t address, unsigned kinds) {
  if (!starts(address, kinds)) return CUDA_ERROR_INVALID_VALUE;
  CUcontext owner = range_find(&ranges, address)->context;
  queue_finish_context_alone(owner != NULL ? owner : current_context());
  memory_release(range_find(&ranges, address));
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
  CALL(NEEDS_CONTEXT | UNSAFE);
  return refusal ? refusal : allocate_on_device(PLAIN, current_context(), bytes, address);
}

CUresult cuMemAllocManaged(CUdeviceptr *address, size_t bytes, unsigned flags) {
  CALL(NEEDS_CONTEXT | UNSAFE);
  if (refusal) return refusal;
  if (flags != CU_MEM_ATTACH_GLOBAL && flags != CU_MEM_ATTACH_HOST) return CUDA_ERROR_INVALID_VALUE;
  return allocate_on_host(MANAGED, bytes, address);
}

CUresult cuMemFree(CUdeviceptr address) {
  CALL(NEEDS_CONTEXT | UNSAFE);
  if (refusal || address == 0) return refusal;
  return synchronize_and_release(address, 1 << PLAIN | 1 << POOLED | 1 << MANAGED);
}

CUresult cuMemAllocAsync(CUdeviceptr *address, size_t bytes, CUstream stream) {
  CALL(NEEDS_CONTEXT);
  CUresult result = refusal ? refusal : stream_resolve(&stream);
  if (result) return result;
  if (stream->capture != NULL) report("allocation inside a graph is not modelled");
  return allocate_on_device(POOLED, stream->context, bytes, address);
}

/* Pools keep nothing, so a handle only has to differ from NULL. */
CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *properties) {
  CALL(NEEDS_INIT);
  CUresult result = device_check(refusal, properties->location.id);
  if (!result) *pool = (CUmemoryPool)gpu_at(properties->location.id);
  return result;
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *address, size_t bytes, CUmemoryPool pool, CUstream stream) {
  return pool == NULL ? CUDA_ERROR_INVALID_VALUE : cuMemAllocAsync(address, bytes, stream);
}

static bool run_free(void *address) {
  range *row = range_find(&ranges, *(CUdeviceptr *)address);
  if (row == NULL) report("device memory was freed twice");
  memory_release(row);
  return true;
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  CALL(NEEDS_CONTEXT);
  if (refusal) return refusal;
  if (!starts(address, 1 << PLAIN | 1 << POOLED)) return CUDA_ERROR_INVALID_VALUE;
  return stream_submit(stream, run_free, &address, sizeof address);
}

CUresult cuMemHostAlloc(void **address, size_t bytes, unsigned flags) {
  CALL(NEEDS_CONTEXT | UNSAFE);
  (void)flags; /* under unified addressing, pinned memory is always portable and mapped */
  return refusal ? refusal : allocate_on_host(PINNED, bytes, address);
}

CUresult cuMemFreeHost(void *address) {
  CALL(NEEDS_CONTEXT | UNSAFE);
  return refusal ? refusal : synchronize_and_release((uintptr_t)address, 1 << PINNED);
}

CUresult cuMemHostRegister(void *address, size_t bytes, unsigned flags) {
  CALL(NEEDS_CONTEXT | UNSAFE);
  (void)flags;
  if (refusal) return refusal;
  if (range_overlaps(&ranges, (uintptr_t)address, bytes)) return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
  if (address == NULL || bytes == 0 || !range_pageable((uintptr_t)address)) return CUDA_ERROR_INVALID_VALUE;
  add_host_range(REGISTERED, address, bytes);
  return CUDA_SUCCESS;
}

static bool on_host(const range *row) { return row->kind == PINNED || row->kind == REGISTERED; }

CUresult cuMemHostGetDevicePointer(CUdeviceptr *out, void *address, unsigned flags) {
  CALL(NEEDS_CONTEXT);
  if (refusal) return refusal;
  const range *row = range_find(&ranges, (uintptr_t)address);
  if (flags != 0 || row == NULL || !on_host(row)) return CUDA_ERROR_INVALID_VALUE;
  *out = (uintptr_t)address;
  return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t *free_bytes, size_t *total_bytes) {
  CALL(NEEDS_CONTEXT);
  if (refusal) return refusal;
  *free_bytes = device_free_bytes(current_context()->device);
  *total_bytes = host.memory_bytes;
  return CUDA_SUCCESS;
}

typedef struct attribute_value {
  size_t bytes;
  uint64_t value;
} attribute_value;

static attribute_value attribute_of(const range *row, CUpointer_attribute attribute, uintptr_t address) {
  const range *whole = row->kind == MAPPED ? range_find(&reservations, address) : row;
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      return (attribute_value){8, (uintptr_t)row->context};
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      return (attribute_value){4, on_host(row) ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE};
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
      return (attribute_value){8, address};
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
      return (attribute_value){8, row->id};
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
      return (attribute_value){4, row->kind == MANAGED};
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      return (attribute_value){4, row->device};
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
      return (attribute_value){4, row->kind == PLAIN};
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      return (attribute_value){8, whole->start};
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
      return (attribute_value){8, whole->bytes};
    case CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR:
      return (attribute_value){8, row->start};
    case CU_POINTER_ATTRIBUTE_MAPPING_SIZE:
      return (attribute_value){8, row->bytes};
    default:
      report("pointer attribute %d is not modelled", attribute);
  }
}

/* For memory that CUDA does not know, every value is zero but the ordinal. */
static void give_attribute(CUpointer_attribute attribute, uintptr_t address, void *out) {
  static const range unknown;
  const range *row = range_find(&ranges, address);
  attribute_value found = attribute_of(row != NULL ? row : &unknown, attribute, address);
  if (row == NULL) found.value = attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL ? CU_DEVICE_INVALID : 0;
  uint32_t narrow = found.value;
  memcpy(out, found.bytes == sizeof narrow ? (void *)&narrow : &found.value, found.bytes);
}

CUresult cuPointerGetAttribute(void *out, CUpointer_attribute attribute, CUdeviceptr address) {
  CALL(NEEDS_INIT);
  if (refusal) return refusal;
  if (range_find(&ranges, address) == NULL) return CUDA_ERROR_INVALID_VALUE;
  give_attribute(attribute, address, out);
  return CUDA_SUCCESS;
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **out,
                                CUdeviceptr address) {
  CALL(NEEDS_INIT);
  for (unsigned i = 0; !refusal && i < count; i++) give_attribute(attributes[i], address, out[i]);
  return refusal;
}
