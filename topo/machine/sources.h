/* topo/machine/sources.h: the two places that a machine's GPUs come from. Each appends to machine->gpus, and
 * fills the fields above `slot`. */
#pragma once
#include "topo/machine/machine.h"

/* Finds nothing where there is no driver. */
void hy_gpus_from_nvml(hy_machine *machine);
void hy_gpus_from_recording(hy_machine *machine);

static inline void hy_gpu_add_link(hy_machine_gpu *gpu, uint64_t address) {
  if (address != gpu->address && gpu->link_count < NVML_NVLINK_MAX_LINKS && !hy_gpu_links_to(gpu, address))
    gpu->links[gpu->link_count++] = address;
}

static inline uint64_t hy_hash_bytes(uint64_t seed, const void *data, size_t bytes) {
  for (size_t i = 0; i < bytes; i++) seed = hy_hash(seed, ((const unsigned char *)data)[i]);
  return seed;
}
