/* transports/shm/cuda/ipc_path.h: moves messages between the device buffers of two ranks on one node.
 *
 * Either side can make the copy, through a mapping of the other's buffer. The receiver pulls, or it asks the
 * sender to push. It asks when the sender's data is not ready yet or cannot be mapped. It also asks when the
 * two share a GPU and the sender is the lower rank, because a GPU takes far longer to switch between
 * processes than to copy. If the receive buffer cannot be mapped either, the sender pushes into scratch
 * memory. Threads: the caller holds the engine lock. */
#pragma once

/* Registers the path, if this process can have device memory. */
void hy_cuda_ipc_start(void);
