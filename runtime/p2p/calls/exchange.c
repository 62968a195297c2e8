/* MPI_Isendrecv and the replacing forms: one request around a send and a receive. */
#include <stdlib.h>

#include "runtime/base/error.h"
#include "runtime/p2p/calls/p2p.h"

typedef struct exchange {
  hy_request request;
  hy_transfer send, receive;
  hy_type *sent_type; /* a reference, as is the type of `incoming` */
  hy_buffer incoming;
  bool sending, receiving;
  int err;
  hy_cause cause;
  char snapshot[]; /* what a replacing form sends */
} exchange;

static void destroy(hy_object *object) {
  exchange *self = (exchange *)object;
  hy_object_release(&self->sent_type->object);
  hy_object_release(&self->incoming.type->object);
  hy_request_deinit(&self->request);
  free(self);
}

static void settle(exchange *self, int err) {
  hy_error_note(&self->err, &self->cause, err);
  if (!self->sending && !self->receiving)
    hy_request_complete(&self->request, hy_error_recall(self->err, &self->cause));
}

static void on_sent(hy_completion *done, int err) {
  exchange *self = HY_CONTAINER(done, exchange, send.done);
  self->sending = false;
  settle(self, err);
}

static void on_received(hy_completion *done, int err) {
  exchange *self = HY_CONTAINER(done, exchange, receive.done);
  self->receiving = false;
  self->request.status = self->receive.status;
  settle(self, hy_receive_outcome(err, &self->receive.status, &self->incoming,
                                  (const hy_comm *)self->request.scope));
}

/* An exchange whose receive has been matched runs to its end. */
static int cancel(hy_request *request) {
  exchange *self = (exchange *)request;
  if (self->receiving) hy_transfer_cancel(&self->receive);
  if (self->sending && self->receive.status.cancelled) hy_transfer_cancel(&self->send);
  return MPI_SUCCESS;
}

/* Without `outgoing`, it sends what `incoming` holds now. */
static int begin(const hy_buffer *outgoing, int dest, int sendtag, const hy_buffer *incoming, int source,
                 int recvtag, hy_comm *comm, hy_request **out) {
  static const hy_request_kind kind = {.name = "send-receive", .cancel = cancel, .may_free_active = true};
  int64_t snapshot_bytes = outgoing == NULL && dest != MPI_PROC_NULL ? incoming->bytes : 0;
  exchange *self = malloc(sizeof *self + snapshot_bytes);
  if (self == NULL) return hy_fail_memory("a copy of the data to send");
  if (snapshot_bytes > 0 &&
      hy_transfer_try_send(incoming, comm->peers[dest], hy_envelope_of(comm, comm->rank, sendtag))) {
    dest = MPI_PROC_NULL;
    snapshot_bytes = 0;
  }
  int err = snapshot_bytes > 0 ? hy_buffer_snapshot(incoming, self->snapshot) : MPI_SUCCESS;
  if (err != MPI_SUCCESS) {
    free(self);
    return err;
  }
  hy_buffer sent = outgoing != NULL ? *outgoing : hy_buffer_of_bytes(self->snapshot, snapshot_bytes);
  hy_request_init(&self->request, &kind, &comm->scope, destroy);
  hy_object_acquire(&(self->sent_type = sent.type)->object);
  self->incoming = *incoming;
  hy_object_acquire(&incoming->type->object);
  self->send.done.run = on_sent;
  self->receive.done.run = on_received;
  self->receive.status = HY_STATUS_NO_PROCESS;
  self->sending = self->receiving = true;
  self->err = MPI_SUCCESS;
  hy_request_activate(&self->request);
  *out = &self->request;
  if (dest != MPI_PROC_NULL)
    err = hy_transfer_send(&self->send, &sent, comm->peers[dest], hy_envelope_of(comm, comm->rank, sendtag),
                           HY_SEND_CANCELLABLE);
  hy_completion_follow(&self->send.done, err);
  err = source == MPI_PROC_NULL
            ? MPI_SUCCESS
            : hy_transfer_receive(&self->receive, incoming, hy_envelope_of(comm, source, recvtag));
  hy_completion_follow(&self->receive.done, err);
  return MPI_SUCCESS;
}

int hy_isendrecv(const hy_buffer *outgoing, int dest, int sendtag, const hy_buffer *incoming, int source,
                 int recvtag, hy_comm *comm, hy_request **out) {
  return begin(outgoing, dest, sendtag, incoming, source, recvtag, comm, out);
}

int hy_isendrecv_replace(const hy_buffer *data, int dest, int sendtag, int source, int recvtag, hy_comm *comm,
                         hy_request **out) {
  return begin(NULL, dest, sendtag, data, source, recvtag, comm, out);
}

int hy_sendrecv_replace(const hy_buffer *data, int dest, int sendtag, int source, int recvtag, hy_comm *comm,
                        MPI_Status *status) {
  hy_request *request = NULL;
  int err = begin(NULL, dest, sendtag, data, source, recvtag, comm, &request);
  return err == MPI_SUCCESS ? hy_request_finish(request, status) : err;
}
