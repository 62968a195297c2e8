#include <string.h>

#include "runtime/base/error.h"
#include "runtime/base/system/library.h"
#include "topo/machine/sources.h"

#define FIELD(name, optional, parameters) nvmlReturn_t(*name) parameters;
static struct { HY_NVML_CALLS(FIELD) } nvml;

#define SYMBOL(name, optional, parameters) {#name, &nvml.name, optional},
static const hy_symbol symbols[] = {HY_NVML_CALLS(SYMBOL)};

static void read_link(nvmlDevice_t device, unsigned link, hy_machine_gpu *gpu) {
  nvmlEnableState_t state = NVML_FEATURE_DISABLED;
  if (nvml.nvmlDeviceGetNvLinkState(device, link, &state) != NVML_SUCCESS || state != NVML_FEATURE_ENABLED)
    return;
  /* A switch that a virtual machine hides has no valid address. */
  nvmlPciInfo_t far = {0};
  bool addressed = nvml.nvmlDeviceGetNvLinkRemotePciInfo_v2(device, link, &far) == NVML_SUCCESS &&
                   (far.bus & far.device & 0xff) != 0xff;
  nvmlIntNvLinkDeviceType_t type = NVML_NVLINK_DEVICE_TYPE_UNKNOWN;
  if (nvml.nvmlDeviceGetNvLinkRemoteDeviceType == NULL ||
      nvml.nvmlDeviceGetNvLinkRemoteDeviceType(device, link, &type) != NVML_SUCCESS)
    type = addressed ? NVML_NVLINK_DEVICE_TYPE_GPU : NVML_NVLINK_DEVICE_TYPE_SWITCH;

  if (type == NVML_NVLINK_DEVICE_TYPE_SWITCH) gpu->switched = true;
  if (type == NVML_NVLINK_DEVICE_TYPE_GPU && addressed)
    hy_gpu_add_link(gpu, hy_pci_address(far.domain, far.bus, far.device));
}

static uint64_t read_fabric(nvmlDevice_t device) {
  static const unsigned char no_cluster[NVML_GPU_FABRIC_UUID_LEN];
  nvmlGpuFabricInfoV_t info = {.version = nvmlGpuFabricInfo_v2};
  if (nvml.nvmlDeviceGetGpuFabricInfoV == NULL ||
      nvml.nvmlDeviceGetGpuFabricInfoV(device, &info) != NVML_SUCCESS ||
      info.state != NVML_GPU_FABRIC_STATE_COMPLETED || info.status != NVML_SUCCESS ||
      memcmp(info.clusterUuid, no_cluster, sizeof no_cluster) == 0)
    return 0;
  return hy_hash_bytes(info.cliqueId, info.clusterUuid, sizeof info.clusterUuid) | 1;
}

/* The indexes in use may have gaps. */
static void read_migs(nvmlDevice_t device, hy_machine_gpu *gpu) {
  for (unsigned index = 0; nvml.nvmlDeviceGetMigDeviceHandleByIndex != NULL && index < HY_MAX_MIGS; index++) {
    nvmlDevice_t instance = NULL;
    gpu->mig_count +=
        nvml.nvmlDeviceGetMigDeviceHandleByIndex(device, index, &instance) == NVML_SUCCESS &&
        nvml.nvmlDeviceGetUUID(instance, gpu->migs[gpu->mig_count], HY_GPU_TEXT) == NVML_SUCCESS;
  }
}

/* Fails for a GPU that a cgroup withholds. */
static bool read_gpu(unsigned index, hy_machine_gpu *gpu) {
  nvmlDevice_t device = NULL;
  nvmlPciInfo_t pci = {0};
  if (nvml.nvmlDeviceGetHandleByIndex_v2(index, &device) != NVML_SUCCESS ||
      nvml.nvmlDeviceGetUUID(device, gpu->uuid, sizeof gpu->uuid) != NVML_SUCCESS ||
      nvml.nvmlDeviceGetPciInfo_v3(device, &pci) != NVML_SUCCESS)
    return false;
  if (nvml.nvmlDeviceGetName(device, gpu->model, sizeof gpu->model) != NVML_SUCCESS) gpu->model[0] = '\0';
  gpu->address = hy_pci_address(pci.domain, pci.bus, pci.device);
  gpu->fabric = read_fabric(device);
  for (unsigned link = 0; link < NVML_NVLINK_MAX_LINKS; link++) read_link(device, link, gpu);
  read_migs(device, gpu);
  return true;
}

void hy_gpus_from_nvml(hy_machine *machine) {
  if (hy_library_load(HY_NVML_SONAME, symbols, HY_LENGTH(symbols)) != MPI_SUCCESS ||
      nvml.nvmlInit_v2() != NVML_SUCCESS)
    return;
  unsigned count = 0;
  if (nvml.nvmlDeviceGetCount_v2(&count) != NVML_SUCCESS) count = 0;
  for (unsigned i = 0; i < count && machine->gpu_count < HY_MAX_GPUS; i++)
    machine->gpu_count += read_gpu(i, &machine->gpus[machine->gpu_count]);
  nvml.nvmlShutdown();
}
