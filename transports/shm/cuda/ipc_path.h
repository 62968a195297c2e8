/* transports/shm/cuda/ipc_path.h: moves messages between the device buffers of two ranks on one node.
 * The receiver takes the first of these routes that works:
 *   pull         it maps the send buffer and copies, if the sender's data was ready when it made the offer;
 *   direct push  the sender maps the receive buffer and copies;
 *   staged push  the sender copies piece by piece into the receiver's staging memory on the device, and
 *                the receiver copies on from there. This serves every allocator.
 * A push comes first where the ranks share a GPU, and where a PCIe host bridge lies between their GPUs.
 *
 * Threads: the caller holds the process lock. */
#pragma once

/* Registers the path, if this process can have device memory. */
void hy_cuda_ipc_start(void);
