/* Initialisation, and the devices that this process sees. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/standin/cuda/driver.h"

machine host;
int device_count;
static const gpu *visible[MAX_GPUS];

const gpu *gpu_at(int device) { return device >= 0 && device < device_count ? visible[device] : NULL; }

/* By an index among the GPUs that are not hidden, or by the start of a UUID. */
static const gpu *gpu_named(const char *name) {
  size_t length = strcspn(name, ",");
  char *end;
  long index = strtol(name, &end, 10);
  if (end == name) index = NONE;
  for (const gpu *device = host.gpus; device < host.gpus + host.count; device++) {
    char uuid[UUID_TEXT_BYTES];
    machine_uuid_text(device, uuid);
    if (!device->hidden && (index-- == 0 || (length > 4 && strncmp(uuid, name, length) == 0))) return device;
  }
  return NULL;
}

static void list_devices(void) {
  const char *name = getenv("CUDA_VISIBLE_DEVICES");
  if (name == NULL)
    for (int i = 0; i < host.count; i++)
      if (!host.gpus[i].hidden) visible[device_count++] = &host.gpus[i];
  while (name != NULL && device_count < MAX_GPUS && gpu_named(name) != NULL) {
    visible[device_count++] = gpu_named(name);
    name = strchr(name, ',');
    if (name != NULL) name++;
  }
}

CUresult cuInit(unsigned flags) {
  CALL(0);
  static bool started;
  if (refusal || flags != 0) return refusal ? refusal : CUDA_ERROR_INVALID_VALUE;
  if (!started) {
    machine_read(&host);
    list_devices();
    plan_failure_from_environment();
  }
  started = true;
  return device_count > 0 ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDriverGetVersion(int *version) {
  *version = CUDA_VERSION;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
  CALL(NEEDS_INIT);
  if (!refusal) *count = device_count;
  return refusal;
}

CUresult device_check(CUresult refusal, CUdevice device) {
  return refusal ? refusal : gpu_at(device) != NULL ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  CALL(NEEDS_INIT);
  CUresult result = device_check(refusal, ordinal);
  if (!result) *device = ordinal;
  return result;
}

CUresult cuDeviceGetName(char *name, int capacity, CUdevice device) {
  CALL(NEEDS_INIT);
  CUresult result = device_check(refusal, device);
  if (!result) snprintf(name, capacity, GPU_NAME);
  return result;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  CALL(NEEDS_INIT);
  CUresult result = device_check(refusal, device);
  if (result) return result;
  if (attribute == CU_DEVICE_ATTRIBUTE_DIRECT_MANAGED_MEM_ACCESS_FROM_HOST)
    *value = machine_number("STANDIN_COHERENT", 0) != 0;
  else if (attribute == CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS ||
           attribute == CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_FABRIC_SUPPORTED ||
           attribute == CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED)
    *value = 1;
  else if (attribute == CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED)
    *value = 0;
  else if (attribute == CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS)
    *value = CU_FLUSH_GPU_DIRECT_RDMA_WRITES_OPTION_HOST;
  else
    report("device attribute %d is not modelled", attribute);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) {
  CALL(NEEDS_INIT);
  CUresult result = device_check(refusal, device);
  if (!result) memcpy(uuid->bytes, gpu_at(device)->uuid, sizeof uuid->bytes);
  return result;
}

CUresult cuDeviceGetPCIBusId(char *text, int capacity, CUdevice device) {
  CALL(NEEDS_INIT);
  CUresult result = device_check(refusal, device);
  const gpu *found = gpu_at(device);
  if (!result)
    snprintf(text, capacity, "%04X:%02X:%02X.0", found->pci_domain, found->pci_bus, found->pci_device);
  return result;
}
