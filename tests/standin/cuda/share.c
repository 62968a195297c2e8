/* Memory that is mapped after it was made: IPC between processes, and virtual memory management. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/standin/cuda/driver.h"

enum { GRANULE_BYTES = 2 << 20 };

/* What an IPC handle holds. */
typedef struct ticket {
  int process, file;
  ptrdiff_t gpu;
  uint64_t block_id;
  size_t offset, capacity, bytes;
  uintptr_t start;
} ticket;
_Static_assert(sizeof(ticket) <= sizeof(CUipcMemHandle), "a ticket fits in a handle");

/* A fabric handle is as long as an IPC handle, and names no address. */
static void write_ticket(void *handle, const block *shared, uintptr_t start) {
  ticket made = {getpid(),      block_file,     gpu_at(shared->device) - host.gpus,
                 shared->id,    shared->offset, shared->capacity,
                 shared->bytes, start};
  memset(handle, 0, sizeof(CUipcMemHandle));
  memcpy(handle, &made, sizeof made);
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr address) {
  CALL(NEEDS_CONTEXT);
  if (refusal) return refusal;
  const range *row = range_find(&ranges, address);
  if (row == NULL || row->kind != PLAIN) return CUDA_ERROR_INVALID_VALUE;
  write_ticket(handle, row->block, row->start);
  return CUDA_SUCCESS;
}

/* An open mapping of the same addresses of the same exporter. It is stale if its block is another. */
static range *find_import(const ticket *wanted) {
  for (range *row = ranges.rows; row != NULL && row < ranges.rows + ranges.count; row++)
    if (row->kind == IMPORTED && row->exporter == wanted->process &&
        row->context->device == current_context()->device &&
        row->exported_start < wanted->start + wanted->bytes &&
        wanted->start < row->exported_start + row->bytes)
      return row;
  return NULL;
}

static void unmap_block(block *mapped) {
  size_t capacity = mapped->capacity;
  __atomic_fetch_sub(&mapped->holders, 1, __ATOMIC_SEQ_CST);
  munmap(mapped, capacity);
}

/* NULL if the exporter has ended or has freed the block. */
static block *map_block(const ticket *wanted) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/fd/%d", wanted->process, wanted->file);
  int file = open(path, O_RDWR | O_CLOEXEC);
  if (file < 0) return NULL;
  block *mapped = mmap(NULL, wanted->capacity, PROT_READ | PROT_WRITE, MAP_SHARED, file, wanted->offset);
  close(file);
  if (mapped == MAP_FAILED) return NULL;
  __atomic_fetch_add(&mapped->holders, 1, __ATOMIC_SEQ_CST);
  if (__atomic_load_n(&mapped->id, __ATOMIC_SEQ_CST) == wanted->block_id) return mapped;
  unmap_block(mapped);
  return NULL;
}

static CUresult check_import(const ticket *wanted, unsigned flags) {
  if (!host.ipc) return CUDA_ERROR_NOT_SUPPORTED;
  if (wanted->process == getpid()) return CUDA_ERROR_INVALID_CONTEXT;
  if (wanted->process <= 0 || wanted->gpu < 0 || wanted->gpu >= host.count) return CUDA_ERROR_INVALID_HANDLE;
  const gpu *owner = &host.gpus[wanted->gpu];
  if (owner->hidden) return CUDA_ERROR_INVALID_VALUE;
  bool reachable = owner == gpu_at(current_context()->device) ||
                   (host.peer_access && flags == CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
  return reachable ? CUDA_SUCCESS : CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
}

CUresult cuIpcOpenMemHandle(CUdeviceptr *address, CUipcMemHandle handle, unsigned flags) {
  CALL(NEEDS_CONTEXT | UNSAFE);
  ticket wanted;
  memcpy(&wanted, &handle, sizeof wanted);
  CUresult result = refusal ? refusal : check_import(&wanted, flags);
  if (result) return result;
  CUcontext context = current_context();
  range *row = find_import(&wanted);
  if (row != NULL && row->context != context) return CUDA_ERROR_INVALID_CONTEXT;
  if (row != NULL && __atomic_load_n(&row->block->id, __ATOMIC_SEQ_CST) != wanted.block_id)
    return CUDA_ERROR_ALREADY_MAPPED;
  if (row == NULL) {
    block *mapped = map_block(&wanted);
    if (mapped == NULL) return CUDA_ERROR_INVALID_HANDLE;
    row = range_add(&ranges, (range){.start = range_place(&ranges, wanted.bytes, 512),
                                     .bytes = wanted.bytes,
                                     .storage = block_storage(mapped),
                                     .kind = IMPORTED,
                                     .device = context->device,
                                     .access = 1U << context->device,
                                     .context = context,
                                     .block = mapped,
                                     .home = &host.gpus[wanted.gpu],
                                     .exporter = wanted.process,
                                     .exported_start = wanted.start});
    ++*counter("mappings");
  }
  row->opens++;
  *address = row->start;
  return CUDA_SUCCESS;
}

void import_close(const range *row) {
  unmap_block(row->block);
  --*counter("mappings");
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address) {
  CALL(NEEDS_CONTEXT | UNSAFE);
  if (refusal) return refusal;
  range *row = range_find(&ranges, address);
  if (row == NULL || row->kind != IMPORTED || row->start != address) return CUDA_ERROR_INVALID_VALUE;
  if (row->context != current_context()) return CUDA_ERROR_INVALID_CONTEXT;
  if (--row->opens > 0) return CUDA_SUCCESS;
  queue_finish_context_alone(row->context);
  memory_release(range_find(&ranges, address));
  return CUDA_SUCCESS;
}

static bool granular(size_t bytes) { return bytes > 0 && bytes % GRANULE_BYTES == 0; }

/* What a CUmemGenericAllocationHandle points to. Each is mapped at most once. */
typedef struct allocation {
  block *block;
  const gpu *home; /* NULL unless it was imported */
  bool mapped;
} allocation;

static CUmemGenericAllocationHandle make_handle(block *memory, const gpu *home) {
  allocation *made = zeroed(sizeof *made);
  *made = (allocation){memory, home, false};
  if (memory->fabric) ++*counter("fabric allocations");
  return (uintptr_t)made;
}

static void drop_allocation(block *memory, const gpu *home) {
  if (memory->fabric) --*counter("fabric allocations");
  (home != NULL ? unmap_block : block_free)(memory);
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t bytes,
                     const CUmemAllocationProp *properties, unsigned long long flags) {
  CALL(NEEDS_INIT);
  CUresult result = device_check(refusal, properties->location.id);
  if (result) return result;
  if (!granular(bytes) || flags != 0 || properties->type != CU_MEM_ALLOCATION_TYPE_PINNED ||
      properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE)
    return CUDA_ERROR_INVALID_VALUE;
  /* A GPU outside any clique stands for a host without an IMEX channel. */
  bool fabric = (properties->requestedHandleTypes & CU_MEM_HANDLE_TYPE_FABRIC) != 0;
  if (fabric && gpu_at(properties->location.id)->clique == NONE) return CUDA_ERROR_NOT_PERMITTED;
  block *made = block_create(properties->location.id, bytes);
  if (made == NULL) return CUDA_ERROR_OUT_OF_MEMORY;
  made->fabric = fabric;
  *handle = make_handle(made, NULL);
  return CUDA_SUCCESS;
}

CUresult cuMemGetAllocationGranularity(size_t *bytes, const CUmemAllocationProp *properties,
                                       CUmemAllocationGranularity_flags option) {
  CALL(NEEDS_INIT);
  (void)option;
  *bytes = GRANULE_BYTES;
  return device_check(refusal, properties->location.id);
}

CUresult cuMemExportToShareableHandle(void *out, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType type, unsigned long long flags) {
  CALL(NEEDS_INIT);
  if (refusal) return refusal;
  const block *shared = ((allocation *)handle)->block;
  if (type != CU_MEM_HANDLE_TYPE_FABRIC || !shared->fabric || flags != 0) return CUDA_ERROR_INVALID_VALUE;
  write_ticket(out, shared, 0);
  return CUDA_SUCCESS;
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle *handle, void *shared,
                                        CUmemAllocationHandleType type) {
  CALL(NEEDS_INIT);
  if (refusal) return refusal;
  ticket wanted;
  memcpy(&wanted, shared, sizeof wanted);
  block *mapped = type == CU_MEM_HANDLE_TYPE_FABRIC && wanted.start == 0 ? map_block(&wanted) : NULL;
  if (mapped == NULL) return CUDA_ERROR_INVALID_VALUE;
  *handle = make_handle(mapped, &host.gpus[wanted.gpu]);
  return CUDA_SUCCESS;
}

/* Memory that this process maps stays until it is unmapped. */
CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  CALL(NEEDS_INIT);
  if (refusal) return refusal;
  allocation *gone = (allocation *)handle;
  if (!gone->mapped) drop_allocation(gone->block, gone->home);
  free(gone);
  return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr *address, size_t bytes, size_t alignment, CUdeviceptr hint,
                             unsigned long long flags) {
  CALL(NEEDS_INIT);
  (void)hint;
  if (refusal) return refusal;
  if (!granular(bytes) || flags != 0) return CUDA_ERROR_INVALID_VALUE;
  *address = range_place(&reservations, bytes, hy_max(alignment, GRANULE_BYTES));
  range_add(&reservations, (range){.start = *address, .bytes = bytes, .kind = RESERVED});
  return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t bytes) {
  CALL(NEEDS_INIT);
  if (refusal) return refusal;
  range *row = range_find(&reservations, address);
  if (row == NULL || row->start != address || row->bytes != bytes || range_overlaps(&ranges, address, bytes))
    return CUDA_ERROR_INVALID_VALUE;
  range_remove(&reservations, row);
  return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr address, size_t bytes, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags) {
  CALL(NEEDS_INIT);
  if (refusal) return refusal;
  allocation *source = (allocation *)handle;
  block *mapped = source->block;
  if (source->mapped) report("mapping one handle twice is not modelled");
  const range *reserved = range_find(&reservations, address);
  if (reserved == NULL || address + bytes > reserved->start + reserved->bytes || !granular(address) ||
      !granular(bytes) || bytes > mapped->bytes || offset != 0 || flags != 0 ||
      range_overlaps(&ranges, address, bytes))
    return CUDA_ERROR_INVALID_VALUE;
  source->mapped = true;
  range_add(&ranges, (range){.start = address,
                             .bytes = bytes,
                             .storage = block_storage(mapped),
                             .kind = MAPPED,
                             .device = source->home != NULL ? current_context()->device : mapped->device,
                             .home = source->home,
                             .block = mapped});
  return CUDA_SUCCESS;
}

static bool mapped_whole(uintptr_t address, size_t bytes) {
  return range_find(&reservations, address) != NULL && range_whole(address, bytes);
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t bytes, const CUmemAccessDesc *grants, size_t count) {
  CALL(NEEDS_INIT);
  if (refusal) return refusal;
  if (!mapped_whole(address, bytes)) return CUDA_ERROR_INVALID_VALUE;
  for (uintptr_t at = address; at < address + bytes;) {
    range *row = range_find(&ranges, at);
    for (size_t i = 0; i < count; i++) {
      uint32_t device = 1U << grants[i].location.id;
      row->access =
          grants[i].flags == CU_MEM_ACCESS_FLAGS_PROT_NONE ? row->access & ~device : row->access | device;
    }
    at = row->start + row->bytes;
  }
  return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr address, size_t bytes) {
  CALL(NEEDS_INIT);
  if (refusal) return refusal;
  if (!mapped_whole(address, bytes)) return CUDA_ERROR_INVALID_VALUE;
  for (uintptr_t at = address; at < address + bytes;) {
    range *row = range_find(&ranges, at);
    at = row->start + row->bytes;
    drop_allocation(row->block, row->home);
    range_remove(&ranges, row);
  }
  return CUDA_SUCCESS;
}

uint64_t standin_pin(uintptr_t address, size_t bytes) {
  CALL(NEEDS_CONTEXT);
  uint64_t epoch = 0;
  for (const range *row = ranges.rows; !refusal && row < ranges.rows + ranges.count; row++)
    if (row->kind == PLAIN && row->start < address + bytes && address < row->start + row->bytes)
      epoch = hy_max(epoch, row->id);
  return epoch;
}

void standin_access_pinned(uintptr_t address, void *host_address, size_t bytes, bool stores, uint64_t epoch) {
  CALL(0);
  const range *row = range_find(&ranges, address);
  if (refusal || row == NULL || row->kind != PLAIN || row->id > epoch ||
      address + bytes > row->start + row->bytes)
    report("the CPU touched %p through a mapping of other memory", (void *)address);
  char *storage = row->storage + (address - row->start);
  memcpy(stores ? storage : host_address, stores ? host_address : storage, bytes);
}
