/* coll/stream/descriptor.h: puts what the device functions of mpi-ext.h need into device memory.
 * That header stands alone, so it gets a datatype as a plain table of runs, and not as a layout.
 * Threads: the caller holds the process lock. */
#pragma once
#include <mpi-ext.h>

#include "coll/stream/program.h"

/* Adds the description of `data` and the kernels' own words to the fields. It waits for the copy to the GPU,
 * and the program owns the memory. */
int hy_descriptor_upload(hy_program *program, const struct MPIX_ABI_Prequest *fields, const hy_buffer *data,
                         MPIX_Prequest *out);
