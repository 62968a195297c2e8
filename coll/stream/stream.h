/* coll/stream/stream.h: the stream-ordered calls. Each request that a CUDA stream runs has a program
 * (program.h). It is matched once (matched.h), or else anew each time by the engine (staged.h). Threads: the
 * caller holds the process lock. One thread at a time queues to a stream. */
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

/* All persistent requests of users are made by these three, which need only the lock of the communicator's
 * worker. */
int hy_persistent_p2p(hy_mode mode, const hy_buffer *data, int rank, int tag, hy_comm *comm,
                      hy_request **out);
int hy_persistent_partitioned(bool sending, const void *address, int partitions, int64_t count,
                              MPI_Datatype datatype, int rank, int tag, hy_comm *comm, hy_request **out);
int hy_persistent_collective(const hy_coll_call *call, hy_request **out);

int hy_prequest_create(hy_request *request, MPIX_Prequest *out);
int hy_prequest_free(MPIX_Prequest *handle);
