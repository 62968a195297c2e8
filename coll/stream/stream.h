/* coll/stream/stream.h: the stream-ordered calls. Each queued operation is a persistent request, made at
 * the call and started when the CUDA stream reaches its trigger, so a graph can replay it.
 * Threads: the caller holds the process lock. One thread at a time queues to a stream. */
#pragma once
#include "coll/calls/call.h"
#include "runtime/p2p/calls/p2p.h"

int hy_info_set_hex(hy_info *info, const char *key, const void *value, int bytes);

int hy_stream_create(const hy_info *info, MPIX_Stream *out);
int hy_stream_free(MPIX_Stream *handle);
int hy_stream_comm_create(hy_comm *comm, MPIX_Stream handle, hy_comm **out);
int hy_comm_get_stream(const hy_comm *comm, int index, MPIX_Stream *out);

/* The blocking and the nonblocking form of a send or a receive. */
int hy_p2p_enqueue(hy_mode mode, const hy_buffer *data, int rank, int tag, hy_comm *comm, MPI_Status *status);
int hy_p2p_start_enqueue(hy_mode mode, const hy_buffer *data, int rank, int tag, hy_comm *comm,
                         hy_request **out);
int hy_coll_enqueue(const hy_coll_call *call);
int hy_startall_enqueue(int count, const MPI_Request *handles);
int hy_waitall_enqueue(int count, MPI_Request *handles, MPI_Status *statuses);
