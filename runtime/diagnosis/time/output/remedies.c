#include <string.h>

#include "runtime/diagnosis/time/output/output.h"

#define NONE_NEEDED "None is needed: for such data this is the fastest path."
#define SEE_ALL_GPUS \
  "Let every rank see all GPUs of its node, and in a container share the IPC and PID namespaces."
#define ALLOCATE_WINDOW "Let MPI_Win_allocate provide the window's memory."
#define ALLOW_READING \
  "Allow process_vm_readv: set kernel.yama.ptrace_scope to 0 or 1, or give a container SYS_PTRACE."

/* The first row whose words occur in the reason counts. A test checks that each occurs in the source. */
static const struct {
  const char *words, *remedy;
} remedies[] = {
    {"the message is short", NONE_NEEDED " With GDRCopy installed, short device messages need no GPU work."},
    {"the target's CPU is faster", NONE_NEEDED},
    {"below HALYARD_NCCL_MOVE_BYTES",
     "Probably none. halyard-bench --calibrate measures the best threshold."},
    {"not posted in time", "Post the receives before the sends."},
    {"the data is not contiguous", "Send contiguous arrays where you can."},
    {"cannot take the data as it lies",
     "Receive into contiguous memory of the same kind and size as was sent."},
    {"the receive buffer is in host memory", "Receive into device memory, if a GPU will use the data."},
    {"HALYARD_GPU_IPC is off", "Unset HALYARD_GPU_IPC."},
    {"this UCX has no CUDA support", "Use a UCX that was built with CUDA, and keep cuda in UCX_TLS."},
    {"UCX cannot start to use the GPU",
     "Send one device message between nodes before the first stream-ordered call."},
    {"may not read the sender's memory", ALLOW_READING},
    {"the kernel refuses to copy", ALLOW_READING},
    {"a PCIe host bridge",
     "Place ranks that exchange much on GPUs with NVLink or a common PCIe switch; see "
     "halyard-info --topology and mpirun --reorder."},
    {"cannot share memory from this allocator", "Allocate the buffers that MPI sends with cudaMalloc."},
    {"spans several allocations", "Keep each message inside one allocation."},
    {"the datatype's description is long",
     "Describe regular data with vectors or subarrays, not with long lists."},
    {"kernels that wait for other ranks",
     "Reuse the same buffers, so that they are mapped before such kernels start. If none runs during MPI "
     "calls, "
     "set HALYARD_GPU_WAITING_KERNELS=no."},
    {"no memory left for a mapping", "Leave more of the GPU's memory free."},
    {"no device memory to stage", "Leave more of the GPU's memory free."},
    {"lacks the memory to pack", "Leave more of the GPU's memory free."},
    {"freed memory at the same addresses",
     "Reuse the buffers that MPI sends, and do not free them in between."},
    {"too many messages are on their way", "Complete some device messages before you start more."},
    {"the window does not use RDMA",
     "Between nodes, one-sided accesses need an RDMA network to bypass their target. halyard-info shows what "
     "UCX finds."},
    {"only some accumulates", "Give the window the hint accumulate_ops=same_op, and use integers."},
    {"has not sent the keys", "Attach memory once and keep it attached."},
    {"more than one region", "Attach one region that holds all of the data."},
    {"could not be registered",
     "Raise the limit on locked memory (ulimit -l). For device memory, enable GPUDirect."},
    {"many short runs", "Access longer contiguous runs."},
    {"the target's memory cannot be mapped", ALLOCATE_WINDOW},
    {"the target's device memory cannot be mapped",
     "Allocate the window's memory with cudaMalloc. " SEE_ALL_GPUS},
    {"NCCL is busy", "Complete one large device collective before you start the next."},
    {"HALYARD_NCCL_COMMUNICATORS", "Free unused communicators, or raise HALYARD_NCCL_COMMUNICATORS."},
    {"ranks share a GPU", "Give each rank a GPU of its own, as mpirun --map-by gpu does."},
    {"the application uses NCCL itself",
     "If the program's NCCL calls never overlap MPI's, set HALYARD_NCCL=always."},
    {"not all on one GPU", "Put the send and receive buffers of all ranks in device memory."},
};

const char *hy_remedy_for(hy_path_id path, const char *reason) {
  for (size_t i = 0; i < HY_LENGTH(remedies); i++)
    if (strstr(reason, remedies[i].words) != NULL) return remedies[i].remedy;
  if (path == HY_PATH_NO_OFFLOAD) return "The manual's page on NCCL says when a collective can use it.";
  if (path == HY_PATH_PIPELINE || path == HY_PATH_CUDA_IPC) return SEE_ALL_GPUS;
  return "HALYARD_LOG=paths shows which calls it concerns.";
}
