/* coll/nccl/offload.h: hands collectives on device memory to NCCL, when all ranks vote for it. docs/nccl.md
 * gives the rules.
 * Threads: the caller holds the process lock. */
#pragma once
#include "config.h"

#if HALYARD_HAVE_GPU
/* Call the first before the job's start-up fence, and the second after it. */
int hy_nccl_offload_start(void);
int hy_nccl_offload_read_rules(void);
/* For finalizing: releases the NCCL communicators. */
void hy_nccl_offload_stop(void);
#else
static inline int hy_nccl_offload_start(void) { return 0; }
static inline int hy_nccl_offload_read_rules(void) { return 0; }
static inline void hy_nccl_offload_stop(void) {}
#endif
