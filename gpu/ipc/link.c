/* Asks NVML how two GPUs are connected. It knows the GPUs that CUDA_VISIBLE_DEVICES hides too. */
#include <stdio.h>

#include "gpu/ipc/ipc.h"
#include "gpu/nvml.h"
#include "runtime/base/system/library.h"

#define FIELD(name, optional, parameters) nvmlReturn_t(*name) parameters;
static struct { HY_NVML_CALLS(FIELD) } nvml;

typedef struct pair {
  struct pair *next;
  hy_gpu_uuid peer;
  int device;
  bool is_far;
} pair;

static bool start_nvml(void) {
#define SYMBOL(name, optional, parameters) {#name, &nvml.name, optional},
  static const hy_symbol symbols[] = {HY_NVML_CALLS(SYMBOL)};
  static bool tried, started;
  if (!tried)
    started = hy_library_load(HY_NVML_SONAME, symbols, HY_LENGTH(symbols)) == MPI_SUCCESS &&
              nvml.nvmlInit_v2() == NVML_SUCCESS;
  tried = true;
  return started;
}

static bool find(const hy_gpu_uuid *gpu, nvmlDevice_t *out) {
  char text[48] = "GPU", *end = text + 3;
  for (int i = 0; i < (int)sizeof gpu->bytes; i++)
    end +=
        snprintf(end, 4, i == 0 || i == 4 || i == 6 || i == 8 || i == 10 ? "-%02x" : "%02x", gpu->bytes[i]);
  return nvml.nvmlDeviceGetHandleByUUID(text, out) == NVML_SUCCESS;
}

/* GPUs that NVML cannot describe count as near. */
static HY_COLD bool ask_nvml(const hy_gpu_uuid *own, const hy_gpu_uuid *peer) {
  nvmlDevice_t a = NULL, b = NULL;
  nvmlGpuP2PStatus_t nvlink = NVML_P2P_STATUS_OK;
  nvmlGpuTopologyLevel_t level = NVML_TOPOLOGY_INTERNAL;
  return start_nvml() && find(own, &a) && find(peer, &b) &&
         nvml.nvmlDeviceGetP2PStatus(a, b, NVML_P2P_CAPS_INDEX_NVLINK, &nvlink) == NVML_SUCCESS &&
         nvlink != NVML_P2P_STATUS_OK &&
         nvml.nvmlDeviceGetTopologyCommonAncestor(a, b, &level) == NVML_SUCCESS &&
         level >= NVML_TOPOLOGY_HOSTBRIDGE;
}

bool hy_ipc_is_far(const hy_gpu_uuid *peer, int device) {
  static pair *pairs;
  for (const pair *p = pairs; p != NULL; p = p->next)
    if (p->device == device && hy_gpu_same(&p->peer, peer)) return p->is_far;
  const hy_gpu_uuid *own = hy_gpu_uuid_of(device);
  pair *p = hy_allocate_or_abort(sizeof *p);
  *p = (pair){pairs, *peer, device, !hy_gpu_same(own, peer) && ask_nvml(own, peer)};
  pairs = p;
  return p->is_far;
}
