/* gpu/memory/cpu_access.h: short copies between host and device by the CPU's own loads and stores, which
 * end long before the GPU would have started on them. The CPU reaches cudaMalloc memory through GDRCopy's
 * mappings of the GPU's PCI aperture, and managed memory directly where the two are coherent.
 * Threads: the caller holds the process lock. */
#pragma once
#include "gpu/memory/allocation.h"

/* Entries of hy_device. */
bool hy_gpu_cpu_reaches(const hy_span *span, int64_t bytes);
bool hy_gpu_copy_by_cpu(const hy_span *to, const hy_span *from, int64_t bytes);

/* Whether GDRCopy is present, works and is allowed. */
bool hy_gpu_has_gdrcopy(int device);
/* Returns once the CPU's stores to the allocation have arrived, as they must before another GPU reads it. */
void hy_gpu_flush_cpu_stores(const hy_allocation *allocation);
/* Gives back the aperture that the allocation takes, or with NULL that all take. */
void hy_gpu_unmap_from_cpu(const hy_allocation *allocation);
