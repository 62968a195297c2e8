/* runtime/diagnosis/check/buffers.h: under HALYARD_CHECK, ends the job when a send's buffer changes before
 * its request is completed, or when a receive's buffer overlaps that of a receive that is not completed.
 * Threads: the caller holds the process lock, as every call does under that setting. */
#pragma once
#include "runtime/memory/buffer.h"
#include "runtime/p2p/request.h"

/* For a point-to-point request that has just been made, with the entry point's return address. `peer` is its
 * rank argument, or 0. The request's kind is replaced by one that runs the checks around its own. */
HY_COLD void hy_buffers_watch(hy_request *request, const hy_buffer *data, bool receiving, int peer,
                              const void *return_address);
/* For a blocking receive. */
HY_COLD void hy_buffers_check_receive(const hy_buffer *data, int peer);
