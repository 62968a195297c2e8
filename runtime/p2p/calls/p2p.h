/* runtime/p2p/calls/p2p.h: MPI's sends, receives and probes (MPI-5.0 chapters 3 and 4), on transfers.
 * Arguments have been checked by the entry points. Threads: the caller holds the worker's lock. */
#pragma once
#include "runtime/base/settings.h"
#include "runtime/diagnosis/inspect.h"
#include "runtime/object/kinds/session.h"
#include "runtime/p2p/message.h"

/* A ready send is a standard one. */
typedef enum hy_mode { HY_STANDARD, HY_SYNCHRONOUS, HY_BUFFERED, HY_RECEIVING } hy_mode;

int hy_send(hy_mode mode, const hy_buffer *data, int dest, int tag, hy_comm *comm);
int hy_recv(const hy_buffer *data, int source, int tag, hy_comm *comm, MPI_Status *status);
/* The nonblocking and the persistent form of both. */
int hy_p2p_start(hy_mode mode, const hy_buffer *data, int rank, int tag, hy_comm *comm, hy_request **out);
int hy_p2p_init(hy_mode mode, const hy_buffer *data, int rank, int tag, hy_comm *comm, hy_request **out);
/* Makes a worker's request for the sends that have ended as they began. */
void hy_p2p_init_sent(hy_request *request, hy_worker *worker);
extern const size_t hy_p2p_request_bytes;
int hy_imrecv(const hy_buffer *data, hy_message **message, hy_request **out);
int hy_mrecv(const hy_buffer *data, hy_message **message, MPI_Status *status);

int hy_isendrecv(const hy_buffer *outgoing, int dest, int sendtag, const hy_buffer *incoming, int source,
                 int recvtag, hy_comm *comm, hy_request **out);
int hy_sendrecv(const hy_buffer *outgoing, int dest, int sendtag, const hy_buffer *incoming, int source,
                int recvtag, hy_comm *comm, MPI_Status *status);
int hy_isendrecv_replace(const hy_buffer *data, int dest, int sendtag, int source, int recvtag, hy_comm *comm,
                         hy_request **out);
int hy_sendrecv_replace(const hy_buffer *data, int dest, int sendtag, int source, int recvtag, hy_comm *comm,
                        MPI_Status *status);

/* All four probes. Without `flag` it waits; with `message` it takes what it finds. */
int hy_probe(int source, int tag, hy_comm *comm, int *flag, hy_message **message, MPI_Status *status);
extern hy_message hy_message_no_proc;

/* `slot` is where a communicator or session keeps its buffer for buffered sends, or &hy_process_buffer. */
extern hy_extension *hy_process_buffer;
int hy_buffer_attach(hy_extension **slot, void *address, int64_t bytes);
int hy_buffer_detach(hy_extension **slot, void *address_out, int64_t *bytes);
int hy_buffer_flush(hy_extension **slot);
int hy_buffer_iflush(hy_extension **slot, hy_request **out);
int hy_send_buffered(const hy_buffer *data, int dest, int tag, hy_comm *comm);

int hy_partitioned_init(bool sending, const void *address, int partitions, int64_t count,
                        MPI_Datatype datatype, int rank, int tag, hy_comm *comm, hy_request **out);
int hy_pready_range(int low, int high, hy_request *request);
int hy_pready_list(int length, const int *partitions, hy_request *request);
int hy_parrived(hy_request *request, int partition, int *flag);

/* What a receive from MPI_PROC_NULL reports. */
static const hy_status HY_STATUS_NO_PROCESS = {MPI_PROC_NULL, MPI_ANY_TAG, MPI_SUCCESS, false, 0};

static inline hy_envelope hy_envelope_of(const hy_comm *comm, int source, int tag) {
  hy_envelope envelope = {comm->context | HY_STREAM_USER, source, tag};
  return envelope;
}

/* Type signatures are not sent, but a message that ends inside an element shows a mismatch without them.
 * Takes a finished receive's outcome, and returns it or that error. */
HY_COLD int hy_receive_check_elements(const hy_status *status, const hy_type *type);
static inline int hy_receive_outcome(int err, const hy_status *status, const hy_buffer *data,
                                     const hy_comm *comm) {
  if (HY_UNLIKELY(hy_inspecting) && err == MPI_SUCCESS) err = hy_inspect_receive(status, data->type, comm);
  bool suspect = err == MPI_SUCCESS && !data->type->dense && status->bytes < data->bytes;
  return HY_UNLIKELY(suspect) ? hy_receive_check_elements(status, data->type) : err;
}
