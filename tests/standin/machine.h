/* tests/standin/machine.h: the machine that the stand-in pretends to be, read from STANDIN_ variables.
 * docs/internals/testing.md lists them. */
#pragma once
#include "runtime/base/compiler.h"

enum { MAX_GPUS = 32, NONE = -1 };
#define GPU_NAME "Stand-in GPU"

typedef struct gpu {
  unsigned char uuid[16];
  unsigned pci_domain, pci_bus, pci_device;
  int nvlink_domain, clique; /* or NONE */
  int pcie_switch;
  int migs;    /* instances, which only NVML knows of */
  bool hidden; /* as by a device cgroup: neither CUDA nor NVML lists it */
} gpu;

typedef struct machine {
  gpu gpus[MAX_GPUS];
  int count;
  size_t memory_bytes;
  bool switched, ipc, peer_access;
} machine;

void machine_read(machine *out);
long machine_number(const char *variable, long preset);

enum { UUID_TEXT_BYTES = 41 };
void machine_uuid_text(const gpu *device, char text[UUID_TEXT_BYTES]);

/* Ends the process, for what would be a fault, a hang or undefined behaviour on hardware. */
HY_PRINTF(1) __attribute__((noreturn)) void report(const char *format, ...);
