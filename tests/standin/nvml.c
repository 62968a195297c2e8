/* libnvidia-ml.so.1: describes the stand-in's machine. */
#include "gpu/nvml.h"

#include <stdio.h>
#include <string.h>

#include "tests/standin/machine.h"

#define DECLARE(name, optional, parameters) HY_EXPORT nvmlReturn_t name parameters;
HY_NVML_CALLS(DECLARE)

enum { SWITCH_LINKS = 18 };
static machine host;
static int users;

/* A handle points into its GPU: at the start for the whole, and further in for a MIG instance. */
static int instance_of(nvmlDevice_t device) {
  return (int)(((char *)device - (char *)host.gpus) % sizeof(gpu));
}
static const gpu *gpu_of(nvmlDevice_t device) { return (const gpu *)((char *)device - instance_of(device)); }

nvmlReturn_t nvmlInit_v2(void) {
  if (users == 0) machine_read(&host);
  if (host.count == 0) return NVML_ERROR_DRIVER_NOT_LOADED;
  users++;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlShutdown(void) {
  if (users == 0) return NVML_ERROR_UNINITIALIZED;
  users--;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count) {
  if (users == 0) return NVML_ERROR_UNINITIALIZED;
  *count = 0;
  for (int i = 0; i < host.count; i++) *count += !host.gpus[i].hidden;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device) {
  if (users == 0) return NVML_ERROR_UNINITIALIZED;
  for (int i = 0; i < host.count; i++) {
    if (host.gpus[i].hidden || index-- > 0) continue;
    *device = (nvmlDevice_t)&host.gpus[i];
    return NVML_SUCCESS;
  }
  return NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char *uuid, nvmlDevice_t *device) {
  if (users == 0) return NVML_ERROR_UNINITIALIZED;
  for (int i = 0; i < host.count; i++) {
    char text[UUID_TEXT_BYTES];
    machine_uuid_text(&host.gpus[i], text);
    if (host.gpus[i].hidden || strcmp(text, uuid) != 0) continue;
    *device = (nvmlDevice_t)&host.gpus[i];
    return NVML_SUCCESS;
  }
  return NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetP2PStatus(nvmlDevice_t a, nvmlDevice_t b, nvmlGpuP2PCapsIndex_t ability,
                                    nvmlGpuP2PStatus_t *status) {
  if (users == 0) return NVML_ERROR_UNINITIALIZED;
  if (ability != NVML_P2P_CAPS_INDEX_NVLINK)
    report("NVML's ability %d between GPUs is not modelled", ability);
  bool linked = gpu_of(a)->nvlink_domain != NONE && gpu_of(a)->nvlink_domain == gpu_of(b)->nvlink_domain;
  *status = linked ? NVML_P2P_STATUS_OK : NVML_P2P_STATUS_NOT_SUPPORTED;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetTopologyCommonAncestor(nvmlDevice_t a, nvmlDevice_t b,
                                                 nvmlGpuTopologyLevel_t *level) {
  if (users == 0) return NVML_ERROR_UNINITIALIZED;
  *level = gpu_of(a)->pcie_switch == gpu_of(b)->pcie_switch ? NVML_TOPOLOGY_SINGLE : NVML_TOPOLOGY_SYSTEM;
  return NVML_SUCCESS;
}

static nvmlReturn_t give_text(const char *text, char *out, unsigned capacity) {
  if (users == 0) return NVML_ERROR_UNINITIALIZED;
  return (unsigned)snprintf(out, capacity, "%s", text) < capacity ? NVML_SUCCESS
                                                                  : NVML_ERROR_INSUFFICIENT_SIZE;
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *name, unsigned capacity) {
  return device == NULL ? NVML_ERROR_INVALID_ARGUMENT : give_text(GPU_NAME, name, capacity);
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned capacity) {
  char text[UUID_TEXT_BYTES];
  machine_uuid_text(gpu_of(device), text);
  if (instance_of(device) > 0) {
    for (int i = 0; i < 3; i++) text[i] = "MIG"[i];
    text[strlen(text) - 1] = (char)('0' + instance_of(device) - 1);
  }
  return give_text(text, uuid, capacity);
}

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned index,
                                                 nvmlDevice_t *instance) {
  if (users == 0) return NVML_ERROR_UNINITIALIZED;
  if ((int)index >= gpu_of(device)->migs) return NVML_ERROR_NOT_FOUND;
  *instance = (nvmlDevice_t)((char *)device + index + 1);
  return NVML_SUCCESS;
}

static nvmlReturn_t give_pci(unsigned domain, unsigned bus, unsigned device, nvmlPciInfo_t *pci) {
  if (users == 0) return NVML_ERROR_UNINITIALIZED;
  *pci = (nvmlPciInfo_t){.domain = domain, .bus = bus, .device = device};
  snprintf(pci->busIdLegacy, sizeof pci->busIdLegacy, "%04X:%02X:%02X.0", domain & 0xffff, bus & 0xff,
           device & 0xff);
  snprintf(pci->busId, sizeof pci->busId, "%08X:%02X:%02X.0", domain, bus, device);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t *pci) {
  return give_pci(gpu_of(device)->pci_domain, gpu_of(device)->pci_bus, gpu_of(device)->pci_device, pci);
}

/* Without switches, a GPU has one link to each other GPU of its domain. */
static const gpu *far_end(const gpu *device, unsigned link) {
  for (const gpu *other = host.gpus; other < host.gpus + host.count; other++)
    if (other != device && other->nvlink_domain == device->nvlink_domain && link-- == 0) return other;
  return NULL;
}

static nvmlReturn_t check_link(const gpu *device, unsigned link) {
  if (users == 0) return NVML_ERROR_UNINITIALIZED;
  if (device->nvlink_domain == NONE) return NVML_ERROR_NOT_SUPPORTED;
  bool exists = host.switched ? link < SWITCH_LINKS : far_end(device, link) != NULL;
  return exists ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t device, unsigned link, nvmlEnableState_t *active) {
  nvmlReturn_t result = check_link(gpu_of(device), link);
  if (result == NVML_SUCCESS) *active = NVML_FEATURE_ENABLED;
  return result;
}

nvmlReturn_t nvmlDeviceGetNvLinkRemotePciInfo_v2(nvmlDevice_t device, unsigned link, nvmlPciInfo_t *pci) {
  nvmlReturn_t result = check_link(gpu_of(device), link);
  if (result != NVML_SUCCESS) return result;
  if (host.switched) return give_pci(0, 0xc0 + gpu_of(device)->nvlink_domain, link % 4, pci);
  return nvmlDeviceGetPciInfo_v3((nvmlDevice_t)far_end(gpu_of(device), link), pci);
}

nvmlReturn_t nvmlDeviceGetNvLinkRemoteDeviceType(nvmlDevice_t device, unsigned link,
                                                 nvmlIntNvLinkDeviceType_t *type) {
  nvmlReturn_t result = check_link(gpu_of(device), link);
  if (result == NVML_SUCCESS)
    *type = host.switched ? NVML_NVLINK_DEVICE_TYPE_SWITCH : NVML_NVLINK_DEVICE_TYPE_GPU;
  return result;
}

nvmlReturn_t nvmlDeviceGetGpuFabricInfoV(nvmlDevice_t device, nvmlGpuFabricInfoV_t *info) {
  if (users == 0) return NVML_ERROR_UNINITIALIZED;
  if (info->version != nvmlGpuFabricInfo_v2) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
  *info = (nvmlGpuFabricInfoV_t){.version = info->version};
  if (gpu_of(device)->clique == NONE) return NVML_SUCCESS;
  memset(info->clusterUuid, 0xab, sizeof info->clusterUuid);
  info->cliqueId = gpu_of(device)->clique;
  info->state = NVML_GPU_FABRIC_STATE_COMPLETED;
  return NVML_SUCCESS;
}
