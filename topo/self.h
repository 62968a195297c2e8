/* topo/self.h: where this process is at the moment. The machine is loaded on first need and kept.
 * Threads: the caller holds the process lock. */
#pragma once
#include "runtime/object/kinds/info.h"
#include "topo/resource.h"

typedef struct hy_whereabouts {
  uint64_t id;      /* of the one instance that confines the process; 0 if none does */
  bool spans_hosts; /* the id also means the same on other hosts */
  bool present;     /* the machine has the type */
} hy_whereabouts;

/* Fills the entries of the types in `wanted`, which has a bit for each row of hy_resources, and zeroes the
 * rest. */
enum { HY_ALL_RESOURCES = (1 << HY_RESOURCES) - 1 };
void hy_self_locate(unsigned wanted, hy_whereabouts out[HY_RESOURCES]);

int hy_get_hw_resource_info(hy_info **out);
