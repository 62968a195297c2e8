/* The blocking calls. Their transfers live on the stack. */
#include "runtime/base/error.h"
#include "runtime/diagnosis/stall.h"
#include "runtime/p2p/awaited.h"
#include "runtime/p2p/calls/p2p.h"

static void begin_send(hy_awaited *send, bool synchronous, const hy_buffer *data, int dest, int tag,
                       hy_comm *comm) {
  send->transfer.done.run = hy_awaited_end;
  send->outcome = dest == MPI_PROC_NULL ? MPI_SUCCESS
                                        : hy_transfer_send(&send->transfer, data, comm->peers[dest],
                                                           hy_envelope_of(comm, comm->rank, tag),
                                                           synchronous ? HY_SEND_SYNCHRONOUS : 0);
}

static void begin_receive(hy_awaited *receive, const hy_buffer *data, int source, int tag, hy_comm *comm) {
  receive->transfer.done.run = hy_awaited_end;
  if (source == MPI_PROC_NULL) receive->transfer.status = HY_STATUS_NO_PROCESS;
  receive->outcome = source == MPI_PROC_NULL
                         ? MPI_SUCCESS
                         : hy_transfer_receive(&receive->transfer, data, hy_envelope_of(comm, source, tag));
}

/* Holds the datatype, which another thread may free meanwhile. */
static inline int await(hy_awaited *one, hy_stall_kind kind, const hy_buffer *data, int rank, int tag,
                        const hy_comm *comm, MPI_Status *status) {
  bool waits = one->outcome == HY_PENDING;
  if (waits) {
    hy_object_acquire(&data->type->object);
    hy_stall about = {NULL, kind, comm, rank, tag, data};
    HY_WAIT_ABOUT(&about, one->outcome != HY_PENDING);
  }
  hy_status_write(&one->transfer.status, status);
  int err = waits ? hy_error_recall(one->outcome, &one->transfer.cause) : one->outcome;
  if (kind == HY_STALL_RECEIVE) err = hy_receive_outcome(err, &one->transfer.status, data, comm);
  if (waits) hy_object_release(&data->type->object);
  return err;
}

int hy_send(hy_mode mode, const hy_buffer *data, int dest, int tag, hy_comm *comm) {
  if (mode == HY_BUFFERED) return hy_send_buffered(data, dest, tag, comm);
  hy_awaited send;
  begin_send(&send, mode == HY_SYNCHRONOUS, data, dest, tag, comm);
  return await(&send, HY_STALL_SEND, data, dest, tag, comm, MPI_STATUS_IGNORE);
}

int hy_recv(const hy_buffer *data, int source, int tag, hy_comm *comm, MPI_Status *status) {
  hy_awaited receive;
  begin_receive(&receive, data, source, tag, comm);
  return await(&receive, HY_STALL_RECEIVE, data, source, tag, comm, status);
}

int hy_sendrecv(const hy_buffer *outgoing, int dest, int sendtag, const hy_buffer *incoming, int source,
                int recvtag, hy_comm *comm, MPI_Status *status) {
  hy_awaited send, receive;
  begin_send(&send, false, outgoing, dest, sendtag, comm);
  begin_receive(&receive, incoming, source, recvtag, comm);
  int send_err = await(&send, HY_STALL_SEND, outgoing, dest, sendtag, comm, MPI_STATUS_IGNORE);
  int err = await(&receive, HY_STALL_RECEIVE, incoming, source, recvtag, comm, status);
  return err != MPI_SUCCESS ? err : send_err;
}

int hy_receive_check_elements(const hy_status *status, const hy_type *type) {
  const hy_type *basic = type->basic;
  if (basic == NULL || basic->family == HY_FAMILY_PAIR || status->bytes % basic->size == 0)
    return MPI_SUCCESS;
  return hy_fail(MPI_ERR_TYPE, "the message from rank %d with tag %d has %lld bytes, which end inside an %s",
                 status->source, status->tag, (long long)status->bytes, basic->name);
}
