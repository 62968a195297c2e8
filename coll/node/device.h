/* coll/node/device.h: reduces device data inside a node with one kernel for each GPU. The kernel reads every
 * rank's input where it lies and writes every result, so nothing is copied first. Where ranks share a GPU,
 * the lowest one launches for all. Threads: the caller holds the engine lock. */
#pragma once
#include "coll/collective.h"

/* Equal on all ranks. */
bool hy_device_reduction_applies(const hy_collective *collective);

/* Adds the last steps. If some rank's buffers cannot be mapped, all ranks call `otherwise` to add theirs. */
void hy_plan_device_reduction(hy_collective *collective, void (*otherwise)(hy_collective *));
