#include "gpu/memory/fabric.h"

#include <stdlib.h>

#include "gpu/ipc/ipc.h"
#include "runtime/base/error.h"
#include "runtime/base/ranges.h"

typedef struct fabric_allocation {
  hy_range_node range;
  hy_ipc_key key;
} fabric_allocation;

_Static_assert(sizeof(CUmemFabricHandle) == sizeof((hy_ipc_key *)NULL)->handle,
               "a key holds a fabric handle");

static hy_ranges allocations;

/* Gives up the handle in any case. The memory then lasts for as long as some process maps it. */
static CUresult map_handle(CUmemGenericAllocationHandle handle, int device, size_t bytes, CUdeviceptr *out) {
  CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, device}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUresult result = hy_cuda.cuMemAddressReserve(out, bytes, 0, 0, 0);
  if (result == CUDA_SUCCESS) {
    result = hy_cuda.cuMemMap(*out, bytes, 0, handle, 0);
    if (result != CUDA_SUCCESS)
      hy_cuda.cuMemAddressFree(*out, bytes);
    else if ((result = hy_cuda.cuMemSetAccess(*out, bytes, &access, 1)) != CUDA_SUCCESS)
      hy_fabric_unmap(*out, (int64_t)bytes);
  }
  hy_cuda.cuMemRelease(handle);
  return result;
}

CUresult hy_fabric_map(const hy_ipc_key *key, int device, CUdeviceptr *out) {
  CUmemGenericAllocationHandle handle = 0;
  CUresult result =
      hy_cuda.cuMemImportFromShareableHandle(&handle, (void *)key->handle, CU_MEM_HANDLE_TYPE_FABRIC);
  return result != CUDA_SUCCESS ? result : map_handle(handle, device, key->bytes, out);
}

void hy_fabric_unmap(CUdeviceptr address, int64_t bytes) {
  hy_cuda.cuMemUnmap(address, bytes);
  hy_cuda.cuMemAddressFree(address, bytes);
}

/* Fills in the key's size, handle and address. */
static CUresult create(int device, int64_t bytes, hy_ipc_key *key) {
  CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                    .requestedHandleTypes = CU_MEM_HANDLE_TYPE_FABRIC,
                                    .location = {CU_MEM_LOCATION_TYPE_DEVICE, device},
                                    .allocFlags.gpuDirectRDMACapable = hy_gpu_has_attribute(
                                        device, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED)};
  size_t granule = 0;
  CUmemGenericAllocationHandle handle = 0;
  CUresult result =
      hy_cuda.cuMemGetAllocationGranularity(&granule, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
  if (result != CUDA_SUCCESS) return result;
  key->bytes = ((uint64_t)bytes + granule - 1) / granule * granule;
  result = hy_cuda.cuMemCreate(&handle, key->bytes, &properties, 0);
  if (result != CUDA_SUCCESS) return result;
  result = hy_cuda.cuMemExportToShareableHandle(key->handle, handle, CU_MEM_HANDLE_TYPE_FABRIC, 0);
  CUdeviceptr address = 0;
  if (result == CUDA_SUCCESS)
    result = map_handle(handle, device, key->bytes, &address);
  else
    hy_cuda.cuMemRelease(handle);
  key->base = address;
  return result;
}

void *hy_fabric_allocate(int device, int64_t bytes) {
  static bool forbidden; /* the process has no IMEX channel */
  static uint64_t serial;
  if (forbidden || hy_peers.node_count < 2 ||
      !hy_gpu_has_attribute(device, CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_FABRIC_SUPPORTED) ||
      hy_gpu_push(device) != MPI_SUCCESS)
    return NULL;
  hy_ipc_key key = {.name = {hy_ipc_process(), HY_IPC_FABRIC_ID | ++serial}, .gpu = *hy_gpu_uuid_of(device)};
  CUresult result = create(device, bytes, &key);
  hy_gpu_pop();
  forbidden = result == CUDA_ERROR_NOT_PERMITTED;
  if (result != CUDA_SUCCESS) return NULL;
  fabric_allocation *made = hy_allocate_or_abort(sizeof *made);
  made->key = key;
  hy_ranges_insert(&allocations, &made->range, (int64_t)key.base, (int64_t)(key.base + key.bytes));
  return (void *)key.base;
}

hy_ipc_key *hy_fabric_key_of(const void *address) {
  fabric_allocation *found = hy_ranges_find(&allocations, (intptr_t)address);
  return found != NULL ? &found->key : NULL;
}

int64_t hy_fabric_retire(const void *address) {
  fabric_allocation *found = hy_ranges_find(&allocations, (intptr_t)address);
  if (found == NULL) return 0;
  int64_t bytes = hy_range_bytes(&found->range);
  hy_ipc_announce_freed(&found->key);
  hy_ranges_remove(&allocations, &found->range);
  free(found);
  return bytes;
}
