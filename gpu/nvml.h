/* gpu/nvml.h: the part of NVML's interface that Halyard calls. It is declared here because nvml.h is missing
 * from many CUDA installations. Names and layouts are NVML's, so a stand-in can define these functions. */
#pragma once

#define HY_NVML_SONAME "libnvidia-ml.so.1"

typedef enum nvmlReturn_t {
  NVML_SUCCESS = 0,
  NVML_ERROR_UNINITIALIZED = 1,
  NVML_ERROR_INVALID_ARGUMENT = 2,
  NVML_ERROR_NOT_SUPPORTED = 3,
  NVML_ERROR_NO_PERMISSION = 4,
  NVML_ERROR_NOT_FOUND = 6,
  NVML_ERROR_INSUFFICIENT_SIZE = 7,
  NVML_ERROR_DRIVER_NOT_LOADED = 9,
  NVML_ERROR_ARGUMENT_VERSION_MISMATCH = 25,
} nvmlReturn_t;

typedef struct nvmlDevice_st *nvmlDevice_t;
typedef enum nvmlEnableState_t { NVML_FEATURE_DISABLED, NVML_FEATURE_ENABLED } nvmlEnableState_t;
typedef enum nvmlIntNvLinkDeviceType_t {
  NVML_NVLINK_DEVICE_TYPE_GPU = 0,
  NVML_NVLINK_DEVICE_TYPE_IBMNPU = 1,
  NVML_NVLINK_DEVICE_TYPE_SWITCH = 2,
  NVML_NVLINK_DEVICE_TYPE_UNKNOWN = 0xff,
} nvmlIntNvLinkDeviceType_t;

typedef enum nvmlGpuP2PCapsIndex_t { NVML_P2P_CAPS_INDEX_NVLINK = 2 } nvmlGpuP2PCapsIndex_t;
typedef enum nvmlGpuP2PStatus_t {
  NVML_P2P_STATUS_OK = 0,
  NVML_P2P_STATUS_NOT_SUPPORTED = 5
} nvmlGpuP2PStatus_t;
typedef enum nvmlGpuTopologyLevel_t {
  NVML_TOPOLOGY_INTERNAL = 0,
  NVML_TOPOLOGY_SINGLE = 10, /* one PCIe switch lies between the two */
  NVML_TOPOLOGY_HOSTBRIDGE = 30,
  NVML_TOPOLOGY_SYSTEM = 50,
} nvmlGpuTopologyLevel_t;

enum { NVML_NVLINK_MAX_LINKS = 36, NVML_GPU_FABRIC_UUID_LEN = 16, NVML_GPU_FABRIC_STATE_COMPLETED = 3 };

typedef struct nvmlPciInfo_t {
  char busIdLegacy[16];
  unsigned domain, bus, device;
  unsigned pciDeviceId, pciSubSystemId;
  char busId[32];
} nvmlPciInfo_t;

typedef struct nvmlGpuFabricInfoV_t {
  unsigned version; /* the caller sets nvmlGpuFabricInfo_v2 */
  unsigned char clusterUuid[NVML_GPU_FABRIC_UUID_LEN];
  nvmlReturn_t status;
  unsigned cliqueId;
  unsigned char state;
  unsigned healthMask;
} nvmlGpuFabricInfoV_t;
#define nvmlGpuFabricInfo_v2 ((unsigned)sizeof(nvmlGpuFabricInfoV_t) | 2U << 24)

/* name, whether old drivers lack it, parameters. Each returns nvmlReturn_t.
 * Devices are listed in PCI order, whatever CUDA_VISIBLE_DEVICES says. A UUID reads GPU-8-4-4-4-12. */
// clang-format off
#define HY_NVML_CALLS(X) \
  X(nvmlInit_v2, false, (void)) \
  X(nvmlShutdown, false, (void)) \
  X(nvmlDeviceGetCount_v2, false, (unsigned *count)) \
  X(nvmlDeviceGetHandleByIndex_v2, false, (unsigned index, nvmlDevice_t *device)) \
  X(nvmlDeviceGetHandleByUUID, false, (const char *uuid, nvmlDevice_t *device)) \
  X(nvmlDeviceGetP2PStatus, false, \
    (nvmlDevice_t a, nvmlDevice_t b, nvmlGpuP2PCapsIndex_t ability, nvmlGpuP2PStatus_t *status)) \
  X(nvmlDeviceGetTopologyCommonAncestor, false, (nvmlDevice_t a, nvmlDevice_t b, nvmlGpuTopologyLevel_t *level)) \
  X(nvmlDeviceGetName, false, (nvmlDevice_t device, char *name, unsigned capacity)) \
  X(nvmlDeviceGetUUID, false, (nvmlDevice_t device, char *uuid, unsigned capacity)) \
  X(nvmlDeviceGetPciInfo_v3, false, (nvmlDevice_t device, nvmlPciInfo_t *pci)) \
  X(nvmlDeviceGetNvLinkState, false, (nvmlDevice_t device, unsigned link, nvmlEnableState_t *active)) \
  X(nvmlDeviceGetNvLinkRemotePciInfo_v2, false, (nvmlDevice_t device, unsigned link, nvmlPciInfo_t *pci)) \
  X(nvmlDeviceGetNvLinkRemoteDeviceType, true, \
    (nvmlDevice_t device, unsigned link, nvmlIntNvLinkDeviceType_t *type)) \
  X(nvmlDeviceGetMigDeviceHandleByIndex, true, (nvmlDevice_t device, unsigned index, nvmlDevice_t *instance)) \
  X(nvmlDeviceGetGpuFabricInfoV, true, (nvmlDevice_t device, nvmlGpuFabricInfoV_t *info))
// clang-format on
